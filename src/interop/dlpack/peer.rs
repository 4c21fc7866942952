//! Ordering polyop's work with that of the library on the other side.

use std::ffi::c_void;

use crate::{Device, Result};

/// Where the other library's GPU work goes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Peer(Option<*mut c_void>);

// SAFETY: a CUDA stream may be used from any thread.
unsafe impl Send for Peer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Peer {}

/// Who uses the memory next.
#[derive(Clone, Copy)]
pub(super) enum Next {
    Polyop,
    Peer,
}

impl Peer {
    /// To any stream.
    pub const UNKNOWN: Self = Self(None);

    /// # Safety
    /// If this is used with a CUDA device, `stream` is then a stream of its GPU's primary context.
    pub unsafe fn on(stream: *mut c_void) -> Self {
        Self(Some(stream))
    }

    /// Puts the coming work of `next` after the other side's work so far.
    pub fn hand_over(self, device: &Device, next: Next) -> Result<()> {
        match (self.0, next) {
            _ if device.is_cpu() => Ok(()),
            #[cfg(feature = "cuda")]
            // SAFETY: the contract of `on`.
            (Some(stream), Next::Polyop) => unsafe { crate::cuda::wait_for_stream(device, stream) },
            #[cfg(feature = "cuda")]
            // SAFETY: the contract of `on`.
            (Some(stream), Next::Peer) => unsafe { crate::cuda::make_stream_wait(device, stream) },
            #[cfg(feature = "cuda")]
            (None, _) => polyop_cuda::__interop::wait_for_gpu(device),
            #[cfg(not(feature = "cuda"))]
            _ => Err(crate::Error::new(crate::ErrorKind::Unsupported, format!("{device} needs the feature `cuda`"))),
        }
    }
}

/// Memory that one side has lent to the other. Dropping it frees the memory, after the borrower's work.
#[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "work on the CPU is done when its call returns"))]
pub(super) struct Loan<T: Send + 'static> {
    memory: Option<T>,
    device: Device,
    peer: Peer,
    lender: Next,
}

impl<T: Send> Loan<T> {
    pub fn new(memory: T, device: &Device, peer: Peer, lender: Next) -> Self {
        Self { memory: Some(memory), device: device.clone(), peer, lender }
    }
}

#[cfg(feature = "cuda")]
impl<T: Send> Drop for Loan<T> {
    fn drop(&mut self) {
        use polyop_cuda::__interop::{postpone_free, take_back, wait_for_device, wait_for_gpu};

        let device = &self.device;
        if device.is_cpu() {
            return;
        }
        let own = crate::cuda::stream(device).ok();
        let (borrower, lender) = match self.lender {
            Next::Polyop => (self.peer.0, own),
            Next::Peer => (own, self.peer.0),
        };
        let ordered = match (borrower, lender) {
            // SAFETY: one stream is the device's, and the other is under the contract of `Peer::on`.
            (Some(borrower), Some(lender)) => unsafe { take_back(device, borrower, lender) },
            (Some(_), None) => wait_for_device(device),
            (None, _) => wait_for_gpu(device),
        };
        if let Err(error) = ordered {
            tracing::debug!(%error, "postponing the free of a DLPack tensor");
            postpone_free(device, borrower, Box::new(self.memory.take()));
        }
    }
}
