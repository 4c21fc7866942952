//! Functions of two floats.

use std::f64::consts::{LN_2, SQRT_2};

use polyop_core::lanes::{Float, Inexact};

use crate::error::{check, distance, oracle_error};
use crate::machines::{Formula, Real, evaluate, formula, same};
use crate::samples::{self, Sampler};

formula!(Pow, 2 -> 1, |[x, y]| [x.pow(y)]);
formula!(Atan2, 2 -> 1, |[y, x]| [y.atan2(x)]);
formula!(Hypot, 2 -> 1, |[x, y]| [x.hypot(y)]);
formula!(Divisions, 2 -> 4, |[a, b]| [a % b, a.rem_floor(b), a.div_floor(b), a.div_trunc(b)]);

/// Unrelated values, and values of like size.
fn arguments<R: Real>() -> Vec<[f64; 2]> {
    let mut sampler = Sampler::default();
    let random = (0..samples::count()).map(|index| {
        let x = sampler.mixed::<R>();
        [x, if index % 2 == 0 { sampler.mixed::<R>() } else { x * sampler.within(3.0) }]
    });
    samples::pairs(&samples::special::<R>()).into_iter().chain(random).collect()
}

/// Adds shortcuts, and results all over the range, where the logarithm's error counts most.
fn pow_arguments<R: Real>() -> Vec<[f64; 2]> {
    let mut sampler = Sampler::default();
    let random = (0..2 * samples::count()).map(|index| {
        let x = if index % 3 == 0 { SQRT_2 + sampler.within(0.05) } else { sampler.mixed::<R>() };
        let y = sampler.within(f64::from(R::MAX_EXPONENT + R::PRECISION) * LN_2) / x.abs().ln();
        [x, [y, y, y.round(), sampler.within(3.2).round(), 0.5_f64.copysign(y)][index % 5]]
    });
    arguments::<R>().into_iter().chain(random).collect()
}

fn sampled<R: Real, F: Formula<2, 1>>(name: &str, bound: f64, rows: &[[f64; 2]], oracle: fn(f64, f64) -> f64) {
    let results = evaluate::<R, F, 2, 1>(rows);
    let errors = results.into_iter().map(|([x, y], [got])| (distance::<R>(got, oracle(x, y)), [x, y]));
    check::<R, 2>(name, bound - oracle_error::<R>(), errors);
}

#[test]
fn pow_is_within_its_bound() {
    sampled::<f32, Pow>("pow", 1.5, &pow_arguments::<f32>(), core_math::pow);
    sampled::<f64, Pow>("pow", 1.5, &pow_arguments::<f64>(), core_math::pow);
}

#[test]
fn integer_powers_that_fit_are_exact() {
    fn check_below<R: Real>() {
        let power =
            |x: i32, n: u32| i64::from(x).checked_pow(n).filter(|power| power.unsigned_abs() < 1 << R::PRECISION);
        let cases = (-300..300).flat_map(|x| (0..53).filter_map(move |n| Some(([x.into(), n.into()], power(x, n)?))));
        let (rows, powers): (Vec<[f64; 2]>, Vec<i64>) = cases.unzip();
        for ((arguments, [got]), want) in evaluate::<R, Pow, 2, 1>(&rows).into_iter().zip(powers) {
            assert_eq!(got, want as f64, "at {arguments:?}");
        }
    }
    check_below::<f32>();
    check_below::<f64>();
}

#[test]
fn atan2_is_within_its_bound() {
    sampled::<f32, Atan2>("atan2", 3.5, &arguments::<f32>(), core_math::atan2);
    sampled::<f64, Atan2>("atan2", 3.5, &arguments::<f64>(), core_math::atan2);
}

#[test]
fn hypot_is_within_its_bound() {
    sampled::<f32, Hypot>("hypot", 1.5, &arguments::<f32>(), core_math::hypot);
    sampled::<f64, Hypot>("hypot", 1.5, &arguments::<f64>(), core_math::hypot);
}

#[test]
fn remainders_and_floor_division_are_exact() {
    fn check_all<R: Real>() {
        let round = |x: f64| R::nearest(x).into();
        for ([a, b], [fmod, remainder, floor, trunc]) in evaluate::<R, Divisions, 2, 4>(&arguments::<R>()) {
            let rest = a % b;
            let wraps = rest != 0.0 && (rest < 0.0) != (b < 0.0);
            assert!(same(fmod, rest), "fmod({a:e}, {b:e}) gave {fmod:e}");
            let want = round(if wraps { rest + b } else { rest }).copysign(b);
            assert!(same(remainder, want), "rem_floor({a:e}, {b:e}) gave {remainder:e}");
            assert!(same(trunc, round(a / b).trunc()), "div_trunc({a:e}, {b:e}) gave {trunc:e}");
            if a.is_finite() && b.is_finite() && b != 0.0 {
                let quotient = round(a / b);
                // Only the floor of the exact quotient leaves the exact remainder.
                let leaves_remainder = floor.fract() == 0.0 && round((-floor).mul_add(b, a)) == want;
                let right = if quotient.abs() < 2_f64.powi(R::PRECISION) {
                    leaves_remainder
                } else {
                    distance::<R>(floor, quotient) <= 1.0
                };
                assert!(right && floor.signum() == quotient.signum(), "div_floor({a:e}, {b:e}) gave {floor:e}");
            }
        }
    }
    check_all::<f32>();
    check_all::<f64>();
}

#[test]
fn floor_division_has_pythons_special_values() {
    let infinity = f64::INFINITY;
    for (a, b, want) in [
        (2.0, 0.2, 9.0),
        (6.0, 0.1, 59.0),
        (-7.0, infinity, -1.0),
        (7.0, infinity, 0.0),
        (-0.0, 3.0, -0.0),
        (infinity, 2.0, f64::NAN),
        (1.0, -0.0, -infinity),
        (-1.0, 0.0, -infinity),
        (0.0, 0.0, f64::NAN),
    ] {
        assert!(same(evaluate::<f64, Divisions, 2, 4>(&[[a, b]])[0].1[2], want), "{a} // {b}");
    }
}
