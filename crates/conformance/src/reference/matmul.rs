//! Matrix products. The order of their sums is a promise, so a real result must have the very bits that it gives.

use polyop::{Category, DType, c128};

use crate::case::{Arg, Case, Expected};
use crate::draw::{Draw, Values, one_in, pick};
use crate::value::Value;
use crate::want::Want;

/// Lengths around those of vectors and tiles, and around those of a stage and a chain.
const SIDES: &[usize] = &[1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 31, 32, 33, 64, 65, 68, 127, 128, 132];
const TERMS: &[usize] = &[1, 2, 3, 4, 7, 8, 16, 17, 32, 63, 64, 65, 255, 256, 257, 512, 600, 1024, 2049];

/// The sum of some products in `f32` or `f64`, in chains of 256.
fn sum(terms: impl Iterator<Item = (f64, f64)>, real: DType) -> f64 {
    let mul_add = |a: f64, b: f64, c: f64| match real {
        DType::F32 => libm::fmaf(a as f32, b as f32, c as f32).into(),
        _ => libm::fma(a, b, c),
    };
    let terms: Vec<_> = terms.collect();
    let chains = terms.chunks(256).map(|chain| chain.iter().fold(0.0, |sum, &(a, b)| mul_add(a, b, sum)));
    chains.reduce(|total, sum| mul_add(1.0, sum, total)).unwrap_or(0.0)
}

fn element(terms: &[(Value, Value)], bias: Option<Value>, dtype: DType) -> Want {
    if dtype.category() == Category::Int {
        let products = terms.iter().map(|(a, b)| a.int().wrapping_mul(b.int()));
        return Want::Exact(Value::Int(products.fold(bias.map_or(0, Value::int), i128::wrapping_add)));
    }
    let real = dtype.compute().real();
    let rounded = |x: f64| Value::Float(x).to(real).complex().re;
    let part = |value: Value, index: usize| rounded([value.complex().re, value.complex().im][index]);
    let sum = |left: usize, right: usize| sum(terms.iter().map(|&(a, b)| (part(a, left), part(b, right))), real);
    let biased = |sum: f64, index: usize| bias.map_or(sum, |bias| rounded(rounded(sum) + part(bias, index)));
    match dtype.category() {
        Category::Complex => c128::new(biased(sum(0, 0) - sum(1, 1), 0), biased(sum(0, 1) + sum(1, 0), 1)).into(),
        _ => biased(sum(0, 0), 0).into(),
    }
}

/// The rows, columns and terms of one of `batch` products.
fn lens(draw: &mut Draw, batch: usize) -> [usize; 3] {
    let mut lens = [SIDES, SIDES, TERMS].map(|all| pick(&mut draw.data, all));
    // Most cases are small, since the reference takes one term at a time.
    let most = draw.limit.min(if one_in(&mut draw.data, 8) { 1 << 16 } else { 1 << 10 }) * 8;
    while batch * lens.iter().product::<usize>() > most.max(batch) {
        let len = &mut lens[draw.data.usize(..3)];
        *len = len.div_ceil(2);
    }
    if one_in(&mut draw.data, 24) {
        lens[draw.data.usize(..3)] = 0;
    }
    lens
}

pub(super) fn case(draw: &mut Draw) -> Case {
    let (form, is_linear) = (draw.form(), draw.schema.name() == "linear");
    let ranks = [&[1, 2, 2, 2, 3, 3, 4][..], if is_linear { &[1, 2, 2, 2, 2] } else { &[1, 2, 2, 2, 3, 4] }];
    let ranks: [usize; 2] = ranks.map(|ranks| pick(&mut draw.pattern, ranks));
    let batch: Vec<_> = (2..ranks[0].max(ranks[1])).map(|_| draw.data.usize(1..=4)).collect();
    let [rows, columns, terms] = lens(draw, batch.iter().product());
    let (rows, columns) = (if ranks[0] > 1 { rows } else { 1 }, if ranks[1] > 1 { columns } else { 1 });

    let other = Some(pick(&mut draw.pattern, DType::ALL)).filter(|_| one_in(&mut draw.pattern, 4));
    let other = other.filter(|&other| draw.dtype.promote(other).is_ok()).unwrap_or(draw.dtype);
    let dtype = draw.dtype.promote(other).expect("that was checked");
    let matrices = [[rows, terms], if is_linear { [columns, terms] } else { [terms, columns] }];
    let [a, b] = [0, 1].map(|index| {
        let own = batch[batch.len() + 2 - ranks[index].max(2)..]
            .iter()
            .map(|&len| if one_in(&mut draw.pattern, 4) { 1 } else { len });
        let shape = if ranks[index] == 1 { vec![terms] } else { own.chain(matrices[index]).collect() };
        let values =
            pick(&mut draw.data, &[Values::Ordinary, Values::Ordinary, Values::Few, Values::Tiny, Values::Wild]);
        draw.input([draw.dtype, other][index], &shape, values, false)
    });
    let len_of =
        |shape: &[usize], dim: usize| (shape.len() + dim).checked_sub(batch.len() + 2).map_or(1, |dim| shape[dim]);
    let mut shape: Vec<_> = (0..batch.len()).map(|dim| len_of(&a.shape, dim).max(len_of(&b.shape, dim))).collect();
    let count: usize = shape.iter().product();
    let [left, right] = [(&a, matrices[0]), (&b, matrices[1])].map(|(array, matrix)| {
        array.broadcast(&[&shape[..], &if array.shape.len() == 1 { [1, terms] } else { matrix }].concat())
    });
    shape.extend([(rows, ranks[0]), (columns, ranks[1])].into_iter().filter(|&(_, rank)| rank > 1).map(|(len, _)| len));

    let has_bias = is_linear && ranks[1] > 1 && draw.pattern.bool();
    let bias = has_bias.then(|| draw.input(draw.dtype, &[columns], Values::Ordinary, false));
    let biases = bias.as_ref().map(|bias| bias.values());
    let element = |index: usize| {
        let (row, column, product) = (index / columns, index % columns, index / (rows * columns));
        let place = |term: usize| if is_linear { column * terms + term } else { term * columns + column };
        let term = |term: usize| (left[row * terms + term], right[product * terms * columns + place(term)]);
        element(&(0..terms).map(term).collect::<Vec<_>>(), biases.as_ref().map(|biases| biases[column]), dtype)
    };
    let results = vec![Expected { dtype, shape, elements: (0..count * rows * columns).map(element).collect() }];
    let operands = [Arg::Tensor(a), Arg::Tensor(b), bias.map_or(Arg::None, Arg::Tensor)];
    draw.case(form, operands[..2 + usize::from(is_linear)].to_vec(), Vec::new(), results)
}
