//! What a formula can do with complex numbers.

use std::ops::{Div, DivAssign, Mul, MulAssign, Neg};

use super::machine::{Machine, Zip};
use super::types::{ComplexLanes, FloatLanes, IntLanes, MaskLanes, operator};
use super::{Float, Inexact, Lanes, Number, Ordered};
use crate::__private::inlined;
use crate::math::complex;

/// A complex number in each lane.
///
/// `z * 2.0` and `z / 2.0` scale each part, so an infinite part does not make the other one NaN.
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
    fn unscale(self, divisor: Self::Real) -> Self {
        Self(self.0 / divisor, self.1 / divisor)
    }
    fn norm_sqr(self) -> Self::Real {
        self.0.mul_add(self.0, self.1 * self.1)
    }
    fn sqrt(self) -> Self {
        complex::sqrt(self)
    }
    fn exp(self) -> Self {
        complex::exp(self)
    }
    fn log(self) -> Self {
        complex::log(self)
    }
    fn sin(self) -> Self {
        complex::sin(self)
    }
    fn cos(self) -> Self {
        complex::cos(self)
    }
    fn tanh(self) -> Self {
        complex::tanh(self)
    }
    fn sigmoid(self) -> Self {
        complex::sigmoid(self)
    }
    fn pow(self, exponent: impl Into<Self>) -> Self {
        complex::pow(self, exponent.into())
    }
    fn magnitude(self) -> Self::Real {
        self.0.hypot(self.1)
    }
    fn angle(self) -> Self::Real {
        self.1.atan2(self.0)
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
        self * factor.into() + addend
    }
    fn is_infinite(self) -> MaskLanes<M> {
        self.0.is_infinite() | self.1.is_infinite()
    }
    fn is_finite(self) -> MaskLanes<M> {
        self.0.is_finite() & self.1.is_finite()
    }
    fn binary_exponent(self) -> Self::Int {
        self.0.binary_exponent().max(self.1.binary_exponent())
    }
    fn times_power_of_two(self, exponent: Self::Int) -> Self {
        Self(self.0.times_power_of_two(exponent), self.1.times_power_of_two(exponent))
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

/// Implements an operator for each kind of right side, as a real constant needs no complex arithmetic.
macro_rules! scaling_operator {
    ($op:ident $method:ident, $assign:ident $assign_method:ident, |$a:ident, $b:ident| $body:expr) => {
        scaling_operator!($op $method, $assign $assign_method, Self, |$a, $b| $body);
        scaling_operator!($op $method, $assign $assign_method, f64, |z, x| Self(z.0.$method(x), z.1.$method(x)));
        scaling_operator!($op $method, $assign $assign_method, i64, |z, x| Self(z.0.$method(x), z.1.$method(x)));
    };
    ($op:ident $method:ident, $assign:ident $assign_method:ident, $right:ty, |$a:ident, $b:ident| $body:expr) => {
        #[inlined]
        impl<M: Machine> $op<$right> for ComplexLanes<M> {
            type Output = Self;

            fn $method(self, $b: $right) -> Self {
                let $a = self;
                $body
            }
        }

        #[inlined]
        impl<M: Machine> $assign<$right> for ComplexLanes<M> {
            fn $assign_method(&mut self, right: $right) {
                *self = self.$method(right);
            }
        }
    };
}

// Not fused, so that the product commutes and `z * conj(z)` is real.
scaling_operator!(Mul mul, MulAssign mul_assign, |a, b| Self(a.0 * b.0 - a.1 * b.1, a.0 * b.1 + a.1 * b.0));
scaling_operator!(Div div, DivAssign div_assign, |a, b| complex::div(a, b));
