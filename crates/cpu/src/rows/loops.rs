//! The loops that an op along dimensions has beside the plain one: a fold of whole runs, and `combine`.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use polyop_core::__private::{Formula, Io, Items, Stages, inlined};
use polyop_core::DType;
use polyop_core::kernel::MAX_RUN;
use polyop_core::kernel::order::LEAF_RUNS;

use super::plan::LEAF;
use crate::dense::{Body, Input, Loop, MAX_SLOTS, Pairing, Plain, Table, Vectors, step};
use crate::lanes::Memory;
use crate::lanes::isa::prefetch;
use crate::level::{Level, Scalar};
use crate::prefetch::LINE;

/// The loops of an op's stages, in one compute dtype.
#[derive(Clone, Copy, Debug)]
pub(super) struct Loops {
    /// For runs of any length.
    pub fold: Loop,
    /// For whole runs.
    pub fold_whole: Loop,
    pub combine: Loop,
    pub empty: Loop,
    pub finish: Loop,
}

impl Loops {
    /// Whether `fold_whole` serves across rows. With many inputs it takes no halves, and the plan has no buffers to widen them.
    pub fn unrolls_across(&self) -> bool {
        self.fold_whole.is_unrolled && self.fold_whole.vector == self.fold.vector
    }
}

/// The loops of an op's stages, in every compute dtype.
pub(super) struct Tables {
    fold: Table,
    fold_whole: Option<Table>,
    combine: Table,
    empty: Table,
    finish: Table,
}

impl Tables {
    /// Those of a reduction.
    pub const fn of<S: Stages, L: Level>() -> Self {
        Self { fold_whole: Some(Table::of::<S::Fold, L, WholeRuns<S>>()), ..Self::with::<S, L, Plain<false>>() }
    }

    /// Those of a scan, or of any op with `B` as the body of `finish`.
    pub const fn with<S: Stages, L: Level, B: Body>() -> Self {
        Self {
            fold: Table::of::<S::Fold, L, Plain<true>>(),
            fold_whole: None,
            combine: Table::of::<S::Combine, L, Pairs>(),
            // It is too rare to be compiled for each level.
            empty: Table::of::<S::Empty, Scalar, Plain<false>>(),
            finish: Table::of::<S::Finish, L, B>(),
        }
    }

    pub fn get(&self, compute: DType) -> Loops {
        let [fold, combine, empty, finish] =
            [&self.fold, &self.combine, &self.empty, &self.finish].map(|table| *table.get(compute));
        let unrolled = self.fold_whole.as_ref().and_then(|table| table.find(compute));
        Loops { fold, fold_whole: unrolled.copied().unwrap_or(fold), combine, empty, finish }
    }
}

/// A fold that is unrolled, prefetches, and combines the lowest levels while it waits for memory. The general
/// loops spend more on addresses, and on a pass for each level, than on the arithmetic of a sum.
///
/// Each item also has a load of its own, whose next address a processor foresees. One load that goes round all items of a
/// matrix's column is half as fast.
///
/// Its output is a stack of vectors. Each new one is pushed, and the top two are paired as a counter carries.
struct WholeRuns<S>(PhantomData<S>);

/// The most inputs with which [`WholeRuns`] takes halves. Two of them are states.
const WIDENED: usize = 8;

/// A whole run of each input.
struct Unrolled<'a, M: Memory> {
    at: &'a Vectors<'a, M>,
    /// The place on the stack that it writes. A combination reads that and the next.
    place: usize,
    /// A bit for each input that is among the widened.
    halves: u32,
    widened: &'a [[MaybeUninit<M::Float>; MAX_RUN]; WIDENED],
}

#[inlined]
impl<S: Stages> Body for WholeRuns<S> {
    const HALVES_UP_TO: usize = WIDENED;
    const IS_UNROLLED: bool = true;

