//! Each thread's buffers, kept between calls so that a call allocates nothing.

use std::cell::Cell;
use std::marker::PhantomData;

use polyop_core::DType;

use super::{Content, Grid, Rect};

#[derive(Clone)]
#[repr(align(64))]
struct Line(#[allow(dead_code, reason = "reached through pointers")] [u8; 64]);

thread_local! {
    static KEPT: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
}

/// Memory that is aligned to a cache line, and goes back to its thread when dropped.
pub(crate) struct Scratch(Vec<Line>);

impl Scratch {
    #[inline]
    pub fn take() -> Self {
        Self(KEPT.try_with(Cell::take).unwrap_or_default())
    }

    /// One row of that many bytes, which hold whatever they held last.
    #[inline]
    pub fn bytes(&mut self, bytes: usize) -> Rect<'_> {
        if self.0.len() * size_of::<Line>() < bytes {
            self.0 = vec![Line([0; _]); bytes.div_ceil(size_of::<Line>())];
        }
        let grid = Grid::dense(self.0.as_mut_ptr().cast(), DType::U8, bytes);
        Rect { grid, size: (bytes, 1), content: Content::Writable, memory: PhantomData }
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        // While the thread is ending, the memory is simply freed.
        let _ = KEPT.try_with(|kept| kept.set(std::mem::take(&mut self.0)));
    }
}
