//! The phases that turn operands into a plan: broadcast, check, order, allocate, coalesce.

use std::marker::PhantomData;

use smallvec::{SmallVec, smallvec};

use super::{IterOperand, TensorIterator, memory_order};
use crate::error::{Result, ensure};
use crate::layout::{Layout, MAX_RANK, Shape, Strides, broadcast, checked_numel, copied};
use crate::tensor::Raw;
use crate::{DType, Device, Tensor};

/// An operand before planning.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Spec<'a> {
    Tensor(&'a Raw),
    /// An output to allocate.
    New(DType),
    /// Each element's row-major index, among the reduced dimensions if there are any. It is planned as
    /// bytes from address 0, so that an element's address is its index.
    Position,
}

impl<'a> Spec<'a> {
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
pub(crate) fn same(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

/// What to plan. The inputs broadcast to `shape`, the squashed dimension aside.
pub(crate) struct Request<'r, 'a> {
    pub specs: &'r [Spec<'a>],
    pub outputs: usize,
    pub shape: &'r [usize],
    pub squashed: Option<usize>,
    /// A bit for each reduced dimension, if this is a reduction. Outputs have length 1 in them.
    pub reduced: Option<u32>,
}

impl Request<'_, '_> {
    /// Plans the iteration, and passes the outputs that it allocates to `created`.
    ///
    /// # Safety
    /// Those tensors are uninitialised, as from [`Tensor::uninit`], and must outlive the plan's use. The
    /// other operands' memory must stay borrowed for `'m`.
    #[inline]
    pub unsafe fn plan<'m>(&self, created: impl FnMut(Tensor)) -> Result<TensorIterator<'m>> {
        let mut iter = TensorIterator::unplanned();
        // SAFETY: passed on to the caller.
        unsafe { self.plan_into(&mut iter, created) }.map(|()| iter)
    }

    /// [`plan`](Self::plan) in place, since moving a plan costs a small call as much as making it.
    ///
    /// # Safety
    /// As for `plan`.
    #[inline(always)]
    pub unsafe fn plan_into(&self, iter: &mut TensorIterator<'_>, mut created: impl FnMut(Tensor)) -> Result<()> {
        (iter.device, iter.outputs) = (self.common_device()?, self.outputs);
        if self.is_flat() { self.plan_flat(iter, &mut created) } else { self.plan_strided(iter, &mut created) }
    }

    #[inline(always)]
    fn common_device(&self) -> Result<Device> {
        let mut devices = self.specs.iter().filter_map(Spec::tensor).map(|tensor| &tensor.device);
        let Some(first) = devices.next() else { return Ok(Device::cpu()) };
        for other in devices {
            ensure!(other == first, DeviceMismatch, "operands are on {first} and {other}; move one with `to`");
        }
        Ok(first.clone())
    }

    /// Whether everything is contiguous with one shape, as most calls are. The other phases would find the
    /// same plan, several times slower.
    #[inline(always)]
    fn is_flat(&self) -> bool {
        let flat = |(index, spec): (usize, &Spec<'_>)| match spec {
            Spec::Tensor(_) if index < self.outputs && self.reduced.is_some() => false,
            Spec::Tensor(raw) if same(raw.shape(), self.shape) => raw.layout.is_contiguous(),
            Spec::Tensor(raw) => raw.shape().is_empty() && index >= self.outputs,
            _ => true,
        };
        let all_or_none = self.reduced.is_none_or(|dims| dims.count_ones() as usize == self.shape.len());
        self.squashed.is_none() && all_or_none && self.specs.iter().enumerate().all(flat)
    }

    #[inline(always)]
    fn plan_flat(&self, iter: &mut TensorIterator<'_>, created: &mut impl FnMut(Tensor)) -> Result<()> {
        let numel = self.shape.iter().product();
        iter.reduced = usize::from(self.reduced.is_some());
        iter.shape = Shape::from_buf_and_len([numel, 1, 0, 0], 1 + iter.reduced);
        for spec in self.specs {
            let (data, dtype, stride) = match *spec {
                Spec::Tensor(raw) => (raw.data(), raw.dtype, isize::from(raw.shape().len() == self.shape.len())),
                Spec::Position => (std::ptr::null_mut(), DType::U8, 1),
                Spec::New(dtype) if self.reduced.is_some() => {
                    let layout = Layout::dense(&[1; MAX_RANK][..self.shape.len()], 0..self.shape.len());
                    (allocate(layout, 1, dtype, &iter.device, created)?, dtype, 0)
                }
                Spec::New(dtype) => {
                    let layout = Layout::dense(self.shape, (0..self.shape.len()).rev());
                    (allocate(layout, numel, dtype, &iter.device, created)?, dtype, 1)
                }
            };
            let strides = Strides::from_buf_and_len([stride, 0, 0, 0], 1 + iter.reduced);
            iter.operands.push(IterOperand { data, dtype, strides, squashed: (1, 0) });
        }
        Ok(())
    }

