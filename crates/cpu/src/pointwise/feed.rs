//! Feeds tiles to a formula's loop: in place where an operand is dense in the compute dtype, else through a buffer.

use std::mem::MaybeUninit;
use std::ops::Range;

use polyop_core::DType;
use polyop_core::kernel::{PointwiseCall, Slot, Source};
use smallvec::SmallVec;

use super::body::Body;
use super::tiling::{MAX_TILE, Tile, Tiling};
use crate::dense::{Cursor, Extent, MAX_LANES, MAX_SLOTS, half};
use crate::scratch::Scratch;
use crate::transfer::{Converter, Grid, Movers, Size, scratch_bytes};

/// Rows narrower than this that are not whole vectors are packed into one row.
const NARROW: usize = 256;

/// Whether the loop can use a slot's memory as it is, given contiguous rows.
#[inline]
pub(crate) fn is_plain(slot: &Slot, stored: DType) -> bool {
    matches!(slot.source, Source::Operand(_)) && stored == slot.dtype && slot.via.is_none()
}

/// How a slot's part of one row gets to or from the loop.
#[derive(Clone, Copy)]
enum Route {
    Direct,
    Converted(Converter),
    /// One value for the row.
    Constant,
    Absent,
}

/// Each slot's route, unless one needs more than these.
fn routes(call: &PointwiseCall<'_>, body: Body<'_>, movers: &Movers) -> Option<SmallVec<[Route; 8]>> {
    let route = |slot: &Slot, is_input: bool| match slot.source {
        Source::Operand(index) if slot.via.is_none() => {
            let operand = &call.iter().operands()[usize::from(index)];
            match (operand.strides()[0], operand.dtype()) {
                (0, _) if is_input => Some(Route::Constant),
                (1, stored) if stored == slot.dtype => Some(Route::Direct),
                (1, stored) if is_input => Some(Route::Converted(movers.converter(stored, slot.dtype))),
                (1, stored) => Some(Route::Converted(movers.converter(slot.dtype, stored))),
                _ => None,
            }
        }
        Source::Scalar(_) => Some(Route::Constant),
        Source::Absent => Some(Route::Absent),
        _ => None,
    };
    let inputs = body.inputs.iter().map(|slot| route(slot, true));
    inputs.chain(body.outputs.iter().map(|slot| route(slot, false))).collect()
}

struct Feeder<'a> {
    call: &'a PointwiseCall<'a>,
    body: Body<'a>,
    movers: &'a Movers,
    tiling: Tiling,
    /// A buffer for each slot, `buffer_bytes` apart, then the movers' scratch memory.
    buffers: *mut u8,
    buffer_bytes: usize,
    /// What each input's buffer holds, so that a scalar or a repeated row is staged once.
    staged: &'a mut [MaybeUninit<(Grid, Size)>; MAX_SLOTS],
    is_staged: u64,
}

/// Runs some tiles of a call.
#[inline]
pub(super) fn run(call: &PointwiseCall<'_>, body: Body<'_>, movers: &Movers, tiling: Tiling, tiles: Range<usize>) {
    let elements = (tiling.width * tiling.height).next_multiple_of(MAX_LANES.max(body.lanes));
    // The extra line keeps the buffers from sharing cache sets.
    let buffer_bytes = elements * call.compute().size().max(4) + 64;
    let mut scratch = Scratch::new((body.inputs.len() + body.outputs.len()) * buffer_bytes + scratch_bytes(elements));
    let staged = &mut [MaybeUninit::uninit(); MAX_SLOTS];
    let mut feeder =
        Feeder { call, body, movers, tiling, buffers: scratch.start(), buffer_bytes, staged, is_staged: 0 };
    let routes = if tiling.height == 1 { routes(call, body, movers) } else { None };
    for index in tiles {
        let tile = tiling.tile(call.iter().shape(), index);
        let (width, height) = tile.size;
        let whole =
            if width < NARROW && height > 1 && width & (body.lanes - 1) != 0 { 0 } else { width & !(body.lanes - 1) };
        match &routes {
            _ if whole == 0 => {}
            Some(routes) => feeder.row(&Tile { size: (whole, 1), ..tile }, routes),
            None => feeder.part(&Tile { size: (whole, height), ..tile }, false),
        }
        if whole < width {
            feeder.part(&Tile { column: tile.column + whole, size: (width - whole, height), ..tile }, true);
        }
    }
}

/// Runs some tiles of a copy, which needs no loop.
pub(super) fn copy(call: &PointwiseCall<'_>, movers: &Movers, tiling: Tiling, tiles: Range<usize>) {
    let (iter, mut scratch) = (call.iter(), Scratch::new(scratch_bytes(MAX_TILE)));
    for index in tiles {
        let tile = tiling.tile(iter.shape(), index);
        let grid = |slot| Grid::of_slot(slot, iter.operands(), |strides| tiling.place(iter.shape(), &tile, strides));
        let (from, to) = (grid(&call.inputs()[0]), grid(&call.outputs()[0]));
        if from != to {
            // SAFETY: the tile lies inside both operands, which are the same memory or disjoint.
            unsafe { movers.transfer(from, None, to, tile.size, scratch.start()) }
        }
    }
}

