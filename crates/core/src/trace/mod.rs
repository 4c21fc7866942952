//! Traces, which are formulas as data: a list of primitives that a backend can compile or interpret.

pub(crate) mod recorder;
mod summary;

pub(crate) use summary::Summaries;
#[doc(hidden)]
pub use summary::Summary;

use crate::lanes::Fault;
use crate::lanes::machine::primitives;

/// The type of a [`Value`]. Floats and integers have the program's width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// An `f32` or `f64`.
    Float,
    /// 32 or 64 bits, which get their sign from the primitive.
    Int,
    /// A `bool`.
    Mask,
}

/// A value that is assigned in one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(u32);

impl Value {
    /// Its position in [`Program::types`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

macro_rules! enumerate {
    ($($(#[$doc:meta])* $variant:ident $method:ident($($argument:ident: $ty:ident),*) -> $result:ident;)*) => {
        /// An exactly specified operation. Only the sign and payload of a NaN result are free.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Primitive {
            $($(#[$doc])* #[doc = concat!("\n\n`", stringify!(($($argument: $ty),*) -> $result), "`")] $variant,)*
        }
    };
}

primitives!(enumerate);

impl Primitive {
    /// Its time, where that of an addition is 1.
    fn cost(self) -> usize {
        if matches!(self, Self::FloatDiv | Self::FloatSqrt | Self::UnsignedDiv) { 8 } else { 1 }
    }
}

/// The time of a lookup, where that of an addition is 1.
const LOOKUP_COST: usize = 16;
/// How often a loop is guessed to run.
const LOOP_TURNS: usize = 16;

/// Steps, and the values that they end with.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Block {
    /// What to do, in order.
    pub steps: Vec<Step>,
    /// The block's results.
    pub yields: Vec<Value>,
    /// Whether the formula says that it seldom runs.
    pub is_rare: bool,
}

/// One statement of a program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step {
    /// `result` is a constant.
    #[non_exhaustive]
    Constant {
        /// The value defined.
        result: Value,
        /// Its bits, zero-extended. A mask is 0 or 1.
        bits: u64,
    },
    /// `result = primitive(arguments)`.
    #[non_exhaustive]
    Apply {
        /// The value defined.
        result: Value,
        /// The operation.
        primitive: Primitive,
        /// Its arguments.
        arguments: Vec<Value>,
    },
    /// `results = if mask { then } else { otherwise }`.
    #[non_exhaustive]
    When {
        /// The values defined.
        results: Vec<Value>,
        /// The condition.
        mask: Value,
        /// Runs only if the condition holds.
        then: Block,
        /// The results if it does not.
        otherwise: Vec<Value>,
    },
    /// `state = start; while unfinished { state = step }`.
    #[non_exhaustive]
    Repeat {
        /// The values defined, which both blocks and later steps read.
        state: Vec<Value>,
        /// The first state.
        start: Vec<Value>,
        /// Yields one mask.
        unfinished: Block,
        /// Yields the next state, all of which is read before any is replaced.
        step: Block,
    },
    /// If `mask` holds, the call is an error. The program goes on.
    #[non_exhaustive]
    FailIf {
        /// The condition.
        mask: Value,
        /// What went wrong.
        fault: Fault,
    },
    /// Reads an element of an input that is a [`Source::Lookup`](crate::kernel::Source::Lookup). If the index is out of
    /// range, the call is an error, and the program goes on with any values.
    #[non_exhaustive]
    Lookup {
        /// The values defined: an integer with the bits of each part of the element.
        results: Vec<Value>,
        /// The number of the input.
        input: usize,
        /// A signed integer.
        index: Value,
    },
}

/// What a formula does to one element.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Program {
    /// The width of floats and integers: 32 or 64.
    pub bits: u32,
    /// The type of every value.
    pub types: Vec<Type>,
    /// The parts of each input: two if it is complex, else one. A run or a state lists those of each item in
    /// turn. That of a lookup is its length. Items that are absent or never read may be missing from the end.
    pub inputs: Vec<Vec<Value>>,
    /// What to do, in order.
    pub steps: Vec<Step>,
    /// The parts of each output.
    pub outputs: Vec<Vec<Value>>,
}

impl Program {
    /// About how many primitives it runs, leaving rare branches out and guessing that a loop runs 16 times.
    pub fn cost(&self) -> usize {
        cost(&self.steps)
    }
}

fn cost(steps: &[Step]) -> usize {
    let of = |step: &Step| match step {
        Step::Constant { .. } => 0,
        Step::Apply { primitive, .. } => primitive.cost(),
        Step::FailIf { .. } => 1,
        Step::Lookup { .. } => LOOKUP_COST,
        Step::When { then, .. } => 1 + if then.is_rare { 0 } else { cost(&then.steps) },
        Step::Repeat { unfinished, step, .. } => LOOP_TURNS * (cost(&unfinished.steps) + cost(&step.steps)),
    };
    steps.iter().map(of).sum()
}
