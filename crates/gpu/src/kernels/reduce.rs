//! The reduction kernel. A team of threads takes one split of one result: each thread folds runs of it, and the
//! team combines its states in a tree. A later pass of the same kernel merges the splits' states.

use polyop_core::kernel::Stage;
use polyop_core::trace::Program;

use super::bound::{Bound, Place};
use super::team::Team;
use super::{Entry, Template};
use crate::ir::{Builder, Space, Ty, Value, Variable};
use crate::parts::{Axes, Faults, Param, Shape};

/// Values in the fold of one element, past which its copies take the driver seconds to compile.
const LARGE_FOLD: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reduce {
    pub reduced: Shape,
    pub kept: Shape,
    /// The number of results. Its type is that of all indices.
    pub results: Param,
    /// The results by their splits.
    pub tasks: Shape,
    /// The addresses of the states that the pass reads and writes; the items in a result and in a split; the splits of
    /// a result; and the logarithm of a team's size.
    pub pass: Param,
    /// The most items that a thread takes at once: a power of two.
    pub run: u8,
    /// Neighbouring elements that a thread loads at once.
    pub group: u8,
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

impl Template for Reduce {
    fn name(&self) -> &'static str {
        if self.merges { "merge" } else { "fold" }
    }

    fn generate(&self, b: &mut Builder, Entry { block, reader, faults, bound, trace }: Entry<'_>) {
        let (trace, ty) = (|stage| trace(Some(stage)), self.results.ty);
        let (results, combine) = (reader.one(b, self.results), trace(Stage::Combine));
        let word = if combine.bits == 32 { Ty::U32 } else { Ty::U64 };
        let [kept, axes, tasks] = [self.kept, self.reduced, self.tasks].map(|shape| shape.read(b, reader));
        let [from, to, count, chunk, splits, team_bits] = reader.array(b, self.pass);
        let [count, chunk, splits] = [count, chunk, splits].map(|number| b.convert(ty, number));
        let team_bits = if self.teams { b.convert(Ty::U32, team_bits) } else { b.constant(Ty::U32, 0) };

        let (thread, one) = (b.thread(), b.constant(ty, 1));
        let [block, thread] = [block, thread].map(|index| b.convert(ty, index));
        let (global, team) = (b.mul_add(block, b.limits.threads, thread), b.shl(one, team_bits));
        let (task, last_member) = (b.shr(global, team_bits), b.sub(team, one));
        let member = b.and(global, last_member);
        let [result, split] = tasks.split(b, task)[..] else { unreachable!("two axes") };
        let (bound, states) = (bound.at_result(b, &kept, result), b.address(from, result, word.bits() / 8));
        let kernel = Kernel {
            walk: *self,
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
                    b.store(address, 0, word.bits() / 8, &[part]);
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

    fn combine_into(&self, b: &mut Builder, state: &[Variable], more: &[Value]) {
        let own = b.get_all(state);
        let combined = self.run(b, &self.combine, &own, more).remove(0);
        b.set_all(state, &combined);
    }

    fn finish(&self, b: &mut Builder, state: &[Value]) {
        let results = self.run(b, &(self.trace)(Stage::Finish), state, &[]);
        self.bound.store_result(b, results);
    }

    /// The state of `len` items from `start` on. The team's first thread has it.
    fn reduce(&self, b: &mut Builder, start: Value, len: Value) -> State {
        let zero = b.constant(self.word, 0);
        let state = b.variables(&vec![zero; self.combine.outputs[0].len()]);
        let (position, end) = (b.variable(start), b.add(start, len));
        let absorb = |b: &mut Builder, next: Value, run: usize| {
            let more = if self.walk.merges { self.merge(b, next, run) } else { self.fold(b, next, run) };
            let (is_first, is_later) = (b.eq(next, start), b.ne(next, start));
            b.when(is_first, |b| b.set_all(&state, &more));
            b.when(is_later, |b| self.combine_into(b, &state, &more));
            let after = b.mul_add(self.team, run, next);
            b.set(position, after);
        };
        let has_whole = |b: &mut Builder, run: usize| {
            let next = b.get(position);
            let after = b.mul_add(self.team, run, next);
            (b.le(after, end), next)
        };
        // The longest runs while they last, then shorter ones, then single items. Each length is a copy of the fold, so
        // a large one gets fewer lengths.
        let longest = usize::from(self.walk.run);
        let is_large = (self.trace)(Stage::Fold(1)).types.len() > LARGE_FOLD;
        for run in (1..=longest.ilog2()).rev().step_by(if is_large { 2 } else { 1 }).map(|bits| 1 << bits) {
            if is_large || run == longest {
                b.repeat(|b| has_whole(b, run), |b, next| absorb(b, next, run));
            } else {
                let (fits, next) = has_whole(b, run);
                b.when(fits, |b| absorb(b, next, run));
            }
        }
        let has_one = |b: &mut Builder| {
            let next = b.get(position);
            let own = b.add(next, self.member);
            (b.lt(own, end), next)
        };
        b.repeat(has_one, |b, next| absorb(b, next, 1));
        if self.walk.teams {
            let holders = b.min(len, self.team);
            let [size, member, holders] = [self.team, self.member, holders].map(|count| b.convert(Ty::U32, count));
            Team { size, member, holders }.combine(b, &state, &|b, more| self.combine_into(b, &state, more));
        }
        b.get_all(&state)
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
}
