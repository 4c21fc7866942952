//! The reference count by which clones of a tensor share their storage.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::storage::Storage;

/// The most empty counts that a thread keeps, at about 80 bytes each.
const MAX_SPARE: usize = 4096;

thread_local! {
    /// The results of a list are freed together, which defeats `malloc`'s own cache: it was a sixth of the time of
    /// `foreach_mul` on small GPU tensors.
    static SPARE: RefCell<Vec<Arc<Storage>>> = const { RefCell::new(Vec::new()) };
}

/// It is `None` only while it is dropped.
#[derive(Clone)]
pub(super) struct SharedStorage(Option<Arc<Storage>>);

impl SharedStorage {
    #[inline(always)]
    pub fn new(storage: Storage) -> Self {
        let mut spare = Self(SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten());
        match spare.get_mut() {
            Some(empty) => *empty = storage,
            None => spare.0 = Some(Arc::new(storage)),
        }
        spare
    }

    #[inline]
    pub fn has_clones(&self) -> bool {
        self.0.as_ref().is_some_and(|storage| Arc::strong_count(storage) > 1)
    }

    /// The storage, unless it has clones.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut Storage> {
        // `Arc::get_mut` would take a lock for the sake of weak references, which costs a small call a tenth of its time.
        let storage = self.0.as_ref().filter(|storage| Arc::strong_count(storage) == 1)?;
        fence(Ordering::Acquire);
        // SAFETY: there is no other reference, since none is ever weak. The fence puts dropped clones' uses first.
        Some(unsafe { &mut *Arc::as_ptr(storage).cast_mut() })
    }
}

impl Drop for SharedStorage {
    fn drop(&mut self) {
        let Some(storage) = self.get_mut() else { return };
        *storage = Storage::EMPTY;
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < MAX_SPARE {
                spare.extend(self.0.take());
            }
        });
    }
}
