//! The kernel of `sort`, `topk` and `median`. Threads take whole rows, unless those are too few and they share each.

mod keys;
mod radix;
mod select;

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;

use keys::{Keys, Word};
use polyop_core::__private::pool_threads;
use polyop_core::Result;
use polyop_core::kernel::SortCall;

use crate::buffer::{Operands, Rect, Temporary, check_device};
use crate::schedule::share;
use crate::team;

/// Rows from this length on, for each byte of their keys, are sorted by radix. Chosen on the race's `order` group.
const RADIX: usize = 96;
/// The fewest elements in a part of a shared row.
const PART: usize = 1 << 14;

pub(crate) fn kernel(call: &SortCall<'_>) -> Result<()> {
    check_device(call.iter())?;
    [run::<u8>, run::<u16>, run::<u32>, run::<u64>][call.iter().operands()[0].dtype().size().ilog2() as usize](call)
}

fn run<'a, W: Word>(call: &'a SortCall<'a>) -> Result<()> {
    let (iter, ranks) = (call.iter(), call.ranks());
    let (rows, x, operands) = (iter.numel(), &iter.operands()[2], Operands::of(iter, None));
    let (len, keys) = (x.squashed_len(), Keys::<W>::new(x.dtype(), call.is_descending()));
    let selects = ranks.len() <= len / 4;
    let is_shared = len >= 2 * PART && rows < 2 * pool_threads() && pool_threads() > 1;
    let parts = if is_shared { (len / PART).min(4 * pool_threads()) } else { 1 };
    let failure = OnceLock::new();
    let work = |rows: Range<usize>| {
        let mut sorter = Sorter { keys, parts, items: Vec::new(), buffers: None };
        let outcome = operands.tiles(rows).try_for_each(|tile| {
            let [values, indices, x] = [0, 1, 2].map(|operand| operands.at(tile).unsquashed(operand, 0).turned());
            (0..tile.size.0).try_for_each(|row| {
                let own = |rect: Rect<'a>| rect.part((0, row), (rect.size().0, 1));
                let (row, results) = (own(x).as_slice(), (own(values).as_cells(), own(indices).as_cells()));
                if selects {
                    sorter.select(row, ranks.clone(), results)
                } else {
                    sorter.sort(row, ranks.clone(), results)
                }
            })
        });
        outcome.unwrap_or_else(|error| drop(failure.set(error)));
    };
    if is_shared {
        work(0..rows)
    } else {
        team::run_tasks(rows, rows * (len * if selects { 1 } else { 8 } + 50), &work)
    }
    failure.into_inner().map_or(Ok(()), Err)
}

/// One thread's memory for sorting rows.
struct Sorter<W: Word> {
    keys: Keys<W>,
    /// The parts in which threads share a row.
    parts: usize,
    items: Vec<W::Item>,
    buffers: Option<Temporary>,
}

/// A row of the values, and one of the indices.
type Results<'a, W> = (&'a [Cell<W>], &'a [Cell<i64>]);

impl<W: Word> Sorter<W> {
    fn in_parts(&self, len: usize, work: &dyn Fn(Range<usize>)) {
        let each = |parts: Range<usize>| parts.for_each(|part| work(share(len, part, self.parts)));
        if self.parts == 1 { work(0..len) } else { team::run_tasks(self.parts, len, &each) }
    }

    fn select(&mut self, row: &[W], ranks: Range<usize>, results: Results<'_, W>) -> Result<()> {
        let found = select::select(row, self.keys, ranks, self.parts, &mut self.items)?;
        self.items[found.clone()].sort_unstable();
        write(row, self.keys, Cell::from_mut(&mut self.items[found]).as_slice_of_cells(), results);
        Ok(())
    }

    fn sort(&mut self, row: &[W], ranks: Range<usize>, (values, indices): Results<'_, W>) -> Result<()> {
        let (len, keys) = (row.len(), self.keys);
        let item = move |(index, &bits): (usize, &W)| keys.encode(bits).item(index);
        if len < RADIX * size_of::<W>() {
            self.items.clear();
            self.items.extend(row.iter().enumerate().map(item));
            self.items.sort_unstable();
            write(row, keys, Cell::from_mut(&mut self.items[ranks]).as_slice_of_cells(), (values, indices));
            return Ok(());
        }
        let buffers = self.buffers.take().map_or_else(|| Temporary::new::<W::Item>(2 * len), Ok)?;
        let (items, spare) = buffers.rect().as_cells::<W::Item>().split_at(len);
        self.in_parts(len, &|part| {
            let elements = (part.start..).zip(&row[part.clone()]);
            items[part].iter().zip(elements).for_each(|(place, element)| place.set(item(element)));
        });
        let sorted = &radix::sort::<W>(items, spare, self.parts)[ranks];
        self.in_parts(sorted.len(), &|part| {
            write(row, keys, &sorted[part.clone()], (&values[part.clone()], &indices[part]))
        });
        self.buffers = Some(buffers);
        Ok(())
    }
}

#[inline(never)]
fn write<W: Word>(row: &[W], keys: Keys<W>, sorted: &[Cell<W::Item>], (values, indices): Results<'_, W>) {
    for ((item, value), index) in sorted.iter().map(Cell::get).zip(values).zip(indices) {
        value.set(keys.decode(W::key(item)).unwrap_or_else(|| row[W::index(item)]));
        index.set(W::index(item) as i64);
    }
}
