//! The error function, its complement and its inverse.

use super::coefficients::Coefficients;
use super::exp::{decay_times, moderate_exp};
use super::log::log;
use super::polynomial::polynomial;
use super::reciprocal::rough_recip;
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

/// `e^(x^2) erfc(x)` for `x >= 0`, up to where `erfc` is 0.
#[formula]
fn scaled_erfc<T: Float>(x: T) -> T {
    // Each quotient starts from a rough one, and its remainder corrects that and the rounding of the divisor.
    let near = rough_recip(x + 3.0);
    let part = x * near;
    // `(x - 3) / (x + 3)`, in a form that keeps the bits of a small `x`.
    let ratio = (-part).mul_add(x, part.mul_add(-3.0, x)).mul_add(near, part).mul_add(2.0, -1.0);
    let (rest, inverse) = (polynomial(ratio, T::SCALED_ERFC), rough_recip(x.mul_add(2.0, 1.0)));
    let rough = rest.mul_add(inverse, inverse);
    ((-2.0 * x).mul_add(rough, 1.0 - rough) + rest).mul_add(inverse, rough)
}

#[formula]
pub(crate) fn erfc<T: Float>(x: T) -> T {
    let tail = decay_times(x, -x, scaled_erfc(x.abs()));
    x.lt(0.0).select(2.0 - tail, tail)
}

#[formula]
pub(crate) fn erfinv<T: Float>(x: T) -> T {
    let w = -log((-x).mul_add(x, 1.0));
    let tail = move || w.eq(f64::INFINITY).select(w, polynomial(w.sqrt() - 3.5, T::ERFINV_TAIL));
    x * w.gt(5.0).when(polynomial(w - 2.0, T::ERFINV), tail)
}
