//! Makes a failing case small enough to read.

use std::ops::Range;

use polyop::Device;

use crate::array::{Array, offsets, row_major};
use crate::case::{Arg, Case, Expected, Outcome};
use crate::draw::GUARD;
use crate::judge::{Verdict, judge};

/// Takes the first of `smaller` that fails, or else the failure given, and halves it while a half fails too.
pub(crate) fn shrink(failure: (String, Case), smaller: impl Iterator<Item = Case>, device: &Device) -> (String, Case) {
    let fails = |case| if let Verdict::Failed(message) = judge(&case, device) { Some((message, case)) } else { None };
    let mut failure = smaller.filter_map(fails).next().unwrap_or(failure);
    while let Some(half) = halves(&failure.1).into_iter().find_map(fails) {
        failure = half;
    }
    failure
}

/// Each half of an elementwise case's lists, or else of each of its dimensions.
fn halves(case: &Case) -> Vec<Case> {
    let split = |len: usize| [0..len / 2, len / 2..len].into_iter().filter(move |_| len > 1);
    match &case.outcome {
        Outcome::Results(results) if case.elementwise => match &results[..] {
            [result] => {
                let parts = |dim| split(result.shape[dim]).map(move |range| part(case, result, dim, range));
                (0..result.shape.len()).flat_map(parts).collect()
            }
            _ => split(results.len()).map(|range| sublist(case, results, range)).collect(),
        },
        _ => Vec::new(),
    }
}

fn sublist(case: &Case, results: &[Expected], range: Range<usize>) -> Case {
    let cut = |arg: &Arg| if let Arg::List(items) = arg { Arg::List(items[range.clone()].into()) } else { arg.clone() };
    let operands = case.operands.iter().map(cut).collect();
    Case { operands, outcome: Outcome::Results(results[range].into()), ..case.clone() }
}

fn part(case: &Case, result: &Expected, dim: usize, range: Range<usize>) -> Case {
    let (mut shape, strides) = (result.shape.clone(), row_major(&result.shape));
    shape[dim] = range.len();
    let kept = offsets(&shape, &strides, range.start * strides[dim] as usize);
    let elements = kept.into_iter().map(|index| result.elements[index]).collect();
    let from_end = shape.len() - dim;
    let mut part = Case { outcome: Outcome::Results(vec![Expected { shape, elements, ..*result }]), ..case.clone() };
    for arg in part.operands.iter_mut().chain(part.options.iter_mut().map(|(_, arg)| arg)) {
        narrow(arg, from_end, &range);
    }
    part
}

/// Narrows the tensors that are not broadcast along a dimension.
fn narrow(arg: &mut Arg, from_end: usize, range: &Range<usize>) {
    match arg {
        Arg::List(items) => items.iter_mut().for_each(|item| narrow(item, from_end, range)),
        Arg::Tensor(array) => _ = array.narrow(from_end, range).then(|| trim(array)),
        _ => {}
    }
}

/// Drops the storage beyond the guards, and keeps the alignment.
fn trim(array: &mut Array) {
    let (size, places) = (array.dtype.size(), array.places());
    if let Some((first, last)) = places.iter().min().zip(places.iter().max()) {
        let dropped = (first * size / GUARD).saturating_sub(1) * GUARD;
        array.storage.truncate((last + 1) * size + GUARD);
        array.storage.drain(..dropped);
        array.offset -= dropped / size;
    }
}
