//! The kernel of `gather` and `index_select`.

use bytemuck::Pod;
use polyop_core::kernel::{TensorIterator, dispatch_dtype};
use polyop_core::{Error, Result};

use crate::buffer::{Operands, Rect, Window, check_device};
use crate::team::{self, Lent};
use crate::tiling::{Feed, Tiling};

const OUT: usize = 0;
const INDEX: usize = 1;
const X: usize = 2;
/// Rows of fewer elements are not worth a loop of their own.
const SHORT: usize = 16;
/// How many rows ahead a row is asked for.
const AHEAD: usize = 24;

pub(crate) fn kernel(iter: &TensorIterator<'_>) -> Result<()> {
    check_device(iter)?;
    let gather: fn(Window<'_>) -> Option<i128> = dispatch_dtype!(iter.operands()[INDEX].dtype(), I in ints => match iter.operands()[X].dtype().size() {
        1 => gather::<[u8; 1], I>,
        2 => gather::<[u8; 2], I>,
        4 => gather::<[u8; 4], I>,
        8 => gather::<[u8; 8], I>,
        _ => gather::<[u8; 16], I>,
    })?;
    let (tiling, lent) = (Tiling::of(iter.shape(), None, Feed::InPlace), Lent(Operands::of(iter, None)));
    let least = team::run_list(std::iter::once((tiling.count, iter.numel())), &|_, tiles| {
        tiling.tiles(lent.get().shape(), tiles).filter_map(|tile| gather(lent.get().at(tile))).min()
    });
    least.map_or(Ok(()), |index| Err(Error::index_out_of_range(index, iter.operands()[X].squashed_len())))
}

/// Gathers a tile, and gives its least index that is out of range.
fn gather<'a, T: Pod, I: Pod + Ord + Into<i128>>(window: Window<'a>) -> Option<i128> {
    let (mut out, mut indices, mut x) = (window.operand(OUT), window.operand(INDEX), window.layers(X));
    let copies_rows = indices.grid().column == 0 && out.grid().column == 1 && x.grid().column == 1;
    if out.size().0 < SHORT && out.size().1 > out.size().0 && !copies_rows {
        (out, indices, x) = (out.turned(), indices.turned(), x.turned());
    }
    let (width, height) = out.size();
    let number = |index: Option<I>| index.map_or(usize::MAX, |index| index.into() as usize);
    let row_of = |rect: Rect<'a>, row| rect.part((0, row), (width, 1));
    let mut is_valid = true;
    if copies_rows {
        let (indices, table) = (indices.turned().line::<I, false>(), x.across(0, 0).line::<T, false>());
        for row in 0..height {
            table.ask(number(indices.get(row + AHEAD)));
            match x.layer(number(indices.get(row))) {
                Some(x) => row_of(out, row).copy_packed(row_of(x, row)),
                None => is_valid &= fill(row_of(out, row), |_| None::<T>),
            }
        }
    }
    for row in (0..height).filter(|_| !copies_rows) {
        let (out, picks) = (row_of(out, row), row_of(indices, row).line::<I, false>());
        is_valid &= if x.grid().column == 0 {
            let table = x.across(0, row).line::<T, false>();
            table.ask_for_all(width);
            fill(out, move |column| table.get(number(picks.get(column))))
        } else if let Some(x) = x.layer(number(picks.get(0))).filter(|_| indices.grid().column == 0) {
            let own = row_of(x, row).line::<T, false>();
            fill(out, move |column| own.get(column))
        } else {
            fill(out, move |column| x.across(column, row).line::<T, false>().get(number(picks.get(column))))
        };
    }
    let rows = (0..if is_valid { 0 } else { height }).map(|row| row_of(indices, row).line::<I, false>());
    let all = rows.flat_map(|picks| (0..width).flat_map(move |column| picks.get(column)));
    all.filter(|&index| x.layer(number(Some(index))).is_none()).min().map(Into::into)
}

/// Writes a row, with zeros where there is no element, and says whether there was one everywhere.
#[inline(always)]
fn fill<T: Pod>(row: Rect<'_>, element: impl Fn(usize) -> Option<T>) -> bool {
    let (out, mut is_valid) = (row.line::<T, true>(), true);
    for column in 0..row.size().0 {
        match element(column) {
            Some(value) => out.set(column, value),
            None => (is_valid, ()) = (false, out.set(column, T::zeroed())),
        }
    }
    is_valid
}
