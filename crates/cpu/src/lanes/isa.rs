//! The instructions that `fearless_simd` lacks, as safe functions. A level's token proves that the processor has them.

use polyop_core::__private::inlined;
use polyop_core::Element;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use vector::*;

/// Asks for the cache line at any address, into L2.
#[inlined]
#[allow(unused_variables, reason = "only x86 prefetches")]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, whatever its address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
}

/// Declares [`Element::cast`] from a float to an integer type. The compiler does not vectorise `as`, which saturates.
macro_rules! truncation {
    ($name:ident, $float:ty) => {
        #[inlined]
        pub(crate) fn $name<B: Element>(x: $float) -> B {
            let (signed, bits) = (B::DTYPE.is_signed(), 8 * size_of::<B>() as u32);
            let greatest = u64::MAX >> (64 - bits + u32::from(signed));
            // Both are exact, being 0 or a power of two.
            let end = 2.0 * (greatest / 2 + 1) as $float;
            let least = if signed { -end } else { 0.0 };
            if bits <= 16 {
                let number = if x.is_nan() { 0.0 } else { x };
                let below = if number < end { number } else { end };
                // SAFETY: it is no NaN, and is far inside the range of `i32`.
                let whole: i32 = unsafe { (if below > least { below } else { least }).to_int_unchecked() };
                return whole.clamp(least as i32, greatest as i32).cast();
            }
            let below = if x < end { x } else { 0.0 };
            let inside = if below > least { below } else { least };
            // SAFETY: it is no NaN, and truncates to a value of `B`, all of which each type here holds.
            let truncated: B = unsafe {
                match (bits, signed) {
                    (64, true) => inside.to_int_unchecked::<i64>().cast(),
                    (64, false) => inside.to_int_unchecked::<u64>().cast(),
                    (32, false) => inside.to_int_unchecked::<u32>().cast(),
                    _ => inside.to_int_unchecked::<i32>().cast(),
                }
            };
            if x >= end { greatest.cast() } else { truncated }
        }
    };
}

