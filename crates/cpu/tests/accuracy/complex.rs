//! Complex functions, against textbook formulas in `f64`.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use num_complex::Complex64 as C;
use polyop_core::__private::{ComplexLanes, FloatLanes, Machine, inlined};
use polyop_core::lanes::Inexact;

use crate::error::{check, difference, oracle_error, ulp};
use crate::machines::{Formula, Real, evaluate, formula, same};
use crate::samples::{self, Sampler};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;
/// The textbook formulas' own error, in multiples of one rounding's.
const ORACLE_ROUNDINGS: f64 = 8.0;

#[inlined]
fn parts<M: Machine>(z: ComplexLanes<M>) -> [FloatLanes<M>; 2] {
    [z.0, z.1]
}

formula!(Exp, 2 -> 2, |[x, y]| parts(ComplexLanes(x, y).exp()));
formula!(Log, 2 -> 2, |[x, y]| parts(ComplexLanes(x, y).log()));
formula!(Sin, 2 -> 2, |[x, y]| parts(ComplexLanes(x, y).sin()));
formula!(Cos, 2 -> 2, |[x, y]| parts(ComplexLanes(x, y).cos()));
formula!(Tanh, 2 -> 2, |[x, y]| parts(ComplexLanes(x, y).tanh()));
formula!(Sigmoid, 2 -> 2, |[x, y]| parts(ComplexLanes(x, y).sigmoid()));
formula!(Sqrt, 2 -> 2, |[x, y]| parts(ComplexLanes(x, y).sqrt()));
formula!(Scale, 2 -> 2, |[x, y]| parts(ComplexLanes(x, y) * 4.0 / 2));
formula!(Div, 4 -> 2, |[x, y, u, v]| parts(ComplexLanes(x, y) / ComplexLanes(u, v)));
formula!(Pow, 4 -> 2, |[x, y, u, v]| parts(ComplexLanes(x, y).pow(ComplexLanes(u, v))));

/// Special values, numbers of like size, and numbers near the unit circle.
fn arguments<R: Real>() -> Vec<[f64; 2]> {
    let mut sampler = Sampler::default();
    let random = (0..samples::count()).map(|index| {
        let x = sampler.mixed::<R>();
        [[x, sampler.mixed::<R>()], [x, x * sampler.within(3.0)], [x.cos(), x.sin()]][index % 3]
    });
    samples::pairs(&samples::special::<R>()).into_iter().chain(random).collect()
}

/// The error in ULP of the magnitude, unless the oracle or the result is out of range.
fn error<R: Real>([re, im]: [f64; 2], want: C) -> Option<f64> {
    let off = (difference::<R>(re, want.re) / ulp::<R>(want.norm()))
        .hypot(difference::<R>(im, want.im) / ulp::<R>(want.norm()));
    [want.re, want.im].iter().all(|&part| R::nearest(part).into().is_finite()).then_some(off)
}

fn sampled<F: Formula<2, 2>>(name: &str, bound: f64, oracle: fn(C) -> C) {
    fn one_width<R: Real, F: Formula<2, 2>>(name: &str, bound: f64, oracle: fn(C) -> C) {
        let results = evaluate::<R, F, 2, 2>(&arguments::<R>()).into_iter();
        let finite = results.filter(|([x, y], _)| x.is_finite() && y.is_finite());
        let errors = finite.filter_map(|([x, y], got)| Some((error::<R>(got, oracle(C::new(x, y)))?, [x, y])));
        check::<R, 2>(&format!("complex {name}"), bound + ORACLE_ROUNDINGS * oracle_error::<R>(), errors);
    }
    one_width::<f32, F>(name, bound, oracle);
    one_width::<f64, F>(name, bound, oracle);
}

/// A power of four near the larger part, to divide by before squaring.
fn size(z: C) -> f64 {
    4_f64.powi((z.re.abs().max(z.im.abs()).log2() / 2.0).clamp(-500.0, 500.0) as i32)
}

fn log(z: C) -> C {
    let (large, small) = (z.re.abs().max(z.im.abs()), z.re.abs().min(z.im.abs()));
    let near_circle = 0.5 * small.mul_add(small, large.mul_add(large, -1.0)).ln_1p();
    C::new(if (0.5..2.0).contains(&large) { near_circle } else { (z / size(z)).norm().ln() + size(z).ln() }, z.arg())
}

