//! Checked memory. A [`Rect`] is a rectangle of elements that is known to be valid, and every way to get one from
//! another checks its bounds. Planners and drivers work on those alone, so a mistake in them is a panic and not a
//! stray access.

mod lattice;
mod rows;
mod scratch;
mod window;

use std::cell::Cell;
use std::marker::PhantomData;

use bytemuck::Pod;
pub(crate) use lattice::{Axis, Lattice};
use polyop_core::{Category, DType, Device, Element, Result, Tensor};
pub(crate) use rows::{RowOperands, Spot};
pub(crate) use scratch::{List, Scratch, Temporary, grow, reserve};
pub(crate) use window::{Layers, Matrices, Operands, Window, check_device};

use crate::lanes::isa::prefetch;
use crate::prefetch::LINE;

/// Columns, then rows.
pub(crate) type Size = (usize, usize);

/// An address and strides in elements, with no claim that anything lies there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grid {
    pub start: *mut u8,
    pub dtype: DType,
    pub column: isize,
    pub row: isize,
}

impl Grid {
    /// Rows that start `pitch` elements apart.
    #[inline(always)]
    pub fn dense(start: *mut u8, dtype: DType, pitch: usize) -> Self {
        Self { start, dtype, column: 1, row: pitch as isize }
    }

    #[inline(always)]
    pub fn at(self, column: usize, row: usize) -> Self {
        let elements = column as isize * self.column + row as isize * self.row;
        Self { start: self.start.wrapping_offset(elements * self.dtype.size() as isize), ..self }
    }
}

/// Elements at even steps. It is all that a loop must keep in registers, and all checks but that of the index are done.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a, T, const WRITES: bool> {
    start: *mut T,
    stride: isize,
    len: usize,
    memory: PhantomData<&'a ()>,
}

impl<T: Pod, const WRITES: bool> Line<'_, T, WRITES> {
    #[inline(always)]
    pub fn get(self, index: usize) -> Option<T> {
        // SAFETY: the element is inside, and any bits are a `T`.
        (index < self.len).then(|| unsafe { self.start.offset(index as isize * self.stride).read_unaligned() })
    }

    /// Its first elements. A loop over that many then needs no check of its counter.
    #[inline(always)]
    pub fn first(self, len: usize) -> Self {
        assert!(len <= self.len);
        Self { len, ..self }
    }

    /// Asks for the cache line of an element, which need not exist.
    #[inline(always)]
    pub fn ask(self, index: usize) {
        prefetch(self.start.wrapping_offset((index as isize).wrapping_mul(self.stride)).cast());
    }

    /// Whether it is contiguous, and so many accesses would likely reach each of its cache lines.
    #[inline(always)]
    fn is_covered_by(self, accesses: usize) -> bool {
        self.stride == 1 && self.len * size_of::<T>() <= LINE * accesses.min(512)
    }

    /// Asks for all of it in order, if so many accesses would likely reach all of it.
    #[inline(always)]
    pub fn ask_for_all(self, accesses: usize) {
        if self.is_covered_by(accesses) {
            (0..self.len).step_by(LINE / size_of::<T>()).for_each(|index| self.ask(index));
        }
    }

    /// A long line arrives too late if it is asked for only when it is needed. So for such a line this gives a function to call
    /// with the number of each access. That asks for what follows in memory, which is most often the next line.
    #[inline(always)]
    pub fn ask_for_next(self, accesses: usize) -> Option<impl Fn(usize)> {
        let is_long = self.is_covered_by(accesses) && self.len * size_of::<T>() >= 16 * LINE;
        let step = is_long.then(|| self.len.div_ceil(accesses))?;
        Some(move |access: usize| prefetch(self.start.wrapping_add(self.len + access * step).cast()))
    }
}

impl<T: Pod> Line<'_, T, true> {
    /// Writes an element, if it is inside. The value must be valid in the dtype.
    #[inline(always)]
    pub fn set(self, index: usize, value: T) {
        if index < self.len {
            // SAFETY: the element is inside, and may be written.
            unsafe { self.start.offset(index as isize * self.stride).write_unaligned(value) }
        }
    }
}

/// An element that can be read here, though perhaps written elsewhere in this thread.
#[repr(transparent)]
pub(crate) struct Value<T>(Cell<T>);

impl<T: Copy> Value<T> {
    #[inline(always)]
    pub fn get(&self) -> T {
        self.0.get()
    }
}

/// A contiguous row, whose elements need not be aligned.
#[derive(Clone, Copy)]
pub(crate) struct Bytes<'a, const WRITES: bool>(*const u8, usize, DType, PhantomData<&'a ()>);

