//! Picks a file's format by its extension, and calls that format's reader or writer.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use polyop_core::{Error, ErrorKind, Result};

use crate::common::{Contents, Named, Output, failure};

#[derive(Clone, Copy)]
pub(crate) enum Format {
    #[cfg(feature = "safetensors")]
    Safetensors,
    #[cfg(feature = "npy")]
    Npy,
    #[cfg(feature = "npz")]
    Npz,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let known = "the name must end in .safetensors, .npy or .npz";
        let message = match extension.as_str() {
            #[cfg(feature = "safetensors")]
            "safetensors" => return Ok(Self::Safetensors),
            #[cfg(feature = "npy")]
            "npy" => return Ok(Self::Npy),
            #[cfg(feature = "npz")]
            "npz" => return Ok(Self::Npz),
            other if ["safetensors", "npy", "npz"].contains(&other) => {
                format!("this format needs polyop's feature `{other}`")
            }
            "pt" | "pth" | "bin" | "ckpt" | "pkl" => format!("{known}; polyop does not read or write pickled files"),
            _ => known.into(),
        };
        Err(Error::new(ErrorKind::File, message))
    }

    pub fn open(self, path: &Path) -> Result<Box<dyn Contents>> {
        let file = File::open(path).map_err(failure)?;
        let len = file.metadata().map_err(failure)?.len();
        Ok(match self {
            #[cfg(feature = "safetensors")]
            Self::Safetensors => Box::new(crate::safetensors::Reader::new(file, len)?),
            #[cfg(feature = "npy")]
            Self::Npy => Box::new(crate::npy::Reader::new(file, len, crate::common::stem(path))?),
            #[cfg(feature = "npz")]
            Self::Npz => Box::new(crate::npz::Reader::new(file, len)?),
        })
    }

    pub fn write(self, out: &mut Output<'_>, tensors: &[Named<'_>], metadata: &BTreeMap<String, String>) -> Result<()> {
        #[cfg(feature = "npy")]
        let refuse = |message: String| Err(Error::new(ErrorKind::Argument, message));
        match (self, tensors) {
            #[cfg(feature = "safetensors")]
            (Self::Safetensors, _) => crate::safetensors::write(out, tensors, metadata),
            #[cfg(feature = "npy")]
            _ if !metadata.is_empty() => refuse("only safetensors holds metadata".into()),
            #[cfg(feature = "npy")]
            (Self::Npy, [only]) => crate::npy::write(out, only),
            #[cfg(feature = "npy")]
            (Self::Npy, _) => refuse(format!("a .npy holds one tensor, not {}; use .npz", tensors.len())),
            #[cfg(feature = "npz")]
            (Self::Npz, _) => crate::npz::write(out, tensors),
        }
    }
}
