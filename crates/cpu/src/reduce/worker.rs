//! One thread's part of a reduction: elements to states, and states to results.
//!
//! All memory here is either the call's operands, at indices inside its shape, or regions of the worker's
//! scratch memory that `new` sized for the plan. That is the reason for every `unsafe` block below.

#![allow(clippy::undocumented_unsafe_blocks, reason = "one reason, stated for the module")]

use std::ops::Range;

use polyop_core::DType;
use polyop_core::kernel::{MAX_RUN, ReductionCall, Slot, Source};
use smallvec::{SmallVec, smallvec};

use super::chain::{CHAIN, MAX_WORDS, Rows};
use super::moves::{Moves, grid_of};
use super::plan::{Batch, COLUMNS, LEAF, Plan};
use super::states::{Frame, Loops, States};
use crate::buffer::{Grid, Scratch};
use crate::dense::{Cursor, half, is_plain};
use crate::lanes::MAX_LANES;
use crate::transfer::{Movers, scratch_bytes};

pub(super) struct Worker<'a> {
    call: &'a ReductionCall<'a>,
    plan: Plan,
    movers: Moves<'a>,
    frame: Frame,
    words: usize,
    /// A buffer for each input, then the movers' scratch memory.
    buffers: *mut u8,
    buffer_bytes: usize,
    /// Arrays of states, `level_bytes` apart: one for each level of the tree.
    levels: *mut u8,
    level_bytes: usize,
    /// The states of a block's leaves, for each result of a batch.
    leaves: States,
    _scratch: Scratch,
}

/// The dtype of a state's words.
pub(super) fn word(call: &ReductionCall<'_>) -> DType {
    if call.compute().lane_bits() == 32 { DType::U32 } else { DType::U64 }
}

impl<'a> Worker<'a> {
    pub fn new(call: &'a ReductionCall<'a>, plan: Plan, words: usize, loops: Loops, movers: &'a Movers) -> Self {
        let (inputs, count) = (call.inputs().len(), call.counts().0);
        let elements = if plan.along { plan.block } else { MAX_RUN * plan.width() };
        let buffer_bytes = elements * call.compute().size().max(4) + 64;
        let level_bytes = words * plan.spread_width() * word(call).size() + 64;
        let splat_len = if plan.along && count >= LEAF { LEAF } else { MAX_LANES };
        let splat_bytes = splat_len * call.compute().size().max(4);
        let buffers_bytes =
            inputs.max(call.outputs().len()) * buffer_bytes + inputs * splat_bytes + scratch_bytes(elements);
        let levels_bytes = (count.max(1).ilog2() as usize + 6) * level_bytes;
        let leaf_columns =
            if plan.along { (plan.block.min(count).div_ceil(LEAF) * plan.batch_len + 1) * COLUMNS } else { 0 };
        let scratch = Scratch::new(buffers_bytes + levels_bytes + words * leaf_columns * word(call).size());
        let (splats, movers) = (scratch.bytes().grid().start, Moves(movers));
        let cursors = smallvec![Cursor::UNUSED; inputs + 2 + call.outputs().len()];
        let (buffers, levels) = (splats.wrapping_add(inputs * splat_bytes), splats.wrapping_add(buffers_bytes));
        let leaves = States::new(levels.wrapping_add(levels_bytes), word(call), leaf_columns);
        let mut frame = Frame { cursors, inputs, loops };
        for (index, slot) in
            call.inputs().iter().enumerate().filter(|(_, slot)| matches!(slot.source, Source::Scalar(_)))
        {
            let splat = Grid::dense(splats.wrapping_add(index * splat_bytes), slot.dtype, 0);
            unsafe { movers.copy(grid_of(slot, &[], |_| [0; 3]), splat, (splat_len, 1)) };
            frame.cursors[index].start = splat.start;
        }
        Self { call, plan, movers, frame, words, buffers, buffer_bytes, levels, level_bytes, leaves, _scratch: scratch }
    }

    pub fn level(&self, depth: usize) -> States {
        States::new(self.levels.wrapping_add(depth * self.level_bytes), word(self.call), self.plan.spread_width())
    }

