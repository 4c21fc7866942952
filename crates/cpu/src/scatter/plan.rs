//! Cuts a scatter into tasks. The sizes were chosen on the race's `index` group and the sweep's `index_add`.

/// The elements that pass through a buffer at a time.
pub(super) const STAGED: usize = 4096;
/// The columns of a task, unless it would have few elements. They are fewer if they lie farther apart than the places,
/// so that each gets a long piece of a buffer.
const WIDE: usize = 256;
const WIDE_APART: usize = 32;
/// The states that stay in L2 beside the dealt updates. Rows that are read in place leave room for twice as many.
const CACHED: usize = 1 << 15;
/// From so many places on, most updates of one column miss the cache.
const UNCACHED: usize = 8 * CACHED;

/// The most ranges that updates are dealt to.
pub(super) const MOST_DEALT: usize = 255;
/// The fewest updates that are worth dealing.
const LONG: usize = 1 << 16;
/// The fewest threads that make up for that extra pass, unless the states would not fit in the cache.
const DEALERS: usize = 4;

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
    /// About what it costs to merge one place of two stretches, in updates. It is `None` if they cannot be merged.
    pub merging: Option<usize>,
}

impl Survey {
    /// About how long one thread would take.
    pub fn nanoseconds(self) -> usize {
        self.elements.saturating_mul(self.updates)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Plan {
    /// The columns that share an index, and how many of them a task takes.
    columns: usize,
    pub width: usize,
    /// The ranges that the places are cut into, and the places in each but the last.
    pub ranges: usize,
    pub span: usize,
    /// Whether the updates are first dealt out to the ranges. The span is then a power of two.
    pub is_dealt: bool,
    /// The stretches that the updates of a single line are cut into, if it has one range. Each is a task.
    pub stretches: usize,
    pub tasks: usize,
}

impl Plan {
    pub fn of(Survey { elements, columns, is_apart, places, updates, merging }: Survey, threads: usize) -> Self {
        // One thread merges all stretches, which should take no longer than one of them.
        let stretches = merging.map_or(1, |cost| (updates / cost / places.max(1)).isqrt().min(threads));
        if elements == 1 && updates >= LONG && stretches > 1 && stretches * DEALERS > threads {
            let span = places.max(1);
            return Self { columns, width: 1, ranges: 1, span, is_dealt: false, stretches, tasks: stretches };
        }
        let is_long = updates >= LONG && (2..=(2 * updates).min(1 << 31)).contains(&places);
        if elements == 1 && is_long && (threads >= DEALERS || places >= UNCACHED) {
            let span = places.div_ceil(2 * threads).min(CACHED).max(places.div_ceil(MOST_DEALT)).next_power_of_two();
            let ranges = places.div_ceil(span);
            return Self { columns, width: 1, ranges, span, is_dealt: true, stretches: 1, tasks: ranges };
        }
        let filling = (STAGED / 4 / places.max(updates)).next_power_of_two();
        // Picking the updates of a range is slow in columns that lie apart, so threads share the columns first.
        // With many places, the states of even a few such columns would miss the cache.
        let apart = if places >= UNCACHED / 2 { 1 } else { elements.div_ceil(threads).min(WIDE_APART) };
        let width = columns.min(filling.max(if is_apart { apart } else { WIDE }));
        let strips = elements / columns * columns.div_ceil(width);
        let cached = if is_apart || places > 2 * updates { 1 } else { places * width / (2 * CACHED) };
        // Each range reads all indices again, which pays only if an update has several columns or misses the cache.
        let worth = if places >= UNCACHED { 4 * width } else { width / 4 };
        let ranges = threads.div_ceil(strips).max(cached).min(worth).max(places.div_ceil(1 << 31)).max(1);
        let span = places.div_ceil(ranges).max(1);
        let ranges = places.div_ceil(span).max(1);
        Self { columns, width, ranges, span, is_dealt: false, stretches: 1, tasks: strips * ranges }
    }

    /// The first element of a task, its columns, and the number of its range.
    pub fn task(self, task: usize) -> (usize, usize, usize) {
        let (strip, across) = (task / self.ranges / self.stretches, self.columns.div_ceil(self.width));
        let column = strip % across * self.width;
        (strip / across * self.columns + column, self.width.min(self.columns - column), task % self.ranges)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_tasks_hold_each_column_once_for_each_range(
            (groups, columns) in (1..4_usize, prop_oneof![Just(1), 1..700_usize]),
            (updates, is_apart) in (prop_oneof![1..9_usize, 1..1_usize << 20], any::<bool>()),
            (places, threads) in (prop_oneof![0..9_usize, 0..1_usize << 21, 0..1_usize << 34], 1..20_usize),
            merging in prop::option::of(1..50_usize),
        ) {
            let survey = Survey { elements: groups * columns, columns, is_apart, places, updates, merging };
            let plan = Plan::of(survey, threads);
            prop_assert!(plan.stretches == 1 || (merging.is_some() && plan.ranges == 1 && survey.elements == 1));
            prop_assert!(plan.width <= STAGED / 4 && plan.span <= 1 << 31 && plan.span * plan.ranges >= places);
            prop_assert!(!plan.is_dealt || (plan.span.is_power_of_two() && plan.ranges <= MOST_DEALT));
            let mut taken = vec![Vec::new(); groups * columns];
            for (element, width, range) in (0..plan.tasks).step_by(plan.stretches).map(|task| plan.task(task)) {
                prop_assert!(element % columns + width <= columns && range * plan.span <= places);
                taken[element..][..width].iter_mut().for_each(|ranges| ranges.push(range));
            }
            prop_assert!(taken.iter().all(|ranges| ranges.iter().copied().eq(0..plan.ranges)));
        }
    }
}
