//! Cuts a scatter into tasks. The sizes were chosen on the race's `index` group and the sweep's `index_add`.

/// The elements that pass through a buffer at a time.
pub(super) const STAGED: usize = 4096;
/// The columns of a task, unless it would have few elements. They are fewer if they lie farther apart than the places,
/// so that each gets a long stretch of a buffer.
const WIDE: usize = 256;
const WIDE_APART: usize = 32;
/// The states that stay in L2.
const CACHED: usize = 1 << 15;

/// What a plan needs to know of a call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Survey {
    /// The independent lines, in groups of `columns` that share an index.
    pub elements: usize,
    pub columns: usize,
    /// Whether the columns lie farther apart than the places.
    pub is_apart: bool,
    pub places: usize,
    pub updates: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Plan {
    /// The columns that share an index, and how many of them a task takes.
    columns: usize,
    pub width: usize,
    /// The ranges that the places are cut into.
    pub ranges: usize,
    pub tasks: usize,
}

impl Plan {
    pub fn of(Survey { elements, columns, is_apart, places, updates }: Survey, threads: usize) -> Self {
        let filling = (STAGED / 4 / places.max(updates)).next_power_of_two();
        let width = columns.min(filling.max(if is_apart { WIDE_APART } else { WIDE }));
        let strips = elements / columns * columns.div_ceil(width);
        let cached = if is_apart || places > 2 * updates { 1 } else { places * width / CACHED };
        // Each range reads all indices again, which pays only if an update has several columns or misses the cache.
        let worth = if places >= 1 << 18 { 4 * width } else { width / 4 };
        let ranges = threads.div_ceil(strips).max(cached).min(worth).min(places).max(places.div_ceil(1 << 31)).max(1);
        Self { columns, width, ranges, tasks: strips * ranges }
    }

    /// The first element of a task, its columns, and the number of its range.
    pub fn task(self, task: usize) -> (usize, usize, usize) {
        let (strip, across) = (task / self.ranges, self.columns.div_ceil(self.width));
        let column = strip % across * self.width;
        (strip / across * self.columns + column, self.width.min(self.columns - column), task % self.ranges)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::schedule::share;

    proptest! {
        #[test]
        fn the_tasks_hold_each_column_once_for_each_range(
            (groups, columns) in (1..4_usize, 1..700_usize),
            (updates, is_apart) in (prop_oneof![1..9_usize, 1..1_usize << 20], any::<bool>()),
            (places, threads) in (prop_oneof![0..9_usize, 0..1_usize << 34], 1..20_usize),
        ) {
            let plan = Plan::of(Survey { elements: groups * columns, columns, is_apart, places, updates }, threads);
            prop_assert!(plan.width <= STAGED / 4);
            let mut taken = vec![Vec::new(); groups * columns];
            for (element, width, range) in (0..plan.tasks).map(|task| plan.task(task)) {
                prop_assert!(element % columns + width <= columns && share(places, range, plan.ranges).len() <= 1 << 31);
                taken[element..][..width].iter_mut().for_each(|ranges| ranges.push(range));
            }
            prop_assert!(taken.iter().all(|ranges| ranges.iter().copied().eq(0..plan.ranges)));
        }
    }
}
