//! Freed blocks kept for reuse, so that a result costs neither page faults nor a call to a driver.

use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::MemoryStats;
use crate::Result;

/// Sizes in each doubling, so that a block is at most an eighth larger than was asked.
const STEPS: usize = 8;
const SMALLEST: usize = 256;

/// A bounded cache of blocks by size class. The caller says how blocks are made and returned.
#[derive(Debug)]
pub struct Pool(Mutex<State>);

#[derive(Debug)]
struct State {
    /// The free blocks of each class, and their size.
    classes: Vec<(Vec<Block>, usize)>,
    stats: MemoryStats,
}

#[derive(Debug)]
struct Block(NonNull<u8>);

// SAFETY: a free block is an address that nobody uses.
unsafe impl Send for Block {}

/// The index and size of the class that holds `bytes`.
#[inline]
fn class(bytes: usize) -> (usize, usize) {
    let bytes = bytes.max(SMALLEST);
    let shift = (bytes - 1).ilog2() - STEPS.ilog2();
    let steps = bytes.div_ceil(1 << shift);
    (shift as usize * STEPS + steps - STEPS, steps << shift)
}

impl State {
    /// Returns blocks, the largest first, until at most `limit` bytes are cached.
    fn trim(&mut self, limit: usize, release: &impl Fn(NonNull<u8>, usize)) {
        for (blocks, size) in self.classes.iter_mut().rev() {
            while self.stats.cached > limit
                && let Some(block) = blocks.pop()
            {
                self.stats.cached -= *size;
                release(block.0, *size);
            }
        }
    }
}

impl Pool {
    /// A pool that keeps up to `cache_limit` bytes.
    pub fn new(cache_limit: usize) -> Self {
        Self(Mutex::new(State { classes: Vec::new(), stats: MemoryStats { cache_limit, ..Default::default() } }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A cached block for `bytes`, or else a new one. If that fails, the cache is emptied for a second try.
    pub fn take(
        &self,
        bytes: usize,
        create: impl Fn(usize) -> Result<NonNull<u8>>,
        release: impl Fn(NonNull<u8>, usize),
    ) -> Result<NonNull<u8>> {
        let ((index, size), mut state) = (class(bytes), self.state());
        let block = match state.classes.get_mut(index).and_then(|(blocks, _)| blocks.pop()) {
            Some(block) => {
                state.stats.cached -= size;
                block.0
            }
            None => {
                // A subscriber may ask for the statistics, so no event is sent under the lock.
                let cached = state.stats.cached;
                drop(state);
                let block = create(size).or_else(|_| {
                    tracing::debug!(bytes, cached, "out of memory; emptying the cache to try again");
                    self.clear(release);
                    create(size)
                })?;
                state = self.state();
                block
            }
        };
        state.stats.in_use += size;
        state.stats.peak = state.stats.peak.max(state.stats.in_use);
        Ok(block)
    }

    /// Takes back a block that `take` gave for `bytes`.
    pub fn give(&self, block: NonNull<u8>, bytes: usize, release: impl Fn(NonNull<u8>, usize)) {
        let ((index, size), mut state) = (class(bytes), self.state());
        state.stats.in_use -= size;
        let Some(room) = state.stats.cache_limit.checked_sub(size) else {
            return release(block, size);
        };
        if state.stats.cached > room {
            state.trim(room, &release);
        }
        if state.classes.len() <= index {
            state.classes.resize_with(index + 1, Default::default);
        }
        state.classes[index].0.push(Block(block));
        state.classes[index].1 = size;
        state.stats.cached += size;
    }

    /// What is in use and cached.
    pub fn stats(&self) -> MemoryStats {
        self.state().stats
    }

    /// Changes the limit, and returns what exceeds it.
    pub fn set_limit(&self, bytes: usize, release: impl Fn(NonNull<u8>, usize)) {
        let mut state = self.state();
        state.stats.cache_limit = bytes;
        state.trim(bytes, &release);
    }

    /// Returns every cached block.
    pub fn clear(&self, release: impl Fn(NonNull<u8>, usize)) {
        self.state().trim(0, &release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_not_locked_while_a_block_is_created() {
        let pool = Pool::new(0);
        let create = |_| {
            assert!(pool.0.try_lock().is_ok());
            Err(crate::error::error!(OutOfMemory, "no room"))
        };
        assert!(pool.take(1, create, |_, _| ()).is_err());
    }

    #[test]
    fn a_class_holds_its_sizes_with_little_waste_and_has_one_size() {
        let mut sizes = std::collections::HashMap::new();
        for bytes in (1..20_000).chain((15..62).flat_map(|shift| [(1 << shift) - 1, 1 << shift, (1 << shift) + 1])) {
            let (index, size) = class(bytes);
            assert!(size >= bytes && size <= SMALLEST.max(bytes + bytes / 8), "{bytes} got {size}");
            assert_eq!(*sizes.entry(index).or_insert(size), size);
        }
    }
}
