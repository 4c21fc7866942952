//! Angles from their sine, cosine or tangent.

use std::f64::consts::{FRAC_PI_2, PI};

use super::coefficients::Coefficients;
use super::format::flip_sign;
use super::polynomial::polynomial;
use super::wide::{self, Wide};
use crate::formula;
use crate::lanes::{Float, Mask};

/// `x + x^3 P(x^2)`.
#[formula]
fn odd_series<T: Float>(x: T, square: T, coefficients: &[f64]) -> T {
    (square * polynomial(square, coefficients)).mul_add(x, x)
}

/// Whether `|x| > 1/2`, and then `acos(|x|) / 2`, else `asin(|x|)`.
#[formula]
fn reduced_asin<T: Float>(x: T) -> (T::Mask, T) {
    let steep = x.abs().gt(0.5);
    let square = steep.select(x.abs().mul_add(-0.5, 0.5), x * x);
    (steep, odd_series(steep.select(square.sqrt(), x.abs()), square, T::ASIN))
}

#[formula]
pub(crate) fn asin<T: Float>(x: T) -> T {
    let (steep, angle) = reduced_asin(x);
    steep.select(angle.mul_add(-2.0, FRAC_PI_2), angle).copysign(x)
}

#[formula]
pub(crate) fn acos<T: Float>(x: T) -> T {
    let (steep, angle) = reduced_asin(x);
    let angle = angle.copysign(x);
    steep.select(angle.mul_add(2.0, x.lt(0.0).select(PI, 0.0)), FRAC_PI_2 - angle)
}

#[formula]
pub(crate) fn atan<T: Float>(x: T) -> T {
    let steep = x.abs().gt(1.0);
    let slope = steep.select(1.0 / x.abs(), x.abs());
    let angle = odd_series(slope, slope * slope, T::ATAN);
    steep.select(FRAC_PI_2 - angle, angle).copysign(x)
}

/// Whether the point is nearer to the vertical axis, and its angle to the nearer axis.
#[formula]
fn octant<T: Float>(y: T, x: T) -> (T::Mask, T) {
    let steep = y.abs().gt(x.abs());
    let (rise, run) = steep.select((x.abs(), y.abs()), (y.abs(), x.abs()));
    // Two zeros or two infinities have no quotient.
    let slope = rise.eq(run).select(run.eq(0.0).select(0.0, 1.0), rise / run);
    (steep, odd_series(slope, slope * slope, T::ATAN))
}

#[formula]
pub(crate) fn atan2<T: Float>(y: T, x: T) -> T {
    let (steep, angle) = octant(y, x);
    let angle = flip_sign(angle, x.to_bits());
    steep.select(FRAC_PI_2 - angle, angle + x.is_sign_negative().select(PI, 0.0)).copysign(y)
}

/// [`atan2`] with only the error of an angle below `pi / 4`.
#[formula]
pub(super) fn wide_atan2<T: Float>(y: T, x: T) -> Wide<T> {
    let (steep, angle) = octant(y, x);
    let angle = flip_sign(angle, x.to_bits());
    let quarters = steep.select(1.0, x.is_sign_negative().select(2.0, 0.0));
    let (high, low) = wide::ordered_sum(quarters * T::HALF_PI[0], steep.select(-angle, angle));
    (flip_sign(high, y.to_bits()), flip_sign(quarters.mul_add(T::HALF_PI[1], low), y.to_bits()))
}

/// The angle of a real number in the complex plane, with `-0.0` on the positive side.
#[formula]
pub(crate) fn angle<T: Float>(x: T) -> T {
    x.is_nan().select(x, x.lt(0.0).select(PI, 0.0))
}
