//! What each reduction makes of a list of elements.

use polyop::{Category, DType, c128};

use super::complex::size;
use super::scalar::{maximum, minimum};
use crate::format::{Format, two_to};
use crate::value::Value;
use crate::want::Want;

/// The promised accuracy of a sum, in ULP of the sum of magnitudes.
pub(super) const SUM_ULPS: f64 = 16.0;

/// A compensated sum, which is as good as one in twice the precision.
pub(super) fn total(terms: impl Iterator<Item = f64>) -> f64 {
    let (sum, lost) = terms.fold((0.0, 0.0), |(sum, lost): (f64, f64), term| {
        let next = sum + term;
        (next, lost + if sum.abs() >= term.abs() { (sum - next) + term } else { (term - next) + sum })
    });
    if sum.is_finite() { sum + lost } else { sum }
}

fn complex_total(terms: &[c128]) -> c128 {
    c128::new(total(terms.iter().map(|z| z.re)), total(terms.iter().map(|z| z.im)))
}

/// The elements in units of a power of two that brings the greatest finite part near 1, and that unit.
pub(super) fn scaled(elements: &[Value]) -> (Vec<c128>, f64) {
    let parts = elements.iter().flat_map(|value| [value.complex().re, value.complex().im]);
    let greatest = parts.filter(|part| part.is_finite()).fold(f64::MIN_POSITIVE, |a, b| a.max(b.abs()));
    let unit = two_to(libm::frexp(greatest).1 - 1);
    (elements.iter().map(|value| value.complex() / unit).collect(), unit)
}

/// The sum over `divisor`, and the same of the finite magnitudes.
fn sum_over(elements: &[Value], divisor: f64) -> (c128, f64) {
    let (terms, unit) = scaled(elements);
    let parts = terms.iter().flat_map(|z| [z.re.abs(), z.im.abs()]).filter(|part| part.is_finite());
    (complex_total(&terms) / divisor * unit, total(parts) / divisor * unit)
}

fn format(dtype: DType) -> Format {
    Format::of(dtype.compute())
}

pub(super) fn sum(elements: &[Value], dtype: DType) -> Want {
    if dtype.category() <= Category::Int {
        return Want::Exact(Value::Int(elements.iter().map(|value| value.int()).sum()));
    }
    let (sum, magnitude) = sum_over(elements, 1.0);
    if format(dtype).holds(magnitude) { Want::near(sum, SUM_ULPS * format(dtype).ulp(magnitude)) } else { Want::Open }
}

pub(super) fn mean(elements: &[Value], dtype: DType) -> Want {
    let (mut mean, magnitude) = sum_over(elements, elements.len() as f64);
    if dtype.category() == Category::Float {
        mean.im = 0.0;
    }
    Want::near(mean, SUM_ULPS * format(dtype).ulp(magnitude))
}

/// The mean that comes with a variance, which has no meaning unless the elements are finite.
pub(super) fn mean_of_finite(elements: &[Value], dtype: DType) -> Want {
    let finite = !elements.is_empty() && elements.iter().all(|value| value.complex().is_finite());
    if finite { mean(elements, dtype) } else { Want::Open }
}

pub(super) fn prod(elements: &[Value], dtype: DType) -> Want {
    if dtype.category() <= Category::Int {
        return Want::Exact(Value::Int(elements.iter().fold(1, |product, value| value.int().wrapping_mul(product))));
    }
    let is_real = dtype.category() == Category::Float;
    // The product so far is near 1, and its exponent is kept apart.
    let (mut product, mut exponent) = (c128::ONE, 0);
    let split = |z: c128| {
        let own = if z.is_finite() { libm::frexp(z.re.abs().max(z.im.abs())).1 } else { 0 };
        (c128::new(libm::ldexp(z.re, -own), libm::ldexp(z.im, -own)), own)
    };
    for (factor, own) in elements.iter().map(|value| split(value.complex())) {
        let (next, carry) = split(if is_real { (product.re * factor.re).into() } else { product * factor });
        (product, exponent) = (next, exponent + own + carry);
    }
    let product = c128::new(libm::ldexp(product.re, exponent), libm::ldexp(product.im, exponent));
    let (format, roundings) = (format(dtype), elements.len() as f64 * if is_real { 1.0 } else { 3.0 });
    if !is_real && !format.holds(2.0 * size(product)) {
        return Want::Open;
    }
    let underflow = if size(product) < format.least_normal() { format.ulp(0.0) } else { 0.0 };
    Want::near(product, roundings * format.ulp(1.0) * size(product) + underflow)
}

