//! Arrays of states, and the trees that combine them.

use polyop_core::DType;

use super::loops::Loops;
use super::runner::{Combination, Runner};
use crate::buffer::{Rect, Size};
use crate::dense::Pairing;
use crate::lanes::MAX_LANES;
use crate::transfer::Movers;

/// States side by side in columns, with each word of them in a row of its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct States<'a>(pub Rect<'a>);

impl<'a> States<'a> {
    /// Those from a column on.
    #[inline(always)]
    pub fn from(self, column: usize) -> Self {
        let (width, words) = self.0.size();
        Self(self.0.part((column, 0), (width - column, words)))
    }

    /// The first `width` of them.
    #[inline(always)]
    pub fn first(self, width: usize) -> Rect<'a> {
        self.0.part((0, 0), (width, self.0.size().1))
    }

    /// One word of the first states, as a rectangle of this size.
    pub fn word(self, word: usize, size: (usize, usize)) -> Rect<'a> {
        self.0.part((0, word), (size.0 * size.1, 1)).holding(self.0.grid().dtype, size)
    }
}

/// Combines states. Most of its methods take *lines* of them: one state for each of `width` rows of a batch.
pub(super) struct Combiner<'a> {
    pub runner: Runner<'a>,
    pub loops: &'a Loops,
    pub movers: &'a Movers,
}

impl<'a> Combiner<'a> {
    /// Copies a line, with the lanes that fill its last vector. They are then as ordinary as the others, and so as quick.
    #[inline]
    pub fn copy(&self, from: States<'_>, to: States<'_>, width: usize) {
        if width > 1 {
            let width = width.next_multiple_of(MAX_LANES);
            return self.movers.copy(from.first(width), to.first(width));
        }
        fn words<T: bytemuck::Pod>([from, to]: [Rect<'_>; 2]) {
            let (from, to) = (from.turned().line::<T, false>(), to.turned().line::<T, true>());
            (0..).map_while(|word| from.get(word)).enumerate().for_each(|(word, value)| to.set(word, value));
        }
        if from.0.grid().dtype == DType::U32 { words::<u32>([from.0, to.0]) } else { words::<u64>([from.0, to.0]) }
    }

    /// Turns `count` states for each of `rows` rows, which start `step` columns apart, into `count` lines of this pitch.
    pub fn turn(&self, (from, step): (States<'_>, usize), (count, rows): Size, (into, pitch): (States<'_>, usize)) {
        for word in 0..into.0.size().1 {
            let (from, lines) = (from.word(word, (step, rows)), into.word(word, (pitch, count)));
            self.movers.copy(from.part((0, 0), (count, rows)).turned(), lines.part((0, 0), (rows, count)));
            self.movers.pad(lines, rows);
        }
    }

    /// Combines `lines` pairs of lines, which start `step` columns apart in all three arrays.
    pub fn combine(&mut self, states: [States<'_>; 3], width: usize, lines: usize, step: usize) {
        let pass = self.pass(Pairing::Apart, states, (width, lines), step);
        self.runner.combine(&pass);
    }

    /// Combines `2 * pairs` states in pairs of neighbours, into the first half.
    pub fn pair_up(&mut self, states: States<'_>, pairs: usize) {
        let pass = self.pass(Pairing::Neighbours, [states; 3], (pairs, 1), 0);
        self.runner.combine(&pass);
    }

    /// A pass of `combine`, for running later.
    #[inline(always)]
    pub fn pass<'m>(&self, pairing: Pairing, [a, b, into]: [States<'m>; 3], size: Size, step: usize) -> Combination<'m>
    where
        'a: 'm,
    {
        self.runner.combination((&self.loops.combine, pairing), [a.0, b.0, into.0], size, step)
    }

    /// Combines `lines` lines, which start `pitch` columns apart, into the first.
    pub fn total(&mut self, states: States<'_>, width: usize, lines: usize, pitch: usize) {
        for gap in (0..lines.next_power_of_two().ilog2()).map(|level| 1 << level) {
            let pairs = (lines - gap).div_ceil(2 * gap);
            self.combine([states, states.from(gap * pitch), states], width, pairs, 2 * gap * pitch);
        }
    }

    /// Writes the state of no elements to a line.
    pub fn empty(&mut self, into: States<'_>, width: usize) {
        let mut pass = self.runner.pass(&self.loops.empty, (width, 1), 0);
        [None, None, Some(into.0)].into_iter().for_each(|states| pass.states(states, 0));
        pass.run();
    }
}

/// The states of equal stretches that arrive one after the other, combined as far as the order allows. After `n` of
/// them it has a line for each binary digit of `n` that is set, as a counter does.
#[derive(Clone, Copy)]
pub(super) struct Tower<'a> {
    /// Two lines for each digit: the state of its stretches, and that of all from the row's start to their end.
    pub lines: States<'a>,
    pub pitch: usize,
}

impl<'a> Tower<'a> {
    /// The lines that it needs for so many stretches.
    pub fn lines(stretches: usize) -> usize {
        2 * (stretches.max(1).ilog2() as usize + 1)
    }

    fn own(self, digit: u32) -> States<'a> {
        self.lines.from(2 * digit as usize * self.pitch)
    }

    fn prefix(self, digit: u32) -> States<'a> {
        self.own(digit).from(self.pitch)
    }

    /// Adds stretch number `index`, whose line it may overwrite.
    pub fn push(self, combiner: &mut Combiner<'_>, index: usize, line: States<'_>, width: usize) {
        let digit = index.trailing_ones();
        if digit == 0 {
            combiner.copy(line, self.own(0), width);
        }
        for lower in 0..digit {
            combiner.combine(
                [self.own(lower), line, if lower + 1 == digit { self.own(digit) } else { line }],
                width,
                1,
                0,
            );
        }
    }

    /// The state of all `count` stretches, in the order of a reduction.
    pub fn total(self, combiner: &mut Combiner<'_>, count: usize, width: usize) -> States<'a> {
        let total = self.own(count.trailing_zeros());
        for digit in
            (count.trailing_zeros() + 1..usize::BITS - count.leading_zeros()).filter(|digit| count >> digit & 1 == 1)
        {
            combiner.combine([self.own(digit), total, total], width, 1, 0);
        }
        total
    }

    /// The state up to the end of the `count` stretches so far, in the order of a scan. It must be asked after each.
    /// `start` is the state before the first, unless that begins the row.
    pub fn scanned(
        self,
        combiner: &mut Combiner<'_>,
        count: usize,
        start: Option<States<'_>>,
        width: usize,
    ) -> States<'a> {
        let (digit, earlier) = (count.trailing_zeros(), count & (count - 1));
        match if earlier > 0 { Some(self.prefix(earlier.trailing_zeros())) } else { start } {
            Some(before) => combiner.combine([before, self.own(digit), self.prefix(digit)], width, 1, 0),
            None => combiner.copy(self.own(digit), self.prefix(digit), width),
        }
        self.prefix(digit)
    }
}
