//! The machines for processors without a supported SIMD level. Each value is one plain number, which compiles much faster than
//! the fallback vectors of `fearless_simd`.

use polyop_core::__private::{Machine, MaskLanes, inlined};
use polyop_core::lanes::{Fault, Lanes};

use super::{MAX_LANES, Memory, context};

macro_rules! machine {
    ($name:ident, $float:ty, $unsigned:ty, $signed:ty, $double:ty) => {
        #[doc = concat!("One `", stringify!($float), "` or integer of its width.")]
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        #[inlined]
        #[rustfmt::skip]
        #[allow(clippy::unnecessary_cast, reason = "needed at the other width")]
        impl Machine for $name {
            const BITS: u32 = <$unsigned>::BITS;
            type Float = $float;
            type Int = $unsigned;
            type Mask = bool;

            fn float(value: f64) -> $float { value as $float }
            fn int(value: i64) -> $unsigned { value as $unsigned }
            fn mask(value: bool) -> bool { value }
            fn float_add(a: $float, b: $float) -> $float { a + b }
            fn float_sub(a: $float, b: $float) -> $float { a - b }
            fn float_mul(a: $float, b: $float) -> $float { a * b }
            fn float_div(a: $float, b: $float) -> $float { a / b }
            fn float_mul_add(a: $float, b: $float, c: $float) -> $float { a.mul_add(b, c) }
            fn float_sqrt(a: $float) -> $float { a.sqrt() }
            fn float_neg(a: $float) -> $float { -a }
            fn float_abs(a: $float) -> $float { a.abs() }
            fn float_floor(a: $float) -> $float { a.floor() }
            fn float_ceil(a: $float) -> $float { a.ceil() }
            fn float_trunc(a: $float) -> $float { a.trunc() }
            fn float_round(a: $float) -> $float { a.round_ties_even() }
            fn float_min(a: $float, b: $float) -> $float { -Self::float_max(-a, -b) }
            fn float_max(a: $float, b: $float) -> $float {
                // The usual case takes no branch on the order.
                if (a - b).abs() > 0.0 { return if a > b { a } else { b }; }
                super::seldom();
                if a.is_nan() || (a == b && b.is_sign_negative()) { a } else { b }
            }
            fn float_eq(a: $float, b: $float) -> bool { a == b }
            fn float_lt(a: $float, b: $float) -> bool { a < b }
            fn float_le(a: $float, b: $float) -> bool { a <= b }
            fn float_select(mask: bool, a: $float, b: $float) -> $float { if mask { a } else { b } }
            fn float_to_bits(a: $float) -> $unsigned { a.to_bits() }
            fn float_from_bits(a: $unsigned) -> $float { <$float>::from_bits(a) }
            fn float_to_int(a: $float) -> $unsigned { a as $signed as $unsigned }
            fn float_from_int(a: $unsigned) -> $float { a as $signed as $float }
            fn int_add(a: $unsigned, b: $unsigned) -> $unsigned { a.wrapping_add(b) }
            fn int_sub(a: $unsigned, b: $unsigned) -> $unsigned { a.wrapping_sub(b) }
            fn int_mul(a: $unsigned, b: $unsigned) -> $unsigned { a.wrapping_mul(b) }
            fn unsigned_mul_high(a: $unsigned, b: $unsigned) -> $unsigned {
                ((a as $double * b as $double) >> Self::BITS) as $unsigned
            }
            fn unsigned_div(a: $unsigned, b: $unsigned) -> $unsigned { a / b.max(1) }
            fn int_and(a: $unsigned, b: $unsigned) -> $unsigned { a & b }
            fn int_or(a: $unsigned, b: $unsigned) -> $unsigned { a | b }
            fn int_xor(a: $unsigned, b: $unsigned) -> $unsigned { a ^ b }
            fn int_shl(a: $unsigned, b: $unsigned) -> $unsigned { a.wrapping_shl(b as u32) }
            fn unsigned_shr(a: $unsigned, b: $unsigned) -> $unsigned { a.wrapping_shr(b as u32) }
            fn signed_shr(a: $unsigned, b: $unsigned) -> $unsigned { (a as $signed).wrapping_shr(b as u32) as $unsigned }
            fn int_count_ones(a: $unsigned) -> $unsigned { a.count_ones() as $unsigned }
            fn int_eq(a: $unsigned, b: $unsigned) -> bool { a == b }
            fn unsigned_lt(a: $unsigned, b: $unsigned) -> bool { a < b }
            fn signed_lt(a: $unsigned, b: $unsigned) -> bool { (a as $signed) < b as $signed }
            fn unsigned_min(a: $unsigned, b: $unsigned) -> $unsigned { a.min(b) }
            fn unsigned_max(a: $unsigned, b: $unsigned) -> $unsigned { a.max(b) }
            fn signed_min(a: $unsigned, b: $unsigned) -> $unsigned { (a as $signed).min(b as $signed) as $unsigned }
            fn signed_max(a: $unsigned, b: $unsigned) -> $unsigned { (a as $signed).max(b as $signed) as $unsigned }
            fn int_select(mask: bool, a: $unsigned, b: $unsigned) -> $unsigned { if mask { a } else { b } }
            fn mask_and(a: bool, b: bool) -> bool { a & b }
            fn mask_or(a: bool, b: bool) -> bool { a | b }
            fn mask_xor(a: bool, b: bool) -> bool { a ^ b }
            fn mask_not(a: bool) -> bool { !a }

            fn when<S: Lanes<Mask = MaskLanes<Self>>>(mask: bool, otherwise: S, then: impl Fn() -> S) -> S {
                if mask { then() } else { otherwise }
            }

            fn rarely<S: Lanes<Mask = MaskLanes<Self>>>(mask: bool, otherwise: S, then: impl Fn() -> S) -> S {
                #[allow(clippy::redundant_closure, reason = "the shim from `Fn` to `FnOnce` is not inlined")]
                if mask { Self::out_of_line(move || then()) } else { otherwise }
            }

            fn repeat<S: Lanes<Mask = MaskLanes<Self>>>(
                mut state: S,
                unfinished: impl Fn(S) -> MaskLanes<Self>,
                step: impl Fn(S) -> S,
            ) -> S {
                while unfinished(state).0 {
                    state = step(state);
                }
                state
            }

            fn fail_if(mask: bool, fault: Fault) {
                if mask {
                    context::fail(1, fault);
                }
            }

            #[inline(never)]
            fn out_of_line<R>(body: impl FnOnce() -> R) -> R { body() }
        }

        #[inlined]
        impl Memory for $name {
            const LANES: usize = 1;
            type Halves = u16;

            fn enter<R>(body: impl FnOnce() -> R) -> R {
                body()
            }
            fn mask_from_bytes(byte: impl Fn(usize) -> u8) -> bool {
                byte(0) != 0
            }
            fn mask_to_bytes(mask: bool, set: impl Fn(usize, u8)) {
                set(0, mask.into());
            }
            fn bitmask(mask: bool) -> u64 {
                mask.into()
            }
            fn to_lanes(value: $unsigned) -> [i64; MAX_LANES] {
                std::array::from_fn(|lane| if lane == 0 { value.cast_signed().into() } else { 0 })
            }
            fn from_lanes(lane: impl Fn(usize) -> u64) -> $unsigned {
                lane(0) as _
            }
            fn deinterleave(pair: [$float; 2]) -> [$float; 2] {
                pair
            }
            fn interleave(parts: [$float; 2]) -> [$float; 2] {
                parts
            }
        }
    };
}

machine!(Scalar32, f32, u32, i32, u64);
machine!(Scalar64, f64, u64, i64, u128);
