//! The `f32` workloads in statically typed ndarray, with Rayon.

use std::hint::black_box;

use anyhow::{Context, Result, bail, ensure};
use ndarray::parallel::prelude::*;
use ndarray::{Array1, ArrayView2, Axis, ShapeBuilder, Zip};
use serde::Deserialize;

use crate::{Operand, Request, Work, number};

/// Below this, Rayon costs more than it gives.
const PARALLEL_FROM: usize = 1 << 15;

/// Every operand is a matrix, which keeps ndarray on its statically ranked paths. The storage is kept for good.
fn matrix(operand: &Operand) -> Result<ArrayView2<'static, f32>> {
    ensure!(operand.dtype == "f32", "not expressible");
    let storage = &Vec::leak(operand.values().map(|value| value as f32).collect())[operand.offset..];
    Ok(match (&operand.shape[..], &operand.strides[..]) {
        (&[len], &[step]) => ArrayView2::from_shape((1, len).strides((len * step, step)), storage)?,
        (&[rows, columns], &[down, across]) => ArrayView2::from_shape((rows, columns).strides((down, across)), storage)?,
        _ => bail!("not expressible"),
    })
}

fn timed<T>(mut call: impl FnMut() -> T + 'static) -> Result<Work> {
    Ok(Box::new(move || Ok(drop(black_box(call())))))
}

fn unary(x: ArrayView2<'static, f32>, f: impl Fn(f32) -> f32 + Copy + Send + Sync + 'static) -> Result<Work> {
    timed(move || Zip::from(x).par_map_collect(|&x| f(x)))
}

fn binary(a: ArrayView2<'static, f32>, b: ArrayView2<'static, f32>, f: impl Fn(f32, f32) -> f32 + Copy + Send + Sync + 'static) -> Result<Work> {
    let shape = (a.nrows().max(b.nrows()), a.ncols().max(b.ncols()));
    let widen = |x| Box::leak(Box::new(x) as Box<ArrayView2<'static, f32>>).broadcast(shape).context("no broadcast");
    let (a, b) = (widen(a)?, widen(b)?);
    if a.len() < PARALLEL_FROM {
        return timed(move || Zip::from(a).and(b).map_collect(|&a, &b| f(a, b)));
    }
    timed(move || Zip::from(a).and(b).par_map_collect(|&a, &b| f(a, b)))
}

pub fn work(request: Request) -> Result<Work> {
    ensure!(!request.options.contains_key("out") && request.args.first().is_some_and(|x| x["shape"].is_array()), "not expressible");
    let matrices = request.args.iter().filter_map(|arg| Operand::deserialize(arg).ok());
    let matrices = matrices.map(|operand| matrix(&operand)).collect::<Result<Vec<_>>>()?;
    let scalars: Vec<_> = request.args.iter().filter_map(number).map(|value| value as f32).collect();
    let (dims, p) = (request.dims().unwrap_or_default(), request.options.get("p").and_then(number));
    match (request.op.as_str(), &matrices[..], &scalars[..], &dims[..]) {
        ("abs", &[x], ..) => unary(x, f32::abs),
        ("ceil", &[x], ..) => unary(x, f32::ceil),
        ("floor", &[x], ..) => unary(x, f32::floor),
        ("round", &[x], ..) => unary(x, f32::round_ties_even),
        ("trunc", &[x], ..) => unary(x, f32::trunc),
        ("sqrt", &[x], ..) => unary(x, f32::sqrt),
        ("exp", &[x], ..) => unary(x, f32::exp),
        ("log", &[x], ..) => unary(x, f32::ln),
        ("sin", &[x], ..) => unary(x, f32::sin),
        ("cos", &[x], ..) => unary(x, f32::cos),
        ("tanh", &[x], ..) => unary(x, f32::tanh),
        ("sigmoid", &[x], ..) => unary(x, |x| 1.0 / (1.0 + (-x).exp())),
        ("pow", &[x], [2.0], _) => unary(x, |x| x * x),
        ("pow", &[x], &[y], _) => unary(x, move |x| x.powf(y)),
        ("clamp", &[x], &[low, high], _) => unary(x, move |x| x.clamp(low, high)),
        ("contiguous", &[x], ..) => timed(move || x.as_standard_layout().into_owned()),
        ("add", &[a, b], ..) => binary(a, b, |a, b| a + b),
        ("sub", &[a, b], ..) => binary(a, b, |a, b| a - b),
        ("mul", &[a, b], ..) => binary(a, b, |a, b| a * b),
        ("div", &[a, b], ..) => binary(a, b, |a, b| a / b),
        ("atan2", &[a, b], ..) => binary(a, b, f32::atan2),
        ("lerp", &[a, b], &[weight], _) => binary(a, b, move |a, b| a + weight * (b - a)),
        ("sum", &[x], ..) => timed(move || x.axis_chunks_iter(Axis(1), PARALLEL_FROM).into_par_iter().map(|part| part.sum()).sum::<f32>()),
        ("mean", &[x], _, [1]) => timed(move || Zip::from(x.rows()).par_map_collect(|row| row.sum() / row.len() as f32)),
        ("mean", &[x], _, [0]) => timed(move || -> Option<Array1<f32>> { x.mean_axis(Axis(0)) }),
        ("var", &[x], _, [1]) => timed(move || Zip::from(x.rows()).par_map_collect(|row| row.var(1.0))),
        ("var", &[x], _, [0]) => timed(move || x.var_axis(Axis(0), 1.0)),
        ("std", &[x], _, [1]) => timed(move || Zip::from(x.rows()).par_map_collect(|row| row.std(1.0))),
        ("norm", &[x], _, [1]) if p == Some(2.0) => timed(move || Zip::from(x.rows()).par_map_collect(|row| row.dot(&row).sqrt())),
        _ => bail!("not expressible"),
    }
}
