//! A global allocator that counts, so that a leak of one byte a call shows.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
/// An allocation fails if the live bytes would pass this.
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if live_bytes().saturating_add(layout.size()) > LIMIT.load(Ordering::Relaxed) {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's contract is the same.
        let block = unsafe { System.alloc(layout) };
        let bytes = if block.is_null() { 0 } else { layout.size() };
        PEAK.fetch_max(LIVE.fetch_add(bytes, Ordering::Relaxed) + bytes, Ordering::Relaxed);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The bytes that the process has allocated and not freed.
pub fn live_bytes() -> usize {
    LIVE.load(Ordering::Relaxed)
}

/// The most bytes beyond the present ones that are live while `body` runs.
pub fn peak_bytes(body: impl FnOnce()) -> usize {
    let before = live_bytes();
    PEAK.store(before, Ordering::Relaxed);
    body();
    PEAK.load(Ordering::Relaxed) - before
}

/// Runs `body` in a process that has room for only that many more bytes.
pub fn with_room<R>(bytes: usize, body: impl FnOnce() -> R) -> R {
    LIMIT.store(live_bytes() + bytes, Ordering::Relaxed);
    let result = body();
    LIMIT.store(usize::MAX, Ordering::Relaxed);
    result
}
