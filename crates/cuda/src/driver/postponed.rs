//! The list of lent memory that could not be freed yet, because its last use could not be waited for.

use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

use polyop_core::Result;

use super::sys;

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

    pub fn push(&self, borrower: Option<sys::CUstream>, memory: Box<dyn Send>) {
        self.frees().push(Free { borrower: borrower.map(|stream| stream.addr()), memory: ManuallyDrop::new(memory) });
    }

    /// Whether a free waits for this stream.
    pub fn awaits(&self, stream: sys::CUstream) -> bool {
        self.frees().iter().any(|free| free.borrower == Some(stream.addr()))
    }
}
