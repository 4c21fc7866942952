//! Ordering a device's work with streams that are not polyop's.
//!
//! A wait across the edge of a graph capture needs care. A stream that waits for a captured one joins the capture,
//! which must wait for it in turn before it ends. Every other such wait destroys the capture, so it is refused here
//! before the driver sees it.

use polyop_core::{Error, ErrorKind, Result};

use super::current::Current;
use super::memory::outside_capture;
use super::staging::Event;
use super::{Stream, call, sys};

/// The number of the capture that `stream` is in, if any. It is an error for the default stream while a stream that
/// waits for it implicitly is captured, when any use of it would destroy that capture.
///
/// # Safety
/// `stream` is a stream of the current context.
pub(super) unsafe fn capture_of(_: &Current, stream: sys::CUstream) -> Result<Option<u64>> {
    let (mut status, mut capture) = (sys::STREAM_CAPTURE_STATUS_NONE, 0);
    // SAFETY: passed on to the caller.
    unsafe { call!(cuStreamGetCaptureInfo(stream, &mut status, &mut capture))? };
    Ok((status != sys::STREAM_CAPTURE_STATUS_NONE).then_some(capture))
}

/// Why a stream cannot wait for another, given the capture that each is in.
fn obstacle(
    earlier: Option<u64>,
    later: Option<u64>,
    is_adopted: bool,
    later_is_default: bool,
) -> Option<&'static str> {
    match (earlier, later) {
        (None, None) => None,
        // The device's stream would join the capture, and then reuse memory that the graph writes at each replay.
        _ if !is_adopted => Some("the stream is being captured; adopt it, and use that device for the captured calls"),
        (Some(_), None) => {
            later_is_default.then_some("the default stream cannot wait for a stream that is being captured")
        }
        _ if earlier == later => None,
        _ => Some("a capture cannot wait for a stream outside it; order the two streams before the capture begins"),
    }
}

impl Stream {
    /// Makes what `later` is given from now on wait for what `earlier` has been given so far.
    ///
    /// # Safety
    /// Both are streams of this GPU's primary context.
    pub unsafe fn order(&self, earlier: sys::CUstream, later: sys::CUstream) -> Result<()> {
        for stream in [earlier, later] {
            // SAFETY: passed on to the caller.
            unsafe { self.catch_up_with(stream)? };
        }
        if earlier == later {
            return Ok(());
        }
        let current = self.gpu.enter()?;
        // SAFETY: passed on to the caller.
        let (first, second) = unsafe { (capture_of(&current, earlier)?, capture_of(&current, later)?) };
        if let Some(message) = obstacle(first, second, self.is_adopted, later.addr() <= sys::STREAM_LEGACY) {
            return Err(Error::new(ErrorKind::Argument, message));
        }
        let event = Event::new()?;
        // SAFETY: the event is of the streams' context, which is current, so null means its default stream.
        unsafe {
            call!(cuEventRecord(event.0, earlier))?;
            call!(cuStreamWaitEvent(later, event.0, 0))
        }
    }

    /// Waits for `stream`, whatever other streams are being captured.
    ///
    /// # Safety
    /// It is a stream of this GPU's primary context, and is not being captured.
    pub(super) unsafe fn wait_on_host(&self, stream: sys::CUstream) -> Result<()> {
        let _current = self.gpu.enter()?;
        // SAFETY: passed on to the caller.
        self.postponed.free_after(Some(stream), || outside_capture(|| unsafe { call!(cuStreamSynchronize(stream)) }))
    }

    /// Waits for the device's stream, and leaves a fault for the next `synchronize`.
    pub fn wait(&self) -> Result<()> {
        self.check_not_capturing()?;
        // SAFETY: the stream outlives the device, and is not being captured.
        unsafe { self.wait_on_host(self.handle()) }
    }

    /// Waits for every stream of the GPU. That destroys a capture of any of them, of which only the device's own is
    /// known here.
    pub fn wait_for_gpu(&self) -> Result<()> {
        self.check_not_capturing()?;
        let _current = self.gpu.enter()?;
        // SAFETY: the context is current.
        self.postponed.free_after(None, || unsafe { call!(cuCtxSynchronize()) })
    }
}
