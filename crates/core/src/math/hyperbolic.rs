//! Hyperbolic functions and their inverses, from `e^x - 1` and `ln(1 + x)` where the textbook formula would cancel.

use std::f64::consts::LN_2;

use super::exp::{ExpLimits, huge_exp_times, moderate_exp, moderate_expm1};
use super::format::two_to;
use super::log::{log, log1p, moderate_log1p};
use super::reciprocal::moderate_recip;
use crate::formula;
use crate::lanes::{Float, Mask};

/// `sinh(x)` and `cosh(x)` for `|x| <= EXP_NORMAL`.
#[formula]
pub(super) fn moderate_sinh_cosh<T: Float>(x: T) -> (T, T) {
    let growth = moderate_expm1(x.abs());
    let decay = growth / (growth + 1.0);
    ((0.5 * (growth + decay)).copysign(x), (growth * decay).mul_add(0.5, 1.0))
}

#[formula]
pub(crate) fn sinh<T: Float>(x: T) -> T {
    x.abs().gt(T::EXP_NORMAL).rarely(moderate_sinh_cosh(x).0, move || huge_exp_times(x.abs(), T::from(0.5).copysign(x)))
}

#[formula]
pub(crate) fn cosh<T: Float>(x: T) -> T {
    let size = x.abs();
    let growth = moderate_exp(size);
    size.gt(T::EXP_NORMAL).rarely(0.5 * (growth + 1.0 / growth), move || huge_exp_times(size, T::from(0.5)))
}

#[formula]
pub(crate) fn tanh<T: Float>(x: T) -> T {
    let twice = x.abs() * 2.0;
    let growth = moderate_expm1(twice.gt(T::EXP_LOPSIDED).select(T::EXP_LOPSIDED, twice));
    (growth / (growth + 2.0)).copysign(x)
}

/// `ln(1 + small)`, or else `ln(2 * x)` for an `x` whose square could overflow.
#[formula]
fn log1p_or_of_twice<T: Float>(x: T, small: T) -> T {
    x.gt(two_to(60)).rarely(moderate_log1p(small), move || log(x) + LN_2)
}

#[formula]
pub(crate) fn asinh<T: Float>(x: T) -> T {
    let size = x.abs();
    let ratio = size * moderate_recip(size.mul_add(size, 1.0).sqrt() + 1.0);
    log1p_or_of_twice(size, size.mul_add(ratio, size)).copysign(x)
}

#[formula]
pub(crate) fn acosh<T: Float>(x: T) -> T {
    let above = x.lt(1.0).select(f64::NAN, x - 1.0);
    log1p_or_of_twice(x, above + above.mul_add(above, 2.0 * above).sqrt())
}

#[formula]
pub(crate) fn atanh<T: Float>(x: T) -> T {
    let size = x.abs();
    (0.5 * log1p(2.0 * size / (1.0 - size))).copysign(x)
}
