//! What must hold between related calls of an op along dimensions, on a backend that claims the common order.

use std::ops::Range;

use polyop::Device;

use crate::array::Array;
use crate::case::{Along, Arg, Case, Kind};

/// Checks the properties of a case that created these results.
pub(crate) fn check(case: &Case, along: &Along, results: &[Array], device: &Device) -> Result<(), String> {
    let Along { shape, dims, kind } = along;
    if shape.contains(&0) {
        return Ok(());
    }
    let agrees = |what: &str, operand: &dyn Fn(&Array) -> Array, result: &dyn Fn(&Array) -> Array| {
        let changed = |arg: &Arg| if let Arg::Tensor(array) = arg { Arg::Tensor(operand(array)) } else { arg.clone() };
        let other = Case { operands: case.operands.iter().map(changed).collect(), ..case.clone() };
        let got = other
            .run(device)
            .and_then(|observed| observed.created)
            .map_err(|error| format!("{what} failed: {error}"))?;
        let mut pairs =
            got.iter().zip(results).flat_map(|(got, want)| got.values().into_iter().zip(result(want).values()));
        pairs
            .find(|(got, want)| got.bits() != want.bits())
            .map_or(Ok(()), |(got, want)| Err(format!("{what} gives {got} in place of {want}")))
    };
    let long = |is_in_row: bool| (0..shape.len()).filter(move |&dim| dims[dim] == is_in_row && shape[dim] > 1);

    if long(false).count() > 0 {
        let last_row = |array: &Array| {
            long(false).fold(array.clone(), |array, dim| part(array, shape.len() - dim, shape[dim] - 1..shape[dim]))
        };
        let last_result = |array: &Array| {
            (1..=array.shape.len())
                .zip(array.shape.iter().rev())
                .fold(array.clone(), |array, (from_end, &len)| part(array, from_end, len - 1..len))
        };
        agrees("the last row alone", &last_row, if *kind == Kind::Reduction { &last_result } else { &last_row })?;
    }
    // A row of several dimensions may follow their order in memory.
    if long(true).count() == 1 {
        agrees("a transposed copy", &Array::transposed_copy, &Array::clone)?;
    }
    // A reverse scan's prefix is the end of its row, where the indices among several results differ.
    if let (Kind::Scan { is_reverse }, Some(dim)) = (kind, long(true).next())
        && !(*is_reverse && results.len() > 1)
    {
        let (len, dropped) = (shape[dim], shape[dim].div_ceil(3));
        let prefix = |array: &Array| {
            part(array.clone(), shape.len() - dim, if *is_reverse { dropped..len } else { 0..len - dropped })
        };
        agrees("the scan of a prefix", &prefix, &prefix)?;
    }
    Ok(())
}

fn part(mut array: Array, from_end: usize, range: Range<usize>) -> Array {
    array.narrow(from_end, &range);
    array
}
