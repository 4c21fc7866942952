//! The machines that run formulas on the CPU.

pub(crate) mod context;
#[cfg(target_arch = "x86_64")]
mod halves;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod minimum;
mod scalar;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod vector;

use polyop_core::__private::Machine;
use polyop_core::DType;
pub use scalar::{Scalar32, Scalar64};
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use vector::{Token, Vector32, Vector64};

/// A machine whose values come from and go to memory.
///
/// Every function reads or writes `LANES` elements at its pointer, which must be valid for that.
#[allow(clippy::missing_safety_doc, reason = "stated once for the trait")]
pub trait Memory: Machine {
    /// Elements in each value.
    const LANES: usize;
    /// Whether it has [`load_half`](Self::load_half) and [`store_half`](Self::store_half).
    const HALVES: bool = false;

    /// Runs `body`, and all that is inlined into it, with the machine's instructions enabled.
    fn enter<R>(body: impl FnOnce() -> R) -> R;
    /// Reads integers, or the bits of floats.
    unsafe fn load(from: *const u8) -> Self::Int;
    /// Writes integers, or the bits of floats.
    unsafe fn store(to: *mut u8, value: Self::Int);
    /// Reads `f16` or `bf16`.
    unsafe fn load_half(_from: *const u8, _dtype: DType) -> Self::Float {
        unreachable!("the machine has no halves")
    }
    /// Writes `f16` or `bf16`.
    unsafe fn store_half(_to: *mut u8, _dtype: DType, _value: Self::Float) {
        unreachable!("the machine has no halves")
    }
    /// Reads one byte a lane.
    unsafe fn load_mask(from: *const u8) -> Self::Mask;
    /// Writes one byte a lane.
    unsafe fn store_mask(to: *mut u8, value: Self::Mask);
    /// Reads pairs of floats.
    unsafe fn load_pairs(from: *const u8) -> [Self::Float; 2];
    /// Writes pairs of floats.
    unsafe fn store_pairs(to: *mut u8, value: [Self::Float; 2]);
}
