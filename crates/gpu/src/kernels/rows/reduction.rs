//! Runs reductions: a pass over the elements, and more over the states of rows that have several tiles.

use polyop_core::Result;
use polyop_core::kernel::{IterOperand, MAX_RUN, ReductionCall, ReductionOp, Stage};
use smallvec::SmallVec;

use super::pass::{FEW_THREADS, NARROW, Pass, Survey};
use super::{Grip, Job, short};
use crate::Limits;
use crate::kernels::{Op, Operands, Spec, Walk, check};
use crate::launch::{Batch, Queue, with_scratch};
use crate::parts::Record;

/// The most items in a tile, and the bytes that it should read. Chosen on the race's `reduce` group.
const CELLS: usize = 1024;
const TILE_BYTES: usize = 64 << 10;

/// A call or one of its followers, and where in the scratch memory its pass reads and writes states.
struct Planned {
    call: usize,
    follower: Option<usize>,
    /// Whether it is long and aligned, with 32-bit indices. Such members of one call take the same kernels.
    is_regular: bool,
    pass: Pass,
    from: usize,
    to: usize,
}

/// Runs calls of a reduction.
pub fn reduction(queue: &dyn Queue, op: &'static ReductionOp, calls: &[ReductionCall<'_>]) -> Result<()> {
    check(queue.limits(), op, calls)?;
    let survey = |call| Survey::of(queue.limits(), call, u32::MAX, 0);
    let surveys: SmallVec<[_; 1]> = calls.iter().map(survey).collect::<Result<_>>()?;
    let (planned, bytes) = plan(queue.limits(), calls, &surveys)?;
    with_scratch(queue, bytes, |scratch| run_passes(queue, op, (calls, &surveys), planned, scratch))
}

fn run_passes(
    queue: &dyn Queue,
    op: &'static ReductionOp,
    (calls, surveys): (&[ReductionCall<'_>], &[Survey]),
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
            let (walk, blocks) = match !merges && short::suits(call) {
                true => short::plan(limits, call, &mut operands, &mut record),
                false => (Walk::Rows(first.pass.describe(call, Job::Reduce, &mut operands, &mut record)), 0),
            };
            let addresses = operands.addresses;
            let group = batch.group(Spec::of(Op::Reduction(op), call, walk, operands), first.call);
            batch.add(group, &mut record, alike.len(), |index, record| {
                let Planned { follower, pass, from, to, .. } = &alike[index];
                if let Some(follower) = *follower {
                    addresses.rewrite(record, followers.addresses(follower).iter().map(|address| address.addr()));
                }
                let list_index = follower.map(|at| followers.list_indices()[at]).or(leader.list_index());
                let Walk::Rows(template) = &walk else { return (blocks, list_index) };
                pass.write(
                    template,
                    [scratch + from, scratch + to],
                    if pass.splits > 1 { pass.splits } else { 0 },
                    record,
                );
                (pass.tiles * pass.splits, list_index)
            })?;
        }
        batch.finish()?;
        planned.retain(|item| {
            (item.from, item.to) = (item.to, item.to + state_bytes(&surveys[item.call], &item.pass));
            next(&surveys[item.call], &item.pass).map(|next| item.pass = next).is_some()
        });
        merges = true;
    }
    Ok(())
}

/// The pass over rows of `count` elements.
#[inline]
fn first(survey: &Survey, count: usize) -> Pass {
    // Where the tree is slow, each thread does as much as it can before that.
    if survey.side == 1 && survey.is_heavy {
        let grip = survey.grip_on_runs(count, survey.copies * survey.copies, CELLS);
        return survey.pass(Grip { threads: FEW_THREADS, ..grip }, count, CELLS);
    }
    let grip = survey.grip_on_runs(count, survey.runs_at_once(), CELLS);
    survey.pass(grip, count, (TILE_BYTES / MAX_RUN) >> (survey.element.ilog2() + grip.group.ilog2()))
}

#[inline]
fn next(survey: &Survey, pass: &Pass) -> Option<Pass> {
    (pass.splits > 1).then(|| survey.over_states(pass.splits))
}

/// The bytes of the states that a pass writes.
#[inline]
fn state_bytes(survey: &Survey, pass: &Pass) -> usize {
    if pass.splits == 1 { 0 } else { (pass.splits * survey.rows * survey.state_bytes).next_multiple_of(16) }
}

/// The first pass of each call and follower, and the bytes of scratch memory that all passes need.
fn plan(limits: &Limits, calls: &[ReductionCall<'_>], surveys: &[Survey]) -> Result<(SmallVec<[Planned; 1]>, usize)> {
    let members = calls.iter().map(|call| 1 + call.followers().lens().len()).sum();
    let (mut planned, mut bytes) = (SmallVec::with_capacity(members), 0_usize);
    for (index, (call, survey)) in calls.iter().zip(surveys).enumerate() {
        let is_regular = |count: usize, input: Option<*mut u8>| {
            (MAX_RUN + 1..=NARROW).contains(&count) && input.is_some_and(|input| input.addr().is_multiple_of(16))
        };
        let mut add = |follower, count: usize, is_regular, survey: &Survey| {
            let pass = first(survey, count);
            planned.push(Planned { call: index, follower, is_regular, pass, from: 0, to: bytes });
            let passes = std::iter::successors(Some(pass), |pass| next(survey, pass));
            bytes = passes.map(|pass| state_bytes(survey, &pass)).fold(bytes, usize::saturating_add);
        };
        let (count, followers) = (call.counts().0, call.followers());
        let is_leader_regular = is_regular(count, call.iter().operands().last().map(IterOperand::data));
        add(None, count, is_leader_regular, survey);
        // Alignment decides how wide the accesses are, and all regular members have the same.
        let mut regular = is_leader_regular.then_some(*survey);
        for (follower, &count) in followers.lens().iter().enumerate() {
            let is_regular = is_regular(count, followers.addresses(follower).last().copied());
            let own = match regular.filter(|_| is_regular) {
                Some(known) => known,
                None => Survey::of(limits, &call.follower(follower), u32::MAX, 0)?,
            };
            regular = regular.or(is_regular.then_some(own));
            add(Some(follower), count, is_regular, &own);
        }
    }
    Ok((planned, bytes))
}
