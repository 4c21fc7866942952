//! The activations of neural networks.

use crate::lanes::{Float, Ordered};
use crate::pointwise;

/// `x` where it is positive, and else 0. NaN stays.
#[pointwise]
pub fn relu<T: Ordered>(x: T) -> T {
    x.relu()
}

/// `x * sigmoid(x)`.
#[doc(alias = "swish")]
#[pointwise]
pub fn silu<T: Float>(x: T) -> T {
    x.silu()
}

/// `x` times the normal distribution function of `x`.
#[doc(alias = "gelu_erf")]
#[pointwise(modes(approximate(tanh = gelu_tanh)))]
pub fn gelu<T: Float>(x: T) -> T {
    x.gelu()
}

/// The approximation of `gelu` with `tanh`, as in GPT-2.
#[pointwise]
pub fn gelu_tanh<T: Float>(x: T) -> T {
    x.gelu_tanh()
}

/// `log(1 + exp(beta * x)) / beta`.
#[pointwise]
pub fn softplus<T: Float>(x: T, #[option(default = 1)] beta: T) -> T {
    x.softplus(beta)
}
