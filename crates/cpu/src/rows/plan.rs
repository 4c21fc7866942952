//! How a call along dimensions is cut into tasks. The order of combination is fixed, so this affects only the speed.
//!
//! A task takes a *batch* of neighbouring rows, or one *split* of their length. It works through that in *blocks* whose
//! states stay in the cache. Both are a power of two of *items*: runs in a reduction, and elements in a scan.

use std::ops::Range;

use polyop_core::__private::Summary;
use polyop_core::Category;
use polyop_core::kernel::order::{LEAF_RUNS, run_count};
use polyop_core::kernel::{IterOperand, MAX_RUN, Slot, Source, TensorIterator};

use super::extremes::FEW;
use super::short;
use crate::dense::{Vector, Way};
use crate::lanes::MAX_LANES;
use crate::prefetch::LINE;

/// The elements in a leaf of the common order.
pub(super) const LEAF: usize = LEAF_RUNS * MAX_RUN;
/// The elements that pass through a buffer at a time, so that it stays in L1. Whole batches and squares may take more.
pub(super) const STAGED: usize = 4096;
/// The elements in a block of squares or of long rows that are read twice, and the most bytes in a block's states.
const BLOCK: usize = 1 << 15;
const STATE_BYTES: usize = 32 << 10;
/// About the fewest rows in a batch that is read in place with a lane for each, and in one that goes through a buffer.
const WIDE_BATCH: usize = 512;
const STAGED_BATCH: usize = 64;
/// Long rows are read fastest side by side, but a wide batch has more splits to merge.
pub(super) const WIDEST_BATCH: usize = 4 * WIDE_BATCH;
/// The fewest elements that are worth a copy of their own, as a part of a batch.
const PATCH: usize = 256;
/// From this length on, a scan takes a row alone. Shorter ones would spend too long on the top of their tree. Vectors of few
/// lanes have less to gain from a transpose. Both were chosen on the sweep's `cumsum`.
const LONG_SCAN: usize = 2048;
const LONG_SCAN_IN_FEW_LANES: usize = 768;
/// Tasks for each thread, so that a late one delays little.
const TASKS_PER_THREAD: usize = 4;
/// They are fewer if each would take less than so many nanoseconds, since starting and merging one takes about 500.
const SHORTEST_TASK: usize = 16_000;
/// The nanoseconds past which a row that can be split is, since a helper can leave for another job only between tasks.
const LONGEST_TASK: usize = 500_000;

/// What a vector's lanes hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Facing {
    /// Neighbouring elements of one row.
    Along,
    /// One element of each of some rows.
    Across,
    /// The elements of a few interleaved rows, as they lie in memory.
    Packed,
}

/// What a plan needs to know of a call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Survey {
    /// The elements in a row, and the rows.
    pub count: usize,
    pub rows: usize,
    /// The kept dimension that batches run along, and its length.
    pub batch_dim: usize,
    pub side: usize,
    /// Whether batches go on into the other kept dimensions, because it is short. `side` is then all the rows.
    pub is_spanning: bool,
    /// The rows in the kept dimensions before it, which are too short for batches.
    pub inner: usize,
    /// Whether a row is one dimension.
    pub is_straight: bool,
    /// Whether neighbouring rows lie nearer than a row's neighbouring elements.
    pub is_interleaved: bool,
    /// Whether a loop can take whole vectors of rows from each input as it is, or one value for all of them.
    pub is_direct_across: bool,
    /// Whether a row ends in a [`short`] leaf that a reduction folds where it lies.
    pub folds_short_leaf: bool,
    pub state_bytes: usize,
    pub lanes: usize,
    /// About how long one thread would take.
    pub nanoseconds: usize,
}

