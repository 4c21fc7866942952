//! Ops on the bits and divisors of integers.

use crate::lanes::{Float, Int, Mask, Ordered, repeat};
use crate::{formula, pointwise};

/// The binary method, which needs no division. Each step halves the difference of two odd numbers until it
/// is odd again.
#[formula]
fn unsigned_gcd<T: Int>(a: T, b: T) -> T {
    let odd = |x: T| x >> x.trailing_zeros();
    let (x, y) = (a.eq(0).select(b, a), b.eq(0).select(a, b));
    let (common, _) = repeat((odd(x), odd(y)), |(x, y)| x.ne(y), |(x, y)| (x.min(y), odd(x.max(y) - x.min(y))));
    common << (a | b).trailing_zeros()
}

/// The greatest common divisor, which is never negative unless it wraps.
#[pointwise]
pub fn gcd<T: Int>(a: T, b: T) -> T {
    T::from_unsigned(unsigned_gcd(a.unsigned_abs(), b.unsigned_abs()))
}

/// The least common multiple, which is never negative unless it wraps.
#[pointwise]
pub fn lcm<T: Int>(a: T, b: T) -> T {
    let (a, b) = (a.unsigned_abs(), b.unsigned_abs());
    T::from_unsigned(a / unsigned_gcd(a, b).max(1) * b)
}

/// `a & b`.
#[pointwise(bools)]
pub fn bitwise_and<T: Int>(a: T, b: T) -> T {
    a & b
}

/// `a | b`.
#[pointwise(bools)]
pub fn bitwise_or<T: Int>(a: T, b: T) -> T {
    a | b
}

/// `a ^ b`.
#[pointwise(bools)]
pub fn bitwise_xor<T: Int>(a: T, b: T) -> T {
    a ^ b
}

/// `!x`.
#[doc(alias("invert"))]
#[pointwise]
pub mod bitwise_not {
    fn int<T: Int>(x: T) -> T {
        !x
    }
    fn mask<T: Mask>(x: T) -> T {
        !x
    }
}

/// Whether a count leaves any bits in a lane. A narrower dtype's bits are shifted out within its lane.
#[formula]
fn keeps_bits<T: Int>(count: T) -> T::Mask {
    count.to_unsigned().lt(i64::from(T::BITS))
}

/// `x << count`. A count that is negative, or at least the dtype's width, gives 0.
#[doc(alias("shl", "left_shift"))]
#[pointwise]
pub fn bitwise_left_shift<T: Int>(x: T, count: T) -> T {
    keeps_bits(count).select(x << count, 0)
}

/// `x >> count`, which keeps the sign. A count that is negative, or at least the dtype's width, gives 0 or -1.
#[doc(alias("shr", "right_shift"))]
#[pointwise]
pub fn bitwise_right_shift<T: Int>(x: T, count: T) -> T {
    keeps_bits(count).select(x >> count, x.lt(0).select(T::from(-1), 0))
}

/// Whether the sign bit is set, as it is in `-0.0`.
#[doc(alias = "is_sign_negative")]
#[pointwise(bools)]
pub mod signbit {
    fn int<T: Int>(x: T) -> T::Mask {
        x.lt(0)
    }
    fn float<T: Float>(x: T) -> T::Mask {
        x.is_sign_negative()
    }
}
