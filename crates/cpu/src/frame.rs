//! Prepares one run of a formula's loop. It checks each operand's rectangle, and gives the loop a cursor for it.

use std::cell::Cell;
use std::mem::MaybeUninit;

use polyop_core::DType;
use polyop_core::kernel::{Slot, Source};

use crate::buffer::{Content, Grid, Rect, Size};
use crate::dense::{Cursor, Extent, Loop, MAX_SLOTS, Vector, half};
use crate::lanes::MAX_LANES;

/// Where a [`Frame`] keeps a cursor for each slot, and a vector of any dtype for each that is short or one value.
#[repr(C, align(64))]
pub(crate) struct Room {
    vectors: [MaybeUninit<[u128; MAX_LANES]>; MAX_SLOTS],
    cursors: [MaybeUninit<Cursor>; MAX_SLOTS],
}

impl Room {
    #[inline(always)]
    pub fn new() -> Self {
        Self { vectors: [const { MaybeUninit::uninit() }; _], cursors: [const { MaybeUninit::uninit() }; _] }
    }
}

/// The cursors for one run of a formula, made from checked rectangles: first its inputs, then its outputs.
pub(crate) struct Frame<'a> {
    cursors: &'a mut [MaybeUninit<Cursor>; MAX_SLOTS],
    /// The first of the room's vectors.
    vectors: *mut [u128; MAX_LANES],
    len: usize,
    /// A bit for each slot that is one of them.
    own: u64,
    extent: Extent,
    vector: Vector,
}

impl<'a> Frame<'a> {
    #[inline(always)]
    pub fn new((width, rows): Size, vector: Vector, room: &'a mut Room) -> Self {
        assert!(width & (vector.lanes - 1) == 0);
        let extent = Extent::new(width, rows);
        Self { cursors: &mut room.cursors, vectors: room.vectors.as_mut_ptr().cast(), len: 0, own: 0, extent, vector }
    }

    /// Adds the next slot. Its rectangle covers the extent, or else repeats: it may be one vector wide, or one row high.
    #[inline(always)]
    pub fn push(&mut self, slot: &Slot, rect: Rect<'a>, is_output: bool) {
        let (Grid { start, dtype, column, row }, size) =
            (if is_output { rect.destination() } else { rect.source() }, rect.size());
        let (Extent { width, rows, .. }, bytes) = (self.extent, dtype.size() as isize);
        let covers = (size.0 == width || size.0 == self.vector.lanes) && (size.1 == rows || size.1 == 1);
        assert!(covers && column == 1 && dtype == self.vector.takes(slot, dtype));
        let (column, row) = (if size.0 == width { bytes } else { 0 }, if size.1 == rows { row * bytes } else { 0 });
        self.cursors[self.len].write(Cursor { start, column, row, half: half(dtype), ..Cursor::UNUSED });
        self.len += 1;
    }

    /// Adds an input of one row that fits a vector, or that is one value. Its last element fills the rest of the vector,
    /// so that padding lanes behave as a real one does.
    #[inline(always)]
    pub fn push_short(&mut self, slot: &Slot, rect: Rect<'_>) {
        let (from, last) = (rect.part((0, 0), (1, 1)).source(), rect.size().0 - 1);
        let to = self.push_vector(slot, from.dtype);
        macro_rules! fill {
            ($ty:ty) => {{
                // SAFETY: the element is in the rectangle's first row, and has this size.
                let read = |lane: usize| unsafe {
                    from.start.cast::<$ty>().offset(lane.min(last) as isize * from.column).read_unaligned()
                };
                let lanes = if from.column == 0 { [read(0); MAX_LANES] } else { std::array::from_fn(read) };
                // SAFETY: there is room for a vector of any dtype.
                unsafe { to.cast::<[$ty; MAX_LANES]>().write(lanes) }
            }};
        }
        match from.dtype.size() {
            4 => fill!(u32),
            8 => fill!(u64),
            2 => fill!(u16),
            1 => fill!(u8),
            _ => fill!(u128),
        }
    }

    /// Adds a slot that is one vector of the frame's own, and gives that.
    #[inline(always)]
    pub fn push_vector(&mut self, slot: &Slot, dtype: DType) -> *mut u8 {
        assert!(self.vector.lanes <= MAX_LANES && dtype == self.vector.takes(slot, dtype));
        let start = self.vectors.wrapping_add(self.len).cast();
        self.cursors[self.len].write(Cursor { start, half: half(dtype), ..Cursor::UNUSED });
        self.own |= 1 << self.len;
        self.len += 1;
        start
    }

    /// Copies the start of a slot's own vector, which the loop has written, to a short row.
    #[inline(always)]
    pub fn copy_short(&self, slot: usize, to: Rect<'_>) {
        assert!(slot < self.len && to.size().0 <= self.vector.lanes.min(MAX_LANES) && to.size().1 == 1);
        let grid = Grid::dense(self.vectors.wrapping_add(slot).cast(), to.grid().dtype, 0);
        // SAFETY: there is room for a vector of any dtype.
        to.copy_packed(unsafe { Rect::new(grid, to.size(), Content::Readable) });
    }

    /// Adds an input that is absent, or a lookup.
    #[inline(always)]
    pub fn push_unwalked(&mut self, slot: &Slot) {
        let cursor = if let Source::Lookup(elements) = slot.source {
            Cursor { start: elements.data().cast_mut(), item: elements.count() as isize, ..Cursor::UNUSED }
        } else {
            assert!(slot.source == Source::Absent);
            self.extent.absent |= 1 << self.len;
            Cursor::UNUSED
        };
        self.cursors[self.len].write(cursor);
        self.len += 1;
    }

    /// Runs the loop that the slots belong to.
    #[inline(always)]
    pub fn run(&self, code: &Loop) {
        assert!(self.len == code.slots && self.vector == code.vector && u64::from(code.options) & !self.own == 0);
        // SAFETY: there is a cursor for each slot, over a rectangle that was checked against the extent.
        unsafe { (code.run)(self.cursors.as_ptr().cast(), &{ self.extent }) }
    }

    pub fn rows(&self) -> usize {
        self.extent.rows
    }

    /// The bytes of one row of a slot, `N` at a time. Of a row that repeats a vector, it gives the first `N`.
    #[inline]
    pub fn row<const N: usize>(&self, slot: usize, row: usize) -> &[Cell<[u8; N]>] {
        assert!(
            slot < self.len && self.extent.absent >> slot & 1 == 0 && row < self.extent.rows && N <= self.vector.lanes
        );
        // SAFETY: the cursor was pushed, and its row has that many bytes, which no other thread writes.
        unsafe {
            let cursor = self.cursors[slot].assume_init_ref();
            let count = if cursor.column == 0 { 1 } else { self.extent.width * cursor.column as usize / N };
            std::slice::from_raw_parts(cursor.start.offset(row as isize * cursor.row).cast(), count)
        }
    }
}
