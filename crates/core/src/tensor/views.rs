//! The methods that give views, such as `transpose` and `narrow`, and those that reshape.

use std::ops::{Bound, RangeBounds};

use super::{Data, Raw, Tensor, TensorBase, TensorView, TensorViewMut};
use crate::DType;
use crate::error::{Result, ensure, error, named};
use crate::layout::{Layout, wrap_dim};

impl Raw {
    fn as_strided(&self, shape: &[usize], strides: &[isize], offset: usize) -> Result<Layout> {
        let gaps = || {
            error!(
                Shape,
                "the view has gaps or is one part of a split, so the memory around its elements may not be read"
            )
        };
        Layout::checked(shape, strides, offset, self.extent.get().ok_or_else(gaps)?)
    }
}

impl<S> TensorBase<S> {
    pub(crate) fn relaid(mut self, op: &'static str, change: impl FnOnce(&Raw) -> Result<Layout>) -> Result<Self> {
        self.raw.layout = named(op, || change(&self.raw))?;
        Ok(self)
    }

    fn changed(mut self, op: &'static str, change: impl FnOnce(&Raw) -> Result<Raw>) -> Result<Self> {
        self.raw = named(op, || change(&self.raw))?;
        Ok(self)
    }
}

/// Gives each view to the three tensor types. A read-only view outlives the view it was taken from, and
/// a mutable one replaces it, so that calls chain.
macro_rules! views {
    ($how:ident: $($(#[$doc:meta])* fn $name:ident($($argument:ident: $ty:ty),*) = |$raw:ident| $layout:expr;)*) => {
        /// Views. Those of a tensor are read-only: start from [`view_mut`](Self::view_mut) to write.
        impl Tensor {
            $($(#[$doc])*
            pub fn $name(&self, $($argument: $ty),*) -> Result<TensorView<'_>> {
                self.view().$how(stringify!($name), |$raw| $layout)
            })*
        }

        /// The views again, as tensors that keep the storage. Elements that a view repeats are copied.
        impl Tensor {
            $(paste::paste! {
                #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") as a tensor, which needs no other to borrow from.")]
                pub fn [<into_ $name>](self, $($argument: $ty),*) -> Result<Self> {
                    named(stringify!($name), || self.$name($($argument),*)?.to_tensor())
                }
            })*
        }

        impl TensorView<'_> {
            $($(#[$doc])*
            pub fn $name(&self, $($argument: $ty),*) -> Result<Self> {
                self.clone().$how(stringify!($name), |$raw| $layout)
            })*
        }

        impl TensorViewMut<'_> {
            $($(#[$doc])*
            pub fn $name(self, $($argument: $ty),*) -> Result<Self> {
                self.$how(stringify!($name), |$raw| $layout)
            })*
        }
    };
}

views! {
    relaid:
    /// Reorders the dimensions: the new dimension `i` is the old `dims[i]`.
    #[doc(alias("permuted_axes"))]
    fn permute(dims: impl AsRef<[isize]>) = |raw| raw.layout.clone().permute(dims.as_ref());
    /// Swaps two dimensions.
    #[doc(alias("swapaxes", "swap_axes"))]
    fn transpose(a: isize, b: isize) = |raw| raw.layout.clone().transpose(a, b);
    /// Swaps the rows and the columns of a matrix.
    fn t() = |raw| raw.layout.clone().t();
    /// The windows of `size` elements that start `step` apart in `dim`. A new last dimension runs along each.
    #[doc(alias("windows", "sliding_window_view"))]
    fn unfold(dim: isize, size: usize, step: usize) = |raw| raw.layout.clone().unfold(dim, size, step);
    /// A diagonal of the matrices in two dimensions, as a last dimension in their place. A positive `offset` is above the
    /// main one.
    #[doc(alias = "diag")]
    fn diagonal(offset: isize, rows: isize, columns: isize) = |raw| raw.layout.clone().diagonal(offset, rows, columns);
    /// Keeps `len` elements of `dim`, from `start` on.
    fn narrow(dim: isize, start: usize, len: usize) = |raw| raw.layout.clone().narrow(dim, start, len);
    /// Fixes `dim` at `index` and drops it. A negative index counts from the end.
    #[doc(alias("index_axis", "get"))]
    fn select(dim: isize, index: isize) = |raw| raw.layout.clone().select(dim, index);
    /// Keeps every `step`th element of `range` in `dim`, from its far end if `step` is negative. Negative
    /// bounds count from the end, and bounds past it are clamped.
    fn slice(dim: isize, range: impl RangeBounds<isize>, step: isize) = |raw| raw.layout.clone().slice(dim, range, step);
    /// Reverses each of `dims`.
    fn flip(dims: impl AsRef<[isize]>) = |raw| raw.layout.clone().flip(dims.as_ref());
    /// Broadcasts to `shape`.
    #[doc(alias("broadcast_to", "broadcast_as"))]
    fn expand(shape: impl AsRef<[usize]>) = |raw| raw.layout.clone().expand(shape.as_ref());
    /// Drops `dim` if it has length 1.
    fn squeeze(dim: isize) = |raw| raw.layout.clone().squeeze(dim);
    /// Adds a dimension of length 1 at `dim`.
    #[doc(alias("expand_dims", "insert_axis"))]
    fn unsqueeze(dim: isize) = |raw| raw.layout.clone().unsqueeze(dim);
    /// The same elements in row-major order with another shape. An error where that needs a copy.
    fn reshape_view(shape: impl AsRef<[usize]>) = |raw| raw.layout.clone().reshape(shape.as_ref());
    /// Any layout that stays inside the storage. `strides` and `offset` count elements, from the
    /// storage's start.
    fn as_strided(shape: impl AsRef<[usize]>, strides: impl AsRef<[isize]>, offset: usize) =
        |raw| raw.as_strided(shape.as_ref(), strides.as_ref(), offset);
}

views! {
    changed:
    /// The real parts of complex numbers, or else the numbers themselves.
    #[doc(alias = "re")]
    fn real() = |raw| Ok(raw.part(0));
    /// The imaginary parts of complex numbers.
    #[doc(alias = "im")]
    fn imag() = |raw| raw.imag();
    /// The same bytes as another dtype, neither of which is `bool`. If their sizes differ, the last dimension must be
    /// contiguous, and changes its length.
    #[doc(alias("bitcast", "view_dtype", "transmute", "view_as_real", "view_as_complex"))]
    fn reinterpret(dtype: DType) = |raw| raw.reinterpret(dtype);
}

impl<S: Data> TensorBase<S> {
    /// A tensor in which some neighbouring dimensions are one: `..` for all, or `1..` for all but the first. It shares
    /// memory where [`reshape`](Self::reshape) does.
    #[doc(alias("ravel", "flatten_all", "flatten_from"))]
    pub fn flatten(&self, dims: impl RangeBounds<isize>) -> Result<Tensor> {
        named("flatten", || {
            let (shape, rank) = (self.shape(), self.rank());
            let edge = |bound: Bound<&isize>, is_end: bool| match bound {
                Bound::Unbounded => Ok(if is_end { rank } else { 0 }),
                Bound::Excluded(&dim) if is_end && dim == rank as isize => Ok(rank),
                Bound::Included(&dim) | Bound::Excluded(&dim) => wrap_dim(dim, rank)
                    .map(|axis| (axis + usize::from(matches!(bound, Bound::Included(_)) == is_end)).min(rank)),
            };
            let (start, end) = (edge(dims.start_bound(), false)?, edge(dims.end_bound(), true)?);
            ensure!(start < end || rank == 0, Dim, "the range of dims from {start} to {end} is empty");
            self.reshape([&shape[..start], &[shape[start..end].iter().product()], &shape[end..]].concat())
        })
    }

    /// A tensor with the same elements in row-major order and another shape, in which one length may be
    /// [`INFER`](crate::INFER). It shares memory where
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
