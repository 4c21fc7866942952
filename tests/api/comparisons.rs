//! Integers compare with numbers and 0-dim tensors as in mathematics, against orders worked out by hand.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use polyop::prelude::*;
use polyop::{AsOperand, Element, Result, c128, f16};

use crate::common::{devices, tensor};

/// `orders` says how each element of `x` stands to `y`. Every comparison must agree, from both sides.
#[track_caller]
fn check(x: &Tensor, y: impl AsOperand + Copy, orders: &[Option<Ordering>]) -> Result<()> {
    let pairs = [
        (x.eq(y), ops::eq(y, x), &[Some(Equal)][..]),
        (x.ne(y), ops::ne(y, x), &[Some(Less), Some(Greater), None]),
        (x.lt(y), ops::gt(y, x), &[Some(Less)]),
        (x.le(y), ops::ge(y, x), &[Some(Less), Some(Equal)]),
        (x.gt(y), ops::lt(y, x), &[Some(Greater)]),
        (x.ge(y), ops::le(y, x), &[Some(Greater), Some(Equal)]),
    ];
    for (forward, backward, holds_for) in pairs {
        let expected: Vec<_> = orders.iter().map(|order| holds_for.contains(order)).collect();
        for result in [forward?, backward?] {
            assert_eq!((result.shape(), result.to_vec::<bool>()?), (x.shape(), expected.clone()), "{holds_for:?}");
        }
    }
    Ok(())
}

/// As [`check`], with `y` as a number and as a 0-dim tensor, and with `x` whole and as 0-dim tensors.
#[track_caller]
fn orders<T: Element, U: Element + AsOperand>(x: &[T], y: U, orders: &[Ordering]) -> Result<()> {
    let orders: Vec<_> = orders.iter().copied().map(Some).collect();
    for device in devices() {
        let (x, zero_dim) = (tensor(x, &device), tensor(&[y], &device).reshape([])?);
        let singles = (0..orders.len()).map(|index| x.select(0, index as isize)?.to_tensor());
        let cases = singles.collect::<Result<Vec<_>>>()?.into_iter().zip(orders.chunks(1));
        for (x, orders) in cases.chain([(x.clone(), &orders[..])]) {
            check(&x, y, orders)?;
            check(&x, &zero_dim, orders)?;
        }
    }
    Ok(())
}

#[test]
fn with_floats() -> Result<()> {
    const AROUND: &[Ordering] = &[Less, Equal, Greater];
    orders(&[49_999_999, 50_000_000, 50_000_001], 5e7_f32, AROUND)?;
    orders(&[(1_i64 << 62) - 1, 1 << 62, (1 << 62) + 1], 2_f64.powi(62), AROUND)?;
    orders(&[i64::MIN, i64::MIN + 1], -(2_f32.powi(63)), &[Equal, Greater])?;
    orders(&[i64::MAX, 0], 2_f64.powi(63), &[Less, Less])?;
    orders(&[u64::MAX, 1 << 63], 2_f64.powi(63), &[Greater, Equal])?;
    orders(&[254_u8, 255], 255.000_000_01, &[Less, Less])?;
    orders(&[-1_i8, 0, 1], -1e-300, &[Less, Greater, Greater])?;
    orders(&[20_000_000, 20_000_001], 20_000_000.5, &[Less, Greater])?;
    orders(&[2048_i64, 2049], f16::from_f32(2048.0), &[Equal, Greater])?;
    orders(&[false, true], 1.0 - 1e-12, &[Less, Greater])?;
    orders(&[u64::MAX, 0], f32::INFINITY, &[Less, Less])
}

#[test]
fn with_integers_of_another_dtype() -> Result<()> {
    orders(&[5, 6], (1_i64 << 32) + 5, &[Less, Less])?;
    orders(&[0_u8, 255], -1_i8, &[Greater, Greater])?;
    orders(&[u64::MAX, 0], -1_i64, &[Greater, Greater])?;
    orders(&[-1, i64::MAX - 1, i64::MAX], i64::MAX as u64, &[Less, Less, Equal])?;
    orders(&[false, true], 256_i32, &[Less, Less])
}

#[test]
fn with_nan_and_complex_numbers() -> Result<()> {
    for device in devices() {
        let x = tensor(&[1_i64 << 60, (1 << 60) + 1], &device);
        check(&x, f64::NAN, &[None; 2])?;
        check(&x, &Tensor::full([], f64::NAN, DType::F32, &device)?, &[None; 2])?;
        assert_eq!(x.eq(c128::new(2_f64.powi(60), 0.0))?.to_vec::<bool>()?, [true, false]);
        assert_eq!(x.eq(c128::new(2_f64.powi(60), 1e-300))?.to_vec::<bool>()?, [false, false]);
        assert!(x.lt(c128::ONE).is_err());
    }
    Ok(())
}

#[test]
fn in_place_and_in_lists() -> Result<()> {
    for device in devices() {
        let limit = Tensor::full([], 16_777_216.0, DType::F32, &device)?;
        let mut list = vec![tensor(&[16_777_216, 16_777_217], &device); 3];
        let results = ops::foreach_gt(&list, &limit)?;
        ops::foreach_gt_(&mut list, [16_777_216.0, 0.5, 16_777_217.5])?;
        assert_eq!(ops::cat(&results, 0)?.to_vec::<bool>()?, [false, true].repeat(3));
        assert_eq!(ops::cat(&list, 0)?.to_vec::<i32>()?, [0, 1, 1, 1, 0, 0]);
    }
    Ok(())
}
