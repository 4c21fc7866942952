//! The machines that run formulas on the CPU. A machine implements the primitives for one width of lanes at one SIMD level.

pub(crate) mod context;
pub(crate) mod isa;
mod scalar;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod vector;

use std::mem::MaybeUninit;

use half::slice::HalfFloatSliceExt;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use isa::Token;
use polyop_core::__private::Machine;
use polyop_core::{DType, f16};
pub use scalar::{Scalar32, Scalar64};
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use vector::{Vector32, Vector64};

/// A multiple of every machine's lanes.
pub(crate) const MAX_LANES: usize = 16;

/// A machine whose values come from and go to memory. Its floats and integers lie there as they do in registers.
pub trait Memory: Machine {
    /// Elements in each value.
    const LANES: usize;
    /// Whether it has [`widen`](Self::widen) and [`narrow`](Self::narrow).
    const HALVES: bool = false;
    /// The bits of an `f16` or `bf16` for each lane.
    type Halves: Copy;

    /// Runs `body`, and all that is inlined into it, with the machine's instructions enabled.
    fn enter<R>(body: impl FnOnce() -> R) -> R;
    /// Converts from `f16` or `bf16`.
    fn widen(_halves: Self::Halves, _dtype: DType) -> Self::Float {
        unreachable!("the machine has no halves")
    }
    /// Rounds to `f16` or `bf16`.
    fn narrow(_value: Self::Float, _dtype: DType) -> Self::Halves {
        unreachable!("the machine has no halves")
    }
    /// Converts an array from `f16`.
    fn from_f16(halves: [f16; MAX_LANES]) -> [f32; MAX_LANES] {
        let mut floats = [0.0; _];
        halves.convert_to_f32_slice(&mut floats);
        floats
    }
    /// Rounds an array to `f16`.
    fn to_f16(floats: [f32; MAX_LANES]) -> [f16; MAX_LANES] {
        let mut halves = [f16::ZERO; _];
        halves.convert_from_f32_slice(&floats);
        halves
    }
    /// The mask that is set where `byte` of a lane's number is not 0.
    fn mask_from_bytes(byte: impl Fn(usize) -> u8) -> Self::Mask;
    /// Passes each lane's number, and 0 or 1, to `set`.
    fn mask_to_bytes(mask: Self::Mask, set: impl Fn(usize, u8));
    /// A bit for each lane that is set.
    fn bitmask(mask: Self::Mask) -> u64;
    /// The signed integer in each lane, and then zeros.
    fn to_lanes(value: Self::Int) -> [i64; MAX_LANES];
    /// The integers with the low bits of `lane` of each lane's number.
    fn from_lanes(lane: impl Fn(usize) -> u64) -> Self::Int;
    /// Turns complex numbers as they lie in memory into their real parts and their imaginary parts.
    fn deinterleave(pairs: [Self::Float; 2]) -> [Self::Float; 2];
    /// The reverse of [`deinterleave`](Self::deinterleave).
    fn interleave(parts: [Self::Float; 2]) -> [Self::Float; 2];
    /// Pairs neighbouring lanes of two values, and gives the first and the second of each pair. If the pairs' totals are
    /// paired again at each `level` from 0 on, then the last level has the total of each original value in its own lane.
    #[inline(always)]
    fn unzip(_level: usize, values: [Self::Float; 2]) -> [Self::Float; 2] {
        Self::deinterleave(values)
    }
    /// The reverse of [`unzip`](Self::unzip).
    #[inline(always)]
    fn zip(_level: usize, values: [Self::Float; 2]) -> [Self::Float; 2] {
        Self::interleave(values)
    }
    /// Swaps lines and lanes in the square of the first values.
    #[inline(always)]
    fn turn(lines: &mut [Self::Float; MAX_LANES]) {
        // Four lines at a time go through two levels, since no more fit in the registers of AVX2.
        let levels = Self::LANES.ilog2() as usize;
        let low = levels.min(2);
        for first in 0..Self::LANES >> low {
            unzip_lines::<Self>(lines, first << low, 0, low);
        }
        for first in 0..1 << low {
            unzip_lines::<Self>(lines, first, low, levels);
        }
    }
}

/// Takes the lines that meet the `first` through some levels of [`Memory::unzip`].
#[inline(always)]
fn unzip_lines<M: Memory>(lines: &mut [M::Float; MAX_LANES], first: usize, from: usize, to: usize) {
    for level in from..to {
        for pair in 0..1 << (to - from - 1) {
            let (a, gap) = (first + ((pair + (pair >> (level - from) << (level - from))) << from), 1 << level);
            [lines[a], lines[a + gap]] = M::unzip(level, [lines[a], lines[a + gap]]);
        }
    }
}

/// Tells the compiler that the branch which calls it is seldom taken.
#[cold]
#[inline]
pub(crate) fn seldom() {}

/// Aligns the stack frame of its caller to a cache line. Else the compiler may spill vectors across two lines, and how
/// slow that is depends on where a thread's stack happens to stand.
#[inline(always)]
pub(crate) fn align_stack() {
    #[repr(align(64))]
    struct Line(#[expect(dead_code, reason = "it only takes room")] MaybeUninit<u8>);
    let line = Line(MaybeUninit::uninit());
    std::hint::black_box(&line);
}
