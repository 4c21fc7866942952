//! Polyop inside an application that has its own memory, threads and streams. Run with `--all-features`.

#[path = "../common/mod.rs"]
mod common;
mod log;
mod turns;

#[cfg(feature = "dlpack")]
mod dlpack;
mod events;
mod examples;
#[cfg(feature = "cuda")]
mod gpu;
mod memory;
#[cfg(feature = "ndarray")]
mod ndarray;
mod overrides;
mod slices;
mod threads;
mod warm_up;
