//! What a loop is told: where each slot's values lie, and which elements to take in what way.

use polyop_core::DType;

use crate::prefetch::Lookahead;

/// Where a slot's values lie. The steps are in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor {
    pub start: *mut u8,
    /// The size of an element, or 0 for one vector that stands for a whole row.
    pub column: isize,
    pub row: isize,
    /// From one item of a run, or word of a state, to the next. Of a lookup, this is the length.
    pub item: isize,
    /// Whether floats lie there as `f16` or `bf16`, for a loop that takes [`halves`](super::Vector::halves).
    pub half: Option<DType>,
}

impl Cursor {
    pub const UNUSED: Self = Self { start: std::ptr::null_mut(), column: 0, row: 0, item: 0, half: None };
}

/// Rows of elements for a loop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    /// A multiple of the loop's lanes.
    pub width: usize,
    pub rows: usize,
    pub run: usize,
    /// A bit for each absent input.
    pub absent: u32,
    pub pairing: Pairing,
    /// Whether an unrolled fold prefetches.
    pub lookahead: Lookahead,
    pub planes: Planes,
    pub squares: Squares,
}

impl Extent {
    #[inline(always)]
    pub fn new(width: usize, rows: usize) -> Self {
        let (pairing, lookahead, planes) =
            (Pairing::Apart, Lookahead::NONE, Planes { more: 0, steps: std::ptr::null() });
        Self { width, rows, run: 1, absent: 0, pairing, lookahead, planes, squares: Squares::NONE }
    }
}

/// The planes of rows that an unrolled fold takes after its first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Planes {
    pub more: usize,
    /// If there are more, this has the bytes from one to the next for each slot, which are 0 for an option.
    pub steps: *const isize,
}

/// Where a scan that takes squares stands in its rows, and what it does there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Squares {
    pub way: Way,
    /// The squares before the extent, and whether a state comes before those.
    pub done: usize,
    pub has_start: bool,
    /// Whether it writes results, or only adds the squares up.
    pub writes: bool,
    /// Whether an element's result leaves it out. The state before the first square is then that of no elements.
    pub is_exclusive: bool,
}

impl Squares {
    pub const NONE: Self = Self { way: Way::Down, done: 0, has_start: false, writes: false, is_exclusive: false };
}

/// How a scan takes a *square*: as many vectors as those have lanes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Way {
    /// The scan runs down the extent's columns, and the vectors lie below each other.
    Down,
    /// It runs along the rows, and they lie below each other.
    Beside,
    /// It runs along the rows, and they follow each other in one.
    Along,
}

impl Way {
    /// How many elements of one of the scan's rows a square has.
    pub fn elements(self, lanes: usize) -> usize {
        if self == Self::Along { lanes * lanes } else { lanes }
    }
}

/// Where the loop of `combine` finds its two states.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pairing {
    /// Each has its cursor.
    Apart,
    /// They are neighbours at the second cursor.
    Neighbours,
    /// The first has its cursor, and the second is the first of two neighbours. The result replaces that, and the state
    /// after the first replaces its neighbour.
    Woven,
    /// They are neighbours among what a fold has just written, which combines this many levels of them as it goes.
    Levels(u8),
}

impl Pairing {
    /// The levels that an unrolled fold combines.
    #[inline(always)]
    pub fn levels(self) -> u8 {
        if let Self::Levels(levels) = self { levels } else { 0 }
    }
}
