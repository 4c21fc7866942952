//! A polyop backend that interprets traced formulas, one element at a time, in memory of its own.
//!
//! It is slow and plain, uses the public API alone, and is the worked example of `docs/backends.md`. Naming the
//! crate adds the device `interpreter`, which [`Device::best`](polyop::Device::best) never chooses unasked.
//!
//! ```
//! use polyop::prelude::*;
//!
//! let x = Tensor::from_vec(vec![3, 4], [2])?.to(&polyop_interpreter::device()?)?;
//! assert_eq!(x.square()?.sum(..)?.item::<i64>()?, 25);
//! # Ok::<(), polyop::Error>(())
//! ```

mod element;
mod indexing;
mod kernels;
mod machine;
mod matmul;
mod memory;
#[cfg(test)]
mod planted;
mod primitive;
mod rows;
mod walk;

use polyop::kernel::{
    Backend, COMPACT, CROSS, Claim, GATHER, MATMUL, POINTWISE, REDUCTION, SCAN, SCATTER, SORT, cross_by_components,
    register_backend, register_kernel,
};
use polyop::{Device, Result};

register_backend!(Backend::new("interpreter", || Ok(1), |_| Ok(Box::new(memory::Memory::default()))).with_claims(&[
    Claim::CommonOrder,
    Claim::Scans,
    Claim::Lookups,
    Claim::Sorts,
    Claim::Scatters,
    Claim::Compacts,
    Claim::Products
]));
// SAFETY: unless it fails, each kernel has written every element of its outputs.
register_kernel!(unsafe POINTWISE, "interpreter", kernels::pointwise);
register_kernel!(unsafe REDUCTION, "interpreter", rows::reduction);
register_kernel!(unsafe SCAN, "interpreter", rows::scan);
register_kernel!(unsafe GATHER, "interpreter", indexing::gather);
register_kernel!(unsafe SORT, "interpreter", indexing::sort);
register_kernel!(unsafe SCATTER, "interpreter", indexing::scatter);
register_kernel!(unsafe COMPACT, "interpreter", indexing::compact);
register_kernel!(unsafe MATMUL, "interpreter", matmul::kernel);
register_kernel!(unsafe CROSS, "interpreter", cross_by_components);

/// The interpreter's device.
pub fn device() -> Result<Device> {
    Device::open("interpreter", 0)
}
