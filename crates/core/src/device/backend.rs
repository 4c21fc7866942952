//! The contract between polyop and a kind of device.

use std::any::Any;
use std::ptr::NonNull;

use crate::{DType, Result};

/// A kind of device, such as `cuda`. [`register_backend!`](crate::register_backend) adds one.
#[derive(Debug)]
pub struct Backend {
    pub(crate) name: &'static str,
    pub(crate) count: fn() -> Result<usize>,
    pub(crate) open: fn(usize) -> Result<Box<dyn Driver>>,
    pub(crate) priority: i32,
    pub(crate) variants: fn() -> Result<Vec<&'static str>>,
    pub(crate) is_emulated: fn(usize) -> bool,
    claims: &'static [Claim],
}

/// Something that a backend may promise, beyond kernels for elementwise ops, reductions, `gather` and `cross`. The
/// conformance suite fails a backend only on what it claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Claim {
    /// Its sums follow the common [`order`](crate::kernel::order), so that every op gives the CPU's bits.
    CommonOrder,
    /// It has a kernel for [`SCAN`](crate::kernel::SCAN).
    Scans,
    /// Its elementwise kernel reads a [`Source::Lookup`](crate::kernel::Source::Lookup), which `searchsorted` needs.
    Lookups,
    /// It has a kernel for [`SORT`](crate::kernel::SORT).
    Sorts,
    /// It has a kernel for [`SCATTER`](crate::kernel::SCATTER).
    Scatters,
    /// It has a kernel for [`COMPACT`](crate::kernel::COMPACT).
    Compacts,
    /// It has a kernel for [`MATMUL`](crate::kernel::MATMUL).
    Products,
}

impl Claim {
    /// What polyop's own backends claim. The list grows, so another backend names its claims one by one.
    #[doc(hidden)]
    pub const ALL: &'static [Self] =
        &[Self::CommonOrder, Self::Scans, Self::Lookups, Self::Sorts, Self::Scatters, Self::Compacts, Self::Products];
}

inventory::collect!(Backend);

impl Backend {
    /// A backend with `count()` devices, or an error that says why there are none. `open` is called for an
    /// ordinal below that count, until it succeeds once.
    pub const fn new(
        name: &'static str,
        count: fn() -> Result<usize>,
        open: fn(usize) -> Result<Box<dyn Driver>>,
    ) -> Self {
        Self { name, count, open, priority: -1, variants: || Ok(Vec::new()), is_emulated: |_| false, claims: &[] }
    }

    /// Its rank for [`Device::best`](crate::Device::best). The CPU has 0, Vulkan 50 and CUDA 100; the default of -1
    /// is never chosen unasked.
    pub const fn with_priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Says of an ordinal whether that device only imitates a GPU in software. Such a device is slower than the CPU
    /// backend, so it is never chosen unasked.
    pub const fn with_emulated(self, is_emulated: fn(usize) -> bool) -> Self {
        Self { is_emulated, ..self }
    }

    /// The variants of kernels that this machine can run, best first, such as SIMD levels.
    pub const fn with_variants(self, variants: fn() -> Result<Vec<&'static str>>) -> Self {
        Self { variants, ..self }
    }

    /// What it promises beyond the kernels that every backend has.
    pub const fn with_claims(self, claims: &'static [Claim]) -> Self {
        Self { claims, ..self }
    }

    /// Whether it makes this promise.
    pub fn claims(&self, claim: Claim) -> bool {
        self.claims.contains(&claim)
    }

    /// Its name, which starts the names of its devices.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// How many devices it has, or why it has none. One of them may still fail to open.
    pub fn device_count(&self) -> Result<usize> {
        (self.count)()
    }

    /// The backends in this program, from the highest priority down.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        super::registry::entries().iter().map(|entry| entry.backend)
    }
}

/// Adds a [`Backend`] to the program.
#[macro_export]
macro_rules! register_backend {
    ($backend:expr) => {
        $crate::__private::inventory::submit!($backend);
    };
}

/// How much memory a device's tensors hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Bytes that tensors hold now.
    pub in_use: usize,
    /// The most that they have held.
    pub peak: usize,
    /// Freed bytes that are kept for reuse.
    pub cached: usize,
    /// The most that is kept for reuse.
    pub cache_limit: usize,
}

/// One open device: its memory and its queue of work.
///
/// # Safety
/// Allocations must be distinct and aligned to 16 bytes. Kernels, copies and frees must take effect in
/// the order in which they were called. Polyop offsets addresses but never dereferences them, unless the
/// backend is `cpu`.
pub unsafe trait Driver: Any + Send + Sync {
    /// The hardware, for people.
    fn description(&self) -> String;

    /// Whether ops take tensors of this dtype. If not, its kernels refuse them as
    /// [`Unsupported`](crate::ErrorKind::Unsupported).
    fn supports(&self, _dtype: DType) -> bool {
        true
    }

    /// Uninitialised memory of `bytes` bytes, which is more than 0.
    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>>;

    /// Frees an allocation once the work queued so far is done.
    ///
    /// # Safety
    /// `memory` came from `allocate(bytes)` and is not used again.
    unsafe fn free(&self, memory: NonNull<u8>, bytes: usize);

    /// Copies host memory to the device. It has been read when this returns.
    ///
    /// # Safety
    /// `to` is device memory for that many bytes.
    unsafe fn upload(&self, from: &[u8], to: *mut u8) -> Result<()>;

    /// Waits as [`synchronize`](Self::synchronize) does, then copies device memory to the host.
    ///
    /// # Safety
    /// `from` is device memory and `to` host memory, each for that many bytes.
    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()>;

    /// Copies from another device without passing through the host, or gives `false` if it cannot.
    ///
    /// # Safety
    /// `from` is memory of `source` and `to` of this device, each for that many bytes.
    unsafe fn copy_from(&self, _source: &dyn Driver, _from: *const u8, _to: *mut u8, _bytes: usize) -> Result<bool> {
        Ok(false)
    }

    /// Waits for queued work, and reports a fault that it met.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// Whether calls are being recorded for replay, as in a CUDA graph, and not run.
    fn is_capturing(&self) -> bool {
        false
    }

    /// How much memory is in use and cached.
    fn memory_stats(&self) -> MemoryStats {
        MemoryStats::default()
    }

    /// Caps the freed memory that is kept for reuse.
    fn set_cache_limit(&self, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Returns all cached memory to the system.
    fn release_cached_memory(&self) -> Result<()> {
        Ok(())
    }
}
