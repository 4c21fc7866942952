//! Pages of the manual, starting with the [`tutorial`]. All of them are in the package's `docs` folder.

// A link's first definition wins, so the lines before a page replace its links to files.
/// [glossary]: crate::guide::glossary
/// [Ops]: crate::guide::ops
/// [From PyTorch]: crate::guide::pytorch
/// [Reproducibility]: crate::guide::reproducibility
/// [Writing ops]: crate::guide::writing_ops
///
#[doc = include_str!("../docs/tutorial.md")]
pub mod tutorial {}

#[doc = include_str!("../docs/glossary.md")]
pub mod glossary {}

#[doc = include_str!("../docs/pytorch.md")]
pub mod pytorch {}

#[doc = include_str!("../docs/writing-ops.md")]
pub mod writing_ops {}

/// [a formula]: crate::guide::writing_ops
/// [accuracy.md]: crate::guide::accuracy
/// [Reproducibility]: crate::guide::reproducibility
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
#[doc = include_str!("../docs/embedding.md")]
mod embedding {}
