//! Copies: to another layout, dtype or device.

use super::{Data, DataMut, Raw, Tensor, TensorBase, TensorView, TensorViewMut};
use crate::error::{Result, ensure, error, named};
use crate::layout::Layout;
use crate::operand::{Destination, Target};
use crate::ops::copy;
use crate::{DType, Device, Element, Scalar};

impl Raw {
    /// The same memory as integers, which a copy passes through bit for bit and without conversions.
    pub(crate) fn as_bits(&self) -> Self {
        let unsigned = [DType::U8, DType::U16, DType::U32, DType::U64];
        Self {
            dtype: unsigned.into_iter().find(|bits| bits.size() == self.dtype.size()).unwrap_or(self.dtype),
            ..self.clone()
        }
    }

    /// A dense layout with the dimensions in this one's memory order.
    pub(crate) fn dense_layout(&self) -> Layout {
        Layout::dense(self.shape(), crate::iter::memory_order(self.shape(), &[&self.layout.strides]).into_iter())
    }

    pub(crate) fn duplicate_as(&self, layout: Layout, dtype: DType) -> Result<Tensor> {
        // SAFETY: the copy writes every element.
        let mut result = unsafe { Tensor::uninit(layout, self.layout.numel(), dtype, &self.device)? };
        copy_on_device(result.target()?, self)?;
        Ok(result)
    }

    /// A dense copy in the same memory order.
    pub(crate) fn duplicate(&self, dtype: DType) -> Result<Tensor> {
        self.duplicate_as(self.dense_layout(), dtype)
    }

    fn row_major_copy(&self) -> Result<Tensor> {
        self.duplicate_as(Layout::contiguous(self.shape())?, self.dtype)
    }

    fn send(&self, device: &Device) -> Result<Tensor> {
        let layout = self.dense_layout();
        let in_place = self.layout.has_strides_of(&layout);
        if !in_place {
            tracing::debug!(shape = ?self.shape(), "packing a tensor with gaps before its transfer");
        }
        let packed = if in_place { None } else { Some(self.duplicate(self.dtype)?) };
        // SAFETY: the transfer writes every element.
        let result = unsafe { Tensor::uninit(layout, self.layout.numel(), self.dtype, device)? };
        // SAFETY: the source is dense, the result has its layout, and nobody else has the result yet.
        unsafe { packed.as_ref().map_or(self, |packed| &packed.raw).transfer(result.raw.data(), device)? };
        Ok(result)
    }

    /// # Safety
    /// The elements are one block from `self.data()` on, and `to` has room for them on `device`.
    unsafe fn transfer(&self, to: *mut u8, device: &Device) -> Result<()> {
        let (from, bytes) = (self.data().cast_const(), self.layout.numel() * self.dtype.size());
        let (source, destination) = (self.device.dyn_driver(), device.dyn_driver());
        // SAFETY: the function's contract; a CPU tensor's memory is host memory.
        unsafe {
            if bytes == 0 {
                source.synchronize()
            } else if device.is_cpu() {
                source.download(from, to, bytes)
            } else if self.device.is_cpu() {
                destination.upload(std::slice::from_raw_parts(from, bytes), to)
            } else if destination.copy_from(source, from, to, bytes)? {
                Ok(())
            } else {
                tracing::debug!(from = %self.device, to = %device, bytes, "copying between devices through the host");
                self.send(&Device::cpu())?.raw.transfer(to, device)
            }
        }
    }

    fn copy_into(&self, target: Target<'_>) -> Result<()> {
        let to = target.raw();
        let broadcast = self.layout.clone().expand(to.shape())?;
        if self.device == to.device {
            copy_on_device(target, &self.with_layout(broadcast))
        } else if (self.dtype, self.shape()) == (to.dtype, to.shape())
            && self.layout.is_contiguous()
            && to.layout.is_contiguous()
        {
            // SAFETY: both are contiguous with one shape and dtype, and a target is ours to write.
            unsafe { self.transfer(to.data(), &to.device) }
        } else {
            tracing::debug!(from = %self.device, to = %to.device, "copying between devices through a temporary");
            self.send(&to.device)?.raw.copy_into(target)
        }
    }
}

