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
