//! Converts `f16` and `bf16` in registers, so that a formula's loop can read and write them in place.

use std::arch::x86_64::*;
use std::mem::transmute;

use fearless_simd::prelude::*;
use fearless_simd::{Avx2, Avx512, f32x16, u32x16};
use polyop_core::__private::inlined;

/// Moves 16 elements of two bytes. A pointer must be valid for those, and the level must have been detected.
#[allow(clippy::missing_safety_doc, reason = "stated once for the trait")]
#[inlined]
pub trait Halves: Simd {
    unsafe fn load_f16(from: *const u8) -> f32x16<Self>;
    unsafe fn store_f16(to: *mut u8, value: f32x16<Self>);
    unsafe fn load_u16(from: *const u8) -> u32x16<Self>;
    /// Each value must fit.
    unsafe fn store_u16(to: *mut u8, value: u32x16<Self>);

    unsafe fn load_bf16(from: *const u8) -> f32x16<Self> {
        // SAFETY: the trait's contract.
        (unsafe { Self::load_u16(from) } << 16).bitcast()
    }

    /// Rounds as [`Element::cast`](polyop_core::Element::cast) does.
    unsafe fn store_bf16(to: *mut u8, value: f32x16<Self>) {
        let bits = value.to_bits();
        let rounded = value.simd_eq(value).select(bits + 0x7fff + ((bits >> 16) & 1), bits | 0x0040_0000);
        // SAFETY: the trait's contract.
        unsafe { Self::store_u16(to, rounded >> 16) }
    }
}

#[inlined]
#[allow(clippy::undocumented_unsafe_blocks, reason = "the trait's contract, and vectors are plain numbers")]
impl Halves for Avx512 {
    unsafe fn load_f16(from: *const u8) -> f32x16<Self> {
        unsafe { transmute(_mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))) }
    }
    unsafe fn store_f16(to: *mut u8, value: f32x16<Self>) {
        unsafe { _mm256_storeu_si256(to.cast(), _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(value.into())) }
    }
    unsafe fn load_u16(from: *const u8) -> u32x16<Self> {
        unsafe { transmute(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()))) }
    }
    unsafe fn store_u16(to: *mut u8, value: u32x16<Self>) {
        unsafe { _mm256_storeu_si256(to.cast(), _mm512_cvtepi32_epi16(value.into())) }
    }
}

#[inlined]
#[allow(clippy::undocumented_unsafe_blocks, reason = "the trait's contract, and vectors are plain numbers")]
impl Halves for Avx2 {
    unsafe fn load_f16(from: *const u8) -> f32x16<Self> {
        unsafe {
            let [low, high] = from.cast::<[__m128i; 2]>().read_unaligned();
            transmute([_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)])
        }
    }
    unsafe fn store_f16(to: *mut u8, value: f32x16<Self>) {
        let (low, high) = value.split();
        unsafe {
            _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(low.into()));
            _mm_storeu_si128(to.add(16).cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(high.into()));
        }
    }
    unsafe fn load_u16(from: *const u8) -> u32x16<Self> {
        unsafe {
            let [low, high] = from.cast::<[__m128i; 2]>().read_unaligned();
            transmute([_mm256_cvtepu16_epi32(low), _mm256_cvtepu16_epi32(high)])
        }
    }
    unsafe fn store_u16(to: *mut u8, value: u32x16<Self>) {
        let (low, high) = value.split();
        // Packing works within each 128 bits, which leaves the middle quarters swapped.
        unsafe {
            let packed = _mm256_packus_epi32(low.into(), high.into());
            _mm256_storeu_si256(to.cast(), _mm256_permute4x64_epi64::<0b11_01_10_00>(packed));
        }
    }
}
