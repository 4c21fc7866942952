//! The loop that scans in one pass, with the lower levels of the tree in registers.
//!
//! It takes a *square* at a time: as many vectors as those have lanes. Each level of the tree pairs the vectors. Unless the
//! scan runs down the columns, a pair is first shuffled so that neighbouring elements meet in a lane. That leaves a total for each
//! vector, and if all are of one row, then those make the next levels. The squares' totals go into a *ledger* in memory.
//!
//! It also combines states that are not in the order, and drops the results. So it is not for ops that can fail or loop.

use std::cell::Cell;
use std::marker::PhantomData;

use polyop_core::__private::{Formula, Io, Items, Stages, inlined};

use crate::dense::{Body, MAX_SLOTS, Squares, Vectors, Way, step};
use crate::lanes::{MAX_LANES, Memory};
use crate::level::Level;

/// The most words in a state.
pub(super) const WORDS: usize = 4;
/// The most levels of pairs in a square.
const LEVELS: usize = MAX_LANES.ilog2() as usize;

/// The lines of a ledger. It has a state for each binary digit that is set in the number of squares, as a counter does.
pub(super) struct Ledger;

#[inlined]
impl Ledger {
    /// The state before the first square.
    pub const START: usize = 0;

    /// The number of lines for so many squares.
    pub fn lines(squares: usize) -> usize {
        Self::own(squares.max(1).ilog2() + 1)
    }

    /// The state of the squares that a digit stands for.
    pub fn own(digit: u32) -> usize {
        2 * digit as usize + 1
    }

    /// The state from the start to the end of so many squares, if those are all so far or all but the lowest digits.
    fn prefix(squares: usize) -> usize {
        if squares == 0 { Self::START } else { Self::own(squares.trailing_zeros()) + 1 }
    }
}

/// The body of scan `S`, on the slots of its `finish`. The first state is the ledger, with a row for each line.
pub(super) struct InSquares<S, L>(PhantomData<(S, L)>);

#[inlined]
impl<S: Stages, L: Level> Body for InSquares<S, L> {
    const HALVES_UP_TO: usize = MAX_SLOTS;
    const TAKES_SQUARES: bool = true;