impl Survey {
    pub fn of<'a>(
        iter: &TensorIterator<'_>,
        inputs: impl Iterator<Item = &'a Slot> + Clone,
        (vector, summary): (Vector, &Summary),
        (state_bytes, nanoseconds): (usize, usize),
    ) -> Self {
        let (shape, kept) = (iter.shape(), iter.reduced_dims());
        let (count, rows) = (shape[..kept].iter().product(), shape[kept..].iter().product());
        let has_positions = inputs.clone().any(|slot| matches!(slot.source, Source::Position(_)));
        let operands = inputs.filter_map(|slot| match slot.source {
            Source::Operand(index) => Some((slot, &iter.operands()[usize::from(index)])),
            _ => None,
        });
        let is_interleaved = |dim: usize| {
            shape[dim] > 1
                && operands.clone().all(|(_, input)| input.strides()[dim].abs() <= input.strides()[0].abs().max(1))
        };
        // A side is short if it leaves lanes empty, or has too few elements to pay for starting its batches.
        let (patch, is_ragged) = (shape[kept].saturating_mul(count), !shape[kept].is_multiple_of(MAX_LANES));
        let is_short = shape[kept] < MAX_LANES || patch < if is_ragged { STAGED } else { STAGED / 4 };
        // Picking single elements from sides that are longer than a line of the cache would bring each line many times.
        let is_wide = operands.clone().any(|(_, input)| shape[kept] > LINE / input.dtype().size());
        let is_worth_a_copy = patch >= if is_wide { 1 } else { PATCH };
        let is_spanning = count < LEAF && is_short && shape[kept] < rows && is_worth_a_copy && is_interleaved(kept);
        let batch_dim = match is_spanning || !is_short || (count >= LEAF && is_interleaved(kept)) {
            true => kept,
            false => (kept..shape.len()).max_by_key(|&dim| shape[dim]).unwrap_or(kept),
        };
        let is_direct_across = kept == 1
            && !is_spanning
            && operands.clone().all(|(slot, input)| match input.strides()[batch_dim] {
                1 => vector.takes_as_is(slot, input.dtype()),
                stride => stride == 0,
            });
        let is_interleaved = is_interleaved(batch_dim);
        let is_direct_along = (kept == 1 && !is_interleaved && !has_positions)
            && operands.clone().all(|(slot, input)| input.strides()[0] == 1 && vector.takes_as_is(slot, input.dtype()));
        let do_rows_adjoin = operands.clone().all(|(_, input)| input.strides()[batch_dim] == count as isize);
        let folds_short_leaf = is_direct_along && short::suits(count, do_rows_adjoin, vector.lanes, summary);
        let inner = shape[kept..batch_dim].iter().product();
        let side = if is_spanning { rows } else { shape[batch_dim] };
        let (lanes, nanoseconds) = (vector.lanes, nanoseconds.saturating_add(rows / 4));
        Self {
            count,
            rows,
            batch_dim,
            side,
            is_spanning,
            inner,
            is_straight: kept == 1,
            is_interleaved,
            is_direct_across,
            folds_short_leaf,
            state_bytes,
            lanes,
            nanoseconds,
        }
    }

    /// The threads that it should be cut for, as a member of a list with so many elements. The others keep the rest busy.
    pub fn threads_among(&self, elements: usize, threads: usize) -> usize {
        let task = (elements / (2 * TASKS_PER_THREAD * threads)).max(1);
        match self.count.saturating_mul(self.rows).div_ceil(task) {
            ..=1 => 1,
            tasks => tasks.div_ceil(TASKS_PER_THREAD).max(2).min(threads),
        }
    }

    /// The tasks that keep so many threads busy.
    fn tasks(&self, threads: usize) -> usize {
        threads * (self.nanoseconds / threads / SHORTEST_TASK).clamp(1, TASKS_PER_THREAD)
    }

    /// The elements in each of those.
    fn share(&self, threads: usize) -> usize {
        self.count.saturating_mul(self.rows) / self.tasks(threads)
    }

    /// How to give each element a result, where rows from `long` elements on are worth walking along.
    pub fn facing_for_results(&self, long: usize) -> Facing {
        let is_few = self.side < MAX_LANES / 2;
        let is_along = if is_few { self.count >= 2 * MAX_LANES } else { self.count >= long && !self.is_interleaved };
        if is_along { Facing::Along } else { Facing::Across }
    }
}

/// Neighbouring rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Batch {
    /// The index in the batch dimension, which goes on past its end if batches span several.
    pub first: usize,
    /// The index among the other kept dimensions.
    pub outer: usize,
    pub len: usize,
}

