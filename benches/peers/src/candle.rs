//! The workloads that are one or two of candle's ops.

use std::hint::black_box;

use anyhow::{Result, bail, ensure};
use candle_core::{Device, Tensor};
use serde::Deserialize;

use crate::{Operand, Request, Work, number};

fn tensor(operand: &Operand) -> Result<Tensor> {
    let flat = Tensor::from_iter(operand.values(), &Device::Cpu)?.to_dtype(operand.dtype.parse()?)?;
    let flat = flat.narrow(0, operand.offset, operand.len - operand.offset)?;
    Ok(match (&operand.shape[..], &operand.strides[..]) {
        (&[rows, columns], &[1, step]) if step == rows => flat.reshape((columns, rows))?.t()?,
        (shape, _) => flat.reshape(shape)?,
    })
}

/// candle's fused kernel serves the last dim, and separate ops any other.
fn softmax(x: &Tensor, dim: usize) -> candle_core::Result<Tensor> {
    if dim + 1 == x.rank() { candle_nn::ops::softmax_last_dim(x) } else { candle_nn::ops::softmax(x, dim) }
}

pub fn work(request: Request) -> Result<Work> {
    ensure!(!request.options.contains_key("out") && !request.args.is_empty(), "not expressible");
    let tensors = request.args.iter().filter_map(|arg| Operand::deserialize(arg).ok());
    let tensors = tensors.map(|operand| tensor(&operand)).collect::<Result<Vec<_>>>()?;
    let scalars: Vec<_> = request.args.iter().filter_map(number).collect();
    let dims = request.dims().unwrap_or_else(|| (0..tensors.first().map_or(0, Tensor::rank)).collect());
    let p = request.options.get("p").and_then(number);
    macro_rules! timed {
        ($($tensor:ident),* => $call:expr) => {{
            $(let $tensor = $tensor.clone();)*
            Box::new(move || Ok(_ = black_box($call?)))
        }};
    }
    Ok(match (request.op.as_str(), &tensors[..], &scalars[..]) {
        ("abs", [x], []) => timed!(x => x.abs()),
        ("ceil", [x], []) => timed!(x => x.ceil()),
        ("floor", [x], []) => timed!(x => x.floor()),
        ("round", [x], []) => timed!(x => x.round()),
        ("sign", [x], []) => timed!(x => x.sign()),
        ("sqrt", [x], []) => timed!(x => x.sqrt()),
        ("exp", [x], []) => timed!(x => x.exp()),
        ("log", [x], []) => timed!(x => x.log()),
        ("sin", [x], []) => timed!(x => x.sin()),
        ("cos", [x], []) => timed!(x => x.cos()),
        ("tanh", [x], []) => timed!(x => x.tanh()),
        ("contiguous", [x], []) => timed!(x => x.contiguous()),
        ("pow", [x], [2.0]) => timed!(x => x.sqr()),
        ("pow", [x], &[y]) if request.args[0]["shape"].is_array() => timed!(x => x.powf(y)),
        ("clamp", [x], &[low, high]) => timed!(x => x.clamp(low, high)),
        ("add", [a, b], []) if a.dims() == b.dims() => timed!(a, b => a.add(&b)),
        ("add", [a, b], []) => timed!(a, b => a.broadcast_add(&b)),
        ("sub", [a, b], []) => timed!(a, b => a.broadcast_sub(&b)),
        ("mul", [a, b], []) => timed!(a, b => a.broadcast_mul(&b)),
        ("div", [a, b], []) => timed!(a, b => a.div(&b)),
        ("sum", [x], []) => timed!(x => x.sum(&dims[..])),
        ("mean", [x], []) => timed!(x => x.mean(&dims[..])),
        ("var", [x], []) => timed!(x => x.var(dims[0])),
        ("argmax", [x], []) => timed!(x => x.argmax(dims[0])),
        ("norm", [x], []) if p == Some(2.0) => timed!(x => x.sqr()?.sum(&dims[..])?.sqrt()),
        ("gelu", [x], []) => timed!(x => x.gelu_erf()),
        ("silu", [x], []) => timed!(x => x.silu()),
        ("softmax", [x], []) => timed!(x => softmax(&x, dims[0])),
        ("sort", [x], []) => timed!(x => x.sort_last_dim(true)),
        ("index_select", [x, index], []) => timed!(x, index => x.index_select(&index, dims[0])),
        ("gather", [x, index], []) => timed!(x, index => x.gather(&index, dims[0])),
        ("index_add_", [x, index, source], []) => timed!(x, index, source => x.index_add(&index, &source, dims[0])),
        ("scatter_add_", [x, index, source], []) => {
            timed!(x, index, source => x.scatter_add_set(&index, &source, dims[0]))
        }
        ("matmul", [a, b], []) => timed!(a, b => a.matmul(&b)),
        ("linear", [x, weight], []) => timed!(x, weight => x.matmul(&weight.t()?)),
        ("linear", [x, weight, bias], []) => timed!(x, weight, bias => x.matmul(&weight.t()?)?.broadcast_add(&bias)),
        _ => bail!("not expressible"),
    })
}
