//! Reductions. Each task finds the states of its rows, and those of split rows are merged afterwards.

use std::ops::Range;

use polyop_core::__private::Stages;
use polyop_core::Result;
use polyop_core::kernel::order::LEAF_RUNS;
use polyop_core::kernel::{MAX_RUN, OpCall, ReductionCall, ReductionOp};
use smallvec::SmallVec;

use super::extremes::Extremes;
use super::feed::Region;
use super::loops::Tables;
use super::plan::{Batch, Facing, LEAF, Plan, Survey};
use super::states::{Combiner, States};
use super::worker::{Job, Worker, in_parallel};
use crate::buffer::{Axis, Scratch, check_device};
use crate::dense::Pairing;
use crate::lanes::MAX_LANES;
use crate::level::Level;
use crate::prefetch::Lookahead;
use crate::transfer::Movers;

/// The rows whose splits one task merges. The states lie in the caches of all threads, which one alone is slow to read.
const MERGED: usize = 128;

/// The kernel of reduction `S` at level `L`.
pub fn kernel<S: Stages, L: Level>(op: &'static ReductionOp, calls: &[ReductionCall<'_>]) -> Result<()> {
    run(op, calls, &const { Tables::of::<S, L>() }, L::movers())
}

fn run(op: &ReductionOp, calls: &[ReductionCall<'_>], loops: &Tables, movers: &Movers) -> Result<()> {
    OpCall::check_all(calls, op)?;
    calls.first().map_or(Ok(()), |call| check_device(call.iter()))?;
    let mut followers = Vec::with_capacity(calls.iter().map(|call| call.followers().lens().len()).sum());
    calls
        .iter()
        .for_each(|call| followers.extend((0..call.followers().lens().len()).map(|index| call.follower(index))));
    let elements = calls.iter().chain(&followers).map(|call| call.iter().numel()).fold(0, usize::saturating_add);
    let (mut jobs, mut places, mut bytes) =
        (SmallVec::<[_; 1]>::with_capacity(calls.len() + followers.len()), SmallVec::<[_; 1]>::new(), 0);
    for call in calls.iter().chain(&followers) {
        let (extremes, input) = (Extremes::of(op, call)?, call.iter().operands().last());
        let plan = |survey: Survey, threads| {
            let threads = survey.threads_among(elements, threads);
            let unordered = extremes.zip(input).and_then(|(_, input)| Plan::of_extremes(survey, input, threads));
            unordered.unwrap_or_else(|| Plan::of_reduction(survey, threads, false))
        };
        jobs.push(Job::new(call, u32::MAX, loops.get(call.compute()), plan));
        let job = jobs.last_mut().expect("it was just added");
        job.extremes = extremes.filter(|_| job.plan.is_unordered);
        places.push(bytes);
        bytes += job.partial_bytes();
    }
    let (memory, nanoseconds) =
        (Scratch::shared(bytes), jobs.iter().map(|job| job.nanoseconds()).fold(0, usize::saturating_add));
    let partials = |index: usize, batch| {
        let job: &Job<'_> = &jobs[index];
        job.partials(memory.bytes().part((places[index], 0), (job.partial_bytes(), 1)), batch)
    };

    in_parallel(&jobs, |job| (job.plan.batches * job.plan.splits, job.nanoseconds()), &|index, tasks| {
        let (job, plan) = (&jobs[index], &jobs[index].plan);
        job.with_worker(movers, [room(plan), 0], |worker| {
            for (number, split) in tasks.map(|task| plan.task(task)) {
                let batch = plan.batch(number);
                let total = worker.reduce(batch, split, Lookahead::of(nanoseconds, job.summary.cost));
                if plan.splits == 1 {
                    worker.finish(Region::new(batch, 0..1, Facing::Across), total, 0);
                } else {
                    worker.combiner.copy(total, partials(index, number).from(split * plan.width()), batch.len);
                }
            }
        });
    })?;
    if bytes == 0 {
        return Ok(());
    }
    let parts = |plan: &Plan| plan.batch_len.div_ceil(MERGED);
    let weigh = |job: &Job<'_>| match job.plan.splits {
        1 => (0, 0),
        _ => (job.plan.batches * parts(&job.plan), job.partial_bytes() / 4 + 200),
    };
    in_parallel(&jobs, weigh, &|index, tasks| {
        let plan = &jobs[index].plan;
        jobs[index].with_worker(movers, [0, 0], |worker| {
            for (number, row) in tasks.map(|task| (task / parts(plan), task % parts(plan) * MERGED)) {
                let Some(batch) = plan.batch(number).part(row, MERGED) else { continue };
                let states = partials(index, number).from(row);
                worker.combiner.total(states, batch.len, plan.splits, plan.width());
                worker.finish(Region::new(batch, 0..1, Facing::Across), states, 0);
            }
        });
    })
}

