//! Row-wise ops in one pass over memory: a task reduces a batch of rows, and writes its results while they are in the
//! cache.

use polyop_core::__private::{Formula, RowwiseCall, Stages};
use polyop_core::Result;
use polyop_core::kernel::{OpCall, RowwiseOp, Slot};
use smallvec::SmallVec;

use super::feed::Region;
use super::loops::{Applying, Tables};
use super::plan::{Batch, Facing, Plan};
use super::reduce::room;
use super::states::{Combiner, States};
use super::worker::{Job, Worker, in_parallel};
use crate::buffer::{Axis, Rect, check_device};
use crate::dense::{Loop, Table};
use crate::lanes::MAX_LANES;
use crate::level::Level;
use crate::prefetch::Lookahead;
use crate::transfer::Movers;

/// The one-pass kernel of row-wise op `S` at level `L`.
pub fn kernel<S: Stages + Formula, L: Level>(op: &'static RowwiseOp, calls: &RowwiseCall<'_>) -> Result<bool> {
    run(op, calls, &const { Tables::of::<S, L>() }, &const { Table::of::<S, L, Applying<S>>() }, L::movers())
}

/// One of the values that a row's state gives, for each row of a batch.
struct RowValue<'a> {
    slot: Slot,
    /// With a lane for each row, and with a vector for each.
    line: Rect<'a>,
    splats: Rect<'a>,
}

fn run(op: &RowwiseOp, call: &RowwiseCall<'_>, loops: &Tables, apply: &Table, movers: &Movers) -> Result<bool> {
    OpCall::check_all(std::slice::from_ref(call), op)?;
    check_device(call.iter())?;
    let (loops, apply) = (loops.get(call.compute()), apply.get(call.compute()));
    let job = Job::new(call, op.reduced_inputs(), loops, |survey, threads| Plan::of_reduction(survey, threads, true));
    let (plan, width) = (&job.plan, job.plan.width());
    if plan.splits > 1 {
        return Ok(false);
    }
    let value_bytes = (1 + MAX_LANES) * width * call.compute().size().max(4);
    let work = |worker: &mut Worker<'_>, batches: std::ops::Range<usize>| {
        let value = |(index, slot): (usize, Slot)| {
            let memory = worker
                .spare
                .part((index * value_bytes, 0), (value_bytes, 1))
                .holding(slot.dtype, (width, 1 + MAX_LANES));
            let splats = memory.part((0, 1), (width, MAX_LANES)).holding(slot.dtype, (apply.vector.lanes, width));
            RowValue { slot, line: memory.part((0, 0), (width, 1)), splats }
        };
        let values: SmallVec<[_; 4]> = op.row_slots(call).enumerate().map(value).collect();
        for batch in batches.map(|number| plan.batch(number)) {
            let total = worker.reduce(batch, 0, Lookahead::of(job.nanoseconds(), job.summary.cost));
            worker.finish_rows(total, batch.len, &values);
            worker.apply(apply, batch, &values);
        }
    };
    let memory = [room(plan), op.row_slots(call).count() * value_bytes];
    let run = |_, batches| job.with_worker(movers, memory, |worker| work(worker, batches));
    in_parallel(std::slice::from_ref(&job), |job| (job.plan.batches, job.nanoseconds()), &run).map(|()| true)
}

impl Worker<'_> {
    /// Turns a line of states into the rows' values.
    fn finish_rows(&mut self, states: States<'_>, rows: usize, values: &[RowValue<'_>]) {
        let Combiner { runner, loops, .. } = &mut self.combiner;
        let mut pass = runner.pass(&loops.finish, (rows, 1), 0);
        pass.states(Some(states.0), 0);
        pass.states(None, 0);
        values
            .iter()
            .for_each(|value| pass.values(&value.slot, value.line.lattice(pass.padded(), [Axis::NONE; 3]), true));
        pass.run();
    }

    /// Writes a batch's results: whole vectors along each row where that suits, and the rest across the rows.
    fn apply(&mut self, code: &Loop, batch: Batch, values: &[RowValue<'_>]) {
        let (Combiner { runner, movers, .. }, survey, lanes) =
            (&mut self.combiner, self.plan.survey, code.vector.lanes);
        let along =
            if survey.facing_for_results(2 * MAX_LANES) == Facing::Along { survey.count / lanes * lanes } else { 0 };
        for value in values {
            let (line, splats) =
                (value.line.part((0, 0), (batch.len, 1)), value.splats.part((0, 0), (lanes, batch.len)));
            if along > 0 {
                movers.copy(line.turned().stretched(splats.size()), splats);
            }
            movers.pad(value.line.part((0, 0), (batch.len.next_multiple_of(lanes), 1)), batch.len);
        }
        let regions =
            [Region::new(batch, 0..along, Facing::Along), Region::new(batch, along..survey.count, Facing::Across)];
        let feeder = &self.feeder;
        let pieces = |region: Region| {
            let reads = feeder.reads_at_once(region, u32::MAX, code.vector);
            region.pieces(1, reads && feeder.writes_at_once(region, code.vector))
        };
        for piece in regions.into_iter().filter(|region| region.len > 0).flat_map(pieces) {
            let (mut pass, rows) = (runner.pass(code, piece.size(), u32::MAX), Axis::down(piece.size().1, 1));
            feeder.read(&mut pass, piece, u32::MAX, [Axis::NONE, rows, Axis::NONE]);
            for value in values {
                let lattice = if piece.facing == Facing::Along {
                    let splats = value.splats.part((0, piece.batch.first - batch.first), (lanes, piece.batch.len));
                    splats.lattice(lanes, [Axis::NONE, rows, Axis::NONE])
                } else {
                    value.line.lattice(pass.padded(), [Axis::NONE; 3])
                };
                pass.values(&value.slot, lattice, false);
            }
            feeder.write(pass, piece);
        }
    }
}
