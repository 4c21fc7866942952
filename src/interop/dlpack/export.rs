//! Giving a tensor away.

use std::ffi::c_void;

use dlpark::metadata::Dynamic;
use dlpark::versioned::Dlpack;
use dlpark::{Managed, ManagedTensorBase, legacy};

use super::invalid;
use super::peer::{Loan, Next, Peer};
use super::types::{describe_device, describe_dtype};
use crate::{ErrorKind, Result, Tensor};

/// Gives a tensor to another library, which may write to it and frees it when it is done.
///
/// It is copied only if it has clones, or a negative stride, on which PyTorch would abort the process. On CUDA this
/// waits for the whole GPU, and so does the free.
pub fn export(tensor: Tensor) -> Result<Dlpack> {
    hand_out_finished(tensor).map_err(|error| error.in_op("dlpack::export"))
}

/// As [`export`], for a library that will use the tensor on the CUDA stream `stream`. The host does not wait.
///
/// `stream` is null for the default stream, and is ignored on the CPU. A fault is reported by the device's next
/// synchronisation.
///
/// # Safety
/// `stream` must be a `CUstream` of the GPU's primary context, other than the per-thread stream, until the tensor is
/// freed. Every use of the tensor must be on it, or ordered before it by then.
pub unsafe fn export_on(tensor: Tensor, stream: *mut c_void) -> Result<Dlpack> {
    // SAFETY: passed on to the caller.
    hand_out(tensor, unsafe { Peer::on(stream) }).map_err(|error| error.in_op("dlpack::export"))
}

/// As [`export`], in the structure from before DLPack 1.0, which is the one that JAX takes. Its Python capsule is
/// named `dltensor`.
pub fn export_legacy(tensor: Tensor) -> Result<legacy::Dlpack> {
    hand_out_finished(tensor).map_err(|error| error.in_op("dlpack::export_legacy"))
}

/// As [`export_on`], in the structure of [`export_legacy`].
///
/// # Safety
/// As for [`export_on`].
pub unsafe fn export_legacy_on(tensor: Tensor, stream: *mut c_void) -> Result<legacy::Dlpack> {
    // SAFETY: passed on to the caller.
    hand_out(tensor, unsafe { Peer::on(stream) }).map_err(|error| error.in_op("dlpack::export_legacy"))
}

fn hand_out_finished<M: ManagedTensorBase>(tensor: Tensor) -> Result<Managed<M>> {
    let device = tensor.device().clone();
    // Only a synchronisation reports a fault, which the other library would never hear of.
    hand_out(tensor, Peer::UNKNOWN).and_then(|exported| device.synchronize().map(|()| exported))
}

fn hand_out<M: ManagedTensorBase>(mut tensor: Tensor, peer: Peer) -> Result<Managed<M>> {
    let (device, dtype) = (tensor.device().clone(), describe_dtype(tensor.dtype()));
    let described = describe_device(&device)?;
    if tensor.shape().iter().zip(tensor.strides()).any(|(&len, &stride)| len > 1 && stride < 0) {
        tracing::debug!(shape = ?tensor.shape(), "copying a flipped tensor to export it");
        tensor = tensor.contiguous()?;
    }
    // The other library may write, so no clone may keep the memory. A broadcast is not copied on write.
    match tensor.view_mut().map(drop) {
        Err(error) if error.kind() == ErrorKind::Overlap => tensor = tensor.contiguous()?,
        unshared => unshared?,
    }
    peer.hand_over(&device, Next::Peer)?;
    let first = if tensor.numel() == 0 { std::ptr::null() } else { tensor.as_ptr() };
    // A stride that is still negative never reaches memory.
    let strides: Vec<_> = tensor.strides().iter().map(|&stride| if stride < 0 { 1 } else { stride }).collect();
    let layout = Dynamic::new(tensor.shape(), strides).prepare_as::<M>().map_err(invalid)?;
    let mut exported = layout.initialize(Box::new(Loan::new(tensor, &device, peer, Next::Polyop)));
    exported.set_data(first.cast_mut().cast()).set_dtype(dtype).set_device(described);
    // SAFETY: this describes the tensor, which lives until the deleter runs and shares its memory with no other.
    Ok(unsafe { exported.finish() })
}
