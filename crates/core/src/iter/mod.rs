//! `TensorIterator`: operands brought to one shape, in the order and with the fewest dimensions that suit memory.

mod access;
pub(crate) mod build;
mod builder;
mod derive;
mod order;
mod walk;

use std::fmt;
use std::marker::PhantomData;

pub use access::Access;
pub use builder::IterBuilder;
pub(crate) use order::memory_order;
use smallvec::SmallVec;
pub use walk::Row;

use crate::layout::{Shape, Strides, copied};
use crate::{DType, Device, Tensor};

/// A plan for visiting every element of some operands together.
///
/// Dimension 0 is the fastest. There is always at least one dimension, and only a lone one has length 1.
/// Outputs come before inputs. In a reduction, the reduced dimensions come first, at least one and perhaps
/// of length 1, and outputs have stride 0 in them. A scan's plan has its dimension there too, but its outputs
/// move along it.
///
/// ```
/// use polyop::kernel::TensorIterator;
/// use polyop::prelude::*;
///
/// let image = Tensor::zeros([4, 5, 3], DType::F32, &Device::cpu())?;
/// let mean = Tensor::zeros([3], DType::F32, &Device::cpu())?;
/// let iter = TensorIterator::builder("center").new_output(DType::F32).input(&image).input(&mean).build()?;
/// assert_eq!(iter.shape(), [3, 20]);
/// assert_eq!(iter.operands()[2].strides(), [1, 0]);
/// println!("{iter}");
/// # Ok::<(), polyop::Error>(())
/// ```
#[derive(Debug)]
pub struct TensorIterator<'a> {
    pub(crate) device: Device,
    pub(crate) shape: Shape,
    pub(crate) operands: SmallVec<[IterOperand; 4]>,
    outputs: usize,
    reduced: usize,
    /// Tensors that live as long as the plan.
    pub(crate) created: Vec<Tensor>,
    borrows: PhantomData<&'a ()>,
}

/// One operand of a [`TensorIterator`].
#[derive(Clone, Debug)]
pub struct IterOperand {
    pub(crate) data: *mut u8,
    dtype: DType,
    strides: Strides,
    pub(crate) squashed: (usize, isize),
}

impl IterOperand {
    /// The address of the first element visited, on the iterator's device.
    #[inline]
    pub fn data(&self) -> *mut u8 {
        self.data
    }

    /// The type of its elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its step in each dimension of the iterator, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// Its length in the dimension that [`squash`](IterBuilder::squash) left for the kernel to loop over, or 1 if there is none.
    pub fn squashed_len(&self) -> usize {
        self.squashed.0
    }

    /// Its step in the squashed dimension, in elements. It may need 64 bits even after a split.
    pub fn squashed_stride(&self) -> isize {
        self.squashed.1
    }

    /// Moves the first element on by `elements`.
    #[inline]
    fn advance(&mut self, elements: isize) {
        self.data = self.data.wrapping_offset(elements.wrapping_mul(self.dtype.size() as isize));
    }
}

impl<'a> TensorIterator<'a> {
    /// Starts a plan for the op `name`, which its errors will carry.
    pub fn builder(name: &'static str) -> IterBuilder<'a> {
        IterBuilder::new(name)
    }

    /// The device of every operand.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The length of each dimension, fastest first.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements visited.
    #[inline]
    pub fn numel(&self) -> usize {
        crate::layout::product(&self.shape)
    }

    /// The outputs, then the inputs.
    #[inline]
    pub fn operands(&self) -> &[IterOperand] {
        &self.operands
    }

    /// How many operands are outputs.
    #[inline]
    pub fn output_count(&self) -> usize {
        self.outputs
    }

    /// How many leading dimensions are reduced.
    #[inline]
    pub fn reduced_dims(&self) -> usize {
        self.reduced
    }

    /// The tensors that [`IterBuilder::new_output`] asked for.
    pub fn into_outputs(self) -> Vec<Tensor> {
        self.created
    }

    #[inline]
    fn new(device: Device, shape: Shape, operands: SmallVec<[IterOperand; 4]>, outputs: usize, reduced: usize) -> Self {
        Self { device, shape, operands, outputs, reduced, created: Vec::new(), borrows: PhantomData }
    }

    /// The same plan, without its claim on the memory. Whoever has it must not use it for longer than that is valid.
    #[inline]
    pub(crate) fn duplicate<'m>(&self) -> TensorIterator<'m> {
        let operands = self.operands.iter().map(|o| IterOperand { strides: copied(&o.strides), ..*o }).collect();
        TensorIterator::new(self.device.clone(), copied(&self.shape), operands, self.outputs, self.reduced)
    }
}

impl fmt::Display for TensorIterator<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shape {:?} on {}", self.shape, self.device)?;
        if self.reduced > 0 {
            write!(f, ", the first {} reduced", self.reduced)?;
        }
        for (index, operand) in self.operands.iter().enumerate() {
            let role = if index < self.outputs { "out" } else { "in " };
            write!(f, "\n  {role} {:4} strides {:?}, {:?}", operand.dtype, operand.strides, self.access(index))?;
            if let (len @ 2.., stride) = operand.squashed {
                write!(f, ", squashed {len} by {stride}")?;
            }
        }
        Ok(())
    }
}
