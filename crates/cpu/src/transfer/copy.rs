//! Copies rectangles between any strides, with a vectorised loop for each common pattern.

use polyop_core::__private::inlined;

use super::Mover;
use crate::buffer::{Grid, Rect, Size};
use crate::lanes::{MAX_LANES, Memory, Scalar32};
use crate::prefetch;

pub(super) const fn copiers<M: Transpose>() -> [Mover; 5] {
    [copy::<M, u8>, copy::<M, u16>, copy::<M, u32>, copy::<M, u64>, copy::<M, [u64; 2]>]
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
            if width == MAX_LANES {
                to.cast::<[T; MAX_LANES]>().write_unaligned([value; _]);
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
fn copy<M: Transpose, T: Copy>(from: &Rect<'_>, to: &Rect<'_>) {
    if from.is_packed() && to.is_packed() {
        return to.copy_packed(*from);
    }
    let bytes = size_of::<T>();
    assert!(from.size() == to.size() && from.grid().dtype.size() == bytes && to.grid().dtype.size() == bytes);
    let (mut from, mut to, mut size) = (from.source(), to.destination(), to.size());
    // SAFETY: each branch reaches exactly the elements of the two rectangles.
    M::enter(move || unsafe {
        let turned = |grid: Grid| Grid { column: grid.row, row: grid.column, ..grid };
        if to.column != 1 && to.row == 1 && size.1 > 1 {
            (from, to, size) = (turned(from), turned(to), (size.1, size.0));
        }
        if to.column == 1 && from.row == 1 && from.column.abs() > 1 {
            match size.0 {
                2 if to.row == 2 => return interleave::<T, 2>(from, to, size.1),
                3 if to.row == 3 => return interleave::<T, 3>(from, to, size.1),
                4 if to.row == 4 => return interleave::<T, 4>(from, to, size.1),
                _ if M::transpose::<T>(from, to, size) => return,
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
                prefetch::rows(
                    from.at(0, row).start,
                    size.0 * size_of::<T>(),
                    from.row.wrapping_mul(size_of::<T>() as isize),
                );
                std::ptr::copy(from.at(0, row).start, to.at(0, row).start, size.0 * size_of::<T>());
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
pub(super) fn count<M: Memory>(from: &Rect<'_>, to: &Rect<'_>) {
    let ((width, height), from, to) = (to.size(), from.grid(), to.destination());
    assert!(to.column == 1 && matches!(to.dtype.size(), 4 | 8));
    M::enter(move || {
        for row in 0..height {
            let (first, step, start) = (from.at(0, row).start.addr() as i64, from.column as i64, to.at(0, row).start);
            // SAFETY: the destination has contiguous rows of that width and element size.
            unsafe {
                if to.dtype.size() == 4 {
                    (0..width).for_each(|i| {
                        start
                            .cast::<i32>()
                            .add(i)
                            .write_unaligned((i as i32).wrapping_mul(step as i32).wrapping_add(first as i32))
                    });
                } else {
                    (0..width).for_each(|i| start.cast::<i64>().add(i).write_unaligned(first + i as i64 * step));
                }
            }
        }
    });
}

/// A machine's way to turn a rectangle over, which the compiler does not vectorise by itself.
pub(crate) trait Transpose: Memory {
    /// Copies from contiguous columns to contiguous rows, if it has a fast way.
    ///
    /// # Safety
    /// Both grids are valid over the size, with elements of `T`.
    unsafe fn transpose<T>(_from: Grid, _to: Grid, _size: Size) -> bool {
        false
    }
}

impl Transpose for Scalar32 {}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod squares {
    use fearless_simd::prelude::*;
    use fearless_simd::{u8x16, u16x8, u16x16, u32x4, u32x8, u64x2, u64x4};

    use super::{Grid, Size, Transpose, inlined};
    use crate::lanes::isa::prefetch;
    use crate::lanes::{Token, Vector32};
    use crate::prefetch::LINE;

    /// The hardware does not foresee columns this many bytes apart, so a transpose asks for one this many ahead.
    /// Chosen on the race's `add transposed` and `copy transposed`, at sides from 512 to 6000.
    const FAR_APART: usize = 16 * LINE;
    const COLUMNS_AHEAD: isize = 32;

    /// Transposes in squares of one vector a side, if one fits. The last square overlaps its neighbour.
    #[inlined]
    unsafe fn squares<S: Token, V: SimdBase<S>>(from: Grid, to: Grid, (width, height): Size) -> bool {
        let (side, size) = (V::LEN, size_of::<V::Element>() as isize);
        if width < side || height < side {
            return false;
        }
        let is_far_apart = (from.column * size).unsigned_abs() >= FAR_APART;
        for column in (0..width).step_by(side) {
            for row in (0..height).step_by(side) {
                let (column, row) = (column.min(width - side) as isize, row.min(height - side) as isize);
                let source = |index: isize| from.start.wrapping_offset(((column + index) * from.column + row) * size);
                if is_far_apart && (row * size) as usize % LINE < size_of::<V>() {
                    for index in 0..side as isize {
                        prefetch(source(COLUMNS_AHEAD + index));
                    }
                }
                let mut lines = [V::splat(S::get(), Default::default()); 16];
                for (index, line) in lines.iter_mut().enumerate().take(side) {
                    // SAFETY: the square lies inside the caller's grid, whose columns are contiguous.
                    *line = unsafe { source(index as isize).cast::<V>().read_unaligned() };
                }
                // Each round of interleaving moves one bit of the index from lines to lanes.
                for _ in 0..side.ilog2() {
                    let before = lines;
                    for index in 0..side / 2 {
                        (lines[2 * index], lines[2 * index + 1]) = before[index].interleave(before[index + side / 2]);
                    }
                }
                for (index, line) in lines.iter().enumerate().take(side) {
                    // SAFETY: the square lies inside the caller's grid, whose rows are contiguous.
                    unsafe {
                        to.start
                            .offset(((row + index as isize) * to.row + column) * size)
                            .cast::<V>()
                            .write_unaligned(*line)
                    };
                }
            }
        }
        true
    }

    #[inlined]
    impl<S: Token> Transpose for Vector32<S> {
        unsafe fn transpose<T>(from: Grid, to: Grid, size: Size) -> bool {
            macro_rules! first_that_fits {
                ($($vector:ty),*) => { $(squares::<S, $vector>(from, to, size))||* };
            }
            // SAFETY: passed on to the caller.
            unsafe {
                match const { size_of::<T>() } {
                    1 => first_that_fits!(u8x16<S>),
                    2 => first_that_fits!(u16x16<S>, u16x8<S>),
                    4 => first_that_fits!(S::u32s, u32x8<S>, u32x4<S>),
                    8 => first_that_fits!(S::u64s, u64x4<S>, u64x2<S>),
                    _ => false,
                }
            }
        }
    }
}
