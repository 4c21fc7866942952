//! Every `f16` and `bf16` input of the functions of one argument.

use polyop::prelude::*;
use polyop::{Element, Result, bf16, f16};

use crate::common::{devices, tensor};

/// Each result must be the rounding of a value within `ulps` of the oracle's, in the `f32` that it is computed in.
fn check<T: Element>(
    from_bits: fn(u16) -> T,
    op: fn(&Tensor) -> Result<Tensor>,
    oracle: fn(f64) -> f64,
    ulps: f64,
) -> Result<()> {
    let inputs: Vec<T> = (0..=u16::MAX).map(from_bits).collect();
    let rounded = |value: f64| value.cast::<T>().cast::<f64>();
    for device in devices() {
        let results = op(&tensor(&inputs, &device))?.to_vec::<T>()?;
        assert_eq!(results.len(), inputs.len());
        for (x, got) in inputs.iter().zip(results) {
            let (want, got) = (oracle(x.cast()), got.cast::<f64>());
            let is_right = if want.is_nan() {
                got.is_nan()
            } else if want == 0.0 || want.is_infinite() {
                got.to_bits() == want.to_bits()
            } else {
                let ulp = want.abs().max(f32::MIN_POSITIVE.into()).log2().floor().exp2() * f64::from(f32::EPSILON);
                (rounded(want - ulps * ulp)..=rounded(want + ulps * ulp)).contains(&got)
            };
            assert!(is_right, "{} {x:?} gives {got:e} on {device}, for {want:e}", T::DTYPE);
        }
    }
    Ok(())
}

macro_rules! functions {
    ($($op:ident: $oracle:expr, $ulps:literal;)*) => {$(
        #[test]
        fn $op() -> Result<()> {
            check(f16::from_bits, |x| x.$op(), $oracle, $ulps)?;
            check(bf16::from_bits, |x| x.$op(), $oracle, $ulps)
        }
    )*};
}

functions! {
    abs: f64::abs, 0.0;
    ceil: f64::ceil, 0.0;
    floor: f64::floor, 0.0;
    round: f64::round_ties_even, 0.0;
    trunc: f64::trunc, 0.0;
    sqrt: f64::sqrt, 0.5;
    reciprocal: f64::recip, 0.5;
    rsqrt: core_math::rsqrt, 1.5;
    exp: core_math::exp, 1.5;
    exp2: core_math::exp2, 1.5;
    expm1: core_math::expm1, 1.5;
    log: core_math::log, 1.5;
    log2: core_math::log2, 1.5;
    log10: core_math::log10, 1.5;
    log1p: core_math::log1p, 1.5;
    sin: core_math::sin, 1.5;
    cos: core_math::cos, 1.5;
    tan: core_math::tan, 3.5;
    asin: core_math::asin, 3.5;
    acos: core_math::acos, 3.5;
    atan: core_math::atan, 3.5;
    sinh: core_math::sinh, 3.5;
    cosh: core_math::cosh, 3.5;
    tanh: core_math::tanh, 3.5;
    sigmoid: |x| 1.0 / (1.0 + core_math::exp(-x)), 3.5;
    erf: core_math::erf, 2.0;
}
