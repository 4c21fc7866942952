//! Cuts a reduction into passes. This fixes the order of combination, so it depends on shape and strides, and
//! never on addresses or on the GPU.

use polyop_core::Result;
use polyop_core::kernel::{IterOperand, MAX_RUN, ReductionCall, ReductionOp, Source};
use smallvec::SmallVec;

use super::operands::{Operands, Pattern};
use super::reduce::{MERGE_RUN, Reduce};
use super::{Op, Spec, Walk, short};
use crate::ir::Builder;
use crate::launch::{Batch, Entry, Queue, THREADS};
use crate::parts::{Axes, Record};

/// Threads that keep a large GPU busy for two waves.
const BUSY: usize = 1 << 19;
/// The most runs that a thread combines one after the other, which bounds the drift of a sum.
const MAX_STEPS: usize = 16;
const WARP: usize = 32;

/// One kernel's share of a call: it turns `count` items of each result into `splits` states, or finishes.
#[derive(Clone, Copy, Debug)]
struct Pass {
    count: usize,
    /// Threads that work on one split of one result: a power of two.
    team: usize,
    /// Items in a split.
    chunk: usize,
    splits: usize,
    /// Whether a team's threads take neighbouring items.
    along: bool,
}

impl Pass {
    /// `heavy` says that combining a team's states, or writing them, costs enough to give each thread more items.
    fn new(count: usize, results: usize, along: bool, heavy: bool, run: usize) -> Self {
        let steps = (count.saturating_mul(results) / (run * BUSY) * if heavy { 2 } else { 1 }).clamp(1, MAX_STEPS);
        let (most, enough) = (1 << (count / run).max(1).ilog2(), (count / (run * steps)).next_power_of_two().max(WARP));
        let team = if along { THREADS.min(most).min(enough) } else { 1 };
        // A few more steps cost less than another launch.
        let chunk =
            if count <= team * run * (2 * steps).clamp(4, MAX_STEPS) { count.max(1) } else { team * run * steps };
        Self { count, team, chunk, splits: count.div_ceil(chunk).max(1), along }
    }

    /// The first pass of a call, or of a follower of `count` elements.
    fn first(op: &ReductionOp, call: &ReductionCall<'_>) -> impl Fn(usize) -> Self {
        let (iter, results) = (call.iter(), call.counts().1);
        let kept = iter.reduced_dims();
        let mut inputs = call.inputs().iter().filter_map(|slot| match slot.source {
            Source::Operand(index) => Some(iter.operands()[usize::from(index)].strides()),
            _ => None,
        });
        let across = iter.shape()[kept] >= 4 && inputs.all(|strides| strides[kept].abs() <= strides[0].abs());
        let heavy = across || op.state_len(call) > 2;
        move |count| Self::new(count, results, !across, heavy, MAX_RUN)
    }

