//! The kernels. One serves every elementwise op, and those in `rows` every op along dimensions.

use polyop::Result;
use polyop::kernel::{MAX_RUN, OpCall, PointwiseCall, PointwiseOp, Slot, Source};
use polyop::trace::Program;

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
    for (input, slot) in call.inputs().iter().enumerate() {
        if let Source::Lookup(elements) = slot.source {
            let (size, part) = (slot.dtype.size(), slot.dtype.real().size());
            let mut parts = Vec::new();
            for address in (elements.data().addr()..).step_by(size).take(elements.count()) {
                parts.extend(&to_parts(decode(heap.bytes(address, size)?, slot.dtype)?, slot)?[..size / part]);
            }
            machine.set_lookup(input, elements.count(), parts);
        }
    }
    for element in 0..walk.numel() {
        walk.load(heap, call.inputs(), [element], &mut machine)?;
        machine.run()?;
        walk.store(heap, call.outputs(), element, &machine)?;
    }
    machine.check_indices()
}
