//! The loop that runs a formula over contiguous vectors. One is compiled for each formula, compute dtype and SIMD level.
//!
//! More loops would multiply the build time, so operands of other layouts and dtypes are copied into buffers for this one.

mod extent;

use std::marker::PhantomData;
use std::mem::MaybeUninit;

pub(crate) use extent::{Cursor, Extent, Pairing, Planes, Squares, Way};
use polyop_core::__private::{Entries, Formula, Io, Items, inlined};
use polyop_core::kernel::order::LEAF_RUNS;
use polyop_core::kernel::{Slot, Source};
use polyop_core::{Category, DType};

use crate::lanes::{Memory, align_stack, context};
use crate::level::{Level, Rare32};

/// The most inputs and outputs that the macros allow a formula.
pub(crate) const MAX_SLOTS: usize = 64;

/// A formula's loop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loop {
    /// Takes a cursor for each input and then each output, valid over the extent and its planes in the slot's dtype. That of
    /// one of the `options` has room for a vector of any dtype.
    pub run: unsafe fn(*const Cursor, &Extent),
    pub vector: Vector,
    pub slots: usize,
    pub options: u32,
    pub is_unrolled: bool,
    pub takes_squares: bool,
}

/// What a loop takes at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Vector {
    /// A power of two.
    pub lanes: usize,
    /// Whether it converts `f16` and `bf16` itself. Separate passes would wait for memory and compute in turns.
    /// The price is a branch for each operand, unless the loop has a copy [for each dtype](Body::BY_DTYPE).
    pub halves: bool,
}

impl Vector {
    /// The dtype in which the loop takes a slot whose operand has the dtype `stored`.
    #[inline(always)]
    pub fn takes(self, slot: &Slot, stored: DType) -> DType {
        if stored == slot.dtype || (self.halves && slot.dtype == DType::F32 && half(stored).is_some()) {
            stored
        } else {
            slot.dtype
        }
    }

    /// Whether the loop can use an operand of dtype `stored` as it is, given contiguous rows.
    #[inline(always)]
    pub fn takes_as_is(self, slot: &Slot, stored: DType) -> bool {
        matches!(slot.source, Source::Operand(_)) && slot.via.is_none() && self.takes(slot, stored) == stored
    }
}

/// The dtype, if it is `f16` or `bf16`.
#[inline]
pub(crate) fn half(dtype: DType) -> Option<DType> {
    matches!(dtype, DType::F16 | DType::BF16).then_some(dtype)
}

/// What a loop does at each vector.
pub(crate) trait Body: 'static {
    /// A formula with at most this many inputs takes halves.
    const HALVES_UP_TO: usize = 0;
    /// Such a loop folds rows of 16 whole runs. It is slow to compile, so it exists only for vectors of `f32`, `f64` and `i64`.
    const IS_UNROLLED: bool = false;
    /// Such a loop takes a square of lanes at each step, as the extent's [`Squares`] says. It exists for the same dtypes.
    const TAKES_SQUARES: bool = false;
    /// If it is set, the loop has a copy without branches for each dtype, for calls whose operands all have that. The
    /// operands are then the outputs and so many inputs, less the options, and no other input can be halves.
    const BY_DTYPE: Option<usize> = None;

    fn step<F: Formula, M: Memory, const KIND: char>(at: &Vectors<'_, M>);
}

/// The formula as it is. It takes halves only if `HALVES` asks for that.
pub(crate) struct Plain<const HALVES: bool>;

#[inlined]
impl<const HALVES: bool> Body for Plain<HALVES> {
    const HALVES_UP_TO: usize = if HALVES { MAX_SLOTS } else { 0 };

    fn step<F: Formula, M: Memory, const KIND: char>(at: &Vectors<'_, M>) {
        step::<F, M, KIND>(at);
    }
}

/// The body of elementwise op `F`. Most that serve integers too have little arithmetic, so a branch on each operand's dtype
/// would be much of their time, and copies of their loop are quick to compile.
pub(crate) struct Elementwise<F>(PhantomData<F>);

#[inlined]
impl<G: Formula> Body for Elementwise<G> {
    const HALVES_UP_TO: usize = MAX_SLOTS;
    const BY_DTYPE: Option<usize> = if G::SERVES[Category::Int as usize] { Some(G::INPUTS) } else { None };

    fn step<F: Formula, M: Memory, const KIND: char>(at: &Vectors<'_, M>) {
        step::<F, M, KIND>(at);
    }
}

