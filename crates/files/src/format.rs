//! The formats, and what their readers and writers share.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use polyop_core::{Device, Error, ErrorKind, Result, Tensor, TensorView};

pub(crate) type Named<'a> = (&'a str, TensorView<'a>);
pub(crate) type Output<'a> = BufWriter<&'a mut File>;

/// An open file of any format.
pub(crate) trait Contents: Send + Sync {
    fn names(&self) -> Vec<String>;
    fn metadata(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }
    /// Reads a tensor to the CPU, if one has that name.
    fn read(&mut self, name: &str) -> Option<Result<Tensor>>;
}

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
            Self::Npy => Box::new(crate::npy::Reader::new(file, len, stem(path))?),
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

pub(crate) fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

pub(crate) fn failure(cause: impl Display) -> Error {
    Error::new(ErrorKind::File, cause.to_string())
}

/// Starts an error's message with what it is about.
pub(crate) fn about(subject: impl Display) -> impl FnOnce(Error) -> Error {
    move |error| Error::new(error.kind(), format!("{subject}: {error}"))
}

/// Checks that a header claims no more than there is.
pub(crate) fn check_room(what: &str, claimed: u128, len: u64) -> Result<()> {
    if claimed <= len.into() {
        return Ok(());
    }
    Err(failure(format_args!("it is cut short or its header is wrong: {what} {claimed} bytes, but there are {len}")))
}

/// Writes a tensor's elements. Only one that is on another device, or is not contiguous, is copied first.
pub(crate) fn write_elements(out: &mut impl Write, tensor: &TensorView<'_>) -> Result<()> {
    match tensor.as_bytes() {
        Ok(bytes) => out.write_all(bytes),
        Err(_) => out.write_all(tensor.contiguous()?.to(&Device::cpu())?.as_bytes()?),
    }
    .map_err(failure)
}
