//! The kernel of `gather` and `index_select`.

use bytemuck::Pod;
use polyop_core::kernel::TensorIterator;
use polyop_core::{DType, Error, Result};

use crate::buffer::{Layers, Line, Operands, Rect, Scratch, Window, check_device};
use crate::level::movers;
use crate::prefetch::LINE;
use crate::team::{self, Lent};
use crate::tiling::{Feed, Tiling};
use crate::transfer::{Movers, scratch_bytes};

const OUT: usize = 0;
const INDEX: usize = 1;
const X: usize = 2;
/// Rows of fewer elements are not worth a loop of their own, unless they fill a cache line.
const SHORT: usize = 16;
/// The same for rows that each pick from one table. Chosen, as the next, on the sweep's gathers along the last dim.
const SHORT_WITHIN: usize = 4;
/// The most bytes in a table that is not worth asking for.
const SMALL_TABLE: usize = 8 * LINE;
/// Rows that all pick alike are copied column by column if they take at most so many bytes, and their tables start
/// at most so many apart. Each column is a pass over the tables, so longer ones are faster row by row.
const NEAR: usize = 40;
/// How many rows ahead a row is asked for.
const AHEAD: usize = 24;

pub(crate) fn kernel(iter: &TensorIterator<'_>) -> Result<()> {
    check_device(iter)?;
    let gather = [gather::<[u8; 1]>, gather::<[u8; 2]>, gather::<[u8; 4]>, gather::<[u8; 8]>, gather::<[u8; 16]>];
    let ([_, index, x], movers) = (iter.operands().first_chunk().expect("it has three operands"), movers()?);
    let (gather, feed) = (
        gather[x.dtype().size().ilog2() as usize],
        if index.dtype().size() == 8 { Feed::InPlace } else { Feed::Buffers },
    );
    let (tiling, lent) = (Tiling::of(iter.shape(), None, feed, false), Lent(Operands::of(iter, None)));
    let sizes = if feed == Feed::InPlace { [0; 2] } else { [8 * tiling.buffered, scratch_bytes(tiling.buffered)] };
    let least = team::run_list(std::iter::once((tiling.count, iter.numel())), &|_, tiles| {
        let memory = Scratch::new(sizes.iter().map(|size| size + 64).sum());
        let run = |window: Window<'_>| {
            let indices = widened(window.operand(INDEX), memory.split(sizes), movers);
            let x = window.layers(X);
            if gather(window.operand(OUT), indices, x, movers) { None } else { least_outside(indices, x.len()) }
        };
        tiling.tiles(lent.get().shape(), tiles).map(|tile| lent.get().at(tile)).filter_map(run).min()
    });
    least.map_or(Ok(()), |index| Err(Error::index_out_of_range(index, x.squashed_len())))
}

/// Indices in 64 bits. Those that repeat are converted once.
fn widened<'a>(indices: Rect<'a>, [buffer, scratch]: [Rect<'a>; 2], movers: &Movers) -> Rect<'a> {
    let (grid, (width, height)) = (indices.grid(), indices.size());
    if grid.dtype.size() == 8 {
        return indices;
    }
    let own = (if grid.column == 0 { 1 } else { width }, if grid.row == 0 { 1 } else { height });
    let wide = buffer.holding(DType::I64, own);
    movers.transfer(indices.part((0, 0), own), None, wide, scratch);
    wide.stretched(indices.size())
}

#[cold]
fn least_outside(indices: Rect<'_>, len: usize) -> Option<i128> {
    let ((width, height), is_signed) = (indices.size(), indices.grid().dtype.is_signed());
    let rows = (0..height).map(|row| indices.part((0, row), (width, 1)).line::<u64, false>());
    let all = rows.flat_map(|picks| (0..width).flat_map(move |column| picks.get(column)));
    all.filter(|&bits| bits >= len as u64)
        .map(|bits| if is_signed { bits.cast_signed().into() } else { bits.into() })
        .min()
}

/// Gathers a tile, and says whether all its indices are in range.
///
/// Its three ways are out of line, so that their loops have the registers.
fn gather<'a, T: Pod>(mut out: Rect<'a>, mut indices: Rect<'a>, mut x: Layers<'a>, movers: &Movers) -> bool {
    let copies_rows = indices.grid().column == 0 && out.grid().column == 1 && x.grid().column == 1;
    let short = match x.grid().column {
        0 if indices.grid().row == 0 && x.grid().row.unsigned_abs() * size_of::<T>() <= NEAR => {
            SHORT_WITHIN.max(NEAR / size_of::<T>() + 1)
        }
        0 => SHORT_WITHIN,
        _ => SHORT.min(LINE / size_of::<T>()),
    };
    if out.size().0 < short && out.size().1 > out.size().0 && !copies_rows {
        (out, indices, x) = (out.turned(), indices.turned(), x.turned());
    }
    match x.grid().column {
        _ if copies_rows => whole_rows::<T>(out, indices, x),
        0 if x.len() <= SMALL_TABLE / size_of::<T>() => within_rows::<T, false>(out, indices, x),
        0 => within_rows::<T, true>(out, indices, x),
        _ => across_rows::<T>(out, indices, x, movers),
    }
}

