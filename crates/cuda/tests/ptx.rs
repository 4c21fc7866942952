//! Generates every kind of kernel without a GPU. With `PTXAS` set to NVIDIA's assembler, it assembles them all.
//!
//! Ops run on a device whose memory is made-up addresses, and whose launches only collect their source.

use std::collections::{BTreeSet, HashMap};
use std::process::Command;
use std::ptr::NonNull;
use std::sync::Mutex;

use polyop_core::kernel::{self, Backend, Driver, register_backend, register_kernel};
use polyop_core::table::{self, Argument, Form};
use polyop_core::{DType, Device, Generator, Result, Tensor, TensorView, ops};
use polyop_cuda::__private::Features;
use polyop_gpu::ir::Kernel;
use polyop_gpu::{Key, Limits, Queue, gather, pointwise, reduction};
use rayon::prelude::*;

struct Collector {
    features: Features,
    sources: Mutex<HashMap<Key, String>>,
    launches: Mutex<usize>,
}

// SAFETY: nothing is ever read or written, so addresses need not be distinct.
unsafe impl Driver for Collector {
    fn description(&self) -> String {
        "collects PTX".into()
    }
    fn allocate(&self, _: usize) -> Result<NonNull<u8>> {
        Ok(NonNull::<u128>::dangling().cast())
    }
    unsafe fn free(&self, _: NonNull<u8>, _: usize) {}
    unsafe fn upload(&self, _: &[u8], _: *mut u8) -> Result<()> {
        unreachable!("the tests move no data")
    }
    unsafe fn download(&self, _: *const u8, _: *mut u8, _: usize) -> Result<()> {
        unreachable!("the tests move no data")
    }
}

impl Queue for Collector {
    fn limits(&self) -> Limits {
        self.features.limits()
    }
    fn number_call(&self) -> u16 {
        0
    }
    fn launch(&self, key: &Key, source: &dyn Fn() -> Kernel, blocks: u32, params: &mut [u32]) -> Result<()> {
        assert!(blocks > 0 && size_of_val(params) <= if self.features.large_params { 32_764 } else { 4096 });
        *self.launches.lock().unwrap() += 1;
        self.sources.lock().unwrap().entry(key.clone()).or_insert_with(|| self.features.print(&source()));
        Ok(())
    }
    fn with_scratch(&self, bytes: usize, body: &mut dyn FnMut(NonNull<u8>) -> Result<()>) -> Result<()> {
        body(self.allocate(bytes)?)
    }
}

fn collector(device: &Device) -> &Collector {
    device.driver().unwrap()
}

register_backend!(Backend::new("collector", || Ok(0), |_| unreachable!("it has no numbered devices")));
register_backend!(Backend::new("cpu", || Ok(1), |_| Ok(Box::new(new_collector(false)))));
register_kernel!(unsafe kernel::POINTWISE, "collector", |op, calls| pointwise(collector(calls[0].iter().device()), op, calls));
register_kernel!(unsafe kernel::REDUCTION, "collector", |op, calls| reduction(collector(calls[0].iter().device()), op, calls));
register_kernel!(unsafe kernel::GATHER, "collector", |iter| gather(collector(iter.device()), iter));
register_kernel!(unsafe kernel::CROSS, "collector", kernel::cross_by_components);

fn new_collector(is_new: bool) -> Collector {
    Collector {
        features: Features { ampere: is_new, large_params: is_new, overlaps: is_new },
        sources: Mutex::default(),
        launches: 0.into(),
    }
}

fn device(is_new: bool) -> Device {
    Device::from_driver("collector", 0, new_collector(is_new)).unwrap()
}

/// Each formula in each kind of dtype that it takes, at alternating widths.
fn every_op(device: &Device, dtypes: [DType; 4]) -> Result<()> {
    for op in table::ops().into_iter().filter(|op| op.forms().contains(&Form::Out)) {
        let signature = op.signature();
        let operands = signature.split(';').next().unwrap().matches(',').count() + 1;
        for dtype in dtypes.into_iter().filter(|dtype| op.dtypes().contains(dtype)) {
            let x = Tensor::zeros([700, 3], dtype, device)?;
            let options = match op.name() {
                "renorm" => vec![("p", 3.into()), ("dim", 0.into()), ("maxnorm", 1.into())],
                _ => Vec::new(),
            };
            table::call(op.name(), (0..operands).map(|_| Argument::from(x.view())).collect(), options)?;
        }
    }
    Ok(())
}

