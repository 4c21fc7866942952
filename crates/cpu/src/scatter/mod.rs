//! The kernel of the scatters. A task takes some columns that share an index, and a range of their places. It goes
//! through all updates in their order, and keeps those of its own places.

mod places;
mod plain;
mod totals;

use std::sync::OnceLock;

use bytemuck::Pod;
use places::{Index, Slots};
use polyop_core::__private::pool_threads;
use polyop_core::kernel::ScatterCall;
use polyop_core::ops::__internal::{scatter_floor_mean, scatter_mean, scatter_sum};
use polyop_core::ops::{Reduce, amax, amin, prod, sum};
use polyop_core::{DType, Error, Result};
use totals::Totals;

use crate::buffer::{Operands, Rect, Scratch, check_device};
use crate::schedule::share;
use crate::team::{self, Lent};
use crate::transfer::{Movers, scratch_bytes};

/// The elements that pass through a buffer at a time, and the most columns in a task.
const STAGED: usize = 2048;
const WIDEST: usize = 256;
/// The most columns if they lie farther apart than the places, so that each gets a long stretch of a buffer. Chosen on the
/// sweep's `index_add` along the last dim.
const WIDEST_APART: usize = 16;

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
    fn of(elements: usize, columns: usize, widest: usize, places: usize, threads: usize) -> Self {
        let width = columns.min(widest);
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

/// Makes the totals of a call for so many slots, updates and columns, and says in which dtype they take its source.
fn totals_of(call: &ScatterCall<'_>, reduce: Reduce, sizes: [usize; 3]) -> Result<(Box<dyn Totals>, DType)> {
    use DType::{C64, C128, F32, F64, I64, U64};
    use Reduce::{Amax, Amin, Mean, Prod, Sum};
    macro_rules! totals {
        ($op:ident, $ty:ty, exact from $neutral:expr) => {
            totals::new::<$ty, $ty, $op, true>(Some($neutral), sizes)
        };
        ($op:ident, $ty:ty, $neutral:expr) => {
            totals::new::<$ty, $ty, $op, false>($neutral, sizes)
        };
    }
    let totals = match (reduce, call.compute()) {
        (Sum, F64) if call.has_spare_bits() => {
            return Ok((totals::new::<f32, f64, sum, false>(Some(-0.0), sizes)?, F32));
        }
        (Sum, C128) if call.has_spare_bits() => totals!(sum, [f64; 2], Some([-0.0; 2])),
        (Sum, F64) => totals!(scatter_sum, f64, Some(-0.0)),
        (Sum, C128) => totals!(scatter_sum, [f64; 2], None),
        (Sum, _) => totals!(sum, i64, exact from 0),
        (Prod, F32) => totals!(prod, f32, None),
        (Prod, F64) => totals!(prod, f64, None),
        (Prod, C64) => totals!(prod, [f32; 2], None),
        (Prod, C128) => totals!(prod, [f64; 2], None),
        (Prod, _) => totals!(prod, i64, exact from 1),
        (Mean, F64) => totals!(scatter_mean, f64, None),
        (Mean, C128) => totals!(scatter_mean, [f64; 2], None),
        (Mean, I64) => totals!(scatter_floor_mean, i64, None),
        (Mean, U64) => totals!(scatter_floor_mean, u64, None),
        (Amax, F32) => totals!(amax, f32, exact from f32::NEG_INFINITY),
        (Amax, F64) => totals!(amax, f64, exact from f64::NEG_INFINITY),
        (Amax, I64) => totals!(amax, i64, exact from i64::MIN),
        (Amax, U64) => totals!(amax, u64, exact from 0),
        (Amin, F32) => totals!(amin, f32, exact from f32::INFINITY),
        (Amin, F64) => totals!(amin, f64, exact from f64::INFINITY),
        (Amin, I64) => totals!(amin, i64, exact from i64::MAX),
        (Amin, U64) => totals!(amin, u64, exact from u64::MAX),
        _ => unreachable!("core has checked the dtype"),
    };
    Ok((totals?, call.compute()))
}

pub(crate) fn kernel(call: &ScatterCall<'_>) -> Result<()> {
    check_device(call.iter())?;
    let (iter, movers) = (call.iter(), crate::level::movers()?);
    let (index, places) = (&iter.operands()[1], iter.operands()[0].squashed_len());
    let (columns, updates) = (if index.strides()[0] == 0 { iter.shape()[0] } else { 1 }, index.squashed_len());
    let nanoseconds = iter.numel().saturating_mul(updates);
    let to = &iter.operands()[0];
    let widest = if to.strides()[0].abs() > to.squashed_stride().abs() { WIDEST_APART } else { WIDEST };
    let plan = Plan::of(iter.numel(), columns, widest, places, if nanoseconds < 10_000 { 1 } else { pool_threads() });
    let (lent, failure) = (Lent((call, Operands::of(iter, None))), OnceLock::new());
    let least = team::run_list(std::iter::once((plan.tasks, nanoseconds)), &|_, tasks| {
        let (&(call, operands), most) = (lent.get(), places.div_ceil(plan.ranges));
        let state = |reduce| {
            let slots = Slots::new(most, updates)?;
            let (totals, source) = totals_of(call, reduce, [slots.count(most), updates, plan.width])?;
            Ok(Reducer { slots, totals, source })
        };
        let mut reducer = call.reduce().map(state).transpose().map_err(|error: Error| failure.set(error)).ok()?;
        let (memory, mut room) = (Scratch::new(16 * STAGED + scratch_bytes(STAGED)), [0; STAGED]);
        let [buffer, scratch] = memory.split([16 * STAGED, scratch_bytes(STAGED)]);
        let run = |(element, width, range)| {
            let (window, range) = (operands.at(operands.tile_from(element, width)), share(places, range, plan.ranges));
            let [to, index, source] = [0, 1, 2].map(|operand| window.unsquashed(operand, 0));
            let (to, index) =
                (to.part((0, range.start), (width, range.len())), index.part((0, 0), (1, updates)).turned());
            Task { call, to, source, index: Index { row: index, places, first: range.start }, movers, buffer, scratch }
                .run(reducer.as_mut(), &mut room)
        };
        tasks.map(|task| plan.task(task)).filter_map(run).min()
    });
    failure.into_inner().or(least.map(|index| Error::index_out_of_range(index, places))).map_or(Ok(()), Err)
}

/// What a thread keeps for a call that combines its updates.
struct Reducer {
    slots: Slots,
    totals: Box<dyn Totals>,
    /// The dtype in which the totals take the source.
    source: DType,
}

/// Some columns of the destination and the source, with a row for each of the task's places and for each update.
struct Task<'a> {
    call: &'a ScatterCall<'a>,
    to: Rect<'a>,
    source: Rect<'a>,
    index: Index<'a>,
    movers: &'a Movers,
    buffer: Rect<'a>,
    scratch: Rect<'a>,
}

