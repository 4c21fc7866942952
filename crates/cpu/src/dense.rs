//! The one loop that is compiled for each formula, compute type and level. Everything else feeds it.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use polyop_core::__private::{Formula, Io, Items, inlined};
use polyop_core::DType;
use polyop_core::kernel::{Slot, Source};

use crate::buffer::{Content, Grid, Rect, Size};
use crate::lanes::{MAX_LANES, Memory};
use crate::prefetch::Lookahead;

/// The most inputs and outputs that the macros allow a formula.
const MAX_SLOTS: usize = 64;

/// Where a slot's values lie. The steps are in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor {
    pub start: *mut u8,
    /// The size of an element, or 0 for one vector that stands for a whole row.
    pub column: isize,
    pub row: isize,
    /// From one item of a run, or word of a state, to the next.
    pub item: isize,
    /// Whether floats lie there as `f16` or `bf16`, for a loop that takes [`halves`](Loop::halves).
    pub half: Option<DType>,
}

impl Cursor {
    pub const UNUSED: Self = Self { start: std::ptr::null_mut(), column: 0, row: 0, item: 0, half: None };
}

/// Rows of elements for a loop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    /// A multiple of the loop's lanes.
    pub width: usize,
    pub rows: usize,
    pub run: usize,
    /// A bit for each absent input.
    pub absent: u32,
}

/// A formula's loop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loop {
    /// Takes a cursor for each input and then each output, valid over the extent in the slot's dtype.
    pub run: unsafe fn(*const Cursor, &Extent),
    pub lanes: usize,
    slots: usize,
    /// Whether it converts `f16` and `bf16` itself. Separate passes would wait for memory and compute in turns.
    pub halves: bool,
}

/// The dtype, if it is `f16` or `bf16`.
#[inline]
pub(crate) fn half(dtype: DType) -> Option<DType> {
    matches!(dtype, DType::F16 | DType::BF16).then_some(dtype)
}

/// Whether a slot's operand needs no conversion, given that it has the dtype `stored`.
#[inline]
pub(crate) fn is_plain(slot: &Slot, stored: DType) -> bool {
    matches!(slot.source, Source::Operand(_)) && stored == slot.dtype && slot.via.is_none()
}

impl Loop {
    /// The loop for a compute dtype that `F` serves. It takes halves only if `HALVES` asks for that.
    pub fn of<F: Formula, Lanes32: Memory, Lanes64: Memory, const HALVES: bool>(compute: DType) -> Self {
        macro_rules! loops {
            ($($dtype:ident: $category:literal, $machine:ident, $kind:literal;)*) => {$(
                // A constant condition, so that loops which the formula lacks are not compiled.
                if const { F::SERVES[$category] } && compute == DType::$dtype {
                    let halves = const { takes_halves::<$machine, $kind, HALVES>() };
                    return Self { run: run::<F, $machine, $kind, HALVES>, lanes: $machine::LANES, slots: F::INPUTS + F::OUTPUTS, halves };
                }
            )*};
        }
        loops! {
            F32: 2, Lanes32, 'f'; F64: 2, Lanes64, 'f';
            I32: 1, Lanes32, 'i'; I64: 1, Lanes64, 'i'; U32: 1, Lanes32, 'u'; U64: 1, Lanes64, 'u';
            C64: 3, Lanes32, 'c'; C128: 3, Lanes64, 'c';
            Bool: 0, Lanes32, 'm';
        }
        unreachable!("core picks a compute dtype that the formula serves")
    }

    /// Whether the loop can use an operand of dtype `stored` as it is, given contiguous rows.
    #[inline]
    pub fn takes_as_is(&self, slot: &Slot, stored: DType) -> bool {
        matches!(slot.source, Source::Operand(_)) && slot.via.is_none() && self.takes(slot, stored) == stored
    }

    /// The dtype in which the loop takes a slot whose operand has dtype `stored`.
    #[inline]
    pub fn takes(&self, slot: &Slot, stored: DType) -> DType {
        half(stored).filter(|_| self.halves && slot.dtype == DType::F32).unwrap_or(slot.dtype)
    }
}

/// The rectangles for one run of a formula, which are its inputs and then its outputs.
///
/// Each covers the extent, or else repeats: it may be one vector wide, or one row high.
pub(crate) struct Frame<'a> {
    pub extent: Size,
    rects: [MaybeUninit<Option<Rect<'a>>>; MAX_SLOTS],
    len: usize,
}

