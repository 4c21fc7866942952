//! Shares the updates of one long line with few places among threads, as a stretch for each.
//!
//! A place's runs start after each 64 of its updates. So a stretch must know how many came before it, and leaves those
//! that end an earlier run to whoever merges the stretches.

use std::ops::Range;

use polyop_core::{DType, Result};

use super::places::Index;
use super::plan::STAGED;
use crate::buffer::Temporary;
use crate::prefetch::LINE;
use crate::schedule::share;
use crate::team::{self, Lent};

/// The pieces in which a stretch is counted, so that all threads have some.
const PIECES: usize = 4;

/// How many updates each place has before each stretch, in numbers that wrap.
pub(super) struct Counts {
    /// A row for each piece of each stretch but the last, with the counts up to its end.
    rows: Temporary,
    places: usize,
}

impl Counts {
    pub fn new(index: &Index<'_>, stretches: usize) -> Result<Self> {
        let (updates, places, pieces) = (index.row.size().0, index.places, PIECES * (stretches - 1));
        let counts = Self { rows: Temporary::of(pieces * places, DType::U8)?, places };
        let lent = Lent((index, &counts));
        team::run_tasks(pieces, updates / 2, &|pieces| {
            let (&(index, counts), mut room) = (lent.get(), [0; STAGED]);
            for piece in pieces {
                let stretch = share(updates, piece / PIECES, stretches);
                let Range { start, end } = share(stretch.len(), piece % PIECES, PIECES);
                let mut own = vec![0_u8; places + 2 * LINE];
                for first in (start..end).step_by(STAGED) {
                    let located = &mut room[..STAGED.min(end - first)];
                    (index.locate)(index, stretch.start + first, located);
                    let mut count = |place: u32| {
                        own.get_mut(place as usize).into_iter().for_each(|count| *count = count.wrapping_add(1));
                    };
                    // They are read together for the reason that the totals give.
                    let (groups, rest) = located.as_chunks::<8>();
                    groups.iter().for_each(|&group| group.into_iter().for_each(&mut count));
                    rest.iter().copied().for_each(count);
                }
                let row = counts.rows.rect().part((piece * places, 0), (places, 1));
                row.as_cells().iter().zip(own).for_each(|(cell, count)| cell.set(count));
            }
        });
        let cells = counts.rows.rect().as_cells::<u8>();
        (places..cells.len()).for_each(|at| cells[at].set(cells[at].get().wrapping_add(cells[at - places].get())));
        Ok(counts)
    }

    /// Those before a stretch other than the first.
    pub fn before(&self, stretch: usize) -> Vec<u8> {
        let row = self.rows.rect().part(((PIECES * stretch - 1) * self.places, 0), (self.places, 1));
        row.as_values().iter().map(|count| count.get()).collect()
    }
}
