//! Copies between the host and a GPU, and between streams.
//!
//! The driver copies ordinary host memory through pinned memory on one thread, which cannot keep up with the
//! bus. Large transfers here are shared among Rayon's threads, each with two pinned buffers in turn.

use std::ops::Range;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use cudarc::driver::sys::{self, CUdeviceptr};
use polyop_core::Result;

use super::{Stream, call, query, staging_copy};

/// Smaller transfers are left to the driver.
const STAGED_FROM: usize = 4 << 20;
const BUFFER: usize = 2 << 20;
/// Small pieces cost the bus more each, so they are used only where it would otherwise stand idle.
const LEAST_PIECE: usize = 256 << 10;
/// Threads that copy at once. One moves a tenth to a fifth of what the bus does.
const PIPELINES: usize = 12;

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

/// A buffer, and the event after which the GPU is done with it.
type Buffer = (Pinned, Event);

pub(super) struct Staging(Vec<[Buffer; 2]>);

// SAFETY: each pipeline is used by one thread at a time, and the driver's handles may be used from any.
unsafe impl Sync for Pinned {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Staging {
    fn new() -> Result<Self> {
        let buffer = || Result::<Buffer>::Ok((Pinned::new(BUFFER)?, Event::new()?));
        (0..PIPELINES.min(rayon::current_num_threads()))
            .map(|_| Ok([buffer()?, buffer()?]))
            .collect::<Result<_>>()
            .map(Self)
    }

    fn wait(&self) -> Result<()> {
        self.0.iter().flatten().try_for_each(|(_, event)| event.wait())
    }
}

/// The next piece of a transfer that no thread has taken.
type NextPiece<'a> = &'a (dyn Fn() -> Option<Range<usize>> + Sync);

impl Stream {
    /// Runs `pipeline` on several threads until `bytes` are taken. `wanted` sizes the piece at an offset. The buffers
    /// are taken out and not locked, because a thread that waits for Rayon may meanwhile run another transfer.
    fn in_pieces(
        &self,
        bytes: usize,
        wanted: impl Fn(usize) -> usize + Sync,
        pipeline: impl Fn(&[Buffer; 2], NextPiece<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let slot = || self.staging.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = slot().take();
        let staging = kept.map_or_else(Staging::new, Ok)?;
        let taken = AtomicUsize::new(0);
        let end = |start: usize| bytes.min(start + wanted(start).next_multiple_of(4096).clamp(LEAST_PIECE, BUFFER));
        let next = || {
            let start = taken.fetch_update(Relaxed, Relaxed, |start| (start < bytes).then(|| end(start))).ok()?;
            Some(start..end(start))
        };
        let run = |buffers| self.gpu.enter().and_then(|_current| pipeline(buffers, &next));
        let mut results = vec![Ok(()); staging.0.len()];
        // The caller takes part, so the bus starts before Rayon's threads are awake.
        rayon::in_place_scope(|scope| {
            let mut pipelines = staging.0.iter().zip(&mut results);
            let own = pipelines.next();
            pipelines.for_each(|(buffers, result)| scope.spawn(move |_| *result = run(buffers)));
            own.into_iter().for_each(|(buffers, result)| *result = run(buffers));
        });
        let spare = slot().replace(staging);
        spare.iter().try_for_each(Staging::wait).and(results.into_iter().collect())
    }

    pub(super) fn release_staging(&self) -> Result<()> {
        self.staging.lock().unwrap_or_else(PoisonError::into_inner).take().iter().try_for_each(Staging::wait)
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
        // The bus waits for the first pieces to be filled, so they are small.
        self.in_pieces(
            from.len(),
            |start| start / 4,
            |buffers, next| {
                for (buffer, event) in buffers.iter().cycle() {
                    let Some(piece) = next() else { break };
                    event.wait()?;
                    // SAFETY: the GPU is done with the buffer, which is page-aligned and holds a piece.
                    unsafe {
                        staging_copy::fill(&from[piece.clone()], buffer.0);
                        call!(cuMemcpyHtoDAsync_v2(
                            to + piece.start as u64,
                            buffer.0.cast(),
                            piece.len(),
                            self.handle()
                        ))?;
                    }
                    event.record(self)?;
                }
                Ok(())
            },
        )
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
        let to = AtomicPtr::new(to);
        // The last pieces are drained after the bus has finished, so they are small.
        self.in_pieces(
            bytes,
            |start| (bytes - start) / 16,
            |buffers, next| {
                let mut in_flight: Option<(&Buffer, Range<usize>)> = None;
                for buffer in buffers.iter().cycle() {
                    let piece = next();
                    if let Some(piece) = &piece {
                        // SAFETY: the buffer's last piece has been drained.
                        unsafe {
                            call!(cuMemcpyDtoHAsync_v2(
                                buffer.0.0.cast(),
                                from + piece.start as u64,
                                piece.len(),
                                self.handle()
                            ))?
                        };
                        buffer.1.record(self)?;
                    }
                    if let Some(((arrived, event), piece)) =
                        std::mem::replace(&mut in_flight, piece.map(|piece| (buffer, piece)))
                    {
                        event.wait()?;
                        // SAFETY: the piece has arrived, lies inside the caller's memory, and is this thread's alone.
                        unsafe { to.load(Relaxed).add(piece.start).copy_from_nonoverlapping(arrived.0, piece.len()) };
                    }
                    if in_flight.is_none() {
                        break;
                    }
                }
                Ok(())
            },
        )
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
