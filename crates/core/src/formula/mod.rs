//! What all kinds of op share: an op's signature, its dtype rule, and how a formula gets
//! at its operands.

pub(crate) mod io;
pub(crate) mod lookups;
pub(crate) mod signature;
pub(crate) mod slots;
pub(crate) mod tracing;
