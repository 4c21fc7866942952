//! Reductions: from operands to the calls that a backend runs.

pub(crate) mod dims;

use std::cell::Cell;
use std::thread::LocalKey;

use smallvec::SmallVec;

use self::dims::Dims;
use crate::call::reuse::{self, Recipes};
use crate::call::{self, Op, OpCall, Results};
use crate::dispatch::DispatchStub;
use crate::error::{Result, ensure, error, named};
use crate::formula::io::Formula;
use crate::formula::signature::{Mode, Role, Signature};
use crate::formula::tracing::{Trace, trace};
use crate::iter::build::{Request, Unplanned, broadcast_shape};
use crate::layout::{Layout, Shape};
use crate::operand::{Input, Operand, Target};
use crate::tensor::Raw;
use crate::trace::{Program, Summaries, Summary};
use crate::{DType, Scalar, Tensor};

/// A kernel for reductions. It gets independent calls on one device, each with at least one result. Unless
/// it fails, it must write every result, combining in an order that depends on shape, strides and dtypes alone.
pub type ReductionKernel = fn(&'static ReductionOp, &[ReductionCall<'_>]) -> Result<()>;

/// The stub whose kernel serves every reduction that has none of its own.
pub static REDUCTION: DispatchStub<ReductionKernel> = DispatchStub::new("reduction");

/// The longest run that [`Stage::Fold`] takes.
pub const MAX_RUN: usize = 16;

/// A step of a reduction.
///
/// Its program's inputs are those of the call, then two states. A state is a list of integers of the
/// program's width. Only `Fold` reads inputs that are not scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Gives the state of a run of this many elements, from 1 to [`MAX_RUN`].
    Fold(usize),
    /// Gives the state of two states' elements together.
    Combine,
    /// Gives the state of no elements. It is needed only by a call that reduces none.
    Empty,
    /// Gives the results from the first state.
    Finish,
}

/// The formula of each stage.
#[allow(missing_docs)]
pub trait Stages: 'static {
    type Fold: Formula;
    type Combine: Formula;
    type Empty: Formula;
    type Finish: Formula;
}

/// An op that `#[reduction]` defined.
#[derive(Debug)]
pub struct ReductionOp {
    pub(crate) signature: Signature,
    traces: [Trace; 4],
    has_empty: bool,
    summaries: Summaries,
    stub: DispatchStub<ReductionKernel>,
}

/// One validated use of a reduction.
pub type ReductionCall<'a> = OpCall<'a, ReductionOp>;

impl ReductionCall<'_> {
    /// The lengths of the reduced dimensions and of the kept ones.
    #[inline]
    pub fn shapes(&self) -> (&[usize], &[usize]) {
        self.iter().shape().split_at(self.iter().reduced_dims())
    }

    /// The number of elements in each result, and the number of results.
    #[inline]
    pub fn counts(&self) -> (usize, usize) {
        let (reduced, kept) = self.shapes();
        (reduced.iter().product(), kept.iter().product())
    }
}

impl ReductionOp {
    #[doc(hidden)]
    pub const fn new<S: Stages>(signature: Signature, has_empty: bool) -> Self {
        Self {
            stub: DispatchStub::with_fallback(signature.name, &REDUCTION),
            signature,
            traces: [trace::<S::Fold>, trace::<S::Combine>, trace::<S::Empty>, trace::<S::Finish>],
            has_empty,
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
        let (index, run_len) = match stage {
            Stage::Fold(len) => (0, len.clamp(1, MAX_RUN)),
            Stage::Combine => (1, 1),
            Stage::Empty => (2, 1),
            Stage::Finish => (3, 1),
        };
        self.traces[index](call.compute(), 0, run_len, true).program
    }

    /// The number of integers in a call's state.
    pub fn state_len(&self, call: &ReductionCall<'_>) -> usize {
        call.summary().state_len
    }

    /// About how many primitives the fold runs for [`MAX_RUN`] elements of a call.
    pub fn cost(&self, call: &ReductionCall<'_>) -> usize {
        call.summary().cost
    }

    /// The cost of the longest fold, and the other facts of all stages together.
    fn summarise(&self, compute: DType) -> Summary {
        let stages = self.traces.map(|trace| trace(compute, 0, MAX_RUN, false));
        let summaries = stages.each_ref().map(|stage| stage.summary);
        Summary {
            cost: summaries[0].cost,
            steps: summaries.iter().map(|summary| summary.steps).sum(),
            can_fail: summaries.iter().any(|summary| summary.can_fail),
            state_len: stages[1].program.outputs[0].len(),
            leaks: summaries.iter().any(|summary| summary.leaks),
        }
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
        let (signature, operands) = (&self.signature, &mut SmallVec::<[_; 6]>::from_slice(operands)[..]);
        ensure!(
            !operands.iter().any(|operand| matches!(operand.0, Input::Dest)),
            Argument,
            "a reduction cannot read `Dest`"
        );
        signature.check_presence(operands)?;
        let inputs = operands.iter().filter_map(|operand| operand.tensor());
        let shape =
            broadcast_shape(inputs)?.ok_or_else(|| error!(Argument, "at least one operand must be a tensor"))?;
        let mask = dims.mask(shape.len())?;
        let is_reduced = |dim: &usize| mask >> dim & 1 == 1;
        let count: usize = (0..shape.len()).filter(is_reduced).map(|dim| shape[dim]).product();
        ensure!(count > 0 || self.has_empty, Shape, "there is no result for zero elements, as in shape {shape:?}");

        let mut types = signature.types(operands, &[])?;
        for (param, operand) in signature.params.iter().zip(operands.iter_mut()) {
            if param.mode == Mode::Count {
                *operand = Operand(Input::Scalar(Scalar::from(count)));
            }
            if matches!(param.mode, Mode::Count | Mode::Position)
                && param.role == Role::Int
                && count > i32::MAX as usize
            {
                types.compute = types.compute.widest();
            }
        }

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
        let summary = self.summaries.get((types.compute, 0), || self.summarise(types.compute))?;
        let (slots, mut operands, outputs) = signature.bind(types, operands, targets)?;
        operands.iter_mut().zip(&kept).for_each(|(operand, raw)| *operand = Unplanned::Tensor(raw));
        let request = Request { operands: &operands, outputs, shape: &shape, squashed: None, reduced: Some(mask) };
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
