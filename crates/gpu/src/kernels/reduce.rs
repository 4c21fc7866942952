//! The reduction kernel. A team of threads takes one split of one result: each thread folds runs of it, and the
//! team combines its states in a tree. A later pass of the same kernel merges the splits' states.

use polyop_core::kernel::{MAX_RUN, ReductionCall, ReductionOp, Stage};
use polyop_core::trace::Program;

use super::operands::{Bound, Operands, Place};
use crate::ir::{Builder, Space, Ty, Value};
use crate::launch::{Entry, THREADS};
use crate::parts::{Axes, Faults};

/// States that a thread merges at a time.
pub(super) const MERGE_RUN: usize = 4;
/// Values in the fold of one element, past which its copies take the driver seconds to compile.
const LARGE_FOLD: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reduce {
    /// The ranks of the reduced and the kept dimensions.
    pub reduced: u8,
    pub kept: u8,
    /// Neighbouring elements that a thread loads at once.
    pub group: u8,
    /// Whether indices have 64 bits.
    pub wide: bool,
    /// Whether its items are the states of an earlier pass.
    pub merges: bool,
    pub is_empty: bool,
    /// Whether a team may have more than one thread.
    pub teams: bool,
}

type State = Vec<Value>;

/// A kernel being written.
struct Kernel<'a> {
    walk: Reduce,
    trace: &'a dyn Fn(Stage) -> Program,
    combine: Program,
    faults: Faults,
    /// With each address at the thread's result.
    bound: Bound<'a>,
    axes: Axes,
    /// The type of a state's words.
    word: Ty,
    /// The states of the last pass, at the thread's result.
    states: Value,
    count: Value,
    results: Value,
    team: Value,
    /// The thread's place in its team.
    member: Value,
}

impl Reduce {
    pub(super) fn generate(
        self,
        b: &mut Builder,
        entry: Entry,
        operands: &Operands,
        op: &ReductionOp,
        call: &ReductionCall<'_>,
    ) {
        let (Entry { block, mut reader, faults }, ty) = (entry, if self.wide { Ty::U64 } else { Ty::U32 });
        let (word, mut bound) =
            (if call.compute().lane_bits() == 32 { Ty::U32 } else { Ty::U64 }, operands.read(b, &mut reader));
        let kept = bound.read_kept(b, &mut reader, self.kept.into(), ty);
        let axes = Axes::read(b, &mut reader, self.reduced.into(), ty);
        bound.read_strides(b, &mut reader, self.reduced.into(), ty);
        let results = reader.read(b, ty);
        let tasks = Axes::read(b, &mut reader, 2, ty);
        let [from, to, count, chunk, splits] = [(); 5].map(|()| reader.read(b, Ty::U64));
        let [count, chunk, splits] = [count, chunk, splits].map(|number| b.convert(ty, number));
        let team_bits = if self.teams { reader.read(b, Ty::U32) } else { b.constant(Ty::U32, 0) };

        let (thread, one) = (b.thread(), b.constant(ty, 1));
        let [block, thread] = [block, thread].map(|index| b.convert(ty, index));
        let (global, team) = (b.mul_add(block, THREADS, thread), b.shl(one, team_bits));
        let (task, last_member) = (b.shr(global, team_bits), b.sub(team, one));
        let member = b.and(global, last_member);
        let [result, split] = tasks.split(b, task)[..] else { unreachable!("two axes") };
        bound = bound.at_result(b, &kept, result);
        let (trace, states) = (|stage| op.trace(call, stage), b.address(from, result, word.bits() / 8));
        let combine = trace(Stage::Combine);
        let kernel = Kernel {
            walk: self,
            trace: &trace,
            combine,
            faults,
            bound,
            axes,
            word,
            states,
            count,
            results,
            team,
            member,
        };

        // Threads past the last split get no items, but stay for their block's barrier.
        let (exists, start) = (b.lt(split, splits), b.mul(split, chunk));
        let rest = b.sub(count, start);
        let len = b.min(rest, chunk);
        let len = b.select(exists, len, 0_usize);
        let state = if self.is_empty {
            kernel.run(b, &trace(Stage::Empty), &[], &[]).remove(0)
        } else {
            kernel.reduce(b, start, len)
        };

        let is_first = b.eq(member, 0_usize);
        let writes = b.and(exists, is_first);
        b.when(writes, |b| {
            let (is_last_pass, is_split) = (b.eq(splits, 1_usize), b.ne(splits, 1_usize));
            b.when(is_last_pass, |b| kernel.finish(b, &state));
            b.when(is_split, |b| {
                let (mut address, tasks) = (b.address(to, task, word.bits() / 8), b.mul(results, splits));
                for &part in &state {
                    b.store(Space::Global, address, 0, word.bits() / 8, &[part]);
                    address = b.address(address, tasks, word.bits() / 8);
                }
            });
        });
    }
}

