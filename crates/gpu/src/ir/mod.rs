//! The language of kernels: typed values, and instructions in nested blocks.

mod builder;
mod op;

pub use builder::Builder;
pub use op::Op;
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

/// A place for a value that a branch or a loop changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variable {
    /// The type of its values.
    pub ty: Ty,
    /// Its position in [`Function::variables`].
    pub id: usize,
}

/// An array in a block's memory.
#[derive(Clone, Copy, Debug)]
pub struct Shared {
    /// The type of the values in a cell.
    pub ty: Ty,
    /// How many values a cell has: 1, 2 or 4, in at most 16 bytes.
    pub width: usize,
    /// The number of cells.
    pub len: usize,
    /// Its position in [`Function::shared`].
    pub id: usize,
}

impl Shared {
    /// The size of a cell.
    pub fn cell_bytes(self) -> usize {
        self.width * self.ty.bits() / 8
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

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The kernel's parameters.
    Param,
    /// The device's memory.
    Global,
    /// The device's memory, where the kernel does not write it.
    ReadOnly,
    /// The device's memory, where the kernel will not touch it again. It is a hint to a cache to evict that first.
    Spent,
}

/// What one access to memory reaches.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Location {
    /// The bytes from `address + offset` on, which are aligned to their number.
    Bytes { space: Space, address: Value, offset: usize, bytes: usize },
    /// Cell number `index + offset` of an array.
    Cell { array: Shared, index: Value, offset: usize },
}

impl Location {
    /// A value in the device's memory.
    pub fn global(address: Value, offset: usize, ty: Ty) -> Self {
        Self::Bytes { space: Space::Global, address, offset, bytes: ty.bits() / 8 }
    }
}

/// What an [atomic](Instruction::Atomic) does with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Stores it in place of a 0.
    Claim,
    /// Stores it in place of a lesser one.
    Raise,
    /// Adds it.
    Add,
}

/// One step of a kernel. A load or store with a `guard` happens only if that mask is set. That takes no branch, so it
/// can overlap others. What such a load gives otherwise is any value.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Instruction {
    /// `result = op(operands)`. If it `is_normal`, flushing subnormals to zero would not change a result that is used.
    Apply { result: Value, op: Op, operands: SmallVec<[Operand; 3]>, is_normal: bool },
    /// Takes 64 bits apart, the low word first.
    Split { halves: [Value; 2], whole: Value },
    /// Reads a variable.
    Get { result: Value, variable: Variable },
    /// Overwrites a variable.
    Set { variable: Variable, value: Value },
    /// Reads memory in one access. Fewer bytes than a word are extended with zeros.
    Load { results: Vec<Value>, from: Location, guard: Option<Value> },
    /// Writes memory in one access.
    Store { values: Vec<Value>, to: Location, guard: Option<Value> },
    /// Changes an unsigned integer in one indivisible step. Only a claim gives what was there `earlier`.
    Atomic { change: Change, at: Location, value: Value, earlier: Option<Value> },
    /// Waits until earlier kernels have finished. It comes before any access to the device's memory.
    AwaitTurn,
    /// Waits for the block's threads, and for their writes to its memory.
    Barrier,
    /// The same for the threads of a subgroup.
    SubgroupBarrier,
    /// `if mask { body }`.
    When { mask: Value, body: Vec<Instruction> },
    /// `while { test; mask } { body }`.
    Repeat { test: Vec<Instruction>, mask: Value, body: Vec<Instruction> },
}

/// Instructions, and what they name.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// The number of its values.
    pub values: usize,
    /// Its variables.
    pub variables: Vec<Variable>,
    /// Its arrays.
    pub shared: Vec<Shared>,
    /// What a thread does.
    pub body: Vec<Instruction>,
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
    /// How many blocks should fit on a processor together, if that is to bound a thread's registers.
    pub resident: Option<usize>,
    /// What they do.
    pub function: Function,
}