impl<'a, const WRITES: bool> Bytes<'a, WRITES> {
    #[inline(never)]
    fn check(&self, wanted: DType) {
        assert!(self.2 == wanted || (wanted.category() == Category::Int && self.2.size() == wanted.size()));
    }

    /// `T` is their type, or else an integer of their size.
    #[inline(always)]
    pub fn elements<T: Element>(self) -> &'a [Loose<T, WRITES>] {
        self.check(T::DTYPE);
        // SAFETY: so many lie there, which no other thread writes, and they need no alignment.
        unsafe { std::slice::from_raw_parts(self.0.cast(), self.1) }
    }
}

/// An element at any address.
#[repr(transparent)]
pub(crate) struct Loose<T, const WRITES: bool>(Cell<Unaligned<T>>);

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

impl<T: Copy, const WRITES: bool> Loose<T, WRITES> {
    #[inline(always)]
    pub fn of(value: T) -> Self {
        Self(Cell::new(Unaligned(value)))
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        self.0.get().0
    }
}

impl<T> Loose<T, true> {
    #[inline(always)]
    pub fn set(&self, value: T) {
        self.0.set(Unaligned(value));
    }
}

fn unwritten(len: usize, dtype: DType) -> Result<Tensor> {
    // SAFETY: it becomes a `Temporary`, which no user sees and whose elements are written before they are read.
    unsafe { Tensor::unwritten(&[len], dtype, &Device::cpu()) }
}

/// The start of some scratch memory, as so many words.
pub(crate) fn words(scratch: &mut Scratch, len: usize) -> &mut [u32] {
    let start = scratch.bytes().holding(DType::U32, (len, 1)).destination().start;
    // SAFETY: so many bytes lie there, aligned and initialised, and the borrow rules out any rectangle of them.
    unsafe { std::slice::from_raw_parts_mut(start.cast(), len) }
}

/// What lies in a rectangle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Content {
    /// No memory: each element's address is its value.
    Positions,
    Readable,
    Writable,
}

/// A rectangle of elements that stays valid for `'a`. Like a `Cell`, it is shared within one thread and may be written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rect<'a> {
    grid: Grid,
    size: Size,
    content: Content,
    memory: PhantomData<&'a ()>,
}

impl<'a> Rect<'a> {
    /// # Safety
    /// The grid holds that content over `size` for `'a`, and no other thread writes it meanwhile.
    #[inline(always)]
    pub unsafe fn new(grid: Grid, size: Size, content: Content) -> Self {
        Self { grid, size, content, memory: PhantomData }
    }

    #[inline(always)]
    pub fn size(&self) -> Size {
        self.size
    }

    #[inline(always)]
    pub fn content(&self) -> Content {
        self.content
    }

    #[inline(always)]
    pub fn grid(&self) -> Grid {
        self.grid
    }

    /// The grid, for reading all of it.
    #[inline(always)]
    pub fn source(&self) -> Grid {
        assert!(self.content != Content::Positions);
        self.grid
    }

    /// The grid, for writing all of it.
    #[inline(always)]
    pub fn destination(&self) -> Grid {
        assert!(self.content == Content::Writable);
        self.grid
    }

    /// Whether it is one block in row-major order.
    #[inline(always)]
    pub fn is_packed(&self) -> bool {
        let (width, height) = self.size;
        (self.grid.column == 1 || width == 1) && (self.grid.row == width as isize || height == 1)
    }

    #[inline(always)]
    pub fn part(self, (column, row): Size, size: Size) -> Self {
        assert!(column + size.0 <= self.size.0 && row + size.1 <= self.size.1);
        Self { grid: self.grid.at(column, row), size, ..self }
    }

    /// It with its columns as rows.
    #[inline(always)]
    pub fn turned(self) -> Self {
        Self {
            grid: Grid { column: self.grid.row, row: self.grid.column, ..self.grid },
            size: (self.size.1, self.size.0),
            ..self
        }
    }

    /// It at another size, which may be larger where it has one element or does not step. That element then repeats.
    #[inline(always)]
    pub fn stretched(self, size: Size) -> Self {
        let stride = |stride: isize, have: usize, want: usize| {
            assert!(want <= have || have == 1 || (have > 1 && stride == 0));
            if want <= have { stride } else { 0 }
        };
        let (column, row) = (stride(self.grid.column, self.size.0, size.0), stride(self.grid.row, self.size.1, size.1));
        Self { grid: Grid { column, row, ..self.grid }, size, ..self }
    }

