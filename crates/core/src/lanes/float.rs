//! What a formula can do with floats, and which of that it can also do with complex numbers.

use std::ops::Neg;

use super::machine::{Machine, Zip};
use super::types::{FloatLanes, IntLanes, MaskLanes, Quotient, Remainder, Ring, operator};
use super::{Lanes, Mask, Number, Ordered};
use crate::__private::inlined;
use crate::math;

/// A float or a complex number in each lane.
///
/// `T::from(0.5)` makes a constant, rounded once to the compute type. A float literal may stand wherever
/// `impl Into<Self>` does, and on either side of an operator.
///
/// Error bounds are in units in the last place (ULP) of the exact result; for a complex result, of its
/// magnitude. Special values are those of IEEE 754, and for complex numbers of C's Annex G.
#[inlined]
pub trait Inexact: Number + From<f64> + Ring<f64> + Quotient<Self> + Quotient<i64> + Quotient<f64> {
    /// The type of each part: `Self` for a float.
    type Real: Float<Mask = Self::Mask, Int = Self::Int>;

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
    /// Each part divided by `divisor`.
    fn unscale(self, divisor: Self::Real) -> Self;
    /// The sum of the parts' squares.
    fn norm_sqr(self) -> Self::Real;
    /// The square root. Correctly rounded for floats, and within 3 ULP for complex numbers.
    fn sqrt(self) -> Self;
    /// `e^self`. Within 1.5 ULP; complex, 4.
    fn exp(self) -> Self;
    /// The natural logarithm. Within 1.5 ULP; complex, 4.
    fn log(self) -> Self;
    /// The sine. Within 1.5 ULP at any size; complex, 5.
    fn sin(self) -> Self;
    /// The cosine. Within 1.5 ULP at any size; complex, 5.
    fn cos(self) -> Self;
    /// The hyperbolic tangent, exactly 1 for large arguments. Within 3.5 ULP; complex, 8.
    fn tanh(self) -> Self;
    /// `1 / (1 + e^-self)`. Within 3.5 ULP; complex, 8.
    #[doc(alias = "logistic", alias = "expit")]
    fn sigmoid(self) -> Self;
    /// `self` to the power `exponent`, and 1 if that is 0. Within 1.5 ULP; complex, `6 + 3 |exponent|`.
    ///
    /// The exponents 2, 3, 0.5, -0.5, -1, -2, 1 and 0 take shortcuts.
    #[doc(alias = "powf", alias = "powi", alias = "powc")]
    fn pow(self, exponent: impl Into<Self>) -> Self;
    /// The absolute value. Exact for floats, and within 1.5 ULP for complex numbers.
    #[doc(alias = "abs", alias = "norm")]
    fn magnitude(self) -> Self::Real;
    /// The angle to the positive real axis, within 3.5 ULP. A float gives pi below zero, NaN for NaN, else 0.
    #[doc(alias = "arg")]
    fn angle(self) -> Self::Real;

    /// The natural logarithm, by the name that Rust gives it.
    fn ln(self) -> Self {
        self.log()
    }

    /// `1 / self`. Correctly rounded for floats, and within 4 ULP for complex numbers, as `/` is.
    #[doc(alias = "reciprocal", alias = "inv")]
    fn recip(self) -> Self {
        Self::from(1.0) / self
    }
}

