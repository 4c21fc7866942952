//! The error function.

use super::coefficients::Coefficients;
use super::exp::moderate_exp;
use super::polynomial::polynomial;
use crate::formula;
use crate::lanes::{Float, Mask};

#[formula]
pub(crate) fn erf<T: Float>(x: T) -> T {
    // The result rounds to 1 before this, where the fit of `LOG_ERFC` ends.
    let limit = T::from(if T::BITS == 32 { 4.0 } else { 6.0 });
    let size = x.abs().gt(limit).select(limit, x.abs());
    let near = size.mul_add(polynomial(size * size, T::ERF), size);
    let far = 1.0 - moderate_exp(polynomial(size - 1.0, T::LOG_ERFC));
    size.lt(1.0).select(near, far).copysign(x)
}
