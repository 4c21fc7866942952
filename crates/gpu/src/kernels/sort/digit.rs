//! The part of a key by which a pass orders long rows, and the table of how often each tile has each of its values.

use super::frame::{Frame, element};
use super::tile::{FEWEST_BITS, own_digits};
use crate::ir::{Builder, Space, Ty, Value};

/// What a pass over long rows orders by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Digit {
    /// So many bits of the key.
    Bits(u8),
    /// A byte, but only for keys whose higher bytes are those of the row's pivot.
    ByteUnderPivot,
    /// 0 below the pivot, 1 at it and 2 above it.
    Side,
}

impl Digit {
    pub fn of(self, b: &mut Builder, frame: &Frame, key: Value) -> Value {
        if let (Self::Side, Some(pivot)) = (self, frame.pivot) {
            let (is_below, is_at, [zero, one]) = (b.lt(key, pivot), b.eq(key, pivot), [0, 1].map(|side| b.word(side)));
            let rest = b.select(is_at, one, 2_usize);
            return b.select(is_below, zero, rest);
        }
        let shifted = b.shr(key, frame.shift);
        let low = b.convert(Ty::U32, shifted);
        b.and(low, (1_usize << self.bits()) - 1)
    }

    pub fn has_pivot(self) -> bool {
        matches!(self, Self::ByteUnderPivot | Self::Side)
    }

    pub fn bits(self) -> usize {
        match self {
            Self::Bits(bits) => bits.into(),
            Self::ByteUnderPivot => 8,
            Self::Side => FEWEST_BITS,
        }
    }

    /// For each of a thread's values, how many items have it in the tiles before the block's, up to that, and in all.
    pub fn sums(self, b: &mut Builder, frame: &Frame) -> Vec<[Value; 3]> {
        let ((first, each, _), earlier) = (own_digits(b, self.bits()), b.max(frame.tile, 1_usize));
        let (tiles, row) =
            ([b.sub(earlier, 1_usize), frame.tile, b.sub(frame.split, 1_usize)], [frame.row, frame.split]);
        let load = |number: usize| {
            let value = b.add(first, number);
            let value = b.and(value, (1_usize << self.bits()) - 1);
            tiles.map(|tile| self.counted(b, frame.counts, row, value, tile))
        };
        (0..each).map(load).collect()
    }

    /// The address of the count of one value in a tile.
    pub fn count_address(
        self,
        b: &mut Builder,
        counts: Value,
        [row, tiles]: [Value; 2],
        value: Value,
        tile: Value,
    ) -> Value {
        let tile = element(b, row, tiles, tile);
        let first = b.mul_add(tile, 4_usize << self.bits(), counts);
        b.address(first, value, 4)
    }

    /// From the running sums of the counts, how many items have a value in a row's tiles up to this one.
    pub fn counted(self, b: &mut Builder, sums: Value, row: [Value; 2], value: Value, tile: Value) -> Value {
        let address = self.count_address(b, sums, row, value, tile);
        b.load(Space::ReadOnly, Ty::U32, address, 0, 4)[0]
    }
}
