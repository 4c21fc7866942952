//! Rows that lie at even steps along three axes, which is what the loops of a reduction walk.

use std::marker::PhantomData;

use super::{Content, Grid, Rect};

/// One way through a rectangle: a number of places, and the columns and rows from each to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    len: usize,
    columns: usize,
    rows: usize,
}

impl Axis {
    /// One place, which stands for any number.
    pub const NONE: Self = Self::right(1, 0);

    #[inline(always)]
    pub const fn right(len: usize, columns: usize) -> Self {
        Self { len, columns, rows: 0 }
    }

    #[inline(always)]
    pub const fn down(len: usize, rows: usize) -> Self {
        Self { len, columns: 0, rows }
    }

    /// The same axis in a rectangle that has one vector for all of a row.
    #[inline(always)]
    pub fn without_columns(self) -> Self {
        Self { columns: 0, ..self }
    }
}

/// Contiguous rows inside a [`Rect`], and so known to be valid.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lattice<'a> {
    first: Grid,
    content: Content,
    width: usize,
    /// The length of each axis, and its step in bytes.
    axes: [(usize, isize); 3],
    memory: PhantomData<&'a ()>,
}

impl<'a> Rect<'a> {
    /// The rows of `width` elements that these axes reach from its start.
    #[inline(always)]
    pub fn lattice(self, width: usize, axes: [Axis; 3]) -> Lattice<'a> {
        let reach = |step: fn(&Axis) -> usize| axes.iter().map(|axis| (axis.len - 1) * step(axis)).sum::<usize>();
        assert!(axes.iter().all(|axis| axis.len > 0) && (self.grid.column == 1 || self.size.0 == 1));
        assert!(reach(|axis| axis.columns) + width <= self.size.0 && reach(|axis| axis.rows) < self.size.1);
        let (first, bytes) = (self.source(), self.grid.dtype.size() as isize);
        let axes = axes.map(|axis| (axis.len, (axis.columns as isize + axis.rows as isize * first.row) * bytes));
        Lattice { first, content: self.content, width, axes, memory: PhantomData }
    }
}

impl Lattice<'_> {
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// Its start, and the bytes of a step on each axis, for a loop that takes so many steps.
    #[inline(always)]
    pub fn walk(&self, lens: [usize; 3], writes: bool) -> (Grid, [isize; 3]) {
        assert!(self.axes.iter().zip(lens).all(|(&(len, step), wanted)| wanted <= len || step == 0));
        assert!(!writes || self.content == Content::Writable);
        (self.first, self.axes.map(|(_, step)| step))
    }
}
