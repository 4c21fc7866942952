//! The kernel of the scatters. A task takes some columns that share an index, and a range of their places. It goes
//! through all updates in their order, and keeps those of its own places.

mod plain;
mod totals;

use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::Pod;
use polyop_core::__private::pool_threads;
use polyop_core::kernel::{ScatterCall, dispatch_dtype};
use polyop_core::ops::__internal::{scatter_floor_mean, scatter_mean, scatter_sum};
use polyop_core::ops::{Reduce, amax, amin, prod};
use polyop_core::{DType, Error, Result};
use totals::Totals;

use crate::buffer::{Operands, Rect, Scratch, check_device};
use crate::schedule::share;
use crate::team::{self, Lent};
use crate::transfer::{Movers, scratch_bytes};

/// The elements that pass through a buffer at a time, and the most columns in a task.
const STAGED: usize = 2048;
const WIDEST: usize = 256;
/// A place that is not the task's.
const ELSEWHERE: u32 = u32::MAX;

/// How a call is cut into tasks.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Plan {
    /// The columns that share an index, and how many of them a task takes.
    columns: usize,
    width: usize,
    /// The ranges that the places are cut into.
    ranges: usize,
    tasks: usize,
}

impl Plan {
    /// `elements` is the number of the call's independent lines, in groups of `columns` that share an index.
    fn of(elements: usize, columns: usize, places: usize, threads: usize) -> Self {
        let width = columns.min(WIDEST);
        let strips = elements / columns * columns.div_ceil(width);
        // Each range reads all indices again, which pays only if an update has several columns or misses the cache.
        let worth = if places >= 1 << 18 { 4 * width } else { width / 4 };
        let ranges = threads.div_ceil(strips).min(worth).min(places).max(places.div_ceil(1 << 31)).max(1);
        Self { columns, width, ranges, tasks: strips * ranges }
    }

    /// The first element of a task, its columns, and the number of its range.
    fn task(self, task: usize) -> (usize, usize, usize) {
        let (strip, across) = (task / self.ranges, self.columns.div_ceil(self.width));
        let column = strip % across * self.width;
        (strip / across * self.columns + column, self.width.min(self.columns - column), task % self.ranges)
    }
}

fn totals_of(reduce: Reduce, compute: DType) -> fn([usize; 3]) -> Result<Box<dyn Totals>> {
    macro_rules! table {
        ($($reduce:ident $op:ident: $($dtype:ident $ty:ty),*;)*) => {
            match (reduce, compute) {
                $($((Reduce::$reduce, DType::$dtype) => totals::new::<$ty, $op>,)*)*
                _ => unreachable!("core has checked the dtype"),
            }
        };
    }
    table! {
        Sum scatter_sum: F32 f32, F64 f64, I64 i64, U64 i64, C64 [f32; 2], C128 [f64; 2];
        Prod prod: F32 f32, F64 f64, I64 i64, U64 i64, C64 [f32; 2], C128 [f64; 2];
        Mean scatter_mean: F32 f32, F64 f64, C64 [f32; 2], C128 [f64; 2];
        Mean scatter_floor_mean: I64 i64, U64 u64;
        Amax amax: F32 f32, F64 f64, I64 i64, U64 u64;
        Amin amin: F32 f32, F64 f64, I64 i64, U64 u64;
    }
}

