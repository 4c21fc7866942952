//! Bad input gives a typed error that names the op and the values, and changes nothing.

use polyop::prelude::*;
use polyop::{ErrorKind, Result};

use crate::common::{cuda, devices, tensor};

#[track_caller]
fn fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
}

#[test]
fn each_kind_of_bad_input_is_named() -> Result<()> {
    use ErrorKind::{Argument, Dim, OutOfMemory, Overlap, Shape};
    for device in devices() {
        let (x, bytes) = (Tensor::ones([2, 3], DType::F32, &device)?, tensor(&[1_u8], &device));
        fails(x.add(x.transpose(0, 1)?), Shape, &["add", "[2, 3]", "[3, 2]"]);
        fails(x.gcd(&x), ErrorKind::DType, &["gcd", "f32"]);
        fails(bytes.add(300), ErrorKind::DType, &["add", "300", "u8"]);
        fails(ops::add::with().alpha(0.5).call(&bytes, 1), ErrorKind::DType, &["alpha", "0.5"]);
        fails(x.sum(47), Dim, &["sum", "47"]);
        fails(x.var([1, -1]), Dim, &["var", "twice"]);
        fails(x.narrow(1, 2, usize::MAX), Dim, &["narrow", "length 3"]);
        fails(x.as_strided([3], [-1], 1), Shape, &["as_strided", "-1"]);
        fails(x.clamp(None, None), Argument, &["clamp", "min", "max"]);
        fails(ops::exp(Dest), Argument, &["exp", "Dest"]);
        fails(x.cross(&x, 0), Shape, &["cross", "length 2"]);
        fails(x.to_vec::<f64>(), ErrorKind::DType, &["f32", "f64"]);
        fails(x.item::<f32>(), Shape, &["item", "6"]);
        fails(x.narrow(0, 0, 0)?.amax(0), Shape, &["amax", "[0, 3]"]);
        fails(Tensor::zeros([usize::MAX, 2], DType::U8, &device), Shape, &["zeros"]);
        fails(Tensor::zeros([1 << 50], DType::U8, &device), OutOfMemory, &["zeros", "1125899906842624"]);
        fails(x.clone().view_mut()?.expand([2, 2, 3])?.neg_(), Overlap, &["neg", "overlap"]);
        assert_eq!(x.sum(..)?.item::<f32>()?, 6.0);
    }
    fails(Tensor::from_vec(vec![1, 2, 3], [2, 2]), Shape, &["from_vec", "4", "3"]);
    Ok(())
}

#[test]
fn mixed_devices_are_an_error_and_never_a_copy() {
    let Some(gpu) = cuda() else { return };
    fails(tensor(&[1], &gpu).add(tensor(&[1], &Device::cpu())), ErrorKind::DeviceMismatch, &["add", "cuda:0", "cpu"]);
}

#[test]
fn a_call_that_fails_validation_leaves_its_destination_alone() -> Result<()> {
    for device in devices() {
        let mut x = tensor(&[1, 2], &device);
        assert!(x.add_(0.5).is_err());
        assert!(x.add_(tensor(&[1, 2, 3], &device)).is_err());
        assert!(ops::neg_out(tensor(&[5], &device), &mut x).is_err());
        assert_eq!(x.to_vec::<i32>()?, [1, 2]);
    }
    Ok(())
}

#[test]
fn interleaved_strides_are_written_only_if_no_two_elements_meet() -> Result<()> {
    let mut x = Tensor::zeros([9], DType::I32, &Device::cpu())?;
    x.view_mut()?.as_strided([2, 3], [3, 2], 0)?.add_(1)?;
    assert_eq!(x.to_vec::<i32>()?, [1, 0, 1, 1, 1, 1, 0, 1, 0]);
    fails(x.view_mut()?.as_strided([2, 3], [4, 2], 0)?.add_(1), ErrorKind::Overlap, &["add"]);
    Ok(())
}
