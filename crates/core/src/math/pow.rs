//! Powers: `x^y = e^(y ln(x))` in extended precision, and shortcuts for common exponents.

use super::exp::{ExpLimits, wide_exp_factors};
use super::log::{split, wide_log};
use super::wide;
use crate::formula;
use crate::lanes::{Float, Inexact, Mask, Number, Ordered};

#[formula]
pub(crate) fn pow<T: Float>(x: T, y: T) -> T {
    y.eq(2.0).branch(
        move || x * x,
        move || has_shortcut(y).branch(move || shortcut(x, y, move || root(x)), move || general(x, y)),
    )
}

/// `x^0.5`, which unlike a square root is positive at `-0.0` and at `-inf`.
#[formula]
pub(crate) fn root<T: Float>(x: T) -> T {
    x.eq(f64::NEG_INFINITY).select(f64::INFINITY, (x + 0.0).sqrt())
}

/// Whether [`shortcut`] knows the exponent.
#[formula]
pub(super) fn has_shortcut<T: Float>(y: T) -> T::Mask {
    y.abs().eq(0.5) | y.abs().eq(1.0) | y.eq(-2.0) | y.eq(3.0) | y.eq(0.0)
}

/// `x^y` in at most two roundings. `root` gives `x^0.5`.
#[formula]
pub(super) fn shortcut<T: Inexact>(x: T, y: T::Real, root: impl Fn() -> T) -> T {
    let power = y.abs().eq(0.5).when(y.eq(0.0).select(1.0, x), root);
    let power = y.eq(3.0).when(power, move || x * x * x);
    y.lt(0.0).when(power, move || {
        // The square could overflow or underflow where its reciprocal does not.
        let inverse = power.recip();
        y.eq(-2.0).when(inverse, move || inverse / x)
    })
}

/// `x^y` for any `y` but zero.
#[formula]
fn general<T: Float>(x: T, y: T) -> T {
    let (k, f) = split(x.abs());
    let exponent = wide::times(wide_log((k, f)), y);
    let (power, factor) = wide_exp_factors(exponent);
    let exponent = exponent.0;
    (!exponent.abs().le(T::EXP_NORMAL) | x.le(0.0)).rarely(factor * power.value(), move || {
        // The wide logarithm of zero or infinity is NaN.
        let exponent = k.is_finite().select(exponent, k * y);
        let saturated = exponent.gt(0.0).select(f64::INFINITY, 0.0);
        let size = exponent.abs().gt(T::EXP_SATURATED).select(saturated, power.times(factor));
        let size = (x.eq(1.0) | (x.eq(-1.0) & y.is_infinite())).select(1.0, size);
        let integer = y.trunc().eq(y);
        let odd = integer & (0.5 * y).trunc().ne(0.5 * y);
        (x.lt(0.0) & x.is_finite() & !integer).select(f64::NAN, odd.select(size.copysign(x), size))
    })
}
