//! The SIMD machines: a vector of `fearless_simd` holds the lanes.
//!
//! On x86 it has 512 bits at either level. That gives AVX2 two independent registers for each value, which hides the
//! latency of polynomials and loops, and halves what a cheap formula spends on its own loop.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
#[cfg(target_arch = "aarch64")]
use fearless_simd::{
    i32x4 as i32s, i64x2 as i64s, mask32x4 as mask32s, mask64x2 as mask64s, u32x4 as u32s, u64x2 as u64s,
};
#[cfg(target_arch = "x86_64")]
use fearless_simd::{
    i32x16 as i32s, i64x8 as i64s, mask32x16 as mask32s, mask64x8 as mask64s, u32x16 as u32s, u64x8 as u64s,
};
use polyop_core::__private::{Machine, MaskLanes, inlined};
#[cfg(target_arch = "x86_64")]
use polyop_core::DType;
use polyop_core::lanes::{Fault, Lanes, Mask};

use super::isa::{Token, f32s, f64s};
use super::{MAX_LANES, Memory, Scalar64, context, seldom};

macro_rules! machine {
    ($name:ident, $float:ident $floats:ident, $unsigned:ident $ints:ident, $signed:ident, $masks:ident, $lesser:ident $greater:ident, $($more:item)*) => {
        #[doc = concat!("A vector of `", stringify!($float), "` or integers of its width.")]
        #[derive(Clone, Copy, Debug)]
        pub struct $name<S>(PhantomData<S>);

        #[inlined]
        impl<S: Token> $name<S> {
            fn signed(a: $ints<S>) -> $signed<S> {
                a.bitcast()
            }

            /// What a level of [`Memory::unzip`] moves. Shuffles within 16 bytes are the quickest, and the lowest levels have the most.
            #[cfg(target_arch = "x86_64")]
            fn paired_bytes(level: usize) -> usize {
                if size_of::<$float>() << level < 16 { size_of::<$float>() } else { 16 }
            }

            /// Runs `then` for the lanes of `mask`, some of which are set. The others' values mean nothing.
            fn masked<V>(mask: $masks<S>, then: impl Fn() -> V) -> V {
                let outer = if mask.all_true() { None } else { Some(context::narrow(mask.to_bitmask())) };
                let value = then();
                if let Some(outer) = outer {
                    context::restore(outer);
                }
                value
            }
        }

        #[inlined]
        #[rustfmt::skip]
        #[allow(clippy::unnecessary_cast, reason = "needed at the other width")]
        impl<S: Token> Machine for $name<S> {
            const BITS: u32 = $unsigned::BITS;
            type Float = $floats<S>;
            type Int = $ints<S>;
            type Mask = $masks<S>;

            fn float(value: f64) -> $floats<S> { SimdBase::splat(S::get(), value as $float) }
            fn int(value: i64) -> $ints<S> { SimdBase::splat(S::get(), value as $unsigned) }
            fn mask(value: bool) -> $masks<S> { SimdMask::splat(S::get(), value) }
            fn float_add(a: $floats<S>, b: $floats<S>) -> $floats<S> { a + b }
            fn float_sub(a: $floats<S>, b: $floats<S>) -> $floats<S> { a - b }
            fn float_mul(a: $floats<S>, b: $floats<S>) -> $floats<S> { a * b }
            fn float_div(a: $floats<S>, b: $floats<S>) -> $floats<S> { a / b }
            fn float_mul_add(a: $floats<S>, b: $floats<S>, c: $floats<S>) -> $floats<S> { a.mul_add_precise(b, c) }
            fn float_sqrt(a: $floats<S>) -> $floats<S> { a.sqrt() }
            fn float_neg(a: $floats<S>) -> $floats<S> { -a }
            fn float_abs(a: $floats<S>) -> $floats<S> { a.abs() }
            fn float_floor(a: $floats<S>) -> $floats<S> { a.floor() }
            fn float_ceil(a: $floats<S>) -> $floats<S> { a.ceil() }
            fn float_trunc(a: $floats<S>) -> $floats<S> { a.trunc() }
            fn float_round(a: $floats<S>) -> $floats<S> { a.round_ties_even() }
            // Choosing in both orders gives one value twice, unless the two are zeros or one is NaN.
            // Then x86 gives each once and NEON the answer twice, so the union of the bits is the answer.
            fn float_min(a: $floats<S>, b: $floats<S>) -> $floats<S> {
                Self::float_from_bits(Self::float_to_bits(S::get().$lesser(a, b)) | Self::float_to_bits(S::get().$lesser(b, a)))
            }
            fn float_max(a: $floats<S>, b: $floats<S>) -> $floats<S> { -Self::float_min(-a, -b) }
            #[cfg(target_arch = "x86_64")]
            fn float_greater_or(a: $floats<S>, b: $floats<S>) -> $floats<S> { S::get().$greater(a, b) }
            fn float_eq(a: $floats<S>, b: $floats<S>) -> $masks<S> { a.simd_eq(b) }
            fn float_lt(a: $floats<S>, b: $floats<S>) -> $masks<S> { a.simd_lt(b) }
            fn float_le(a: $floats<S>, b: $floats<S>) -> $masks<S> { a.simd_le(b) }
            fn float_select(mask: $masks<S>, a: $floats<S>, b: $floats<S>) -> $floats<S> { mask.select(a, b) }
            // The library's `to_bits` is not always inlined.
            fn float_to_bits(a: $floats<S>) -> $ints<S> { a.bitcast() }
            fn float_from_bits(a: $ints<S>) -> $floats<S> { a.bitcast() }
            fn float_to_int(a: $floats<S>) -> $ints<S> { a.to_int_precise::<$signed<S>>().bitcast() }
            fn float_from_int(a: $ints<S>) -> $floats<S> { Self::signed(a).to_float() }
            fn int_add(a: $ints<S>, b: $ints<S>) -> $ints<S> { a + b }
            fn int_sub(a: $ints<S>, b: $ints<S>) -> $ints<S> { a - b }
            fn int_mul(a: $ints<S>, b: $ints<S>) -> $ints<S> { a * b }
            fn unsigned_mul_high(a: $ints<S>, b: $ints<S>) -> $ints<S> { Self::mul_high(a, b) }
            fn unsigned_div(a: $ints<S>, b: $ints<S>) -> $ints<S> { Self::quotient(a, b) }
            fn int_and(a: $ints<S>, b: $ints<S>) -> $ints<S> { a & b }
            fn int_or(a: $ints<S>, b: $ints<S>) -> $ints<S> { a | b }
            fn int_xor(a: $ints<S>, b: $ints<S>) -> $ints<S> { a ^ b }
            fn int_shl(a: $ints<S>, b: $ints<S>) -> $ints<S> { a << b }
            fn unsigned_shr(a: $ints<S>, b: $ints<S>) -> $ints<S> { a >> b }
            fn signed_shr(a: $ints<S>, b: $ints<S>) -> $ints<S> { (Self::signed(a) >> Self::signed(b)).bitcast() }
            fn int_count_ones(a: $ints<S>) -> $ints<S> { a.count_ones() }
            fn int_eq(a: $ints<S>, b: $ints<S>) -> $masks<S> { a.simd_eq(b) }
            fn unsigned_lt(a: $ints<S>, b: $ints<S>) -> $masks<S> { a.simd_lt(b) }
            fn signed_lt(a: $ints<S>, b: $ints<S>) -> $masks<S> { Self::signed(a).simd_lt(Self::signed(b)) }
            fn unsigned_min(a: $ints<S>, b: $ints<S>) -> $ints<S> { a.min(b) }
            fn unsigned_max(a: $ints<S>, b: $ints<S>) -> $ints<S> { a.max(b) }
            fn signed_min(a: $ints<S>, b: $ints<S>) -> $ints<S> { Self::signed(a).min(Self::signed(b)).bitcast() }
            fn signed_max(a: $ints<S>, b: $ints<S>) -> $ints<S> { Self::signed(a).max(Self::signed(b)).bitcast() }
            fn int_select(mask: $masks<S>, a: $ints<S>, b: $ints<S>) -> $ints<S> { mask.select(a, b) }
            fn mask_and(a: $masks<S>, b: $masks<S>) -> $masks<S> { a & b }
            fn mask_or(a: $masks<S>, b: $masks<S>) -> $masks<S> { a | b }
            fn mask_xor(a: $masks<S>, b: $masks<S>) -> $masks<S> { a ^ b }
            fn mask_not(a: $masks<S>) -> $masks<S> { !a }

            fn when<V: Lanes<Mask = MaskLanes<Self>>>(mask: $masks<S>, otherwise: V, then: impl Fn() -> V) -> V {
                if mask.any_true() { MaskLanes::<Self>(mask).select(Self::masked(mask, then), otherwise) } else { otherwise }
            }

            fn rarely<V: Lanes<Mask = MaskLanes<Self>>>(mask: $masks<S>, otherwise: V, then: impl Fn() -> V) -> V {
                if mask.any_true() {
                    seldom();
                    // Selecting in the call would make the usual path pass its value through memory too.
                    MaskLanes::<Self>(mask).select(Self::out_of_line(move || Self::masked(mask, then)), otherwise)
                } else {
                    otherwise
                }
            }

            fn repeat<V: Lanes<Mask = MaskLanes<Self>>>(
                mut state: V,
                unfinished: impl Fn(V) -> MaskLanes<Self>,
                step: impl Fn(V) -> V,
            ) -> V {
                let outer = context::active();
                let mut running = <$masks<S>>::from_bitmask(S::get(), outer);
                // `state` keeps changing in every lane, and `result` keeps the value with which each lane finished. So the
                // next step need not wait for the comparison of this one.
                let mut result = state;
                loop {
                    running &= unfinished(state).0;
                    if !running.any_true() {
                        break;
                    }
                    context::activate(running.to_bitmask());
                    state = step(state);
                    result = MaskLanes::<Self>(running).select(state, result);
                }
                context::activate(outer);
                result
            }

            fn fail_if(mask: $masks<S>, fault: Fault) {
                if mask.any_true() {
                    context::fail(mask.to_bitmask(), fault);
                }
            }

            #[inline(never)]
            fn out_of_line<R>(body: impl FnOnce() -> R) -> R { Self::enter(body) }
        }

        #[inlined]
        impl<S: Token> Memory for $name<S> {
            const LANES: usize = <$ints<S> as SimdBase<S>>::LEN;
            type Halves = fearless_simd::u16x16<S>;

            $($more)*

            fn enter<R>(body: impl FnOnce() -> R) -> R {
                S::get().vectorize(body)
            }
            fn mask_from_bytes(byte: impl Fn(usize) -> u8) -> $masks<S> {
                !<$ints<S>>::from_fn(S::get(), |lane| byte(lane).into()).simd_eq(0)
            }
            fn mask_to_bytes(mask: $masks<S>, set: impl Fn(usize, u8)) {
                let ones = mask.select(Self::int(1), Self::int(0));
                for lane in 0..Self::LANES {
                    set(lane, ones[lane] as u8);
                }
            }
            fn bitmask(mask: $masks<S>) -> u64 {
                mask.to_bitmask()
            }
            fn to_lanes(value: $ints<S>) -> [i64; MAX_LANES] {
                let mut lanes = [0; MAX_LANES];
                for (lane, &integer) in lanes.iter_mut().zip(Self::signed(value).as_slice()) {
                    *lane = integer.into();
                }
                lanes
            }
            fn from_lanes(lane: impl Fn(usize) -> u64) -> $ints<S> {
                <$ints<S>>::from_fn(S::get(), |number| lane(number) as _)
            }
            fn deinterleave([first, second]: [$floats<S>; 2]) -> [$floats<S>; 2] {
                let (re, im) = first.deinterleave(second);
                [re, im]
            }
            fn interleave([re, im]: [$floats<S>; 2]) -> [$floats<S>; 2] {
                let (first, second) = re.interleave(im);
                [first, second]
            }
            #[cfg(target_arch = "x86_64")]
            fn unzip(level: usize, [a, b]: [$floats<S>; 2]) -> [$floats<S>; 2] {
                let [a, b] = S::get().unzip_by(Self::paired_bytes(level), a.bitcast(), b.bitcast());
                [a.bitcast(), b.bitcast()]
            }
            #[cfg(target_arch = "x86_64")]
            fn zip(level: usize, [a, b]: [$floats<S>; 2]) -> [$floats<S>; 2] {
                let [a, b] = S::get().zip_by(Self::paired_bytes(level), a.bitcast(), b.bitcast());
                [a.bitcast(), b.bitcast()]
            }
        }
    };
}