fn number(index: Option<usize>) -> usize {
    index.unwrap_or(usize::MAX)
}

/// Each row is a copy of a contiguous one.
#[inline(never)]
fn whole_rows<T: Pod>(out: Rect<'_>, indices: Rect<'_>, x: Layers<'_>) -> bool {
    let (indices, table) = (indices.turned().line::<usize, false>(), x.across(0, 0..1).line::<T, false>());
    let ((width, height), mut is_valid) = (out.size(), true);
    for row in 0..height {
        let out = out.part((0, row), (width, 1));
        table.ask(number(indices.get(row + AHEAD)));
        match x.layer(number(indices.get(row))) {
            Some(x) => out.copy_packed(x.part((0, row), (width, 1))),
            None => is_valid &= fill(out.line(), width, |_| None::<T>),
        }
    }
    is_valid
}

/// Each row picks from one table, for which it `ASKS` first.
#[inline(never)]
fn within_rows<T: Pod, const ASKS: bool>(out: Rect<'_>, indices: Rect<'_>, x: Layers<'_>) -> bool {
    let ((width, height), mut is_valid) = (out.size(), true);
    let tables = x.across(0, 0..height).lines::<T, false>();
    for ((out, picks), table) in out.lines().zip(indices.lines::<usize, false>()).zip(tables) {
        let picks = picks.first(width);
        let element = move |column| table.get(number(picks.get(column)));
        if ASKS {
            table.ask_for_all(width);
        }
        is_valid &= match table.ask_for_next(width).filter(|_| ASKS && x.grid().row != 0) {
            Some(next) => fill(out, width, move |column| (next(column), element(column)).1),
            None => fill(out, width, element),
        };
    }
    is_valid
}

/// Each element picks from a table of its own.
#[inline(never)]
fn across_rows<T: Pod>(out: Rect<'_>, indices: Rect<'_>, x: Layers<'_>, movers: &Movers) -> bool {
    let (width, mut is_valid) = (out.size().0, true);
    for (row, (line, picks)) in out.lines().zip(indices.lines::<usize, false>()).enumerate() {
        if let Some(x) = x.layer(number(picks.get(0))).filter(|_| indices.grid().column == 0) {
            movers.copy(x.part((0, row), (width, 1)), out.part((0, row), (width, 1)));
            continue;
        }
        let (picks, mut tables) = (picks.first(width), x.turned().across(row, 0..width).lines::<T, false>());
        is_valid &= fill(line, width, move |column| tables.next()?.get(number(picks.get(column))));
    }
    is_valid
}

/// Writes a row, with zeros where there is no element, and says whether there was one everywhere.
#[inline(always)]
fn fill<T: Pod>(out: Line<'_, T, true>, width: usize, mut element: impl FnMut(usize) -> Option<T>) -> bool {
    let (out, mut is_valid) = (out.first(width), true);
    for column in 0..width {
        match element(column) {
            Some(value) => out.set(column, value),
            None => (is_valid, ()) = (false, out.set(column, T::zeroed())),
        }
    }
    is_valid
}
