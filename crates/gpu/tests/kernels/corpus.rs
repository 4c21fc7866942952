//! Calls that need every kind of kernel.

use std::collections::BTreeSet;

use polyop_core::ops::Reduce;
use polyop_core::table::{self, Argument, Form};
use polyop_core::{Category, DType, Device, Generator, Result, Tensor, TensorView, ops};
use polyop_gpu::Limits;
use polyop_gpu::ir::Kernel;

use crate::collector::{collector, device};

/// The kernels of every op in `dtypes`, of every conversion, and of every layout in `layouts`.
pub fn kernels(limits: Limits, dtypes: [DType; 4], layouts: [DType; 2]) -> Result<Vec<Kernel>> {
    let device = device(limits);
    every_op(&device, dtypes)?;
    every_conversion(&device)?;
    layouts.iter().try_for_each(|&dtype| every_layout(&device, dtype))?;
    other_kernels(&device)?;
    dtypes.into_iter().chain(layouts).try_for_each(|dtype| indexing(&device, dtype))?;
    [dtypes[1], dtypes[3], layouts[0]].into_iter().try_for_each(|dtype| products(&device, dtype))?;

    let kernels: Vec<_> = collector(&device).kernels.lock().unwrap().drain().map(|(_, kernel)| kernel).collect();
    let kinds: BTreeSet<_> = kernels.iter().map(|kernel| kernel.name.splitn(4, '_').last().unwrap()).collect();
    let expected = "carry collect compact count dots fold fold_list held least linear linear_list merge merge_list move narrow \
                    order results rows runs scan segments short tiled tiled_list tiles words";
    assert_eq!(
        Vec::from_iter(kinds).join(" "),
        if limits.flushing[0].add { expected.replace(" held", "") } else { expected.into() }
    );
    Ok(kernels)
}

/// Each formula in each kind of dtype that it takes, at alternating widths.
fn every_op(device: &Device, dtypes: [DType; 4]) -> Result<()> {
    for op in table::ops().into_iter().filter(|op| op.forms().contains(&Form::Out)) {
        let signature = op.signature();
        let operands = signature.split(';').next().unwrap().matches(',').count() + 1;
        for dtype in dtypes.into_iter().filter(|dtype| op.dtypes().contains(dtype)) {
            let x = Tensor::zeros([700, 3], dtype, device)?;
            let options = match op.name() {
                "matmul" | "linear" => continue,
                "renorm" => vec![("p", 3.into()), ("dim", 0.into()), ("maxnorm", 1.into())],
                "layer_norm" | "rms_norm" => vec![("normalized_shape", Argument::List(vec![700.into(), 3.into()]))],
                // A reduction needs no dim, and a row-wise op or a scan does.
                _ if signature.contains("; dim") && !signature.contains("keepdim") && op.name() != "cross" => {
                    vec![("dim", 0.into())]
                }
                _ => Vec::new(),
            };
            table::call(op.name(), (0..operands).map(|_| Argument::from(x.view())).collect(), options)?;
        }
    }
    Ok(())
}

fn every_conversion(device: &Device) -> Result<()> {
    let dtypes = || DType::ALL.iter().filter(|&&dtype| device.supports(dtype));
    for (index, &from) in dtypes().enumerate() {
        let x = Tensor::zeros([100], from, device)?;
        dtypes().try_for_each(|&to| x.cast(to).map(drop))?;
        x.index_select(0, &Tensor::zeros([9], DType::ALL[1 + index % 8], device)?)?;
    }
    Ok(())
}

