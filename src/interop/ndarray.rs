//! Arrays of the `ndarray` crate, with any strides.
//!
//! ```
//! use ndarray::{array, s};
//! use polyop::interop::ndarray::{as_array, view, view_mut};
//!
//! let mut matrix = array![[1.0_f32, 2.0], [3.0, 4.0]];
//! view_mut(matrix.slice_mut(s![..;-1, 0]))?.add_(view(&array![10.0_f32, 20.0])?)?;
//! assert_eq!(matrix, array![[21.0, 2.0], [13.0, 4.0]]);
//!
//! let sums = view(&matrix)?.sum(1)?;
//! assert_eq!(as_array::<f32>(&sums)?, array![23.0, 17.0].into_dyn());
//! # Ok::<(), polyop::Error>(())
//! ```

use ndarray::{Array, ArrayView, ArrayViewD, ArrayViewMut, ArrayViewMutD, Axis, Dimension, IxDyn};
use ndarray::{RawArrayView, ShapeBuilder, StrideShape};

use super::check_element;
use crate::{Data, DataMut, Device, Element, Error, ErrorKind, Result, Tensor, TensorBase, TensorView, TensorViewMut};

/// An array, or a view of one, as a read-only CPU tensor.
pub fn view<'a, T: Element, D: Dimension>(array: impl Into<ArrayView<'a, T, D>>) -> Result<TensorView<'a>> {
    let array = array.into();
    // SAFETY: the array's elements are host memory that nothing writes for `'a`, and CPU work is not queued.
    unsafe {
        TensorView::from_raw_parts(array.as_ptr().cast(), T::DTYPE, array.shape(), array.strides(), &Device::cpu())
    }
    .map_err(|error| error.in_op("ndarray::view"))
}

/// An array, or a mutable view of one, as a CPU tensor that ops can write to.
pub fn view_mut<'a, T: Element, D: Dimension>(array: impl Into<ArrayViewMut<'a, T, D>>) -> Result<TensorViewMut<'a>> {
    let mut array = array.into();
    let first = array.as_mut_ptr().cast();
    // SAFETY: the array's elements are host memory that is ours alone for `'a`, and CPU work is not queued.
    unsafe { TensorViewMut::from_raw_parts(first, T::DTYPE, array.shape(), array.strides(), &Device::cpu()) }
        .map_err(|error| error.in_op("ndarray::view_mut"))
}

/// A CPU tensor that takes over an array's memory and keeps its strides.
pub fn from_array<T: Element, D: Dimension>(array: Array<T, D>) -> Result<Tensor> {
    let (shape, strides) = (array.shape().to_vec(), array.strides().to_vec());
    let (data, first) = array.into_raw_vec_and_offset();
    let len = data.len();
    Tensor::from_vec(data, [len])
        .and_then(|whole| whole.as_strided(shape, strides, first.unwrap_or(0))?.to_tensor())
        .map_err(|error| error.in_op("ndarray::from_array"))
}

/// A CPU tensor as an array view. `T` must be the tensor's dtype.
pub fn as_array<T: Element>(tensor: &TensorBase<impl Data>) -> Result<ArrayViewD<'_, T>> {
    check::<T>(tensor).map_err(|error| error.in_op("ndarray::as_array"))?;
    let (lowest, layout) = ascending::<T>(tensor);
    // SAFETY: these are the tensor's initialised elements, which stay borrowed, and no stride is negative.
    let mut array = unsafe { RawArrayView::from_shape_ptr(layout, lowest).deref_into_view() };
    descending(tensor).for_each(|axis| array.invert_axis(axis));
    Ok(array)
}

/// A CPU tensor as a mutable array view. A tensor that shares its memory is copied first.
pub fn as_array_mut<T: Element>(tensor: &mut TensorBase<impl DataMut>) -> Result<ArrayViewMutD<'_, T>> {
    let tensor = check::<T>(tensor)
        .and_then(|()| tensor.view_mut())
        .and_then(|tensor| check_nested(&tensor).map(|()| tensor))
        .map_err(|error| error.in_op("ndarray::as_array_mut"))?;
    let (lowest, layout) = ascending::<T>(&tensor);
    // SAFETY: as in `as_array`; also, no other tensor has the memory, and each element has a place of its own.
    let mut array = unsafe { ArrayViewMut::from_shape_ptr(layout, lowest.cast_mut()) };
    descending(&tensor).for_each(|axis| array.invert_axis(axis));
    Ok(array)
}

fn check<T: Element>(tensor: &TensorBase<impl Data>) -> Result<()> {
    if !tensor.device().is_cpu() {
        let message = format!("the tensor is on {}; move it with `to(&Device::cpu())`", tensor.device());
        return Err(Error::new(ErrorKind::DeviceMismatch, message));
    }
    check_element::<T>(tensor.dtype())
}

/// The rule of `ndarray` for mutable views: each dimension steps over all those with smaller steps.
fn check_nested(tensor: &TensorViewMut<'_>) -> Result<()> {
    let mut steps: Vec<_> = steps(tensor).map(isize::unsigned_abs).zip(tensor.shape()).collect();
    steps.retain(|(_, len)| **len > 1);
    steps.sort_unstable();
    let span = steps.iter().try_fold(0, |span, &(step, len)| (step > span).then(|| span + step * (len - 1)));
    if span.is_some() || tensor.numel() == 0 {
        return Ok(());
    }
    let (shape, strides) = (tensor.shape(), tensor.strides());
    let message = format!("the tensor (shape {shape:?}, strides {strides:?}) may overlap itself; use `contiguous`");
    Err(Error::new(ErrorKind::Overlap, message))
}

/// The strides, with 0 for those that never reach memory and so may be anything.
fn steps(tensor: &TensorBase<impl Data>) -> impl Iterator<Item = isize> {
    let is_empty = tensor.numel() == 0;
    tensor.shape().iter().zip(tensor.strides()).map(move |(&len, &stride)| if len < 2 || is_empty { 0 } else { stride })
}

/// The elements from the lowest address up, because `ndarray` takes no negative strides with a pointer.
fn ascending<T>(tensor: &TensorBase<impl Data>) -> (*const T, StrideShape<IxDyn>) {
    let shape = IxDyn(tensor.shape());
    if tensor.numel() == 0 {
        return (std::ptr::dangling(), shape.into());
    }
    let lowest = steps(tensor).zip(tensor.shape()).map(|(step, &len)| step.min(0) * (len as isize - 1)).sum();
    let strides: Vec<_> = steps(tensor).map(isize::unsigned_abs).collect();
    (tensor.as_ptr().cast::<T>().wrapping_offset(lowest), shape.strides(IxDyn(&strides)))
}

/// The axes that [`ascending`] turned round.
fn descending(tensor: &TensorBase<impl Data>) -> impl Iterator<Item = Axis> {
    steps(tensor).enumerate().filter(|(_, step)| *step < 0).map(|(axis, _)| Axis(axis))
}
