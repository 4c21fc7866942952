//! What a reference allows for one element.

use std::fmt;

use polyop::{Category, DType, c128};

use crate::format::Format;
use crate::value::Value;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Want {
    /// This value, rounded or wrapped. Only a NaN's sign and payload are free.
    Exact(Value),
    /// Each part within `error`. If `signed`, a zero must have the right sign too.
    Near { value: c128, error: f64, signed: bool },
    /// Polyop promises no particular value, as when a step of a complex product overflows.
    Open,
}

impl From<f64> for Want {
    fn from(x: f64) -> Self {
        Self::Exact(Value::Float(x))
    }
}

impl From<c128> for Want {
    fn from(z: c128) -> Self {
        Self::Exact(Value::Complex(z))
    }
}

impl From<bool> for Want {
    fn from(truth: bool) -> Self {
        Self::Exact(truth.into())
    }
}

impl Want {
    pub fn near(value: impl Into<c128>, error: f64) -> Self {
        Self::Near { value: value.into(), error, signed: false }
    }

    /// An elementary function's value. An `f64` reference may itself be 1 ULP off, or 2 for the harder functions.
    pub fn ulps(value: f64, bound: f64, format: Format) -> Self {
        let own = if format.is_double() { if bound < 2.0 { 1.0 } else { 2.0 } } else { 0.0 };
        Self::Near { value: value.into(), error: (bound + own) * format.ulp(value), signed: true }
    }

    /// The result of arithmetic that rounds at each of `sizes`, and at the end. Each rounding is worth one ULP:
    /// half for the kernel and half for the reference. `carried` is an error from earlier steps.
    pub fn rounded(value: impl Into<c128>, sizes: &[f64], carried: f64, format: Format) -> Self {
        let value = value.into();
        let sizes = sizes.iter().copied().chain([value.re.abs().max(value.im.abs())]);
        if value.is_finite() && sizes.clone().all(|size| format.holds(size)) {
            Self::near(value, carried + sizes.map(|size| format.ulp(size)).sum::<f64>())
        } else {
            Self::Open
        }
    }

    /// Whether a result of dtype `result` may be `got` once it is converted to `stored`.
    pub fn allows(self, got: Value, result: DType, stored: DType) -> bool {
        match self {
            Self::Exact(value) => value.computed_as(result).to(stored).bits() == got.bits(),
            Self::Near { value, error, signed } => {
                let (computed, stored, got) = (Format::of(result.compute()), Format::of(stored), got.complex());
                let im_error = if result.category() == Category::Complex { error } else { 0.0 };
                within(got.re, value.re, error, computed, stored)
                    && within(got.im, value.im, im_error, computed, stored)
                    && (!signed || got.re.is_nan() || got.re.is_sign_negative() == value.re.is_sign_negative())
            }
            Self::Open => true,
        }
    }
}

/// Whether some value of the `computed` format within `error` of `value` is stored as `got`.
fn within(got: f64, value: f64, error: f64, computed: Format, stored: Format) -> bool {
    if !value.is_finite() {
        return got == value || (got.is_nan() && value.is_nan());
    }
    // The end of the interval above `value`, moved inward to the format's grid.
    let end = |value: f64| {
        let end = value + error;
        let end = if end.is_finite() && end - value > error { end.next_down() } else { end };
        stored.round(computed.round(computed.snap(end, f64::floor)).max(computed.round(value)))
    };
    (-end(-value)..=end(value)).contains(&got)
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exact(value) => write!(f, "{value}"),
            Self::Near { value, error, .. } if value.im == 0.0 => write!(f, "{:?} within {error:.2e}", value.re),
            Self::Near { value, error, .. } => write!(f, "{} within {error:.2e}", Value::Complex(value)),
            Self::Open => f.write_str("anything"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_admits_exactly_the_floats_inside_it() {
        let want = Want::ulps(1.5, 1.5, Format::of(DType::F32));
        let allows =
            |ulps: f64| want.allows(Value::Float(1.5 + ulps * f64::from(f32::EPSILON)), DType::F32, DType::F32);
        assert_eq!([-2.0, -1.0, 0.0, 1.0, 2.0].map(allows), [false, true, true, true, false]);
    }

    #[test]
    fn a_nan_an_infinity_or_a_wrong_zero_is_never_near() {
        let want = Want::ulps(0.0, 3.5, Format::of(DType::F64));
        let allows = |got| want.allows(Value::Float(got), DType::F64, DType::F64);
        assert_eq!([0.0, -0.0, f64::NAN, f64::INFINITY].map(allows), [true, false, false, false]);
    }
}
