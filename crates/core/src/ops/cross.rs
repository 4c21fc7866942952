//! The cross product. It is no formula, since a result needs all three components, so it has a stub of its own.

use crate::call::unpack;
use crate::error::{Result, ensure, error, named};
use crate::kernel::{DispatchStub, IterBuilder, TensorIterator};
use crate::lanes::Number;
use crate::layout::{Shape, broadcast, wrap_dim};
use crate::table::{Custom, Form, required};
use crate::{DType, Data, Destination, Tensor, TensorBase, pointwise, register_op};

/// The stub of [`cross`]. Its plan has the result, `a` and `b`, each of length 3 in the squashed dimension.
pub static CROSS: DispatchStub<fn(&TensorIterator<'_>) -> Result<()>> = DispatchStub::new("cross");

/// The cross product of two vectors, by their components.
#[pointwise(unlisted, name = "cross")]
pub fn cross_components<T: Number>(a0: T, a1: T, a2: T, b0: T, b1: T, b2: T) -> (T, T, T) {
    // Not fused, so that parallel vectors give exactly zero.
    (a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0)
}

/// A kernel for [`CROSS`] on any backend that runs formulas. It steps along the squashed dimension with
/// 64-bit strides, and treats each component as an operand.
pub fn cross_by_components(iter: &TensorIterator<'_>) -> Result<()> {
    let whole = iter.operands().len() == 3 && iter.output_count() == 1 && iter.reduced_dims() == 0;
    ensure!(
        whole && iter.operands().iter().all(|operand| operand.squashed_len() == 3),
        Shape,
        "not a plan for a cross product: {iter}"
    );
    cross_components::op().apply_planned(iter.unsquashed())
}

/// The cross products of the vectors along `dim`, which has length 3 in both. The other dimensions broadcast.
///
/// With `None` for `dim`, it is the only dimension of length 3.
pub fn cross(a: &TensorBase<impl Data>, b: &TensorBase<impl Data>, dim: impl Into<Option<isize>>) -> Result<Tensor> {
    named("cross", || {
        let builder = plan(a, b, dim.into())?;
        let dtype = builder.common_dtype()?;
        // SAFETY: a kernel writes all three components of every vector.
        let iter = unsafe { builder.new_output(dtype).uninitialized() }.build()?;
        CROSS.kernel(iter.device())?(&iter)?;
        let [result] = unpack(iter.into_outputs());
        Ok(result)
    })
}

/// [`cross`], written to `out`.
pub fn cross_out(
    a: &TensorBase<impl Data>,
    b: &TensorBase<impl Data>,
    dim: impl Into<Option<isize>>,
    out: &mut impl Destination,
) -> Result<()> {
    named("cross", || {
        let iter = plan(a, b, dim.into())?.output(out).build()?;
        CROSS.kernel(iter.device())?(&iter)
    })
}

impl<S: Data> TensorBase<S> {
    /// The [`cross`] product with `other`.
    pub fn cross(&self, other: &TensorBase<impl Data>, dim: impl Into<Option<isize>>) -> Result<Tensor> {
        cross(self, other, dim)
    }
}

fn plan<'a>(a: &'a TensorBase<impl Data>, b: &'a TensorBase<impl Data>, dim: Option<isize>) -> Result<IterBuilder<'a>> {
    let mut shape = Shape::from_slice(a.shape());
    broadcast(&mut shape, b.shape())?;
    let axis = dim.map_or_else(|| only_axis_of_three(&shape), |dim| wrap_dim(dim, shape.len()))?;
    for own in [a.shape(), b.shape()] {
        let len = (axis + own.len()).checked_sub(shape.len()).and_then(|axis| own.get(axis)).unwrap_or(&1);
        ensure!(*len == 3, Shape, "dim {axis} has length {len} in shape {own:?}, but a cross product needs 3");
    }
    Ok(TensorIterator::builder("cross").input(a).input(b).static_shape(&shape).squash(axis as isize))
}

fn only_axis_of_three(shape: &[usize]) -> Result<usize> {
    match (0..shape.len()).filter(|&axis| shape[axis] == 3).collect::<Vec<_>>()[..] {
        [axis] => Ok(axis),
        [] => Err(error!(Shape, "no dim of shape {shape:?} has length 3")),
        _ => Err(error!(Dim, "several dims of shape {shape:?} have length 3; say which with `dim`")),
    }
}

register_op!(
    "The cross products of the vectors along `dim`.",
    Custom::new("cross", "a, b; dim", |call| {
        let [a, b, out, dim] = call.arguments(["a", "b", "out", "dim"])?;
        let (a, b) = (required(a, "a")?.tensor()?, required(b, "b")?.tensor()?);
        let dim = dim.map(|dim| dim.int::<isize>()).transpose()?;
        match out {
            Some(out) => cross_out(&a, &b, dim, out.tensor_mut()?).map(|()| Vec::new()),
            None => Ok(vec![cross(&a, &b, dim)?]),
        }
    })
    .forms(&[Form::New, Form::Out])
    .dtypes(|dtype| dtype != DType::Bool)
    .backends(|backend| CROSS.supports(backend))
);
