//! Ops on the bits and divisors of integers.

use crate::lanes::{Int, Mask, Ordered, repeat};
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
#[pointwise]
pub mod bitwise_not {
    fn int<T: Int>(x: T) -> T {
        !x
    }
    fn mask<T: Mask>(x: T) -> T {
        !x
    }
}
