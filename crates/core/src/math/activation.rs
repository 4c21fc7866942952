//! The smooth activations. Each keeps its accuracy in the far tail, and gives a zero for `-inf`.

use std::f64::consts::FRAC_1_SQRT_2;

use super::erf::erfc_times;
use super::exp::{ExpLimits, exp, exp_factors, exp_term};
use super::log::log1p;
use super::wide::product;
use crate::formula;
use crate::lanes::{Float, Mask};

/// `x * sigmoid(gate)`, where the two have one sign and `|x|` is not far above `|gate|`.
#[formula]
fn gated<T: Float>(x: T, gate: T) -> T {
    let decay = exp_term(-gate.abs(), -T::EXP_NORMAL);
    let vanishes = gate.lt(-T::EXP_SATURATED - 10.0);
    let usual = vanishes.select(-0.0, gate.lt(0.0).select(x * decay, x) / (decay + 1.0));
    // The sigmoid alone would be subnormal here, and have too few bits.
    (gate.lt(-T::EXP_NORMAL) & !vanishes).rarely(usual, move || {
        let (power, factor) = exp_factors(gate);
        power.times(x * factor)
    })
}

#[formula]
pub(crate) fn silu<T: Float>(x: T) -> T {
    gated(x, x)
}

#[formula]
pub(crate) fn gelu<T: Float>(x: T) -> T {
    let limit = T::from(if T::BITS == 32 { 14.75 } else { 38.75 });
    let size = x.abs().gt(limit).select(limit, x.abs());
    let tail = erfc_times(size * FRAC_1_SQRT_2, product(size, 0.5 * size), size);
    x.is_sign_negative().select(-0.5 * tail, tail.mul_add(-0.5, x))
}

#[formula]
pub(crate) fn gelu_tanh<T: Float>(x: T) -> T {
    // `1 + tanh(u)` is `2 sigmoid(2 u)`, and this is `2 sqrt(2 / pi)`.
    const SLOPE: f64 = 1.595_769_121_605_730_8;
    gated(x, x * (x * x).mul_add(SLOPE * 0.044_715, SLOPE))
}

#[formula]
pub(crate) fn softplus<T: Float>(x: T, beta: T) -> T {
    let (high, low) = product(x, beta);
    let (decay, is_positive) = (exp(-high.abs()), high.gt(0.0));
    let lost = high.is_finite().select(is_positive.select(-low, low), 0.0);
    log1p(decay.mul_add(lost, decay)) / beta + is_positive.select(x, 0.0)
}

#[formula]
pub(crate) fn logaddexp<T: Float>(a: T, b: T) -> T {
    a.max(b) + log1p(exp(a.eq(b).select(0.0, -(a - b).abs())))
}