/// The columns of states for a block's lines. They follow any that are folded along rows, which are one for each run.
fn line_columns(plan: &Plan) -> usize {
    let runs = plan.block.min(plan.items).max(1);
    plan.width() * if plan.facing == Facing::Across { runs } else { runs / LEAF_RUNS + 2 * LEAF_RUNS }
}

fn run_columns(plan: &Plan) -> usize {
    match plan.facing {
        Facing::Across if plan.survey.folds_short_leaf => (plan.batch_len + 1) * MAX_LANES,
        Facing::Across => 0,
        _ => plan.batch_len * plan.block.min(plan.items) / MAX_LANES * MAX_LANES + 2 * MAX_LANES,
    }
}

/// The columns of states that [`Worker::reduce`] needs.
pub(super) fn room(plan: &Plan) -> usize {
    if plan.is_unordered {
        return plan.width();
    }
    line_columns(plan) + run_columns(plan) * if plan.facing == Facing::Packed { 2 } else { 1 }
}

impl<'a> Worker<'a> {
    /// The line with the states of one split of a batch's rows.
    pub fn reduce(&mut self, batch: Batch, split: usize, lookahead: Lookahead) -> States<'a> {
        let mut blocks = self.plan.blocks(split);
        match blocks.len() {
            0 => (self.combiner.empty(self.states, batch.len), self.states).1,
            1 => self.block(batch, blocks.next().expect("there is one"), lookahead),
            count => {
                for (index, runs) in blocks.enumerate() {
                    let line = self.block(batch, runs, lookahead);
                    self.tower.push(&mut self.combiner, index, line, batch.len);
                }
                self.tower.total(&mut self.combiner, count, batch.len)
            }
        }
    }

    /// The line with the states of a block's runs.
    fn block(&mut self, batch: Batch, runs: Range<usize>, lookahead: Lookahead) -> States<'a> {
        let (lines, pitch) = (self.states, self.plan.width());
        if let Some(extremes) = self.extremes {
            let region = Region::new(batch, runs, Facing::Along);
            let own = self.feeder.inputs_in(region, 1).next().expect("the rows lie in a rectangle");
            extremes.find(own, lines.first(batch.len).as_cells());
            return lines;
        }
        let leaves_end = if self.plan.facing == Facing::Across { 0 } else { self.plan.survey.count / LEAF * LEAF_RUNS };
        let middle = leaves_end.clamp(runs.start, runs.end);
        if middle == runs.start {
            self.fold_across(batch, runs.clone(), lines);
            self.combiner.total(lines, batch.len, runs.len(), pitch);
            return lines;
        }

        // With each row's states end to end, one pass pairs those of all rows. Before a rest, it must stop at leaves.
        let ((states, done), all) = (self.fold_leaves(batch, runs.start..middle, lookahead), middle - runs.start);
        let mut count = all >> done;
        for _ in done..if middle < runs.end { LEAF_RUNS.ilog2() } else { all.trailing_zeros() } {
            count /= 2;
            self.combiner.pair_up(states, batch.len * count);
        }
        if count == 1 && middle == runs.end {
            return states;
        }
        self.combiner.turn((states, count), (count, batch.len), (lines, pitch));
        for start in (middle..runs.end).step_by(LEAF_RUNS) {
            let (rest, line) = (start..runs.end.min(start + LEAF_RUNS), lines.from(count * pitch));
            self.fold_across(batch, rest.clone(), line);
            self.combiner.total(line, batch.len, rest.len(), pitch);
            count += 1;
        }
        self.combiner.total(lines, batch.len, count, pitch);
        lines
    }

    /// Folds runs with a lane for each row, into a line for each run.
    fn fold_across(&mut self, batch: Batch, runs: Range<usize>, into: States<'a>) {
        let (count, pitch, mut next) = (self.plan.survey.count, self.plan.width(), runs.start);
        let (whole_runs, room) = (count / MAX_RUN, self.states.from(line_columns(self.plan)));
        let is_at_short_leaf = next == count / LEAF * LEAF_RUNS;
        if self.plan.survey.folds_short_leaf && is_at_short_leaf && self.fold_short_leaf(batch, room, into) {
            next = whole_runs;
        }
        while next < runs.end {
            // Some runs of one leaf, or some single elements. A run's elements lie `step` apart.
            let (first_in_leaf, left) = (next - next % LEAF_RUNS, runs.end - next);
            let (start, len, step, together) = match next.checked_sub(whole_runs) {
                _ if count <= MAX_RUN => (0, count, 1, 1),
                None => {
                    let step = LEAF_RUNS.min(whole_runs - first_in_leaf);
                    (first_in_leaf * MAX_RUN + next % LEAF_RUNS, MAX_RUN, step, left.min(first_in_leaf + step - next))
                }
                Some(single) => (whole_runs * MAX_RUN + single, 1, 1, left),
            };
            let Combiner { runner, loops, .. } = &mut self.combiner;
            let (items, runs_down) = (Axis::down(len, step), Axis::down(together, 1));
            let (mut pass, axes) = if loops.unrolls_across() && len == MAX_RUN && batch.len == pitch {
                let vectors = pitch / LEAF_RUNS;
                let pass = runner.pass(&loops.fold_whole, (LEAF_RUNS, vectors), self.folded);
                (pass.folding(len, together), [items, Axis::right(vectors, LEAF_RUNS), runs_down])
            } else {
                let pass = runner.pass(&loops.fold, (batch.len, together), self.folded);
                (pass.folding(len, 1), [items, runs_down, Axis::NONE])
            };
            let region = Region::new(batch, start..start + (len - 1) * step + together, Facing::Across);
            self.feeder.read(&mut pass, region, self.folded, axes);
            [None, None, Some(into.from((next - runs.start) * pitch).0)]
                .into_iter()
                .for_each(|states| pass.states(states, pitch));
            pass.run();
            next += together;
        }
    }

    /// Folds the runs of whole leaves with a lane for each run, and gives their states row after row. It may
    /// combine some levels of them, up to that of leaves, and gives their number too.
    fn fold_leaves(&mut self, batch: Batch, runs: Range<usize>, lookahead: Lookahead) -> (States<'a>, u32) {
        let (states, facing) = (self.states.from(line_columns(self.plan)), self.plan.facing);
        let (side, folded) =
            if facing == Facing::Packed { (batch.len, states.from(run_columns(self.plan))) } else { (1, states) };
        let (Combiner { runner, loops, movers }, width) = (&mut self.combiner, LEAF_RUNS * side);
        let (region, mut done) = (Region::new(batch, runs.start * MAX_RUN..runs.end * MAX_RUN, facing), 0);
        let code = if facing == Facing::Along { &loops.fold_whole } else { &loops.fold };
        let levels =
            if code.is_unrolled { (runs.len() / LEAF_RUNS).trailing_zeros().min(LEAF_RUNS.ilog2()) } else { 0 };
        for piece in region.pieces(LEAF, self.feeder.reads_at_once(region, self.folded, code.vector)) {
            let (leaves, rows) = (piece.len / LEAF, piece.batch.len / side);
            let pass = runner.pass(code, (width, leaves), self.folded);
            let mut pass = pass.folding(MAX_RUN, rows).pairing(Pairing::Levels(levels as u8)).looking(lookahead);
            let axes = [Axis::right(MAX_RUN, width), Axis::right(leaves, MAX_RUN * width), Axis::down(rows, 1)];
            self.feeder.read(&mut pass, piece, self.folded, axes);
            let output =
                self.feeder.outputs_in(piece).next().filter(|rect| rect.grid().column == 1 && facing == Facing::Along);
            pass.announce(output.map(|rect| rect.lattice(width, axes)));
            [None, Some(folded.from(done).0)].into_iter().for_each(|states| pass.states(states, width));
            pass.run();
            done += (width * leaves * rows) >> levels;
        }
        for word in (0..states.0.size().1).filter(|_| facing == Facing::Packed) {
            movers.copy(folded.word(word, (side, runs.len())).turned(), states.word(word, (runs.len(), side)));
        }
        (states, levels)
    }
}
