//! The scans. A prefix must give what the reduction of that prefix does.

use polyop::table::Form;
use polyop::{Category, DType};

use super::reduction::{is_inexact, widened};
use super::rowwise::by_rows;
use super::statistics;
use crate::case::{Along, Arg, Case, Expected, Kind};
use crate::draw::{Draw, Values, one_in};
use crate::value::Value;
use crate::want::Want;

/// A reduction's reference takes as long as its prefix, so a long row has about this many of its later prefixes judged.
const SAMPLES: usize = 24;

pub(super) fn case(draw: &mut Draw) -> Case {
    let (form, rank, dtype, name) = (draw.form(), draw.rank(), draw.dtype, draw.schema.name());
    let (dim, is_extreme) = (draw.pattern.usize(..rank.max(1)), matches!(name, "cummax" | "cummin"));
    let (is_reverse, is_exclusive) = (one_in(&mut draw.pattern, 4), one_in(&mut draw.pattern, 4) && !is_extreme);
    let result = match name {
        "logcumsumexp" if !is_inexact(dtype) => DType::F32,
        _ if is_extreme => dtype,
        _ => widened(dtype),
    };
    let form = if form == Form::InPlace && result.category() > dtype.category() { Form::New } else { form };
    let (shape, dims): (_, Vec<_>) = (draw.shape(rank), (0..rank).map(|other| other == dim).collect());
    let values = Values::reduced(&mut draw.data, shape.get(dim).map_or(1, |&len| len));
    let x = draw.input(dtype, &shape, values, form == Form::InPlace);

    let expected = |dtype: DType, scan: &dyn Fn(&[Value]) -> Vec<Want>| {
        let elements = by_rows(&x, &dims, |row, _| {
            let mut row: Vec<_> = row.iter().map(|value| value.to(result)).collect();
            if is_reverse {
                row.reverse();
            }
            let wants = scan(&row).into_iter().skip(usize::from(!is_exclusive)).take(row.len());
            if is_reverse { wants.rev().collect() } else { wants.collect() }
        });
        Expected { dtype, shape: shape.clone(), elements }
    };
    let results = if is_extreme {
        let index =
            |row: &[Value], best: usize| Value::Int(if is_reverse { row.len() - 1 - best } else { best } as i128);
        let exact = |row: &[Value], value: &dyn Fn(usize) -> Value| {
            [Want::Open]
                .into_iter()
                .chain(best_so_far(row, name == "cummax").map(|best| Want::Exact(value(best))))
                .collect()
        };
        vec![
            expected(dtype, &|row| exact(row, &|best| row[best])),
            expected(DType::I64, &|row| exact(row, &|best| index(row, best))),
        ]
    } else {
        vec![expected(result, &|row| prefixes(name, row, result))]
    };
    let options = vec![
        ("dim", draw.dim(dim, rank)),
        ("reverse", Arg::scalar(is_reverse)),
        ("exclusive", Arg::scalar(is_exclusive)),
    ];
    draw.case(form, vec![Arg::Tensor(x)], options, results).along(Along {
        shape,
        dims,
        kind: Kind::Scan { is_reverse },
    })
}

/// What each prefix gives, from the empty one on.
fn prefixes(name: &str, row: &[Value], dtype: DType) -> Vec<Want> {
    if dtype.category() == Category::Int {
        let (start, step): (i128, fn(i128, i128) -> i128) =
            if name == "cumsum" { (0, i128::wrapping_add) } else { (1, i128::wrapping_mul) };
        let totals = row.iter().scan(start, |total, value| Some(*(*total = step(*total, value.int()), &*total).1));
        return [start].into_iter().chain(totals).map(|total| Want::Exact(Value::Int(total))).collect();
    }
    let reduce = match name {
        "cumsum" => statistics::sum,
        "cumprod" => statistics::prod,
        _ => statistics::logsumexp,
    };
    let is_judged =
        |len: usize| len <= 65 || (row.len() - len) % (row.len() / SAMPLES) < 1 + usize::from(len + 1 == row.len());
    (0..=row.len()).map(|len| if is_judged(len) { reduce(&row[..len], dtype) } else { Want::Open }).collect()
}

/// The index of the greatest or least element up to each.
fn best_so_far(row: &[Value], is_greatest: bool) -> impl Iterator<Item = usize> {
    (0..row.len()).scan(0, move |best, index| {
        let order = match (row[index], row[*best]) {
            (Value::Int(own), Value::Int(best)) => Some(own.cmp(&best)),
            (own, best) => own.real().partial_cmp(&best.real()),
        };
        if order.map_or(row[index].real().is_nan(), |order| if is_greatest { order.is_ge() } else { order.is_le() }) {
            *best = index;
        }
        Some(*best)
    })
}