/// A formula's loop for each compute dtype that it serves. It is a constant, so that finding a loop takes no code of its own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Table([Option<(DType, Loop)>; 9]);

impl Table {
    pub const fn of<F: Formula, L: Level, B: Body>() -> Self {
        type Rare64<L> = <<L as Level>::Rare as Level>::Lanes64;
        macro_rules! loops {
            ($($dtype:ident: $category:literal, $machine:ty, $kind:literal, $unrolls:literal;)*) => {[$(
                if F::SERVES[$category] && (!(B::IS_UNROLLED || B::TAKES_SQUARES) || ($unrolls && <$machine>::LANES > 1)) {
                    let vector = Vector { lanes: <$machine>::LANES, halves: takes_halves::<F, $machine, $kind, B>() };
                    assert!(F::INPUTS + F::OUTPUTS <= MAX_SLOTS);
                    let (run, slots) = (run::<F, $machine, $kind, B>, F::INPUTS + F::OUTPUTS);
                    Some((DType::$dtype, Loop { run, vector, slots, options: F::OPTIONS, is_unrolled: B::IS_UNROLLED, takes_squares: B::TAKES_SQUARES }))
                } else {
                    None
                }
            ),*]};
        }
        Self(loops! {
            F32: 2, L::Lanes32, 'f', true; F64: 2, L::Lanes64, 'f', true;
            I32: 1, L::Lanes32, 'i', false; I64: 1, L::Lanes64, 'i', true;
            U32: 1, Rare32<L>, 'u', false; U64: 1, Rare64<L>, 'u', false;
            C64: 3, Rare32<L>, 'c', false; C128: 3, Rare64<L>, 'c', false;
            Bool: 0, L::Lanes32, 'm', false;
        })
    }

    #[inline]
    pub fn find(&self, compute: DType) -> Option<&Loop> {
        self.0.iter().flatten().find(|(dtype, _)| *dtype == compute).map(|(_, code)| code)
    }

    /// The loop for a compute dtype that the formula serves.
    #[inline]
    pub fn get(&self, compute: DType) -> &Loop {
        self.find(compute).expect("core picks a compute dtype that the formula serves")
    }
}

const fn takes_halves<F: Formula, M: Memory, const KIND: char, B: Body>() -> bool {
    F::INPUTS <= B::HALVES_UP_TO && B::HALVES_UP_TO > 0 && M::HALVES && KIND == 'f'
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

/// One vector of every slot. Its type does not name the formula, so that formulas share the code which reads and writes it.
pub(crate) struct Vectors<'a, M> {
    cursors: *const Cursor,
    pub column: isize,
    pub row: isize,
    item: usize,
    pub extent: &'a Extent,
    /// These are constants, so that only some loops have a branch for halves.
    pub inputs: usize,
    stored: Stored,
    machine: PhantomData<M>,
}

