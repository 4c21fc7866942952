//! Matrix products on NVIDIA's tensor cores, through cuBLAS.
//!
//! In half precision they are over ten times as fast as [`ops::matmul`](crate::ops::matmul). But cuBLAS rounds in its
//! own way, so **the bits differ** from polyop's, and may differ between GPUs, versions of cuBLAS and batch sizes.
//!
//! ```no_run
//! use polyop::interop::cublas::Cublas;
//! use polyop::prelude::*;
//!
//! let device: Device = "cuda".parse()?;
//! let mut cublas = Cublas::new(&device)?;
//! let x = Tensor::ones([4096, 4096], DType::BF16, &device)?;
//! let y = cublas.matmul(&x, &x.t()?)?.relu()?;
//! # Ok::<(), polyop::Error>(())
//! ```

use std::ffi::{c_int, c_void};
use std::fmt::Debug;
use std::sync::Arc;

use cudarc::cublas::sys::{self, cublasComputeType_t as Compute, cublasOperation_t as Operation, cudaDataType as Type};
use cudarc::cublas::{CudaBlas, result};
use cudarc::driver::CudaContext;
use cudarc::driver::result::ctx;

use crate::{DType, Data, Device, Error, ErrorKind, INFER, Result, Tensor, TensorBase, TensorView, cuda};

/// A handle of cuBLAS whose work goes to one device's stream, in order with polyop's own.
#[derive(Debug)]
pub struct Cublas {
    handle: CudaBlas,
    context: Arc<CudaContext>,
    device: Device,
}

impl Cublas {
    /// A handle for a CUDA device. It needs the cuBLAS library, which is no part of the driver. Without it this is an
    /// error, unless panics abort: `cudarc` reports a missing library only by panicking.
    pub fn new(device: &Device) -> Result<Self> {
        let new = || {
            let stream = cuda::stream(device)?;
            let _own = OwnContext::keep()?;
            let context = CudaContext::new(device.ordinal()).map_err(failure)?;
            // Where cudarc loads the library at run time, it panics if there is none.
            let handle =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| CudaBlas::new(context.default_stream())))
                    .map_err(|_| Error::new(ErrorKind::DeviceUnavailable, "the cuBLAS library was not found"))?
                    .map_err(failure)?;
            // SAFETY: the stream is of this context, and the device that is kept here keeps it alive.
            unsafe { result::set_stream(*handle.handle(), stream.cast()) }.map_err(failure)?;
            let mode = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
            // SAFETY: the handle is valid.
            unsafe { sys::cublasSetMathMode(*handle.handle(), mode) }.result().map_err(failure)?;
            Ok(Self { handle, context, device: device.clone() })
        };
        new().map_err(|error: Error| error.in_op("cublas"))
    }

    /// The product of two matrices, of two batches of one shape, or of a batch and a matrix on its right. Both have one
    /// float dtype. `f32` factors are rounded to TF32, which keeps 11 bits, and all but `f64` are summed in `f32`.
    pub fn matmul(&mut self, a: &TensorBase<impl Data>, b: &TensorBase<impl Data>) -> Result<Tensor> {
        self.multiply(a.view(), b.view()).map_err(|error| error.in_op("cublas::matmul"))
    }

    fn multiply(&mut self, a: TensorView<'_>, b: TensorView<'_>) -> Result<Tensor> {
        let (dtype, device) = (a.dtype(), &self.device);
        if let Some(other) = [a.device(), b.device()].into_iter().find(|&other| other != device) {
            return Err(Error::new(
                ErrorKind::DeviceMismatch,
                format!("the handle is for {device}, but a factor is on {other}"),
            ));
        }
        let (ty, compute) = match (dtype, b.dtype() == dtype) {
            (DType::F16, true) => (Type::CUDA_R_16F, Compute::CUBLAS_COMPUTE_32F),
            (DType::BF16, true) => (Type::CUDA_R_16BF, Compute::CUBLAS_COMPUTE_32F),
            (DType::F32, true) => (Type::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F_FAST_TF32),
            (DType::F64, true) => (Type::CUDA_R_64F, Compute::CUBLAS_COMPUTE_64F),
            _ => {
                return Err(Error::new(
                    ErrorKind::DType,
                    format!("the factors are {dtype} and {}, but must be one kind of float", b.dtype()),
                ));
            }
        };
        let (shape, terms) = match (a.shape(), b.shape()) {
            ([batch @ .., rows, terms], [other @ .., inner, columns])
                if terms == inner && (other.is_empty() || batch == other) =>
            {
                ([batch, &[*rows, *columns]].concat(), *terms)
            }
            (a, b) => {
                return Err(Error::new(
                    ErrorKind::Shape,
                    format!("shapes {a:?} and {b:?} are not [.., m, k] and [.., k, n] with one batch"),
                ));
            }
        };
        if a.numel() == 0 || b.numel() == 0 {
            return Tensor::zeros(shape, dtype, device);
        }
        let (columns, rows) =
            (shape[shape.len() - 1], if b.rank() == 2 { a.numel() / terms } else { shape[shape.len() - 2] });
        let [left, right] = &mut [None, None];
        let (a, b) = (Factor::of(&a, [rows, terms], left)?, Factor::of(&b, [terms, columns], right)?);
        // SAFETY: cuBLAS writes every element, and the tensor is dropped if it fails.
        let out = unsafe { Tensor::unwritten(&shape, dtype, device)? };
        let (wide, narrow) = ([1.0_f64, 0.0], [1.0_f32, 0.0]);
        let scale = |index: usize| -> *const c_void {
            if dtype == DType::F64 { (&raw const wide[index]).cast() } else { (&raw const narrow[index]).cast() }
        };
        let [m, n, k, count] = [int(rows)?, int(columns)?, int(terms)?, int(a.batch.shape()[0])?];
        let _own = OwnContext::keep()?;
        self.context.bind_to_thread().map_err(failure)?;
        // cuBLAS sees each matrix as its transpose, so the factors change places.
        // SAFETY: the lengths and strides are those of the tensors, whose memory is freed in the order of this stream.
        #[rustfmt::skip]
        unsafe {
            result::gemm_strided_batched_ex(
                *self.handle.handle(), b.operation, a.operation, n, m, k, scale(0),
                b.batch.as_ptr().cast(), ty, b.pitch, b.batch.strides()[0] as i64,
                a.batch.as_ptr().cast(), ty, a.pitch, a.batch.strides()[0] as i64,
                scale(1), out.as_ptr().cast_mut().cast(), ty, n, (rows * columns) as i64,
                count, compute, sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            ).map_err(failure)?;
        };
        Ok(out)
    }
}

