//! Other ways to look at the same memory.

use std::ops::RangeBounds;

use super::{Data, Raw, Tensor, TensorBase, TensorView, TensorViewMut};
use crate::error::{Result, error, named};
use crate::layout::Layout;

impl Raw {
    fn as_strided(&self, shape: &[usize], strides: &[isize], offset: usize) -> Result<Layout> {
        let gaps = || error!(Shape, "the view has gaps, and the memory in them is not polyop's to read");
        Layout::checked(shape, strides, offset, self.extent.ok_or_else(gaps)?)
    }
}

impl<S> TensorBase<S> {
    pub(crate) fn relaid(mut self, op: &'static str, change: impl FnOnce(&Raw) -> Result<Layout>) -> Result<Self> {
        self.raw.layout = named(op, || change(&self.raw))?;
        Ok(self)
    }
}

/// Gives each view to the three tensor types. A read-only view outlives the view it was taken from, and
/// a mutable one replaces it, so that calls chain.
macro_rules! views {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $ty:ty),*) = |$raw:ident| $layout:expr;)*) => {
        /// Views. Those of a tensor are read-only: start from [`view_mut`](Self::view_mut) to write.
        impl Tensor {
            $($(#[$doc])*
            pub fn $name(&self, $($argument: $ty),*) -> Result<TensorView<'_>> {
                self.view().relaid(stringify!($name), |$raw| $layout)
            })*
        }

        impl TensorView<'_> {
            $($(#[$doc])*
            pub fn $name(&self, $($argument: $ty),*) -> Result<Self> {
                self.clone().relaid(stringify!($name), |$raw| $layout)
            })*
        }

        impl TensorViewMut<'_> {
            $($(#[$doc])*
            pub fn $name(self, $($argument: $ty),*) -> Result<Self> {
                self.relaid(stringify!($name), |$raw| $layout)
            })*
        }
    };
}

views! {
    /// Reorders the dimensions: the new dimension `i` is the old `dims[i]`.
    fn permute(dims: impl AsRef<[isize]>) = |raw| raw.layout.clone().permute(dims.as_ref());
    /// Swaps two dimensions.
    fn transpose(a: isize, b: isize) = |raw| raw.layout.clone().transpose(a, b);
    /// Keeps `len` elements of `dim`, from `start` on.
    fn narrow(dim: isize, start: usize, len: usize) = |raw| raw.layout.clone().narrow(dim, start, len);
    /// Fixes `dim` at `index` and drops it. A negative index counts from the end.
    fn select(dim: isize, index: isize) = |raw| raw.layout.clone().select(dim, index);
    /// Keeps every `step`th element of `range` in `dim`, from its far end if `step` is negative. Negative
    /// bounds count from the end, and bounds past it are clamped.
    fn slice(dim: isize, range: impl RangeBounds<isize>, step: isize) = |raw| raw.layout.clone().slice(dim, range, step);
    /// Reverses each of `dims`.
    fn flip(dims: impl AsRef<[isize]>) = |raw| raw.layout.clone().flip(dims.as_ref());
    /// Broadcasts to `shape`.
    fn expand(shape: impl AsRef<[usize]>) = |raw| raw.layout.clone().expand(shape.as_ref());
    /// Drops `dim` if it has length 1.
    fn squeeze(dim: isize) = |raw| raw.layout.clone().squeeze(dim);
    /// Adds a dimension of length 1 at `dim`.
    fn unsqueeze(dim: isize) = |raw| raw.layout.clone().unsqueeze(dim);
    /// The same elements in row-major order with another shape. An error where that needs a copy.
    fn reshape_view(shape: impl AsRef<[usize]>) = |raw| raw.layout.clone().reshape(shape.as_ref());
    /// Any layout that stays inside the storage. `strides` and `offset` count elements, from the
    /// storage's start.
    fn as_strided(shape: impl AsRef<[usize]>, strides: impl AsRef<[isize]>, offset: usize) =
        |raw| raw.as_strided(shape.as_ref(), strides.as_ref(), offset);
}

impl<S: Data> TensorBase<S> {
    /// A tensor with the same elements in row-major order and another shape. It shares memory where
    /// [`to_tensor`](Self::to_tensor) does and the strides allow; `reshape_view` never copies.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        named("reshape", || match (self.raw.layout.try_reshape(shape.as_ref())?, self.holder.owner()) {
            (Some(layout), Some(owner)) if layout.check_writable().is_ok() => {
                Ok(TensorBase { raw: self.raw.with_layout(layout), holder: owner.clone() })
            }
            _ => {
                tracing::debug!(from = ?self.shape(), to = ?shape.as_ref(), "copying a tensor to reshape it");
                self.contiguous()?.relaid("reshape", |raw| raw.layout.clone().reshape(shape.as_ref()))
            }
        })
    }
}
