//! Binary search, as a formula with a lookup.

use super::sort::{check_real, is_real};
use super::{entry, forwarded};
use crate::error::{Result, ensure, named};
use crate::kernel::Claim;
use crate::lanes::{Lookup, Mask, Ordered, repeat};
use crate::operand::Input;
use crate::table::required;
use crate::{AsOperand, Category, DType, Data, Scalar, Tensor, TensorBase, TensorView, pointwise, register_op};

/// How many of the `len` elements from `start` on come before `value`, which those equal to it do if `right` is set.
#[pointwise(unlisted, bools, name = "searchsorted")]
pub fn search<T: Ordered>(sorted: impl Lookup<T>, value: T, start: T::Int, len: T::Int, right: T::Mask) -> T::Int {
    let is_less = |a: T, b: T| a.lt(b) | (b.is_nan() & !a.is_nan());
    let comes_before = move |x: T| right.select(!is_less(value, x), is_less(x, value));
    // The answer is from `low` to `low + left`. Every lane takes the same number of turns.
    let halve = move |(low, left): (T::Int, T::Int)| {
        let half = left >> 1;
        (comes_before(sorted.at(low + half)).select(low + left - half, low), half)
    };
    repeat((start, len), |(_, left)| left.gt(0), halve).0 - start
}

/// Among integers, a value of their dtype and a side that give the place of `number`. Promotion would round them.
fn same_place(number: Scalar, right: bool, dtype: DType) -> (Scalar, bool) {
    let (whole, right) = match number {
        _ if dtype.category() != Category::Int => return (number, right),
        Scalar::Float(x) if x.is_nan() => (i128::MAX, true),
        Scalar::Float(x) => (x.floor() as i128, right || x != x.floor()),
        Scalar::Int(whole) => (whole, right),
        _ => return (number, right),
    };
    let (least, greatest) = dtype.int_range();
    (Scalar::Int(whole.clamp(least, greatest)), whole > greatest || (right && whole >= least))
}

/// For each of `values`, the index at which to insert it so that the last dimension of `sorted` stays in order. That is
/// before the elements that equal it, or after them with `right`. NaN is greatest.
///
/// `sorted` is one row for all values, or else has a row for each row of `values`.
///
/// ```
/// # use polyop::prelude::*;
/// let edges = Tensor::from_vec(vec![0.0_f32, 1.0, 10.0], [3])?;
/// let x = Tensor::from_vec(vec![-5.0_f32, 1.0, 3.0], [3])?;
/// assert_eq!(ops::searchsorted(&edges, &x, true)?.to_vec::<i64>()?, [0, 2, 2]);
/// # Ok::<(), polyop::Error>(())
/// ```
#[doc(alias = "bucketize", alias = "digitize", alias = "partition_point")]
pub fn searchsorted(sorted: &TensorBase<impl Data>, values: impl AsOperand, right: bool) -> Result<Tensor> {
    named("searchsorted", || {
        check_real(sorted.dtype())?;
        let shape = values.operand().tensor().map_or(&[][..], |raw| raw.shape());
        let Some((&len, leading)) = sorted.shape().split_last() else {
            return Err(crate::error::error!(Shape, "`sorted` is 0-dim, but needs a dim to search along"));
        };
        if leading.is_empty() {
            return match values.operand().0 {
                Input::Scalar(number) => {
                    let (number, right) = same_place(number, right, sorted.dtype());
                    search(sorted, number, 0, len, right)
                }
                // With a dim, its dtype counts in promotion, so that it does not wrap.
                Input::Tensor(raw) if shape.is_empty() => {
                    search(sorted, TensorView::of(raw).unsqueeze(0)?, 0, len, right)?.reshape([])
                }
                _ => search(sorted, &values, 0, len, right),
            };
        }
        ensure!(
            shape.split_last().is_some_and(|(_, own)| own == leading),
            Shape,
            "`sorted` has shape {:?} and `values` {shape:?}, but they may differ only in the last dim",
            sorted.shape()
        );
        let (dtype, step) = (if sorted.numel() > i32::MAX as usize { DType::I64 } else { DType::I32 }, len.max(1));
        let mut starts = Tensor::arange(0, leading.iter().product::<usize>() * step, step, dtype, sorted.device())?;
        starts = starts.reshape([leading, &[1]].concat())?;
        search(sorted, &values, starts, len, right)
    })
}

forwarded! {
    searchsorted(&self, values: impl AsOperand, right: bool) -> Tensor;
}

register_op!(
    "The index at which to insert each value, so that the last dim of `sorted` stays in order.",
    entry("searchsorted", "sorted, values; right=false", &[Claim::Lookups], |call| {
        let [sorted, values, right] = call.arguments(["sorted", "values", "right"])?;
        let (values, right) = (required(values, "values")?.operand()?, right.map_or(Ok(false), |right| right.bool())?);
        Ok(vec![searchsorted(&required(sorted, "sorted")?.tensor()?, values, right)?])
    })
    .dtypes(is_real)
);
