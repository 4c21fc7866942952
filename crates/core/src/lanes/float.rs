//! Float lanes, and what they share with complex ones.

use std::ops::Neg;

use super::machine::{Machine, Zip};
use super::types::{FloatLanes, IntLanes, MaskLanes, Quotient, Ring, operator};
use super::{Lanes, Number, Ordered};
use crate::__private::inlined;

/// A float or a complex number in each lane.
///
/// `T::from(0.5)` makes a constant, rounded once to the compute type. A float literal may stand wherever
/// `impl Into<Self>` does, and on either side of an operator.
pub trait Inexact: Number + From<f64> + Ring<f64> + Quotient<Self> + Quotient<i64> + Quotient<f64> {
    /// The type of each part: `Self` for a float.
    type Real: Float<Mask = Self::Mask>;

    /// The number with this real part and no imaginary part.
    fn from_real(re: Self::Real) -> Self;
    /// The real part.
    fn re(self) -> Self::Real;
    /// The imaginary part: 0 for a float.
    fn im(self) -> Self::Real;
    /// The complex conjugate: a float itself.
    fn conj(self) -> Self;
    /// Each part times `factor`.
    fn scale(self, factor: Self::Real) -> Self;
    /// The sum of the parts' squares.
    fn norm_sqr(self) -> Self::Real;
    /// The square root.
    fn sqrt(self) -> Self;
}

/// An `f32` or `f64` in each lane. `f16` and `bf16` compute in `f32` and round once at the end.
#[inlined]
pub trait Float: Inexact<Real = Self> + Ordered {
    /// Rounds down to an integer.
    fn floor(self) -> Self;
    /// Rounds up to an integer.
    fn ceil(self) -> Self;
    /// Rounds toward zero to an integer.
    fn trunc(self) -> Self;
    /// Rounds to the nearest integer. Ties go to the even one, unlike with `f32::round`.
    fn round(self) -> Self;
    /// The bits, as a signed integer.
    fn to_bits(self) -> Self::Int;
    /// The float with these bits.
    fn from_bits(bits: Self::Int) -> Self;
    /// Truncates to an integer. Saturates, and NaN gives 0.
    fn to_int(self) -> Self::Int;
    /// The nearest float.
    fn from_int(value: Self::Int) -> Self;

    /// Whether the sign bit is set, as it is in `-0.0`. A NaN's sign may differ between devices.
    fn is_sign_negative(self) -> Self::Mask {
        self.to_bits().lt(0)
    }

    /// The magnitude of `self` with the sign of `sign`.
    fn copysign(self, sign: impl Into<Self>) -> Self {
        let sign_bit = -1_i64 << (Self::BITS - 1);
        Self::from_bits(self.to_bits() & !sign_bit | sign.into().to_bits() & sign_bit)
    }
}

#[inlined]
impl<M: Machine> Float for FloatLanes<M> {
    fn floor(self) -> Self {
        Self(M::float_floor(self.0))
    }
    fn ceil(self) -> Self {
        Self(M::float_ceil(self.0))
    }
    fn trunc(self) -> Self {
        Self(M::float_trunc(self.0))
    }
    fn round(self) -> Self {
        Self(M::float_round(self.0))
    }
    fn to_bits(self) -> Self::Int {
        IntLanes(M::float_to_bits(self.0))
    }
    fn from_bits(bits: Self::Int) -> Self {
        Self(M::float_from_bits(bits.0))
    }
    fn to_int(self) -> Self::Int {
        IntLanes(M::float_to_int(self.0))
    }
    fn from_int(value: Self::Int) -> Self {
        Self(M::float_from_int(value.0))
    }
}

#[inlined]
impl<M: Machine> Inexact for FloatLanes<M> {
    type Real = Self;

    fn from_real(re: Self) -> Self {
        re
    }
    fn re(self) -> Self {
        self
    }
    fn im(self) -> Self {
        Self::zero()
    }
    fn conj(self) -> Self {
        self
    }
    fn scale(self, factor: Self) -> Self {
        self * factor
    }
    fn norm_sqr(self) -> Self {
        self * self
    }
    fn sqrt(self) -> Self {
        Self(M::float_sqrt(self.0))
    }
}

#[inlined]
impl<M: Machine> Ordered for FloatLanes<M> {
    fn lt(self, other: impl Into<Self>) -> MaskLanes<M> {
        MaskLanes(M::float_lt(self.0, other.into().0))
    }
    fn le(self, other: impl Into<Self>) -> MaskLanes<M> {
        MaskLanes(M::float_le(self.0, other.into().0))
    }
    fn min(self, other: impl Into<Self>) -> Self {
        Self(M::float_min(self.0, other.into().0))
    }
    fn max(self, other: impl Into<Self>) -> Self {
        Self(M::float_max(self.0, other.into().0))
    }
    fn abs(self) -> Self {
        Self(M::float_abs(self.0))
    }
}

#[inlined]
impl<M: Machine> Number for FloatLanes<M> {
    const BITS: u32 = M::BITS;
    type Int = IntLanes<M, true>;

    fn eq(self, other: impl Into<Self>) -> MaskLanes<M> {
        MaskLanes(M::float_eq(self.0, other.into().0))
    }
    fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        Self(M::float_mul_add(self.0, factor.into().0, addend.into().0))
    }
    fn is_infinite(self) -> MaskLanes<M> {
        self.abs().eq(f64::INFINITY)
    }
    fn is_finite(self) -> MaskLanes<M> {
        self.abs().lt(f64::INFINITY)
    }
}

#[inlined]
impl<M: Machine> Lanes for FloatLanes<M> {
    type Mask = MaskLanes<M>;

    fn zero() -> Self {
        Self::from(0.0)
    }
    fn zip(self, other: Self, with: &mut impl Zip<M>) -> Self {
        Self(with.float(self.0, other.0))
    }
}

#[inlined]
impl<M: Machine> From<f64> for FloatLanes<M> {
    fn from(value: f64) -> Self {
        Self(M::float(value))
    }
}

#[inlined]
impl<M: Machine> From<i64> for FloatLanes<M> {
    fn from(value: i64) -> Self {
        Self::from(if M::BITS == 32 { f64::from(value as f32) } else { value as f64 })
    }
}

#[inlined]
impl<M: Machine> Neg for FloatLanes<M> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(M::float_neg(self.0))
    }
}

operator!([M: Machine] FloatLanes<M>, Add, |a, b| Self(M::float_add(a.0, b.0)));
operator!([M: Machine] FloatLanes<M>, Sub, |a, b| Self(M::float_sub(a.0, b.0)));
operator!([M: Machine] FloatLanes<M>, Mul, |a, b| Self(M::float_mul(a.0, b.0)));
operator!([M: Machine] FloatLanes<M>, Div, |a, b| Self(M::float_div(a.0, b.0)));