#[inlined]
#[inline(never)]
unsafe fn run<F: Formula, M: Memory, const KIND: char, B: Body>(given: *const Cursor, extent: &Extent) {
    // Thousands of copies of this are compiled, so it does without iterators.
    M::enter(move || {
        if const { M::LANES > 1 } {
            align_stack();
        }
        // Local copies can stay in registers, since no store through a cursor can change them.
        let (mut cursors, extent) = (MaybeUninit::<[Cursor; MAX_SLOTS]>::uninit(), &{ *extent });
        // SAFETY: the caller gives a cursor for each slot, and `Table::of` has checked that they fit.
        unsafe { given.copy_to_nonoverlapping(cursors.as_mut_ptr().cast(), const { F::INPUTS + F::OUTPUTS }) };
        // With the options in local memory too, the compiler takes work on them alone out of the loop.
        // No value takes more room than a complex one.
        let mut options = [const { MaybeUninit::<[M::Float; 2]>::uninit() }; u32::BITS as usize];
        if const { F::OPTIONS != 0 } {
            let mut input = 0;
            while input < F::INPUTS {
                if F::OPTIONS >> input & 1 == 1 {
                    // SAFETY: the cursor was copied, and the caller gives it that much room.
                    unsafe {
                        let cursor = &mut *cursors.as_mut_ptr().cast::<Cursor>().add(input);
                        let own = options.as_mut_ptr().add(input);
                        own.write(cursor.start.cast::<MaybeUninit<_>>().read_unaligned());
                        *cursor = Cursor { start: own.cast(), ..Cursor::UNUSED };
                    }
                }
                input += 1;
            }
        }
        let (cursors, halves) = (cursors.as_mut_ptr().cast::<Cursor>(), const { takes_halves::<F, M, KIND, B>() });
        let (columns, rows) = match B::TAKES_SQUARES {
            false => (M::LANES, 1),
            true if matches!(extent.squares.way, Way::Along) => (M::LANES * M::LANES, 1),
            true => (M::LANES, M::LANES),
        };
        let cover = |stored: Stored| {
            let (width, mut row) = (if B::IS_UNROLLED { LEAF_RUNS } else { extent.width } as isize, 0);
            while row < extent.rows as isize {
                let mut column = 0;
                while column < width {
                    let at = Vectors {
                        cursors,
                        column,
                        row,
                        item: 0,
                        extent,
                        inputs: F::INPUTS,
                        stored,
                        machine: PhantomData,
                    };
                    B::step::<F, M, KIND>(&at);
                    column += columns as isize;
                }
                row += rows as isize;
            }
        };
        if const { takes_halves::<F, M, KIND, B>() && B::BY_DTYPE.is_some() } {
            let operands =
                const { first_bits(B::BY_DTYPE) & !(F::OPTIONS as u64) | first_bits(Some(F::OUTPUTS)) << F::INPUTS };
            // SAFETY: the caller gives a cursor for each slot.
            let given = unsafe { std::slice::from_raw_parts(given, F::INPUTS + F::OUTPUTS) };
            // Without optimisation, each copy then has a stack frame of its own.
            match shared_dtype(given, operands & !u64::from(extent.absent)) {
                Some(DType::F16) => M::enter(|| cover(Stored { halves: operands, dtype: Some(DType::F16) })),
                Some(DType::BF16) => M::enter(|| cover(Stored { halves: operands, dtype: Some(DType::BF16) })),
                Some(_) => M::enter(|| cover(Stored::of(false))),
                None => M::enter(|| cover(Stored { halves: operands, dtype: None })),
            }
        } else if const { B::IS_UNROLLED } {
            const { assert!(!B::IS_UNROLLED || B::BY_DTYPE.is_none()) };
            let Planes { mut more, steps } = extent.planes;
            loop {
                cover(Stored::of(halves));
                if more == 0 {
                    break;
                }
                more -= 1;
                let mut slot = 0;
                while slot < F::INPUTS + F::OUTPUTS {
                    // SAFETY: the cursors were copied, and an extent of several planes has a step for each.
                    unsafe {
                        (*cursors.add(slot)).start = (*cursors.add(slot)).start.wrapping_offset(*steps.add(slot))
                    };
                    slot += 1;
                }
            }
        } else {
            cover(Stored::of(halves));
        }
    });
}

/// What a loop knows about its floats when it is compiled.
#[derive(Clone, Copy)]
struct Stored {
    /// A bit for each slot that can be halves.
    halves: u64,
    /// Their dtype, or `None` if each cursor says whether it has halves.
    dtype: Option<DType>,
}

impl Stored {
    /// For a loop in which any slot can be halves, or none.
    #[inline(always)]
    fn of(halves: bool) -> Self {
        Self { halves: if halves { u64::MAX } else { 0 }, dtype: None }
    }
}

const fn first_bits(count: Option<usize>) -> u64 {
    if let Some(count) = count { (1 << count) - 1 } else { 0 }
}

/// The dtype of all cursors that have a bit in `slots`, if they agree. Rows of `bool` have no say, and all else but halves counts as `f32`.
#[inline(never)]
fn shared_dtype(cursors: &[Cursor], slots: u64) -> Option<DType> {
    let counted = cursors.iter().enumerate().filter(|&(slot, cursor)| slots >> slot & 1 == 1 && cursor.column != 1);
    let mut dtypes = counted.map(|(_, cursor)| cursor.half.unwrap_or(DType::F32));
    let first = dtypes.next().unwrap_or(DType::F32);
    dtypes.all(|dtype| dtype == first).then_some(first)
}

