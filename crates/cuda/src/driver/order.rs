//! Ordering a device's work with streams that are not polyop's.

use polyop_core::{Error, ErrorKind, Result};

use super::staging::Event;
use super::stream::is_capturing;
use super::{Stream, call, sys};

impl Stream {
    /// Makes what `later` is given from now on wait for what `earlier` has been given so far.
    ///
    /// # Safety
    /// Both are streams of this GPU's primary context.
    pub unsafe fn order(&self, earlier: sys::CUstream, later: sys::CUstream) -> Result<()> {
        if earlier == later {
            return Ok(());
        }
        let _current = self.gpu.enter()?;
        // The device's stream would join the capture, and then reuse memory that the graph writes at each replay.
        // SAFETY: passed on to the caller.
        if !self.is_adopted && unsafe { is_capturing(earlier) || is_capturing(later) } {
            let message = "the stream is being captured; adopt it, and use that device for the captured calls";
            return Err(Error::new(ErrorKind::Argument, message));
        }
        let event = Event::new()?;
        // SAFETY: the event is of the streams' context, which is current, so null means its default stream.
        unsafe {
            call!(cuEventRecord(event.0, earlier))?;
            call!(cuStreamWaitEvent(later, event.0, 0))
        }
    }

    /// Waits for every stream of the GPU.
    pub fn wait_for_gpu(&self) -> Result<()> {
        self.check_not_capturing()?;
        let _current = self.gpu.enter()?;
        // SAFETY: the context is current.
        unsafe { call!(cuCtxSynchronize()) }
    }
}
