//! One stream's device memory.
//!
//! A freed block is reused at once, without waiting: all work on it is in the same stream, so later work
//! comes after it. A CUDA graph breaks that order when it is replayed, so blocks that a capture allocated
//! or freed are set aside for good.

use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use polyop_core::__private::Pool;
use polyop_core::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;

use super::{Stream, call, query, sys};

pub(super) struct Memory {
    pub pool: Pool,
    /// The size of each block that a graph may use.
    captured: Mutex<FxHashMap<usize, usize>>,
}

impl Memory {
    /// By default a quarter of the GPU's memory may be cached.
    pub fn new(total: usize) -> Self {
        Self { pool: Pool::new(total / 4), captured: Mutex::default() }
    }

    fn captured(&self) -> MutexGuard<'_, FxHashMap<usize, usize>> {
        self.captured.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs driver calls that a capture would forbid although they do not touch its stream.
pub(super) fn outside_capture<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut mode = sys::STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: it only swaps a setting of this thread.
    let mut swap = || unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut mode)) };
    swap()?;
    let result = body();
    swap().and(result)
}

impl Stream {
    fn create_block(&self, bytes: usize) -> Result<NonNull<u8>> {
        let _current = self.gpu.enter()?;
        // SAFETY: the context is current.
        let address =
            outside_capture(|| unsafe { query!(cuMemAlloc_v2(bytes)) }).map_err(|error| match error.kind() {
                ErrorKind::OutOfMemory => {
                    Error::new(ErrorKind::OutOfMemory, format!("the GPU has no room for {bytes} bytes"))
                }
                _ => error,
            })?;
        Ok(NonNull::new(std::ptr::without_provenance_mut(address as usize)).expect("the driver gives no null address"))
    }

    /// Returns a block to the driver once the stream has finished with it. An error would be one that has
    /// broken the context, and the next synchronisation reports that.
    pub(super) fn release_block(&self, block: NonNull<u8>, _bytes: usize) {
        let Ok(_current) = self.gpu.enter() else { return };
        // SAFETY: the block came from `create_block`, and its last use is waited for, or precedes the capture.
        let _ = outside_capture(|| unsafe {
            if !self.captures() {
                call!(cuStreamSynchronize(self.handle()))?;
            }
            call!(cuMemFree_v2(block.addr().get() as u64))
        });
    }

    pub(super) fn allocate_block(&self, bytes: usize) -> Result<NonNull<u8>> {
        let block = self.memory.pool.take(
            bytes,
            |bytes| self.create_block(bytes),
            |block, bytes| self.release_block(block, bytes),
        )?;
        if self.captures() {
            self.memory.captured().insert(block.addr().get(), bytes);
        }
        Ok(block)
    }

    pub(super) fn free_block(&self, block: NonNull<u8>, bytes: usize) {
        if self.is_adopted {
            let mut captured = self.memory.captured();
            if self.captures() || captured.contains_key(&block.addr().get()) {
                captured.insert(block.addr().get(), bytes);
                return;
            }
        }
        self.memory.pool.give(block, bytes, |block, bytes| self.release_block(block, bytes));
    }

    /// Returns all memory, when no tensor is left.
    pub(super) fn release_all(&self) {
        for (address, bytes) in self.memory.captured().drain() {
            NonNull::new(std::ptr::without_provenance_mut(address))
                .into_iter()
                .for_each(|block| self.release_block(block, bytes));
        }
        self.memory.pool.clear(|block, bytes| self.release_block(block, bytes));
    }
}
