//! The distinct values of a tensor, from a sort.

use super::select::check_may_wait;
use super::sort::is_real;
use super::{cat, entry, forwarded, ne_out};
use crate::error::{Result, named};
use crate::kernel::Claim;
use crate::table::{Call, Custom, required};
use crate::tensor::Packed;
use crate::{DType, Data, Tensor, TensorBase, TensorView, register_op};

/// A tensor's elements in order.
struct Groups {
    sorted: Tensor,
    /// Where each element came from.
    order: Tensor,
    /// Whether each is the first with its value.
    is_first: Tensor,
}

impl Groups {
    fn of(x: &TensorBase<impl Data>) -> Result<Self> {
        check_may_wait(x.device())?;
        let (sorted, order) = Packed::of(x.view(), x.dtype())?.view(&[x.numel()])?.sort(0, false)?;
        let mut is_first = Tensor::ones([x.numel()], DType::Bool, x.device())?;
        ne_out(sorted.slice(0, 1.., 1)?, sorted.slice(0, ..-1, 1)?, &mut is_first.view_mut()?.slice(0, 1.., 1)?)?;
        Ok(Self { sorted, order, is_first })
    }
}

/// The distinct values of all of `x`, in order. Each NaN is distinct, and of the two zeros the first stays.
///
/// The size of the result depends on the values, so this waits for the device, and cannot be captured in a graph.
pub fn unique(x: &TensorBase<impl Data>) -> Result<Tensor> {
    named("unique", || Groups::of(x).and_then(|groups| groups.sorted.masked_select(&groups.is_first)))
}

/// [`unique`], and how often each value occurs.
pub fn unique_counts(x: &TensorBase<impl Data>) -> Result<(Tensor, Tensor)> {
    named("unique_counts", || {
        let Groups { sorted, is_first, .. } = Groups::of(x)?;
        let (starts, end) = (is_first.nonzero()?.flatten(..)?, Tensor::full([1], x.numel(), DType::I64, x.device())?);
        let (distinct, edges) = (sorted.index_select(0, &starts)?, cat(&[starts, end], 0)?);
        Ok((distinct, edges.slice(0, 1.., 1)?.sub(edges.slice(0, ..-1, 1)?)?))
    })
}

/// [`unique`], and for each element of `x` the index of its value.
pub fn unique_inverse(x: &TensorBase<impl Data>) -> Result<(Tensor, Tensor)> {
    named("unique_inverse", || {
        let Groups { sorted, order, is_first } = Groups::of(x)?;
        let (mut numbers, mut inverse) = (is_first.cumsum(0)?, order.zeros_like()?);
        numbers.sub_(1)?;
        inverse.index_copy_(0, &order, &numbers)?;
        Ok((sorted.masked_select(&is_first)?, inverse.reshape(x.shape())?))
    })
}

forwarded! {
    unique(&self) -> Tensor;
    unique_counts(&self) -> (Tensor, Tensor);
    unique_inverse(&self) -> (Tensor, Tensor);
}

const fn distinct(name: &'static str, call: fn(&mut Call<'_>) -> Result<Vec<Tensor>>) -> Custom {
    entry(name, "x", &[Claim::Sorts, Claim::Scans, Claim::Compacts, Claim::Scatters], call).dtypes(is_real)
}

fn by_name(call: &mut Call<'_>, op: fn(&TensorView<'_>) -> Result<Vec<Tensor>>) -> Result<Vec<Tensor>> {
    let [x] = call.arguments(["x"])?;
    op(&required(x, "x")?.tensor()?)
}

register_op!(
    "The distinct values of all of `x`, in order.",
    distinct("unique", |call| by_name(call, |x| Ok(vec![x.unique()?])))
);
register_op!(
    "The distinct values, and how often each occurs.",
    distinct("unique_counts", |call| by_name(call, |x| Ok(<[_; 2]>::from(x.unique_counts()?).into())))
);
register_op!(
    "The distinct values, and for each element the index of its value.",
    distinct("unique_inverse", |call| by_name(call, |x| Ok(<[_; 2]>::from(x.unique_inverse()?).into())))
);
