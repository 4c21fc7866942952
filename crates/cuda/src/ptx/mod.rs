//! Writing PTX: a typed builder, and the pieces that every kernel is made of.

mod builder;
mod convert;
mod faults;
mod index;
mod memory;
mod params;
mod program;

pub use builder::Features;
pub(crate) use builder::{Builder, Reg, Space, Ty};
pub(crate) use convert::Element;
pub(crate) use faults::{BadIndex, Faults, Report};
pub(crate) use index::Axes;
pub(crate) use memory::Bits;
pub(crate) use params::{Reader, Record};
