//! Each thread's buffers, kept between calls so that a call allocates nothing.

use std::cell::Cell;
use std::marker::PhantomData;

use polyop_core::DType;

use super::{Content, Grid, Rect};

#[derive(Clone)]
#[repr(align(64))]
struct Line(#[allow(dead_code, reason = "reached through pointers")] Cell<[u8; 64]>);

thread_local! {
    static KEPT: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
}

/// Memory that is aligned to a cache line, and goes back to its thread when dropped.
pub(crate) struct Scratch(Vec<Line>);

impl Scratch {
    /// At least that many bytes, which hold whatever they held last.
    pub fn new(bytes: usize) -> Self {
        let (lines, count) = (KEPT.try_with(Cell::take).unwrap_or_default(), bytes.div_ceil(size_of::<Line>()));
        Self(if lines.len() < count { vec![Line([0; _].into()); count] } else { lines })
    }

    /// All of it, as one row of bytes.
    #[inline]
    pub fn bytes(&self) -> Rect<'_> {
        let bytes = size_of_val(&self.0[..]);
        let grid = Grid::dense(self.0.as_ptr().cast_mut().cast(), DType::U8, bytes);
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
