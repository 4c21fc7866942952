//! Creates tensors that hold a constant, a sequence or the identity matrix.

use super::{Data, Tensor, TensorBase};
use crate::error::{Result, ensure, named};
use crate::layout::Layout;
use crate::ops::sequence::{arange, linspace};
use crate::{Category, DType, Device, Scalar};

impl Tensor {
    /// A new tensor that `write` must overwrite whole, unless it fails.
    fn written(
        layout: Layout,
        dtype: DType,
        device: &Device,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let numel = layout.numel();
        // SAFETY: each caller in this file writes every element and reads none.
        let mut tensor = unsafe { Self::uninit(layout, numel, dtype, device)? };
        write(&mut tensor)?;
        Ok(tensor)
    }

    pub(crate) fn filled(layout: Layout, value: Scalar, dtype: DType, device: &Device) -> Result<Self> {
        Self::written(layout, dtype, device, |tensor| tensor.fill_(value))
    }

    /// A tensor in which every element is `value`.
    pub fn full(shape: impl AsRef<[usize]>, value: impl Into<Scalar>, dtype: DType, device: &Device) -> Result<Self> {
        named("full", || Self::filled(Layout::contiguous(shape.as_ref())?, value.into(), dtype, device))
    }

    /// A tensor of zeros.
    pub fn zeros(shape: impl AsRef<[usize]>, dtype: DType, device: &Device) -> Result<Self> {
        named("zeros", || Self::full(shape, 0, dtype, device))
    }

    /// A tensor of ones.
    pub fn ones(shape: impl AsRef<[usize]>, dtype: DType, device: &Device) -> Result<Self> {
        named("ones", || Self::full(shape, 1, dtype, device))
    }

    /// A matrix with ones on its diagonal, and zeros elsewhere.
    #[doc(alias = "identity")]
    pub fn eye(n: usize, dtype: DType, device: &Device) -> Result<Self> {
        named("eye", || {
            let mut matrix = Self::zeros([n, n], dtype, device)?;
            matrix.view_mut()?.diagonal(0, 0, 1)?.fill_(1).map(|()| matrix)
        })
    }

    /// `start`, `start + step`, and so on while short of `end`. Computed in 64 bits and converted once.
    pub fn arange(
        start: impl Into<Scalar>,
        end: impl Into<Scalar>,
        step: impl Into<Scalar>,
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        named("arange", || Self::steps(start.into(), end.into(), step.into(), dtype, device))
    }

    fn steps(start: Scalar, end: Scalar, step: Scalar, dtype: DType, device: &Device) -> Result<Self> {
        let (from, to, by) = (start.real("start")?, end.real("end")?, step.real("step")?);
        let finite = from.is_finite() && to.is_finite() && by.is_finite();
        ensure!(finite && by != 0.0, Argument, "cannot count from {start} to {end} in steps of {step}");
        // Large integers that differ may round to one float.
        let direction = match (start, end) {
            (Scalar::Int(start), Scalar::Int(end)) => end.cmp(&start),
            _ => (to - from + 0.0).total_cmp(&0.0),
        };
        let leads_there = direction.is_eq() || direction.is_gt() == (by > 0.0);
        ensure!(leads_there, Argument, "steps of {step} lead from {start} away from {end}");
        ensure!(dtype != DType::Bool, DType, "cannot count in bool");
        let (len, start, step) = match (start, end, step) {
            (Scalar::Int(first), Scalar::Int(end), Scalar::Int(step)) => {
                let len = end.abs_diff(first).div_ceil(step.unsigned_abs());
                let last = first.wrapping_add(step.wrapping_mul(len.saturating_sub(1) as i128));
                start.check_fits(dtype).and(Scalar::Int(last).check_fits(dtype))?;
                // Wrapping arithmetic reaches every value that fits, also by steps that do not.
                let exact = dtype.category() == Category::Int;
                let lanes = |value: i128| {
                    if exact { Scalar::from(value as i64).rounded_to(dtype) } else { Scalar::Float(value as f64) }
                };
                (len.try_into().unwrap_or(usize::MAX), lanes(first), lanes(step))
            }
            _ => (((to - from) / by).ceil() as usize, from.into(), by.into()),
        };
        Self::written(Layout::contiguous(&[len])?, dtype, device, |tensor| arange::with().call_out(start, step, tensor))
    }

    /// `steps` evenly spaced values from `start` to `end`, both exactly included.
    pub fn linspace(start: f64, end: f64, steps: usize, dtype: DType, device: &Device) -> Result<Self> {
        named("linspace", || {
            let last = steps.max(2) as f64 - 1.0;
            let layout = Layout::contiguous(&[steps])?;
            Self::written(layout, dtype, device, |tensor| linspace::with().call_out(start, end, last, tensor))
        })
    }
}

impl<S: Data> TensorBase<S> {
    /// A tensor of `value` with this one's shape, memory order, dtype and device.
    pub fn full_like(&self, value: impl Into<Scalar>) -> Result<Tensor> {
        named("full_like", || Tensor::filled(self.raw.dense_layout(), value.into(), self.dtype(), self.device()))
    }

    /// A tensor of zeros like this one.
    pub fn zeros_like(&self) -> Result<Tensor> {
        named("zeros_like", || self.full_like(0))
    }

    /// A tensor of ones like this one.
    pub fn ones_like(&self) -> Result<Tensor> {
        named("ones_like", || self.full_like(1))
    }
}
