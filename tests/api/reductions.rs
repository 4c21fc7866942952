//! Reductions: right on every path, without drift, and the same at any thread count.

use polyop::Result;
use polyop::prelude::*;

use crate::common::{devices, tensor};

/// Shapes and dims that reach each way of cutting a reduction, with lengths that fit no vector or block.
const CASES: [(&[usize], &[isize]); 13] = [
    (&[300_007], &[0]),
    (&[3, 70_001], &[1]),
    (&[70_001, 3], &[0]),
    (&[1031, 517], &[0]),
    (&[1031, 517], &[1]),
    (&[20_011, 3], &[1]),
    (&[5003, 8], &[1]),
    (&[701, 47], &[1]),
    (&[9, 37, 1001], &[0, 2]),
    (&[300, 20, 7], &[0, 2]),
    (&[11, 130, 19], &[1]),
    (&[5, 7, 40, 3], &[0, 1, 3]),
    (&[4, 5], &[]),
];

/// The elements of each result, in row-major order.
fn slices(x: &TensorView<'_>, dims: &[isize]) -> Result<Vec<Vec<f64>>> {
    let order: Vec<_> = (0..x.rank() as isize).filter(|dim| !dims.contains(dim)).chain(dims.iter().copied()).collect();
    let count = dims.iter().map(|&dim| x.shape()[dim as usize]).product();
    Ok(x.permute(order)?.cast(DType::F64)?.to_vec()?.chunks(count).map(<[f64]>::to_vec).collect())
}

#[track_caller]
fn check(result: Tensor, slices: &[Vec<f64>], ulps: f64, reference: impl Fn(&[f64]) -> f64) -> Result<()> {
    for (got, slice) in result.cast(DType::F64)?.to_vec::<f64>()?.into_iter().zip(slices) {
        let want = reference(slice);
        assert!(
            (got - want).abs() <= ulps * want.abs() * f64::from(f32::EPSILON) / 2.0,
            "{got} for {want} from {} elements",
            slice.len()
        );
    }
    Ok(())
}

fn variance(x: &[f64]) -> f64 {
    let mean = x.iter().sum::<f64>() / x.len() as f64;
    x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / x.len() as f64
}

#[test]
fn every_path_agrees_with_a_loop_in_f64() -> Result<()> {
    for device in devices() {
        for (shape, dims) in CASES {
            let mut owner = Tensor::zeros(shape, DType::F32, &device)?;
            owner.uniform_(1000.0, 1001.0, &mut Generator::new(3))?;
            for x in [owner.view(), owner.flip([0])?.slice(-1, 1.., 1)?] {
                let slices = slices(&x, dims)?;
                check(x.sum(dims)?, &slices, 16.0, |x| x.iter().sum())?;
                check(x.norm(2, dims)?, &slices, 16.0, |x| x.iter().map(|x| x * x).sum::<f64>().sqrt())?;
                check(ops::var::with().correction(0).call(&x, dims)?, &slices, 16.0, variance)?;
                check(x.argmax(dims)?, &slices, 0.0, |x| {
                    (0..x.len()).fold(0, |best, i| if x[i] > x[best] { i } else { best }) as f64
                })?;
                check(x.cast(DType::I16)?.sum(dims)?, &slices, 0.0, |x| x.iter().map(|x| x.trunc()).sum())?;
            }
        }
    }
    Ok(())
}

#[test]
fn the_bits_are_the_same_at_any_thread_count() -> Result<()> {
    for (shape, dims) in CASES {
        let x = ops::randn(shape, DType::F32, &Device::cpu(), &mut Generator::new(4))?;
        let run = |threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let random = ops::randn(shape, DType::F32, &Device::cpu(), &mut Generator::new(4))?;
                let results = [x.sum(dims)?, x.var(dims)?, x.norm(3, dims)?, x.logsumexp(dims)?, x.sin()?, random];
                results
                    .iter()
                    .map(|y| Ok(Vec::from_iter(y.to_vec::<f32>()?.into_iter().map(f32::to_bits))))
                    .collect::<Result<Vec<_>>>()
            })
        };
        let alone = run(1)?;
        for threads in [2, 3, 16] {
            assert!(run(threads)? == alone, "{shape:?} over {dims:?} on {threads} threads");
        }
    }
    Ok(())
}

#[test]
fn the_bits_do_not_depend_on_alignment() -> Result<()> {
    for device in devices() {
        let x = ops::randn([100_000], DType::F32, &device, &mut Generator::new(5))?;
        let shifted = ops::cat(&[&tensor(&[0.0_f32], &device), &x], 0)?;
        assert_eq!(x.sum(..)?.item::<f32>()?, shifted.slice(0, 1.., 1)?.sum(..)?.item::<f32>()?);
    }
    Ok(())
}

#[test]
fn long_sums_do_not_drift_on_any_axis() -> Result<()> {
    for device in devices() {
        assert_eq!(Tensor::ones([1 << 25, 2], DType::F32, &device)?.mean(0)?.to_vec::<f32>()?, [1.0, 1.0]);
        assert_eq!(Tensor::ones([1 << 28], DType::F32, &device)?.norm(2, ..)?.item::<f32>()?, 16384.0);
        let tenths = Tensor::full([1_000_003, 17], 0.1, DType::F32, &device)?;
        check(tenths.sum(0)?, &vec![vec![]; 17], 16.0, |_| f64::from(0.1_f32) * 1_000_003.0)?;
    }
    Ok(())
}

