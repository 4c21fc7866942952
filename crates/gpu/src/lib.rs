//! What polyop's GPU backends share: a kernel language, the kernels written in it, and their planners.
//!
//! A backend adds a printer for the language and a [`Queue`]. None of this is API; depend on `polyop` instead.

mod cache;
pub mod ir;
mod kernels;
mod launch;
mod limits;
mod parts;

pub use cache::Cache;
pub use kernels::{compact, gather, matmul, pointwise, reduction, rowwise, scan, scatter, sort};
pub use launch::{Key, Launch, Queue};
pub use limits::{Flushing, Limits};
pub use parts::Report;

#[doc(hidden)]
pub mod __private {
    pub use polyop_core::__private::{ROWWISE, Registration, inventory};
    pub use polyop_core::kernel;
}

/// Registers a backend's kernels for every stub. `$queue_of` gives the [`Queue`] of one of its devices, or an error.
#[macro_export]
macro_rules! register_kernels {
    ($backend:literal, $queue_of:expr) => {
        const _: () = {
            use $crate::__private::kernel::*;
            use $crate::__private::{ROWWISE, Registration, inventory};

            const POINTWISE_KERNEL: PointwiseKernel = |op, calls| {
                calls.first().map_or(Ok(()), |first| $crate::pointwise($queue_of(first.iter().device())?, op, calls))
            };
            const REDUCTION_KERNEL: ReductionKernel = |op, calls| {
                calls.first().map_or(Ok(()), |first| $crate::reduction($queue_of(first.iter().device())?, op, calls))
            };
            // Marked as generated, so that a hand-written kernel for every formula overrides these.
            inventory::submit!(
                Registration::new(&POINTWISE, $backend, "", &POINTWISE_KERNEL, file!()).generated().with_followers()
            );
            inventory::submit!(
                Registration::new(&REDUCTION, $backend, "", &REDUCTION_KERNEL, file!()).generated().with_followers()
            );
            const SCAN_KERNEL: ScanKernel = |op, call| $crate::scan($queue_of(call.iter().device())?, op, call);
            inventory::submit!(Registration::new(&SCAN, $backend, "", &SCAN_KERNEL, file!()).generated());
    register_kernel!(unsafe ROWWISE, $backend, |op, call| $crate::rowwise($queue_of(call.iter().device())?, op, call));
    register_kernel!(unsafe GATHER, $backend, |iter| $crate::gather($queue_of(iter.device())?, iter));
    register_kernel!(unsafe SORT, $backend, |call| $crate::sort($queue_of(call.iter().device())?, call));
    register_kernel!(unsafe SCATTER, $backend, |call| $crate::scatter($queue_of(call.iter().device())?, call));
    register_kernel!(unsafe COMPACT, $backend, |call| $crate::compact($queue_of(call.iter().device())?, call));
    register_kernel!(unsafe MATMUL, $backend, |call| $crate::matmul($queue_of(call.iter().device())?, call));
    register_kernel!(unsafe CROSS, $backend, cross_by_components);
        };
    };
}
