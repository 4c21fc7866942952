//! Runs polyop's ops on NVIDIA's GPUs. Depend on `polyop` instead.
//!
//! Kernels are generated as PTX and compiled by the driver, which is loaded at run time.

mod driver;
mod ptx;

use std::ffi::c_void;

use driver::Stream;
use polyop_core::kernel::{Backend, Claim, register_backend};
use polyop_core::{Device, Error, ErrorKind, Result};

register_backend!(
    Backend::new("cuda", driver::count, |ordinal| Ok(Box::new(Stream::create(ordinal)?)))
        .with_priority(100)
        .with_claims(Claim::ALL)
);
polyop_gpu::register_kernels!("cuda", stream_of);

fn stream_of(device: &Device) -> Result<&Stream> {
    device.driver().ok_or_else(|| Error::new(ErrorKind::DeviceMismatch, format!("{device} is no CUDA device")))
}

/// A device on GPU `ordinal` whose work goes to the caller's `CUstream`. Null is the default stream.
///
/// It is a device of its own: tensors reach it with `to`, which orders the two streams. Its calls can be
/// captured in a CUDA graph, and memory that they allocate or free then stays reserved until it is dropped.
///
/// # Safety
/// `stream` must belong to the GPU's primary context, as streams of the CUDA runtime, PyTorch and `cudarc` do.
/// It must outlive the device and its tensors, and must not be the per-thread default stream.
pub unsafe fn adopt_stream(ordinal: usize, stream: *mut c_void) -> Result<Device> {
    Device::from_driver("cuda", ordinal, stream_of(&Device::open("cuda", ordinal)?)?.sibling(stream)?)
}

/// The `CUstream` of a CUDA device, in its GPU's primary context. A hand-written kernel is launched on it.
pub fn stream(device: &Device) -> Result<*mut c_void> {
    Ok(stream_of(device)?.handle())
}

/// Makes the later work of a CUDA device wait for what the caller's `stream` has been given so far. The host
/// does not wait. Call it before polyop uses memory that `stream` has used.
///
/// During a graph capture, a stream that waits for a captured one joins the capture. It is an error, which leaves
/// the capture good, if the device is not adopted, if the default stream would join, or if the stream that is to
/// wait is captured and the other is not in its capture.
///
/// # Safety
/// `stream` must be a `CUstream` of the primary context of the device's GPU, or null for the default stream.
pub unsafe fn wait_for_stream(device: &Device, stream: *mut c_void) -> Result<()> {
    let own = stream_of(device)?;
    // SAFETY: passed on to the caller.
    unsafe { own.order(stream, own.handle()) }
}

/// Makes the later work of the caller's `stream` wait for what a CUDA device has been given so far. The host
/// does not wait. Call it before `stream` uses or frees memory that polyop has used. During a graph capture it has
/// the rules of [`wait_for_stream`].
///
/// # Safety
/// As for [`wait_for_stream`].
pub unsafe fn make_stream_wait(device: &Device, stream: *mut c_void) -> Result<()> {
    let own = stream_of(device)?;
    // SAFETY: passed on to the caller.
    unsafe { own.order(own.handle(), stream) }
}

/// How many kernels polyop has launched on a CUDA device, and compiled for its GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelStats {
    /// Launches on the device's stream.
    pub launched: u64,
    /// Kernels compiled for its GPU in this process.
    pub compiled: usize,
}

/// The counts so far.
pub fn kernel_stats(device: &Device) -> Result<KernelStats> {
    Ok(stream_of(device)?.kernel_stats())
}

/// What `polyop::interop` needs of the driver. Not part of the API.
#[doc(hidden)]
pub mod __interop {
    use std::any::Any;
    use std::sync::Arc;

    use super::{Device, Result, c_void, stream_of};

    /// [`adopt_stream`](super::adopt_stream), with a device that holds `owner` until it is done with the stream.
    ///
    /// # Safety
    /// As for `adopt_stream`, where `owner` keeps the stream alive.
    pub unsafe fn adopt(ordinal: usize, stream: *mut c_void, owner: Arc<dyn Any + Send + Sync>) -> Result<Device> {
        let mut adopted = stream_of(&Device::open("cuda", ordinal)?)?.sibling(stream)?;
        adopted.owner = Some(owner);
        Device::from_driver("cuda", ordinal, adopted)
    }

    /// Waits for every stream of the device's GPU, and leaves a fault for the next `synchronize`.
    pub fn wait_for_gpu(device: &Device) -> Result<()> {
        stream_of(device)?.wait_for_gpu()
    }

    /// As [`wait_for_gpu`], for the device's stream alone.
    pub fn wait_for_device(device: &Device) -> Result<()> {
        stream_of(device)?.wait()
    }

    /// Ends a loan of memory: puts the later work of `lender` after the work of `borrower` so far. The host waits
    /// if only the lender is being captured, and it is an error if the borrower is in a capture without the lender.
    ///
    /// # Safety
    /// Both are streams of the primary context of the device's GPU.
    pub unsafe fn take_back(device: &Device, borrower: *mut c_void, lender: *mut c_void) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { stream_of(device)?.take_back(borrower, lender) }
    }

    /// Has a CUDA device drop `memory` once it has waited for the stream `borrower`, or with `None` for its whole GPU.
    pub fn postpone_free(device: &Device, borrower: Option<*mut c_void>, memory: Box<dyn Send>) {
        match stream_of(device) {
            Ok(stream) => stream.postpone_free(borrower, memory),
            Err(_) => std::mem::forget(memory),
        }
    }
}

/// Lets tests generate kernels without a GPU. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::ptx::Features;
}