    fn next(self, results: usize) -> Option<Self> {
        (self.splits > 1).then(|| Self::new(self.splits, results, results < BUSY / 8, false, MERGE_RUN))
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

/// The words that end a record and say what a pass does.
const PASS_WORDS: usize = 12;
/// Past this count, indices have 64 bits. The margin keeps one that steps past the end from wrapping.
const NARROW: usize = 1 << 30;

/// Runs calls of a reduction.
pub fn reduction(queue: &dyn Queue, op: &'static ReductionOp, calls: &[ReductionCall<'_>]) -> Result<()> {
    super::check(op, calls)?;
    let (mut planned, bytes) = plan(op, calls);
    let generate = |b: &mut Builder, entry: Entry, spec: &Spec, example: usize| match spec.walk {
        Walk::Reduce(reduce) => reduce.generate(b, entry, &spec.operands, op, &calls[example]),
        Walk::Short(short) => short.generate(b, entry, &spec.operands, op, &calls[example]),
        _ => unreachable!("planned below"),
    };
    queue.with_scratch(bytes, &mut |scratch| {
        let (scratch, mut merges) = (scratch.addr().get(), false);
        while !planned.is_empty() {
            let mut batch = Batch::new(queue, &generate);
            for alike in planned.chunk_by(|a, b| a.call == b.call && a.is_regular && b.is_regular) {
                let (first, mut record) = (&alike[0], Record::default());
                let (leader, follower) = (&calls[first.call], first.follower.map(|at| calls[first.call].follower(at)));
                let (spec, blocks) = first.describe(op, follower.as_ref().unwrap_or(leader), merges, &mut record);
                let group = batch.group(spec, first.call);
                batch.add(group, &mut record, alike.len(), |index, record| {
                    if let Some(follower) = alike[index].follower {
                        Operands::rewrite_addresses(record, leader.followers().addresses(follower));
                    }
                    let list_index = alike[index].follower.map(|at| leader.followers().list_indices()[at]);
                    (
                        blocks.unwrap_or_else(|| alike[index].write_pass(scratch, record)),
                        list_index.or(leader.list_index()),
                    )
                })?;
            }
            batch.finish()?;
            planned.retain(|item| {
                (item.from, item.to) = (item.to, item.to + item.state_bytes(item.pass));
                item.pass.next(item.results).map(|next| item.pass = next).is_some()
            });
            merges = true;
        }
        Ok(())
    })
}

/// The first pass of each call and follower, and the bytes of scratch memory that all passes need.
fn plan(op: &ReductionOp, calls: &[ReductionCall<'_>]) -> (SmallVec<[Planned; 1]>, usize) {
    let members = calls.iter().map(|call| 1 + call.followers().lens().len()).sum();
    let (mut planned, mut bytes) = (SmallVec::with_capacity(members), 0_usize);
    for (index, call) in calls.iter().enumerate() {
        let (first, (count, results), followers) = (Pass::first(op, call), call.counts(), call.followers());
        let split_bytes = results * op.state_len(call) * call.compute().lane_bits() as usize / 8;
        let mut add = |follower, count, input: Option<*mut u8>| {
            let is_regular =
                (MAX_RUN + 1..=NARROW).contains(&count) && input.is_some_and(|input| input.addr().is_multiple_of(16));
            let pass = first(count);
            let item = Planned { call: index, follower, is_regular, results, split_bytes, pass, from: 0, to: bytes };
            let passes = std::iter::successors(Some(pass), |pass| pass.next(results));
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

    /// Writes what the kernel reads, with room for the pass at its end. A short call has no passes, and gives its
    /// blocks here.
    fn describe(
        &self,
        op: &'static ReductionOp,
        call: &ReductionCall<'_>,
        merges: bool,
        record: &mut Record,
    ) -> (Spec, Option<usize>) {
        let (iter, pass, (reduced, kept)) = (call.iter(), self.pass, call.shapes());
        let wide = !iter.fits_32_bits() || iter.numel().max(self.results) > NARROW;
        let mut operands = Operands::of(iter, call.inputs(), call.outputs());
        if !merges && short::suits(call) {
            let (walk, blocks) = short::plan(call, &mut operands, record);
            return (
                Spec {
                    op: Op::Reduction(op),
                    compute: call.compute(),
                    walk,
                    operands,
                    can_fail: call.summary().can_fail,
                },
                Some(blocks),
            );
        }
        let group = if pass.along && !merges { 16 / operands.widest_input() } else { 1 };
        operands.choose_patterns(|index| match merges || index < iter.output_count() {
            true => Pattern::Uniform,
            false => Pattern::of(iter, index, group),
        });
        Operands::write(record, iter, call.inputs());
        Operands::write_kept(record, iter, wide);
        let reduced = if merges { &[pass.count][..] } else { reduced };
        Axes::write(record, reduced, wide);
        operands.write_strides(record, iter, reduced.len(), wide);
        record.index(self.results as isize, wide);
        Axes::write(record, &[self.results, pass.splits], wide);
        (0..PASS_WORDS / 2).for_each(|_| record.long(0));

        let (reduced, kept, group, is_empty) = (reduced.len() as u8, kept.len() as u8, group as u8, pass.count == 0);
        let walk = Walk::Reduce(Reduce { reduced, kept, group, wide, merges, is_empty, teams: pass.along });
        (
            Spec { op: Op::Reduction(op), compute: call.compute(), walk, operands, can_fail: call.summary().can_fail },
            None,
        )
    }

    /// Fills in the end of a record, and gives the blocks.
    #[inline]
    fn write_pass(&self, scratch: usize, record: &mut [u32]) -> usize {
        let (Pass { count, team, chunk, splits, .. }, start) = (self.pass, record.len() - PASS_WORDS);
        let values = [scratch + self.from, scratch + self.to, count, chunk, splits, team.ilog2() as usize];
        Record::rewrite(&mut record[start..], values);
        (self.results * splits * team).div_ceil(THREADS)
    }
}
