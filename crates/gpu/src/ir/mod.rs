//! The language of kernels: typed values, and instructions in nested blocks.

mod builder;

pub use builder::Builder;
use smallvec::SmallVec;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Ty {
    Mask,
    U32,
    S32,
    U64,
    S64,
    F32,
    F64,
}

impl Ty {
    /// Its width.
    pub fn bits(self) -> usize {
        match self {
            Self::Mask => 1,
            Self::U32 | Self::S32 | Self::F32 => 32,
            Self::U64 | Self::S64 | Self::F64 => 64,
        }
    }

    /// Whether it is `F32` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether it is `S32` or `S64`.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::S32 | Self::S64)
    }
}

/// What one instruction has computed. It exists from there to the end of that instruction's block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    /// How its bits are read.
    pub ty: Ty,
    /// Its number in its kernel.
    pub id: usize,
}

impl Value {
    /// The same bits as another type of their width.
    pub fn read_as(self, ty: Ty) -> Self {
        assert_eq!(self.ty.bits(), ty.bits());
        Self { ty, ..self }
    }
}

/// What an operation takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    /// An earlier result.
    Value(Value),
    /// An integer, or the bits of a float, in the type that the operation expects there.
    Number(i128),
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<usize> for Operand {
    fn from(number: usize) -> Self {
        Self::Number(number as i128)
    }
}

impl From<i64> for Operand {
    fn from(number: i64) -> Self {
        Self::Number(number.into())
    }
}

/// An operation without side effects. It works in the type of its first operand. Integers wrap, and floats are those
/// of IEEE 754: rounded to nearest, with subnormals, and never fused. Only the sign and payload of a NaN are free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Its operand.
    Copy,
    /// The thread's index in its block.
    Thread,
    /// The block's index in its launch.
    Block,
    /// The address of the kernel's parameters, in [`Space::Param`].
    Params,
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`, of floats or of unsigned integers.
    Div,
    /// `a * b + c`, rounded once.
    MulAdd,
    /// The high half of an unsigned product.
    MulHigh,
    /// The lesser. Of floats it is NaN if either is, and `-0.0` is below `0.0`.
    Min,
    /// The greater, likewise.
    Max,
    /// A float with its sign flipped.
    Neg,
    /// A float with its sign cleared.
    Abs,
    /// The square root.
    Sqrt,
    /// A float rounded down to an integer.
    Floor,
    /// A float rounded up to an integer.
    Ceil,
    /// A float rounded toward zero to an integer.
    Trunc,
    /// A float rounded to the nearest integer, ties to even.
    Round,
    /// `a & b`, of bits or of masks.
    And,
    /// `a | b`.
    Or,
    /// `a ^ b`.
    Xor,
    /// `!a`.
    Not,
    /// `a << b`, for a `U32` below the width.
    Shl,
    /// `a >> b`, likewise.
    Shr,
    /// The number of set bits, as a `U32`.
    CountOnes,
    /// `a == b`.
    Eq,
    /// `a != b`, which holds with a NaN.
    Ne,
    /// `a < b`.
    Lt,
    /// `a <= b`.
    Le,
    /// `a` if the mask `c` is set, else `b`.
    Select,
    /// The operand in the result's type. A float truncates to an integer and saturates, but NaN gives any integer.
    Convert,
    /// The operand truncated to `F32`, with the last bit set if anything was lost.
    RoundToOdd,
    /// `c + a * b` in 64 bits, where `a` is signed and `b` is a number.
    Address,
    /// `c` bits of the word `a` from bit `b` on, extended as its type says.
    Field,
    /// The word `b` with `d` bits from bit `c` on taken from `a`.
    WithField,
    /// Two words, the low one first, as 64 bits.
    Join,
    /// The `f16` in half number `b` of the word `a`, as an `F32`.
    WidenF16,
    /// One or two `F32`s rounded to `f16`, the first in the low half of a word.
    PackF16,
    /// The same for `bf16`, where [`Limits::packs_bf16`](crate::Limits::packs_bf16) allows.
    PackBf16,
    /// The word `a` of the thread `b` further on in the subgroup. All its threads must come here.
    ShuffleDown,
    /// The address of this many new bytes in [`Space::Shared`].
    Shared,
}

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The kernel's parameters.
    Param,
    /// The device's memory.
    Global,
    /// The device's memory, where the kernel does not write it.
    ReadOnly,
    /// A block's memory.
    Shared,
}

/// Some bytes in memory, which are aligned to their number.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Location {
    pub space: Space,
    pub address: Value,
    pub offset: usize,
    pub bytes: usize,
}

/// One step of a kernel. A load or store with a `guard` happens only if that mask is set. That takes no branch, so it
/// can overlap others. What such a load gives otherwise is any value.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Instruction {
    /// `result = op(operands)`.
    Apply { result: Value, op: Op, operands: SmallVec<[Operand; 3]> },
    /// Takes 64 bits apart, the low word first.
    Split { halves: [Value; 2], whole: Value },
    /// Overwrites a value.
    Assign { to: Value, from: Value },
    /// Reads memory in one access. Fewer bytes than a word are extended with zeros.
    Load { results: Vec<Value>, from: Location, guard: Option<Value> },
    /// Writes memory in one access.
    Store { values: Vec<Value>, to: Location, guard: Option<Value> },
    /// Atomically sets a word to `value` if it is 0, and gives what it was.
    Claim { earlier: Value, at: Location, value: Value },
    /// Atomically raises an unsigned integer to at least `value`.
    Raise { at: Location, value: Value },
    /// Waits until earlier kernels have finished. It comes before any access to the device's memory.
    AwaitTurn,
    /// Waits for the block's threads, and for their writes to its memory.
    Barrier,
    /// `if mask { body }`.
    When { mask: Value, body: Vec<Instruction> },
    /// `while { test; mask } { body }`.
    Repeat { test: Vec<Instruction>, mask: Value, body: Vec<Instruction> },
}

/// A kernel, ready to be printed.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The name of its entry point.
    pub name: String,
    /// The size of its parameters, in 32-bit words.
    pub param_words: usize,
    /// The threads in each block.
    pub threads: usize,
    /// The number of its values.
    pub values: usize,
    /// What each thread does.
    pub body: Vec<Instruction>,
}
