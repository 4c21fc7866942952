//! Lets the CPU's kernels keep their lists in the memory that the device caches.

use std::alloc::Layout;
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};

use super::Device;

/// The CPU's driver as an allocator. `malloc` would give large lists back to the system after each call, and the next would
/// wait for their pages again.
#[derive(Clone, Copy, Debug)]
pub struct Cached;

// SAFETY: the CPU's driver gives host memory with 16-byte alignment, which is valid until it is freed.
unsafe impl Allocator for Cached {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        if layout.align() > 16 || !(1..=isize::MAX as usize / 2).contains(&layout.size()) {
            return Err(AllocError);
        }
        let block = Device::cpu().dyn_driver().allocate(layout.size()).map_err(|_| AllocError)?;
        Ok(NonNull::slice_from_raw_parts(block, layout.size()))
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: by the caller's contract, `allocate` gave the block for this size.
        unsafe { Device::cpu().dyn_driver().free(block, layout.size()) }
    }
}
