//! Reading elements at indices that a tensor gives.

use crate::error::{Result, ensure, named};
use crate::kernel::{DispatchStub, TensorIterator};
use crate::layout::{Layout, Shape, wrap_dim};
use crate::operand::Target;
use crate::table::{Call, Custom, required};
use crate::tensor::Raw;
use crate::{Category, Data, Tensor, TensorBase, TensorView, register_op};

/// The stub of [`gather`] and [`index_select`]. Its plan has the result, the indices (of any integer dtype) and
/// `x`, whose squashed dimension they index. An index outside that is a fault, and its result is still written.
/// The kernel should name the least such index, with [`Error::index_out_of_range`](crate::Error::index_out_of_range).
///
/// Its kernels are `unsafe` to call, because they trust the plan to be such a one.
pub static GATHER: DispatchStub<unsafe fn(&TensorIterator<'_>) -> Result<()>> = DispatchStub::new("gather");

/// A 0-dim tensor counts as one element in one dimension.
fn with_a_dim(raw: &Raw) -> Result<Layout> {
    if raw.shape().is_empty() { raw.layout.clone().unsqueeze(0) } else { Ok(raw.layout.clone()) }
}

/// Gathers into a new tensor of `shape`. Both layouts broadcast to `steps`, apart from `axis` of `x`.
fn run(x: &Raw, axis: usize, index: &Raw, steps: &[usize], shape: &[usize]) -> Result<Tensor> {
    ensure!(index.dtype.category() == Category::Int, DType, "the index is {}, but must be an integer", index.dtype);
    // The indexed dimension moves to a new last one, which is squashed.
    let table = x.with_layout(x.layout.clone().unsqueeze(-1)?.transpose(axis as isize, -1)?);
    let (index, steps) = (index.with_layout(index.layout.clone().unsqueeze(-1)?), [steps, &[1]].concat());
    // SAFETY: a kernel writes every element, and the tensor is dropped if it fails.
    let result = unsafe { Tensor::uninit(Layout::contiguous(shape)?, shape.iter().product(), x.dtype, &x.device)? };
    let destination = result.raw.with_layout(Layout::contiguous(&steps)?);
    // SAFETY: nobody else has the result yet.
    let builder = TensorIterator::builder("gather").target(unsafe { Target::new(&destination) });
    let iter = builder.raw_input(&index).raw_input(&table).static_shape(&steps).squash(-1).build()?;
    let kernel = GATHER.kernel(iter.device())?;
    if iter.numel() > 0 {
        // SAFETY: the plan is as the stub describes.
        unsafe { kernel(&iter)? };
    }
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
        table.shape = (0..rank).map(|dim| if dim == axis { table.shape[dim] } else { picks.shape[dim] }).collect();
        run(&x.raw.with_layout(table), axis, &index.raw.with_layout(picks.clone()), &picks.shape, index.shape())
    })
}

/// The slices of `x` along `dim` that a one-dimensional `index` lists. Indices are checked as in [`gather`].
///
/// ```
/// # use polyop::prelude::*;
/// let x = Tensor::from_vec(vec![1, 2, 3, 4], [2, 2])?;
/// let rows = Tensor::from_vec(vec![1_u32, 1, 0], [3])?;
/// assert_eq!(x.index_select(0, &rows)?.to_vec::<i32>()?, [3, 4, 3, 4, 1, 2]);
/// # Ok::<(), polyop::Error>(())
/// ```
pub fn index_select(x: &TensorBase<impl Data>, dim: isize, index: &TensorBase<impl Data>) -> Result<Tensor> {
    named("index_select", || {
        let (axis, table, count) = (wrap_dim(dim, x.rank())?, with_a_dim(&x.raw)?, index.numel());
        ensure!(index.rank() <= 1, Shape, "the index has shape {:?}, but must have one dimension", index.shape());
        ensure!(x.rank() > 0 || count == 1, Shape, "a 0-dim tensor takes one index, not {count}");
        let mut steps = Shape::from_slice(&table.shape);
        steps[axis] = count;
        let picks = (axis + 1..steps.len()).try_fold(with_a_dim(&index.raw)?, |picks, _| picks.unsqueeze(-1))?;
        run(&x.raw.with_layout(table), axis, &index.raw.with_layout(picks), &steps, &steps[..x.rank()])
    })
}

impl<S: Data> TensorBase<S> {
    /// The elements that `index` picks along `dim`; see [`gather`].
    pub fn gather(&self, dim: isize, index: &TensorBase<impl Data>) -> Result<Tensor> {
        gather(self, dim, index)
    }

    /// The slices along `dim` that `index` lists; see [`index_select`].
    pub fn index_select(&self, dim: isize, index: &TensorBase<impl Data>) -> Result<Tensor> {
        index_select(self, dim, index)
    }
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
