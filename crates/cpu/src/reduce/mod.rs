//! Reduction kernels: tasks fold their elements in a tree, and the states of split results are merged after.

mod chain;
mod moves;
mod plan;
mod states;
mod worker;

use std::ops::Range;

use plan::Plan;
use polyop_core::__private::Stages;
use polyop_core::kernel::{OpCall, ReductionCall, ReductionOp};
use polyop_core::{DType, Result};
use smallvec::SmallVec;
use states::{Loops, States};
use worker::{Worker, word};

use crate::buffer::check_device;
use crate::dense::Loop;
use crate::lanes::context;
use crate::level::Level;
use crate::prefetch::Lookahead;
use crate::team::{self, Lent};
use crate::transfer::Movers;

/// The kernel of reduction `S` at level `L`.
pub fn kernel<S: Stages, L: Level>(op: &'static ReductionOp, calls: &[ReductionCall<'_>]) -> Result<()> {
    let loops = |compute, lookahead| Loops {
        fold: Loop::of::<S::Fold, L::Lanes32, L::Lanes64, true>(compute),
        chain: chain::of::<S, L>(compute),
        lookahead,
        combine: Loop::of::<S::Combine, L::Lanes32, L::Lanes64, false>(compute),
        empty: Loop::of::<S::Empty, L::Lanes32, L::Lanes64, false>(compute),
        finish: Loop::of::<S::Finish, L::Lanes32, L::Lanes64, false>(compute),
    };
    run(op, calls, loops, L::movers())
}

struct Planned<'a> {
    call: &'a ReductionCall<'a>,
    plan: Plan,
    words: usize,
    /// Where its splits' states start among all calls', in bytes.
    partials: usize,
}

impl Planned<'_> {
    fn input_bytes(&self) -> usize {
        let iter = self.call.iter();
        let element: usize = iter.operands()[iter.output_count()..].iter().map(|input| input.dtype().size()).sum();
        iter.numel().saturating_mul(element)
    }

    fn batch_bytes(&self) -> usize {
        if self.plan.splits > 1 {
            self.words * self.plan.splits * self.plan.width() * word(self.call).size()
        } else {
            0
        }
    }

    fn partials(&self, all: *mut u8, batch: usize) -> States {
        let start = all.wrapping_add(self.partials + batch * self.batch_bytes());
        States::new(start, word(self.call), self.plan.splits * self.plan.width())
    }
}

fn run(
    op: &ReductionOp,
    calls: &[ReductionCall<'_>],
    loops: fn(DType, Lookahead) -> Loops,
    movers: &Movers,
) -> Result<()> {
    OpCall::check_all(calls, op)?;
    calls.first().map_or(Ok(()), |call| check_device(call.iter()))?;
    let followers: Vec<_> =
        calls.iter().flat_map(|call| (0..call.followers().lens().len()).map(|index| call.follower(index))).collect();
    let (mut planned, mut bytes) = (SmallVec::<[Planned<'_>; 1]>::with_capacity(calls.len() + followers.len()), 0);
    for call in calls.iter().chain(&followers) {
        let next = Planned { call, plan: Plan::of(call), words: op.state_len(call), partials: bytes };
        bytes += next.plan.batches * next.batch_bytes();
        planned.push(next);
    }
    let mut partials = Vec::<u8>::with_capacity(bytes);
    let partials = Lent(partials.as_mut_ptr());
    let read = planned.iter().map(Planned::input_bytes).fold(0, usize::saturating_add);
    let worker = |planned: &Planned<'_>, visit: &mut dyn FnMut(&mut Worker<'_>)| {
        let loops = loops(planned.call.compute(), Lookahead::of(read, op.cost(planned.call)));
        visit(&mut Worker::new(planned.call, planned.plan, planned.words, loops, movers));
    };

    let weigh =
        |planned: &Planned<'_>| (planned.plan.batches * planned.plan.splits, planned.call.iter().numel() / 8 + 200);
    in_parallel(&planned, weigh, &|planned, tasks| {
        let (plan, count) = (planned.plan, planned.call.counts().0);
        worker(planned, &mut |worker| {
            for task in tasks.clone() {
                // Neighbouring tasks read neighbouring memory.
                let (index, split) = match plan.along {
                    true => (task / plan.splits, task % plan.splits),
                    false => (task % plan.batches, task / plan.batches),
                };
                let batch = plan.batch(planned.call.iter().shape(), index);
                if plan.splits > 1 {
                    let into = planned.partials(*partials.get(), index).from(split * plan.width());
                    worker.reduce(batch, plan.range(count, split), into);
                    continue;
                }
                let states = worker.level(0);
                if count == 0 {
                    worker.empty(states)
                } else {
                    worker.reduce(batch, 0..count, states)
                }
                worker.finish(batch, states);
            }
        });
    })?;
    if bytes == 0 {
        return Ok(());
    }
    let weigh = |planned: &Planned<'_>| match planned.batch_bytes() {
        0 => (0, 0),
        bytes => (planned.plan.batches, planned.plan.batches * bytes / 16 + 200),
    };
    in_parallel(&planned, weigh, &|planned, batches| {
        worker(planned, &mut |worker| {
            for index in batches.clone() {
                let (batch, states) =
                    (planned.plan.batch(planned.call.iter().shape(), index), planned.partials(*partials.get(), index));
                worker.merge(batch, states);
                worker.finish(batch, states);
            }
        });
    })
}

/// Shares all calls' tasks evenly among threads. `weigh` gives a call's number of tasks and nanoseconds.
fn in_parallel<'a>(
    planned: &[Planned<'a>],
    weigh: fn(&Planned<'a>) -> (usize, usize),
    run: &(dyn Fn(&Planned<'a>, Range<usize>) + Sync),
) -> Result<()> {
    let lent = Lent(planned);
    let work = |index: usize, tasks| {
        let planned = &lent.get()[index];
        let watch = context::Watch::start();
        run(planned, tasks);
        watch.finish().map(|fault| (planned.call.list_index(), fault))
    };
    team::run_list(planned.iter().map(weigh), &work).map_or(Ok(()), team::failure)
}
