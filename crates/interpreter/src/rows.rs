//! Reductions and scans, in the plainest statement of the common order. Row-wise ops need no kernel of their own.

use std::ops::Range;

use polyop::Result;
use polyop::kernel::{MAX_RUN, OpCall, ReductionCall, ReductionOp, ScanCall, ScanOp, Slot, Stage, order};
use polyop::trace::Program;

use crate::kernels::machine;
use crate::machine::Machine;
use crate::memory::{Heap, Memory};
use crate::walk::Walk;

type State = Vec<u64>;

/// A machine for each stage of a call.
struct Steps<'a> {
    walk: Walk,
    inputs: &'a [Slot],
    outputs: &'a [Slot],
    /// For one element, and for the call's longest run.
    folds: [Machine; 2],
    combine: Machine,
    empty: Machine,
    finish: Machine,
}

impl<'a> Steps<'a> {
    fn new<O>(call: &'a OpCall<'_, O>, longest: usize, trace: impl Fn(Stage) -> Program) -> Result<Self> {
        let (walk, inputs, outputs) = (Walk::of(call.iter()), call.inputs(), call.outputs());
        let stage = |stage| machine(trace(stage), inputs);
        let (folds, combine) = ([stage(Stage::Fold(1))?, stage(Stage::Fold(longest))?], stage(Stage::Combine)?);
        Ok(Self { walk, inputs, outputs, folds, combine, empty: stage(Stage::Empty)?, finish: stage(Stage::Finish)? })
    }

    fn fold(&mut self, heap: &mut Heap, run: impl ExactSizeIterator<Item = usize>) -> Result<State> {
        let machine = &mut self.folds[usize::from(run.len() > 1)];
        self.walk.load(heap, self.inputs, run, machine)?;
        state(machine)
    }

    fn combine(&mut self, first: &[u64], second: &[u64]) -> Result<State> {
        self.combine.set(self.inputs.len(), first);
        self.combine.set(self.inputs.len() + 1, second);
        state(&mut self.combine)
    }

    /// Writes the results of an element's state, which is `None` if that has no elements.
    fn finish(&mut self, heap: &mut Heap, element: usize, total: Option<State>) -> Result<()> {
        self.finish.set(self.inputs.len(), &total.map_or_else(|| state(&mut self.empty), Ok)?);
        self.finish.run()?;
        self.walk.store(heap, self.outputs, element, &self.finish)
    }

    /// The state of some of the runs of a row.
    fn tree(
        &mut self,
        heap: &mut Heap,
        row: &Range<usize>,
        runs: Range<usize>,
        first_part: fn(usize) -> usize,
    ) -> Result<State> {
        if runs.len() == 1 {
            return self.fold(heap, order::run(row.len(), runs.start).map(|index| row.start + index));
        }
        let middle = runs.start + first_part(runs.len());
        let (first, second) = (
            self.tree(heap, row, runs.start..middle, first_part)?,
            self.tree(heap, row, middle..runs.end, first_part)?,
        );
        self.combine(&first, &second)
    }
}

fn state(machine: &mut Machine) -> Result<State> {
    machine.run().map(|()| machine.output(0).collect())
}

/// The elements of each row. The reduced dimensions are the fastest, so they are consecutive.
fn rows<O>(call: &OpCall<'_, O>) -> impl Iterator<Item = Range<usize>> {
    let ((count, rows), step) = (call.counts(), call.shapes().0.iter().map(|&len| len.max(1)).product::<usize>());
    (0..rows).map(move |row| row * step..row * step + count)
}

pub(crate) fn reduction(op: &'static ReductionOp, calls: &[ReductionCall<'_>]) -> Result<()> {
    OpCall::check_all(calls, op)?;
    calls
        .iter()
        .try_for_each(|call| reduce(op, call, order::first_part).map_err(|error| error.at_index(call.list_index())))
}

/// `first_part` says where a tree divides.
pub(crate) fn reduce(op: &ReductionOp, call: &ReductionCall<'_>, first_part: fn(usize) -> usize) -> Result<()> {
    let mut steps = Steps::new(call, call.counts().0.min(MAX_RUN), |stage| op.trace(call, stage))?;
    let heap = &mut Memory::of(call.iter().device())?.lock();
    for row in rows(call) {
        let total = (!row.is_empty()).then(|| steps.tree(heap, &row, 0..order::run_count(row.len()), first_part));
        steps.finish(heap, row.start, total.transpose()?)?;
    }
    Ok(())
}

pub(crate) fn scan(op: &'static ScanOp, call: &ScanCall<'_>) -> Result<()> {
    OpCall::check_all(std::slice::from_ref(&**call), op)?;
    accumulate(op, call, usize::trailing_ones)
}

/// A prefix has a *part* for each binary digit of its length. Like a counter that carries, element `index` joins
/// `carries(index)` parts into one.
pub(crate) fn accumulate(op: &ScanOp, call: &ScanCall<'_>, carries: fn(usize) -> u32) -> Result<()> {
    let mut steps = Steps::new(call, 1, |stage| op.trace(call, stage))?;
    let heap = &mut Memory::of(call.iter().device())?.lock();
    for row in rows(call) {
        // The state of each part, and that of the row up to its end.
        let mut parts: Vec<(State, State)> = Vec::new();
        for (index, element) in row.enumerate() {
            let before = parts.last().map(|(_, prefix)| prefix.clone());
            let mut part = steps.fold(heap, element..element + 1)?;
            for (earlier, _) in parts.split_off(parts.len() - carries(index) as usize).into_iter().rev() {
                part = steps.combine(&earlier, &part)?;
            }
            let prefix = parts.last().map_or_else(|| Ok(part.clone()), |(_, earlier)| steps.combine(earlier, &part))?;
            steps.finish(heap, element, if call.is_exclusive() { before } else { Some(prefix.clone()) })?;
            parts.push((part, prefix));
        }
    }
    Ok(())
}
