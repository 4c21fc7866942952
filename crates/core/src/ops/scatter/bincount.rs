//! Histograms of integers.

use super::{Updates, adding};
use crate::error::{Result, ensure, error, named};
use crate::operand::Input;
use crate::ops::forwarded;
use crate::ops::select::check_may_wait;
use crate::{AsOperand, Category, DType, Data, Operand, Tensor, TensorBase};

/// A long input with few bins is counted in this many parts, which threads can share.
const PARTS: usize = 32;

/// The bins that the values of `x` need.
fn bins(x: &TensorBase<impl Data>) -> Result<u128> {
    if x.numel() == 0 {
        return Ok(0);
    }
    if x.dtype().is_signed() {
        let least = x.amin(..)?.cast(DType::I64)?.item::<i64>()?;
        ensure!(least >= 0, Argument, "`x` holds {least}, but no bin is negative");
    }
    Ok(u128::from(x.amax(..)?.cast(DType::U64)?.item::<u64>()?) + 1)
}

/// How often each integer from 0 on occurs in a one-dimensional `x`, as `i64`. With `weights` of its shape in place of
/// `None`, it gives the sum of each integer's weights, in their dtype. There are at least `minlength` bins.
///
/// The size of the result depends on the values, so this waits for the device, and cannot be captured in a graph.
/// [`scatter_add`](super::scatter_add) fills a histogram of a known size without waiting.
///
/// ```
/// # use polyop::prelude::*;
/// let x = Tensor::from_vec(vec![3_u8, 0, 3], [3])?;
/// assert_eq!(x.bincount(None, 0)?.to_vec::<i64>()?, [1, 0, 0, 2]);
/// # Ok::<(), polyop::Error>(())
/// ```
#[doc(alias = "histogram")]
pub fn bincount(x: &TensorBase<impl Data>, weights: impl AsOperand, minlength: usize) -> Result<Tensor> {
    named("bincount", || {
        let (shape, dtype, device) = (x.shape(), x.dtype(), x.device());
        ensure!(dtype.category() == Category::Int, DType, "`x` is {dtype}, but must be integers");
        ensure!(x.rank() == 1, Shape, "`x` has shape {shape:?}, but must have one dimension");
        let weights = match weights.operand().0 {
            Input::Absent => None,
            Input::Tensor(raw) if raw.shape() == shape => Some(raw),
            Input::Tensor(raw) => {
                return Err(error!(Shape, "`weights` has shape {:?}, but `x` has {shape:?}", raw.shape()));
            }
            _ => return Err(error!(Argument, "`weights` must be a tensor or `None`")),
        };
        check_may_wait(device)?;
        let bins = bins(x)?.max(minlength as u128);
        ensure!(bins <= 1 << 56, OutOfMemory, "{bins} bins do not fit in any memory");
        let (bins, x) = (bins as usize, x.view());
        let add = |to: &mut Tensor, index: &crate::TensorView<'_>, source: Operand<'_>| {
            Updates::of_elements(adding("bincount"), -1, &index.raw, source).to(to)
        };
        let each = if weights.is_none() && x.numel() / PARTS / 16 > bins { x.numel() / PARTS } else { 0 };
        let mut counts = Tensor::zeros(
            [if each > 0 { PARTS } else { 1 }, bins],
            weights.map_or(DType::I64, |raw| raw.dtype),
            device,
        )?;
        if each > 0 {
            add(&mut counts, &x.narrow(0, 0, PARTS * each)?.reshape_view([PARTS, each])?, 1.operand())?;
            counts = counts.sum(0)?;
        }
        counts = counts.reshape([bins])?;
        add(
            &mut counts,
            &x.narrow(0, PARTS * each, x.numel() - PARTS * each)?,
            weights.map_or(1.operand(), |raw| Operand(Input::Tensor(raw))),
        )?;
        Ok(counts)
    })
}

forwarded! {
    bincount(&self, weights: impl AsOperand, minlength: usize) -> Tensor;
}
