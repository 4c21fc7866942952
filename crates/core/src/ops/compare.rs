//! Ops that give `bool`.

use crate::lanes::{Mask, Number, Ordered};
use crate::pointwise;

macro_rules! tests {
    ($($(#[$doc:meta])* $name:ident<$bound:ident>($a:ident $(, $b:ident)?) = $method:ident $(, $flag:ident)?;)*) => {$(
        $(#[$doc])*
        #[pointwise(bools, comparison $(, $flag)?)]
        pub fn $name<T: $bound>($a: T $(, $b: T)?) -> T::Mask {
            $a.$method($($b)?)
        }
    )*};
}

tests! {
    /// `a == b`.
    eq<Number>(a, b) = eq, by_order;
    /// `a != b`.
    ne<Number>(a, b) = ne, by_order;
    /// `a < b`.
    lt<Ordered>(a, b) = lt, by_order;
    /// `a <= b`.
    le<Ordered>(a, b) = le, by_order;
    /// `a > b`.
    gt<Ordered>(a, b) = gt, by_order;
    /// `a >= b`.
    ge<Ordered>(a, b) = ge, by_order;
    /// Whether `x`, or a part of it, is NaN.
    isnan<Number>(x) = is_nan;
    /// Whether `x`, or a part of it, is infinite.
    isinf<Number>(x) = is_infinite;
    /// Whether `x` is neither infinite nor NaN.
    isfinite<Number>(x) = is_finite;
}

/// Whether both are nonzero.
#[pointwise]
pub fn logical_and<T: Mask>(a: T, b: T) -> T {
    a & b
}

/// Whether either is nonzero.
#[pointwise]
pub fn logical_or<T: Mask>(a: T, b: T) -> T {
    a | b
}

/// Whether exactly one is nonzero.
#[pointwise]
pub fn logical_xor<T: Mask>(a: T, b: T) -> T {
    a ^ b
}

/// Whether `x` is zero.
#[pointwise]
pub fn logical_not<T: Mask>(x: T) -> T {
    !x
}
