//! One device's memory. A driver may allow only 4,096 allocations, so small blocks are ranges of large buffers.
//!
//! A freed block is reused at once, without waiting: all work on it is in one queue, so later work comes after it.

use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ash::vk;
use polyop_core::__private::Pool;
use polyop_core::{Error, ErrorKind, Result};

use super::context::{Buffer, Context, Residence};
use super::ranges::Ranges;

/// The size of a buffer that holds many blocks, each of at most half as much.
const SLAB: usize = 64 << 20;

pub(super) struct Memory {
    pub pool: Pool,
    /// The most bytes in one allocation.
    cap: usize,
    /// By their addresses.
    buffers: Mutex<BTreeMap<u64, (Buffer, Ranges)>>,
}

impl Memory {
    /// By default a quarter of the device's memory may be cached.
    pub fn new(total: usize, cap: usize) -> Self {
        Self { pool: Pool::new(total / 4), cap: cap.min(total), buffers: Mutex::default() }
    }

    fn buffers(&self) -> MutexGuard<'_, BTreeMap<u64, (Buffer, Ranges)>> {
        self.buffers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The buffer that holds an address of a live block, and the offset in it.
    pub fn locate(&self, address: *const u8) -> (vk::Buffer, u64) {
        let (address, buffers) = (address.addr() as u64, self.buffers());
        let (start, (buffer, _)) = buffers.range(..=address).next_back().expect("the block is one of this device's");
        (buffer.handle, address - start)
    }

    /// What a block of the pool takes up. A class of sizes may end beyond the cap.
    fn footprint(&self, bytes: usize) -> usize {
        bytes.next_multiple_of(256).min(self.cap)
    }

    /// `wait` waits for the queue, as in [`release`](Self::release).
    pub fn allocate(&self, context: &Arc<Context>, bytes: usize, wait: impl Fn() -> Result<()>) -> Result<NonNull<u8>> {
        let Self { pool, cap, .. } = self;
        if bytes > *cap {
            let message = format!("{bytes} bytes are more than this device's cap of {cap} for one allocation");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        pool.take(bytes, |bytes| self.create(context, bytes), |block, bytes| self.release(block, bytes, &wait))
    }

    fn create(&self, context: &Arc<Context>, bytes: usize) -> Result<NonNull<u8>> {
        let (bytes, mut buffers) = (self.footprint(bytes), self.buffers());
        let found = buffers.iter_mut().find_map(|(start, (_, ranges))| Some(start + ranges.take(bytes)? as u64));
        let create = || {
            let new = |len: usize| Buffer::new(context, len, Residence::Device).map(|buffer| (buffer, len));
            // The last of the GPU's memory may hold the block, though not a whole slab.
            let slab = (bytes <= SLAB / 2).then(|| new(SLAB).ok()).flatten();
            let (buffer, len) = slab.map_or_else(|| new(bytes), Ok).map_err(|error| match error.kind() {
                ErrorKind::OutOfMemory => {
                    Error::new(ErrorKind::OutOfMemory, format!("the GPU has no room for {bytes} bytes"))
                }
                _ => error,
            })?;
            let (address, mut ranges) = (buffer.address, Ranges::new(len));
            ranges.take(bytes);
            buffers.insert(address, (buffer, ranges));
            Ok(address)
        };
        let address = found.map_or_else(create, Ok::<_, Error>)?;
        Ok(NonNull::new(std::ptr::without_provenance_mut(address as usize)).expect("the driver gives no null address"))
    }

    /// Takes a block back from the pool. If that empties its buffer, the buffer goes once the queue has finished.
    pub fn release(&self, block: NonNull<u8>, bytes: usize, wait: impl Fn() -> Result<()>) {
        let (address, mut buffers) = (block.addr().get() as u64, self.buffers());
        let Some((&start, (_, ranges))) = buffers.range_mut(..=address).next_back() else { return };
        if ranges.give((address - start) as usize, self.footprint(bytes)) {
            let empty = buffers.remove(&start);
            drop(buffers);
            // If the wait fails, the queue runs nothing more. The next call reports that.
            let _ = wait();
            drop(empty);
        }
    }
}
