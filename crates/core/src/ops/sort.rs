//! Sorting, and selecting by rank. Every order is that of a stable sort in which the zeros are equal and NaN is greatest.

use std::ops::Range;

use super::{entry, forwarded, gather, where_cond};
use crate::error::{Result, ensure, named};
use crate::kernel::{Claim, DispatchStub, TensorIterator};
use crate::layout::{Layout, Shape, wrap_dim};
use crate::table::{Argument, Call, Custom, call, required};
use crate::tensor::Packed;
use crate::{Category, DType, Data, Tensor, TensorBase, TensorView, register_op};

/// The stub of [`sort`], [`argsort`], [`topk`] and [`median`]. Its kernels are `unsafe` to call, because they trust
/// that the call is on their own device.
pub static SORT: DispatchStub<unsafe fn(&SortCall<'_>) -> Result<()>> = DispatchStub::new("sort");

/// Some rows to sort, and which places of each sorted row are wanted. Equal elements keep their order, the zeros are
/// equal, and every NaN is equal to the others and greater than any number.
#[derive(Debug)]
pub struct SortCall<'a> {
    iter: TensorIterator<'a>,
    first: usize,
    is_descending: bool,
}

impl<'a> SortCall<'a> {
    /// A plan with an element for each row, whose operands are the values, their indices as `i64`, and the input. Each is
    /// contiguous, with a row as its squashed dimension. A row has from 1 to `i32::MAX` elements.
    pub fn iter(&self) -> &TensorIterator<'a> {
        &self.iter
    }

    /// The places in a sorted row whose values and indices the kernel must write. There is at least one.
    pub fn ranks(&self) -> Range<usize> {
        self.first..self.first + self.iter.operands()[0].squashed_len()
    }

    /// Whether the greatest comes first.
    pub fn is_descending(&self) -> bool {
        self.is_descending
    }
}

pub(super) fn is_real(dtype: DType) -> bool {
    dtype.category() != Category::Complex
}

pub(super) fn check_real(dtype: DType) -> Result<()> {
    ensure!(is_real(dtype), DType, "{dtype} has no order; take `abs` or a part of it first");
    Ok(())
}

/// A tensor as a matrix whose rows run along some of its dimensions.
struct Rows<'a> {
    elements: Packed<'a>,
    len: usize,
    /// The tensor's dimensions in the matrix's order: the others, and then those of a row.
    order: Vec<isize>,
    /// The lengths of the others.
    kept: Shape,
}

impl<'a> Rows<'a> {
    /// `dims` has a bit for each dimension of a row.
    fn of(x: &'a TensorBase<impl Data>, dims: u32) -> Result<Self> {
        check_real(x.dtype())?;
        let (others, own): (Vec<_>, Vec<_>) = (0..x.rank() as isize).partition(|dim| dims >> dim & 1 == 0);
        let lens = |dims: &[isize]| dims.iter().map(|&dim| x.shape()[dim as usize]).collect::<Shape>();
        let (kept, len, order) = (lens(&others), lens(&own).iter().product::<usize>(), [others, own].concat());
        ensure!(len <= i32::MAX as usize, Shape, "a row has {len} elements, but at most {} can be ordered", i32::MAX);
        Ok(Self { elements: Packed::of(x.view().permute(&order)?, x.dtype())?, len, order, kept })
    }

    fn matrix(&self) -> Result<TensorView<'_>> {
        self.elements.view(&[self.kept.iter().product(), self.len])
    }

    /// The values at some places of each sorted row, and their indices.
    fn ranked(&self, ranks: Range<usize>, is_descending: bool) -> Result<[Tensor; 2]> {
        let x = &self.matrix()?;
        let shape = [x.shape()[0], ranks.len()];
        let (kernel, builder) = (SORT.kernel(x.device())?, TensorIterator::builder("sort"));
        // SAFETY: the kernel writes every element, and the tensors are dropped if it fails.
        let (mut values, mut indices) = unsafe {
            (Tensor::unwritten(&shape, x.dtype(), x.device())?, Tensor::unwritten(&shape, DType::I64, x.device())?)
        };
        if values.numel() > 0 {
            let iter =
                builder.output(&mut values).output(&mut indices).input(x).static_shape(&shape).squash(1).build()?;
            // SAFETY: it is the kernel of the call's device.
            unsafe { kernel(&SortCall { iter, first: ranks.start, is_descending })? };
        }
        Ok([values, indices])
    }

    /// Reshapes a result of shape `[rows, k]` to the dims of `x`, in the memory order of `x`.
    fn restore(&self, result: Tensor, x: &TensorBase<impl Data>) -> Result<Tensor> {
        let shape: Shape = self.kept.iter().copied().chain([result.shape()[1]]).take(x.rank()).collect();
        if x.rank() == 0 && result.numel() == 0 {
            return result.reshape([0]);
        }
        let inverse: Vec<_> = (0..x.rank() as isize)
            .flat_map(|dim| self.order.iter().position(|&own| own == dim))
            .map(|at| at as isize)
            .collect();
        let result = result.relaid("sort", |raw| raw.layout.clone().reshape(&shape)?.permute(&inverse))?;
        let wanted = Layout::dense(result.shape(), crate::iter::memory_order(x.shape(), &[x.strides()]).into_iter());
        if result.raw.layout.has_strides_of(&wanted) {
            return Ok(result);
        }
        result.raw.duplicate_as(wanted, result.dtype())
    }
}

/// The first `count` of each sorted row, or else all.
fn first(
    x: &TensorBase<impl Data>,
    dim: isize,
    count: Option<usize>,
    is_descending: bool,
) -> Result<(Rows<'_>, [Tensor; 2])> {
    let rows = Rows::of(x, 1 << wrap_dim(dim, x.rank())?)?;
    let (len, count) = (rows.len, count.unwrap_or(rows.len));
    ensure!(count <= len, Argument, "`k` is {count}, but dim {dim} has length {len}");
    let results = rows.ranked(0..count, is_descending)?;
    Ok((rows, results))
}

