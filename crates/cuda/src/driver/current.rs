//! Makes a GPU's context the calling thread's for the length of a call.

use polyop_core::Result;

use super::{call, query, sys};

/// Keeps a context current. If it holds the thread's earlier context, or null for none, it then puts that back.
pub(super) struct Current(Option<sys::CUcontext>);

impl Current {
    /// Makes `context` current. If it `stays`, a thread that had none keeps it.
    ///
    /// # Safety
    /// `context` is retained for as long as it is current.
    #[inline]
    pub unsafe fn set(context: sys::CUcontext, stays: bool) -> Result<Self> {
        // SAFETY: passed on to the caller.
        unsafe {
            let previous = query!(cuCtxGetCurrent())?;
            if previous == context {
                return Ok(Self(None));
            }
            call!(cuCtxSetCurrent(context))?;
            Ok(Self((!(stays && previous.is_null())).then_some(previous)))
        }
    }
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if let Some(previous) = self.0 {
            // SAFETY: the thread had this context a moment ago.
            unsafe { sys::cuCtxSetCurrent(previous) };
        }
    }
}
