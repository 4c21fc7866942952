//! Copies rectangles between any strides, with a vectorised loop for each common pattern.

use polyop_core::__private::inlined;

use super::Mover;
use crate::buffer::{Grid, Rect, Size};
use crate::lanes::{MAX_LANES, Memory, Scalar32};
use crate::prefetch;

pub(super) const fn copiers<M: Transpose, R: Transpose>() -> [Mover; 5] {
    [copy::<M, u8>, copy::<R, u16>, copy::<M, u32>, copy::<M, u64>, copy::<Scalar32, [u64; 2]>]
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

/// Contiguous rows of up to so many bytes are moved without a call for each.
const SHORT_ROW: usize = 512;

/// Copies contiguous rows of `N` bytes or more in moves of `N`, of which the last overlaps its neighbour.
#[inlined]
unsafe fn rows_by<const N: usize>(from: Grid, to: Grid, bytes: usize, height: usize) {
    let (size, last) = (to.dtype.size() as isize, bytes - N);
    for row in 0..height as isize {
        // SAFETY: the caller's grids are valid over so many bytes and rows.
        unsafe {
            let (start, to) = (from.start.offset(row * from.row * size), to.start.offset(row * to.row * size));
            let step = |at| to.add(at).cast::<[u8; N]>().write(start.add(at).cast::<[u8; N]>().read());
            if N < 32 {
                step(0);
            } else {
                prefetch::rows(start, bytes, from.row.wrapping_mul(size));
                (0..last).step_by(N).for_each(step);
            }
            step(last);
        }
    }
}

/// Copies contiguous rows of at least two bytes. Elements of all sizes share it.
#[inlined]
#[inline(never)]
unsafe fn contiguous_rows<M: Memory>(from: Grid, to: Grid, (width, height): Size) {
    let bytes = width * to.dtype.size();
    // SAFETY: the caller's grids are valid over the size.
    M::enter(move || unsafe {
        match bytes {
            ..4 => rows_by::<2>(from, to, bytes, height),
            4..8 => rows_by::<4>(from, to, bytes, height),
            8..16 => rows_by::<8>(from, to, bytes, height),
            16..32 => rows_by::<16>(from, to, bytes, height),
            32..=SHORT_ROW => rows_by::<32>(from, to, bytes, height),
            _ => (0..height).for_each(|row| {
                prefetch::rows(from.at(0, row).start, bytes, from.row.wrapping_mul(to.dtype.size() as isize));
                std::ptr::copy(from.at(0, row).start, to.at(0, row).start, bytes);
            }),
        }
    });
}

/// Writes each row's one value along it, `N` at a time. The last `N` overlap their neighbours.
#[inlined]
unsafe fn fill<T: Copy, const N: usize>(from: Grid, to: Grid, (width, height): Size) {
    for row in 0..height as isize {
        // SAFETY: the caller's grids are valid over the size, which is at least `N` wide.
        unsafe {
            let values = [from.start.cast::<T>().offset(row * from.row).read_unaligned(); N];
            let step = |at| to.start.cast::<T>().offset(row * to.row).add(at).cast::<[T; N]>().write_unaligned(values);
            step(0);
            if N == MAX_LANES {
                (N..width - N).step_by(N).for_each(step);
            }
            step(width - N);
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
                // Their squares would be two elements a side, which is slower than picking each row out.
                _ if bytes == 8 && matches!(from.column, 2 | 3) => {}
                _ if M::transpose::<T>(from, to, size) => return,
                _ => {}
            }
        }
        if (from.column, to.column) == (1, 1) && size.0 > 1 {
            return contiguous_rows::<M>(from, to, size);
        }
        if size.0 < 8 && size.0 < size.1 && (size.0 == 1 || (from.column, to.column) != (0, 1)) {
            (from, to, size) = (turned(from), turned(to), (size.1, size.0));
        }
        match (from.column, to.column) {
            (0, 1) if size.0 >= MAX_LANES => fill::<T, MAX_LANES>(from, to, size),
            (0, 1) if size.0 >= 8 => fill::<T, 8>(from, to, size),
            (0, 1) if size.0 >= 4 => fill::<T, 4>(from, to, size),
            (0, 1) if size.0 >= 2 => fill::<T, 2>(from, to, size),
            (1, 1) if size.0 > 1 => contiguous_rows::<M>(from, to, size),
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
#[allow(clippy::needless_range_loop, reason = "plain loops are unrolled at every level of optimisation")]
mod squares {
    use fearless_simd::prelude::*;
    use fearless_simd::{u8x16, u8x32};

    use super::{Grid, Size, Transpose, inlined};
    use crate::lanes::isa::prefetch;
    use crate::lanes::{MAX_LANES, Memory, Token, Vector32, Vector64};
    use crate::prefetch::LINE;

    /// The hardware does not foresee a transpose's reads, so it asks for a column that is at least so many columns and
    /// bytes ahead. Chosen on the race's `add transposed` and `copy transposed`, and on sums of short rows.
    const COLUMNS_AHEAD: usize = 32;
    const BYTES_AHEAD: usize = 8 << 10;

    /// Runs `turn` for each block of so many columns and rows, if one fits. The last ones overlap their neighbours. It
    /// gets the start of each column of the source by its number, and that of each row of the destination.
    #[inlined]
    fn blocks<T>(
        from: Grid,
        to: Grid,
        [(width, height), (columns, rows)]: [Size; 2],
        turn: impl Fn([Lines; 2]),
    ) -> bool {
        if width < columns || height < rows {
            return false;
        }
        let size = size_of::<T>() as isize;
        let ahead = COLUMNS_AHEAD.max(BYTES_AHEAD >> (from.column * size).unsigned_abs().ilog2());
        for column in (0..width).step_by(columns) {
            let column = column.min(width - columns) as isize;
            for row in (0..height).step_by(rows) {
                let row = row.min(height - rows) as isize;
                let source = Lines(from.start.wrapping_offset((column * from.column + row) * size), from.column * size);
                if (row * size) as usize % LINE < rows * size_of::<T>() {
                    for index in 0..columns {
                        prefetch(source.at(ahead + index));
                    }
                }
                turn([source, Lines(to.start.wrapping_offset((row * to.row + column) * size), to.row * size)]);
            }
        }
        true
    }

    /// The start of a first line, and the bytes to the next.
    #[derive(Clone, Copy)]
    struct Lines(*mut u8, isize);

    #[inlined]
    impl Lines {
        fn at(self, index: usize) -> *mut u8 {
            self.0.wrapping_offset(index as isize * self.1)
        }
    }

    /// Swaps lines and lanes in a square of so many a side. Each round moves one bit of the index from lines to lanes.
    #[inlined]
    fn turn_lines<V: Copy>(lines: &mut [V; 16], side: usize, interleave: impl Fn(V, V) -> [V; 2]) {
        for _ in 0..side.ilog2() {
            let before = *lines;
            for index in 0..side / 2 {
                [lines[2 * index], lines[2 * index + 1]] = interleave(before[index], before[index + side / 2]);
            }
        }
    }

    /// Transposes in squares of one of the machine's values a side.
    #[inlined]
    unsafe fn squares<M: Memory, T>(from: Grid, to: Grid, size: Size) -> bool {
        // SAFETY: each square lies inside the caller's grids.
        blocks::<T>(from, to, [size, (M::LANES, M::LANES)], move |[from, to]| unsafe {
            let mut lines = [M::float(0.0); MAX_LANES];
            for index in 0..M::LANES {
                lines[index] = from.at(index).cast::<M::Float>().read_unaligned();
            }
            M::turn(&mut lines);
            for index in 0..M::LANES {
                to.at(index).cast::<M::Float>().write_unaligned(lines[index]);
            }
        })
    }

    /// Transposes in squares of 16 bytes a side, `PAIR`s of which share the vectors. Loads bring each square to its half,
    /// since shuffles between halves are slow.
    #[inlined]
    unsafe fn small_squares<S: Token, T, const PAIR: bool>(from: Grid, to: Grid, size: Size) -> bool {
        let side = 16 / size_of::<T>();
        let second = if PAIR { side } else { 0 };
        // SAFETY: each square lies inside the caller's grids.
        blocks::<T>(from, to, [size, (side + second, side)], move |[from, to]| unsafe {
            let read = |index: usize| from.at(index).cast::<u8x16<S>>().read_unaligned();
            let mut lines = [u8x32::splat(S::get(), 0); 16];
            for index in 0..side {
                lines[index] = read(index).combine(read(second + index));
            }
            turn_lines(&mut lines, side, |a, b| S::get().zip_halves(size_of::<T>(), a, b));
            for index in 0..side {
                match PAIR {
                    true => to.at(index).cast::<u8x32<S>>().write_unaligned(lines[index]),
                    false => to.at(index).cast::<u8x16<S>>().write_unaligned(lines[index].split().0),
                }
            }
        })
    }

    #[inlined]
    impl<S: Token> Transpose for Vector32<S> {
        unsafe fn transpose<T>(from: Grid, to: Grid, size: Size) -> bool {
            // SAFETY: passed on to the caller.
            unsafe {
                (const { size_of::<S::u32s>() == LINE && size_of::<T>() == 4 } && squares::<Self, T>(from, to, size))
                    || (const { size_of::<S::u32s>() == LINE && size_of::<T>() == 8 }
                        && squares::<Vector64<S>, T>(from, to, size))
                    || (const { size_of::<T>() < 16 }
                        && (small_squares::<S, T, true>(from, to, size)
                            || small_squares::<S, T, false>(from, to, size)))
            }
        }
    }
}
