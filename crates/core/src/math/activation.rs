//! The smooth activations. Each keeps its accuracy in the far tail, and gives a zero for `-inf`.

use super::coefficients::Coefficients;
use super::exp::{ExpLimits, decay_times, exp, exp_factors};
use super::log::log1p_of_fraction;
use super::polynomial::polynomial;
use super::reciprocal::moderate_recip;
use crate::formula;
use crate::lanes::{Float, Mask};

/// `x * sigmoid(gate)`, where the two have one sign and `|x|` is not far above `|gate|`.
#[formula]
fn gated<T: Float>(x: T, gate: T) -> T {
    let (power, factor) = exp_factors(-gate);
    gate.abs().gt(T::EXP_NORMAL - 2.0).rarely(x * moderate_recip(factor.mul_add(power.value(), 1.0)), move || {
        // The sigmoid alone may be subnormal here, and have too few bits.
        let (power, factor) = exp_factors(gate);
        gate.gt(0.0).select(x, gate.lt(-T::EXP_SATURATED - 10.0).select(-0.0, power.times(x * factor)))
    })
}

#[formula]
pub(crate) fn silu<T: Float>(x: T) -> T {
    gated(x, x)
}

#[formula]
pub(crate) fn gelu<T: Float>(x: T) -> T {
    let (size, inverse) = (x.abs(), moderate_recip(x.abs() + 4.0));
    let tail = decay_times(size, -0.5 * size, size * inverse * polynomial(inverse.mul_add(8.0, -1.0), T::NORMAL_TAIL));
    x.is_sign_negative().select(-tail, x - tail)
}

#[formula]
pub(crate) fn gelu_tanh<T: Float>(x: T) -> T {
    // `1 + tanh(u)` is `2 sigmoid(2 u)`, and this is `2 sqrt(2 / pi)`.
    const SLOPE: f64 = 1.595_769_121_605_730_8;
    gated(x, x * (x * x).mul_add(SLOPE * 0.044_715, SLOPE))
}

#[formula]
pub(crate) fn softplus<T: Float>(x: T, beta: T) -> T {
    let excess = log1p_of_fraction(decay_times(x.abs(), -beta.abs(), T::from(1.0)));
    beta.ne(1.0).when(excess, move || excess / beta) + (x * beta).gt(0.0).select(x, 0.0)
}

#[formula]
pub(crate) fn logaddexp<T: Float>(a: T, b: T) -> T {
    a.max(b) + log1p_of_fraction(exp(a.eq(b).select(0.0, -(a - b).abs())))
}