impl<'a> Frame<'a> {
    #[inline(always)]
    pub fn new(extent: Size) -> Self {
        Self { extent, rects: [const { MaybeUninit::uninit() }; _], len: 0 }
    }

    /// Adds the next slot's rectangle, or `None` for an absent input.
    #[inline(always)]
    pub fn push(&mut self, rect: Option<Rect<'a>>) {
        self.rects[self.len].write(rect);
        self.len += 1;
    }

    #[inline(always)]
    pub fn rects(&self) -> &[Option<Rect<'a>>] {
        // SAFETY: that many were pushed.
        unsafe { self.rects[..self.len].assume_init_ref() }
    }

    /// Runs a loop, which must be the one for these slots.
    #[inline(always)]
    pub fn run(&self, code: &Loop, inputs: &[Slot], outputs: &[Slot]) {
        let ((width, rows), mut cursors) = (self.extent, [const { MaybeUninit::uninit() }; MAX_SLOTS]);
        let mut extent = Extent { width, rows, run: 1, absent: 0 };
        assert!(self.len == code.slots && width & (code.lanes - 1) == 0);
        for (index, (rect, cursor)) in self.rects().iter().zip(&mut cursors).enumerate() {
            let slot = inputs.get(index).unwrap_or_else(|| &outputs[index - inputs.len()]);
            let Some(rect) = rect else {
                assert!(slot.source == Source::Absent);
                extent.absent |= 1 << index;
                cursor.write(Cursor::UNUSED);
                continue;
            };
            let (Grid { start, dtype, column, row }, size) = (rect.source(), rect.size());
            let covers = (size.0 == width || size.0 == code.lanes) && (size.1 == rows || size.1 == 1);
            let is_allowed = index < inputs.len() || rect.content() == Content::Writable;
            assert!(covers && is_allowed && (column == 1 || size.0 == 1) && dtype == code.takes(slot, dtype));
            let bytes = dtype.size() as isize;
            let (column, row) = (if size.0 == width { bytes } else { 0 }, if size.1 == rows { row * bytes } else { 0 });
            cursor.write(Cursor { start, column, row, item: 0, half: half(dtype) });
        }
        // SAFETY: there is a cursor for each slot, over a rectangle that was checked against the extent.
        unsafe { (code.run)(cursors.as_ptr().cast(), &extent) }
    }
}

const fn takes_halves<M: Memory, const KIND: char, const HALVES: bool>() -> bool {
    HALVES && M::HALVES && KIND == 'f'
}

/// Runs the formula for a kind of lanes: float, integer, unsigned, complex or mask, by its first letter.
#[inlined]
pub(crate) fn step<F: Formula, M: Memory, const KIND: char>(io: &impl Io<M>) {
    if const { KIND == 'f' } {
        F::float::<M>(io);
    } else if const { KIND == 'i' } {
        F::int::<M, true>(io);
    } else if const { KIND == 'u' } {
        F::int::<M, false>(io);
    } else if const { KIND == 'c' } {
        F::complex::<M>(io);
    } else {
        F::mask::<M>(io);
    }
}

/// One vector of every slot.
struct Vectors<'a, F, M> {
    cursors: &'a [MaybeUninit<Cursor>; MAX_SLOTS],
    column: isize,
    row: isize,
    run: usize,
    absent: u32,
    /// A constant, so that other loops have no branch for halves.
    halves: bool,
    formula: PhantomData<(F, M)>,
}

#[inlined]
unsafe fn run_inlined<F: Formula, M: Memory, const KIND: char, const HALVES: bool>(
    given: *const Cursor,
    extent: Extent,
) {
    // A local copy can stay in registers, since no store through a cursor can change it.
    let mut cursors = [MaybeUninit::uninit(); MAX_SLOTS];
    for (slot, cursor) in cursors.iter_mut().enumerate().take(F::INPUTS + F::OUTPUTS) {
        // SAFETY: the caller gives a cursor for each slot.
        cursor.write(unsafe { given.add(slot).read() });
    }
    let Extent { width, rows, run, absent } = extent;
    let halves = const { takes_halves::<M, KIND, HALVES>() };
    for row in 0..rows as isize {
        let mut column = 0;
        while column < width as isize {
            step::<F, M, KIND>(&Vectors::<F, M> {
                cursors: &cursors,
                column,
                row,
                run,
                absent,
                halves,
                formula: PhantomData,
            });
            column += M::LANES as isize;
        }
    }
}

