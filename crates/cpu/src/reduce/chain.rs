//! The loop that folds whole leaves along rows of real floats or `i64`, and combines their states as it goes. The
//! general loops spend more on addresses, and on storing states, than on the arithmetic of a sum.

use std::cell::Cell;
use std::marker::PhantomData;

use polyop_core::__private::{Formula, Io, Items, Stages, inlined};
use polyop_core::DType;
use polyop_core::kernel::MAX_RUN;

use super::plan::{COLUMNS, LEAF};
use crate::dense::{Cursor, Input, step};
use crate::lanes::Memory;
use crate::level::Level;
use crate::prefetch::Lookahead;

/// The most leaves whose states are combined one after the other, which bounds the drift of a sum.
pub(super) const CHAIN: usize = 16;
/// The most words in a state that this loop holds.
pub(super) const MAX_WORDS: usize = 8;

/// Leaves of some results, and where the states of their chains go.
pub(super) struct Rows<'a> {
    /// Each input at the first leaf, with a row for each leaf. Even a constant one is a whole leaf long.
    pub inputs: &'a [Cursor],
    /// The bytes from one result to the next, in each input.
    pub steps: &'a [isize],
    /// A row for each input, with room for a leaf of one that is `f16` or `bf16` in `f32`.
    pub buffers: Cursor,
    pub results: usize,
    pub leaves: usize,
    /// [`MAX_RUN`], for a level that does not unroll it.
    pub run: usize,
    pub lookahead: Lookahead,
    /// With [`COLUMNS`] for each result, and a row for each chain.
    pub states: Cursor,
}

#[inlined]
impl Rows<'_> {
    /// An input's cursor, and the address of one of its leaves.
    fn leaf(&self, input: usize, result: isize, leaf: isize) -> (&Cursor, *mut u8) {
        // SAFETY: the macros' glue names only the formula's own inputs, each of which has a cursor and a step.
        let (cursor, step) = unsafe { (self.inputs.get_unchecked(input), self.steps.get_unchecked(input)) };
        (cursor, cursor.start.wrapping_offset(result * step + leaf * cursor.row))
    }

    fn buffer(&self, input: usize) -> *mut u8 {
        self.buffers.start.wrapping_offset(input as isize * self.buffers.row)
    }

    /// Widens a leaf of halves into its buffer, so that the unrolled fold needs no branch at each item.
    unsafe fn widen<M: Memory>(&self, input: usize, result: isize, leaf: isize) {
        const { assert!(!M::HALVES || M::LANES == COLUMNS) };
        let ((cursor, first), buffer) = (self.leaf(input, result, leaf), self.buffer(input));
        let Some(dtype) = cursor.half.filter(|_| M::HALVES) else { return };
        for start in (0..LEAF).step_by(COLUMNS) {
            Lookahead::EveryLine.ask(first, start * 2);
            // SAFETY: the caller's input has that leaf, and the buffer has room for it.
            unsafe {
                let halves = first.add(start * 2).cast::<M::Halves>().read_unaligned();
                buffer.add(start * 4).cast::<M::Float>().write_unaligned(M::widen(halves, dtype));
            }
        }
    }
}

