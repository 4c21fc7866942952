//! Elementwise kernels: one parallel region over even chunks of all the calls.

mod feed;
mod tiling;

use std::ops::Range;

pub(crate) use feed::is_plain;
use polyop_core::__private::Formula;
use polyop_core::kernel::{IterOperand, PointwiseCall, PointwiseOp};
use polyop_core::{DType, Result};
use smallvec::SmallVec;
use tiling::Tiling;

use crate::dense::Loop;
use crate::lanes::context;
use crate::level::Level;
use crate::team::{self, Shared};
use crate::transfer::Movers;

/// No formula makes this few elements worth a second thread, so its cost is not even looked up.
const TINY: usize = 512;

/// The kernel of formula `F` at level `L`.
pub fn kernel<F: Formula, L: Level>(op: &'static PointwiseOp, calls: &[PointwiseCall<'_>]) -> Result<()> {
    run(op, calls, Some(Loop::of::<F, L>), L::movers())
}

/// The kernel of `copy`, which moves elements in their own dtypes.
#[allow(clippy::extra_unused_type_parameters, reason = "it is registered as a formula's kernel is")]
pub(crate) fn copy_kernel<F, L: Level>(op: &'static PointwiseOp, calls: &[PointwiseCall<'_>]) -> Result<()> {
    run(op, calls, None, L::movers())
}

/// About how long 64 elements take one core, in nanoseconds: it moves 32 bytes or does 4 vector operations in one.
fn pace(op: &PointwiseOp, call: &PointwiseCall<'_>) -> usize {
    let bytes: usize = call.iter().operands().iter().map(|operand| operand.dtype().size().max(4)).sum();
    2 * bytes + op.cost(call) * call.compute().lane_bits() as usize / 32
}

#[inline]
fn is_direct(call: &PointwiseCall<'_>) -> bool {
    let direct = |operand: &IterOperand| operand.dtype() == call.compute() && matches!(operand.strides()[0], 0 | 1);
    call.iter().operands().iter().all(direct)
}

#[inline]
fn tiling(call: &PointwiseCall<'_>) -> Tiling {
    Tiling::of(call.iter(), is_direct(call))
}

fn run(op: &PointwiseOp, calls: &[PointwiseCall<'_>], loops: Option<fn(DType) -> Loop>, movers: &Movers) -> Result<()> {
    let run_tiles = |call: &PointwiseCall<'_>, tiling: Tiling, tiles: Range<usize>| {
        context::watch(|| match loops {
            Some(loops) => feed::run(call, loops(call.compute()), movers, tiling, tiles),
            None => feed::copy(call, movers, tiling, tiles),
        })
    };
    if let [call] = calls
        && call.iter().numel() <= TINY
        && call.follower_lens().is_empty()
    {
        let tiling = tiling(call);
        return run_tiles(call, tiling, 0..tiling.count).map_or(Ok(()), |fault| Err(fault.into()));
    }
    // Each call is an item, and so is each of its followers.
    let ends: SmallVec<[usize; 1]> =
        calls.iter().scan(0, |end, call| Some((*end += 1 + call.follower_lens().len(), *end).1)).collect();
    let items = calls.iter().flat_map(|call| {
        let (pace, is_direct) = (pace(op, call), is_direct(call));
        let item = move |tiles: usize, numel: usize| (tiles, 50 + numel.saturating_mul(pace) / 64);
        let followers = call.follower_lens().iter().map(move |&len| item(Tiling::flat(len, is_direct).count, len));
        std::iter::once(item(tiling(call).count, call.iter().numel())).chain(followers)
    });
    let shared = Shared(calls);
    team::run_list(items, &|item, tiles| {
        let index = ends.partition_point(|&end| end <= item);
        let call = &shared.get()[index];
        let Some(index) = (item + call.follower_lens().len()).checked_sub(ends[index]) else {
            return run_tiles(call, tiling(call), tiles);
        };
        let follower = call.follower(index);
        run_tiles(&follower, tiling(&follower), tiles)
    })
}
