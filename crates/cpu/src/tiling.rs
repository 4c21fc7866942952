//! Cuts a plan's shape into rectangles that fit the cache.

use std::ops::Range;

use crate::lanes::MAX_LANES;
use crate::narrow;

/// Elements in a tile that goes through buffers of 32-bit lanes, so that all of a formula's stay in L1.
const BUFFERED: usize = 1024;
/// Elements in any other tile. It bounds how finely threads share the work.
const LARGE: usize = 4096;
/// A tile of fewer elements takes longer to set up than to copy, so it gets its rows from the longest dimension.
/// Chosen on the sweep's broadcasts in a middle dimension.
const SMALL: usize = 576;
/// Rows of up to so many elements are slow to copy from far apart, so their tile must be smaller still.
const SLIVER: usize = 4;
const SMALL_OF_SLIVERS: usize = 64;
/// The elements in its first two dimensions from which a call is long.
const LONG: usize = 1 << 20;
/// The width of a tile with a transposed operand. Chosen on the race's `add transposed` and `copy transposed`.
const TRANSPOSED: usize = 128;
/// Rows of fewer vectors than this are packed into one row, if they are not whole vectors.
const SHORT_VECTORS: usize = 16;
/// So many tiles of longer rows are run as one, if all operands are in place. A buffer then holds at most a vector of each
/// row, so it has room for that many times the rows.
const JOINED: usize = 8;
const _: () = assert!(JOINED <= SHORT_VECTORS);

/// Whether rows are short enough to be packed.
#[inline(always)]
pub(crate) fn are_short(width: usize, lanes: usize) -> bool {
    width < SHORT_VECTORS * lanes.max(MAX_LANES)
}

/// How a call's operands reach its loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Feed {
    /// Each is used where it lies, or is one value for a whole row.
    InPlace,
    /// Some go through buffers that take little of the cache: those of narrow lanes, or the one of a copy.
    LightBuffers,
    /// Some go through buffers of the formula's own lanes.
    Buffers,
}

/// A tile spans dimension 0 and one other, and lies at one index of the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tiling {
    /// The dimension of a tile's rows, or 0 if there is only one.
    row_dim: usize,
    width: usize,
    height: usize,
    across: usize,
    down: usize,
    /// The indices of the dimensions between the tile's two. If those are too short for it, they share cache lines.
    between: usize,
    /// The most neighbouring tiles that are run as one, which saves on setting each up.
    joined: usize,
    /// The most elements that a buffer must hold, apart from padding to a whole vector.
    pub buffered: usize,
    pub count: usize,
}

/// Where a tile starts, and its size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tile {
    pub row_dim: usize,
    pub column: usize,
    pub row: usize,
    /// The index among the other dimensions, fastest first.
    pub outer: usize,
    pub size: (usize, usize),
}

impl Tiling {
    /// The tiles of a shape that has elements. `transposed` is the dimension in which an operand takes smaller steps
    /// than in dimension 0. Lanes that are narrow get through a tile sooner, and so get larger ones.
    #[inline(always)]
    pub fn of(shape: &[usize], transposed: Option<usize>, feed: Feed, is_narrow: bool) -> Self {
        let room = if feed == Feed::Buffers && transposed.is_none() { BUFFERED } else { LARGE };
        // A long call has tiles to spare for its threads, so they grow, which saves on setting each up.
        let growth = match feed {
            _ if transposed.is_some() => 1,
            _ if is_narrow => 4,
            _ if shape[0] * shape.get(1).unwrap_or(&1) < LONG => 1,
            Feed::InPlace if shape[0] >= BUFFERED => 4,
            _ => 2,
        };
        let room = room * growth;
        if let [len] = *shape {
            let count = (len + room - 1) >> room.ilog2();
            let width = room.min(len);
            let (joined, buffered) = if feed == Feed::InPlace { (usize::MAX, 1) } else { (1, width) };
            return Self { row_dim: 0, width, height: 1, across: count, down: 1, between: 1, joined, buffered, count };
        }
        let mut row_dim = transposed.unwrap_or(1);
        if shape[0] * shape[row_dim] < if shape[0] <= SLIVER { SMALL_OF_SLIVERS } else { SMALL } {
            row_dim = (1..shape.len()).max_by_key(|&dim| shape[dim]).unwrap_or(row_dim);
        }
        let turned = || (room / shape[row_dim] / MAX_LANES * MAX_LANES).clamp(TRANSPOSED, BUFFERED);
        let width = shape[0].min(if transposed.is_some() { turned() } else { room });
        // Whole vectors of rows let short rows be packed without padding.
        let fitting = room / width;
        let height = match fitting {
            // That is worth a tile of up to three times the room, since narrow lanes would else copy every operand.
            _ if is_narrow && transposed.is_none() && width < narrow::SHORT_ROW => {
                (fitting / narrow::LANES).max(1) * narrow::LANES
            }
            ..=MAX_LANES => fitting,
            _ => fitting / MAX_LANES * MAX_LANES,
        };
        let height = height.min(shape[row_dim]);
        let (across, down) = (shape[0].div_ceil(width), shape[row_dim].div_ceil(height));
        let count = across * down * (shape.iter().product::<usize>() / shape[0] / shape[row_dim]);
        let between = if transposed == Some(row_dim) { 1 } else { shape[1..row_dim].iter().product() };
        let may_pack = are_short(width, if is_narrow { narrow::LANES } else { MAX_LANES });
        let joined = if feed == Feed::InPlace && across * between == 1 && !may_pack { JOINED } else { 1 };
        Self { row_dim, width, height, across, down, between, joined, buffered: width * height, count }
    }

