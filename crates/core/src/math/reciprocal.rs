//! Reciprocals by Newton's method. A correctly rounded one costs a GPU twice as much, and a branch.
//!
//! The argument must be positive and normal, and so must its reciprocal.

use crate::formula;
use crate::lanes::Float;

/// One step that cubes the relative error of `guess`.
#[formula]
fn refined<T: Float>(x: T, guess: T) -> T {
    let error = (-x).mul_add(guess, 1.0);
    guess.mul_add(error.mul_add(error, error), guess)
}

/// `1 / x`, with over half of a float's bits.
#[formula]
pub(super) fn rough_recip<T: Float>(x: T) -> T {
    // Negating the bits negates the exponent. With this offset the result is within 5.1%.
    let offset = T::Int::from(if T::BITS == 32 { 0x7ef3_11c7 } else { 0x7fde_6238_e000_0000_i64 });
    let once = refined(x, T::from_bits(offset - x.to_bits()));
    if T::BITS == 32 { once } else { refined(x, once) }
}

/// `1 / x`, within 0.8 ULP. That of 1 is exact.
#[formula]
pub(super) fn moderate_recip<T: Float>(x: T) -> T {
    let rough = rough_recip(x);
    rough.mul_add((-x).mul_add(rough, 1.0), rough)
}
