//! Prefetching, which asks the processor for memory before a loop needs it.

use polyop_core::__private::inlined;
use smallvec::SmallVec;

use crate::buffer::{Content, Grid, Rect};
use crate::lanes::isa::prefetch as line;

/// The bytes in a cache line.
pub(crate) const LINE: usize = 64;
const PAGE: usize = 4 << 10;
/// How far ahead a stream is asked for. This and the next two were chosen on the race's `reduce` group, also at 6000².
const AHEAD: usize = 8 << 10;
/// The most work, in a kernel's estimated nanoseconds, whose input is likely to be in the last cache.
const CACHED: usize = 800_000;
/// The most primitives for a run with which a fold does little but load.
const CHEAP: usize = 40;

/// For a copy that is at a row of `bytes`, in rows `pitch` bytes apart. The hardware does not foresee short rows in
/// different pages. Chosen on the race's `sum per channel 14x14`.
#[inlined]
pub(crate) fn rows(row: *const u8, bytes: usize, pitch: isize) {
    if bytes <= PAGE / 2 && pitch.unsigned_abs() >= PAGE {
        all(row.wrapping_offset(pitch.wrapping_mul(4)), bytes);
    }
}

/// For a short row.
#[inlined]
pub(crate) fn all(row: *const u8, bytes: usize) {
    for offset in (0..bytes + LINE - 1).step_by(LINE) {
        line(row.wrapping_add(offset));
    }
}

/// For a tensor that is read or written next. The hardware foresees a stream only after its first few lines. Chosen on the
/// race's lists of small tensors.
#[inlined]
pub(crate) fn start(first: *const u8) {
    (0..6).for_each(|index| line(first.wrapping_add(index * LINE)));
}

/// Whether a stream is asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lookahead(bool);

#[inlined]
impl Lookahead {
    /// For rows that lie side by side, whose loads the hardware foresees.
    pub const NONE: Self = Self(false);

    /// For folds that take `nanoseconds` in all, and spend `cost` primitives on a run. A prefetch takes a
    /// load's turn, which slows a sum in the cache by a quarter.
    pub fn of(nanoseconds: usize, cost: usize) -> Self {
        Self(nanoseconds > CACHED || cost > CHEAP)
    }

    /// For a loop that is about to read so many bytes from `start` on, which are a constant number.
    pub fn ask(self, start: *const u8, bytes: usize) {
        if self.0 {
            (0..bytes / LINE).for_each(|index| line(start.wrapping_add(index * LINE + AHEAD)));
        }
    }
}

/// Memory that a task will soon need. It is asked for bit by bit between the passes over a block's states, which would
/// otherwise compute while no load is under way, and then wait.
#[derive(Default)]
pub(crate) struct Upcoming {
    stretches: SmallVec<[Stretch; 4]>,
    /// The lines to ask for at each step.
    pace: usize,
}

/// Rows of contiguous bytes, of which the first is done up to `offset`.
struct Stretch {
    start: *const u8,
    offset: usize,
    bytes: usize,
    rows: usize,
    pitch: isize,
}

impl Upcoming {
    /// Replaces what is left by these rectangles, the last of them first, to be asked for in so many `steps`.
    pub fn expect<'a>(&mut self, rects: impl Iterator<Item = Rect<'a>>, steps: usize) {
        self.stretches.clear();
        for rect in rects.filter(|rect| rect.content() != Content::Positions) {
            let rect = if rect.grid().column == 1 && rect.size().0 > 1 { rect } else { rect.turned() };
            let (Grid { start, dtype, column, row }, (width, height)) = (rect.grid(), rect.size());
            // Rows that share cache lines count as one, gaps and all.
            let is_close = row > 0 && row as usize <= width + LINE / dtype.size() && height > 0;
            let (width, rows) = if is_close { (row as usize * (height - 1) + width, 1) } else { (width, height) };
            if column == 1 && (row != 0 || height == 1) {
                self.stretches.push(Stretch {
                    start,
                    offset: 0,
                    bytes: width * dtype.size(),
                    rows,
                    pitch: row * dtype.size() as isize,
                });
            }
        }
        self.pace = self
            .stretches
            .iter()
            .map(|stretch| stretch.bytes.div_ceil(LINE) * stretch.rows)
            .sum::<usize>()
            .div_ceil(steps);
    }

    #[inline]
    pub fn step(&mut self) {
        let mut left = self.pace;
        while left > 0
            && let Some(stretch) = self.stretches.last_mut()
        {
            let lines = left.min((stretch.bytes - stretch.offset).div_ceil(LINE));
            (0..lines).for_each(|index| line(stretch.start.wrapping_add(stretch.offset + index * LINE)));
            (left, stretch.offset) = (left - lines, stretch.offset + lines * LINE);
            if stretch.offset >= stretch.bytes {
                (stretch.start, stretch.offset, stretch.rows) =
                    (stretch.start.wrapping_offset(stretch.pitch), 0, stretch.rows - 1);
                if stretch.rows == 0 {
                    self.stretches.pop();
                }
            }
        }
    }
}