impl Batch {
    /// At most so many of its rows from one on, if it has that one.
    pub fn part(self, row: usize, most: usize) -> Option<Self> {
        (row < self.len).then(|| Self { first: self.first + row, len: most.min(self.len - row), ..self })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub survey: Survey,
    pub facing: Facing,
    /// The most rows in a batch.
    pub batch_len: usize,
    pub batches: usize,
    /// The rows on each side that are in even batches. The few after them are a batch of their own.
    even: usize,
    /// The items in a row, in a block and in a split.
    pub items: usize,
    pub block: usize,
    pub split: usize,
    pub splits: usize,
    /// The most elements of an operand that are in a buffer at a time.
    pub buffered: usize,
    /// How a scan takes squares, if it does.
    pub way: Option<Way>,
    /// Whether it is for a reduction that needs no order.
    pub is_unordered: bool,
}

fn floor_power_of_two(value: usize) -> usize {
    1 << value.max(1).ilog2()
}

fn whole_vectors(rows: usize) -> usize {
    (rows / MAX_LANES).max(1) * MAX_LANES
}

impl Plan {
    /// The plan of a reduction, or of that in a row-wise op.
    pub fn of_reduction(survey: Survey, threads: usize, is_rowwise: bool) -> Self {
        let Survey { count, rows, side, is_interleaved, is_direct_across, folds_short_leaf, state_bytes, .. } = survey;
        let share = survey.share(threads);
        // A row-wise op reads its block again. Along rows, most of the room for states is seldom touched.
        let (most, room) = if is_rowwise { (BLOCK, 1) } else { (4 * BLOCK, if is_interleaved { 1 } else { 4 }) };
        let block = floor_power_of_two(share.clamp(STAGED, most).min(room * STATE_BYTES / state_bytes * MAX_RUN));
        let (facing, batch_len) = match count {
            LEAF.. if is_interleaved && side < STAGED_BATCH => (Facing::Packed, side),
            _ if is_interleaved && is_direct_across => {
                // Short rows keep the states of all their runs at once.
                let most =
                    if count < LEAF { 4 * STATE_BYTES / state_bytes / run_count(count).max(1) } else { WIDEST_BATCH };
                (Facing::Across, whole_vectors((2 * rows / threads).min(most)).clamp(WIDE_BATCH, WIDEST_BATCH))
            }
            // Only the states need room, which a row has before and after they are transposed.
            ..LEAF if folds_short_leaf => {
                (Facing::Across, whole_vectors(STATE_BYTES / (2 * LEAF_RUNS) / state_bytes) | MAX_LANES)
            }
            // Starting a batch takes a dozen passes. With an odd number of vectors, its buffer's rows use all sets of the cache.
            ..LEAF => {
                (Facing::Across, whole_vectors(STAGED / count.max(1)).clamp(STAGED_BATCH, WIDE_BATCH) | MAX_LANES)
            }
            _ if is_interleaved => (Facing::Across, STAGED_BATCH),
            // What follows the whole leaves of a row is combined across rows, and so wants a vector of them.
            _ if block / count >= MAX_LANES || (count <= STAGED && !count.is_multiple_of(LEAF)) => {
                let is_little_staged = folds_short_leaf || count % LEAF < LEAF / 4;
                (Facing::Along, whole_vectors(block / count).min(STAGED_BATCH << u32::from(is_little_staged)))
            }
            _ => (Facing::Along, (block / count).max(1)),
        };
        let (items, batch_len) = (run_count(count), batch_len.min(side));
        let block = match facing {
            Facing::Along if batch_len > 1 => items.next_power_of_two(),
            // A leaf that goes through a buffer must be taken whole, and a wide batch's states would not fit in L1.
            Facing::Across if is_direct_across && count >= LEAF => floor_power_of_two(block / MAX_RUN / batch_len),
            _ => floor_power_of_two(block / MAX_RUN / batch_len).max(LEAF_RUNS),
        };
        // Up to a leaf of each row passes through a buffer, or else at most the single elements after the runs. A row that is
        // alone in its batch can always take its leaf there.
        const { assert!(LEAF * MAX_LANES <= STAGED) };
        let each = match facing {
            _ if folds_short_leaf => MAX_RUN,
            Facing::Across if is_direct_across => MAX_RUN,
            Facing::Along => count % LEAF,
            _ => count.min(LEAF),
        };
        let buffered = STAGED.max(each * batch_len.next_multiple_of(MAX_LANES));
        let plan = Self { buffered, ..Self::unsplit(survey, facing, batch_len, items, block) };
        if is_rowwise { plan.split_if_idle(threads) } else { plan.split_for(threads) }
    }

