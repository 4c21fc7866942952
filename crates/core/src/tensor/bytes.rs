//! Tensors as bytes: the elements in row-major order, each little-endian.

use std::io::Read;

use super::{Data, Tensor, TensorBase};
use crate::error::{Result, ensure, error, named};
use crate::layout::checked_numel;
use crate::{DType, Device};

const _: () = assert!(cfg!(target_endian = "little"), "polyop needs a little-endian target");

impl Tensor {
    /// A CPU tensor with a copy of `bytes`, which need not be aligned. They are its elements in row-major order, each
    /// little-endian. A `bool` is 0 or 1, and a complex number has its real part first.
    ///
    /// ```
    /// # use polyop::prelude::*;
    /// let x = Tensor::from_bytes(&[1, 0, 0, 1], DType::U16, [2])?;
    /// assert_eq!(x.to_vec::<u16>()?, [1, 256]);
    /// assert_eq!(x.flip([0])?.to_bytes()?, [0, 1, 1, 0]);
    /// # Ok::<(), polyop::Error>(())
    /// ```
    #[doc(alias("frombuffer", "from_raw_buffer"))]
    pub fn from_bytes(mut bytes: &[u8], dtype: DType, shape: impl AsRef<[usize]>) -> Result<Self> {
        named("from_bytes", || {
            let (shape, len) = (shape.as_ref(), bytes.len());
            let needed = checked_numel(shape)? as u128 * dtype.size() as u128;
            ensure!(
                needed == len as u128,
                Shape,
                "shape {shape:?} of {dtype} has {needed} bytes, but the data has {len}"
            );
            Self::read_bytes(&mut bytes, dtype, shape)
        })
    }

    /// [`from_bytes`](Self::from_bytes) of the next bytes of `reader`, which go straight into the tensor.
    #[doc(hidden)]
    pub fn read_bytes(reader: &mut dyn Read, dtype: DType, shape: &[usize]) -> Result<Self> {
        let tensor = Self::zeros(shape, dtype, &Device::cpu())?;
        // SAFETY: that is the tensor's own initialised host memory. It is dropped unless the bytes are valid elements.
        let bytes = unsafe { &mut *tensor.raw_bytes() };
        reader.read_exact(bytes).map_err(|error| error!(File, "{error}"))?;
        match bytes.iter().take_while(|_| dtype == DType::Bool).position(|&byte| byte > 1) {
            Some(index) => Err(error!(Argument, "byte {index} is {}, but a bool is 0 or 1", bytes[index])),
            None => Ok(tensor),
        }
    }
}

impl<S: Data> TensorBase<S> {
    /// The memory of the elements, if they are contiguous.
    fn raw_bytes(&self) -> *mut [u8] {
        let len = self.numel() * self.dtype().size();
        std::ptr::slice_from_raw_parts_mut(if len == 0 { std::ptr::dangling_mut() } else { self.raw.data() }, len)
    }

    /// The bytes of a contiguous CPU tensor, as [`Tensor::from_bytes`] takes them, without a copy.
    pub fn as_bytes(&self) -> Result<&[u8]> {
        named("as_bytes", || {
            ensure!(self.device().is_cpu(), DeviceMismatch, "the tensor is on {}; use `to_bytes`", self.device());
            ensure!(self.is_contiguous(), Shape, "the tensor is not contiguous; use `contiguous` or `to_bytes`");
            // SAFETY: that is the tensor's initialised host memory, which stays borrowed. No dtype has padding.
            Ok(unsafe { &*self.raw_bytes() })
        })
    }

    /// The bytes of any tensor or view, as [`Tensor::from_bytes`] takes them. This waits for the device.
    #[doc(alias = "tobytes")]
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        named("to_bytes", || self.download(self.numel().saturating_mul(self.dtype().size())))
    }
}