/// The elements in order along `dim`, and the index that each had. Equal ones keep their order in both directions, the
/// zeros are equal, and NaN is greatest.
///
/// ```
/// # use polyop::prelude::*;
/// let (values, indices) = Tensor::from_vec(vec![3, 1, 3, 2], [4])?.sort(-1, true)?;
/// assert_eq!(values.to_vec::<i32>()?, [3, 3, 2, 1]);
/// assert_eq!(indices.to_vec::<i64>()?, [0, 2, 3, 1]);
/// # Ok::<(), polyop::Error>(())
/// ```
pub fn sort(x: &TensorBase<impl Data>, dim: isize, descending: bool) -> Result<(Tensor, Tensor)> {
    named("sort", || {
        let (rows, [values, indices]) = first(x, dim, None, descending)?;
        Ok((rows.restore(values, x)?, rows.restore(indices, x)?))
    })
}

/// The indices that [`sort`] gives.
pub fn argsort(x: &TensorBase<impl Data>, dim: isize, descending: bool) -> Result<Tensor> {
    named("argsort", || first(x, dim, None, descending).and_then(|(rows, [_, indices])| rows.restore(indices, x)))
}

/// The `k` largest or smallest elements along `dim`, and their indices: the first `k` of a [`sort`].
pub fn topk(x: &TensorBase<impl Data>, k: usize, dim: isize, largest: bool) -> Result<(Tensor, Tensor)> {
    named("topk", || {
        let (rows, [values, indices]) = first(x, dim, Some(k), largest)?;
        Ok((rows.restore(values, x)?, rows.restore(indices, x)?))
    })
}

/// The middle element of a [`sort`] along `dims`, or the lower of two, and its row-major index among those dimensions.
/// Where there is a NaN, it gives the first.
pub fn median(x: &TensorBase<impl Data>, dims: impl crate::IntoDims) -> Result<(Tensor, Tensor)> {
    named("median", || {
        let dims: crate::Dims = dims.into();
        let mask = dims.mask(x.rank())?;
        let (rows, len) = (Rows::of(x, mask)?, |dim: usize| if mask >> dim & 1 == 1 { 1 } else { x.shape()[dim] });
        ensure!(rows.len > 0, Shape, "shape {:?} has no elements along the dims, so there is no median", x.shape());
        let middle = (rows.len - 1) / 2;
        let [mut values, mut indices] = rows.ranked(middle..middle + 1, false)?;
        if x.dtype().category() == Category::Float {
            let matrix = rows.matrix()?;
            let greatest = matrix.argmax(crate::keepdim(1))?;
            indices = where_cond(gather(&matrix, 1, &greatest)?.isnan()?, &greatest, &indices)?;
            values = gather(&matrix, 1, &indices)?;
        }
        let shape = if dims.keep { (0..x.rank()).map(len).collect() } else { rows.kept };
        Ok((values.reshape(&shape)?, indices.reshape(&shape)?))
    })
}

forwarded! {
    sort(&self, dim: isize, descending: bool) -> (Tensor, Tensor);
    argsort(&self, dim: isize, descending: bool) -> Tensor;
    topk(&self, k: usize, dim: isize, largest: bool) -> (Tensor, Tensor);
    median(&self, dims: impl crate::IntoDims) -> (Tensor, Tensor);
}

const fn ordering(
    name: &'static str,
    parameters: &'static str,
    call: fn(&mut Call<'_>) -> Result<Vec<Tensor>>,
) -> Custom {
    entry(name, parameters, &[Claim::Sorts], call).dtypes(is_real)
}

fn direction(dim: Option<&mut Argument<'_>>, flag: Option<&mut Argument<'_>>, default: bool) -> Result<(isize, bool)> {
    Ok((dim.map_or(Ok(-1), |dim| dim.int())?, flag.map_or(Ok(default), |flag| flag.bool())?))
}

register_op!(
    "The elements in order along `dim`, and the index that each had.",
    ordering("sort", "x; dim=-1, descending=false", |call| {
        let [x, dim, descending] = call.arguments(["x", "dim", "descending"])?;
        let (dim, descending) = direction(dim, descending, false)?;
        sort(&required(x, "x")?.tensor()?, dim, descending).map(|(values, indices)| vec![values, indices])
    })
);
register_op!(
    "The indices that `sort` gives.",
    ordering("argsort", "x; dim=-1, descending=false", |call| {
        let [x, dim, descending] = call.arguments(["x", "dim", "descending"])?;
        let (dim, descending) = direction(dim, descending, false)?;
        Ok(vec![argsort(&required(x, "x")?.tensor()?, dim, descending)?])
    })
);
register_op!(
    "The `k` largest or smallest elements along `dim`, and their indices.",
    ordering("topk", "x; k, dim=-1, largest=true", |call| {
        let [x, k, dim, largest] = call.arguments(["x", "k", "dim", "largest"])?;
        let (k, (dim, largest)) = (required(k, "k")?.int()?, direction(dim, largest, true)?);
        topk(&required(x, "x")?.tensor()?, k, dim, largest).map(|(values, indices)| vec![values, indices])
    })
);
register_op!(
    "The lower middle element along `dim`, or the first NaN, and its index.",
    ordering("median", "x; dim, keepdim=false", |named| {
        let [x, dim, keepdim] = named.arguments(["x", "dim", "keepdim"])?;
        median(&required(x, "x")?.tensor()?, call::dims(dim, keepdim)?).map(|(values, indices)| vec![values, indices])
    })
);
