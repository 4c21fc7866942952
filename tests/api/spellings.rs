//! Code that compiles as a newcomer first writes it. `tests/ui/spellings.rs` has the code that gets a message instead.

use polyop::prelude::*;
use polyop::{Result, bf16, f16};

use crate::common::{devices, tensor};

fn matrix() -> Result<Tensor> {
    Tensor::from_vec(vec![1.0_f32, 2.0, 3.0, 4.0], [2, 2])
}

#[test]
fn a_view_of_a_temporary_keeps_its_storage() -> Result<()> {
    let squares = matrix()?.square()?;
    let address = squares.as_ptr();
    let mut turned = squares.into_transpose(0, 1)?;
    turned.add_(1)?;
    assert_eq!((turned.as_ptr(), turned.to_vec::<f32>()?), (address, vec![2.0, 10.0, 5.0, 17.0]));

    let mut repeated = matrix()?.into_select(0, 1)?.into_expand([2, 2])?;
    repeated.add_(matrix()?)?;
    assert_eq!(repeated.to_vec::<f32>()?, [4.0, 6.0, 6.0, 8.0]);
    Ok(())
}

#[test]
fn a_tensor_joins_a_view() -> Result<()> {
    let x = matrix()?;
    assert_eq!(x.cat(&x.narrow(0, 0, 1)?, 0)?.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0, 1.0, 2.0]);
    assert_eq!(ops::cat(&[x.view(), x.t()?], 1)?.to_vec::<f32>()?, [1.0, 2.0, 1.0, 3.0, 3.0, 4.0, 2.0, 4.0]);
    Ok(())
}

#[test]
fn two_parts_of_a_tensor_are_written_at_once() -> Result<()> {
    for device in devices() {
        let mut x = matrix()?.to(&device)?;
        let (mut left, mut right) = x.view_mut()?.split_at(1, 1)?;
        left.add_(&right)?;
        right.mul_(&left)?;
        assert_eq!(x.to_vec::<f32>()?, [3.0, 6.0, 7.0, 28.0]);
    }
    Ok(())
}

#[test]
fn an_expression_chains_and_carries_its_error() -> Result<()> {
    let x = matrix()?;
    assert_eq!((&x * &x - &x * 2.0).relu()?.to_vec::<f32>()?, [0.0, 0.0, 3.0, 8.0]);
    assert_eq!((&x * 2.0).sum(..)?.item::<f32>()?, 20.0);
    assert_eq!((&x * -1.0).argsort(1, false)?.to_vec::<i64>()?, [1, 0, 1, 0]);
    assert_eq!((&x * &x.flatten(..)? + &x).exp().unwrap_err().op(), Some("mul"));
    Ok(())
}

#[test]
fn a_function_takes_tensors_and_views_alike() -> Result<()> {
    fn add_total(x: &TensorBase<impl Data>, to: &mut TensorBase<impl DataMut>) -> Result<()> {
        to.add_(x.sum(..)?)
    }
    let (x, mut y) = (matrix()?, matrix()?);
    add_total(&x, &mut y.view_mut()?.select(0, 0)?)?;
    add_total(&x.select(0, 0)?, &mut y)?;
    assert_eq!(y.to_vec::<f32>()?, [14.0, 15.0, 6.0, 7.0]);
    Ok(())
}

#[pointwise]
fn weighted_log<T: Float>(x: T, count: T::Int) -> T {
    x.ln() * count + x / count
}

#[test]
fn a_formula_has_ln_and_multiplies_by_integers() -> Result<()> {
    for device in devices() {
        let y = weighted_log(tensor(&[1.0_f32, 8.0], &device), tensor(&[4, 2], &device))?;
        assert_eq!(y.to_vec::<f32>()?, [0.25, 8.0_f32.ln() * 2.0 + 4.0]);
    }
    Ok(())
}

#[pointwise]
fn limits<T: Ordered>(
    x: T,
    #[dtype(min)] min: T,
    #[dtype(epsilon)] epsilon: T,
    #[dtype(bits)] bits: T::Int,
    #[option(default = dtype(max))] max: T,
) -> (T, T, T, T::Int) {
    (x + max, min, epsilon, bits)
}

#[test]
fn a_formula_gets_the_limits_of_the_stored_dtype() -> Result<()> {
    let cases = [
        (DType::U8, [255.0, 0.0, 1.0, 8.0]),
        (DType::I16, [32767.0, -32768.0, 1.0, 16.0]),
        (DType::F16, [65504.0, -65504.0, f16::EPSILON.into(), 16.0]),
        (DType::BF16, [bf16::MAX.into(), bf16::MIN.into(), bf16::EPSILON.into(), 16.0]),
        (DType::F64, [f64::MAX, f64::MIN, f64::EPSILON, 64.0]),
    ];
    for device in devices() {
        // The second round reuses the plans of the first.
        for (dtype, wanted) in [cases, cases].concat() {
            let x = Tensor::zeros([1], dtype, &device)?;
            let got = <[Tensor; 4]>::from(limits(&x)?).map(|limit| limit.cast(DType::F64)?.item::<f64>());
            assert_eq!(got.map(Result::unwrap), wanted, "{dtype}");
            assert_eq!(limits::with().max(7).call(&x)?.0.cast(DType::F64)?.item::<f64>()?, 7.0);
        }
        let list =
            [DType::F16, DType::F32, DType::F16].map(|dtype| Tensor::full([1], f64::INFINITY, dtype, &device).unwrap());
        let finite = ops::foreach_nan_to_num(&list)?.into_iter().map(|x| x.cast(DType::F32)?.item());
        assert_eq!(finite.collect::<Result<Vec<f32>>>()?, [65504.0, f32::MAX, 65504.0]);
    }
    Ok(())
}
