//! Scans. No block waits for another, which not every GPU could do. So where a row has several tiles, one block takes them in
//! turn. If there are too few rows for that, passes find the tiles' states and scan those, before the last reads the row again.

use polyop_core::Result;
use polyop_core::kernel::{ScanCall, ScanOp, Stage};

use super::items::Item;
use super::node::Node;
use super::pass::{Pass, Survey};
use super::tile::Tile;
use super::{Grip, Job, Kernel, Leaves};
use crate::ir::Builder;
use crate::kernels::{Op, Operands, Spec, Walk, check};
use crate::launch::{Batch, Queue, with_scratch};
use crate::parts::Record;

/// The most items in a tile, and how many it should have. Chosen on the race's `scan` group.
const CELLS: usize = 2048;
const SLOTS: usize = 1024;

/// The tiles of a row that are whole, and so the states that a pass leaves for the next.
fn next_len(pass: &Pass) -> usize {
    if pass.splits == 1 { 0 } else { pass.len >> (pass.sizes.item_bits + pass.grip.group.ilog2()) }
}

/// The pass over rows of `count` elements, whose states have so many words.
fn over_elements(survey: &Survey, count: usize, words: usize) -> Pass {
    // A thread loads about so many elements before it uses the first.
    let grip = |group: usize, elements: usize| {
        let is_ragged = !count.is_multiple_of(group);
        let access = if is_ragged { 1 } else { survey.access.min(group) as u8 };
        // Each item that a thread takes at once is another copy of its tree, which is slow to compile for a large state.
        let unroll = if survey.copies < 4 || words > 2 { 1 } else { (elements / group).clamp(1, 4) as u8 };
        Grip { access, unroll, ..survey.grip(Leaves::Elements, group, is_ragged, CELLS) }
    };
    let group = if survey.side > 1 { survey.copies.max(2) } else { survey.access.max(4).min(4 * survey.copies) };
    let usual = grip(group, 16);
    if count * survey.side <= group * usize::from(usual.cells) {
        return survey.pass(usual, count, SLOTS);
    }
    // Towers over columns have few blocks, so each needs more loads under way. Without towers, small tiles are read fastest.
    let has_narrow_columns = survey.side >= 32 && survey.element <= 4;
    let alone = survey.with_tower(if has_narrow_columns { grip(2 * group, 32 / words.max(1)) } else { usual }, count);
    alone.unwrap_or_else(|| survey.pass(grip(group, 8), count, SLOTS / 2))
}

/// Runs a call of a scan.
pub fn scan(queue: &dyn Queue, op: &'static ScanOp, call: &ScanCall<'_>) -> Result<()> {
    check(queue.limits(), op, std::slice::from_ref(&**call))?;
    let survey = Survey::of(queue.limits(), call, u32::MAX, 0)?;
    let first = over_elements(&survey, call.counts().0, call.summary().state_len);
    let next = |pass: &Pass| (pass.splits > 1).then(|| survey.over_states(next_len(pass)));
    let passes: Vec<_> = std::iter::successors(Some(first), next).collect();
    let mut starts = vec![0, 0];
    for pass in &passes {
        starts
            .push(starts[starts.len() - 1] + (next_len(pass) * survey.rows * survey.state_bytes).next_multiple_of(16));
    }

    with_scratch(queue, starts[passes.len() + 1], |scratch| {
        let trace = |_, stage: Option<Stage>| op.trace(call, stage.expect("a scan has stages"));
        let scans =
            (0..passes.len()).rev().map(|level| (level, Job::Scan { is_exclusive: level == 0 && call.is_exclusive() }));
        (0..passes.len() - 1).map(|level| (level, Job::Total)).chain(scans).try_for_each(|(level, job)| {
            let (pass, mut record) = (&passes[level], Record::default());
            let mut operands = Operands::write(&mut record, call.iter(), call.inputs(), call.outputs());
            let template = pass.describe(call, job, &mut operands, &mut record);
            pass.write(
                &template,
                [level, level + 1].map(|level| scratch + starts[level]),
                next_len(pass),
                &mut record.0,
            );
            let blocks = pass.tiles * if job == Job::Total { next_len(pass) } else { pass.splits };
            Batch::launch_one(
                queue,
                &trace,
                Spec::of(Op::Scan(op), call, Walk::Rows(template), operands),
                &mut record,
                blocks,
            )
        })
    })
}

impl Kernel<'_> {
    /// The end of a scan's kernel.
    pub(super) fn scan(&self, b: &mut Builder, tile: &Tile, is_exclusive: bool) {
        tile.sweep_down(b, self);
        self.each_item(b, tile, (self.own.len, true), |b, item| {
            let (node, (before, has_before)) = (self.leaves(b, item), tile.before(b, self, item.slot));
            node.scan(b, self, &before, has_before);
            let after = tile.load(b, item.slot, self.words());
            b.set_all(&node.states[node.states.len() - 1], &after);
            if is_exclusive {
                let (starts_row, empty) = (b.not(has_before), (self.trace)(Some(Stage::Empty)));
                b.when(starts_row, |b| {
                    let state = self.run(b, &empty, [&[], &[]]).remove(0);
                    b.set_all(&before, &state);
                });
            }
            let prefixes = is_exclusive.then_some(before).into_iter().chain(node.states.iter().cloned());
            self.write_prefixes(
                b,
                item,
                &Node { states: prefixes.take(node.states.len()).collect(), masks: node.masks },
            );
        });
    }

    /// Writes the results of an item's leaves, or their states for the pass before.
    fn write_prefixes(&self, b: &mut Builder, item: &Item<'_>, node: &Node) {
        let (finish, access) = ((self.trace)(Some(Stage::Finish)), usize::from(self.grip.access));
        for (index, prefixes) in node.states.chunks(access).enumerate() {
            node.with(b, index * access, |b| {
                let states: Vec<_> = prefixes.iter().map(|prefix| b.get_all(prefix)).collect();
                if self.grip.leaves == Leaves::States {
                    let leaf = b.add(item.first, index);
                    return self.store_state(b, self.own, [item.row, leaf], &states[0]);
                }
                let inputs: Vec<_> = states.iter().map(|state| self.with_scalars([state, &[]])).collect();
                let results = b.run_together(&finish, &inputs, self.faults);
                item.bound.store(b, &item.loads[index].0, &results);
            });
        }
    }
}
