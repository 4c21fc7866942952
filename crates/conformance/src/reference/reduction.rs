//! Cases for reductions, over any set of dimensions.

use polyop::table::Form;
use polyop::{Category, DType};

use super::complex::size;
use super::{Reference, statistics};
use crate::array::{offsets, row_major};
use crate::case::{self, Along, Arg, Case, Expected, Outcome};
use crate::draw::{Draw, Layout, Values, one_in, pick};
use crate::format::Format;
use crate::value::Value;
use crate::want::Want;

const ORDERS: [f64; 9] = [2.0, 2.0, 1.0, 0.0, f64::INFINITY, f64::NEG_INFINITY, 3.0, 0.5, -1.5];

/// A result's dtype for that of the operand, and its value for the elements, the option and that dtype.
type Output = (fn(DType) -> DType, fn(&[Value], f64, DType) -> Want);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    /// It has no result for zero elements.
    Extreme,
    /// The same, and it takes one `dim`.
    Position,
    Variance,
    Norm,
}

pub(super) struct Reduction {
    covers: fn(DType) -> bool,
    kind: Kind,
    outputs: Vec<Output>,
}

pub(super) fn is_inexact(dtype: DType) -> bool {
    dtype.category() >= Category::Float
}

pub(super) fn widened(dtype: DType) -> DType {
    match dtype {
        DType::U16 | DType::U32 | DType::U64 => DType::U64,
        _ if is_inexact(dtype) => dtype,
        _ => DType::I64,
    }
}

pub(super) fn find(name: &str) -> Option<Reduction> {
    if matches!(name, "max" | "min") {
        let (value, index) = (find(&format!("a{name}"))?, find(&format!("arg{name}"))?);
        return Some(Reduction { outputs: [value.outputs, index.outputs].concat(), ..index });
    }
    let (any, real) = (|_| true, |dtype: DType| dtype.category() != Category::Complex);
    let (same, index, truth) = (|dtype| dtype, |_| DType::I64, |_| DType::Bool);
    let float = |dtype| if is_inexact(dtype) { dtype } else { DType::F32 };
    let var: Output = (DType::real, |x, correction, dtype| statistics::variance(x, correction, false, dtype));
    let (covers, kind, output): (fn(DType) -> bool, _, Output) = match name {
        "sum" => (any, Kind::Plain, (widened, |x, _, dtype| statistics::sum(x, dtype))),
        "prod" => (any, Kind::Plain, (widened, |x, _, dtype| statistics::prod(x, dtype))),
        "mean" => (is_inexact, Kind::Plain, (same, |x, _, dtype| statistics::mean(x, dtype))),
        "logsumexp" => (real, Kind::Plain, (float, |x, _, dtype| statistics::logsumexp(x, dtype))),
        "any" => (any, Kind::Plain, (truth, |x, _, _| x.iter().any(|value| value.is_nonzero()).into())),
        "all" => (any, Kind::Plain, (truth, |x, _, _| x.iter().all(|value| value.is_nonzero()).into())),
        "amax" => (real, Kind::Extreme, (same, |x, _, _| Want::Exact(statistics::extreme(x, true)))),
        "amin" => (real, Kind::Extreme, (same, |x, _, _| Want::Exact(statistics::extreme(x, false)))),
        "argmax" => (real, Kind::Position, (index, |x, _, _| statistics::position(x, true))),
        "argmin" => (real, Kind::Position, (index, |x, _, _| statistics::position(x, false))),
        "var" | "var_mean" => (is_inexact, Kind::Variance, var),
        "std" => (is_inexact, Kind::Variance, (DType::real, |x, by, dtype| statistics::variance(x, by, true, dtype))),
        "norm" => (is_inexact, Kind::Norm, (DType::real, statistics::norm)),
        _ => return None,
    };
    let mean: Output = (same, |x, _, dtype| statistics::mean_of_finite(x, dtype));
    Some(Reduction {
        covers,
        kind,
        outputs: [output].into_iter().chain((name == "var_mean").then_some(mean)).collect(),
    })
}