    /// The plan for [`Extremes`](super::extremes::Extremes), if the input lies as that needs. Its items are elements.
    pub fn of_extremes(survey: Survey, input: &IterOperand, threads: usize) -> Option<Self> {
        let Survey { count, side, batch_dim, .. } = survey;
        let is_contiguous = |dim: usize, len: usize| input.strides()[dim] == 1 && len >= FEW;
        let share = survey.share(threads).clamp(4 * STAGED, 16 * BLOCK);
        // Across rows, the formula is as fast for 32 bits, and for floats it has less to do for each result.
        let pays_across = input.dtype().size() < 4 && (count >= FEW || input.dtype().category() < Category::Float);
        let (facing, batch_len) = match count {
            _ if count == 0 || !survey.is_straight || survey.is_spanning => return None,
            _ if is_contiguous(0, count) => (Facing::Along, (share / count).clamp(1, WIDE_BATCH)),
            _ if pays_across && is_contiguous(batch_dim, side / 4) => (Facing::Across, WIDEST_BATCH),
            _ => return None,
        };
        let batch_len = batch_len.min(side);
        let block = if batch_len > 1 && facing == Facing::Along {
            count.next_power_of_two()
        } else {
            floor_power_of_two(share / batch_len)
        };
        let survey = Survey { is_direct_across: false, ..survey };
        Some(Self { is_unordered: true, ..Self::unsplit(survey, facing, batch_len, count, block) }.split_for(threads))
    }

    pub fn of_scan(survey: Survey, threads: usize) -> Self {
        let Survey { count, rows, lanes, .. } = survey;
        let facing = survey.facing_for_results(if lanes < MAX_LANES { LONG_SCAN_IN_FEW_LANES } else { LONG_SCAN });
        // Along a row, the upper levels of the tree take as much room again.
        let room = if facing == Facing::Along { STATE_BYTES / 2 } else { STATE_BYTES };
        let states = floor_power_of_two(STAGED.min(room / survey.state_bytes)).max(2 * MAX_LANES);
        let batch_len = match facing {
            Facing::Across if survey.is_interleaved && !survey.is_spanning => {
                whole_vectors(rows / threads).clamp(STAGED_BATCH, WIDE_BATCH)
            }
            Facing::Across => whole_vectors(states / count),
            _ => 1,
        };
        let batch_len = batch_len.min(survey.side);
        let width = if facing == Facing::Along { 1 } else { batch_len.next_multiple_of(MAX_LANES) };
        let block =
            if count <= states / width { count.next_power_of_two() } else { floor_power_of_two(states / width) }.max(2);
        Self::unsplit(survey, facing, batch_len, count, block).split_if_idle(threads)
    }

