//! A shared library through which PyTorch runs a user-defined op on its own tensors, without a copy.
//!
//! ```text
//! cargo build --release --features dlpack --example pytorch
//! python examples/pytorch/run.py target/release/examples/libpytorch.so --device cuda
//! ```

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};

use polyop::interop::dlpack::dlpark::ffi::DLManagedTensorVersioned;
use polyop::interop::dlpack::dlpark::versioned::Dlpack;
use polyop::interop::dlpack::{self, Imported};
use polyop::prelude::*;

/// `x * sigmoid(beta * x)`.
#[pointwise]
fn swish<T: Float>(x: T, beta: T) -> T {
    x * (beta * x).sigmoid()
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs `body`, and keeps its error for [`example_last_error`].
fn reported<T>(body: impl FnOnce() -> anyhow::Result<T>) -> Option<T> {
    body().map_err(|error| LAST_ERROR.set(CString::new(error.to_string()).unwrap_or_default())).ok()
}

/// # Safety
/// As for [`example_swish_`].
unsafe fn import(tensor: *mut DLManagedTensorVersioned, stream: *mut c_void) -> anyhow::Result<Imported> {
    // SAFETY: passed on to the caller.
    unsafe {
        let tensor = Dlpack::from_raw(tensor)?;
        let device = dlpack::device(&tensor)?;
        Ok(dlpack::import_on(tensor, &device, stream)?)
    }
}

/// Overwrites `x` with its swish. Gives whether that worked.
///
/// # Safety
/// `x` is a DLPack tensor, which this takes over and nothing else uses during the call. On CUDA, `stream` is the
/// stream on which the caller uses it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn example_swish_(x: *mut DLManagedTensorVersioned, beta: f64, stream: *mut c_void) -> bool {
    reported(|| {
        // SAFETY: passed on to the caller.
        let mut x = unsafe { import(x, stream)? };
        Ok(swish_(&mut x.view_mut()?, beta)?)
    })
    .is_some()
}

/// The swish of `x` as a new tensor, which the caller owns, or null after an error.
///
/// # Safety
/// As for [`example_swish_`]. The caller uses the result on `stream`, which outlives it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn example_swish(
    x: *mut DLManagedTensorVersioned,
    beta: f64,
    stream: *mut c_void,
) -> *mut DLManagedTensorVersioned {
    reported(|| {
        // SAFETY: passed on to the caller.
        let result = swish(unsafe { import(x, stream)? }.view(), beta)?;
        // SAFETY: passed on to the caller.
        Ok(unsafe { dlpack::export_on(result, stream)? })
    })
    .map_or(std::ptr::null_mut(), Dlpack::into_raw)
}

/// Why this thread's last failed call failed. The text lasts until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn example_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(|error| error.as_ptr())
}
