//! A CUDA device: one stream on one GPU.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use polyop_core::kernel::Driver;
use polyop_core::{Error, ErrorKind, MemoryStats, Result};
use polyop_gpu::{Launch, Limits, Queue};

use super::faults::Faults;
use super::gpu::Gpu;
use super::memory::{Memory, outside_capture};
use super::postponed::Postponed;
use super::staging::Pipeline;
use super::{query, sys};
use crate::KernelStats;

pub(crate) struct Stream {
    pub(super) gpu: Arc<Gpu>,
    handle: sys::CUstream,
    /// Whether the stream is the caller's.
    pub(super) is_adopted: bool,
    pub(super) memory: Memory,
    pub(super) staging: Mutex<Vec<Pipeline>>,
    pub(super) postponed: Postponed,
    faults: Faults,
    calls: AtomicU32,
    launched: AtomicU64,
    /// What keeps an adopted stream alive, if that is not left to the caller.
    pub owner: Option<Arc<dyn Any + Send + Sync>>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Stream {}
// SAFETY: as for `Send`.
unsafe impl Sync for Stream {}

impl Stream {
    /// Opens a GPU, with a stream that does not wait for the default one.
    pub fn create(ordinal: usize) -> Result<Self> {
        let gpu = Arc::new(Gpu::open(ordinal)?);
        let _current = gpu.enter()?;
        // SAFETY: the context is current.
        let handle = outside_capture(|| unsafe { query!(cuStreamCreate(sys::STREAM_NON_BLOCKING)) })?;
        Self::new(gpu, handle, false)
    }

    /// The caller's stream on the same GPU.
    pub fn sibling(&self, handle: sys::CUstream) -> Result<Self> {
        Self::new(Arc::clone(&self.gpu), handle, true)
    }

    fn new(gpu: Arc<Gpu>, handle: sys::CUstream, is_adopted: bool) -> Result<Self> {
        let (memory, faults) = (Memory::new(gpu.memory), Faults::new(Arc::clone(&gpu))?);
        Ok(Self {
            gpu,
            handle,
            is_adopted,
            memory,
            staging: Mutex::default(),
            postponed: Postponed::default(),
            faults,
            calls: 0.into(),
            launched: 0.into(),
            owner: None,
        })
    }

    pub fn handle(&self) -> sys::CUstream {
        self.handle
    }

    pub fn kernel_stats(&self) -> KernelStats {
        KernelStats { launched: self.launched.load(Relaxed), compiled: self.gpu.kernels.count() }
    }

    /// Whether the stream is being captured. Only an adopted one may be.
    pub(super) fn captures(&self) -> bool {
        // SAFETY: the stream outlives the device.
        self.is_adopted && unsafe { is_capturing(self.handle) }
    }

    /// Waiting would spoil a capture, so it is refused before the driver sees it.
    pub(super) fn check_not_capturing(&self) -> Result<()> {
        let message = "the stream is being captured, so nothing can wait for it or pass between it and the host";
        if self.captures() { Err(Error::new(ErrorKind::Argument, message)) } else { Ok(()) }
    }
}

/// # Safety
/// `stream` is alive, or is null for the default stream, which cannot be captured.
unsafe fn is_capturing(stream: sys::CUstream) -> bool {
    let mut status = sys::STREAM_CAPTURE_STATUS_NONE;
    if !stream.is_null() {
        // SAFETY: passed on to the caller.
        unsafe { sys::cuStreamIsCapturing(stream, &mut status) };
    }
    status != sys::STREAM_CAPTURE_STATUS_NONE
}

impl Drop for Stream {
    // Only adopted streams are dropped: the registry keeps the others.
    fn drop(&mut self) {
        if let Err(error) = self.synchronize() {
            tracing::warn!(%error, "dropping a device with an unreported error");
        }
        self.release_all();
    }
}

impl Queue for Stream {
    fn limits(&self) -> &Limits {
        &self.gpu.limits
    }

    fn number_call(&self) -> u16 {
        self.calls.fetch_add(1, Relaxed) as u16
    }

    fn launch(&self, mut launch: Launch<'_>) -> Result<()> {
        let current = self.gpu.enter()?;
        let ((kernel, tag), size) = (self.gpu.kernel(&current, &launch)?, [launch.blocks, launch.threads]);
        let params = launch.params(self.faults.report, tag);
        self.launched.fetch_add(1, Relaxed);
        // SAFETY: the kernel was generated for this GPU and these parameters, which describe validated operands.
        unsafe { kernel.launch(self.handle, size, params, self.gpu.features.overlaps && !self.captures()) }
    }
}

// SAFETY: the driver aligns blocks to 256 bytes, and all work and reuse of memory is ordered by the stream.
unsafe impl Driver for Stream {
    fn description(&self) -> String {
        self.gpu.description.clone()
    }

    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        self.allocate_block(bytes)
    }

    unsafe fn free(&self, memory: NonNull<u8>, bytes: usize) {
        self.free_block(memory, bytes);
    }

    unsafe fn upload(&self, from: &[u8], to: *mut u8) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.copy_from_host(from, to.addr() as u64) }
    }

    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.copy_to_host(from.addr() as u64, to, bytes)? };
        self.synchronize()
    }

    unsafe fn copy_from(&self, source: &dyn Driver, from: *const u8, to: *mut u8, bytes: usize) -> Result<bool> {
        let Some(source) = (source as &dyn Any).downcast_ref::<Self>() else { return Ok(false) };
        // SAFETY: passed on to the caller.
        unsafe { self.copy_from_stream(source, from.addr() as u64, to.addr() as u64, bytes) }.map(|()| true)
    }

    fn synchronize(&self) -> Result<()> {
        self.wait()?;
        // SAFETY: the wait has checked that the stream is not being captured.
        unsafe { self.faults.take(self.handle) }
    }

    fn is_capturing(&self) -> bool {
        self.captures()
    }

    fn memory_stats(&self) -> MemoryStats {
        self.memory.pool.stats()
    }

    fn set_cache_limit(&self, bytes: usize) -> Result<()> {
        self.memory.pool.set_limit(bytes, |block, bytes| self.release_block(block, bytes));
        Ok(())
    }

    fn release_cached_memory(&self) -> Result<()> {
        self.memory.pool.clear(|block, bytes| self.release_block(block, bytes));
        self.release_staging();
        Ok(())
    }
}
