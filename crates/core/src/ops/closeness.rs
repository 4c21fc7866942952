//! Whether tensors are nearly equal.

use crate::error::{Result, named};
use crate::lanes::{Inexact, Mask, Number, Ordered};
use crate::ops::forwarded;
use crate::{AsOperand, Data, TensorBase, pointwise};

/// Whether `a` is within `atol + rtol * abs(b)` of `b`. An infinity is close only to itself, and NaN to nothing but
/// another NaN with `equal_nan`. Integers are an error, since floats would round them: use `eq`.
#[pointwise(no_promotion)]
pub fn isclose<T: Inexact>(
    a: T,
    b: T,
    #[option(default = 1e-5)] rtol: T::Real,
    #[option(default = 1e-8)] atol: T::Real,
    #[option(default = false)] equal_nan: T::Mask,
) -> T::Mask {
    // Neither the distance nor the size of `b` may overflow.
    let scale = ((a - b).magnitude() + b.magnitude()).is_finite().select(T::Real::from(1), 0.25);
    let (gap, size) = ((a.scale(scale) - b.scale(scale)).magnitude(), b.scale(scale).magnitude());
    let is_near = gap.le(rtol * size + atol * scale) & a.is_finite() & b.is_finite();
    is_near | a.eq(b) | (equal_nan & a.is_nan() & b.is_nan())
}

/// Whether [`isclose`](fn@isclose) holds everywhere. PyTorch's defaults are `1e-5` and `1e-8`. This waits for the device.
#[doc(alias("abs_diff_eq", "relative_eq"))]
pub fn allclose(a: &TensorBase<impl Data>, b: impl AsOperand, rtol: f64, atol: f64) -> Result<bool> {
    named("allclose", || isclose::with().rtol(rtol).atol(atol).call(a, b)?.all(..)?.item())
}

forwarded! {
    allclose(&self, b: impl AsOperand, rtol: f64, atol: f64) -> bool;
}
