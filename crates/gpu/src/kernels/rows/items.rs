//! How a thread loads an item, and finds its leaves' states.

use polyop_core::kernel::order::LEAF_RUNS;
use polyop_core::kernel::{MAX_RUN, Stage};

use super::node::Node;
use super::tile::Tile;
use super::{Kernel, Leaves, Mixed};
use crate::ir::{Builder, Value, Variable};
use crate::kernels::bound::{Bound, Loaded, Place};

/// A thread's item.
pub(super) struct Item<'a> {
    pub slot: Value,
    exists: Value,
    pub row: Value,
    /// With each address at its row.
    pub bound: Bound<'a>,
    /// The index of its first leaf.
    pub first: Value,
    /// Whether each leaf exists, where an item may lack some.
    masks: Option<Vec<Value>>,
    /// If its leaves are elements, where each access is and what it loaded.
    pub loads: Vec<(Place, Vec<Option<Loaded>>)>,
}

impl<'a> Kernel<'a> {
    /// The number of leaves in a row.
    pub(super) fn leaf_count(&self, b: &mut Builder) -> Value {
        match self.grip.leaves {
            Leaves::Runs => {
                let (whole, singles) =
                    (b.shr(self.own.len, MAX_RUN.ilog2() as usize), b.and(self.own.len, MAX_RUN - 1));
                b.add(whole, singles)
            }
            Leaves::Run(len) => b.constant(self.rows.ty, len.min(1).into()),
            Leaves::Elements | Leaves::States => self.own.len,
        }
    }

