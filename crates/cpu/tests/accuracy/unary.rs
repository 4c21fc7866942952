//! Functions of one float.

use std::f64::consts::PI;

use polyop_core::lanes::{Float, Inexact};
use rayon::prelude::*;

use crate::error::{check, distance, oracle_error};
use crate::machines::{Formula, Real, evaluate, formula, same};
use crate::samples::{self, Sampler};

fn arguments<R: Real>() -> Vec<[f64; 1]> {
    let mut sampler = Sampler::default();
    // The `f64` and the `f32` nearest to a multiple of `pi / 2`.
    let hardest = [6_381_956_970_095_103.0 * 2_f64.powi(797), 16_367_173.0 * 2_f64.powi(72)];
    let random = (0..samples::count()).map(|_| sampler.mixed::<R>());
    samples::special::<R>().into_iter().chain(hardest).chain(random).map(|x| [x]).collect()
}

fn sampled<R: Real, F: Formula<1, 1>>(name: &str, bound: f64, oracle: fn(f64) -> f64) {
    let results = evaluate::<R, F, 1, 1>(&arguments::<R>());
    let errors = results.into_iter().map(|([x], [got])| (distance::<R>(got, oracle(x)), [x]));
    check::<R, 1>(name, bound - oracle_error::<R>(), errors);
}

fn exhaustive<F: Formula<1, 1>>(name: &str, bound: f64, oracle: impl Fn(f64) -> f64 + Sync) {
    const BLOCK_BITS: u32 = 12;
    let worst_in_block = |block: u32| {
        let inputs = [(0..1 << BLOCK_BITS).map(|low| f32::from_bits(block << BLOCK_BITS | low)).collect()];
        let [outputs] = f32::run_vector::<F, 1, 1>(&inputs);
        let error = |(&x, got): (&f32, f32)| (distance::<f32>(got.into(), oracle(x.into())), [x.into()]);
        inputs[0].iter().zip(outputs).map(error).max_by(|a, b| a.0.total_cmp(&b.0))
    };
    let errors: Vec<_> = (0..1 << (32 - BLOCK_BITS)).into_par_iter().filter_map(worst_in_block).collect();
    check::<f32, 1>(name, bound - oracle_error::<f32>(), errors.into_iter());
}

macro_rules! bounds {
    ($($name:ident $bound:literal $oracle:expr;)*) => {$(
        mod $name {
            use super::*;

            formula!(Tested, 1 -> 1, |[x]| [x.$name()]);

            #[test]
            fn samples_are_within_the_bound() {
                sampled::<f32, Tested>(stringify!($name), $bound, $oracle);
                sampled::<f64, Tested>(stringify!($name), $bound, $oracle);
            }

            #[test]
            #[ignore = "2^32 cases"]
            fn every_f32_is_within_the_bound() {
                exhaustive::<Tested>(stringify!($name), $bound, $oracle);
            }
        }
    )*};
}

bounds! {
    exp 1.5 core_math::exp;
    exp2 1.5 core_math::exp2;
    expm1 1.5 core_math::expm1;
    log 1.5 core_math::log;
    log2 1.5 core_math::log2;
    log10 1.5 core_math::log10;
    log1p 1.5 core_math::log1p;
    sin 1.5 core_math::sin;
    cos 1.5 core_math::cos;
    tan 3.5 core_math::tan;
    asin 3.5 core_math::asin;
    acos 3.5 core_math::acos;
    atan 3.5 core_math::atan;
    sinh 3.5 core_math::sinh;
    cosh 3.5 core_math::cosh;
    tanh 3.5 core_math::tanh;
    sigmoid 3.5 logistic;
    erf 2.0 core_math::erf;
    erfc 4.0 core_math::erfc;
    asinh 4.0 core_math::asinh;
    acosh 4.0 core_math::acosh;
    atanh 4.0 core_math::atanh;
    rsqrt 1.5 core_math::rsqrt;
}

/// `core-math` has no sigmoid. This one carries the rounding errors that follow its exponential.
fn logistic(x: f64) -> f64 {
    let decay = core_math::exp(-x.abs());
    let (top, bottom) = (if x < 0.0 { decay } else { 1.0 }, 1.0 + decay);
    let quotient = top / bottom;
    quotient + ((-quotient).mul_add(bottom, top) - quotient * ((1.0 - bottom) + decay)) / bottom
}

/// Checks `(argument, result)` pairs in both widths.
fn assert_exact<F: Formula<1, 1>>(cases: impl IntoIterator<Item = (f64, f64)>) {
    for (x, want) in cases {
        assert!(same(evaluate::<f32, F, 1, 1>(&[[x]])[0].1[0], (want as f32).into()), "f32 at {x}");
        assert!(same(evaluate::<f64, F, 1, 1>(&[[x]])[0].1[0], want), "f64 at {x}");
    }
}

#[test]
fn results_that_people_compare_with_are_exact() {
    macro_rules! exact {
        ($($name:ident $cases:expr;)*) => {$({
            formula!(Tested, 1 -> 1, |[x]| [x.$name()]);
            assert_exact::<Tested>($cases);
        })*};
    }
    let infinity = f64::INFINITY;
    exact! {
        exp [(0.0, 1.0), (-infinity, 0.0), (-1e9, 0.0), (infinity, infinity)];
        exp2 (-149..128).map(|k| (k.into(), 2_f64.powi(k)));
        log2 (-149..128).map(|k| (2_f64.powi(k), k.into()));
        log10 (0..=10).map(|k| (10_f64.powi(k), k.into()));
        cos [(0.0, 1.0), (PI, -1.0)];
        acos [(1.0, 0.0), (0.0, PI / 2.0), (-1.0, PI)];
        tanh [(19.1, 1.0), (-44.0, -1.0), (infinity, 1.0), (1e-20, 1e-20)];
        sigmoid [(0.0, 0.5), (40.0, 1.0), (-infinity, 0.0)];
        erf [(6.0, 1.0), (-infinity, -1.0)];
        lgamma [(1.0, 0.0), (2.0, 0.0), (0.0, infinity), (-3.0, infinity), (-infinity, infinity)];
        erfinv [(1.0, infinity), (-0.0, -0.0), (1.5, f64::NAN)];
        gelu [(-infinity, -0.0), (infinity, infinity), (50.0, 50.0)];
        silu [(-infinity, -0.0), (infinity, infinity)];
        angle [(-2.0, PI), (-0.0, 0.0), (3.0, 0.0), (f64::NAN, f64::NAN)];
    }
}

#[test]
fn sin_cos_gives_the_bits_of_sin_and_cos() {
    formula!(Both, 1 -> 4, |[x]| [x.sin_cos().0, x.sin(), x.sin_cos().1, x.cos()]);
    for (x, [a, b, c, d]) in evaluate::<f32, Both, 1, 4>(&arguments::<f32>()) {
        assert!(same(a, b) && same(c, d), "at {x:?}");
    }
}
