//! Constants on the left of an operator. A bound such as `f64: Sub<T>` would spread to every caller,
//! so `#[formula]` rewrites `1.0 - x` to `Literal(1.0) - x`.

use super::{Inexact, Number};
use crate::__private::inlined;

/// A constant that takes the type of the right operand.
#[derive(Debug)]
pub struct Literal<V>(pub V);

/// A type that a constant of type `V` can become.
#[diagnostic::on_unimplemented(
    message = "a constant of type `{V}` cannot be combined with `{Self}`",
    note = "constants are `i64`, or `f64` where `T` is `Float`, `Complex` or `Inexact`"
)]
pub trait FromLiteral<V> {
    /// Converts the constant.
    fn from_literal(value: V) -> Self;
}

#[inlined]
impl<T: Number> FromLiteral<i64> for T {
    fn from_literal(value: i64) -> T {
        value.into()
    }
}

#[inlined]
impl<T: Inexact> FromLiteral<f64> for T {
    fn from_literal(value: f64) -> T {
        value.into()
    }
}

// Plain numbers, such as a loop's counter, keep their meaning.
macro_rules! plain {
    ($($ty:ty)*) => {$(
        #[inlined]
        impl FromLiteral<$ty> for $ty {
            fn from_literal(value: $ty) -> $ty {
                value
            }
        }
    )*};
}

plain!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        #[inlined]
        impl<V, T: FromLiteral<V> + std::ops::$op<Output = T>> std::ops::$op<T> for Literal<V> {
            type Output = T;

            fn $method(self, right: T) -> T {
                std::ops::$op::$method(T::from_literal(self.0), right)
            }
        }
    )*};
}

// Swapped, so that a complex number is scaled and its infinite parts stay clean.
#[inlined]
impl<V, T: FromLiteral<V> + std::ops::Mul<V, Output = T>> std::ops::Mul<T> for Literal<V> {
    type Output = T;

    fn mul(self, right: T) -> T {
        right * self.0
    }
}

operators!(Add add, Sub sub, Div div, Rem rem, BitAnd bitand, BitOr bitor, BitXor bitxor);
