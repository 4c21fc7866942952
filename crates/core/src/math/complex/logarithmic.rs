//! The logarithm, and powers through it.

use super::exponential::{polar_exp, sin_cos};
use crate::formula;
use crate::lanes::{Complex, Float, Mask, Number, out_of_line};
use crate::math::hypot::{Rescaling, SafeRange};
use crate::math::inverse_trig::wide_atan2;
use crate::math::log::{corrected_log, split, wide_log};
use crate::math::pow::{has_shortcut, shortcut};
use crate::math::wide::{self, Wide};

/// `x^2 + y^2` as [`split`] gives it, and the relative error of that, without which the logarithm would
/// cancel near the unit circle.
#[formula]
fn split_norm_sqr<T: Float>(x: T, y: T) -> ((T, T), T) {
    let rescaling = Rescaling::of(x, y);
    let (a, b) = (x * rescaling.factor(), y * rescaling.factor());
    let (high, low) = wide::sum(wide::product(a, a), wide::product(b, b));
    let (k, f) = split((x.is_infinite() | y.is_infinite()).select(f64::INFINITY, high));
    let shift = (2 * T::RESCALE_EXPONENT) as f64;
    ((k + rescaling.choose(shift, -shift, 0.0), f), low / high)
}

#[formula]
pub(crate) fn log<T: Complex>(z: T) -> T {
    let (parts, correction) = split_norm_sqr(z.re(), z.im());
    T::new(corrected_log(parts, correction) * 0.5, z.angle())
}

#[formula]
pub(crate) fn pow<T: Complex>(z: T, w: T) -> T {
    w.eq(2.0).branch(move || z * z, move || out_of_line(move || other_power(z, w)))
}

#[formula]
fn other_power<T: Complex>(z: T, w: T) -> T {
    (w.im().eq(0.0) & has_shortcut(w.re())).branch(
        move || shortcut(z, w.re(), move || z.sqrt()),
        move || {
            let (re, im) = general((z.re(), z.im()), (w.re(), w.im()));
            T::new(re, im)
        },
    )
}

/// `a * b + c * d`. A zero `b` wins over an infinite `a`, and the low part is finite even if the high one is not.
#[formula]
fn dot<T: Float>(a: Wide<T>, b: T, c: Wide<T>, d: T) -> Wide<T> {
    let (high, low) = wide::sum(wide::times((b.eq(0.0).select(0.0, a.0), a.1), b), wide::times(c, d));
    (high, low.is_finite().select(low, 0.0))
}

/// `e^((u + iv) ln(x + iy))`. The exponent is kept wide, as its absolute error is the result's relative one.
#[formula]
fn general<T: Float>((x, y): (T, T), (u, v): (T, T)) -> (T, T) {
    let ((k, f), correction) = split_norm_sqr(x, y);
    let (high, low) = wide_log((k, f));
    let log_size = (k.is_finite().select(0.5 * high, k), k.is_finite().select(0.5 * (low + correction), 0.0));
    let angle = wide_atan2(y, x);
    let (growth, growth_low) = dot(log_size, u, angle, -v);
    let (turn, turn_low) = dot(log_size, v, angle, u);
    let (sin, cos) = sin_cos(turn);
    // After thousands of turns, the low part is an angle in its own right.
    let (low_sin, low_cos) = turn_low.abs().gt(0.001).rarely((turn_low, T::from(1.0)), move || sin_cos(turn_low));
    let (sin, cos) = (cos.mul_add(low_sin, sin * low_cos), sin.mul_add(-low_sin, cos * low_cos));
    let growth_low = growth_low.abs().lt(0.01).select(growth_low, 0.0);
    polar_exp(growth, (sin.mul_add(growth_low, sin), cos.mul_add(growth_low, cos)))
}
