//! Arrays of `ndarray`. Its own arithmetic and indexing give the expected values.

use ndarray::{Array, Array2, Array3, ArrayD, arr0, array, s};
use polyop::ErrorKind;
use polyop::interop::ndarray::{as_array, as_array_mut, from_array, view, view_mut};
use polyop::prelude::*;

use crate::turns::{on_cpu, on_each_device};

fn block() -> Array3<i32> {
    Array::from_shape_fn((4, 5, 6), |(i, j, k)| (100 * i + 10 * j + k) as i32)
}

fn steps() -> impl Iterator<Item = [isize; 3]> {
    let steps = [1, 2, -1, -3, 7];
    steps.into_iter().flat_map(move |a| steps.into_iter().flat_map(move |b| steps.map(|c| [a, b, c])))
}

#[test]
fn a_view_with_any_steps_is_read_in_place_and_comes_back_the_same() {
    on_cpu(|| {
        let block = block();
        for [a, b, c] in steps() {
            let part = block.slice(s![..;a, 1..;b, ..;c]).permuted_axes([2, 0, 1]);
            let tensor = view(part)?;
            assert_eq!(tensor.as_ptr(), part.as_ptr().cast());
            assert_eq!(as_array::<i32>(&tensor.mul(2)?)?, (&part * 2).into_dyn());
            let back = as_array::<i32>(&tensor)?;
            assert_eq!((back.as_ptr(), back), (part.as_ptr(), part.into_dyn()));
        }
        Ok(())
    });
}

#[test]
fn a_mutable_view_with_any_steps_changes_its_own_elements_alone() {
    on_cpu(|| {
        for [a, b, c] in steps() {
            let (mut ours, mut expected) = (block(), block());
            let mut part = view_mut(ours.slice_mut(s![..;a, 1..;b, ..;c]))?;
            part.neg_()?;
            as_array_mut::<i32>(&mut part)?[[0, 0, 0]] = 7;
            let mut part = expected.slice_mut(s![..;a, 1..;b, ..;c]);
            part.mapv_inplace(|x| -x);
            part[[0, 0, 0]] = 7;
            assert_eq!(ours, expected);
        }
        Ok(())
    });
}

#[test]
fn an_owned_array_keeps_its_memory_and_strides() {
    on_cpu(|| {
        let array = block().slice_move(s![1..;-1, ..;2, 2..]).reversed_axes();
        let (expected, address) = (array.clone().into_dyn(), array.as_ptr());
        let tensor = from_array(array)?;
        assert_eq!(tensor.as_ptr(), address.cast());
        assert_eq!(as_array::<i32>(&tensor)?, expected);
        Ok(())
    });
}

#[test]
fn empty_scalar_and_broadcast_arrays_pass_both_ways() {
    on_cpu(|| {
        let mut empty = from_array(Array2::<f64>::zeros((3, 0)))?;
        assert_eq!(as_array_mut::<f64>(&mut empty)?.shape(), [3, 0]);
        assert_eq!(as_array::<i32>(&view(block().slice(s![..;-1, 0..0, ..]))?)?, ArrayD::<i32>::zeros(vec![4, 0, 6]));
        assert_eq!(as_array::<u8>(&view(&arr0(7_u8))?)?, arr0(7).into_dyn());
        let row = array![true, false];
        let rows = row.broadcast((3, 2)).unwrap();
        assert_eq!(as_array::<bool>(&view(rows)?)?, rows.into_dyn());
        Ok(())
    });
}

#[test]
fn writing_through_an_array_leaves_clones_alone() {
    on_cpu(|| {
        let mut x = Tensor::from_vec(vec![1, 2], [2])?;
        let clone = x.clone();
        as_array_mut::<i32>(&mut x)?.fill(9);
        assert_eq!((x.to_vec::<i32>()?, clone.to_vec::<i32>()?), (vec![9, 9], vec![1, 2]));
        Ok(())
    });
}

#[test]
fn a_tensor_that_is_no_such_array_is_an_error() {
    on_each_device(|device| {
        let mut x = Tensor::ones([1, 3], DType::F32, device)?;
        let (dtype, overlap) = match device.is_cpu() {
            true => (ErrorKind::DType, ErrorKind::Overlap),
            false => (ErrorKind::DeviceMismatch, ErrorKind::DeviceMismatch),
        };
        assert_eq!(as_array::<f64>(&x).unwrap_err().kind(), dtype);
        assert_eq!(as_array_mut::<f32>(&mut x.view_mut()?.expand([2, 3])?).unwrap_err().kind(), overlap);
        Ok(())
    });
}
