//! Complex functions by their textbook formulas, rearranged only where those cancel or overflow.
//!
//! They answer for finite operands. The special values of Annex G are in the accuracy tests.

use libm::{atan2, cosh, expm1, hypot, log1p, scalbn, sincos, sinh};
use polyop::c128;

use crate::format::Format;
use crate::want::Want;

/// What these formulas may themselves be off by, in ULP of an `f64` magnitude.
const OWN_ERROR: f64 = 4.0;

pub(super) fn size(z: c128) -> f64 {
    hypot(z.re, z.im)
}

/// Within `bound` ULP of the magnitude.
pub(super) fn bounded(operands: &[c128], value: c128, bound: f64, format: Format) -> Want {
    if operands.iter().all(|z| z.is_finite()) && format.holds(size(value)) {
        Want::near(value, (bound + if format.is_double() { OWN_ERROR } else { 0.0 }) * format.ulp(size(value)))
    } else {
        Want::Open
    }
}

/// An even exponent near that of the larger part.
fn exponent(z: c128) -> i32 {
    libm::frexp(z.re.abs().max(z.im.abs())).1 & !1
}

fn shifted(z: c128, by: i32) -> c128 {
    c128::new(scalbn(z.re, by), scalbn(z.im, by))
}

pub(super) fn div(z: c128, w: c128) -> c128 {
    shifted(shifted(z, -exponent(z)) / shifted(w, -exponent(w)), exponent(z) - exponent(w))
}

pub(super) fn sqrt(z: c128) -> c128 {
    let unit = shifted(z, -exponent(z));
    let larger = scalbn(((unit.re.abs() + size(unit)) / 2.0).sqrt(), exponent(z) / 2);
    let smaller = if larger == 0.0 { 0.0 } else { z.im.abs() / (2.0 * larger) };
    if z.re < 0.0 { c128::new(smaller, larger.copysign(z.im)) } else { c128::new(larger, smaller.copysign(z.im)) }
}

pub(super) fn exp(z: c128) -> c128 {
    let (sin, cos) = sincos(z.im);
    c128::new(cos, sin) * libm::exp(z.re)
}

pub(super) fn log(z: c128) -> c128 {
    let (large, small) = (z.re.abs().max(z.im.abs()), z.re.abs().min(z.im.abs()));
    let re = if (0.5..2.0).contains(&large) {
        log1p((large - 1.0) * (large + 1.0) + small * small) / 2.0
    } else {
        libm::log(large) + log1p((small / large) * (small / large)) / 2.0
    };
    c128::new(re, atan2(z.im, z.re))
}

pub(super) fn sin(z: c128) -> c128 {
    let (sin, cos) = sincos(z.re);
    c128::new(sin * cosh(z.im), cos * sinh(z.im))
}

pub(super) fn cos(z: c128) -> c128 {
    let (sin, cos) = sincos(z.re);
    c128::new(cos * cosh(z.im), -sin * sinh(z.im))
}

pub(super) fn tanh(z: c128) -> c128 {
    let (x, (sin, cos)) = (z.re.clamp(-100.0, 100.0), sincos(z.im));
    c128::new(sinh(x) * cosh(x), sin * cos) / (sinh(x) * sinh(x) + cos * cos)
}

pub(super) fn sigmoid(z: c128) -> c128 {
    if z.re < 0.0 {
        return exp(z) * sigmoid(-z);
    }
    // `1 + exp(-z)`, as a sum of terms that are not negative.
    let (decay, half_cos) = (libm::exp(-z.re), libm::cos(z.im / 2.0));
    div(c128::ONE, c128::new(2.0 * decay * half_cos * half_cos - expm1(-z.re), -decay * libm::sin(z.im)))
}

pub(super) fn pow(z: c128, w: c128, format: Format) -> Want {
    let exponent = w * log(z);
    // The error of the exponent, which this formula keeps in one `f64`, is the result's relative error.
    let bound = 6.0 + 3.0 * size(w) + OWN_ERROR * size(exponent) * f64::EPSILON / format.ulp(1.0);
    match w {
        c128::ZERO => Want::near(1.0, 0.0),
        _ if bound * format.ulp(1.0) < 0.01 => bounded(&[z, w], exp(exponent), bound, format),
        _ => Want::Open,
    }
}

pub(super) fn mul(a: c128, b: c128, format: Format) -> Want {
    Want::rounded(a * b, &[size(a) * size(b); 2], 0.0, format)
}

pub(super) fn add(a: c128, b: c128, alpha: c128, format: Format) -> Want {
    if alpha == c128::ONE { (a + b).into() } else { Want::rounded(a + alpha * b, &[size(alpha * b); 3], 0.0, format) }
}

/// `z + factor * term`, where `term` is a product or a quotient.
pub(super) fn add_term(z: c128, term: c128, factor: c128, format: Format) -> Want {
    match bounded(&[], term, 4.0, format) {
        Want::Near { error, .. } => {
            Want::rounded(z + factor * term, &[size(factor * term); 3], error * factor.l1_norm(), format)
        }
        _ => Want::Open,
    }
}

pub(super) fn lerp(a: c128, b: c128, weight: c128, format: Format) -> Want {
    // Halves keep the difference finite.
    let (half_gap, reach) = (b / 2.0 - a / 2.0, weight.l1_norm().max((1.0 - weight).l1_norm()));
    let (value, step) = ((a / 2.0 + weight * half_gap) * 2.0, size(half_gap) * reach);
    match weight {
        _ if !(a.is_finite() && b.is_finite()) => Want::Open,
        c128::ZERO => Want::near(a, 0.0),
        c128::ONE => Want::near(b, 0.0),
        _ => Want::rounded(value, &[step; 6], 4.0 * format.ulp(size(half_gap)) * reach, format),
    }
}
