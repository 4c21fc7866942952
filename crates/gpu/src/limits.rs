//! What planners and kernels must know of a device.

use polyop_core::trace::Primitive;
use polyop_core::{Category, DType};

/// What a device can do.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most threads in a block: 128 or 256.
    pub threads: usize,
    /// How many neighbouring threads a [shuffle](crate::ir::Op::ShuffleDown) and a [vote](crate::ir::Op::Vote) reach: a power
    /// of two from 4 to 32.
    pub subgroup: usize,
    /// The bytes of a block's own memory: at least 16 KiB for each 128 threads.
    pub shared_bytes: usize,
    /// The most of them that leave room on the chip for enough other blocks.
    pub modest_shared_bytes: usize,
    /// The most 32-bit words in a kernel's parameters: at least 1,024.
    pub param_words: usize,
    /// Whether it has [`Op::PackBf16`](crate::ir::Op::PackBf16).
    pub packs_bf16: bool,
    /// Whether [`Change::Raise`](crate::ir::Change::Raise) takes 64 bits in the device's memory. If not, a fault names no index.
    pub has_long_atomics: bool,
    /// Whether ops take `f64` and `c128` tensors.
    pub has_f64: bool,
    /// For `f32` and for `f64`.
    pub flushing: [Flushing; 2],
    /// For the same two, whether long replacements stand for basic arithmetic everywhere.
    pub emulates: [bool; 2],
}

impl Limits {
    /// Whether ops take tensors of a dtype.
    #[inline]
    pub fn supports(&self, dtype: DType) -> bool {
        self.has_f64 || dtype.real() != DType::F64
    }

    /// About how many times longer a formula in this compute dtype takes to compile, for its second, exact copy. The
    /// replacement of `fma` alone is short, and those of sums and products are not.
    #[inline]
    pub(crate) fn growth(&self, compute: DType) -> usize {
        match self.flushing[compute.lane_bits() as usize / 64] {
            _ if compute.category() < Category::Float => 1,
            Flushing { add: false, mul: false, mul_add } => 1 + 3 * usize::from(mul_add),
            _ => 32,
        }
    }
}

/// The arithmetic that is fast only where it is [normal](crate::ir::Instruction::Apply), because the device's own
/// instruction flushes subnormals to zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flushing {
    /// Addition and subtraction.
    pub add: bool,
    /// Multiplication.
    pub mul: bool,
    /// Both in one step.
    pub mul_add: bool,
}

impl Flushing {
    pub(crate) fn includes(self, primitive: Primitive) -> bool {
        match primitive {
            Primitive::FloatAdd | Primitive::FloatSub => self.add,
            Primitive::FloatMul => self.mul,
            Primitive::FloatMulAdd => self.mul_add,
            _ => false,
        }
    }
}
