//! The device's memory. Its addresses are only numbers, so every access is checked against its allocation.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use polyop::kernel::Driver;
use polyop::{Device, Error, ErrorKind, MemoryStats, Result};

/// Unused addresses between allocations, and their alignment.
const GAP: usize = 4096;

/// The lock stands for a queue: kernels, copies and frees take effect in the order in which they get it.
#[derive(Default)]
pub(crate) struct Memory(Mutex<Heap>);

#[derive(Default)]
pub(crate) struct Heap {
    blocks: BTreeMap<usize, Vec<u8>>,
    /// Addresses are never used twice, so a use after free finds nothing.
    end: usize,
    stats: MemoryStats,
}

impl Memory {
    pub fn of(device: &Device) -> Result<&Self> {
        device.driver().ok_or_else(|| Error::new(ErrorKind::DeviceMismatch, format!("{device} is no interpreter")))
    }

    pub fn lock(&self) -> MutexGuard<'_, Heap> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Heap {
    pub fn bytes(&mut self, address: usize, len: usize) -> Result<&mut [u8]> {
        let block = self.blocks.range_mut(..=address).next_back();
        block.and_then(|(start, block)| block.get_mut(address - start..)?.get_mut(..len)).ok_or_else(|| {
            Error::new(ErrorKind::Backend, format!("{len} bytes at {address:#x} are outside every allocation"))
        })
    }
}

// SAFETY: allocations get distinct addresses that are multiples of `GAP`, and all work is done under one lock
// before its call returns.
unsafe impl Driver for Memory {
    fn description(&self) -> String {
        "an interpreter of traced formulas".into()
    }

    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        let mut block = Vec::new();
        let no_room = |_| Error::new(ErrorKind::OutOfMemory, format!("the interpreter has no room for {bytes} bytes"));
        block.try_reserve_exact(bytes).map_err(no_room)?;
        // Not zeros, so that an element which no kernel wrote stands out, yet a valid `bool`.
        block.resize(bytes, 1);
        let heap = &mut *self.lock();
        let address = heap.end.next_multiple_of(GAP) + GAP;
        heap.end = address + bytes;
        heap.blocks.insert(address, block);
        heap.stats.in_use += bytes;
        heap.stats.peak = heap.stats.peak.max(heap.stats.in_use);
        Ok(NonNull::without_provenance(NonZero::new(address).expect("addresses start at `GAP`")))
    }

    unsafe fn free(&self, memory: NonNull<u8>, bytes: usize) {
        let mut heap = self.lock();
        heap.blocks.remove(&memory.addr().get());
        heap.stats.in_use -= bytes;
    }

    unsafe fn upload(&self, from: &[u8], to: *mut u8) -> Result<()> {
        self.lock().bytes(to.addr(), from.len())?.copy_from_slice(from);
        Ok(())
    }

    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        let mut heap = self.lock();
        let from = heap.bytes(from.addr(), bytes)?;
        // SAFETY: `to` is host memory for that many bytes, by the caller's contract, and is none of our blocks.
        unsafe { to.copy_from_nonoverlapping(from.as_ptr(), bytes) };
        Ok(())
    }

    fn memory_stats(&self) -> MemoryStats {
        self.lock().stats
    }
}
