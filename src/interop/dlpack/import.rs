//! Using another library's tensor.

use std::ffi::c_void;
use std::fmt;

use dlpark::ffi::DLDeviceType;
use dlpark::{AllocationDeleter, DlpackFlags, Managed, ManagedTensorBase};

use super::invalid;
use super::peer::{Loan, Next, Peer};
use super::types::{find_device, find_dtype};
use crate::{Device, Error, ErrorKind, Result, TensorView, TensorViewMut};

/// Another library's tensor. Dropping it gives the memory back, after the work that polyop has queued on it.
pub struct Imported {
    /// Reached only through borrows of `self`, and written only if it is writable.
    elements: TensorViewMut<'static>,
    is_writable: bool,
    _loan: Loan<AllocationDeleter>,
}

impl Imported {
    /// A read-only view of it.
    pub fn view(&self) -> TensorView<'_> {
        self.elements.view()
    }

    /// A view through which the other library's tensor is changed. An error if that is marked read-only.
    pub fn view_mut(&mut self) -> Result<TensorViewMut<'_>> {
        if !self.is_writable {
            let message = "the DLPack tensor is read-only; copy it with `view().to_tensor()`";
            return Err(Error::new(ErrorKind::Argument, message).in_op("view_mut"));
        }
        self.elements.view_mut()
    }

    /// Marks it read-only, so that [`view_mut`](Self::view_mut) is an error.
    ///
    /// A legacy tensor cannot carry that mark, and so is imported as writable. Call this on one that its library
    /// takes to be constant, as JAX does.
    #[must_use]
    pub fn into_read_only(self) -> Self {
        Self { is_writable: false, ..self }
    }
}

impl fmt::Debug for Imported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let view = &self.elements;
        (f.debug_struct("Imported").field("dtype", &view.dtype()).field("shape", &view.shape()))
            .field("device", view.device())
            .finish_non_exhaustive()
    }
}

/// Opens the device that a DLPack tensor is on.
pub fn device(tensor: &Managed<impl ManagedTensorBase>) -> Result<Device> {
    let (backend, ordinal) = find_device(tensor.validate().map_err(invalid)?.device())?;
    Device::open(backend, ordinal)
}

/// Takes a DLPack tensor, versioned or legacy, to be used on `device`: the one that [`device`] gives, or an
/// adopted stream on the same GPU. CUDA's managed memory belongs to no one GPU, so it may be used on any, once the
/// other GPUs' work on it is done.
///
/// On CUDA this waits for the whole GPU, and dropping the result waits for `device`.
///
/// # Safety
/// `tensor` must describe initialised memory truthfully, with only 0 and 1 in a `bool`. While the result lives,
/// nothing else may write the elements, nor read them once they are written through it.
pub unsafe fn import(tensor: Managed<impl ManagedTensorBase>, device: &Device) -> Result<Imported> {
    // SAFETY: passed on to the caller.
    unsafe { take(tensor, device, Peer::UNKNOWN) }.map_err(|error| error.in_op("dlpack::import"))
}

/// As [`import`], from a library that uses the tensor on the CUDA stream `stream`. The host does not wait: the
/// device waits for `stream` now, and `stream` waits for the device when the result is dropped.
///
/// `stream` is null for the default stream, and is ignored on the CPU.
///
/// # Safety
/// As for [`import`]. `stream` must be a `CUstream` of the GPU's primary context, other than the per-thread stream,
/// while the result lives. The library's other uses of the tensor, and its free, must be ordered with it.
pub unsafe fn import_on(
    tensor: Managed<impl ManagedTensorBase>,
    device: &Device,
    stream: *mut c_void,
) -> Result<Imported> {
    // SAFETY: passed on to the caller.
    unsafe { take(tensor, device, Peer::on(stream)) }.map_err(|error| error.in_op("dlpack::import"))
}

/// # Safety
/// As for [`import`], and the other library's work goes to `peer`.
unsafe fn take(tensor: Managed<impl ManagedTensorBase>, device: &Device, peer: Peer) -> Result<Imported> {
    let described = tensor.validate().map_err(invalid)?;
    let (backend, ordinal) = find_device(described.device())?;
    let is_managed = described.device().device_type == DLDeviceType::CUDAMANAGED;
    if backend != device.backend().name() || (ordinal != device.ordinal() && !is_managed) {
        let message =
            format!("the tensor is on {backend}:{ordinal}, not on {device}; `dlpack::device` opens its device");
        return Err(Error::new(ErrorKind::DeviceMismatch, message));
    }
    let dtype = find_dtype(described.dtype())?;
    let (shape, strides) = (narrow(described.shape())?, narrow(&described.strides_or_compact().map_err(invalid)?)?);
    let offset = usize::try_from(described.byte_offset()).map_err(invalid)?;
    let data = described.data_ptr().cast::<u8>().cast_mut();
    // Null stays null, so that it is refused.
    let first = if data.is_null() { data } else { data.wrapping_add(offset) };
    // SAFETY: the caller vouches for the memory. The loan keeps it until the view and the work on it are done.
    let elements = unsafe { TensorViewMut::from_raw_parts(first, dtype, &shape, &strides, device)? };
    peer.hand_over(device, Next::Polyop)?;
    let is_writable = !tensor.flags().contains(DlpackFlags::READ_ONLY);
    Ok(Imported { elements, is_writable, _loan: Loan::new(tensor.into_deleter(), device, peer, Next::Peer) })
}

fn narrow<T: TryFrom<i64, Error: fmt::Display>>(values: &[i64]) -> Result<Vec<T>> {
    values.iter().map(|&value| T::try_from(value).map_err(invalid)).collect()
}
