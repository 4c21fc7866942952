//! The tree of a scan's block. States are combined in pairs on the way up, and become prefixes on the way down.
//!
//! Most of its passes are short. So they are checked once, and then serve each block of the same size.

use super::plan::{Facing, Plan};
use super::runner::Combination;
use super::states::{Combiner, States};
use crate::dense::Pairing;
use crate::lanes::MAX_LANES;

/// What the passes depend on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Block {
    pub rows: usize,
    pub len: usize,
    /// Whether its last prefix belongs to the tree above it, and whether elements come before it.
    pub is_inner: bool,
    pub has_before: bool,
}

enum Action<'a> {
    Combine(Combination<'a>),
    /// Copies one state.
    Copy([States<'a>; 2]),
}

/// Along a row, each level has an array of its own, with the state before the block in front of it. Across rows, line `n`
/// is for the first `n` elements.
pub(super) struct Tree<'a> {
    plan: &'a Plan,
    states: States<'a>,
    /// The steps up and down for each kind of block so far.
    known: Vec<(Block, [Vec<Action<'a>>; 2])>,
}

/// Where the array of a level starts. It leaves room for whole vectors of pairs.
fn level_start(plan: &Plan, level: u32) -> usize {
    let len = plan.block.min(plan.items.next_power_of_two());
    MAX_LANES + (2 * (len - (len >> level))).next_multiple_of(MAX_LANES) + 4 * MAX_LANES * level as usize
}

impl<'a> Tree<'a> {
    /// The columns of states that it needs.
    pub fn room(plan: &Plan) -> usize {
        match plan.facing {
            Facing::Along => level_start(plan, plan.block.ilog2() + 2),
            _ => (plan.block.min(plan.items) + 1) * plan.width(),
        }
    }

    pub fn new(plan: &'a Plan, states: States<'a>) -> Self {
        Self { plan, states, known: Vec::new() }
    }

    fn level(&self, level: u32, back: usize) -> States<'a> {
        self.states.from(level_start(self.plan, level) - back)
    }

    fn line(&self, elements: usize) -> States<'a> {
        self.states.from(elements * self.plan.width())
    }

    /// The state before the block, and the columns from each state to the next. Those of the elements follow it.
    pub fn front(&self) -> (States<'a>, usize) {
        if self.plan.facing == Facing::Along { (self.level(0, 1), 1) } else { (self.line(0), self.plan.width()) }
    }

    /// Combines each whole pair at each level. It gives the top, which is the block's state if its length is a power of two.
    pub fn sweep_up(&mut self, combiner: &mut Combiner<'a>, block: Block) -> States<'a> {
        self.run(combiner, block, 0);
        let top = block.len.ilog2();
        if self.plan.facing == Facing::Along { self.level(top, 0) } else { self.line(1 << top) }
    }

    /// Makes the states their prefixes.
    pub fn sweep_down(&mut self, combiner: &mut Combiner<'a>, block: Block) {
        self.run(combiner, block, 1);
    }

    fn run(&mut self, combiner: &mut Combiner<'a>, block: Block, way: usize) {
        let index = self.known.iter().position(|(known, _)| *known == block).unwrap_or_else(|| {
            self.known.push((block, [self.steps_up(combiner, block), self.steps_down(combiner, block)]));
            self.known.len() - 1
        });
        for step in &self.known[index].1[way] {
            match step {
                Action::Combine(pass) => combiner.runner.combine(pass),
                &Action::Copy([from, to]) => combiner.copy(from, to, 1),
            }
        }
    }

    fn steps_up(&self, combiner: &Combiner<'a>, Block { rows, len, .. }: Block) -> Vec<Action<'a>> {
        let pass = |level: u32| {
            let (gap, pairs) = (1 << level, len >> (level + 1));
            if self.plan.facing == Facing::Along {
                let states = [level, level, level + 1].map(|level| self.level(level, 0));
                return combiner.pass(Pairing::Neighbours, states, (pairs, 1), 0);
            }
            let lines = [gap, 2 * gap, 2 * gap].map(|at| self.line(at));
            combiner.pass(Pairing::Apart, lines, (rows, pairs), 2 * gap * self.plan.width())
        };
        (0..len.ilog2()).map(pass).map(Action::Combine).collect()
    }

    /// At a row's start, the first state of each level is a prefix already.
    fn steps_down(&self, combiner: &Combiner<'a>, Block { rows, len, is_inner, has_before }: Block) -> Vec<Action<'a>> {
        let (skipped, levels) = (usize::from(!has_before), len.ilog2() + u32::from(!is_inner));
        let mut steps = Vec::with_capacity(2 * levels as usize);
        for level in (0..levels).rev() {
            let (gap, pairs) = (1 << level, (len >> level).div_ceil(2) - skipped);
            if self.plan.facing == Facing::Along {
                let (above, own) = (self.level(level + 1, 1), self.level(level, 0));
                steps.push(Action::Copy(if has_before {
                    [self.level(0, 1), above]
                } else {
                    [above.from(1), own.from(1)]
                }));
                let states = [above.from(skipped), own.from(2 * skipped), own.from(2 * skipped)];
                steps
                    .extend((pairs > 0).then(|| Action::Combine(combiner.pass(Pairing::Woven, states, (pairs, 1), 0))));
            } else if pairs > 0 {
                let lines = [0, gap, gap].map(|at| self.line(2 * gap * skipped + at));
                steps.push(Action::Combine(combiner.pass(
                    Pairing::Apart,
                    lines,
                    (rows, pairs),
                    2 * gap * self.plan.width(),
                )));
            }
        }
        steps
    }
}
