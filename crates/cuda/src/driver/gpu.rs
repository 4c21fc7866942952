//! One GPU: its primary context, and the kernels compiled for it.

use std::ffi::{CStr, CString, c_void};

use polyop_core::{Error, ErrorKind, Result};
use polyop_gpu::{Cache, Launch, Limits};

use super::current::Current;
use super::memory::outside_capture;
use super::{call, query, sys, unavailable};
use crate::ptx::Features;

#[derive(Clone, Copy)]
pub(super) struct Kernel {
    module: sys::CUmodule,
    function: sys::CUfunction,
}

impl Kernel {
    /// Queues it. If it `overlaps`, its blocks take their places while the kernel before it drains.
    ///
    /// # Safety
    /// Its context is current, and it was generated for these parameters and for that way of launching.
    #[inline]
    pub unsafe fn launch(
        self,
        stream: sys::CUstream,
        [blocks, threads]: [u32; 2],
        params: &mut [u32],
        overlaps: bool,
    ) -> Result<()> {
        let (mut arguments, none) = ([params.as_mut_ptr().cast()], std::ptr::null_mut());
        let arguments = arguments.as_mut_ptr();
        if !overlaps {
            // SAFETY: passed on to the caller.
            return unsafe {
                call!(cuLaunchKernel(self.function, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, none))
            };
        }
        let overlap =
            sys::CUlaunchAttribute { id: sys::PROGRAMMATIC_STREAM_SERIALIZATION, padding: 0, flag: 1, unused: [0; _] };
        let (grid, block) = ([blocks, 1, 1], [threads, 1, 1]);
        let config =
            sys::CUlaunchConfig { grid, block, shared_bytes: 0, stream, attributes: &overlap, attribute_count: 1 };
        // SAFETY: passed on to the caller.
        unsafe { call!(cuLaunchKernelEx(&config, self.function, arguments, none)) }
    }
}

pub(super) struct Gpu {
    context: sys::CUcontext,
    ordinal: usize,
    pub features: Features,
    pub limits: Limits,
    pub description: String,
    pub memory: usize,
    pub kernels: Cache<Kernel>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Gpu {}
// SAFETY: as for `Send`.
unsafe impl Sync for Gpu {}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<Self> {
        let version = super::version()?;
        // SAFETY: the driver is initialised, and the name buffer ends in a zero that is not offered to it.
        unsafe {
            let device = query!(cuDeviceGet(ordinal as i32))?;
            let major = query!(cuDeviceGetAttribute(sys::COMPUTE_CAPABILITY_MAJOR, device))?;
            let minor = query!(cuDeviceGetAttribute(sys::COMPUTE_CAPABILITY_MINOR, device))?;
            let (memory, mut name) = (query!(cuDeviceTotalMem_v2(device))?, [0; 256]);
            call!(cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
            let name = CStr::from_ptr(name.as_ptr()).to_string_lossy();
            if major < 7 {
                return Err(unavailable(format!("{name} is sm_{major}{minor}, but polyop needs sm_70 or later")));
            }
            let context = query!(cuDevicePrimaryCtxRetain(device))
                .map_err(|error| unavailable(format!("cuda:{ordinal} did not open: {error}")))?;
            // The context stays retained if this fails. Once the driver has missed its compiler it creates no more
            // contexts, and the application may want this one for kernels that are compiled already.
            super::jit::check(&Current::set(context, false)?)
                .map_err(|error| unavailable(format!("the driver cannot compile PTX for cuda:{ordinal}: {error}")))?;
            let (gibibytes, cuda) = (memory >> 30, format!("{}.{}", version / 1000, version % 1000 / 10));
            let is_recent = version >= 12_010;
            let features = Features { ampere: major >= 8, large_params: is_recent, overlaps: major >= 9 && is_recent };
            Ok(Self {
                context,
                ordinal,
                features,
                limits: features.limits(),
                description: format!("{name}, sm_{major}{minor}, {gibibytes} GiB, driver for CUDA {cuda}"),
                memory,
                kernels: Cache::default(),
            })
        }
    }

    /// Makes its context current.
    ///
    /// The CUDA runtime works on the GPU of a thread's context, and on GPU 0 if there is none. So only that GPU's
    /// context may stay on a thread that had none: another would move the application's later calls.
    #[inline]
    pub fn enter(&self) -> Result<Current> {
        // SAFETY: the context is retained for the life of the process.
        unsafe { Current::set(self.context, self.ordinal == 0) }
    }

    /// The kernel of a launch, compiled on first use, and its tag.
    #[inline]
    pub fn kernel(&self, _: &Current, launch: &Launch<'_>) -> Result<(Kernel, u32)> {
        let compile = || {
            let kernel = (launch.generate)();
            let source = self.features.print(&kernel);
            tracing::trace!(kernel = kernel.name, ptx = source, "generated a kernel");
            outside_capture(|| load(source, &kernel.name))
        };
        // SAFETY: another thread was first, so nothing has used this module.
        let discard = |kernel: Kernel| drop(outside_capture(|| unsafe { call!(cuModuleUnload(kernel.module)) }));
        self.kernels.get(launch.key, compile, discard)
    }
}

/// Compiles a module.
fn load(source: String, entry: &str) -> Result<Kernel> {
    let [source, entry] = [source, entry.into()].map(|text| CString::new(text).expect("PTX has no zero bytes"));
    let mut log = [0_u8; 2048];
    let mut options = [sys::JIT_ERROR_LOG_BUFFER, sys::JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values: [*mut c_void; 2] = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len() - 1)];
    // SAFETY: a context is current, both strings end in a zero, and the log is as long as stated.
    let loaded = unsafe {
        query!(cuModuleLoadDataEx(source.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr()))
            .and_then(|module| Ok(Kernel { module, function: query!(cuModuleGetFunction(module, entry.as_ptr()))? }))
    };
    loaded.map_err(|error| {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        if log.is_empty() { error } else { Error::new(ErrorKind::Backend, format!("{error}: {log}")) }
    })
}
