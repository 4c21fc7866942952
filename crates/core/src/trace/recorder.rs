//! The machine that follows what a formula does. It writes the steps down, or only counts them.

use std::cell::RefCell;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Block, LOOKUP_COST, LOOP_TURNS, Primitive, Program, Step, Summary, Type, Value};
use crate::lanes::machine::{Machine, Zip, primitives};
use crate::lanes::types::{IntLanes, MaskLanes};
use crate::lanes::{Fault, Lanes, Mask, Number, Ordered};

/// What following a formula has found so far.
#[derive(Debug, Default)]
pub struct Recording {
    /// It has steps and types only if the recording `keeps` them. An unrolled formula may have millions.
    pub(crate) program: Program,
    pub(crate) summary: Summary,
    keeps: bool,
    /// The numbers of the blocks that the formula is in, the outermost first.
    open: Vec<u64>,
    /// The counters of the loops over runs that it is in. Counter `n` stands in a run's index as `usize::MAX - n`.
    counters: Vec<Traced>,
}

/// The steps for one element from which a run is traced as a loop. A driver takes seconds to compile 16 copies of so
/// many, and picking the element adds little to their time.
const LARGE_ELEMENT: usize = 200;

thread_local! {
    /// Constants have no lanes to carry a recording in, so it belongs to the thread.
    static RECORDING: RefCell<Recording> = RefCell::default();
}

/// The lanes of the tracing machine: a value, and the block outside which it does not exist.
#[derive(Clone, Copy, Debug)]
pub struct Traced {
    value: Value,
    block: u64,
}

impl Traced {
    /// An input, which exists in every block.
    pub(crate) fn input(ty: Type) -> Self {
        RECORDING.with_borrow_mut(|recording| Self { block: recording.open[0], ..recording.fresh(ty) })
    }

    /// The parts of the element that it indexes in an input.
    pub(crate) fn look_up<const PARTS: usize>(self, input: usize) -> [Self; PARTS] {
        RECORDING.with_borrow_mut(|recording| {
            let (index, parts) = (recording.used(self), [(); PARTS].map(|()| recording.fresh(Type::Int)));
            recording.push(LOOKUP_COST, || Step::Lookup { results: parts.map(|part| part.value).into(), input, index });
            recording.summary.can_fail = true;
            parts
        })
    }

    /// The value, for a use in the present block.
    pub(crate) fn used(self) -> Value {
        RECORDING.with_borrow_mut(|recording| recording.used(self))
    }
}

impl Recording {
    fn fresh(&mut self, ty: Type) -> Traced {
        let value = Value(self.program.types.len() as u32);
        self.program.types.extend(self.keeps.then_some(ty));
        Traced { value, block: self.open[self.open.len() - 1] }
    }

    fn used(&mut self, traced: Traced) -> Value {
        self.summary.leaks |= !self.open.contains(&traced.block);
        traced.value
    }

    fn push(&mut self, cost: usize, step: impl FnOnce() -> Step) {
        self.summary.steps += 1;
        self.summary.cost = self.summary.cost.saturating_add(cost);
        self.program.steps.extend(self.keeps.then(step));
    }
}

fn new_block_number() -> u64 {
    static BLOCKS: AtomicU64 = AtomicU64::new(0);
    BLOCKS.fetch_add(1, Ordering::Relaxed)
}

/// Follows `formula`, which returns the inputs and the outputs.
pub(crate) fn record(bits: u32, keeps: bool, formula: impl FnOnce() -> [Vec<Vec<Value>>; 2]) -> Recording {
    let outer = RECORDING.replace(Recording { keeps, open: vec![new_block_number()], ..Recording::default() });
    let [inputs, outputs] = formula();
    let recording = RECORDING.replace(outer);
    Recording { program: Program { bits, inputs, outputs, ..recording.program }, ..recording }
}

fn push(cost: usize, step: Step) {
    RECORDING.with_borrow_mut(|recording| recording.push(cost, || step));
}

fn constant(ty: Type, bits: u64) -> Traced {
    RECORDING.with_borrow_mut(|recording| {
        let result = recording.fresh(ty);
        recording.push(0, || Step::Constant { result: result.value, bits });
        result
    })
}

fn apply<const N: usize>(primitive: Primitive, arguments: [Traced; N], ty: Type) -> Traced {
    RECORDING.with_borrow_mut(|recording| {
        let (arguments, result) = (arguments.map(|argument| recording.used(argument)), recording.fresh(ty));
        recording.push(primitive.cost(), || Step::Apply {
            result: result.value,
            primitive,
            arguments: arguments.into(),
        });
        result
    })
}

/// A block that yields what `body` gives, and its cost.
fn block(body: impl FnOnce() -> Vec<Value>) -> (Block, usize) {
    let (steps, cost) = RECORDING.with_borrow_mut(|recording| {
        recording.open.push(new_block_number());
        (mem::take(&mut recording.program.steps), mem::take(&mut recording.summary.cost))
    });
    let yields = body();
    RECORDING.with_borrow_mut(|recording| {
        recording.open.pop();
        let steps = mem::replace(&mut recording.program.steps, steps);
        (Block { steps, yields, is_rare: false }, mem::replace(&mut recording.summary.cost, cost))
    })
}

/// The tracing machine.
#[derive(Clone, Copy, Debug)]
pub struct Tracer<const BITS: u32>;

struct EachPart<F>(F);

impl<const BITS: u32, F: FnMut(Type, Traced) -> Traced> Zip<Tracer<BITS>> for EachPart<F> {
    fn float(&mut self, a: Traced, _: Traced) -> Traced {
        self.0(Type::Float, a)
    }
    fn int(&mut self, a: Traced, _: Traced) -> Traced {
        self.0(Type::Int, a)
    }
    fn mask(&mut self, a: Traced, _: Traced) -> Traced {
        self.0(Type::Mask, a)
    }
}

