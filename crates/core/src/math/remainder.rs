//! Exact remainders, and the floor division that matches them.

use super::format::Format;
use crate::formula;
use crate::lanes::{Float, Mask, repeat};

/// The quotient and remainder of magnitudes. The remainder is exact if the quotient is below `INTEGRAL`.
#[formula]
fn divide<T: Float>(a: T, b: T) -> (T, T) {
    // A quotient that was rounded up to an integer leaves a negative rest.
    let quotient = (a / b).trunc();
    let rest = (-quotient).mul_add(b, a);
    (quotient, rest.lt(0.0).select(rest + b, rest))
}

/// The remainder of positive finite numbers, by long division with digits nearly as wide as a significand.
#[formula]
fn long_remainder<T: Float>(a: T, b: T) -> T {
    let fraction = b.lt(T::MIN_NORMAL).select(b * T::INTEGRAL, b).to_bits() & T::FRACTION_MASK;
    repeat(
        a,
        move |rest| rest.ge(b),
        move |rest| {
            let multiple = T::from_bits((rest.to_bits() & !T::FRACTION_MASK) | fraction) * (2.0 / T::INTEGRAL);
            divide(rest, multiple.gt(b).select(multiple, b)).1
        },
    )
}

/// C's `fmod`.
#[formula]
pub(crate) fn fmod<T: Float>(a: T, b: T) -> T {
    let (size, divisor) = (a.abs(), b.abs());
    let (quotient, rest) = divide(size, divisor);
    let long = quotient.ge(T::INTEGRAL) & size.is_finite() & divisor.gt(0.0);
    long.rarely(size.lt(divisor).select(size, rest), move || long_remainder(size, divisor)).copysign(a)
}

/// Whether the quotient that left `rest` is above the exact one.
#[formula]
fn is_too_large<T: Float>(rest: T, divisor: T) -> T::Mask {
    rest.ne(0.0) & (rest.lt(0.0) ^ divisor.lt(0.0))
}

/// Python's `%`.
#[formula]
pub(crate) fn rem_floor<T: Float>(a: T, b: T) -> T {
    let rest = fmod(a, b);
    is_too_large(rest, b).select(rest + b, rest).copysign(b)
}

/// Python's `//`, and `a / b` for a zero divisor.
#[formula]
pub(crate) fn div_floor<T: Float>(a: T, b: T) -> T {
    // The division may round up to an integer. The sign of the fused residual, which is exact, tells.
    let quotient = (a / b).floor();
    let rest = quotient.eq(0.0).select(a, (-quotient).mul_add(b, a));
    let lower = is_too_large(rest, b) & quotient.abs().le(2.0 * T::INTEGRAL);
    (a.is_infinite() & b.ne(0.0)).select(f64::NAN, lower.select(quotient - 1.0, quotient))
}