/// A batch of matrices whose rows or columns are contiguous.
struct Factor<'a> {
    batch: TensorView<'a>,
    operation: Operation,
    pitch: c_int,
}

impl<'a> Factor<'a> {
    /// It makes a `copy` only if cuBLAS cannot take the tensor's layout.
    fn of(tensor: &'a TensorView<'_>, [rows, columns]: [usize; 2], copy: &'a mut Option<Tensor>) -> Result<Self> {
        let (shape, plain) = ([INFER, rows, columns], Operation::CUBLAS_OP_N);
        if let Ok(batch) = tensor.view().reshape_view(shape) {
            match *batch.strides() {
                [step, pitch, 1] if step >= 0 && pitch >= columns as isize => {
                    return Ok(Self { batch, operation: plain, pitch: int(pitch as usize)? });
                }
                [step, 1, pitch] if step >= 0 && pitch >= rows as isize => {
                    return Ok(Self { batch, operation: Operation::CUBLAS_OP_T, pitch: int(pitch as usize)? });
                }
                _ => {}
            }
        }
        let batch = copy.insert(tensor.contiguous()?).view().reshape_view(shape)?;
        Ok(Self { batch, operation: plain, pitch: int(columns)? })
    }
}

/// Gives the thread its CUDA context back when it is dropped, since `cudarc` leaves its own current.
struct OwnContext(cudarc::driver::sys::CUcontext);

impl OwnContext {
    fn keep() -> Result<Self> {
        Ok(Self(ctx::get_current().map_err(failure)?.unwrap_or(std::ptr::null_mut())))
    }
}

impl Drop for OwnContext {
    fn drop(&mut self) {
        // SAFETY: the thread had this context, or none, a moment ago.
        let _ = unsafe { ctx::set_current(self.0) };
    }
}

fn int(len: usize) -> Result<c_int> {
    len.try_into().map_err(|_| Error::new(ErrorKind::Shape, format!("cuBLAS takes no length or stride of {len}")))
}

fn failure(error: impl Debug) -> Error {
    Error::new(ErrorKind::Backend, format!("cudarc failed: {error:?}"))
}
