//! The memory in which one stream's kernels report their faults.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use polyop_core::Result;
use polyop_gpu::Report;

use super::gpu::Gpu;
use super::memory::outside_capture;
use super::staging::Pinned;
use super::{call, query, sys};

pub(super) struct Faults {
    gpu: Arc<Gpu>,
    /// The device address of the [`Report`].
    pub report: u64,
    flag: Pinned,
}

impl Faults {
    pub fn new(gpu: Arc<Gpu>) -> Result<Self> {
        let _current = gpu.enter()?;
        // SAFETY: the context is current. The device's own stream may be in a capture, so the copy has another.
        outside_capture(|| unsafe {
            let (flag, report) = (Pinned::new(4)?, query!(cuMemAlloc_v2(size_of::<Report>()))?);
            let (faults, stream) = (Self { gpu, report, flag }, query!(cuStreamCreate(sys::STREAM_NON_BLOCKING))?);
            faults.flag().store(0, Relaxed);
            faults.exchange(stream, null_mut()).and(call!(cuStreamDestroy_v2(stream))).map(|()| faults)
        })
    }

    fn flag(&self) -> &AtomicU32 {
        // SAFETY: the page-aligned memory lives as long as `self`, and the host reaches it only through here.
        unsafe { AtomicU32::from_ptr(self.flag.start().cast()) }
    }

    /// Empties the report, after copying it to `old` unless that is null.
    ///
    /// # Safety
    /// The context is current, and the stream is one of it that is not being captured.
    unsafe fn exchange(&self, stream: sys::CUstream, old: *mut Report) -> Result<()> {
        let (empty, bytes) = (Report::new(self.flag.start().addr() as u64), size_of::<Report>());
        // SAFETY: each copy is of one report, and is waited for.
        unsafe {
            if !old.is_null() {
                call!(cuMemcpyDtoHAsync_v2(old.cast(), self.report, bytes, stream))?;
            }
            call!(cuMemcpyHtoDAsync_v2(self.report, (&raw const empty).cast(), bytes, stream))?;
            call!(cuStreamSynchronize(stream))
        }
    }

    /// Gives the fault that the stream's finished kernels have reported, once.
    ///
    /// # Safety
    /// The stream is the one that they ran on, and is not being captured.
    #[inline]
    pub unsafe fn take(&self, stream: sys::CUstream) -> Result<()> {
        if self.flag().swap(0, Relaxed) == 0 {
            return Ok(());
        }
        let (_current, mut report) = (self.gpu.enter()?, Report::default());
        // SAFETY: passed on to the caller.
        outside_capture(|| unsafe { self.exchange(stream, &raw mut report) })?;
        self.gpu.kernels.error(&report).map_or(Ok(()), Err)
    }
}

impl Drop for Faults {
    fn drop(&mut self) {
        let Ok(_current) = self.gpu.enter() else { return };
        // SAFETY: its stream has been waited for.
        let _ = outside_capture(|| unsafe { call!(cuMemFree_v2(self.report)) });
    }
}