    fn step<F: Formula, M: Memory, const KIND: char>(at: &Vectors<'_, M>) {
        let (Squares { way, done, has_start, writes, is_exclusive }, side) = (at.extent.squares, M::LANES);
        let (column, row, levels) = (at.column as usize, at.row as usize, side.ilog2() as usize);
        let (is_along, is_down) = (matches!(way, Way::Along), matches!(way, Way::Down));
        // The square's number in its rows, the vectors from it on, and the ledger's column for its rows.
        let (number, left, own) = match way {
            Way::Down => (done + row / side, at.extent.rows - row, column),
            Way::Beside => (done + column / side, at.extent.rows - row, row),
            Way::Along => (done + column / (side * side), (at.extent.width - column) / side, 0),
        };
        // The compiler works this out, and keeps nothing else of the step.
        let (_, words) = advance::<S::Fold, M, KIND>(at.later(0), [State::zero(); 2]);
        if words > WORDS {
            return;
        }
        let combine = |a, b| advance::<S::Combine, M, KIND>(at.later(0), [a, b]).0;

        // Each pair's state replaces that of its second half.
        let (mut square, pairs) = ([State::<M>::zero(); MAX_LANES], const { pairs(M::LANES, L::REGISTERS / 2) });
        each(side - 1, |turn| {
            let (level, start) = pairs[turn];
            let (middle, end) = (start + (1 << level), start + (2 << level));
            let state = |index: usize| match index {
                _ if level > 0 => square[index],
                _ if index == 0 || index < left => advance::<S::Fold, M, KIND>(at.later(index), [State::zero(); 2]).0,
                _ => State::zero(),
            };
            let (mut a, mut b) = (state(middle - 1), state(end - 1));
            if !is_down {
                [a, b] = State::shuffled(a, b, |pair| M::unzip(level, pair));
            }
            (square[middle - 1], square[end - 1]) = (a, combine(a, b));
        });
        let (mut total, mut firsts) = (square[side - 1], [State::zero(); LEVELS]);
        if is_along {
            for first in &mut firsts[..levels] {
                let [evens, odds] = State::shuffled(total, total, M::deinterleave);
                (*first, total) = (evens, combine(evens, odds));
            }
        }

        let ledger = F::INPUTS - 2;
        let read = |index: usize| State::<M>::read(&at.moved(own, index), ledger, words);
        let (mut before, digit, earlier) =
            (read(Ledger::prefix(number)), number.trailing_ones(), number & (number + 1));
        for lower in 0..digit {
            total = combine(read(Ledger::own(lower)), total);
        }
        let mut after = if earlier > 0 || has_start { combine(read(Ledger::prefix(earlier)), total) } else { total };
        total.write(&at.moved(own, Ledger::own(digit)), ledger, words);
        after.write(&at.moved(own, Ledger::prefix(number + 1)), ledger, words);
        if !writes {
            return;
        }

        // The lanes that start their row have nothing before them.
        let starting = if number > 0 || has_start {
            0
        } else if is_along {
            1
        } else {
            side
        };
        let numbers = M::float_from_bits(M::from_lanes(|lane| lane as u64));
        let below = |numbers, end: usize| M::unsigned_lt(M::float_to_bits(numbers), M::int(end as i64));
        if is_along {
            for &first in firsts[..levels].iter().rev() {
                let middle = first.or(below(numbers, starting), combine(before, first));
                (before, after) = (
                    State::shuffled(before, middle, M::interleave)[0],
                    State::shuffled(middle, after, M::interleave)[0],
                );
            }
        }
        // Each place gets the state up to its own end, and in `befores` that up to its start. At each level, `spread` has
        // the number of a vector in the lane with its first pair, and a greater one in the others.
        let (mut befores, mut spread) = ([before; MAX_LANES], [numbers; LEVELS]);
        for level in (1..levels).rev() {
            spread[level - 1] = M::zip(level, [spread[level], M::float_from_bits(M::int(-1))])[0];
        }
        let finish = |index: usize, state| {
            if index < left {
                let at = at.later(index);
                M::enter(move || step::<F, M, KIND>(&Finishing(Stage::of::<F, KIND>(at, [state; 2]))));
            }
        };
        square[side - 1] = after;
        each(side - 1, |turn| {
            let (level, mirrored) = pairs[side - 2 - turn];
            let (start, middle, end) =
                (side - mirrored - (2 << level), side - mirrored - (1 << level), side - mirrored);
            let (before, first) = (befores[start], square[middle - 1]);
            let mut between = combine(before, first);
            if starting > 0 && (start == 0 || matches!(way, Way::Beside)) {
                between = first.or(below(if is_down { numbers } else { spread[level] }, starting), between);
            }
            let zip = |a, b| if is_down { [a, b] } else { State::shuffled(a, b, |pair| M::zip(level, pair)) };
            [befores[start], befores[middle]] = zip(before, between);
            let (a, b) = if level == 0 && is_exclusive { (before, between) } else { (between, square[end - 1]) };
            [square[middle - 1], square[end - 1]] = zip(a, b);
            // Finishing a pair one turn late lets that overlap with the next combination.
            if level == 0 && start > 0 {
                finish(start - 2, square[start - 2]);
                finish(start - 1, square[start - 1]);
            }
        });
        finish(side - 2, square[side - 2]);
        finish(side - 1, square[side - 1]);
    }
}

/// The level and the first place of each pair in a square, each after its halves.
///
/// Within a `group` of places they go level by level, so that neighbouring steps do not wait for each other. A group is finished
/// before the next begins, so that its states fit in the registers.
const fn pairs(side: usize, group: usize) -> [(usize, usize); MAX_LANES] {
    let (mut pairs, mut count, mut first) = ([(0, 0); MAX_LANES], 0, 0);
    while first < side {
        let mut next = 0;
        while next < LEVELS * group {
            let (level, end) = (next / group, first + next % group + 1);
            if end <= side && end % (2 << level) == 0 {
                (pairs[count], count) = ((level, end - (2 << level)), count + 1);
            }
            next += 1;
        }
        first += group;
    }
    pairs
}

/// Runs a stage that gives a state, and counts that state's words.
///
/// Like `finish`, it runs in a function that only an optimiser inlines. Without one, each copy would have stack slots of
/// its own, which add up to megabytes.
#[inlined]
fn advance<F: Formula, M: Memory, const KIND: char>(at: Vectors<'_, M>, pair: [State<M>; 2]) -> (State<M>, usize) {
    M::enter(move || {
        let io = Stage::of::<F, KIND>(at, pair);
        step::<F, M, KIND>(&io);
        (io.result.get(), io.words.get())
    })
}

/// A loop of up to 15 turns that is always unrolled, since a square can stay in registers only if its places are constants.
#[inlined]
fn each(count: usize, mut turn: impl FnMut(usize)) {
    const { assert!(MAX_LANES <= 16) };
    macro_rules! turns {
        ($($index:literal)*) => { $(if $index < count { turn($index) })* };
    }
    turns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14);
}

