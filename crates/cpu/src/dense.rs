//! The one loop that is compiled for each formula, compute type and level. Everything else feeds it.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use polyop_core::__private::{Formula, Io, Items, inlined};
use polyop_core::DType;
use polyop_core::kernel::{Slot, Source};

use crate::lanes::Memory;
use crate::level::Level;
use crate::place::Place;
use crate::prefetch::Stream;

/// A multiple of every level's lanes.
pub(crate) const MAX_LANES: usize = 16;
/// The most inputs and outputs that the macros allow a formula.
pub(crate) const MAX_SLOTS: usize = 64;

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
    /// Whether it converts `f16` and `bf16` itself. Separate passes would wait for memory and compute in turns.
    pub halves: bool,
}

/// The dtype, if it is `f16` or `bf16`.
#[inline]
pub(crate) fn half(dtype: DType) -> Option<DType> {
    matches!(dtype, DType::F16 | DType::BF16).then_some(dtype)
}

impl Loop {
    /// The loop for a compute dtype that `F` serves. It takes halves only if `HALVES` asks for that.
    pub fn of<F: Formula, L: Level, const HALVES: bool>(compute: DType) -> Self {
        macro_rules! loops {
            ($($dtype:ident: $category:literal, $machine:ident, $kind:literal;)*) => {$(
                // A constant condition, so that loops which the formula lacks are not compiled.
                if const { F::SERVES[$category] } && compute == DType::$dtype {
                    let halves = const { takes_halves::<L::$machine, $kind, HALVES>() };
                    return Self { run: run::<F, L::$machine, $kind, HALVES>, lanes: L::$machine::LANES, halves };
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
struct Step<'a, F, M> {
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
            step::<F, M, KIND>(&Step::<F, M> {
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
impl<F: Formula, M> Step<'_, F, M> {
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
}

#[inlined]
#[allow(clippy::undocumented_unsafe_blocks, reason = "each is an access that the contract of `Loop::run` allows")]
impl<F: Formula, M: Memory> Io<M> for Step<'_, F, M> {
    fn has(&self, input: usize) -> bool {
        self.absent >> input & 1 == 0
    }
    fn run_len(&self) -> usize {
        self.run.max(1)
    }
    fn input(&self, input: usize) -> impl Items<M> {
        Place::<false> {
            first: self.at(input, 0),
            item: self.cursor(input).item,
            half: self.half(input),
            stream: Stream::Sparse,
        }
    }
    fn set_float(&self, output: usize, value: M::Float) {
        match self.half(F::INPUTS + output) {
            Some(dtype) if const { M::HALVES } => unsafe {
                M::store_half(self.at(F::INPUTS + output, 0), dtype, value)
            },
            _ => self.set_int(output, 0, M::float_to_bits(value)),
        }
    }
    fn set_int(&self, output: usize, item: usize, value: M::Int) {
        unsafe { M::store(self.at(F::INPUTS + output, item), value) }
    }
    fn set_mask(&self, output: usize, value: M::Mask) {
        unsafe { M::store_mask(self.at(F::INPUTS + output, 0), value) }
    }
    fn set_complex(&self, output: usize, value: [M::Float; 2]) {
        unsafe { M::store_pairs(self.at(F::INPUTS + output, 0), value) }
    }
}
