//! Moves rectangles of elements between operands and dense buffers, converting them on the way.

mod convert;
mod copy;
mod isa;

use isa::Isa;
use polyop_core::DType;
use polyop_core::kernel::{IterOperand, Slot, Source};

/// A rectangle's place in memory. Strides count elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grid {
    pub start: *mut u8,
    pub dtype: DType,
    pub column: isize,
    pub row: isize,
}

/// Columns, then rows.
pub(crate) type Size = (usize, usize);

impl Grid {
    /// Rows that start `pitch` elements apart.
    pub fn dense(start: *mut u8, dtype: DType, pitch: usize) -> Self {
        Self { start, dtype, column: 1, row: pitch as isize }
    }

    /// A slot's values. `place` gives an operand's offset, column stride and row stride.
    #[inline(always)]
    pub fn of_slot(slot: &Slot, operands: &[IterOperand], place: impl FnOnce(&[isize]) -> [isize; 3]) -> Self {
        match &slot.source {
            Source::Operand(index) | Source::Position(index) => {
                let operand = &operands[usize::from(*index)];
                let ([offset, column, row], dtype) = (place(operand.strides()), operand.dtype());
                Self { start: operand.data().wrapping_offset(offset * dtype.size() as isize), dtype, column, row }
            }
            Source::Scalar(bytes) => Self { start: bytes.as_ptr().cast_mut(), dtype: slot.dtype, column: 0, row: 0 },
            _ => Self { start: std::ptr::null_mut(), dtype: slot.dtype, column: 0, row: 0 },
        }
    }

    #[inline]
    pub fn at(self, column: usize, row: usize) -> Self {
        let elements = column as isize * self.column + row as isize * self.row;
        Self { start: self.start.wrapping_offset(elements * self.dtype.size() as isize), ..self }
    }

    /// Whether a rectangle of `size` is one block in row-major order.
    #[inline]
    pub fn is_packed(self, (width, height): Size) -> bool {
        (self.column == 1 || width == 1) && (self.row == width as isize || height == 1)
    }
}

type Copier = unsafe fn(Grid, Grid, Size);
pub(crate) type Converter = unsafe fn(*const u8, *mut u8, usize);

/// The copies and conversions of one SIMD level.
#[derive(Debug)]
pub struct Movers {
    copier: fn(usize) -> Copier,
    converter: fn(DType, DType) -> Converter,
    counter: Copier,
}

/// The bytes of scratch memory that moving `elements` may need.
pub(crate) const fn scratch_bytes(elements: usize) -> usize {
    2 * elements * 16
}

/// Converting rows one by one pays from this width on; narrower ones are packed first.
const WIDE_ROW: usize = 16;

impl Movers {
    pub(crate) const fn of<I: Isa>() -> Self {
        Self { copier: copy::copier::<I>, converter: convert::converter::<I>, counter: copy::count::<I> }
    }

    /// Copies without converting.
    ///
    /// # Safety
    /// Both grids are valid over `size`, have one element size, and do not overlap.
    #[inline]
    pub(crate) unsafe fn copy(&self, from: Grid, to: Grid, size: Size) {
        // SAFETY: passed on to the caller.
        unsafe { (self.copier)(from.dtype.size())(from, to, size) }
    }

    /// The conversion of contiguous elements.
    pub(crate) fn converter(&self, from: DType, to: DType) -> Converter {
        (self.converter)(from, to)
    }

    /// Reads a slot's values into `to`, whose columns are contiguous.
    ///
    /// # Safety
    /// As for [`transfer`](Self::transfer), except that positions are no memory.
    #[inline]
    pub(crate) unsafe fn load(&self, slot: &Slot, from: Grid, to: Grid, size: Size, scratch: *mut u8) {
        // SAFETY: passed on to the caller. The second half of the scratch memory is free when rows are packed.
        unsafe {
            match (slot.source, to.dtype) {
                (Source::Position(_), DType::I32 | DType::U32 | DType::I64 | DType::U64) => {
                    (self.counter)(from, to, size)
                }
                (Source::Position(_), _) => {
                    let indices = Grid::dense(scratch.add(size.0 * size.1 * 16), DType::I64, size.0);
                    (self.counter)(from, indices, size);
                    self.transfer(indices, None, to, size, scratch);
                }
                _ => self.transfer(from, slot.via, to, size, scratch),
            }
        }
    }

    /// Copies, converting to `via` and then to the dtype of `to`.
    ///
    /// # Safety
    /// Both grids are valid over `size` and do not overlap. `scratch` has [`scratch_bytes`] for that size.
    #[inline]
    pub(crate) unsafe fn transfer(&self, from: Grid, via: Option<DType>, to: Grid, size: Size, scratch: *mut u8) {
        // SAFETY: passed on to the caller.
        unsafe {
            if from.dtype == to.dtype && via.is_none() {
                self.copy(from, to, size)
            } else {
                self.convert(from, via, to, size, scratch)
            }
        }
    }

    unsafe fn convert(&self, mut from: Grid, via: Option<DType>, to: Grid, size: Size, scratch: *mut u8) {
        let has_rows = |grid: Grid| grid.is_packed(size) || (grid.column == 1 && size.0 >= WIDE_ROW);
        let mut halves = [0, size.0 * size.1 * 16].into_iter().cycle();
        let mut buffer = |dtype| Grid::dense(scratch.wrapping_add(halves.next().unwrap_or(0)), dtype, size.0);
        // SAFETY: each step reads the last one's output and writes the other half of the scratch memory.
        unsafe {
            if !has_rows(from) {
                let packed = buffer(from.dtype);
                self.copy(std::mem::replace(&mut from, packed), packed, size);
            }
            if let Some(via) = via {
                let wrapped = buffer(via);
                self.convert_rows(std::mem::replace(&mut from, wrapped), wrapped, size);
            }
            if has_rows(to) {
                return self.convert_rows(from, to, size);
            }
            let converted = buffer(to.dtype);
            self.convert_rows(from, converted, size);
            self.copy(converted, to, size);
        }
    }

    unsafe fn convert_rows(&self, from: Grid, to: Grid, size: Size) {
        let convert = self.converter(from.dtype, to.dtype);
        let (width, height) = if from.is_packed(size) && to.is_packed(size) { (size.0 * size.1, 1) } else { size };
        for row in 0..height {
            // SAFETY: the caller's grids have contiguous rows of that width.
            unsafe { convert(from.at(0, row).start, to.at(0, row).start, width) }
        }
    }

    /// Repeats column `filled - 1` up to `width`, so that padding lanes behave as a real one does.
    ///
    /// # Safety
    /// The grid is valid over `(width, height)`, and `filled` is at least 1.
    #[inline]
    pub(crate) unsafe fn pad(&self, grid: Grid, filled: usize, (width, height): Size) {
        if filled < width {
            // SAFETY: both rectangles lie inside the caller's.
            unsafe {
                self.copy(Grid { column: 0, ..grid.at(filled - 1, 0) }, grid.at(filled, 0), (width - filled, height))
            }
        }
    }
}
