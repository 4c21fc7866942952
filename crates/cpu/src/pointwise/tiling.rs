//! Cuts a plan into rectangles that fit the cache.

use std::ops::Range;

use polyop_core::kernel::TensorIterator;

use crate::dense::MAX_LANES;

/// Elements in a tile that goes through buffers, so that all of a formula's stay in L1.
const BUFFERED: usize = 1024;
/// Elements in a tile that the loop reads in place. It only bounds how finely threads share the work.
const DIRECT: usize = 4096;
/// A tile with a transposed operand. Chosen on the race's `add transposed` and `copy transposed`.
const TRANSPOSED: (usize, usize) = (128, 32);
/// No tile is larger.
pub(super) const MAX_TILE: usize = 4096;

/// A tile spans dimension 0 and one other, and lies at one index of the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tiling {
    /// The dimension of a tile's rows, or 0 if there is only one.
    pub row_dim: usize,
    pub width: usize,
    pub height: usize,
    across: usize,
    down: usize,
    pub count: usize,
}

/// Where a tile starts, and its size.
#[derive(Debug)]
pub(super) struct Tile {
    pub column: usize,
    pub row: usize,
    /// The index among the other dimensions, fastest first.
    pub outer: usize,
    pub size: (usize, usize),
}

impl Tiling {
    /// The tiles of one dimension.
    #[inline]
    pub fn flat(len: usize, is_direct: bool) -> Self {
        let (width, count) =
            if is_direct { (DIRECT, len.div_ceil(DIRECT)) } else { (BUFFERED, len.div_ceil(BUFFERED)) };
        Self { row_dim: 0, width: width.min(len), height: 1, across: count, down: 1, count }
    }

    /// The elements in some tiles of one dimension of length `len`.
    #[inline]
    pub fn elements(&self, tiles: Range<usize>, len: usize) -> Range<usize> {
        tiles.start * self.width..len.min(tiles.end * self.width)
    }

    #[inline]
    pub fn of(iter: &TensorIterator<'_>, is_direct: bool) -> Self {
        let (shape, room) = (iter.shape(), if is_direct { DIRECT } else { BUFFERED });
        if let [len] = *shape {
            return Self::flat(len, is_direct);
        }
        let transposed = iter.tile_dim();
        let mut row_dim = transposed.unwrap_or(1);
        if shape[0] * shape[row_dim] < 4 * MAX_LANES {
            row_dim = (1..shape.len()).max_by_key(|&dim| shape[dim]).unwrap_or(row_dim);
        }
        let (width, room) = match transposed {
            Some(_) => (
                TRANSPOSED.0.max((MAX_TILE / shape[row_dim]) / MAX_LANES * MAX_LANES).min(BUFFERED),
                TRANSPOSED.0 * TRANSPOSED.1,
            ),
            None => (room, room),
        };
        let width = width.min(shape[0]);
        // Whole vectors of rows let short rows be packed without padding.
        let fitting = room / width;
        let height = if fitting > MAX_LANES { fitting / MAX_LANES * MAX_LANES } else { fitting }.min(shape[row_dim]);
        let (across, down) = (shape[0].div_ceil(width), shape[row_dim].div_ceil(height));
        Self { row_dim, width, height, across, down, count: across * down * (iter.numel() / shape[0] / shape[row_dim]) }
    }

    #[inline]
    pub fn tile(&self, shape: &[usize], index: usize) -> Tile {
        if self.row_dim == 0 {
            let column = index * self.width;
            return Tile { column, row: 0, outer: 0, size: (self.width.min(shape[0] - column), 1) };
        }
        let (column, rest) = (index % self.across * self.width, index / self.across);
        let row = rest % self.down * self.height;
        let size = (self.width.min(shape[0] - column), self.height.min(shape[self.row_dim] - row));
        Tile { column, row, outer: rest / self.down, size }
    }

    /// An operand's offset at a tile, then its column and row strides.
    #[inline]
    pub fn place(&self, shape: &[usize], tile: &Tile, strides: &[isize]) -> [isize; 3] {
        let row = if self.row_dim == 0 { 0 } else { strides[self.row_dim] };
        let (mut offset, mut outer) = (tile.column as isize * strides[0] + tile.row as isize * row, tile.outer);
        for dim in (1..shape.len()).filter(|&dim| dim != self.row_dim) {
            offset += (outer % shape[dim]) as isize * strides[dim];
            outer /= shape[dim];
        }
        [offset, strides[0], row]
    }
}
