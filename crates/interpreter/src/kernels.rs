//! The kernels. Two of them serve every op that is a formula.

use std::ops::Range;

use polyop::kernel::{
    OpCall, PointwiseCall, PointwiseOp, ReductionCall, ReductionOp, Slot, Source, Stage, TensorIterator,
};
use polyop::trace::Program;
use polyop::{Error, Result, Scalar};

use crate::element::{decode, to_parts};
use crate::machine::Machine;
use crate::memory::{Heap, Memory};
use crate::walk::Walk;

/// A machine for `program`, with the scalar inputs set.
fn machine(program: Program, inputs: &[Slot]) -> Result<Machine> {
    let mut machine = Machine::new(program);
    for (input, slot) in inputs.iter().enumerate() {
        if let Source::Scalar(bytes) = slot.source {
            machine.set(input, &to_parts(decode(&bytes, slot.dtype)?, slot)?);
        }
    }
    Ok(machine)
}

pub(crate) fn pointwise(op: &'static PointwiseOp, calls: &[PointwiseCall<'_>]) -> Result<()> {
    OpCall::check_all(calls, op)?;
    calls.iter().try_for_each(|call| map(op, call, &Walk::of(call.iter())).map_err(|e| e.at_index(call.list_index())))
}

pub(crate) fn map(op: &PointwiseOp, call: &PointwiseCall<'_>, walk: &Walk) -> Result<()> {
    let mut machine = machine(op.trace(call), call.inputs())?;
    let heap = &mut Memory::of(call.iter().device())?.lock();
    for element in 0..walk.numel() {
        walk.load(heap, call.inputs(), element, &mut machine)?;
        machine.run()?;
        walk.store(heap, call.outputs(), element, &machine)?;
    }
    Ok(())
}

pub(crate) fn reduction(op: &'static ReductionOp, calls: &[ReductionCall<'_>]) -> Result<()> {
    OpCall::check_all(calls, op)?;
    calls.iter().try_for_each(|call| reduce(op, call).map_err(|error| error.at_index(call.list_index())))
}

fn reduce(op: &ReductionOp, call: &ReductionCall<'_>) -> Result<()> {
    let ((count, results), inputs) = (call.counts(), call.inputs());
    let stage = |stage| machine(op.trace(call, stage), inputs);
    let leaf = stage(if count == 0 { Stage::Empty } else { Stage::Fold(1) })?;
    let mut tree = Tree { walk: Walk::of(call.iter()), inputs, leaf, combine: stage(Stage::Combine)? };
    let mut finish = stage(Stage::Finish)?;
    let heap = &mut Memory::of(call.iter().device())?.lock();
    // The reduced dimensions are the fastest, so each result's elements are consecutive.
    let step: usize = call.shapes().0.iter().map(|&len| len.max(1)).product();
    for first in (0..results).map(|result| result * step) {
        finish.set(inputs.len(), &tree.state(heap, first..first + count)?);
        finish.run()?;
        tree.walk.store(heap, call.outputs(), first, &finish)?;
    }
    Ok(())
}

/// Combines by halves, which keeps rounding errors from growing with the length.
struct Tree<'a> {
    walk: Walk,
    inputs: &'a [Slot],
    leaf: Machine,
    combine: Machine,
}

impl Tree<'_> {
    fn state(&mut self, heap: &mut Heap, elements: Range<usize>) -> Result<Vec<u64>> {
        let machine = if elements.len() > 1 {
            let middle = elements.start + elements.len() / 2;
            let (left, right) = (self.state(heap, elements.start..middle)?, self.state(heap, middle..elements.end)?);
            self.combine.set(self.inputs.len(), &left);
            self.combine.set(self.inputs.len() + 1, &right);
            &mut self.combine
        } else {
            for element in elements {
                self.walk.load(heap, self.inputs, element, &mut self.leaf)?;
            }
            &mut self.leaf
        };
        machine.run()?;
        Ok(machine.output(0).collect())
    }
}

/// An op that is no formula. The plan's operands are the result, the index and the source.
pub(crate) fn gather(iter: &TensorIterator<'_>) -> Result<()> {
    let (walk, source) = (Walk::of(iter), &iter.operands()[2]);
    let (heap, size) = (&mut Memory::of(iter.device())?.lock(), source.dtype().size());
    let indices = (0..walk.numel()).map(|element| match walk.read(heap, 1, element)? {
        Scalar::Int(index) => Ok(index),
        other => unreachable!("the index {other} is an integer"),
    });
    let (indices, len) = (indices.collect::<Result<Vec<_>>>()?, source.squashed_len());
    if let Some(&least) = indices.iter().filter(|index| !(0..len as i128).contains(index)).min() {
        return Err(Error::index_out_of_range(least, len));
    }
    for (element, index) in indices.into_iter().enumerate() {
        let from =
            walk.address(2, element).wrapping_add_signed(index as isize * source.squashed_stride() * size as isize);
        let bytes = heap.bytes(from, size)?.to_vec();
        heap.bytes(walk.address(0, element), size)?.copy_from_slice(&bytes);
    }
    Ok(())
}
