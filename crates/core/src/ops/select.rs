//! The elements, or the coordinates, at which a mask is set.

use super::{entry, forwarded, sum_out};
use crate::error::{Result, ensure, named};
use crate::kernel::{Claim, DispatchStub, TensorIterator};
use crate::layout::{Shape, broadcast};
use crate::table::required;
use crate::tensor::Packed;
use crate::{DType, Data, Device, Tensor, TensorBase, TensorView, register_op};

/// The stub of [`nonzero`] and [`masked_select`]. Its kernels are `unsafe` to call, because they trust that the call is on
/// their own device.
pub static COMPACT: DispatchStub<unsafe fn(&CompactCall<'_>) -> Result<()>> = DispatchStub::new("compact");

/// A mask that has been counted, and the result that it is to fill: in order, one entry for each element that is set.
#[derive(Debug)]
pub struct CompactCall<'a> {
    iter: TensorIterator<'a>,
    shape: &'a [usize],
}

impl<'a> CompactCall<'a> {
    /// The mask is counted in tiles of this many elements, of which the last may be shorter.
    pub const TILE: usize = 2048;

    /// A plan of one element, whose operands are contiguous in their squashed dimension. They are the result, the mask,
    /// and as `i64` the number of elements that are set up to the end of each tile. If there is a fourth, an entry is its
    /// element. If not, an entry is the element's coordinates in [`shape`](Self::shape), as `i64`.
    pub fn iter(&self) -> &TensorIterator<'a> {
        &self.iter
    }

    /// The shape of the mask, whose elements are in row-major order.
    pub fn shape(&self) -> &[usize] {
        self.shape
    }
}

/// For an op that must read a size from the device.
pub(super) fn check_may_wait(device: &Device) -> Result<()> {
    let advice = "so it must wait for the device, and cannot be captured in a graph";
    ensure!(!device.dyn_driver().is_capturing(), Unsupported, "the size of the result depends on the values, {advice}");
    Ok(())
}

/// The number of elements that are set up to the end of each tile of a flat mask.
fn count(mask: &TensorView<'_>) -> Result<Tensor> {
    let (len, tile) = (mask.numel(), CompactCall::TILE);
    let (whole, mut counts) = (len / tile, Tensor::zeros([len / tile + 1], DType::I64, mask.device())?);
    sum_out(
        mask.narrow(0, 0, whole * tile)?.reshape_view([whole, tile])?,
        1,
        &mut counts.view_mut()?.narrow(0, 0, whole)?,
    )?;
    sum_out(mask.narrow(0, whole * tile, len % tile)?, 0, &mut counts.view_mut()?.select(0, -1)?)?;
    counts.cumsum(0)
}

/// `values` has the shape of `mask`.
fn compact(mask: TensorView<'_>, values: Option<TensorView<'_>>) -> Result<Tensor> {
    let (device, shape, all) = (mask.device(), mask.shape(), [mask.numel()]);
    let (mask, values) =
        (Packed::of(mask.view(), DType::Bool)?, values.map(|x| Packed::of(x.clone(), x.dtype())).transpose()?);
    let (flat, values) = (mask.view(&all)?, values.as_ref().map(|x| x.view(&all)).transpose()?);
    let (kernel, ends) = (COMPACT.kernel(device)?, count(&flat)?);
    let total = ends.select(0, -1)?.item::<i64>()? as usize;
    let (dtype, result_shape) =
        values.as_ref().map_or((DType::I64, vec![total, shape.len()]), |x| (x.dtype(), vec![total]));
    let len = [crate::layout::checked_numel(&result_shape)?];
    // SAFETY: the kernel writes every element, and the tensor is dropped if it fails.
    let mut result = unsafe { Tensor::unwritten(&len, dtype, device)? };
    if result.numel() > 0 {
        let builder = TensorIterator::builder("compact").output(&mut result).input(&flat).input(&ends);
        let iter = values.iter().fold(builder, |builder, x| builder.input(x)).static_shape(&len).squash(0).build()?;
        // SAFETY: it is the kernel of the call's device.
        unsafe { kernel(&CompactCall { iter, shape })? };
    }
    result.reshape(result_shape)
}

/// The coordinates of the elements that are not zero, in row-major order, as `i64` of shape `[count, rank]`.
///
/// The size of the result depends on the values, so this waits for the device, and cannot be captured in a graph.
#[doc(alias = "argwhere")]
pub fn nonzero(x: &TensorBase<impl Data>) -> Result<Tensor> {
    named("nonzero", || check_may_wait(x.device()).and_then(|()| compact(x.view(), None)))
}

/// The elements of `x` where a `bool` mask is set, in row-major order and in one dimension. The two broadcast.
///
/// The size of the result depends on the values, so this waits for the device, and cannot be captured in a graph.
///
/// ```
/// # use polyop::prelude::*;
/// let x = Tensor::from_vec(vec![3, -1, 4, -1], [2, 2])?;
/// assert_eq!(x.masked_select(&x.gt(0)?)?.to_vec::<i32>()?, [3, 4]);
/// # Ok::<(), polyop::Error>(())
/// ```
#[doc(alias = "compress", alias = "filter")]
pub fn masked_select(x: &TensorBase<impl Data>, mask: &TensorBase<impl Data>) -> Result<Tensor> {
    named("masked_select", || {
        let (mut shape, [device, other]) = (Shape::from_slice(x.shape()), [x.device(), mask.device()]);
        ensure!(
            mask.dtype() == DType::Bool,
            DType,
            "the mask is {}, but must be bool; compare it with 0",
            mask.dtype()
        );
        device.check_same(other)?;
        broadcast(&mut shape, mask.shape())?;
        check_may_wait(device)?;
        compact(mask.view().expand(&shape)?, Some(x.view().expand(&shape)?))
    })
}

forwarded! {
    nonzero(&self) -> Tensor;
    masked_select(&self, mask: &TensorBase<impl Data>) -> Tensor;
}

register_op!(
    "The coordinates of the elements that are not zero.",
    entry("nonzero", "x", &[Claim::Scans, Claim::Compacts], |call| {
        let [x] = call.arguments(["x"])?;
        Ok(vec![required(x, "x")?.tensor()?.nonzero()?])
    })
);
register_op!(
    "The elements of `x` where `mask` is set.",
    entry("masked_select", "x, mask", &[Claim::Scans, Claim::Compacts], |call| {
        let [x, mask] = call.arguments(["x", "mask"])?;
        Ok(vec![required(x, "x")?.tensor()?.masked_select(&required(mask, "mask")?.tensor()?)?])
    })
);
