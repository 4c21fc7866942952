//! What a block remembers of its earlier tiles, if it takes all those of a scan's rows in turn.
//!
//! The order cuts the tiles so far into one *part* for each binary digit of their number that is set. The tower has a
//! level for each part, with the longest at the bottom: after 13 tiles, the levels stand for 8, 4 and 1 of them. It lies
//! in the upper half of the slots.

use super::Kernel;
use super::tile::Tile;
use crate::ir::{Builder, Op, Ty, Value};

/// The slots that rows side by side need for so many tiles.
pub(super) fn slots(tiles: usize, side: usize) -> usize {
    2 * (tiles.ilog2() as usize + 1) * side
}

/// One row's share of it.
pub(super) struct Tower<'a> {
    pub kernel: &'a Kernel<'a>,
    pub tile: &'a Tile,
    /// The slot of the row's first item.
    pub first: Value,
}

impl Tower<'_> {
    /// The slots of the top level at some height: for the state of its part, and for that of the row up to the part's end.
    fn top(&self, b: &mut Builder, height: Value) -> [Value; 2] {
        let (side, cells) = (usize::from(self.kernel.grip.side), usize::from(self.kernel.grip.cells));
        let end = b.mul_add(height, 2 * side, self.first);
        [2, 1].map(|back| b.add(end, cells / 2 - back * side))
    }

    /// Puts the state at `earlier` before that at `slot`.
    fn combine(&self, b: &mut Builder, earlier: Value, slot: Value) {
        let [first, second] = [earlier, slot].map(|slot| self.tile.load(b, slot, self.kernel.words()));
        let state = self.kernel.combined(b, [&first, &second]);
        self.tile.store(b, slot, &state);
    }

    fn copy(&self, b: &mut Builder, from: Value, to: Value) {
        let state = self.tile.load(b, from, self.kernel.words());
        self.tile.store(b, to, &state);
    }

    /// The levels after so many tiles.
    fn height(b: &mut Builder, tiles: Value) -> Value {
        let tiles = b.convert(Ty::U32, tiles);
        b.apply(Op::CountOnes, Ty::U32, &[tiles.into()])
    }

    /// Writes the state of the row before the tile, which must not be the first.
    pub fn recall(&self, b: &mut Builder, into: Value) {
        let height = Self::height(b, self.tile.split);
        let [_, prefix] = self.top(b, height);
        self.copy(b, prefix, into);
    }

    /// Adds the tile, whose state is at `last`, and leaves the state of the row up to its end there.
    pub fn push(&self, b: &mut Builder, last: Value) {
        let count = b.add(self.tile.split, 1_usize);
        let (old, new, zero) = (Self::height(b, self.tile.split), Self::height(b, count), b.word(0));
        let kept = b.sub(new, 1_usize);
        let (merged, has_lower) = (b.sub(old, kept), b.ne(kept, zero));
        b.count([zero, merged], 1_usize, |b, turn| {
            let height = b.sub(old, turn);
            let [part, _] = self.top(b, height);
            self.combine(b, part, last);
        });
        let [part, prefix] = self.top(b, new);
        self.copy(b, last, part);
        b.when(has_lower, |b| {
            let [_, before] = self.top(b, kept);
            self.combine(b, before, last);
        });
        self.copy(b, last, prefix);
    }
}
