//! One task of a scatter: it brings its updates to the totals, and their results to the destination.

use std::cell::Cell;
use std::ops::Range;

use bytemuck::Pod;
use polyop_core::DType;

use super::places::{Index, Slots};
use super::plan::STAGED;
use super::totals::Totals;
use crate::buffer::Rect;
use crate::transfer::Movers;

/// The updates of one column that are taken at a time. The next indices then arrive while these are added.
const BRIEF: usize = 1024;
/// How many updates ahead the indices and values are asked for.
const AHEAD: usize = BRIEF;

/// What a thread keeps for a call that combines its updates.
pub(super) struct Reducer {
    pub slots: Slots,
    pub totals: Box<dyn Totals>,
    /// The dtype in which the totals take and give values.
    pub source: DType,
}

/// Two lists of numbers, such as places, for the rows in a buffer.
pub(super) type Room = [[u32; STAGED]; 2];

/// Some columns of the destination and the source, with a row for each of the task's places and for each update.
pub(super) struct Task<'a> {
    pub to: Rect<'a>,
    pub source: Rect<'a>,
    pub index: Index<'a>,
    /// Whether all updates that it is given are its own.
    pub has_all: bool,
    pub movers: &'a Movers,
    /// Each holds [`STAGED`] elements of any dtype.
    pub buffers: [Rect<'a>; 3],
    pub scratch: Rect<'a>,
    /// The values that were last converted, if they are one number.
    pub held: Cell<Option<Rect<'a>>>,
}

impl<'a> Task<'a> {
    /// Forgets the updates of the thread's last task.
    pub fn start(&self, Reducer { slots, totals, .. }: &mut Reducer) {
        let (width, own) = self.to.size();
        slots.restart();
        totals.restart(slots.count(own), width);
    }

    /// Takes some pieces of the updates, in order. It gives the least index that is out of range.
    pub fn take(
        &self,
        pieces: &mut dyn Iterator<Item = Range<usize>>,
        mut reducer: Option<&mut Reducer>,
        room: &mut Room,
    ) -> Option<i128> {
        let (width, mut least) = (self.to.size().0, None::<i128>);
        let chunk = if width == 1 && reducer.is_some() { BRIEF } else { STAGED };
        for (first, end) in pieces.flat_map(|piece| piece.clone().step_by(chunk).map(move |first| (first, piece.end))) {
            let [places, picks] = room.each_mut().map(|list| &mut list[..chunk.min(end - first)]);
            least = least.into_iter().chain((self.index.locate)(&self.index, first, places)).min();
            let rows = self.source.part((0, first), (width, places.len()));
            match &mut reducer {
                Some(reducer) => self.add(reducer, first, rows, places, picks),
                None => copy_rows(self.to, places, rows, false),
            }
        }
        least
    }

    /// Adds those of the updates from `start` on that go to the task's places. `picks` is room for their numbers.
    fn add(
        &self,
        Reducer { slots, totals, source }: &mut Reducer,
        start: usize,
        rows: Rect<'a>,
        places: &mut [u32],
        picks: &mut [u32],
    ) {
        let ((width, own), [picked, converted, _]) = (self.to.size(), self.buffers);
        let (has_all, mut count) = (self.has_all, 0);
        for update in (0..places.len()).filter(|_| !has_all) {
            let place = places[update];
            (places[count], picks[count]) = (place, update as u32);
            count += usize::from((place as usize) < own);
        }
        let places = if has_all { places } else { &mut places[..count] };
        slots.assign(places, own);
        if width > 1 && rows.grid().column == 1 && rows.grid().dtype == *source {
            return totals.add_rows(places, rows, (!has_all).then_some(picks));
        }
        for (first, slots) in (0..).step_by(STAGED / width).zip(places.chunks(STAGED / width)) {
            let values = if has_all {
                rows.part((0, first), (width, slots.len()))
            } else {
                let values = picked.holding(rows.grid().dtype, (width, slots.len()));
                copy_rows(rows, &picks[first..][..slots.len()], values, true);
                values
            };
            // One number for all updates is spread out only once.
            let is_uniform = width == 1 && slots.len() > 1 && values.grid().row == 0;
            let values = match self.held.replace(is_uniform.then_some(values)) {
                Some(held) if held == values => converted.holding(*source, values.size()),
                _ => self.packed(values, *source, converted),
            };
            let upcoming = [self.index.row.grid(), self.source.turned().grid()].map(|row| row.at(start + AHEAD, 0));
            if width == 1 { totals.add_column(slots, values, upcoming) } else { totals.add_rows(slots, values, None) }
        }
    }