    fn buffer(&self, index: usize) -> *mut u8 {
        self.buffers.wrapping_add(index * self.buffer_bytes)
    }

    fn mover_scratch(&self) -> *mut u8 {
        self.buffer(self.frame.inputs.max(self.call.outputs().len()))
    }

    /// A slot at a batch's first result and reduced element `element`, with these dimensions as its columns and rows.
    #[inline(always)]
    fn grid(&self, slot: &Slot, batch: Batch, element: usize, dims: [usize; 2]) -> Grid {
        let (iter, batch_dim) = (self.call.iter(), self.plan.batch_dim);
        grid_of(slot, iter.operands(), |strides| {
            let (mut offset, mut rest) = (batch.first as isize * strides[batch_dim], element);
            for (dim, &len) in iter.shape().iter().enumerate() {
                if dim == iter.reduced_dims() {
                    rest = batch.outer;
                }
                if dim != batch_dim && rest != 0 {
                    let (index, above) = if rest < len { (rest, 0) } else { (rest % len, rest / len) };
                    (offset, rest) = (offset + index as isize * strides[dim], above);
                }
            }
            [offset, strides[dims[0]], strides[dims[1]]]
        })
    }

    /// The inputs that are not scalars.
    fn varying(&self) -> SmallVec<[(usize, &'a Slot); 4]> {
        self.call.inputs().iter().enumerate().filter(|(_, slot)| !matches!(slot.source, Source::Scalar(_))).collect()
    }

    /// Whether some reduced elements lie in one row of dimension 0.
    fn is_one_row(&self, range: &Range<usize>) -> bool {
        let len = self.call.iter().shape()[0];
        range.end <= len || range.start % len + range.len() <= len
    }

    /// The states of a batch over a nonempty range of elements, written to `into`.
    pub fn reduce(&mut self, batch: Batch, range: Range<usize>, into: States) {
        let tail = if self.plan.along { range.end - range.len() % COLUMNS } else { range.start };
        if tail == range.start {
            return self.tree(batch, range, into, 1, false);
        }
        // Spread each row over columns, turn those to a lane for each result, and halve them.
        let (spread, turned, width) = (self.level(1), self.level(2), batch.len.next_multiple_of(MAX_LANES));
        self.tree(batch, range.start..tail, spread, 2, true);
        for word in 0..self.words {
            let (from, to) = (
                Grid { column: COLUMNS as isize, row: 1, ..spread.0.at(0, word) },
                Grid { row: width as isize, ..turned.0.at(0, word) },
            );
            unsafe {
                self.movers.copy(from, to, (batch.len, COLUMNS));
                self.movers.pad(to, batch.len, (width, COLUMNS));
            }
        }
        unsafe { self.frame.halve(turned, COLUMNS, width, into) };
        if tail < range.end {
            self.fold_across(batch, tail..range.end, spread);
            unsafe { self.frame.combine(into, spread, into, width) };
        }
    }

    /// Halves the range down to what one fold takes, using the levels from `depth` on.
    fn tree(&mut self, batch: Batch, range: Range<usize>, into: States, depth: usize, along: bool) {
        let (unit, spare) = (if along { self.plan.block } else { MAX_RUN }, self.level(depth));
        if range.len() <= unit {
            return if along { self.fold_along(batch, range, into) } else { self.fold_across(batch, range, into) };
        }
        let middle = range.start + range.len().div_ceil(unit).div_ceil(2) * unit;
        self.tree(batch, range.start..middle, into, depth, along);
        self.tree(batch, middle..range.end, spare, depth + 1, along);
        let width = if along { batch.len * COLUMNS } else { batch.len.next_multiple_of(MAX_LANES) };
        unsafe { self.frame.combine(into, spare, into, width) };
    }

    /// Folds one run, with a lane for each result.
    fn fold_across(&mut self, batch: Batch, range: Range<usize>, into: States) {
        let (width, dims, row_len) =
            (batch.len.next_multiple_of(MAX_LANES), [self.plan.batch_dim, 0], self.call.iter().shape()[0]);
        for (index, slot) in self.varying() {
            let mut grid = self.grid(slot, batch, range.start, dims);
            let is_taken = self.frame.loops.fold.vector.takes_as_is(slot, grid.dtype);
            if !(is_taken && grid.column == 1 && width == batch.len && self.is_one_row(&range)) {
                let (filled, pitch) = if grid.column == 0 { (MAX_LANES, MAX_LANES) } else { (batch.len, width) };
                let (buffer, mut next) = (Grid::dense(self.buffer(index), slot.dtype, pitch), range.start);
                while next < range.end {
                    let rows = (row_len - next % row_len).min(range.end - next);
                    let (from, to) = (self.grid(slot, batch, next, dims), buffer.at(0, next - range.start));
                    unsafe { self.movers.transfer(slot, from, to, (filled, rows), self.mover_scratch()) };
                    next += rows;
                }
                unsafe { self.movers.pad(buffer, filled, (pitch, range.len())) };
                grid = Grid { column: (grid.column != 0).into(), ..buffer };
            }
            let (bytes, half) = (grid.dtype.size() as isize, half(grid.dtype));
            self.frame.cursors[index] =
                Cursor { start: grid.start, column: grid.column * bytes, row: 0, item: grid.row * bytes, half };
        }
        self.frame.set_output(0, into.cursor(0));
        unsafe { self.frame.run(self.frame.loops.fold, width, 1, range.len()) };
    }

    /// Folds up to a block of each result's elements, a multiple of `COLUMNS`, into that many states each.
    fn fold_along(&mut self, batch: Batch, range: Range<usize>, into: States) {
        let chain = self.frame.loops.chain.filter(|_| self.words <= MAX_WORDS);
        let (whole, rest, width) = (range.len() / LEAF, range.len() % LEAF, batch.len * COLUMNS);
        let before_rest = if chain.is_some() { whole.div_ceil(CHAIN) } else { whole };
        let groups = before_rest + usize::from(rest > 0);
        let (states, is_one_row) = (if groups == 1 { into } else { self.leaves }, self.is_one_row(&range));
        let place = |(index, slot)| (index, slot, self.grid(slot, batch, range.start, [0, self.plan.batch_dim]));
        let inputs: SmallVec<[_; 4]> = self.varying().into_iter().map(place).collect();
        let fold = self.frame.loops.fold;
        let is_direct = |slot, grid: Grid| fold.vector.takes_as_is(slot, grid.dtype) && grid.column == 1 && is_one_row;
        // What is the same for every result stays in its buffer, so that one call can take the whole batch.
        let together = inputs.iter().all(|&(_, slot, grid)| is_direct(slot, grid) || grid.row == 0);
        let (results, mut steps): (_, SmallVec<[isize; 8]>) =
            (if together && chain.is_some() { batch.len } else { 1 }, smallvec![0; self.frame.inputs]);
        for first in (0..batch.len).step_by(results) {
            for &(index, slot, grid) in &inputs {
                let dtype = if is_direct(slot, grid) { grid.dtype } else { slot.dtype };
                let (mut start, mut bytes) = (grid.at(0, first).start, dtype.size() as isize);
                if is_direct(slot, grid) {
                    steps[index] = grid.row * bytes;
                } else {
                    let constant = grid.column == 0 && is_one_row;
                    if first == 0 || grid.row != 0 {
                        let end = if constant { range.end.min(range.start + LEAF) } else { range.end };
                        self.stage_row(slot, Batch { first: batch.first + first, ..batch }, range.start..end, index);
                    }
                    (start, bytes) = (self.buffer(index), if constant { 0 } else { bytes });
                }
                self.frame.cursors[index] = Cursor {
                    start,
                    column: bytes,
                    row: LEAF as isize * bytes,
                    item: COLUMNS as isize * bytes,
                    half: half(dtype),
                };
            }
            let to = states.from(first * COLUMNS).cursor(width);
            if let Some(chain) = chain {
                let (inputs, steps) = (&self.frame.cursors[..], &steps[..]);
                let buffers = Cursor { start: self.buffers, row: self.buffer_bytes as isize, ..Cursor::UNUSED };
                unsafe {
                    chain(&Rows {
                        inputs,
                        steps,
                        buffers,
                        results,
                        leaves: whole,
                        run: MAX_RUN,
                        lookahead: self.frame.loops.lookahead,
                        states: to,
                    })
                };
            } else if whole > 0 {
                self.frame.set_output(0, to);
                unsafe { self.frame.run(self.frame.loops.fold, COLUMNS, whole, MAX_RUN) };
            }
            if rest > 0 {
                for &(index, ..) in &inputs {
                    let cursor = &mut self.frame.cursors[index];
                    (cursor.start, cursor.row) =
                        (cursor.start.wrapping_offset(whole as isize * cursor.row), steps[index]);
                }
                self.frame.set_output(0, states.from(before_rest * width + first * COLUMNS).cursor(COLUMNS));
                unsafe { self.frame.run(self.frame.loops.fold, COLUMNS, results, rest / COLUMNS) };
            }
        }
        unsafe { self.frame.halve(states, groups, width, into) };
    }

    /// Gathers one result's elements into buffer `index`, as many rows at a time as lie evenly.
    fn stage_row(&self, slot: &Slot, batch: Batch, range: Range<usize>, index: usize) {
        let (reduced, _) = self.call.shapes();
        let (row_len, plane) = (reduced[0], reduced.get(1).copied().unwrap_or(1));
        let mut next = range.start;
        while next < range.end {
            let width = (row_len - next % row_len).min(range.end - next);
            let rows =
                if width == row_len { (plane - next / row_len % plane).min((range.end - next) / row_len) } else { 1 };
            let to = Grid::dense(self.buffer(index), slot.dtype, width).at(next - range.start, 0);
            unsafe {
                self.movers.transfer(
                    slot,
                    self.grid(slot, batch, next, [0, 1]),
                    to,
                    (width, rows),
                    self.mover_scratch(),
                )
            };
            next += width * rows;
        }
    }

    /// The state of no elements, for each result of a batch.
    pub fn empty(&mut self, into: States) {
        self.frame.set_output(0, into.cursor(0));
        unsafe { self.frame.run(self.frame.loops.empty, self.plan.width(), 1, 1) };
    }

    /// Merges the states of a batch's splits, which lie `width` columns apart, into the first.
    pub fn merge(&mut self, batch: Batch, states: States) {
        let (width, filled) = (self.plan.width(), batch.len.next_multiple_of(MAX_LANES));
        for split in 0..self.plan.splits {
            unsafe { self.movers.pad(states.from(split * width).0, filled, (width, self.words)) };
        }
        unsafe { self.frame.halve(states, self.plan.splits, width, states) };
    }

    /// Writes a batch's results.
    pub fn finish(&mut self, batch: Batch, states: States) {
        let (outputs, width) = (self.call.outputs(), batch.len.next_multiple_of(MAX_LANES));
        let mut buffered = SmallVec::<[(Grid, &Slot, Grid); 2]>::new();
        self.frame.cursors[self.frame.inputs] = states.cursor(0);
        for (index, slot) in outputs.iter().enumerate() {
            let mut grid = self.grid(slot, batch, 0, [self.plan.batch_dim, 0]);
            if !(is_plain(slot, grid.dtype) && grid.column == 1 && width == batch.len) {
                let buffer = Grid::dense(self.buffer(index), slot.dtype, width);
                buffered.push((buffer, slot, std::mem::replace(&mut grid, buffer)));
            }
            self.frame
                .set_output(index, Cursor { start: grid.start, column: slot.dtype.size() as isize, ..Cursor::UNUSED });
        }
        unsafe { self.frame.run(self.frame.loops.finish, width, 1, 1) };
        for (buffer, slot, to) in buffered {
            unsafe { self.movers.transfer(slot, buffer, to, (batch.len, 1), self.mover_scratch()) };
        }
    }
}
