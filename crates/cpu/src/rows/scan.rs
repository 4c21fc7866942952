//! Scans. A task takes its blocks one after the other, in [squares](super::squares) where the op allows, and else
//! each through a tree of passes.
//!
//! Where rows are split among threads, a first pass finds each split's total, and a second the prefixes of those.

use std::ops::Range;

use polyop_core::__private::{Stages, Summary};
use polyop_core::Result;
use polyop_core::kernel::{OpCall, ScanCall, ScanOp};

use super::feed::Region;
use super::loops::Tables;
use super::plan::{Batch, Facing, Plan};
use super::squares::{InSquares, Ledger, WORDS};
use super::states::{Combiner, States};
use super::tree::{Block, Tree};
use super::worker::{Job, Worker, in_parallel};
use crate::buffer::{Axis, Scratch, check_device};
use crate::dense::{Loop, Plain, Squares, Table, Way};
use crate::lanes::MAX_LANES;
use crate::level::Level;
use crate::transfer::Movers;

/// The kernel of scan `S` at level `L`.
pub fn kernel<S: Stages, L: Level>(op: &'static ScanOp, calls: &ScanCall<'_>) -> Result<()> {
    let in_squares = &const { Table::of::<S::Finish, L, InSquares<S, L>>() };
    run(op, calls, &const { Tables::with::<S, L, Plain<true>>() }, in_squares, L::movers())
}

fn run(op: &ScanOp, call: &ScanCall<'_>, loops: &Tables, in_squares: &Table, movers: &Movers) -> Result<()> {
    OpCall::check_all(std::slice::from_ref(&**call), op)?;
    check_device(call.iter())?;
    let Summary { can_fail, can_loop, state_len, .. } = *call.summary();
    let one_pass = in_squares.find(call.compute()).filter(|_| !can_fail && !can_loop && state_len <= WORDS);
    let plan = |survey, threads| {
        one_pass.and_then(|_| Plan::of_squares(survey, threads)).unwrap_or_else(|| Plan::of_scan(survey, threads))
    };
    let job = Job::new(call, u32::MAX, loops.get(call.compute()), plan);
    let one_pass = one_pass.filter(|_| job.plan.way.is_some());
    let (plan, width, memory) = (&job.plan, job.plan.width(), Scratch::shared(job.partial_bytes()));
    let partial = |batch, split: usize| job.partials(memory.bytes(), batch).from(split * width);
    let room = if one_pass.is_some() { Ledger::lines(squares_in_split(plan)) * width } else { Tree::room(plan) };
    let phase = |tasks, nanoseconds, task: &dyn for<'a> Fn(&mut Worker<'a>, &mut Tree<'a>, usize)| {
        in_parallel(std::slice::from_ref(&job), |_| (tasks, nanoseconds), &|_, tasks| {
            job.with_worker(movers, [room, 0], |worker| {
                let mut tree = Tree::new(worker.plan, worker.states);
                tasks.for_each(|number| task(worker, &mut tree, number));
            });
        })
    };
    let (tasks, whole_splits) = (plan.batches * plan.splits, if plan.splits > 1 { plan.items / plan.split } else { 0 });
    if whole_splits > 0 {
        phase(tasks, job.nanoseconds() / 2, &|worker, tree, task| {
            let (number, split) = plan.task(task);
            let (batch, into) = (plan.batch(number), partial(number, split));
            match one_pass {
                _ if split >= whole_splits => {}
                Some(code) => {
                    worker.scan_squares(code, batch, split, None, Squares::NONE);
                    let total = worker.states.from(Ledger::own(squares_in_split(plan).ilog2()) * width);
                    worker.combiner.copy(total, into, batch.len);
                }
                None => worker.add_up(tree, batch, split, into),
            }
        })?;
        phase(plan.batches, job.partial_bytes() / 4, &|Worker { combiner, tower, .. }, _, number| {
            let rows = plan.batch(number).len;
            for split in 0..whole_splits {
                tower.push(combiner, split, partial(number, split), rows);
                let prefix = tower.scanned(combiner, split + 1, None, rows);
                combiner.copy(prefix, partial(number, split), rows);
            }
        })?;
    }
    phase(tasks, job.nanoseconds(), &|worker, tree, task| {
        let (number, split) = plan.task(task);
        let (start, end) =
            ((split > 0).then(|| partial(number, split - 1)), (split < whole_splits).then(|| partial(number, split)));
        let (batch, is_exclusive) = (plan.batch(number), call.is_exclusive());
        let Some(code) = one_pass else { return worker.scan(tree, batch, split, [start, end], is_exclusive) };
        worker.scan_squares(code, batch, split, start, Squares { writes: true, is_exclusive, ..Squares::NONE });
        // The state at the end of a whole split belongs to the tree above it.
        if let Some(end) = end.filter(|_| !is_exclusive) {
            let last = (split + 1) * plan.split - 1;
            worker.finish(Region::new(batch, last..last + 1, Facing::Across), end, 0);
        }
    })
}