machine!(Vector32, f32 f32s, u32 u32s, i32s, mask32s, lesser_f32 greater_f32,
    #[cfg(target_arch = "x86_64")]
    const HALVES: bool = true;

    #[cfg(target_arch = "x86_64")]
    fn from_f16(halves: [half::f16; MAX_LANES]) -> [f32; MAX_LANES] {
        *S::get().widen_f16(bytemuck::cast::<_, [u16; MAX_LANES]>(halves).simd_into(S::get()))
    }

    #[cfg(target_arch = "x86_64")]
    fn to_f16(floats: [f32; MAX_LANES]) -> [half::f16; MAX_LANES] {
        bytemuck::cast(*S::get().narrow_f16(floats.simd_into(S::get())))
    }

    #[cfg(target_arch = "x86_64")]
    fn widen(halves: Self::Halves, dtype: DType) -> f32s<S> {
        if matches!(dtype, DType::F16) { S::get().widen_f16(halves) } else { (S::get().widen_u16(halves) << 16).bitcast() }
    }

    #[cfg(target_arch = "x86_64")]
    fn narrow(value: f32s<S>, dtype: DType) -> Self::Halves {
        if matches!(dtype, DType::F16) {
            return S::get().narrow_f16(value);
        }
        // This rounds as `Element::cast` does.
        let bits = Self::float_to_bits(value);
        S::get().narrow_u16(value.simd_eq(value).select(bits + 0x7fff + ((bits >> 16) & 1), bits | 0x0040_0000) >> 16)
    }
);
machine!(Vector64, f64 f64s, u64 u64s, i64s, mask64s, lesser_f64 greater_f64,);