impl<const BITS: u32> Tracer<BITS> {
    fn parts<S: Lanes<Mask = MaskLanes<Self>>>(state: S) -> Vec<Value> {
        let mut parts = Vec::new();
        let collect = |_, part: Traced| {
            parts.push(part.used());
            part
        };
        state.zip(state, &mut EachPart(collect));
        parts
    }

    fn branch<S: Lanes<Mask = MaskLanes<Self>>>(mask: Traced, otherwise: S, then: impl Fn() -> S, is_rare: bool) -> S {
        let (then, cost) = block(|| Self::parts(then()));
        let (results, mask, then) = (Self::fresh_like(otherwise), mask.used(), Block { is_rare, ..then });
        let step = Step::When { results: Self::parts(results), mask, then, otherwise: Self::parts(otherwise) };
        push(if is_rare { 1 } else { cost.saturating_add(1) }, step);
        results
    }

    fn fresh_like<S: Lanes<Mask = MaskLanes<Self>>>(state: S) -> S {
        state.zip(state, &mut EachPart(|ty, _| RECORDING.with_borrow_mut(|recording| recording.fresh(ty))))
    }
}

macro_rules! recorded {
    ($($(#[$doc:meta])* $variant:ident $method:ident($($argument:ident: $ty:ident),*) -> $result:ident;)*) => {$(
        fn $method($($argument: Traced),*) -> Traced {
            apply(Primitive::$variant, [$($argument),*], Type::$result)
        }
    )*};
}

impl<const BITS: u32> Machine for Tracer<BITS> {
    const BITS: u32 = BITS;
    type Float = Traced;
    type Int = Traced;
    type Mask = Traced;

    fn float(value: f64) -> Traced {
        constant(Type::Float, if BITS == 32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    fn int(value: i64) -> Traced {
        constant(Type::Int, value as u64 & (u64::MAX >> (64 - BITS)))
    }

    fn mask(value: bool) -> Traced {
        constant(Type::Mask, value.into())
    }

    primitives!(recorded);

    fn when<S: Lanes<Mask = MaskLanes<Self>>>(mask: Traced, otherwise: S, then: impl Fn() -> S) -> S {
        Self::branch(mask, otherwise, then, false)
    }

    fn rarely<S: Lanes<Mask = MaskLanes<Self>>>(mask: Traced, otherwise: S, then: impl Fn() -> S) -> S {
        Self::branch(mask, otherwise, then, true)
    }

    fn repeat<S: Lanes<Mask = MaskLanes<Self>>>(
        start: S,
        unfinished: impl Fn(S) -> MaskLanes<Self>,
        step: impl Fn(S) -> S,
    ) -> S {
        let state = Self::fresh_like(start);
        // A block sees the state of one turn, which must not outlive it.
        let own = || {
            let block = RECORDING.with_borrow(|recording| recording.open[recording.open.len() - 1]);
            state.zip(state, &mut EachPart(|_, part| Traced { block, ..part }))
        };
        let turn = || (block(|| vec![unfinished(own()).0.used()]), block(|| Self::parts(step(own()))));
        let ((unfinished, test_cost), (step, step_cost)) = turn();
        if let Some(steps) = RECORDING.with_borrow(|recording| (!recording.keeps).then_some(recording.summary.steps)) {
            // Only a second turn shows a value that passes from one turn to the next beside the state.
            turn();
            RECORDING.with_borrow_mut(|recording| recording.summary.steps = steps);
        }
        let cost = test_cost.saturating_add(step_cost).saturating_mul(LOOP_TURNS);
        push(cost, Step::Repeat { state: Self::parts(state), start: Self::parts(start), unfinished, step });
        state
    }

    fn fail_if(mask: Traced, fault: Fault) {
        push(1, Step::FailIf { mask: mask.used(), fault });
        RECORDING.with_borrow_mut(|recording| recording.summary.can_fail = true);
    }

    fn out_of_line<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    fn reduce<S: Lanes<Mask = MaskLanes<Self>>>(
        count: usize,
        get: impl Fn(usize) -> S,
        combine: impl Fn(S, S) -> S,
    ) -> S {
        let steps = || RECORDING.with_borrow(|recording| recording.summary.steps);
        let (before, first) = (steps(), get(0));
        if count <= 2 || steps() - before < LARGE_ELEMENT {
            return (1..count).fold(first, |total, index| combine(total, get(index)));
        }
        let step = |(counter, total): (IntLanes<Self, true>, S)| {
            let depth =
                RECORDING.with_borrow_mut(|recording| (recording.counters.len(), recording.counters.push(counter.0)).0);
            let next = get(usize::MAX - depth);
            RECORDING.with_borrow_mut(|recording| recording.counters.pop());
            (counter + 1, combine(total, next))
        };
        Self::repeat((IntLanes::from(1), first), |(counter, _)| counter.lt(count as i64), step).1
    }

    fn item<S: Lanes<Mask = MaskLanes<Self>>>(index: usize, count: usize, read: impl Fn(usize) -> S) -> S {
        let Some(counter) = RECORDING.with_borrow(|recording| recording.counters.get(usize::MAX - index).copied())
        else {
            return read(index.min(count - 1));
        };
        // Each bit of the counter halves the candidates.
        let mut items: Vec<S> = (0..count).map(read).collect();
        for bit in 0..count.next_power_of_two().ilog2() {
            let is_clear = (IntLanes::<Self, true>(counter) & (1_i64 << bit)).eq(0);
            items = items.chunks(2).map(|pair| is_clear.select(pair[0], pair[pair.len() - 1])).collect();
        }
        items[0]
    }
}
