//! What the readers and writers of all formats share.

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
