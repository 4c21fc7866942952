//! Deals the updates of one long line out to ranges of its places, so that each thread reads only those of its own.
//!
//! Each *stretch* of the updates is sorted by range, which keeps the order of a place's updates.

use std::cell::Cell;
use std::ops::Range;

use bytemuck::Pod;
use polyop_core::{DType, Result};

use super::places::Index;
use super::plan::{MOST_DEALT, Plan};
use crate::buffer::{Rect, Scratch, Temporary, words};
use crate::team::{self, Lent};

/// The updates in a stretch. They and their copies stay in L2.
const STRETCH: usize = 1 << 15;
/// The updates that are read together, for the reason that `add_column` gives.
const TOGETHER: usize = 4;

/// The places and the values of the updates, stretch by stretch.
pub(super) struct Dealt {
    pub places: Temporary,
    pub values: Temporary,
    /// For each stretch, where in it each range's updates end.
    ends: Temporary,
    ranges: usize,
}

impl Dealt {
    /// Deals a row of `values`. It also gives the least index that is out of range.
    pub fn new(plan: Plan, index: &Index<'_>, values: Rect<'_>) -> Result<(Self, Option<i128>)> {
        let (updates, dtype, ranges) = (values.size().0, values.grid().dtype, plan.ranges);
        let stretches = updates.div_ceil(STRETCH);
        let dealt = Self {
            places: Temporary::of(updates, DType::U32)?,
            values: Temporary::of(updates, dtype)?,
            ends: Temporary::of(stretches * ranges, DType::U32)?,
            ranges,
        };
        let sort = [sort::<[u8; 1]>, sort::<[u8; 2]>, sort::<[u8; 4]>, sort::<[u8; 8]>, sort::<[u8; 16]>];
        let (sort, lent) = (sort[dtype.size().ilog2() as usize], Lent((index, values, &dealt)));
        let least = team::run_list(std::iter::once((stretches, 2 * updates)), &|_, stretches| {
            let (&(index, values, dealt), mut memory) = (lent.get(), Scratch::new(4 * STRETCH));
            let deal = |stretch: usize| {
                let (start, len) = (stretch * STRETCH, STRETCH.min(updates - stretch * STRETCH));
                let places = words(&mut memory, len);
                let least = (index.locate)(index, start, places);
                let rows = [values, dealt.places.rect(), dealt.values.rect()].map(|row| row.part((start, 0), (len, 1)));
                sort(
                    places,
                    plan.span.ilog2(),
                    rows,
                    dealt.ends.rect().part((stretch * ranges, 0), (ranges, 1)).as_cells(),
                );
                least
            };
            stretches.filter_map(deal).min()
        });
        Ok((dealt, least))
    }

    /// Where the updates of a range lie, in their order.
    pub fn pieces(&self, range: usize) -> impl Iterator<Item = Range<usize>> {
        let stretches = (0..).step_by(STRETCH).zip(self.ends.rect().as_values::<u32>().chunks(self.ranges));
        stretches.map(move |(start, ends)| {
            let end = |range: usize| start + ends[range].get() as usize;
            range.checked_sub(1).map_or(start, end)..end(range)
        })
    }
}

/// Sorts a stretch by counting. A range has two to the power `bits` of places, and updates beyond the last come last.
fn sort<T: Pod>(places: &[u32], bits: u32, [from, to_places, to]: [Rect<'_>; 3], ends: &[Cell<u32>]) {
    let (range, mut next) = (|place: u32| (place as usize >> bits).min(MOST_DEALT), [0_u32; MOST_DEALT + 1]);
    let (from, to_places, to) = (from.line::<T, false>(), to_places.line::<u32, true>(), to.line::<T, true>());
    let (groups, rest) = places.as_chunks::<TOGETHER>();
    for (first, &group) in (0..).step_by(TOGETHER).zip(groups) {
        // The second pass has more streams of writes than the hardware foresees, so its memory is asked for here.
        to_places.ask(first);
        to.ask(first);
        group.into_iter().for_each(|place| next[range(place)] += 1);
    }
    rest.iter().for_each(|&place| next[range(place)] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));

    let mut claim = |place: u32| {
        next[range(place)] += 1;
        next[range(place)] as usize - 1
    };
    let value = |update: usize| from.get(update).unwrap_or(T::zeroed());
    let put = |at: usize, place: u32, value: T| {
        to_places.set(at, place);
        to.set(at, value);
    };
    for (first, &group) in (0..).step_by(TOGETHER).zip(groups) {
        let (values, claimed): ([T; TOGETHER], _) =
            (std::array::from_fn(|own| value(first + own)), group.map(&mut claim));
        (0..TOGETHER).for_each(|own| put(claimed[own], group[own], values[own]));
    }
    (places.len() - rest.len()..).zip(rest).for_each(|(update, &place)| put(claim(place), place, value(update)));
    ends.iter().zip(next).for_each(|(end, next)| end.set(next));
}