    /// The elements of a rectangle in a dtype and without gaps, which may take a copy in a buffer.
    fn packed<'b>(&self, from: Rect<'b>, dtype: DType, buffer: Rect<'b>) -> Rect<'b> {
        if from.is_packed() && from.grid().dtype == dtype {
            return from;
        }
        let row = if from.size().0 == 1 { from.turned() } else { from };
        self.movers.transfer(row, None, buffer.holding(dtype, row.size()), self.scratch);
        buffer.holding(dtype, from.size())
    }

    /// Writes the results of the updates so far.
    pub fn finish(&self, Reducer { slots, totals, source }: &mut Reducer, [touched, places]: &mut Room) {
        let ((width, own), dtype, [stored, computed, turned]) = (self.to.size(), self.to.grid().dtype, self.buffers);
        let (count, rows) = (slots.count(own), STAGED / width);
        for first in (0..count).step_by(rows) {
            let len = rows.min(count - first);
            let touched = totals.touched(first, &mut touched[..len]);
            if touched.is_empty() {
                continue;
            }
            let mut update = |table: Rect<'_>, places: &[u32]| {
                if dtype == *source && (width == 1 || table.grid().column == 1) {
                    return totals.finish(touched, Some(places), table);
                }
                let own = stored.holding(dtype, (width, places.len()));
                copy_rows(table, places, own, true);
                let results = self.packed(own, *source, computed);
                totals.finish(touched, None, results);
                copy_rows(table, places, self.packed(results, dtype, stored), false);
            };
            if width == 1 || self.to.grid().column == 1 || !slots.are_places() {
                update(self.to, slots.places(touched, places));
                continue;
            }
            // Turning all the rows over, and back, is quicker than picking the elements of some.
            let (part, table) = (self.to.part((0, first), (width, len)), turned.holding(dtype, (width, len)));
            places.iter_mut().zip(touched).for_each(|(place, slot)| *place = slot - first as u32);
            self.movers.copy(part, table);
            update(table, &places[..touched.len()]);
            self.movers.copy(table, part);
        }
    }
}

/// Copies each of `rows` to its place in `table`, or else back from there. It skips places that the table lacks.
fn copy_rows(table: Rect<'_>, places: &[u32], rows: Rect<'_>, is_back: bool) {
    fn of<T: Pod>(table: Rect<'_>, places: &[u32], rows: Rect<'_>, is_back: bool) {
        let ((width, len), places) = (table.size(), places.iter().map(|&place| place as usize).enumerate());
        if width > 1 && table.grid().column == 1 && rows.grid().column == 1 {
            for (row, place) in places.filter(|&(_, place)| place < len) {
                let (placed, row) = (table.part((0, place), (width, 1)), rows.part((0, row), (width, 1)));
                if is_back { row.copy_packed(placed) } else { placed.copy_packed(row) }
            }
            return;
        }
        for column in 0..width {
            let [placed, own] = [table, rows].map(|rect| rect.part((column, 0), (1, rect.size().1)).turned());
            let places = places.clone();
            if is_back {
                let (placed, own) = (placed.line::<T, false>(), own.line::<T, true>());
                places.for_each(|(row, place)| own.set(row, placed.get(place).unwrap_or(T::zeroed())));
            } else {
                let (placed, own) = (placed.line::<T, true>(), own.line::<T, false>());
                let set = |row, place| placed.set(place, own.get(row).unwrap_or(T::zeroed()));
                placed.ask_for_all(places.len());
                match placed.ask_for_next(places.len()) {
                    Some(next) => places.for_each(|(row, place)| (next(row), set(row, place)).1),
                    None => places.for_each(|(row, place)| set(row, place)),
                }
            }
        }
    }
    let copy = [of::<[u8; 1]>, of::<[u8; 2]>, of::<[u8; 4]>, of::<[u8; 8]>, of::<[u8; 16]>];
    copy[table.grid().dtype.size().ilog2() as usize](table, places, rows, is_back);
}
