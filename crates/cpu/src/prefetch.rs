//! Asks for memory before a loop needs it.

use polyop_core::__private::inlined;

use crate::lanes::isa::prefetch as line;

/// The bytes in a cache line.
pub(crate) const LINE: usize = 64;
const PAGE: usize = 4 << 10;
/// How far ahead a stream is asked for. This and the next two were chosen on the race's `reduce` group, also at 6000².
const AHEAD: usize = 8 << 10;
/// The most bytes that are likely to be in the last cache.
const CACHED: usize = 24 << 20;
/// The most primitives for a run with which a fold does little but load.
const CHEAP: usize = 40;

/// For a copy that is at a row of `bytes`, in rows `pitch` bytes apart. The hardware does not foresee short rows in
/// different pages. Chosen on the race's `sum per channel 14x14`.
#[inlined]
pub(crate) fn rows(row: *const u8, bytes: usize, pitch: isize) {
    if bytes <= PAGE / 2 && pitch.unsigned_abs() >= PAGE {
        let ahead = row.wrapping_offset(pitch.wrapping_mul(4));
        for offset in (0..bytes + LINE - 1).step_by(LINE) {
            line(ahead.wrapping_add(offset));
        }
    }
}

/// How much of a stream is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lookahead {
    EveryLine,
    /// One line in four. A prefetch takes a load's turn, which slows a sum in the cache by a quarter.
    Sparse,
}

#[inlined]
impl Lookahead {
    /// For folds that read `bytes` in all, and spend `cost` primitives on a run.
    pub fn of(bytes: usize, cost: usize) -> Self {
        if bytes <= CACHED && cost <= CHEAP { Self::Sparse } else { Self::EveryLine }
    }

    /// For a loop that reads on from `start`, and is at `offset`. That is a constant once the loop is unrolled.
    pub fn ask(self, start: *const u8, offset: usize) {
        if offset.is_multiple_of(4 * LINE) || (offset.is_multiple_of(LINE) && matches!(self, Self::EveryLine)) {
            line(start.wrapping_add(offset + AHEAD));
        }
    }
}
