//! The kernel of `gather` and `index_select`.

use bytemuck::Pod;
use polyop_core::kernel::{Access, TensorIterator, dispatch_dtype};
use polyop_core::{Error, Result};

use crate::buffer::{Operands, Window, check_device};
use crate::team::{self, Lent};
use crate::tiling::{Feed, Tiling};

const OUT: usize = 0;
const INDEX: usize = 1;
const X: usize = 2;

pub(crate) fn kernel(iter: &TensorIterator<'_>) -> Result<()> {
    check_device(iter)?;
    let gather = dispatch_dtype!(iter.operands()[INDEX].dtype(), I in ints => match iter.operands()[X].dtype().size() {
        1 => gather::<[u8; 1], I>,
        2 => gather::<[u8; 2], I>,
        4 => gather::<[u8; 4], I>,
        8 => gather::<[u8; 8], I>,
        _ => gather::<[u8; 16], I>,
    })?;
    let whole_rows = matches!(
        [OUT, INDEX, X].map(|operand| iter.access(operand)),
        [Access::Dense | Access::Rows, Access::Uniform | Access::Broadcast, Access::Dense | Access::Rows]
    );
    let (tiling, lent) = (Tiling::of(iter.shape(), None, Feed::InPlace), Lent(Operands::of(iter, None)));
    let least = team::run_list(std::iter::once((tiling.count, iter.numel())), &|_, tiles| {
        tiling.tiles(lent.get().shape(), tiles).filter_map(|tile| gather(lent.get().at(tile), whole_rows)).min()
    });
    least.map_or(Ok(()), |index| Err(Error::index_out_of_range(index, iter.operands()[X].squashed_len())))
}

/// Gathers a tile, and gives its least index that is out of range. With `whole_rows`, each row has one index and is
/// contiguous in `x` and in the result.
fn gather<T: Pod, I: Pod + Ord + TryInto<usize> + Into<i128>>(window: Window<'_>, whole_rows: bool) -> Option<i128> {
    let (out, indices, mut least) = (window.operand(OUT), window.operand(INDEX), None::<I>);
    let (width, height) = out.size();
    for row in 0..height {
        let (table, index) =
            (window.unsquashed(X, row), |column| indices.get::<I>(column, row).expect("inside the tile"));
        if whole_rows && let Some(index) = index(0).try_into().ok().filter(|&index| index < table.size().1) {
            out.part((0, row), (width, 1)).copy_packed(table.part((0, index), (width, 1)));
            continue;
        }
        for column in 0..width {
            let index = index(column);
            let value = index.try_into().ok().and_then(|index| table.get::<T>(column, index));
            if value.is_none() {
                least = Some(least.map_or(index, |least| least.min(index)));
            }
            out.set(column, row, value.unwrap_or(T::zeroed()));
        }
    }
    least.map(Into::into)
}
