//! Decides how each part of a tile, and each operand in it, reaches a loop that takes whole vectors.

use crate::buffer::Size;
use crate::tiling::{Tile, are_short};

/// What becomes of the columns after a row's last whole vector.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tail {
    /// Those of all rows are put end to end. If the rows are short, so are their other columns.
    Packed,
    /// The same, and short rows are packed even without a tail. Passes spend more on starting a row than on copying it.
    PackedIfShort,
    /// A last vector takes them with some columns before them, and so needs no buffer.
    Overlapping,
}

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
    /// Takes the columns that are whole vectors from the start of a tile, or else all that are left.
    #[inline(always)]
    pub fn take(tile: &mut Tile, lanes: usize, tail: Tail) -> Self {
        let ((width, height), rest) = (tile.size, tile.size.0 & (lanes - 1));
        let overlaps = tail == Tail::Overlapping;
        let may_pack = (rest > 0 && !overlaps) || tail == Tail::PackedIfShort;
        let is_short = may_pack && are_short(width, lanes) && height > 1;
        let is_packed = rest == width || is_short;
        let part = Tile { size: (if is_packed { width } else { width - rest }, height), ..*tile };
        let left = if overlaps && rest > 0 && !is_packed { lanes } else { width - part.size.0 };
        (tile.column, tile.size.0) = (tile.column + width - left, left);
        Self { tile: part, is_packed, lanes }
    }

    /// A part that is whole vectors of a one-dimensional call, with all that follows from that as constants.
    #[inline(always)]
    pub fn as_whole_row(&self) -> Self {
        Self {
            tile: Tile { row_dim: 0, row: 0, outer: 0, size: (self.tile.size.0, 1), ..self.tile },
            is_packed: false,
            ..*self
        }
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

    fn parts(size: Size) -> Vec<Part> {
        let mut tile = Tile { row_dim: 1, column: 100, row: 0, outer: 0, size };
        std::iter::from_fn(|| (tile.size.0 > 0).then(|| Part::take(&mut tile, 16, Tail::Packed))).collect()
    }

    #[test]
    fn an_overlapping_tail_is_the_last_whole_vector() {
        let mut tile = Tile { row_dim: 1, column: 100, row: 0, outer: 0, size: (20, 3) };
        let parts = [(); 2].map(|()| Part::take(&mut tile, 16, Tail::Overlapping));
        assert_eq!(parts.map(|part| (part.tile.column, part.extent())), [(100, (16, 3)), (104, (16, 3))]);
        assert_eq!(tile.size.0, 0);
    }

    #[test]
    fn long_rows_leave_a_packed_tail_and_short_ones_are_packed_whole() {
        let shape =
            |size| Vec::from_iter(parts(size).iter().map(|part| (part.tile.column, part.tile.size.0, part.extent())));
        assert_eq!(shape((300, 3)), [(100, 288, (288, 3)), (388, 12, (48, 1))]);
        assert_eq!(shape((20, 3)), [(100, 20, (64, 1))]);
        assert_eq!(shape((20, 1)), [(100, 16, (16, 1)), (116, 4, (16, 1))]);
        assert_eq!(shape((32, 3)), [(100, 32, (32, 3))]);
    }

    #[test]
    fn packed_rows_are_walked_in_place_only_without_gaps_or_padding() {
        let whole = parts((32, 3))[0];
        assert_eq!([(1, 50), (1, 0), (2, 64), (0, 1)].map(|(c, r)| whole.walks(c, r)), [true, true, false, false]);
        assert_eq!([(1, 3), (1, 4), (1, 0)].map(|(c, r)| parts((3, 16))[0].walks(c, r)), [true, false, false]);
        assert!(!parts((3, 17))[0].walks(1, 3) && parts((1, 16))[0].walks(0, 1));
    }

    #[test]
    fn what_repeats_is_staged_once_unless_packing_hides_the_repetition() {
        let staged = |part: Part| [(0, 0), (0, 1), (2, 0), (2, 64)].map(|(column, row)| part.staged(column, row));
        assert_eq!(staged(parts((32, 3))[0]), [(16, 1), (16, 3), (32, 1), (32, 3)]);
        assert_eq!(staged(parts((5, 3))[0]), [(16, 1), (5, 3), (5, 3), (5, 3)]);
    }
}
