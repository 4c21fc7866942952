//! Exponentials: `e^x = 2^k e^r`, with `k` the integer nearest to `x / ln(2)`.

use std::f64::consts::LOG2_E;

use super::coefficients::Coefficients;
use super::format::{Format, times_two_to};
use super::polynomial::polynomial;
use super::wide::Wide;
use crate::formula;
use crate::lanes::{Float, Mask};

/// Where `e^x` changes its nature.
pub(super) trait ExpLimits: Float {
    /// For a magnitude up to this, `e^x` and `2^k` are normal numbers.
    const EXP_NORMAL: f64 = if Self::BITS == 32 { 87.0 } else { 708.0 };
    /// For a magnitude beyond this, `e^x` is 0 or infinite.
    const EXP_SATURATED: f64 = if Self::BITS == 32 { 104.5 } else { 746.0 };
    /// For a magnitude beyond this, the lesser of `e^x` and 1 is lost in their sum.
    const EXP_LOPSIDED: f64 = if Self::BITS == 32 { 20.0 } else { 40.0 };
    /// Leaves the biased exponent of `2^k` in the low bits.
    const EXP_ROUNDER: f64 = Self::ROUNDER + Self::BIAS as f64;
}

impl<T: Float> ExpLimits for T {}

/// `2^k`, kept as `k + EXP_ROUNDER` so that it may exceed the range of floats.
#[derive(Clone, Copy)]
pub(super) struct Power<T>(T);

#[formula]
impl<T: Float> Power<T> {
    /// The power of two nearest to `e^x`.
    fn near_exp(x: T) -> Self {
        Self(x.mul_add(LOG2_E, T::EXP_ROUNDER))
    }

    fn exponent(self) -> T {
        self.0 - T::EXP_ROUNDER
    }

    pub(super) fn int_exponent(self) -> T::Int {
        self.0.to_bits() - T::from(T::EXP_ROUNDER).to_bits()
    }

    /// The power itself, if it is a normal number.
    pub(super) fn value(self) -> T {
        T::from_bits(self.0.to_bits() << T::FRACTION_BITS)
    }

    /// The product with `x`, which may overflow or be subnormal.
    pub(super) fn times(self, x: T) -> T {
        times_two_to(x, self.int_exponent())
    }
}

/// `e^r`, from what is left of `x` without the high part of `k ln(2)`.
#[formula]
fn reduced_exp<T: Float>(leading: T, k: T) -> T {
    let r = k.mul_add(-T::LN_2[1], leading);
    polynomial(r, T::EXP).mul_add(r, 1.0).mul_add(r, 1.0)
}

/// `2^k` and `e^r`.
#[formula]
pub(super) fn exp_factors<T: Float>(x: T) -> (Power<T>, T) {
    lifted_factors(x, 0)
}

/// `2^(k + lift)` and `e^r`.
#[formula]
fn lifted_factors<T: Float>(x: T, lift: i64) -> (Power<T>, T) {
    let rounder = T::EXP_ROUNDER + lift as f64;
    let power = x.mul_add(LOG2_E, rounder);
    let k = power - rounder;
    (Power(power), reduced_exp(k.mul_add(-T::LN_2[0], x), k))
}

/// [`exp_factors`] of the exact product of `a` and `b`.
#[formula]
fn exp_factors_of_product<T: Float>(a: T, b: T) -> (Power<T>, T) {
    let power = Power::near_exp(a * b);
    let k = power.exponent();
    (power, reduced_exp(a.mul_add(b, k * -T::LN_2[0]), k))
}

/// `e^r - 1` as an exact leading term and the rest, for `r = x + low - k ln(2)`.
#[formula]
fn reduced_expm1<T: Float>(x: T, low: T, k: T, coefficients: &[f64]) -> (T, T) {
    let leading = k.mul_add(-T::LN_2[0], x);
    let r = leading + low;
    (leading, (r * r).mul_add(polynomial(r, coefficients), low))
}

