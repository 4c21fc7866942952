//! Row-wise ops and scans: users' ops of both kinds, their forms, bad input, and the built-ins at their limits.

use polyop::prelude::*;
use polyop::{ErrorKind, Result};

use crate::common::{devices, private_devices, tensor};

/// Each element's gain over its row's least, and whether the row has a negative one.
#[rowwise]
mod lift {
    fn map<T: Float>(x: T) -> T {
        x
    }
    fn combine<T: Float>(a: T, b: T) -> T {
        a.min(b)
    }
    fn finish<T: Float>(least: T, #[option(default = 0)] margin: T) -> (T, T::Mask) {
        (least - margin, least.lt(0))
    }
    fn apply<T: Float>(row: (T, T::Mask), x: T, weight: Option<T>) -> (T, T::Mask) {
        ((x - row.0) * weight.unwrap_or(T::from(1)), row.1)
    }
}

/// Each element over a total that depends on the order of combination, and that must not be 0 on the way.
#[rowwise]
mod share {
    fn map<T: Float>(x: T) -> T {
        x
    }
    fn combine<T: Float>(a: T, b: T) -> T {
        (a.eq(0) | b.eq(0)).fail_if(Fault::InvalidValue);
        a + b * 0.75
    }
    fn finish<T: Float>(total: T) -> T {
        total.eq(0).fail_if(Fault::InvalidValue);
        total
    }
    fn apply<T: Float>(total: T, x: T, weight: T) -> (T, T::Mask) {
        (x * weight / total, x.lt(weight))
    }
}

/// A running sum that fails when it passes a limit.
#[scan]
mod bounded_sum {
    fn map<T: Float>(x: T) -> T {
        x
    }
    fn combine<T: Float>(a: T, b: T, #[option(default = 100)] limit: T) -> T {
        (a + b).gt(limit).fail_if(Fault::InvalidValue);
        a + b
    }
    fn finish<T: Float>(total: T) -> T {
        total
    }
}

#[test]
fn a_row_wise_op_takes_broadcast_and_optional_operands_and_options_and_gives_several_results() -> Result<()> {
    for device in devices() {
        let x = tensor(&[1.0_f32, 3.0, -2.0, 4.0], &device).reshape([2, 2])?;
        let (gains, signs) = lift(&x, None, 1)?;
        assert_eq!(
            (gains.to_vec::<f32>()?, signs.to_vec::<bool>()?),
            (vec![0.0, 2.0, 0.0, 6.0], vec![false, false, true, true])
        );
        let (gains, _) = lift::with().margin(1).call(&x, tensor(&[10.0_f64, 100.0], &device), 0)?;
        assert_eq!(gains.to_vec::<f64>()?, [40.0, 100.0, 10.0, 200.0]);

        // One long row takes two passes, and here the operand of `apply` alone gives it its length.
        let weight = Tensor::full([300_000], 2, DType::BF16, &device)?;
        let (gains, signs) = lift::with().margin(3).call(tensor(&[-1.0_f32], &device), &weight, ..)?;
        assert!(gains.eq(6)?.all(..)?.item::<bool>()? && signs.all(..)?.item::<bool>()? && gains.shape() == [300_000]);
    }
    Ok(())
}

#[test]
fn the_forms_agree_and_a_result_keeps_its_inputs_order_in_memory() -> Result<()> {
    for device in devices() {
        let x = ops::randn([70, 300], DType::F32, &device, &mut Generator::new(2))?;
        let (turned, weight) = (x.transpose(0, 1)?, x.select(1, 0)?);
        let want = turned.layer_norm(&weight, 1, [70], 1e-5)?;
        let (mut own, mut out) = (turned.contiguous()?, Tensor::zeros([300, 70], DType::F64, &device)?);
        own.layer_norm_(&weight, 1, [70], 1e-5)?;
        ops::layer_norm_out(&turned, &weight, 1, [70], 1e-5, &mut out)?;
        assert!(own.eq(&want)?.all(..)?.item::<bool>()? && out.eq(&want)?.all(..)?.item::<bool>()?);
        assert_eq!([want.strides(), turned.softmax(0)?.strides(), turned.cumsum(1)?.strides()], [[1, 300]; 3]);
    }
    Ok(())
}

#[test]
fn only_the_states_of_real_elements_can_fail() -> Result<()> {
    for device in private_devices() {
        for shape in [[1, 37], [3, 37], [21, 5], [1, 5001], [512, 9001]] {
            let x = Tensor::ones(shape, DType::F32, &device)?;
            let scan = |limit: usize| {
                bounded_sum::with().limit(limit).call(&x, 1).and_then(|sums| sums.amax(..)?.item::<f32>())
            };
            assert_eq!(scan(shape[1])?, shape[1] as f32);
            assert_eq!(scan(shape[1] - 1).unwrap_err().kind(), ErrorKind::Fault(Fault::InvalidValue));
        }
    }
    Ok(())
}

