//! The machine that follows what a formula does. It writes the steps down, or only counts them.
//!
//! Every formula is compiled for this machine in every dtype, and runs only a few times. So nothing here is inlined
//! into a formula, and closures come as `dyn`, which keeps a formula's code to a list of calls.

use std::cell::RefCell;
use std::mem;
use std::sync::atomic::{AtomicU32, Ordering};

use smallvec::SmallVec;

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
    open: Vec<u32>,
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

/// The lanes of the tracing machine: a value, and in the high half the block outside which it does not exist. As one word,
/// it passes in one register.
#[derive(Clone, Copy, Debug)]
pub struct Traced(u64);

impl Traced {
    fn new(value: Value, block: u32) -> Self {
        Self(u64::from(block) << 32 | u64::from(value.0))
    }

    fn value(self) -> Value {
        Value(self.0 as u32)
    }

    /// An input, which exists in every block.
    pub(crate) fn input(ty: Type) -> Self {
        RECORDING.with_borrow_mut(|recording| Self::new(recording.fresh(ty).value(), recording.open[0]))
    }

    /// The parts of the element that it indexes in an input.
    #[inline(never)]
    pub(crate) fn look_up<const PARTS: usize>(self, input: usize) -> [Self; PARTS] {
        RECORDING.with_borrow_mut(|recording| {
            let (index, parts) = (recording.used(self), [(); PARTS].map(|()| recording.fresh(Type::Int)));
            recording.push(LOOKUP_COST, || Step::Lookup { results: parts.map(Self::value).into(), input, index });
            recording.summary.can_fail = true;
            parts
        })
    }

    /// The value, for a use in the present block.
    #[inline(never)]
    pub(crate) fn used(self) -> Value {
        RECORDING.with_borrow_mut(|recording| recording.used(self))
    }
}

impl Recording {
    fn block(&self) -> u32 {
        self.open[self.open.len() - 1]
    }

    fn fresh(&mut self, ty: Type) -> Traced {
        let value = Value(self.program.types.len() as u32);
        self.program.types.extend(self.keeps.then_some(ty));
        Traced::new(value, self.block())
    }

    fn used(&mut self, traced: Traced) -> Value {
        self.summary.leaks |= !self.open.contains(&((traced.0 >> 32) as u32));
        traced.value()
    }

    fn push(&mut self, cost: usize, step: impl FnOnce() -> Step) {
        self.summary.steps += 1;
        self.summary.cost = self.summary.cost.saturating_add(cost);
        self.program.steps.extend(self.keeps.then(step));
    }
}

fn new_block_number() -> u32 {
    static BLOCKS: AtomicU32 = AtomicU32::new(0);
    BLOCKS.fetch_add(1, Ordering::Relaxed)
}

/// Follows `formula`, which returns the inputs and the outputs.
pub(crate) fn record(bits: u32, keeps: bool, formula: &dyn Fn() -> [Vec<Vec<Value>>; 2]) -> Recording {
    let outer = RECORDING.replace(Recording { keeps, open: vec![new_block_number()], ..Recording::default() });
    let [inputs, outputs] = formula();
    let recording = RECORDING.replace(outer);
    Recording { program: Program { bits, inputs, outputs, ..recording.program }, ..recording }
}

#[inline(never)]
fn push(cost: usize, step: Step) {
    RECORDING.with_borrow_mut(|recording| recording.push(cost, || step));
}

#[inline(never)]
fn fresh(ty: Type) -> Traced {
    RECORDING.with_borrow_mut(|recording| recording.fresh(ty))
}

#[inline(never)]
fn constant(ty: Type, bits: u64) -> Traced {
    RECORDING.with_borrow_mut(|recording| {
        let result = recording.fresh(ty);
        recording.push(0, || Step::Constant { result: result.value(), bits });
        result
    })
}

#[inline(never)]
fn apply(primitive: Primitive, arguments: &[Traced], ty: Type) -> Traced {
    RECORDING.with_borrow_mut(|recording| {
        let arguments: SmallVec<[_; 3]> = arguments.iter().map(|&argument| recording.used(argument)).collect();
        let result = recording.fresh(ty);
        let step = || Step::Apply { result: result.value(), primitive, arguments: arguments.to_vec() };
        recording.push(primitive.cost(), step);
        result
    })
}