impl Kernel<'_> {
    /// Runs a stage that reads only scalars and states.
    fn run(&self, b: &mut Builder, program: &Program, first: &[Value], second: &[Value]) -> Vec<Vec<Value>> {
        let inputs = [&self.bound.scalars[..], &[first.to_vec(), second.to_vec()]].concat();
        b.run(program, &inputs, self.faults)
    }

    fn combine_into(&self, b: &mut Builder, state: &[Value], more: &[Value]) {
        let combined: Vec<_> =
            self.run(b, &self.combine, state, more)[0].iter().map(|&part| b.variable(part)).collect();
        state.iter().zip(combined).for_each(|(&part, value)| b.assign(part, value));
    }

    fn finish(&self, b: &mut Builder, state: &[Value]) {
        let results = self.run(b, &(self.trace)(Stage::Finish), state, &[]);
        self.bound.store_result(b, results);
    }

    /// The state of `len` items from `start` on. The team's first thread has it.
    fn reduce(&self, b: &mut Builder, start: Value, len: Value) -> State {
        let state: State = self.combine.outputs[0].iter().map(|_| b.constant(self.word, 0)).collect();
        let (next, end) = (b.variable(start), b.add(start, len));
        let absorb = |b: &mut Builder, run: usize| {
            let more = if self.walk.merges { self.merge(b, next, run) } else { self.fold(b, next, run) };
            let (is_first, is_later) = (b.eq(next, start), b.ne(next, start));
            b.when(is_first, |b| state.iter().zip(&more).for_each(|(&part, &value)| b.assign(part, value)));
            b.when(is_later, |b| self.combine_into(b, &state, &more));
            let after = b.mul_add(self.team, run, next);
            b.assign(next, after);
        };
        let has_whole = |b: &mut Builder, run: usize| {
            let after = b.mul_add(self.team, run, next);
            b.le(after, end)
        };
        // The longest runs while they last, then shorter ones, then single items. Each length is a copy of the fold, so
        // a large one gets fewer lengths.
        let longest = if self.walk.merges { MERGE_RUN } else { MAX_RUN };
        let is_large = (self.trace)(Stage::Fold(1)).types.len() > LARGE_FOLD;
        for run in (1..=longest.ilog2()).rev().step_by(if is_large { 2 } else { 1 }).map(|bits| 1 << bits) {
            if is_large || run == longest {
                b.repeat(|b| has_whole(b, run), |b| absorb(b, run));
            } else {
                let fits = has_whole(b, run);
                b.when(fits, |b| absorb(b, run));
            }
        }
        let has_one = |b: &mut Builder| {
            let own = b.add(next, self.member);
            b.lt(own, end)
        };
        b.repeat(has_one, |b| absorb(b, 1));
        if self.walk.teams {
            let holders = b.min(len, self.team);
            self.combine_team(b, &state, holders);
        }
        state
    }

    /// Folds the thread's `run` elements of the team's from `first` on.
    fn fold(&self, b: &mut Builder, first: Value, run: usize) -> State {
        let group = run.min(self.walk.group.into());
        let own = b.mul_add(self.member, group, first);
        let load = |step: usize| {
            let index = b.mul_add(self.team, step, own);
            let place = Place::new(b, &self.axes, index, group);
            self.bound.load(b, &place)
        };
        let loaded: Vec<_> = (0..run).step_by(group).map(load).collect();
        let runs = self.bound.runs(b, &loaded, group);
        b.run(&(self.trace)(Stage::Fold(run)), &runs, self.faults).remove(0)
    }

    /// Combines the thread's `run` states of the team's from `first` on.
    fn merge(&self, b: &mut Builder, first: Value, run: usize) -> State {
        let (own, tasks, bytes) = (b.add(self.member, first), b.mul(self.results, self.count), self.word.bits() / 8);
        let load = |step: usize| {
            let split = b.mul_add(self.team, step, own);
            let task = b.mul(split, self.results);
            let first = b.address(self.states, task, bytes);
            let part = |word: usize| {
                let address = b.address(first, tasks, word * bytes);
                b.load(Space::ReadOnly, self.word, address, 0, bytes)[0]
            };
            (0..self.combine.outputs[0].len()).map(part).collect()
        };
        let mut states: Vec<State> = (0..run).map(load).collect();
        while states.len() > 1 {
            states = states.chunks(2).map(|pair| self.run(b, &self.combine, &pair[0], &pair[1]).remove(0)).collect();
        }
        states.remove(0)
    }

    /// Combines the states of the team's first `holders` threads.
    fn combine_team(&self, b: &mut Builder, state: &[Value], holders: Value) {
        let [team, member, holders] = [self.team, self.member, holders].map(|count| b.convert(Ty::U32, count));
        let (lane, width) = (b.and(member, 31_usize), b.min(team, 32_usize));
        self.combine_warp(b, state, width, member, holders);
        let (warp_size, bytes) = (b.constant(Ty::U32, 32), self.word.bits() / 8);
        let spans_warps = b.lt(warp_size, team);
        b.when(spans_warps, |b| {
            let (shared, thread) = (b.shared(THREADS / 32 * state.len() * bytes), b.thread());
            let (warp, leads) = (b.shr(thread, 5_usize), b.eq(lane, 0_usize));
            let own = b.mul_add(warp, state.len() * bytes, shared);
            b.guarded(leads, |b| {
                state
                    .iter()
                    .enumerate()
                    .for_each(|(word, &part)| b.store(Space::Shared, own, word * bytes, bytes, &[part]))
            });
            b.barrier();
            let (rounded_up, warps, gathers) = (b.add(holders, 31_usize), b.shr(team, 5_usize), b.lt(member, 32_usize));
            let holders = b.shr(rounded_up, 5_usize);
            b.when(gathers, |b| {
                let (holds, theirs) = (b.lt(member, holders), b.mul_add(lane, state.len() * bytes, own));
                let state_of_warp: State = b.guarded(holds, |b| {
                    (0..state.len())
                        .map(|word| b.load(Space::Shared, self.word, theirs, word * bytes, bytes)[0])
                        .collect()
                });
                state.iter().zip(state_of_warp).for_each(|(&part, value)| b.assign(part, value));
                self.combine_warp(b, state, warps, member, holders);
            });
        });
    }

    /// Halves each stretch of `width` lanes down to its first.
    fn combine_warp(&self, b: &mut Builder, state: &[Value], width: Value, member: Value, holders: Value) {
        let (distance, last) = (b.shr(width, 1_usize), b.sub(width, 1_usize));
        let place = b.and(member, last);
        b.repeat(
            |b| b.ne(distance, 0_usize),
            |b| {
                let more: State = state.iter().map(|&part| b.shuffle_down(part, distance)).collect();
                let partner = b.add(member, distance);
                let (partner_holds, is_lower) = (b.lt(partner, holders), b.lt(place, distance));
                let combines = b.and(partner_holds, is_lower);
                b.when(combines, |b| self.combine_into(b, state, &more));
                let half = b.shr(distance, 1_usize);
                b.assign(distance, half);
            },
        );
    }
}
