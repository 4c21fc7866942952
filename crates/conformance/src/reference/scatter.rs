//! The ops that write at indices.

use polyop::lanes::Fault;
use polyop::table::Form;
use polyop::{Category, DType, c128};

use super::movement::indices;
use crate::array::{offsets, row_major};
use crate::case::{Arg, Case, Expected, Outcome};
use crate::draw::{Draw, Layout, Values, one_in, pick};
use crate::format::Format;
use crate::value::Value;
use crate::want::Want;

/// A sum that is right to about the last bit, by Neumaier's method.
fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let add = |(sum, lost): (f64, f64), term: f64| {
        let (large, small) = if sum.abs() >= term.abs() { (sum, term) } else { (term, sum) };
        (sum + term, lost + (large - (sum + term) + small))
    };
    let (sum, lost) = terms.fold((0.0, 0.0), add);
    sum + lost
}

/// What the values that go to one place must give.
fn combined(reduce: &str, values: &[Value], dtype: DType) -> Want {
    let (count, integers) = (values.len(), values.iter().map(|value| value.int()));
    if reduce == "copy" {
        return Want::Exact(values[count - 1]);
    }
    if dtype.category() <= Category::Int {
        let result = match reduce {
            "sum" => integers.sum(),
            "prod" if dtype == DType::Bool => integers.product(),
            "prod" => integers.fold(1, i128::wrapping_mul),
            "mean" => integers.sum::<i128>().div_euclid(count as i128),
            "amax" => integers.fold(i128::MIN, i128::max),
            _ => integers.fold(i128::MAX, i128::min),
        };
        return Want::Exact(Value::Int(result).to(dtype));
    }
    let (format, numbers) = (Format::of(dtype.compute()), values.iter().map(|value| value.complex()));
    match reduce {
        "sum" | "mean" => {
            let [re, im] = [|z: c128| z.re, |z: c128| z.im].map(|part| sum(numbers.clone().map(part)));
            let (value, size) = (c128::new(re, im), numbers.map(|z| z.l1_norm()).sum::<f64>());
            let divisor = if reduce == "mean" { count as f64 } else { 1.0 };
            Want::rounded(
                value / divisor,
                &[],
                (2.0 * format.ulp(value.l1_norm()) + format.ulp(size) / 64.0) / divisor,
                format,
            )
        }
        "prod" => {
            let value: c128 = numbers.product();
            let is_normal = value.l1_norm() > format.least_normal();
            if is_normal {
                Want::rounded(value, &[], 4.0 * count as f64 * format.ulp(value.l1_norm()), format)
            } else {
                Want::Open
            }
        }
        _ => {
            let (sign, reals) = (if reduce == "amax" { 1.0 } else { -1.0 }, numbers.map(|z| z.re));
            let best = reals.clone().max_by(|a, b| (sign * a).total_cmp(&(sign * b)));
            reals.clone().find(|x| x.is_nan()).or(best).expect("a place has values").into()
        }
    }
}

fn values_for(draw: &mut Draw, reduce: &str) -> Values {
    match reduce {
        "sum" if draw.dtype.category() >= Category::Float => {
            pick(&mut draw.data, &[Values::Ordinary, Values::Positive])
        }
        "mean" => {
            if draw.dtype.category() >= Category::Float {
                Values::Ordinary
            } else {
                Values::Few
            }
        }
        "prod" => Values::Factors,
        _ => pick(&mut draw.data, &[Values::Wild, Values::Ordinary]),
    }
}

/// The scatters, `index_add` and `index_copy`.
pub(super) fn case(draw: &mut Draw) -> Case {
    let (name, dtype, form, rank) = (draw.schema.name(), draw.dtype, draw.form(), draw.rank().max(1));
    let (dim, mut options, mut includes_self) = (draw.pattern.usize(..rank), Vec::new(), true);
    let mut reduce = if name.ends_with("_add") { "sum" } else { "copy" };
    if name == "scatter_reduce" {
        let possible = if dtype.category() == Category::Complex { 0..3 } else { usize::from(dtype == DType::Bool)..5 };
        reduce = pick(&mut draw.pattern, &["mean", "sum", "prod", "amax", "amin"][possible]);
        includes_self = draw.pattern.bool();
        options.extend([("reduce", Arg::Text(reduce)), ("include_self", Arg::scalar(includes_self))]);
    }
    let steps = draw.shape_along(rank, dim);
    let (mut shape, values) = (steps.clone(), values_for(draw, reduce));
    shape[dim] = draw.data.usize(1..=[1, 3, 40, 2 * steps[dim] + 1][draw.pattern.usize(..4)]).min(draw.limit);
    let (x, source) =
        (draw.input(dtype, &shape, values, form == Form::InPlace), draw.input(dtype, &steps, values, false));
    let lists_slices = name.starts_with("index_");
    let index = indices(draw, if lists_slices { &steps[dim..=dim] } else { &steps }, shape[dim]);

    let (mut strides, chosen, own) = (row_major(&shape), index.values(), x.values());
    let (stride, inner) = (std::mem::take(&mut strides[dim]) as usize, row_major(&steps)[dim] as usize);
    let (mut places, mut faults) = (vec![Vec::new(); own.len()], false);
    for (update, (start, value)) in offsets(&steps, &strides, 0).into_iter().zip(source.values()).enumerate() {
        let place = chosen[if lists_slices { update / inner % steps[dim] } else { update }].int();
        match usize::try_from(place).ok().filter(|&place| place < shape[dim]) {
            Some(place) => places[start + place * stride].push(value),
            None => faults = true,
        }
    }
    let element = |(updates, &own): (&Vec<Value>, &Value)| match updates.is_empty() {
        true => Want::Exact(own),
        false => combined(reduce, &[&[own][..usize::from(includes_self)], updates].concat(), dtype),
    };
    let results = vec![Expected { dtype, shape, elements: places.iter().zip(&own).map(element).collect() }];
    options.push(("dim", draw.dim(dim, rank)));
    let case = draw.case(form, [x, index, source].map(Arg::Tensor).into(), options, results);
    if faults { Case { outcome: Outcome::Fault(Fault::IndexOutOfRange), ..case } } else { case }
}

pub(super) fn bincount(draw: &mut Draw) -> Case {
    let (shape, layout) = (draw.shape_along(1, 0), Layout::choose(&mut draw.pattern, 1, false));
    let (top, least) = (pick(&mut draw.data, &[1, 5, 127]), draw.data.usize(..9));
    let x = draw.tensor(draw.dtype, &shape, &layout, |rng| Value::Int(rng.i128(0..top)));
    let weights = one_in(&mut draw.pattern, 2).then(|| draw.input(DType::F32, &shape, Values::Ordinary, false));
    let (dtype, terms) = weights
        .as_ref()
        .map_or((DType::I64, vec![Value::Int(1); shape[0]]), |weights| (weights.dtype, weights.values()));
    let bins = x.values().iter().map(|bin| bin.int() as usize + 1).fold(least, usize::max);
    let mut places = vec![vec![Value::Int(0).to(dtype)]; bins];
    x.values().iter().zip(terms).for_each(|(bin, term)| places[bin.int() as usize].push(term));
    let results = vec![Expected {
        dtype,
        shape: vec![bins],
        elements: places.iter().map(|terms| combined("sum", terms, dtype)).collect(),
    }];
    draw.case(
        Form::New,
        vec![Arg::Tensor(x), weights.map_or(Arg::None, Arg::Tensor)],
        vec![("minlength", Arg::scalar(least))],
        results,
    )
}
