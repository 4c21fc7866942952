//! The traits by which a formula loads its inputs and stores its outputs, whether it is compiled or traced.

use std::marker::PhantomData;

use crate::__private::inlined;
use crate::lanes::lookup::Entries;
use crate::lanes::machine::{Machine, Zip};
use crate::lanes::types::{ComplexLanes, FloatLanes, IntLanes, MaskLanes};
use crate::lanes::{Lanes, Run};

/// One input of a formula. `item` picks from a reduction's run, and is else 0.
///
/// A run holds this by value. If it held the [`Io`], a rare branch that reads the run would force all of that into
/// memory.
#[allow(missing_docs, reason = "one method for each kind of lanes")]
pub trait Items<M: Machine>: Copy {
    fn float(self, item: usize) -> M::Float;
    fn int(self, item: usize) -> M::Int;
    fn mask(self, item: usize) -> M::Mask;
    fn complex(self, item: usize) -> [M::Float; 2];
}

/// For what has no lookups.
#[derive(Clone, Copy)]
struct NoEntries;

impl<M: Machine> Entries<M> for NoEntries {
    fn count(self) -> M::Int {
        unreachable!("only an elementwise op has lookups")
    }
    fn parts<const PARTS: usize>(self, _: M::Int) -> [M::Int; PARTS] {
        unreachable!("only an elementwise op has lookups")
    }
}

/// The operands of a formula, for one step of a loop.
#[allow(missing_docs, reason = "one method for each kind of lanes")]
#[inlined]
pub trait Io<M: Machine> {
    /// Whether an optional input was given.
    fn has(&self, input: usize) -> bool;
    /// The number of items in a run.
    fn run_len(&self) -> usize;
    fn input(&self, input: usize) -> impl Items<M>;
    fn entries(&self, _input: usize) -> impl Entries<M> {
        NoEntries
    }
    /// A word of an input that is a reduction's state.
    fn word(&self, input: usize, index: usize) -> M::Int {
        self.input(input).int(index)
    }
    fn set_float(&self, output: usize, value: M::Float);
    fn set_int(&self, output: usize, item: usize, value: M::Int);
    fn set_mask(&self, output: usize, value: M::Mask);
    fn set_complex(&self, output: usize, value: [M::Float; 2]);
}

/// Lanes that an operand can be.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be an operand or a result")]
#[inlined]
pub trait Value<M: Machine>: Lanes {
    /// Reads an item of an input.
    fn read(input: impl Items<M>, item: usize) -> Self;
    /// Reads the input with this number.
    fn load(io: &impl Io<M>, input: usize) -> Self {
        Self::read(io.input(input), 0)
    }
    /// Writes an output.
    fn store(self, io: &impl Io<M>, output: usize);
}

#[inlined]
impl<M: Machine> Value<M> for FloatLanes<M> {
    fn read(input: impl Items<M>, item: usize) -> Self {
        Self(input.float(item))
    }
    fn store(self, io: &impl Io<M>, output: usize) {
        io.set_float(output, self.0);
    }
}

#[inlined]
impl<M: Machine, const SIGNED: bool> Value<M> for IntLanes<M, SIGNED> {
    fn read(input: impl Items<M>, item: usize) -> Self {
        Self(input.int(item))
    }
    fn store(self, io: &impl Io<M>, output: usize) {
        io.set_int(output, 0, self.0);
    }
}

#[inlined]
impl<M: Machine> Value<M> for MaskLanes<M> {
    fn read(input: impl Items<M>, item: usize) -> Self {
        Self(input.mask(item))
    }
    fn store(self, io: &impl Io<M>, output: usize) {
        io.set_mask(output, self.0);
    }
}

#[inlined]
impl<M: Machine> Value<M> for ComplexLanes<M> {
    fn read(input: impl Items<M>, item: usize) -> Self {
        let [re, im] = input.complex(item);
        Self(FloatLanes(re), FloatLanes(im))
    }
    fn store(self, io: &impl Io<M>, output: usize) {
        io.set_complex(output, [self.0.0, self.1.0]);
    }
}

/// A formula for each kind of lanes. Those that its signature lacks are never called.
#[allow(missing_docs, unused_variables, reason = "one method for each kind of lanes")]
pub trait Formula: 'static {
    /// Whether there is a formula for each [`Category`](crate::Category).
    const SERVES: [bool; 4];
    const INPUTS: usize;
    const OUTPUTS: usize;
    /// A bit for each input that is an option or a count. That is a number, unless a foreach call by name gives it tensors.
    const OPTIONS: u32 = 0;

    fn mask<M: Machine>(io: &impl Io<M>) {}
    fn int<M: Machine, const SIGNED: bool>(io: &impl Io<M>) {}
    fn float<M: Machine>(io: &impl Io<M>) {}
    fn complex<M: Machine>(io: &impl Io<M>) {}
}

/// Reads an input that may be absent.
#[inlined]
pub fn load_optional<M: Machine, V: Value<M>>(io: &impl Io<M>, input: usize) -> Option<V> {
    if io.has(input) { Some(V::load(io, input)) } else { None }
}

/// Reads an input as a run.
#[inlined]
pub fn load_run<M: Machine, V: Value<M>>(io: &impl Io<M>, input: usize) -> impl Run<V> {
    let input = io.input(input);
    crate::lanes::run::from_items(io.run_len(), move |item| V::read(input, item))
}

/// Passes a reduction's state to and from an operand, as one integer item for each part.
struct Words<'a, I, const WRITE: bool> {
    io: &'a I,
    operand: usize,
    next: usize,
}

#[inlined]
impl<M: Machine, I: Io<M>, const WRITE: bool> Zip<M> for Words<'_, I, WRITE> {
    fn int(&mut self, word: M::Int, _: M::Int) -> M::Int {
        self.next += 1;
        if WRITE {
            self.io.set_int(self.operand, self.next - 1, word);
            word
        } else {
            self.io.word(self.operand, self.next - 1)
        }
    }
    fn float(&mut self, part: M::Float, _: M::Float) -> M::Float {
        let word = M::float_to_bits(part);
        M::float_from_bits(self.int(word, word))
    }
    fn mask(&mut self, part: M::Mask, _: M::Mask) -> M::Mask {
        let word = M::int_select(part, M::int(1), M::int(0));
        M::int_eq(self.int(word, word), M::int(1))
    }
}

/// The type of a reduction's state, which is what its first step gives. The closure is never called.
///
/// States pass between steps as untyped words. Every step names this type, so that rustc sees if one differs.
#[inlined]
pub fn state_of<S>(_first_step: impl FnOnce() -> S) -> PhantomData<S> {
    PhantomData
}

/// Reads a reduction's state.
#[inlined]
pub fn load_state<M: Machine, S: Lanes<Mask = MaskLanes<M>>>(io: &impl Io<M>, input: usize, _: PhantomData<S>) -> S {
    S::zero().zip(S::zero(), &mut Words::<_, false> { io, operand: input, next: 0 })
}

/// Writes a reduction's state to output 0.
#[inlined]
pub fn store_state<M: Machine, S: Lanes<Mask = MaskLanes<M>>>(io: &impl Io<M>, state: S, _: PhantomData<S>) {
    state.zip(state, &mut Words::<_, true> { io, operand: 0, next: 0 });
}
