//! Runs a formula over slices.

use std::fmt::LowerExp;

use polyop_core::__private::{FloatLanes, Machine, inlined};
use polyop_cpu::lanes::{Memory, Scalar32, Scalar64};

/// A function from `I` floats to `O` floats.
pub trait Formula<const I: usize, const O: usize> {
    fn apply<M: Machine>(inputs: [FloatLanes<M>; I]) -> [FloatLanes<M>; O];
}

/// Declares a type that implements [`Formula`].
macro_rules! formula {
    ($name:ident, $inputs:literal -> $outputs:literal, |$arguments:pat_param| $body:expr) => {
        struct $name;

        #[polyop_core::__private::inlined]
        impl $crate::machines::Formula<$inputs, $outputs> for $name {
            fn apply<M: polyop_core::__private::Machine>(
                $arguments: [polyop_core::__private::FloatLanes<M>; $inputs],
            ) -> [polyop_core::__private::FloatLanes<M>; $outputs] {
                $body
            }
        }
    };
}
pub(crate) use formula;

/// `f32` or `f64`.
pub trait Real: Copy + Default + LowerExp + Into<f64> {
    const PRECISION: i32;
    const MAX_EXPONENT: i32;
    type Scalar: Memory;

    fn nearest(value: f64) -> Self;
    /// The float with the low bits of `bits`.
    fn with_bits(bits: u64) -> Self;
    /// Runs the formula on the widest vectors that the processor has.
    fn run_vector<F: Formula<I, O>, const I: usize, const O: usize>(inputs: &[Vec<Self>; I]) -> [Vec<Self>; O];
}

macro_rules! real {
    ($float:ident, $scalar:ident, $vector:ident) => {
        impl Real for $float {
            const PRECISION: i32 = $float::MANTISSA_DIGITS as i32;
            const MAX_EXPONENT: i32 = $float::MAX_EXP - 1;
            type Scalar = $scalar;

            fn nearest(value: f64) -> Self {
                value as _
            }

            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            fn run_vector<F: Formula<I, O>, const I: usize, const O: usize>(inputs: &[Vec<Self>; I]) -> [Vec<Self>; O] {
                #[cfg(target_arch = "x86_64")]
                if fearless_simd::Level::new().as_avx512().is_some() {
                    return run::<polyop_cpu::lanes::$vector<fearless_simd::Avx512>, Self, F, I, O>(inputs);
                } else if fearless_simd::Level::new().as_avx2().is_some() {
                    return run::<polyop_cpu::lanes::$vector<fearless_simd::Avx2>, Self, F, I, O>(inputs);
                }
                #[cfg(target_arch = "aarch64")]
                if fearless_simd::Level::new().as_neon().is_some() {
                    return run::<polyop_cpu::lanes::$vector<fearless_simd::Neon>, Self, F, I, O>(inputs);
                }
                run::<$scalar, Self, F, I, O>(inputs)
            }
        }
    };
}

real!(f32, Scalar32, Vector32);
real!(f64, Scalar64, Vector64);

/// The most lanes that a machine has. Inputs are a multiple of this long.
pub const MOST_LANES: usize = 16;

#[inlined]
fn run<M: Memory, R: Real, F: Formula<I, O>, const I: usize, const O: usize>(inputs: &[Vec<R>; I]) -> [Vec<R>; O] {
    let len = inputs[0].len();
    assert!(size_of::<R>() * 8 == M::BITS as usize && len.is_multiple_of(M::LANES));
    let mut outputs = [(); O].map(|()| vec![R::default(); len]);
    M::enter(|| {
        for start in (0..len).step_by(M::LANES) {
            let lanes = start..start + M::LANES;
            let mut arguments = [FloatLanes::<M>::from(0.0); I];
            for (argument, input) in arguments.iter_mut().zip(inputs) {
                // SAFETY: the slice holds one element of the machine's width for each lane.
                argument.0 = unsafe { input[lanes.clone()].as_ptr().cast::<M::Float>().read_unaligned() };
            }
            for (result, output) in F::apply(arguments).iter().zip(&mut outputs) {
                // SAFETY: as above.
                unsafe { output[lanes.clone()].as_mut_ptr().cast::<M::Float>().write_unaligned(result.0) }
            }
        }
    });
    outputs
}

/// Whether the bits agree, apart from a NaN's sign and payload.
pub fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// The arguments and results for each row. Vectors must agree with scalars, which get NaNs of the other sign.
pub fn evaluate<R: Real, F: Formula<I, O>, const I: usize, const O: usize>(
    rows: &[[f64; I]],
) -> Vec<([f64; I], [f64; O])> {
    let padded = || rows.iter().cycle().take(rows.len().next_multiple_of(MOST_LANES));
    let columns = |nan: f64| -> [Vec<R>; I] {
        std::array::from_fn(|i| padded().map(|row| R::nearest(if row[i].is_nan() { nan } else { row[i] })).collect())
    };
    let inputs = columns(f64::NAN);
    let vector = R::run_vector::<F, I, O>(&inputs);
    let scalar = run::<R::Scalar, R, F, I, O>(&columns(f64::from_bits(u64::MAX)));
    (0..rows.len())
        .map(|row| {
            let arguments = inputs.each_ref().map(|column| column[row].into());
            let [a, b] = [&vector, &scalar].map(|outputs| outputs.each_ref().map(|column| column[row].into()));
            assert!((0..O).all(|i| same(a[i], b[i])), "at {arguments:?} vectors give {a:?} and scalars {b:?}");
            (arguments, a)
        })
        .collect()
}
