//! Writing elements at indices that a tensor gives. The result never depends on timing.

mod bincount;
mod by_name;
mod call;
pub(crate) mod formulas;

pub use bincount::bincount;
use call::Scatter;
pub use call::{Reduce, SCATTER, ScatterCall};

use super::gather::{along, with_a_dim};
use super::{forwarded, mul_out};
use crate::error::{Result, ensure, error, named};
use crate::layout::{Layout, Shape, wrap_dim};
use crate::operand::{Input, Target};
use crate::tensor::Raw;
use crate::{AsOperand, Data, DataMut, Destination, Operand, Scalar, Tensor, TensorBase};

/// What an op does to its destination.
struct Updates<'a> {
    scatter: Scatter,
    dim: isize,
    index: &'a Raw,
    source: Operand<'a>,
    /// Whether the index lists whole slices. If not, it has an index for each element.
    lists_slices: bool,
    alpha: Scalar,
}

impl<'a> Updates<'a> {
    fn of_elements(scatter: Scatter, dim: isize, index: &'a Raw, source: Operand<'a>) -> Self {
        Self { scatter, dim, index, source, lists_slices: false, alpha: 1.into() }
    }

    fn of_slices(scatter: Scatter, dim: isize, index: &'a Raw, source: Operand<'a>) -> Self {
        Self { lists_slices: true, ..Self::of_elements(scatter, dim, index, source) }
    }

    fn to_copy_of(&self, x: &TensorBase<impl Data>) -> Result<Tensor> {
        named(self.scatter.name, || {
            let mut result = x.raw.duplicate(x.dtype())?;
            self.write(result.target()?).map(|()| result)
        })
    }

    fn to(&self, x: &mut impl Destination) -> Result<()> {
        named(self.scatter.name, || self.write(x.target()?))
    }

    /// The source in the dtype that the kernel takes, if that needs a new tensor.
    fn converted(&self, x: &Raw) -> Result<Option<Tensor>> {
        let dtype = |source| self.scatter.source_dtype(x.dtype, self.index.dtype, source);
        match self.source.0 {
            Input::Scalar(value) if !self.lists_slices => {
                // As everywhere, an integer may stand for a `bool`.
                let own = if value.category() <= crate::Category::Int { x.dtype } else { value.default_dtype() };
                Tensor::full([], value, dtype(own)?, &x.device).map(Some)
            }
            Input::Tensor(raw) if self.alpha.cast::<crate::c128>() == 1.0.into() => Some(dtype(raw.dtype)?)
                .filter(|&dtype| dtype != raw.dtype)
                .map(|dtype| raw.duplicate(dtype))
                .transpose(),
            Input::Tensor(raw) => {
                let is_inexact = dtype(raw.dtype)?.category() >= crate::Category::Float;
                let mut scaled = raw.duplicate(if is_inexact { x.dtype.compute() } else { x.dtype })?;
                mul_out(crate::Dest, self.alpha, &mut scaled).map(|()| Some(scaled))
            }
            _ => Err(error!(
                Argument,
                "`source` must be a tensor{}",
                if self.lists_slices { "" } else { " or a number" }
            )),
        }
    }

    fn write(&self, target: Target<'_>) -> Result<()> {
        let (x, index) = (target.raw(), self.index);
        let (axis, converted) = (wrap_dim(self.dim, x.shape().len())?, self.converted(x)?);
        let source =
            converted.as_ref().map(|tensor| &tensor.raw).or(self.source.tensor()).expect("it is one of the two");
        let (to, mut picks, mut values) = (x.with_layout(with_a_dim(x)?), with_a_dim(index)?, with_a_dim(source)?);
        let shapes = [x, index, source].map(Raw::shape);
        if self.lists_slices {
            ensure!(picks.shape.len() == 1, Shape, "the index has shape {:?}, but must have one dimension", shapes[1]);
            let mut steps = Shape::from_slice(to.shape());
            steps[axis] = picks.shape[0];
            let [x, _, source] = shapes;
            ensure!(
                values.shape == steps,
                Shape,
                "the source has shape {source:?}, but {} slices along dim {axis} of {x:?} need {steps:?}",
                steps[axis]
            );
            picks = along(&picks, axis, &steps);
        } else if picks.numel() > 0 {
            if self.source.tensor().is_none() {
                values = values.expand(&picks.shape)?;
            }
            let ([x, index, source], rank) = (shapes, to.shape().len());
            let fits = |within: &[usize], except: usize| {
                within.len() == rank
                    && picks.shape.len() == rank
                    && (0..rank).all(|dim| dim == except || picks.shape[dim] <= within[dim])
            };
            ensure!(
                fits(to.shape(), axis),
                Shape,
                "an index of shape {index:?} does not fit in shape {x:?} apart from dim {axis}"
            );
            ensure!(
                fits(&values.shape, rank),
                Shape,
                "an index of shape {index:?} does not fit in the source's shape {source:?}"
            );
            values = Layout { shape: picks.shape.clone(), ..values };
        } else {
            return Ok(());
        }
        // SAFETY: it is all of the target.
        self.scatter.run(&unsafe { Target::new(&to) }, axis, &index.with_layout(picks), &source.with_layout(values))
    }
}

const fn copying(name: &'static str) -> Scatter {
    Scatter { name, reduce: None, includes_self: false }
}

