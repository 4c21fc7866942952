//! Feeds tiles to a formula: in place where an operand lies as the loop needs it, and else through a buffer.

use std::ops::Range;

use polyop_core::DType;
use polyop_core::kernel::{Access, PointwiseCall, Slot, Source};

use super::route::Part;
use crate::buffer::{Operands, Rect, Scratch, Window};
use crate::dense::{Frame, Loop};
use crate::narrow::{self, Passes};
use crate::tiling::{Feed, Tiling};
use crate::transfer::{Movers, scratch_bytes};

/// What computes a call's rows.
#[derive(Clone, Copy)]
pub(super) enum Body<'a> {
    Loop(&'a Loop),
    Passes(&'a Passes),
    /// The movers alone, from the input straight to the output.
    Copy,
}

impl<'a> Body<'a> {
    /// The inputs and the outputs, as it takes them.
    #[inline(always)]
    fn slots(self, call: &'a PointwiseCall<'_>) -> (&'a [Slot], &'a [Slot]) {
        match self {
            Self::Passes(passes) => passes.slots.split_at(passes.slots.len() - 1),
            _ => (call.inputs(), call.outputs()),
        }
    }

    /// The dtype in which it takes a slot whose operand has the dtype `stored`.
    #[inline(always)]
    fn takes(self, slot: &Slot, stored: DType) -> DType {
        if let Self::Loop(code) = self { code.takes(slot, stored) } else { slot.dtype }
    }

    #[inline(always)]
    pub fn feed(self, call: &PointwiseCall<'_>) -> Feed {
        let (iter, (inputs, outputs)) = (call.iter(), self.slots(call));
        let is_in_place = |slot: &Slot| {
            let (access, stored) = match slot.source {
                Source::Operand(index) => (iter.access(index.into()), iter.operands()[usize::from(index)].dtype()),
                Source::Position(_) => return false,
                _ => (Access::Uniform, slot.dtype),
            };
            match access {
                Access::Transposed(_) | Access::Strided => false,
                _ if matches!(self, Self::Copy) => stored == iter.operands()[0].dtype(),
                Access::Uniform | Access::Broadcast => true,
                _ => self.takes(slot, stored) == stored && slot.via.is_none(),
            }
        };
        match self {
            _ if inputs.iter().all(is_in_place) && outputs.iter().all(is_in_place) => Feed::InPlace,
            Self::Loop(_) => Feed::Buffers,
            _ => Feed::LightBuffers,
        }
    }
}

struct Feeder<'a> {
    operands: Operands<'a>,
    body: Body<'a>,
    inputs: &'a [Slot],
    outputs: &'a [Slot],
    movers: &'a Movers,
    /// A buffer for each slot, `buffer_bytes` apart.
    buffers: Rect<'a>,
    buffer_bytes: usize,
    /// For the movers and the passes.
    scratch: Rect<'a>,
    /// Where the last part was. An input that is the same in the next one is still in its buffer.
    last: Option<Window<'a>>,
}

/// Runs some tiles of a call, or of one of its followers.
#[inline(always)]
pub(super) fn run(
    call: &PointwiseCall<'_>,
    operands: Operands<'_>,
    body: Body<'_>,
    movers: &Movers,
    tiling: Tiling,
    tiles: Range<usize>,
) {
    let (inputs, outputs) = body.slots(call);
    let elements = tiling.buffered().next_multiple_of(narrow::LANES);
    // The extra line keeps the buffers from sharing cache sets.
    let buffer_bytes = elements * call.compute().size().max(4) + 64;
    let (start, rest) = ((inputs.len() + outputs.len()) * buffer_bytes, scratch_bytes(elements).max(narrow::SCRATCH));
    let mut memory = Scratch::take();
    let buffers = memory.bytes(start + rest);
    let scratch = buffers.part((start, 0), (rest, 1));
    let mut feeder = Feeder { operands, body, inputs, outputs, movers, buffers, buffer_bytes, scratch, last: None };
    for tile in tiling.tiles(operands.shape(), tiles) {
        let lanes = match body {
            Body::Loop(code) => code.lanes,
            Body::Passes(_) => narrow::LANES,
            Body::Copy => 1,
        };
        for part in Part::split(tile, lanes).iter().filter(|part| part.tile.size.0 > 0) {
            feeder.run(part);
        }
    }
}

impl<'a> Feeder<'a> {
    #[inline(always)]
    fn buffer(&self, slot: usize) -> Rect<'a> {
        self.buffers.part((slot * self.buffer_bytes, 0), (self.buffer_bytes, 1))
    }

    #[inline(always)]
    fn run(&mut self, part: &Part) {
        let (window, extent, inputs) = (self.operands.at(part.tile), part.extent(), self.inputs.len());
        if let (Body::Copy, Some(from), Some(to)) =
            (self.body, window.slot(&self.inputs[0]), window.slot(&self.outputs[0]))
        {
            return self.movers.transfer(from, None, to, self.scratch);
        }
        let (mut frame, mut buffered) = (Frame::new(extent), 0_u64);
        for index in 0..inputs + self.outputs.len() {
            let slot = self.inputs.get(index).unwrap_or_else(|| &self.outputs[index - inputs]);
            let Some(own) = window.slot(slot) else {
                frame.push(None);
                continue;
            };
            let (grid, dtype) = (own.grid(), self.body.takes(slot, own.grid().dtype));
            let is_plain = dtype == grid.dtype && slot.via.is_none() && !matches!(slot.source, Source::Position(_));
            let rect = if is_plain && part.walks(grid.column, grid.row) {
                if part.is_packed { own.holding(dtype, extent) } else { own }
            } else if index < inputs {
                self.stage(index, own, dtype, part)
            } else {
                buffered |= 1 << index;
                self.buffer(index).holding(dtype, extent)
            };
            frame.push(Some(rect));
        }
        match self.body {
            Body::Loop(code) => frame.run(code, self.inputs, self.outputs),
            Body::Passes(passes) => passes.run(&frame, self.scratch),
            Body::Copy => {}
        }
        for (index, slot) in (inputs..).zip(self.outputs).filter(|(index, _)| buffered >> index & 1 == 1) {
            let own = window.operand(index - inputs);
            let filled = self.buffer(index).holding(self.body.takes(slot, own.grid().dtype), own.size());
            self.movers.transfer(filled, slot.via, own, self.scratch);
        }
        self.last = Some(window);
    }

    /// Input number `index` in its buffer, in whole vectors of `dtype`.
    #[inline(always)]
    fn stage(&self, index: usize, own: Rect<'a>, dtype: DType, part: &Part) -> Rect<'a> {
        let (slot, grid, buffer) = (&self.inputs[index], own.grid(), self.buffer(index));
        let size = part.staged(grid.column, grid.row);
        let is_padded = part.is_packed && size == part.tile.size;
        let staged = buffer.holding(dtype, if is_padded { part.extent() } else { size });
        if self.last.is_none_or(|last| last.slot(slot) != Some(own)) {
            self.movers.transfer(own.stretched(size), slot.via, buffer.holding(dtype, size), self.scratch);
            if is_padded {
                self.movers.pad(staged, size.0 * size.1);
            }
        }
        staged
    }
}
