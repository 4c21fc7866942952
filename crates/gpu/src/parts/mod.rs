//! The pieces that every kernel is made of.

mod convert;
mod faults;
mod floors;
mod index;
mod memory;
mod params;
mod prefix;
mod program;
mod rerun;
mod search;

pub(crate) use convert::Element;
pub use faults::Report;
pub(crate) use faults::{BadIndex, Faults};
pub(crate) use index::{Axes, Shape};
pub(crate) use memory::Bits;
pub(crate) use params::{Param, Reader, Record};
pub(crate) use prefix::Prefix;
