//! Elementwise kernels: one parallel region over even chunks of all the calls.

mod feed;
mod route;

use std::ops::Range;

use feed::{Body, Feeder};
use polyop_core::__private::Formula;
use polyop_core::Result;
use polyop_core::kernel::{OpCall, PointwiseCall, PointwiseOp, Source};
use smallvec::SmallVec;

use crate::buffer::{Operands, check_device};
use crate::dense::{Elementwise, Loop, Table};
use crate::lanes::context;
use crate::level::Level;
use crate::narrow::{self, Passes};
use crate::prefetch;
use crate::schedule::share;
use crate::team::{self, Lent};
use crate::tiling::{Feed, Tiling};
use crate::transfer::Movers;

/// No formula makes this few elements worth a second thread.
const TINY: usize = 512;
/// Results that start fewer bytes apart are written in rounds, each of at least so many elements for a call.
const INTERLEAVED: usize = 1024;
const ROUND: usize = 8192;

/// The kernel of formula `F` at level `L`.
pub fn kernel<F: Formula, L: Level>(op: &'static PointwiseOp, calls: &[PointwiseCall<'_>]) -> Result<()> {
    run(op, calls, Some(&const { Table::of::<F, L, Elementwise<F>>() }), L::movers(), L::passes())
}

/// The kernel of `copy`, which moves elements in their own dtypes.
#[cfg(not(test))]
#[allow(clippy::extra_unused_type_parameters, reason = "it is registered as a formula's kernel is")]
pub(crate) fn copy_kernel<F, L: Level>(op: &'static PointwiseOp, calls: &[PointwiseCall<'_>]) -> Result<()> {
    run(op, calls, None, L::movers(), None)
}

/// What a call and its followers have in common.
struct Job<'a> {
    call: &'a PointwiseCall<'a>,
    code: Option<Loop>,
    passes: Option<Box<Passes>>,
    feed: Feed,
    transposed: Option<usize>,
    overlap_width: usize,
    /// A bit for each of the loop's options that is a tensor.
    tensor_options: u32,
}

impl<'a> Job<'a> {
    /// For a call so small that the shape of its tiles does not matter.
    #[inline(always)]
    fn tiny(call: &'a PointwiseCall<'a>, mut code: Option<Loop>) -> Self {
        let (mut options, mut tensor_options) = (code.map_or(0, |code| code.options), 0);
        while options != 0 {
            let index = options.trailing_zeros();
            tensor_options |= u32::from(matches!(call.inputs()[index as usize].source, Source::Operand(_))) << index;
            options &= options - 1;
        }
        code.iter_mut().for_each(|code| code.vector.halves &= tensor_options == 0);
        Self {
            call,
            code,
            passes: None,
            feed: Feed::Buffers,
            transposed: None,
            overlap_width: usize::MAX,
            tensor_options,
        }
    }

    fn new(call: &'a PointwiseCall<'a>, code: Option<Loop>, passes: Option<Box<Passes>>) -> Self {
        let job = Self::tiny(call, code);
        let job = Self { passes: passes.filter(|_| job.tensor_options == 0), ..job };
        let feed = job.body().feed(call);
        Self { feed, transposed: call.iter().tile_dim(), overlap_width: job.body().overlap_width(call, feed), ..job }
    }

    #[inline(always)]
    fn tiling(&self, shape: &[usize]) -> Tiling {
        Tiling::of(shape, self.transposed, self.feed, self.passes.is_some())
    }

    #[inline(always)]
    fn body(&self) -> Body<'_> {
        self.passes.as_deref().map(Body::Passes).or(self.code.as_ref().map(Body::Loop)).unwrap_or(Body::Copy)
    }

    /// The tiles and the nanoseconds of the call, and then of each follower.
    fn sizes(&self, op: &PointwiseOp) -> impl Iterator<Item = (usize, usize)> {
        let (call, iter) = (self.call, self.call.iter());
        // For 64 elements: a core moves 32 bytes or does 4 vector operations in a nanosecond. Narrow lanes take up to
        // four times the elements in a vector.
        let bytes: usize = iter.operands().iter().map(|operand| operand.dtype().size().max(4)).sum();
        let pace = 2 * bytes + op.cost(call) * call.compute().lane_bits() as usize / 32;
        let pace = if self.passes.is_some() { pace / 4 } else { pace };
        let nanoseconds = move |numel: usize| 50 + numel.saturating_mul(pace) / 64;
        let followers = call.followers().lens().iter().map(move |&len| (self.tiling(&[len]).count, nanoseconds(len)));
        std::iter::once((self.tiling(iter.shape()).count, nanoseconds(iter.numel()))).chain(followers)
    }

    /// Runs some tiles, or else all, of the call or of one of its followers. A fault comes with that one's place in
    /// the list.
    #[inline(always)]
    fn run(
        &self,
        follower: Option<usize>,
        tiles: Option<Range<usize>>,
        movers: &Movers,
    ) -> Option<(Option<usize>, context::Failure)> {
        let operands = Operands::of(self.call.iter(), follower.map(|index| (self.call.followers(), index)));
        let tiling = self.tiling(operands.shape());
        if let Some(next) = follower.map(|index| index + 1).filter(|&next| next < self.call.followers().lens().len()) {
            self.call.followers().addresses(next).iter().for_each(|&start| prefetch::start(start));
        }
        let mut feeder = Feeder::new(self.call, operands, self.body(), movers, &tiling);
        let watch = context::Watch::start();
        for tile in tiling.tiles(operands.shape(), tiles.unwrap_or(0..tiling.count)) {
            if self.tensor_options == 0 {
                feeder.run(tile, self.overlap_width)
            } else {
                feeder.run_with_tensor_options(tile, self.tensor_options)
            }
        }
        let fault = watch.finish()?;
        Some((follower.map(|index| self.call.followers().list_indices()[index]).or(self.call.list_index()), fault))
    }
}

