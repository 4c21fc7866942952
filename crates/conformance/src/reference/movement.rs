//! Ops that move elements without computing.

use polyop::lanes::Fault;
use polyop::table::Form;
use polyop::{Category, DType};

use crate::array::{Array, row_major};
use crate::case::{Arg, Case, Expected, Outcome};
use crate::draw::{Draw, Layout, Values, one_in, pick};
use crate::value::{Value, int_range, promote};
use crate::want::Want;

pub(super) fn expected(dtype: DType, shape: Vec<usize>, values: impl IntoIterator<Item = Value>) -> Vec<Expected> {
    vec![Expected { dtype, shape, elements: values.into_iter().map(|value| Want::Exact(value.to(dtype))).collect() }]
}

pub(super) fn source(draw: &mut Draw, least_rank: usize) -> Array {
    let rank = draw.rank().max(least_rank);
    let shape = draw.shape(rank);
    draw.input(draw.dtype, &shape, Values::Wild, false)
}

pub(super) fn cast(draw: &mut Draw) -> Case {
    // Not a part of the pattern, so that every pair of dtypes comes up.
    let (x, dtype) = (source(draw, 0), pick(&mut draw.data, DType::ALL));
    let results = expected(dtype, x.shape.clone(), x.values());
    draw.case(Form::New, vec![Arg::Tensor(x)], vec![("dtype", Arg::Text(dtype.name()))], results)
}

pub(super) fn contiguous(draw: &mut Draw) -> Case {
    let x = source(draw, 0);
    let results = expected(x.dtype, x.shape.clone(), x.values());
    Case { contiguous: true, ..draw.case(Form::New, vec![Arg::Tensor(x)], Vec::new(), results) }
}

/// `cat` and `stack`.
pub(super) fn join(draw: &mut Draw) -> Case {
    let stacks = draw.schema.name() == "stack";
    let rank = draw.rank().max(usize::from(!stacks));
    let dim = draw.pattern.usize(..rank + usize::from(stacks));
    let other = pick(&mut draw.pattern, DType::ALL);
    let other = if one_in(&mut draw.pattern, 4) && promote(draw.dtype, other).is_some() { other } else { draw.dtype };
    let kinds = [draw.dtype, other].map(|dtype| (dtype, Layout::choose(&mut draw.pattern, rank, false)));
    let (mut shape, count) = (draw.shape(rank), draw.data.usize(1..=5).min(draw.limit));
    let part = |(dtype, layout): &(DType, Layout)| {
        let mut own = shape.clone();
        if !stacks && draw.data.bool() {
            own[dim] = draw.data.usize(..=shape[dim]);
        }
        draw.tensor(*dtype, &own, layout, |rng| Values::Wild.one(*dtype, rng))
    };
    let parts: Vec<_> = kinds.iter().cycle().take(count).map(part).collect();
    let (outer, values): (usize, Vec<_>) = (shape[..dim].iter().product(), parts.iter().map(Array::values).collect());
    let joined = (0..outer).flat_map(|row| {
        values.iter().flat_map(move |part| &part[row * (part.len() / outer)..][..part.len() / outer]).copied()
    });
    if stacks {
        shape.insert(dim, count);
    } else {
        shape[dim] = parts.iter().map(|part| part.shape[dim]).sum();
    }
    let dtype = parts.iter().fold(draw.dtype, |common, part| promote(common, part.dtype).unwrap_or(common));
    let (options, results) = (vec![("dim", draw.dim(dim, shape.len()))], expected(dtype, shape, joined));
    draw.case(Form::New, vec![Arg::List(parts.into_iter().map(Arg::Tensor).collect())], options, results)
}

/// Indices below `len`, now and then with one that is out of range.
pub(super) fn indices(draw: &mut Draw, shape: &[usize], len: usize) -> Array {
    let integers: Vec<_> = DType::ALL.iter().copied().filter(|dtype| dtype.category() == Category::Int).collect();
    let dtype = if draw.pattern.bool() { DType::I64 } else { pick(&mut draw.pattern, &integers) };
    let (layout, (least, greatest)) = (Layout::choose(&mut draw.pattern, shape.len(), false), int_range(dtype));
    let mut index = draw.tensor(dtype, shape, &layout, |rng| Value::Int(rng.i128(0..=greatest.min(len as i128 - 1))));
    let places = index.places();
    if !places.is_empty() && one_in(&mut draw.data, 32) {
        let wrong = pick(&mut draw.data, &[-1, least, greatest, len as i128, 1 << 32]);
        index.set(pick(&mut draw.data, &places), Value::Int(wrong));
    }
    index
}

/// A source with elements, a dimension of it, and the shape of a result that is as long there as it likes.
fn indexed(draw: &mut Draw) -> (Array, usize, Vec<usize>) {
    let rank = draw.rank().max(1);
    let (dim, mut shape) = (draw.pattern.usize(..rank), draw.shape(rank));
    let result = shape.clone();
    shape[dim] = draw.data.usize(1..=shape[dim] + 2);
    (draw.input(draw.dtype, &shape, Values::Wild, false), dim, result)
}

/// The case in which element `i` of the result comes from position `chosen(i)` along `dim`.
fn lookup(
    draw: &mut Draw,
    x: Array,
    index: Array,
    dim: usize,
    shape: Vec<usize>,
    chosen: &dyn Fn(usize) -> i128,
) -> Case {
    let (steps, mut faults) = (row_major(&shape), false);
    let mut element = |i: usize| {
        let Some(chosen) = usize::try_from(chosen(i)).ok().filter(|&chosen| chosen < x.shape[dim]) else {
            faults = true;
            return Value::Int(0);
        };
        let coordinate = |axis: usize| if axis == dim { chosen } else { i / steps[axis] as usize % shape[axis] };
        let distance = (0..shape.len()).map(|axis| coordinate(axis) as isize * x.strides[axis]).sum();
        x.get(x.offset.wrapping_add_signed(distance))
    };
    let values: Vec<_> = (0..shape.iter().product()).map(&mut element).collect();
    let (options, results) = (vec![("dim", draw.dim(dim, shape.len()))], expected(x.dtype, shape, values));
    let case = draw.case(Form::New, vec![Arg::Tensor(x), Arg::Tensor(index)], options, results);
    if faults { Case { outcome: Outcome::Fault(Fault::IndexOutOfRange), ..case } } else { case }
}

pub(super) fn index_select(draw: &mut Draw) -> Case {
    let (x, dim, shape) = indexed(draw);
    let index = indices(draw, &shape[dim..=dim], x.shape[dim]);
    let (chosen, step) = (index.values(), row_major(&shape)[dim] as usize);
    lookup(draw, x, index, dim, shape, &|i| chosen[i / step % chosen.len()].int())
}

pub(super) fn gather(draw: &mut Draw) -> Case {
    let (x, dim, mut shape) = indexed(draw);
    // The index may be shorter than the source in the other dimensions.
    let shortened = draw.data.usize(..shape.len());
    shape[shortened] -= usize::from(shape[shortened] > 1 && draw.data.bool());
    let index = indices(draw, &shape, x.shape[dim]);
    let chosen = index.values();
    lookup(draw, x, index, dim, shape, &|i| chosen[i].int())
}
