//! Feeds tiles to a formula: in place where an operand lies as the loop needs it, and else through a buffer.

use std::cell::OnceCell;

use polyop_core::kernel::{Access, PointwiseCall, Slot, Source};

use super::route::{Part, Tail};
use crate::buffer::{Operands, Rect, Scratch};
use crate::dense::{Loop, Vector};
use crate::frame::{Frame, Room};
use crate::lanes::MAX_LANES;
use crate::narrow::{self, Passes};
use crate::tiling::{Feed, Tile, Tiling, are_short};
use crate::transfer::{Movers, scratch_bytes};

/// About how many primitives take as long as moving an element through buffers. Chosen on the sweep's broadcasts.
const COPY_COST: usize = 16;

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

    #[inline(always)]
    fn vector(self) -> Vector {
        match self {
            Self::Loop(code) => code.vector,
            Self::Passes(_) => Vector { lanes: narrow::LANES, halves: false },
            Self::Copy => Vector { lanes: 1, halves: false },
        }
    }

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
                _ => self.vector().takes_as_is(slot, stored),
            }
        };
        match self {
            _ if inputs.iter().all(is_in_place) && outputs.iter().all(is_in_place) => Feed::InPlace,
            Self::Loop(_) => Feed::Buffers,
            _ => Feed::LightBuffers,
        }
    }

    /// The least width of a row whose last vector may overlap the one before it, or `usize::MAX`. Some elements are then
    /// computed twice, which must cost less than copying the row, and they must not see their own results.
    pub fn overlap_width(self, call: &PointwiseCall<'_>, feed: Feed) -> usize {
        let is_output =
            |slot: &Slot| matches!(slot.source, Source::Operand(index) if usize::from(index) < call.outputs().len());
        match self {
            _ if feed != Feed::InPlace || call.inputs().iter().any(is_output) => usize::MAX,
            Self::Loop(code) => code.vector.lanes * (1 + call.summary().cost / COPY_COST),
            _ => narrow::SHORT_ROW,
        }
    }
}

struct Buffers {
    scratch: Scratch,
    /// The bytes of a slot's buffer, and where those of all slots end.
    each: usize,
    end: usize,
}

/// Runs tiles of a call, or of one of its followers.
pub(super) struct Feeder<'a> {
    call: &'a PointwiseCall<'a>,
    operands: Operands<'a>,
    body: Body<'a>,
    movers: &'a Movers,
    /// The most elements in a buffer.
    elements: usize,
    /// A buffer for each slot, then room for the movers and the passes. Many calls need none.
    memory: OnceCell<Buffers>,
    /// Where the last part with a buffer was. An input that is the same in the next one is still in its buffer.
    last: Option<Tile>,
}

impl<'a> Feeder<'a> {
    #[inline(always)]
    pub fn new(
        call: &'a PointwiseCall<'a>,
        operands: Operands<'a>,
        body: Body<'a>,
        movers: &'a Movers,
        tiling: &Tiling,
    ) -> Self {
        Self { call, operands, body, movers, elements: tiling.buffered, memory: OnceCell::new(), last: None }
    }

    /// `overlap_width` is that of [`Body::overlap_width`].
    #[inline(always)]
    pub fn run(&mut self, mut tile: Tile, overlap_width: usize) {
        let tail = match (self.body, tile.size.0 >= overlap_width) {
            (Body::Passes(_), true) => Tail::Overlapping,
            (Body::Passes(_), false) => Tail::PackedIfShort,
            (_, true) if !self.packs_in_place(tile) => Tail::Overlapping,
            _ => Tail::Packed,
        };
        while tile.size.0 > 0 {
            match (self.body, Part::take(&mut tile, self.body.vector().lanes, tail)) {
                // Compiled for this shape, the same code takes half the time, which is most of a small call.
                (Body::Loop(code), part) if part.tile.row_dim == 0 && !part.is_packed => {
                    self.run_part(Body::Loop(code), part.as_whole_row(), 0)
                }
                (_, part) => self.run_any_part(&part, 0),
            }
        }
    }