/// A block that yields what `body` gives, and its cost.
#[inline(never)]
fn block(body: &dyn Fn() -> Vec<Value>) -> (Block, usize) {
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

/// The parts of some lanes, whatever their type, and a way to replace each.
trait Parts {
    fn change(&mut self, change: &mut dyn FnMut(Type, Traced) -> Traced);

    fn values(&mut self) -> Vec<Value> {
        let mut values = Vec::new();
        self.change(&mut |_, part| (values.push(part.used()), part).1);
        values
    }
}

impl<const BITS: u32, S: Lanes<Mask = MaskLanes<Tracer<BITS>>>> Parts for S {
    #[inline(never)]
    fn change(&mut self, change: &mut dyn FnMut(Type, Traced) -> Traced) {
        *self = self.zip(*self, &mut EachPart(change));
    }
}

/// Records a branch, and replaces `otherwise` by its results.
#[inline(never)]
fn branch(mask: Traced, otherwise: &mut dyn Parts, then: &dyn Fn() -> Vec<Value>, is_rare: bool) {
    let ((then, cost), before) = (block(then), otherwise.values());
    otherwise.change(&mut |ty, _| fresh(ty));
    let (results, then) = (otherwise.values(), Block { is_rare, ..then });
    let cost = if is_rare { 1 } else { cost.saturating_add(1) };
    push(cost, Step::When { results, mask: mask.used(), then, otherwise: before });
}

/// Records a loop, given the blocks of a turn.
#[inline(never)]
fn repeat([state, start]: [Vec<Value>; 2], [unfinished, step]: [&dyn Fn() -> Vec<Value>; 2]) {
    let turn = || (block(unfinished), block(step));
    let ((unfinished, test_cost), (step, step_cost)) = turn();
    if let Some(steps) = RECORDING.with_borrow(|recording| (!recording.keeps).then_some(recording.summary.steps)) {
        // Only a second turn shows a value that passes from one turn to the next beside the state.
        turn();
        RECORDING.with_borrow_mut(|recording| recording.summary.steps = steps);
    }
    let cost = test_cost.saturating_add(step_cost).saturating_mul(LOOP_TURNS);
    push(cost, Step::Repeat { state, start, unfinished, step });
    RECORDING.with_borrow_mut(|recording| recording.summary.can_loop = true);
}

/// A part of a loop's state as the present block sees it. That is its value in one turn, which must not outlive the turn.
#[inline(never)]
fn of_this_turn(_: Type, part: Traced) -> Traced {
    RECORDING.with_borrow(|recording| Traced::new(part.value(), recording.block()))
}

#[inline(never)]
fn steps() -> usize {
    RECORDING.with_borrow(|recording| recording.summary.steps)
}

/// The tracing machine.
#[derive(Clone, Copy, Debug)]
pub struct Tracer<const BITS: u32>;

struct EachPart<'a>(&'a mut dyn FnMut(Type, Traced) -> Traced);

impl<const BITS: u32> Zip<Tracer<BITS>> for EachPart<'_> {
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
    #[inline(never)]
    fn branch<S: Lanes<Mask = MaskLanes<Self>>>(mask: Traced, mut value: S, then: &dyn Fn() -> S, is_rare: bool) -> S {
        branch(mask, &mut value, &|| then().values(), is_rare);
        value
    }

    #[inline(never)]
    fn turns<S: Lanes<Mask = MaskLanes<Self>>>(
        mut start: S,
        unfinished: &dyn Fn(S) -> MaskLanes<Self>,
        step: &dyn Fn(S) -> S,
    ) -> S {
        let mut state = start;
        state.change(&mut |ty, _| fresh(ty));
        let own = move || {
            let mut own = state;
            own.change(&mut of_this_turn);
            own
        };
        repeat([state.values(), start.values()], [&|| unfinished(own()).values(), &|| step(own()).values()]);
        state
    }

    #[inline(never)]
    fn fold<S: Lanes<Mask = MaskLanes<Self>>>(
        count: usize,
        get: &dyn Fn(usize) -> S,
        combine: &dyn Fn(S, S) -> S,
    ) -> S {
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
        Self::turns((IntLanes::from(1), first), &|(counter, _)| counter.lt(count as i64), &step).1
    }

    #[inline(never)]
    fn pick<S: Lanes<Mask = MaskLanes<Self>>>(index: usize, count: usize, read: &dyn Fn(usize) -> S) -> S {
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

macro_rules! recorded {
    ($($(#[$doc:meta])* $variant:ident $method:ident($($argument:ident: $ty:ident),*) -> $result:ident;)*) => {$(
        #[inline(never)]
        fn $method($($argument: Traced),*) -> Traced {
            apply(Primitive::$variant, &[$($argument),*], Type::$result)
        }
    )*};
}

#[allow(clippy::redundant_closure, reason = "a formula's closures are inlined into each entry of their own vtables")]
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
        Self::branch(mask, otherwise, &|| then(), false)
    }

    fn rarely<S: Lanes<Mask = MaskLanes<Self>>>(mask: Traced, otherwise: S, then: impl Fn() -> S) -> S {
        Self::branch(mask, otherwise, &|| then(), true)
    }

    fn repeat<S: Lanes<Mask = MaskLanes<Self>>>(
        start: S,
        unfinished: impl Fn(S) -> MaskLanes<Self>,
        step: impl Fn(S) -> S,
    ) -> S {
        Self::turns(start, &|state| unfinished(state), &|state| step(state))
    }

    #[inline(never)]
    fn fail_if(mask: Traced, fault: Fault) {
        push(1, Step::FailIf { mask: mask.used(), fault });
        RECORDING.with_borrow_mut(|recording| recording.summary.can_fail = true);
    }

    #[inline(never)]
    fn out_of_line<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    fn reduce<S: Lanes<Mask = MaskLanes<Self>>>(
        count: usize,
        get: impl Fn(usize) -> S,
        combine: impl Fn(S, S) -> S,
    ) -> S {
        Self::fold(count, &|index| get(index), &|a, b| combine(a, b))
    }

    fn item<S: Lanes<Mask = MaskLanes<Self>>>(index: usize, count: usize, read: impl Fn(usize) -> S) -> S {
        Self::pick(index, count, &|index| read(index))
    }
}