fn run(
    op: &PointwiseOp,
    calls: &[PointwiseCall<'_>],
    loops: Option<&Table>,
    movers: &Movers,
    table: Option<narrow::Table>,
) -> Result<()> {
    OpCall::check_all(calls, op)?;
    calls.first().map_or(Ok(()), |call| check_device(call.iter()))?;
    let code = |call: &PointwiseCall<'_>| loops.map(|loops| *loops.get(call.compute()));
    if let [call] = calls
        && call.iter().numel() <= TINY
        && call.followers().lens().is_empty()
    {
        return Job::tiny(call, code(call)).run(None, None, movers).map_or(Ok(()), team::failure);
    }
    run_together(op, calls, &code, movers, table)
}

#[inline(never)]
fn run_together(
    op: &PointwiseOp,
    calls: &[PointwiseCall<'_>],
    code: &dyn Fn(&PointwiseCall<'_>) -> Option<Loop>,
    movers: &Movers,
    table: Option<narrow::Table>,
) -> Result<()> {
    let passes = |call| Passes::of(op, call, table?).map(Box::new);
    let jobs: SmallVec<[_; 1]> = calls.iter().map(|call| Job::new(call, code(call), passes(call))).collect();
    if are_interleaved(calls) {
        return run_in_rounds(op, &jobs, movers);
    }
    // Each call is an item of the list, and so is each of its followers.
    let ends: SmallVec<[usize; 1]> =
        calls.iter().scan(0, |end, call| Some((*end += 1 + call.followers().lens().len(), *end).1)).collect();
    let lent = Lent(&jobs);
    let fault = team::run_list(jobs.iter().flat_map(|job| job.sizes(op)), &|item, tiles| {
        let index = ends.partition_point(|&end| end <= item);
        let job = &lent.get()[index];
        job.run((item + job.call.followers().lens().len()).checked_sub(ends[index]), Some(tiles), movers)
    });
    fault.map_or(Ok(()), team::failure)
}

/// Whether long calls write their results between each other's, as the parts of a `cat` along an inner dim do.
fn are_interleaved(calls: &[PointwiseCall<'_>]) -> bool {
    let start = |call: &PointwiseCall<'_>| call.iter().operands()[0].data().addr();
    matches!(calls, [first, second, ..] if start(first).abs_diff(start(second)) < INTERLEAVED)
        && calls.iter().all(|call| call.iter().numel() >= ROUND && call.followers().lens().is_empty())
}

/// Takes a share of each job in turn, so that memory which they all write is fetched once.
fn run_in_rounds(op: &PointwiseOp, jobs: &[Job<'_>], movers: &Movers) -> Result<()> {
    let sizes: Vec<_> = jobs.iter().flat_map(|job| job.sizes(op)).collect();
    // Threads share the rounds, so the longest job sets their number. A short one has no tile in some.
    let rounds_of = |(job, &(tiles, _)): (&Job<'_>, &(usize, usize))| tiles.min(job.call.iter().numel() / ROUND);
    let rounds = jobs.iter().zip(&sizes).map(rounds_of).max().unwrap_or(0);
    let (nanoseconds, lent) = (sizes.iter().map(|&(_, time)| time).fold(0, usize::saturating_add), Lent(jobs));
    let run = |round| {
        let run = move |(job, &(tiles, _)): (&Job<'_>, _)| job.run(None, Some(share(tiles, round, rounds)), movers);
        lent.get().iter().zip(&sizes).filter_map(run).min()
    };
    let fault = team::run_list(std::iter::once((rounds, nanoseconds)), &|_, rounds| rounds.filter_map(run).min());
    fault.map_or(Ok(()), team::failure)
}