#[test]
fn extreme_values_anywhere_in_a_long_row_are_in_range() -> Result<()> {
    for device in devices() {
        for scale in [1e-44, 1e-30, 1e-18, 1e12, 1e25, 3e35] {
            let values: Vec<f32> = (0..5001)
                .map(|i| (scale * f64::from(i % 7 - 2) * if i == 4000 { 100.0 } else { 1.0 }) as f32)
                .collect();
            let x = tensor(&values, &device);
            // A subnormal result has fewer bits.
            let (slices, ulps) = (slices(&x.view(), &[0])?, if scale < 1e-38 { 2e6 } else { 16.0 });
            check(x.norm(2, ..)?, &slices, ulps, |x| x.iter().map(|x| x * x).sum::<f64>().sqrt())?;
            check(x.norm(3, ..)?, &slices, ulps, |x| x.iter().map(|x| x.abs().powi(3)).sum::<f64>().cbrt())?;
            check(ops::std_dev::with().correction(0).call(&x, ..)?, &slices, ulps, |x| variance(x).sqrt())?;
            check(x.mean(..)?, &slices, ulps, |x| x.iter().sum::<f64>() / 5001.0)?;
        }
        let huge = Tensor::full([1, 4], 3e38, DType::F32, &device)?;
        assert_eq!(huge.renorm(2, 0, 1)?.to_vec::<f32>()?, [0.5; 4]);
        assert_eq!(huge.expand([999, 4])?.var(..)?.item::<f32>()?, 0.0);
    }
    Ok(())
}

/// The weighted mean, and the greatest weight.
#[reduction]
mod weighted {
    fn map<T: Float>(x: T, weight: T) -> (T, T, T) {
        (x * weight, weight, weight)
    }
    fn combine<T: Float>(a: (T, T, T), b: (T, T, T)) -> (T, T, T) {
        (a.0 + b.0, a.1 + b.1, a.2.max(b.2))
    }
    fn finish<T: Float>(state: (T, T, T), #[option(default = 0)] prior: T) -> (T, T) {
        (state.0 / (state.1 + prior), state.2)
    }
}

#[test]
fn a_users_reduction_broadcasts_and_has_options_and_several_results() -> Result<()> {
    for device in devices() {
        let (x, weights) = (tensor(&[1.0_f32, 5.0, 2.0, 2.0], &device).reshape([2, 2])?, tensor(&[3, 1], &device));
        let (mean, heaviest) = weighted(&x, &weights, keepdim(1))?;
        assert_eq!(
            (mean.shape(), mean.to_vec::<f32>()?, heaviest.to_vec::<f32>()?),
            (&[2, 1][..], vec![2.0; 2], vec![3.0; 2])
        );
        let (mut wide, mut other) = (Tensor::zeros([], DType::F64, &device)?, Tensor::zeros([], DType::F16, &device)?);
        weighted::with().prior(1).call_out(&x, 1, .., &mut wide, &mut other)?;
        assert_eq!(wide.item::<f64>()?, 2.0);
        assert!(weighted(x.narrow(0, 0, 0)?, 1, 0).is_err());
    }
    Ok(())
}

/// The sum where `keep` holds, times `scale`.
#[reduction(unlisted)]
mod kept_sum {
    fn map<T: Float>(x: T, keep: T::Mask, scale: T) -> T {
        keep.select(x * scale, T::from(0))
    }
    fn combine<T: Float>(a: T, b: T) -> T {
        a + b
    }
    fn finish<T: Float>(total: T) -> T {
        total
    }
}

/// Nine times the sum, from a state of nine words.
#[reduction(unlisted)]
mod nine_sums {
    fn map<T: Float>(x: T) -> [T; 9] {
        [x; 9]
    }
    fn combine<T: Float>(a: [T; 9], b: [T; 9]) -> [T; 9] {
        std::array::from_fn(|word| a[word] + b[word])
    }
    fn finish<T: Float>(sums: [T; 9]) -> T {
        sums.into_iter().fold(T::from(0), |total, sum| total + sum)
    }
}

#[test]
fn long_rows_take_masks_broadcast_operands_and_large_states() -> Result<()> {
    for device in devices() {
        for (rows, len) in [(1, 70_003), (19, 256), (19, 4111), (33, 5000)] {
            let value = |index: usize| (index % 11) as f32;
            let x = Tensor::from_vec((0..rows * len).map(value).collect(), [rows, len])?.to(&device)?;
            let keep = Tensor::from_vec((0..len).map(|column| column % 3 == 0).collect(), [len])?.to(&device)?;
            let scale = Tensor::arange(0, rows, 1, DType::F32, &device)?.reshape([rows, 1])?;
            let sum = |row: usize, step| (row * len..(row + 1) * len).step_by(step).map(value).sum::<f32>();
            let kept = Vec::from_iter((0..rows).map(|row| row as f32 * sum(row, 3)));
            assert_eq!(kept_sum(&x, &keep, &scale, 1)?.to_vec::<f32>()?, kept);
            assert_eq!(kept_sum(&x, &keep, 1, 1)?.to_vec::<f32>()?, Vec::from_iter((0..rows).map(|row| sum(row, 3))));
            assert_eq!(nine_sums(&x, 1)?.to_vec::<f32>()?, Vec::from_iter((0..rows).map(|row| 9.0 * sum(row, 1))));
        }
    }
    Ok(())
}
