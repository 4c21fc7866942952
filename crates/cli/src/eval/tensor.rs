//! Tensors in requests and replies: a whole storage, and a view of it.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use polyop::kernel::dispatch_dtype;
use polyop::{Category, DType, Device, Element, Generator, Tensor, TensorView, TensorViewMut};
use serde::{Deserialize, Serialize};

/// The most elements in a tensor. With strides of 0, a short line could otherwise ask for years of work.
const MAX_ELEMENTS: usize = 1 << 36;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Wire {
    dtype: String,
    shape: Vec<usize>,
    /// Row-major if absent.
    strides: Option<Vec<isize>>,
    #[serde(default)]
    offset: usize,
    data: Option<String>,
    #[serde(skip_serializing)]
    len: Option<usize>,
    #[serde(skip_serializing)]
    uniform: Option<[f64; 2]>,
}

pub struct Stored {
    storage: Tensor,
    shape: Vec<usize>,
    strides: Option<Vec<isize>>,
    offset: usize,
}

fn flat<T: Element>(elements: Vec<T>) -> polyop::Result<Tensor> {
    let len = elements.len();
    Tensor::from_vec(elements, [len])
}

fn from_bytes(bytes: &[u8], dtype: DType) -> Result<Tensor> {
    ensure!(bytes.len().is_multiple_of(dtype.size()), "{} bytes are not whole elements of {dtype}", bytes.len());
    if dtype == DType::Bool {
        ensure!(bytes.iter().all(|&byte| byte < 2), "a bool is 0 or 1");
        return Ok(flat(bytes.iter().map(|&byte| byte == 1).collect())?);
    }
    Ok(dispatch_dtype!(dtype, T in numbers => flat(bytemuck::pod_collect_to_vec::<u8, T>(bytes)))??)
}

fn to_bytes(view: &TensorView<'_>) -> Result<Vec<u8>> {
    if view.dtype() == DType::Bool {
        return Ok(view.to_vec::<bool>()?.into_iter().map(u8::from).collect());
    }
    Ok(dispatch_dtype!(view.dtype(), T in numbers => bytemuck::cast_slice(&view.to_vec::<T>()?).to_vec())?)
}

fn random(
    len: usize,
    [low, high]: [f64; 2],
    dtype: DType,
    device: &Device,
    generator: &mut Generator,
) -> Result<Tensor> {
    let mut draw = |len: usize, dtype| {
        let mut tensor = Tensor::zeros([len], dtype, device)?;
        tensor.uniform_(low, high, generator).map(|()| tensor)
    };
    Ok(match dtype.category() {
        Category::Float => draw(len, dtype)?,
        Category::Complex => from_bytes(&to_bytes(&draw(len.saturating_mul(2), dtype.real())?.view())?, dtype)?,
        _ => draw(len, DType::F64)?.floor()?.cast(dtype)?,
    })
}

impl Wire {
    pub fn decode(self, device: &Device, generator: &mut Generator) -> Result<Stored> {
        let (dtype, shape) = (self.dtype.parse()?, &self.shape);
        let numel = shape.iter().fold(1, |product: usize, &len| product.saturating_mul(len));
        ensure!(numel <= MAX_ELEMENTS, "shape {shape:?} has more elements than the limit of {MAX_ELEMENTS}");
        let storage = match (self.data, self.len, self.uniform) {
            (Some(data), None, None) => {
                from_bytes(&BASE64_STANDARD.decode(data).context("`data` is not base64")?, dtype)?
            }
            (None, Some(len), Some(range)) => random(len, range, dtype, device, generator)?,
            _ => bail!("a tensor needs either `data`, or `len` and `uniform`"),
        };
        Ok(Stored { storage: storage.to(device)?, shape: self.shape, strides: self.strides, offset: self.offset })
    }

    fn over(storage: &TensorView<'_>, view: &TensorView<'_>) -> Result<Self> {
        let (shape, strides, data) =
            (view.shape().into(), Some(view.strides().into()), Some(BASE64_STANDARD.encode(to_bytes(storage)?)));
        Ok(Self {
            dtype: view.dtype().to_string(),
            shape,
            strides,
            offset: view.offset(),
            data,
            len: None,
            uniform: None,
        })
    }

    /// A result, with its storage up to its last element.
    pub fn of(tensor: &Tensor) -> Result<Self> {
        let spans = tensor
            .shape()
            .iter()
            .zip(tensor.strides())
            .map(|(&len, &stride)| len.saturating_sub(1) * stride.max(0) as usize);
        let len = if tensor.numel() == 0 { 0 } else { tensor.offset() + spans.sum::<usize>() + 1 };
        Self::over(&tensor.as_strided([len], [1], 0)?, &tensor.view())
    }
}

impl Stored {
    pub fn view_mut(&mut self) -> polyop::Result<TensorViewMut<'_>> {
        let (len, whole) = (self.storage.numel(), self.storage.view_mut()?);
        match &self.strides {
            Some(strides) => whole.as_strided(&self.shape, strides, self.offset),
            None => whole.narrow(0, self.offset, len.saturating_sub(self.offset))?.reshape_view(&self.shape),
        }
    }

    pub fn encode(&self) -> Result<Wire> {
        let row_major = self.storage.slice(0, self.offset as isize.., 1)?;
        let view = self.strides.as_ref().map_or_else(
            || row_major.reshape_view(&self.shape),
            |strides| self.storage.as_strided(&self.shape, strides, self.offset),
        )?;
        Wire::over(&self.storage.view(), &view)
    }
}
