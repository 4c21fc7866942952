//! Cuts a reduction into passes. This fixes the order of combination, so it depends on shape and strides, and
//! never on addresses or on the GPU.

use polyop_core::Result;
use polyop_core::kernel::{MAX_RUN, ReductionCall, ReductionOp, Source};
use smallvec::SmallVec;

use super::operands::{Operands, Pattern};
use super::reduce::{MERGE_RUN, Reduce};
use super::{Op, Spec, Walk, short};
use crate::launch::{Batch, Entry, Queue, THREADS};
use crate::ptx::{Axes, Builder, Record};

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

    fn first(op: &ReductionOp, call: &ReductionCall<'_>) -> Self {
        let (iter, (count, results)) = (call.iter(), call.counts());
        let kept = iter.reduced_dims();
        let mut inputs = call.inputs().iter().filter_map(|slot| match slot.source {
            Source::Operand(index) => Some(iter.operands()[usize::from(index)].strides()),
            _ => None,
        });
        let across = iter.shape()[kept] >= 4 && inputs.all(|strides| strides[kept].abs() <= strides[0].abs());
        Self::new(count, results, !across, across || op.state_len(call) > 2, MAX_RUN)
    }

    fn next(self, results: usize) -> Option<Self> {
        (self.splits > 1).then(|| Self::new(self.splits, results, results < BUSY / 8, false, MERGE_RUN))
    }
}

/// A call, and where in the scratch memory its pass reads and writes states.
struct Planned {
    call: usize,
    pass: Pass,
    from: usize,
    to: usize,
}

/// Runs calls of a reduction.
pub fn reduction(queue: &dyn Queue, op: &'static ReductionOp, calls: &[ReductionCall<'_>]) -> Result<()> {
    let state_bytes = |call: &ReductionCall<'_>, pass: Pass| match pass.splits {
        1 => 0,
        splits => (splits * call.counts().1 * op.state_len(call) * call.compute().lane_bits() as usize / 8)
            .next_multiple_of(16),
    };
    let (mut planned, mut bytes) = (SmallVec::<[Planned; 1]>::with_capacity(calls.len()), 0);
    for (index, call) in calls.iter().enumerate() {
        let pass = Pass::first(op, call);
        planned.push(Planned { call: index, pass, from: 0, to: bytes });
        bytes += std::iter::successors(Some(pass), |pass| pass.next(call.counts().1))
            .map(|pass| state_bytes(call, pass))
            .sum::<usize>();
    }
    let generate = |b: &mut Builder, entry: Entry, spec: &Spec, example: usize| match spec.walk {
        Walk::Reduce(reduce) => reduce.generate(b, entry, &spec.operands, op, &calls[example]),
        Walk::Short(short) => short.generate(b, entry, &spec.operands, op, &calls[example]),
        _ => unreachable!("planned below"),
    };
    queue.with_scratch(bytes, &mut |scratch| {
        let mut merges = false;
        while !planned.is_empty() {
            let mut batch = Batch::new(queue, &generate);
            for item in &planned {
                let mut record = Record::default();
                let (spec, blocks) = item.describe(op, &calls[item.call], merges, scratch.addr().get(), &mut record);
                let group = batch.group(spec, item.call);
                batch.add(group, blocks, &mut record)?;
            }
            batch.finish()?;
            planned.retain(|item| {
                let call = &calls[item.call];
                (item.from, item.to) = (item.to, item.to + state_bytes(call, item.pass));
                item.pass.next(call.counts().1).map(|next| item.pass = next).is_some()
            });
            merges = true;
        }
        Ok(())
    })
}

impl Planned {
    /// Writes what `Reduce::generate` reads.
    fn describe(
        &self,
        op: &'static ReductionOp,
        call: &ReductionCall<'_>,
        merges: bool,
        scratch: usize,
        record: &mut Record,
    ) -> (Spec, usize) {
        let (iter, pass, (reduced, kept), results) = (call.iter(), self.pass, call.shapes(), call.counts().1);
        // The margin keeps an index that steps past the end from wrapping.
        let wide = !iter.fits_32_bits() || iter.numel().max(results) > 1 << 30;
        let mut operands = Operands::of(iter, call.inputs(), call.outputs());
        if !merges && short::suits(call) {
            let (walk, blocks) = short::plan(call, &mut operands, record);
            return (Spec { op: Op::Reduction(op), compute: call.compute(), walk, operands }, blocks);
        }
        let group = if pass.along && !merges { 16 / operands.widest_input() } else { 1 };
        operands.choose_patterns(|index| match merges || index < iter.outputs() {
            true => Pattern::Uniform,
            false => Pattern::of(iter.shape(), &iter.operands()[index], reduced.len(), group),
        });
        Operands::write(record, iter, call.inputs());
        record.long((scratch + self.from) as u64);
        record.long((scratch + self.to) as u64);
        record.word(pass.team.ilog2());
        [pass.count, pass.chunk, results, pass.splits].into_iter().for_each(|count| record.index(count as isize, wide));
        Axes::write(record, &[results, pass.splits], wide);
        Operands::write_kept(record, iter, wide);
        let reduced = if merges { &[pass.count][..] } else { reduced };
        Axes::write(record, reduced, wide);
        operands.write_strides(record, iter, reduced.len(), wide);

        let (reduced, kept, group, is_empty) = (reduced.len() as u8, kept.len() as u8, group as u8, pass.count == 0);
        let walk =
            Walk::Reduce(Reduce { reduced, kept, group, wide, merges, is_empty, teams: pass.team > 1 || pass.along });
        (
            Spec { op: Op::Reduction(op), compute: call.compute(), walk, operands },
            (results * pass.splits * pass.team).div_ceil(THREADS),
        )
    }
}