/// Takes rows whose cursors are valid, of a reduction whose state has at most [`MAX_WORDS`].
pub(super) type ChainLoop = unsafe fn(&Rows<'_>);

/// The loop for a compute dtype. Whether there is one must not depend on the level, since it fixes an order.
pub(super) fn of<S: Stages, L: Level>(compute: DType) -> Option<ChainLoop> {
    macro_rules! loops {
        ($($dtype:ident: $category:literal, $machine:ident, $kind:literal;)*) => {$(
            if const { S::Fold::SERVES[$category] } && compute == DType::$dtype {
                return Some(run::<S, L::$machine, $kind>);
            }
        )*};
    }
    loops! { F32: 2, Lanes32, 'f'; F64: 2, Lanes64, 'f'; I64: 1, Lanes64, 'i'; }
    None
}

/// One vector of states. The compiler keeps the words that a formula uses in registers.
struct Words<M: Memory> {
    words: [Cell<M::Int>; MAX_WORDS],
    len: Cell<usize>,
}

/// One vector of a leaf's columns.
struct Leaf<'a, F, M: Memory> {
    rows: &'a Rows<'a>,
    result: isize,
    leaf: isize,
    column: isize,
    /// The two states that a combination reads. A stage writes the first.
    states: [&'a Words<M>; 2],
    formula: PhantomData<F>,
}

#[inlined]
#[inline(never)]
unsafe fn run<S: Stages, M: Memory, const KIND: char>(rows: &Rows<'_>) {
    M::enter(move || {
        for result in 0..rows.results {
            for chain in 0..rows.leaves.div_ceil(CHAIN) {
                // SAFETY: passed on to the caller.
                unsafe { fold_chain::<S, M, KIND>(rows, result as isize, chain) }
            }
        }
    });
}

#[inlined]
unsafe fn fold_chain<S: Stages, M: Memory, const KIND: char>(rows: &Rows<'_>, result: isize, chain: usize) {
    let fresh = Words::<M> { words: [M::int(0); MAX_WORDS].map(Cell::new), len: Cell::new(0) };
    let (first, vectors) = (chain * CHAIN, COLUMNS / M::LANES);
    let mut totals = [const { std::mem::MaybeUninit::<Words<M>>::uninit() }; COLUMNS];
    for leaf in first as isize..rows.leaves.min(first + CHAIN) as isize {
        // The last two inputs are states.
        for input in 0..S::Fold::INPUTS - 2 {
            // SAFETY: passed on to the caller.
            unsafe { rows.widen::<M>(input, result, leaf) };
        }
        for (vector, total) in totals.iter_mut().enumerate().take(vectors) {
            let column = (vector * M::LANES) as isize;
            step::<S::Fold, M, KIND>(&Leaf::<S::Fold, M> {
                rows,
                result,
                leaf,
                column,
                states: [&fresh; 2],
                formula: PhantomData,
            });
            if leaf == first as isize {
                total.write(Words { words: fresh.words.clone(), len: fresh.len.clone() });
                continue;
            }
            // SAFETY: the chain's first leaf has written it.
            let states = [unsafe { total.assume_init_ref() }, &fresh];
            step::<S::Combine, M, KIND>(&Leaf::<S::Combine, M> {
                rows,
                result,
                leaf,
                column,
                states,
                formula: PhantomData,
            });
        }
    }
    for (vector, total) in totals.iter().enumerate().take(vectors) {
        let (to, column) = (rows.states, result * COLUMNS as isize + (vector * M::LANES) as isize);
        let start = to.start.wrapping_offset(chain as isize * to.row + column * to.column);
        // SAFETY: a chain has a leaf, and the caller's cursor has room for each word of its states.
        unsafe {
            let total = total.assume_init_ref();
            for (index, word) in total.words.iter().enumerate() {
                if index < total.len.get() {
                    start.wrapping_offset(index as isize * to.item).cast::<M::Int>().write_unaligned(word.get());
                }
            }
        }
    }
}

#[inlined]
impl<F: Formula, M: Memory> Io<M> for Leaf<'_, F, M> {
    fn has(&self, _: usize) -> bool {
        true
    }
    fn run_len(&self) -> usize {
        if M::LANES > 1 { MAX_RUN } else { self.rows.run.max(1) }
    }
    fn input(&self, input: usize) -> impl Items<M> {
        let (cursor, first) = self.rows.leaf(input, self.result, self.leaf);
        let first = if M::HALVES && cursor.half.is_some() { self.rows.buffer(input) } else { first };
        Input::<true> {
            first: first.wrapping_offset(self.column * cursor.column),
            item: cursor.item,
            half: None,
            lookahead: self.rows.lookahead,
        }
    }
    fn word(&self, input: usize, index: usize) -> M::Int {
        self.states[input + 2 - F::INPUTS].words[index % MAX_WORDS].get()
    }
    fn set_int(&self, _: usize, item: usize, value: M::Int) {
        self.states[0].words[item % MAX_WORDS].set(value);
        // Words are written in order.
        self.states[0].len.set(item + 1);
    }
    // A state is integers alone.
    fn set_float(&self, _: usize, _: M::Float) {}
    fn set_mask(&self, _: usize, _: M::Mask) {}
    fn set_complex(&self, _: usize, _: [M::Float; 2]) {}
}
