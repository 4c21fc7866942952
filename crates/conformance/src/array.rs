//! A tensor on the host: a whole storage, and a view of it.

use std::ops::Range;

use polyop::{DType, Device, Result, Tensor};

use crate::value::Value;

#[derive(Clone, Debug)]
pub(crate) struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
    pub storage: Vec<u8>,
}

/// `start + index . strides` for every index of `shape`, in row-major order.
pub(crate) fn offsets(shape: &[usize], strides: &[isize], start: usize) -> Vec<usize> {
    shape.iter().zip(strides).fold(vec![start], |outer, (&len, &stride)| {
        let mut inner = Vec::with_capacity(outer.len() * len);
        for offset in outer {
            inner.extend((0..len as isize).map(|index| offset.wrapping_add_signed(index * stride)));
        }
        inner
    })
}

pub(crate) fn row_major(shape: &[usize]) -> Vec<isize> {
    (0..shape.len()).map(|dim| shape[dim + 1..].iter().product::<usize>() as isize).collect()
}

impl Array {
    /// A result, read without running a kernel.
    pub fn of(tensor: &Tensor) -> Result<Self> {
        let (shape, strides, offset) = (tensor.shape().to_vec(), tensor.strides().to_vec(), tensor.offset());
        let len = offsets(&shape, &strides, offset).into_iter().max().map_or(0, |last| last + 1);
        let storage = tensor.as_strided([len], [1], 0)?.to_bytes()?;
        Ok(Self { dtype: tensor.dtype(), shape, strides, offset, storage })
    }

    /// The whole storage as a flat tensor.
    pub fn upload(&self, device: &Device) -> Result<Tensor> {
        Tensor::from_bytes(&self.storage, self.dtype, [self.storage.len() / self.dtype.size()])?.to(device)
    }

    /// Where its elements lie in the storage.
    pub fn places(&self) -> Vec<usize> {
        offsets(&self.shape, &self.strides, self.offset)
    }

    pub fn get(&self, place: usize) -> Value {
        Value::read(&self.storage[place * self.dtype.size()..], self.dtype)
    }

    pub fn set(&mut self, place: usize, value: Value) {
        value.to(self.dtype).write(&mut self.storage[place * self.dtype.size()..], self.dtype);
    }

    /// Keeps a range of a dimension, counted from 1 at the end. It gives `false` if the tensor is broadcast along that.
    pub fn narrow(&mut self, from_end: usize, range: &Range<usize>) -> bool {
        let Some(dim) = self.shape.len().checked_sub(from_end).filter(|&dim| self.shape[dim] > 1) else { return false };
        self.offset = self.offset.wrapping_add_signed(range.start as isize * self.strides[dim]);
        self.shape[dim] = range.len();
        true
    }

    /// The same elements in a storage of their own, column-major unless they were.
    pub fn transposed_copy(&self) -> Self {
        let column_major: Vec<_> =
            (0..self.shape.len()).map(|dim| self.shape[..dim].iter().product::<usize>() as isize).collect();
        let strides = if self.strides == column_major { row_major(&self.shape) } else { column_major };
        let (values, shape) = (self.values(), self.shape.clone());
        let mut copy =
            Self { dtype: self.dtype, shape, strides, offset: 0, storage: vec![0; values.len() * self.dtype.size()] };
        copy.places().into_iter().zip(values).for_each(|(place, value)| copy.set(place, value));
        copy
    }

    /// Its elements in row-major order.
    pub fn values(&self) -> Vec<Value> {
        self.broadcast(&self.shape)
    }

    /// Its elements as seen in `shape`, in row-major order.
    pub fn broadcast(&self, shape: &[usize]) -> Vec<Value> {
        let own = self.shape.iter().zip(&self.strides).map(|(&len, &stride)| if len == 1 { 0 } else { stride });
        let strides: Vec<_> = std::iter::repeat_n(0, shape.len() - self.shape.len()).chain(own).collect();
        offsets(shape, &strides, self.offset).into_iter().map(|place| self.get(place)).collect()
    }
}
