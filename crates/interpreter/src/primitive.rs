//! The primitives, on the zero-extended bits of their arguments.

use polyop::trace::Primitive;

macro_rules! primitives {
    ($name:ident, $float:ty, $unsigned:ty, $signed:ty) => {
        /// `None` for a primitive that a later polyop added.
        #[allow(clippy::unnecessary_cast, clippy::useless_conversion, reason = "needed at the other width")]
        pub(crate) fn $name(primitive: Primitive, arguments: [u64; 3]) -> Option<u64> {
            use Primitive::*;
            let [a, b, c] = [arguments[0] as $unsigned, arguments[1] as $unsigned, arguments[2] as $unsigned];
            let (x, y, z) = (<$float>::from_bits(a), <$float>::from_bits(b), <$float>::from_bits(c));
            let (i, j) = (a as $signed, b as $signed);
            let bits: $unsigned = match primitive {
                FloatAdd => (x + y).to_bits(),
                FloatSub => (x - y).to_bits(),
                FloatMul => (x * y).to_bits(),
                FloatDiv => (x / y).to_bits(),
                FloatMulAdd => x.mul_add(y, z).to_bits(),
                FloatSqrt => x.sqrt().to_bits(),
                FloatNeg => (-x).to_bits(),
                FloatAbs => x.abs().to_bits(),
                FloatFloor => x.floor().to_bits(),
                FloatCeil => x.ceil().to_bits(),
                FloatTrunc => x.trunc().to_bits(),
                FloatRound => x.round_ties_even().to_bits(),
                FloatMin | FloatMax if x.is_nan() || y.is_nan() => <$float>::NAN.to_bits(),
                FloatMin => std::cmp::min_by(x, y, <$float>::total_cmp).to_bits(),
                FloatMax => std::cmp::max_by(x, y, <$float>::total_cmp).to_bits(),
                FloatEq => (x == y).into(),
                FloatLt => (x < y).into(),
                FloatLe => (x <= y).into(),
                FloatSelect | IntSelect if a == 1 => b,
                FloatSelect | IntSelect => c,
                FloatToBits | FloatFromBits => a,
                FloatToInt => x as $signed as $unsigned,
                FloatFromInt => (i as $float).to_bits(),
                IntAdd => a.wrapping_add(b),
                IntSub => a.wrapping_sub(b),
                IntMul => a.wrapping_mul(b),
                UnsignedMulHigh => ((u128::from(a) * u128::from(b)) >> <$unsigned>::BITS) as $unsigned,
                UnsignedDiv => a / b,
                IntAnd | MaskAnd => a & b,
                IntOr | MaskOr => a | b,
                IntXor | MaskXor => a ^ b,
                MaskNot => a ^ 1,
                IntShl => a << b,
                UnsignedShr => a >> b,
                SignedShr => (i >> b) as $unsigned,
                IntCountOnes => a.count_ones().into(),
                IntEq => (a == b).into(),
                UnsignedLt => (a < b).into(),
                SignedLt => (i < j).into(),
                UnsignedMin => a.min(b),
                UnsignedMax => a.max(b),
                SignedMin => i.min(j) as $unsigned,
                SignedMax => i.max(j) as $unsigned,
                _ => return None,
            };
            Some(bits.into())
        }
    };
}

primitives!(narrow, f32, u32, i32);
primitives!(wide, f64, u64, i64);
