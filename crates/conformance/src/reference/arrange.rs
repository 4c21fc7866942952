//! The ops that arrange a tensor's elements anew.

use polyop::table::Form;
use polyop::{DType, c128};

use super::movement::{expected, source};
use crate::array::{Array, row_major};
use crate::case::{Arg, Case};
use crate::draw::{Draw, Values};
use crate::value::Value;

fn list(numbers: &[isize]) -> Arg {
    Arg::List(numbers.iter().copied().map(Arg::scalar).collect())
}

/// The case whose result has the element of `x` at the coordinates that `origin` makes of its own, or else `fill`.
fn arranged(
    draw: &mut Draw,
    (x, fill): (Array, i128),
    options: Vec<(&'static str, Arg)>,
    shape: Vec<usize>,
    origin: impl Fn(&[isize], usize) -> isize,
) -> Case {
    let (steps, added) = (row_major(&shape), shape.len() - x.shape.len());
    let element = |number: usize| {
        let own: Vec<_> = (0..shape.len()).map(|dim| number as isize / steps[dim] % shape[dim] as isize).collect();
        let step = |dim: usize| {
            Some(origin(&own, added + dim))
                .filter(|&at| (0..x.shape[dim] as isize).contains(&at))
                .map(|at| at * x.strides[dim])
        };
        (0..x.shape.len())
            .map(step)
            .sum::<Option<isize>>()
            .map_or(Value::Int(fill), |distance| x.get(x.offset.wrapping_add_signed(distance)))
    };
    let results = expected(x.dtype, shape.clone(), (0..shape.iter().product()).map(element));
    draw.case(Form::New, vec![Arg::Tensor(x)], options, results)
}

/// `tril` and `triu`.
pub(super) fn triangle(draw: &mut Draw) -> Case {
    let (x, diagonal, side) =
        (source(draw, 2), draw.data.isize(-4..5), if draw.schema.name() == "tril" { 1 } else { -1 });
    let (shape, last) = (x.shape.clone(), x.shape.len() - 1);
    let origin = |own: &[isize], dim| if side * (own[last] - own[last - 1] - diagonal) > 0 { -1 } else { own[dim] };
    arranged(draw, (x, 0), vec![("diagonal", Arg::scalar(diagonal))], shape, origin)
}

pub(super) fn roll(draw: &mut Draw) -> Case {
    let x = source(draw, 1);
    let dims: Vec<_> = (0..draw.pattern.usize(1..3)).map(|_| draw.pattern.isize(0..x.shape.len() as isize)).collect();
    let (shifts, shape): (Vec<_>, _) = (dims.iter().map(|_| draw.data.isize(-70..70)).collect(), x.shape.clone());
    let shift = |dim: usize| {
        dims.iter().zip(&shifts).filter(|(own, _)| **own == dim as isize).map(|(_, shift)| shift).sum::<isize>()
    };
    let origin = |own: &[isize], dim| (own[dim] - shift(dim)).rem_euclid(shape[dim] as isize);
    arranged(draw, (x, 0), vec![("shifts", list(&shifts)), ("dims", list(&dims))], shape.clone(), origin)
}

pub(super) fn repeat(draw: &mut Draw) -> Case {
    let (x, added) = (source(draw, 0), draw.pattern.usize(..2));
    let lens = [vec![1; added], x.shape.clone()].concat();
    let repeats: Vec<_> = (0..lens.len()).map(|dim| if dim < 2 { draw.pattern.isize(1..4) } else { 1 }).collect();
    let shape = lens.iter().zip(&repeats).map(|(len, &times)| len * times as usize).collect();
    arranged(draw, (x, 0), vec![("repeats", list(&repeats))], shape, |own, dim| own[dim] % lens[dim] as isize)
}

pub(super) fn pad(draw: &mut Draw) -> Case {
    let x = source(draw, 1);
    let (rank, mut shape, mut widths) = (x.shape.len(), x.shape.clone(), Vec::new());
    for dim in (0..rank).rev().take(draw.pattern.usize(1..3)) {
        let pair = [(); 2].map(|()| draw.data.isize(-(shape[dim] as isize / 2).min(2)..4));
        shape[dim] = shape[dim].wrapping_add_signed(pair[0] + pair[1]);
        widths.extend(pair);
    }
    let origin = |own: &[isize], dim: usize| own[dim] - widths.get(2 * (rank - 1 - dim)).unwrap_or(&0);
    arranged(draw, (x, 1), vec![("pad", list(&widths)), ("value", Arg::scalar(1))], shape, origin)
}

pub(super) fn complex(draw: &mut Draw) -> Case {
    let re = source(draw, 0);
    let (im, dtype) = (
        draw.input(re.dtype, &re.shape, Values::Wild, false),
        if re.dtype == DType::F64 { DType::C128 } else { DType::C64 },
    );
    let parts = |x: &Array| x.values().into_iter().map(|value| value.to(dtype.real()).real());
    let results =
        expected(dtype, re.shape.clone(), parts(&re).zip(parts(&im)).map(|(re, im)| Value::Complex(c128::new(re, im))));
    draw.case(Form::New, vec![Arg::Tensor(re), Arg::Tensor(im)], Vec::new(), results)
}
