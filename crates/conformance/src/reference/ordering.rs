//! The ops that order elements, or find them.

use std::cmp::Ordering;

use polyop::DType;
use polyop::table::Form;

use super::movement::{expected, source};
use crate::array::{Array, offsets, row_major};
use crate::case::{Arg, Case, Outcome};
use crate::draw::{Draw, Layout, Values, one_in, pick};
use crate::value::Value;

/// The zeros are equal, and NaN is greatest.
fn order(a: Value, b: Value) -> Ordering {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => a.cmp(&b),
        _ => a.real().partial_cmp(&b.real()).unwrap_or(a.real().is_nan().cmp(&b.real().is_nan())),
    }
}

/// The elements with their indices, in the order of a stable sort.
fn sorted(values: impl IntoIterator<Item = Value>, is_descending: bool) -> Vec<(usize, Value)> {
    let mut sorted: Vec<_> = values.into_iter().enumerate().collect();
    sorted.sort_by(|a, b| if is_descending { order(b.1, a.1) } else { order(a.1, b.1) });
    sorted
}

fn integers(numbers: impl IntoIterator<Item = usize>) -> impl Iterator<Item = Value> {
    numbers.into_iter().map(|number| Value::Int(number as i128))
}

/// A tensor that has many equal elements, or special ones.
fn keys(draw: &mut Draw, shape: &[usize]) -> Array {
    let values = pick(&mut draw.data, &[Values::Few, Values::Wild, Values::Ordinary]);
    draw.input(draw.dtype, shape, values, false)
}

/// `sort`, `argsort`, `topk` and `median`.
pub(super) fn ranked(draw: &mut Draw) -> Case {
    let (name, rank) = (draw.schema.name(), draw.rank().max(1));
    let dim = draw.pattern.usize(..rank);
    let shape = draw.shape_along(rank, dim);
    let (x, len, is_descending) = (keys(draw, &shape), shape[dim], name != "median" && draw.data.bool());
    let mut options = vec![("dim", draw.dim(dim, rank))];
    let ranks = match name {
        "median" => len.saturating_sub(1) / 2..len.div_ceil(2),
        "topk" => 0..draw.data.usize(..=len) >> pick(&mut draw.data, &[0, 2, 2, 6]),
        _ => 0..len,
    };
    options.extend(match name {
        "median" => vec![("keepdim", Arg::scalar(true))],
        "topk" => vec![("k", Arg::scalar(ranks.end)), ("largest", Arg::scalar(is_descending))],
        _ => vec![("descending", Arg::scalar(is_descending))],
    });

    let (mut result, all, inner) = (shape.clone(), x.values(), row_major(&shape)[dim] as usize);
    result[dim] = ranks.len();
    let mut chosen = vec![(0, Value::Int(0)); result.iter().product()];
    for row in 0..chosen.len() / ranks.len().max(1) {
        let own = sorted((0..len).map(|index| all[(row / inner * len + index) * inner + row % inner]), is_descending);
        let first_nan = own.iter().find(|(_, value)| name == "median" && value.real().is_nan());
        for (place, item) in own[ranks.clone()].iter().enumerate() {
            chosen[(row / inner * ranks.len() + place) * inner + row % inner] = *first_nan.unwrap_or(item);
        }
    }
    let mut results = expected(x.dtype, result.clone(), chosen.iter().map(|item| item.1));
    results.truncate(usize::from(name != "argsort"));
    results.extend(expected(DType::I64, result, integers(chosen.iter().map(|item| item.0))));
    let case = draw.case(Form::New, vec![Arg::Tensor(x)], options, results);
    if name == "median" && len == 0 { Case { outcome: Outcome::Refusal, ..case } } else { case }
}

