//! Elementwise ops: from operands to the calls that a backend runs.

mod flat;
mod followers;
mod foreach;
mod recent;

use std::sync::OnceLock;

use smallvec::SmallVec;

use crate::dispatch::DispatchStub;
use crate::error::{Result, error, named};
use crate::formula::followers::Followers;
use crate::formula::signature::{Mode, Role, Signature};
use crate::formula::slots::{Slot, Slots, Source, Specs, absent};
use crate::formula::tracing::Trace;
use crate::iter::TensorIterator;
use crate::iter::build::{Request, broadcast_shape};
use crate::operand::{Input, Operand, Target};
use crate::trace::Program;
use crate::{DType, Tensor};

/// A kernel for elementwise ops. It gets one call, or those of a foreach list: all on one device, none
/// empty, and independent of each other. Unless it fails, it must write every element of every output.
pub type PointwiseKernel = fn(&'static PointwiseOp, &[PointwiseCall<'_>]) -> Result<()>;

/// The stub whose kernel serves every elementwise op that has none of its own.
pub static POINTWISE: DispatchStub<PointwiseKernel> = DispatchStub::new("pointwise");

/// An op that `#[pointwise]` defined.
#[derive(Debug)]
pub struct PointwiseOp {
    pub(crate) signature: Signature,
    trace: Trace,
    costs: [OnceLock<usize>; 4],
    stub: DispatchStub<PointwiseKernel>,
}

/// One validated use of an elementwise op.
#[derive(Debug)]
pub struct PointwiseCall<'a> {
    iter: TensorIterator<'a>,
    compute: DType,
    slots: Slots,
    followers: Followers,
}

impl<'a> PointwiseCall<'a> {
    #[inline(always)]
    fn unprepared() -> Self {
        Self {
            iter: TensorIterator::unplanned(),
            compute: DType::F32,
            slots: Slots::new(),
            followers: Followers::default(),
        }
    }

    /// The plan of its tensors.
    #[inline]
    pub fn iter(&self) -> &TensorIterator<'a> {
        &self.iter
    }

    /// The dtype of the formula's `T`.
    #[inline]
    pub fn compute(&self) -> DType {
        self.compute
    }

    /// The formula's inputs. One may be an operand that is also an output.
    #[inline]
    pub fn inputs(&self) -> &[Slot] {
        &self.slots[..self.slots.len() - self.iter.output_count()]
    }

    /// The formula's outputs, which are the iterator's in order.
    #[inline]
    pub fn outputs(&self) -> &[Slot] {
        &self.slots[self.slots.len() - self.iter.output_count()..]
    }
}

impl PointwiseOp {
    #[doc(hidden)]
    pub const fn new(signature: Signature, trace: Trace) -> Self {
        Self {
            stub: DispatchStub::with_fallback(signature.name, &POINTWISE),
            signature,
            trace,
            costs: [const { OnceLock::new() }; 4],
        }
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
        (self.trace)(call.compute, absent(call.inputs()), 1)
    }

    /// About how many primitives the formula runs for an element of a call.
    pub fn cost(&self, call: &PointwiseCall<'_>) -> usize {
        *self.costs[call.compute.category() as usize].get_or_init(|| (self.trace)(call.compute, 0, 1).cost())
    }

    /// Runs the op with an operand for each parameter. `targets` are the first outputs, and the rest are
    /// returned.
    #[doc(hidden)]
    #[inline]
    pub fn apply<'a>(
        &'static self,
        operands: &mut [Operand<'a>],
        targets: &[Target<'a>],
    ) -> Result<SmallVec<[Tensor; 1]>> {
        let mut created = SmallVec::new();
        self.apply_into(operands, targets, &mut created)?;
        Ok(created)
    }

    /// The caller holds the results, which saves a small call two copies of them.
    #[inline(never)]
    fn apply_into<'a>(
        &'static self,
        operands: &mut [Operand<'a>],
        targets: &[Target<'a>],
        created: &mut SmallVec<[Tensor; 1]>,
    ) -> Result<()> {
        named(self.name(), || match self.apply_flat(operands, targets, created) {
            Some(result) => result,
            None => self.plan_and_run(&mut PointwiseCall::unprepared(), operands, targets, created),
        })
    }

    /// Leaves the plan in `call`, whose addresses hold only while the operands and results do.
    #[inline(never)]
    fn plan_and_run<'a>(
        &'static self,
        call: &mut PointwiseCall<'_>,
        operands: &mut [Operand<'a>],
        targets: &[Target<'a>],
        created: &mut SmallVec<[Tensor; 1]>,
    ) -> Result<()> {
        // SAFETY: the kernel writes the new tensors, and they are dropped if it fails.
        unsafe { self.prepare(call, operands, targets, |tensor| created.push(tensor))? };
        self.run(call)
    }

    #[inline]
    fn run(&'static self, call: &PointwiseCall<'_>) -> Result<()> {
        let kernel = self.stub.kernel(call.iter.device())?;
        if call.iter.shape().contains(&0) { Ok(()) } else { kernel(self, std::slice::from_ref(call)) }
    }

    /// Validates and plans a call. Whatever it looks at must also tell flat calls apart, in a `Pattern` or a `Kind`.
    ///
    /// # Safety
    /// As for [`Request::plan`].
    #[inline]
    unsafe fn prepare<'a>(
        &self,
        call: &mut PointwiseCall<'_>,
        operands: &mut [Operand<'a>],
        targets: &[Target<'a>],
        created: impl FnMut(Tensor),
    ) -> Result<()> {
        let signature = &self.signature;
        self.read_destinations(operands, targets)?;
        signature.check_presence(operands)?;
        let mut types = signature.types(operands, targets)?;
        let shape = match broadcast_shape(operands.iter().filter_map(|operand| operand.tensor()))? {
            Some(shape) => shape,
            None => targets.first().map(|target| target.raw().shape().into()).unwrap_or_default(),
        };
        if shape.iter().product::<usize>() > i32::MAX as usize
            && signature.params.iter().any(|p| p.mode == Mode::Position)
        {
            types.compute = types.compute.widest();
        }
        let mut specs = Specs::new();
        call.compute = types.compute;
        let outputs = signature.bind(types, operands, targets, &mut call.slots, &mut specs)?;
        let request = Request { specs: &specs, outputs, shape: &shape, squashed: None, reduced: None };
        // SAFETY: passed on to the caller.
        unsafe { request.plan_into(&mut call.iter, created) }
    }

    /// Puts each destination where it is also read: in `&mut` parameters, and for [`Dest`](crate::Dest).
    #[inline]
    fn read_destinations<'a>(&self, operands: &mut [Operand<'a>], targets: &[Target<'a>]) -> Result<()> {
        let mut mutable = targets.iter();
        for (param, operand) in self.signature.params.iter().zip(operands) {
            let target = match (param.mode, operand.0) {
                (Mode::Mutable, _) => mutable.next(),
                (_, Input::Dest) => targets.first(),
                _ => continue,
            };
            let target = target
                .ok_or_else(|| error!(Argument, "`{}` is `Dest`, but this form has no destination", param.name))?;
            *operand = Operand(Input::Tensor(target.raw()));
        }
        Ok(())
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
        self.run(&PointwiseCall { iter, compute: types.compute, slots, followers: Followers::default() })
    }
}

/// The tensors that a call created, as many as its signature says.
#[inline]
pub fn unpack<T, const N: usize>(results: impl IntoIterator<Item = T>) -> [T; N] {
    let mut results = results.into_iter();
    std::array::from_fn(|_| results.next().expect("an op gives the results of its signature"))
}
