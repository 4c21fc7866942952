//! What polyop's GPU backends share: a kernel language, the kernels written in it, and their planners.
//!
//! A backend adds a printer for the language and a [`Queue`]. None of this is API; depend on `polyop` instead.

pub mod ir;
mod kernels;
mod launch;
mod parts;

pub use kernels::{gather, pointwise, reduction};
pub use launch::{Key, Limits, Queue};
pub use parts::Report;
