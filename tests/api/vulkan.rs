//! What only a Vulkan device meets: instructions that flush subnormals, and missing features.

use polyop::prelude::*;
use polyop::{ErrorKind, Result};

use crate::common::{devices, in_own_process, private_devices, tensor, vulkan};

/// Runs `test` on a Vulkan device with these words in `POLYOP_VULKAN`.
fn weakened(words: &str, test: impl FnOnce(&Device) -> Result<()>) {
    if vulkan().is_some() {
        in_own_process(&[("POLYOP_VULKAN", words)], || test(&"vulkan".parse().unwrap()).unwrap());
    }
}

#[track_caller]
fn assert_same_as_on_cpu(device: &Device, call: impl Fn(&Device) -> Result<Tensor>) {
    let [got, want] = [device, &Device::cpu()].map(|device| call(device).and_then(|x| x.to(&Device::cpu())).unwrap());
    let bits =
        |x: &Tensor| Vec::from_iter(x.cast(DType::F64).unwrap().to_vec::<f64>().unwrap().into_iter().map(f64::to_bits));
    assert!(got.dtype() == want.dtype() && bits(&got) == bits(&want), "{got} is not {want}");
}

/// How often `x` must double to reach 1. Flushed, a subnormal would fault, and would never get there.
#[pointwise]
fn doublings<T: Float>(x: T) -> T::Int {
    let start = x.mul_add(0.5, 0.0);
    start.eq(0).fail_if(Fault::InvalidValue);
    repeat((start, T::Int::from(-1)), |(x, _)| x.lt(1), |(x, count)| (x.mul_add(1.0, x), count + 1)).1
}

#[test]
fn a_subnormal_among_usual_numbers_leaves_no_false_fault_or_endless_loop() -> Result<()> {
    for device in private_devices() {
        let x = tensor(&[0.25_f32, 1e-40, 0.5, 1.0, f32::MIN_POSITIVE, 0.125, 2.0, 1.0, 3e-45], &device);
        assert_eq!(doublings(&x)?.to_vec::<i64>()?, [2, 133, 1, 0, 126, 3, -1, 0, 148], "on {device}");
    }
    Ok(())
}

#[pointwise]
fn nudged<T: Float>(x: T, steps: T::Int) -> T {
    (x + T::from_int(steps)) - x
}

#[pointwise(keeps_width)]
fn nudged_in_32_bits<T: Float>(x: T, steps: T::Int) -> T {
    nudged::formula(x, steps)
}

fn check_widths(device: &Device) -> Result<()> {
    let (x, steps) = (tensor(&[1e9_f32, 0.0], device), tensor(&[1_i64, (1 << 32) + 5], device));
    assert_eq!(nudged(&x, &steps)?.to_vec::<f32>()?, [1.0, 4_294_967_296.0]);
    assert_eq!(nudged_in_32_bits(&x, &steps)?.to_vec::<f32>()?, [0.0, 5.0]);
    Ok(())
}

#[test]
fn a_long_integer_widens_a_formula_unless_it_keeps_its_width() -> Result<()> {
    devices().iter().try_for_each(check_widths)
}

#[test]
fn without_f64_only_tensors_of_it_are_refused() {
    weakened("no-shaderFloat64", |device| {
        assert!(!device.supports(DType::F64) && !device.supports(DType::C128) && device.supports(DType::I64));
        let (double, single) = (tensor(&[1.5_f64], device), tensor(&[1.5_f32], device));
        for result in [double.neg(), double.sum(..), single.cast(DType::C128), Tensor::ones([1], DType::F64, device)] {
            let error = result.unwrap_err();
            assert!(
                error.kind() == ErrorKind::Unsupported && error.to_string().contains("vulkan:0 has no f64"),
                "{error}"
            );
        }
        assert_eq!(double.to_vec::<f64>()?, [1.5]);

        check_widths(device)?;
        for dtype in [DType::F32, DType::BF16, DType::I64] {
            assert_same_as_on_cpu(device, |device| Tensor::arange(-3, 1e6, 997, dtype, device));
            assert_same_as_on_cpu(device, |device| Tensor::linspace(-0.3, 1e7, 1001, dtype, device));
        }
        assert_same_as_on_cpu(device, |device| Tensor::arange(0.1, 50, 0.07, DType::F32, device));
        let long = |device: &Device| tensor(&[2_i64, 0, (1 << 24) + 1, -1], device);
        assert_same_as_on_cpu(device, |device| {
            tensor(&[1.0_f32, 2.0, 3.0], device).index_select(0, &long(device).narrow(0, 0, 2)?)
        });
        assert_same_as_on_cpu(device, |device| long(device).gt(tensor(&[16_777_216_f32], device).reshape([])?));
        assert_same_as_on_cpu(device, |device| long(device).lt(tensor(&[u64::MAX], device).reshape([])?));
        assert_same_as_on_cpu(device, |device| long(device).cast(DType::F32)?.argmax(..));
        Ok(())
    });
}

#[test]
fn with_the_least_limits_a_large_call_takes_several_dispatches_and_a_larger_tensor_names_the_cap() {
    weakened("least", |device| {
        // Each block takes 256 elements, and a dispatch has 65,535 blocks.
        let len = 40_000_000;
        assert_eq!(Tensor::ones([len], DType::I64, device)?.sum(..)?.item::<i64>()?, len as i64);
        let error = Tensor::zeros([(1 << 30) + 1], DType::U8, device).unwrap_err();
        assert!(error.kind() == ErrorKind::OutOfMemory && error.to_string().contains("cap of 1073741824"), "{error}");
        Ok(())
    });
}

#[test]
fn without_long_atomics_a_bad_index_is_still_an_error() {
    weakened("no-shaderBufferInt64Atomics", |device| {
        let error = tensor(&[1_u8, 2], device).index_select(0, &tensor(&[7_i64], device))?.to_vec::<u8>().unwrap_err();
        assert_eq!(error.to_string(), "gather: an index is out of range");
        Ok(())
    });
}

#[test]
fn many_small_tensors_share_allocations_and_long_transfers_arrive_whole() -> Result<()> {
    let Some(device) = vulkan() else { return Ok(()) };
    let small: Vec<_> = (0..10_000_u16).map(|value| tensor(&[value; 3], &device)).collect();
    let long: Vec<_> = (0..5_000_001_u32).collect();
    assert!(tensor(&long, &device).to_vec::<u32>()? == long);
    (0..10_000).step_by(97).try_for_each(|at| small[at].to_vec::<u16>().map(|got| assert_eq!(got, [at as u16; 3])))
}

#[pointwise]
fn squares_and_one<T: Float>(x: T) -> (T, T, T) {
    (x.mul_add(x, -1.0), (-x).mul_add(x, 1.0), (-x).mul_add(x, -1.0))
}

#[test]
fn a_fused_square_keeps_its_sign_beside_a_constant_one() -> Result<()> {
    let Some(device) = vulkan() else { return Ok(()) };
    for dtype in [DType::F32, DType::F64] {
        let x = tensor(&[0.5, 1.5, -3.0], &device).cast(dtype)?;
        let results = <[Tensor; 3]>::from(squares_and_one(&x)?).map(|y| y.cast(DType::F32)?.to_vec::<f32>());
        assert_eq!(results.map(Result::unwrap), [[-0.75, 1.25, 8.0], [0.75, -1.25, -8.0], [-1.25, -3.25, -10.0]]);
    }
    Ok(())
}
