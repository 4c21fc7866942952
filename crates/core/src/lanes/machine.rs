//! The primitives that every formula comes down to, each exactly specified.

use super::types::MaskLanes;
use super::{Fault, Lanes};
use crate::__private::inlined;

/// Passes the table of primitives to a macro: `Variant method(argument: Type, ..) -> Type;`.
macro_rules! primitives {
    ($callback:ident) => {
        $callback! {
            /// `a + b`, rounded to nearest like all float arithmetic. Subnormals are kept.
            FloatAdd float_add(a: Float, b: Float) -> Float;
            /// `a - b`.
            FloatSub float_sub(a: Float, b: Float) -> Float;
            /// `a * b`.
            FloatMul float_mul(a: Float, b: Float) -> Float;
            /// `a / b`.
            FloatDiv float_div(a: Float, b: Float) -> Float;
            /// `a * b + c`, rounded once.
            FloatMulAdd float_mul_add(a: Float, b: Float, c: Float) -> Float;
            /// The square root.
            FloatSqrt float_sqrt(a: Float) -> Float;
            /// Flips the sign.
            FloatNeg float_neg(a: Float) -> Float;
            /// Clears the sign.
            FloatAbs float_abs(a: Float) -> Float;
            /// Rounds down to an integer.
            FloatFloor float_floor(a: Float) -> Float;
            /// Rounds up to an integer.
            FloatCeil float_ceil(a: Float) -> Float;
            /// Rounds toward zero to an integer.
            FloatTrunc float_trunc(a: Float) -> Float;
            /// Rounds to the nearest integer, ties to even.
            FloatRound float_round(a: Float) -> Float;
            /// IEEE 754's `minimum`: NaN if either is, and `-0.0` is below `0.0`.
            FloatMin float_min(a: Float, b: Float) -> Float;
            /// IEEE 754's `maximum`.
            FloatMax float_max(a: Float, b: Float) -> Float;
            /// `a == b`, false with a NaN.
            FloatEq float_eq(a: Float, b: Float) -> Mask;
            /// `a < b`, false with a NaN.
            FloatLt float_lt(a: Float, b: Float) -> Mask;
            /// `a <= b`, false with a NaN.
            FloatLe float_le(a: Float, b: Float) -> Mask;
            /// `a` where the mask is set, else `b`.
            FloatSelect float_select(mask: Mask, a: Float, b: Float) -> Float;
            /// The float's bits.
            FloatToBits float_to_bits(a: Float) -> Int;
            /// The float with these bits.
            FloatFromBits float_from_bits(a: Int) -> Float;
            /// Truncates to a signed integer. Saturates, and NaN gives 0.
            FloatToInt float_to_int(a: Float) -> Int;
            /// The float nearest to a signed integer.
            FloatFromInt float_from_int(a: Int) -> Float;
            /// `a + b`, wrapping like all integer arithmetic.
            IntAdd int_add(a: Int, b: Int) -> Int;
            /// `a - b`.
            IntSub int_sub(a: Int, b: Int) -> Int;
            /// The low half of `a * b`.
            IntMul int_mul(a: Int, b: Int) -> Int;
            /// The high half of the unsigned `a * b`.
            UnsignedMulHigh unsigned_mul_high(a: Int, b: Int) -> Int;
            /// The unsigned `a / b`. `b` is never 0.
            UnsignedDiv unsigned_div(a: Int, b: Int) -> Int;
            /// `a & b`.
            IntAnd int_and(a: Int, b: Int) -> Int;
            /// `a | b`.
            IntOr int_or(a: Int, b: Int) -> Int;
            /// `a ^ b`.
            IntXor int_xor(a: Int, b: Int) -> Int;
            /// `a << b`. As in every shift, `b` is less than the width.
            IntShl int_shl(a: Int, b: Int) -> Int;
            /// `a >> b`, shifting zeros in.
            UnsignedShr unsigned_shr(a: Int, b: Int) -> Int;
            /// `a >> b`, shifting the sign in.
            SignedShr signed_shr(a: Int, b: Int) -> Int;
            /// The number of set bits.
            IntCountOnes int_count_ones(a: Int) -> Int;
            /// `a == b`.
            IntEq int_eq(a: Int, b: Int) -> Mask;
            /// The unsigned `a < b`.
            UnsignedLt unsigned_lt(a: Int, b: Int) -> Mask;
            /// The signed `a < b`.
            SignedLt signed_lt(a: Int, b: Int) -> Mask;
            /// The unsigned minimum.
            UnsignedMin unsigned_min(a: Int, b: Int) -> Int;
            /// The unsigned maximum.
            UnsignedMax unsigned_max(a: Int, b: Int) -> Int;
            /// The signed minimum.
            SignedMin signed_min(a: Int, b: Int) -> Int;
            /// The signed maximum.
            SignedMax signed_max(a: Int, b: Int) -> Int;
            /// `a` where the mask is set, else `b`.
            IntSelect int_select(mask: Mask, a: Int, b: Int) -> Int;
            /// `a & b`.
            MaskAnd mask_and(a: Mask, b: Mask) -> Mask;
            /// `a | b`.
            MaskOr mask_or(a: Mask, b: Mask) -> Mask;
            /// `a ^ b`.
            MaskXor mask_xor(a: Mask, b: Mask) -> Mask;
            /// `!a`.
            MaskNot mask_not(a: Mask) -> Mask;
        }
    };
}
pub(crate) use primitives;

