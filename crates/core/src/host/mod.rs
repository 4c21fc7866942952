//! What polyop shares with the application that it runs in: each thread's floating-point mode, and Rayon's pool.

mod float_mode;
mod threads;

pub use float_mode::UsualFloats;
pub use threads::pool_threads;
