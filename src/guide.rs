//! Pages of the manual. All of them are in the package's `docs` folder.

#[doc = include_str!("../docs/writing-ops.md")]
pub mod writing_ops {}

// A link's first definition wins, so these replace the page's links to files.
/// [a formula]: crate::guide::writing_ops
/// [accuracy.md]: crate::guide::accuracy
/// [reproducibility.md]: crate::guide::reproducibility
/// [random.md]: crate::guide::random
///
#[doc = include_str!("../docs/ops.md")]
pub mod ops {}

#[doc = include_str!("../docs/reproducibility.md")]
pub mod reproducibility {}

#[doc = include_str!("../docs/random.md")]
pub mod random {}

#[doc = include_str!("../docs/accuracy.md")]
pub mod accuracy {}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../docs/pytorch.md")]
mod pytorch {}
