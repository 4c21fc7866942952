//! Cuts a batch of products into blocks for threads. The sizes were chosen on the race's `matmul` group.

use polyop_core::kernel::MatmulCall;

use super::loops::STRIP;
use crate::lanes::MAX_LANES;

const CHAIN: usize = MatmulCall::CHAIN;
/// The bytes in a row of a *panel*, which is a part of the right factor that is copied so that its rows are close together.
const PANEL: usize = 256;
/// Up to this many rows, the time goes into reading the right factor.
const FEW_ROWS: usize = 2 * STRIP;
/// The most rows and panels in a block. A chain of its right factor then stays in L2.
const MOST_ROWS: usize = 86 * STRIP;
const MOST_PANELS: usize = 4;
/// The bytes of sums that stay in L1 while rows of the right factor stream past.
const STREAMED: usize = 16 << 10;
/// The most work of a task, in estimated nanoseconds. A thread can leave for another job only between tasks.
const LONGEST_TASK: usize = 800_000;

/// What a plan depends on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Job {
    pub lens: [usize; 3],
    pub batch: usize,
    /// The bytes of a sum.
    pub bytes: usize,
    /// Whether the right factor's rows are contiguous.
    pub has_rows: bool,
}

impl Job {
    /// About how long some columns, rows and terms take on one thread.
    pub fn nanoseconds(self, columns: usize, rows: usize, terms: usize) -> usize {
        ((columns + 8) * (rows + 6)).saturating_mul(terms + 16).saturating_mul(self.bytes) / 180 + 20
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    /// The columns and rows of a block.
    pub block: (usize, usize),
    /// The columns and terms of the right factor that one step reads.
    pub panel: (usize, usize),
    /// The terms of a task: whole chains.
    pub terms: usize,
    /// Whether each chain is a task with sums of its own, which are added afterwards.
    pub is_split: bool,
}

impl Plan {
    pub fn new(job: Job, pool: impl FnOnce() -> usize) -> Self {
        let (Job { lens: [rows, columns, terms], batch, bytes, .. }, narrow) = (job, PANEL / job.bytes);
        let threads = if job.nanoseconds(columns, rows, terms).saturating_mul(batch) < 5000 { 1 } else { pool() };
        let streams = rows <= FEW_ROWS && job.has_rows && columns > narrow;
        // A split's sums must be fewer than the factors' elements.
        let may_split = threads > batch && terms > CHAIN && rows * columns <= 32 * (rows + columns);
        let is_split = may_split && (streams || batch * columns.div_ceil(narrow) < 2 * threads);
        let each = if is_split { batch * terms.div_ceil(CHAIN) } else { batch };

        let block = if rows <= FEW_ROWS && !streams {
            // One row takes few columns at a time, so that each is read from end to end.
            (if rows == 1 && !job.has_rows { MAX_LANES } else { narrow }, rows)
        } else {
            let panels = if streams { STREAMED / (rows * PANEL) } else { MOST_PANELS }.min(columns.div_ceil(narrow));
            let least = rows.div_ceil(MOST_ROWS);
            let heights = (least..least + if streams { 1 } else { threads })
                .map(|parts| rows.div_ceil(parts).next_multiple_of(STRIP));
            // Each thread copies panels for itself, which takes as long as about 16 rows.
            let time = |&(width, height): &(usize, usize)| {
                let tasks = each * columns.div_ceil(width) * rows.div_ceil(height);
                tasks.div_ceil(threads) * (width + 16) * (height + 16)
            };
            let blocks = heights.flat_map(|height| (1..=panels).map(move |panels| (panels * narrow, height.min(rows))));
            blocks.min_by_key(time).expect("a product has columns")
        };
        let chains = LONGEST_TASK / job.nanoseconds(block.0.min(columns), block.1, CHAIN);
        let terms = if is_split { CHAIN } else { chains.max(1) * CHAIN };
        Self {
            block,
            panel: if streams { (block.0, 32 / bytes) } else { (narrow.min(block.0), CHAIN) },
            terms,
            is_split,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn steps_end_with_their_chains_and_buffers_stay_small(
            lens in prop::array::uniform3(prop_oneof![1..20_usize, 1..100_000_usize]),
            batch in 1..40_usize,
            is_wide: bool,
            has_rows: bool,
            threads in 1..70_usize,
        ) {
            let (bytes, [rows, columns, terms]) = (if is_wide { 8 } else { 4 }, lens);
            let plan = Plan::new(Job { lens, batch, bytes, has_rows }, || threads);
            prop_assert!(CHAIN.is_multiple_of(plan.panel.1) && plan.terms.is_multiple_of(CHAIN));
            prop_assert!(plan.block.0.is_multiple_of(plan.panel.0) && plan.panel.0.is_multiple_of(16));
            prop_assert!(plan.block.0 * plan.block.1.max(plan.panel.1) * bytes <= 1 << 20);
            prop_assert!(!plan.is_split || terms.div_ceil(CHAIN) * rows * columns <= terms * (rows + columns));
        }
    }
}
