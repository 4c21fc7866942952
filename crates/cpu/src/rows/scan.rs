//! Scans. In each block, states are combined in pairs on the way up a tree, and become prefixes on the way down.
//!
//! Where rows are split among threads, a first pass finds each split's total, and a second the prefixes of those.

use std::ops::Range;

use polyop_core::__private::Stages;
use polyop_core::Result;
use polyop_core::kernel::{OpCall, ScanCall, ScanOp};

use super::feed::Region;
use super::loops::Loops;
use super::plan::{Batch, Facing, Plan};
use super::states::{Combiner, States};
use super::worker::{Job, Worker, in_parallel};
use crate::buffer::{Axis, Scratch, check_device};
use crate::dense::Plain;
use crate::lanes::MAX_LANES;
use crate::level::Level;
use crate::transfer::Movers;

/// The kernel of scan `S` at level `L`.
pub fn kernel<S: Stages, L: Level>(op: &'static ScanOp, calls: &ScanCall<'_>) -> Result<()> {
    run(op, calls, Loops::with::<S, L, Plain<true>>(calls.compute()), L::movers())
}

fn run(op: &ScanOp, call: &ScanCall<'_>, loops: Loops, movers: &Movers) -> Result<()> {
    OpCall::check_all(std::slice::from_ref(&**call), op)?;
    check_device(call.iter())?;
    let job = Job::new(call, u32::MAX, loops, Plan::of_scan);
    let (plan, width, memory) = (&job.plan, job.plan.width(), Scratch::shared(job.partial_bytes()));
    let partial = |batch, split: usize| job.partials(memory.bytes(), batch).from(split * width);
    let phase = |tasks, nanoseconds, task: &dyn Fn(&mut Worker<'_>, usize)| {
        in_parallel(std::slice::from_ref(&job), |_| (tasks, nanoseconds), &|_, tasks| {
            job.with_worker(movers, [room(plan), 0], |worker| tasks.for_each(|number| task(worker, number)));
        })
    };
    let (tasks, whole_splits) = (plan.batches * plan.splits, if plan.splits > 1 { plan.items / plan.split } else { 0 });
    if whole_splits > 0 {
        phase(tasks, job.nanoseconds / 2, &|worker, task| {
            let (number, split) = plan.task(task);
            if split < whole_splits {
                worker.add_up(plan.batch(number), split, partial(number, split));
            }
        })?;
        phase(plan.batches, job.partial_bytes() / 4, &|Worker { combiner, tower, .. }, number| {
            let rows = plan.batch(number).len;
            for split in 0..whole_splits {
                tower.push(combiner, split, partial(number, split), rows);
                let prefix = tower.scanned(combiner, split + 1, None, rows);
                combiner.copy(prefix, partial(number, split), rows);
            }
        })?;
    }
    phase(tasks, job.nanoseconds, &|worker, task| {
        let (number, split) = plan.task(task);
        let (start, end) =
            ((split > 0).then(|| partial(number, split - 1)), (split < whole_splits).then(|| partial(number, split)));
        worker.scan(plan.batch(number), split, [start, end], call.is_exclusive());
    })
}

/// Along a row, each level of a block's tree has an array of its own, with the state before the block in front of it.
/// This is where the array of a level starts. It leaves room for whole vectors of pairs.
fn level_start(plan: &Plan, level: u32) -> usize {
    let len = plan.block.min(plan.items.next_power_of_two());
    MAX_LANES + (2 * (len - (len >> level))).next_multiple_of(MAX_LANES) + 4 * MAX_LANES * level as usize
}

/// The columns of states that a block needs. Across rows, line `n` is for the first `n` elements.
fn room(plan: &Plan) -> usize {
    match plan.facing {
        Facing::Along => level_start(plan, plan.block.ilog2() + 2),
        _ => (plan.block.min(plan.items) + 1) * plan.width(),
    }
}

