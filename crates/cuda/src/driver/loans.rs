//! Taking back memory that one stream has lent to another. The lender must not reuse it before the borrower's work
//! is done.
//!
//! Another library frees when it likes, also in the middle of a graph capture. A stream cannot be waited for while
//! it is captured, so the free is then postponed. The stream may be destroyed after that, so it is touched again
//! only when a later call names it, and thereby vouches for it.

use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

use polyop_core::{Error, ErrorKind, Result};

use super::order::capture_of;
use super::{Stream, sys};

struct Free {
    /// The address of the stream that may still use the memory. `None` stands for any stream.
    borrower: Option<usize>,
    /// Leaked unless the borrower has been waited for.
    memory: ManuallyDrop<Box<dyn Send>>,
}

/// The frees that wait for a capture to end.
#[derive(Default)]
pub(super) struct Postponed(Mutex<Vec<Free>>);

impl Postponed {
    fn frees(&self) -> MutexGuard<'_, Vec<Free>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `wait`, which waits for `stream` or, with `None`, for every stream. Then frees what that has made safe.
    pub fn free_after(&self, stream: Option<sys::CUstream>, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        let is_due = |free: &mut Free| stream.is_none_or(|stream| free.borrower == Some(stream.addr()));
        // No lock is held from here on, because another library's deleter may call polyop.
        let due: Vec<_> = self.frees().extract_if(.., is_due).collect();
        let waited = wait();
        match waited {
            Ok(()) => due.into_iter().for_each(|free| drop(ManuallyDrop::into_inner(free.memory))),
            Err(_) => self.frees().extend(due),
        }
        waited
    }
}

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
        let free = Free { borrower: borrower.map(|stream| stream.addr()), memory: ManuallyDrop::new(memory) };
        self.postponed.frees().push(free);
    }

    /// Carries out the frees that were postponed for `stream`, if its capture has ended.
    ///
    /// # Safety
    /// It is a stream of this GPU's primary context.
    pub(super) unsafe fn catch_up_with(&self, stream: sys::CUstream) -> Result<()> {
        let has_frees = self.postponed.frees().iter().any(|free| free.borrower == Some(stream.addr()));
        // SAFETY: passed on to the caller, and the host waits only for a stream that is not being captured.
        unsafe {
            if has_frees && capture_of(&self.gpu.enter()?, stream)?.is_none() {
                self.wait_on_host(stream)?;
            }
        }
        Ok(())
    }
}