/// The squares in a whole split.
fn squares_in_split(plan: &Plan) -> usize {
    plan.way.map_or(0, |way| plan.split / way.elements(plan.survey.lanes))
}

impl<'a> Worker<'a> {
    /// Takes a split through the loop that does all of a scan, given the state before it if there is one.
    fn scan_squares(&mut self, code: &Loop, batch: Batch, split: usize, start: Option<States<'_>>, squares: Squares) {
        let (plan, way) = (self.plan, self.plan.way.expect("the plan takes squares"));
        let ledger = self.states.from(Ledger::START * plan.width());
        match start {
            Some(start) if way == Way::Along => {
                let lanes = ledger.first(MAX_LANES);
                self.combiner.movers.copy(start.first(1).stretched(lanes.size()), lanes);
            }
            Some(start) => self.combiner.copy(start, ledger, batch.len),
            None if squares.is_exclusive => self.combiner.empty(ledger, plan.width()),
            None => {}
        }
        for elements in plan.blocks(split) {
            let done = (elements.start - split * plan.split) / way.elements(code.vector.lanes);
            let region = Region::new(batch, elements, plan.facing);
            let mut pass = self.combiner.runner.pass(code, region.size(), u32::MAX);
            self.feeder.read(&mut pass, region, u32::MAX, [Axis::NONE, Axis::down(region.size().1, 1), Axis::NONE]);
            let squares = Squares { way, done, has_start: start.is_some(), ..squares };
            pass.in_squares(squares, self.states.0, (Ledger::lines(squares_in_split(plan)), plan.width()));
            if squares.writes { self.feeder.write(pass, region) } else { pass.run() }
        }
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
    fn add_up(&mut self, tree: &mut Tree<'a>, batch: Batch, split: usize, into: States<'_>) {
        let blocks = self.plan.blocks(split);
        let count = blocks.len();
        for (index, elements) in blocks.enumerate() {
            self.expect(batch, &elements, false);
            let block = Block { rows: batch.len, len: elements.len(), is_inner: true, has_before: true };
            self.map(tree, Region::new(batch, elements, self.plan.facing));
            let total = tree.sweep_up(&mut self.combiner, block);
            self.tower.push(&mut self.combiner, index, total, batch.len);
        }
        let total = self.tower.total(&mut self.combiner, count, batch.len);
        self.combiner.copy(total, into, batch.len);
    }

    /// Writes the results of a split, given the states of its row up to its start and up to its end, where it has those.
    fn scan(
        &mut self,
        tree: &mut Tree<'a>,
        batch: Batch,
        split: usize,
        [start, end]: [Option<States<'_>>; 2],
        is_exclusive: bool,
    ) {
        let (blocks, facing, mut before) = (self.plan.blocks(split), self.plan.facing, start);
        let (count, (front, back)) = (blocks.len(), tree.front());
        for (index, elements) in blocks.enumerate() {
            if let Some(before) = before {
                self.combiner.copy(before, front, batch.len);
            } else if is_exclusive {
                self.combiner.empty(self.tower.lines, batch.len);
                self.combiner.copy(self.tower.lines, front, batch.len);
            }
            self.expect(batch, &elements, true);
            let is_inner = elements.len() == self.plan.block && self.plan.items > self.plan.block;
            let block = Block { rows: batch.len, len: elements.len(), is_inner, has_before: before.is_some() };
            let region = Region::new(batch, elements, facing);
            self.map(tree, region);
            let total = tree.sweep_up(&mut self.combiner, block);
            if is_inner {
                let after = end.filter(|_| index + 1 == count).unwrap_or_else(|| {
                    self.tower.push(&mut self.combiner, index, total, batch.len);
                    self.tower.scanned(&mut self.combiner, index + 1, start, batch.len)
                });
                self.combiner.copy(*before.insert(after), total, batch.len);
            }
            tree.sweep_down(&mut self.combiner, block);
            self.finish(region, if is_exclusive { front } else { front.from(back) }, back);
        }
    }

    /// Puts the state of each element of a block in the tree.
    fn map(&mut self, tree: &Tree<'a>, region: Region) {
        let (Combiner { runner, loops, .. }, (front, back)) = (&mut self.combiner, tree.front());
        let mut pass = runner.pass(&loops.fold, region.size(), u32::MAX);
        self.feeder.read(&mut pass, region, u32::MAX, [Axis::NONE, Axis::down(region.size().1, 1), Axis::NONE]);
        [None, None, Some(front.from(back).0)].into_iter().for_each(|states| pass.states(states, self.plan.width()));
        pass.run();
    }
}
