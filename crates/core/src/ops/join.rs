//! Joining tensors, as batches of copies.

use super::copy;
use crate::error::{Result, ensure, error, named};
use crate::iter::memory_order;
use crate::layout::{Layout, Strides, checked_numel, wrap_dim};
use crate::operand::{Input, Target};
use crate::table::{Call, Custom, required};
use crate::tensor::Raw;
use crate::{AsOperand, DType, Data, Operand, Tensor, TensorBase, register_op};

/// The parts that are copied together. Preparing a copy takes some hundred bytes, so a long list goes in batches.
const BATCH: usize = 4096;

fn tensors(list: &[impl AsOperand]) -> Result<Vec<&Raw>> {
    ensure!(!list.is_empty(), Argument, "the list is empty, so there is no shape or dtype for a result");
    let mut tensors = Vec::new();
    tensors.try_reserve_exact(list.len()).map_err(|_| error!(OutOfMemory, "no room to list {} tensors", list.len()))?;
    for (index, item) in list.iter().enumerate() {
        tensors.push(item.operand().tensor().ok_or_else(|| error!(Argument, "expected a tensor").at_index(index))?);
    }
    Ok(tensors)
}

/// The dtype that the parts promote to, given that they are on one device and that `check` accepts each.
fn common_dtype(parts: &[&Raw], check: impl Fn(&Raw) -> Result<()>) -> Result<DType> {
    let (device, mut dtype) = (&parts[0].device, parts[0].dtype);
    for (index, part) in parts.iter().enumerate() {
        device.check_same(&part.device).and_then(|()| check(part)).map_err(|error| error.at_index(index))?;
        dtype = dtype.promote(part.dtype)?;
    }
    Ok(dtype)
}

/// Puts the parts end to end along `dim`. `lifted` gives a part the layout in which it takes its place.
fn join(parts: &[&Raw], dtype: DType, dim: isize, lifted: &dyn Fn(&Raw) -> Result<Layout>) -> Result<Tensor> {
    let first = lifted(parts[0])?;
    let (axis, mut shape, mut strides) =
        (wrap_dim(dim, first.shape.len())?, first.shape.clone(), Vec::<Strides>::new());
    shape[axis] = 0;
    for part in parts {
        let (own, rank) = (lifted(part)?, shape.len());
        let fits = own.shape.len() == rank && (0..rank).all(|dim| dim == axis || own.shape[dim] == shape[dim]);
        ensure!(fits, Shape, "shapes {:?} and {:?} may differ only in dim {axis}", first.shape, own.shape);
        shape[axis] = shape[axis].saturating_add(own.shape[axis]);
        if strides.len() < BATCH && strides.last() != Some(&own.strides) {
            strides.push(own.strides);
        }
    }
    let (numel, strides): (_, Vec<_>) = (checked_numel(&shape)?, strides.iter().map(|strides| &strides[..]).collect());
    let layout = Layout::dense(&shape, memory_order(&first.shape, &strides).into_iter());
    // SAFETY: the parts cover the result, which is dropped if a copy fails.
    let (result, mut start) = (unsafe { Tensor::uninit(layout, numel, dtype, &parts[0].device)? }, 0);
    for batch in parts.chunks(BATCH) {
        let (mut sources, mut places) = (Vec::with_capacity(batch.len()), Vec::with_capacity(batch.len()));
        for part in batch {
            let source = part.with_layout(lifted(part)?);
            let len = source.shape()[axis];
            let place = result.raw.with_layout(result.raw.layout.clone().narrow(axis as isize, start, len)?);
            sources.push(if part.dtype == dtype { source.as_bits() } else { source });
            places.push(if part.dtype == dtype { place.as_bits() } else { place });
            start += len;
        }
        let sources: Vec<_> = sources.iter().map(|source| Operand(Input::Tensor(source))).collect();
        // SAFETY: the places are disjoint parts of a tensor that nobody else has yet.
        let targets = places.iter().map(|place| unsafe { Target::new(place) }).collect();
        copy::op().apply_each(&[&sources], &[Ok(targets)])?;
    }
    Ok(result)
}

/// The tensors end to end along `dim`, in the dtype that they promote to. Their other lengths must agree.
///
/// A list has one type, so a tensor joins views as `tensor.view()`.
///
/// ```
/// # use polyop::prelude::*;
/// let x = Tensor::from_vec(vec![1, 2], [2])?;
/// assert_eq!(ops::cat(&[x.view(), x.flip([0])?], 0)?.to_vec::<i32>()?, [1, 2, 2, 1]);
/// assert_eq!(ops::stack(&[&x, &x], -1)?.to_vec::<i32>()?, [1, 1, 2, 2]);
/// # Ok::<(), polyop::Error>(())
/// ```
#[doc(alias("concat", "concatenate"))]
pub fn cat(list: &[impl AsOperand], dim: isize) -> Result<Tensor> {
    named("cat", || {
        let mut parts = tensors(list)?;
        let dtype = common_dtype(&parts, |part| {
            ensure!(!part.shape().is_empty(), Shape, "a 0-dim tensor has no dim to join along; use `stack`");
            Ok(())
        })?;
        // As in PyTorch, shape [0] stands for nothing, whatever the others' shapes.
        if parts.iter().any(|part| part.shape() != [0]) {
            parts.retain(|part| part.shape() != [0]);
        }
        join(&parts, dtype, dim, &|part| Ok(part.layout.clone()))
    })
}

/// Tensors of one shape side by side along a new dimension `dim`, in the dtype that they promote to.
pub fn stack(list: &[impl AsOperand], dim: isize) -> Result<Tensor> {
    named("stack", || {
        let parts = tensors(list)?;
        let dtype = common_dtype(&parts, |part| {
            let (first, shape) = (parts[0].shape(), part.shape());
            ensure!(shape == first, Shape, "shapes {first:?} and {shape:?} differ");
            Ok(())
        })?;
        join(&parts, dtype, dim, &|part| part.layout.clone().unsqueeze(dim))
    })
}

impl<S: Data> TensorBase<S> {
    /// This tensor and then `other` along `dim`, whichever of them are views. See [`cat`].
    pub fn cat(&self, other: &TensorBase<impl Data>, dim: isize) -> Result<Tensor> {
        cat(&[self.operand(), other.operand()], dim)
    }
}

fn by_name(call: &mut Call<'_>, join: fn(&[Operand<'_>], isize) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    let [list, dim] = call.arguments(["list", "dim"])?;
    let list = required(list, "list")?.operands()?;
    Ok(vec![join(&list, dim.map_or(Ok(0), |dim| dim.int())?)?])
}

register_op!(
    "The tensors end to end along `dim`.",
    Custom::new("cat", "list; dim=0", |call| by_name(call, |list, dim| cat(list, dim)))
);
register_op!(
    "The tensors side by side along a new dimension `dim`.",
    Custom::new("stack", "list; dim=0", |call| by_name(call, |list, dim| stack(list, dim)))
);
