//! Rectangles of a call's operands. Core vouches for every index inside a plan's shape, and this checks against that.

use std::marker::PhantomData;

use polyop_core::kernel::{Followers, IterOperand, Slot, Source, TensorIterator};
use polyop_core::{Error, ErrorKind, Result};

use super::{Content, Grid, Rect};
use crate::tiling::Tile;

/// Checks that a kernel may read through a plan's addresses.
#[inline]
pub(crate) fn check_device(iter: &TensorIterator<'_>) -> Result<()> {
    let elsewhere = || Error::new(ErrorKind::DeviceMismatch, format!("a CPU kernel got operands on {}", iter.device()));
    if iter.device().is_cpu() { Ok(()) } else { Err(elsewhere()) }
}

/// The operands of a plan on the CPU that is no reduction. Threads must write different tiles of them.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    planned: &'a [IterOperand],
    outputs: usize,
    shape: &'a [usize],
    /// A follower's, in place of the plan's own.
    addresses: Option<&'a [*mut u8]>,
}

/// The operands at one tile.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    operands: Operands<'a>,
    tile: Tile,
}

impl<'a> Operands<'a> {
    /// Those of a plan, or of one of its call's followers.
    #[inline(always)]
    pub fn of(iter: &'a TensorIterator<'a>, follower: Option<(&'a Followers, usize)>) -> Self {
        assert!(iter.device().is_cpu());
        let shape = follower.map_or(iter.shape(), |(followers, index)| &followers.lens()[index..=index]);
        Self {
            planned: iter.operands(),
            outputs: iter.output_count(),
            shape,
            addresses: follower.map(|(followers, index)| followers.addresses(index)),
        }
    }

    #[inline]
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    #[inline(always)]
    pub fn at(self, tile: Tile) -> Window<'a> {
        let rows = if tile.row_dim == 0 { 1 } else { self.shape[tile.row_dim] };
        assert!(tile.column + tile.size.0 <= self.shape[0] && tile.row + tile.size.1 <= rows);
        Window { operands: self, tile }
    }
}

impl<'a> Window<'a> {
    #[inline(always)]
    pub fn operand(&self, index: usize) -> Rect<'a> {
        let (Operands { planned, outputs, shape, addresses }, tile) = (self.operands, &self.tile);
        let (operand, mut outer) = (&planned[index], tile.outer);
        let (strides, dtype) = (operand.strides(), operand.dtype());
        let row = if tile.row_dim == 0 { 0 } else { strides[tile.row_dim] };
        let mut offset = tile.column as isize * strides[0] + tile.row as isize * row;
        if outer > 0 {
            for dim in (1..shape.len()).filter(|&dim| dim != tile.row_dim) {
                offset += (outer % shape[dim]) as isize * strides[dim];
                outer /= shape[dim];
            }
        }
        let start = addresses.map_or(operand.data(), |all| all[index]).wrapping_offset(offset * dtype.size() as isize);
        let content = if index < outputs { Content::Writable } else { Content::Readable };
        Rect { grid: Grid { start, dtype, column: strides[0], row }, size: tile.size, content, memory: PhantomData }
    }

    /// One row of an operand, with a row for each step in the squashed dimension.
    #[inline]
    pub fn unsquashed(&self, index: usize, row: usize) -> Rect<'a> {
        let (line, operand) =
            (self.operand(index).part((0, row), (self.tile.size.0, 1)), &self.operands.planned[index]);
        let grid = Grid { row: operand.squashed_stride(), ..line.grid };
        Rect { grid, size: (line.size.0, operand.squashed_len()), ..line }
    }

    /// The values of one of the call's slots, unless it is absent.
    #[inline(always)]
    pub fn slot(&self, slot: &'a Slot) -> Option<Rect<'a>> {
        match slot.source {
            Source::Operand(index) => Some(self.operand(index.into())),
            Source::Position(index) => Some(Rect { content: Content::Positions, ..self.operand(index.into()) }),
            _ => Rect::scalar(slot).map(|scalar| Rect { size: self.tile.size, ..scalar }),
        }
    }
}
