//! A naive scalar reference for each built-in op, and the cases that it is asked about.
//!
//! Nothing here calls a formula or polyop's conversions, so the references share no fault with them.

mod arrange;
mod closure;
mod complex;
mod cross;
mod discrete;
mod elementwise;
mod matmul;
mod movement;
mod ordering;
mod random;
mod reduction;
mod row_closure;
mod rowwise;
mod scalar;
mod scan;
mod scatter;
mod special;
mod statistics;

pub(crate) use closure::Closure;
use polyop::DType;
use polyop::table::Schema;
pub(crate) use row_closure::RowClosure;

use crate::case::Case;
use crate::draw::Draw;

pub(crate) trait Reference: Send + Sync {
    /// Whether it can answer for operands of `dtype`. Except for `bool`, the op must then take them.
    fn covers(&self, dtype: DType) -> bool;

    /// Why it cannot be the reference of an op, if so.
    fn misfit(&self, _schema: &Schema) -> Option<String> {
        None
    }

    fn case(&self, draw: &mut Draw) -> Case;
}

/// A reference that is two functions.
struct Plain(fn(DType) -> bool, fn(&mut Draw) -> Case);

impl Reference for Plain {
    fn covers(&self, dtype: DType) -> bool {
        self.0(dtype)
    }

    fn case(&self, draw: &mut Draw) -> Case {
        self.1(draw)
    }
}

pub(crate) fn builtin(name: &str) -> Option<Box<dyn Reference>> {
    let any = |_| true;
    let floats = |dtype: DType| dtype.category() == polyop::Category::Float;
    let real = |dtype: DType| dtype.category() != polyop::Category::Complex;
    let integers = |dtype: DType| dtype.category() == polyop::Category::Int;
    Some(Box::new(match name {
        "cross" => Plain(|dtype| dtype != DType::Bool, cross::case),
        "matmul" | "linear" => Plain(|dtype| dtype != DType::Bool, matmul::case),
        "cast" => Plain(any, movement::cast),
        "contiguous" => Plain(any, movement::contiguous),
        "cat" | "stack" => Plain(any, movement::join),
        "tril" | "triu" => Plain(any, arrange::triangle),
        "roll" => Plain(any, arrange::roll),
        "repeat" => Plain(any, arrange::repeat),
        "pad" => Plain(any, arrange::pad),
        "complex" => Plain(real, arrange::complex),
        "index_select" => Plain(any, movement::index_select),
        "gather" => Plain(any, movement::gather),
        "rand" | "randn" | "uniform" | "normal" => Plain(floats, random::case),
        "sort" | "argsort" | "topk" | "median" => Plain(real, ordering::ranked),
        "unique" | "unique_counts" | "unique_inverse" => Plain(real, ordering::unique),
        "searchsorted" => Plain(real, ordering::searchsorted),
        "nonzero" => Plain(any, ordering::nonzero),
        "masked_select" => Plain(any, ordering::masked_select),
        "scatter" | "scatter_add" | "scatter_reduce" | "index_add" | "index_copy" => Plain(any, scatter::case),
        "bincount" => Plain(integers, scatter::bincount),
        "randint" => Plain(integers, discrete::randint),
        "randperm" => Plain(|dtype| dtype == DType::I64, discrete::randperm),
        "bernoulli" => Plain(floats, discrete::bernoulli),
        "multinomial" => Plain(real, discrete::multinomial),
        "dist" => Plain(reduction::is_inexact, reduction::dist),
        "renorm" => Plain(reduction::is_inexact, reduction::renorm),
        "softmax" | "log_softmax" => Plain(floats, rowwise::softmax),
        "layer_norm" | "rms_norm" => Plain(floats, rowwise::normalize),
        "cumsum" => Plain(any, scan::case),
        "cumprod" | "cummax" | "cummin" | "logcumsumexp" => Plain(real, scan::case),
        _ => {
            let elementwise =
                scalar::find(name).or_else(|| special::find(name)).map(|op| Box::new(op) as Box<dyn Reference>);
            return elementwise.or_else(|| Some(Box::new(reduction::find(name)?)));
        }
    }))
}
