//! `+`, `-`, `*`, `/` and `%` on tensors.

use super::{Data, Tensor, TensorBase};
use crate::operand::AsOperand;
use crate::{Result, ops};

/// What an operator on tensors gives: a tensor, or the first error on the way to it.
///
/// Operators cannot return `Result` and still chain, and they must not panic, so an error travels through
/// the rest of the expression to [`result`](Self::result). Each operator runs at once, as its own kernel;
/// `#[pointwise]` fuses.
///
/// ```
/// # use polyop::prelude::*;
/// let a = Tensor::from_vec(vec![1.0_f32, 2.0], [2])?;
/// let b = (&a * &a + 1.0).result()?;
/// assert_eq!(b.to_vec::<f32>()?, [2.0, 5.0]);
/// # Ok::<(), polyop::Error>(())
/// ```
///
/// A tensor on the left is always borrowed. Were `Add` implemented for `Tensor` itself, `a.add(&b)` would
/// mean that operator and move `a` wherever `std::ops::Add` is in scope.
#[derive(Debug)]
#[must_use = "call `.result()?` for the tensor or the error"]
pub struct Expr(Result<Tensor>);

impl Expr {
    /// The tensor, or the first error.
    pub fn result(self) -> Result<Tensor> {
        self.0
    }
}

impl From<Expr> for Result<Tensor> {
    fn from(expr: Expr) -> Self {
        expr.0
    }
}

macro_rules! scalar_on_the_left {
    ($op:ident $method:ident $function:ident: $($scalar:ty),*) => {$(
        impl<S: Data> std::ops::$op<&TensorBase<S>> for $scalar {
            type Output = Expr;
            fn $method(self, right: &TensorBase<S>) -> Expr {
                Expr(ops::$function(self, right))
            }
        }
        impl std::ops::$op<Expr> for $scalar {
            type Output = Expr;
            fn $method(self, right: Expr) -> Expr {
                Expr(right.0.and_then(|right| ops::$function(self, right)))
            }
        }
    )*};
}

macro_rules! operators {
    ($($op:ident $method:ident $function:ident),*) => {$(
        impl<S: Data, R: AsOperand> std::ops::$op<R> for &TensorBase<S> {
            type Output = Expr;
            fn $method(self, right: R) -> Expr {
                Expr(ops::$function(self, right))
            }
        }
        impl<S: Data> std::ops::$op<Expr> for &TensorBase<S> {
            type Output = Expr;
            fn $method(self, right: Expr) -> Expr {
                Expr(right.0.and_then(|right| ops::$function(self, right)))
            }
        }
        impl<R: AsOperand> std::ops::$op<R> for Expr {
            type Output = Expr;
            fn $method(self, right: R) -> Expr {
                Expr(self.0.and_then(|left| ops::$function(left, right)))
            }
        }
        impl std::ops::$op for Expr {
            type Output = Expr;
            fn $method(self, right: Expr) -> Expr {
                Expr(self.0.and_then(|left| ops::$function(left, right.0?)))
            }
        }
        // One type of each kind, so that a literal needs no suffix.
        scalar_on_the_left!($op $method $function: i64, f64);
    )*};
}

operators!(Add add add, Sub sub sub, Mul mul mul, Div div div, Rem rem remainder);

impl<S: Data> std::ops::Neg for &TensorBase<S> {
    type Output = Expr;
    fn neg(self) -> Expr {
        Expr(ops::neg(self))
    }
}

impl std::ops::Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        Expr(self.0.and_then(ops::neg))
    }
}
