//! Errors in units in the last place (ULP).

use crate::machines::{Real, same};

/// The spacing of `R` at `value`.
pub fn ulp<R: Real>(value: f64) -> f64 {
    let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
    let exponent = (value.abs().to_bits() >> 52) as i32 - 1023;
    power(exponent.clamp(1 - R::MAX_EXPONENT, R::MAX_EXPONENT)) * power(1 - R::PRECISION)
}

/// `got - want`, where an infinity counts as the number after the largest.
pub fn difference<R: Real>(got: f64, want: f64) -> f64 {
    if got.is_finite() && want.is_finite() {
        return got - want;
    }
    if same(got, R::nearest(want).into()) {
        return 0.0;
    }
    let half = |x: f64| if x.is_infinite() { 2_f64.powi(R::MAX_EXPONENT).copysign(x) } else { x / 2.0 };
    2.0 * (half(got) - half(want))
}

/// The distance in ULP. A wrong sign, a missing zero or a NaN on one side is infinitely far.
pub fn distance<R: Real>(got: f64, want: f64) -> f64 {
    if got.is_nan() || want.is_nan() {
        return if same(got, want) { 0.0 } else { f64::INFINITY };
    }
    if got.is_sign_negative() != want.is_sign_negative() || (want == 0.0 && got.abs() > ulp::<R>(0.0)) {
        return f64::INFINITY;
    }
    difference::<R>(got, want).abs() / ulp::<R>(want)
}

/// How far a correctly rounded `f64` may be from the truth, in ULP of `R`.
pub fn oracle_error<R: Real>() -> f64 {
    0.5 / 2_f64.powi(53 - R::PRECISION)
}

/// Prints the worst of the errors, each with its arguments, and checks it against the bound.
pub fn check<R: Real, const I: usize>(name: &str, bound: f64, errors: impl Iterator<Item = (f64, [f64; I])>) {
    let (error, arguments) = errors.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs())).expect("there are cases");
    let report = format!("{name} {}: {error:.3} ULP at {arguments:?}", std::any::type_name::<R>());
    println!("{report}");
    assert!(error <= bound, "{report} exceeds {bound}");
}
