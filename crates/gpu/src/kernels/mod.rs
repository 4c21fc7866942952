//! The kernels. Each is a [`Template`], with a planner that writes its parameters on the host.

mod bound;
mod compact;
mod gather;
mod linear;
mod matmul;
mod operands;
mod pointwise;
mod rows;
mod scatter;
mod sort;
mod tiled;

use std::hash::{Hash, Hasher};

use bound::Bound;
pub use compact::compact;
pub use gather::gather;
pub use matmul::matmul;
use operands::Operands;
pub use pointwise::pointwise;
use polyop_core::kernel::{OpCall, PointwiseOp, ReductionOp, RowwiseOp, ScanOp, Stage, TensorIterator};
use polyop_core::trace::Program;
use polyop_core::{DType, Error, ErrorKind, Result};
pub use rows::{reduction, rowwise, scan};
pub use scatter::scatter;
pub use sort::sort;

use crate::Limits;
use crate::ir::{Builder, Value};
use crate::launch::{Batch, Queue};
use crate::parts::{Element, Faults, Reader, Record};

/// One way for threads to cover a call's elements. A planner makes it while it writes the call's record, and it keeps
/// where each parameter lies, so the kernel reads just what was written.
pub(crate) trait Template {
    /// The last word of its kernels' names.
    fn name(&self) -> &'static str;
    /// The threads in a block.
    fn threads(&self, limits: &Limits) -> usize {
        limits.threads
    }
    /// How many blocks must fit on a processor together, if the compiler is not to choose.
    fn resident(&self) -> Option<usize> {
        None
    }
    /// Writes what a thread does.
    fn generate(&self, b: &mut Builder, entry: Entry<'_>);
}

/// What a template starts from.
pub(crate) struct Entry<'a> {
    /// The block's index among those of its call.
    pub block: Value,
    pub reader: Reader,
    pub faults: Faults,
    pub bound: Bound<'a>,
    /// Traces a stage, or else the formula for an element.
    pub trace: &'a dyn Fn(Option<Stage>) -> Program,
}

impl Entry<'_> {
    /// Runs a stage that reads only scalars and states.
    fn run(&self, b: &mut Builder, program: &Program, states: &[Element]) -> Vec<Element> {
        b.run(program, &[&self.bound.scalars[..], states].concat(), self.faults)
    }
}

/// All that a kernel is specialised on. Sizes, addresses and scalar values are parameters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spec {
    pub op: Op,
    pub compute: DType,
    pub walk: Walk,
    pub operands: Operands,
    /// Whether its formula can meet a fault.
    pub can_fail: bool,
}

impl Spec {
    #[inline]
    fn of<O>(op: Op, call: &OpCall<'_, O>, walk: Walk, operands: Operands) -> Self {
        Self { op, compute: call.compute(), walk, operands, can_fail: call.summary().can_fail }
    }

    /// That of an op which is no formula. Its template reports any faults itself.
    fn named(name: &'static str, compute: DType, walk: Walk, operands: Operands) -> Self {
        Self { op: Op::Named(name), compute, walk, operands, can_fail: false }
    }

    /// Launches a kernel that traces nothing.
    fn launch(self, queue: &dyn Queue, record: &mut Record, blocks: usize) -> Result<()> {
        Batch::launch_one(queue, &|_, _| unreachable!("it has no formula"), self, record, blocks)
    }
}

/// The most steps in a formula's program. The driver takes minutes to compile one of that size.
const MAX_STEPS: usize = 1 << 18;

/// Checks that the calls are those of `op` on one device, and that the device can run each.
fn check<O>(limits: &Limits, op: &O, calls: &[OpCall<'_, O>]) -> Result<()> {
    OpCall::check_all(calls, op)?;
    calls.iter().try_for_each(|call| check_dtypes(limits, call.iter()))?;
    let Some(steps) = calls.iter().map(|call| call.summary().steps).find(|&steps| steps > MAX_STEPS) else {
        return Ok(());
    };
    let advice = "a GPU unrolls a `for` loop, so write a long one with `repeat`";
    Err(Error::new(
        ErrorKind::Unsupported,
        format!("the formula has {steps} steps, but the limit is {MAX_STEPS}; {advice}"),
    ))
}

#[inline]
fn check_dtypes(limits: &Limits, iter: &TensorIterator<'_>) -> Result<()> {
    let mut dtypes = iter.operands().iter().map(|operand| operand.dtype());
    if let Some(dtype) = dtypes.find(|&dtype| !limits.supports(dtype)) {
        let message =
            format!("{} has no f64, so ops there take no {dtype} tensors; cast on the cpu first", iter.device());
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}

/// An op by its address, because two may have one name.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    Pointwise(&'static PointwiseOp),
    Reduction(&'static ReductionOp),
    Rowwise(&'static RowwiseOp),
    Scan(&'static ScanOp),
    /// One that is no formula.
    Named(&'static str),
}

impl Op {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pointwise(op) => op.name(),
            Self::Reduction(op) => op.name(),
            Self::Rowwise(op) => op.name(),
            Self::Scan(op) => op.name(),
            Self::Named(name) => name,
        }
    }

    #[inline]
    fn address(self) -> usize {
        match self {
            Self::Pointwise(op) => std::ptr::from_ref(op).addr(),
            Self::Reduction(op) => std::ptr::from_ref(op).addr(),
            Self::Rowwise(op) => std::ptr::from_ref(op).addr(),
            Self::Scan(op) => std::ptr::from_ref(op).addr(),
            Self::Named(name) => name.as_ptr().addr(),
        }
    }
}

impl PartialEq for Op {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // A row-wise op may start with its reduction.
        self.address() == other.address() && std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

impl Eq for Op {}

impl Hash for Op {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.address().hash(state);
    }
}

/// Any template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Walk {
    Linear(linear::Linear),
    Tiled(tiled::Tiled),
    Rows(rows::Rows),
    Short(rows::short::Short),
    Held(rows::Held),
    Gather(gather::Gather),
    Sort(sort::Pass),
    Narrow(sort::Narrow),
    Scatter(scatter::Segments),
    Words(scatter::Words),
    Compact(compact::Compact),
    Tiles(matmul::Tiles),
    Dots(matmul::Dots),
}

impl Walk {
    pub fn template(&self) -> &dyn Template {
        match self {
            Self::Linear(template) => template,
            Self::Tiled(template) => template,
            Self::Rows(template) => template,
            Self::Short(template) => template,
            Self::Held(template) => template,
            Self::Gather(template) => template,
            Self::Sort(template) => template,
            Self::Narrow(template) => template,
            Self::Scatter(template) => template,
            Self::Words(template) => template,
            Self::Compact(template) => template,
            Self::Tiles(template) => template,
            Self::Dots(template) => template,
        }
    }
}
