//! Picks the kernel for each call of an elementwise op.

use std::ops::Range;

use polyop_core::Result;
use polyop_core::kernel::{PointwiseCall, PointwiseOp};

use super::{Op, Operands, Spec, Walk, linear, tiled};
use crate::launch::{Batch, Queue};
use crate::parts::Record;

/// Runs calls of an elementwise op.
pub fn pointwise(queue: &dyn Queue, op: &'static PointwiseOp, calls: &[PointwiseCall<'_>]) -> Result<()> {
    let (limits, trace) = (queue.limits(), |example: usize, _| op.trace(&calls[example]));
    super::check(limits, op, calls)?;
    let (mut batch, mut record) = (Batch::new(queue, &trace), Record::default());
    for (index, leader) in calls.iter().enumerate() {
        // Where the exact copy of a formula is huge, the formula counts as costly, so that a kernel has few copies.
        let (followers, cost) = (leader.followers(), op.cost(leader) * limits.growth(leader.compute()).div_ceil(4));
        // Adds a call, and then some followers that take its kernel. Their records differ only in a few words.
        let mut add = |call: &PointwiseCall<'_>, alike: Range<usize>| {
            call.iter().split_32_bits(&mut |iter| {
                let mut operands = Operands::write(&mut record, iter, call.inputs(), call.outputs());
                let (walk, blocks) = tiled::plan(limits, iter, cost, &mut operands, &mut record)
                    .unwrap_or_else(|| linear::plan(limits, iter, cost, &mut operands, &mut record));
                let addresses = operands.addresses;
                let group = batch.group(Spec::of(Op::Pointwise(op), call, walk, operands), index);
                batch.add(group, &mut record, 1 + alike.len(), |member, record| match (member.checked_sub(1), &walk) {
                    (Some(later), Walk::Linear(linear)) => {
                        let follower = alike.start + later;
                        addresses.rewrite(record, followers.addresses(follower).iter().map(|address| address.addr()));
                        (linear.resize(record, followers.lens()[follower]), Some(followers.list_indices()[follower]))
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
