//! Copies between the host and a GPU, and between streams.
//!
//! The driver copies ordinary host memory through pinned memory on one thread, which cannot keep up with the
//! bus. Large transfers here are shared among Rayon's threads, each with two pieces under way.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{MutexGuard, OnceLock, PoisonError};

use polyop_core::__private::pool_threads;
use polyop_core::Result;

use super::helpers::with_helpers;
use super::memory::outside_capture;
use super::staging::{Event, PIECE, Pipeline};
use super::sys::{self, CUdeviceptr};
use super::{Stream, call, staging_copy};

/// Smaller transfers are left to the driver.
const STAGED_FROM: usize = 4 << 20;
/// Small pieces cost the bus more each, so they are used only where it would otherwise stand idle.
const LEAST_PIECE: usize = 256 << 10;
/// Threads that copy at once. One moves a tenth to a fifth of what the bus does.
const PIPELINES: usize = 12;

/// The next piece of a transfer that no thread has taken.
type NextPiece<'a> = &'a (dyn Fn() -> Option<Range<usize>> + Sync);

impl Stream {
    fn idle_pipelines(&self) -> MutexGuard<'_, Vec<Pipeline>> {
        self.staging.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` on several threads until `bytes` are taken. `wanted` sizes the piece at an offset.
    fn in_pieces(
        &self,
        bytes: usize,
        wanted: impl Fn(usize) -> usize + Sync,
        work: impl Fn(&mut Pipeline, NextPiece<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let (taken, failure) = (AtomicUsize::new(0), OnceLock::new());
        let end = |start: usize| bytes.min(start + wanted(start).next_multiple_of(4096).clamp(LEAST_PIECE, PIECE));
        let next = || {
            let start = taken.fetch_update(Relaxed, Relaxed, |start| (start < bytes).then(|| end(start))).ok()?;
            Some(start..end(start))
        };
        let take_part = || {
            let (_current, idle) = (self.gpu.enter()?, self.idle_pipelines().pop());
            let mut pipeline = idle.map_or_else(Pipeline::new, Ok)?;
            let result = work(&mut pipeline, &next);
            let mut idle = self.idle_pipelines();
            if idle.len() < PIPELINES {
                idle.push(pipeline);
            }
            result
        };
        with_helpers(PIPELINES.min(pool_threads()) - 1, &|| {
            if let Err(error) = take_part() {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    pub(super) fn release_staging(&self) {
        let _idle = std::mem::take(&mut *self.idle_pipelines());
    }

    /// # Safety
    /// `to` is device memory for that many bytes.
    pub(super) unsafe fn copy_from_host(&self, from: &[u8], to: CUdeviceptr) -> Result<()> {
        self.check_not_capturing()?;
        let _current = self.gpu.enter()?;
        if from.len() < STAGED_FROM {
            // SAFETY: the caller's contract. The wait is for memory that the caller has pinned, which is read later.
            return outside_capture(|| unsafe {
                call!(cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), self.handle()))?;
                call!(cuStreamSynchronize(self.handle()))
            });
        }
        let work = |pipeline: &mut Pipeline, next: NextPiece<'_>| {
            while let Some(piece) = next() {
                let (from, to) = (&from[piece.clone()], to + piece.start as u64);
                // SAFETY: the room is free and holds the piece, which lies inside the caller's memory.
                pipeline.next(self, from.len(), |room| unsafe {
                    staging_copy::copy(from.as_ptr(), room, from.len());
                    call!(cuMemcpyHtoDAsync_v2(to, room.cast(), from.len(), self.handle()))
                })?;
            }
            Ok(())
        };
        // The bus waits for the first pieces to be filled, so they are small.
        self.in_pieces(from.len(), |start| start / 2, work)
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
            return outside_capture(|| unsafe { call!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, self.handle())) });
        }
        let to = AtomicPtr::new(to);
        let work = |pipeline: &mut Pipeline, next: NextPiece<'_>| {
            let request = |pipeline: &mut Pipeline, piece: Range<usize>| {
                // SAFETY: the room holds the piece, and what was there has been drained.
                let room = pipeline.next(self, piece.len(), |room| unsafe {
                    call!(cuMemcpyDtoHAsync_v2(room.cast(), from + piece.start as u64, piece.len(), self.handle()))
                });
                room.map(|room| (room, piece))
            };
            let mut requested = next().map(|piece| request(pipeline, piece)).transpose()?;
            while let Some((room, piece)) = requested {
                requested = next().map(|piece| request(pipeline, piece)).transpose()?;
                if requested.is_some() { pipeline.wait_for_earlier() } else { pipeline.wait() }?;
                // SAFETY: the piece has arrived, lies inside the caller's memory, and is this thread's alone.
                unsafe { staging_copy::copy(room, to.load(Relaxed).add(piece.start), piece.len()) };
            }
            Ok(())
        };
        // The last pieces are drained after the bus has finished, so they are small.
        self.in_pieces(bytes, |start| (bytes - start) / 8, work)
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
