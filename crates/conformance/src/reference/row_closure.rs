//! A row-wise op or a scan, with a closure over whole rows as its reference.

use std::sync::Arc;

use polyop::table::{Form, Schema};
use polyop::{Category, DType};

use super::Reference;
use super::closure::Probe;
use super::reduction::members;
use super::rowwise::by_rows;
use crate::case::{Along, Arg, Case, Expected, Kind};
use crate::draw::{Draw, Layout, Values, pick};
use crate::format::Format;
use crate::value::Value;
use crate::want::Want;

type Function = dyn Fn(&[Vec<f64>]) -> Vec<f64> + Send + Sync;

#[derive(Clone)]
pub(crate) struct RowClosure {
    probe: Probe,
    ulps: f64,
    function: Arc<Function>,
}

impl RowClosure {
    pub fn new<const N: usize>(ulps: f64, function: impl Fn([&[f64]; N]) -> Vec<f64> + Send + Sync + 'static) -> Self {
        const { assert!(N > 0, "an op has at least one operand") };
        let function = move |rows: &[Vec<f64>]| function(std::array::from_fn(|operand| &rows[operand][..]));
        Self { probe: Probe { arity: N, has_dim: true }, ulps, function: Arc::new(function) }
    }

    /// A row's results. Sums may cancel, so the error is relative to the greatest of them.
    fn wants(&self, rows: &[Vec<f64>], result: DType) -> Vec<Want> {
        let (results, format) = ((self.function)(rows), Format::of(result.compute()));
        assert!(
            results.len() == rows[0].len(),
            "the closure gave {} results for a row of {}",
            results.len(),
            rows[0].len()
        );
        let greatest = results.iter().filter(|x| x.is_finite()).fold(0.0, |greatest: f64, x| greatest.max(x.abs()));
        let want = |x: f64| match result.category() {
            Category::Float if format.holds(greatest) => Want::near(x, self.ulps * format.ulp(greatest)),
            Category::Bool | Category::Int if greatest < 9e15 => Want::Exact(Value::Int(x as i128)),
            _ => Want::Open,
        };
        results.into_iter().map(want).collect()
    }
}

impl Reference for RowClosure {
    fn covers(&self, dtype: DType) -> bool {
        dtype.category() != Category::Complex
    }

    fn misfit(&self, schema: &Schema) -> Option<String> {
        self.probe.misfit(schema)
    }

    fn case(&self, draw: &mut Draw) -> Case {
        let (form, rank, dtype) = (draw.form(), draw.rank().max(1), draw.dtype);
        let (dim, result) = (draw.pattern.usize(..rank), self.probe.result(draw.schema, dtype));
        let form = if form == Form::InPlace && result.category() > dtype.category() { Form::New } else { form };
        let (shape, dims): (_, Vec<_>) = (draw.shape(rank), (0..rank).map(|other| other == dim).collect());
        let family = pick(&mut draw.data, &[Values::Ordinary, Values::Positive, Values::Few]);
        // Values lie from -1 to 1, so that a long product stays in range.
        let value = |rng: &mut fastrand::Rng| match dtype.category() {
            Category::Float => Value::Float(family.one(dtype, rng).real() / 4.0),
            _ => Value::Int(Values::Few.one(dtype, rng).int().signum()),
        };
        let operand = |index: usize| {
            let layout = Layout::choose(&mut draw.pattern, rank, index == 0 && form == Form::InPlace);
            draw.tensor(dtype, &shape, &layout, value)
        };
        let arrays: Vec<_> = (0..self.probe.arity).map(operand).collect();
        let values: Vec<_> = arrays.iter().map(|array| array.values()).collect();
        let elements = by_rows(&arrays[0], &dims, |_, group| {
            let row = |values: &Vec<Value>| members(values, group).into_iter().map(Value::real).collect();
            self.wants(&values.iter().map(row).collect::<Vec<_>>(), result)
        });
        let kind = if draw.schema.claims().contains(&polyop::kernel::Claim::Scans) {
            Kind::Scan { is_reverse: false }
        } else {
            Kind::Rowwise
        };
        let (operands, options) = (arrays.into_iter().map(Arg::Tensor).collect(), vec![("dim", draw.dim(dim, rank))]);
        let along = Along { shape: shape.clone(), dims, kind };
        draw.case(form, operands, options, vec![Expected { dtype: result, shape, elements }]).along(along)
    }
}
