//! Reductions: from operands to the calls that a backend runs.

use std::cell::Cell;
use std::thread::LocalKey;

use super::Checked;
use super::dims::Dims;
use super::steps::{Stage, Stages, Steps};
use crate::call::reuse::{self, Recipes};
use crate::call::{self, Op, OpCall, Results};
use crate::dispatch::DispatchStub;
use crate::error::{Result, ensure, named};
use crate::formula::signature::Signature;
use crate::iter::build::{Request, Rows, Unplanned};
use crate::layout::{Layout, Shape};
use crate::operand::{Input, Operand, Target};
use crate::tensor::Raw;
use crate::trace::{Program, Summaries, Summary};
use crate::{DType, Tensor};

/// A kernel for reductions. It gets independent calls on one device, each with at least one result. Unless
/// it fails, it must write every result, combining in an order that depends on shape, strides and dtypes alone.
/// One that follows the common [`order`](super::order) gives the bits of polyop's own backends.
pub type ReductionKernel = fn(&'static ReductionOp, &[ReductionCall<'_>]) -> Result<()>;

/// The stub whose kernel serves every reduction that has none of its own.
pub static REDUCTION: DispatchStub<ReductionKernel> = DispatchStub::new("reduction");

/// An op that `#[reduction]` defined.
#[derive(Debug)]
pub struct ReductionOp {
    pub(crate) signature: Signature,
    pub(crate) steps: Steps,
    summaries: Summaries,
    stub: DispatchStub<ReductionKernel>,
}

/// One validated use of a reduction.
pub type ReductionCall<'a> = OpCall<'a, ReductionOp>;

impl ReductionOp {
    #[doc(hidden)]
    pub const fn new<S: Stages>(signature: Signature, has_empty: bool) -> Self {
        Self {
            stub: DispatchStub::with_fallback(signature.name, &REDUCTION),
            signature,
            steps: Steps::new::<S>(has_empty),
            summaries: Summaries::new(),
        }
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.signature.name
    }

    /// Its stub, where a hand-written kernel can be registered.
    pub const fn stub(&self) -> &DispatchStub<ReductionKernel> {
        &self.stub
    }

    /// Records a stage for a call. The program depends only on the stage and the compute dtype.
    pub fn trace(&self, call: &ReductionCall<'_>, stage: Stage) -> Program {
        self.steps.trace(call.compute(), stage)
    }

    /// The number of integers in a call's state.
    pub fn state_len(&self, call: &ReductionCall<'_>) -> usize {
        call.summary().state_len
    }

    /// About how many primitives the fold runs for [`MAX_RUN`](super::order::MAX_RUN) elements of a call.
    pub fn cost(&self, call: &ReductionCall<'_>) -> usize {
        call.summary().cost
    }

    /// The cost of the longest fold, and the other facts of all stages together.
    pub(super) fn summary(&self, compute: DType) -> Result<&Summary> {
        self.summaries.get((compute, 0), || self.steps.summarise(compute, [1, 0, 0, 0]))
    }

    /// Runs the op with an operand for each parameter, into `targets` or else into new tensors.
    #[doc(hidden)]
    pub fn apply<'a>(
        &'static self,
        operands: &[Operand<'a>],
        dims: &Dims,
        targets: &[Target<'a>],
        results: Results<'_>,
    ) -> Result<()> {
        named(self.name(), || {
            if *dims == Dims::from(..) {
                return reuse::apply(self, operands, targets, results);
            }
            // SAFETY: the kernel writes the new tensors, and the caller drops them if it fails.
            call::run(&unsafe { self.plan_over(dims, operands, targets, &mut call::fill(results))? })
        })
    }

    /// # Safety
    /// As for [`Request::plan`].
    unsafe fn plan_over<'m>(
        &'static self,
        dims: &Dims,
        operands: &[Operand<'_>],
        targets: &[Target<'_>],
        created: &mut dyn FnMut(Tensor),
    ) -> Result<ReductionCall<'m>> {
        ensure!(
            !operands.iter().any(|operand| matches!(operand.0, Input::Dest)),
            Argument,
            "a reduction cannot read `Dest`"
        );
        let Checked { operands, shape, mask, count, types } = Checked::new(&self.signature, operands, dims, &[])?;
        ensure!(
            count > 0 || self.steps.has_empty,
            Shape,
            "there is no result for zero elements, as in shape {shape:?}"
        );
        let is_reduced = |dim: &usize| mask >> dim & 1 == 1;

        // The iterator wants outputs with the reduced dimensions kept.
        let shown: Shape = (0..shape.len())
            .filter(|dim| dims.keep || !is_reduced(dim))
            .map(|dim| if is_reduced(&dim) { 1 } else { shape[dim] })
            .collect();
        let restore = |target: &Target<'_>| {
            let raw = target.raw();
            ensure!(
                *raw.shape() == *shown,
                Shape,
                "the destination has shape {:?}, but the result has shape {shown:?}",
                raw.shape()
            );
            let mut dropped = (0..shape.len()).filter(|dim| !dims.keep && is_reduced(dim));
            Ok(raw.with_layout(dropped.try_fold(raw.layout.clone(), |layout, dim| layout.unsqueeze(dim as isize))?))
        };
        let kept =
            if targets.is_empty() { Vec::new() } else { targets.iter().map(restore).collect::<Result<Vec<Raw>>>()? };
        let summary = self.summary(types.compute)?;
        let (slots, mut operands, outputs) = self.signature.bind(types, &operands, targets)?;
        operands.iter_mut().zip(&kept).for_each(|(operand, raw)| *operand = Unplanned::Tensor(raw));
        let rows = Some(Rows::reduced(mask, outputs));
        let request = Request { rows, ..Request::new(&operands, outputs, &shape) };
        let mut reshaped = |mut tensor: Tensor| {
            tensor.raw.layout = Layout::dense(&shown, (0..shown.len()).rev());
            created(tensor);
        };
        // SAFETY: passed on to the caller. The plan points into the operands' and targets' memory, and not into `kept`.
        Ok(OpCall::new(self, unsafe { request.plan(&mut reshaped)? }, types, slots, summary))
    }
}

/// In lists and recipes, a reduction takes all of its operands' dimensions.
impl Op for ReductionOp {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn kernels(&self) -> &DispatchStub<ReductionKernel> {
        &self.stub
    }

    fn recipes() -> &'static LocalKey<Recipes<Self>> {
        thread_local!(static RECIPES: Recipes<ReductionOp> = const { [const { Cell::new(None) }; _] });
        &RECIPES
    }

    unsafe fn plan<'m>(
        &'static self,
        operands: &[Operand<'_>],
        targets: &[Target<'_>],
        created: &mut dyn FnMut(Tensor),
    ) -> Result<(ReductionCall<'m>, bool)> {
        // SAFETY: passed on to the caller.
        unsafe { self.plan_over(&Dims::from(..), operands, targets, created) }.map(|call| (call, true))
    }
}