    /// The plan of a scan in squares, unless too much of those would be padding.
    pub fn of_squares(survey: Survey, threads: usize) -> Option<Self> {
        let Survey { count, rows, lanes, .. } = survey;
        let padded = count.next_multiple_of(lanes);
        let most = survey.share(threads).clamp(STAGED, BLOCK);
        // A square in one row takes longer, since the lanes' totals wait for each other. But threads can share fewer rows.
        let long = if rows < 2 * MAX_LANES * threads { lanes * lanes } else { STAGED };
        let (way, batch_len) = match survey.facing_for_results(long) {
            Facing::Along => (Way::Along, (STAGED / padded).max(1)),
            _ if survey.is_interleaved && !survey.is_spanning => {
                (Way::Down, whole_vectors(rows / threads).clamp(STAGED_BATCH, WIDEST_BATCH))
            }
            _ if survey.is_interleaved || (padded != count && count < 4 * lanes) => {
                (Way::Down, whole_vectors(STAGED / padded))
            }
            _ => (Way::Beside, whole_vectors(if padded == count { most } else { STAGED } / padded)),
        };
        let (facing, unit) = (if way == Way::Down { Facing::Across } else { Facing::Along }, way.elements(lanes));
        let batch_len = batch_len.min(survey.side);
        let width = if facing == Facing::Along { batch_len } else { batch_len.next_multiple_of(MAX_LANES) };
        let block = if count <= most / width { count.next_power_of_two() } else { floor_power_of_two(most / width) };
        let plan = Self::unsplit(survey, facing, batch_len, count, block.max(unit));
        let buffered = STAGED.max(width * plan.block.min(count.next_multiple_of(lanes)));
        // A tree along a row has many short passes, so more padding pays there.
        (count.next_multiple_of(unit) <= count + if way == Way::Along { count } else { count / 4 })
            .then(|| Self { way: Some(way), buffered, ..plan }.split_if_idle(threads))
    }

    fn unsplit(survey: Survey, facing: Facing, batch_len: usize, items: usize, block: usize) -> Self {
        let is_in_place = facing == Facing::Across && survey.is_direct_across && survey.side >= MAX_LANES;
        let even = if is_in_place { whole_vectors(survey.side) } else { survey.side };
        let batches = (even.div_ceil(batch_len) + usize::from(even < survey.side)) * (survey.rows / survey.side);
        let split = items.next_power_of_two().max(block);
        Self {
            survey,
            facing,
            batch_len,
            batches,
            even,
            items,
            block,
            split,
            splits: 1,
            buffered: STAGED,
            way: None,
            is_unordered: false,
        }
    }

    fn split_for(self, threads: usize) -> Self {
        let tasks = self.survey.tasks(threads).max(self.survey.nanoseconds / LONGEST_TASK);
        if threads == 1 || self.batches >= tasks {
            return self;
        }
        let split = floor_power_of_two(self.items / tasks.div_ceil(self.batches)).max(self.block);
        Self { split, splits: self.items.div_ceil(split).max(1), ..self }
    }

    /// For an op that must read a split row twice.
    fn split_if_idle(self, threads: usize) -> Self {
        if 2 * self.batches <= threads { self.split_for(threads) } else { self }
    }

    /// The batch and the split of a task. Neighbouring tasks read neighbouring memory.
    pub fn task(&self, task: usize) -> (usize, usize) {
        match self.facing {
            _ if self.splits == 1 => (task, 0),
            Facing::Across => (task % self.batches, task / self.batches),
            _ => (task / self.splits, task % self.splits),
        }
    }

    pub fn batch(&self, index: usize) -> Batch {
        let (side, even_batches) = (self.survey.side, self.even.div_ceil(self.batch_len));
        let per_side = even_batches + usize::from(self.even < side);
        // Batches that share cache lines follow each other.
        let (outer, index) = match self.survey.inner {
            1 if index < per_side => (0, index),
            inner => (index / inner / per_side * inner + index % inner, index / inner % per_side),
        };
        let (first, end) = if index < even_batches { (index * self.batch_len, self.even) } else { (self.even, side) };
        Batch { first, outer, len: self.batch_len.min(end - first) }
    }

    /// The batch and the items of the block that a thread will likely take after the one that ends at `end`.
    pub fn after(&self, batch: Batch, end: usize) -> Option<(Batch, Range<usize>)> {
        let next = Batch {
            first: batch.first + batch.len,
            len: batch.len.min(self.survey.side - batch.first - batch.len),
            ..batch
        };
        let (batch, start) = if end < self.items { (batch, end) } else { (next, 0) };
        (batch.len > 0).then(|| (batch, start..self.items.min(start + self.block)))
    }

    /// The items of each block in a split.
    pub fn blocks(&self, split: usize) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let (block, end) = (self.block, self.items.min((split + 1) * self.split));
        (split * self.split..end).step_by(block).map(move |start| start..end.min(start + block))
    }

