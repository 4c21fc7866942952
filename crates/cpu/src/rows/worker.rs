//! What the three kinds of op share: a planned call, one thread's memory for it, and sharing its tasks among threads.

use std::ops::Range;

use polyop_core::__private::{Summary, pool_threads};
use polyop_core::kernel::{MAX_RUN, OpCall, Slot, TensorIterator};
use polyop_core::{DType, Result};

use super::extremes::Extremes;
use super::feed::{Feeder, Region};
use super::loops::Loops;
use super::plan::{Plan, Survey};
use super::runner::{Runner, SCALAR_BYTES};
use super::states::{Combiner, States, Tower};
use crate::buffer::{Rect, Scratch};
use crate::lanes::context;
use crate::schedule::threads_for;
use crate::team::{self, Lent};
use crate::transfer::{Movers, scratch_bytes};

/// A planned call.
pub(super) struct Job<'a> {
    iter: &'a TensorIterator<'a>,
    pub inputs: &'a [Slot],
    outputs: &'a [Slot],
    compute: DType,
    pub summary: &'a Summary,
    list_index: Option<usize>,
    /// A bit for each input that the fold reads.
    pub folded: u32,
    pub loops: Loops,
    /// What finds its states in place of the loops.
    pub extremes: Option<Extremes>,
    pub plan: Plan,
}

/// One thread's means to run a job's tasks.
pub(super) struct Worker<'a> {
    pub plan: &'a Plan,
    pub folded: u32,
    pub extremes: Option<Extremes>,
    pub feeder: Feeder<'a>,
    pub combiner: Combiner<'a>,
    /// Room for the states of a block.
    pub states: States<'a>,
    pub tower: Tower<'a>,
    /// Bytes for whatever else the kind of op needs.
    pub spare: Rect<'a>,
}

fn word(compute: DType) -> DType {
    if compute.lane_bits() == 32 { DType::U32 } else { DType::U64 }
}

impl<'a> Job<'a> {
    /// `plan` also gets the number of threads.
    pub fn new<O>(call: &'a OpCall<'a, O>, folded: u32, loops: Loops, plan: impl Fn(Survey, usize) -> Plan) -> Self {
        let (iter, inputs, compute, summary) = (call.iter(), call.inputs(), call.compute(), call.summary());
        let read = (0..).zip(inputs).filter_map(|(index, slot)| (folded >> index & 1 == 1).then_some(slot));
        // For 64 elements: a core moves 32 bytes or does 4 vector operations in a nanosecond.
        let moving = iter.operands().iter().filter(|operand| operand.strides()[0] != 0);
        let bytes: usize = moving.map(|operand| operand.dtype().size().max(4)).sum();
        let pace = 2 * bytes + summary.cost / MAX_RUN * word(compute).size() / 4;
        let sizes = (summary.state_len * word(compute).size(), 200 + iter.numel().saturating_mul(pace) / 64);
        let survey = Survey::of(iter, read, (loops.fold.vector, summary), sizes);
        let plan = plan(survey, threads_for(survey.nanoseconds, pool_threads));
        let (outputs, list_index) = (call.outputs(), call.list_index());
        Self { iter, inputs, outputs, compute, summary, list_index, folded, loops, extremes: None, plan }
    }

    /// About how long one thread would take.
    pub fn nanoseconds(&self) -> usize {
        self.plan.survey.nanoseconds
    }

    /// The bytes that so many states take. The extra line keeps their words from sharing cache sets.
    fn state_bytes(&self, columns: usize) -> usize {
        (columns + 16) * self.plan.survey.state_bytes
    }

    fn states<'m>(&self, memory: Rect<'m>, columns: usize) -> States<'m> {
        States(memory.holding(word(self.compute), (columns + 16, self.summary.state_len)))
    }

    /// The bytes that the states of its splits take.
    pub fn partial_bytes(&self) -> usize {
        let Plan { batches, splits, .. } = self.plan;
        if splits > 1 { batches * self.state_bytes(splits * self.plan.width()) } else { 0 }
    }

    /// A line for each split of a batch, in `memory` of [`partial_bytes`](Self::partial_bytes).
    pub fn partials<'m>(&self, memory: Rect<'m>, batch: usize) -> States<'m> {
        let columns = self.plan.splits * self.plan.width();
        self.states(memory.part((batch * self.state_bytes(columns), 0), (self.state_bytes(columns), 1)), columns)
    }

    /// Gives `work` a worker with room for `columns` states, and with `spare` bytes.
    pub fn with_worker(&self, movers: &Movers, [columns, spare]: [usize; 2], work: impl FnOnce(&mut Worker<'_>)) {
        let (Self { plan, inputs, outputs, .. }, pitch) = (self, self.plan.width());
        let tower = Tower::lines((plan.split / plan.block).max(plan.splits)) * pitch;
        let (buffer, slots) = (plan.buffered * self.compute.size().max(4) + 64, inputs.len() + outputs.len());
        let sizes = [
            inputs.len() * SCALAR_BYTES,
            self.state_bytes(columns),
            self.state_bytes(tower),
            spare,
            slots * buffer,
            scratch_bytes(plan.buffered),
        ];
        let memory = Scratch::new(sizes.iter().map(|bytes| bytes.next_multiple_of(64)).sum());
        let [scalars, states, lines, spare, buffers, scratch] = memory.split(sizes);
        let (buffers, state) =
            (buffers.holding(DType::U8, (buffer, slots)), (word(self.compute), self.summary.state_len));
        let runner = Runner::new(inputs, state, scalars, movers);
        work(&mut Worker {
            plan,
            folded: self.folded,
            extremes: self.extremes,
            feeder: Feeder::new((self.iter, plan.survey.batch_dim), [inputs, outputs], [buffers, scratch], movers),
            combiner: Combiner { runner, loops: &self.loops, movers },
            states: self.states(states, columns),
            tower: Tower { lines: self.states(lines, tower), pitch },
            spare,
        });
    }
}

impl Worker<'_> {
    /// Writes the results of a region from its states, whose rows start `step` columns apart.
    pub fn finish(&mut self, region: Region, states: States<'_>, step: usize) {
        let Combiner { runner, loops, .. } = &mut self.combiner;
        let mut pass = runner.pass(&loops.finish, region.size(), 0);
        pass.states(Some(states.0), step);
        pass.states(None, 0);
        self.feeder.write(pass, region);
    }
}

/// Shares some jobs' tasks evenly among threads. `weigh` gives a job's number of tasks and their nanoseconds, and `run`
/// gets a job's number and some of its tasks. Tasks must write different memory.
pub(super) fn in_parallel(
    jobs: &[Job<'_>],
    weigh: impl Fn(&Job<'_>) -> (usize, usize),
    run: &dyn Fn(usize, Range<usize>),
) -> Result<()> {
    let lent = Lent((jobs, run));
    let work = |index: usize, tasks| {
        let ((jobs, run), watch) = (lent.get(), context::Watch::start());
        run(index, tasks);
        watch.finish().map(|fault| (jobs[index].list_index, fault))
    };
    team::run_list(jobs.iter().map(weigh), &work).map_or(Ok(()), team::failure)
}
