//! The driver's C interface, as far as polyop uses it.
//!
//! It is declared here so that polyop builds on any machine. `cudarc` must be told a CUDA version. A library cannot
//! pick one, which might clash with the application's, and asking `nvcc` fails if `cudarc` does not list its answer.

#![allow(non_snake_case, non_camel_case_types, clippy::too_many_arguments, reason = "the driver's own signatures")]

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use libloading::Library;

pub type CUcontext = *mut c_void;
pub type CUevent = *mut c_void;
pub type CUfunction = *mut c_void;
pub type CUlinkState = *mut c_void;
pub type CUmodule = *mut c_void;
pub type CUstream = *mut c_void;
pub type CUdeviceptr = u64;
pub type CUresult = u32;

pub const SUCCESS: CUresult = 0;
pub const OUT_OF_MEMORY: CUresult = 2;
/// Also what a function gives here if the driver lacks it.
pub const NOT_FOUND: CUresult = 500;
pub const COMPUTE_CAPABILITY_MAJOR: u32 = 75;
pub const COMPUTE_CAPABILITY_MINOR: u32 = 76;
pub const EVENT_DISABLE_TIMING: u32 = 2;
pub const JIT_ERROR_LOG_BUFFER: u32 = 5;
pub const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: u32 = 6;
pub const JIT_INPUT_PTX: u32 = 1;
pub const MEMHOSTALLOC_PORTABLE: u32 = 1;
pub const MEMHOSTALLOC_DEVICEMAP: u32 = 2;
pub const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
pub const STREAM_CAPTURE_MODE_RELAXED: u32 = 2;
pub const STREAM_CAPTURE_STATUS_NONE: u32 = 0;
/// A second name for the default stream, beside null.
pub const STREAM_LEGACY: usize = 1;
pub const STREAM_NON_BLOCKING: u32 = 1;

/// An attribute whose value is a flag.
#[repr(C, align(8))]
pub struct CUlaunchAttribute {
    pub id: u32,
    pub padding: u32,
    pub flag: u32,
    pub unused: [u32; 15],
}

#[repr(C)]
pub struct CUlaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: CUstream,
    pub attributes: *const CUlaunchAttribute,
    pub attribute_count: u32,
}

/// The driver's library, which stays loaded.
pub fn library() -> Result<&'static Library, &'static libloading::Error> {
    static LIBRARY: OnceLock<Result<Library, libloading::Error>> = OnceLock::new();
    // SAFETY: loading NVIDIA's driver has no effect before `cuInit`.
    let load = || unsafe { Library::new(if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" }) };
    LIBRARY.get_or_init(load).as_ref()
}

macro_rules! functions {
    ($($name:ident($($argument:ident: $ty:ty),*);)*) => {$(
        #[inline]
        pub unsafe fn $name($($argument: $ty),*) -> CUresult {
            static FUNCTION: OnceLock<Option<unsafe extern "system" fn($($ty),*) -> CUresult>> = OnceLock::new();
            // SAFETY: the symbol has this signature, and its contract is passed on to the caller.
            unsafe {
                let function = FUNCTION.get_or_init(|| Some(*library().ok()?.get(stringify!($name)).ok()?));
                function.map_or(NOT_FOUND, |function| function($($argument),*))
            }
        }
    )*};
}

functions! {
    cuCtxGetCurrent(context: *mut CUcontext);
    cuCtxSetCurrent(context: CUcontext);
    cuCtxSynchronize();
    cuDeviceGet(device: *mut i32, ordinal: i32);
    cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32);
    cuDeviceGetCount(count: *mut i32);
    cuDeviceGetName(name: *mut c_char, len: i32, device: i32);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: i32);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: i32);
    cuDriverGetVersion(version: *mut i32);
    cuEventCreate(event: *mut CUevent, flags: u32);
    cuEventDestroy_v2(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventSynchronize(event: CUevent);
    cuGetErrorString(error: CUresult, text: *mut *const c_char);
    cuInit(flags: u32);
    cuLaunchKernel(
        function: CUfunction, blocks_x: u32, blocks_y: u32, blocks_z: u32, threads_x: u32, threads_y: u32,
        threads_z: u32, shared_bytes: u32, stream: CUstream, params: *mut *mut c_void, extra: *mut *mut c_void
    );
    cuLaunchKernelEx(
        config: *const CUlaunchConfig, function: CUfunction, params: *mut *mut c_void, extra: *mut *mut c_void
    );
    cuLinkAddData_v2(
        link: CUlinkState, kind: u32, data: *const c_void, bytes: usize, name: *const c_char, count: u32,
        options: *mut u32, values: *mut *mut c_void
    );
    cuLinkCreate_v2(count: u32, options: *mut u32, values: *mut *mut c_void, link: *mut CUlinkState);
    cuLinkDestroy(link: CUlinkState);
    cuMemAlloc_v2(memory: *mut CUdeviceptr, bytes: usize);
    cuMemFree_v2(memory: CUdeviceptr);
    cuMemFreeHost(memory: *mut c_void);
    cuMemHostAlloc(memory: *mut *mut c_void, bytes: usize, flags: u32);
    cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuModuleLoadDataEx(
        module: *mut CUmodule, image: *const c_void, count: u32, options: *mut u32, values: *mut *mut c_void
    );
    cuModuleUnload(module: CUmodule);
    cuStreamCreate(stream: *mut CUstream, flags: u32);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamGetCaptureInfo(stream: CUstream, status: *mut u32, capture: *mut u64);
    cuStreamIsCapturing(stream: CUstream, status: *mut u32);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32);
    cuThreadExchangeStreamCaptureMode(mode: *mut u32);
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use cudarc::driver::sys as generated;

    use super::*;

    #[test]
    fn a_launch_is_laid_out_as_in_bindings_generated_from_the_header() {
        assert_eq!(size_of::<CUlaunchAttribute>(), size_of::<generated::CUlaunchAttribute>());
        assert_eq!(offset_of!(CUlaunchAttribute, flag), offset_of!(generated::CUlaunchAttribute, value));
        assert_eq!(size_of::<CUlaunchConfig>(), size_of::<generated::CUlaunchConfig>());
        assert_eq!(offset_of!(CUlaunchConfig, stream), offset_of!(generated::CUlaunchConfig, hStream));
        assert_eq!(offset_of!(CUlaunchConfig, attribute_count), offset_of!(generated::CUlaunchConfig, numAttrs));
    }
}
