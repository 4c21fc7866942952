//! The public API, as a user's crate sees it. Most tests run on every device.

#[path = "../common/mod.rs"]
mod common;

mod allocations;
mod errors;
mod foreach;
mod halves;
mod iterator;
mod kernels;
mod large;
mod narrow;
mod random;
mod reductions;
mod repeats;
mod reported;
mod streams;
mod tensors;
mod tiles;
mod user_ops;
