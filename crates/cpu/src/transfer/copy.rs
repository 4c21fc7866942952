//! Copies rectangles between any strides, with a vectorised loop for each common pattern.

use polyop_core::__private::inlined;

use super::isa::Isa;
use super::{Copier, Grid, Size};
use crate::prefetch;

pub(super) fn copier<I: Isa>(bytes: usize) -> Copier {
    match bytes {
        1 => copy::<I, u8, 1>,
        2 => copy::<I, u16, 2>,
        4 => copy::<I, u32, 4>,
        8 => copy::<I, u64, 8>,
        _ => copy::<I, [u64; 2], 16>,
    }
}

/// Copies row by row. Where the column strides are constants, the compiler vectorises it.
#[inlined]
unsafe fn rows<T: Copy>(from: Grid, from_column: isize, to: Grid, to_column: isize, (width, height): Size) {
    for row in 0..height as isize {
        // SAFETY: the caller's grids are valid over the size.
        unsafe {
            let (from, to) = (from.start.cast::<T>().offset(row * from.row), to.start.cast::<T>().offset(row * to.row));
            for column in 0..width as isize {
                to.offset(column * to_column).write_unaligned(from.offset(column * from_column).read_unaligned());
            }
        }
    }
}

/// Writes each row's one value along it.
#[inlined]
unsafe fn fill<T: Copy>(from: Grid, to: Grid, (width, height): Size) {
    for row in 0..height as isize {
        // SAFETY: the caller's grids are valid over the size.
        unsafe {
            let (value, to) = (
                from.start.cast::<T>().offset(row * from.row).read_unaligned(),
                to.start.cast::<T>().offset(row * to.row),
            );
            if width == crate::dense::MAX_LANES {
                to.cast::<[T; crate::dense::MAX_LANES]>().write_unaligned([value; _]);
            } else {
                (0..width).for_each(|column| to.add(column).write_unaligned(value));
            }
        }
    }
}

/// Weaves `N` contiguous columns into packed rows.
#[inlined]
unsafe fn interleave<T: Copy, const N: usize>(from: Grid, to: Grid, height: usize) {
    for row in 0..height {
        for column in 0..N {
            // SAFETY: the caller's grids are valid over `(N, height)`.
            unsafe {
                let value = from.start.cast::<T>().offset(column as isize * from.column).add(row).read_unaligned();
                to.start.cast::<T>().add(row * N + column).write_unaligned(value);
            }
        }
    }
}

#[inlined]
#[inline(never)]
unsafe fn copy<I: Isa, T: Copy, const BYTES: usize>(from: Grid, to: Grid, size: Size) {
    // SAFETY: each branch reaches exactly the elements of the caller's grids.
    I::enter(move || unsafe {
        let turned = |grid: Grid| Grid { column: grid.row, row: grid.column, ..grid };
        let (mut from, mut to, mut size) = (from, to, size);
        if from.is_packed(size) && to.is_packed(size) {
            return std::ptr::copy_nonoverlapping(from.start, to.start, size.0 * size.1 * BYTES);
        }
        if to.column != 1 && to.row == 1 && size.1 > 1 {
            (from, to, size) = (turned(from), turned(to), (size.1, size.0));
        }
        if to.column == 1 && from.row == 1 && from.column.abs() > 1 {
            match size.0 {
                2 if to.row == 2 => return interleave::<T, 2>(from, to, size.1),
                3 if to.row == 3 => return interleave::<T, 3>(from, to, size.1),
                4 if to.row == 4 => return interleave::<T, 4>(from, to, size.1),
                _ if I::transpose::<BYTES>(from, to, size) => return,
                _ => {}
            }
        }
        if size.0 < 8 && size.0 < size.1 {
            (from, to, size) = (turned(from), turned(to), (size.1, size.0));
        }
        match (from.column, to.column) {
            (0, 1) => fill::<T>(from, to, size),
            // The compiler's own loop leaves up to 256 bytes of a row to a slow tail.
            (1, 1) => (0..size.1).for_each(|row| {
                prefetch::rows(from.at(0, row).start, size.0 * BYTES, from.row.wrapping_mul(BYTES as isize));
                std::ptr::copy_nonoverlapping(from.at(0, row).start, to.at(0, row).start, size.0 * BYTES);
            }),
            (-1, 1) => rows::<T>(from, -1, to, 1, size),
            (2, 1) => rows::<T>(from, 2, to, 1, size),
            (3, 1) => rows::<T>(from, 3, to, 1, size),
            (4, 1) => rows::<T>(from, 4, to, 1, size),
            _ => rows::<T>(from, from.column, to, to.column, size),
        }
    });
}

/// Writes the addresses of `from`, which are positions, as the 32-bit or 64-bit integers of `to`.
#[inlined]
#[inline(never)]
pub(super) unsafe fn count<I: Isa>(from: Grid, to: Grid, (width, height): Size) {
    I::enter(move || {
        for row in 0..height {
            let (first, step, start) = (from.at(0, row).start.addr() as i64, from.column as i64, to.at(0, row).start);
            // SAFETY: the caller's destination has contiguous rows of that width.
            unsafe {
                if to.dtype.size() == 4 {
                    (0..width).for_each(|i| {
                        start
                            .cast::<i32>()
                            .add(i)
                            .write((i as i32).wrapping_mul(step as i32).wrapping_add(first as i32))
                    });
                } else {
                    (0..width).for_each(|i| start.cast::<i64>().add(i).write(first + i as i64 * step));
                }
            }
        }
    });
}