fn every_layout(device: &Device, dtype: DType) -> Result<()> {
    let x = Tensor::zeros([4, 512, 512], dtype, device)?;
    let long = Tensor::zeros([1 << 33], dtype, device)?;
    let views: [TensorView<'_>; 9] = [
        x.view(),
        x.transpose(1, 2)?,
        x.permute([2, 0, 1])?,
        x.narrow(2, 1, 501)?,
        x.slice(2, .., -2)?,
        x.select(1, 0)?.unsqueeze(2)?.expand([4, 512, 64])?,
        long.as_strided([3, 1 << 20], [1, 3], 1)?,
        long.as_strided([20, 20], [1, 20], 0)?,
        long.reshape_view([1 << 16, 1 << 17])?,
    ];
    for view in &views {
        view.contiguous()?.add_(view)?;
        view.sum(..)?;
        view.sum(0)?;
        ops::cumsum::with().exclusive(view.rank() == 2).call(view, 0)?;
        if dtype.category() >= Category::Float {
            view.renorm(2, 0, 1)?;
        }
        view.index_select(0, &Tensor::zeros([9], DType::I64, device)?)?;
    }
    x.narrow(0, 0, 0)?.sum(0)?;
    for shape in [[9, 10, 1], [2, 5, 1001], [9, 4096, 1]].into_iter().filter(|_| dtype.category() == Category::Float) {
        Tensor::zeros(shape, dtype, device)?.softmax(1)?;
    }
    for len in [2, 200, 1000] {
        ops::foreach_add(vec![x.view(); len], 1).map(drop)?;
    }
    ops::foreach_add(vec![x.transpose(1, 2)?; 2], vec![&x; 2]).map(drop)
}

fn other_kernels(device: &Device) -> Result<()> {
    for dtype in [DType::BF16, if device.supports(DType::F64) { DType::F64 } else { DType::F32 }] {
        let x = Tensor::zeros([1 << 20], dtype, device)?;
        ops::rand([1000], dtype, device, &mut Generator::new(0))?;
        ops::randn([1000], dtype, device, &mut Generator::new(0))?;
        [0.0, 1.0, 2.0, 3.0, f64::INFINITY].into_iter().try_for_each(|p| x.norm(p, ..).map(drop))?;
        ops::foreach_norm([&x, &x], 2)?;
        x.reshape_view([2, 1 << 19])?.var(1)?.div_floor(3)?;
        Tensor::arange(0, 9, 1, dtype, device)?;
    }
    Tensor::zeros([1 << 33], DType::I8, device)?.argmax(..)?.div_trunc(3).map(drop)
}

fn indexing(device: &Device, dtype: DType) -> Result<()> {
    let (x, generator) = (Tensor::zeros([3, 9000], dtype, device)?, &mut Generator::new(0));
    let index = ops::randint(0, 9, [9000], if dtype.size() < 8 { DType::I16 } else { DType::U64 }, device, generator)?;
    x.index_copy(1, &index, &x)?;
    x.narrow(1, 0, 9)?.index_add(1, &index, &x)?;
    x.select(0, 0)?.index_add(0, &index, &x.select(0, 1)?)?;
    x.t()?.contiguous()?.index_add(0, &index, &x.t()?)?;
    x.scatter_reduce(1, &index.narrow(0, 0, 100)?.unsqueeze(0)?, &x, Reduce::Prod, false)?;
    x.scatter(1, &index.unsqueeze(0)?, &x)?;
    x.scatter_add(1, &index.unsqueeze(0)?, 1)?;
    x.masked_select(&x.ne(0)?)?;
    x.nonzero()?;
    if dtype.category() != Category::Complex {
        x.sort(1, false)?;
        x.median(1)?;
        x.scatter_reduce(1, &index.unsqueeze(0)?, &x, Reduce::Amin, true)?;
        x.narrow(1, 0, 50)?.median(1)?;
        [false, true].into_iter().try_for_each(|replaces| x.multinomial(5, replaces, generator).map(drop))?;
        x.searchsorted(&x, true)?;
    }
    Ok(())
}

fn products(device: &Device, dtype: DType) -> Result<()> {
    for [rows, columns, terms] in [[4096, 4096, 64], [700, 701, 300], [8, 1 << 14, 1 << 24], [1, 768, 3072], [2, 2, 3]]
    {
        let [a, b] = [[rows, terms], [terms, columns]].map(|shape| Tensor::zeros(shape, dtype, device));
        let b = b?;
        a?.matmul(&if rows == 8 { b.reshape_view([columns, terms])?.t()? } else { b.view() })?;
    }
    Ok(())
}
