//! The kernels of ops along dimensions: reductions, row-wise ops and scans.
//!
//! `plan` cuts a call into tasks. In a task, `feed` brings the elements to the loops, `runner` calls those with checked
//! memory, and `states` and `tree` combine what they give. `reduce`, `rowwise` and `scan` put these together.
//! `squares`, `extremes` and `short` are quicker ways for most scans, for a few reductions and for the ends of rows.

mod extremes;
mod feed;
mod loops;
mod plan;
mod reduce;
mod rowwise;
mod runner;
mod scan;
mod short;
mod squares;
mod states;
mod tree;
mod worker;

pub use reduce::kernel as reduction;
pub use rowwise::kernel as rowwise;
pub use scan::kernel as scan;
