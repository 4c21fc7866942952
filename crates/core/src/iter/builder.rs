//! The public builder with which a hand-written op gets a [`TensorIterator`].

use super::TensorIterator;
use super::build::{Request, Rows, Unplanned};
use crate::dtype::promotion::Promotion;
use crate::error::{Error, Result, ensure, error, named};
use crate::layout::{Shape, broadcast, checked_numel, wrap_dim};
use crate::operand::{Destination, Target};
use crate::tensor::{Data, Raw, TensorBase};
use crate::{DType, Dims};

/// Collects the operands of a [`TensorIterator`]. Operands keep their dtypes.
#[derive(Debug)]
#[must_use]
pub struct IterBuilder<'a> {
    name: &'static str,
    outputs: Vec<Unplanned<'a>>,
    inputs: Vec<&'a Raw>,
    static_shape: Option<Shape>,
    squashed: Option<isize>,
    reduced: Option<Dims>,
    zeroed: bool,
    error: Option<Error>,
}

impl<'a> IterBuilder<'a> {
    pub(super) fn new(name: &'static str) -> Self {
        let (outputs, inputs) = (Vec::new(), Vec::new());
        Self { name, outputs, inputs, static_shape: None, squashed: None, reduced: None, zeroed: true, error: None }
    }

    /// Adds an input.
    pub fn input(self, tensor: &'a TensorBase<impl Data>) -> Self {
        self.raw_input(&tensor.raw)
    }

    pub(crate) fn raw_input(mut self, raw: &'a Raw) -> Self {
        self.inputs.push(raw);
        self
    }

    /// Adds an output, which must have the result's shape. A kernel may also read it.
    pub fn output(self, destination: &'a mut impl Destination) -> Self {
        match destination.target() {
            Ok(target) => self.target(target),
            Err(error) => Self { error: Some(error), ..self },
        }
    }

    pub(crate) fn target(mut self, target: Target<'a>) -> Self {
        self.outputs.push(Unplanned::Tensor(target.raw()));
        self
    }

    /// Adds an output of zeros in the inputs' memory order, which [`TensorIterator::into_outputs`] gives.
    pub fn new_output(mut self, dtype: DType) -> Self {
        self.outputs.push(Unplanned::New(dtype));
        self
    }

    /// Saves the pass that zeroes new outputs.
    ///
    /// # Safety
    /// Every element of them must be written before anything reads it.
    pub unsafe fn uninitialized(self) -> Self {
        Self { zeroed: false, ..self }
    }

    /// Declares the shape, in place of the one that the inputs broadcast to. They must broadcast to this.
    pub fn static_shape(self, shape: &[usize]) -> Self {
        Self { static_shape: Some(shape.into()), ..self }
    }

    /// Keeps a dimension out of the plan's shape, so that the kernel can loop over it itself. The plan then visits only the
    /// elements at index 0 of this *squashed* dimension.
    ///
    /// Inputs do not broadcast in it, and may differ in its length. Outputs get the length of the static shape, or else of
    /// the first input.
    pub fn squash(self, dim: isize) -> Self {
        Self { squashed: Some(dim), ..self }
    }

    /// Makes it a reduction over `dims`, in which outputs have length 1.
    pub fn reduce(self, dims: impl Into<Dims>) -> Self {
        Self { reduced: Some(dims.into()), ..self }
    }

    /// The dtype that the inputs so far promote to.
    pub fn common_dtype(&self) -> Result<DType> {
        named(self.name, || {
            let mut promotion = Promotion::default();
            self.inputs.iter().try_for_each(|input| promotion.tensor(input.dtype, input.shape().len()))?;
            promotion.result().ok_or_else(|| error!(Argument, "there are no inputs"))
        })
    }

    fn shape(&self) -> Result<(Shape, Option<usize>)> {
        let first_output = self.outputs.iter().find_map(Unplanned::tensor).filter(|_| self.inputs.is_empty());
        let declared = self.static_shape.as_deref().or(first_output.map(Raw::shape));
        let rank = self.inputs.iter().map(|input| input.shape().len()).chain(declared.map(<[_]>::len)).max();
        let rank = rank.ok_or_else(|| error!(Argument, "there is no operand or static shape to take a shape from"))?;
        ensure!(self.squashed.is_none() || rank > 0, Dim, "0-dim operands have no dimension to squash");
        let squashed = self.squashed.map(|dim| wrap_dim(dim, rank)).transpose()?;
        let mut shape = Shape::from_slice(declared.or(self.inputs.first().map(|input| input.shape())).unwrap_or(&[]));
        for input in &self.inputs {
            let mut lengths = Shape::from_slice(input.shape());
            if let Some(own) = squashed.and_then(|dim| (dim + lengths.len()).checked_sub(rank)) {
                lengths[own] = 1;
            }
            broadcast(&mut shape, &lengths)?;
            if let Some(declared) = declared {
                ensure!(*shape == *declared, Shape, "shape {:?} does not broadcast to {declared:?}", input.shape());
            }
        }
        checked_numel(&shape)?;
        Ok((shape, squashed))
    }

    /// Broadcasts, checks devices and shapes, orders and joins dimensions, and allocates new outputs.
    pub fn build(mut self) -> Result<TensorIterator<'a>> {
        named(self.name, || {
            self.error.take().map_or(Ok(()), Err)?;
            let (shape, squashed) = self.shape()?;
            let reduced = self.reduced.as_ref().map(|dims| dims.mask(shape.len())).transpose()?;
            let operands: Vec<_> =
                self.outputs.iter().copied().chain(self.inputs.iter().map(|raw| Unplanned::Tensor(raw))).collect();
            ensure!(!operands.is_empty(), Argument, "there are no operands");
            let rows = reduced.map(|dims| Rows::reduced(dims, self.outputs.len()));
            let request = Request { squashed, rows, ..Request::new(&operands, self.outputs.len(), &shape) };
            let mut created = Vec::new();
            // SAFETY: the plan keeps the new outputs, which are zeroed unless the caller vouched for them.
            let iter = unsafe { request.plan(&mut |tensor| created.push(tensor))? };
            if self.zeroed {
                created.iter_mut().try_for_each(|tensor| tensor.fill_(0))?;
            }
            Ok(TensorIterator { created, ..iter })
        })
    }
}
