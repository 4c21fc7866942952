//! The SIMD machines: a native vector of `fearless_simd` holds the lanes.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use polyop_core::__private::{Machine, MaskLanes, inlined};
use polyop_core::lanes::{Fault, Lanes, Mask};

use super::{Memory, Scalar64, context};

/// A SIMD level's proof of support, for constants, which have no other value to take it from.
///
/// # Safety
/// Code instantiated with the level may be called only after the level was detected.
pub unsafe trait Token: Simd {
    /// The proof.
    fn get() -> Self;
}

macro_rules! tokens {
    ($($arch:literal $token:ident),*) => {$(
        #[cfg(target_arch = $arch)]
        #[inlined]
        // SAFETY: users cannot name the machines, and kernels are registered under their level's name,
        // which the backend offers only if it has detected the level.
        unsafe impl Token for fearless_simd::$token {
            #[allow(unused_unsafe, reason = "NEON is always enabled")]
            fn get() -> Self {
                // SAFETY: the trait's contract.
                unsafe { Self::assume_supported() }
            }
        }
    )*};
}

tokens!("x86_64" Avx512, "x86_64" Avx2, "aarch64" Neon);

macro_rules! machine {
    ($name:ident, $float:ident $floats:ident, $unsigned:ident $ints:ident, $signed:ident, $masks:ident) => {
        #[doc = concat!("A vector of `", stringify!($float), "` or integers of its width.")]
        #[derive(Clone, Copy, Debug)]
        pub struct $name<S>(PhantomData<S>);

        #[inlined]
        impl<S: Token> $name<S> {
            fn signed(a: S::$ints) -> S::$signed {
                a.bitcast()
            }

            /// Runs `then` for the lanes of `mask`, some of which are set. The others' values mean nothing.
            fn masked<V>(mask: S::$masks, then: impl Fn() -> V) -> V {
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
            type Float = S::$floats;
            type Int = S::$ints;
            type Mask = S::$masks;

            fn float(value: f64) -> S::$floats { SimdBase::splat(S::get(), value as $float) }
            fn int(value: i64) -> S::$ints { SimdBase::splat(S::get(), value as $unsigned) }
            fn mask(value: bool) -> S::$masks { SimdMask::splat(S::get(), value) }
            fn float_add(a: S::$floats, b: S::$floats) -> S::$floats { a + b }
            fn float_sub(a: S::$floats, b: S::$floats) -> S::$floats { a - b }
            fn float_mul(a: S::$floats, b: S::$floats) -> S::$floats { a * b }
            fn float_div(a: S::$floats, b: S::$floats) -> S::$floats { a / b }
            fn float_mul_add(a: S::$floats, b: S::$floats, c: S::$floats) -> S::$floats { a.mul_add_precise(b, c) }
            fn float_sqrt(a: S::$floats) -> S::$floats { a.sqrt() }
            fn float_neg(a: S::$floats) -> S::$floats { -a }
            fn float_abs(a: S::$floats) -> S::$floats { a.abs() }
            fn float_floor(a: S::$floats) -> S::$floats { a.floor() }
            fn float_ceil(a: S::$floats) -> S::$floats { a.ceil() }
            fn float_trunc(a: S::$floats) -> S::$floats { a.trunc() }
            fn float_round(a: S::$floats) -> S::$floats { a.round_ties_even() }
            // Choosing in both orders gives one value twice, unless the two are zeros or one is NaN.
            // Then the union of their bits is the answer.
            fn float_min(a: S::$floats, b: S::$floats) -> S::$floats {
                Self::float_from_bits(a.simd_lt(b).select(a, b).to_bits() | b.simd_lt(a).select(b, a).to_bits())
            }
            fn float_max(a: S::$floats, b: S::$floats) -> S::$floats { -Self::float_min(-a, -b) }
            fn float_eq(a: S::$floats, b: S::$floats) -> S::$masks { a.simd_eq(b) }
            fn float_lt(a: S::$floats, b: S::$floats) -> S::$masks { a.simd_lt(b) }
            fn float_le(a: S::$floats, b: S::$floats) -> S::$masks { a.simd_le(b) }
            fn float_select(mask: S::$masks, a: S::$floats, b: S::$floats) -> S::$floats { mask.select(a, b) }
            fn float_to_bits(a: S::$floats) -> S::$ints { a.to_bits() }
            fn float_from_bits(a: S::$ints) -> S::$floats { a.bitcast() }
            fn float_to_int(a: S::$floats) -> S::$ints { a.to_int_precise::<S::$signed>().bitcast() }
            fn float_from_int(a: S::$ints) -> S::$floats { Self::signed(a).to_float() }
            fn int_add(a: S::$ints, b: S::$ints) -> S::$ints { a + b }
            fn int_sub(a: S::$ints, b: S::$ints) -> S::$ints { a - b }
            fn int_mul(a: S::$ints, b: S::$ints) -> S::$ints { a * b }
            fn unsigned_mul_high(a: S::$ints, b: S::$ints) -> S::$ints { Self::mul_high(a, b) }
            fn unsigned_div(a: S::$ints, b: S::$ints) -> S::$ints { Self::quotient(a, b) }
            fn int_and(a: S::$ints, b: S::$ints) -> S::$ints { a & b }
            fn int_or(a: S::$ints, b: S::$ints) -> S::$ints { a | b }
            fn int_xor(a: S::$ints, b: S::$ints) -> S::$ints { a ^ b }
            fn int_shl(a: S::$ints, b: S::$ints) -> S::$ints { a << b }
            fn unsigned_shr(a: S::$ints, b: S::$ints) -> S::$ints { a >> b }
            fn signed_shr(a: S::$ints, b: S::$ints) -> S::$ints { (Self::signed(a) >> Self::signed(b)).bitcast() }
            fn int_count_ones(a: S::$ints) -> S::$ints { a.count_ones() }
            fn int_eq(a: S::$ints, b: S::$ints) -> S::$masks { a.simd_eq(b) }
            fn unsigned_lt(a: S::$ints, b: S::$ints) -> S::$masks { a.simd_lt(b) }
            fn signed_lt(a: S::$ints, b: S::$ints) -> S::$masks { Self::signed(a).simd_lt(Self::signed(b)) }
            fn unsigned_min(a: S::$ints, b: S::$ints) -> S::$ints { a.min(b) }
            fn unsigned_max(a: S::$ints, b: S::$ints) -> S::$ints { a.max(b) }
            fn signed_min(a: S::$ints, b: S::$ints) -> S::$ints { Self::signed(a).min(Self::signed(b)).bitcast() }
            fn signed_max(a: S::$ints, b: S::$ints) -> S::$ints { Self::signed(a).max(Self::signed(b)).bitcast() }
            fn int_select(mask: S::$masks, a: S::$ints, b: S::$ints) -> S::$ints { mask.select(a, b) }
            fn mask_and(a: S::$masks, b: S::$masks) -> S::$masks { a & b }
            fn mask_or(a: S::$masks, b: S::$masks) -> S::$masks { a | b }
            fn mask_xor(a: S::$masks, b: S::$masks) -> S::$masks { a ^ b }
            fn mask_not(a: S::$masks) -> S::$masks { !a }

            fn when<V: Lanes<Mask = MaskLanes<Self>>>(mask: S::$masks, otherwise: V, then: impl Fn() -> V) -> V {
                if mask.any_true() { MaskLanes::<Self>(mask).select(Self::masked(mask, then), otherwise) } else { otherwise }
            }

            fn rarely<V: Lanes<Mask = MaskLanes<Self>>>(mask: S::$masks, otherwise: V, then: impl Fn() -> V) -> V {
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
                let active = &context::current().active;
                let outer = active.get();
                let mut running = <S::$masks>::from_bitmask(S::get(), outer);
                loop {
                    running &= unfinished(state).0;
                    if !running.any_true() {
                        break;
                    }
                    active.set(running.to_bitmask());
                    state = MaskLanes::<Self>(running).select(step(state), state);
                }
                active.set(outer);
                state
            }

            fn fail_if(mask: S::$masks, fault: Fault) {
                if mask.any_true() {
                    context::fail(mask.to_bitmask(), fault);
                }
            }

            #[inline(never)]
            fn out_of_line<R>(body: impl FnOnce() -> R) -> R { Self::enter(body) }
        }

        #[inlined]
        impl<S: Token> Memory for $name<S> {
            const LANES: usize = <S::$ints as SimdBase<S>>::LEN;

            fn enter<R>(body: impl FnOnce() -> R) -> R {
                S::get().vectorize(body)
            }
            unsafe fn load(from: *const u8) -> S::$ints {
                // SAFETY: the caller's pointer is valid for a vector, which is plain numbers.
                unsafe { from.cast::<S::$ints>().read_unaligned() }
            }
            unsafe fn store(to: *mut u8, value: S::$ints) {
                // SAFETY: as in `load`.
                unsafe { to.cast::<S::$ints>().write_unaligned(value) }
            }
            unsafe fn load_mask(from: *const u8) -> S::$masks {
                // SAFETY: the caller's pointer is valid for a byte a lane.
                let bytes = <S::$ints>::from_fn(S::get(), |lane| unsafe { from.add(lane).read() }.into());
                !bytes.simd_eq(0)
            }
            unsafe fn store_mask(to: *mut u8, value: S::$masks) {
                let ones = value.select(Self::int(1), Self::int(0));
                for lane in 0..Self::LANES {
                    // SAFETY: as in `load_mask`.
                    unsafe { to.add(lane).write(ones[lane] as u8) }
                }
            }
            unsafe fn load_pairs(from: *const u8) -> [S::$floats; 2] {
                // SAFETY: a pair a lane is two vectors.
                let [first, second] = unsafe { from.cast::<[S::$floats; 2]>().read_unaligned() };
                let (re, im) = first.deinterleave(second);
                [re, im]
            }
            unsafe fn store_pairs(to: *mut u8, [re, im]: [S::$floats; 2]) {
                let (first, second) = re.interleave(im);
                // SAFETY: as in `load_pairs`.
                unsafe { to.cast::<[S::$floats; 2]>().write_unaligned([first, second]) }
            }
        }
    };
}

machine!(Vector32, f32 f32s, u32 u32s, i32s, mask32s);
machine!(Vector64, f64 f64s, u64 u64s, i64s, mask64s);

/// Tells the compiler that the branch which calls it is seldom taken.
#[cold]
#[inline]
fn seldom() {}

#[inlined]
impl<S: Token> Vector32<S> {
    fn mul_high(a: S::u32s, b: S::u32s) -> S::u32s {
        const LOW: u64 = u32::MAX as u64;
        let (a, b): (S::u64s, S::u64s) = (a.bitcast(), b.bitcast());
        let (even, odd) = ((a & LOW) * (b & LOW), (a >> 32) * (b >> 32));
        ((even >> 32) | (odd & !LOW)).bitcast()
    }

    /// The `f64` quotient of 32-bit integers never rounds up to the next integer.
    fn quotient(a: S::u32s, b: S::u32s) -> S::u32s {
        let ((a0, a1), (b0, b1)) = (a.widen(), b.widen());
        // Adding 2^52 puts an integer in the low bits of a float.
        let shift = Vector64::<S>::float(4_503_599_627_370_496.0);
        let float = |x: S::u64s| (x | shift.to_bits()).bitcast::<S::f64s>() - shift;
        let divide = |a, b| ((float(a) / float(b)).trunc() + shift).to_bits();
        divide(a0, b0).narrow(divide(a1, b1))
    }
}

#[inlined]
impl<S: Token> Vector64<S> {
    fn mul_high(a: S::u64s, b: S::u64s) -> S::u64s {
        S::u64s::from_fn(S::get(), |lane| Scalar64::unsigned_mul_high(a[lane], b[lane]))
    }

    fn quotient(a: S::u64s, b: S::u64s) -> S::u64s {
        S::u64s::from_fn(S::get(), |lane| Scalar64::unsigned_div(a[lane], b[lane]))
    }
}
