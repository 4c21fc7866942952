//! Writes the reply to a request. Whatever can fail is done before its first byte is written.

use anyhow::Result;
use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use polyop::{Device, Tensor, TensorView};
use serde::{Serialize, Serializer};

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    Results(Vec<Fetched>),
    Seconds(f64),
    Error(String),
}

/// A storage on the host, and a view of it.
#[derive(Serialize)]
pub struct Fetched {
    dtype: &'static str,
    shape: Vec<usize>,
    strides: Vec<isize>,
    offset: usize,
    #[serde(serialize_with = "in_base64")]
    data: Tensor,
}

fn in_base64<S: Serializer>(storage: &Tensor, serializer: S) -> Result<S::Ok, S::Error> {
    serializer
        .collect_str(&Base64Display::new(storage.as_bytes().map_err(serde::ser::Error::custom)?, &BASE64_STANDARD))
}

impl Fetched {
    /// `view`, with the contiguous `storage` that it lies in. A storage on the CPU is shared, and not copied.
    pub fn over(storage: &TensorView<'_>, view: &TensorView<'_>) -> Result<Self> {
        Ok(Self {
            dtype: view.dtype().name(),
            shape: view.shape().into(),
            strides: view.strides().into(),
            offset: view.offset(),
            data: storage.to(&Device::cpu())?,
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
