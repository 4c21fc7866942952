//! The movers on unchecked grids, which is how the worker holds its memory. Each function's grids must be valid over
//! its size, and `scratch` must have [`scratch_bytes`] for that size.

#![allow(clippy::undocumented_unsafe_blocks, reason = "one reason, stated for the module")]

use polyop_core::DType;
use polyop_core::kernel::{IterOperand, Slot, Source};

use crate::buffer::{Content, Grid, Rect, Size};
use crate::transfer::{Movers, scratch_bytes};

/// A slot's values. `place` gives an operand's offset, column stride and row stride.
#[inline(always)]
pub(super) fn grid_of(slot: &Slot, operands: &[IterOperand], place: impl FnOnce(&[isize]) -> [isize; 3]) -> Grid {
    match &slot.source {
        Source::Operand(index) | Source::Position(index) => {
            let operand = &operands[usize::from(*index)];
            let ([offset, column, row], dtype) = (place(operand.strides()), operand.dtype());
            Grid { start: operand.data().wrapping_offset(offset * dtype.size() as isize), dtype, column, row }
        }
        Source::Scalar(bytes) => Grid { start: bytes.as_ptr().cast_mut(), dtype: slot.dtype, column: 0, row: 0 },
        _ => unreachable!("a reduction has no absent input"),
    }
}

#[derive(Clone, Copy)]
pub(super) struct Moves<'a>(pub &'a Movers);

impl Moves<'_> {
    #[inline]
    pub unsafe fn copy(self, from: Grid, to: Grid, size: Size) {
        unsafe { self.0.copy(Rect::new(from, size, Content::Readable), Rect::new(to, size, Content::Writable)) }
    }

    #[inline]
    pub unsafe fn pad(self, grid: Grid, filled: usize, size: Size) {
        self.0.pad(unsafe { Rect::new(grid, size, Content::Writable) }, filled);
    }

    /// Moves a slot's values to or from a buffer.
    #[inline]
    pub unsafe fn transfer(self, slot: &Slot, from: Grid, to: Grid, size: Size, scratch: *mut u8) {
        let content = if matches!(slot.source, Source::Position(_)) { Content::Positions } else { Content::Readable };
        let (scratch, bytes) = (Grid::dense(scratch, DType::U8, 0), (scratch_bytes(size.0 * size.1), 1));
        unsafe {
            let (to, scratch) = (Rect::new(to, size, Content::Writable), Rect::new(scratch, bytes, Content::Writable));
            self.0.transfer(Rect::new(from, size, content), slot.via, to, scratch);
        }
    }
}
