//! Cuts a reduction into passes. This fixes the order of combination, so it depends on shape, strides and the size of a
//! block, and never on addresses or on how large the GPU is.

use std::ptr::NonNull;

use polyop_core::Result;
use polyop_core::kernel::{IterOperand, MAX_RUN, ReductionCall, ReductionOp, Source, Stage};
use smallvec::SmallVec;

use super::operands::{Operands, Pattern};
use super::reduce::Reduce;
use super::{Op, Spec, Walk, short};
use crate::Limits;
use crate::ir::Ty;
use crate::launch::{Batch, Queue};
use crate::parts::{Record, Shape};

/// Threads that keep a large GPU busy for two waves.
const BUSY: usize = 1 << 19;
/// The most runs that a thread combines one after the other, which bounds the drift of a sum.
const MAX_STEPS: usize = 16;
/// States that a thread merges at a time.
const MERGE_RUN: usize = 4;
/// A team of fewer threads reads too little memory at a time.
const SMALL_TEAM: usize = 32;

/// The most elements that a thread folds at once. Each takes a copy of the formula, and where those grow, a driver takes
/// tens of seconds for a kernel with many large ones.
pub(super) fn longest_run(limits: &Limits, call: &ReductionCall<'_>) -> usize {
    const STEPS: usize = 5000;
    match limits.growth(call.compute()) {
        1 => MAX_RUN,
        growth => 1 << (STEPS * MAX_RUN / (growth * call.summary().steps.max(1))).clamp(2, MAX_RUN).ilog2(),
    }
}

/// One kernel's share of a call: it turns `count` items of each result into `splits` states, or finishes.
#[derive(Clone, Copy, Debug)]
struct Pass {
    count: usize,
    /// Threads that work on one split of one result: a power of two.
    team: usize,
    /// Items in a split.
    chunk: usize,
    splits: usize,
    /// The most items that a thread takes at once.
    run: usize,
    /// Whether a team's threads take neighbouring items.
    along: bool,
}

impl Pass {
    /// `heavy` says that combining a team's states, or writing them, costs enough to give each thread more items.
    fn new(threads: usize, count: usize, results: usize, along: bool, heavy: bool, run: usize) -> Self {
        // A list plans this for each member, so it shifts where it would divide.
        let (runs, all_runs) = (count >> run.ilog2(), count.saturating_mul(results) >> run.ilog2());
        let steps = (all_runs / BUSY * if heavy { 2 } else { 1 }).clamp(1, MAX_STEPS);
        let turns = if steps == 1 { runs } else { runs / steps };
        let (most, enough) = (1 << runs.max(1).ilog2(), turns.next_power_of_two().max(SMALL_TEAM));
        let team = if along { threads.min(most).min(enough) } else { 1 };
        // A few more steps cost less than another launch.
        let chunk =
            if count <= team * run * (2 * steps).clamp(4, MAX_STEPS) { count.max(1) } else { team * run * steps };
        Self { count, team, chunk, splits: if count <= chunk { 1 } else { count.div_ceil(chunk) }, run, along }
    }

    /// The first pass of a call, or of a follower of `count` elements.
    fn first(limits: &Limits, op: &ReductionOp, call: &ReductionCall<'_>) -> impl Fn(usize) -> Self {
        let (iter, results) = (call.iter(), call.counts().1);
        let kept = iter.reduced_dims();
        let mut inputs = call.inputs().iter().filter_map(|slot| match slot.source {
            Source::Operand(index) => Some(iter.operands()[usize::from(index)].strides()),
            _ => None,
        });
        let across = iter.shape()[kept] >= 4 && inputs.all(|strides| strides[kept].abs() <= strides[0].abs());
        let heavy = across || op.state_len(call) > 2;
        let (threads, run) = (limits.threads, longest_run(limits, call));
        move |count| Self::new(threads, count, results, !across, heavy, run)
    }

