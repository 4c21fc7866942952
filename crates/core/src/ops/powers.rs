//! `pow` of floats for common exponents. Its own formula has these shortcuts too, but finds the right one anew for each
//! vector, which takes several times as long as the arithmetic. A test holds the two to the same bits.

use crate::kernel::PointwiseOp;
use crate::lanes::Float;
use crate::math::root;
use crate::operand::{Input, Operand};
use crate::{Category, pointwise};

macro_rules! powers {
    ($($name:ident: $exponent:literal, |$x:ident| $power:expr;)*) => {
        $(
            #[doc = concat!("`pow` where the exponent is ", $exponent, ".")]
            #[pointwise(unlisted, name = "pow")]
            pub fn $name<T: Float>($x: T, _exponent: T) -> T {
                $power
            }
        )*

        /// The op for an exponent that is a number.
        pub(super) fn of_exponent(operands: &[Operand<'_>]) -> Option<&'static PointwiseOp> {
            let Input::Scalar(exponent) = operands.get(1)?.0 else { return None };
            match exponent.cast::<f64>() {
                _ if !matches!(exponent.category(), Category::Int | Category::Float) => None,
                $($exponent => Some($name::op()),)*
                _ => None,
            }
        }
    };
}

powers! {
    pow_same: 1.0, |base| base;
    pow_square: 2.0, |base| base * base;
    pow_cube: 3.0, |base| base * base * base;
    pow_root: 0.5, |base| root(base);
    pow_inverse: -1.0, |base| base.recip();
    pow_inverse_square: -2.0, |base| base.recip() / base;
    pow_inverse_root: -0.5, |base| root(base).recip();
}