    /// The columns that a state for each row of a batch takes.
    pub fn width(&self) -> usize {
        self.batch_len.next_multiple_of(MAX_LANES)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn survey(count: usize, side: usize, is_interleaved: bool) -> Survey {
        Survey {
            count,
            rows: side,
            lanes: MAX_LANES,
            batch_dim: 1,
            side,
            is_spanning: false,
            inner: 1,
            is_straight: true,
            is_interleaved,
            is_direct_across: is_interleaved,
            folds_short_leaf: false,
            state_bytes: 4,
            nanoseconds: count * side / 8,
        }
    }

    proptest! {
        #[test]
        fn the_tasks_hold_each_item_of_each_row_once_in_aligned_blocks(
            count in prop_oneof![1..600_usize, 1..100_000_usize],
            (side, outer) in (prop_oneof![1..20_usize, 1..1200_usize], 1..3_usize),
            (is_interleaved, is_scan, threads, words) in (any::<bool>(), any::<bool>(), 1..20_usize, 1..40_usize),
        ) {
            let folds_short_leaf = !is_interleaved && words % 2 == 0;
            let survey = Survey { folds_short_leaf, rows: side * outer, inner: outer.min(words), is_spanning: outer == 1 && words > 30, state_bytes: 8 * words, ..survey(count, side, is_interleaved) };
            let plan = match is_scan {
                true => Plan::of_squares(survey, threads).filter(|_| words <= 20).unwrap_or(Plan::of_scan(survey, threads)),
                false => Plan::of_reduction(survey, threads, false),
            };
            prop_assert!(plan.way.is_none_or(|way| plan.block.is_multiple_of(way.elements(survey.lanes))));
            prop_assert!(plan.block.is_power_of_two() && plan.split.is_power_of_two() && plan.split >= plan.block);
            prop_assert!(is_scan || !folds_short_leaf || plan.block >= LEAF_RUNS.min(plan.items));
            let mut next = vec![0; survey.rows];
            for (batch, split) in (0..plan.batches * plan.splits).map(|task| plan.task(task)) {
                let (Batch { first, outer, len }, blocks) = (plan.batch(batch), Vec::from_iter(plan.blocks(split)));
                prop_assert!(blocks.windows(2).all(|pair| pair[0].end == pair[1].start && pair[0].len() == plan.block));
                for next in &mut next[outer * side + first..][..len] {
                    prop_assert_eq!(std::mem::replace(next, blocks[blocks.len() - 1].end), blocks[0].start);
                }
            }
            prop_assert!(next.iter().all(|&end| end == plan.items));
        }
    }

    #[test]
    fn the_layout_picks_what_the_lanes_hold() {
        let facing =
            |count, side, is_interleaved| Plan::of_reduction(survey(count, side, is_interleaved), 2, false).facing;
        assert_eq!(facing(2048, 2048, false), Facing::Along);
        assert_eq!([facing(49, 2048, false), facing(2048, 2048, true)], [Facing::Across; 2]);
        assert_eq!(facing(100_000, 10, true), Facing::Packed);
    }

    #[test]
    fn a_second_of_a_reduction_is_cut_finely_enough_to_leave_in_a_millisecond() {
        for rows in [1, 8, 64] {
            let plan = Plan::of_reduction(survey((1 << 33) / rows, rows, false), 2, false);
            assert!(plan.survey.nanoseconds / (plan.batches * plan.splits) < 1_000_000, "{plan:?}");
        }
    }

    #[test]
    fn a_member_of_a_list_is_cut_for_its_share_of_the_threads() {
        let threads = |count| survey(count, 1, false).threads_among(1 << 24, 16);
        assert_eq!([1 << 10, 1 << 18, 1 << 21, 1 << 24].map(threads), [1, 2, 4, 16]);
    }

    #[test]
    fn a_scan_splits_its_rows_only_if_threads_would_be_idle() {
        let splits = |rows| Plan::of_scan(survey(1 << 20, rows, false), 8).splits;
        assert!(splits(1) >= 8 && splits(8) == 1);
    }
}
