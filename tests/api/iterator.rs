//! `TensorIterator` against a naive indexer.

use std::collections::BTreeSet;

use polyop::Result;
use polyop::kernel::{Access, TensorIterator};
use polyop::prelude::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The offset of each element, in row-major order.
fn offsets(shape: &[usize], strides: &[isize]) -> Vec<isize> {
    shape.iter().zip(strides).fold(vec![0], |offsets, (&len, &stride)| {
        offsets.iter().flat_map(|offset| (0..len as isize).map(move |index| offset + index * stride)).collect()
    })
}

/// The address of each operand at each element that a plan visits.
fn visited(iter: &TensorIterator<'_>) -> Vec<Vec<isize>> {
    let mut visits = Vec::new();
    iter.for_each_row(0..iter.numel(), |row| {
        visits.extend((0..row.len()).map(|index| {
            Vec::from_iter((0..iter.operands().len()).map(|operand| row.ptr::<u8>(operand, index).addr() as isize))
        }));
    });
    visits.sort();
    visits
}

/// A length, and for each of two inputs its stride and whether it is broadcast.
fn dims(strides: impl Strategy<Value = isize> + Clone) -> impl Strategy<Value = Vec<(usize, [(isize, bool); 2])>> {
    let operand = (strides, proptest::bool::weighted(0.2));
    vec((prop_oneof![1 => Just(0), 20 => 1..5_usize], [operand.clone(), operand]), 0..5)
}

/// Byte views that are never read, so that any strides will do.
fn inputs(dims: &[(usize, [(isize, bool); 2])]) -> [TensorView<'static>; 2] {
    [0, 1].map(|operand| {
        let (shape, strides): (Vec<_>, Vec<_>) =
            dims.iter().map(|&(len, both)| (if both[operand].1 { 1 } else { len }, both[operand].0)).unzip();
        // SAFETY: planning computes addresses and reads nothing.
        unsafe {
            TensorView::from_raw_parts(
                std::ptr::without_provenance(1 << 50),
                DType::U8,
                &shape,
                &strides,
                &Device::cpu(),
            )
        }
        .unwrap()
    })
}

fn expected(views: &[TensorView<'_>], shape: &[usize]) -> Vec<Vec<isize>> {
    let addresses = |view: &TensorView<'_>| {
        Vec::from_iter(
            offsets(shape, view.expand(shape).unwrap().strides())
                .iter()
                .map(|offset| view.as_ptr().addr() as isize + offset),
        )
    };
    let operands: Vec<_> = views.iter().map(addresses).collect();
    let mut visits: Vec<_> =
        (0..operands[0].len()).map(|index| Vec::from_iter(operands.iter().map(|operand| operand[index]))).collect();
    visits.sort();
    visits
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_plan_visits_matching_elements_once(dims in dims(-13..13_isize)) {
        let [a, b] = inputs(&dims);
        let iter = TensorIterator::builder("test").new_output(DType::U8).input(&a).input(&b).build()?;
        let (visits, out) = (visited(&iter), iter.into_outputs().remove(0));
        prop_assert_eq!(BTreeSet::from_iter(visits.iter().map(|visit| visit[0])).len(), out.numel());
        prop_assert_eq!(visits, expected(&[out.view(), a.view(), b.view()], out.shape()));
    }

    #[test]
    fn a_reduction_pairs_each_element_with_its_result(dims in dims(-13..13_isize), mask in 0..16_u32) {
        let ([a, _], reduced) = (inputs(&dims), Vec::from_iter((0..dims.len() as isize).filter(|dim| mask >> dim & 1 == 1)));
        let iter = TensorIterator::builder("test").new_output(DType::U8).input(&a).reduce(reduced).build()?;
        prop_assert!(iter.operands()[0].strides()[..iter.reduced_dims()].iter().all(|&stride| stride == 0));
        let (visits, out) = (visited(&iter), iter.into_outputs().remove(0));
        prop_assert_eq!(visits, expected(&[out.view(), a.view()], a.shape()));
    }

    #[test]
    fn pieces_fit_32_bits_and_cover_the_plan(dims in dims(prop_oneof![-9..9_isize, -(1_isize << 33)..1 << 33])) {
        let [a, b] = inputs(&dims);
        let (iter, mut visits) = (TensorIterator::builder("test").input(&a).input(&b).build()?, Vec::new());
        iter.split_32_bits(&mut |piece| {
            let fits = |strides| offsets(piece.shape(), strides).iter().all(|&offset| i32::try_from(offset).is_ok());
            prop_assert!(piece.operands().iter().all(|operand| fits(operand.strides())));
            visits.extend(visited(piece));
            Ok(())
        })?;
        visits.sort();
        prop_assert_eq!(visits, visited(&iter));
    }
}

#[test]
fn dimensions_are_ordered_joined_and_classified() -> Result<()> {
    let x = Tensor::zeros([4, 5, 6], DType::F32, &Device::cpu())?;
    let permuted = x.permute([2, 0, 1])?;
    let iter = TensorIterator::builder("test").new_output(DType::F32).input(&permuted).build()?;
    assert_eq!((iter.shape(), iter.access(1)), (&[120][..], Access::Dense));
    assert_eq!(iter.into_outputs()[0].strides(), permuted.strides());

    let (dense, row, column) =
        (permuted.contiguous()?, x.select(0, 0)?.select(1, 0)?, x.select(0, 0)?.select(0, 0)?.reshape_view([6, 1, 1])?);
    let iter = TensorIterator::builder("test").input(&dense).input(&permuted).input(&row).input(&column).build()?;
    assert_eq!(
        [0, 1, 2, 3].map(|operand| iter.access(operand)),
        [Access::Dense, Access::Transposed(2), Access::Strided, Access::Broadcast]
    );
    assert!(iter.to_string().starts_with("shape [5, 4, 6] on cpu"));
    Ok(())
}
