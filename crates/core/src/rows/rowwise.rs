//! Row-wise ops: a reduction gives each row some values, and an elementwise op then takes those with each element.

use smallvec::SmallVec;

use super::Checked;
use super::dims::Dims;
use super::order::MAX_RUN;
use super::reduction::ReductionOp;
use super::steps::{Stage, Stages};
use crate::Tensor;
use crate::call::{self, OpCall, Results};
use crate::device::Backend;
use crate::dispatch::DispatchStub;
use crate::error::{Result, named};
use crate::formula::io::Formula;
use crate::formula::signature::Signature;
use crate::formula::slots::{Slot, Slots, Source, absent};
use crate::formula::tracing::trace;
use crate::iter::IterOperand;
use crate::layout::Layout;
use crate::operand::{Operand, Target};
use crate::pointwise::PointwiseOp;
use crate::trace::{Program, Summaries};

/// A kernel that reads each row from memory once. It gives `false`, and has written nothing, if the rows are too long
/// for that. Otherwise it must give the bits of the two passes.
pub type RowwiseKernel = fn(&'static RowwiseOp, &RowwiseCall<'_>) -> Result<bool>;

/// The stub whose kernel serves every row-wise op that has none of its own. A backend needs none.
pub static ROWWISE: DispatchStub<RowwiseKernel> = DispatchStub::new("rowwise");

/// One validated use of a row-wise op, which has elements.
pub type RowwiseCall<'a> = OpCall<'a, RowwiseOp>;

/// An op that `#[rowwise]` defined. It runs on any backend that has reductions and elementwise ops.
#[derive(Debug)]
pub struct RowwiseOp {
    pub(crate) signature: Signature,
    /// It has the same parameters, and its results are a row's values.
    reduction: ReductionOp,
    /// Its parameters are those and then the row's values.
    pointwise: PointwiseOp,
    /// A bit for each parameter that the reduction reads.
    reduced_params: u32,
    summaries: Summaries,
    stub: DispatchStub<RowwiseKernel>,
}

impl RowwiseOp {
    /// Its name.
    pub fn name(&self) -> &'static str {
        self.signature.name
    }

    pub(crate) fn runs_on(&'static self, backend: &Backend) -> bool {
        self.reduction.stub().supports(backend) && self.pointwise.stub().supports(backend)
    }
}

#[doc(hidden)]
impl RowwiseOp {
    pub const fn new<S: Stages + Formula>(signatures: [Signature; 3], reduced_params: u32) -> Self {
        let [signature, reduction, pointwise] = signatures;
        Self {
            stub: DispatchStub::with_fallback(signature.name, &ROWWISE),
            signature,
            reduction: ReductionOp::new::<S>(reduction, false),
            pointwise: PointwiseOp::new(pointwise, trace::<S>),
            reduced_params,
            summaries: Summaries::new(),
        }
    }

    pub const fn stub(&self) -> &DispatchStub<RowwiseKernel> {
        &self.stub
    }

    pub const fn reduction(&self) -> &ReductionOp {
        &self.reduction
    }

    pub const fn pointwise(&self) -> &PointwiseOp {
        &self.pointwise
    }

    /// A bit for each input that the reduction reads.
    pub fn reduced_inputs(&self) -> u32 {
        self.reduced_params
    }

    /// The slots of a row's values, without their sources.
    pub fn row_slots(&self, call: &RowwiseCall<'_>) -> impl Iterator<Item = Slot> + use<> {
        let types = call.types();
        let slot = move |&role| Slot { source: Source::Absent, dtype: types.lanes(role), via: None };
        self.reduction.signature.results(types).iter().map(slot)
    }

    /// Records a stage of the reduction, or else the formula for an element.
    pub fn trace(&self, call: &RowwiseCall<'_>, stage: Option<Stage>) -> Program {
        match stage {
            Some(stage) => self.reduction.steps.trace(call.compute(), stage),
            None => self.pointwise.trace_with(call.compute(), call.inputs()),
        }
    }

