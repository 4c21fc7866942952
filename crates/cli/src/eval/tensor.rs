//! Tensors in requests: a whole storage, and a view of it.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use polyop::{Category, DType, Device, Generator, Tensor, TensorViewMut};
use serde::Deserialize;

use super::reply::Fetched;
use super::room;
use super::work::{MAX_ELEMENTS, numel};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wire {
    dtype: String,
    shape: Vec<usize>,
    /// Row-major if absent.
    strides: Option<Vec<isize>>,
    #[serde(default)]
    offset: usize,
    data: Option<String>,
    len: Option<usize>,
    uniform: Option<[f64; 2]>,
}

/// What the tensors of one request are made with.
pub struct Source<'a> {
    pub device: &'a Device,
    pub generator: Generator,
    /// The bytes that each tensor must leave free on the host.
    pub spare: usize,
}

pub struct Stored {
    storage: Tensor,
    shape: Vec<usize>,
    strides: Option<Vec<isize>>,
    offset: usize,
}

fn from_base64(data: String, dtype: DType) -> Result<Tensor> {
    let mut bytes = Vec::new();
    room::reserve(&mut bytes, base64::decoded_len_estimate(data.len()))?;
    BASE64_STANDARD.decode_vec(data, &mut bytes).context("`data` is not base64")?;
    ensure!(bytes.len().is_multiple_of(dtype.size()), "{} bytes are not whole elements of {dtype}", bytes.len());
    Ok(Tensor::from_bytes(&bytes, dtype, [bytes.len() / dtype.size()])?)
}

fn random(len: usize, [low, high]: [f64; 2], dtype: DType, source: &mut Source<'_>) -> Result<Tensor> {
    let mut draw = |len: usize, dtype| {
        let mut tensor = Tensor::zeros([len], dtype, source.device)?;
        tensor.uniform_(low, high, &mut source.generator).map(|()| tensor)
    };
    Ok(match dtype.category() {
        Category::Float => draw(len, dtype)?,
        Category::Complex => draw(len.saturating_mul(2), dtype.real())?.into_reinterpret(dtype)?,
        _ => draw(len, DType::F64)?.floor()?.cast(dtype)?,
    })
}

impl Wire {
    pub fn decode(self, source: &mut Source<'_>) -> Result<Stored> {
        let (dtype, shape) = (self.dtype.parse()?, &self.shape);
        ensure!(numel(shape) <= MAX_ELEMENTS, "shape {shape:?} has more elements than the limit of {MAX_ELEMENTS}");
        let storage = match (self.data, self.len, self.uniform) {
            (Some(data), None, None) => from_base64(data, dtype)?,
            (None, Some(len), Some(range)) => random(len, range, dtype, source)?,
            _ => bail!("a tensor needs either `data`, or `len` and `uniform`"),
        };
        let storage = storage.to(source.device)?;
        room::check(source.spare)?;
        Ok(Stored { storage, shape: self.shape, strides: self.strides, offset: self.offset })
    }
}

impl Stored {
    pub fn dtype(&self) -> DType {
        self.storage.dtype()
    }

    pub fn view_mut(&mut self) -> polyop::Result<TensorViewMut<'_>> {
        let (len, whole) = (self.storage.numel(), self.storage.view_mut()?);
        match &self.strides {
            Some(strides) => whole.as_strided(&self.shape, strides, self.offset),
            None => whole.narrow(0, self.offset, len.saturating_sub(self.offset))?.reshape_view(&self.shape),
        }
    }

    pub fn fetch(&self) -> Result<Fetched> {
        let row_major = self.storage.slice(0, self.offset as isize.., 1)?;
        let view = self.strides.as_ref().map_or_else(
            || row_major.reshape_view(&self.shape),
            |strides| self.storage.as_strided(&self.shape, strides, self.offset),
        )?;
        Fetched::over(&self.storage.view(), &view)
    }
}
