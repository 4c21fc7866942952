//! The kernel of `gather` and `index_select`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use polyop_core::Result;
use polyop_core::kernel::{GATHER, Row, TensorIterator, dispatch_dtype, register_kernel};
use polyop_core::lanes::Fault;

const OUT: usize = 0;
const INDEX: usize = 1;
const X: usize = 2;

register_kernel!(unsafe GATHER, "cpu", |iter| {
    dispatch_dtype!(iter.operands()[INDEX].dtype(), I in ints => match iter.operands()[X].dtype().size() {
        1 => gather::<[u8; 1], I>(iter),
        2 => gather::<[u8; 2], I>(iter),
        4 => gather::<[u8; 4], I>(iter),
        8 => gather::<[u8; 8], I>(iter),
        _ => gather::<[u8; 16], I>(iter),
    })?
});

fn gather<T: Copy + Default, I: Copy + TryInto<usize>>(iter: &TensorIterator<'_>) -> Result<()> {
    let (operands, failed) = (iter.operands(), AtomicBool::new(false));
    let (len, stride) = (operands[X].squashed_len(), operands[X].squashed_stride());
    let whole_rows = [OUT, INDEX, X].map(|operand| operands[operand].strides()[0]) == [1, 0, 1];
    let source = |row: &Row<'_>, column: usize| {
        // SAFETY: the column is inside the row, and the operand holds `I`.
        let index = unsafe { row.ptr::<I>(INDEX, column).read() }.try_into().ok().filter(|&index| index < len);
        index.map(|index| row.ptr::<T>(X, column).wrapping_offset(index as isize * stride))
    };
    crate::for_each_row(iter, 2, |row| match source(&row, 0) {
        // SAFETY: both rows are contiguous and in range, and the result is new memory.
        Some(from) if whole_rows => unsafe { from.copy_to_nonoverlapping(row.ptr(OUT, 0), row.len()) },
        _ => {
            for column in 0..row.len() {
                let missing = || {
                    failed.store(true, Relaxed);
                    T::default()
                };
                // SAFETY: the index was checked, and the column is inside the row.
                unsafe {
                    row.ptr::<T>(OUT, column).write(source(&row, column).map_or_else(missing, |from| from.read()))
                }
            }
        }
    })?;
    if failed.into_inner() { Err(Fault::IndexOutOfRange.into()) } else { Ok(()) }
}
