//! How many threads the current Rayon pool has, without Rayon's panic where they cannot be started.

use std::error::Error;
use std::sync::OnceLock;

use super::UsualFloats;

/// The number of threads in the caller's Rayon pool, which is the global one unless the caller is inside another.
///
/// It is 1 if the global pool could not be started. The caller must then work alone, and not call Rayon.
pub fn pool_threads() -> usize {
    static HAS_GLOBAL_POOL: OnceLock<bool> = OnceLock::new();
    let has_pool = rayon::current_thread_index().is_some() || *HAS_GLOBAL_POOL.get_or_init(start_global_pool);
    if has_pool { rayon::current_num_threads() } else { 1 }
}

fn start_global_pool() -> bool {
    // A new thread inherits the mode, and these serve the whole application.
    let _mode = UsualFloats::enter();
    match rayon::ThreadPoolBuilder::new().build_global() {
        Ok(()) => true,
        Err(error) if error.source().is_some() => {
            tracing::warn!(%error, "Rayon cannot start its threads; ops run on the calling thread");
            false
        }
        // The application was first. If its attempt failed, Rayon says so only by a panic.
        Err(_) => std::panic::catch_unwind(rayon::current_num_threads).is_ok(),
    }
}