    fn next(self, threads: usize, results: usize) -> Option<Self> {
        (self.splits > 1).then(|| Self::new(threads, self.splits, results, results < BUSY / 8, false, MERGE_RUN))
    }
}

/// A call or one of its followers, and where in the scratch memory its pass reads and writes states.
struct Planned {
    call: usize,
    follower: Option<usize>,
    /// Whether it is long and aligned, with 32-bit indices. Such members of one call take the same kernels.
    is_regular: bool,
    results: usize,
    /// The bytes in the states of one split.
    split_bytes: usize,
    pass: Pass,
    from: usize,
    to: usize,
}

/// Past this count, indices have 64 bits. The margin keeps one that steps past the end from wrapping.
const NARROW: usize = 1 << 30;

/// Runs calls of a reduction.
pub fn reduction(queue: &dyn Queue, op: &'static ReductionOp, calls: &[ReductionCall<'_>]) -> Result<()> {
    super::check(queue.limits(), op, calls)?;
    let (planned, bytes) = plan(queue.limits(), op, calls);
    let scratch = (bytes > 0).then(|| queue.allocate(bytes)).transpose()?;
    let result = run_passes(queue, op, calls, planned, scratch.unwrap_or(NonNull::dangling()).addr().get());
    // SAFETY: it was allocated above, and a driver frees after the work that has been queued.
    scratch.into_iter().for_each(|scratch| unsafe { queue.free(scratch, bytes) });
    result
}

