//! The time of a 16-element `add` through the typed API, and on CUDA its ratio to a bare launch.

use std::hint::black_box;
use std::time::Instant;

use polyop::Result;
use polyop::prelude::*;

/// Nanoseconds a call, for each of some calls: the median of batches that take turns, each waited for.
fn time<const N: usize>(device: &Device, mut calls: [&mut dyn FnMut() -> Result<()>; N]) -> Result<[f64; N]> {
    const BATCH: u32 = 5000;
    let mut times = [const { Vec::new() }; N];
    for _ in 0..21 {
        for (call, times) in calls.iter_mut().zip(&mut times) {
            let start = Instant::now();
            (0..BATCH).try_for_each(|_| call())?;
            device.synchronize()?;
            times.push(start.elapsed().as_secs_f64() * 1e9 / f64::from(BATCH));
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    }))
}

/// A launch of a kernel that does nothing, straight through the driver.
#[cfg(feature = "cuda")]
fn bare_launch(device: &Device) -> Result<Box<dyn FnMut() -> Result<()>>> {
    use std::ptr::null_mut;

    use cudarc::driver::sys;

    let Ok(stream) = polyop::cuda::stream(device) else { return Ok(Box::new(|| Ok(()))) };
    let source = c".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry nothing() { ret; }";
    let (mut module, mut function) = (null_mut(), null_mut());
    let check = |result: sys::CUresult| assert_eq!(result, sys::CUresult::CUDA_SUCCESS);
    // SAFETY: polyop has left the GPU's context current, and the kernel touches no memory.
    unsafe {
        check(sys::cuModuleLoadData(&mut module, source.as_ptr().cast()));
        check(sys::cuModuleGetFunction(&mut function, module, c"nothing".as_ptr()));
        Ok(Box::new(move || {
            check(sys::cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream.cast(), null_mut(), null_mut()));
            Ok(())
        }))
    }
}

#[cfg(not(feature = "cuda"))]
fn bare_launch(_: &Device) -> Result<Box<dyn FnMut() -> Result<()>>> {
    Ok(Box::new(|| Ok(())))
}

fn main() -> Result<()> {
    for device in Device::all() {
        let ones = || Tensor::ones([16], DType::F32, &device);
        let (a, b, mut x, mut out) = (ones()?, ones()?, ones()?, ones()?);
        let [new, in_place, into, bare] = time(
            &device,
            [
                &mut || black_box(&a).add(&b).map(|sum| drop(black_box(sum))),
                &mut || black_box(&mut x).add_(&b),
                &mut || ops::add_out(black_box(&a), &b, &mut out),
                &mut bare_launch(&device)?,
            ],
        )?;
        print!("{device}: add {new:.0} ns, add_ {in_place:.0} ns, add_out {into:.0} ns");
        if device.to_string().starts_with("cuda") {
            print!(", a bare launch {bare:.0} ns: add_out takes {:.2} times that", into / bare);
        }
        println!();
    }
    Ok(())
}
