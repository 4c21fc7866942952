//! NVIDIA's driver, which is loaded at run time. Every call into it is in this module.

mod current;
mod faults;
mod gpu;
mod helpers;
mod jit;
mod loans;
mod memory;
mod order;
mod postponed;
mod staging;
mod staging_copy;
mod stream;
mod sys;
mod transfer;

use std::ffi::CStr;
use std::sync::OnceLock;

use polyop_core::{Error, ErrorKind, Result};
pub(crate) use stream::Stream;
use sys::CUresult;

/// CUDA 11.0, or driver 450, is the first to read the PTX that polyop writes.
const OLDEST_DRIVER: i32 = 11_000;

/// Calls a driver function that writes its first argument, and gives that.
macro_rules! query {
    ($function:ident($($argument:expr),*)) => {{
        let mut value = std::mem::MaybeUninit::uninit();
        $crate::driver::check(sys::$function(value.as_mut_ptr(), $($argument),*), stringify!($function)).map(|()| value.assume_init())
    }};
}

/// Calls a driver function.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::driver::check(sys::$function($($argument),*), stringify!($function))
    };
}

use {call, query};

#[inline]
fn check(result: CUresult, function: &str) -> Result<()> {
    if result == sys::SUCCESS { Ok(()) } else { Err(failure(result, function)) }
}

#[cold]
fn failure(result: CUresult, function: &str) -> Error {
    let mut text = std::ptr::null();
    // SAFETY: the driver leaves the pointer null, or points it at a static string.
    let text = unsafe {
        sys::cuGetErrorString(result, &mut text);
        if text.is_null() { "an unknown error".into() } else { CStr::from_ptr(text).to_string_lossy() }
    };
    let kind = if result == sys::OUT_OF_MEMORY { ErrorKind::OutOfMemory } else { ErrorKind::Backend };
    Error::new(kind, format!("{function} failed: {text} (CUDA error {result})"))
}

fn unavailable(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::DeviceUnavailable, format!("cuda is unavailable: {reason}"))
}

/// Loads the driver, and gives the CUDA version that it supports.
fn version() -> Result<i32> {
    static VERSION: OnceLock<Result<i32>> = OnceLock::new();
    // SAFETY: these calls take plain numbers, and may come before any other.
    let load = || unsafe {
        if let Err(error) = sys::library() {
            // The source has the system's own words, such as which file is missing.
            let cause = std::error::Error::source(error).unwrap_or(error);
            return Err(unavailable(format!("NVIDIA's driver library did not load: {cause}")));
        }
        let version = query!(cuDriverGetVersion()).map_err(unavailable)?;
        if version < OLDEST_DRIVER {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(unavailable(format!(
                "the driver supports CUDA {major}.{minor}; update it to 11.0 (450) or later"
            )));
        }
        call!(cuInit(0)).map_err(|error| match std::env::var("CUDA_VISIBLE_DEVICES") {
            Ok(visible) => unavailable(format!("{error}; CUDA_VISIBLE_DEVICES is {visible:?}")),
            Err(_) => unavailable(error),
        })?;
        Ok(version)
    };
    VERSION.get_or_init(load).clone()
}

pub(crate) fn count() -> Result<usize> {
    version()?;
    // SAFETY: the driver is initialised.
    Ok(unsafe { query!(cuDeviceGetCount()) }.map_err(unavailable)? as usize)
}
