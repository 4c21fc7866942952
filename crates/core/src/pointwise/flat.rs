//! Calls that differ only in length and addresses. One that is like an earlier call takes that one's validation and
//! plan, which cost more than a small call's work.

use super::PointwiseCall;
use crate::error::Result;
use crate::formula::signature::{Mode, Signature};
use crate::formula::slots::Source;
use crate::iter::TensorIterator;
use crate::layout::Layout;
use crate::tensor::Raw;
use crate::{DType, Device, Tensor};

/// The most tensors in a [`Flat`]: four bits each make a word.
const MAX_TENSORS: usize = 16;
/// A backend's widest access. Alignment picks its kernel, so calls that share one must all have it.
const ALIGNMENT: usize = 16;

/// Aligned, contiguous tensors of one shape on one device: a call's destinations, then some of its inputs.
pub(super) struct Flat<'a> {
    shape: &'a [usize],
    device: Option<&'a Device>,
    pub len: usize,
    dtypes: u64,
    addresses: [*mut u8; MAX_TENSORS],
    count: usize,
}

impl<'a> Flat<'a> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { shape: &[], device: None, len: 0, dtypes: 0, addresses: [std::ptr::null_mut(); _], count: 0 }
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        (self.dtypes, self.count) = (0, 0);
    }

    /// Adds a tensor, and says whether it belongs.
    #[inline(always)]
    pub fn push(&mut self, raw: &'a Raw) -> bool {
        if self.count == 0 {
            (self.shape, self.device) = (raw.shape(), Some(&raw.device));
        }
        let (Some(address), Some(len)) = (self.addresses.get_mut(self.count), raw.layout.row_major_len(self.shape))
        else {
            return false;
        };
        (*address, self.len, self.dtypes) = (raw.data(), len, self.dtypes << 4 | (raw.dtype as u64 + 1));
        self.count += 1;
        // A 0-dim tensor promotes by other rules.
        let is_ordinary = !self.shape.is_empty() && (1..=i32::MAX as usize).contains(&len);
        is_ordinary && address.addr().is_multiple_of(ALIGNMENT) && self.device == Some(&raw.device)
    }

    /// The device, if it has a tensor.
    #[inline(always)]
    pub fn device(&self) -> Option<&'a Device> {
        self.device
    }

    /// A result of its shape.
    ///
    /// # Safety
    /// As for [`Tensor::uninit`].
    #[inline(always)]
    pub unsafe fn new_result(&self, dtype: DType) -> Result<Tensor> {
        let (shape, device) = (self.shape, self.device.expect("a flat call has a tensor"));
        // SAFETY: passed on to the caller.
        unsafe { Tensor::uninit(Layout::dense(shape, (0..shape.len()).rev()), self.len, dtype, device) }
    }
}

/// How a call's plan holds the tensors of a [`Flat`].
pub(super) struct Pattern {
    dtypes: u64,
    /// The iterator's operand for each tensor.
    operands: [u8; MAX_TENSORS],
    /// Whether one operand stands for two of them.
    repeats: bool,
}

impl Pattern {
    /// For a call whose flat tensors are `targets` destinations, then the inputs of these parameters. An op that
    /// reads positions has none.
    pub fn of(
        signature: &Signature,
        call: &PointwiseCall<'_>,
        flat: &Flat<'_>,
        targets: usize,
        params: impl Iterator<Item = usize>,
    ) -> Option<Self> {
        let inputs = params.map(|param| match call.inputs()[param].source {
            Source::Operand(operand) => operand,
            _ => u8::MAX,
        });
        let (mut operands, mut repeats) = ([0; MAX_TENSORS], false);
        for (index, operand) in (0..targets as u8).chain(inputs).enumerate() {
            repeats |= operands[..index].contains(&operand);
            operands[index] = operand;
        }
        let has_position = signature.params.iter().any(|param| param.mode == Mode::Position);
        (!has_position).then_some(Self { dtypes: flat.dtypes, operands, repeats })
    }

    /// Whether the call that was planned as `iter` is one for these tensors too.
    #[inline(always)]
    pub fn suits(&self, flat: &Flat<'_>, iter: &TensorIterator<'_>) -> bool {
        let agrees = |(operand, data)| self.places(flat).all(|(other, own)| other != operand || own == data);
        self.dtypes == flat.dtypes
            && flat.device == Some(iter.device())
            && (!self.repeats || self.places(flat).all(agrees))
    }

    /// Each tensor's operand and address.
    #[inline(always)]
    pub fn places<'s>(&'s self, flat: &'s Flat<'_>) -> impl Iterator<Item = (usize, *mut u8)> + 's {
        (0..flat.count.min(MAX_TENSORS)).map(|index| (self.operands[index].into(), flat.addresses[index]))
    }
}