impl Task<'_> {
    /// It gives the least index that is out of range.
    fn run(&self, mut reducer: Option<&mut Reducer>, room: &mut [u32; STAGED]) -> Option<i128> {
        let ((width, updates), own, mut least) = (self.source.size(), self.to.size().1, None::<i128>);
        if let Some(Reducer { slots, totals, .. }) = &mut reducer {
            slots.restart();
            totals.restart(slots.count(own), width);
        }
        for first in (0..updates).step_by(STAGED / width) {
            let places = &mut room[..(STAGED / width).min(updates - first)];
            least = least.into_iter().chain(self.index.locate(first, places)).min();
            let rows = self.source.part((0, first), (width, places.len()));
            let Some(Reducer { slots, totals, source }) = &mut reducer else {
                copy_rows(self.to, places, rows, false);
                continue;
            };
            slots.assign(places, own);
            let is_ready = rows.is_packed() && rows.grid().dtype == *source;
            totals.add(places, if is_ready { rows } else { self.converted(rows, *source, self.buffer) });
        }
        reducer.into_iter().for_each(|reducer| self.finish(reducer, room));
        least
    }

    /// The elements of a rectangle in another dtype, packed in a buffer.
    fn converted<'b>(&self, from: Rect<'_>, dtype: DType, buffer: Rect<'b>) -> Rect<'b> {
        let row = if from.size().0 == 1 { from.turned() } else { from };
        self.movers.transfer(row, None, buffer.holding(dtype, row.size()), self.scratch);
        buffer.holding(dtype, from.size())
    }

    fn finish(&self, Reducer { slots, totals, .. }: &mut Reducer, room: &mut [u32; STAGED]) {
        let (width, dtype, half) = (self.to.size().0, self.to.grid().dtype, self.buffer.size().0 / 2);
        let [stored, computed] = [0, half].map(|start| self.buffer.part((start, 0), (half, 1)));
        let ((touched, places), mut next) = (room.split_at_mut(STAGED / 2), 0);
        while next < slots.count(self.to.size().1) {
            let count;
            (next, count) = totals.touched(next, &mut touched[..STAGED / 2 / width]);
            if count == 0 {
                continue;
            }
            let (touched, own) = (&touched[..count], stored.holding(dtype, (width, count)));
            let places = slots.places(touched, places);
            copy_rows(self.to, places, own, true);
            let results = self.converted(own, self.call.compute(), computed);
            totals.finish(touched, results, self.call.includes_self());
            copy_rows(self.to, places, self.converted(results, dtype, stored), false);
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
            let (placed, places) = (placed.line::<T, true>(), places.clone());
            if is_back {
                let own = own.line::<T, true>();
                places.for_each(|(row, place)| own.set(row, placed.get(place).unwrap_or(T::zeroed())));
            } else {
                let own = own.line::<T, false>();
                placed.ask_for_all(places.len());
                places.for_each(|(row, place)| placed.set(place, own.get(row).unwrap_or(T::zeroed())));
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
            let plan = Plan::of(groups * columns, columns, WIDEST, places, threads);
            let mut taken = vec![Vec::new(); groups * columns];
            for (element, width, range) in (0..plan.tasks).map(|task| plan.task(task)) {
                prop_assert!(element % columns + width <= columns && share(places, range, plan.ranges).len() <= 1 << 31);
                taken[element..][..width].iter_mut().for_each(|ranges| ranges.push(range));
            }
            prop_assert!(taken.iter().all(|ranges| ranges.iter().copied().eq(0..plan.ranges)));
        }
    }
}
