//! Calls the loops of an op along dimensions, once it has checked all memory that they will reach.

use std::marker::PhantomData;

use polyop_core::__private::inlined;
use polyop_core::DType;
use polyop_core::kernel::order::LEAF_RUNS;
use polyop_core::kernel::{MAX_RUN, Slot, Source};
use smallvec::{SmallVec, smallvec};

use super::squares::{Ledger, WORDS};
use crate::buffer::{Axis, Lattice, Rect};
use crate::dense::{Cursor, Extent, Loop, Pairing, Planes, Squares, Way, half};
use crate::lanes::{MAX_LANES, context};
use crate::prefetch::{Lookahead, Upcoming};
use crate::transfer::Movers;

/// The bytes that a scalar input needs: a vector of any dtype.
pub(super) const SCALAR_BYTES: usize = MAX_LANES * 16;

/// The cursors of a call's inputs, with room for the states and outputs that follow them.
pub(super) struct Runner<'a> {
    cursors: SmallVec<[Cursor; 10]>,
    /// The bytes from one plane to the next, for each cursor.
    planes: SmallVec<[isize; 10]>,
    inputs: usize,
    /// A bit for each input that is an operand, and for each that is absent.
    operands: u32,
    absent: u32,
    words: usize,
    word: DType,
    pub upcoming: Upcoming,
    scalars: PhantomData<Rect<'a>>,
}

/// One run of a loop, while it is given its memory. The axes of each lattice are items, rows and planes.
pub(super) struct Pass<'r, 'a> {
    runner: &'r mut Runner<'a>,
    code: &'r Loop,
    /// The lanes that count, and the planes.
    width: usize,
    planes: usize,
    extent: Extent,
    /// A bit for each input that the loop reads and that it has not been given.
    missing: u32,
    /// The next cursor after the inputs.
    next: usize,
}

/// A pass of `combine` whose memory has been checked. Running it again takes a fraction of the time that checking does.
#[derive(Clone, Copy)]
pub(super) struct Combination<'a> {
    code: &'a Loop,
    cursors: [Cursor; 3],
    extent: Extent,
    width: usize,
}

impl<'a> Runner<'a> {
    /// `scalars` has [`SCALAR_BYTES`] for each input.
    pub fn new(slots: &[Slot], (word, words): (DType, usize), scalars: Rect<'a>, movers: &Movers) -> Self {
        let (len, mut operands, mut absent) = (slots.len(), 0, 0);
        let mut cursors: SmallVec<[Cursor; _]> = smallvec![Cursor::UNUSED; len + 3];
        for (index, slot) in slots.iter().enumerate() {
            if let Some(scalar) = Rect::scalar(slot) {
                let vector =
                    scalars.part((index * SCALAR_BYTES, 0), (SCALAR_BYTES, 1)).holding(slot.dtype, (MAX_LANES, 1));
                movers.copy(scalar.stretched(vector.size()), vector);
                cursors[index].start = vector.source().start;
            } else {
                *(if slot.source == Source::Absent { &mut absent } else { &mut operands }) |= 1 << index;
            }
        }
        Self {
            cursors,
            planes: smallvec![0; len + 3],
            inputs: slots.len(),
            operands,
            absent,
            words,
            word,
            upcoming: Upcoming::default(),
            scalars: PhantomData,
        }
    }

    /// Starts a pass over `rows` of `width` lanes, which reads the operands that have a bit in `reads`. Each of its
    /// lattices must have room for whole vectors. The lanes past the width hold anything, and cannot fail or loop.
    #[inline(always)]
    pub fn pass<'r>(&'r mut self, code: &'r Loop, (width, rows): (usize, usize), reads: u32) -> Pass<'r, 'a> {
        if self.cursors.len() < code.slots {
            self.cursors.resize(code.slots, Cursor::UNUSED);
            self.planes.resize(code.slots, 0);
        }
        let padded = (width + code.vector.lanes - 1) & !(code.vector.lanes - 1);
        let extent = Extent { absent: self.absent, ..Extent::new(padded, rows) };
        Pass { code, width, planes: 1, extent, missing: self.operands & reads, next: self.inputs, runner: self }
    }

    /// Checks a pass of `combine` from two arrays of states to a third. It has `rows` of `width` lanes, which start `step`
    /// columns apart.
    #[inlined]
    pub fn combination<'m>(
        &self,
        (code, pairing): (&'m Loop, Pairing),
        [a, b, into]: [Rect<'m>; 3],
        (width, rows): (usize, usize),
        step: usize,
    ) -> Combination<'m> {
        let (padded, lens) = ((width + code.vector.lanes - 1) & !(code.vector.lanes - 1), [self.words, rows, 1]);
        let cursor = |states: Rect<'m>, spread: usize, more: usize, writes: bool| {
            let axes = [Axis::down(self.words, 1), Axis::right(rows, step), Axis::NONE];
            let (first, [item, row, _]) = states.lattice(spread * padded + more, axes).walk(lens, writes);
            assert!(first.dtype == self.word);
            Cursor { start: first.start, column: (spread * first.dtype.size()) as isize, row, item, half: None }
        };
        let is_woven = usize::from(matches!(pairing, Pairing::Woven));
        let spread = if matches!(pairing, Pairing::Apart) { 1 } else { 2 };
        let cursors = [cursor(a, 1, is_woven, false), cursor(b, spread, 0, false), cursor(into, 1 + is_woven, 0, true)];
        Combination {
            code,
            cursors,
            extent: Extent { absent: self.absent, pairing, ..Extent::new(padded, rows) },
            width,
        }
    }

    #[inline(always)]
    pub fn combine(&mut self, &Combination { code, ref cursors, extent, width }: &Combination<'_>) {
        self.upcoming.step();
        let all = &mut self.cursors[..code.slots];
        all[self.inputs..].copy_from_slice(cursors);
        // SAFETY: `combine` reads only scalars and the states, which were checked against the extent.
        unsafe { run_over(code, all, extent, width) }
    }
}