truncation!(f32_to_int, f32);
truncation!(f64_to_int, f64);

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod vector {
    #[cfg(target_arch = "x86_64")]
    use std::arch::x86_64::__m256d;

    use fearless_simd::prelude::*;
    #[cfg(target_arch = "aarch64")]
    pub(in crate::lanes) use fearless_simd::{f32x4 as f32s, f64x2 as f64s};
    #[cfg(target_arch = "x86_64")]
    use fearless_simd::{f32x8, f64x4, u16x16, u32x8, u32x16};
    #[cfg(target_arch = "x86_64")]
    pub(in crate::lanes) use fearless_simd::{f32x16 as f32s, f64x8 as f64s};

    use fearless_simd::u8x32;

    use super::inlined;

    /// A SIMD level's proof of support, and its own instructions.
    #[allow(missing_docs, reason = "conversions of 16 lanes, by their names")]
    pub trait Token: Simd {
        /// The proof, for constants, which have no other value to take it from.
        fn get() -> Self;
        /// Given two zeros or a NaN, x86 gives `b`, and NEON puts -0 before +0 and NaN before all.
        fn lesser_f32(self, a: f32s<Self>, b: f32s<Self>) -> f32s<Self>;
        fn lesser_f64(self, a: f64s<Self>, b: f64s<Self>) -> f64s<Self>;
        /// Given two zeros or a NaN, they give `b`.
        #[cfg(target_arch = "x86_64")]
        fn greater_f32(self, a: f32s<Self>, b: f32s<Self>) -> f32s<Self>;
        #[cfg(target_arch = "x86_64")]
        fn greater_f64(self, a: f64s<Self>, b: f64s<Self>) -> f64s<Self>;
        /// Interleaves elements of 1, 2, 4 or 8 bytes within each half of two vectors: the low ones, and then the high.
        fn zip_halves(self, bytes: usize, a: u8x32<Self>, b: u8x32<Self>) -> [u8x32<Self>; 2];
        /// Gives the even and the odd elements of two vectors. Those of 4 or 8 bytes stay within their 16 bytes.
        #[cfg(target_arch = "x86_64")]
        fn unzip_by(self, bytes: usize, a: f64s<Self>, b: f64s<Self>) -> [f64s<Self>; 2];
        /// The reverse of [`unzip_by`](Self::unzip_by).
        #[cfg(target_arch = "x86_64")]
        fn zip_by(self, bytes: usize, a: f64s<Self>, b: f64s<Self>) -> [f64s<Self>; 2];
        #[cfg(target_arch = "x86_64")]
        fn widen_f16(self, halves: u16x16<Self>) -> f32s<Self>;
        #[cfg(target_arch = "x86_64")]
        fn narrow_f16(self, value: f32s<Self>) -> u16x16<Self>;
        #[cfg(target_arch = "x86_64")]
        fn widen_u16(self, halves: u16x16<Self>) -> u32x16<Self>;
        /// Each value must fit.
        #[cfg(target_arch = "x86_64")]
        fn narrow_u16(self, value: u32x16<Self>) -> u16x16<Self>;
    }

    macro_rules! token {
        ($arch:literal $module:ident $level:ident, $({ $($more:item)* })? |$token:ident| $($name:ident($($argument:ident: $ty:ident),*) -> $result:ident = $body:expr;)*) => {
            #[cfg(target_arch = $arch)]
            #[inlined]
            #[allow(unused_unsafe, reason = "NEON is always enabled")]
            impl Token for fearless_simd::$level {
                fn get() -> Self {
                    // SAFETY: users cannot name the machines, and kernels are registered under their level's name,
                    // which the backend offers only if it has detected the level.
                    unsafe { Self::assume_supported() }
                }

                fn zip_halves(self, bytes: usize, a: u8x32<Self>, b: u8x32<Self>) -> [u8x32<Self>; 2] {
                    zip_halves(self, bytes, a, b)
                }

                $($($more)*)?

                $(fn $name(self, $($argument: $ty<Self>),*) -> $result<Self> {
                    use std::arch::$module::*;
                    let $token = self;
                    // SAFETY: the token proves that the level is supported, and the instructions touch no memory.
                    unsafe { $body }
                })*
            }
        };
    }

    #[cfg(target_arch = "aarch64")]
    #[inlined]
    fn zip_halves<S: Simd>(_: S, bytes: usize, a: u8x32<S>, b: u8x32<S>) -> [u8x32<S>; 2] {
        use fearless_simd::{u8x16, u16x8, u32x4, u64x2};
        fn zip<S: Simd, V: SimdBase<S, ByteVector = u8x16<S>>>(a: u8x32<S>, b: u8x32<S>) -> [u8x32<S>; 2] {
            let ((a0, a1), (b0, b1)) = (a.split(), b.split());
            let zip = |a, b| V::from_bytes(a).interleave(V::from_bytes(b));
            let (first, second) = (zip(a0, b0), zip(a1, b1));
            [first.0.to_bytes().combine(second.0.to_bytes()), first.1.to_bytes().combine(second.1.to_bytes())]
        }
        match bytes {
            1 => zip::<S, u8x16<S>>(a, b),
            2 => zip::<S, u16x8<S>>(a, b),
            4 => zip::<S, u32x4<S>>(a, b),
            _ => zip::<S, u64x2<S>>(a, b),
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[inlined]
    fn zip_halves<S: Token>(token: S, bytes: usize, a: u8x32<S>, b: u8x32<S>) -> [u8x32<S>; 2] {
        use std::arch::x86_64::*;
        let (a, b) = (a.into(), b.into());
        // SAFETY: both levels have AVX2, and the instructions touch no memory.
        let [low, high] = unsafe {
            match bytes {
                1 => [_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)],
                2 => [_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)],
                4 => [_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)],
                _ => [_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)],
            }
        };
        [low.simd_into(token), high.simd_into(token)]
    }

    token! { "aarch64" aarch64 Neon, |token|
        lesser_f32(a: f32s, b: f32s) -> f32s = vminq_f32(a.into(), b.into()).simd_into(token);
        lesser_f64(a: f64s, b: f64s) -> f64s = vminq_f64(a.into(), b.into()).simd_into(token);
    }

    token! { "x86_64" x86_64 Avx512,
        {
            fn unzip_by(self, bytes: usize, a: f64s<Self>, b: f64s<Self>) -> [f64s<Self>; 2] {
                use std::arch::x86_64::*;
                let (a, b) = (a.into(), b.into());
                // SAFETY: the token proves that the level is supported, and the instructions touch no memory.
                let [evens, odds] = unsafe {
                    let (x, y) = (_mm512_castpd_ps(a), _mm512_castpd_ps(b));
                    match bytes {
                        4 => [_mm512_castps_pd(_mm512_shuffle_ps::<0x88>(x, y)), _mm512_castps_pd(_mm512_shuffle_ps::<0xdd>(x, y))],
                        8 => [_mm512_unpacklo_pd(a, b), _mm512_unpackhi_pd(a, b)],
                        _ => [_mm512_shuffle_f64x2::<0x88>(a, b), _mm512_shuffle_f64x2::<0xdd>(a, b)],
                    }
                };
                [evens.simd_into(self), odds.simd_into(self)]
            }

            fn zip_by(self, bytes: usize, a: f64s<Self>, b: f64s<Self>) -> [f64s<Self>; 2] {
                use std::arch::x86_64::*;
                let (a, b) = (a.into(), b.into());
                // SAFETY: as in `unzip_by`.
                let [low, high] = unsafe {
                    let (x, y) = (_mm512_castpd_ps(a), _mm512_castpd_ps(b));
                    let from = |n| _mm512_permutex2var_pd(a, _mm512_setr_epi64(n, n + 1, n + 8, n + 9, n + 2, n + 3, n + 10, n + 11), b);
                    match bytes {
                        4 => [_mm512_castps_pd(_mm512_unpacklo_ps(x, y)), _mm512_castps_pd(_mm512_unpackhi_ps(x, y))],
                        8 => [_mm512_unpacklo_pd(a, b), _mm512_unpackhi_pd(a, b)],
                        _ => [from(0), from(4)],
                    }
                };
                [low.simd_into(self), high.simd_into(self)]
            }
        }
        |token|
        lesser_f32(a: f32s, b: f32s) -> f32s = _mm512_min_ps(a.into(), b.into()).simd_into(token);
        lesser_f64(a: f64s, b: f64s) -> f64s = _mm512_min_pd(a.into(), b.into()).simd_into(token);
        greater_f32(a: f32s, b: f32s) -> f32s = _mm512_max_ps(a.into(), b.into()).simd_into(token);
        greater_f64(a: f64s, b: f64s) -> f64s = _mm512_max_pd(a.into(), b.into()).simd_into(token);
        widen_f16(x: u16x16) -> f32s = _mm512_cvtph_ps(x.into()).simd_into(token);
        narrow_f16(x: f32s) -> u16x16 = _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(x.into()).simd_into(token);
        widen_u16(x: u16x16) -> u32x16 = _mm512_cvtepu16_epi32(x.into()).simd_into(token);
        narrow_u16(x: u32x16) -> u16x16 = _mm512_cvtepi32_epi16(x.into()).simd_into(token);
    }

    /// Applies an instruction to both halves of its arguments, and joins the results.
    #[cfg(target_arch = "x86_64")]
    macro_rules! twice {
        ($token:ident, $half:ty, $instruction:expr, $($argument:ident),*) => {{
            $(let $argument = $argument.split();)*
            let low: $half = $instruction($($argument.0.into()),*).simd_into($token);
            low.combine(<$half>::simd_from($token, $instruction($($argument.1.into()),*)))
        }};
    }

    /// Shuffles the four registers of two vectors in pairs: each with its like in the other vector, or else with its own other half.
    #[cfg(target_arch = "x86_64")]
    #[inlined]
    fn in_pairs(
        token: fearless_simd::Avx2,
        [a, b]: [f64s<fearless_simd::Avx2>; 2],
        [takes_own, gives_own]: [bool; 2],
        shuffle: impl Fn(__m256d, __m256d) -> [__m256d; 2],
    ) -> [f64s<fearless_simd::Avx2>; 2] {
        let ((a0, a1), (b0, b1)) = (a.split(), b.split());
        let (a1, b0) = if takes_own { (b0, a1) } else { (a1, b0) };
        let ([a0, b0], [a1, b1]) = (shuffle(a0.into(), b0.into()), shuffle(a1.into(), b1.into()));
        let (a1, b0) = if gives_own { (b0, a1) } else { (a1, b0) };
        let join = |low, high| f64x4::simd_from(token, low).combine(f64x4::simd_from(token, high));
        [join(a0, a1), join(b0, b1)]
    }

    /// Hides from the compiler how a value came about. It would else add the halves of pairs by a horizontal addition, which
    /// repeats their shuffles and is slow.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    #[inline]
    fn hidden(mut value: __m256d) -> __m256d {
        // SAFETY: it has no instruction.
        unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) value, options(pure, nomem, nostack, preserves_flags)) };
        value
    }

    token! { "x86_64" x86_64 Avx2,
        {
            fn unzip_by(self, bytes: usize, a: f64s<Self>, b: f64s<Self>) -> [f64s<Self>; 2] {
                use std::arch::x86_64::*;
                // SAFETY: the token proves that the level is supported, and the instructions touch no memory.
                in_pairs(self, [a, b], [bytes == 16, false], |a, b| unsafe {
                    let (x, y) = (_mm256_castpd_ps(a), _mm256_castpd_ps(b));
                    match bytes {
                        4 => [hidden(_mm256_castps_pd(_mm256_shuffle_ps::<0x88>(x, y))), _mm256_castps_pd(_mm256_shuffle_ps::<0xdd>(x, y))],
                        8 => [hidden(_mm256_unpacklo_pd(a, b)), _mm256_unpackhi_pd(a, b)],
                        _ => [_mm256_permute2f128_pd::<0x20>(a, b), _mm256_permute2f128_pd::<0x31>(a, b)],
                    }
                })
            }

            fn zip_by(self, bytes: usize, a: f64s<Self>, b: f64s<Self>) -> [f64s<Self>; 2] {
                use std::arch::x86_64::*;
                // SAFETY: as in `unzip_by`.
                in_pairs(self, [a, b], [false, bytes == 16], |a, b| unsafe {
                    let (x, y) = (_mm256_castpd_ps(a), _mm256_castpd_ps(b));
                    match bytes {
                        4 => [_mm256_castps_pd(_mm256_unpacklo_ps(x, y)), _mm256_castps_pd(_mm256_unpackhi_ps(x, y))],
                        8 => [_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b)],
                        _ => [_mm256_permute2f128_pd::<0x20>(a, b), _mm256_permute2f128_pd::<0x31>(a, b)],
                    }
                })
            }
        }
        |token|
        lesser_f32(a: f32s, b: f32s) -> f32s = twice!(token, f32x8<Self>, _mm256_min_ps, a, b);
        lesser_f64(a: f64s, b: f64s) -> f64s = twice!(token, f64x4<Self>, _mm256_min_pd, a, b);
        greater_f32(a: f32s, b: f32s) -> f32s = twice!(token, f32x8<Self>, _mm256_max_ps, a, b);
        greater_f64(a: f64s, b: f64s) -> f64s = twice!(token, f64x4<Self>, _mm256_max_pd, a, b);
        widen_f16(x: u16x16) -> f32s = twice!(token, f32x8<Self>, _mm256_cvtph_ps, x);
        narrow_f16(x: f32s) -> u16x16 = twice!(token, fearless_simd::u16x8<Self>, _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>, x);
        widen_u16(x: u16x16) -> u32x16 = twice!(token, u32x8<Self>, _mm256_cvtepu16_epi32, x);
        // Packing works within each 128 bits, which leaves the middle quarters swapped.
        narrow_u16(x: u32x16) -> u16x16 =
            _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi32(x.split().0.into(), x.split().1.into())).simd_into(token);
    }
}