#[inlined]
#[inline(never)]
unsafe fn run<F: Formula, M: Memory, const KIND: char, const HALVES: bool>(cursors: *const Cursor, extent: &Extent) {
    // SAFETY: passed on to the caller.
    M::enter(move || unsafe { run_inlined::<F, M, KIND, HALVES>(cursors, *extent) });
}

#[inlined]
impl<F: Formula, M> Vectors<'_, F, M> {
    fn cursor(&self, slot: usize) -> &Cursor {
        // SAFETY: the macros' glue names only the formula's own slots, which were copied.
        unsafe { self.cursors[slot].assume_init_ref() }
    }

    fn half(&self, slot: usize) -> Option<DType> {
        if self.halves { self.cursor(slot).half } else { None }
    }

    fn at(&self, slot: usize, item: usize) -> *mut u8 {
        let cursor = self.cursor(slot);
        cursor.start.wrapping_offset(self.row * cursor.row + self.column * cursor.column + item as isize * cursor.item)
    }

    /// Writes a vector of an output, or the element of one lane.
    fn write<T>(&self, output: usize, item: usize, lane: usize, value: T) {
        // SAFETY: the contract of `Loop::run`. The macros' glue stores each output as the type of its slot.
        unsafe { self.at(F::INPUTS + output, item).cast::<T>().add(lane).write_unaligned(value) }
    }
}

#[inlined]
impl<F: Formula, M: Memory> Io<M> for Vectors<'_, F, M> {
    fn has(&self, input: usize) -> bool {
        self.absent >> input & 1 == 0
    }
    fn run_len(&self) -> usize {
        self.run.max(1)
    }
    fn input(&self, input: usize) -> impl Items<M> {
        Input::<false> {
            first: self.at(input, 0),
            item: self.cursor(input).item,
            half: self.half(input),
            lookahead: Lookahead::Sparse,
        }
    }
    fn set_float(&self, output: usize, value: M::Float) {
        match self.half(F::INPUTS + output) {
            Some(dtype) if const { M::HALVES } => self.write(output, 0, 0, M::narrow(value, dtype)),
            _ => self.write(output, 0, 0, value),
        }
    }
    fn set_int(&self, output: usize, item: usize, value: M::Int) {
        self.write(output, item, 0, value);
    }
    fn set_mask(&self, output: usize, value: M::Mask) {
        M::mask_to_bytes(value, |lane, byte| self.write(output, 0, lane, byte));
    }
    fn set_complex(&self, output: usize, value: [M::Float; 2]) {
        self.write(output, 0, 0, M::interleave(value));
    }
}

/// One vector of each item of an input. A loop makes one only over memory that its own contract lets it read.
///
/// The items of one that `STREAMS` lie [`MAX_LANES`] elements apart, and memory further on is read next.
#[derive(Clone, Copy)]
pub(crate) struct Input<const STREAMS: bool> {
    pub first: *const u8,
    /// The bytes from one item to the next.
    pub item: isize,
    /// As a [`Cursor`]'s.
    pub half: Option<DType>,
    /// Read only if it `STREAMS`.
    pub lookahead: Lookahead,
}

#[inlined]
impl<const STREAMS: bool> Input<STREAMS> {
    /// Reads a vector that starts `offset` bytes on, or the element of one lane.
    fn read<T>(self, offset: isize, lane: usize) -> T {
        // SAFETY: the memory may be read, and the macros' glue loads each input as the type of its slot.
        unsafe { self.first.wrapping_offset(offset).cast::<T>().add(lane).read_unaligned() }
    }
}

#[inlined]
impl<M: Memory, const STREAMS: bool> Items<M> for Input<STREAMS> {
    fn float(self, item: usize) -> M::Float {
        match self.half {
            Some(dtype) if const { M::HALVES && !STREAMS } => M::widen(self.read(item as isize * self.item, 0), dtype),
            _ => M::float_from_bits(Items::<M>::int(self, item)),
        }
    }
    fn int(self, item: usize) -> M::Int {
        if !STREAMS {
            return self.read(item as isize * self.item, 0);
        }
        let offset = item * MAX_LANES * size_of::<M::Int>() / M::LANES;
        if M::LANES > 1 {
            self.lookahead.ask(self.first, offset);
        }
        self.read(offset as isize, 0)
    }
    fn mask(self, item: usize) -> M::Mask {
        M::mask_from_bytes(|lane| self.read(item as isize * self.item, lane))
    }
    fn complex(self, item: usize) -> [M::Float; 2] {
        M::deinterleave(self.read(item as isize * self.item, 0))
    }
}
