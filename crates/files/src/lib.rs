//! Tensors in files. A file's extension says its format, and each format needs the Cargo feature of its name.
//!
//! | Extension | Holds | Lacks |
//! |---|---|---|
//! | `.safetensors` | Named tensors, and metadata | `c128` |
//! | `.npz` | Named tensors | `bf16` |
//! | `.npy` | One tensor, which gets the file's name | `bf16` |
//!
//! ```
//! # mod polyop { pub use {::polyop::*, polyop_files as files}; }
//! use polyop::files::{self, TensorFile};
//! use polyop::prelude::*;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.safetensors");
//! let weight = Tensor::from_vec(vec![1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
//! files::save(&path, [("weight", weight.t()?), ("row", weight.select(0, 1)?)])?;
//!
//! let all = files::load(&path, &Device::best())?;
//! assert_eq!(all["weight"].to_vec::<f32>()?, [1.0, 3.0, 2.0, 4.0]);
//!
//! let row = TensorFile::open(&path)?.load("row", &Device::cpu())?; // reads nothing else
//! assert_eq!(row.to_vec::<f32>()?, [3.0, 4.0]);
//! # Ok::<(), polyop::Error>(())
//! ```

#![cfg(any(feature = "npy", feature = "safetensors"))]

mod common;
mod format;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "npz")]
mod npz;
#[cfg(feature = "safetensors")]
mod safetensors;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use common::{Contents, Named, about, failure, stem};
use format::Format;
use polyop_core::{Data, Device, Error, ErrorKind, Result, Tensor, TensorBase};

/// A file that is open for reading. Only its table of contents has been read.
pub struct TensorFile {
    path: PathBuf,
    contents: Box<dyn Contents>,
}

impl TensorFile {
    /// Opens a file, and checks its table of contents.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let contents = Format::of(path).and_then(|format| format.open(path)).map_err(about(path.display()))?;
        Ok(Self { path: path.into(), contents })
    }

    /// The names of its tensors, in the order in which they are stored.
    pub fn names(&self) -> Vec<String> {
        self.contents.names()
    }

    /// Its metadata, which only safetensors has.
    pub fn metadata(&self) -> BTreeMap<String, String> {
        self.contents.metadata()
    }

    /// Reads one tensor. Its bytes go straight into a CPU tensor, which is then moved to `device`.
    pub fn load(&mut self, name: &str, device: &Device) -> Result<Tensor> {
        let loaded = match self.contents.read(name) {
            Some(tensor) => tensor.and_then(|tensor| tensor.to(device)).map_err(about(format_args!("tensor {name:?}"))),
            None => {
                let names = self.names();
                let (some, more) = (&names[..names.len().min(8)], if names.len() > 8 { " and more" } else { "" });
                Err(Error::new(ErrorKind::Argument, format!("it has no tensor {name:?}, but has {some:?}{more}")))
            }
        };
        loaded.map_err(about(self.path.display()))
    }
}

impl std::fmt::Debug for TensorFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TensorFile").field("path", &self.path).field("names", &self.names()).finish()
    }
}

/// All the tensors of a file, by name.
pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<BTreeMap<String, Tensor>> {
    let mut file = TensorFile::open(path)?;
    file.names().into_iter().map(|name| file.load(&name, device).map(|tensor| (name, tensor))).collect()
}

/// The one tensor of a file, such as a `.npy`.
pub fn load_one(path: impl AsRef<Path>, device: &Device) -> Result<Tensor> {
    let mut file = TensorFile::open(path)?;
    match &file.names()[..] {
        [name] => file.load(name, device),
        names => {
            let message = format!("{}: it has {} tensors, not 1; use `load`", file.path.display(), names.len());
            Err(Error::new(ErrorKind::Argument, message))
        }
    }
}

/// Writes named tensors or views from any device, each in row-major order. If that fails, an old file stays as it was.
pub fn save<S: Data>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl std::borrow::Borrow<TensorBase<S>>)>,
) -> Result<()> {
    save_with_metadata(path, tensors, &BTreeMap::new())
}

/// [`save`] of one tensor, which has the file's name if the format needs one.
pub fn save_one(path: impl AsRef<Path>, tensor: &TensorBase<impl Data>) -> Result<()> {
    save(&path, [(stem(path.as_ref()), tensor.view())])
}

/// [`save`], with text that describes the tensors. Only safetensors can hold any.
pub fn save_with_metadata<S: Data>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl std::borrow::Borrow<TensorBase<S>>)>,
    metadata: &BTreeMap<String, String>,
) -> Result<()> {
    let (path, given): (_, Vec<_>) = (path.as_ref(), tensors.into_iter().collect());
    let tensors: Vec<_> = given.iter().map(|(name, tensor)| (name.as_ref(), tensor.borrow().view())).collect();
    write(path, &tensors, metadata).map_err(about(path.display()))
}

fn write(path: &Path, tensors: &[Named<'_>], metadata: &BTreeMap<String, String>) -> Result<()> {
    let (format, mut names) = (Format::of(path)?, BTreeSet::new());
    if let Some((name, _)) = tensors.iter().find(|(name, _)| !names.insert(name)) {
        return Err(Error::new(ErrorKind::Argument, format!("two tensors have the name {name:?}")));
    }
    // A link stays, and what it points to is replaced.
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    if target.is_dir() {
        return Err(failure("it is a directory"));
    }
    let mut file = AtomicWriteFile::open(target).map_err(failure)?;
    let mut buffered = BufWriter::new(&mut *file);
    format.write(&mut buffered, tensors, metadata)?;
    buffered.flush().map_err(failure)?;
    drop(buffered);
    file.commit().map_err(failure)
}
