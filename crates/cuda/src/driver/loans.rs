//! Taking back memory that one stream has lent to another. The lender must not reuse it before the borrower's work
//! is done.
//!
//! Another library frees when it likes, also in the middle of a graph capture. A stream cannot be waited for while
//! it is captured, so the free is then postponed. The stream may be destroyed after that, so it is touched again
//! only when a later call names it, and thereby vouches for it.

use polyop_core::{Error, ErrorKind, Result};

use super::order::capture_of;
use super::{Stream, sys};

impl Stream {
    /// Puts the later work of `lender` after the work of `borrower` so far. Unlike [`order`](Self::order), it never
    /// draws a stream into a capture, because nothing would lead it out again.
    ///
    /// # Safety
    /// Both are streams of this GPU's primary context.
    pub unsafe fn take_back(&self, borrower: sys::CUstream, lender: sys::CUstream) -> Result<()> {
        if borrower == lender {
            return Ok(());
        }
        let current = self.gpu.enter()?;
        // SAFETY: passed on to the caller, and the host waits only for a stream that is not being captured.
        unsafe {
            match (capture_of(&current, borrower)?, capture_of(&current, lender)) {
                (first, Ok(second)) if first == second => self.order(borrower, lender),
                (None, _) => self.wait_on_host(borrower),
                (Some(_), _) => {
                    let message = "a capture began while the memory was lent, so its use cannot be waited for";
                    Err(Error::new(ErrorKind::Argument, message))
                }
            }
        }
    }

    /// Keeps `memory` until `borrower` has been waited for, or with `None` the whole GPU.
    pub fn postpone_free(&self, borrower: Option<sys::CUstream>, memory: Box<dyn Send>) {
        self.postponed.push(borrower, memory);
    }

    /// Carries out the frees that were postponed for `stream`, if its capture has ended.
    ///
    /// # Safety
    /// It is a stream of this GPU's primary context.
    pub(super) unsafe fn catch_up_with(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: passed on to the caller, and the host waits only for a stream that is not being captured.
        unsafe {
            if self.postponed.awaits(stream) && capture_of(&self.gpu.enter()?, stream)?.is_none() {
                self.wait_on_host(stream)?;
            }
        }
        Ok(())
    }
}
