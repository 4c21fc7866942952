//! Joining tensors, as one batch of copies.

use super::copy;
use crate::error::{Result, ensure, error, named};
use crate::iter::memory_order;
use crate::layout::{Layout, Shape, checked_numel, wrap_dim};
use crate::operand::{Input, Target};
use crate::table::{Call, Custom, required};
use crate::tensor::Raw;
use crate::{AsOperand, Operand, Tensor, register_op};

fn tensors(list: &[impl AsOperand]) -> Result<Vec<Raw>> {
    ensure!(!list.is_empty(), Argument, "the list is empty, so there is no shape or dtype for a result");
    let tensor = |(index, item): (usize, Operand<'_>)| match item.0 {
        Input::Tensor(raw) => Ok(raw.clone()),
        _ => Err(error!(Argument, "expected a tensor").at_index(index)),
    };
    list.iter().map(AsOperand::operand).enumerate().map(tensor).collect()
}

/// The shape of the parts end to end along `axis`.
fn joined_shape(parts: &[&Raw], axis: usize) -> Result<Shape> {
    let (first, mut total) = (parts[0].shape(), 0_usize);
    for shape in parts.iter().map(|part| part.shape()) {
        let fits = shape.len() == first.len() && (0..first.len()).all(|dim| dim == axis || shape[dim] == first[dim]);
        ensure!(fits, Shape, "shapes {first:?} and {shape:?} may differ only in dim {axis}");
        total = total.saturating_add(shape[axis]);
    }
    let mut shape = Shape::from_slice(first);
    shape[axis] = total;
    Ok(shape)
}

fn join(all: &[Raw], dim: isize) -> Result<Tensor> {
    let (dtype, device) = (all.iter().try_fold(all[0].dtype, |dtype, part| dtype.promote(part.dtype))?, &all[0].device);
    for (index, part) in all.iter().enumerate() {
        let check = || {
            ensure!(
                part.device == *device,
                DeviceMismatch,
                "tensors are on {device} and {}; move one with `to`",
                part.device
            );
            ensure!(!part.shape().is_empty(), Shape, "a 0-dim tensor has no dim to join along; use `stack`");
            Ok(())
        };
        check().map_err(|error| error.at_index(index))?;
    }
    // As in PyTorch, shape [0] stands for nothing, whatever the others' shapes.
    let mut parts: Vec<_> = all.iter().filter(|part| part.shape() != [0]).collect();
    if parts.is_empty() {
        parts.push(&all[0]);
    }
    let axis = wrap_dim(dim, parts[0].shape().len())?;
    let shape = joined_shape(&parts, axis)?;
    let (numel, strides): (_, Vec<_>) =
        (checked_numel(&shape)?, parts.iter().map(|part| &part.layout.strides[..]).collect());
    let layout = Layout::dense(&shape, memory_order(parts[0].shape(), &strides).into_iter());
    // SAFETY: the parts cover the result, which is dropped if a copy fails.
    let result = unsafe { Tensor::uninit(layout, numel, dtype, device)? };

    let (mut sources, mut places, mut start) = (Vec::new(), Vec::new(), 0);
    for part in parts {
        let len = part.shape()[axis];
        let place = result.raw.with_layout(result.raw.layout.clone().narrow(axis as isize, start, len)?);
        sources.push(if part.dtype == dtype { part.as_bits() } else { part.clone() });
        places.push(if part.dtype == dtype { place.as_bits() } else { place });
        start += len;
    }
    let sources: Vec<_> = sources.iter().map(|source| Operand(Input::Tensor(source))).collect();
    // SAFETY: the places are disjoint parts of a tensor that nobody else has yet.
    copy::op().apply_each(&[&sources], &[Ok(places.iter().map(|place| unsafe { Target::new(place) }).collect())])?;
    Ok(result)
}

/// The tensors end to end along `dim`, in the dtype that they promote to. Their other lengths must agree.
///
/// ```
/// # use polyop::prelude::*;
/// let x = Tensor::from_vec(vec![1, 2], [2])?;
/// assert_eq!(ops::cat(&[x.view(), x.flip([0])?], 0)?.to_vec::<i32>()?, [1, 2, 2, 1]);
/// assert_eq!(ops::stack(&[&x, &x], -1)?.to_vec::<i32>()?, [1, 1, 2, 2]);
/// # Ok::<(), polyop::Error>(())
/// ```
#[doc(alias = "concat")]
pub fn cat(list: &[impl AsOperand], dim: isize) -> Result<Tensor> {
    named("cat", || join(&tensors(list)?, dim))
}

/// Tensors of one shape side by side along a new dimension `dim`, in the dtype that they promote to.
pub fn stack(list: &[impl AsOperand], dim: isize) -> Result<Tensor> {
    named("stack", || {
        let parts = tensors(list)?;
        let lifted = |(index, part): (usize, &Raw)| {
            let (first, shape) = (parts[0].shape(), part.shape());
            if shape != first {
                return Err(error!(Shape, "shapes {first:?} and {shape:?} differ").at_index(index));
            }
            Ok(part.with_layout(part.layout.clone().unsqueeze(dim)?))
        };
        join(&parts.iter().enumerate().map(lifted).collect::<Result<Vec<_>>>()?, dim)
    })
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
