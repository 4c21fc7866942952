//! Formulas that index a tensor.

use polyop::prelude::*;
use polyop::{ErrorKind, Result, c64, f16};

use crate::common::{devices, private_devices, tensor};

#[pointwise]
fn pick<T: Number>(index: T::Int, table: impl Lookup<T>) -> T {
    table.at(index)
}

/// The image between its pixels, and 0 outside it.
#[pointwise]
fn bilinear<T: Float>(image: impl Lookup<T>, x: T, y: T, width: T::Int) -> T {
    let (column, row) = (x.floor().to_int(), y.floor().to_int());
    let is_inside = x.ge(0) & y.ge(0) & column.lt(width - 1) & ((row + 1) * width).lt(image.len());
    is_inside.when(T::from(0), || {
        let mix = |a: T, b: T, at: T| a + (b - a) * (at - at.floor());
        let along = |row: T::Int| mix(image.at(row * width + column), image.at(row * width + column + 1), x);
        mix(along(row), along(row + 1), y)
    })
}

#[pointwise]
fn twice<T: Float>(index: T::Int, first: impl Lookup<T::Int>, second: impl Lookup<T>) -> T {
    second.at(first.at(index))
}

#[test]
fn a_table_of_any_layout_and_dtype_is_read_in_row_major_order() -> Result<()> {
    for device in devices() {
        let (table, index) =
            (Tensor::arange(0, 6, 1, DType::F16, &device)?.reshape([2, 3])?, tensor(&[1_u8, 5, 2], &device));
        assert_eq!(pick(&index, table.transpose(0, 1)?)?.to_vec::<f16>()?, [3.0, 5.0, 1.0].map(f16::from_f32));
        let numbers = [c64::new(1.0, 2.0), c64::new(3.0, 4.0)];
        let picked = pick(1, tensor(&numbers, &device))?;
        assert_eq!((picked.device(), picked.item::<c64>()?), (&device, numbers[1]));
        assert_eq!(twice(tensor(&[2, 0], &device), &index, &table)?.cast(DType::I32)?.to_vec::<i32>()?, [2, 1]);
        let lists = foreach_pick([&index, &index], &table)?;
        assert_eq!(lists[1].cast(DType::I32)?.to_vec::<i32>()?, [1, 5, 2]);
    }
    Ok(())
}

#[test]
fn lanes_that_a_branch_leaves_out_do_not_fail() -> Result<()> {
    for device in devices() {
        let image = tensor(&[0_u8, 10, 20, 100, 110, 120], &device).reshape([2, 3])?;
        let (x, y) =
            (tensor(&[0.5_f32, 1.25, -3.0, 1.0, 1e9], &device), tensor(&[0.5_f32, 0.0, 0.0, 7.0, 0.0], &device));
        assert_eq!(bilinear(&image, &x, &y, 3)?.to_vec::<f32>()?, [55.0, 12.5, 0.0, 0.0, 0.0]);
    }
    Ok(())
}

#[test]
fn an_index_out_of_range_is_a_fault_that_names_the_least() -> Result<()> {
    for device in private_devices() {
        let mut indices = vec![1; 100_000];
        (indices[7], indices[70_000], indices[99_999]) = (3, -5, i32::MAX);
        for (table, len) in [(&[1.0_f32, 2.0, 3.0][..], 3), (&[], 0)] {
            let error =
                pick(tensor(&indices, &device), tensor(table, &device)).and_then(|_| device.synchronize()).unwrap_err();
            assert_eq!((error.kind(), error.op()), (ErrorKind::Fault(Fault::IndexOutOfRange), Some("pick")));
            assert!(
                device.is_emulated()
                    || error.to_string().ends_with(&format!("index -5 is out of range for a dim of length {len}")),
                "{error}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_lookup_is_neither_a_number_nor_the_destination() -> Result<()> {
    let (index, mut out) = (tensor(&[1, 0], &Device::cpu()), tensor(&[5.0_f32, 6.0], &Device::cpu()));
    for error in [pick(&index, 2.5).unwrap_err(), pick_out(&index, Dest, &mut out).unwrap_err()] {
        assert!(error.to_string().contains("`table` is a lookup"), "{error}");
    }
    assert_eq!(out.to_vec::<f32>()?, [5.0, 6.0]);
    Ok(())
}
