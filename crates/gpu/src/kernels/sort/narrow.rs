//! Finds one more byte of each row's *pivot*: the key at a wanted rank.

use super::digit::Digit;
use super::tile::own_digits;
use crate::ir::{Builder, Space, Ty};
use crate::kernels::{Entry, Template};
use crate::parts::{Param, Prefix};

/// A block takes a row. A pivot has 16 bytes: the key so far, and the number of keys that are below any with those bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Narrow {
    /// The running sums of the counts, the pivots so far, and the new ones.
    pub(super) addresses: Param,
    /// The tiles of a row, the byte's shift and the rank.
    pub(super) numbers: Param,
}

impl Template for Narrow {
    fn name(&self) -> &'static str {
        "narrow"
    }

    fn generate(&self, b: &mut Builder, Entry { block, reader, .. }: Entry<'_>) {
        let ([sums, old, new], [tiles, shift, rank]) = (reader.array(b, self.addresses), reader.array(b, self.numbers));
        let (row, last, kind) = (b.convert(Ty::U64, block), b.sub(tiles, 1_usize), Digit::ByteUnderPivot);
        // No block has more threads than a byte has values.
        let (first, each, _) = own_digits(b, kind.bits());
        let digits: Vec<_> = (0..each).map(|number| b.add(first, number)).collect();
        let [old, new] = [old, new].map(|pivots| b.address(pivots, row, 16));
        let (key, below) =
            (b.load(Space::ReadOnly, Ty::U64, old, 0, 8)[0], b.load(Space::ReadOnly, Ty::U32, old, 8, 4)[0]);
        let rank = b.sub(rank, below);
        let counts: Vec<_> = digits.iter().map(|&digit| kind.counted(b, sums, [row, tiles], digit, last)).collect();
        let (starts, _) = Prefix::new(b).each(b, &counts);
        for ((digit, count), start) in digits.into_iter().zip(counts).zip(starts) {
            let end = b.add(start, count);
            let (has_started, has_not_ended) = (b.le(start, rank), b.lt(rank, end));
            let is_found = b.and(has_started, has_not_ended);
            b.when(is_found, |b| {
                let byte = b.convert(Ty::U64, digit);
                let byte = b.shl(byte, shift);
                let (key, below) = (b.or(key, byte), b.add(below, start));
                b.store(new, 0, 8, &[key]);
                b.store(new, 8, 4, &[below]);
            });
        }
    }
}
