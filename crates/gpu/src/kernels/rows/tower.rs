//! What a block remembers of its earlier tiles, if it takes all those of a scan's rows in turn.
//!
//! The order cuts the tiles so far into one *part* for each binary digit of their number that is set. The tower has a level for each part,
//! with the longest at the bottom. It lies in the upper half of the tile's slots.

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
    /// The slots of a level: for the state of its part, and for that of the row up to the part's end.
    fn level(&self, b: &mut Builder, level: Value) -> [Value; 2] {
        let (side, cells) = (usize::from(self.kernel.grip.side), usize::from(self.kernel.grip.cells));
        let own = b.mul_add(level, 2 * side, self.first);
        [0, side].map(|offset| b.add(own, cells / 2 + offset))
    }

    /// Puts the state at `earlier` before that at `slot`.
    fn combine(&self, b: &mut Builder, earlier: Value, slot: Value) {
        let [first, second] = [earlier, slot].map(|slot| self.tile.load(b, slot, self.kernel.words()));
        let state = self.kernel.run(b, &self.kernel.combine, [&first, &second]).remove(0);
        self.tile.store(b, slot, &state);
    }

    fn copy(&self, b: &mut Builder, from: Value, to: Value) {
        let state = self.tile.load(b, from, self.kernel.words());
        self.tile.store(b, to, &state);
    }

    /// The top level after so many tiles.
    fn top(b: &mut Builder, tiles: Value) -> Value {
        let tiles = b.convert(Ty::U32, tiles);
        let parts = b.apply(Op::CountOnes, Ty::U32, &[tiles.into()]);
        b.sub(parts, 1_usize)
    }

    /// Writes the state of the row before the tile, which must not be the first.
    pub fn recall(&self, b: &mut Builder, into: Value) {
        let top = Self::top(b, self.tile.split);
        let [_, prefix] = self.level(b, top);
        self.copy(b, prefix, into);
    }

    /// Adds the tile, whose state is at `last`, and leaves the state of the row up to its end there.
    pub fn push(&self, b: &mut Builder, last: Value) {
        let count = b.add(self.tile.split, 1_usize);
        let (old, new) = (Self::top(b, self.tile.split), Self::top(b, count));
        let (zero, one) = (b.word(0), b.word(1));
        let above = b.add(old, one);
        let merged = b.sub(above, new);
        b.count([zero, merged], 1_usize, |b, turn| {
            let level = b.sub(old, turn);
            let [part, _] = self.level(b, level);
            self.combine(b, part, last);
        });
        let ([part, prefix], has_lower) = (self.level(b, new), b.ne(new, zero));
        self.copy(b, last, part);
        b.when(has_lower, |b| {
            let lower = b.sub(new, one);
            let [_, before] = self.level(b, lower);
            self.combine(b, before, last);
        });
        self.copy(b, last, prefix);
    }
}