/// A state in each lane. Words that it does not have are never used, and so cost nothing.
struct State<M: Memory>([M::Float; WORDS]);

impl<M: Memory> Copy for State<M> {}

impl<M: Memory> Clone for State<M> {
    fn clone(&self) -> Self {
        *self
    }
}

#[inlined]
impl<M: Memory> State<M> {
    fn zero() -> Self {
        Self([M::float(0.0); WORDS])
    }

    fn read(at: &Vectors<'_, M>, slot: usize, words: usize) -> Self {
        let mut state = Self::zero();
        for word in 0..WORDS {
            if word < words {
                state.0[word] = Items::<M>::float(at.items(slot), word);
            }
        }
        state
    }

    fn write(self, at: &Vectors<'_, M>, slot: usize, words: usize) {
        for word in 0..WORDS {
            if word < words {
                at.write(slot, word, 0, self.0[word]);
            }
        }
    }

    /// It where the mask is set, and else the other.
    fn or(self, mask: M::Mask, mut other: Self) -> Self {
        for word in 0..WORDS {
            other.0[word] = M::float_select(mask, self.0[word], other.0[word]);
        }
        other
    }

    /// Shuffles the lanes of two.
    fn shuffled(mut a: Self, mut b: Self, shuffle: impl Fn([M::Float; 2]) -> [M::Float; 2]) -> [Self; 2] {
        for word in 0..WORDS {
            [a.0[word], b.0[word]] = shuffle([a.0[word], b.0[word]]);
        }
        [a, b]
    }
}

/// What a stage reads, and the state that it gives.
struct Stage<'a, M: Memory> {
    at: Vectors<'a, M>,
    pair: [State<M>; 2],
    result: Cell<State<M>>,
    /// The words of it so far.
    words: Cell<usize>,
}

#[inlined]
impl<'a, M: Memory> Stage<'a, M> {
    fn of<F: Formula, const KIND: char>(at: Vectors<'a, M>, pair: [State<M>; 2]) -> Self {
        Self {
            at: at.restated(F::INPUTS, M::HALVES && KIND == 'f'),
            pair,
            result: Cell::new(State::zero()),
            words: Cell::new(0),
        }
    }
}

#[inlined]
impl<M: Memory> Io<M> for Stage<'_, M> {
    fn has(&self, input: usize) -> bool {
        self.at.has(input)
    }
    fn run_len(&self) -> usize {
        1
    }
    fn input(&self, input: usize) -> impl Items<M> {
        self.at.items(input)
    }
    fn word(&self, input: usize, index: usize) -> M::Int {
        M::float_to_bits(self.pair[usize::from(input + 1 == self.at.inputs)].0[index % WORDS])
    }
    fn set_int(&self, _: usize, word: usize, value: M::Int) {
        let mut state = self.result.get();
        state.0[word % WORDS] = M::float_from_bits(value);
        self.result.set(state);
        self.words.set(word + 1);
    }
    // A state is integers alone.
    fn set_float(&self, _: usize, _: M::Float) {}
    fn set_mask(&self, _: usize, _: M::Mask) {}
    fn set_complex(&self, _: usize, _: [M::Float; 2]) {}
}

/// The same for `finish`, which writes the outputs.
struct Finishing<'a, M: Memory>(Stage<'a, M>);

#[inlined]
impl<M: Memory> Io<M> for Finishing<'_, M> {
    fn has(&self, input: usize) -> bool {
        self.0.has(input)
    }
    fn run_len(&self) -> usize {
        1
    }
    fn input(&self, input: usize) -> impl Items<M> {
        self.0.input(input)
    }
    fn word(&self, input: usize, index: usize) -> M::Int {
        self.0.word(input, index)
    }
    fn set_float(&self, output: usize, value: M::Float) {
        self.0.at.set_float(output, value);
    }
    fn set_int(&self, output: usize, item: usize, value: M::Int) {
        self.0.at.set_int(output, item, value);
    }
    fn set_mask(&self, output: usize, value: M::Mask) {
        self.0.at.set_mask(output, value);
    }
    fn set_complex(&self, output: usize, value: [M::Float; 2]) {
        self.0.at.set_complex(output, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_go_level_by_level_within_a_group_and_follow_their_halves() {
        assert_eq!(pairs(8, 16)[..7], [(0, 0), (0, 2), (0, 4), (0, 6), (1, 0), (1, 4), (2, 0)]);
        assert_eq!(pairs(8, 4)[..7], [(0, 0), (0, 2), (1, 0), (0, 4), (0, 6), (1, 4), (2, 0)]);
        assert_eq!(pairs(2, 16)[0], (0, 0));
    }
}
