//! Copies between the host and a GPU, and between streams.
//!
//! The driver copies ordinary host memory through pinned memory on one thread, which cannot keep up with the
//! bus. Large transfers here go through a ring of pinned buffers that Rayon's threads fill or drain.

use std::mem::MaybeUninit;
use std::sync::PoisonError;

use cudarc::driver::sys::{self, CUdeviceptr};
use polyop_core::Result;
use rayon::prelude::*;

use super::{Stream, call, query};

/// Smaller transfers are left to the driver.
const STAGED_FROM: usize = 4 << 20;
const BUFFER: usize = 8 << 20;
const BUFFERS: usize = 3;
/// What one thread copies at a time.
const PIECE: usize = 512 << 10;

/// Page-locked host memory, which every GPU reaches at the same address.
pub(super) struct Pinned(*mut u8);

impl Pinned {
    pub fn new(bytes: usize) -> Result<Self> {
        // SAFETY: the callers have made a context current.
        Ok(Self(
            unsafe { query!(cuMemHostAlloc(bytes, sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP)) }?
                .cast(),
        ))
    }

    pub fn start(&self) -> *mut u8 {
        self.0
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: its owners wait for their stream before they drop it.
        unsafe { sys::cuMemFreeHost(self.0.cast()) };
    }
}

pub(super) struct Event(pub sys::CUevent);

impl Event {
    /// An event in the current context.
    pub fn new() -> Result<Self> {
        // SAFETY: the callers have made a context current.
        unsafe { query!(cuEventCreate(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)) }.map(Self)
    }

    fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both are alive, and of one context.
        unsafe { call!(cuEventRecord(self.0, stream.handle())) }
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: it is alive.
        unsafe { call!(cuEventSynchronize(self.0)) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the driver keeps an event until what waits for it has passed.
        unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}

/// Buffers, each with the event after which the GPU is done with it.
pub(super) struct Staging(Vec<(Pinned, Event)>);

/// # Safety
/// Both are valid for `bytes`, and do not overlap.
unsafe fn copy_in_parallel(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: passed on to the caller.
    let (from, to) = unsafe {
        (
            std::slice::from_raw_parts(from.cast::<MaybeUninit<u8>>(), bytes),
            std::slice::from_raw_parts_mut(to.cast(), bytes),
        )
    };
    to.par_chunks_mut(PIECE).zip(from.par_chunks(PIECE)).for_each(|(to, from)| to.copy_from_slice(from));
}

impl Stream {
    /// Runs `body` with the buffers. They are taken out and not locked, because a thread that waits for Rayon may
    /// meanwhile run another transfer.
    fn with_staging(&self, body: impl FnOnce(&[(Pinned, Event)]) -> Result<()>) -> Result<()> {
        let slot = || self.staging.lock().unwrap_or_else(PoisonError::into_inner);
        let create =
            || (0..BUFFERS).map(|_| Ok((Pinned::new(BUFFER)?, Event::new()?))).collect::<Result<_>>().map(Staging);
        let kept = slot().take();
        let staging = kept.map_or_else(create, Ok)?;
        let result = body(&staging.0);
        let spare = slot().replace(staging);
        spare.iter().flat_map(|spare| &spare.0).try_for_each(|(_, event)| event.wait()).and(result)
    }

    pub(super) fn release_staging(&self) -> Result<()> {
        let staging = self.staging.lock().unwrap_or_else(PoisonError::into_inner).take();
        staging.iter().flat_map(|staging| &staging.0).try_for_each(|(_, event)| event.wait())
    }

    /// # Safety
    /// `to` is device memory for that many bytes.
    pub(super) unsafe fn copy_from_host(&self, from: &[u8], to: CUdeviceptr) -> Result<()> {
        self.check_not_capturing()?;
        let _current = self.gpu.enter()?;
        if from.len() < STAGED_FROM {
            // SAFETY: the caller's contract. The wait is for memory that the caller has pinned, which is read later.
            return unsafe {
                call!(cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), self.handle()))?;
                call!(cuStreamSynchronize(self.handle()))
            };
        }
        self.with_staging(|buffers| {
            for ((index, chunk), (buffer, event)) in from.chunks(BUFFER).enumerate().zip(buffers.iter().cycle()) {
                event.wait()?;
                // SAFETY: the GPU is done with the buffer, which holds a chunk.
                unsafe {
                    copy_in_parallel(chunk.as_ptr(), buffer.0, chunk.len());
                    call!(cuMemcpyHtoDAsync_v2(
                        to + (index * BUFFER) as u64,
                        buffer.0.cast(),
                        chunk.len(),
                        self.handle()
                    ))?;
                }
                event.record(self)?;
            }
            Ok(())
        })
    }

    /// The copy is complete once the stream has been waited for.
    ///
    /// # Safety
    /// `from` is device memory and `to` host memory, for that many bytes.
    pub(super) unsafe fn copy_to_host(&self, from: CUdeviceptr, to: *mut u8, bytes: usize) -> Result<()> {
        self.check_not_capturing()?;
        let _current = self.gpu.enter()?;
        if bytes < STAGED_FROM {
            // SAFETY: the caller's contract.
            return unsafe { call!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, self.handle())) };
        }
        self.with_staging(|buffers| {
            let chunks = bytes.div_ceil(BUFFER);
            let chunk = |index: usize| (&buffers[index % BUFFERS], index * BUFFER, BUFFER.min(bytes - index * BUFFER));
            for step in 0..chunks + BUFFERS - 1 {
                if step < chunks {
                    let ((buffer, event), start, len) = chunk(step);
                    // SAFETY: the buffer's last chunk has been drained.
                    unsafe { call!(cuMemcpyDtoHAsync_v2(buffer.0.cast(), from + start as u64, len, self.handle()))? };
                    event.record(self)?;
                }
                if let Some(arrived) = step.checked_sub(BUFFERS - 1) {
                    let ((buffer, event), start, len) = chunk(arrived);
                    event.wait()?;
                    // SAFETY: the chunk has arrived, and lies inside the caller's memory.
                    unsafe { copy_in_parallel(buffer.0, to.add(start), len) };
                }
            }
            Ok(())
        })
    }

    /// Makes this stream's later work wait for what `other` has been given so far.
    fn wait_for(&self, other: &Self) -> Result<()> {
        let event = other
            .gpu
            .enter()
            .and_then(|_current| Event::new().and_then(|event| event.record(other).map(|()| event)))?;
        let _current = self.gpu.enter()?;
        // SAFETY: both are alive.
        unsafe { call!(cuStreamWaitEvent(self.handle(), event.0, 0)) }
    }

    /// Copies after the source's earlier work, and before its later work, which may reuse the memory.
    ///
    /// # Safety
    /// `from` is memory of `source` and `to` of this device, for that many bytes.
    pub(super) unsafe fn copy_from_stream(
        &self,
        source: &Self,
        from: CUdeviceptr,
        to: CUdeviceptr,
        bytes: usize,
    ) -> Result<()> {
        self.check_not_capturing().and(source.check_not_capturing())?;
        self.wait_for(source)?;
        let _current = self.gpu.enter()?;
        // SAFETY: the caller's contract; addresses are unique across GPUs.
        unsafe { call!(cuMemcpyAsync(to, from, bytes, self.handle()))? };
        source.wait_for(self)
    }
}