/// The greatest element, the sum of the others' `exp` relative to it, and the error that a logarithm carries from that
/// sum. If the greatest is not finite, there is only that.
pub(super) fn lesser_terms(elements: &[Value], format: Format) -> Result<(f64, f64, f64), f64> {
    let greatest = elements.iter().map(|value| value.real()).fold(f64::NEG_INFINITY, maximum);
    if !greatest.is_finite() {
        return Err(greatest);
    }
    let mut gaps: Vec<_> = elements.iter().map(|value| value.real() - greatest).collect();
    gaps.swap_remove(gaps.iter().position(|&gap| gap == 0.0).expect("one is the greatest"));
    // The error is relative to the lesser terms, each of which also has that of its rounded exponent.
    let weights = gaps.iter().filter(|gap| gap.is_finite()).map(|&gap| libm::exp(gap) * (SUM_ULPS - gap));
    let carried = total(weights).min(SUM_ULPS) * format.ulp(1.0) + gaps.len() as f64 * format.ulp(0.0);
    Ok((greatest, total(gaps.iter().map(|&gap| libm::exp(gap))), carried))
}

pub(super) fn logsumexp(elements: &[Value], dtype: DType) -> Want {
    lesser_terms(elements, format(dtype)).map_or_else(Want::from, |(greatest, lesser, carried)| {
        let log = libm::log1p(lesser);
        Want::rounded(greatest + log, &[log; 2], carried, format(dtype))
    })
}

/// The greatest or least element.
pub(super) fn extreme(elements: &[Value], greatest: bool) -> Value {
    let better = |a: Value, b: Value| match (a, b) {
        (Value::Int(a), Value::Int(b)) => Value::Int(if greatest { a.max(b) } else { a.min(b) }),
        _ => Value::Float(if greatest { maximum(a.real(), b.real()) } else { minimum(a.real(), b.real()) }),
    };
    elements.iter().copied().reduce(better).unwrap_or(Value::Int(0))
}

pub(super) fn position(elements: &[Value], greatest: bool) -> Want {
    let best = extreme(elements, greatest);
    let position = elements.iter().position(|&value| value == best || value.real().is_nan());
    Want::Exact(Value::Int(position.unwrap_or(0) as i128))
}

/// The variance, or with `root` the standard deviation. It may be off by two sums' errors.
pub(super) fn variance(elements: &[Value], correction: f64, root: bool, dtype: DType) -> Want {
    let ((terms, unit), count) = (scaled(elements), elements.len() as f64);
    let rough = complex_total(&terms) / count;
    let gaps: Vec<_> = terms.iter().map(|term| term - rough).collect();
    let squares = total(gaps.iter().map(c128::norm_sqr)) - complex_total(&gaps).norm_sqr() / count.max(1.0);
    let variance = maximum(squares, 0.0) / (count - correction).max(0.0);
    let value = if root { variance.sqrt() * unit } else { variance * unit * unit };
    Want::near(value, 2.0 * SUM_ULPS * format(dtype).ulp(value))
}

/// The `p`-norm as a product of two factors, neither of which overflows.
pub(super) fn norm_factors(elements: &[Value], p: f64) -> (f64, f64) {
    let (terms, unit) = scaled(elements);
    // Unlike `hypot`, a sum of squares lets a NaN win over an infinity; `hypot` is what `abs` gives.
    let sizes = terms.iter().map(|&z| if p == 2.0 { z.norm_sqr().sqrt() } else { size(z) });
    match p {
        0.0 => (elements.iter().filter(|value| value.is_nonzero()).count() as f64, 1.0),
        f64::INFINITY => (sizes.fold(0.0, maximum), unit),
        f64::NEG_INFINITY => (sizes.fold(f64::INFINITY, minimum), unit),
        _ => (libm::pow(total(sizes.map(|size| libm::pow(size, p))), 1.0 / p), unit),
    }
}

/// The error of a norm in ULP. A root with `p` below 1 multiplies that of the sum.
pub(super) fn norm_ulps(p: f64) -> f64 {
    if p == 0.0 { 0.0 } else { SUM_ULPS / p.abs().min(1.0) }
}

pub(super) fn norm(elements: &[Value], p: f64, dtype: DType) -> Want {
    let (root, unit) = norm_factors(elements, p);
    Want::near(root * unit, norm_ulps(p) * format(dtype).ulp(root * unit))
}