/// [`exp_factors`] of a wide number. An exact result that is a float comes out exactly.
#[formula]
pub(super) fn wide_exp_factors<T: Float>(x: Wide<T>) -> (Power<T>, T) {
    let power = Power::near_exp(x.0);
    let k = power.exponent();
    let (leading, rest) = reduced_expm1(x.0, k.mul_add(-T::LN_2[1], x.1), k, T::EXP);
    (power, (leading + rest) + 1.0)
}

/// The product of an exponential's factors. `normal` and `saturated` are the limits for its argument `x`.
#[formula]
fn assemble<T: Float>(x: T, (power, factor): (Power<T>, T), normal: f64, saturated: f64) -> T {
    // Masked scores are `-inf` or very negative, so zero is no rare result.
    let vanishes = x.lt(-saturated);
    let result = vanishes.select(0.0, factor * power.value());
    (x.abs().gt(normal) & !vanishes).rarely(result, move || x.gt(saturated).select(f64::INFINITY, power.times(factor)))
}

#[formula]
pub(crate) fn exp<T: Float>(x: T) -> T {
    assemble(x, exp_factors(x), T::EXP_NORMAL, T::EXP_SATURATED)
}

/// `e^(a * b) * scale` for a product that is not positive, and is taken exactly. `scale` is moderate, unless it is lost
/// in an exponential that is zero.
#[formula]
pub(super) fn decay_times<T: Float>(a: T, b: T, scale: T) -> T {
    let (power, factor) = exp_factors_of_product(a, b);
    let (x, scaled) = (a * b, factor * scale);
    let tiny = move || x.lt(-T::EXP_SATURATED - 10.0).select(0.0, power.times(scaled));
    x.lt(-T::EXP_NORMAL).rarely(scaled * power.value(), tiny)
}

/// `e^x` for `|x| <= EXP_NORMAL`.
#[formula]
pub(super) fn moderate_exp<T: Float>(x: T) -> T {
    let (power, factor) = exp_factors(x);
    factor * power.value()
}

/// A factor near 1 and a power of two, whose product is `2^lift e^x`. The power must be a normal number, or
/// else have a biased exponent of 0, which makes it zero.
#[formula]
pub(crate) fn split_exp<T: Float>(x: T, lift: i64) -> (T, T) {
    let (power, factor) = lifted_factors(x, lift);
    (factor, power.value())
}

#[formula]
pub(crate) fn exp2<T: Float>(x: T) -> T {
    let power = Power(x + T::EXP_ROUNDER);
    let r = x - power.exponent();
    let factor = polynomial(r, T::EXP2).mul_add(r, 1.0);
    assemble(x, (power, factor), T::EXP_NORMAL * LOG2_E, T::EXP_SATURATED * LOG2_E)
}

/// `e^x - 1` for `|x| <= EXP_NORMAL`. A zero loses its sign.
#[formula]
pub(super) fn moderate_expm1<T: Float>(x: T) -> T {
    let power = Power::near_exp(x);
    let (k, scale) = (power.exponent(), power.value());
    let (leading, rest) = reduced_expm1(x, k * -T::LN_2[1], k, T::EXPM1);
    scale.mul_add(rest, scale.mul_add(leading, scale - 1.0))
}

#[formula]
pub(crate) fn expm1<T: Float>(x: T) -> T {
    let result = moderate_expm1(x.lt(-T::EXP_LOPSIDED).select(-T::EXP_LOPSIDED, x)).copysign(x);
    x.gt(T::EXP_NORMAL).rarely(result, move || huge_exp_times(x, T::from(1.0)))
}

/// `e^x * factor` for a large `x`, where `e^x` alone may overflow. A zero factor stays zero.
#[formula]
pub(super) fn huge_exp_times<T: Float>(x: T, factor: T) -> T {
    // Even the least subnormal factor overflows at this limit.
    let (power, significand) = exp_factors(x.min(2.0 * T::EXP_SATURATED));
    let exponent = power.int_exponent();
    let half = exponent >> 1;
    times_two_to(times_two_to(factor, half - 2) * significand, exponent - half + 2)
}

#[formula]
pub(crate) fn sigmoid<T: Float>(x: T) -> T {
    let decay = exp(-x.abs());
    x.lt(0.0).select(decay, 1.0) / (decay + 1.0)
}
