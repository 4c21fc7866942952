//! The kernel of the scatters. A task takes some columns that share an index, and a range of their places. It goes
//! through all updates in their order, and keeps those of its own places, unless [`deal`] has picked them already.
//! A long line with few places is cut into a [`stretch`] of updates for each thread instead.

mod deal;
mod job;
mod places;
mod plain;
mod plan;
mod stretch;
mod task;
mod totals;

use std::sync::OnceLock;

use job::Job;
use polyop_core::kernel::ScatterCall;
use polyop_core::{Error, Result};

use crate::buffer::check_device;
use crate::team::{self, Lent};

pub(crate) fn kernel(call: &ScatterCall<'_>) -> Result<()> {
    check_device(call.iter())?;
    let mut job = Job::new(call)?;
    let while_dealing = if job.plan.is_dealt { job.deal()? } else { None };
    let later = if job.plan.stretches > 1 { stretch::run(&job)? } else { run_ranges(&job)? };
    let least = while_dealing.into_iter().chain(later).min();
    least.map_or(Ok(()), |index| Err(Error::index_out_of_range(index, job.survey.places)))
}

/// Runs tasks that each write their own places, and gives the least index that is out of range.
fn run_ranges(job: &Job<'_>) -> Result<Option<i128>> {
    let (lent, failure) = (Lent(job), OnceLock::new());
    let least = team::run_list(std::iter::once((job.plan.tasks, job.survey.nanoseconds())), &|_, tasks| {
        let (job, mut least) = (lent.get(), None::<i128>);
        let mut reducer = job.reducer().map_err(|error| failure.set(error)).ok()?;
        job.with_tasks(tasks, |number, task, room| {
            reducer.iter_mut().for_each(|reducer| task.start(reducer));
            let bad = match &job.dealt {
                Some(dealt) => task.take(&mut dealt.pieces(number), reducer.as_mut(), room),
                None => task.take(&mut std::iter::once(0..job.survey.updates), reducer.as_mut(), room),
            };
            reducer.iter_mut().for_each(|reducer| task.finish(reducer, room));
            least = least.into_iter().chain(bad).min();
        });
        least
    });
    failure.into_inner().map_or(Ok(least), Err)
}
