//! Asking for memory in ways that can fail. Rust aborts the process when an ordinary allocation does.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, anyhow};
use polyop::{DType, Device, Tensor};

/// A system without a cap still refuses one allocation that is larger than its memory, so [`check`] asks in pieces.
const PIECE: usize = 1 << 30;

/// Makes room in `vector` for `more` elements. Memory that the CPU keeps for reuse is given up if need be.
pub fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    if vector.try_reserve(more).is_err() {
        Device::cpu().release_cached_memory()?;
        let bytes = more.saturating_add(vector.len()).saturating_mul(size_of::<T>());
        vector.try_reserve(more).map_err(|_| anyhow!("the host has no room for {bytes} bytes"))?;
    }
    Ok(())
}

/// Fails unless `bytes` could be allocated now. It goes before code that allocates up to that much in the ordinary
/// way. The memory is never touched, so asking is cheap.
pub fn check(bytes: usize) -> Result<()> {
    let pieces = (0..bytes).step_by(PIECE).map(|start| {
        let mut piece = Vec::<u8>::new();
        reserve(&mut piece, PIECE.min(bytes - start)).map(|()| piece)
    });
    // The optimiser would remove an allocation that nothing uses, and call it a success.
    let held = std::hint::black_box(pieces.collect::<Result<Vec<_>>>());
    held.map(drop).map_err(|_| anyhow!("the host has no room for the {bytes} bytes that the request may need"))
}

/// Runs an op that is large enough to start the CPU's threads, once. Each takes tens of megabytes of addresses for its
/// heap. If they started in the middle of a request, they would take what [`check`] had found free.
pub fn start_threads() -> Result<()> {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.load(Relaxed) {
        Tensor::ones([1 << 20], DType::F32, &Device::cpu())?.sin_()?;
        STARTED.store(true, Relaxed);
    }
    Ok(())
}