fn run_passes(
    queue: &dyn Queue,
    op: &'static ReductionOp,
    calls: &[ReductionCall<'_>],
    mut planned: SmallVec<[Planned; 1]>,
    scratch: usize,
) -> Result<()> {
    let trace =
        |example: usize, stage: Option<Stage>| op.trace(&calls[example], stage.expect("a reduction has stages"));
    let (limits, mut record, mut merges) = (queue.limits(), Record::default(), false);
    while !planned.is_empty() {
        let mut batch = Batch::new(queue, &trace);
        for alike in planned.chunk_by(|a, b| a.call == b.call && a.is_regular && b.is_regular) {
            let (first, leader) = (&alike[0], &calls[alike[0].call]);
            let follower = first.follower.map(|at| leader.follower(at));
            let (call, followers) = (follower.as_ref().unwrap_or(leader), leader.followers());
            let mut operands = Operands::write(&mut record, call.iter(), call.inputs(), call.outputs());
            let (walk, blocks) = match !merges && short::suits(limits, call) {
                true => short::plan(limits, call, &mut operands, &mut record),
                false => (Walk::Reduce(first.describe(call, merges, &mut operands, &mut record)), 0),
            };
            let addresses = operands.addresses;
            let group = batch.group(Spec::of(Op::Reduction(op), call, walk, operands), first.call);
            batch.add(group, &mut record, alike.len(), |index, record| {
                let member = &alike[index];
                if let Some(follower) = member.follower {
                    addresses.rewrite(record, followers.addresses(follower).iter().map(|address| address.addr()));
                }
                let blocks = if let Walk::Reduce(reduce) = &walk {
                    member.write_pass(limits, reduce, scratch, record)
                } else {
                    blocks
                };
                (blocks, member.follower.map(|at| followers.list_indices()[at]).or(leader.list_index()))
            })?;
        }
        batch.finish()?;
        planned.retain(|item| {
            (item.from, item.to) = (item.to, item.to + item.state_bytes(item.pass));
            item.pass.next(limits.threads, item.results).map(|next| item.pass = next).is_some()
        });
        merges = true;
    }
    Ok(())
}

/// The first pass of each call and follower, and the bytes of scratch memory that all passes need.
fn plan(limits: &Limits, op: &ReductionOp, calls: &[ReductionCall<'_>]) -> (SmallVec<[Planned; 1]>, usize) {
    let members = calls.iter().map(|call| 1 + call.followers().lens().len()).sum();
    let (mut planned, mut bytes) = (SmallVec::with_capacity(members), 0_usize);
    for (index, call) in calls.iter().enumerate() {
        let (first, (count, results), followers) = (Pass::first(limits, op, call), call.counts(), call.followers());
        let split_bytes = results * op.state_len(call) * call.compute().lane_bits() as usize / 8;
        let mut add = |follower, count, input: Option<*mut u8>| {
            let is_regular =
                (MAX_RUN + 1..=NARROW).contains(&count) && input.is_some_and(|input| input.addr().is_multiple_of(16));
            let pass = first(count);
            let item = Planned { call: index, follower, is_regular, results, split_bytes, pass, from: 0, to: bytes };
            let passes = std::iter::successors(Some(pass), |pass| pass.next(limits.threads, results));
            bytes = passes.map(|pass| item.state_bytes(pass)).fold(bytes, usize::saturating_add);
            planned.push(item);
        };
        add(None, count, call.iter().operands().last().map(IterOperand::data));
        for (follower, &count) in followers.lens().iter().enumerate() {
            add(Some(follower), count, followers.addresses(follower).last().copied());
        }
    }
    (planned, bytes)
}

impl Planned {
    fn state_bytes(&self, pass: Pass) -> usize {
        if pass.splits == 1 { 0 } else { (pass.splits * self.split_bytes).next_multiple_of(16) }
    }

    /// Writes what the kernel reads, with room for the pass.
    fn describe(&self, call: &ReductionCall<'_>, merges: bool, operands: &mut Operands, record: &mut Record) -> Reduce {
        let (iter, pass) = (call.iter(), self.pass);
        let ty = if iter.fits_32_bits() && iter.numel().max(self.results) <= NARROW { Ty::U32 } else { Ty::U64 };
        let group = if pass.along && !merges { 16 / operands.widest_input() } else { 1 };
        operands.choose_patterns(|index| match merges || index < iter.output_count() {
            true => Pattern::Uniform,
            false => Pattern::of(iter, index, group),
        });
        let reduced = if merges { &[pass.count][..] } else { call.shapes().0 };
        operands.write_strides(record, ty, iter, 0..reduced.len());
        Reduce {
            reduced: Shape::write(record, ty, reduced),
            kept: operands.write_kept(record, ty, iter),
            results: record.one(ty, self.results),
            tasks: Shape::write(record, ty, &[self.results, pass.splits]),
            pass: record.list(Ty::U64, [0; 6]),
            run: pass.run as u8,
            group: group as u8,
            merges,
            is_empty: pass.count == 0,
            teams: pass.along,
        }
    }

    /// Puts its pass in a record, and gives the blocks.
    #[inline]
    fn write_pass(&self, limits: &Limits, reduce: &Reduce, scratch: usize, record: &mut [u32]) -> usize {
        let Pass { count, team, chunk, splits, .. } = self.pass;
        reduce
            .pass
            .rewrite(record, [scratch + self.from, scratch + self.to, count, chunk, splits, team.ilog2() as usize]);
        (self.results * splits * team + limits.threads - 1) >> limits.threads.ilog2()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_cover_every_item_with_short_chains_and_end_in_one_split() {
        let counts = || (0..36).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (3 << bits) + 1]);
        for (threads, along, heavy) in [(128, true, false), (256, true, true), (256, false, true)] {
            for (count, results) in counts().flat_map(|count| [1, 3, 1000, 1 << 20].map(|results| (count, results))) {
                let first = Pass::new(threads, count, results, along, heavy, MAX_RUN);
                let passes: Vec<_> =
                    std::iter::successors(Some(first), |pass| pass.next(threads, results)).take(8).collect();
                assert_eq!(passes[passes.len() - 1].splits, 1, "{passes:?}");
                for pass in passes {
                    assert!(pass.team.is_power_of_two() && pass.team <= threads, "{pass:?}");
                    assert_eq!(pass.splits, pass.count.div_ceil(pass.chunk).max(1), "{pass:?}");
                    assert!(pass.chunk <= pass.team * MAX_RUN * MAX_STEPS, "{pass:?}");
                }
            }
        }
    }
}
