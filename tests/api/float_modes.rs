//! The caller's floating-point mode changes no result, and is left as it was.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::arch::asm;
use std::hint::black_box;

use polyop::Result;
use polyop::prelude::*;

use crate::common::{devices, tensor};

/// Flushing subnormals, rounding up, rounding toward zero, and on x86 trapping all but inexact results.
#[cfg(target_arch = "x86_64")]
const MODES: [u64; 4] = [0x9fc0, 0x5f80, 0x7f80, 0x1000];
#[cfg(target_arch = "aarch64")]
const MODES: [u64; 3] = [1 << 24 | 1 << 19, 1 << 22, 3 << 22];

/// Sets the thread's mode, and gives the last one without the flags that only record exceptions.
fn swap_mode(mode: u64) -> u64 {
    // SAFETY: the tests do no arithmetic of their own in another mode.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            let mut old = 0_u32;
            asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &(mode as u32));
            u64::from(old & !0x3f)
        }
        #[cfg(target_arch = "aarch64")]
        {
            let old;
            asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) mode);
            old
        }
    }
}

fn in_mode<R>(mode: u64, body: impl FnOnce() -> R) -> R {
    let usual = swap_mode(mode);
    let result = black_box(body)();
    assert_eq!(swap_mode(usual), mode);
    result
}

/// Ops with subnormals or rounding in their kernels, in their scalars, and in what the host works out for them.
fn results(small: &Tensor) -> Result<Vec<Tensor>> {
    let (device, few, generator) = (small.device(), small.narrow(0, 0, 5)?, &mut Generator::new(1));
    let mut drawn = Tensor::zeros([999], DType::BF16, device)?;
    drawn.uniform_(1e-39, 3e-39, generator)?;
    Ok(vec![
        small.square()?,
        small.square()?.cast(DType::F64)?.cast(DType::BF16)?,
        small.square()?.sum(..)?,
        few.add(0.1)?.exp()?,
        few.mul(0)?.add(black_box(f32::from_bits(3)))?,
        few.div(0)?.sub(f32::INFINITY)?.isnan()?,
        ops::foreach_mul([&few], 1.1e-20)?.remove(0),
        Tensor::full([3], 1e-40, DType::F32, device)?,
        Tensor::arange(0.0, 0.3, 0.1, DType::F32, device)?,
        ops::randn([999], DType::F32, device, generator)?,
        drawn,
    ])
}

fn bits(tensors: Vec<Tensor>) -> Vec<Vec<u64>> {
    let bits = |x: &Tensor| x.cast(DType::F64).unwrap().to_vec().unwrap().into_iter().map(f64::to_bits).collect();
    tensors.iter().map(bits).collect()
}

#[test]
fn ops_give_the_usual_bits_in_any_mode_of_the_caller_and_of_its_pool() -> Result<()> {
    for device in devices() {
        let small = tensor(&vec![1e-20_f32; 1 << 19], &device);
        let usual = bits(results(&small)?);
        assert_eq!(usual[0][0], f64::from(1e-20_f32 * 1e-20).to_bits());
        for mode in MODES {
            assert!(bits(in_mode(mode, || results(&small))?) == usual, "{mode:#x} on {device}");
            let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
            pool.broadcast(|_| swap_mode(mode));
            assert!(bits(pool.install(|| results(&small))?) == usual, "a pool in {mode:#x} on {device}");
            assert_eq!(pool.broadcast(|_| swap_mode(mode)), [mode; 3]);
        }
    }
    Ok(())
}

#[test]
fn the_mode_comes_back_after_an_error() {
    let x = tensor(&[1], &Device::cpu());
    assert!(in_mode(MODES[0], || x.remainder(0).is_err() && x.sum(5).is_err()));
}

#[test]
fn the_global_pool_does_not_inherit_the_mode_of_the_op_that_starts_it() {
    crate::common::in_own_process(&[], || {
        in_mode(MODES[0], || Tensor::ones([1 << 22], DType::F32, &Device::cpu())).unwrap();
        assert!(rayon::broadcast(|_| black_box(f32::MIN_POSITIVE) / 2.0 > 0.0).into_iter().all(|kept| kept));
    });
}
