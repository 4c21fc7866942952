//! The error function, its complement and its inverse.

use super::coefficients::Coefficients;
use super::exp::{moderate_exp, wide_exp_factors};
use super::log::log;
use super::polynomial::polynomial;
use super::wide::{Wide, product};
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

/// `factor * erfc(x)` for `x >= 0`, up to where that is 0. `square` is the exact `x^2`, which the result is sensitive to.
#[formula]
pub(super) fn erfc_times<T: Float>(x: T, square: Wide<T>, factor: T) -> T {
    let (power, decay) = wide_exp_factors((-square.0, -square.1));
    // `(x - 3) / (x + 3)`, in a form that keeps the bits of a small `x`.
    let ratio = (x / (x + 3.0)).mul_add(2.0, -1.0);
    let scaled = decay.mul_add(polynomial(ratio, T::SCALED_ERFC), decay);
    // The quotient by `1 + 2 x` is corrected for the rounding of that sum.
    let inverse = x.mul_add(2.0, 1.0).recip();
    let rough = scaled * inverse;
    power.times((-2.0 * x).mul_add(rough, scaled - rough).mul_add(inverse, rough) * factor)
}

#[formula]
pub(crate) fn erfc<T: Float>(x: T) -> T {
    let limit = T::from(if T::BITS == 32 { 10.25 } else { 27.5 });
    let size = x.abs().gt(limit).select(limit, x.abs());
    let tail = erfc_times(size, product(size, size), T::from(1.0));
    x.lt(0.0).select(2.0 - tail, tail)
}

#[formula]
pub(crate) fn erfinv<T: Float>(x: T) -> T {
    let w = -log((-x).mul_add(x, 1.0));
    let tail = move || w.eq(f64::INFINITY).select(w, polynomial(w.sqrt() - 3.5, T::ERFINV_TAIL));
    x * w.gt(5.0).when(polynomial(w - 2.0, T::ERFINV), tail)
}
