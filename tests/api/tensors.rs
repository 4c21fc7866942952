//! Making, viewing, copying and printing tensors.

use polyop::prelude::*;
use polyop::{Result, bf16, c64};

use crate::common::{devices, tensor};

fn counting(shape: &[usize], device: &Device) -> Result<Tensor> {
    Tensor::arange(0, shape.iter().product::<usize>(), 1, DType::I32, device)?.reshape(shape)
}

#[test]
fn views_pick_the_elements_that_numpy_would() -> Result<()> {
    for device in devices() {
        let x = counting(&[2, 3], &device)?;
        let cases: [(TensorView<'_>, &[usize], &[i32]); 11] = [
            (x.transpose(0, -1)?, &[3, 2], &[0, 3, 1, 4, 2, 5]),
            (x.permute([1, 0])?.select(0, -1)?, &[2], &[2, 5]),
            (x.narrow(1, 1, 2)?, &[2, 2], &[1, 2, 4, 5]),
            (x.slice(1, .., 2)?, &[2, 2], &[0, 2, 3, 5]),
            (x.slice(1, -2.., -1)?, &[2, 2], &[2, 1, 5, 4]),
            (x.slice(0, 5..99, 1)?, &[0, 3], &[]),
            (x.flip([0, 1])?, &[2, 3], &[5, 4, 3, 2, 1, 0]),
            (x.select(1, 1)?.unsqueeze(-1)?.expand([2, 2])?, &[2, 2], &[1, 1, 4, 4]),
            (x.narrow(0, 1, 1)?.squeeze(0)?, &[3], &[3, 4, 5]),
            (x.as_strided([2, 2], [1, -2], 3)?, &[2, 2], &[3, 1, 4, 2]),
            (x.flip([0, 1])?.reshape_view([3, 2])?, &[3, 2], &[5, 4, 3, 2, 1, 0]),
        ];
        for (view, shape, values) in cases {
            assert_eq!((view.shape(), &view.to_vec::<i32>()?[..]), (shape, values));
        }
        assert!(x.transpose(0, 1)?.reshape_view([6]).is_err());
        assert_eq!(x.transpose(0, 1)?.reshape([6])?.to_vec::<i32>()?, [0, 3, 1, 4, 2, 5]);
    }
    Ok(())
}

#[test]
fn a_clone_shares_memory_until_one_is_written() -> Result<()> {
    for device in devices() {
        let mut x = counting(&[4], &device)?;
        let (before, address) = (x.clone(), x.as_ptr());
        assert_eq!(before.as_ptr(), address);
        x.add_(&before)?;
        assert_eq!((before.to_vec::<i32>()?, x.to_vec::<i32>()?), (vec![0, 1, 2, 3], vec![0, 2, 4, 6]));
        let own = x.as_ptr();
        x.view_mut()?.slice(0, .., 2)?.fill_(9)?;
        assert_eq!((x.as_ptr(), x.to_vec::<i32>()?), (own, vec![9, 2, 9, 6]));
    }
    Ok(())
}

#[test]
fn the_callers_memory_is_used_in_place() -> Result<()> {
    let (source, mut target) = ([1.0_f32, 4.0, 9.0, 16.0], [0.0_f64; 4]);
    let mut view = TensorViewMut::from_slice(&mut target, [2, 2])?.transpose(0, 1)?;
    ops::sqrt_out(TensorView::from_slice(&source, [2, 2])?, &mut view)?;
    assert_eq!(target, [1.0, 3.0, 2.0, 4.0]);

    let data = vec![1_u8, 2];
    let address = data.as_ptr();
    let mut x = Tensor::from_vec(data, [2])?;
    x.mul_(2)?;
    let data = x.into_vec::<u8>()?;
    assert_eq!((data.as_ptr(), data), (address, vec![2, 4]));
    Ok(())
}

#[test]
fn constructors_fill_every_dtype() -> Result<()> {
    for device in devices() {
        for &dtype in DType::ALL {
            let ones = Tensor::ones([3, 2], dtype, &device)?;
            assert_eq!(ones.cast(DType::F64)?.to_vec::<f64>()?, [1.0; 6]);
            let zeros = ones.transpose(0, 1)?.zeros_like()?;
            assert_eq!((zeros.strides(), zeros.cast(DType::I8)?.to_vec::<i8>()?), (&[1, 2][..], vec![0; 6]));
        }
        assert_eq!(Tensor::full([], u64::MAX, DType::U64, &device)?.item::<u64>()?, u64::MAX);
        assert_eq!(Tensor::full([1], 0.1, DType::F64, &device)?.item::<f64>()?, 0.1);
        assert_eq!(Tensor::full([1], c64::new(1.0, -2.0), DType::C64, &device)?.item::<c64>()?, c64::new(1.0, -2.0));
        assert_eq!(Tensor::arange(5, -2, -3, DType::I8, &device)?.to_vec::<i8>()?, [5, 2, -1]);
        assert_eq!(
            Tensor::arange(u64::MAX - 2, u64::MAX, 1, DType::U64, &device)?.to_vec::<u64>()?,
            [u64::MAX - 2, u64::MAX - 1]
        );
        assert_eq!(Tensor::arange(0, 1, 0.25, DType::F32, &device)?.to_vec::<f32>()?, [0.0, 0.25, 0.5, 0.75]);
        assert_eq!(Tensor::linspace(0.0, 10.0, 11, DType::I32, &device)?.to_vec::<i32>()?, Vec::from_iter(0..=10));
        assert_eq!(
            Tensor::linspace(-f64::MAX, f64::MAX, 3, DType::F64, &device)?.to_vec::<f64>()?,
            [-f64::MAX, 0.0, f64::MAX]
        );
        assert_eq!(Tensor::linspace(0.3, 9.0, 1, DType::F64, &device)?.item::<f64>()?, 0.3);
    }
    Ok(())
}

#[test]
fn copies_broadcast_convert_and_cross_devices() -> Result<()> {
    for device in devices() {
        let mut x = Tensor::zeros([2, 2], DType::BF16, &device)?;
        x.copy_(&tensor(&[3_i64, 257], &Device::cpu()))?;
        let back = x.transpose(0, 1)?.to(&Device::cpu())?;
        assert_eq!(back.strides(), [1, 2]);
        assert_eq!(back.to_vec::<bf16>()?, [3.0, 3.0, 256.0, 256.0].map(bf16::from_f32));
    }
    Ok(())
}

#[test]
fn operators_chain_and_carry_their_first_error() -> Result<()> {
    use std::ops::Add;

    let (a, b) = (tensor(&[1.0_f32, 2.0], &Device::cpu()), tensor(&[4.0_f32, 8.0], &Device::cpu()));
    assert_eq!((&a * &b + 1.0).result()?.to_vec::<f32>()?, [5.0, 17.0]);
    assert_eq!((1 - 2.0 / -&a * (&b % 3)).result()?.to_vec::<f32>()?, [3.0, 3.0]);
    // With the trait in scope, the method still borrows and gives a `Result`.
    assert_eq!(a.add(&b)?.to_vec::<f32>()?, Add::add(&a, &b).result()?.to_vec::<f32>()?);
    let error = (&a * &tensor(&[0.0_f32; 3], &Device::cpu()) + 1.0).result().unwrap_err();
    assert_eq!(error.op(), Some("mul"));
    Ok(())
}

#[test]
fn small_tensors_print_whole_and_large_ones_by_their_edges() -> Result<()> {
    let cpu = Device::cpu();
    assert_eq!(counting(&[2, 6], &cpu)?.narrow(1, 4, 2)?.to_string(), "[[ 4,  5],\n [10, 11]] i32[2, 2] on cpu");
    assert_eq!(format!("{:.2}", Tensor::full([], 0.5, DType::F16, &cpu)?), "0.50 f16[] on cpu");
    assert_eq!(counting(&[2000], &cpu)?.to_string(), "[0, 1, 2, ..., 1997, 1998, 1999] i32[2000] on cpu");
    assert!(counting(&[1], &cpu)?.expand([4; 30])?.to_string().len() < 30_000);
    Ok(())
}

#[test]
fn devices_parse_in_any_case_and_are_listed() -> Result<()> {
    assert_eq!(" Cpu ".parse::<Device>()?, Device::cpu());
    assert!(Device::all().contains(&Device::best()));
    for device in devices() {
        assert_eq!(device.to_string().to_uppercase().parse::<Device>()?, device);
    }
    for (name, word) in [("gpu", "cpu"), ("cuda:x", "cuda:1"), ("cpu:1", "cpu:1")] {
        assert!(name.parse::<Device>().unwrap_err().to_string().contains(word));
    }
    Ok(())
}

#[test]
fn a_tensor_made_from_an_expanded_view_can_be_written() -> Result<()> {
    let row = counting(&[2], &Device::cpu())?;
    for mut x in [row.expand([2, 2])?.cast(DType::I32)?, row.expand([2, 2])?.reshape([2, 1, 2])?] {
        x.add_(1)?;
        assert_eq!(x.to_vec::<i32>()?, [1, 2, 1, 2]);
    }
    Ok(())
}

#[test]
fn arange_counts_down_in_unsigned_dtypes_and_between_large_integers() -> Result<()> {
    for device in devices() {
        assert_eq!(Tensor::arange(5, 0, -1, DType::U8, &device)?.to_vec::<u8>()?, [5, 4, 3, 2, 1]);
        assert_eq!(Tensor::arange(-128, 128, 255, DType::I8, &device)?.to_vec::<i8>()?, [-128, 127]);
        let top = Tensor::arange(u64::MAX, u64::MAX - 4, -2, DType::U64, &device)?;
        assert_eq!(top.to_vec::<u64>()?, [u64::MAX, u64::MAX - 2]);
        const LARGE: i64 = 1 << 60;
        assert_eq!(Tensor::arange(LARGE + 2, LARGE, -1, DType::I64, &device)?.to_vec::<i64>()?, [LARGE + 2, LARGE + 1]);
        let error = Tensor::arange(LARGE + 2, LARGE, 1, DType::I64, &device).unwrap_err();
        assert!(error.to_string().contains("away from"), "{error}");
        assert!(Tensor::arange(5, -2, -1, DType::U8, &device).is_err());
    }
    Ok(())
}

#[test]
fn a_complex_number_prints_one_sign_and_any_precision_prints() -> Result<()> {
    let z = Tensor::from_vec(vec![polyop::c64::new(1.0, -0.0), polyop::c64::new(-0.5, 2.0)], [2])?;
    assert_eq!(format!("{z}"), "[1-0i, -0.5+2i] c64[2] on cpu");
    assert_eq!(format!("{z:.1}"), "[1.0-0.0i, -0.5+2.0i] c64[2] on cpu");
    assert_eq!(polyop::Scalar::from(polyop::c128::new(1.0, -0.0)).to_string(), "1-0i");
    for dtype in [DType::F16, DType::F64, DType::C64] {
        let text = format!("{:.65535}", Tensor::ones([2, 2], dtype, &Device::cpu())?);
        assert_eq!(text.matches(&format!("1.{}", "0".repeat(65535))).count(), 4);
    }
    Ok(())
}
