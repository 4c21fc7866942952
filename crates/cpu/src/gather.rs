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
const SHORT: usize = 8;

pub(crate) fn kernel(iter: &TensorIterator<'_>) -> Result<()> {
    check_device(iter)?;
    let gather = dispatch_dtype!(iter.operands()[INDEX].dtype(), I in ints => match iter.operands()[X].dtype().size() {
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
fn gather<T: Pod, I: Pod + Ord + TryInto<usize> + Into<i128>>(window: Window<'_>) -> Option<i128> {
    let (out, indices, x) = (window.operand(OUT), window.operand(INDEX), window.layers(X));
    let ((width, height), mut least) = (out.size(), None::<I>);
    let mut layer = |column, row| {
        let index = indices.get::<I>(column, row).expect("it is inside the tile");
        let layer = index.try_into().ok().and_then(|index| x.layer(index));
        if layer.is_none() {
            least = Some(least.map_or(index, |least| least.min(index)));
        }
        layer
    };
    let element =
        |layer: Option<Rect<'_>>, column, row| layer.and_then(|x| x.get::<T>(column, row)).unwrap_or(T::zeroed());
    if indices.grid().column == 0 && width > 1 {
        for row in 0..height {
            match layer(0, row) {
                Some(x) if out.grid().column == 1 && x.grid().column == 1 => {
                    out.part((0, row), (width, 1)).copy_packed(x.part((0, row), (width, 1)))
                }
                x => (0..width).for_each(|column| out.set(column, row, element(x, column, row))),
            }
        }
    } else if width < SHORT {
        for column in 0..width {
            (0..height).for_each(|row| out.set(column, row, element(layer(column, row), column, row)));
        }
    } else {
        for row in 0..height {
            (0..width).for_each(|column| out.set(column, row, element(layer(column, row), column, row)));
        }
    }
    least.map(Into::into)
}