pub(crate) fn kernel(call: &ScatterCall<'_>) -> Result<()> {
    check_device(call.iter())?;
    let (iter, movers) = (call.iter(), crate::level::movers()?);
    let (index, places) = (&iter.operands()[1], iter.operands()[0].squashed_len());
    let (columns, updates) = (if index.strides()[0] == 0 { iter.shape()[0] } else { 1 }, index.squashed_len());
    let nanoseconds = iter.numel().saturating_mul(updates);
    let plan = Plan::of(iter.numel(), columns, places, if nanoseconds < 10_000 { 1 } else { pool_threads() });
    let locate = dispatch_dtype!(index.dtype(), I in ints => locate::<I> as fn(Rect<'_>, _, (_, &_), &mut _) -> _)?;
    let (lent, failure) = (Lent((call, Operands::of(iter, None))), OnceLock::new());
    let least = team::run_list(std::iter::once((plan.tasks, nanoseconds)), &|_, tasks| {
        let (&(call, operands), sizes) = (lent.get(), [places.div_ceil(plan.ranges), updates, plan.width]);
        let totals = call.reduce().map(|reduce| totals_of(reduce, call.compute())(sizes)).transpose();
        let mut totals = totals.map_err(|error| failure.set(error)).ok()?;
        let memory = Scratch::new(16 * STAGED + scratch_bytes(STAGED));
        let [buffer, scratch] = memory.split([16 * STAGED, scratch_bytes(STAGED)]);
        let run = |(element, width, range)| {
            let window = operands.at(operands.tile_from(element, width));
            let range = share(places, range, plan.ranges);
            let [to, index, source] = [0, 1, 2].map(|operand| window.unsquashed(operand, 0));
            let (to, index) =
                (to.part((0, range.start), (width, range.len())), index.part((0, 0), (1, updates)).turned());
            let task = Task { call, to, source, movers, buffer, scratch };
            task.run(totals.as_deref_mut(), &|updates, into| locate(index, updates, (places, &range), into))
        };
        tasks.map(|task| plan.task(task)).filter_map(run).min()
    });
    failure.into_inner().or(least.map(|index| Error::index_out_of_range(index, places))).map_or(Ok(()), Err)
}

/// Writes the place of each of some updates within a range of all places, and gives the least index that is out of range.
fn locate<I: Pod + Ord + TryInto<usize> + Into<i128>>(
    index: Rect<'_>,
    first: usize,
    (places, range): (usize, &Range<usize>),
    into: &mut [u32],
) -> Option<i128> {
    let (indices, mut is_valid) = (&index.as_slice::<I>()[first..][..into.len()], true);
    let place = |index: I| index.try_into().unwrap_or(usize::MAX);
    for (into, &index) in into.iter_mut().zip(indices) {
        is_valid &= place(index) < places;
        *into = place(index).wrapping_sub(range.start).min(ELSEWHERE as usize) as u32;
    }
    if is_valid { None } else { indices.iter().copied().filter(|&index| place(index) >= places).min().map(Into::into) }
}

/// Some columns of the destination and the source, with a row for each of the task's places and for each update.
struct Task<'a> {
    call: &'a ScatterCall<'a>,
    to: Rect<'a>,
    source: Rect<'a>,
    movers: &'a Movers,
    buffer: Rect<'a>,
    scratch: Rect<'a>,
}

impl Task<'_> {
    fn run(
        &self,
        mut totals: Option<&mut (dyn Totals + 'static)>,
        locate: &dyn Fn(usize, &mut [u32]) -> Option<i128>,
    ) -> Option<i128> {
        let ((width, updates), mut room, mut least) = (self.source.size(), [0; STAGED], None::<i128>);
        totals.iter_mut().for_each(|totals| totals.restart(width));
        for first in (0..updates).step_by(STAGED / width) {
            let places = &mut room[..(STAGED / width).min(updates - first)];
            least = least.into_iter().chain(locate(first, places)).min();
            let rows = self.source.part((0, first), (width, places.len()));
            let Some(totals) = &mut totals else {
                copy_rows(self.to, places, rows, false);
                continue;
            };
            totals.add(places, self.converted(rows, self.call.compute(), self.buffer));
        }
        totals.into_iter().for_each(|totals| self.finish(totals));
        least
    }

    /// The elements of a rectangle in another dtype, packed in a buffer.
    fn converted<'b>(&self, from: Rect<'_>, dtype: DType, buffer: Rect<'b>) -> Rect<'b> {
        let to = buffer.holding(dtype, from.size());
        match from.size().0 {
            1 => self.movers.transfer(from.turned(), None, buffer.holding(dtype, (from.size().1, 1)), self.scratch),
            _ => self.movers.transfer(from, None, to, self.scratch),
        }
        to
    }

    fn finish(&self, totals: &mut dyn Totals) {
        let (width, dtype, half) = (self.to.size().0, self.to.grid().dtype, self.buffer.size().0 / 2);
        let [stored, computed] = [0, half].map(|start| self.buffer.part((start, 0), (half, 1)));
        let (count, step) = (totals.touched().len(), STAGED / 2 / width);
        for rows in (0..count).step_by(step).map(|first| first..count.min(first + step)) {
            let own = stored.holding(dtype, (width, rows.len()));
            copy_rows(self.to, &totals.touched()[rows.clone()], own, true);
            let results = self.converted(own, self.call.compute(), computed);
            totals.finish(rows.start, results, self.call.includes_self());
            copy_rows(self.to, &totals.touched()[rows], self.converted(results, dtype, stored), false);
        }
    }
}

/// Copies each of `rows` to its place in `table`, or else back from there. It skips places that the table lacks.
fn copy_rows(table: Rect<'_>, places: &[u32], rows: Rect<'_>, is_back: bool) {
    fn of<T: Pod>(table: Rect<'_>, places: &[u32], rows: Rect<'_>, is_back: bool) {
        let (width, len) = table.size();
        let is_dense = width > 4 && table.grid().column == 1 && rows.grid().column == 1;
        for (row, place) in places.iter().map(|&place| place as usize).enumerate().filter(|&(_, place)| place < len) {
            let pair = [table.part((0, place), (width, 1)), rows.part((0, row), (width, 1))];
            let [to, from] = if is_back { [pair[1], pair[0]] } else { pair };
            match width {
                _ if is_dense => to.copy_packed(from),
                1 => to.set(0, 0, from.get::<T>(0, 0).expect("there is a column")),
                _ => (0..width).for_each(|column| to.set(column, 0, from.get::<T>(column, 0).expect("it is inside"))),
            }
        }
    }
    let copy = [of::<[u8; 1]>, of::<[u8; 2]>, of::<[u8; 4]>, of::<[u8; 8]>, of::<[u8; 16]>];
    copy[table.grid().dtype.size().ilog2() as usize](table, places, rows, is_back);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_tasks_hold_each_column_once_for_each_range(
            (groups, columns) in (1..4_usize, 1..700_usize),
            (places, threads) in (prop_oneof![0..9_usize, 0..1_usize << 34], 1..20_usize),
        ) {
            let plan = Plan::of(groups * columns, columns, places, threads);
            let mut taken = vec![Vec::new(); groups * columns];
            for (element, width, range) in (0..plan.tasks).map(|task| plan.task(task)) {
                prop_assert!(element % columns + width <= columns && share(places, range, plan.ranges).len() < ELSEWHERE as usize);
                taken[element..][..width].iter_mut().for_each(|ranges| ranges.push(range));
            }
            prop_assert!(taken.iter().all(|ranges| ranges.iter().copied().eq(0..plan.ranges)));
        }
    }
}
