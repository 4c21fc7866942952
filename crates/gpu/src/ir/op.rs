//! The operations that compute values.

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
    /// The address of the kernel's parameters, in [`Space::Param`](super::Space::Param).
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
    /// A `U32` with a bit for the mask `a` of each thread in the subgroup, and any bits above those. All must come here.
    Vote,
}
