//! The elements of a tensor in row-major order, for kernels that take nothing else.

use super::{Tensor, TensorView};
use crate::DType;
use crate::error::Result;
use crate::layout::Layout;

/// Contiguous elements. Unlike the result of `contiguous`, they may be borrowed memory, which saves a copy of it.
pub(crate) enum Packed<'a> {
    Lent(TensorView<'a>),
    Copied(Tensor),
}

impl<'a> Packed<'a> {
    pub fn of(x: TensorView<'a>, dtype: DType) -> Result<Self> {
        if dtype == x.dtype() && x.is_contiguous() {
            return Ok(Self::Lent(x));
        }
        x.raw.duplicate_as(Layout::contiguous(x.shape())?, dtype).map(Self::Copied)
    }

    /// The elements in a shape.
    pub fn view(&self, shape: &[usize]) -> Result<TensorView<'_>> {
        match self {
            Self::Lent(view) => view.view().reshape_view(shape),
            Self::Copied(tensor) => tensor.view().reshape_view(shape),
        }
    }
}
