//! Hand-written kernels, and how stubs pick among them.

use polyop::kernel::{DispatchStub, PointwiseCall, PointwiseOp, TensorIterator, dispatch_dtype, register_kernel};
use polyop::prelude::*;
use polyop::{ErrorKind, Result};

use crate::common::{cuda, devices, tensor};

/// Running sums along a squashed dimension.
static CUMSUM: DispatchStub<fn(&TensorIterator<'_>) -> Result<()>> = DispatchStub::new("cumsum");

register_kernel!(unsafe CUMSUM, "cpu", |iter| {
    let [(len, out_step), (_, in_step)] =
        [0, 1].map(|i| (iter.operands()[i].squashed_len(), iter.operands()[i].squashed_stride()));
    dispatch_dtype!(iter.operands()[0].dtype(), T in [i32, f32] => polyop::cpu::for_each_row(iter, len, |row| {
        for column in 0..row.len() {
            let mut total = T::default();
            for step in 0..len as isize {
                // SAFETY: both operands hold `T`, and have `len` steps in the squashed dimension.
                unsafe {
                    total += *row.ptr::<T>(1, column).offset(step * in_step);
                    *row.ptr::<T>(0, column).offset(step * out_step) = total;
                }
            }
        }
    }))?
});

fn cumsum(x: &Tensor, dim: isize) -> Result<Tensor> {
    let iter = TensorIterator::builder("cumsum").new_output(x.dtype()).input(x).squash(dim).build()?;
    CUMSUM.kernel(iter.device())?(&iter)?;
    Ok(iter.into_outputs().remove(0))
}

#[test]
fn a_hand_written_kernel_walks_a_squashed_dimension() -> Result<()> {
    let x = Tensor::from_vec(vec![1, 2, 3, 4, 5, 6], [2, 3])?;
    assert_eq!(cumsum(&x, 0)?.to_vec::<i32>()?, [1, 2, 3, 5, 7, 9]);
    assert_eq!(cumsum(&x, 1)?.to_vec::<i32>()?, [1, 3, 6, 4, 9, 15]);
    assert_eq!(cumsum(&Tensor::ones([50_000, 4], DType::F32, &Device::cpu())?, 1)?.sum(..)?.item::<f32>()?, 500_000.0);
    assert_eq!(cumsum(&x.cast(DType::U8)?, 0).unwrap_err().kind(), ErrorKind::DType);
    Ok(())
}

static TWICE: DispatchStub<fn() -> u8> = DispatchStub::new("twice");
register_kernel!(unsafe TWICE, "cpu", || 1);
register_kernel!(unsafe TWICE, "cpu", || 2);
static NEVER: DispatchStub<fn()> = DispatchStub::new("never");
static LEVELS: DispatchStub<fn() -> &'static str> = DispatchStub::new("levels");
register_kernel!(unsafe LEVELS, "cpu", || "any");
register_kernel!(unsafe LEVELS, "cpu" / "avx2", || "avx2");

#[test]
fn a_slot_needs_exactly_one_kernel() {
    let twice = TWICE.kernel(&Device::cpu()).unwrap_err().to_string();
    assert!(twice.starts_with("twice: two kernels are registered for cpu") && twice.contains("kernels.rs"), "{twice}");
    assert_eq!(NEVER.kernel(&Device::cpu()).unwrap_err().to_string(), "never: no kernel is registered for cpu");
    if let Some(gpu) = cuda() {
        assert_eq!(cumsum(&tensor(&[1], &gpu), 0).unwrap_err().to_string(), "cumsum: no kernel is registered for cuda");
    }
}

#[test]
fn the_best_level_that_has_a_kernel_is_used() -> Result<()> {
    let expected = if polyop::cpu::simd_level()?.starts_with("avx") { "avx2" } else { "any" };
    assert_eq!(LEVELS.kernel(&Device::cpu())?(), expected);
    Ok(())
}

#[pointwise]
fn overridden<T: Float>(x: T) -> T {
    x
}

register_kernel!(unsafe *overridden::op().stub(), "cpu", |_, _| Err(polyop::Error::new(ErrorKind::Backend, "by hand")));

#[test]
fn a_hand_written_kernel_overrides_a_formula_on_its_backend_alone() {
    for device in devices() {
        assert_eq!(
            overridden(tensor(&[1.0_f32], &device)).is_err_and(|error| error.to_string() == "overridden: by hand"),
            device.is_cpu()
        );
    }
}

#[test]
fn cross_broadcasts_and_finds_its_axis() -> Result<()> {
    for device in devices() {
        let axes = Tensor::from_vec(vec![1, 0, 0, 1, 0, 0], [3, 2])?.to(&device)?;
        let other = tensor(&[2.0_f32, 3.0, 5.0], &device);
        assert_eq!(axes.cross(&other.unsqueeze(1)?, None)?.to_vec::<f32>()?, [0.0, 5.0, -5.0, 0.0, 3.0, -2.0]);
    }
    Ok(())
}

#[test]
fn a_panic_in_a_kernel_reaches_the_caller_and_spoils_nothing() -> Result<()> {
    let x = Tensor::ones([1 << 20], DType::F32, &Device::cpu())?;
    let iter = TensorIterator::builder("test").input(&x).build()?;
    let run = std::panic::AssertUnwindSafe(|| polyop::cpu::for_each_row(&iter, 10, |_| panic!("planted")));
    assert_eq!(std::panic::catch_unwind(run).unwrap_err().downcast_ref(), Some(&"planted"));
    assert_eq!(x.sum(..)?.item::<f32>()?, 1_048_576.0);
    Ok(())
}

#[pointwise]
fn borrower<T: Float>(x: T) -> T {
    x
}

register_kernel!(unsafe *borrower::op().stub(), "cpu", |own, calls| {
    let three_inputs = ops::addcmul::op();
    let kernel = three_inputs.stub().kernel(&Device::cpu())?;
    assert!(kernel(three_inputs, calls).is_err());
    kernel(own, calls)
});

#[test]
fn a_kernel_refuses_the_calls_of_another_op() {
    let error = borrower(tensor(&[1.0_f32], &Device::cpu())).unwrap_err();
    assert!(error.to_string().contains("the calls of another op"), "{error}");
}

#[pointwise]
fn one_by_one<T: Float>(x: T) -> T {
    x
}

#[pointwise]
fn in_bulk<T: Float>(x: T) -> T {
    x
}

/// Fails with the length and the list index of each call, and after a `+` those of its followers.
fn describe(_: &PointwiseOp, calls: &[PointwiseCall<'_>]) -> Result<()> {
    let member = |call: &PointwiseCall<'_>| format!("{}@{}", call.iter().numel(), call.list_index().unwrap());
    let family = |call: &PointwiseCall<'_>| {
        (0..call.followers().lens().len()).fold(member(call), |text, index| text + "+" + &member(&call.follower(index)))
    };
    Err(polyop::Error::new(ErrorKind::Backend, calls.iter().map(family).collect::<Vec<_>>().join(" ")))
}

register_kernel!(unsafe *one_by_one::op().stub(), "cpu", describe);
register_kernel!(unsafe *in_bulk::op().stub(), "cpu", describe, with_followers);

#[test]
fn any_kernel_can_ask_for_a_list_as_followers() -> Result<()> {
    let members = [(5, DType::F32), (6, DType::F64), (7, DType::F32), (1, DType::F32)];
    let list = members.map(|(len, dtype)| Tensor::ones([len], dtype, &Device::cpu()).unwrap());
    assert_eq!(foreach_one_by_one(&list).unwrap_err().to_string(), "foreach_one_by_one: 5@0 6@1 7@2 1@3");
    assert_eq!(foreach_in_bulk(&list).unwrap_err().to_string(), "foreach_in_bulk: 5@0+7@2+1@3 6@1");
    Ok(())
}