#[inlined]
impl<M> Vectors<'_, M> {
    pub fn cursor(&self, slot: usize) -> &Cursor {
        assert!(slot < MAX_SLOTS);
        // SAFETY: the macros' glue names only the formula's own slots, which were copied.
        unsafe { &*self.cursors.add(slot) }
    }

    /// The vectors of a later item.
    pub fn later(&self, item: usize) -> Self {
        Self { item, ..*self }
    }

    /// The same with what the loop knows stated again, so that those are constants in a function of its own too.
    pub fn restated(self, inputs: usize, halves: bool) -> Self {
        Self { inputs, stored: Stored::of(halves), ..self }
    }

    /// Those at another column and row, with every slot as an output.
    pub fn moved(&self, column: usize, row: usize) -> Self {
        Self { column: column as isize, row: row as isize, inputs: 0, ..*self }
    }

    fn half(&self, slot: usize) -> Option<DType> {
        match self.stored {
            Stored { halves, .. } if halves >> slot & 1 == 0 => None,
            Stored { dtype: None, .. } => self.cursor(slot).half,
            Stored { dtype, .. } => dtype,
        }
    }

    fn at(&self, slot: usize, item: usize) -> *mut u8 {
        let cursor = self.cursor(slot);
        cursor.start.wrapping_offset(
            self.row * cursor.row + self.column * cursor.column + (self.item + item) as isize * cursor.item,
        )
    }

    pub fn items(&self, input: usize) -> Input {
        Input { first: self.at(input, 0), item: self.cursor(input).item, half: self.half(input) }
    }

    /// Writes a vector of an output, or the element of one lane.
    pub fn write<T>(&self, output: usize, item: usize, lane: usize, value: T) {
        // SAFETY: the contract of `Loop::run`. The macros' glue stores each output as the type of its slot.
        unsafe { self.at(self.inputs + output, item).cast::<T>().add(lane).write_unaligned(value) }
    }
}

#[inlined]
impl<M: Memory> Io<M> for Vectors<'_, M> {
    fn has(&self, input: usize) -> bool {
        self.extent.absent >> input & 1 == 0
    }
    fn run_len(&self) -> usize {
        if self.extent.run > 0 { self.extent.run } else { 1 }
    }
    fn input(&self, input: usize) -> impl Items<M> {
        self.items(input)
    }
    fn entries(&self, input: usize) -> impl Entries<M> {
        self.items(input)
    }
    fn set_float(&self, output: usize, value: M::Float) {
        match self.half(self.inputs + output) {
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
#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub first: *const u8,
    /// The bytes from one item to the next.
    pub item: isize,
    /// As a [`Cursor`]'s.
    pub half: Option<DType>,
}

#[inlined]
impl Input {
    /// Reads a vector that starts `offset` bytes on, or the element of one lane.
    fn read<T>(self, offset: isize, lane: usize) -> T {
        // SAFETY: the memory may be read, and the macros' glue loads each input as the type of its slot.
        unsafe { self.first.wrapping_offset(offset).cast::<T>().add(lane).read_unaligned() }
    }
}

#[inlined]
impl<M: Memory> Items<M> for Input {
    fn float(self, item: usize) -> M::Float {
        match self.half {
            // With a read in each arm, the conversions take their operands straight from memory.
            Some(DType::F16) if const { M::HALVES } => M::widen(self.read(item as isize * self.item, 0), DType::F16),
            Some(_) if const { M::HALVES } => M::widen(self.read(item as isize * self.item, 0), DType::BF16),
            _ => M::float_from_bits(Items::<M>::int(self, item)),
        }
    }
    fn int(self, item: usize) -> M::Int {
        self.read(item as isize * self.item, 0)
    }
    fn mask(self, item: usize) -> M::Mask {
        M::mask_from_bytes(|lane| self.read(item as isize * self.item, lane))
    }
    fn complex(self, item: usize) -> [M::Float; 2] {
        M::deinterleave(self.read(item as isize * self.item, 0))
    }
}

#[inlined]
impl<M: Memory> Entries<M> for Input {
    fn count(self) -> M::Int {
        M::int(self.item as i64)
    }
    fn parts<const PARTS: usize>(self, index: M::Int) -> [M::Int; PARTS] {
        let (is_inside, mut parts) = (M::unsigned_lt(index, Entries::<M>::count(self)), [M::int(0); PARTS]);
        let outside = M::bitmask(M::mask_not(is_inside));
        if outside != 0 {
            context::fail_to_look_up(outside, M::to_lanes(index), self.item as usize);
        }
        let places = M::to_lanes(M::int_select(is_inside, index, M::int(0)));
        for (part, bits) in parts.iter_mut().enumerate().filter(|_| self.item > 0) {
            let word = |lane: usize| places[lane] as usize * PARTS + part;
            *bits = M::from_lanes(|lane| {
                if M::BITS == 32 { self.read::<u32>(0, word(lane)).into() } else { self.read(0, word(lane)) }
            });
        }
        parts
    }
}
