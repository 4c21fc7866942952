//! Elementwise kernels: one parallel region over even chunks of all the calls.

mod feed;
mod tiling;

use std::ops::Range;

pub(crate) use feed::is_plain;
use polyop_core::__private::Formula;
use polyop_core::kernel::{IterOperand, PointwiseCall, PointwiseOp};
use polyop_core::{DType, Result};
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
pub(crate) fn copy_kernel<F, L: Level>(op: &'static PointwiseOp, calls: &[PointwiseCall<'_>]) -> Result<()> {
    run(op, calls, None, L::movers())
}

/// A rough time on one core: memory at 32 bytes a nanosecond, and 4 vector operations.
fn nanoseconds(op: &PointwiseOp, call: &PointwiseCall<'_>) -> usize {
    let bytes: usize = call.iter().operands().iter().map(|operand| operand.dtype().size().max(4)).sum();
    call.iter().numel().saturating_mul(2 * bytes + op.cost(call) * call.compute().lane_bits() as usize / 32) / 64
}

#[inline]
fn tiling(call: &PointwiseCall<'_>) -> Tiling {
    let direct = |operand: &IterOperand| operand.dtype() == call.compute() && matches!(operand.strides()[0], 0 | 1);
    Tiling::of(call.iter(), call.iter().operands().iter().all(direct))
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
    {
        let tiling = tiling(call);
        return run_tiles(call, tiling, 0..tiling.count).map_or(Ok(()), |fault| Err(fault.into()));
    }
    let shared = Shared(calls);
    team::run_list(calls.iter().map(|call| (tiling(call).count, 50 + nanoseconds(op, call))), &|index, tiles| {
        let call = &shared.get()[index];
        run_tiles(call, tiling(call), tiles)
    })
}
