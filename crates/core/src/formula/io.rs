//! The glue between a formula and whatever runs it.

use crate::__private::inlined;
use crate::lanes::machine::{Machine, Zip};
use crate::lanes::types::{ComplexLanes, FloatLanes, IntLanes, MaskLanes};
use crate::lanes::{Lanes, Run};

/// The operands of a formula, for one step of a loop. `item` picks from a reduction's run, and is else 0.
#[allow(missing_docs, reason = "one method for each kind of lanes")]
pub trait Io<M: Machine> {
    /// Whether an optional input was given.
    fn has(&self, input: usize) -> bool;
    /// The number of items in a run.
    fn run_len(&self) -> usize;
    fn float(&self, input: usize, item: usize) -> M::Float;
    fn int(&self, input: usize, item: usize) -> M::Int;
    fn mask(&self, input: usize, item: usize) -> M::Mask;
    fn complex(&self, input: usize, item: usize) -> [M::Float; 2];
    fn set_float(&self, output: usize, value: M::Float);
    fn set_int(&self, output: usize, item: usize, value: M::Int);
    fn set_mask(&self, output: usize, value: M::Mask);
    fn set_complex(&self, output: usize, value: [M::Float; 2]);
}

/// Lanes that an operand can be.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be an operand or a result")]
pub trait Value<M: Machine>: Lanes {
    /// Reads an input.
    fn load(io: &impl Io<M>, input: usize, item: usize) -> Self;
    /// Writes an output.
    fn store(self, io: &impl Io<M>, output: usize);
}

#[inlined]
impl<M: Machine> Value<M> for FloatLanes<M> {
    fn load(io: &impl Io<M>, input: usize, item: usize) -> Self {
        Self(io.float(input, item))
    }
    fn store(self, io: &impl Io<M>, output: usize) {
        io.set_float(output, self.0);
    }
}

#[inlined]
impl<M: Machine, const SIGNED: bool> Value<M> for IntLanes<M, SIGNED> {
    fn load(io: &impl Io<M>, input: usize, item: usize) -> Self {
        Self(io.int(input, item))
    }
    fn store(self, io: &impl Io<M>, output: usize) {
        io.set_int(output, 0, self.0);
    }
}

#[inlined]
impl<M: Machine> Value<M> for MaskLanes<M> {
    fn load(io: &impl Io<M>, input: usize, item: usize) -> Self {
        Self(io.mask(input, item))
    }
    fn store(self, io: &impl Io<M>, output: usize) {
        io.set_mask(output, self.0);
    }
}

#[inlined]
impl<M: Machine> Value<M> for ComplexLanes<M> {
    fn load(io: &impl Io<M>, input: usize, item: usize) -> Self {
        let [re, im] = io.complex(input, item);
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

    fn mask<M: Machine>(io: &impl Io<M>) {}
    fn int<M: Machine, const SIGNED: bool>(io: &impl Io<M>) {}
    fn float<M: Machine>(io: &impl Io<M>) {}
    fn complex<M: Machine>(io: &impl Io<M>) {}
}

/// Reads an input that may be absent.
#[inlined]
pub fn load_optional<M: Machine, V: Value<M>>(io: &impl Io<M>, input: usize) -> Option<V> {
    if io.has(input) { Some(V::load(io, input, 0)) } else { None }
}

/// Reads an input as a run.
#[inlined]
pub fn load_run<M: Machine, V: Value<M>>(io: &impl Io<M>, input: usize) -> impl Run<V> {
    crate::lanes::run::from_fn(io.run_len(), move |item| V::load(io, input, item))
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
            self.io.int(self.operand, self.next - 1)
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

/// Reads a reduction's state.
#[inlined]
pub fn load_state<M: Machine, S: Lanes<Mask = MaskLanes<M>>>(io: &impl Io<M>, input: usize) -> S {
    S::zero().zip(S::zero(), &mut Words::<_, false> { io, operand: input, next: 0 })
}

/// Writes a reduction's state to output 0.
#[inlined]
pub fn store_state<M: Machine, S: Lanes<Mask = MaskLanes<M>>>(io: &impl Io<M>, state: S) {
    state.zip(state, &mut Words::<_, true> { io, operand: 0, next: 0 });
}
