//! Rounding to integers.

use crate::lanes::{Float, Int};
use crate::pointwise;

macro_rules! rounding {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[pointwise]
        pub mod $name {
            fn int<T: Int>(x: T) -> T {
                x
            }
            fn float<T: Float>(x: T) -> T {
                x.$name()
            }
        }
    )*};
}

rounding! {
    /// Rounds up to an integer.
    ceil
    /// Rounds down to an integer.
    floor
    /// Rounds to the nearest integer, ties to even.
    round
    /// Rounds toward zero to an integer.
    trunc
}
