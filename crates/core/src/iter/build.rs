//! The phases that turn operands into a plan: broadcast, check, order, allocate, coalesce.

use smallvec::{SmallVec, smallvec};

use super::{IterOperand, TensorIterator, memory_order};
use crate::error::{Result, ensure};
use crate::layout::{Layout, Shape, Strides, broadcast, checked_numel, copied};
use crate::tensor::Raw;
use crate::{DType, Device, Tensor};

/// An operand before planning.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Unplanned<'a> {
    Tensor(&'a Raw),
    /// An output to allocate.
    New(DType),
    /// Each element's row-major index, among the reduced dimensions if there are any. It is planned as
    /// bytes from address 0, so that an element's address is its index.
    Position,
}

impl<'a> Unplanned<'a> {
    #[inline]
    pub fn tensor(&self) -> Option<&'a Raw> {
        if let Self::Tensor(raw) = self { Some(raw) } else { None }
    }
}

/// The shape that all of `tensors` broadcast to, or `None` if there are none.
#[inline(always)]
pub(crate) fn broadcast_shape<'a>(mut tensors: impl Iterator<Item = &'a Raw>) -> Result<Option<Shape>> {
    let Some(first) = tensors.next() else { return Ok(None) };
    let mut shape = copied(first.shape());
    for tensor in tensors {
        if !same(tensor.shape(), &shape) {
            broadcast(&mut shape, tensor.shape())?;
            checked_numel(&shape)?;
        }
    }
    Ok(Some(shape))
}

/// Slice equality without the call to `memcmp`, which costs more than these few numbers.
#[inline]
fn same(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

/// What to plan. The inputs broadcast to `shape`, the squashed dimension aside.
pub(crate) struct Request<'r, 'a> {
    pub operands: &'r [Unplanned<'a>],
    pub outputs: usize,
    pub shape: &'r [usize],
    pub squashed: Option<usize>,
    pub rows: Option<Rows>,
    /// The device if no operand is a tensor, where that is not the CPU.
    pub device: Option<&'r Device>,
}

/// The dimensions that an op works along. The plan calls them reduced, also if the outputs keep them.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    /// A bit for each.
    pub dims: u32,
    /// Whether the outputs have length 1 in them.
    pub is_reduced: bool,
    /// The operand whose layout counts most: the first input, which may also be an output.
    pub leader: usize,
}

impl Rows {
    /// Those of a reduction with this many outputs.
    pub fn reduced(dims: u32, outputs: usize) -> Self {
        Self { dims, is_reduced: true, leader: outputs }
    }
}

