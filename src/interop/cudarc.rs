//! Streams and slices of the `cudarc` crate.
//!
//! A Rust borrow ends before a kernel does, so memory is lent inside a [`scope`], which orders the streams on
//! the way in and on the way out. The host does not wait.
//!
//! Pick a CUDA version among the features of your own `cudarc`, such as `cuda-12080`. Without one it asks `nvcc`,
//! and fails to build if it does not list that version.
//!
//! ```no_run
//! use cudarc::driver::CudaContext;
//! use polyop::interop::cudarc::{adopt, scope};
//!
//! let stream = CudaContext::new(0)?.new_stream()?;
//! let device = adopt(&stream)?;
//! let mut slice = stream.clone_htod(&[1.0_f32, 2.0, 3.0, 4.0])?;
//!
//! scope(|scope| scope.view_mut(&mut slice, [2, 2], &device)?.select(1, 0)?.mul_(10))?;
//! assert_eq!(stream.clone_dtoh(&slice)?, [10.0, 2.0, 30.0, 4.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DriverError};
use polyop_cuda::__interop::take_back;

use super::check_element;
use crate::{Data, DataMut, Device, Element, Error, ErrorKind, Result, TensorBase, TensorView, TensorViewMut, cuda};

/// The handle that stands for a different stream in each thread.
const PER_THREAD: usize = 2;

/// A device whose work goes to `stream`, which it keeps alive. See [`cuda::adopt_stream`].
pub fn adopt(stream: &Arc<CudaStream>) -> Result<Device> {
    let adopt = || {
        check_primary(stream)?;
        if stream.cu_stream().addr() == PER_THREAD {
            let message = "a device is shared by threads, so it cannot adopt the per-thread stream; use `new_stream`";
            return Err(Error::new(ErrorKind::Argument, message));
        }
        // SAFETY: the stream is one stream of the primary context, and the clone keeps it alive.
        unsafe { polyop_cuda::__interop::adopt(stream.context().ordinal(), stream.cu_stream().cast(), stream.clone()) }
    };
    adopt().map_err(|error| error.in_op("cudarc::adopt"))
}

/// Runs `body`, in which slices can be used as tensors and tensors as slices.
///
/// Work on borrowed memory comes after its owner's earlier work. When `body` ends, also by a panic, the owner's
/// later work, a free included, is made to come after it.
pub fn scope<'env, R>(body: impl FnOnce(&Scope<'env>) -> Result<R>) -> Result<R> {
    let mut scope = Scope { returns: RefCell::default() };
    let result = body(&scope);
    let returned = scope.give_back().map_err(|error| error.in_op("cudarc::scope"));
    result.and_then(|value| returned.map(|()| value))
}

/// Lends memory between polyop and `cudarc` until its [`scope`] ends.
pub struct Scope<'env> {
    /// What ends each loan. Each holds the borrow of its owner.
    returns: RefCell<Vec<Return<'env>>>,
}

type Return<'env> = Box<dyn FnOnce() -> Result<()> + 'env>;