    /// The tiles with these numbers.
    #[inline(always)]
    pub fn tiles(self, shape: &[usize], numbers: Range<usize>) -> impl Iterator<Item = Tile> {
        let (Self { row_dim, width, height, joined, .. }, Range { start: mut next, end }) = (self, numbers);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let (number, span) = (next, joined.min(end - next));
                if span == 0 {
                    return None;
                }
                if row_dim == 0 {
                    let (column, size) = (number * width, ((span * width).min(shape[0] - number * width), 1));
                    next += span;
                    return Some(Tile { row_dim, column, row: 0, outer: 0, size });
                }
                let (column, rest) = (number % self.across * width, number / self.across);
                let (rest, inner) =
                    if self.between == 1 { (rest, 0) } else { (rest / self.between, rest % self.between) };
                let (row, span) = (rest % self.down * height, span.min(self.down - rest % self.down));
                let size = (width.min(shape[0] - column), (span * height).min(shape[row_dim] - row));
                next += span;
                Some(Tile { row_dim, column, row, outer: rest / self.down * self.between + inner, size })
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn tiles_hold_each_element_once_and_fit_their_buffers(
            first in prop_oneof![1..40_usize, 1..20_000_usize],
            others in prop::collection::vec(prop_oneof![2..5_usize, 2..70_usize], 0..3),
            (transposed, feed, cut, is_narrow) in (0..4_usize, 0..3_usize, 0.0..1.0, any::<bool>()),
        ) {
            let shape = [&[first.min(200_000 / others.iter().product::<usize>())], &others[..]].concat();
            let transposed = (1..shape.len()).contains(&transposed).then_some(transposed);
            let tiling = Tiling::of(&shape, transposed, [Feed::InPlace, Feed::LightBuffers, Feed::Buffers][feed], is_narrow);
            let lanes = if is_narrow { narrow::LANES } else { MAX_LANES };
            let (rows, cut) = (if shape.len() > 1 { shape[tiling.row_dim] } else { 1 }, (cut * tiling.count as f64) as usize);
            let mut visits = vec![0; shape.iter().product()];
            for tile in tiling.tiles(&shape, 0..cut).chain(tiling.tiles(&shape, cut..tiling.count)) {
                if tiling.joined == 1 {
                    prop_assert!(tile.size.0 * tile.size.1 <= tiling.buffered);
                } else {
                    prop_assert!(feed == 0);
                    prop_assert!(shape.len() == 1 || (!are_short(tile.size.0, lanes) && lanes * tile.size.1 <= tiling.buffered));
                }
                prop_assert!(is_narrow || tiling.buffered <= LARGE);
                prop_assert!(tile.column + tile.size.0 <= shape[0] && tile.row + tile.size.1 <= rows);
                for row in tile.row..tile.row + tile.size.1 {
                    let start = (tile.outer * rows + row) * shape[0] + tile.column;
                    visits[start..][..tile.size.0].iter_mut().for_each(|count| *count += 1);
                }
            }
            prop_assert!(visits.iter().all(|&count| count == 1));
        }
    }

    #[test]
    fn a_long_call_has_larger_tiles_unless_it_is_transposed() {
        let size = |shape: [usize; 2], transposed, feed| Tiling::of(&shape, transposed, feed, false).buffered;
        assert_eq!([512, 2048].map(|side| size([side; 2], None, Feed::InPlace)), [LARGE, 4 * LARGE]);
        assert_eq!([512, 2048].map(|side| size([side; 2], None, Feed::Buffers)), [BUFFERED, 2 * BUFFERED]);
        assert_eq!(size([2048; 2], Some(1), Feed::Buffers), LARGE);
    }

    #[test]
    fn short_rows_make_whole_vectors_of_narrow_lanes() {
        for width in [7, 197, 701] {
            let elements = Tiling::of(&[width, 9999], None, Feed::InPlace, true).buffered;
            assert!(elements.is_multiple_of(narrow::LANES) && elements <= 3 * (4 * LARGE), "{width}: {elements}");
        }
    }

    #[test]
    fn a_small_tile_takes_its_rows_from_the_longest_dimension_unless_they_are_slivers() {
        let row_dim = |shape: [usize; 3]| Tiling::of(&shape, None, Feed::InPlace, false).row_dim;
        assert_eq!([[33, 2, 999], [33, 18, 999], [2, 48, 999], [2, 9, 999]].map(row_dim), [2, 1, 1, 2]);
    }

    #[test]
    fn only_a_row_that_needs_no_buffer_runs_in_one_piece() {
        let pieces = |feed| {
            let tiling = Tiling::of(&[10_000], None, feed, false);
            tiling.tiles(&[10_000], 0..tiling.count).count()
        };
        assert_eq!([Feed::InPlace, Feed::LightBuffers, Feed::Buffers].map(pieces), [1, 3, 10]);
    }

    #[test]
    fn tiles_of_long_rows_in_place_are_joined_within_a_plane() {
        let heights = |shape: [usize; 3], feed| {
            let tiling = Tiling::of(&shape, None, feed, false);
            Vec::from_iter(tiling.tiles(&shape, 0..tiling.count).map(|tile| tile.size.1))
        };
        assert_eq!(heights([2901, 11, 2], Feed::InPlace), [8, 3, 8, 3]);
        assert_eq!(heights([2901, 2, 2], Feed::LightBuffers), [1; 4]);
        assert_eq!(heights([255, 20, 2], Feed::InPlace), [16, 4, 16, 4]);
    }
}
