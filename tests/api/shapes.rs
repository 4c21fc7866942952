//! Views that cut, slide and retype, and the shapes that they refuse.

use polyop::prelude::*;
use polyop::{ErrorKind, Result, c64};

use crate::common::{devices, tensor};

fn counting(shape: &[usize], device: &Device) -> Result<Tensor> {
    Tensor::arange(0, shape.iter().product::<usize>(), 1, DType::I32, device)?.reshape(shape)
}

#[track_caller]
fn assert_holds(x: &TensorBase<impl Data>, shape: &[usize], values: &[i32]) {
    assert_eq!((x.shape(), &*x.to_vec::<i32>().unwrap()), (shape, values));
}

#[test]
fn lengths_are_inferred_and_flattened() -> Result<()> {
    let x = counting(&[2, 3, 4], &Device::cpu())?;
    assert_eq!(x.reshape([INFER, 4])?.shape(), [6, 4]);
    assert_eq!(x.reshape_view([2, INFER, 2])?.shape(), [2, 6, 2]);
    assert_eq!(x.flatten(..)?.shape(), [24]);
    assert_eq!(x.flatten(1..)?.shape(), [2, 12]);
    assert_eq!(x.flatten(..=-2)?.shape(), [6, 4]);
    assert_eq!(x.flatten(0..3)?.as_ptr(), x.as_ptr());
    assert_eq!(x.sum(..)?.flatten(..)?.shape(), [1]);
    assert_holds(&counting(&[2, 2], &Device::cpu())?.t()?.flatten(..)?, &[4], &[0, 2, 1, 3]);
    Ok(())
}

#[test]
fn windows_diagonals_and_parts_hold_what_pytorch_gives() -> Result<()> {
    for device in devices() {
        let (line, matrix) = (counting(&[7], &device)?, counting(&[3, 4], &device)?);
        assert_holds(&line.unfold(0, 3, 2)?, &[3, 3], &[0, 1, 2, 2, 3, 4, 4, 5, 6]);
        assert_holds(&line.flip([0])?.unfold(0, 2, 100)?, &[1, 2], &[6, 5]);
        assert_holds(&matrix.diagonal(0, 0, 1)?, &[3], &[0, 5, 10]);
        assert_holds(&matrix.diagonal(2, 0, 1)?, &[2], &[2, 7]);
        assert_holds(&matrix.diagonal(1, -1, -2)?, &[2], &[4, 9]);
        assert_holds(&matrix.diagonal(isize::MIN, 0, 1)?, &[0], &[]);
        assert_holds(&Tensor::eye(2, DType::I32, &device)?, &[2, 2], &[1, 0, 0, 1]);

        let values =
            |parts: Vec<TensorView<'_>>| parts.iter().map(|part| part.to_vec()).collect::<Result<Vec<Vec<i32>>>>();
        assert_eq!(values(line.split(0, 5)?)?, [&[0, 1, 2, 3, 4][..], &[5, 6]]);
        assert_eq!(values(line.chunk(-1, 3)?)?, [&[0, 1, 2][..], &[3, 4, 5], &[6]]);
        assert_eq!(line.narrow(0, 0, 0)?.chunk(0, 3)?.len(), 3);
        assert_eq!(values(matrix.unbind(1)?)?, [[0, 4, 8], [1, 5, 9], [2, 6, 10], [3, 7, 11]]);

        let (greatest, place) = matrix.flip([1])?.max(1)?;
        assert_eq!((greatest.to_vec::<i32>()?, place.to_vec::<i64>()?), (vec![3, 7, 11], vec![0, 0, 0]));
    }
    Ok(())
}

#[test]
fn parts_of_complex_numbers_and_bytes_are_views() -> Result<()> {
    for device in devices() {
        let mut z = ops::complex(tensor(&[1.0_f32, 2.0], &device), tensor(&[3.0_f32, 4.0], &device))?;
        assert_eq!(z.flip([0])?.imag()?.to_vec::<f32>()?, [4.0, 3.0]);
        z.view_mut()?.real()?.neg_()?;
        assert_eq!(z.to_vec::<c64>()?, [c64::new(-1.0, 3.0), c64::new(-2.0, 4.0)]);
        assert_eq!(z.reinterpret(DType::F32)?.to_vec::<f32>()?, [-1.0, 3.0, -2.0, 4.0]);

        let bytes = tensor(&[1.0_f32, -2.0], &device).into_reinterpret(DType::U8)?;
        assert_eq!(bytes.to_vec::<u8>()?, [0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0]);
        assert_eq!(bytes.narrow(0, 4, 4)?.reinterpret(DType::F32)?.to_vec::<f32>()?, [-2.0]);
        assert_eq!(bytes.narrow(0, 1, 4)?.reinterpret(DType::F32).unwrap_err().kind(), ErrorKind::Shape);
    }
    Ok(())
}

#[test]
fn an_empty_view_does_not_lead_to_misaligned_elements() -> Result<()> {
    let words = [0_u64; 3];
    let bytes = TensorView::from_slice(&words, [3])?.reinterpret(DType::U8)?;
    let odd = TensorView::from_slice(&bytes.as_slice::<u8>()?[1..17], [16])?;
    assert_eq!(odd.narrow(0, 0, 0)?.reinterpret(DType::F64).unwrap_err().kind(), ErrorKind::Argument);
    assert!(TensorView::from_slice::<u8>(&[], [0])?.reinterpret(DType::F64)?.as_slice::<f64>()?.is_empty());
    Ok(())
}

#[test]
fn a_mutable_part_cannot_reach_its_neighbour() -> Result<()> {
    let mut x = counting(&[4], &Device::cpu())?;
    let (front, _back) = x.view_mut()?.split_at(0, 2)?;
    assert!(front.as_strided([4], [1], 0).is_err());
    assert!(x.view_mut()?.unfold(0, 2, 1).and_then(|windows| windows.unbind(0)).is_err());
    Ok(())
}

#[test]
fn bad_arguments_are_named_with_their_op() -> Result<()> {
    let x = counting(&[2, 3, 4], &Device::cpu())?;
    let errors = [
        ("reshape", "product is 5", x.reshape([INFER, 5]).err()),
        ("reshape", "only one", x.reshape([INFER, INFER]).err()),
        ("flatten", "3", x.flatten(3..).err()),
        ("t", "[2, 3, 4]", x.t().err()),
        ("unfold", "windows of 5", x.unfold(2, 5, 1).err()),
        ("diagonal", "1 and -2", x.diagonal(0, 1, -2).err()),
        ("split", "length 0", x.split(0, 0).err()),
        ("split_at", "9", x.split_at(0, 9).err()),
        ("chunk", "at least one", x.chunk(0, 0).err()),
        ("unbind", "-4", x.unbind(-4).err()),
        ("imag", "i32", x.imag().err()),
        ("reinterpret", "bool", x.reinterpret(DType::Bool).err()),
        ("reinterpret", "contiguous last dim", x.transpose(0, 2)?.reinterpret(DType::U8).err()),
        ("tril", "[24]", x.flatten(..)?.tril(0).err()),
        ("roll", "[1, 2]", x.roll([1, 2], [0]).err()),
        ("pad", "[-3, -2]", x.pad([-3, -2], 0).err()),
        ("pad", "[1]", x.pad([1], 0).err()),
        ("tile", "", x.tile([usize::MAX / 2, 1, 1]).err()),
    ];
    for (op, words, error) in errors {
        let message = error.map(|error| error.to_string()).unwrap_or_default();
        assert!(message.starts_with(&format!("{op}: ")) && message.contains(words), "{op}, {words}: {message}");
    }
    Ok(())
}
