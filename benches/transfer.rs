//! Large transfers between ordinary host memory and a GPU, as a share of the speed of a copy from or to pinned
//! memory in the same run.
//!
//! ```text
//! cargo bench --bench transfer
//! ```

use std::time::Instant;

use anyhow::Result;
use cudarc::driver::CudaContext;
use polyop::prelude::*;

const MEBIBYTES: [usize; 3] = [16, 128, 1024];
const RUNS: usize = 9;

/// In GB/s, the median of some runs after a first. `transfer` must wait for its end.
fn speed(bytes: usize, mut transfer: impl FnMut() -> Result<()>) -> Result<f64> {
    transfer()?;
    let mut seconds = Vec::new();
    for _ in 0..RUNS {
        let start = Instant::now();
        transfer()?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok(bytes as f64 / seconds[RUNS / 2] / 1e9)
}

/// The speeds to and from the GPU with pinned memory, which are those of the bus.
fn pinned_speeds(bytes: usize) -> Result<(f64, f64)> {
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    // SAFETY: it is written before it is read. Without flags it is not write-combined.
    let mut pinned = unsafe { context.alloc_pinned_with_flags::<u8>(bytes, 0)? };
    let mut memory = stream.alloc_zeros::<u8>(bytes)?;
    let down = speed(bytes, || Ok(stream.memcpy_dtoh(&memory, &mut pinned).and_then(|()| stream.synchronize())?))?;
    let up = speed(bytes, || Ok(stream.memcpy_htod(&pinned, &mut memory).and_then(|()| stream.synchronize())?))?;
    Ok((up, down))
}

fn main() -> Result<()> {
    let (cpu, gpu) = match "cuda".parse::<Device>() {
        Ok(gpu) => (Device::cpu(), gpu),
        Err(error) => {
            println!("skipped: {error}");
            return Ok(());
        }
    };
    println!("{}\n{}\n", gpu.description(), cpu.description());
    println!("{:>5}  {:<16}{:>8}{:>8}{:>7}", "MiB", "call", "GB/s", "pinned", "ratio");
    for mebibytes in MEBIBYTES {
        let bytes = mebibytes << 20;
        let (up, down) = pinned_speeds(bytes)?;
        let row = |call: &str, pinned: f64, transfer: &mut dyn FnMut() -> polyop::Result<()>| -> Result<()> {
            let ours = speed(bytes, || Ok(transfer().and_then(|()| gpu.synchronize())?))?;
            println!("{mebibytes:>5}  {call:<16}{ours:>8.1}{pinned:>8.1}{:>7.2}", ours / pinned);
            Ok(())
        };
        let mut on_host = Tensor::from_vec(vec![1_u8; bytes], [bytes])?;
        let mut on_gpu = on_host.to(&gpu)?;
        row("upload, to", up, &mut || on_host.to(&gpu).map(drop))?;
        row("upload, copy_", up, &mut || on_gpu.copy_(&on_host))?;
        row("download, to", down, &mut || on_gpu.to(&cpu).map(drop))?;
        row("download, copy_", down, &mut || on_host.copy_(&on_gpu))?;
    }
    Ok(())
}