/// For each result, the row-major indices of its elements.
pub(super) fn groups(shape: &[usize], reduced: &[bool]) -> Vec<Vec<usize>> {
    let strides = row_major(shape);
    let only = |wanted: bool| -> Vec<_> {
        (0..shape.len()).map(|dim| if reduced[dim] == wanted { shape[dim] } else { 1 }).collect()
    };
    let inner = offsets(&only(true), &strides, 0);
    offsets(&only(false), &strides, 0)
        .into_iter()
        .map(|start| inner.iter().map(|step| start + step).collect())
        .collect()
}

pub(super) fn members(values: &[Value], group: &[usize]) -> Vec<Value> {
    group.iter().map(|&index| values[index]).collect()
}

fn unportable(case: Case, refused: bool) -> Case {
    Case { portable: false, outcome: if refused { Outcome::Refusal } else { case.outcome }, ..case }
}

impl Reference for Reduction {
    fn covers(&self, dtype: DType) -> bool {
        (self.covers)(dtype)
    }

    fn case(&self, draw: &mut Draw) -> Case {
        let (form, rank, dtype) = (draw.form(), draw.rank(), draw.dtype);
        let (mut options, mut parameter) = (Vec::new(), 0.0);
        if self.kind == Kind::Variance {
            parameter = pick(&mut draw.data, &[1.0, 1.0, 0.0, 0.5, 3.0]);
            options.extend((parameter != 1.0).then(|| ("correction", Arg::scalar(parameter))));
        } else if self.kind == Kind::Norm {
            parameter = pick(&mut draw.pattern, &ORDERS);
            options.push(("p", Arg::scalar(parameter)));
        }
        if form == Form::Foreach {
            return foreach_norm(draw, rank, parameter);
        }
        let (everything, single) = (one_in(&mut draw.pattern, 4), draw.pattern.usize(..rank.max(1)));
        let several = self.kind != Kind::Position && draw.pattern.bool();
        let reduced: Vec<_> =
            (0..rank).map(|dim| everything || if several { draw.pattern.bool() } else { dim == single }).collect();
        if !everything && several {
            options.push((
                "dim",
                Arg::List((0..rank).filter(|&dim| reduced[dim]).map(|dim| draw.dim(dim, rank)).collect()),
            ));
        } else if !everything {
            options.push(("dim", draw.dim(single, rank)));
        }
        let keep = draw.pattern.bool();
        options.push(("keepdim", Arg::scalar(keep)));

        let shape = draw.shape(rank);
        let count = (0..rank).filter(|&dim| reduced[dim]).map(|dim| shape[dim]).product();
        let values = Values::reduced(&mut draw.data, count);
        let x = draw.input(dtype, &shape, values, false);
        let groups = groups(&shape, &reduced);
        let kept: Vec<_> =
            (0..rank).filter_map(|dim| if reduced[dim] { keep.then_some(1) } else { Some(shape[dim]) }).collect();
        let result = |(dtype_of, want): &Output| {
            let computed = if dtype_of(dtype) == DType::F32 && !is_inexact(dtype) { DType::F32 } else { dtype };
            let values: Vec<_> = x.values().into_iter().map(|value| value.to(computed)).collect();
            let elements = groups.iter().map(|group| want(&members(&values, group), parameter, computed)).collect();
            Expected { dtype: dtype_of(dtype), shape: kept.clone(), elements }
        };
        let results = self.outputs.iter().map(result).collect();
        let needs_elements = matches!(self.kind, Kind::Extreme | Kind::Position) || parameter.is_infinite();
        let along = Along { shape, dims: reduced, kind: case::Kind::Reduction };
        unportable(draw.case(form, vec![Arg::Tensor(x)], options, results).along(along), needs_elements && count == 0)
    }
}

fn one_norm(values: &[Value], p: f64, dtype: DType) -> Expected {
    Expected { dtype: dtype.real(), shape: Vec::new(), elements: vec![statistics::norm(values, p, dtype)] }
}

