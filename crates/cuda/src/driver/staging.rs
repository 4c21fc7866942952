//! The pinned memory that large transfers pass through.

use polyop_core::Result;

use super::memory::outside_capture;
use super::{Stream, call, query, sys};

/// The most bytes in one piece of a transfer.
pub(super) const PIECE: usize = 2 << 20;
/// With room for three pieces, a new one never meets the last. And what a thread has drained leaves its core's cache before the
/// GPU writes there again, without which a download runs at less than half its speed.
const RING: usize = 3 * PIECE;

/// Page-locked host memory, which every GPU reaches at the same address.
pub(super) struct Pinned(*mut u8);

impl Pinned {
    pub fn new(bytes: usize) -> Result<Self> {
        // SAFETY: the callers have made a context current.
        unsafe { query!(cuMemHostAlloc(bytes, sys::MEMHOSTALLOC_PORTABLE | sys::MEMHOSTALLOC_DEVICEMAP)) }
            .map(|memory| Self(memory.cast()))
    }

    pub fn start(&self) -> *mut u8 {
        self.0
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: its owners wait for their stream before they drop it.
        let _ = outside_capture(|| unsafe { call!(cuMemFreeHost(self.0.cast())) });
    }
}

pub(super) struct Event(pub sys::CUevent);

impl Event {
    /// An event in the current context.
    pub fn new() -> Result<Self> {
        // SAFETY: the callers have made a context current.
        unsafe { query!(cuEventCreate(sys::EVENT_DISABLE_TIMING)) }.map(Self)
    }

    pub fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both are alive, and of one context.
        unsafe { call!(cuEventRecord(self.0, stream.handle())) }
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: it is alive.
        outside_capture(|| unsafe { call!(cuEventSynchronize(self.0)) })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the driver keeps an event until what waits for it has passed.
        unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}

/// One thread's ring of pinned memory, with up to two pieces under way.
pub(super) struct Pipeline {
    ring: Pinned,
    /// Where the last piece ended.
    end: usize,
    /// After which the GPU is done with the last piece but one, and with the last.
    events: [Event; 2],
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Pipeline {}

impl Pipeline {
    pub fn new() -> Result<Self> {
        Ok(Self { ring: outside_capture(|| Pinned::new(RING))?, end: 0, events: [Event::new()?, Event::new()?] })
    }

    /// Passes `copy` room for a piece, once the GPU is done with it. It must queue the GPU's part on `stream`.
    pub fn next(&mut self, stream: &Stream, bytes: usize, copy: impl FnOnce(*mut u8) -> Result<()>) -> Result<*mut u8> {
        let start = if self.end + bytes <= RING { self.end } else { 0 };
        let room = self.ring.start().wrapping_add(start);
        self.wait_for_earlier()?;
        self.end = (start + bytes).next_multiple_of(4096);
        copy(room).and_then(|()| self.events[0].record(stream))?;
        self.events.swap(0, 1);
        Ok(room)
    }

    /// Waits for all pieces but the last.
    pub fn wait_for_earlier(&self) -> Result<()> {
        self.events[0].wait()
    }

    pub fn wait(&self) -> Result<()> {
        self.events[1].wait()
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // An error would have broken the context, and the next synchronisation reports that.
        let _ = self.wait();
    }
}
