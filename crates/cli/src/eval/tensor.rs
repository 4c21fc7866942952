//! Tensors in requests: a whole storage, and a view of it.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytemuck::Pod;
use polyop::kernel::dispatch_dtype;
use polyop::{Category, DType, Device, Element, Generator, Tensor, TensorViewMut};
use serde::Deserialize;

use super::reply::{Fetched, bytes_of};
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

/// A tensor on the CPU, of the bytes that `fill` writes. It gets room for `most` of them, and says how many it wrote.
fn filled<T: Element + Pod>(most: usize, fill: impl FnOnce(&mut [u8]) -> Result<usize>) -> Result<Tensor> {
    let (mut elements, size) = (Vec::new(), size_of::<T>());
    room::reserve(&mut elements, most.div_ceil(size))?;
    elements.resize(most.div_ceil(size), T::zeroed());
    let bytes = fill(bytemuck::cast_slice_mut(&mut elements))?;
    ensure!(bytes.is_multiple_of(size), "{bytes} bytes are not whole elements of {}", T::DTYPE);
    elements.truncate(bytes / size);
    Ok(Tensor::from_vec(elements, [bytes / size])?)
}

fn from_base64(data: &str, dtype: DType) -> Result<Tensor> {
    if dtype == DType::Bool {
        let bytes = from_base64(data, DType::U8)?;
        ensure!(bytes_of(&bytes)?.iter().all(|&byte| byte < 2), "a bool is 0 or 1");
        return Ok(bytes.cast(dtype)?);
    }
    let decode = |bytes: &mut [u8]| BASE64_STANDARD.decode_slice(data, bytes).context("`data` is not base64");
    dispatch_dtype!(dtype, T in numbers => filled::<T>(base64::decoded_len_estimate(data.len()), decode))?
}

/// The complex numbers whose real and imaginary parts take turns in `parts`.
fn from_parts(parts: &Tensor, dtype: DType) -> Result<Tensor> {
    let parts = parts.to(&Device::cpu())?;
    let parts = bytes_of(&parts)?;
    let copy = |bytes: &mut [u8]| {
        bytes.copy_from_slice(parts);
        Ok(parts.len())
    };
    dispatch_dtype!(dtype, T in numbers => filled::<T>(parts.len(), copy))?
}

fn random(len: usize, [low, high]: [f64; 2], dtype: DType, source: &mut Source<'_>) -> Result<Tensor> {
    let mut draw = |len: usize, dtype| {
        let mut tensor = Tensor::zeros([len], dtype, source.device)?;
        tensor.uniform_(low, high, &mut source.generator).map(|()| tensor)
    };
    Ok(match dtype.category() {
        Category::Float => draw(len, dtype)?,
        Category::Complex => from_parts(&draw(len.saturating_mul(2), dtype.real())?, dtype)?,
        _ => draw(len, DType::F64)?.floor()?.cast(dtype)?,
    })
}

impl Wire {
    pub fn decode(self, source: &mut Source<'_>) -> Result<Stored> {
        let (dtype, shape) = (self.dtype.parse()?, &self.shape);
        ensure!(numel(shape) <= MAX_ELEMENTS, "shape {shape:?} has more elements than the limit of {MAX_ELEMENTS}");
        let storage = match (self.data, self.len, self.uniform) {
            (Some(data), None, None) => from_base64(&data, dtype)?,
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
