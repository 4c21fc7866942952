//! Numbers of twice the precision, kept as the sum of a float and a much smaller one.

use crate::formula;
use crate::lanes::Float;

/// The high part and the low part.
pub(super) type Wide<T> = (T, T);

/// The exact `a + b`, where `a` is the larger or has no bits below the last place of `b`.
#[formula]
pub(super) fn ordered_sum<T: Float>(a: T, b: T) -> Wide<T> {
    let high = a + b;
    (high, (a - high) + b)
}

/// `a + b`.
#[formula]
pub(super) fn sum<T: Float>(a: Wide<T>, b: Wide<T>) -> Wide<T> {
    let high = a.0 + b.0;
    let from_b = high - a.0;
    (high, ((a.0 - (high - from_b)) + (b.0 - from_b)) + (a.1 + b.1))
}

/// The exact `a * b`.
#[formula]
pub(super) fn product<T: Float>(a: T, b: T) -> Wide<T> {
    let high = a * b;
    (high, a.mul_add(b, -high))
}

/// `a * factor`.
#[formula]
pub(super) fn times<T: Float>(a: Wide<T>, factor: T) -> Wide<T> {
    let (high, low) = product(a.0, factor);
    (high, a.1.mul_add(factor, low))
}
