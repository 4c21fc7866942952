//! What a kernel is told of a call's operands: how each is reached, and which of the formula's values it holds.

use polyop_core::DType;
use polyop_core::kernel::{Access, Slot, Source, TensorIterator};
use smallvec::SmallVec;

use crate::ir::Ty;
use crate::parts::{Param, Record, Shape};

/// How a thread reaches a group of neighbouring elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pattern {
    /// At the linear index, in one aligned access.
    Dense,
    /// At the linear index, one by one.
    Unaligned,
    /// One element for all.
    Uniform,
    /// The group lies in one row, and takes one aligned access.
    Vector,
    /// The group lies in one row, which has one element for all of it.
    Broadcast,
    /// The group lies in one row, a stride apart.
    Stepped,
    /// Each element has coordinates of its own.
    Scattered,
    /// Through a tile in shared memory.
    Turned,
}

impl Pattern {
    pub fn needs_strides(self) -> bool {
        !matches!(self, Self::Dense | Self::Unaligned | Self::Uniform)
    }

    /// The pattern for groups of `group` elements. In a reduction they lie within one result.
    #[inline]
    pub fn of(iter: &TensorIterator<'_>, index: usize, group: usize) -> Self {
        let (operand, rank) = (&iter.operands()[index], Self::rank(iter));
        let is_aligned = |from: usize| {
            operand.data().addr() & (group * operand.dtype().size() - 1) == 0
                && operand.strides()[from..].iter().all(|&stride| stride & (group as isize - 1) == 0)
        };
        match iter.reduced_access(index) {
            Access::Dense if is_aligned(rank) => Self::Dense,
            Access::Dense => Self::Unaligned,
            Access::Uniform => Self::Uniform,
            _ if rank > 1 && !iter.shape()[0].is_multiple_of(group) => Self::Scattered,
            Access::Rows if is_aligned(1) => Self::Vector,
            Access::Broadcast => Self::Broadcast,
            _ => Self::Stepped,
        }
    }

    /// How many dimensions a thread walks.
    fn rank(iter: &TensorIterator<'_>) -> usize {
        if iter.reduced_dims() > 0 { iter.reduced_dims() } else { iter.shape().len() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tensor {
    pub dtype: DType,
    pub pattern: Pattern,
    pub is_position: bool,
    /// Its strides in the dimensions that a thread walks, if its pattern needs them.
    pub strides: Param,
    /// Its strides in a reduction's kept dimensions.
    pub kept_strides: Param,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    Tensor(u8),
    Scalar(Param),
    /// Its length and its address.
    Lookup(Param),
    Absent,
}

/// A [`Slot`] without its scalar's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Port {
    pub origin: Origin,
    pub dtype: DType,
    pub via: Option<DType>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operands {
    pub(super) addresses: Param,
    pub(super) tensors: SmallVec<[Tensor; 8]>,
    /// The formula's inputs, then its outputs.
    pub(super) ports: SmallVec<[Port; 12]>,
    pub(super) outputs: usize,
}

impl Operands {
    /// Starts a record with the addresses and scalars. Every pattern is dense, for a planner to change.
    #[inline]
    pub fn write(record: &mut Record, iter: &TensorIterator<'_>, inputs: &[Slot], outputs: &[Slot]) -> Self {
        record.0.clear();
        let addresses = record.list(Ty::U64, iter.operands().iter().map(|operand| operand.data().addr()));
        let mut operands = Self { addresses, tensors: SmallVec::new(), ports: SmallVec::new(), outputs: outputs.len() };
        for operand in iter.operands() {
            let (dtype, pattern, none) = (operand.dtype(), Pattern::Dense, Param::NONE);
            operands.tensors.push(Tensor { dtype, pattern, is_position: false, strides: none, kept_strides: none });
        }
        for slot in inputs.iter().chain(outputs) {
            let origin = match slot.source {
                Source::Operand(index) => Origin::Tensor(index),
                Source::Position(index) => {
                    operands.tensors[usize::from(index)].is_position = true;
                    Origin::Tensor(index)
                }
                Source::Scalar(bytes) => {
                    let words = &bytes.as_chunks().0[..slot.dtype.size().div_ceil(4)];
                    Origin::Scalar(record.list(Ty::U32, words.iter().map(|&word| u32::from_le_bytes(word) as usize)))
                }
                Source::Lookup(elements) => {
                    Origin::Lookup(record.list(Ty::U64, [elements.count(), elements.data().addr()]))
                }
                _ => Origin::Absent,
            };
            operands.ports.push(Port { origin, dtype: slot.dtype, via: slot.via });
        }
        operands
    }

    /// For a template that keeps its addresses itself.
    pub fn none() -> Self {
        Self { addresses: Param::NONE, tensors: SmallVec::new(), ports: SmallVec::new(), outputs: 0 }
    }

    pub fn lookups(&self) -> usize {
        self.ports.iter().filter(|port| matches!(port.origin, Origin::Lookup(_))).count()
    }

    pub(super) fn inputs(&self) -> &[Port] {
        &self.ports[..self.ports.len() - self.outputs]
    }

    /// The tensors of the inputs that have a bit in `inputs`.
    pub(super) fn tensors_of(&self, inputs: u32) -> impl Iterator<Item = usize> {
        (0..).zip(self.inputs()).filter_map(move |(input, port)| match port.origin {
            Origin::Tensor(index) if inputs >> input & 1 == 1 => Some(index.into()),
            _ => None,
        })
    }

    #[inline]
    pub(super) fn choose_patterns(&mut self, pattern: impl Fn(usize) -> Pattern) {
        self.tensors.iter_mut().enumerate().for_each(|(index, tensor)| tensor.pattern = pattern(index));
    }

    /// The largest element among a reduction's inputs, in bytes.
    pub fn widest_input(&self) -> usize {
        let inputs = self.tensors[self.outputs..].iter().filter(|tensor| !tensor.is_position);
        inputs.map(|tensor| tensor.dtype.size()).max().unwrap_or(16)
    }

    /// Writes a reduction's kept dimensions.
    pub fn write_kept(&mut self, record: &mut Record, ty: Ty, iter: &TensorIterator<'_>) -> Shape {
        for (tensor, operand) in self.tensors.iter_mut().zip(iter.operands()) {
            tensor.kept_strides =
                record.list(ty, operand.strides()[iter.reduced_dims()..].iter().map(|&stride| stride as usize));
        }
        Shape::write(record, ty, &iter.shape()[iter.reduced_dims()..])
    }

    /// Whether the formula reads tensor `index`.
    #[inline]
    pub fn reads(&self, index: usize) -> bool {
        index >= self.outputs || self.inputs().iter().any(|port| port.origin == Origin::Tensor(index as u8))
    }

    /// Writes the strides that the patterns need, in the dimensions `dims`.
    #[inline]
    pub fn write_strides(
        &mut self,
        record: &mut Record,
        ty: Ty,
        iter: &TensorIterator<'_>,
        dims: impl Iterator<Item = usize> + Clone,
    ) {
        for (tensor, operand) in
            self.tensors.iter_mut().zip(iter.operands()).filter(|(tensor, _)| tensor.pattern.needs_strides())
        {
            tensor.strides = record.list(ty, dims.clone().map(|dim| operand.strides()[dim] as usize));
        }
    }
}
