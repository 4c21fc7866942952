//! Reading elements at indices that a tensor gives.

use super::forwarded;
use crate::error::{Result, ensure, named};
use crate::kernel::{DispatchStub, TensorIterator};
use crate::layout::{Layout, wrap_dim, zeros};
use crate::table::{Call, Custom, required};
use crate::tensor::Raw;
use crate::{Category, DType, Data, Tensor, TensorBase, TensorView, register_op};

/// The stub of [`gather`] and [`index_select`]. Its plan has the result, the indices (of any integer dtype) and
/// `x`, whose squashed dimension they index. An index outside that is a fault, and its result is still written.
/// The kernel should name the least such index, with [`Error::index_out_of_range`](crate::Error::index_out_of_range).
///
/// Its kernels are `unsafe` to call, because they trust the plan to be such a one.
pub static GATHER: DispatchStub<unsafe fn(&TensorIterator<'_>) -> Result<()>> = DispatchStub::new("gather");

/// A 0-dim tensor counts as one element in one dimension.
pub(super) fn with_a_dim(raw: &Raw) -> Result<Layout> {
    if raw.shape().is_empty() { raw.layout.clone().unsqueeze(0) } else { Ok(raw.layout.clone()) }
}

/// A layout whose dimensions are those of `shape` from `axis` on, repeated along all others.
pub(super) fn along(layout: &Layout, axis: usize, shape: &[usize]) -> Layout {
    let mut strides = zeros(shape.len());
    strides[axis..][..layout.shape.len()].copy_from_slice(&layout.strides);
    Layout { shape: shape.into(), strides, offset: layout.offset }
}

pub(super) fn check_index(dtype: DType) -> Result<()> {
    ensure!(dtype.category() == Category::Int, DType, "the index is {dtype}, but must be an integer");
    Ok(())
}

/// Gathers into a new tensor with the shape of `index`. `x` has that shape too, and is moved by an index times a stride.
fn run(x: &Raw, (len, stride): (usize, isize), index: &Raw) -> Result<Tensor> {
    check_index(index.dtype)?;
    // SAFETY: a kernel writes every element, and the tensor is dropped if it fails.
    let mut result = unsafe { Tensor::unwritten(index.shape(), x.dtype, &x.device)? };
    let mut iter = TensorIterator::builder("gather").output(&mut result).raw_input(index).raw_input(x).build()?;
    iter.operands[2].squashed = (len, stride);
    let kernel = GATHER.kernel(iter.device())?;
    if iter.numel() > 0 {
        // SAFETY: the plan is as the stub describes.
        unsafe { kernel(&iter)? };
    }
    drop(iter);
    Ok(result)
}

/// The elements of `x` that `index` picks along `dim`: with `dim` 0, `result[i][j]` is `x[index[i][j]][j]`.
///
/// `index` has the rank of `x`, is no longer in any other dimension, and gives the result its shape. An index out
/// of range, as a negative one is, makes the call an error that names the least one. A GPU reports it at its next synchronisation.
pub fn gather(x: &TensorBase<impl Data>, dim: isize, index: &TensorBase<impl Data>) -> Result<Tensor> {
    named("gather", || {
        let (axis, mut table, picks) = (wrap_dim(dim, x.rank())?, with_a_dim(&x.raw)?, with_a_dim(&index.raw)?);
        if index.numel() == 0 {
            return Tensor::zeros(index.shape(), x.dtype(), x.device());
        }
        let rank = table.shape.len();
        let fits =
            picks.shape.len() == rank && (0..rank).all(|dim| dim == axis || picks.shape[dim] <= table.shape[dim]);
        ensure!(
            fits,
            Shape,
            "an index of shape {:?} does not fit in shape {:?} apart from dim {axis}",
            index.shape(),
            x.shape()
        );
        let indexed = (table.shape[axis], std::mem::take(&mut table.strides[axis]));
        table.shape = picks.shape.clone();
        run(&x.raw.with_layout(table), indexed, &index.raw.with_layout(picks))?.reshape(index.shape())
    })
}

/// The slices of `x` along `dim` that `index` lists. Its shape takes the place of `dim`, as in an embedding. Indices are
/// checked as in [`gather`].
///
/// ```
/// # use polyop::prelude::*;
/// let x = Tensor::from_vec(vec![1, 2, 3, 4], [2, 2])?;
/// let rows = Tensor::from_vec(vec![1_u32, 1, 0], [3])?;
/// assert_eq!(x.index_select(0, &rows)?.to_vec::<i32>()?, [3, 4, 3, 4, 1, 2]);
/// # Ok::<(), polyop::Error>(())
/// ```
#[doc(alias = "embedding", alias = "take")]
pub fn index_select(x: &TensorBase<impl Data>, dim: isize, index: &TensorBase<impl Data>) -> Result<Tensor> {
    named("index_select", || {
        let (axis, mut table, count) = (wrap_dim(dim, x.rank())?, with_a_dim(&x.raw)?, index.numel());
        ensure!(x.rank() > 0 || count == 1, Shape, "a 0-dim tensor takes one index, not {count}");
        let (picks, indexed) = (with_a_dim(&index.raw)?, (table.shape.remove(axis), table.strides.remove(axis)));
        table.shape.insert_from_slice(axis, &picks.shape);
        table.strides.insert_from_slice(axis, &zeros(picks.shape.len()));
        let picks = along(&picks, axis, &table.shape);
        let result = run(&x.raw.with_layout(table), indexed, &index.raw.with_layout(picks))?;
        if x.rank() == 0 { result.reshape([]) } else { Ok(result) }
    })
}

forwarded! {
    gather(&self, dim: isize, index: &TensorBase<impl Data>) -> Tensor;
    index_select(&self, dim: isize, index: &TensorBase<impl Data>) -> Tensor;
}

fn by_name(
    call: &mut Call<'_>,
    pick: fn(&TensorView<'_>, isize, &TensorView<'_>) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let [x, index, dim] = call.arguments(["x", "index", "dim"])?;
    Ok(vec![pick(&required(x, "x")?.tensor()?, required(dim, "dim")?.int()?, &required(index, "index")?.tensor()?)?])
}

const fn entry(name: &'static str, call: fn(&mut Call<'_>) -> Result<Vec<Tensor>>) -> Custom {
    Custom::new(name, "x, index; dim", call).backends(|backend| GATHER.supports(backend))
}

register_op!(
    "The elements that `index` picks along `dim`.",
    entry("gather", |call| by_name(call, |x, dim, index| x.gather(dim, index)))
);
register_op!(
    "The slices along `dim` that `index` lists.",
    entry("index_select", |call| by_name(call, |x, dim, index| x.index_select(dim, index)))
);