fn tanh(z: C) -> C {
    let (sinh, (sin, cos)) = (z.re.clamp(-300.0, 300.0).sinh(), z.im.sin_cos());
    C::new(sinh * sinh.hypot(1.0), sin * cos) / (sinh * sinh + cos * cos)
}

/// `e^(z / 2) / (2 cosh(z / 2))`, which does not cancel.
fn sigmoid(z: C) -> C {
    let half = C::new(z.re.clamp(-1400.0, 1400.0), z.im) / 2.0;
    divide(half.exp(), half.cosh() * 2.0)
}

fn divide(z: C, w: C) -> C {
    let root = size(z).sqrt() / size(w).sqrt();
    (z / size(z)) / (w / size(w)) * root * root
}

#[test]
fn unary_functions_are_within_their_bounds() {
    sampled::<Exp>("exp", 4.0, |z| C::cis(z.im) * (z.re / 2.0).exp() * (z.re / 2.0).exp());
    sampled::<Log>("log", 4.0, log);
    sampled::<Sin>("sin", 5.0, C::sin);
    sampled::<Cos>("cos", 5.0, C::cos);
    sampled::<Tanh>("tanh", 8.0, tanh);
    sampled::<Sigmoid>("sigmoid", 8.0, sigmoid);
    sampled::<Sqrt>("sqrt", 3.0, |z| (z / size(z)).sqrt() * size(z).sqrt());
}

#[test]
fn division_is_within_its_bound_over_the_whole_range() {
    fn one_width<R: Real>() {
        let (numbers, mut sampler) = (arguments::<R>(), Sampler::default());
        let mut pick = || numbers[sampler.below(numbers.len() as u64) as usize];
        let rows: Vec<_> = numbers.iter().map(|&[x, y]| (x, y, pick())).map(|(x, y, [u, v])| [x, y, u, v]).collect();
        let errors = evaluate::<R, Div, 4, 2>(&rows)
            .into_iter()
            .filter_map(|(row @ [x, y, u, v], got)| Some((error::<R>(got, divide(C::new(x, y), C::new(u, v)))?, row)));
        check::<R, 4>("complex div", 4.0 + ORACLE_ROUNDINGS * oracle_error::<R>(), errors);
    }
    one_width::<f32>();
    one_width::<f64>();
}

#[test]
fn pow_is_within_its_bound() {
    let mut sampler = Sampler::default();
    let with_exponent = |(index, [x, y]): (usize, [f64; 2])| {
        let (u, v) = (sampler.within(9.0), sampler.within(9.0));
        let many_turns = [u / 90.0, if x > 1e3 * y.abs() { 1000.0 * v } else { v }];
        let [u, v] = [[u, v], [u / 9.0, v / 9.0], [u, 0.0], [u.round() / 2.0, 0.0], many_turns][index % 5];
        [x, y, u, v]
    };
    let rows: Vec<_> = arguments::<f32>().into_iter().enumerate().map(with_exponent).collect();
    let oracle = |[x, y, u, v]: [f64; 4]| (log(C::new(x, y)) * C::new(u, v), C::new(u, v).norm());
    let usable = |&([x, y, ..], _): &([f64; 4], [f64; 2])| C::new(x, y).norm().is_normal();
    let errors = evaluate::<f32, Pow, 4, 2>(&rows).into_iter().filter(usable).filter_map(|(row, got)| {
        let (exponent, size) = oracle(row);
        Some((error::<f32>(got, exponent.exp())? - 3.0 * size, row))
    });
    check::<f32, 4>("complex pow, less 3 |w|,", 6.0, errors.map(|(error, row)| (error.max(0.0), row)));
    // In `f64` the textbook formula's own error grows with the exponent of its exponential.
    let errors = evaluate::<f64, Pow, 4, 2>(&rows).into_iter().filter(usable).filter_map(|(row, got)| {
        let (exponent, size) = oracle(row);
        Some((error::<f64>(got, exponent.exp())? - 3.0 * size - 4.0 * exponent.norm(), row))
    });
    check::<f64, 4>("complex pow, less 3 |w| + 4 |w log z|,", 6.0, errors.map(|(error, row)| (error.max(0.0), row)));
}

fn assert_exact<F: Formula<I, 2>, const I: usize>(cases: &[([f64; I], [f64; 2])]) {
    let name = std::any::type_name::<F>();
    for &(row, want) in cases {
        let (single, double) = (evaluate::<f32, F, I, 2>(&[row])[0].1, evaluate::<f64, F, I, 2>(&[row])[0].1);
        assert!((0..2).all(|i| same(single[i], (want[i] as f32).into())), "{name} of {row:?} gave {single:?} in f32");
        assert!((0..2).all(|i| same(double[i], want[i])), "{name} of {row:?} gave {double:?} in f64");
    }
}

