//! The special functions, the activations, and the elementwise ops that repair or compare values.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI, SQRT_2};

use polyop::c128;

use super::complex::size;
use super::scalar::{Extra, Gives, ScalarOp, op};
use crate::format::Format;
use crate::want::Want;

pub(super) fn find(name: &str) -> Option<ScalarOp> {
    Some(match name {
        "erfc" => op(1).float(|[x, ..], format| Want::ulps(libm::erfc(x), 4.0, format)),
        "erfinv" => op(1).float(|[x, ..], format| Want::ulps(erfinv(x), 4.0, format)),
        "asinh" => op(1).float(|[x, ..], format| Want::ulps(libm::asinh(x), 4.0, format)),
        "acosh" => {
            op(1).float(|[x, ..], format| Want::ulps(if x < 1.0 { f64::NAN } else { libm::acosh(x) }, 4.0, format))
        }
        "atanh" => op(1).float(|[x, ..], format| Want::ulps(libm::atanh(x), 4.0, format)),
        "lgamma" => op(1).float(|[x, ..], format| at_least_one(libm::lgamma(x), 32.0, format)),
        "digamma" => op(1).float(|[x, ..], format| at_least_one(digamma(x), 32.0, format)),
        "logaddexp" => op(2).float(|[a, b, ..], format| {
            at_least_one(a.max(b) + libm::log1p(if a == b { 1.0 } else { libm::exp(-(a - b).abs()) }), 4.0, format)
        }),
        "xlogy" => op(2).float(|[x, y, ..], format| {
            Want::ulps(if x == 0.0 && !y.is_nan() { 0.0 } else { x * libm::log(y) }, 4.0, format)
        }),
        "relu" => op(1).int(|[n, ..]| Some(n.max(0))).float(|[x, ..], _| if x <= 0.0 { 0.0 } else { x }.into()),
        "silu" => op(1).float(|[x, ..], format| Want::ulps(gated(x, x), 4.0, format)),
        "gelu" => op(1).with(Extra::Approximate).float(|[x, ..], format| gelu(x, format)),
        "gelu_tanh" => op(1).float(|[x, ..], format| {
            let gate = FRAC_2_SQRT_PI * SQRT_2 * (x + 0.044_715 * x * x * x);
            Want::ulps(gated(x, gate), 4.0 + 5.0 * (-gate).clamp(0.0, 800.0), format)
        }),
        "softplus" => op(1).with(Extra::Factor("beta")).float(|[x, beta, ..], format| softplus(x, beta, format)),
        "signbit" => (op(1).gives(Gives::Bool).int(|[n, ..]| Some((n < 0).into())))
            .float(|[x, ..], _| if x.is_nan() { Want::Open } else { x.is_sign_negative().into() }),
        "nan_to_num" => (op(1).with(Extra::Greatest).int(|[n, ..]| Some(n)))
            .float(|[x, greatest, ..], _| if x.is_nan() { 0.0 } else { x.clamp(-greatest, greatest) }.into()),
        "masked_fill" => {
            (op(3).with(Extra::Condition(1)).int(|[n, mask, value, _]| Some(if mask == 1 { value } else { n })))
                .float(|[x, mask, value, _], _| if mask == 1.0 { value } else { x }.into())
                .complex(|[z, mask, value, _], _| if mask.re == 1.0 { value } else { z }.into())
        }
        "bitwise_left_shift" => op(2).int(|[n, count, ..]| Some(if (0..64).contains(&count) { n << count } else { 0 })),
        "bitwise_right_shift" => {
            op(2).int(|[n, count, ..]| Some(n >> if (0..64).contains(&count) { count } else { 127 }))
        }
        "isclose" => op(2)
            .no_promotion()
            .gives(Gives::Bool)
            .float(|[a, b, ..], format| isclose(a.into(), b.into(), format))
            .complex(|[a, b, ..], format| isclose(a, b, format)),
        _ => return None,
    })
}

/// A bound in which a result below 1 counts as 1.
fn at_least_one(value: f64, ulps: f64, format: Format) -> Want {
    Want::near(value, (ulps + if format.is_double() { ulps / 2.0 } else { 0.0 }) * format.ulp(value.abs().max(1.0)))
}

/// By Newton's method, on `erfc` where `erf` is too flat.
fn erfinv(y: f64) -> f64 {
    if y.is_nan() || y.abs() >= 1.0 {
        return if y.abs() == 1.0 { y * f64::INFINITY } else { f64::NAN };
    }
    if y.abs() < 1e-9 {
        return y / FRAC_2_SQRT_PI;
    }
    let excess = |x: f64| if y.abs() < 0.5 { libm::erf(x) - y.abs() } else { (1.0 - y.abs()) - libm::erfc(x) };
    (0..60).fold(0.0, |x: f64, _| x - excess(x) * libm::exp(x * x) / FRAC_2_SQRT_PI).copysign(y)
}

fn digamma(x: f64) -> f64 {
    if x < 0.0 {
        let fraction = x - x.round();
        return if fraction == 0.0 { f64::NAN } else { digamma(1.0 - x) - PI / libm::tan(PI * fraction) };
    }
    let steps = if x < 16.0 { 16 } else { 0 };
    let (z, bernoulli) =
        (x + f64::from(steps), [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0]);
    let series: f64 = (1..).zip(bernoulli).map(|(k, number)| number / f64::from(2 * k) / z.powi(2 * k)).sum();
    let reciprocals = (0..steps).rev().map(|step| 1.0 / if step == 0 { x } else { x + f64::from(step) });
    libm::log(z) - reciprocals.fold(0.5 / z + series, |sum, term| sum + term)
}

/// `x * sigmoid(gate)`, with no subnormal on the way.
fn gated(x: f64, gate: f64) -> f64 {
    match gate {
        ..-1000.0 => -0.0,
        ..-40.0 => x * libm::exp(gate / 2.0) * libm::exp(gate / 2.0),
        _ => x / (1.0 + libm::exp(-gate)),
    }
}

fn gelu(x: f64, format: Format) -> Want {
    if x < -40.0 {
        return (-0.0).into();
    }
    // In `f64`, rounding the argument costs this reference `x^2` ULP, and a subnormal `erfc` costs it `x`.
    let own = if format.is_double() { 2.0 * x.min(0.0).powi(2) } else { 0.0 };
    Want::ulps(x * (0.5 * libm::erfc(-x * FRAC_1_SQRT_2)), 16.0 + own, format)
}

fn softplus(x: f64, beta: f64, format: Format) -> Want {
    let (scaled, decay) = (x * beta, libm::exp(-(x * beta).abs()));
    let value = libm::log1p(decay) / beta + if scaled > 0.0 { x } else { 0.0 };
    // The reference rounds `scaled`, and a subnormal `decay` has few bits.
    let own = if format.is_double() { 2.0 + (-scaled).clamp(0.0, 800.0) } else { 0.0 };
    Want::near(value, (4.0 + own) * format.ulp(value) + 2.0 * format.ulp(0.0) / beta.abs())
}

fn isclose(a: c128, b: c128, format: Format) -> Want {
    if a == b || !a.is_finite() || !b.is_finite() {
        return (a == b).into();
    }
    let (gap, limit) = (size(a - b), 1e-5 * size(b) + 1e-8);
    if (gap - limit).abs() < 1e-5 * limit || !format.holds(size(b)) { Want::Open } else { (gap <= limit).into() }
}
