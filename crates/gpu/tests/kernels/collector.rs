//! A device whose memory is made-up addresses, and whose launches are only collected.

use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::Mutex;

use polyop_core::kernel::{Backend, Claim, Driver, register_backend};
use polyop_core::{DType, Device, Error, Result};
use polyop_gpu::ir::{Instruction, Kernel};
use polyop_gpu::{Key, Launch, Limits, Queue};

/// Those of a recent NVIDIA GPU, and the least that Vulkan promises.
pub const MOST: Limits = Limits {
    threads: 256,
    subgroup: 32,
    shared_bytes: 48 << 10,
    modest_shared_bytes: 36 << 10,
    param_words: 8190,
    packs_bf16: false,
    has_long_atomics: true,
    has_f64: true,
    flushing: [polyop_gpu::Flushing { add: false, mul: false, mul_add: false }; 2],
    emulates: [false; 2],
};
pub const LEAST: Limits = Limits {
    threads: 128,
    subgroup: 4,
    shared_bytes: 16 << 10,
    modest_shared_bytes: 14_000,
    param_words: 1024,
    has_long_atomics: false,
    has_f64: false,
    ..MOST
};

pub struct Collector {
    limits: Limits,
    pub kernels: Mutex<HashMap<Key, Kernel>>,
    /// The kernel and the blocks of each.
    pub launches: Mutex<Vec<(Key, u32)>>,
}

// SAFETY: nothing is ever read or written, so addresses need not be distinct.
unsafe impl Driver for Collector {
    fn description(&self) -> String {
        "collects kernels".into()
    }
    fn supports(&self, dtype: DType) -> bool {
        self.limits.supports(dtype)
    }
    fn allocate(&self, _: usize) -> Result<NonNull<u8>> {
        Ok(NonNull::without_provenance(256.try_into().unwrap()))
    }
    unsafe fn free(&self, _: NonNull<u8>, _: usize) {}
    unsafe fn upload(&self, _: &[u8], _: *mut u8) -> Result<()> {
        unreachable!("the tests move no data")
    }
    /// Only counts are read, and each is 1.
    unsafe fn download(&self, _: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        assert_eq!(bytes, 8);
        // SAFETY: there is room for that many bytes.
        unsafe { to.cast::<i64>().write_unaligned(1) };
        Ok(())
    }
}

impl Queue for Collector {
    fn limits(&self) -> &Limits {
        &self.limits
    }
    fn number_call(&self) -> u16 {
        0
    }
    /// Checks that the launch is within the limits.
    fn launch(&self, mut launch: Launch<'_>) -> Result<()> {
        let mut kernels = self.kernels.lock().unwrap();
        let kernel = kernels.entry(launch.key.clone()).or_insert_with(launch.generate);
        let shared: usize = kernel.function.shared.iter().map(|array| array.len * array.cell_bytes()).sum();
        assert!(launch.blocks > 0 && shared <= self.limits.shared_bytes && kernel.threads <= self.limits.threads);
        assert!(launch.params(0, 0).len() == kernel.param_words && kernel.param_words <= self.limits.param_words);
        self.launches.lock().unwrap().push((launch.key.clone(), launch.blocks));
        Ok(())
    }
}

pub fn collector(device: &Device) -> &Collector {
    device.driver().unwrap()
}

register_backend!(
    Backend::new("collector", || Ok(0), |_| unreachable!("it has no numbered devices")).with_claims(Claim::ALL)
);
register_backend!(Backend::new("cpu", || Ok(1), |_| Ok(Box::new(new(MOST)))));
polyop_gpu::register_kernels!("collector", |device| Ok::<_, Error>(collector(device)));

fn new(limits: Limits) -> Collector {
    Collector { limits, kernels: Mutex::default(), launches: Mutex::default() }
}

pub fn device(limits: Limits) -> Device {
    Device::from_driver("collector", 0, new(limits)).unwrap()
}

/// How many instructions in a block, and in those within it, are of a kind.
pub fn count(block: &[Instruction], is_counted: &impl Fn(&Instruction) -> bool) -> usize {
    let within = |instruction: &Instruction| match instruction {
        Instruction::When { body, .. } => count(body, is_counted),
        Instruction::Repeat { test, body, .. } => count(test, is_counted) + count(body, is_counted),
        _ => is_counted(instruction).into(),
    };
    block.iter().map(within).sum()
}