#[inlined]
impl<S: Token> Vector32<S> {
    fn mul_high(a: u32s<S>, b: u32s<S>) -> u32s<S> {
        const LOW: u64 = u32::MAX as u64;
        let (a, b): (u64s<S>, u64s<S>) = (a.bitcast(), b.bitcast());
        let (even, odd) = ((a & LOW) * (b & LOW), (a >> 32) * (b >> 32));
        ((even >> 32) | (odd & !LOW)).bitcast()
    }

    /// The `f64` quotient of 32-bit integers never rounds up to the next integer.
    fn quotient(a: u32s<S>, b: u32s<S>) -> u32s<S> {
        let ((a0, a1), (b0, b1)) = (a.widen(), b.widen());
        // Adding 2^52 puts an integer in the low bits of a float.
        let shift = Vector64::<S>::float(4_503_599_627_370_496.0);
        let float = |x: u64s<S>| (x | Vector64::<S>::float_to_bits(shift)).bitcast::<f64s<S>>() - shift;
        let divide = |a, b| Vector64::<S>::float_to_bits((float(a) / float(b)).trunc() + shift);
        divide(a0, b0).narrow(divide(a1, b1))
    }
}

#[inlined]
impl<S: Token> Vector64<S> {
    fn mul_high(a: u64s<S>, b: u64s<S>) -> u64s<S> {
        u64s::from_fn(S::get(), |lane| Scalar64::unsigned_mul_high(a[lane], b[lane]))
    }

    fn quotient(a: u64s<S>, b: u64s<S>) -> u64s<S> {
        u64s::from_fn(S::get(), |lane| Scalar64::unsigned_div(a[lane], b[lane]))
    }
}
