//! Complex lanes.

use std::ops::Neg;

use super::machine::{Machine, Zip};
use super::types::{ComplexLanes, FloatLanes, IntLanes, MaskLanes, operator};
use super::{Inexact, Lanes, Number};
use crate::__private::inlined;

/// A complex number in each lane.
pub trait Complex: Inexact {
    /// The number `re + im * i`.
    fn new(re: Self::Real, im: Self::Real) -> Self;
}

#[inlined]
impl<M: Machine> Complex for ComplexLanes<M> {
    fn new(re: FloatLanes<M>, im: FloatLanes<M>) -> Self {
        Self(re, im)
    }
}

#[inlined]
impl<M: Machine> Inexact for ComplexLanes<M> {
    type Real = FloatLanes<M>;

    fn from_real(re: Self::Real) -> Self {
        Self(re, Lanes::zero())
    }
    fn re(self) -> Self::Real {
        self.0
    }
    fn im(self) -> Self::Real {
        self.1
    }
    fn conj(self) -> Self {
        Self(self.0, -self.1)
    }
    fn scale(self, factor: Self::Real) -> Self {
        Self(self.0 * factor, self.1 * factor)
    }
    fn norm_sqr(self) -> Self::Real {
        self.0.mul_add(self.0, self.1 * self.1)
    }
    fn sqrt(self) -> Self {
        todo!()
    }
}

#[inlined]
impl<M: Machine> Number for ComplexLanes<M> {
    const BITS: u32 = M::BITS;
    type Int = IntLanes<M, true>;

    fn eq(self, other: impl Into<Self>) -> MaskLanes<M> {
        let other = other.into();
        self.0.eq(other.0) & self.1.eq(other.1)
    }
    fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        self * factor + addend
    }
    fn is_infinite(self) -> MaskLanes<M> {
        self.0.is_infinite() | self.1.is_infinite()
    }
    fn is_finite(self) -> MaskLanes<M> {
        self.0.is_finite() & self.1.is_finite()
    }
}

#[inlined]
impl<M: Machine> Lanes for ComplexLanes<M> {
    type Mask = MaskLanes<M>;

    fn zero() -> Self {
        Self::from(0.0)
    }
    fn zip(self, other: Self, with: &mut impl Zip<M>) -> Self {
        Self(self.0.zip(other.0, with), self.1.zip(other.1, with))
    }
}

#[inlined]
impl<M: Machine> From<f64> for ComplexLanes<M> {
    fn from(value: f64) -> Self {
        Self::from_real(value.into())
    }
}

#[inlined]
impl<M: Machine> From<i64> for ComplexLanes<M> {
    fn from(value: i64) -> Self {
        Self::from_real(value.into())
    }
}

#[inlined]
impl<M: Machine> Neg for ComplexLanes<M> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0, -self.1)
    }
}

operator!([M: Machine] ComplexLanes<M>, Add, |a, b| Self(a.0 + b.0, a.1 + b.1));
operator!([M: Machine] ComplexLanes<M>, Sub, |a, b| Self(a.0 - b.0, a.1 - b.1));
// Not fused, so that the product commutes and `z * conj(z)` is real.
operator!([M: Machine] ComplexLanes<M>, Mul, |a, b| Self(a.0 * b.0 - a.1 * b.1, a.0 * b.1 + a.1 * b.0));
operator!([M: Machine] ComplexLanes<M>, Div, |_a, _b| todo!());