impl Feeder<'_> {
    #[inline(always)]
    fn grid(&self, slot: &Slot, tile: &Tile) -> Grid {
        let iter = self.call.iter();
        Grid::of_slot(slot, iter.operands(), |strides| self.tiling.place(iter.shape(), tile, strides))
    }

    /// Runs whole vectors of one row. [`part`](Self::part) would spend a third of a cheap op's time on its choices.
    #[inline]
    fn row(&mut self, tile: &Tile, routes: &[Route]) {
        let (width, inputs, outputs) = (tile.size.0, self.body.inputs, self.body.outputs);
        let mut extent = Extent { width, rows: 1, run: 1, absent: 0 };
        let (buffers, buffer_bytes) = (self.buffers, self.buffer_bytes);
        let buffer = |index: usize| buffers.wrapping_add(index * buffer_bytes);
        let mut cursors = [MaybeUninit::<Cursor>::uninit(); MAX_SLOTS];
        for (index, (slot, route)) in inputs.iter().chain(outputs).zip(routes).enumerate() {
            let (grid, mut cursor) =
                (self.grid(slot, tile), Cursor { start: buffer(index), half: half(slot.dtype), ..Cursor::UNUSED });
            match *route {
                Route::Direct => cursor.start = grid.start,
                // SAFETY: the row lies inside the operand, and fits the buffer.
                Route::Converted(convert) if index < inputs.len() => unsafe {
                    self.is_staged &= !(1 << index);
                    convert(grid.start, cursor.start, width);
                },
                Route::Converted(_) => {}
                Route::Absent => extent.absent |= 1 << index,
                Route::Constant => {
                    let (to, size) = (Grid::dense(cursor.start, slot.dtype, self.body.lanes), (self.body.lanes, 1));
                    self.stage(index, grid, to, size, buffer(routes.len()));
                }
            }
            cursor.column = if matches!(route, Route::Constant) { 0 } else { slot.dtype.size() as isize };
            cursors[index].write(cursor);
        }
        // SAFETY: each cursor covers the row, in its operand or in its buffer.
        unsafe { self.body.run(cursors.as_ptr().cast(), &extent) };
        for (index, slot) in (inputs.len()..).zip(outputs) {
            if let Route::Converted(convert) = routes[index] {
                // SAFETY: the loop has filled the buffer, and the row lies inside the output.
                unsafe { convert(buffer(index), self.grid(slot, tile).start, width) }
            }
        }
    }

    /// Runs a tile whose rows are whole vectors, or else, `packed`, as one padded row.
    #[inline]
    fn part(&mut self, tile: &Tile, packed: bool) {
        let ((width, height), (inputs, outputs)) = (tile.size, (self.body.inputs, self.body.outputs));
        let padded = (width * height + self.body.lanes - 1) & !(self.body.lanes - 1);
        let mut extent = Extent {
            width: if packed { padded } else { width },
            rows: if packed { 1 } else { height },
            run: 1,
            absent: 0,
        };
        let scratch = self.buffers.wrapping_add((inputs.len() + outputs.len()) * self.buffer_bytes);
        let (mut cursors, mut buffered) = ([MaybeUninit::<Cursor>::uninit(); MAX_SLOTS], 0_u64);
        for (index, slot) in inputs.iter().chain(outputs).enumerate() {
            let (mut from, mut size) = (self.grid(slot, tile), tile.size);
            let contiguous = if packed { from.is_packed(size) && padded == width * height } else { from.column == 1 };
            if contiguous && is_plain(slot, from.dtype) {
                // A single column is packed whatever its stride, and the loop then walks down it.
                from.column = 1;
            } else {
                // One vector stands for a constant row, and one row for all that repeat it.
                let is_input = index < inputs.len();
                let same_rows = is_input && (from.row == 0 || height == 1) && (!packed || from.column == 0);
                let same_columns = is_input && from.column == 0 && (!packed || same_rows);
                size = (if same_columns { self.body.lanes } else { width }, if same_rows { 1 } else { height });
                let buffer = Grid::dense(self.buffers.wrapping_add(index * self.buffer_bytes), slot.dtype, size.0);
                if slot.source == Source::Absent {
                    extent.absent |= 1 << index;
                } else if is_input {
                    self.stage(index, from, buffer, size, scratch);
                } else {
                    buffered |= 1 << index;
                }
                from = Grid { column: (!same_columns).into(), row: if same_rows { 0 } else { buffer.row }, ..buffer };
            }
            let bytes = slot.dtype.size() as isize;
            cursors[index].write(Cursor {
                start: from.start,
                column: from.column * bytes,
                row: from.row * bytes,
                item: 0,
                half: half(slot.dtype),
            });
        }
        // SAFETY: each cursor covers the extent, in the tile of its operand or in its buffer.
        unsafe { self.body.run(cursors.as_ptr().cast(), &extent) };
        for (index, slot) in (inputs.len()..).zip(outputs).filter(|(index, _)| buffered >> index & 1 == 1) {
            let buffer = Grid::dense(self.buffers.wrapping_add(index * self.buffer_bytes), slot.dtype, width);
            // SAFETY: the loop has filled the buffer, and the tile lies inside the output.
            unsafe { self.movers.transfer(buffer, slot.via, self.grid(slot, tile), tile.size, scratch) }
        }
    }

    #[inline(always)]
    fn stage(&mut self, index: usize, from: Grid, buffer: Grid, size: Size, scratch: *mut u8) {
        // SAFETY: the bit says that the entry was written.
        if self.is_staged >> index & 1 == 1 && unsafe { self.staged[index].assume_init() } == (from, size) {
            return;
        }
        self.staged[index].write((from, size));
        self.is_staged |= 1 << index;
        let count = size.0 * size.1;
        // SAFETY: the rectangle lies inside the tile, or repeats its elements, and the buffer has room to pad it.
        unsafe {
            self.movers.load(&self.body.inputs[index], from, buffer, size, scratch);
            self.movers.pad(buffer, count, ((count + self.body.lanes - 1) & !(self.body.lanes - 1), 1));
        }
    }
}
