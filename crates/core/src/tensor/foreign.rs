//! Memory that belongs to the caller: slices, vectors and raw pointers.

use std::marker::PhantomData;

use super::storage::{Owner, Storage};
use super::{Borrowed, BorrowedMut, Data, DataMut, Raw, Tensor, TensorBase, TensorView, TensorViewMut};
use crate::error::{Result, ensure, named};
use crate::layout::{Layout, checked_numel, reach};
use crate::{DType, Device, Element};

fn layout_for(len: usize, shape: &[usize]) -> Result<Layout> {
    let numel = checked_numel(shape)?;
    ensure!(numel == len, Shape, "shape {shape:?} has {numel} elements, but the data has {len}");
    Layout::contiguous(shape)
}

impl Raw {
    fn of_slice<T: Element>(data: *mut [T], shape: &[usize]) -> Result<Self> {
        let layout = named("from_slice", || layout_for(data.len(), shape))?;
        Ok(Self {
            base: data.cast(),
            extent: super::Extent::of(Some(data.len())),
            dtype: T::DTYPE,
            device: Device::cpu(),
            layout,
        })
    }

    fn of_parts(first: *mut u8, dtype: DType, shape: &[usize], strides: &[isize], device: &Device) -> Result<Self> {
        named("from_raw_parts", || {
            let numel = checked_numel(shape)?;
            let below = if numel == 0 { 0 } else { reach(shape, strides).0.try_into().unwrap_or(usize::MAX) };
            let layout = Layout::checked(shape, strides, below, isize::MAX as usize / dtype.size())?;
            // CUDA reads a complex number in one access.
            let alignment = if device.is_cpu() { dtype.real().size() } else { dtype.size() };
            let usable = numel == 0 || (!first.is_null() && first.addr().is_multiple_of(alignment));
            ensure!(usable, Argument, "{first:p} is null or not aligned to the {alignment} bytes that {dtype} needs");
            let (base, extent) = (first.wrapping_sub(below * dtype.size()), layout.is_dense().then_some(numel));
            Ok(Self { base, extent: super::Extent::of(extent), dtype, device: device.clone(), layout })
        })
    }

    pub(super) fn check_element<T: Element>(&self) -> Result<()> {
        let (have, want) = (self.dtype, T::DTYPE);
        ensure!(have == want, DType, "the tensor holds {have}, not {want}; ask for {have} or `cast` it first");
        Ok(())
    }

    fn as_slice<T: Element>(&self) -> Result<*mut [T]> {
        self.check_element::<T>()?;
        ensure!(self.device.is_cpu(), DeviceMismatch, "the tensor is on {}; use `to_vec`", self.device);
        ensure!(self.layout.is_contiguous(), Shape, "the tensor is not contiguous; use `contiguous` or `to_vec`");
        let numel = self.layout.numel();
        Ok(std::ptr::slice_from_raw_parts_mut(
            if numel == 0 { std::ptr::dangling_mut() } else { self.data().cast() },
            numel,
        ))
    }
}

impl Tensor {
    /// A CPU tensor that takes over `data`, which is in row-major order, without a copy.
    pub fn from_vec<T: Element>(data: Vec<T>, shape: impl AsRef<[usize]>) -> Result<Self> {
        let len = data.len();
        let layout = named("from_vec", || layout_for(len, shape.as_ref()))?;
        Ok(Self::over(Storage::from_vec(data), layout, len, T::DTYPE, Device::cpu()))
    }

    /// The elements in row-major order. This gives back the vector of [`from_vec`](Self::from_vec) if the
    /// tensor still spans it in order and has no clones, and copies otherwise.
    pub fn into_vec<T: Element>(mut self) -> Result<Vec<T>> {
        if self.dtype() == T::DTYPE
            && self.is_contiguous()
            && self.raw.extent.get() == Some(self.numel())
            && let Some(Storage { owner: Owner::Vec(data), .. }) = self.holder.0.get_mut()
            && let Some(data) = data.downcast_mut::<Vec<T>>()
        {
            return Ok(std::mem::take(data));
        }
        self.to_vec()
    }
}

impl<'a> TensorView<'a> {
    /// A view of `data`, which is in row-major order.
    pub fn from_slice<T: Element>(data: &'a [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(Self { raw: Raw::of_slice(std::ptr::from_ref(data).cast_mut(), shape.as_ref())?, holder: Borrowed(None) })
    }

    /// A view of memory on any device. `first` is the element whose index is all zeros, and `strides`
    /// count elements.
    ///
    /// # Safety
    /// Every element must be a valid `dtype` on `device`, and stay allocated and unchanged for `'a` and
    /// until the work queued on the view is done. Earlier writes must be ordered before the device's work.
    pub unsafe fn from_raw_parts(
        first: *const u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        device: &Device,
    ) -> Result<Self> {
        Ok(Self { raw: Raw::of_parts(first.cast_mut(), dtype, shape, strides, device)?, holder: Borrowed(None) })
    }
}

impl<'a> TensorViewMut<'a> {
    /// A mutable view of `data`, which is in row-major order.
    pub fn from_slice<T: Element>(data: &'a mut [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(Self { raw: Raw::of_slice(data, shape.as_ref())?, holder: BorrowedMut(PhantomData) })
    }

    /// A mutable view of memory on any device.
    ///
    /// # Safety
    /// As for [`TensorView::from_raw_parts`], and nothing else may read or write the elements meanwhile.
    pub unsafe fn from_raw_parts(
        first: *mut u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        device: &Device,
    ) -> Result<Self> {
        Ok(Self { raw: Raw::of_parts(first, dtype, shape, strides, device)?, holder: BorrowedMut(PhantomData) })
    }

    /// The address of the first element, on its device.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.raw.data()
    }
}

impl<S: Data> TensorBase<S> {
    /// The elements of a contiguous CPU tensor, without a copy.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        // SAFETY: the slice is this tensor's initialised host memory, which stays borrowed.
        named("as_slice", || Ok(unsafe { &*self.raw.as_slice()? }))
    }
}

impl<S: DataMut> TensorBase<S> {
    /// The elements of a contiguous CPU tensor, for writing.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        named("as_mut_slice", || {
            self.raw.as_slice::<T>()?;
            self.unshare()?;
            // SAFETY: the slice is initialised host memory that no other tensor has, and stays borrowed.
            Ok(unsafe { &mut *self.raw.as_slice()? })
        })
    }
}
