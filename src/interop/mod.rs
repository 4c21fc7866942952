//! Other libraries' arrays as tensors, and tensors as theirs, without a copy.
//!
//! Each module needs the Cargo feature of its name: `ndarray`, `cudarc`, `cublas` or `dlpack`. Slices, vectors and raw
//! pointers need none: see [`TensorView::from_slice`](crate::TensorView::from_slice),
//! [`Tensor::from_vec`](crate::Tensor::from_vec) and
//! [`TensorView::from_raw_parts`](crate::TensorView::from_raw_parts).

#[cfg(feature = "cublas")]
pub mod cublas;
#[cfg(feature = "cudarc")]
pub mod cudarc;
#[cfg(feature = "dlpack")]
pub mod dlpack;
#[cfg(feature = "ndarray")]
pub mod ndarray;

/// Fails unless the elements of a tensor of `dtype` are `T`s.
#[cfg(any(feature = "cudarc", feature = "ndarray"))]
fn check_element<T: crate::Element>(dtype: crate::DType) -> crate::Result<()> {
    if dtype == T::DTYPE {
        return Ok(());
    }
    let message = format!("the tensor holds {dtype}, not {}; ask for {dtype} or `cast` it first", T::DTYPE);
    Err(crate::Error::new(crate::ErrorKind::DType, message))
}
