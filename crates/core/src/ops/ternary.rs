//! Ops of three operands.

use super::add;
use crate::lanes::{Complex, Float, Inexact, Mask, Number, Ordered};
use crate::pointwise;

/// Limits `x` to the range from `min` to `max`, of which one may be `None`. `max` wins over a larger `min`.
#[pointwise(bools, needs_an_optional)]
pub fn clamp<T: Ordered>(x: T, min: Option<T>, max: Option<T>) -> T {
    let raised = if let Some(min) = min { x.max(min) } else { x };
    if let Some(max) = max { raised.min(max) } else { raised }
}

/// `a + weight * (b - a)`, exact at weights 0 and 1.
#[pointwise]
pub fn lerp<T: Inexact>(a: T, b: T, weight: T) -> T {
    // Starting from the nearer end keeps the step small.
    let (from, step) = weight.re().lt(0.5).select((a, weight), (b, weight - 1.0));
    let usual = step.mul_add(b - a, from);
    (!usual.is_finite()).rarely(usual, move || step.eq(0).select(from, (1.0 - weight) * a + weight * b))
}

/// `a` where `condition` is nonzero, else `b`. Its name in the op table is `where`.
#[pointwise(name = "where", bools)]
pub fn where_cond<T: Number>(condition: T::Mask, a: T, b: T) -> T {
    condition.select(a, b)
}

/// `x + value * a * b`.
#[pointwise]
pub mod addcmul {
    fn real<T: Ordered>(x: T, a: T, b: T, #[option(default = 1)] value: T) -> T {
        (value * a).mul_add(b, x)
    }
    fn complex<T: Complex>(x: T, a: T, b: T, #[option] value: T) -> T {
        add::complex(x, a * b, value)
    }
}

/// `x + value * a / b`.
#[pointwise]
pub mod addcdiv {
    fn float<T: Float>(x: T, a: T, b: T, #[option(default = 1)] value: T) -> T {
        add::real(x, a / b, value)
    }
    fn complex<T: Complex>(x: T, a: T, b: T, #[option] value: T) -> T {
        add::complex(x, a / b, value)
    }
}
