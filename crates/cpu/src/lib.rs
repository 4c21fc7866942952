//! Runs polyop's ops on the CPU, with SIMD instructions and Rayon's threads. Depend on `polyop` instead.
//!
//! `pointwise` and `rows` have the kernels of formulas, which run the loops of `dense` on the vectors of `lanes`. `gather`, `sort`,
//! `scatter`, `compact` and `matmul` have the other kernels. All share their work among threads through `team`.

mod buffer;
mod compact;
mod dense;
mod driver;
mod frame;
mod gather;
#[doc(hidden)]
pub mod lanes;
mod level;
mod matmul;
mod narrow;
mod pointwise;
mod prefetch;
mod register;
mod rows;
mod scatter;
mod schedule;
mod sort;
mod team;
mod tiling;
mod transfer;

pub use level::simd_level;
use polyop_core::__private::UsualFloats;
use polyop_core::Result;
use polyop_core::kernel::{Row, TensorIterator};

/// What macro expansions name. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use polyop_core::__private::{Registration, inventory};

    pub use crate::level::*;
    pub use crate::pointwise::kernel as pointwise;
    pub use crate::rows::{reduction, rowwise, scan};
}

/// Visits every element of a CPU plan in rows, on the caller's Rayon pool. This is the loop of a hand-written
/// kernel. `cost` is about how many operations an element takes, which sets the number of threads.
///
/// Rows run at the same time, so in a reduction, whose rows share outputs, they run on one thread.
pub fn for_each_row(iter: &TensorIterator<'_>, cost: usize, visit: impl Fn(Row<'_>) + Sync) -> Result<()> {
    buffer::check_device(iter)?;
    let _mode = UsualFloats::enter();
    let nanoseconds = if iter.reduced_dims() > 0 { 0 } else { iter.numel().saturating_mul(cost.max(1)) / 2 };
    team::run_tasks(iter.numel(), nanoseconds, &|elements| iter.for_each_row(elements, &visit));
    Ok(())
}
