//! New layouts over the same memory. Each reaches only elements that the old one did.

use std::ops::{Bound, RangeBounds};

use super::{INFER, Layout, Shape, Strides, checked_numel, wrap_dim, zeros};
use crate::error::{Result, ensure, error};

impl Layout {
    pub fn axis(&self, dim: isize) -> Result<usize> {
        ensure!(!self.shape.is_empty(), Dim, "a 0-dim tensor has no dim {dim}");
        wrap_dim(dim, self.shape.len())
    }

    /// Keeps `len` elements of an axis, `step` apart from `start` on. They must exist.
    fn take(mut self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        if len > 0 && self.numel() > 0 {
            self.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
            self.strides[axis] *= if len > 1 { step } else { 1 };
        }
        self.shape[axis] = len;
        self
    }

    fn without(mut self, axis: usize) -> Self {
        self.shape.remove(axis);
        self.strides.remove(axis);
        self
    }

    pub fn permute(self, dims: &[isize]) -> Result<Self> {
        let rank = self.shape.len();
        let axes = dims.iter().map(|&dim| wrap_dim(dim, rank)).collect::<Result<Shape>>()?;
        let complete = axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis));
        ensure!(complete, Dim, "{dims:?} does not name each of the {rank} dimensions once");
        let (shape, strides) = axes.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        Ok(Self { shape, strides, ..self })
    }

    pub fn transpose(mut self, a: isize, b: isize) -> Result<Self> {
        let (a, b) = (wrap_dim(a, self.shape.len())?, wrap_dim(b, self.shape.len())?);
        if a != b {
            self.shape.swap(a, b);
            self.strides.swap(a, b);
        }
        Ok(self)
    }

    pub fn narrow(self, dim: isize, start: usize, len: usize) -> Result<Self> {
        let axis = self.axis(dim)?;
        let whole = self.shape[axis];
        let inside = start <= whole && len <= whole - start;
        ensure!(inside, Dim, "{len} elements from {start} on do not fit in dim {dim}, which has length {whole}");
        Ok(self.take(axis, start, len, 1))
    }

    pub fn select(self, dim: isize, index: isize) -> Result<Self> {
        let axis = self.axis(dim)?;
        let len = self.shape[axis] as isize;
        ensure!((-len..len).contains(&index), Dim, "index {index} is out of range for dim {dim} of length {len}");
        Ok(self.take(axis, index.rem_euclid(len) as usize, 1, 1).without(axis))
    }

    pub fn slice(self, dim: isize, range: impl RangeBounds<isize>, step: isize) -> Result<Self> {
        let axis = self.axis(dim)?;
        ensure!(step != 0, Argument, "the step must not be 0");
        let whole = self.shape[axis] as isize;
        let position = |index: isize, after: bool| {
            (if index < 0 { index + whole } else { index }).saturating_add(after.into()).clamp(0, whole) as usize
        };
        let start = match range.start_bound() {
            Bound::Included(&index) => position(index, false),
            Bound::Excluded(&index) => position(index, true),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&index) => position(index, true),
            Bound::Excluded(&index) => position(index, false),
            Bound::Unbounded => whole as usize,
        };
        let len = end.saturating_sub(start).div_ceil(step.unsigned_abs());
        Ok(self.take(axis, if step > 0 { start } else { end.saturating_sub(1) }, len, step))
    }

    pub fn flip(self, dims: &[isize]) -> Result<Self> {
        let axes = dims.iter().map(|&dim| wrap_dim(dim, self.shape.len())).collect::<Result<Shape>>()?;
        let repeated = (1..axes.len()).any(|seen| axes[..seen].contains(&axes[seen]));
        ensure!(!repeated, Dim, "{dims:?} names a dimension twice");
        if self.shape.is_empty() {
            return Ok(self);
        }
        axes.into_iter().try_fold(self, |layout, axis| layout.slice(axis as isize, .., -1))
    }

    pub fn expand(self, shape: &[usize]) -> Result<Self> {
        checked_numel(shape)?;
        let mut pairs = self.shape.iter().rev().zip(shape.iter().rev());
        let fits = self.shape.len() <= shape.len() && pairs.all(|(&from, &to)| from == to || from == 1);
        ensure!(fits, Shape, "shape {:?} does not broadcast to {shape:?}", self.shape);
        Ok(Self { strides: self.broadcast_strides(shape), shape: shape.into(), ..self })
    }

    /// Whether it takes the steps of another layout of its shape.
    pub fn has_strides_of(&self, other: &Self) -> bool {
        (0..self.shape.len()).all(|dim| self.shape[dim] < 2 || self.strides[dim] == other.strides[dim])
    }

    /// The strides for reading it as `shape`, to which it broadcasts.
    pub fn broadcast_strides(&self, shape: &[usize]) -> Strides {
        let mut strides = zeros(shape.len());
        let added = shape.len() - self.shape.len();
        for (axis, (&len, &stride)) in self.shape.iter().zip(&self.strides).enumerate() {
            strides[added + axis] = if len == shape[added + axis] { stride } else { 0 };
        }
        strides
    }

    pub fn squeeze(self, dim: isize) -> Result<Self> {
        let axis = wrap_dim(dim, self.shape.len())?;
        Ok(if self.shape.get(axis) == Some(&1) { self.without(axis) } else { self })
    }

    pub fn unsqueeze(mut self, dim: isize) -> Result<Self> {
        let axis = wrap_dim(dim, self.shape.len() + 1)?;
        let stride = self.shape.get(axis).map_or(1, |&len| self.strides[axis].saturating_mul(len as isize));
        self.shape.insert(axis, 1);
        self.strides.insert(axis, stride);
        checked_numel(&self.shape)?;
        Ok(self)
    }

    /// The shape with a length in place of [`INFER`].
    fn inferred(&self, shape: &[usize]) -> Result<Shape> {
        let mut filled = Shape::from_slice(shape);
        if let Some(axis) = shape.iter().position(|&len| len == INFER) {
            ensure!(!shape[axis + 1..].contains(&INFER), Shape, "only one length can be inferred");
            filled[axis] = 1;
            let (own, have, rest) = (&self.shape, self.numel(), checked_numel(&filled)?);
            let fits = rest > 0 && have.is_multiple_of(rest);
            ensure!(
                fits,
                Shape,
                "a length cannot be inferred: shape {own:?} has {have} elements, and the other lengths' product is {rest}"
            );
            filled[axis] = have / rest;
        }
        Ok(filled)
    }

    pub fn t(self) -> Result<Self> {
        ensure!(self.shape.len() <= 2, Shape, "shape {:?} has more than two dims; use `transpose`", self.shape);
        self.transpose(0, -1)
    }

    pub fn unfold(mut self, dim: isize, size: usize, step: usize) -> Result<Self> {
        let axis = self.axis(dim)?;
        let (len, stride) = (self.shape[axis], self.strides[axis]);
        ensure!(
            size <= len && step > 0,
            Argument,
            "windows of {size} in steps of {step} do not fit dim {dim}, which has length {len}"
        );
        self = self.take(axis, 0, (len - size) / step + 1, step.min(len.max(1)) as isize);
        self.shape.push(size);
        self.strides.push(stride);
        checked_numel(&self.shape).map(|_| self)
    }

    pub fn diagonal(self, offset: isize, rows: isize, columns: isize) -> Result<Self> {
        let axes = [self.axis(rows)?, self.axis(columns)?];
        ensure!(axes[0] != axes[1], Dim, "dims {rows} and {columns} are the same dimension");
        let starts = [offset.min(0), offset.max(0)].map(isize::unsigned_abs);
        let len = (0..2).map(|side| self.shape[axes[side]].saturating_sub(starts[side])).min().unwrap_or(0);
        let square = self.take(axes[0], starts[0], len, 1).take(axes[1], starts[1], len, 1);
        let stride = square.strides[axes[0]].wrapping_add(square.strides[axes[1]]);
        let mut rest = square.without(axes[0].max(axes[1])).without(axes[0].min(axes[1]));
        rest.shape.push(len);
        rest.strides.push(stride);
        Ok(rest)
    }

    /// The same elements in row-major order with another shape, if strides can express that.
    pub fn try_reshape(&self, shape: &[usize]) -> Result<Option<Self>> {
        let shape = &*self.inferred(shape)?;
        let (have, want) = (self.numel(), checked_numel(shape)?);
        ensure!(have == want, Shape, "shape {:?} has {have} elements, but {shape:?} has {want}", self.shape);
        let mut reshaped = Self { offset: self.offset, ..Self::contiguous(shape)? };
        if self.is_contiguous() {
            return Ok(Some(reshaped));
        }
        let mut old = self.shape.iter().zip(&self.strides).rev().filter(|(len, _)| **len > 1);
        // What is left of the evenly spaced run that new dimensions are being cut from.
        let (mut left, mut step) = (1, 1_isize);
        for (&len, stride) in shape.iter().zip(&mut reshaped.strides).rev() {
            while left % len != 0 {
                match old.next() {
                    Some((&more, &stride)) if left == 1 => (left, step) = (more, stride),
                    Some((&more, &stride)) if Some(stride) == step.checked_mul(left as isize) => left *= more,
                    _ => return Ok(None),
                }
            }
            *stride = step;
            (left, step) = (left / len, step.saturating_mul(len as isize));
        }
        Ok(Some(reshaped))
    }

    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        self.try_reshape(shape)?.ok_or_else(|| {
            let Self { shape: old, strides, .. } = &self;
            error!(Shape, "shape {old:?} with strides {strides:?} cannot be seen as {shape:?} without a copy")
        })
    }
}
