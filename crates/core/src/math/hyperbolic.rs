//! Hyperbolic functions, from `e^x - 1` where the textbook formula would cancel.

use super::exp::{ExpLimits, huge_exp_times, moderate_exp, moderate_expm1};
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
