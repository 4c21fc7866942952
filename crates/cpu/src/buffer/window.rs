//! Rectangles of a call's operands. Core vouches for every index inside a plan's shape, and this checks against that.

use std::marker::PhantomData;
use std::ops::Range;

use polyop_core::kernel::{Followers, IterOperand, MatmulCall, Slot, Source, TensorIterator};
use polyop_core::{Error, ErrorKind, Result};

use super::{Content, Grid, Rect, Size};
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

    /// The squashed dimension of an operand at one element of the plan, as one row.
    #[inline]
    pub fn line(self, operand: usize, element: usize) -> Rect<'a> {
        self.at(self.tile_from(element, 1)).unsquashed(operand, 0).turned()
    }

    /// The fewest tiles of one row that hold some elements of the plan.
    pub fn tiles(self, mut elements: Range<usize>) -> impl Iterator<Item = Tile> {
        std::iter::from_fn(move || {
            let width = elements.len().min(self.shape[0] - elements.start % self.shape[0]);
            elements.start += width;
            (width > 0).then(|| self.tile_from(elements.start - width, width))
        })
    }

    /// Some elements along dimension 0, from an element of the plan on.
    #[inline]
    pub fn tile_from(self, element: usize, width: usize) -> Tile {
        let (outer, column) =
            if element < self.shape[0] { (0, element) } else { (element / self.shape[0], element % self.shape[0]) };
        Tile { row_dim: 0, column, row: 0, outer, size: (width, 1) }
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
                let (at, rest) = if outer < shape[dim] { (outer, 0) } else { (outer % shape[dim], outer / shape[dim]) };
                (offset, outer) = (offset + at as isize * strides[dim], rest);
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

    /// An operand at each step in the squashed dimension.
    #[inline(always)]
    pub fn layers(&self, index: usize) -> Layers<'a> {
        let operand = &self.operands.planned[index];
        let step = operand.squashed_stride() * operand.dtype().size() as isize;
        Layers { first: self.operand(index), len: operand.squashed_len(), stride: operand.squashed_stride(), step }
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

/// Rectangles that lie `stride` elements apart, which is `step` bytes.
#[derive(Clone, Copy)]
pub(crate) struct Layers<'a> {
    first: Rect<'a>,
    len: usize,
    stride: isize,
    step: isize,
}

impl<'a> From<Rect<'a>> for Layers<'a> {
    fn from(first: Rect<'a>) -> Self {
        Self { first, len: 1, stride: 0, step: 0 }
    }
}

impl<'a> Layers<'a> {
    /// That of the first.
    #[inline(always)]
    pub fn grid(self) -> Grid {
        self.first.grid
    }

    #[inline(always)]
    pub fn first(&self) -> Rect<'a> {
        assert!(self.len > 0);
        self.first
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn step(&self) -> isize {
        self.step
    }

    #[inline(always)]
    pub fn take(self, most: usize) -> Self {
        Self { len: self.len.min(most), ..self }
    }

    /// The same part of each.
    #[inline(always)]
    pub fn part(self, start: Size, size: Size) -> Self {
        Self { first: self.first.part(start, size), ..self }
    }

    #[inline(always)]
    pub fn turned(self) -> Self {
        Self { first: self.first.turned(), ..self }
    }

    /// A rectangle whose columns are one column of each, over some of their rows.
    #[inline(always)]
    pub fn across(self, column: usize, rows: Range<usize>) -> Rect<'a> {
        let first = self.first.part((column, rows.start), (1, rows.len()));
        Rect { grid: Grid { column: self.stride, ..first.grid }, size: (self.len, rows.len()), ..first }
    }

    #[inline(always)]
    pub fn layer(self, index: usize) -> Option<Rect<'a>> {
        let start = self.first.grid.start.wrapping_offset((index as isize).wrapping_mul(self.step));
        (index < self.len).then_some(Rect { grid: Grid { start, ..self.first.grid }, ..self.first })
    }
}

/// The operands of a batch of products. Threads must write different elements of the result.
#[derive(Clone, Copy)]
pub(crate) struct Matrices<'a>(Operands<'a>, &'a MatmulCall<'a>);

impl<'a> Matrices<'a> {
    pub fn of(call: &'a MatmulCall<'a>) -> Self {
        Self(Operands::of(call.iter(), None), call)
    }

    /// The results and the factors of the products from one on, as far as they differ only in dimension 0.
    #[inline(always)]
    pub fn starting_at(self, product: usize) -> [Layers<'a>; 3] {
        let (tile, [rows, columns, terms]) = (self.0.tile_from(product, 1), self.1.lens());
        let window = self.0.at(Tile { size: (self.0.shape[0] - tile.column, 1), ..tile });
        [
            self.matrices(&window, 0, (columns, rows)),
            self.matrices(&window, 1, (terms, rows)),
            self.matrices(&window, 2, (columns, terms)),
        ]
    }

    #[inline(always)]
    fn matrices(self, window: &Window<'a>, index: usize, size: Size) -> Layers<'a> {
        let (starts, [row, column]) = (window.operand(index), self.1.strides()[index]);
        let (first, stride) = (Rect { grid: Grid { row, column, ..starts.grid }, size, ..starts }, starts.grid.column);
        Layers { first, len: starts.size.0, stride, step: stride * first.grid.dtype.size() as isize }
    }
}