    /// Whether the loop can take a tile's rows as one, with little copying. They must make whole vectors, and each operand
    /// must have them without gaps, repeat one row, or have a value for each of rows so short that filling it in is quick.
    #[inline(never)]
    fn packs_in_place(&self, Tile { row_dim, size: (width, height), .. }: Tile) -> bool {
        let adjoins = |strides: &[isize]| match (strides[0], strides[row_dim]) {
            (_, 0) => true,
            (0, _) => width < 4 * MAX_LANES,
            (_, row) => row == width as isize,
        };
        let lanes = self.body.vector().lanes;
        (width * height).is_multiple_of(lanes)
            && are_short(width, lanes)
            && self.call.iter().operands().iter().all(|operand| adjoins(operand.strides()))
    }

    /// Runs a tile of a call whose options with a bit in `tensors` are tensors, as a foreach call by name allows. The loop
    /// reads an option only once, so unless each has one value, it gets one vector at a time.
    #[cold]
    pub fn run_with_tensor_options(&mut self, tile: Tile, tensors: u32) {
        let (lanes, iter) = (self.body.vector().lanes, self.call.iter());
        let varies = |(bit, slot): (u32, &Slot)| match slot.source {
            Source::Operand(index) => tensors >> bit & 1 == 1 && iter.access(index.into()) != Access::Uniform,
            _ => false,
        };
        let (width, height) = if (0..).zip(self.call.inputs()).any(varies) { (lanes, 1) } else { tile.size };
        for row in (0..tile.size.1).step_by(height) {
            for column in (0..tile.size.0).step_by(width) {
                let size = (width.min(tile.size.0 - column), height);
                let mut piece = Tile { column: tile.column + column, row: tile.row + row, size, ..tile };
                while piece.size.0 > 0 {
                    self.run_any_part(&Part::take(&mut piece, lanes, Tail::Packed), tensors);
                }
            }
        }
    }

    #[inline(never)]
    fn run_any_part(&mut self, part: &Part, tensor_options: u32) {
        self.run_part(self.body, *part, tensor_options);
    }