fn foreach_norm(draw: &mut Draw, rank: usize, p: f64) -> Case {
    let (dtype, layout) = (draw.dtype, Layout::choose(&mut draw.pattern, rank, false));
    let (mut list, mut results, mut refused) = (Vec::new(), Vec::new(), false);
    for _ in 0..draw.data.usize(..6).min(draw.limit) {
        let shape = draw.shape(rank);
        let values = Values::reduced(&mut draw.data, shape.iter().product());
        let x = draw.tensor(dtype, &shape, &layout, |rng| values.one(dtype, rng));
        refused |= p.is_infinite() && shape.contains(&0);
        results.push(one_norm(&x.values(), p, dtype));
        list.push(Arg::Tensor(x));
    }
    unportable(draw.case(Form::Foreach, vec![Arg::List(list)], vec![("p", Arg::scalar(p))], results), refused)
}

pub(super) fn dist(draw: &mut Draw) -> Case {
    let (form, rank, dtype, p) = (draw.form(), draw.rank(), draw.dtype, pick(&mut draw.pattern, &ORDERS));
    let (shape, dropped) = (draw.shape(rank), usize::from(rank > 0 && one_in(&mut draw.pattern, 3)));
    let values = Values::reduced(&mut draw.data, shape.iter().product());
    let (a, b) = (draw.input(dtype, &shape, values, false), draw.input(dtype, &shape[dropped..], values, false));
    let gap = |(a, b): (Value, Value)| Value::Complex(a.complex() - b.complex()).computed_as(dtype);
    let gaps: Vec<_> = a.values().into_iter().zip(b.broadcast(&shape)).map(gap).collect();
    let (operands, options) = (vec![Arg::Tensor(a), Arg::Tensor(b)], vec![("p", Arg::scalar(p))]);
    unportable(draw.case(form, operands, options, vec![one_norm(&gaps, p, dtype)]), p.is_infinite() && gaps.is_empty())
}

pub(super) fn renorm(draw: &mut Draw) -> Case {
    let (form, rank, dtype) = (draw.form(), draw.rank().max(2), draw.dtype);
    let (p, dim) = (pick(&mut draw.pattern, &[2.0, 2.0, 1.0, 3.0, 0.5, f64::INFINITY]), draw.pattern.usize(..rank));
    let (shape, maxnorm) = (draw.shape(rank), pick(&mut draw.data, &[0.0, 0.5, 3.0, 10.0, 100.0]));
    let values = Values::reduced(&mut draw.data, shape.iter().product());
    let x = draw.input(dtype, &shape, values, form == Form::InPlace);
    let (values, format) = (x.values(), Format::of(dtype.compute()));
    let relative = (statistics::norm_ulps(p) + 2.0) * format.ulp(1.0);
    let mut elements = vec![Want::Open; values.len()];
    let dims: Vec<_> = (0..rank).map(|other| other != dim).collect();
    for group in groups(&shape, &dims) {
        let (root, unit) = statistics::norm_factors(&members(&values, &group), p);
        for index in group {
            let shrunk = values[index].complex() / unit * (maxnorm / (root + 1e-7 / unit));
            elements[index] = match root * unit {
                // So near the limit, rounding decides whether the slice is scaled.
                norm if !root.is_finite() || (norm - maxnorm).abs() < relative * maxnorm => Want::Open,
                norm if norm > maxnorm => Want::near(shrunk, relative * size(shrunk) + 2.0 * format.ulp(0.0)),
                _ => Want::Exact(values[index]),
            };
        }
    }
    let options = vec![("p", Arg::scalar(p)), ("dim", draw.dim(dim, rank)), ("maxnorm", Arg::scalar(maxnorm))];
    let along = Along { shape: shape.clone(), dims, kind: case::Kind::Rowwise };
    draw.case(form, vec![Arg::Tensor(x)], options, vec![Expected { dtype, shape, elements }]).along(along)
}