#[test]
fn special_values_follow_annex_g() {
    assert_exact::<Exp, 2>(&[
        ([0.0, -0.0], [1.0, -0.0]),
        ([INF, 0.0], [INF, 0.0]),
        ([INF, 2.0], [-INF, INF]),
        ([-INF, 2.0], [-0.0, 0.0]),
        ([-INF, INF], [0.0, 0.0]),
        ([INF, NAN], [INF, NAN]),
        ([NAN, 0.0], [NAN, 0.0]),
        ([1.0, INF], [NAN, NAN]),
    ]);
    assert_exact::<Log, 2>(&[
        ([1.0, 0.0], [0.0, 0.0]),
        ([-0.0, 0.0], [-INF, PI]),
        ([0.0, -0.0], [-INF, -0.0]),
        ([1.0, INF], [INF, FRAC_PI_2]),
        ([INF, INF], [INF, FRAC_PI_4]),
        ([NAN, INF], [INF, NAN]),
        ([NAN, 1.0], [NAN, NAN]),
    ]);
    assert_exact::<Sqrt, 2>(&[
        ([-0.0, -0.0], [0.0, -0.0]),
        ([-9.0, -0.0], [0.0, -3.0]),
        ([3.0, 4.0], [2.0, 1.0]),
        ([NAN, -INF], [INF, -INF]),
        ([-INF, 1.0], [0.0, INF]),
        ([INF, 1.0], [INF, 0.0]),
        ([-INF, NAN], [NAN, INF]),
        ([INF, NAN], [INF, NAN]),
    ]);
    assert_exact::<Sin, 2>(&[
        ([-0.0, 0.0], [-0.0, 0.0]),
        ([0.0, INF], [0.0, INF]),
        ([2.0, INF], [INF, -INF]),
        ([INF, 0.0], [NAN, 0.0]),
        ([0.0, NAN], [0.0, NAN]),
        ([NAN, INF], [NAN, INF]),
    ]);
    assert_exact::<Cos, 2>(&[
        ([0.0, 0.0], [1.0, -0.0]),
        ([0.0, INF], [INF, -0.0]),
        ([0.0, NAN], [NAN, 0.0]),
        ([INF, INF], [INF, NAN]),
    ]);
    assert_exact::<Tanh, 2>(&[
        ([-0.0, 0.0], [-0.0, 0.0]),
        ([-INF, 1.0], [-1.0, 0.0]),
        ([INF, NAN], [1.0, 0.0]),
        ([NAN, 0.0], [NAN, 0.0]),
        ([1.0, INF], [NAN, NAN]),
    ]);
    assert_exact::<Sigmoid, 2>(&[([0.0, 0.0], [0.5, 0.0]), ([-800.0, 1.0], [0.0, 0.0]), ([500.0, 0.0], [1.0, 0.0])]);
    assert_exact::<Div, 4>(&[
        ([0.3, 0.7, 0.3, 0.7], [1.0, 0.0]),
        ([1.0, -1.0, 0.0, 0.0], [INF, -INF]),
        ([0.0, 0.0, 0.0, 0.0], [NAN, NAN]),
        ([INF, NAN, 1.0, 1.0], [INF, -INF]),
        ([1.0, 1.0, INF, NAN], [0.0, 0.0]),
        ([INF, 1.0, INF, 1.0], [NAN, NAN]),
        ([INF, 1.0, 2.0, 0.0], [INF, 0.5]),
    ]);
    assert_exact::<Pow, 4>(&[
        ([0.0, 0.0, 0.0, 0.0], [1.0, 0.0]),
        ([NAN, INF, 0.0, 0.0], [1.0, 0.0]),
        ([0.0, 0.0, 2.5, 0.0], [0.0, 0.0]),
        ([0.0, 0.0, 2.5, 1.0], [0.0, 0.0]),
        ([1.0, 2.0, 2.0, 0.0], [-3.0, 4.0]),
        ([1.0, 2.0, 3.0, 0.0], [-11.0, -2.0]),
        ([-4.0, 0.0, 0.5, 0.0], [0.0, 2.0]),
    ]);
}

#[test]
fn a_real_constant_keeps_an_infinity_clean() {
    assert_exact::<Scale, 2>(&[([INF, 1.0], [INF, 2.0])]);
}
