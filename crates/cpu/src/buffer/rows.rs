//! Rectangles of the operands of a call along dimensions, checked against its shape.

use std::marker::PhantomData;

use polyop_core::kernel::{Slot, Source, TensorIterator};

use super::{Content, Grid, Rect, Size};

/// An element of a call along dimensions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spot {
    /// Its index in its row.
    pub element: usize,
    /// Its row's index in the kept dimension that batches run along, and among the other kept dimensions.
    pub row: usize,
    pub outer: usize,
}

/// The operands of a plan on the CPU that has reduced dimensions. Threads must write different elements of them.
#[derive(Clone, Copy)]
pub(crate) struct RowOperands<'a> {
    iter: &'a TensorIterator<'a>,
    batch_dim: usize,
}

impl<'a> RowOperands<'a> {
    pub fn new(iter: &'a TensorIterator<'a>, batch_dim: usize) -> Self {
        assert!(iter.device().is_cpu() && batch_dim >= iter.reduced_dims());
        Self { iter, batch_dim }
    }

    /// The values of an operand's slot from a spot on, with two different dimensions as their columns and rows.
    #[inline]
    pub fn rect(&self, slot: &Slot, spot: Spot, dims: [usize; 2], size: Size) -> Rect<'a> {
        let (index, content) = match slot.source {
            Source::Position(index) => (index, Content::Positions),
            Source::Operand(index) if usize::from(index) < self.iter.output_count() => (index, Content::Writable),
            Source::Operand(index) => (index, Content::Readable),
            _ => unreachable!("the slot is no operand"),
        };
        let (operand, shape) = (&self.iter.operands()[usize::from(index)], self.iter.shape());
        let (strides, dtype, mut offset, mut rest) = (operand.strides(), operand.dtype(), 0, spot.element);
        for (dim, (&len, &stride)) in shape.iter().zip(strides).enumerate() {
            // A reduction of no elements still has results.
            let len = if len == 0 && content == Content::Writable && stride == 0 { 1 } else { len };
            if dim == self.iter.reduced_dims() {
                rest = spot.outer;
            }
            let at = match dim == self.batch_dim {
                true => spot.row,
                false if rest < len => std::mem::take(&mut rest),
                false => (rest % len, rest /= len).0,
            };
            let span = if dim == dims[0] {
                size.0
            } else if dim == dims[1] {
                size.1
            } else {
                1
            };
            assert!(at + span <= len);
            offset += at as isize * stride;
        }
        assert!(dims[0] != dims[1]);
        let start = operand.data().wrapping_offset(offset * dtype.size() as isize);
        let grid = Grid { start, dtype, column: strides[dims[0]], row: strides[dims[1]] };
        Rect { grid, size, content, memory: PhantomData }
    }
}

impl<'a> Rect<'a> {
    /// The one element of a slot that is a scalar.
    #[inline(always)]
    pub fn scalar(slot: &'a Slot) -> Option<Self> {
        let Source::Scalar(bytes) = &slot.source else { return None };
        let grid = Grid { start: bytes.as_ptr().cast_mut(), dtype: slot.dtype, column: 0, row: 0 };
        Some(Self { grid, size: (1, 1), content: Content::Readable, memory: PhantomData })
    }
}
