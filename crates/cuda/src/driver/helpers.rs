//! Help from Rayon's threads that is not waited for unless it has begun. A scope would wait for a busy pool.

use std::sync::{Arc, PoisonError, RwLock};

type Work<'a> = &'a (dyn Fn() + Sync);

/// Lets helpers in until it is dropped, and then waits for those inside.
struct Gate(Arc<RwLock<Option<Work<'static>>>>);

impl Drop for Gate {
    fn drop(&mut self) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Runs `work` on this thread, and on up to `helpers` of the current pool's that are free before it ends.
pub(super) fn with_helpers(helpers: usize, work: Work<'_>) {
    // SAFETY: a helper uses the borrow only under the read lock, and the gate withdraws it before this returns.
    let gate = Gate(Arc::new(RwLock::new(Some(unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) }))));
    for _ in 0..helpers {
        let offer = Arc::clone(&gate.0);
        rayon::spawn(move || offer.read().unwrap_or_else(PoisonError::into_inner).iter().for_each(|work| work()));
    }
    work();
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    #[test]
    fn free_threads_help_and_busy_ones_are_not_waited_for() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        let (all, calls) = (Barrier::new(3), AtomicUsize::new(0));
        pool.install(|| super::with_helpers(2, &|| _ = all.wait()));
        pool.broadcast(|thread| {
            all.wait();
            if thread.index() == 0 {
                super::with_helpers(2, &|| _ = calls.fetch_add(1, Relaxed));
            }
            all.wait();
        });
        assert_eq!(calls.into_inner(), 1);
    }
}
