//! Shares the updates of one long line with few places among threads, as a stretch for each.
//!
//! A place's runs start after each 64 of its updates. So a stretch must know how many came before it, and leaves those
//! that end an earlier run to whoever merges the stretches.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use polyop_core::{DType, Result};

use super::job::Job;
use super::places::Index;
use super::plan::STAGED;
use super::task::{Reducer, Room, Task};
use super::totals::is_exact;
use crate::buffer::{Temporary, Value};
use crate::prefetch::LINE;
use crate::schedule::share;
use crate::team;

/// The pieces in which a stretch is counted, so that all threads have some.
const PIECES: usize = 4;

/// Runs a job whose tasks are stretches, and gives the least index that is out of range.
pub(super) fn run(job: &Job<'_>) -> Result<Option<i128>> {
    let stretches = job.plan.stretches;
    let counts = (!is_exact(job.call)).then(|| Counts::new(&job.whole_index(), stretches)).transpose()?;
    let add_up = |stretch: usize, task: &Task<'_>, room: &mut Room| -> Result<(Reducer, Option<i128>)> {
        let mut reducer = job.reducer()?.expect("only updates that are combined can be merged");
        task.start(&mut reducer);
        if let Some(counts) = &counts
            && stretch > 0
        {
            reducer.totals.resume(counts.before(stretch))?;
        }
        let own = share(job.survey.updates, stretch, stretches);
        let least = task.take(&mut std::iter::once(own), Some(&mut reducer), room);
        Ok((reducer, least))
    };
    let done = Mutex::new(Vec::new());
    team::run_tasks(stretches, job.survey.nanoseconds(), &|tasks| {
        job.with_tasks(tasks, |stretch, task, room| {
            let outcome = add_up(stretch, task, room);
            done.lock().unwrap_or_else(PoisonError::into_inner).push((stretch, outcome));
        });
    });

    let mut done = done.into_inner().unwrap_or_else(PoisonError::into_inner);
    done.sort_unstable_by_key(|&(stretch, _)| stretch);
    let mut done = done.into_iter().map(|(_, outcome)| outcome).collect::<Result<Vec<_>>>()?;
    let ((first, _), later) = done.split_first_mut().expect("there are stretches");
    later.iter().for_each(|(next, _)| first.totals.merge(&*next.totals));
    job.with_tasks(0..1, |_, task, room| task.finish(first, room));
    Ok(done.iter().filter_map(|&(_, least)| least).min())
}

/// How many updates each place has before each stretch, in numbers that wrap.
struct Counts {
    /// A row for each piece of each stretch but the last, with the counts up to its end.
    rows: Temporary,
    places: usize,
}

impl Counts {
    fn new(index: &Index<'_>, stretches: usize) -> Result<Self> {
        let (updates, places, pieces) = (index.row.size().0, index.places, PIECES * (stretches - 1));
        let counts = Self { rows: Temporary::of(pieces * places, DType::U8)?, places };
        team::run_tasks(pieces, updates / 2, &|pieces| {
            let mut room = [0; STAGED];
            for piece in pieces {
                let stretch = share(updates, piece / PIECES, stretches);
                let Range { start, end } = share(stretch.len(), piece % PIECES, PIECES);
                // Some processors count twice as fast in words as in bytes.
                let mut own = vec![0_u32; places + 2 * LINE / size_of::<u32>()];
                for first in (start..end).step_by(STAGED) {
                    let located = &mut room[..STAGED.min(end - first)];
                    (index.locate)(index, stretch.start + first, located);
                    let mut count = |place: u32| {
                        own.get_mut(place as usize).into_iter().for_each(|count| *count = count.wrapping_add(1));
                    };
                    // Some are read together, for the reason that `add_column` gives.
                    let (groups, rest) = located.as_chunks::<8>();
                    groups.iter().for_each(|&group| group.into_iter().for_each(&mut count));
                    rest.iter().copied().for_each(count);
                }
                let row = counts.rows.rect().part((piece * places, 0), (places, 1));
                row.as_cells().iter().zip(own).for_each(|(cell, count)| cell.set(count as u8));
            }
        });
        let cells = counts.rows.rect().as_cells::<u8>();
        (places..cells.len()).for_each(|at| cells[at].set(cells[at].get().wrapping_add(cells[at - places].get())));
        Ok(counts)
    }

    /// Those before a stretch other than the first.
    fn before(&self, stretch: usize) -> &[Value<u8>] {
        self.rows.rect().part(((PIECES * stretch - 1) * self.places, 0), (self.places, 1)).as_values()
    }
}
