//! Row-wise ops in one pass. Unless threads can [hold](super::held) the rows, a block takes a tile of them, and reads them
//! again for their results while they are in the cache.

use polyop_core::__private::RowwiseCall;
use polyop_core::Result;
use polyop_core::kernel::{MAX_RUN, RowwiseOp, Stage};

use super::held::Held;
use super::pass::{FEW_THREADS, LINE, Survey, index_type};
use super::team::{from_words, to_words};
use super::tile::Tile;
use super::{Grip, Job, Kernel};
use crate::ir::{Builder, Ty, Value};
use crate::kernels::bound::{Bound, Place};
use crate::kernels::{Op, Operands, Spec, Walk, check};
use crate::launch::{Batch, Queue};
use crate::parts::{Axes, Record, Shape};

/// The most items in a tile, the bytes that it should read, and the most that it may. Those of all running blocks must
/// stay in the cache. Chosen on the race's `rows` group.
const CELLS: usize = 1024;
const TILE_BYTES: usize = 16 << 10;
const MAX_TILE_BYTES: usize = 128 << 10;

/// Runs a call of a row-wise op in one pass, or gives `false`.
pub fn rowwise(queue: &dyn Queue, op: &'static RowwiseOp, call: &RowwiseCall<'_>) -> Result<bool> {
    check(queue.limits(), op, std::slice::from_ref(call))?;
    let parts = op.row_slots(call).map(|slot| slot.dtype.size() / slot.dtype.real().size()).sum();
    let (survey, count) = (Survey::of(queue.limits(), call, op.reduced_inputs(), parts)?, call.counts().0);
    let survey = survey.dividing(count);
    if index_type(call) != Ty::U32 {
        return Ok(false);
    }
    let mut record = Record::default();
    let mut operands = Operands::write(&mut record, call.iter(), call.inputs(), call.outputs());
    let held = Held::plan(queue.limits(), (op, call), &survey, &mut operands, &mut record);
    let planned = held.map(|(held, blocks)| (Walk::Held(held), blocks));
    let Some((walk, blocks)) = planned.or_else(|| plan((op, call), &survey, &mut operands, &mut record)) else {
        return Ok(false);
    };
    let (trace, spec) = (|_, stage| op.trace(call, stage), Spec::of(Op::Rowwise(op), call, walk, operands));
    Batch::launch_one(queue, &trace, spec, &mut record, blocks).map(|()| true)
}

/// Writes what a tile's kernel reads and gives its number of blocks, unless a row is too long.
fn plan(
    (op, call): (&RowwiseOp, &RowwiseCall<'_>),
    survey: &Survey,
    operands: &mut Operands,
    record: &mut Record,
) -> Option<(Walk, usize)> {
    let count = call.counts().0;
    // A thread loads this many elements before it computes their results. Each is another copy of the formula.
    let elements = if survey.copies > 2 { 16 } else { 8 };
    let unroll = (elements / survey.access.max(2)) as u8;
    let grip = Grip { unroll, threads: FEW_THREADS, ..survey.grip_on_runs(count, survey.runs_at_once(), CELLS) };
    // The longest rows need a whole block.
    let row_bytes = count * survey.element * survey.side;
    let grip = if row_bytes > TILE_BYTES { Grip { threads: survey.threads as u16, ..grip } } else { grip };
    let item_bytes = survey.element * count.min(MAX_RUN) * usize::from(grip.group);
    // More blocks of the shortest rows run at once.
    let tile_bytes = match count {
        _ if survey.side > 1 => 2 * TILE_BYTES,
        ..=MAX_RUN => TILE_BYTES / 2,
        _ => TILE_BYTES,
    };
    let mut pass = survey.pass(grip, count, (tile_bytes / item_bytes).next_power_of_two());
    if pass.splits > 1 || row_bytes > MAX_TILE_BYTES {
        return None;
    }

    // Each thread gets work, and along a row a team takes whole lines of the cache, or else the whole row.
    let (accesses, busy) = (count / survey.access, (usize::from(grip.threads) / pass.sizes.rows).max(1));
    let least = if survey.side > 1 { 1 } else { LINE / (survey.access * survey.element) };
    pass.sizes.team = accesses.min(1 << busy.max(least).ilog2());

    let teams = Shape::write(record, Ty::U32, &[pass.sizes.team, 1]);
    let template = pass.describe(call, Job::Rowwise { teams, folded: op.reduced_inputs() }, operands, record);
    pass.write(&template, [0; 2], 0, &mut record.0);
    Some((Walk::Rows(template), pass.tiles))
}

impl Kernel<'_> {
    /// The end of a row-wise op's kernel. `teams` divides by the threads in a team.
    pub(super) fn apply(&self, b: &mut Builder, tile: &Tile, teams: &Axes) {
        let (finish, mut values) = ((self.trace)(Some(Stage::Finish)), Vec::new());
        tile.each_row(b, |b, _, slot| {
            let state = tile.load(b, slot, self.words());
            values = self.run(b, &finish, [&state, &[]]);
            let words = to_words(b, &values, self.word);
            tile.store(b, slot, &words);
        });
        b.barrier();

        // A team of threads takes each row, so that each of them finds the row only once for several accesses.
        let (rows, team) = (tile.whole_rows(b), tile.team);
        let threads = b.mul(rows, team);
        Tile::share(b, threads, 1, |b, numbers| {
            let [own, member, _] = tile.place(b, numbers[0], teams);
            let ((row, exists), slot) = (tile.row(b, own), tile.slot_of(b, own));
            b.when(exists, |b| {
                let words = tile.load(b, slot, values.concat().len());
                let values = from_words(b, words, &values);
                let bound = self.bound.at_result(b, &self.kept, row);
                self.apply_in_row(b, &bound, &values, [member, team]);
            });
        });
    }

    /// Writes a team member's share of a row's results.
    fn apply_in_row(&self, b: &mut Builder, bound: &Bound<'_>, values: &[Vec<Value>], [member, team]: [Value; 2]) {
        let (program, access, unroll) =
            ((self.trace)(None), usize::from(self.grip.access), usize::from(self.grip.unroll));
        let (first, gap, step) = (b.mul(member, access), b.mul(team, access), b.mul(team, access * unroll));
        b.count([first, self.own.len], step, |b, first| {
            let start = |turn: usize| {
                let index = b.mul_add(gap, turn, first);
                let (exists, place) = (b.lt(index, self.own.len), Place::new(b, &self.axes, index, access));
                (b.guarded(exists, |b| bound.load(b, &place)), exists, place)
            };
            for (loaded, exists, place) in (0..unroll).map(start).collect::<Vec<_>>() {
                b.when(exists, |b| {
                    let mut elements = bound.inputs(b, &loaded, access);
                    elements.iter_mut().for_each(|inputs| inputs.extend_from_slice(values));
                    let results = b.run_together(&program, &elements, self.faults);
                    bound.store(b, &place, &results);
                });
            }
        });
    }
}