impl<'env> Scope<'env> {
    /// A slice, which is in row-major order, as a read-only tensor on `device`. That is any device on its GPU.
    pub fn view<T: Element>(
        &self,
        slice: &'env impl DevicePtr<T>,
        shape: impl AsRef<[usize]>,
        device: &Device,
    ) -> Result<TensorView<'_>> {
        let view = || {
            let (link, len) = (Link::new(slice.stream(), device)?, slice.len());
            check_len(len, shape.as_ref())?;
            // This makes the slice's stream wait for its events, and dropping the guard records them again.
            let first = pointer(slice.device_ptr(&link.stream).0);
            link.pass_to_polyop()?;
            self.on_return(move || link.return_to_cudarc().map(|()| drop(slice.device_ptr(&link.stream))));
            // SAFETY: the slice stays borrowed for longer than the view, and the device's work on it is ordered
            // after its earlier writes, and before its later writes and its free.
            unsafe { TensorView::from_raw_parts(first, T::DTYPE, &[len], &[1], device) }?.reshape_view(shape)
        };
        view().map_err(|error| error.in_op("cudarc::view"))
    }

    /// As [`view`](Self::view), for ops to write to.
    pub fn view_mut<T: Element>(
        &self,
        slice: &'env mut impl DevicePtrMut<T>,
        shape: impl AsRef<[usize]>,
        device: &Device,
    ) -> Result<TensorViewMut<'_>> {
        let view = || {
            let (link, len) = (Link::new(slice.stream(), device)?, slice.len());
            check_len(len, shape.as_ref())?;
            let first = pointer(slice.device_ptr_mut(&link.stream).0);
            link.pass_to_polyop()?;
            self.on_return(move || link.return_to_cudarc().map(|()| drop(slice.device_ptr_mut(&link.stream))));
            // SAFETY: as in `view`; the borrow is unique, and the slice's reads are ordered too.
            unsafe { TensorViewMut::from_raw_parts(first, T::DTYPE, &[len], &[1], device) }?.reshape_view(shape)
        };
        view().map_err(|error| error.in_op("cudarc::view_mut"))
    }

    /// A contiguous CUDA tensor as a read-only slice of `stream`. `T` must be the tensor's dtype.
    pub fn slice<T: Element>(
        &self,
        tensor: &'env TensorBase<impl Data>,
        stream: &Arc<CudaStream>,
    ) -> Result<CudaView<'_, T>> {
        let slice = self.lend(tensor.view(), stream).map_err(|error| error.in_op("cudarc::slice"))?;
        // SAFETY: the slice lives until the scope ends, and this is its only borrow.
        Ok(unsafe { &*slice }.as_view())
    }

    /// As [`slice`](Self::slice), for `cudarc` to write to. A tensor that shares its memory is copied first.
    pub fn slice_mut<T: Element>(
        &self,
        tensor: &'env mut TensorBase<impl DataMut>,
        stream: &Arc<CudaStream>,
    ) -> Result<CudaViewMut<'_, T>> {
        let slice = tensor.view_mut().and_then(|tensor| self.lend(tensor, stream));
        let slice = slice.map_err(|error| error.in_op("cudarc::slice_mut"))?;
        // SAFETY: as in `slice`, and no other tensor has the memory.
        Ok(unsafe { &mut *slice }.as_view_mut())
    }

    /// A slice over a view's memory, which lives until the scope ends. Only a slice can make a `CudaView`.
    fn lend<T: Element>(
        &self,
        view: TensorBase<impl Data + 'env>,
        stream: &Arc<CudaStream>,
    ) -> Result<*mut CudaSlice<T>> {
        let link = Link::new(stream, view.device())?;
        check_element::<T>(view.dtype())?;
        if !view.is_contiguous() {
            return Err(Error::new(ErrorKind::Shape, "the tensor is not contiguous; use `contiguous`"));
        }
        link.pass_to_cudarc()?;
        // SAFETY: these are the view's initialised elements. The slice is leaked below, so it never frees them.
        let mut slice = unsafe { stream.upgrade_device_ptr::<T>(view.as_ptr().addr() as u64, view.numel()) };
        // Records its write event, which is what cudarc's other streams wait for.
        drop(slice.device_ptr_mut(stream));
        let slice = Box::into_raw(Box::new(slice));
        self.on_return(move || {
            // SAFETY: the box is ours, and its views borrowed the scope, which is ending. `leak` makes the slice's
            // stream wait for its uses on other streams.
            unsafe { Box::from_raw(slice) }.leak();
            link.return_to_polyop().map(|()| drop(view))
        });
        Ok(slice)
    }

    fn on_return(&self, action: impl FnOnce() -> Result<()> + 'env) {
        self.returns.borrow_mut().push(Box::new(action));
    }

    /// Ends every loan, and gives the first error.
    fn give_back(&mut self) -> Result<()> {
        let mut result = Ok(());
        for action in self.returns.get_mut().drain(..) {
            result = result.and(action());
        }
        result
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        // Loans are left only while a panic unwinds, when there is nobody to tell of an error.
        let _ = self.give_back();
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("loans", &self.returns.borrow().len()).finish()
    }
}

/// A stream of `cudarc` and a device in one context.
struct Link {
    stream: Arc<CudaStream>,
    device: Device,
}

impl Link {
    fn new(stream: &Arc<CudaStream>, device: &Device) -> Result<Self> {
        check_primary(stream)?;
        let ordinal = stream.context().ordinal();
        if cuda::stream(device).is_err() || device.ordinal() != ordinal {
            let message = format!("the stream is on cuda:{ordinal}, but the tensor is on {device}");
            return Err(Error::new(ErrorKind::DeviceMismatch, message));
        }
        // Also reports an error that cudarc has put off, on which it would panic when it makes a slice.
        stream.context().bind_to_thread().map_err(failure)?;
        Ok(Self { stream: Arc::clone(stream), device: device.clone() })
    }

    fn pass_to_polyop(&self) -> Result<()> {
        self.stream.context().check_err().map_err(failure).and(
            // SAFETY: the stream is alive, and `new` checked its context.
            unsafe { cuda::wait_for_stream(&self.device, self.stream.cu_stream().cast()) },
        )
    }

    fn pass_to_cudarc(&self) -> Result<()> {
        // SAFETY: the stream is alive, and `new` checked its context.
        unsafe { cuda::make_stream_wait(&self.device, self.stream.cu_stream().cast()) }
    }

    fn return_to_polyop(&self) -> Result<()> {
        let (own, theirs) = (cuda::stream(&self.device)?, self.stream.cu_stream().cast());
        // SAFETY: both streams are alive, and `new` checked their context.
        self.stream.context().check_err().map_err(failure).and(unsafe { take_back(&self.device, theirs, own) })
    }

    fn return_to_cudarc(&self) -> Result<()> {
        // SAFETY: both streams are alive, and `new` checked their context.
        unsafe { take_back(&self.device, cuda::stream(&self.device)?, self.stream.cu_stream().cast()) }
    }
}

fn check_primary(stream: &CudaStream) -> Result<()> {
    let message = "the stream is not in its GPU's primary context, which polyop uses; start from `CudaContext::new`";
    if stream.context().is_primary() { Ok(()) } else { Err(Error::new(ErrorKind::DeviceMismatch, message)) }
}

fn check_len(len: usize, shape: &[usize]) -> Result<()> {
    if shape.iter().try_fold(1_usize, |product, &side| product.checked_mul(side)) == Some(len) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Shape, format!("the slice has {len} elements, which do not make shape {shape:?}")))
}

fn pointer(address: u64) -> *mut u8 {
    std::ptr::without_provenance_mut(address as usize)
}

fn failure(error: DriverError) -> Error {
    Error::new(ErrorKind::Backend, format!("cudarc failed: {error}"))
}
