//! The machine that writes down what a formula does.

use std::cell::RefCell;
use std::mem;

use super::{Block, Primitive, Program, Step, Type, Value};
use crate::lanes::machine::{Machine, Zip, primitives};
use crate::lanes::types::MaskLanes;
use crate::lanes::{Fault, Lanes};

thread_local! {
    /// Constants have no lanes to carry a recording in, so it belongs to the thread.
    static RECORDING: RefCell<Program> = RefCell::default();
}

/// Records the steps that `formula` takes. It returns the inputs and the outputs.
pub(crate) fn record(bits: u32, formula: impl FnOnce() -> [Vec<Vec<Value>>; 2]) -> Program {
    let outer = RECORDING.take();
    let [inputs, outputs] = formula();
    Program { bits, inputs, outputs, ..RECORDING.replace(outer) }
}

pub(crate) fn fresh(ty: Type) -> Value {
    RECORDING.with_borrow_mut(|program| {
        program.types.push(ty);
        Value(program.types.len() as u32 - 1)
    })
}

fn push(step: Step) {
    RECORDING.with_borrow_mut(|program| program.steps.push(step));
}

fn define(ty: Type, step: impl FnOnce(Value) -> Step) -> Value {
    let result = fresh(ty);
    push(step(result));
    result
}

fn block(body: impl FnOnce() -> Vec<Value>) -> Block {
    let outer = RECORDING.with_borrow_mut(|program| mem::take(&mut program.steps));
    let yields = body();
    Block {
        steps: RECORDING.with_borrow_mut(|program| mem::replace(&mut program.steps, outer)),
        yields,
        is_rare: false,
    }
}

/// The tracing machine.
#[derive(Clone, Copy, Debug)]
pub struct Tracer<const BITS: u32>;

struct EachPart<F>(F);

impl<const BITS: u32, F: FnMut(Type, Value) -> Value> Zip<Tracer<BITS>> for EachPart<F> {
    fn float(&mut self, a: Value, _: Value) -> Value {
        self.0(Type::Float, a)
    }
    fn int(&mut self, a: Value, _: Value) -> Value {
        self.0(Type::Int, a)
    }
    fn mask(&mut self, a: Value, _: Value) -> Value {
        self.0(Type::Mask, a)
    }
}

impl<const BITS: u32> Tracer<BITS> {
    fn parts<S: Lanes<Mask = MaskLanes<Self>>>(state: S) -> Vec<Value> {
        let mut parts = Vec::new();
        let collect = |_, part| {
            parts.push(part);
            part
        };
        state.zip(state, &mut EachPart(collect));
        parts
    }

    fn branch<S: Lanes<Mask = MaskLanes<Self>>>(mask: Value, otherwise: S, then: impl Fn() -> S, is_rare: bool) -> S {
        let then = Block { is_rare, ..block(|| Self::parts(then())) };
        let results = Self::fresh_like(otherwise);
        push(Step::When { results: Self::parts(results), mask, then, otherwise: Self::parts(otherwise) });
        results
    }

    fn fresh_like<S: Lanes<Mask = MaskLanes<Self>>>(state: S) -> S {
        state.zip(state, &mut EachPart(|ty, _| fresh(ty)))
    }
}

macro_rules! recorded {
    ($($(#[$doc:meta])* $variant:ident $method:ident($($argument:ident: $ty:ident),*) -> $result:ident;)*) => {$(
        fn $method($($argument: Value),*) -> Value {
            let (primitive, arguments) = (Primitive::$variant, vec![$($argument),*]);
            define(Type::$result, |result| Step::Apply { result, primitive, arguments })
        }
    )*};
}

impl<const BITS: u32> Machine for Tracer<BITS> {
    const BITS: u32 = BITS;
    type Float = Value;
    type Int = Value;
    type Mask = Value;

    fn float(value: f64) -> Value {
        let bits = if BITS == 32 { (value as f32).to_bits().into() } else { value.to_bits() };
        define(Type::Float, |result| Step::Constant { result, bits })
    }

    fn int(value: i64) -> Value {
        define(Type::Int, |result| Step::Constant { result, bits: value as u64 & (u64::MAX >> (64 - BITS)) })
    }

    fn mask(value: bool) -> Value {
        define(Type::Mask, |result| Step::Constant { result, bits: value.into() })
    }

    primitives!(recorded);

    fn when<S: Lanes<Mask = MaskLanes<Self>>>(mask: Value, otherwise: S, then: impl Fn() -> S) -> S {
        Self::branch(mask, otherwise, then, false)
    }

    fn rarely<S: Lanes<Mask = MaskLanes<Self>>>(mask: Value, otherwise: S, then: impl Fn() -> S) -> S {
        Self::branch(mask, otherwise, then, true)
    }

    fn repeat<S: Lanes<Mask = MaskLanes<Self>>>(
        start: S,
        unfinished: impl Fn(S) -> MaskLanes<Self>,
        step: impl Fn(S) -> S,
    ) -> S {
        let state = Self::fresh_like(start);
        let unfinished = block(|| vec![unfinished(state).0]);
        let step = block(|| Self::parts(step(state)));
        push(Step::Repeat { state: Self::parts(state), start: Self::parts(start), unfinished, step });
        state
    }

    fn fail_if(mask: Value, fault: Fault) {
        push(Step::FailIf { mask, fault });
    }

    fn out_of_line<R>(body: impl FnOnce() -> R) -> R {
        body()
    }
}
