//! A call that is nearly the one before it must not take that one's plan where they differ.

use polyop::prelude::*;
use polyop::{ErrorKind, Result};

use crate::common::{devices, tensor};

#[test]
fn lengths_shapes_and_addresses_are_each_calls_own() -> Result<()> {
    for device in devices() {
        for shape in [&[4][..], &[2, 3], &[1], &[700, 9], &[4], &[0], &[], &[1, 1, 2, 1, 3]] {
            let len: usize = shape.iter().product();
            let x = Tensor::arange(0, len, 1, DType::I32, &device)?.reshape(shape)?;
            let y = x.mul(3)?;
            assert_eq!((y.shape(), y.to_vec::<i32>()?), (shape, (0..len as i32).map(|i| 3 * i).collect()));
        }
    }
    Ok(())
}

#[test]
fn scalars_count_by_kind_and_bits() -> Result<()> {
    for device in devices() {
        let (floats, ints) = (tensor(&[1.0_f32; 4], &device), tensor(&[1; 4], &device));
        for scalar in [0.0_f32, -0.0, 2.0, 2.0, 0.0] {
            assert_eq!(floats.mul(scalar)?.to_vec::<f32>()?[3].to_bits(), scalar.to_bits());
        }
        assert_eq!([ints.mul(1)?.dtype(), ints.mul(1.0)?.dtype()], [DType::I32, DType::F32]);
        assert_eq!(ints.mul(1)?.mul(1_i64 << 40).unwrap_err().kind(), ErrorKind::DType);
    }
    Ok(())
}

#[test]
fn one_tensor_in_two_places_is_not_taken_for_two() -> Result<()> {
    for device in devices() {
        let (a, b) = (tensor(&[5; 4], &device), tensor(&[3; 4], &device));
        for (x, y, difference) in [(&a, &a, 0), (&a, &b, 2), (&b, &b, 0), (&b, &a, -2)] {
            assert_eq!(x.sub(y)?.to_vec::<i32>()?, [difference; 4]);
        }
        let mut out = tensor(&[10; 4], &device);
        ops::sub_out(Dest, &a, &mut out)?;
        ops::sub_out(&b, Dest, &mut out)?;
        assert_eq!(out.to_vec::<i32>()?, [-2; 4]);
    }
    Ok(())
}

#[test]
fn dtypes_devices_and_layouts_are_checked_again() -> Result<()> {
    for device in devices() {
        let (floats, mut ints) = (tensor(&[1.0_f32, 2.0, 3.0, 4.0], &device), tensor(&[1, 2, 3, 4], &device));
        ints.add_(tensor(&[0; 4], &device))?;
        assert_eq!(ints.add_(&floats).unwrap_err().kind(), ErrorKind::DType);
        let square = floats.reshape_view([2, 2])?;
        assert_eq!(square.add(&square)?.to_vec::<f32>()?, [2.0, 4.0, 6.0, 8.0]);
        assert_eq!(square.add(square.transpose(0, 1)?)?.to_vec::<f32>()?, [2.0, 5.0, 5.0, 8.0]);
        assert_eq!(square.add(&floats).unwrap_err().kind(), ErrorKind::Shape);
    }
    let each: Vec<_> = devices().iter().map(|device| tensor(&[2; 4], device)).collect();
    for x in each.iter().chain(&each) {
        assert_eq!((x.neg()?.device(), x.neg()?.to_vec::<i32>()?), (x.device(), vec![-2; 4]));
    }
    Ok(())
}

#[pointwise]
fn shifted<T: Int>(x: T, #[position] index: T) -> T {
    x + index
}

#[reduction]
mod counted {
    fn map<T: Float>(x: T) -> T {
        x
    }
    fn combine<T: Float>(a: T, b: T) -> T {
        a + b
    }
    fn finish<T: Float>(total: T, #[count] count: T, #[count] whole: T::Int) -> (T, T::Int) {
        (total + count, whole)
    }
}

#[test]
fn positions_and_counts_follow_each_calls_length() -> Result<()> {
    for device in devices() {
        for len in [3, 1, 70, 2] {
            assert_eq!(shifted(tensor(&vec![5; len], &device))?.to_vec::<i32>()?, Vec::from_iter(5..5 + len as i32));
            let (total, count) = counted(tensor(&vec![1.0_f32; len], &device), ..)?;
            assert_eq!((total.item::<f32>()?, count.item::<i64>()?), (2.0 * len as f32, len as i64));
        }
    }
    Ok(())
}

#[test]
fn a_0_dim_tensor_is_not_taken_for_one_with_dims() -> Result<()> {
    for device in devices() {
        let (x, one) = (tensor(&[1.0_f32], &device), tensor(&[2.0_f64], &device));
        let zero_dim = one.reshape([])?;
        for _ in 0..2 {
            assert_eq!([x.mul(&one)?.dtype(), x.mul(&zero_dim)?.dtype()], [DType::F64, DType::F32]);
            assert_eq!([zero_dim.neg()?.rank(), one.neg()?.rank()], [0, 1]);
            assert_eq!(tensor(&[1.0_f32; 40], &device).mul(&zero_dim)?.to_vec::<f32>()?, [2.0; 40]);
        }
    }
    Ok(())
}

#[test]
fn each_member_of_a_list_has_its_own_scalar_and_alignment() -> Result<()> {
    for device in devices() {
        let all = Tensor::arange(0, 2000, 1, DType::I16, &device)?;
        let starts = [0, 8, 16, 1, 9, 24, 3, 3, 32];
        let list = starts.map(|start| all.narrow(0, start, 1000).unwrap());
        let factors = [1, 2, 3, 4, 5, 6, 7, 8, 9];
        for (results, factors) in [(ops::foreach_mul(&list, factors)?, factors), (ops::foreach_mul(&list, 2)?, [2; 9])]
        {
            for ((result, start), factor) in results.iter().zip(starts).zip(factors) {
                assert_eq!(result.to_vec::<i16>()?, Vec::from_iter((0..1000).map(|i| (start as i16 + i) * factor)));
            }
        }
        assert_eq!(ops::foreach_mul(&list[..2], [1, 1 << 20]).unwrap_err().index(), Some(1));
    }
    Ok(())
}
