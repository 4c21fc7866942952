//! An elementwise op, with a scalar closure as its reference.

use std::sync::Arc;

use polyop::table::{self, Form, Schema};
use polyop::{Category, DType, Device, Tensor};

use super::Reference;
use super::elementwise::{Plan, kinds};
use crate::case::Case;
use crate::draw::{Draw, Values, pick};
use crate::format::Format;
use crate::value::Value;
use crate::want::Want;

type Function = dyn Fn(&[Option<Value>]) -> Option<f64> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Closure {
    probe: Probe,
    ulps: f64,
    function: Arc<Function>,
}

impl Closure {
    pub fn new<const N: usize, R: Into<Option<f64>>>(
        ulps: f64,
        function: impl Fn([f64; N]) -> R + Send + Sync + 'static,
    ) -> Self {
        const { assert!(N > 0, "an op has at least one operand") };
        let function =
            move |row: &[Option<Value>]| function(std::array::from_fn(|i| row[i].map_or(0.0, Value::real))).into();
        Self { probe: Probe { arity: N, has_dim: false }, ulps, function: Arc::new(function) }
    }
}

/// A closure says nothing about dtypes, so the op is asked, with empty operands.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub arity: usize,
    /// Whether the closure takes rows.
    pub has_dim: bool,
}

impl Probe {
    fn results(self, schema: &Schema, dtype: DType) -> polyop::Result<Vec<Tensor>> {
        let empty = Tensor::zeros([0], dtype, &Device::cpu())?;
        let name = format!("{}::{}", schema.module(), schema.spelling(Form::New));
        let operands = (0..self.arity).map(|_| empty.view().into()).collect();
        table::call(&name, operands, self.has_dim.then(|| ("dim", 0.into())).into_iter().collect())
    }

    /// The dtype of the result, for operands of `dtype`.
    pub fn result(self, schema: &Schema, dtype: DType) -> DType {
        self.results(schema, dtype).map_or(dtype, |results| results[0].dtype())
    }

    pub fn misfit(self, schema: &Schema) -> Option<String> {
        let dtype = schema.dtypes().into_iter().rfind(|dtype| dtype.category() != Category::Complex)?;
        let cause = match self.results(schema, dtype) {
            Ok(results) if results.len() > 1 => format!("it has {} results", results.len()),
            Ok(results) if results.iter().any(|result| result.rank() == 1) => return None,
            Ok(_) => "it does not give each element a result".into(),
            Err(_) if !self.has_dim && Self { has_dim: true, ..self }.misfit(schema).is_none() => {
                "it works on rows, so use `check_row_op` or `Suite::row_reference`".into()
            }
            Err(error) => error.to_string(),
        };
        Some(format!(
            "a closure of {} operands and one result does not suit {}: {cause}",
            self.arity,
            schema.signature()
        ))
    }
}

impl Reference for Closure {
    fn covers(&self, dtype: DType) -> bool {
        dtype.category() != Category::Complex
    }

    fn misfit(&self, schema: &Schema) -> Option<String> {
        self.probe.misfit(schema)
    }

    fn case(&self, draw: &mut Draw) -> Case {
        let (form, rank, dtype) = (draw.form(), draw.rank(), draw.dtype);
        let (kinds, common) = kinds(draw, self.probe.arity, 0, rank, dtype);
        let result = self.probe.result(draw.schema, dtype);
        // A formula promises nothing where its steps overflow, so the values are moderate or not finite.
        let values = pick(&mut draw.data, &[Values::Ordinary, Values::Positive, Values::Few, Values::Spiked(4)]);
        // Ordinary integers are not moderate as floats.
        let values = if result.category() > dtype.category() { Values::Few } else { values };
        let value =
            |_, own: DType, rng: &mut fastrand::Rng| values.one(if own == DType::F64 { dtype } else { own }, rng);
        let want = |row: &[Option<Value>]| {
            Some(match (self.function)(row) {
                Some(x) if result.category() >= Category::Float => {
                    let format = Format::of(result.compute());
                    Want::near(x, self.ulps * format.ulp(x))
                }
                Some(x) if x.abs() < 9e15 => Want::Exact(Value::Int(x as i128)),
                _ => Want::Open,
            })
        };
        Plan { form, rank, kinds, common, result, options: Vec::new() }.case(draw, &value, &want)
    }
}