    #[inline(always)]
    fn run_part(&mut self, body: Body<'a>, part: Part, tensor_options: u32) {
        let (window, (inputs, outputs), vector) = (self.operands.at(part.tile), body.slots(self.call), body.vector());
        if let Body::Copy = body {
            let from = window.slot(&inputs[0]).expect("a copy has a source");
            return self.movers.transfer(from, None, window.operand(0), self.buffer(None));
        }
        let in_place = |slot: &Slot, own: Rect<'a>| {
            let grid = own.grid();
            (vector.takes_as_is(slot, grid.dtype) && part.walks(grid.column, grid.row))
                .then(|| if part.is_packed { own.holding(grid.dtype, part.extent()) } else { own })
        };
        let (mut room, mut is_staged, mut buffered, mut short) = (Room::new(), false, 0_u64, 0_u64);
        let (has_own_vectors, is_short) = (vector.lanes <= MAX_LANES, part.is_packed && part.tile.size.1 == 1);
        let mut frame = Frame::new(part.extent(), vector, &mut room);
        for (index, slot) in inputs.iter().enumerate() {
            let Some(own) = window.slot(slot) else {
                frame.push_unwalked(slot);
                continue;
            };
            let is_plain = || matches!(slot.source, Source::Scalar(_)) || vector.takes_as_is(slot, own.grid().dtype);
            if tensor_options >> index & 1 == 1 {
                frame.push_short(slot, self.stage(index, slot, &own, &part));
                is_staged = true;
            } else if let Some(rect) = in_place(slot, own) {
                frame.push(slot, rect, false);
            } else if has_own_vectors && (is_short || (own.grid().column, own.grid().row) == (0, 0)) && is_plain() {
                frame.push_short(slot, own);
            } else {
                frame.push(slot, self.stage(index, slot, &own, &part), false);
                is_staged = true;
            }
        }
        for (index, slot) in outputs.iter().enumerate() {
            let own = window.operand(index);
            if let Some(rect) = in_place(slot, own) {
                frame.push(slot, rect, true);
            } else if has_own_vectors && is_short && own.is_packed() && vector.takes_as_is(slot, own.grid().dtype) {
                frame.push_vector(slot, own.grid().dtype);
                short |= 1 << index;
            } else {
                let buffer = self.buffer(Some(inputs.len() + index));
                frame.push(slot, buffer.holding(vector.takes(slot, own.grid().dtype), part.extent()), true);
                buffered |= 1 << index;
            }
        }
        match body {
            Body::Loop(code) => frame.run(code),
            Body::Passes(passes) => passes.run(&frame, self.buffer(None)),
            Body::Copy => {}
        }
        while short != 0 {
            let index = short.trailing_zeros() as usize;
            frame.copy_short(inputs.len() + index, window.operand(index));
            short &= short - 1;
        }
        if buffered != 0 {
            self.write_back(buffered, part.tile);
        }
        if is_staged {
            self.last = Some(part.tile);
        }
    }

    /// The buffer of a slot, or else the room after them all.
    #[inline(always)]
    fn buffer(&self, slot: Option<usize>) -> Rect<'_> {
        let Buffers { scratch, each, end } = self.memory.get_or_init(|| self.allocate());
        let (start, len) = slot.map_or((*end, scratch.bytes().size().0 - end), |slot| (slot * each, *each));
        scratch.bytes().part((start, 0), (len, 1))
    }

    fn allocate(&self) -> Buffers {
        let elements = self.elements.next_multiple_of(narrow::LANES);
        // The extra line keeps the buffers from sharing cache sets.
        let each = elements * self.call.compute().size().max(4) + 64;
        let end = each * (self.call.inputs().len() + self.call.outputs().len());
        Buffers { scratch: Scratch::new(end + scratch_bytes(elements).max(narrow::SCRATCH)), each, end }
    }

    /// Input number `index` in its buffer, in whole vectors of the dtype that the loop takes.
    #[inline(never)]
    fn stage(&self, index: usize, slot: &'a Slot, &own: &Rect<'a>, part: &Part) -> Rect<'_> {
        let buffer = self.buffer(Some(index));
        let (size, dtype) =
            (part.staged(own.grid().column, own.grid().row), self.body.vector().takes(slot, own.grid().dtype));
        let is_padded = part.is_packed && size == part.tile.size;
        let staged = buffer.holding(dtype, if is_padded { part.extent() } else { size });
        let may_repeat =
            |last: &Tile| last.size == part.tile.size && (last.column == part.tile.column || own.grid().column == 0);
        if self.last.filter(may_repeat).is_none_or(|last| self.operands.at(last).slot(slot) != Some(own)) {
            self.movers.transfer(own.stretched(size), slot.via, buffer.holding(dtype, size), self.buffer(None));
            if is_padded {
                self.movers.pad(staged, size.0 * size.1);
            }
        }
        staged
    }

    /// Moves the outputs that have a bit in `buffered` from their buffers to a tile.
    #[inline(never)]
    fn write_back(&self, buffered: u64, tile: Tile) {
        let (inputs, outputs) = self.body.slots(self.call);
        for (index, slot) in outputs.iter().enumerate().filter(|(index, _)| buffered >> index & 1 == 1) {
            let (own, buffer) = (self.operands.at(tile).operand(index), self.buffer(Some(inputs.len() + index)));
            let filled = buffer.holding(self.body.vector().takes(slot, own.grid().dtype), own.size());
            self.movers.transfer(filled, slot.via, own, self.buffer(None));
        }
    }
}
