//! The data movement that the compiler does not vectorise by itself: half precision and transposes.

use half::slice::HalfFloatSliceExt;
use polyop_core::__private::inlined;
use polyop_core::f16;

use super::{Grid, Size};
use crate::level::Scalar;

/// An instruction set. Each function's pointers must be valid for its count or size.
#[inlined]
#[allow(clippy::missing_safety_doc, reason = "stated once for the trait")]
pub trait Isa: 'static {
    /// Runs `body`, and all that is inlined into it, with the instructions enabled.
    fn enter(body: impl FnOnce());

    unsafe fn widen_f16(from: *const f16, to: *mut f32, count: usize) {
        // SAFETY: the trait's contract.
        unsafe { widen_f16(from, to, count) }
    }

    unsafe fn narrow_f16(from: *const f32, to: *mut f16, count: usize) {
        // SAFETY: the trait's contract.
        unsafe { narrow_f16(from, to, count) }
    }

    /// Copies from a grid with contiguous columns to one with contiguous rows, if it has a fast way.
    #[allow(private_interfaces, reason = "the trait cannot be named outside the crate")]
    unsafe fn transpose<const BYTES: usize>(_from: Grid, _to: Grid, _size: Size) -> bool {
        false
    }
}

unsafe fn widen_f16(from: *const f16, to: *mut f32, count: usize) {
    // SAFETY: both are valid for `count` elements, and the destination is initialised before it is a slice.
    unsafe {
        to.write_bytes(0, count);
        std::slice::from_raw_parts(from, count).convert_to_f32_slice(std::slice::from_raw_parts_mut(to, count));
    }
}

unsafe fn narrow_f16(from: *const f32, to: *mut f16, count: usize) {
    // SAFETY: as in `widen_f16`.
    unsafe {
        to.write_bytes(0, count);
        std::slice::from_raw_parts_mut(to, count).convert_from_f32_slice(std::slice::from_raw_parts(from, count));
    }
}

