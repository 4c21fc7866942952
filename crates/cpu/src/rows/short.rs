//! Folds the short leaf at the end of rows where it lies, with a lane for each of its runs. Only the runs' states are then
//! transposed, which are a sixteenth of its elements.
//!
//! The runs need not fill their last vector. Its *spare* lanes fold the elements after each item, or else those before it, so
//! that no load leaves the batch. Their states are dropped.

use polyop_core::__private::Summary;
use polyop_core::kernel::MAX_RUN;

use super::feed::Region;
use super::plan::{Batch, Facing, LEAF};
use super::states::{Combiner, States};
use super::worker::Worker;
use crate::buffer::Axis;
use crate::lanes::MAX_LANES;

/// A spare lane costs a unit for each word of its state, and one for so many primitives in a run. Each run that need not be
/// transposed saves so many units. Both were chosen on `sum`, `norm`, `var`, `logsumexp` and `softmax` of rows of 49 to 197.
const PRIMITIVES_PER_UNIT: usize = 128;
const SAVED_PER_RUN: usize = 2;

/// Whether it pays for rows of `count` elements, and the spare lanes have elements to read and can do no harm.
pub(super) fn suits(count: usize, do_rows_adjoin: bool, lanes: usize, summary: &Summary) -> bool {
    let runs = count % LEAF / MAX_RUN;
    let spare = runs.next_multiple_of(lanes) - runs;
    let pays = runs > 1 && spare * (summary.state_len + summary.cost / PRIMITIVES_PER_UNIT) <= SAVED_PER_RUN * runs;
    let has_room = spare <= count % MAX_RUN || count > LEAF || do_rows_adjoin;
    pays && has_room && (spare == 0 || !(summary.can_fail || summary.can_loop))
}

impl<'a> Worker<'a> {
    /// Writes a line for each run of the leaf, and uses `room` on the way. It gives `false` if the batch does not allow that.
    pub fn fold_short_leaf(&mut self, batch: Batch, room: States<'a>, into: States<'a>) -> bool {
        let (Combiner { runner, loops, .. }, count) = (&mut self.combiner, self.plan.survey.count);
        let (start, runs) = (count / LEAF * LEAF, count % LEAF / MAX_RUN);
        let width = runs.next_multiple_of(loops.fold.vector.lanes);
        let (spare, rows) = (width - runs, batch.len);
        // In so many rows the spare lanes read on, into the single elements or the next row. In the others they read back,
        // into a whole leaf or the row before. These are the three kinds of room in `suits`.
        let followed = match rows {
            _ if spare <= count % MAX_RUN => rows,
            _ if start > 0 => 0,
            2.. => rows - 1,
            _ => return false,
        };
        for (part, back) in [(0..followed, 0), (followed..rows, spare)].into_iter().filter(|part| !part.0.is_empty()) {
            let mut pass = runner.pass(&loops.fold, (width, part.len()), self.folded).folding(MAX_RUN, 1);
            for (index, slot, own) in self.feeder.own_inputs(Region::new(batch, 0..count, Facing::Along), self.folded) {
                let (first, next) = if own.is_packed() {
                    let (line, at) =
                        (own.holding(own.grid().dtype, (count * rows, 1)), part.start * count + start - back);
                    (line.part((at, 0), (count * rows - at, 1)), Axis::right(part.len(), count))
                } else {
                    (
                        own.part((start - back, part.start), (count + back - start, part.len())),
                        Axis::down(part.len(), 1),
                    )
                };
                pass.input(index, slot, first.lattice(width, [Axis::right(MAX_RUN, runs), next, Axis::NONE]));
            }
            // The room starts with a vector for spare lanes that come before the first row.
            let states = room.from(MAX_LANES + part.start * width - back);
            [None, None, Some(states.0)].into_iter().for_each(|states| pass.states(states, width));
            pass.run();
        }
        self.combiner.turn((room.from(MAX_LANES), width), (runs, rows), (into, self.plan.width()));
        true
    }
}
