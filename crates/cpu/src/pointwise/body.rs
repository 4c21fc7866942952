//! What computes a call's rows: the formula's loop, or its passes in narrow lanes.

use polyop_core::kernel::{PointwiseCall, Slot, Source};
use smallvec::SmallVec;

use crate::dense::{Cursor, Extent, Loop};
use crate::narrow::{self, Passes};

#[derive(Clone, Copy)]
enum Code<'a> {
    Loop(Loop),
    Passes(&'a Passes),
}

/// Code, and the slots that it takes.
#[derive(Clone, Copy)]
pub(super) struct Body<'a> {
    code: Code<'a>,
    pub inputs: &'a [Slot],
    pub outputs: &'a [Slot],
    /// A power of two, of which a row must be a multiple.
    pub lanes: usize,
}

impl<'a> Body<'a> {
    /// Keeps its slots in `slots`.
    #[inline]
    pub fn of_loop(call: &PointwiseCall<'_>, code: Loop, slots: &'a mut SmallVec<[Slot; 8]>) -> Self {
        slots.extend(call.inputs().iter().chain(call.outputs()).copied());
        for slot in slots.iter_mut() {
            if let Source::Operand(index) = slot.source {
                slot.dtype = code.takes(slot, call.iter().operands()[usize::from(index)].dtype());
            }
        }
        let (inputs, outputs) = slots.split_at(call.inputs().len());
        Self { code: Code::Loop(code), inputs, outputs, lanes: code.lanes }
    }

    pub fn of_passes(passes: &'a Passes) -> Self {
        let (inputs, outputs) = passes.slots.split_at(passes.slots.len() - 1);
        Self { code: Code::Passes(passes), inputs, outputs, lanes: narrow::LANES }
    }

    /// # Safety
    /// As for [`Loop::run`].
    #[inline(always)]
    pub unsafe fn run(&self, cursors: *const Cursor, extent: &Extent) {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.code {
                Code::Loop(code) => (code.run)(cursors, extent),
                Code::Passes(passes) => passes.run(cursors, extent),
            }
        }
    }
}