/// An `f32` or `f64` in each lane. `f16` and `bf16` compute in `f32` and round once at the end.
///
/// `%` is C's `fmod`: exact, with the sign of the dividend. A `T::Int` may stand on the right of `+`, `-`, `*` and `/`.
#[inlined]
pub trait Float:
    Inexact<Real = Self>
    + Ordered
    + Remainder<Self>
    + Remainder<f64>
    + Ring<<Self as Number>::Int>
    + Quotient<<Self as Number>::Int>
{
    /// Rounds down to an integer.
    fn floor(self) -> Self;
    /// Rounds up to an integer.
    fn ceil(self) -> Self;
    /// Rounds toward zero to an integer.
    fn trunc(self) -> Self;
    /// Rounds to the nearest integer. Ties go to the even one, unlike with `f32::round`.
    fn round(self) -> Self;
    /// `self` if it is the greater, and else `other`. Unlike `max`, that is one instruction on x86.
    #[doc(hidden)]
    fn greater_or(self, other: Self) -> Self;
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

    /// `1 / sqrt(self)`. Within 1.5 ULP.
    fn rsqrt(self) -> Self {
        self.sqrt().recip()
    }

    /// `2^self`. Within 1.5 ULP.
    fn exp2(self) -> Self {
        math::exp2(self)
    }

    /// `e^self - 1`. Within 1.5 ULP.
    #[doc(alias = "exp_m1")]
    fn expm1(self) -> Self {
        math::expm1(self)
    }

    /// The logarithm to base 2. Within 1.5 ULP.
    fn log2(self) -> Self {
        math::log2(self)
    }

    /// The logarithm to base 10. Within 1.5 ULP.
    fn log10(self) -> Self {
        math::log10(self)
    }

    /// `log(1 + self)`. Within 1.5 ULP.
    #[doc(alias = "ln_1p")]
    fn log1p(self) -> Self {
        math::log1p(self)
    }

    /// The tangent. Within 3.5 ULP at any size.
    fn tan(self) -> Self {
        math::tan(self)
    }

    /// The inverse sine. Within 3.5 ULP.
    #[doc(alias = "arcsin")]
    fn asin(self) -> Self {
        math::asin(self)
    }

    /// The inverse cosine. Within 3.5 ULP.
    #[doc(alias = "arccos")]
    fn acos(self) -> Self {
        math::acos(self)
    }

    /// The inverse tangent. Within 3.5 ULP.
    #[doc(alias = "arctan")]
    fn atan(self) -> Self {
        math::atan(self)
    }

    /// The hyperbolic sine. Within 3.5 ULP.
    fn sinh(self) -> Self {
        math::sinh(self)
    }

    /// The hyperbolic cosine. Within 3.5 ULP.
    fn cosh(self) -> Self {
        math::cosh(self)
    }

    /// The error function. Within 2 ULP.
    fn erf(self) -> Self {
        math::erf(self)
    }

    /// `1 - erf(self)`. Within 4 ULP.
    fn erfc(self) -> Self {
        math::erfc(self)
    }

    /// The inverse of [`erf`](Self::erf). Within 4 ULP.
    fn erfinv(self) -> Self {
        math::erfinv(self)
    }

    /// The logarithm of the gamma function's magnitude. Within 32 ULP, where a result below 1 counts as 1.
    #[doc(alias("ln_gamma", "gammaln"))]
    fn lgamma(self) -> Self {
        math::lgamma(self)
    }

    /// The derivative of [`lgamma`](Self::lgamma), within the same bound.
    #[doc(alias("psi"))]
    fn digamma(self) -> Self {
        math::digamma(self)
    }

    /// The inverse hyperbolic sine. Within 4 ULP.
    #[doc(alias("arcsinh"))]
    fn asinh(self) -> Self {
        math::asinh(self)
    }

    /// The inverse hyperbolic cosine. Within 4 ULP.
    #[doc(alias("arccosh"))]
    fn acosh(self) -> Self {
        math::acosh(self)
    }

    /// The inverse hyperbolic tangent. Within 4 ULP.
    #[doc(alias("arctanh"))]
    fn atanh(self) -> Self {
        math::atanh(self)
    }

    /// `self * sigmoid(self)`. Within 4 ULP.
    #[doc(alias("swish"))]
    fn silu(self) -> Self {
        math::silu(self)
    }

    /// `self` times the normal distribution function of it. Within 16 ULP.
    #[doc(alias("gelu_erf"))]
    fn gelu(self) -> Self {
        math::gelu(self)
    }

    /// The approximation of [`gelu`](Self::gelu) with `tanh`.
    fn gelu_tanh(self) -> Self {
        math::gelu_tanh(self)
    }

    /// `log(1 + exp(beta * self)) / beta`. Within 4 ULP.
    fn softplus(self, beta: impl Into<Self>) -> Self {
        math::softplus(self, beta.into())
    }

    /// `log(exp(self) + exp(other))`. Within 4 ULP, where a result below 1 counts as 1.
    fn logaddexp(self, other: impl Into<Self>) -> Self {
        math::logaddexp(self, other.into())
    }

    /// `self * log(y)`, and 0 where `self` is 0 and `y` is not NaN. Within 4 ULP.
    fn xlogy(self, y: impl Into<Self>) -> Self {
        let y = y.into();
        Mask::select(self.eq(0) & !y.is_nan(), Self::from(0), self * y.log())
    }

    /// The bits of [`sin`](Inexact::sin) and [`cos`](Inexact::cos), for little more than the cost of one.
    #[doc(alias = "sincos")]
    fn sin_cos(self) -> (Self, Self) {
        math::sin_cos(self)
    }

    /// The angle of the point `(x, self)`, from -pi to pi. Within 3.5 ULP.
    #[doc(alias = "arctan2")]
    fn atan2(self, x: impl Into<Self>) -> Self {
        math::atan2(self, x.into())
    }

    /// `sqrt(self^2 + other^2)`, with no overflow or underflow on the way. Within 1.5 ULP.
    fn hypot(self, other: impl Into<Self>) -> Self {
        math::hypot(self, other.into())
    }

    /// Python's `%`: the remainder with the sign of `divisor`. Correctly rounded.
    #[doc(alias = "remainder")]
    fn rem_floor(self, divisor: impl Into<Self>) -> Self {
        math::rem_floor(self, divisor.into())
    }

    /// Python's `//`: the floor of the exact quotient, so 2 by 0.2 gives 9. A zero divisor acts as in `/`.
    /// Exact for quotients below 2^24 in `f32` and 2^53 in `f64`, and the rounded quotient above.
    #[doc(alias = "floor_divide")]
    fn div_floor(self, divisor: impl Into<Self>) -> Self {
        math::div_floor(self, divisor.into())
    }

    /// The rounded quotient, truncated to an integer.
    fn div_trunc(self, divisor: impl Into<Self>) -> Self {
        (self / divisor.into()).trunc()
    }
}

