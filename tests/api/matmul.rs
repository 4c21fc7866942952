//! Matrix products that are too large for the conformance suite, and their errors.

use polyop::prelude::*;
use polyop::{ErrorKind, Result};

use crate::common::{devices, tensor};

/// A batch, and the rows, columns and terms: each of a GPU's tiles, and each of the CPU's plans, whole and ragged.
const SHAPES: [[usize; 4]; 14] = [
    [66, 256, 256, 272],
    [33, 250, 509, 67],
    [1, 700, 708, 520],
    [1, 531, 130, 515],
    [1, 33, 31, 20_001],
    [2, 1, 4224, 768],
    [1, 1, 1001, 5000],
    [1, 1, 17_000, 70],
    [1, 8, 4100, 600],
    [3, 11, 300, 1030],
    [1, 3000, 3, 300],
    [5000, 4, 3, 5],
    [3, 1, 1, 70_000],
    [1, 2, 9000, 1],
];

/// The manual's order.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let chain = |(a, b): (&[f32], &[f32])| a.iter().zip(b).fold(0.0, |sum, (a, b)| a.mul_add(*b, sum));
    a.chunks(256).zip(b.chunks(256)).map(chain).reduce(|total, sum| total + sum).unwrap()
}

/// The same elements with contiguous columns.
fn by_columns(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.contiguous()?.into_transpose(1, 2)
}

#[test]
fn every_plan_and_layout_gives_the_bits_of_the_manuals_order() -> Result<()> {
    for ([batch, rows, columns, terms], dtype) in
        SHAPES.into_iter().flat_map(|shape| [(shape, DType::F32), (shape, DType::BF16)])
    {
        let (cpu, generator) = (&Device::cpu(), &mut Generator::new(1));
        let a = ops::randn([batch, rows, terms], DType::F32, cpu, generator)?;
        let weight = ops::randn([batch, columns, terms], dtype, cpu, generator)?;
        let (want, b) = (a.matmul(&weight.transpose(1, 2)?)?, weight.transpose(1, 2)?.contiguous()?);

        let [left, right, got] = [&a, &weight.cast(DType::F32)?, &want].map(|x| x.to_vec::<f32>().unwrap());
        for index in (0..got.len()).rev().step_by(got.len() / 300 * 2 + 1) {
            let (row, column) = (index / columns, index / (rows * columns) * columns + index % columns);
            let plain = dot(&left[row * terms..][..terms], &right[column * terms..][..terms]);
            assert_eq!(got[index].to_bits(), plain.to_bits(), "element {index} of {:?}", want.shape());
        }
        for device in devices().iter().filter(|device| !device.is_emulated()) {
            let (a, b) = (a.to(device)?, b.to(device)?);
            for (a, b) in [(&a, &b), (&a, &by_columns(&b)?), (&by_columns(&a)?, &b)] {
                let same = a.matmul(b)?.to_bytes()? == want.to_bytes()?;
                assert!(same, "{:?} by {:?} of {dtype} on {device}", a.strides(), (b.shape(), b.strides()));
            }
            let alone = a.select(0, -1)?.select(0, -1)?.matmul(&b.select(0, -1)?)?;
            assert!(alone.to_bytes()? == want.select(0, -1)?.select(0, -1)?.to_bytes()?, "a row alone on {device}");
        }
    }
    Ok(())
}

#[test]
fn subnormal_products_are_not_flushed() -> Result<()> {
    for device in devices() {
        let mut a = Tensor::ones([40, 300], DType::F32, &device)?;
        a.view_mut()?.select(0, 39)?.fill_(2.0_f64.powi(-110))?;
        let product = a.matmul(&Tensor::full([300, 40], 2.0_f64.powi(-35), DType::F32, &device)?)?.to_vec::<f32>()?;
        assert_eq!([product[0], product[1599]], [-35, -145].map(|exponent| (300.0 * 2.0_f64.powi(exponent)) as f32));
    }
    Ok(())
}

#[test]
fn a_half_precision_result_is_rounded_once_after_its_bias() -> Result<()> {
    for device in devices() {
        let half = |values: &[f32]| tensor(values, &device).cast(DType::BF16);
        // 256 + 1 would round to 256, and so would that plus the bias.
        let y = half(&[256.0, 1.0])?.linear(&half(&[1.0, 1.0])?.unsqueeze(0)?, &half(&[1.0])?)?;
        assert_eq!((y.dtype(), y.cast(DType::F32)?.to_vec::<f32>()?), (DType::BF16, vec![258.0]));
    }
    Ok(())
}

#[test]
fn bad_arguments_are_named_and_write_nothing() -> Result<()> {
    let ones = |shape: &[usize]| Tensor::ones(shape, DType::F32, &Device::cpu()).unwrap();
    let (a, mut out) = (ones(&[2, 3]), ones(&[2, 4]));
    let mut integers = out.cast(DType::I32)?;
    for (result, kind, words) in [
        (ops::matmul_out(&a, &ones(&[5, 4]), &mut out), ErrorKind::Shape, "matmul: shapes [2, 3] and [5, 4]"),
        (ops::matmul_out(&a, &ones(&[]), &mut out), ErrorKind::Shape, "[2, 3] and []"),
        (ops::matmul_out(&ones(&[2, 2, 3]), &ones(&[5, 3, 4]), &mut out), ErrorKind::Shape, "[2, 2, 3] and [5, 3, 4]"),
        (ops::matmul_out(&a, &ones(&[3, 5]), &mut out), ErrorKind::Shape, "[2, 4], but the result has shape [2, 5]"),
        (ops::linear_out(&a, &ones(&[3, 4]), None, &mut out), ErrorKind::Shape, "[2, 3] and the weight [3, 4]"),
        (ops::linear_out(&a, &ones(&[4, 3]), ones(&[3]), &mut out), ErrorKind::Shape, "the bias has shape [3]"),
        (ops::matmul_out(&a, &ones(&[3, 4]), &mut integers), ErrorKind::DType, "i32"),
        (a.gt(0)?.linear(&a.gt(0)?, None).map(drop), ErrorKind::DType, "bool"),
    ] {
        let error = result.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
    assert_eq!(out.to_vec::<f32>()?, [1.0; 8]);
    Ok(())
}

#[test]
fn a_bias_that_does_not_fit_is_refused_before_the_product_is_written() -> Result<()> {
    let (x, mut out) = (Tensor::from_vec(vec![1, 2], [1, 2])?, Tensor::from_vec(vec![7], [1, 1])?);
    assert!(ops::linear_out(&x, &x, 1_i64 << 40, &mut out).is_err());
    assert_eq!(out.item::<i32>()?, 7);
    Ok(())
}

#[test]
fn the_stride_of_a_dim_of_length_one_has_no_say() -> Result<()> {
    for device in devices() {
        let x = tensor(&[1.0_f32, 2.0], &device);
        let row = x.as_strided([1, 2], [isize::MAX, 1], 0)?;
        assert_eq!(row.t()?.matmul(&row)?.to_vec::<f32>()?, [1.0, 2.0, 2.0, 4.0]);
        assert_eq!(row.matmul(&row.t()?)?.to_vec::<f32>()?, [5.0]);
    }
    Ok(())
}