fn every_conversion(device: &Device) -> Result<()> {
    for (index, &from) in DType::ALL.iter().enumerate() {
        let x = Tensor::zeros([100], from, device)?;
        DType::ALL.iter().try_for_each(|&to| x.cast(to).map(drop))?;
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
        view.index_select(0, &Tensor::zeros([9], DType::I64, device)?)?;
    }
    x.narrow(0, 0, 0)?.sum(0)?;
    for len in [2, 200, 1000] {
        ops::foreach_add(vec![x.view(); len], 1).map(drop)?;
    }
    ops::foreach_add(vec![x.transpose(1, 2)?; 2], vec![&x; 2]).map(drop)
}

fn other_kernels(device: &Device) -> Result<()> {
    for dtype in [DType::BF16, DType::F64] {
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

#[test]
fn every_kind_of_kernel_is_generated_and_assembles() -> Result<()> {
    use DType::*;
    for (is_new, architecture, dtypes, layouts) in
        [(false, "sm_75", [Bool, U64, BF16, C128], &[F16, C128][..]), (true, "sm_90", [U8, I32, F64, C64], &[U8, F32])]
    {
        let device = device(is_new);
        every_op(&device, dtypes)?;
        every_conversion(&device)?;
        layouts.iter().try_for_each(|&dtype| every_layout(&device, dtype))?;
        other_kernels(&device)?;

        let sources = collector(&device).sources.lock().unwrap();
        let kinds: BTreeSet<_> =
            sources.keys().map(|key| key.entry().splitn(4, '_').last().unwrap().to_owned()).collect();
        let expected =
            ["fold", "fold_list", "linear", "linear_list", "merge", "merge_list", "short", "tiled", "tiled_list"];
        assert_eq!(Vec::from_iter(kinds), expected);
        let Some(ptxas) = std::env::var_os("PTXAS") else {
            eprintln!("skipped assembling {} kernels: PTXAS is not set", sources.len());
            continue;
        };
        let directory = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(architecture);
        std::fs::create_dir_all(&directory).unwrap();
        Vec::from_iter(sources.iter()).par_iter().enumerate().for_each(|(index, (key, source))| {
            let file = directory.join(format!("{}_{index}.ptx", key.entry()));
            std::fs::write(&file, source).unwrap();
            let output = Command::new(&ptxas)
                .args(["-O0", "-arch", architecture, "-o"])
                .arg(file.with_extension("cubin"))
                .arg(&file)
                .output()
                .unwrap();
            assert!(output.status.success(), "{}: {}", file.display(), String::from_utf8_lossy(&output.stderr));
        });
        println!("assembled {} kernels for {architecture}", sources.len());
    }
    Ok(())
}

#[test]
fn a_thousand_small_tensors_take_one_launch_and_an_odd_one_only_adds_its_own() -> Result<()> {
    let device = device(true);
    let mut list = (0..1000).map(|_| Tensor::zeros([32, 32], DType::F32, &device)).collect::<Result<Vec<_>>>()?;
    let other = list[0].zeros_like()?;
    let mut others = vec![other.view(); 1000];
    for expected in [1, 2] {
        *collector(&device).launches.lock().unwrap() = 0;
        ops::foreach_add_(&mut list, &others)?;
        assert_eq!(*collector(&device).launches.lock().unwrap(), expected);
        others[500] = other.transpose(0, 1)?;
    }
    Ok(())
}

#[test]
fn sizes_and_scalar_values_share_a_kernel() -> Result<()> {
    let device = device(true);
    for (len, exponent) in [(5, 2.0), (1000, 0.5), (77_777, -3.25)] {
        Tensor::zeros([len], DType::F32, &device)?.pow(exponent)?;
    }
    assert_eq!(collector(&device).sources.lock().unwrap().keys().filter(|key| key.op() == "pow").count(), 1);
    Ok(())
}
