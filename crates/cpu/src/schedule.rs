//! Cuts a list of work into chunks of even duration, and says how many threads they are worth.

use std::ops::Range;

use smallvec::SmallVec;

/// The least work that pays for another thread. Chosen on the race at `--side 256`.
const NANOSECONDS_PER_THREAD: usize = 2500;
/// Work is cut into about this many chunks a thread, so that a late or slow thread delays little.
const CHUNKS_PER_THREAD: usize = 8;

/// A helper can leave for another job only between chunks, so they take at most about this long.
const LONGEST_CHUNK: usize = 200_000;

/// Part `index` of `0..total` in `parts` even parts.
#[inline]
pub(crate) fn share(total: usize, index: usize, parts: usize) -> Range<usize> {
    let edge = |index: usize| total / parts * index + total % parts * index / parts;
    edge(index)..edge(index + 1)
}

/// The threads that so much work is worth. `pool` gives the number that there are, and is not asked for brief work.
pub(crate) fn threads_for(nanoseconds: usize, pool: impl FnOnce() -> usize) -> usize {
    match nanoseconds / NANOSECONDS_PER_THREAD {
        ..2 => 1,
        worth => worth.min(pool()),
    }
}

/// Items of work, laid end to end in time.
#[derive(Debug)]
pub(crate) struct Schedule {
    /// Each item's number of equal tasks, and its stretch of time.
    items: SmallVec<[(usize, Range<usize>); 1]>,
    nanoseconds: usize,
    pub threads: usize,
    pub chunks: usize,
}

impl Schedule {
    /// Each item has a number of tasks and an estimated duration. `pool` gives the number of threads that there are.
    pub fn new(items: impl Iterator<Item = (usize, usize)>, pool: impl FnOnce() -> usize) -> Self {
        let mut spans = SmallVec::new();
        // A fold goes through nested lists in plain loops, which `collect` would not.
        let nanoseconds = items.fold(0_usize, |start, (tasks, duration)| {
            let end = start.saturating_add(duration.clamp(1, 1 << 48));
            spans.push((tasks, start..end));
            end
        });
        let threads = threads_for(nanoseconds, pool);
        let each = nanoseconds / threads;
        let each = (each / NANOSECONDS_PER_THREAD).min(CHUNKS_PER_THREAD).max(each / LONGEST_CHUNK);
        let chunks = if threads == 1 { 1 } else { threads * each.min(1 << 24) };
        Self { items: spans, nanoseconds, threads, chunks }
    }

    /// The items that a chunk works on, each with some of its tasks.
    pub fn pieces(&self, chunk: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
        let Range { start, end } = share(self.nanoseconds, chunk, self.chunks);
        let first = self.items.partition_point(|(_, span)| span.end <= start);
        let touched = (first..).zip(&self.items[first..]).take_while(move |(_, (_, span))| span.start < end);
        let pieces = touched.map(move |(index, (tasks, span))| {
            let task = |time: usize| match time {
                _ if time <= span.start => 0,
                _ if time >= span.end => *tasks,
                _ => ((time - span.start) as u128 * *tasks as u128 / span.len() as u128) as usize,
            };
            (index, task(start)..task(end))
        });
        pieces.filter(|(_, tasks)| !tasks.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_chunks_hold_every_task_once_and_in_order(
            items in prop::collection::vec((0..50_usize, prop_oneof![0..10_usize, 0..3_000_000_usize]), 0..20),
            pool in 1..40_usize,
        ) {
            let schedule = Schedule::new(items.iter().copied(), || pool);
            prop_assert!((1..=pool.min(schedule.chunks)).contains(&schedule.threads));
            let tasks = |(item, tasks): (usize, Range<usize>)| tasks.map(move |task| (item, task));
            let scheduled = (0..schedule.chunks).flat_map(|chunk| schedule.pieces(chunk)).flat_map(tasks);
            prop_assert!(scheduled.eq(items.iter().map(|&(count, _)| 0..count).enumerate().flat_map(tasks)));
        }
    }

    #[test]
    fn a_second_of_work_is_cut_finely_enough_to_leave_in_a_millisecond() {
        let schedule = Schedule::new([(1_000_000, 1_000_000_000)].into_iter(), || 2);
        assert!((0..schedule.chunks).flat_map(|chunk| schedule.pieces(chunk)).all(|(_, tasks)| tasks.len() <= 250));
    }

    #[test]
    fn short_work_does_not_even_start_the_pool() {
        let schedule = Schedule::new([(100, 4000)].into_iter(), || panic!("asked for the pool"));
        assert_eq!((schedule.threads, schedule.chunks), (1, 1));
    }
}
