//! The kernels. Each file plans a call on the host and writes the kernel that reads the plan.

mod gather;
mod linear;
mod operands;
mod reduce;
mod reduce_plan;
mod short;
mod tiled;

use std::hash::{Hash, Hasher};
use std::ops::Range;

pub use gather::gather;
use operands::Operands;
use polyop_core::kernel::{OpCall, PointwiseCall, PointwiseOp, ReductionOp};
use polyop_core::{DType, Error, ErrorKind, Result};
pub use reduce_plan::reduction;

use crate::ir::Builder;
use crate::launch::{Batch, Entry, Queue};
use crate::parts::Record;

/// All that a kernel is specialised on. Sizes, addresses and scalar values are parameters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spec {
    pub op: Op,
    pub compute: DType,
    pub walk: Walk,
    operands: Operands,
    /// Whether its formula can meet a fault.
    pub can_fail: bool,
}

/// The most steps in a formula's program. The driver takes minutes to compile one of that size.
const MAX_STEPS: usize = 1 << 18;

/// Checks that the calls are those of `op` on one device, and that no formula is too large to compile.
fn check<O>(op: &O, calls: &[OpCall<'_, O>]) -> Result<()> {
    OpCall::check_all(calls, op)?;
    let Some(steps) = calls.iter().map(|call| call.summary().steps).find(|&steps| steps > MAX_STEPS) else {
        return Ok(());
    };
    let advice = "a GPU unrolls a `for` loop, so write a long one with `repeat`";
    Err(Error::new(
        ErrorKind::Unsupported,
        format!("the formula has {steps} steps, but the limit is {MAX_STEPS}; {advice}"),
    ))
}

/// An op by its address, because two may have one name.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    Pointwise(&'static PointwiseOp),
    Reduction(&'static ReductionOp),
    Gather,
}

impl Op {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pointwise(op) => op.name(),
            Self::Reduction(op) => op.name(),
            Self::Gather => "gather",
        }
    }

    #[inline]
    fn address(self) -> usize {
        match self {
            Self::Pointwise(op) => std::ptr::from_ref(op).addr(),
            Self::Reduction(op) => std::ptr::from_ref(op).addr(),
            Self::Gather => 0,
        }
    }
}

impl PartialEq for Op {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl Eq for Op {}

impl Hash for Op {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.address().hash(state);
    }
}

/// How threads cover the elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Walk {
    Linear(linear::Linear),
    Tiled(tiled::Tiled),
    Reduce(reduce::Reduce),
    Short(short::Short),
    Gather(gather::Gather),
}

impl Walk {
    pub fn name(self) -> &'static str {
        match self {
            Self::Linear(_) | Self::Gather(_) => "linear",
            Self::Tiled(_) => "tiled",
            Self::Reduce(reduce) if reduce.merges => "merge",
            Self::Reduce(_) => "fold",
            Self::Short(_) => "short",
        }
    }
}

/// Runs calls of an elementwise op.
pub fn pointwise(queue: &dyn Queue, op: &'static PointwiseOp, calls: &[PointwiseCall<'_>]) -> Result<()> {
    check(op, calls)?;
    let generate = |b: &mut Builder, entry: Entry, spec: &Spec, example: usize| {
        let program = op.trace(&calls[example]);
        match spec.walk {
            Walk::Tiled(tiled) => tiled.generate(b, entry, &spec.operands, &program),
            Walk::Linear(linear) => linear.generate(b, entry, &spec.operands, &program),
            _ => unreachable!("planned below"),
        }
    };
    let (mut batch, mut record) = (Batch::new(queue, &generate), Record::default());
    for (index, leader) in calls.iter().enumerate() {
        let (followers, cost) = (leader.followers(), op.cost(leader));
        // Adds a call, and then some followers that take its kernel. Their records differ only in a few words.
        let mut add = |call: &PointwiseCall<'_>, alike: Range<usize>| {
            call.iter().split_32_bits(&mut |iter| {
                record.0.clear();
                let mut operands = Operands::of(iter, call.inputs(), call.outputs());
                Operands::write(&mut record, iter, call.inputs());
                let numel_at = record.0.len();
                let (walk, blocks) = tiled::plan(iter, cost, &mut operands, &mut record)
                    .unwrap_or_else(|| linear::plan(iter, cost, &mut operands, &mut record));
                let group = batch.group(
                    Spec {
                        op: Op::Pointwise(op),
                        compute: call.compute(),
                        walk,
                        operands,
                        can_fail: call.summary().can_fail,
                    },
                    index,
                );
                batch.add(group, &mut record, 1 + alike.len(), |member, record| match (member.checked_sub(1), walk) {
                    (Some(later), Walk::Linear(linear)) => {
                        let len = followers.lens()[alike.start + later];
                        Operands::rewrite_addresses(record, followers.addresses(alike.start + later));
                        record[numel_at] = len as u32;
                        (linear.blocks(len), Some(followers.list_indices()[alike.start + later]))
                    }
                    _ => (blocks, call.list_index()),
                })
            })
        };
        // Alignment picks the kernel, so only a stretch of members that are aligned alike can share a plan.
        let stretch = |call: &PointwiseCall<'_>, start: usize| {
            let is_alike = |&follower: &usize| {
                let mut pairs = call.iter().operands().iter().zip(followers.addresses(follower));
                pairs.all(|(own, other)| (own.data().addr() ^ other.addr()).is_multiple_of(16))
            };
            start..start + (start..followers.lens().len()).take_while(is_alike).count()
        };
        let mut alike = stretch(leader, 0);
        add(leader, alike.clone())?;
        while alike.end < followers.lens().len() {
            let call = leader.follower(alike.end);
            alike = stretch(&call, alike.end + 1);
            add(&call, alike.clone())?;
        }
    }
    batch.finish()
}
