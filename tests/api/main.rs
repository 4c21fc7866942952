//! The public API, as a user's crate sees it. Most tests run on every device.

#[path = "../common/mod.rs"]
mod common;

mod allocations;
mod closeness;
mod comparisons;
mod discrete;
mod errors;
mod faults;
mod float_modes;
mod foreach;
mod from_pytorch;
mod halves;
mod indexing;
mod iterator;
mod kernels;
mod large;
mod lookups;
mod matmul;
mod narrow;
mod order;
mod pool;
mod random;
mod range;
mod reductions;
mod repeats;
mod reported;
mod rows;
mod scans;
mod shapes;
mod spellings;
mod streams;
mod tensors;
mod tiles;
mod traces;
mod user_ops;
mod vulkan;
