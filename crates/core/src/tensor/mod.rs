//! Tensors, and the views that borrow them.

mod bytes;
mod create;
mod display;
mod foreign;
mod operators;
mod packed;
mod parts;
mod retype;
mod shared;
mod storage;
mod transfer;
mod views;

use std::marker::PhantomData;
use std::sync::atomic::{Ordering, fence};

pub use operators::Expr;
pub(crate) use packed::Packed;
use shared::SharedStorage;
use storage::Storage;

use crate::error::{Result, ensure};
use crate::layout::Layout;
use crate::{DType, Device};

/// An n-dimensional array that owns its memory. It is cheap to clone, and copies on write.
///
/// Its methods are listed under [`TensorBase`].
pub type Tensor = TensorBase<Owned>;

/// A read-only view of a tensor or of the caller's memory.
pub type TensorView<'a> = TensorBase<Borrowed<'a>>;

/// A view through which a tensor or the caller's memory is written.
pub type TensorViewMut<'a> = TensorBase<BorrowedMut<'a>>;

/// What [`Tensor`], [`TensorView`] and [`TensorViewMut`] are: a dtype, a shape and strides over a
/// device's memory.
///
/// ```
/// # use polyop::prelude::*;
/// let mut x = Tensor::from_vec(vec![1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
/// let sum = x.add(x.transpose(0, 1)?)?;
/// assert_eq!(sum.to_vec::<f32>()?, [2.0, 5.0, 5.0, 8.0]);
///
/// x.view_mut()?.select(0, 1)?.mul_(10)?;
/// assert_eq!(x.to_vec::<f32>()?, [1.0, 2.0, 30.0, 40.0]);
/// # Ok::<(), polyop::Error>(())
/// ```
#[derive(Clone)]
pub struct TensorBase<S> {
    pub(crate) raw: Raw,
    holder: S,
}

/// A tensor without its claim on the memory. Whoever has one keeps the memory alive and initialised.
#[derive(Clone, Debug)]
pub struct Raw {
    base: *mut u8,
    extent: Extent,
    pub(crate) dtype: DType,
    pub(crate) device: Device,
    pub(crate) layout: Layout,
}

/// How many elements from a tensor's base on may be reached, or `None` if there is others' memory in between. It takes one
/// word, since no memory has `usize::MAX` elements.
#[derive(Clone, Copy, Debug)]
struct Extent(usize);

impl Extent {
    #[inline]
    fn of(elements: Option<usize>) -> Self {
        Self(elements.unwrap_or(usize::MAX))
    }

    fn get(self) -> Option<usize> {
        (self.0 != usize::MAX).then_some(self.0)
    }

    fn map(self, change: impl FnOnce(usize) -> usize) -> Self {
        Self::of(self.get().map(change))
    }
}

// Anything larger is moved by a call to `memcpy`, which slows small calls and lists.
const _: () = assert!(size_of::<Tensor>() <= 128);

// SAFETY: the memory is plain numbers, and the holder's borrow rules decide who may write it.
unsafe impl Send for Raw {}
// SAFETY: as for `Send`.
unsafe impl Sync for Raw {}

impl Raw {
    /// The address of the element whose index is all zeros.
    #[inline]
    pub(crate) fn data(&self) -> *mut u8 {
        self.base.wrapping_add(self.layout.offset.wrapping_mul(self.dtype.size()))
    }

    #[inline]
    pub(crate) fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The same memory under a layout that was derived from its own.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, device: self.device.clone(), ..*self }
    }
}

/// How a [`Tensor`] holds its memory.
#[derive(Clone)]
#[allow(missing_debug_implementations, reason = "only a type parameter")]
pub struct Owned(SharedStorage);

/// How a [`TensorView`] holds its memory.
#[derive(Clone, Copy)]
#[allow(missing_debug_implementations, reason = "only a type parameter")]
pub struct Borrowed<'a>(Option<&'a Owned>);

/// How a [`TensorViewMut`] holds its memory.
#[derive(Debug)]
pub struct BorrowedMut<'a>(PhantomData<&'a mut [u8]>);

/// A way of holding memory that can be read. Write `&TensorBase<impl Data>` to take any tensor or view.
pub trait Data: Send + Sync + sealed::Sealed {}

/// A way of holding memory that can be written.
pub trait DataMut: Data {}

mod sealed {
    pub trait Sealed {
        /// The storage, if a new tensor may share it.
        fn owner(&self) -> Option<&super::Owned>;
        fn owner_mut(&mut self) -> Option<&mut super::Owned> {
            None
        }
    }
}

impl sealed::Sealed for Owned {
    #[inline]
    fn owner(&self) -> Option<&Owned> {
        Some(self)
    }
    #[inline]
    fn owner_mut(&mut self) -> Option<&mut Owned> {
        Some(self)
    }
}

impl sealed::Sealed for Borrowed<'_> {
    fn owner(&self) -> Option<&Owned> {
        self.0
    }
}