fn copy_on_device(target: Target<'_>, source: &Raw) -> Result<()> {
    let mut to = TensorViewMut::of(target);
    if to.dtype() == source.dtype {
        to.raw = to.raw.as_bits();
        copy::with().call_out(TensorView::of(&source.as_bits()), &mut to)
    } else {
        copy::with().call_out(TensorView::of(source), &mut to)
    }
}

impl<S: Data> TensorBase<S> {
    /// The tensor on `device`, in the same memory order. If it is there already, this is
    /// [`to_tensor`](Self::to_tensor).
    #[doc(alias("to_device"))]
    pub fn to(&self, device: &Device) -> Result<Tensor> {
        named("to", || if device == self.device() { self.to_tensor() } else { self.raw.send(device) })
    }

    /// The tensor in `dtype`, converted as by [`Element::cast`], in the same memory order.
    #[doc(alias("astype", "to_dtype"))]
    pub fn cast(&self, dtype: DType) -> Result<Tensor> {
        named("cast", || if dtype == self.dtype() { self.to_tensor() } else { self.raw.duplicate(dtype) })
    }

    /// The tensor in row-major order without gaps.
    pub fn contiguous(&self) -> Result<Tensor> {
        named("contiguous", || if self.is_contiguous() { self.to_tensor() } else { self.raw.row_major_copy() })
    }

    /// The elements in row-major order. This waits for the device. `T` must be the tensor's dtype.
    #[doc(alias("tolist", "to_vec1"))]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        named("to_vec", || self.raw.check_element::<T>().and_then(|()| self.download(self.numel())))
    }

    /// The elements in row-major order, as `len` values that are of the tensor's dtype or else bytes.
    pub(super) fn download<T: Element>(&self, len: usize) -> Result<Vec<T>> {
        let mut data = Vec::<T>::new();
        let too_large =
            |_| error!(OutOfMemory, "the host has no room for {} elements of {}", self.numel(), self.dtype());
        if data.try_reserve_exact(len).is_err() {
            Device::cpu().release_cached_memory()?;
            data.try_reserve_exact(len).map_err(too_large)?;
        }
        let packed = if self.is_contiguous() { None } else { Some(self.raw.row_major_copy()?) };
        // SAFETY: the source is contiguous, and the transfer fills the reserved room with `T`s.
        unsafe {
            packed
                .as_ref()
                .map_or(&self.raw, |packed| &packed.raw)
                .transfer(data.as_mut_ptr().cast(), &Device::cpu())?;
            data.set_len(len);
        }
        Ok(data)
    }

    /// The one element of the tensor. This waits for the device. `T` must be the tensor's dtype.
    #[doc(alias("to_scalar"))]
    pub fn item<T: Element>(&self) -> Result<T> {
        named("item", || {
            ensure!(self.numel() == 1, Shape, "shape {:?} has {} elements, not 1", self.shape(), self.numel());
            Ok(self.to_vec()?[0])
        })
    }
}

impl<S: DataMut> TensorBase<S> {
    /// Overwrites the elements with those of `source`, which is broadcast, converted, and moved from its
    /// device as needed.
    pub fn copy_(&mut self, source: &TensorBase<impl Data>) -> Result<()> {
        named("copy_", || source.raw.copy_into(self.target()?))
    }

    /// Sets every element to `value`. An integer that the dtype cannot hold is an error.
    pub fn fill_(&mut self, value: impl Into<Scalar>) -> Result<()> {
        let (value, dtype) = (value.into(), self.dtype());
        named("fill_", || {
            if dtype != DType::Bool {
                value.check_fits(dtype)?;
            }
            copy::with().call_out(value.rounded_to(dtype), self)
        })
    }
}