impl<'a> Worker<'a> {
    fn level(&self, level: u32, back: usize) -> States<'a> {
        self.states.from(level_start(self.plan, level) - back)
    }

    fn line(&self, elements: usize) -> States<'a> {
        self.states.from(elements * self.plan.width())
    }

    /// Has the passes over a block ask for its outputs if it `writes` them, and then for the next block's inputs.
    fn expect(&mut self, batch: Batch, elements: &Range<usize>, writes: bool) {
        let (facing, passes) = (self.plan.facing, (elements.len().ilog2() as usize + 1) << u32::from(writes));
        let next = self.plan.after(batch, elements.end).map(|(batch, elements)| Region::new(batch, elements, facing));
        let inputs = next.into_iter().flat_map(|region| self.feeder.inputs_in(region, u32::MAX));
        let outputs = self.feeder.outputs_in(Region::new(batch, elements.clone(), facing)).filter(|_| writes);
        self.combiner.runner.upcoming.expect(inputs.chain(outputs), passes);
    }

    /// Writes the state of a whole split.
    fn add_up(&mut self, batch: Batch, split: usize, into: States<'_>) {
        let blocks = self.plan.blocks(split);
        let count = blocks.len();
        for (index, elements) in blocks.enumerate() {
            self.expect(batch, &elements, false);
            let total = self.sweep_up(batch, elements);
            self.tower.push(&mut self.combiner, index, total, batch.len);
        }
        let total = self.tower.total(&mut self.combiner, count, batch.len);
        self.combiner.copy(total, into, batch.len);
    }

    /// Writes the results of a split, given the states of its row up to its start and up to its end, where it has those.
    fn scan(&mut self, batch: Batch, split: usize, [start, end]: [Option<States<'_>>; 2], is_exclusive: bool) {
        let (blocks, facing, mut before) = (self.plan.blocks(split), self.plan.facing, start);
        let (count, (front, back)) = (
            blocks.len(),
            if facing == Facing::Along { (self.level(0, 1), 1) } else { (self.line(0), self.plan.width()) },
        );
        for (index, elements) in blocks.enumerate() {
            if let Some(before) = before {
                self.combiner.copy(before, front, batch.len);
            } else if is_exclusive {
                self.combiner.empty(self.tower.lines, batch.len);
                self.combiner.copy(self.tower.lines, front, batch.len);
            }
            self.expect(batch, &elements, true);
            let (total, has_before) = (self.sweep_up(batch, elements.clone()), before.is_some());
            // The last prefix of a whole block belongs to the tree above it.
            let is_inner = elements.len() == self.plan.block && self.plan.items > self.plan.block;
            if is_inner {
                let after = end.filter(|_| index + 1 == count).unwrap_or_else(|| {
                    self.tower.push(&mut self.combiner, index, total, batch.len);
                    self.tower.scanned(&mut self.combiner, index + 1, start, batch.len)
                });
                self.combiner.copy(*before.insert(after), total, batch.len);
            }
            self.sweep_down(batch.len, elements.len(), elements.len().ilog2() + u32::from(!is_inner), has_before);
            self.finish(
                Region::new(batch, elements, facing),
                if is_exclusive { front } else { front.from(back) },
                back,
            );
        }
    }

    /// Maps a block's elements, and combines each whole pair at each level. It gives the top, which is the block's state
    /// if its length is a power of two.
    fn sweep_up(&mut self, batch: Batch, elements: Range<usize>) -> States<'a> {
        let (len, pitch, is_along) = (elements.len(), self.plan.width(), self.plan.facing == Facing::Along);
        let (region, first) =
            (Region::new(batch, elements, self.plan.facing), if is_along { self.level(0, 0) } else { self.line(1) });
        let Combiner { runner, loops, .. } = &mut self.combiner;
        let mut pass = runner.pass(&loops.fold, region.size(), u32::MAX);
        self.feeder.read(&mut pass, region, u32::MAX, [Axis::NONE, Axis::down(region.size().1, 1), Axis::NONE]);
        [None, None, Some(first.0)].into_iter().for_each(|states| pass.states(states, pitch));
        pass.run();
        for level in 0..len.ilog2() {
            let (gap, pairs) = (1 << level, len >> (level + 1));
            if is_along {
                self.combiner.pair_up(self.level(level, 0), pairs, self.level(level + 1, 0));
            } else {
                self.combiner.combine(
                    [gap, 2 * gap, 2 * gap].map(|at| self.line(at)),
                    batch.len,
                    pairs,
                    2 * gap * pitch,
                );
            }
        }
        if is_along { self.level(len.ilog2(), 0) } else { self.line(1 << len.ilog2()) }
    }

    /// Makes the states of the lowest `levels` their prefixes. At a row's start, the first of each level is one already.
    fn sweep_down(&mut self, rows: usize, len: usize, levels: u32, has_before: bool) {
        let skipped = usize::from(!has_before);
        for level in (0..levels).rev() {
            let (gap, pairs) = (1 << level, (len >> level).div_ceil(2) - skipped);
            if self.plan.facing == Facing::Along {
                let (above, own) = (self.level(level + 1, 1), self.level(level, 0));
                let (from, to) = if has_before { (self.level(0, 1), above) } else { (above.from(1), own.from(1)) };
                self.combiner.copy(from, to, 1);
                self.combiner.weave(above.from(skipped), own.from(2 * skipped), pairs);
            } else if pairs > 0 {
                let lines = [0, gap, gap].map(|at| self.line(2 * gap * skipped + at));
                self.combiner.combine(lines, rows, pairs, 2 * gap * self.plan.width());
            }
        }
    }
}
