//! What is just within a limit works, and what is past it is refused without doing the work.

use polyop::prelude::*;
use polyop::{ErrorKind, MAX_RANK};

use crate::common::tensor;
use crate::on_each_device;

#[test]
fn the_greatest_rank_works_and_one_more_is_refused() {
    on_each_device(|device| {
        // Reversing the order of 12 dimensions of length 2 reverses the bits of each position.
        let shape: Vec<usize> = (0..MAX_RANK).map(|dim| if dim % 8 < 3 { 2 } else { 1 }).collect();
        let x = Tensor::arange(0, 4096, 1, DType::I32, device).unwrap().reshape(&shape).unwrap();
        let reversed = x.permute((0..MAX_RANK as isize).rev().collect::<Vec<_>>()).unwrap();
        let expected: Vec<_> = (0..4096_i32).map(|n| -((n.reverse_bits() >> 20) & 4095)).collect();
        assert_eq!(reversed.neg().unwrap().to_vec::<i32>().unwrap(), expected);
        assert_eq!(reversed.sum(..).unwrap().item::<i64>().unwrap(), 4095 * 2048);
        assert_eq!(x.sum(-1).unwrap().rank(), MAX_RANK - 1);

        assert_eq!(x.unsqueeze(0).unwrap_err().kind(), ErrorKind::Shape);
        assert_eq!(ops::stack(&[&x], 0).unwrap_err().kind(), ErrorKind::Shape);
        assert_eq!(Tensor::zeros([1; MAX_RANK + 1], DType::U8, device).unwrap_err().kind(), ErrorKind::Shape);
    });
}

#[test]
fn a_shape_that_cannot_be_counted_is_refused() {
    on_each_device(|device| {
        let one = tensor(&[1.0_f32], device);
        let (column, row) = (one.expand([1 << 40, 1]).unwrap(), one.expand([1 << 40]).unwrap());
        let long = one.expand([1 << 62]).unwrap();
        let errors = [
            column.add(&row),
            column.dist(&row, 2),
            ops::cat(&[&long, &long, &long, &long, &long], 0),
            Tensor::zeros([usize::MAX, 2], DType::U8, device),
            ops::rand([1 << 32, 1 << 32], DType::F32, device, &mut Generator::new(0)),
            column.expand([1 << 40, 1]).unwrap().index_select(1, &tensor(&[0], device).expand([1 << 40]).unwrap()),
        ];
        assert_eq!(errors.map(|result| result.unwrap_err().kind()), [ErrorKind::Shape; 6]);
    });
}

#[test]
fn an_empty_tensor_with_huge_lengths_costs_nothing() {
    on_each_device(|device| {
        let mut empty = Tensor::zeros([1 << 31, 0, 1 << 31], DType::F32, device).unwrap();
        empty.uniform_(0.0, 1.0, &mut Generator::new(0)).unwrap();
        assert_eq!(empty.transpose(0, 2).unwrap().exp().unwrap().to_vec::<f32>().unwrap(), [0.0; 0]);
        assert_eq!(empty.sum(..).unwrap().item::<f32>().unwrap(), 0.0);
        assert_eq!(empty.amax([0, 2]).unwrap().shape(), [0]);
        assert_eq!(empty.sum(1).unwrap_err().kind(), ErrorKind::OutOfMemory);
    });
}

#[test]
fn a_foreach_list_has_no_limit() {
    on_each_device(|device| {
        let mut whole = Tensor::arange(0, 20_000, 1, DType::I32, device).unwrap();
        let list: Vec<_> = (0..10_000).map(|index| whole.narrow(0, 2 * index, 2).unwrap()).collect();
        whole = ops::cat(&ops::foreach_mul(&list, 3).unwrap(), 0).unwrap();
        assert_eq!(whole.to_vec::<i32>().unwrap(), (0..20_000).map(|n| 3 * n).collect::<Vec<_>>());
    });
}

/// A lone element is converted straight from the scalar's bytes, which have no alignment.
#[test]
fn a_scalar_fills_a_single_element_of_every_dtype() {
    on_each_device(|device| {
        for &dtype in DType::ALL {
            let one = Tensor::ones([1], dtype, device).unwrap();
            assert_eq!(one.cast(DType::F64).unwrap().item::<f64>().unwrap(), 1.0, "{dtype}");
        }
    });
}
