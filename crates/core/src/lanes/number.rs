//! What integers, floats and complex numbers have in common.

use std::ops::Neg;

use super::types::Ring;
use super::{Int, Lanes};
use crate::__private::inlined;

/// An integer, a float or a complex number in each lane, with `+`, `-` and `*`.
///
/// `T::from(2)` makes a constant. An integer literal may stand wherever `impl Into<Self>` does, and on
/// either side of an operator.
#[inlined]
pub trait Number: Lanes + From<i64> + Ring<Self> + Ring<i64> + Neg<Output = Self> {
    /// The width in which lanes compute (each part, if complex): 32 or 64.
    const BITS: u32;
    /// Signed integers of the same width.
    type Int: Int<Mask = Self::Mask, Int = Self::Int>;

    /// `self == other`. NaN equals nothing.
    fn eq(self, other: impl Into<Self>) -> Self::Mask;

    /// `self != other`.
    fn ne(self, other: impl Into<Self>) -> Self::Mask {
        !self.eq(other)
    }

    /// `self * factor + addend`. Floats round once.
    fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self;

    /// Whether the value, or a part of it, is NaN.
    fn is_nan(self) -> Self::Mask {
        self.ne(self)
    }

    /// Whether the value, or a part of it, is infinite.
    fn is_infinite(self) -> Self::Mask;

    /// Whether the value is neither infinite nor NaN.
    fn is_finite(self) -> Self::Mask;

    /// The exponent of a float, or of the greater part of a complex number, as it is stored. An integer has 0.
    #[doc(hidden)]
    fn binary_exponent(self) -> Self::Int {
        0.into()
    }

    /// `self * 2^exponent`, for up to twice the range of a float's exponents. An integer must be given 0.
    #[doc(hidden)]
    fn times_power_of_two(self, _exponent: Self::Int) -> Self {
        self
    }
}

/// An integer or a float in each lane. A comparison with NaN is false.
#[inlined]
pub trait Ordered: Number {
    /// `self < other`.
    fn lt(self, other: impl Into<Self>) -> Self::Mask;

    /// `self <= other`.
    fn le(self, other: impl Into<Self>) -> Self::Mask;

    /// `self > other`.
    fn gt(self, other: impl Into<Self>) -> Self::Mask {
        other.into().lt(self)
    }

    /// `self >= other`.
    fn ge(self, other: impl Into<Self>) -> Self::Mask {
        other.into().le(self)
    }

    /// The lesser value. NaN if either is NaN, and `-0.0` is less than `0.0`.
    fn min(self, other: impl Into<Self>) -> Self;

    /// The greater value. NaN if either is NaN, and `0.0` is greater than `-0.0`.
    fn max(self, other: impl Into<Self>) -> Self;

    /// `self.max(min).min(max)`.
    fn clamp(self, min: impl Into<Self>, max: impl Into<Self>) -> Self {
        self.max(min).min(max)
    }

    /// `self.max(0)`.
    fn relu(self) -> Self {
        self.max(0)
    }

    /// The absolute value. That of the least integer wraps to itself.
    fn abs(self) -> Self;
}