    fn step<F: Formula, M: Memory, const KIND: char>(at: &Vectors<'_, M>) {
        let (mut widened, mut halves) = ([[const { MaybeUninit::uninit() }; MAX_RUN]; WIDENED], 0);
        // The last two inputs are states.
        for input in 0..F::INPUTS - 2 {
            let run = at.items(input);
            // With halves in a buffer, the fold needs no branch at each item.
            if M::HALVES
                && S::STREAMED >> input & 1 == 1
                && let Some(dtype) = run.half
            {
                at.extent.lookahead.ask(run.first, 2 * LEAF);
                let mut widen = |dtype| {
                    for (item, place) in widened[input % WIDENED].iter_mut().enumerate() {
                        place.write(Items::<M>::float(Input { half: Some(dtype), ..run }, item));
                    }
                };
                if matches!(dtype, DType::F16) {
                    widen(DType::F16)
                } else {
                    widen(DType::BF16)
                }
                halves |= 1 << input;
            }
        }
        let levels = u32::from(at.extent.pairing.levels());
        let index = (at.row as usize * LEAF_RUNS + at.column as usize) / M::LANES;
        let low = index & ((1 << levels) - 1);
        let top = (index >> levels) + low.count_ones() as usize;
        let (mut carries, mut place, widened) = (low, top, &widened);
        // Inside the fold, the test of the lookahead at each item would keep the compiler from moving its loads.
        let ask = |half: usize| {
            for input in 0..F::INPUTS - 2 {
                let (run, bytes) = (at.items(input), LEAF / 2 * M::BITS as usize / 8);
                if (S::STREAMED & !halves) >> input & 1 == 1 && run.item != 0 && at.column == 0 {
                    at.extent.lookahead.ask(run.first.wrapping_add(half * bytes), bytes);
                }
            }
        };
        ask(0);
        step::<F, M, KIND>(&Unrolled { at, place, halves, widened });
        ask(1);
        while carries & 1 == 1 {
            (carries, place) = (carries >> 1, place - 1);
            step::<S::Combine, M, KIND>(&Unrolled { at, place, halves, widened });
        }
        // In place of its first state, a row-wise op has the output that it will write next.
        let (output, first) = (at.cursor(F::INPUTS - 2), at.items(F::INPUTS - 2).first);
        if output.item != 0 {
            for item in (0..MAX_RUN).step_by(if output.item < LINE as isize { 2 } else { 1 }) {
                prefetch(first.wrapping_offset(item as isize * output.item));
            }
        }
    }
}

#[inlined]
impl<M: Memory> Io<M> for Unrolled<'_, M> {
    fn has(&self, _: usize) -> bool {
        true
    }
    fn run_len(&self) -> usize {
        MAX_RUN
    }
    fn input(&self, input: usize) -> impl Items<M> {
        let (first, item) = (self.widened[input % WIDENED].as_ptr().cast(), size_of::<M::Float>() as isize);
        let own = Input { half: None, ..self.at.items(input) };
        if self.halves >> input & 1 == 1 { Input { first, item, ..own } } else { own }
    }
    fn word(&self, input: usize, index: usize) -> M::Int {
        let stack = self.at.items(self.at.inputs);
        let pair = Input { first: stack.first.wrapping_add(self.place * size_of::<M::Int>()), ..stack };
        M::float_to_bits(Items::<M>::complex(pair, index)[usize::from(input + 1 == self.at.inputs)])
    }
    fn set_int(&self, output: usize, item: usize, value: M::Int) {
        self.at.write(output, item, self.place, value);
    }
    // A state is integers alone.
    fn set_float(&self, _: usize, _: M::Float) {}
    fn set_mask(&self, _: usize, _: M::Mask) {}
    fn set_complex(&self, _: usize, _: [M::Float; 2]) {}
}

/// The body of a row-wise op's `apply`. It has many inputs and little else to do, so a branch on each one's dtype would be
/// much of its time.
pub(super) struct Applying<S>(PhantomData<S>);

#[inlined]
impl<S: Stages> Body for Applying<S> {
    const HALVES_UP_TO: usize = MAX_SLOTS;
    // A fold has the same parameters, and then two states in place of the row's values.
    const BY_DTYPE: Option<usize> = Some(S::Fold::INPUTS - 2);

    fn step<F: Formula, M: Memory, const KIND: char>(at: &Vectors<'_, M>) {
        step::<F, M, KIND>(at);
    }
}

/// The body of `combine`, which finds its states as the extent's [`Pairing`] says.
struct Pairs;

struct Paired<'a, M>(&'a Vectors<'a, M>);

#[inlined]
impl Body for Pairs {
    fn step<F: Formula, M: Memory, const KIND: char>(at: &Vectors<'_, M>) {
        step::<F, M, KIND>(&Paired(at));
    }
}

#[inlined]
impl<M: Memory> Io<M> for Paired<'_, M> {
    fn has(&self, _: usize) -> bool {
        true
    }
    fn run_len(&self) -> usize {
        1
    }
    fn input(&self, input: usize) -> impl Items<M> {
        self.0.items(input)
    }
    fn word(&self, input: usize, index: usize) -> M::Int {
        let (pairs, is_second) = (self.0.items(self.0.inputs - 1), input + 1 == self.0.inputs);
        match self.0.extent.pairing {
            Pairing::Neighbours => M::float_to_bits(Items::<M>::complex(pairs, index)[usize::from(is_second)]),
            Pairing::Woven if is_second => M::float_to_bits(Items::<M>::complex(pairs, index)[0]),
            _ => Items::<M>::int(self.0.items(input), index),
        }
    }
    fn set_int(&self, output: usize, item: usize, value: M::Int) {
        if !matches!(self.0.extent.pairing, Pairing::Woven) {
            return self.0.set_int(output, item, value);
        }
        let firsts = self.0.items(self.0.inputs - 2);
        let next = Items::<M>::float(Input { first: firsts.first.wrapping_add(M::BITS as usize / 8), ..firsts }, item);
        self.0.write(output, item, 0, M::interleave([M::float_from_bits(value), next]));
    }
    fn set_float(&self, _: usize, _: M::Float) {}
    fn set_mask(&self, _: usize, _: M::Mask) {}
    fn set_complex(&self, _: usize, _: [M::Float; 2]) {}
}
