//! The logarithm of the gamma function, and its derivative.

use std::f64::consts::PI;

use super::coefficients::Coefficients;
use super::format::two_to;
use super::log::{log, split, wide_log};
use super::polynomial::polynomial;
use super::reciprocal::moderate_recip;
use super::trig::sin_cos_turns;
use crate::formula;
use crate::lanes::{Float, Mask, repeat};

/// From here on Stirling's series holds, and from here that of `digamma`.
const STIRLING_START: f64 = 3.0;
const LARGE: f64 = 8.0;
/// `ln(2 pi) / 2 - 1/2`.
const STIRLING_OFFSET: f64 = 0.418_938_533_204_672_8;

/// `lgamma(1 + f)` for `f` from 0 to 2. It is exactly 0 at 0 and at 1.
#[formula]
fn near_one<T: Float>(f: T) -> T {
    f * (f - 1.0) * polynomial(f - 1.0, T::LGAMMA)
}

/// For `x >= 0`.
#[formula]
fn positive_lgamma<T: Float>(x: T) -> T {
    let (logarithm, inverse) = (log(x), moderate_recip(x.gt(two_to(60)).select(T::from(two_to(60)), x)));
    let series = inverse.mul_add(polynomial(inverse * inverse, T::STIRLING), STIRLING_OFFSET);
    let near = near_one(x.lt(1.0).select(x, x - 1.0)) + x.lt(1.0).select(-logarithm, 0.0);
    x.ge(STIRLING_START).select((x - 0.5).mul_add(logarithm - 1.0, series), near)
}

#[formula]
pub(crate) fn lgamma<T: Float>(x: T) -> T {
    let mirrored = positive_lgamma(x.abs());
    x.lt(0.0).when(mirrored, move || {
        // The reflection would cancel where the result is near 0. There, `x` steps up instead.
        let is_near = x.gt(-24.0);
        let step = |(next, steps): (T, T)| (next + 1.0, steps * (next + 1.0));
        let (fraction, steps) = repeat((x, x), move |(next, _)| is_near & next.lt(0.0), step);
        let sine = sin_cos_turns(0.5 * (x - x.round()).abs()).0;
        let (start, divisor) = is_near.select((near_one(fraction), steps), (-mirrored, x * sine / PI));
        x.eq(x.floor()).select(f64::INFINITY, start - log(divisor.abs()))
    })
}

/// `z` and `rest` with `digamma(x) = ln(z) + rest`, for `x >= 0`. A small `x` steps up by 8.
#[formula]
fn digamma_parts<T: Float>(x: T) -> (T, T) {
    // The sum of the steps' reciprocals, as one fraction.
    let (mut top, mut bottom) = (T::from(1.0), x + 1.0);
    for step in 2..LARGE as i64 {
        (top, bottom) = (top.mul_add(x + step, bottom), bottom * (x + step));
    }
    let (z, steps) = x.lt(LARGE).select((x + LARGE, top / bottom + x.recip()), (x, T::from(0.0)));
    let inverse = z.recip();
    (z, -inverse.mul_add(inverse.mul_add(polynomial(inverse * inverse, T::DIGAMMA), 0.5), steps))
}

#[formula]
pub(crate) fn digamma<T: Float>(x: T) -> T {
    let (z, rest) = digamma_parts(x.lt(0.0).select(1.0 - x, x));
    x.lt(0.0).when(log(z) + rest, move || {
        // In the reflection, `ln(z)` and the pole's `1 / f` may cancel, so both have twice the precision.
        let (f, logarithm) = (x - x.round(), wide_log(split(z)));
        let pole = f.recip();
        let lost = pole.is_finite().select((-pole).mul_add(f, 1.0) * pole, 0.0);
        let small = f.mul_add(polynomial(f * f, T::COTANGENT), rest + (logarithm.1 - lost));
        f.eq(0.0).select(f64::NAN, (logarithm.0 - pole) + small)
    })
}
