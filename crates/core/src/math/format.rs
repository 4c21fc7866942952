//! The layout of `f32` and `f64`, and powers of two made from it.

use crate::formula;
use crate::lanes::{Float, Int, Number};

/// Unsigned integers as wide as `T`.
pub(super) type Unsigned<T> = <<T as Number>::Int as Int>::Unsigned;

/// `2^exponent`, in the normal range of `f64`.
pub(crate) const fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Facts about the lanes' format.
pub(crate) trait Format: Float {
    const WIDTH: i64 = Self::BITS as i64;
    /// The stored bits of the significand.
    const FRACTION_BITS: i64 = if Self::BITS == 32 { 23 } else { 52 };
    const FRACTION_MASK: i64 = (1 << Self::FRACTION_BITS) - 1;
    const SIGN_MASK: i64 = -1 << (Self::WIDTH - 1);
    const BIAS: i64 = if Self::BITS == 32 { 127 } else { 1023 };
    const MIN_NORMAL: f64 = two_to(1 - Self::BIAS);
    /// From here on every float is an integer. A subnormal times this is normal.
    const INTEGRAL: f64 = two_to(Self::FRACTION_BITS);
    /// Adding this rounds to an integer and leaves that in the low bits. Rounding and converting
    /// instructions are several times slower on a GPU.
    const ROUNDER: f64 = 1.5 * Self::INTEGRAL;
}

impl<T: Float> Format for T {}

/// The exponent in the bits of `x`. Zeros and subnormals have the least, and what is not finite has the greatest.
#[formula]
pub(crate) fn stored_exponent<T: Float>(x: T) -> T::Int {
    ((x.to_bits() >> T::FRACTION_BITS) & (2 * T::BIAS + 1)) - T::BIAS
}

/// `x * 2^exponent` for twice the range of exponents that a float has.
#[formula]
pub(crate) fn times_two_to<T: Float>(x: T, exponent: T::Int) -> T {
    let power = |exponent: T::Int| T::from_bits((exponent + T::BIAS) << T::FRACTION_BITS);
    let half = exponent >> 1;
    x * power(half) * power(exponent - half)
}

/// `x`, negated where the top bit of `sign` is set.
#[formula]
pub(super) fn flip_sign<T: Float>(x: T, sign: T::Int) -> T {
    T::from_bits(x.to_bits() ^ (sign & T::SIGN_MASK))
}
