//! The types that implement the lane traits. Each wraps a machine's value, and says whether it is a float, an integer or a mask.

#![allow(missing_debug_implementations, reason = "a formula cannot look at its lanes")]

use super::machine::Machine;

/// Floats of a machine.
#[derive(Clone, Copy)]
pub struct FloatLanes<M: Machine>(pub M::Float);

/// Signed or unsigned integers of a machine.
#[derive(Clone, Copy)]
pub struct IntLanes<M: Machine, const SIGNED: bool>(pub M::Int);

/// Booleans of a machine.
#[derive(Clone, Copy)]
pub struct MaskLanes<M: Machine>(pub M::Mask);

/// Complex numbers of a machine: the real parts, then the imaginary parts.
#[derive(Clone, Copy)]
pub struct ComplexLanes<M: Machine>(pub FloatLanes<M>, pub FloatLanes<M>);

/// Keeps the lane traits closed.
pub trait Sealed {}

impl<M: Machine> Sealed for FloatLanes<M> {}
impl<M: Machine, const SIGNED: bool> Sealed for IntLanes<M, SIGNED> {}
impl<M: Machine> Sealed for MaskLanes<M> {}
impl<M: Machine> Sealed for ComplexLanes<M> {}

/// Implements an operator and its assigning form, with anything on the right that converts to the type.
macro_rules! operator {
    ([$($generics:tt)*] $ty:ty, $op:ident, |$a:ident, $b:ident| $body:expr) => {
        paste::paste! {
            #[crate::__private::inlined]
            #[allow(clippy::suspicious_arithmetic_impl, reason = "built from other primitives")]
            impl<$($generics)*, R: Into<Self>> std::ops::$op<R> for $ty {
                type Output = Self;
                fn [<$op:lower>](self, right: R) -> Self {
                    let ($a, $b): (Self, Self) = (self, right.into());
                    $body
                }
            }
            #[crate::__private::inlined]
            impl<$($generics)*, R: Into<Self>> std::ops::[<$op Assign>]<R> for $ty {
                fn [<$op:lower _assign>](&mut self, right: R) {
                    *self = std::ops::$op::[<$op:lower>](*self, right);
                }
            }
        }
    };
}
pub(super) use operator;

/// Names a set of operators whose right side is `R`, so that a bound can ask for them at once.
macro_rules! operator_set {
    ($(#[$doc:meta])* $name:ident: $($op:ident)*) => {
        paste::paste! {
            $(#[$doc])*
            pub trait $name<R>: Sized $(+ std::ops::$op<R, Output = Self> + std::ops::[<$op Assign>]<R>)* {}
            impl<R, T: Sized $(+ std::ops::$op<R, Output = T> + std::ops::[<$op Assign>]<R>)*> $name<R> for T {}
        }
    };
}

operator_set!(#[doc = "`+`, `-` and `*`."] Ring: Add Sub Mul);
operator_set!(#[doc = "`/`."] Quotient: Div);
operator_set!(#[doc = "`%`."] Remainder: Rem);
operator_set!(#[doc = "`&`, `|` and `^`."] Bitwise: BitAnd BitOr BitXor);
operator_set!(#[doc = "`<<` and `>>`."] Shift: Shl Shr);
