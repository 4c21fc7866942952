//! Elementwise ops: from operands to the calls that a backend runs.

use std::cell::Cell;
use std::thread::LocalKey;

use smallvec::SmallVec;

use crate::call::reuse::{self, Recipes};
use crate::call::{self, Op, OpCall, Results, list};
use crate::dispatch::DispatchStub;
use crate::error::{Result, named};
use crate::formula::signature::{Mode, Role, Signature, Types};
use crate::formula::slots::{Slot, Slots, Source, absent};
use crate::formula::tracing::Trace;
use crate::iter::TensorIterator;
use crate::iter::build::{Request, broadcast_shape};
use crate::operand::{AsOperand, AsOperandList, Input, Operand, Substitute, Target};
use crate::trace::{Program, Summaries, Summary};
use crate::{Category, DType, Tensor};

/// A kernel for elementwise ops. It gets one call, or those of a foreach list: all on one device, none
/// empty, and independent of each other. Unless it fails, it must write every element of every output.
pub type PointwiseKernel = fn(&'static PointwiseOp, &[PointwiseCall<'_>]) -> Result<()>;

/// The stub whose kernel serves every elementwise op that has none of its own.
pub static POINTWISE: DispatchStub<PointwiseKernel> = DispatchStub::new("pointwise");

/// Gives what must stand for each of an op's two operands, where something must.
type Substitutes = fn([Operand<'_>; 2]) -> Result<[Option<Substitute>; 2]>;

/// Gives an op with the same parameters and the same bits for these operands, if there is one that does less work.
type SpecialCases = fn(&[Operand<'_>]) -> Option<&'static PointwiseOp>;

/// An op that `#[pointwise]` defined.
#[derive(Debug)]
pub struct PointwiseOp {
    pub(crate) signature: Signature,
    trace: Trace,
    summaries: Summaries,
    substitutes: Option<Substitutes>,
    special_cases: Option<SpecialCases>,
    stub: DispatchStub<PointwiseKernel>,
}

/// One validated use of an elementwise op.
pub type PointwiseCall<'a> = OpCall<'a, PointwiseOp>;

impl PointwiseOp {
    #[doc(hidden)]
    pub const fn new(signature: Signature, trace: Trace) -> Self {
        Self {
            stub: DispatchStub::with_fallback(signature.name, &POINTWISE),
            signature,
            trace,
            summaries: Summaries::new(),
            substitutes: None,
            special_cases: None,
        }
    }

    #[doc(hidden)]
    pub const fn with_substitutes(mut self, substitutes: Substitutes) -> Self {
        self.substitutes = Some(substitutes);
        self
    }

    pub(crate) const fn with_special_cases(mut self, special_cases: SpecialCases) -> Self {
        self.special_cases = Some(special_cases);
        self
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.signature.name
    }

    /// Its stub, where a hand-written kernel can be registered.
    pub const fn stub(&self) -> &DispatchStub<PointwiseKernel> {
        &self.stub
    }

    /// Records the formula for a call. The program depends only on the compute dtype and on which inputs
    /// are absent.
    pub fn trace(&self, call: &PointwiseCall<'_>) -> Program {
        self.trace_with(call.compute(), call.inputs())
    }

    pub(crate) fn trace_with(&self, compute: DType, inputs: &[Slot]) -> Program {
        (self.trace)(compute, absent(inputs), 1, true).program
    }

    /// About how many primitives the formula runs for an element of a call.
    pub fn cost(&self, call: &PointwiseCall<'_>) -> usize {
        call.summary().cost
    }

    pub(crate) fn summary(&self, compute: DType, inputs: &[Slot]) -> Result<&Summary> {
        let absent = absent(inputs);
        self.summaries.get((compute, absent), || (self.trace)(compute, absent, 1, false).summary)
    }

    pub(crate) fn call<'a>(
        &'static self,
        iter: TensorIterator<'a>,
        types: Types,
        slots: Slots,
    ) -> Result<PointwiseCall<'a>> {
        let summary = self.summary(types.compute, &slots[..self.signature.params.len()])?;
        Ok(OpCall::new(self, iter, types, slots, summary))
    }

    /// Runs the op with an operand for each parameter. `targets` are the first outputs, and `results` gets the others.
    #[doc(hidden)]
    #[inline(never)]
    pub fn apply<'a>(
        &'static self,
        operands: &[Operand<'a>],
        targets: &[Target<'a>],
        results: Results<'_>,
    ) -> Result<()> {
        let special = self.special_cases.and_then(|find| self.special_case(find, operands, targets));
        named(self.name(), || reuse::apply(special.unwrap_or(self), operands, targets, results))
    }

    /// Special cases are for a first operand of floats on the CPU, since on a GPU another value must need no new kernel. A
    /// kernel that someone has written for the op gets all its calls.
    #[inline(never)]
    fn special_case(
        &'static self,
        find: SpecialCases,
        operands: &[Operand<'_>],
        targets: &[Target<'_>],
    ) -> Option<&'static Self> {
        let first =
            if let Input::Dest = operands.first()?.0 { targets.first()?.raw() } else { operands[0].tensor()? };
        let suits = first.dtype.category() == Category::Float && first.device.is_cpu();
        find(operands).filter(|_| suits && self.stub.is_generated(&first.device))
    }

    /// [`apply`](Self::apply) at each index of the lists. Gives a list for each new output.
    #[doc(hidden)]
    pub fn apply_each<'a>(
        &'static self,
        lists: &[&'a dyn AsOperandList],
        targets: &[Result<Vec<Target<'a>>>],
    ) -> Result<Vec<Vec<Tensor>>> {
        let targets = targets.iter().map(|list| list.as_deref().map_err(Clone::clone)).collect::<Result<Vec<_>>>();
        let results = targets.and_then(|targets| list::apply(self, lists, &targets));
        results.map_err(|error| error.in_op(format!("foreach_{}", self.name())))
    }

    /// # Safety
    /// As for [`Request::plan`].
    unsafe fn plan_as_given<'m>(
        &'static self,
        operands: &[Operand<'_>],
        targets: &[Target<'_>],
        created: &mut dyn FnMut(Tensor),
    ) -> Result<PointwiseCall<'m>> {
        let signature = &self.signature;
        let mut types = signature.types(operands, targets)?;
        let tensors = |are_lookups| {
            let of_kind =
                signature.params.iter().zip(operands).filter(move |(p, _)| (p.mode == Mode::Lookup) == are_lookups);
            of_kind.filter_map(|(_, operand)| operand.tensor())
        };
        let shape = match broadcast_shape(tensors(false))? {
            Some(shape) => shape,
            None => targets.first().map(|target| target.raw().shape().into()).unwrap_or_default(),
        };
        let is_long = |shape: &[usize]| shape.iter().product::<usize>() > i32::MAX as usize;
        if (is_long(&shape) && signature.params.iter().any(|p| p.mode == Mode::Position))
            || tensors(true).any(|lookup| is_long(lookup.shape()))
        {
            types.compute = types.compute.widest();
        }
        let (lookups, mut operands) =
            (signature.lookups(types, operands, targets)?, SmallVec::<[_; 6]>::from_slice(operands));
        lookups.copies.iter().for_each(|(index, copy)| operands[*index] = copy.operand());
        let (slots, tensors, outputs) = signature.bind(types, &operands, targets)?;
        let request = Request { device: lookups.device.as_ref(), ..Request::new(&tensors, outputs, &shape) };
        // SAFETY: passed on to the caller, and the plan keeps the copies.
        let mut call = self.call(unsafe { request.plan(created)? }, types, slots)?;
        lookups.copies.iter().for_each(|(_, copy)| call.keep(copy.clone()));
        Ok(call)
    }

    /// Runs the op over a plan whose operands are its outputs and then its inputs, all of them `T`.
    pub(crate) fn apply_planned(&'static self, iter: TensorIterator<'_>) -> Result<()> {
        let (outputs, operands) = (iter.output_count(), iter.operands());
        let promoted =
            operands[outputs..].iter().try_fold(DType::Bool, |common, input| common.promote(input.dtype()))?;
        let types = self.signature.types_for(promoted);
        let types = types.ok_or_else(|| crate::dtype::unsupported_dtype(promoted, &self.signature.dtypes()))?;
        let slot = |index: usize| {
            let via = if index < outputs {
                self.signature.check_store(types, Role::Common, operands[index].dtype())?
            } else {
                None
            };
            Ok(Slot { source: Source::Operand(index as u8), dtype: types.compute, via })
        };
        let slots = (outputs..operands.len()).chain(0..outputs).map(slot).collect::<Result<_>>()?;
        call::run(&self.call(iter, types, slots)?)
    }
}

impl Op for PointwiseOp {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn kernels(&self) -> &DispatchStub<PointwiseKernel> {
        &self.stub
    }

    #[inline(always)]
    fn recipes() -> &'static LocalKey<Recipes<Self>> {
        thread_local!(static RECIPES: Recipes<PointwiseOp> = const { [const { Cell::new(None) }; _] });
        &RECIPES
    }

    unsafe fn plan<'m>(
        &'static self,
        operands: &[Operand<'_>],
        targets: &[Target<'_>],
        created: &mut dyn FnMut(Tensor),
    ) -> Result<(PointwiseCall<'m>, bool)> {
        let mut operands = SmallVec::<[_; 6]>::from_slice(operands);
        self.signature.read_destinations(&mut operands, targets)?;
        self.signature.check_presence(&operands)?;
        let substitutes = self.substitutes.map_or(Ok([None, None]), |find| find([operands[0], operands[1]]))?;
        if substitutes.iter().all(Option::is_none) {
            // SAFETY: passed on to the caller.
            return unsafe { self.plan_as_given(&operands, targets, created) }
                .map(|call| (call, !self.signature.has_lookups()));
        }
        let operands = [0, 1].map(|index| substitutes[index].as_ref().map_or(operands[index], Substitute::operand));
        // SAFETY: passed on to the caller, and the plan keeps the substitutes.
        let mut call = unsafe { self.plan_as_given(&operands, targets, created)? };
        for substitute in substitutes {
            if let Some(Substitute::Tensor(tensor)) = substitute {
                call.keep(tensor);
            }
        }
        Ok((call, false))
    }
}
