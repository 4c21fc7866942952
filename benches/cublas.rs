//! How much faster cuBLAS's tensor cores multiply two square matrices than `matmul` does.

use std::time::Instant;

use polyop::Result;
use polyop::interop::cublas::Cublas;
use polyop::prelude::*;

const SIDE: usize = 4096;

/// The seconds of a call, in the fastest of some batches.
fn time(device: &Device, mut call: impl FnMut() -> Result<Tensor>) -> Result<f64> {
    let mut batch = || {
        let start = Instant::now();
        (0..10).try_for_each(|_| call().map(drop))?;
        device.synchronize().map(|()| start.elapsed().as_secs_f64() / 10.0)
    };
    (0..5).try_fold(f64::INFINITY, |least, _| Ok(least.min(batch()?)))
}

fn main() -> Result<()> {
    let device: Device = "cuda".parse()?;
    let mut cublas = Cublas::new(&device)?;
    for dtype in [DType::BF16, DType::F16, DType::F32, DType::F64] {
        let x = ops::randn([SIDE, SIDE], dtype, &device, &mut Generator::new(0))?;
        let (ours, theirs) = (time(&device, || x.matmul(&x))?, time(&device, || cublas.matmul(&x, &x))?);
        println!("{dtype:4}  matmul {:7.0} us  cuBLAS {:7.0} us  ratio {:.1}", ours * 1e6, theirs * 1e6, ours / theirs);
    }
    Ok(())
}
