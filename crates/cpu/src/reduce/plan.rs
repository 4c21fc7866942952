//! How a reduction is cut into tasks. This fixes the order of combination, so it may depend on shape,
//! strides and dtypes, and never on the number of threads or the SIMD level.

use std::ops::Range;

use polyop_core::DType;
use polyop_core::kernel::{MAX_RUN, ReductionCall, Slot, Source};

use crate::dense::{half, is_plain};
use crate::lanes::MAX_LANES;
use crate::schedule::share;

/// Partial results that one long row is spread over.
pub(super) const COLUMNS: usize = MAX_LANES;
/// Elements of a row that go into one vector of states.
pub(super) const LEAF: usize = COLUMNS * MAX_RUN;
/// Elements in a block that goes through buffers, which then stay in L1, and in one that is read in place.
const STAGED_BLOCK: usize = 16 * LEAF;
const DIRECT_BLOCK: usize = 256 * LEAF;
/// Results in a batch when lanes run across results that are contiguous in memory, and when they are not.
const WIDE_BATCH: usize = 512;
const STAGED_BATCH: usize = 128;
/// Rows shorter than this are reduced with a lane for each.
const SHORT: usize = 48;
const MIN_TASK: usize = 1 << 14;
/// Past this many tasks, they grow to four times that size before there are more.
const SMALL_TASKS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Plan {
    /// Whether lanes run along each result's elements. If not, each lane has a result of its own.
    pub along: bool,
    /// The kept dimension that a batch of results runs along.
    pub batch_dim: usize,
    pub batch_len: usize,
    pub batches: usize,
    /// Parts that each result's elements are cut into.
    pub splits: usize,
    /// Elements that one call of the fold takes along a row.
    pub block: usize,
}

/// Neighbouring results.
#[derive(Clone, Copy, Debug)]
pub(super) struct Batch {
    /// The index in the batch dimension.
    pub first: usize,
    /// The index among the other kept dimensions.
    pub outer: usize,
    pub len: usize,
}

impl Plan {
    pub fn of(call: &ReductionCall<'_>) -> Self {
        let (iter, (count, results)) = (call.iter(), call.counts());
        let (shape, first_kept) = (iter.shape(), iter.reduced_dims());
        let longest = (first_kept..shape.len()).max_by_key(|&dim| shape[dim]).unwrap_or(first_kept);
        let batch_dim = if shape[first_kept] >= MAX_LANES { first_kept } else { longest };
        let inputs = call.inputs().iter().filter_map(|slot| match slot.source {
            Source::Operand(index) => Some(iter.operands()[usize::from(index)].strides()),
            _ => None,
        });
        let dense_across = inputs.clone().all(|strides| matches!(strides[batch_dim], 0 | 1));
        let nearer_across = inputs.into_iter().all(|strides| strides[batch_dim].abs() <= strides[0].abs());
        let many = shape[batch_dim] >= MAX_LANES / 2;
        let along = count >= COLUMNS && !(many && (count < SHORT || dense_across || nearer_across));
        let most = match (along, dense_across) {
            (true, _) if count >= MIN_TASK && !nearer_across => 1,
            // Turning and finishing a batch takes a dozen calls, which short rows must share. It grows
            // further while that leaves enough batches for the threads.
            (true, _) => {
                let wanted = (MIN_TASK / count).max((results / SMALL_TASKS).min(4 * MIN_TASK / count));
                wanted.next_multiple_of(MAX_LANES).clamp(MAX_LANES, STAGED_BATCH)
            }
            // Whole vectors are read in place, and the rest is a batch of its own.
            (false, true) if shape[batch_dim] >= 4 * MAX_LANES => {
                WIDE_BATCH.min(shape[batch_dim] / MAX_LANES * MAX_LANES)
            }
            (false, true) => WIDE_BATCH,
            (false, false) => STAGED_BATCH,
        };
        let batch_len = most.min(shape[batch_dim]);
        let batches = shape[batch_dim].div_ceil(batch_len) * (results / shape[batch_dim]);
        // Each split of a wide batch leaves many states to merge, so those get fewer.
        let (wanted, least) = if along { (256_usize, LEAF) } else { (64, 4 * MAX_RUN) };
        let small = count.saturating_mul(batch_len) / MIN_TASK;
        // Where the batches alone keep threads busy, only a long one is worth the merge that a split costs.
        let tasks = if batches >= SMALL_TASKS { small / 16 } else { small.min(SMALL_TASKS).max(small / 4) };
        let splits = wanted.div_ceil(batches).min(tasks).min(count / least).max(1);
        let is_direct = |slot: &Slot| match slot.source {
            Source::Operand(index) => {
                let operand = &iter.operands()[usize::from(index)];
                // Also at a level that stages halves, since the block fixes the order of combination.
                let is_half = call.compute() == DType::F32 && half(operand.dtype()).is_some();
                (is_plain(slot, operand.dtype()) || is_half) && operand.strides()[0] == 1
            }
            source => matches!(source, Source::Scalar(_)),
        };
        let block = if first_kept == 1 && call.inputs().iter().all(is_direct) { DIRECT_BLOCK } else { STAGED_BLOCK };
        Self { along, batch_dim, batch_len, batches, splits, block }
    }

    pub fn batch(&self, shape: &[usize], index: usize) -> Batch {
        let per_row = shape[self.batch_dim].div_ceil(self.batch_len);
        let first = index % per_row * self.batch_len;
        Batch { first, outer: index / per_row, len: self.batch_len.min(shape[self.batch_dim] - first) }
    }

    /// The elements, out of `count`, in one split.
    pub fn range(&self, count: usize, split: usize) -> Range<usize> {
        let unit = if self.along { LEAF } else { MAX_RUN };
        let units = share(count.div_ceil(unit), split, self.splits);
        units.start * unit..count.min(units.end * unit)
    }

    /// The columns of states that a batch takes on its way.
    pub fn spread_width(&self) -> usize {
        if self.along { COLUMNS * self.width() } else { self.width() }
    }

    /// The columns that a batch's states take.
    pub fn width(&self) -> usize {
        self.batch_len.next_multiple_of(MAX_LANES)
    }
}