#[inlined]
impl<M: Machine> Float for FloatLanes<M> {
    fn greater_or(self, other: Self) -> Self {
        Self(M::float_greater_or(self.0, other.0))
    }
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
    fn unscale(self, divisor: Self) -> Self {
        self / divisor
    }
    fn norm_sqr(self) -> Self {
        self * self
    }
    fn sqrt(self) -> Self {
        Self(M::float_sqrt(self.0))
    }
    fn exp(self) -> Self {
        math::exp(self)
    }
    fn log(self) -> Self {
        math::log(self)
    }
    fn sin(self) -> Self {
        math::sin(self)
    }
    fn cos(self) -> Self {
        math::cos(self)
    }
    fn tanh(self) -> Self {
        math::tanh(self)
    }
    fn sigmoid(self) -> Self {
        math::sigmoid(self)
    }
    fn pow(self, exponent: impl Into<Self>) -> Self {
        math::pow(self, exponent.into())
    }
    fn magnitude(self) -> Self {
        self.abs()
    }
    fn angle(self) -> Self {
        math::angle(self)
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
    fn binary_exponent(self) -> Self::Int {
        math::stored_exponent(self)
    }
    fn times_power_of_two(self, exponent: Self::Int) -> Self {
        math::times_two_to(self, exponent)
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
impl<M: Machine> From<IntLanes<M, true>> for FloatLanes<M> {
    fn from(value: IntLanes<M, true>) -> Self {
        Self::from_int(value)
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
operator!([M: Machine] FloatLanes<M>, Rem, |a, b| math::fmod(a, b));
