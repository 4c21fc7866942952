//! DLPack, by which PyTorch, NumPy, JAX and CuPy share tensors, on the CPU and on CUDA.
//!
//! ```
//! use polyop::interop::dlpack;
//! use polyop::prelude::*;
//!
//! let exported = dlpack::export(Tensor::from_vec(vec![1.0_f32, 2.0], [2])?)?;
//!
//! // SAFETY: `export` made it, and nothing else has its memory.
//! let mut imported = unsafe { dlpack::import(exported, &Device::cpu())? };
//! imported.view_mut()?.mul_(10)?;
//! assert_eq!(imported.view().to_vec::<f32>()?, [10.0, 20.0]);
//! # Ok::<(), polyop::Error>(())
//! ```
//!
//! DLPack does not say which CUDA stream uses a tensor. So [`import`] and [`export`] wait for the whole GPU when
//! memory changes hands, and the host waits again when it is given back. [`import_on`] and [`export_on`] are told the
//! other side's stream, and order the two streams without waiting.

mod export;
mod import;
mod peer;
mod types;

/// The crate whose types hold DLPack's structures. Its feature `pyo3` turns them into Python's capsules.
pub use dlpark;
pub use export::{export, export_legacy, export_legacy_on, export_on};
pub use import::{Imported, device, import, import_on};

use crate::{Error, ErrorKind};

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Argument, format!("the DLPack tensor is not valid: {cause}"))
}
