//! Arrays of a reduction's states, and combining them.

use polyop_core::DType;

use super::chain::ChainLoop;
use crate::buffer::Grid;
use crate::dense::{Cursor, Extent, Loop};
use crate::prefetch::Lookahead;

/// States side by side in columns, each word of them in a row of its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct States(pub Grid);

impl States {
    pub fn new(start: *mut u8, word: DType, columns: usize) -> Self {
        Self(Grid::dense(start, word, columns))
    }

    pub fn from(self, column: usize) -> Self {
        Self(self.0.at(column, 0))
    }

    /// A cursor whose rows are `row` columns apart.
    pub fn cursor(self, row: usize) -> Cursor {
        let bytes = self.0.dtype.size() as isize;
        Cursor { start: self.0.start, column: bytes, row: row as isize * bytes, item: self.0.row * bytes, half: None }
    }
}

/// The loops of a reduction's stages.
#[derive(Clone, Copy, Debug)]
pub(super) struct Loops {
    pub fold: Loop,
    pub chain: Option<ChainLoop>,
    /// How `chain` prefetches.
    pub lookahead: Lookahead,
    pub combine: Loop,
    pub empty: Loop,
    pub finish: Loop,
}

/// The cursors of a stage: the call's inputs, two states, and the outputs.
pub(super) struct Frame {
    pub cursors: smallvec::SmallVec<[Cursor; 8]>,
    pub inputs: usize,
    pub loops: Loops,
}

impl Frame {
    /// Runs a stage.
    ///
    /// # Safety
    /// The cursors that it reads and writes are valid over the extent. `width` is whole vectors.
    #[inline]
    pub unsafe fn run(&self, stage: Loop, width: usize, rows: usize, run: usize) {
        // SAFETY: passed on to the caller.
        unsafe { (stage.run)(self.cursors.as_ptr(), &Extent { width, rows, run, absent: 0 }) }
    }

    pub fn set_output(&mut self, index: usize, cursor: Cursor) {
        self.cursors[self.inputs + 2 + index] = cursor;
    }

    /// Combines `more` into `states`, column by column.
    ///
    /// # Safety
    /// Both hold `width` states, which is whole vectors.
    #[inline(always)]
    pub unsafe fn combine(&mut self, states: States, more: States, into: States, width: usize) {
        let cursors = &mut self.cursors[self.inputs..][..3];
        (cursors[0], cursors[1], cursors[2]) = (states.cursor(0), more.cursor(0), into.cursor(0));
        // SAFETY: passed on to the caller.
        unsafe { self.run(self.loops.combine, width, 1, 1) }
    }

    /// Combines two or more `groups` of `width` states by halving, which overwrites them, into `into`.
    ///
    /// # Safety
    /// As for [`combine`](Self::combine), for every group.
    #[inline]
    pub unsafe fn halve(&mut self, states: States, mut groups: usize, width: usize, into: States) {
        while groups > 1 {
            let half = groups / 2;
            groups -= half;
            // SAFETY: both halves lie among the caller's groups.
            unsafe {
                self.combine(states, states.from(groups * width), if groups == 1 { into } else { states }, half * width)
            }
        }
    }
}