    #[inline(never)]
    fn plan_strided(&self, iter: &mut TensorIterator<'_>, created: &mut impl FnMut(Tensor)) -> Result<()> {
        let output_shape = self.check_outputs()?;
        iter.operands.extend(self.specs.iter().map(|spec| self.align(spec)));
        let order = self.order(iter);
        for (operand, spec) in iter.operands.iter_mut().zip(self.specs) {
            if let Spec::New(dtype) = *spec {
                let layout = match self.reduced {
                    Some(_) => Layout::contiguous(&output_shape)?,
                    None => Layout::dense(&output_shape, order.iter().copied()),
                };
                *operand = self.strided(&layout, std::ptr::null_mut(), dtype);
                operand.data = allocate(layout, output_shape.iter().product(), dtype, &iter.device, created)?;
            }
        }
        self.coalesce(iter, &order);
        Ok(())
    }

    fn is_reduced(&self, dim: usize) -> bool {
        self.reduced.is_some_and(|dims| dims >> dim & 1 == 1)
    }

    fn check_outputs(&self) -> Result<Shape> {
        let want: Shape =
            (0..self.shape.len()).map(|dim| if self.is_reduced(dim) { 1 } else { self.shape[dim] }).collect();
        for have in self.specs[..self.outputs].iter().filter_map(Spec::tensor).map(Raw::shape) {
            ensure!(*have == *want, Shape, "the destination has shape {have:?}, but the result has shape {want:?}");
        }
        Ok(want)
    }

    /// The operand with a stride for every dimension of the shape. A new output has no say yet.
    fn align(&self, spec: &Spec<'_>) -> IterOperand {
        let (rank, null) = (self.shape.len(), std::ptr::null_mut());
        let strides = match *spec {
            Spec::Tensor(raw) => return self.strided(&raw.layout, raw.data(), raw.dtype),
            Spec::New(_) => smallvec![0; rank],
            Spec::Position => {
                let counted = (0..rank).rev().filter(|&dim| self.reduced.is_none() || self.is_reduced(dim));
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

    /// Elementwise work follows its outputs first, and a reduction its inputs.
    fn order(&self, iter: &TensorIterator<'_>) -> Shape {
        let (outputs, inputs) = iter.operands.split_at(self.outputs);
        let (first, second) = if self.reduced.is_some() { (inputs, outputs) } else { (outputs, inputs) };
        let strides: SmallVec<[&[isize]; 4]> = first.iter().chain(second).map(IterOperand::strides).collect();
        memory_order(self.shape, &strides)
    }

    /// Puts the dimensions in order, drops those of length 1, turns backward ones around, and joins neighbours.
    fn coalesce(&self, iter: &mut TensorIterator<'_>, order: &[usize]) {
        let mut logical: SmallVec<[Strides; 4]> =
            iter.operands.iter_mut().map(|o| std::mem::take(&mut o.strides)).collect();
        let leader = if self.reduced.is_some() { self.outputs.min(logical.len() - 1) } else { 0 };
        let is_empty = self.shape.contains(&0);
        for reduced in [true, false].into_iter().skip(usize::from(self.reduced.is_none())) {
            let start = iter.shape.len();
            let walked =
                |&&dim: &&usize| self.is_reduced(dim) == reduced && self.squashed != Some(dim) && self.shape[dim] != 1;
            for &dim in order.iter().filter(walked) {
                let len = self.shape[dim];
                if !is_empty && logical.get(leader).is_some_and(|strides| strides[dim] < 0) {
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
    /// What [`Request::plan_into`] starts from.
    #[inline(always)]
    pub(crate) fn unplanned() -> Self {
        let (device, created) = (Device::cpu(), Vec::new());
        Self {
            device,
            shape: Shape::new(),
            operands: SmallVec::new(),
            outputs: 0,
            reduced: 0,
            created,
            borrows: PhantomData,
        }
    }

    fn push_dim(&mut self, len: usize, strides: impl Iterator<Item = isize>) {
        self.shape.push(len);
        for (operand, stride) in self.operands.iter_mut().zip(strides) {
            operand.strides.push(stride);
        }
    }
}

#[inline(always)]
fn allocate(
    layout: Layout,
    numel: usize,
    dtype: DType,
    device: &Device,
    created: &mut impl FnMut(Tensor),
) -> Result<*mut u8> {
    // SAFETY: the contract of `plan`, the only way here.
    let tensor = unsafe { Tensor::uninit(layout, numel, dtype, device)? };
    let data = tensor.raw.data();
    created(tensor);
    Ok(data)
}
