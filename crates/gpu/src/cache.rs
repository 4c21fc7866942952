//! The kernels that have been compiled for one GPU.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::Instant;

use polyop_core::{Error, Result};
use rustc_hash::FxHashMap;

use crate::{Key, Report};

/// Compiled kernels, as a driver's handles of type `K`. Each has a tag, by which a fault names its op: the number of
/// the op from 1 on, in the high half.
#[derive(Debug)]
pub struct Cache<K>(RwLock<FxHashMap<Key, (K, u32)>>);

impl<K> Default for Cache<K> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Copy> Cache<K> {
    fn read(&self) -> RwLockReadGuard<'_, FxHashMap<Key, (K, u32)>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The kernel for `key` and its tag. If two threads compile it at once, one result goes to `discard`.
    #[inline]
    pub fn get(&self, key: &Key, compile: impl FnOnce() -> Result<K>, discard: impl FnOnce(K)) -> Result<(K, u32)> {
        let cached = self.read().get(key).copied();
        cached.map_or_else(|| self.add(key, compile, discard), Ok)
    }

    #[cold]
    fn add(&self, key: &Key, compile: impl FnOnce() -> Result<K>, discard: impl FnOnce(K)) -> Result<(K, u32)> {
        // No lock is held while compiling, so that other threads' launches and compiles go on.
        let (start, kernel) = (Instant::now(), compile()?);
        tracing::debug!(kernel = key.entry(), elapsed = ?start.elapsed(), "compiled a kernel");
        let mut kernels = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(&earlier) = kernels.get(key) {
            discard(kernel);
            return Ok(earlier);
        }
        let sibling = kernels.iter().find(|(other, _)| other.op() == key.op()).map(|(_, &(_, tag))| tag);
        let next = || kernels.values().map(|&(_, tag)| tag).max().unwrap_or(0).checked_add(1 << 16);
        let tagged = (kernel, sibling.or_else(next).unwrap_or(0xffff_0000));
        kernels.insert(key.clone(), tagged);
        Ok(tagged)
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.read().len()
    }

    /// The error in a report of these kernels, if it has one.
    pub fn error(&self, report: &Report) -> Option<Error> {
        let (error, kernels) = (report.error()?, self.read());
        let owner = kernels.iter().find(|(_, (_, tag))| *tag == report.owner & !0xffff);
        Some(error.in_op(owner.map_or("a kernel", |(key, _)| key.op())))
    }
}
