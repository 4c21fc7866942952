//! The ops that work along dimensions: reductions, row-wise ops and scans. A *row* is the elements that share their
//! index in all other dimensions. This module has the planning that the three kinds share.

pub(crate) mod dims;
pub mod order;
pub(crate) mod reduction;
pub(crate) mod rowwise;
pub(crate) mod scan;
pub(crate) mod steps;

use smallvec::SmallVec;

use self::dims::Dims;
use crate::call::OpCall;
use crate::error::{Result, error};
use crate::formula::signature::{Mode, Role, Signature, Types};
use crate::formula::slots::{Slots, Source};
use crate::iter::TensorIterator;
use crate::iter::build::{Request, Rows, broadcast_shape};
use crate::layout::Shape;
use crate::operand::{Input, Operand, Target};
use crate::{Scalar, Tensor};

impl<O> OpCall<'_, O> {
    /// In an op along dimensions, the lengths of those dimensions and of the kept ones.
    #[inline]
    pub fn shapes(&self) -> (&[usize], &[usize]) {
        self.iter().shape().split_at(self.iter().reduced_dims())
    }

    /// In an op along dimensions, the number of elements in a row, and the number of rows. A reduction has one result
    /// for each row.
    #[inline]
    pub fn counts(&self) -> (usize, usize) {
        let (reduced, kept) = self.shapes();
        (reduced.iter().product(), kept.iter().product())
    }
}

/// The operands of a call along dimensions, once they are checked.
struct Checked<'a> {
    /// With the count in place of each parameter that asks for it.
    operands: SmallVec<[Operand<'a>; 6]>,
    shape: Shape,
    /// A bit for each dimension of a row.
    mask: u32,
    /// The elements in a row.
    count: usize,
    types: Types,
}

impl<'a> Checked<'a> {
    fn new(signature: &Signature, operands: &[Operand<'a>], dims: &Dims, targets: &[Target<'a>]) -> Result<Self> {
        let mut operands = SmallVec::from_slice(operands);
        signature.read_destinations(&mut operands, targets)?;
        signature.check_presence(&operands)?;
        let inputs = operands.iter().filter_map(|operand: &Operand<'a>| operand.tensor());
        let shape =
            broadcast_shape(inputs)?.ok_or_else(|| error!(Argument, "at least one operand must be a tensor"))?;
        let mask = dims.mask(shape.len())?;
        let count: usize = (0..shape.len()).filter(|dim| mask >> dim & 1 == 1).map(|dim| shape[dim]).product();

        let mut types = signature.types(&operands, &[])?;
        for (param, operand) in signature.params.iter().zip(&mut operands) {
            if param.mode == Mode::Count {
                *operand = Operand(Input::Scalar(Scalar::from(count)));
            }
            let counts = matches!(param.mode, Mode::Count | Mode::Position) && param.role == Role::Int;
            if counts && count > i32::MAX as usize {
                types.compute = types.compute.widest();
            }
        }
        Ok(Self { operands, shape, mask, count, types })
    }

    /// Plans a call that gives each element a result.
    ///
    /// # Safety
    /// As for [`Request::plan`].
    unsafe fn plan_for_each_element<'m>(
        &self,
        signature: &Signature,
        targets: &[Target<'a>],
        created: &mut dyn FnMut(Tensor),
    ) -> Result<(TensorIterator<'m>, Slots)> {
        let (slots, operands, outputs) = signature.bind(self.types, &self.operands, targets)?;
        let first_input = slots.iter().find_map(|slot| match slot.source {
            Source::Operand(index) => Some(index.into()),
            _ => None,
        });
        let rows = Rows { dims: self.mask, is_reduced: false, leader: first_input.unwrap_or(0) };
        let request = Request { rows: Some(rows), ..Request::new(&operands, outputs, &self.shape) };
        // SAFETY: passed on to the caller.
        Ok((unsafe { request.plan(created)? }, slots))
    }
}
