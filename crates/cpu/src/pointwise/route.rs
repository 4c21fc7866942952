//! Decides how each part of a tile, and each operand in it, reaches a loop that takes whole vectors.

use crate::buffer::Size;
use crate::tiling::Tile;

/// Rows narrower than this that are not whole vectors are packed into one row.
const NARROW: usize = 256;

/// Some columns of a tile, which one run of the loop takes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    pub tile: Tile,
    /// Whether its rows are put end to end, because they are not whole vectors.
    pub is_packed: bool,
    /// The loop's lanes, a power of two.
    lanes: usize,
}

impl Part {
    /// The columns of a tile that are whole vectors, then the others. Either may be none.
    #[inline(always)]
    pub fn split(tile: Tile, lanes: usize) -> [Self; 2] {
        let (width, height) = tile.size;
        let whole = if width < NARROW && height > 1 && width & (lanes - 1) != 0 { 0 } else { width & !(lanes - 1) };
        let rest = Tile { column: tile.column + whole, size: (width - whole, height), ..tile };
        [
            Self { tile: Tile { size: (whole, height), ..tile }, is_packed: false, lanes },
            Self { tile: rest, is_packed: true, lanes },
        ]
    }

    /// What the loop runs over.
    #[inline(always)]
    pub fn extent(&self) -> Size {
        let (width, height) = self.tile.size;
        if self.is_packed { ((width * height + self.lanes - 1) & !(self.lanes - 1), 1) } else { (width, height) }
    }

    /// Whether the loop can walk an operand with these strides where it lies.
    #[inline(always)]
    pub fn walks(&self, column: isize, row: isize) -> bool {
        let (width, height) = self.tile.size;
        match self.is_packed {
            true => (column == 1 || width == 1) && row == width as isize && self.extent().0 == width * height,
            false => column == 1,
        }
    }

    /// How much of an input with these strides a buffer must hold. One vector stands for a constant row, and one row
    /// for all that repeat it.
    #[inline(always)]
    pub fn staged(&self, column: isize, row: isize) -> Size {
        let (width, height) = self.tile.size;
        match (column == 0, row == 0 || height == 1) {
            (true, true) => (self.lanes, 1),
            _ if self.is_packed => (width, height),
            (true, false) => (self.lanes, height),
            (false, same_rows) => (width, if same_rows { 1 } else { height }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(size: Size) -> [Part; 2] {
        Part::split(Tile { row_dim: 1, column: 100, row: 0, outer: 0, size }, 16)
    }

    #[test]
    fn long_rows_leave_a_packed_tail_and_short_ones_are_packed_whole() {
        let shape = |size| parts(size).map(|part| (part.tile.column, part.tile.size.0, part.extent()));
        assert_eq!(shape((300, 3)), [(100, 288, (288, 3)), (388, 12, (48, 1))]);
        assert_eq!(shape((20, 3))[1], (100, 20, (64, 1)));
        assert_eq!(shape((20, 1)), [(100, 16, (16, 1)), (116, 4, (16, 1))]);
        assert_eq!(shape((32, 3)).map(|(_, width, _)| width), [32, 0]);
    }

    #[test]
    fn packed_rows_are_walked_in_place_only_without_gaps_or_padding() {
        let [whole, _] = parts((32, 3));
        assert_eq!([(1, 50), (1, 0), (2, 64), (0, 1)].map(|(c, r)| whole.walks(c, r)), [true, true, false, false]);
        assert_eq!([(1, 3), (1, 4), (1, 0)].map(|(c, r)| parts((3, 16))[1].walks(c, r)), [true, false, false]);
        assert!(!parts((3, 17))[1].walks(1, 3) && parts((1, 16))[1].walks(0, 1));
    }

    #[test]
    fn what_repeats_is_staged_once_unless_packing_hides_the_repetition() {
        let staged = |part: Part| [(0, 0), (0, 1), (2, 0), (2, 64)].map(|(column, row)| part.staged(column, row));
        assert_eq!(staged(parts((32, 3))[0]), [(16, 1), (16, 3), (32, 1), (32, 3)]);
        assert_eq!(staged(parts((5, 3))[1]), [(16, 1), (5, 3), (5, 3), (5, 3)]);
    }
}