impl<'r, 'a> Request<'r, 'a> {
    /// An elementwise one.
    pub fn new(operands: &'r [Unplanned<'a>], outputs: usize, shape: &'r [usize]) -> Self {
        Self { operands, outputs, shape, squashed: None, rows: None, device: None }
    }

    /// Plans the iteration, and passes the outputs that it allocates to `created`.
    ///
    /// # Safety
    /// Those tensors are uninitialised, as from [`Tensor::uninit`], and must outlive the plan's use. The
    /// other operands' memory must stay borrowed for `'m`.
    pub unsafe fn plan<'m>(&self, created: &mut dyn FnMut(Tensor)) -> Result<TensorIterator<'m>> {
        let (device, output_shape) = (self.common_device()?, self.check_outputs()?);
        let operands = self.operands.iter().map(|operand| self.align(operand)).collect();
        let mut iter = TensorIterator::new(device, Shape::new(), operands, self.outputs, 0);
        let (order, in_row) = (self.order(&iter, self.shape), self.order_in_row(&iter));
        for (operand, given) in iter.operands.iter_mut().zip(self.operands) {
            if let Unplanned::New(dtype) = *given {
                let layout = match self.is_reduction() {
                    true => Layout::contiguous(&output_shape)?,
                    false => Layout::dense(&output_shape, order.iter().copied()),
                };
                // SAFETY: passed on to the caller.
                let tensor = unsafe { Tensor::uninit(layout, output_shape.iter().product(), dtype, &iter.device)? };
                *operand = self.strided(&tensor.raw.layout, tensor.raw.data(), dtype);
                created(tensor);
            }
        }
        self.coalesce(&mut iter, [in_row.as_ref().unwrap_or(&order), &order]);
        if iter.numel() == 1 {
            self.step_like_a_longer_call(&mut iter);
        }
        Ok(iter)
    }

    #[inline(always)]
    fn common_device(&self) -> Result<Device> {
        let mut devices = self.operands.iter().filter_map(Unplanned::tensor).map(|tensor| &tensor.device);
        let Some(first) = devices.next() else { return Ok(self.device.cloned().unwrap_or_else(Device::cpu)) };
        for other in devices {
            first.check_same(other)?;
        }
        Ok(first.clone())
    }

    /// One element takes no step. With the strides of a longer call, it shares that call's recipe and GPU kernel.
    fn step_like_a_longer_call(&self, iter: &mut TensorIterator<'_>) {
        for (index, (operand, given)) in iter.operands.iter_mut().zip(self.operands).enumerate() {
            let is_uniform = given.tensor().is_some_and(|raw| raw.shape().len() < self.shape.len());
            operand.strides[0] = isize::from(!is_uniform && (!self.is_reduction() || index >= self.outputs));
        }
    }

    fn is_reduced(&self, dim: usize) -> bool {
        self.rows.is_some_and(|rows| rows.dims >> dim & 1 == 1)
    }

    fn is_reduction(&self) -> bool {
        self.rows.is_some_and(|rows| rows.is_reduced)
    }

    fn leader(&self) -> usize {
        self.rows.map_or(0, |rows| rows.leader.min(self.operands.len() - 1))
    }

    fn check_outputs(&self) -> Result<Shape> {
        let len = |dim: usize| if self.is_reduction() && self.is_reduced(dim) { 1 } else { self.shape[dim] };
        let want: Shape = (0..self.shape.len()).map(len).collect();
        for have in self.operands[..self.outputs].iter().filter_map(Unplanned::tensor).map(Raw::shape) {
            ensure!(*have == *want, Shape, "the destination has shape {have:?}, but the result has shape {want:?}");
        }
        Ok(want)
    }

    /// The operand with a stride for every dimension of the shape. A new output has no say yet.
    fn align(&self, given: &Unplanned<'_>) -> IterOperand {
        let (rank, null) = (self.shape.len(), std::ptr::null_mut());
        let strides = match *given {
            Unplanned::Tensor(raw) => return self.strided(&raw.layout, raw.data(), raw.dtype),
            Unplanned::New(_) => smallvec![0; rank],
            Unplanned::Position => {
                let counted = (0..rank).rev().filter(|&dim| self.rows.is_none() || self.is_reduced(dim));
                Layout::dense(self.shape, counted).strides
            }
        };
        IterOperand { data: null, dtype: DType::U8, strides, squashed: (1, 0) }
    }

    fn strided(&self, layout: &Layout, data: *mut u8, dtype: DType) -> IterOperand {
        let own_dim = self.squashed.and_then(|dim| (dim + layout.shape.len()).checked_sub(self.shape.len()));
        let squashed = own_dim.map_or((1, 0), |dim| (layout.shape[dim], layout.strides[dim]));
        IterOperand { data, dtype, strides: layout.broadcast_strides(self.shape), squashed }
    }

    /// Elementwise work follows its outputs first, and work along dimensions its inputs.
    fn order(&self, iter: &TensorIterator<'_>, shape: &[usize]) -> Shape {
        let (outputs, inputs) = iter.operands.split_at(self.outputs);
        let (first, second) = if self.rows.is_some() { (inputs, outputs) } else { (outputs, inputs) };
        let in_place = self.rows.and_then(|rows| outputs.get(rows.leader));
        let strides: SmallVec<[&[isize]; 4]> =
            in_place.into_iter().chain(first).chain(second).map(IterOperand::strides).collect();
        memory_order(shape, &strides)
    }

    /// The order within a row of several dimensions, which is that of its sum. The other rows must have no say in it.
    fn order_in_row(&self, iter: &TensorIterator<'_>) -> Option<Shape> {
        let row = |dim: usize| if self.is_reduced(dim) { self.shape[dim] } else { 1 };
        let has_several = self.rows.is_some_and(|rows| rows.dims.count_ones() > 1);
        has_several.then(|| self.order(iter, &(0..self.shape.len()).map(row).collect::<Shape>()))
    }

    /// Puts the dimensions in order, drops those of length 1, turns backward ones around, and joins neighbours.
    /// A row is never turned around, since that would change the order of its sum.
    fn coalesce(&self, iter: &mut TensorIterator<'_>, [in_row, order]: [&[usize]; 2]) {
        let mut logical: SmallVec<[Strides; 4]> =
            iter.operands.iter_mut().map(|o| std::mem::take(&mut o.strides)).collect();
        let (leader, is_empty) = (self.leader(), self.shape.contains(&0));
        for reduced in [true, false].into_iter().skip(usize::from(self.rows.is_none())) {
            let start = iter.shape.len();
            let walked =
                |&&dim: &&usize| self.is_reduced(dim) == reduced && self.squashed != Some(dim) && self.shape[dim] != 1;
            for &dim in if reduced { in_row } else { order }.iter().filter(walked) {
                let len = self.shape[dim];
                if !is_empty && !reduced && logical.get(leader).is_some_and(|strides| strides[dim] < 0) {
                    for (operand, strides) in iter.operands.iter_mut().zip(&mut logical) {
                        operand.advance((len as isize - 1) * strides[dim]);
                        strides[dim] = -strides[dim];
                    }
                }
                let continues = |last: usize| {
                    let step = |operand: &IterOperand| operand.strides[last].checked_mul(iter.shape[last] as isize);
                    iter.operands.iter().zip(&logical).all(|(operand, strides)| step(operand) == Some(strides[dim]))
                };
                match iter.shape.len().checked_sub(1).filter(|&last| last >= start && continues(last)) {
                    Some(last) => iter.shape[last] *= len,
                    None => iter.push_dim(len, logical.iter().map(|strides| strides[dim])),
                }
            }
            if iter.shape.len() == start {
                iter.push_dim(1, std::iter::repeat(0));
            }
            if reduced {
                iter.reduced = iter.shape.len();
            }
        }
    }
}

impl TensorIterator<'_> {
    fn push_dim(&mut self, len: usize, strides: impl Iterator<Item = isize>) {
        self.shape.push(len);
        for (operand, stride) in self.operands.iter_mut().zip(strides) {
            operand.strides.push(stride);
        }
    }
}
