//! Scans: each element's result comes from the state of its row up to there.

use std::ops::Deref;

use super::Checked;
use super::order::MAX_RUN;
use super::steps::{Stage, Stages, Steps};
use crate::call::{self, OpCall, Results};
use crate::dispatch::DispatchStub;
use crate::error::{Result, ensure, named};
use crate::formula::signature::Signature;
use crate::operand::{Operand, Target};
use crate::trace::{Program, Summaries};

/// A kernel for scans. It gets a call that has elements. Unless it fails, it must write every element of every output.
/// An input may be an operand that is also an output.
pub type ScanKernel = fn(&'static ScanOp, &ScanCall<'_>) -> Result<()>;

/// The stub whose kernel serves every scan that has none of its own.
pub static SCAN: DispatchStub<ScanKernel> = DispatchStub::new("scan");

/// An op that `#[scan]` defined.
#[derive(Debug)]
pub struct ScanOp {
    pub(crate) signature: Signature,
    steps: Steps,
    summaries: Summaries,
    stub: DispatchStub<ScanKernel>,
}

/// One validated use of a scan. It runs along dimension 0 of the plan, whose strides are negated for a reverse scan.
#[derive(Debug)]
pub struct ScanCall<'a> {
    call: OpCall<'a, ScanOp>,
    is_exclusive: bool,
}

impl<'a> Deref for ScanCall<'a> {
    type Target = OpCall<'a, ScanOp>;

    fn deref(&self) -> &Self::Target {
        &self.call
    }
}

impl ScanCall<'_> {
    /// Whether an element's result leaves that element out. The first result is then that of [`Stage::Empty`].
    pub fn is_exclusive(&self) -> bool {
        self.is_exclusive
    }
}

impl ScanOp {
    #[doc(hidden)]
    pub const fn new<S: Stages>(signature: Signature, has_empty: bool) -> Self {
        let stub = DispatchStub::with_fallback(signature.name, &SCAN);
        Self { signature, steps: Steps::new::<S>(has_empty), summaries: Summaries::new(), stub }
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.signature.name
    }

    /// Its stub, where a hand-written kernel can be registered.
    pub const fn stub(&self) -> &DispatchStub<ScanKernel> {
        &self.stub
    }

    /// Records a stage for a call. The program depends only on the stage and the compute dtype.
    pub fn trace(&self, call: &ScanCall<'_>, stage: Stage) -> Program {
        self.steps.trace(call.compute(), stage)
    }

    /// Runs the op with an operand for each parameter, into `targets` or else into new tensors.
    #[doc(hidden)]
    pub fn apply<'a>(
        &'static self,
        operands: &[Operand<'a>],
        (dim, is_reverse, is_exclusive): (isize, bool, bool),
        targets: &[Target<'a>],
        results: Results<'_>,
    ) -> Result<()> {
        named(self.name(), || {
            ensure!(
                !is_exclusive || self.steps.has_empty,
                Argument,
                "an exclusive scan starts with the result of no elements, but this op has no `empty` step to give it"
            );
            let checked = Checked::new(&self.signature, operands, &dim.into(), targets)?;
            let (types, times) = (checked.types, [MAX_RUN, 2 * MAX_RUN, 0, MAX_RUN]);
            let summary = self.summaries.get((types.compute, 0), || self.steps.summarise(types.compute, times))?;
            // SAFETY: the kernel writes the new tensors, and the caller drops them if it fails.
            let (mut iter, slots) =
                unsafe { checked.plan_for_each_element(&self.signature, targets, &mut call::fill(results))? };
            let kernel = self.stub.kernel(iter.device())?;
            if iter.numel() == 0 {
                return Ok(());
            }
            if is_reverse {
                iter.reverse_first_dim();
            }
            kernel(self, &ScanCall { call: OpCall::new(self, iter, types, slots, summary), is_exclusive })
        })
    }
}
