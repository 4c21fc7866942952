//! The kernels. One serves every elementwise op, and those in `rows` every op along dimensions.

use polyop::kernel::{MAX_RUN, OpCall, PointwiseCall, PointwiseOp, Slot, Source, TensorIterator};
use polyop::trace::Program;
use polyop::{Error, Result, Scalar};

use crate::element::{decode, to_parts};
use crate::machine::Machine;
use crate::memory::Memory;
use crate::walk::Walk;

/// A machine for `program`, with the scalar inputs set. A scalar is the same for each element of a run.
pub(crate) fn machine(program: Program, inputs: &[Slot]) -> Result<Machine> {
    let mut machine = Machine::new(program);
    for (input, slot) in inputs.iter().enumerate() {
        if let Source::Scalar(bytes) = slot.source {
            let parts = to_parts(decode(&bytes, slot.dtype)?, slot)?;
            machine.set(input, &parts[..slot.dtype.size() / slot.dtype.real().size()].repeat(MAX_RUN));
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
        walk.load(heap, call.inputs(), [element], &mut machine)?;
        machine.run()?;
        walk.store(heap, call.outputs(), element, &machine)?;
    }
    Ok(())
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
