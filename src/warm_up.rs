//! Compiling kernels before the first request.

use crate::{DType, Device, Result, Tensor};

/// Compiles the kernels that `calls` needs on `device`, for each of `dtypes` and each batch size up to `largest`.
///
/// A GPU compiles a kernel at its first use, which takes tens of milliseconds. A kernel is specific to its op and
/// dtypes, to which operands are scalars, and to each operand's access pattern. It holds no sizes, but sizes
/// choose among a few patterns: a dimension of length 1 drops out, a row of odd length is read by element, and a
/// long reduction takes a second pass. So `calls` is given contiguous tensors of ones, with the shape `largest`
/// but for the first dimension, which runs through short, long, odd and even lengths. It should make the calls
/// that a request makes, views included.
///
/// What is not covered: other lengths of the other dimensions, views that start at another alignment, and foreach
/// lists of another length. Warm those up with calls of their own.
///
/// It waits for the device, and leaves the memory that the calls used in the device's cache. The CPU compiles
/// nothing, so there it only starts the threads and fills that cache.
///
/// ```
/// use polyop::prelude::*;
///
/// fn softmax(logits: &Tensor) -> polyop::Result<Tensor> {
///     let weights = logits.sub(logits.amax(keepdim(-1))?)?.exp()?;
///     weights.div(weights.sum(keepdim(-1))?)
/// }
///
/// let device = Device::best();
/// polyop::warm_up(&device, &[DType::F16, DType::F32], [64, 1000], |logits| softmax(&logits))?;
/// # Ok::<(), polyop::Error>(())
/// ```
pub fn warm_up<R>(
    device: &Device,
    dtypes: &[DType],
    largest: impl AsRef<[usize]>,
    mut calls: impl FnMut(Tensor) -> Result<R>,
) -> Result<()> {
    let largest = largest.as_ref();
    for &dtype in dtypes {
        for batch in batches(largest.first().copied().unwrap_or(1)) {
            let shape: Vec<_> = std::iter::once(batch).chain(largest.iter().copied().skip(1)).collect();
            calls(Tensor::ones(&shape[..largest.len()], dtype, device).map_err(|error| error.in_op("warm_up"))?)?;
        }
    }
    device.synchronize()
}

/// An odd and an even length at each power of two and halfway to the next, and at the end. The largest comes
/// first, so that a shape that is too large fails at once.
fn batches(largest: usize) -> impl Iterator<Item = usize> {
    let marks = (0..usize::BITS).flat_map(|shift| [1_usize << shift, (1 << shift) + (1 << shift >> 1)]);
    let lengths = marks.flat_map(|mark| [mark, mark + 1]).chain([largest.saturating_sub(1).max(1), largest]);
    lengths.filter(|&length| length <= largest).collect::<std::collections::BTreeSet<_>>().into_iter().rev()
}