const fn adding(name: &'static str) -> Scatter {
    Scatter { name, reduce: Some(Reduce::Sum), includes_self: true }
}

/// Declares an op that gives a changed copy of `x`, its form in place, and their methods.
macro_rules! forms {
    ($(#[$doc:meta])* $new:ident $in_place:ident($dim:ident, $index:ident, $($name:ident: $ty:ty),*) = $updates:expr) => {
        $(#[$doc])*
        pub fn $new(x: &TensorBase<impl Data>, $dim: isize, $index: &TensorBase<impl Data>, $($name: $ty),*) -> Result<Tensor> {
            $updates.to_copy_of(x)
        }

        #[doc = concat!("[`", stringify!($new), "`](fn@", stringify!($new), ") in place.")]
        pub fn $in_place(x: &mut TensorBase<impl DataMut>, $dim: isize, $index: &TensorBase<impl Data>, $($name: $ty),*) -> Result<()> {
            $updates.to(x)
        }

        forwarded! {
            $new(&self, $dim: isize, $index: &TensorBase<impl Data>, $($name: $ty),*) -> Tensor;
        }
        forwarded! {
            $in_place(&mut self, $dim: isize, $index: &TensorBase<impl Data>, $($name: $ty),*) -> ();
        }
    };
}

forms! {
    /// `x` with the elements of `source` at the places that `index` gives along `dim`: with `dim` 0,
    /// `result[index[i][j]][j]` is `source[i][j]`. Of several that go to one place, the last wins.
    ///
    /// `index` has the rank of `x`. It is no longer than `source`, which may also be a number, nor than `x` apart from
    /// `dim`. An index out of range makes the call an error that names the least one, which a GPU reports at its next
    /// synchronisation.
    scatter scatter_(dim, index, source: impl AsOperand) =
        Updates::of_elements(copying("scatter"), dim, &index.raw, source.operand())
}

forms! {
    /// As [`scatter`], but the elements are added to those of `x`. Each sum is as accurate as one of `sum`.
    ///
    /// ```
    /// # use polyop::prelude::*;
    /// let cells = Tensor::from_vec(vec![2, 0, 2], [3])?;
    /// let masses = Tensor::from_vec(vec![1.0_f32, 2.0, 4.0], [3])?;
    /// let mut grid = Tensor::zeros([3], DType::F32, &Device::cpu())?;
    /// grid.scatter_add_(0, &cells, &masses)?;
    /// assert_eq!(grid.to_vec::<f32>()?, [2.0, 0.0, 5.0]);
    /// # Ok::<(), polyop::Error>(())
    /// ```
    scatter_add scatter_add_(dim, index, source: impl AsOperand) =
        Updates::of_elements(adding("scatter_add"), dim, &index.raw, source.operand())
}

forms! {
    /// As [`scatter`], but the elements that go to one place are combined, with that of `x` too if `include_self` is set.
    /// A place to which none goes keeps its value.
    scatter_reduce scatter_reduce_(dim, index, source: impl AsOperand, reduce: Reduce, include_self: bool) = {
        let scatter = Scatter { name: "scatter_reduce", reduce: Some(reduce), includes_self: include_self };
        Updates::of_elements(scatter, dim, &index.raw, source.operand())
    }
}

forms! {
    /// `x` with slice `i` of `source` along `dim` in place of its slice `index[i]`. Of several that go to one place, the
    /// last wins. Indices are checked as in [`scatter`].
    index_copy index_copy_(dim, index, source: &TensorBase<impl Data>) =
        Updates::of_slices(copying("index_copy"), dim, &index.raw, source.operand())
}

forms! {
    /// `x` with slice `i` of `source` along `dim` added to its slice `index[i]`. Each sum is as accurate as one of `sum`.
    /// Indices are checked as in [`scatter`]. `index_add::with().alpha(2)` scales the source first.
    index_add index_add_(dim, index, source: &TensorBase<impl Data>) = index_add::with().updates(dim, &index.raw, source.operand())
}

/// The option of [`index_add`](fn@index_add).
#[derive(Clone, Copy, Debug)]
#[allow(non_camel_case_types, reason = "it is named as the types of the macros are")]
#[must_use]
pub struct index_add {
    alpha: Scalar,
}

impl index_add {
    /// The default, in which `alpha` is 1.
    pub const fn with() -> Self {
        Self { alpha: Scalar::Int(1) }
    }

    /// Sets the factor of the source.
    pub fn alpha(self, value: impl Into<Scalar>) -> Self {
        Self { alpha: value.into() }
    }

    /// Gives a new result.
    pub fn call(
        &self,
        x: &TensorBase<impl Data>,
        dim: isize,
        index: &TensorBase<impl Data>,
        source: &TensorBase<impl Data>,
    ) -> Result<Tensor> {
        self.updates(dim, &index.raw, source.operand()).to_copy_of(x)
    }

    /// Overwrites `x`.
    pub fn call_(
        &self,
        x: &mut TensorBase<impl DataMut>,
        dim: isize,
        index: &TensorBase<impl Data>,
        source: &TensorBase<impl Data>,
    ) -> Result<()> {
        self.updates(dim, &index.raw, source.operand()).to(x)
    }

    fn updates<'a>(&self, dim: isize, index: &'a Raw, source: Operand<'a>) -> Updates<'a> {
        Updates { alpha: self.alpha, ..Updates::of_slices(adding("index_add"), dim, index, source) }
    }
}
