//! Each level's own instruction for the lesser of two floats, since `fearless_simd` leaves its NaN and zeros open.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use fearless_simd::prelude::*;
use polyop_core::__private::inlined;

use super::vector::{f32s, f64s};

/// Given two zeros or a NaN, x86 gives `b`, and NEON puts -0 before +0 and NaN before all.
///
/// The level must have been detected.
#[allow(clippy::missing_safety_doc, reason = "stated once for the trait")]
pub trait Minimum: Simd {
    unsafe fn lesser_f32(a: f32s<Self>, b: f32s<Self>) -> f32s<Self>;
    unsafe fn lesser_f64(a: f64s<Self>, b: f64s<Self>) -> f64s<Self>;
}

macro_rules! minimum {
    ($arch:literal $level:ident, $apply:ident, $single:ident, $double:ident) => {
        #[cfg(target_arch = $arch)]
        #[inlined]
        impl Minimum for fearless_simd::$level {
            unsafe fn lesser_f32(a: f32s<Self>, b: f32s<Self>) -> f32s<Self> {
                // SAFETY: the trait's contract.
                unsafe { $apply!($single, a, b) }
            }
            unsafe fn lesser_f64(a: f64s<Self>, b: f64s<Self>) -> f64s<Self> {
                // SAFETY: the trait's contract.
                unsafe { $apply!($double, a, b) }
            }
        }
    };
}

macro_rules! one_register {
    ($instruction:ident, $a:expr, $b:expr) => {
        $instruction($a.into(), $b.into()).simd_into($a.simd)
    };
}

#[cfg(target_arch = "x86_64")]
macro_rules! two_registers {
    ($instruction:ident, $a:expr, $b:expr) => {{
        let ((mut a0, mut a1), (b0, b1)) = ($a.split(), $b.split());
        (a0, a1) = (one_register!($instruction, a0, b0), one_register!($instruction, a1, b1));
        a0.combine(a1)
    }};
}

minimum!("x86_64" Avx512, one_register, _mm512_min_ps, _mm512_min_pd);
minimum!("x86_64" Avx2, two_registers, _mm256_min_ps, _mm256_min_pd);
minimum!("aarch64" Neon, one_register, vminq_f32, vminq_f64);