impl sealed::Sealed for BorrowedMut<'_> {
    fn owner(&self) -> Option<&Owned> {
        None
    }
}

impl Data for Owned {}
impl Data for Borrowed<'_> {}
impl Data for BorrowedMut<'_> {}
impl DataMut for Owned {}
impl DataMut for BorrowedMut<'_> {}

impl<S: Data> TensorBase<S> {
    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.raw.dtype
    }

    /// Where it lives.
    pub fn device(&self) -> &Device {
        &self.raw.device
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        self.raw.shape()
    }

    /// The step of each dimension, in elements. It may be zero or negative.
    pub fn strides(&self) -> &[isize] {
        &self.raw.layout.strides
    }

    /// Where in its storage the first element lies, in elements.
    pub fn offset(&self) -> usize {
        self.raw.layout.offset
    }

    /// The number of dimensions.
    #[doc(alias("ndim", "dim"))]
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    #[doc(alias("size", "elem_count", "len"))]
    pub fn numel(&self) -> usize {
        self.raw.layout.numel()
    }

    /// Whether the elements lie in row-major order without gaps.
    pub fn is_contiguous(&self) -> bool {
        self.raw.layout.is_contiguous()
    }

    /// The address of the first element, on its device.
    pub fn as_ptr(&self) -> *const u8 {
        self.raw.data()
    }

    /// A read-only view of all of it.
    pub fn view(&self) -> TensorView<'_> {
        TensorBase { raw: self.raw.clone(), holder: Borrowed(self.holder.owner()) }
    }

    /// A tensor with these elements. It shares the memory of a tensor or a read-only view of one, and
    /// copies any other. An expanded view is copied too, so that every tensor can be written.
    #[doc(alias = "to_owned")]
    pub fn to_tensor(&self) -> Result<Tensor> {
        match self.holder.owner().filter(|_| self.raw.layout.check_writable().is_ok()) {
            Some(owner) => Ok(TensorBase { raw: self.raw.clone(), holder: owner.clone() }),
            None => {
                tracing::debug!(shape = ?self.shape(), "copying borrowed memory into a tensor");
                self.raw.duplicate(self.dtype())
            }
        }
    }
}

impl<S: DataMut> TensorBase<S> {
    /// A view for writing. A tensor that shares its memory is copied first.
    pub fn view_mut(&mut self) -> Result<TensorViewMut<'_>> {
        self.unshare()?;
        Ok(TensorBase { raw: self.raw.clone(), holder: BorrowedMut(PhantomData) })
    }

    /// Makes this the only tensor on its memory.
    #[inline]
    pub(crate) fn unshare(&mut self) -> Result<()> {
        match self.holder.owner_mut() {
            Some(owner) if owner.0.has_clones() => copy_on_write(&mut self.raw, owner),
            _ => {
                // Orders the coming writes after the reads of clones that other threads dropped.
                fence(Ordering::Acquire);
                Ok(())
            }
        }
    }
}

#[cold]
fn copy_on_write(raw: &mut Raw, owner: &mut Owned) -> Result<()> {
    ensure!(
        !raw.device.dyn_driver().is_capturing(),
        Argument,
        "the destination shares its memory, and a copy on write cannot be captured; drop its clones first"
    );
    tracing::debug!(shape = ?raw.shape(), "copying a shared tensor before writing to it");
    TensorBase { raw: *raw, holder: *owner } = raw.duplicate(raw.dtype)?;
    Ok(())
}

impl Tensor {
    /// A tensor with a dense layout at offset 0, over `extent` elements.
    ///
    /// # Safety
    /// Every element must be written before the tensor is read or reaches a user.
    #[inline(always)]
    pub(crate) unsafe fn uninit(layout: Layout, extent: usize, dtype: DType, device: &Device) -> Result<Self> {
        Ok(Self::over(Storage::allocate(device, dtype, extent)?, layout, extent, dtype, device.clone()))
    }

    /// A contiguous tensor.
    ///
    /// # Safety
    /// Every element must be written before it is read, and before the tensor reaches a user.
    #[doc(hidden)]
    pub unsafe fn unwritten(shape: &[usize], dtype: DType, device: &Device) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        // SAFETY: passed on to the caller.
        unsafe { Self::uninit(layout, shape.iter().product(), dtype, device) }
    }

    #[inline(always)]
    fn over(storage: Storage, layout: Layout, extent: usize, dtype: DType, device: Device) -> Self {
        let raw = Raw { base: storage.memory.as_ptr(), extent: Extent::of(Some(extent)), dtype, device, layout };
        Self { raw, holder: Owned(SharedStorage::new(storage)) }
    }
}

impl<'a> TensorView<'a> {
    pub(crate) fn of(raw: &'a Raw) -> Self {
        Self { raw: raw.clone(), holder: Borrowed(None) }
    }
}

impl<'a> TensorViewMut<'a> {
    pub(crate) fn of(target: crate::operand::Target<'a>) -> Self {
        Self { raw: target.raw().clone(), holder: BorrowedMut(PhantomData) }
    }
}
