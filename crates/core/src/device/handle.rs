//! A device's claim on its driver, in one word. Every tensor has one, and a list compares them for each member.

use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use super::{Driver, registry};

pub(super) struct Opened {
    pub slot: usize,
    pub ordinal: usize,
    pub is_cpu: bool,
    /// Whether its handles are counted. A device that was opened by name is kept for good, so cloning it costs nothing.
    pub is_adopted: bool,
    pub driver: Box<dyn Driver>,
}

/// It points into an `Arc`, of which it holds a count if the device is adopted. Else the first count is never given back.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Handle(NonNull<Opened>);

// SAFETY: it is an `Arc<Opened>` or a shared reference, and a driver is `Send` and `Sync`.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    pub fn new(slot: usize, ordinal: usize, driver: Box<dyn Driver>, is_adopted: bool) -> Self {
        let is_cpu = registry::entries()[slot].backend.name == "cpu";
        let opened = Arc::into_raw(Arc::new(Opened { slot, ordinal, is_cpu, is_adopted, driver }));
        Self(NonNull::new(opened.cast_mut()).expect("an allocation is not null"))
    }
}

impl Deref for Handle {
    type Target = Opened;

    #[inline]
    fn deref(&self) -> &Opened {
        // SAFETY: a count keeps it alive, and nothing writes to it.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for Handle {
    #[inline]
    fn clone(&self) -> Self {
        if self.is_adopted {
            // SAFETY: the pointer is from `Arc::into_raw`, and this handle holds a count.
            unsafe { Arc::increment_strong_count(self.0.as_ptr()) }
        }
        Self(self.0)
    }
}

impl Drop for Handle {
    #[inline]
    fn drop(&mut self) {
        if self.is_adopted {
            // SAFETY: this gives back the handle's own count.
            unsafe { Arc::decrement_strong_count(self.0.as_ptr()) }
        }
    }
}