    /// The start of a packed rectangle as packed elements of any dtype and size that fit in it.
    #[inline(always)]
    pub fn holding(self, dtype: DType, size: Size) -> Self {
        let bytes = |dtype: DType, (width, height): Size| dtype.size() * width * height;
        assert!(self.is_packed() && bytes(dtype, size) <= bytes(self.grid.dtype, self.size));
        Self { grid: Grid::dense(self.grid.start, dtype, size.0), size, ..self }
    }

    /// Copies a packed rectangle of this one's size and element size.
    #[inline(always)]
    pub fn copy_packed(self, from: Rect<'_>) {
        let (size, to) = (from.grid.dtype.size(), self.destination());
        assert!(self.is_packed() && from.is_packed() && self.size == from.size && to.dtype.size() == size);
        let (from, bytes) = (from.source().start, self.size.0 * self.size.1 * size);
        // SAFETY: both are one block of that many bytes. A few take two moves, which may overlap, and no call.
        unsafe {
            let ends = |part: usize| {
                [0, bytes - part].into_iter().for_each(|at| to.start.add(at).copy_from(from.add(at), part))
            };
            match bytes {
                8..16 => ends(8),
                16..=32 => ends(16),
                _ => to.start.copy_from(from, bytes),
            }
        }
    }

    /// Its first row, for a loop that reaches single elements. `T` has the size of the dtype.
    #[inline(always)]
    pub fn line<T: Pod, const WRITES: bool>(&self) -> Line<'a, T, WRITES> {
        let Grid { start, dtype, column, .. } = if WRITES { self.destination() } else { self.source() };
        assert!(dtype.size() == size_of::<T>() && (self.size.1 > 0 || self.size.0 == 0));
        Line { start: start.cast(), stride: column, len: self.size.0, memory: PhantomData }
    }

    /// Each of its rows as a [`line`](Self::line), with the checks done once.
    #[inline(always)]
    pub fn lines<T: Pod, const WRITES: bool>(self) -> impl Iterator<Item = Line<'a, T, WRITES>> {
        let (first, pitch) = (self.line::<T, WRITES>(), self.grid.row);
        (0..self.size.1).map(move |row| Line { start: first.start.wrapping_offset(row as isize * pitch), ..first })
    }

    /// So many elements from the start of a row. In a packed rectangle they may go on into the next rows.
    #[inline(always)]
    pub fn bytes<const WRITES: bool>(&self, row: usize, len: usize) -> Bytes<'a, WRITES> {
        let (grid, (width, height)) = (if WRITES { self.destination() } else { self.source() }, self.size);
        let room = if self.is_packed() {
            width * height.saturating_sub(row)
        } else if grid.column == 1 {
            width
        } else {
            width.min(1)
        };
        assert!(row < height && len <= room);
        Bytes(grid.at(0, row).start, len, grid.dtype, PhantomData)
    }

    /// The elements of a packed rectangle that is only readable. `T` has the size of the dtype.
    #[inline(always)]
    pub fn as_slice<T: Pod>(&self) -> &'a [T] {
        let (start, len) = self.block::<T>(self.source());
        assert!(self.content == Content::Readable);
        // SAFETY: it is one aligned block of that many elements, and nothing writes what is only readable.
        unsafe { std::slice::from_raw_parts(start, len) }
    }

    /// The elements of a packed rectangle, for reading and writing.
    #[inline(always)]
    pub fn as_cells<T: Pod>(&self) -> &'a [Cell<T>] {
        let (start, len) = self.block::<T>(self.destination());
        // SAFETY: it is one aligned block of that many elements, which may be written.
        unsafe { std::slice::from_raw_parts(start.cast(), len) }
    }

    /// The elements of a packed rectangle, for reading.
    #[inline(always)]
    pub fn as_values<T: Pod>(&self) -> &'a [Value<T>] {
        let (start, len) = self.block::<T>(self.source());
        // SAFETY: it is one aligned block of that many elements, which other threads do not write.
        unsafe { std::slice::from_raw_parts(start.cast(), len) }
    }

    #[inline(always)]
    fn block<T>(&self, grid: Grid) -> (*const T, usize) {
        assert!(self.is_packed() && grid.dtype.size() == size_of::<T>() && grid.start.cast::<T>().is_aligned());
        (grid.start.cast(), self.size.0 * self.size.1)
    }

    /// The bytes of a packed rectangle, `N` at a time.
    #[inline(always)]
    pub fn cells<const N: usize>(&self) -> &'a [Cell<[u8; N]>] {
        let bytes = self.holding(DType::U8, (self.size.0 * self.size.1 * self.grid.dtype.size(), 1));
        // SAFETY: it is one block of that many bytes, which may be written and which no other thread writes.
        unsafe { std::slice::from_raw_parts(bytes.destination().start.cast(), bytes.size.0 / N) }
    }
}
