//! The same memory as elements of another dtype.

use super::Raw;
use crate::error::{Result, ensure};
use crate::{Category, DType};

impl Raw {
    /// A view of the first part of each element, where a part has a smaller dtype.
    fn cut(&self, dtype: DType) -> Self {
        let (mut raw, parts) = (Self { dtype, ..self.clone() }, self.dtype.size() / dtype.size());
        raw.layout.strides.iter_mut().for_each(|stride| *stride = stride.wrapping_mul(parts as isize));
        (raw.layout.offset, raw.extent) =
            (raw.layout.offset.wrapping_mul(parts), raw.extent.map(|extent| extent * parts));
        raw
    }

    /// Part number `part` of each element.
    pub(super) fn part(&self, part: usize) -> Self {
        let mut raw = self.cut(self.dtype.real());
        raw.layout.offset = raw.layout.offset.wrapping_add(part);
        raw
    }

    pub(super) fn imag(&self) -> Result<Self> {
        ensure!(self.dtype.category() == Category::Complex, DType, "{} has no imaginary part", self.dtype);
        Ok(self.part(1))
    }

    pub(super) fn reinterpret(&self, dtype: DType) -> Result<Self> {
        let (from, shape, strides) = (self.dtype, self.shape(), &self.layout.strides);
        ensure!(
            from == dtype || ![from, dtype].contains(&DType::Bool),
            DType,
            "{from} cannot become {dtype}, since a bool's byte must stay 0 or 1; use `cast`"
        );
        let last =
            shape.len().checked_sub(1).filter(|&last| shape[last] < 2 || strides[last] == 1 || shape.contains(&0));
        ensure!(
            from.size() == dtype.size() || last.is_some(),
            Shape,
            "{from} and {dtype} differ in size, so shape {shape:?} with strides {strides:?} needs a contiguous last dim"
        );
        let mut raw = if dtype.size() <= from.size() { self.cut(dtype) } else { Self { dtype, ..self.clone() } };
        if let Some(last) = last.filter(|_| from.size() != dtype.size()) {
            let (parts, steps) = (dtype.size().div_ceil(from.size()), (0..last).filter(|&dim| shape[dim] > 1));
            let mut counts = steps.map(|dim| strides[dim].unsigned_abs()).chain([shape[last], self.layout.offset]);
            ensure!(
                counts.all(|count| count.is_multiple_of(parts)),
                Shape,
                "shape {shape:?} with strides {strides:?} and offset {} does not consist of whole {dtype}s",
                self.layout.offset
            );
            raw.layout.strides.iter_mut().for_each(|stride| *stride /= parts as isize);
            (raw.layout.offset, raw.extent) = (raw.layout.offset / parts, raw.extent.map(|extent| extent / parts));
            (raw.layout.shape[last], raw.layout.strides[last]) =
                (shape[last].saturating_mul(from.size().div_ceil(dtype.size())) / parts, 1);
            crate::layout::checked_numel(raw.shape())?;
        }
        let alignment = if self.device.is_cpu() { dtype.real().size() } else { dtype.size() };
        // An empty view is no exception, since `as_strided` may lead from it to the rest of its memory.
        ensure!(
            raw.base.addr().is_multiple_of(alignment) || self.extent.get() == Some(0),
            Argument,
            "the memory is not aligned for {dtype}; copy it first"
        );
        Ok(raw)
    }
}