    /// Visits the tile's items, after starting the loads of a few. It gives only those in the tree, unless `all` is set.
    pub(super) fn each_item(
        &self,
        b: &mut Builder,
        tile: &Tile,
        (leaves, all): (Value, bool),
        visit: impl Fn(&mut Builder, &Item<'a>),
    ) {
        let (group, access) = (usize::from(self.grip.group), usize::from(self.grip.access));
        let unroll = if self.grip.leaves == Leaves::Elements { self.grip.unroll.into() } else { 1 };
        // Threads skip the slots that only round a row up to a power of two.
        let rows = tile.whole_rows(b);
        let slots = b.mul(rows, tile.begun);
        Tile::share(b, slots, unroll, |b, slots| {
            let start = |number: Value| {
                // A number past the end has a row or an item past the last.
                let [row, own, slot] = self.place(b, tile, number);
                let ((row, has_row), index) = (tile.row(b, row), tile.item(b, own));
                let first = b.mul(index, group);
                let has_item = b.lt(own, if all { tile.begun } else { tile.items });
                let (exists, bound) = (b.and(has_row, has_item), self.bound.at_result(b, &self.kept, row));
                let indices: Vec<_> = (0..group).map(|leaf| b.add(first, leaf)).collect();
                let mask = |&index: &Value| {
                    let is_inside = b.lt(index, leaves);
                    b.and(exists, is_inside)
                };
                let masks: Option<Vec<_>> = self.grip.is_ragged.then(|| indices.iter().map(mask).collect());
                let load = |leaf: usize| {
                    let place = Place::new(b, &self.axes, indices[leaf], access);
                    let loaded =
                        b.guarded(masks.as_ref().map_or(exists, |masks| masks[leaf]), |b| bound.load(b, &place));
                    (place, loaded)
                };
                let loads =
                    (0..group).step_by(access).filter(|_| self.grip.leaves == Leaves::Elements).map(load).collect();
                Item { slot, exists, row, bound, first, masks, loads }
            };
            for item in slots.into_iter().map(start).collect::<Vec<_>>() {
                b.when(item.exists, |b| visit(b, &item));
            }
        });
    }

    /// The row, the item and the slot of a number. The whole runs of all rows come before the single elements, since a
    /// thread with one of those would wait for any neighbour that folds a run.
    fn place(&self, b: &mut Builder, tile: &Tile, number: Value) -> [Value; 3] {
        let Some(Mixed { whole, ref divisors }) = self.mixed else { return tile.place(b, number, &self.per_row) };
        let (rows, among_whole) = (tile.whole_rows(b), tile.place(b, number, &divisors[0]));
        let all = b.mul(rows, whole);
        let (is_whole, rest) = (b.lt(number, all), b.sub(number, all));
        let [row, item, slot] = tile.place(b, rest, &divisors[1]);
        let among_singles = [row, b.add(item, whole), b.add(slot, whole)];
        [0, 1, 2].map(|part| b.select(is_whole, among_whole[part], among_singles[part]))
    }

    /// Puts the state of each item in its slot.
    pub(super) fn fill(&self, b: &mut Builder, tile: &Tile, leaves: Value) {
        if self.grip.leaves == Leaves::Run(0) {
            return;
        }
        self.each_item(b, tile, (leaves, false), |b, item| {
            let total = self.leaves(b, item).total(b, self);
            tile.store(b, item.slot, &total);
        });
    }

    /// The state of each of an item's leaves.
    pub(super) fn leaves(&self, b: &mut Builder, item: &Item<'_>) -> Node {
        let (access, states): (usize, Vec<_>) =
            (self.grip.access.into(), (0..self.grip.group).map(|_| self.blank(b)).collect());
        let node = Node { states, masks: item.masks.clone() };
        let states = &node.states[..];
        match self.grip.leaves {
            Leaves::Runs => self.fold_runs(b, item, states),
            Leaves::Run(len) => {
                let indices: Vec<_> =
                    (0..len).step_by(access).map(|index| b.constant(self.rows.ty, index.into())).collect();
                let loaded: Vec<_> = indices.into_iter().map(|index| self.load(b, item, index, access)).collect();
                let run = item.bound.runs(b, &loaded, access);
                self.fold(b, len.into(), &[run], states);
            }
            Leaves::Elements => {
                for ((leaf, states), (_, loaded)) in (0..).step_by(access).zip(states.chunks(access)).zip(&item.loads) {
                    node.with(b, leaf, |b| {
                        let elements = item.bound.inputs(b, loaded, access);
                        self.fold(b, 1, &elements, states);
                    });
                }
            }
            Leaves::States => {
                for (leaf, own) in states.iter().enumerate() {
                    let (index, exists) =
                        (b.add(item.first, leaf), item.masks.as_ref().map_or(item.exists, |masks| masks[leaf]));
                    let state = b.guarded(exists, |b| self.load_state(b, self.own, item.row, index));
                    b.set_all(own, &state);
                }
            }
        }
        node
    }

    fn load(&self, b: &mut Builder, item: &Item<'_>, index: Value, count: usize) -> Vec<Option<Loaded>> {
        let place = Place::new(b, &self.axes, index, count);
        item.bound.load(b, &place)
    }

    /// Folds some runs of one length, each given by its inputs.
    fn fold(&self, b: &mut Builder, len: usize, runs: &[Vec<Vec<Value>>], into: &[Vec<Variable>]) {
        let states = b.run_together(&(self.trace)(Some(Stage::Fold(len))), runs, self.faults);
        into.iter().zip(states).for_each(|(variables, outputs)| b.set_all(variables, &outputs[0]));
    }

    /// The first element of a run of 16, and the step to its next.
    fn run_place(b: &mut Builder, run: Value, whole_runs: Value) -> [Value; 2] {
        let lane = b.and(run, LEAF_RUNS - 1);
        let first_in_leaf = b.sub(run, lane);
        let left = b.sub(whole_runs, first_in_leaf);
        [b.mul_add(first_in_leaf, MAX_RUN, lane), b.min(left, LEAF_RUNS)]
    }

    /// Folds neighbouring runs of 16, one for each of `into`. An access takes an element of each.
    fn fold_whole(&self, b: &mut Builder, item: &Item<'_>, [first, step]: [Value; 2], into: &[Vec<Variable>]) {
        let loaded: Vec<_> = if self.grip.has_straight_leaves {
            let place = Place::new(b, &self.axes, first, into.len());
            item.bound.load_spaced(b, &place, step, MAX_RUN)
        } else {
            let indices: Vec<_> = (0..MAX_RUN).map(|position| b.mul_add(step, position, first)).collect();
            indices.into_iter().map(|index| self.load(b, item, index, into.len())).collect()
        };
        let elements: Vec<_> = loaded.iter().map(|loaded| item.bound.inputs(b, loaded, into.len())).collect();
        let run = |run: usize| {
            let input = |input: usize| elements.iter().flat_map(|together| together[run][input].clone()).collect();
            (0..item.bound.scalars.len()).map(input).collect()
        };
        self.fold(b, MAX_RUN, &(0..into.len()).map(run).collect::<Vec<_>>(), into);
    }

    fn fold_runs(&self, b: &mut Builder, item: &Item<'_>, states: &[Vec<Variable>]) {
        let whole_runs = b.shr(self.own.len, MAX_RUN.ilog2() as usize);
        let fold_one = |b: &mut Builder, run: Value, into: &[Vec<Variable>]| {
            let (is_whole, is_single) = (b.lt(run, whole_runs), b.le(whole_runs, run));
            b.when(is_whole, |b| {
                let place = Self::run_place(b, run, whole_runs);
                self.fold_whole(b, item, place, into);
            });
            b.when(is_single, |b| {
                let index = b.mul_add(whole_runs, MAX_RUN - 1, run);
                let loaded = self.load(b, item, index, 1);
                let run = item.bound.inputs(b, &loaded, 1);
                self.fold(b, 1, &run, into);
            });
        };
        let Some(masks) = item.masks.as_ref().filter(|_| states.len() > 1) else {
            return fold_one(b, item.first, states);
        };

        // Near a row's end the runs may not lie side by side in aligned groups. They then take turns in one more fold.
        let place = Self::run_place(b, item.first, whole_runs);
        let (is_whole, misfit) = (b.lt(item.first, whole_runs), b.and(place[1], states.len() - 1));
        let is_aligned = b.eq(misfit, 0_usize);
        let is_regular = b.and(is_whole, is_aligned);
        b.when(is_regular, |b| self.fold_whole(b, item, place, states));
        let is_irregular = b.not(is_regular);
        b.when(is_irregular, |b| {
            let (start, own) = (b.constant(item.first.ty, 0), [self.blank(b)]);
            let count = (1..).zip(masks).fold(start, |count, (len, &mask)| {
                let len = b.constant(count.ty, len);
                b.select(mask, len, count)
            });
            b.count([start, count], 1_usize, |b, turn| {
                let run = b.add(item.first, turn);
                fold_one(b, run, &own);
                let state = b.get_all(&own[0]);
                for (leaf, variables) in states.iter().enumerate() {
                    let is_turn = b.eq(turn, leaf);
                    b.when(is_turn, |b| b.set_all(variables, &state));
                }
            });
        });
    }
}
