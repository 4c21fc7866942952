//! The application's side of a GPU: its context, streams and kernels, through `cudarc`.
//!
//! A test of order first stalls the stream that should come first, so that a missing wait gives wrong values
//! every time.

mod captures;
#[cfg(feature = "cublas")]
mod cublas;
#[cfg(feature = "cudarc")]
mod cudarc;
#[cfg(feature = "dlpack")]
mod dlpack;
mod graphs;
mod streams;

use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;

use ::cudarc::driver::{CudaContext, CudaGraph, CudaStream, result, sys};
use anyhow::{Context, Result};
use polyop::{Device, cuda};

const LEN: usize = 4096;

struct Application {
    /// Polyop's own `cuda:0`.
    device: Device,
    context: Arc<CudaContext>,
    module: sys::CUmodule,
}

/// A stream of the application, and the device that has adopted it, which is dropped first.
struct Adopted {
    device: Device,
    stream: Arc<CudaStream>,
}

fn on_gpu(test: impl FnOnce(&Application) -> Result<()>) {
    let _turn = crate::turns::take();
    let Some(device) = crate::common::cuda() else { return };
    let (context, source) = (CudaContext::new(0).unwrap(), CString::new(include_str!("kernels.ptx")).unwrap());
    // SAFETY: the context is current, and the PTX ends in a zero.
    let module = unsafe { result::module::load_data(source.as_ptr().cast()) }.unwrap();
    let application = Application { device, context, module };
    test(&application).unwrap();
    application.context.synchronize().unwrap();
}

/// Compiling a kernel or allocating may wait for the GPU and so hide a race. The second round does neither.
fn twice(mut round: impl FnMut(i32) -> Result<()>) -> Result<()> {
    round(1).and_then(|()| round(2))
}

/// The graph of `body`, captured in the strictest mode.
fn capture(adopted: &Adopted, body: impl FnOnce() -> polyop::Result<()>) -> Result<CudaGraph> {
    adopted.stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    let result = body();
    let graph = adopted.stream.end_capture(sys::CUgraphInstantiate_flags(0));
    result?;
    graph?.context("nothing was captured")
}

fn handle(stream: &CudaStream) -> *mut c_void {
    stream.cu_stream().cast()
}

#[track_caller]
fn assert_all(values: &[i32], expected: i32) {
    assert_eq!((values.len(), values.iter().find(|&&value| value != expected)), (LEN, None), "expected {expected}");
}

impl Application {
    fn adopted(&self) -> Result<Adopted> {
        let stream = self.context.new_stream()?;
        // SAFETY: the stream is of the primary context, and the tests drop their tensors before it.
        Ok(Adopted { device: unsafe { cuda::adopt_stream(0, handle(&stream))? }, stream })
    }

    /// # Safety
    /// `argument` and `blocks` suit the kernel, and `stream` is alive.
    unsafe fn launch(&self, kernel: &CStr, stream: *mut c_void, blocks: usize, mut argument: u64) -> Result<()> {
        self.context.bind_to_thread()?;
        // SAFETY: each kernel takes one 64-bit argument; the rest is passed on to the caller.
        unsafe {
            let function = result::module::get_function(self.module, kernel.into())?;
            let arguments = &mut [(&raw mut argument).cast()];
            Ok(result::launch_kernel(function, (blocks as u32, 1, 1), (1, 1, 1), 0, stream.cast(), arguments)?)
        }
    }

    /// Holds up a stream for 100 ms.
    fn stall(&self, stream: &CudaStream) -> Result<()> {
        // SAFETY: the kernel touches no memory.
        unsafe { self.launch(c"stall", handle(stream), 1, 100_000_000) }
    }

    fn stall_device(&self, device: &Device) -> Result<()> {
        // SAFETY: the device keeps its stream, which is of this context.
        self.stall(&*unsafe { self.context.wrap_borrowed_stream(cuda::stream(device)?.cast()) })
    }
}

/// Sets `LEN` 32-bit elements, as work on `stream`.
///
/// # Safety
/// They are device memory that stays allocated until that is done.
unsafe fn fill(first: *const u8, value: i32, stream: &CudaStream) -> Result<()> {
    stream.context().bind_to_thread()?;
    // SAFETY: passed on to the caller.
    Ok(unsafe { sys::cuMemsetD32Async(first.addr() as u64, value as u32, LEN, stream.cu_stream()) }.result()?)
}