/// Runs a loop over the first `width` lanes of each row. Those that only fill the last vector cannot fail or loop.
///
/// # Safety
/// The cursors that it uses are valid over the extent.
#[inline(always)]
unsafe fn run_over(code: &Loop, cursors: &mut [Cursor], extent: Extent, width: usize) {
    let whole = width & !(code.vector.lanes - 1);
    // SAFETY: each call takes a part of the extent.
    let call = |cursors: &[Cursor], width| unsafe { (code.run)(cursors.as_ptr(), &Extent { width, ..extent }) };
    if whole > 0 {
        call(cursors, whole);
    }
    if whole < width {
        for cursor in cursors.iter_mut().filter(|_| whole > 0) {
            cursor.start = cursor.start.wrapping_offset(whole as isize * cursor.column);
        }
        let outer = context::narrow((1 << (width - whole)) - 1);
        call(cursors, code.vector.lanes);
        context::restore(outer);
    }
}

impl<'r> Pass<'r, '_> {
    /// Makes it a fold of runs of this length, in some planes. This comes before any memory, as the next does.
    #[inline(always)]
    pub fn folding(self, run: usize, planes: usize) -> Self {
        assert!(planes == 1 || self.width == self.extent.width);
        Self { planes, extent: Extent { run, ..self.extent }, ..self }
    }

    #[inline(always)]
    pub fn looking(self, lookahead: Lookahead) -> Self {
        Self { extent: Extent { lookahead, ..self.extent }, ..self }
    }

    #[inline(always)]
    pub fn pairing(self, pairing: Pairing) -> Self {
        Self { extent: Extent { pairing, ..self.extent }, ..self }
    }

    #[inline(always)]
    pub fn code(&self) -> &Loop {
        self.code
    }

    /// The width in whole vectors.
    #[inline(always)]
    pub fn padded(&self) -> usize {
        self.extent.width
    }

    /// `spread` is the elements for each lane: 0 where one vector stands for a row, and 2 for pairs.
    #[inline(always)]
    fn set(&mut self, index: usize, lattice: Lattice<'r>, items: usize, spread: usize, writes: bool) -> DType {
        assert!(lattice.width() >= (spread * self.extent.width).max(self.code.vector.lanes));
        let (first, [item, row, plane]) = lattice.walk([items, self.extent.rows, self.planes], writes);
        let column = (spread * first.dtype.size()) as isize;
        self.runner.cursors[index] = Cursor { start: first.start, column, row, item, half: half(first.dtype) };
        self.runner.planes[index] = plane;
        first.dtype
    }

    #[inline(always)]
    fn set_values(&mut self, index: usize, slot: &Slot, lattice: Lattice<'r>, writes: bool) {
        let spread = usize::from(writes || lattice.width() >= self.extent.width);
        let dtype = self.set(index, lattice, if writes { 1 } else { self.extent.run }, spread, writes);
        assert!(dtype == self.code.vector.takes(slot, dtype));
    }

    /// Gives it an operand. A lattice that is one vector wide stands for whole rows.
    #[inline(always)]
    pub fn input(&mut self, index: usize, slot: &Slot, lattice: Lattice<'r>) {
        self.set_values(index, slot, lattice, false);
        self.missing &= !(1 << index);
    }

    /// Gives it the next of a row's values, or else of its outputs.
    #[inline(always)]
    pub fn values(&mut self, slot: &Slot, lattice: Lattice<'r>, writes: bool) {
        self.set_values(self.next, slot, lattice, writes);
        self.next += 1;
    }

    /// Gives it the next of its two states, and then the states that it writes. `None` is a state that it does not read.
    /// Their rows start `step` columns apart, and their planes `rows * step`.
    #[inline(always)]
    pub fn states(&mut self, states: Option<Rect<'r>>, step: usize) {
        let (index, Extent { width, rows, pairing, .. }) = (self.next, self.extent);
        self.next += 1;
        let Some(states) = states else {
            (self.runner.cursors[index], self.runner.planes[index]) = (Cursor::UNUSED, 0);
            return;
        };
        let (words, writes) = (self.runner.words, index == self.runner.inputs + 2);
        if self.code.is_unrolled {
            let levels = pairing.levels();
            let (total, axes) = (
                (rows * width) >> levels,
                [Axis::down(words, 1), Axis::NONE, Axis::right(self.planes, (rows * width) >> levels)],
            );
            assert!(
                width == LEAF_RUNS && rows.trailing_zeros() >= levels.into() && states.grid().dtype == self.runner.word
            );
            self.set(index, states.lattice(total + usize::from(levels) * MAX_LANES, axes), words, 0, writes);
            return;
        }
        let axes = [Axis::down(words, 1), Axis::right(rows, step), Axis::right(self.planes, rows * step)];
        let dtype = self.set(index, states.lattice(width, axes), words, 1, writes);
        assert!(dtype == self.runner.word);
    }

    /// Makes it a scan in squares, and gives it so many lines of a ledger, `pitch` columns apart, in place of its two states. The
    /// lanes that only fill a vector count too, which does no harm, since such a scan cannot fail or loop.
    #[inline(always)]
    pub fn in_squares(&mut self, squares: Squares, ledger: Rect<'r>, (lines, pitch): (usize, usize)) {
        let (Extent { width, rows, .. }, lanes, words) = (self.extent, self.code.vector.lanes, self.runner.words);
        let (elements, columns) = match squares.way {
            Way::Down => (rows, width),
            Way::Beside => (width, rows.next_multiple_of(lanes)),
            Way::Along => (width, lanes),
        };
        let count = squares.done + elements.div_ceil(squares.way.elements(lanes));
        assert!(self.code.takes_squares && words <= WORDS && lines >= Ledger::lines(count));
        let axes = [Axis::down(words, 1), Axis::right(lines, pitch), Axis::NONE];
        let (first, [item, row, _]) = ledger.lattice(columns, axes).walk([words, lines, 1], true);
        assert!(first.dtype == self.runner.word && self.next == self.runner.inputs && self.planes == 1);
        let column = first.dtype.size() as isize;
        self.runner.cursors[self.next] = Cursor { start: first.start, column, row, item, half: None };
        (self.width, self.extent.squares, self.next) = (width, squares, self.next + 1);
        self.states(None, 0);
        if !squares.writes {
            self.runner.cursors[self.next..self.code.slots].fill(Cursor::UNUSED);
            self.next = self.code.slots;
        }
    }

    /// Gives a fold, in place of its first state, memory that it only asks for.
    #[inline(always)]
    pub fn announce(&mut self, lattice: Option<Lattice<'r>>) {
        let Some(lattice) = lattice else { return self.states(None, 0) };
        self.set(self.next, lattice, self.extent.run, 1, false);
        self.next += 1;
    }

    #[inline(always)]
    pub fn run(self) {
        let Self { runner, code, width, mut planes, mut extent, missing, next } = self;
        assert!(missing == 0 && next == code.slots && (!code.is_unrolled || extent.run == MAX_RUN));
        assert!(code.options & (runner.operands | runner.absent) == 0);
        runner.upcoming.step();
        let cursors = &mut runner.cursors[..next];
        // The items of a square are its vectors.
        for index in (0..next).filter(|&index| code.takes_squares && index != runner.inputs) {
            let Cursor { column, row, .. } = cursors[index];
            cursors[index].item =
                if extent.squares.way == Way::Along { column * code.vector.lanes as isize } else { row };
        }
        // Starting an unrolled fold takes as long as a leaf does, so it goes through the planes itself. It finds the place
        // of a state by counting, so planes of one row each are simply rows.
        if code.is_unrolled && extent.rows == 1 {
            cursors[..next - 1].iter_mut().zip(&runner.planes).for_each(|(cursor, &plane)| cursor.row = plane);
            extent.rows = std::mem::replace(&mut planes, 1);
        } else if code.is_unrolled && planes > 1 {
            extent.planes =
                Planes { more: std::mem::replace(&mut planes, 1) - 1, steps: runner.planes[..next].as_ptr() };
        }
        for plane in 0..planes {
            for (cursor, &by) in cursors.iter_mut().zip(&runner.planes).filter(|_| plane > 0) {
                cursor.start = cursor.start.wrapping_offset(by);
            }
            // SAFETY: each cursor that the stage uses is a scalar's vector, or was checked against the extent and the planes.
            unsafe { run_over(code, cursors, extent, width) }
        }
    }
}