    /// Runs the op with an operand for each parameter, into `targets` or else into new tensors.
    pub fn apply<'a>(
        &'static self,
        operands: &[Operand<'a>],
        dims: &Dims,
        targets: &[Target<'a>],
        results: Results<'_>,
    ) -> Result<()> {
        named(self.name(), || {
            let checked = Checked::new(&self.signature, operands, dims, targets)?;
            // SAFETY: a kernel writes the new tensors, and the caller drops them if it fails.
            let (iter, slots) =
                unsafe { checked.plan_for_each_element(&self.signature, targets, &mut call::fill(results))? };
            let (compute, inputs) = (checked.types.compute, &slots[..operands.len()]);
            let (reduced, applied) = (self.reduction.summary(compute)?, self.pointwise.summary(compute, inputs)?);
            let summary = self.summaries.get((compute, absent(inputs)), || reduced.and(*applied, MAX_RUN))?;
            let call = OpCall::new(self, iter, checked.types, slots, summary);
            let in_one_pass = || self.stub.kernel(call.iter().device()).map_or(Ok(false), |kernel| kernel(self, &call));
            if call.iter().numel() == 0 || in_one_pass()? { Ok(()) } else { self.in_two_passes(&call) }
        })
    }

    fn in_two_passes(&'static self, call: &RowwiseCall<'_>) -> Result<()> {
        let (iter, rows) = (call.iter(), call.counts().1);
        // SAFETY: the reduction writes every element before the elementwise op reads it.
        let allocate =
            |slot: Slot| unsafe { Tensor::uninit(Layout::contiguous(&[rows])?, rows, slot.dtype, iter.device()) };
        let tensors = self.row_slots(call).map(allocate).collect::<Result<Vec<_>>>()?;
        let values: Vec<_> = tensors.iter().map(|tensor| iter.for_each_row_operand(&tensor.raw)).collect();
        self.reduce_rows(call, &values)?;

        let operands = iter.operands().iter().chain(&values).cloned().collect();
        let inputs = call.inputs().iter().copied().chain(slots_of(&values, iter.operands().len()));
        let slots = inputs.chain(call.outputs().iter().copied()).collect();
        let iter = iter.with_operands(operands, iter.output_count()).into_elementwise();
        call::run(&self.pointwise.call(iter, call.types(), slots)?)
    }

    /// The first pass. It keeps the call's dimensions, since their order is that of the sum.
    fn reduce_rows(&'static self, call: &RowwiseCall<'_>, values: &[IterOperand]) -> Result<()> {
        let mut operands: SmallVec<_> = values.iter().cloned().collect();
        let input = |(param, slot): (usize, &Slot)| {
            let mut moved = |index: u8| {
                operands.push(call.iter().operands()[usize::from(index)].clone());
                operands.len() as u8 - 1
            };
            let source = match slot.source {
                _ if self.reduced_params >> param & 1 == 0 => Source::Scalar([0; 16]),
                Source::Operand(index) => Source::Operand(moved(index)),
                Source::Position(index) => Source::Position(moved(index)),
                scalar => scalar,
            };
            Slot { source, ..*slot }
        };
        let slots: Slots = call.inputs().iter().enumerate().map(input).chain(slots_of(values, 0)).collect();
        let (iter, summary) =
            (call.iter().with_operands(operands, values.len()), self.reduction.summary(call.compute())?);
        call::run(&OpCall::new(&self.reduction, iter, call.types(), slots, summary))
    }
}

/// The slots of a row's values, which are the operands from number `first` on.
fn slots_of(values: &[IterOperand], first: usize) -> impl Iterator<Item = Slot> {
    let slot =
        |(index, value): (u8, &IterOperand)| Slot { source: Source::Operand(index), dtype: value.dtype(), via: None };
    (first as u8..).zip(values).map(slot)
}
