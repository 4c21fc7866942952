//! Whether the driver can compile PTX, without which a GPU is of no use to polyop.
//!
//! The compiler is a library of its own, which a container may lack. Loading a module proves nothing, because the
//! driver may answer from its cache on disk. Creating a linker always loads the compiler, in about 1.4 ms.

use std::ffi::CStr;
use std::ptr::null_mut;

use polyop_core::{Error, ErrorKind, Result};

use super::current::Current;
use super::memory::outside_capture;
use super::{call, sys};

const NOTHING: &CStr = c".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry polyop_nothing() { ret; }";

/// Compiles an empty kernel for the current context.
pub(super) fn check(_: &Current) -> Result<()> {
    // The cache would hide this too.
    if std::env::var_os("CUDA_DISABLE_PTX_JIT").is_some_and(|value| value == "1") {
        return Err(Error::new(ErrorKind::DeviceUnavailable, "CUDA_DISABLE_PTX_JIT is 1"));
    }
    let (source, bytes, mut link) = (NOTHING.as_ptr().cast(), NOTHING.count_bytes() + 1, null_mut());
    // SAFETY: a context is current, the strings end in a zero, and the linker is used only once it exists.
    outside_capture(|| unsafe {
        call!(cuLinkCreate_v2(0, null_mut(), null_mut(), &mut link))?;
        call!(cuLinkAddData_v2(link, sys::JIT_INPUT_PTX, source, bytes, c"polyop".as_ptr(), 0, null_mut(), null_mut()))
            .and(call!(cuLinkDestroy(link)))
    })
}
