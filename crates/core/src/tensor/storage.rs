//! Memory that tensors own.

use std::any::Any;
use std::ptr::NonNull;

use crate::error::{Result, error};
use crate::{DType, Device, Element};

pub(crate) struct Storage {
    pub memory: NonNull<u8>,
    pub owner: Owner,
}

pub(crate) enum Owner {
    Device {
        device: Device,
        bytes: usize,
    },
    Vec(Box<dyn Any + Send + Sync>),
    /// There are no elements.
    Nobody,
}

// SAFETY: the memory is plain numbers, written only through a unique reference to its tensor.
unsafe impl Send for Storage {}
// SAFETY: as for `Send`.
unsafe impl Sync for Storage {}

impl Storage {
    pub const EMPTY: Self = Self { memory: NonNull::<u128>::dangling().cast(), owner: Owner::Nobody };

    #[inline(always)]
    pub fn allocate(device: &Device, dtype: DType, numel: usize) -> Result<Self> {
        let bytes = numel.checked_mul(dtype.size()).filter(|&bytes| bytes <= isize::MAX as usize / 2);
        let bytes = bytes.ok_or_else(|| error!(OutOfMemory, "{numel} elements of {dtype} do not fit in any memory"))?;
        Ok(match bytes {
            0 => Self::EMPTY,
            _ => Self {
                memory: device.dyn_driver().allocate(bytes)?,
                owner: Owner::Device { device: device.clone(), bytes },
            },
        })
    }

    pub fn from_vec<T: Element>(mut data: Vec<T>) -> Self {
        Self { memory: NonNull::from(data.as_mut_slice()).cast(), owner: Owner::Vec(Box::new(data)) }
    }
}

impl Drop for Storage {
    #[inline]
    fn drop(&mut self) {
        if let Owner::Device { device, bytes } = &self.owner {
            // SAFETY: this is the allocation that `allocate` made, and its last tensor is gone.
            unsafe { device.dyn_driver().free(self.memory, *bytes) }
        }
    }
}
