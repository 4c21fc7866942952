//! Division and square root, rescaled where squares would leave the range.

use crate::formula;
use crate::lanes::{Complex, Float, Inexact, Mask, Number, Ordered};
use crate::math::format::two_to;
use crate::math::hypot::{Rescaling, SafeRange, is_safe_sum, sum_of_squares};

/// `z * conj(w)`. Each part is rounded so that `z / z` is exactly 1.
#[formula]
fn numerator<T: Complex>(z: T, w: T) -> T {
    T::new(z.re().mul_add(w.re(), z.im() * w.im()), z.im() * w.re() - z.re() * w.im())
}

#[formula]
fn div_real<T: Complex>(z: T, divisor: T::Real) -> T {
    T::new(z.re() / divisor, z.im() / divisor)
}

#[formula]
pub(crate) fn div<T: Complex>(z: T, w: T) -> T {
    let (top, bottom) = (numerator(z, w), w.norm_sqr());
    let safe = is_safe_sum(bottom) & (is_safe_sum(top.re().abs() + top.im().abs()) | z.eq(0.0));
    (!safe).rarely(div_real(top, bottom), move || extreme_div(z, w))
}

/// An infinite number's direction, with parts of 0 or 1.
#[formula]
fn direction<T: Complex>(z: T) -> T {
    let part = |x: T::Real| x.is_infinite().select(T::Real::from(1.0).copysign(x), x.is_nan().select(0.0, x * 0.0));
    T::new(part(z.re()), part(z.im()))
}

/// `z` in the safe range, and the factor that takes it back.
#[formula]
fn rescaled<T: Complex>(z: T) -> (T, T::Real) {
    let rescaling = Rescaling::of(z.re(), z.im());
    let infinite = (direction(z), T::Real::from(f64::INFINITY));
    z.is_infinite().select(infinite, (z.scale(rescaling.factor()), rescaling.inverse()))
}

#[formula]
fn extreme_div<T: Complex>(z: T, w: T) -> T {
    let ((top, top_scale), (bottom, bottom_scale)) = (rescaled(z), rescaled(w));
    let quotient = div_real(numerator(top, bottom), bottom.norm_sqr());
    // Scales that differ never pull in opposite directions, so applying them in turn loses nothing.
    let cancel = top_scale.eq(bottom_scale) & top_scale.is_finite();
    let quotient = cancel.select(quotient, quotient.scale(top_scale).scale(bottom_scale.recip()));
    let vanishing = numerator(top, bottom).scale(T::Real::from(0.0));
    let quotient = (w.is_infinite() & z.is_finite()).select(vanishing, quotient);
    w.im().eq(0.0).select(div_real(z, w.re()), quotient)
}

/// The larger part of the root of `x + iy`, given `x^2 + y^2`.
#[formula]
fn larger_root_part<T: Float>(x: T, norm_sqr: T) -> T {
    (0.5 * (x.abs() + norm_sqr.sqrt())).sqrt()
}

/// The magnitudes of the root's larger and smaller part.
#[formula]
fn root_parts<T: Float>(x: T, y: T) -> (T, T) {
    let norm_sqr = sum_of_squares(x, y);
    let larger = larger_root_part(x, norm_sqr);
    (!is_safe_sum(norm_sqr)).rarely((larger, y.abs() / (larger + larger)), move || {
        let rescaling = Rescaling::of(x, y);
        let (factor, half) = (rescaling.factor(), T::RESCALE_EXPONENT / 2);
        let larger = larger_root_part(x * factor, sum_of_squares(x * factor, y * factor));
        let larger = larger * rescaling.choose(two_to(half), two_to(-half), 1.0);
        let larger = (x.is_infinite() | y.is_infinite()).select(f64::INFINITY, larger);
        (larger, (larger.eq(0.0) | y.is_infinite()).select(larger, y.abs() / (larger + larger)))
    })
}

#[formula]
pub(crate) fn sqrt<T: Complex>(z: T) -> T {
    let (larger, smaller) = root_parts(z.re(), z.im());
    let (re, im) = z.re().lt(0.0).select((smaller, larger), (larger, smaller));
    // The root of `-inf + NaN i` has an infinite part, which must not take the NaN's sign.
    T::new(re, z.im().is_nan().select(im, im.copysign(z.im())))
}