#[test]
fn bad_input_names_its_values_and_writes_nothing() -> Result<()> {
    let mut x = Tensor::from_vec(vec![1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
    let (four, mut counts) = (Tensor::ones([4], DType::F32, &Device::cpu())?, x.cast(DType::I32)?);
    for (result, words) in [
        (x.softmax_(2), ["softmax", "dim 2"]),
        (x.log_softmax_([1, -1]), ["log_softmax", "twice"]),
        (x.cumsum_(-3), ["cumsum", "dim -3"]),
        (x.layer_norm_(None, None, [2], 1e-5), ["[2]", "[2, 3]"]),
        (x.layer_norm_(None, &four, [3], 1e-5), ["`bias` has shape [4]", "[3]"]),
        (x.rms_norm_(None, [0; 0], None), ["rms_norm", "[]"]),
        (x.rms_norm_(None, [3], f64::NAN), ["`eps`", "NaN"]),
        (counts.softmax_(0), ["softmax", "i32"]),
        (ops::cumsum_out(&four, 0, &mut x), ["[2, 3]", "[4]"]),
        (counts.logcumsumexp_(0), ["f32", "i32"]),
        (lift(&x, &four, 0).map(drop), ["[2, 3]", "[4]"]),
        (bounded_sum::with().exclusive(true).call_(&mut x, 0), ["exclusive", "`empty`"]),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
    assert_eq!(
        (x.to_vec::<f32>()?, counts.to_vec::<i32>()?),
        (vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], vec![1, 2, 3, 4, 5, 6])
    );
    Ok(())
}

#[test]
fn results_that_fit_survive_steps_that_would_not() -> Result<()> {
    for device in devices() {
        let of = |values: &[f32]| tensor(values, &device);
        assert_eq!(of(&[-1e9; 4]).softmax(0)?.to_vec::<f32>()?, [0.25; 4]);
        assert_eq!(of(&[f32::NEG_INFINITY, 5.0]).softmax(0)?.to_vec::<f32>()?, [0.0, 1.0]);
        assert!((of(&[0.0, -50.0]).log_softmax(0)?.to_vec::<f32>()?[0] / -(-50.0_f32).exp() - 1.0).abs() < 1e-6);
        for size in [2.0_f32.powi(127), 2.0_f32.powi(-140)] {
            assert_eq!(of(&[size, -size]).layer_norm(None, None, [2], 0.0)?.to_vec::<f32>()?, [1.0, -1.0]);
            assert_eq!(of(&[size, -size]).rms_norm(None, [2], 0.0)?.to_vec::<f32>()?, [1.0, -1.0]);
        }
        let (big, small) = (2.0_f32.powi(100), 2.0_f32.powi(-100));
        assert_eq!(of(&[big, big, small, small]).cumprod(0)?.to_vec::<f32>()?, [big, f32::INFINITY, big, 1.0]);
    }
    Ok(())
}

#[test]
fn a_long_running_sum_does_not_drift() -> Result<()> {
    for device in devices() {
        let sums = Tensor::full([3_000_000], 0.1, DType::F32, &device)?.cumsum(0)?.to_vec::<f32>()?;
        let error = |(count, sum): (u32, f32)| (f64::from(sum) / (f64::from(count) * f64::from(0.1_f32)) - 1.0).abs();
        assert!((1..).zip(sums).map(error).fold(0.0, f64::max) < 8.0 * f64::from(f32::EPSILON));
    }
    Ok(())
}

#[test]
fn short_rows_and_even_ones_give_the_cpus_bits_and_only_their_own_faults() -> Result<()> {
    let along = [2, 3, 4, 10, 16, 21, 32, 128, 192, 256, 768, 2048, 8192].map(|len| [1 + 40_000 / len, len, 1]);
    let (across, devices) = ([[5, 3, 7], [3, 5, 1031], [3, 21, 1031], [2, 5, 1024]], private_devices());
    for (shape, dtype) in along.into_iter().chain(across).flat_map(|shape| [(shape, DType::F32), (shape, DType::BF16)])
    {
        let draw = |shape: &[usize]| ops::rand(shape, dtype, &Device::cpu(), &mut Generator::new(3))?.add(1);
        let (x, weight) = (draw(&shape)?, draw(&[shape[1], 1])?);
        let run = |device: &Device| -> Result<_> {
            let (mut x, weight) = (x.to(device)?, weight.to(device)?);
            let (shares, marks) = share(&x, &weight, 1)?;
            x.softmax_(1)?;
            Ok((
                shares.cast(DType::F32)?.to_vec::<f32>()?,
                marks.to_vec::<bool>()?,
                x.cast(DType::F32)?.to_vec::<f32>()?,
            ))
        };
        let want = run(&Device::cpu())?;
        for device in &devices {
            assert!(run(device)? == want, "{shape:?} in {dtype} on {device}");
            let zeros = x.to(device)?.mul(0)?;
            let failed = share(&zeros, weight.to(device)?, 1).and_then(|(_, marks)| marks.to_vec::<bool>());
            assert_eq!(failed.unwrap_err().kind(), ErrorKind::Fault(Fault::InvalidValue));
        }
    }
    Ok(())
}

#[test]
fn short_rows_with_runs_and_single_elements_keep_their_own_sums() -> Result<()> {
    for (device, len) in devices().iter().flat_map(|device| [17, 49, 77, 100, 197].map(|len| (device, len))) {
        let values: Vec<_> = (0..301 * len).map(|i| (i * i % 1009) as f32).collect();
        let sums = tensor(&values, device).reshape([301, len])?.sum(1)?.to_vec::<f32>()?;
        assert!(sums.into_iter().eq(values.chunks(len).map(|row| row.iter().sum::<f32>())), "{len} on {device}");
    }
    Ok(())
}