#[inlined]
impl Isa for Scalar {
    fn enter(body: impl FnOnce()) {
        body();
    }
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod vector {
    use fearless_simd::prelude::*;
    use fearless_simd::{u8x16, u16x8, u16x16, u32x4, u32x8, u64x2, u64x4};

    use super::{Grid, Isa, Size, inlined};
    use crate::lanes::Token;
    use crate::prefetch::{self, LINE};

    /// The hardware does not foresee columns this many bytes apart, so a transpose asks for one this many ahead.
    /// Chosen on the race's `add transposed` and `copy transposed`, at sides from 512 to 6000.
    const FAR_APART: usize = 16 * LINE;
    const COLUMNS_AHEAD: isize = 32;

    /// Transposes in squares of one vector a side, if one fits. The last square overlaps its neighbour.
    #[inlined]
    unsafe fn squares<S: Token, V: SimdBase<S>>(from: Grid, to: Grid, (width, height): Size) -> bool {
        let (side, size) = (V::LEN, size_of::<V::Element>() as isize);
        if width < side || height < side {
            return false;
        }
        let is_far_apart = (from.column * size).unsigned_abs() >= FAR_APART;
        for column in (0..width).step_by(side) {
            for row in (0..height).step_by(side) {
                let (column, row) = (column.min(width - side) as isize, row.min(height - side) as isize);
                let source = |index: isize| from.start.wrapping_offset(((column + index) * from.column + row) * size);
                if is_far_apart && (row * size) as usize % LINE < size_of::<V>() {
                    for index in 0..side as isize {
                        prefetch::line(source(COLUMNS_AHEAD + index));
                    }
                }
                let mut lines = [V::splat(S::get(), Default::default()); 16];
                for (index, line) in lines.iter_mut().enumerate().take(side) {
                    // SAFETY: the square lies inside the caller's grid, whose columns are contiguous.
                    *line = unsafe { source(index as isize).cast::<V>().read_unaligned() };
                }
                // Each round of interleaving moves one bit of the index from lines to lanes.
                for _ in 0..side.ilog2() {
                    let before = lines;
                    for index in 0..side / 2 {
                        (lines[2 * index], lines[2 * index + 1]) = before[index].interleave(before[index + side / 2]);
                    }
                }
                for (index, line) in lines.iter().enumerate().take(side) {
                    // SAFETY: the square lies inside the caller's grid, whose rows are contiguous.
                    unsafe {
                        to.start
                            .offset(((row + index as isize) * to.row + column) * size)
                            .cast::<V>()
                            .write_unaligned(*line)
                    };
                }
            }
        }
        true
    }

    macro_rules! isa {
        ($arch:literal $token:ident $(, $lanes:literal, $widen:ident, $narrow:ident)?) => {
            #[cfg(target_arch = $arch)]
            #[inlined]
            #[allow(private_interfaces, reason = "the trait cannot be named outside the crate")]
            impl Isa for fearless_simd::$token {
                fn enter(body: impl FnOnce()) {
                    Self::get().vectorize(body);
                }

                unsafe fn transpose<const BYTES: usize>(from: Grid, to: Grid, size: Size) -> bool {
                    type S = fearless_simd::$token;
                    // SAFETY: passed on to the caller.
                    unsafe {
                        match BYTES {
                            1 => squares::<S, u8x16<S>>(from, to, size),
                            2 => squares::<S, u16x16<S>>(from, to, size) || squares::<S, u16x8<S>>(from, to, size),
                            4 => {
                                squares::<S, <S as Simd>::u32s>(from, to, size)
                                    || squares::<S, u32x8<S>>(from, to, size)
                                    || squares::<S, u32x4<S>>(from, to, size)
                            }
                            8 => {
                                squares::<S, <S as Simd>::u64s>(from, to, size)
                                    || squares::<S, u64x4<S>>(from, to, size)
                                    || squares::<S, u64x2<S>>(from, to, size)
                            }
                            _ => false,
                        }
                    }
                }

                $(unsafe fn widen_f16(from: *const super::f16, to: *mut f32, count: usize) {
                    let whole = count / $lanes * $lanes;
                    // SAFETY: the level has the instruction, and the accesses stay below `count`.
                    unsafe {
                        for index in (0..whole).step_by($lanes) {
                            convert_vector(from.add(index), to.add(index), |x| std::arch::x86_64::$widen(x));
                        }
                        if whole < count {
                            super::widen_f16(from.add(whole), to.add(whole), count - whole);
                        }
                    }
                }

                unsafe fn narrow_f16(from: *const f32, to: *mut super::f16, count: usize) {
                    const NEAREST: i32 = std::arch::x86_64::_MM_FROUND_TO_NEAREST_INT;
                    let whole = count / $lanes * $lanes;
                    // SAFETY: as in `widen_f16`.
                    unsafe {
                        for index in (0..whole).step_by($lanes) {
                            convert_vector(from.add(index), to.add(index), |x| std::arch::x86_64::$narrow::<NEAREST>(x));
                        }
                        if whole < count {
                            super::narrow_f16(from.add(whole), to.add(whole), count - whole);
                        }
                    }
                })?
            }
        };
    }

    #[cfg(target_arch = "x86_64")]
    #[inlined]
    unsafe fn convert_vector<A, B, X, Y>(from: *const A, to: *mut B, convert: impl FnOnce(X) -> Y) {
        // SAFETY: the caller's pointers are valid for a vector each.
        unsafe { to.cast::<Y>().write_unaligned(convert(from.cast::<X>().read_unaligned())) }
    }

    isa!("x86_64" Avx512, 16, _mm512_cvtph_ps, _mm512_cvtps_ph);
    isa!("x86_64" Avx2, 8, _mm256_cvtph_ps, _mm256_cvtps_ph);
    isa!("aarch64" Neon);
}