/// The three `unique`s.
pub(super) fn unique(draw: &mut Draw) -> Case {
    let rank = draw.rank();
    let shape = draw.shape(rank);
    let x = keys(draw, &shape);
    let all = sorted(x.values(), false);
    let groups: Vec<_> = all.chunk_by(|a, b| order(a.1, b.1).is_eq() && !a.1.real().is_nan()).collect();
    let (mut results, mut inverse) =
        (expected(x.dtype, vec![groups.len()], groups.iter().map(|group| group[0].1)), vec![0; all.len()]);
    for (number, group) in groups.iter().enumerate() {
        group.iter().for_each(|&(index, _)| inverse[index] = number);
    }
    results.extend(match draw.schema.name() {
        "unique_counts" => expected(DType::I64, vec![groups.len()], integers(groups.iter().map(|group| group.len()))),
        "unique_inverse" => expected(DType::I64, shape, integers(inverse)),
        _ => Vec::new(),
    });
    draw.case(Form::New, vec![Arg::Tensor(x)], Vec::new(), results)
}

pub(super) fn searchsorted(draw: &mut Draw) -> Case {
    let (rank, has_rows, is_right) = (draw.rank().max(1), draw.pattern.bool(), draw.data.bool());
    let (shape, len) = (draw.shape(rank), draw.data.usize(..70).min(draw.limit));
    let (values, own) = (keys(draw, &shape), [&shape[..if has_rows { rank - 1 } else { 0 }], &[len]].concat());
    let (kind, layout) =
        (pick(&mut draw.data, &[Values::Few, Values::Wild]), Layout::choose(&mut draw.pattern, own.len(), true));
    let mut table = draw.tensor(values.dtype, &own, &layout, |rng| kind.one(values.dtype, rng));
    let rows: Vec<_> = table.values().chunks(len.max(1)).map(|row| sorted(row.iter().copied(), false)).collect();
    table.places().into_iter().zip(rows.concat()).for_each(|(place, (_, value))| table.set(place, value));
    let before = |(element, value): (usize, Value)| {
        let row = rows.get(if has_rows { element / shape[rank - 1] } else { 0 }).map_or(&[][..], |row| row);
        row.iter().filter(|item| order(item.1, value).is_lt() || is_right && order(item.1, value).is_eq()).count()
    };
    let results = expected(DType::I64, shape.clone(), integers(values.values().into_iter().enumerate().map(before)));
    draw.case(Form::New, vec![Arg::Tensor(table), Arg::Tensor(values)], vec![("right", Arg::scalar(is_right))], results)
}

pub(super) fn nonzero(draw: &mut Draw) -> Case {
    let rank = draw.rank();
    let shape = draw.shape(rank);
    let x = keys(draw, &shape);
    let coordinate = |dim: usize| offsets(&shape, &Vec::from_iter((0..rank).map(|own| isize::from(own == dim))), 0);
    let (coordinates, values): (Vec<_>, _) = ((0..rank).map(coordinate).collect(), x.values());
    let set: Vec<_> = (0..values.len()).filter(|&element| values[element].is_nonzero()).collect();
    let entries = set.iter().flat_map(|&element| coordinates.iter().map(move |all| all[element]));
    let results = expected(DType::I64, vec![set.len(), rank], integers(entries));
    draw.case(Form::New, vec![Arg::Tensor(x)], Vec::new(), results)
}

pub(super) fn masked_select(draw: &mut Draw) -> Case {
    let x = source(draw, 0);
    let own = &x.shape[draw.pattern.usize(..=x.shape.len().min(1))..];
    let (layout, rarity) =
        (Layout::choose(&mut draw.pattern, own.len(), false), pick(&mut draw.data, &[1, 2, 2, 50, 5000]));
    let mask = draw.tensor(DType::Bool, own, &layout, |rng| one_in(rng, rarity).into());
    let pairs = x.values().into_iter().zip(mask.broadcast(&x.shape));
    let kept: Vec<_> = pairs.filter(|(_, is_set)| is_set.is_nonzero()).map(|(value, _)| value).collect();
    let results = expected(x.dtype, vec![kept.len()], kept);
    draw.case(Form::New, vec![Arg::Tensor(x), Arg::Tensor(mask)], Vec::new(), results)
}