macro_rules! declare {
    ($($(#[$doc:meta])* $variant:ident $method:ident($($argument:ident: $ty:ident),*) -> $result:ident;)*) => {
        $($(#[$doc])* fn $method($($argument: Self::$ty),*) -> Self::$result;)*
    };
}

/// One reading of formulas, at one lane width: a SIMD level, or the tracer.
#[inlined]
pub trait Machine: Copy + 'static {
    /// The width of float and integer lanes: 32 or 64.
    const BITS: u32;
    /// Floats.
    type Float: Copy;
    /// Integers, which get their sign from the primitive.
    type Int: Copy;
    /// Booleans.
    type Mask: Copy;

    /// The float nearest to `value`.
    fn float(value: f64) -> Self::Float;
    /// The low bits of `value`.
    fn int(value: i64) -> Self::Int;
    /// `value` in every lane.
    fn mask(value: bool) -> Self::Mask;

    primitives!(declare);

    /// `a` if it is the greater, and else `b`.
    fn float_greater_or(a: Self::Float, b: Self::Float) -> Self::Float {
        Self::float_select(Self::float_lt(b, a), a, b)
    }

    /// See [`Mask::when`](super::Mask::when).
    fn when<S: Lanes<Mask = MaskLanes<Self>>>(mask: Self::Mask, otherwise: S, then: impl Fn() -> S) -> S;
    /// See [`Mask::rarely`](super::Mask::rarely).
    fn rarely<S: Lanes<Mask = MaskLanes<Self>>>(mask: Self::Mask, otherwise: S, then: impl Fn() -> S) -> S;
    /// See [`repeat`](super::repeat).
    fn repeat<S: Lanes<Mask = MaskLanes<Self>>>(
        start: S,
        unfinished: impl Fn(S) -> MaskLanes<Self>,
        step: impl Fn(S) -> S,
    ) -> S;
    /// See [`Mask::fail_if`](super::Mask::fail_if).
    fn fail_if(mask: Self::Mask, fault: Fault);
    /// Runs `body`, compiled once as a function of its own.
    fn out_of_line<R>(body: impl FnOnce() -> R) -> R;

    /// See [`Run::reduce`](super::Run::reduce). `get` must pass its index on to [`item`](Self::item).
    fn reduce<S: Lanes<Mask = MaskLanes<Self>>>(
        count: usize,
        get: impl Fn(usize) -> S,
        combine: impl Fn(S, S) -> S,
    ) -> S {
        let mut total = get(0);
        for index in 1..count {
            total = combine(total, get(index));
        }
        total
    }

    /// Reads one of a run's `count` elements. A wrong index gives the last, so that it cannot read outside an operand.
    fn item<S: Lanes<Mask = MaskLanes<Self>>>(index: usize, count: usize, read: impl Fn(usize) -> S) -> S {
        read(index.min(count - 1))
    }
}

/// Visits the primitive parts of two values of one type, and builds a third.
pub trait Zip<M: Machine> {
    /// Visits a pair of floats.
    fn float(&mut self, a: M::Float, b: M::Float) -> M::Float;
    /// Visits a pair of integers.
    fn int(&mut self, a: M::Int, b: M::Int) -> M::Int;
    /// Visits a pair of masks.
    fn mask(&mut self, a: M::Mask, b: M::Mask) -> M::Mask;
}
