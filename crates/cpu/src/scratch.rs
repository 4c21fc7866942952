//! Each thread's buffers, kept between calls so that a call allocates nothing.

use std::cell::Cell;
use std::mem::MaybeUninit;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[allow(dead_code, reason = "reached through pointers")] MaybeUninit<[u8; 64]>);

thread_local! {
    static KEPT: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
}

/// Uninitialised memory, aligned to a cache line, that goes back to its thread when dropped.
pub(crate) struct Scratch(Vec<Line>);

impl Scratch {
    #[inline]
    pub fn new(bytes: usize) -> Self {
        let mut lines = KEPT.try_with(Cell::take).unwrap_or_default();
        lines.reserve(bytes.div_ceil(size_of::<Line>()));
        Self(lines)
    }

    #[inline]
    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        // While the thread is ending, the memory is simply freed.
        let _ = KEPT.try_with(|kept| kept.set(std::mem::take(&mut self.0)));
    }
}
