//! Ops of three operands.

use super::add;
use crate::lanes::{Complex, Float, Inexact, Mask, Number, Ordered};
use crate::pointwise;

/// Limits `x` to the range from `min` to `max`, of which one may be `None`. `max` wins over a larger `min`.
#[doc(alias("clip"))]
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
#[doc(alias("where"))]
#[pointwise(name = "where", bools)]
pub fn where_cond<T: Number>(condition: T::Mask, a: T, b: T) -> T {
    condition.select(a, b)
}

/// `x`, with `value` where `mask` is nonzero. The two promote as in `where_cond`.
#[pointwise(bools)]
pub fn masked_fill<T: Number>(x: T, mask: T::Mask, value: T) -> T {
    mask.select(value, x)
}

/// `x` with numbers in place of NaN and of the infinities. Those default to the limits of its dtype.
#[pointwise(bools)]
pub fn nan_to_num<T: Ordered>(
    x: T,
    #[option(default = 0)] nan: T,
    #[option(default = dtype(max))] posinf: T,
    #[option(default = dtype(min))] neginf: T,
) -> T {
    x.is_infinite().select(x.lt(0).select(neginf, posinf), x.is_nan().select(nan, x))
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
