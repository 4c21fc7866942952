//! Elementwise kernels: one parallel region over even chunks of all the calls.

mod body;
mod feed;
mod flat;
mod tiling;

use std::ops::Range;

use body::Body;
pub(crate) use feed::is_plain;
use polyop_core::__private::Formula;
use polyop_core::kernel::{IterOperand, PointwiseCall, PointwiseOp};
use polyop_core::lanes::Fault;
use polyop_core::{DType, Result};
use smallvec::SmallVec;
use tiling::Tiling;

use crate::dense::{Loop, half};
use crate::lanes::context;
use crate::level::Level;
use crate::narrow::{Passes, Table};
use crate::team::{self, Shared};
use crate::transfer::Movers;

/// No formula makes this few elements worth a second thread, so its cost is not even looked up.
const TINY: usize = 512;

/// The kernel of formula `F` at level `L`.
pub fn kernel<F: Formula, L: Level>(op: &'static PointwiseOp, calls: &[PointwiseCall<'_>]) -> Result<()> {
    run(op, calls, Some(Loop::of::<F, L, true>), L::movers(), L::passes())
}

/// The kernel of `copy`, which moves elements in their own dtypes.
#[allow(clippy::extra_unused_type_parameters, reason = "it is registered as a formula's kernel is")]
pub(crate) fn copy_kernel<F, L: Level>(op: &'static PointwiseOp, calls: &[PointwiseCall<'_>]) -> Result<()> {
    run(op, calls, None, L::movers(), None)
}

/// About how long 64 elements take one core, in nanoseconds: it moves 32 bytes or does 4 vector operations in one.
fn pace(op: &PointwiseOp, call: &PointwiseCall<'_>) -> usize {
    let bytes: usize = call.iter().operands().iter().map(|operand| operand.dtype().size().max(4)).sum();
    2 * bytes + op.cost(call) * call.compute().lane_bits() as usize / 32
}

/// Whether a call needs no buffers. A copy has no loop, and moves elements as they are.
#[inline]
fn is_direct(call: &PointwiseCall<'_>, body: Option<Loop>) -> bool {
    let dtype = if body.is_some() { call.compute() } else { call.iter().operands()[0].dtype() };
    let is_taken = |stored| stored == dtype || (body.is_some_and(|body| body.halves) && half(stored).is_some());
    let direct = |operand: &IterOperand| is_taken(operand.dtype()) && matches!(operand.strides()[0], 0 | 1);
    call.iter().operands().iter().all(direct)
}

/// Runs some tiles, or else all, of a call or of one of its followers.
#[inline]
fn run_tiles(
    call: &PointwiseCall<'_>,
    follower: Option<usize>,
    tiles: Option<Range<usize>>,
    body: Option<Loop>,
    movers: &Movers,
) -> Option<Fault> {
    context::watch(|| {
        if let (Some(body), &[len]) = (body, call.iter().shape()) {
            let len = follower.map_or(len, |index| call.followers().lens()[index]);
            let span = |tiles| Tiling::flat(len, is_direct(call, Some(body))).elements(tiles, len);
            let addresses = follower.map(|index| call.followers().addresses(index));
            let address = |index: usize| addresses.map_or(call.iter().operands()[index].data(), |all| all[index]);
            // SAFETY: the elements lie inside the operands.
            if unsafe { flat::run(call, body, address, tiles.clone().map_or(0..len, span)) } {
                return;
            }
        }
        match follower {
            Some(index) => run_buffered(&call.follower(index), tiles, body, movers),
            None => run_buffered(call, tiles, body, movers),
        }
    })
}

#[inline(never)]
fn run_buffered(call: &PointwiseCall<'_>, tiles: Option<Range<usize>>, body: Option<Loop>, movers: &Movers) {
    let tiling = Tiling::of(call.iter(), is_direct(call, body));
    let tiles = tiles.unwrap_or(0..tiling.count);
    match body {
        Some(body) => feed::run(call, Body::of_loop(call, body, &mut SmallVec::new()), movers, tiling, tiles),
        None => feed::copy(call, movers, tiling, tiles),
    }
}

fn run_passes(call: &PointwiseCall<'_>, tiles: Range<usize>, passes: &Passes, movers: &Movers) {
    feed::run(call, Body::of_passes(passes), movers, Tiling::of(call.iter(), true), tiles);
}

fn run(
    op: &PointwiseOp,
    calls: &[PointwiseCall<'_>],
    loops: Option<fn(DType) -> Loop>,
    movers: &Movers,
    table: Option<Table>,
) -> Result<()> {
    let body = |call: &PointwiseCall<'_>| loops.map(|loops| loops(call.compute()));
    if let [call] = calls
        && call.iter().numel() <= TINY
        && call.followers().lens().is_empty()
    {
        return run_tiles(call, None, None, body(call), movers).map_or(Ok(()), |fault| Err(fault.into()));
    }
    // Each call is an item, and so is each of its followers.
    let ends: SmallVec<[usize; 1]> =
        calls.iter().scan(0, |end, call| Some((*end += 1 + call.followers().lens().len(), *end).1)).collect();
    let passes: SmallVec<[_; 1]> = calls.iter().map(|call| Passes::of(op, call, table?).map(Box::new)).collect();
    let items = calls.iter().zip(&passes).flat_map(|(call, passes)| {
        // Narrow lanes take up to four times the elements in a vector or a buffer.
        let (pace, is_direct) = match passes {
            Some(_) => (pace(op, call) / 4, true),
            None => (pace(op, call), is_direct(call, body(call))),
        };
        let item = move |tiles: usize, numel: usize| (tiles, 50 + numel.saturating_mul(pace) / 64);
        let followers = call.followers().lens().iter().map(move |&len| item(Tiling::flat(len, is_direct).count, len));
        std::iter::once(item(Tiling::of(call.iter(), is_direct).count, call.iter().numel())).chain(followers)
    });
    let shared = Shared(calls);
    team::run_list(items, &|item, tiles| {
        let index = ends.partition_point(|&end| end <= item);
        let call = &shared.get()[index];
        let follower = (item + call.followers().lens().len()).checked_sub(ends[index]);
        match (&passes[index], follower) {
            (None, _) => return run_tiles(call, follower, Some(tiles), body(call), movers),
            (Some(passes), None) => run_passes(call, tiles, passes, movers),
            (Some(passes), Some(index)) => run_passes(&call.follower(index), tiles, passes, movers),
        }
        None
    })
}
