//! Visiting a plan: row by row, or in pieces that 32-bit indices can address.

use std::ops::Range;

use smallvec::SmallVec;

use super::{IterOperand, TensorIterator};
use crate::layout::{Shape, reach};

/// A stretch of a [`TensorIterator`] along dimension 0.
#[derive(Debug)]
pub struct Row<'a> {
    operands: &'a [IterOperand],
    offsets: &'a [isize],
    len: usize,
}

impl Row<'_> {
    /// The number of elements, at least 1.
    #[allow(clippy::len_without_is_empty, reason = "never empty")]
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The address of an operand's element `index`, for an operand that holds `T`.
    #[inline]
    pub fn ptr<T>(&self, operand: usize, index: usize) -> *mut T {
        let (start, operand) = (self.offsets[operand], &self.operands[operand]);
        operand.data.cast::<T>().wrapping_offset(start + index as isize * operand.strides[0])
    }
}

impl TensorIterator<'_> {
    /// Visits elements `range` of the iteration, in rows.
    pub fn for_each_row(&self, range: Range<usize>, mut visit: impl FnMut(Row<'_>)) {
        let (mut next, end) = (range.start, range.end.min(self.numel()));
        while next < end {
            let mut rest = next;
            let index: Shape = self.shape.iter().map(|len| (rest % len, rest /= len).0).collect();
            let offset =
                |operand: &IterOperand| operand.strides.iter().zip(&index).map(|(s, &i)| s * i as isize).sum::<isize>();
            let offsets: SmallVec<[isize; 4]> = self.operands.iter().map(offset).collect();
            let len = (self.shape[0] - index[0]).min(end - next);
            visit(Row { operands: &self.operands, offsets: &offsets, len });
            next += len;
        }
    }

    /// Whether the element count, and each operand's offsets in elements, fit in an `i32`.
    #[inline]
    pub fn fits_32_bits(&self) -> bool {
        let fits = |operand: &IterOperand| {
            let (below, above) = reach(&self.shape, &operand.strides);
            below.max(above) <= i32::MAX.into()
        };
        self.numel() <= i32::MAX as usize && self.operands.iter().all(fits)
    }

    /// Visits pieces that each [fit 32 bits](Self::fits_32_bits) and together are the whole iteration. The
    /// pieces of a reduction may share outputs.
    pub fn split_32_bits<E>(&self, visit: &mut impl FnMut(&TensorIterator<'_>) -> Result<(), E>) -> Result<(), E> {
        if self.numel() == 0 || self.fits_32_bits() {
            return visit(self);
        }
        let span = |dim: usize| {
            let step = self.operands.iter().map(|operand| operand.strides[dim].unsigned_abs()).fold(1, usize::max);
            (self.shape[dim] - 1) * step
        };
        let dim = (0..self.shape.len()).max_by_key(|&dim| span(dim)).expect("a plan has a dimension");
        // A power of two keeps the second piece as aligned as the first.
        let cut = self.shape[dim].next_power_of_two() / 2;
        for (start, len) in [(0, cut), (cut, self.shape[dim] - cut)] {
            let mut piece = self.duplicate();
            piece.shape[dim] = len;
            piece.operands.iter_mut().for_each(|operand| operand.advance(start as isize * operand.strides[dim]));
            piece.split_32_bits(visit)?;
        }
        Ok(())
    }
}
