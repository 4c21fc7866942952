//! The loop that scans in one pass, with the lower levels of the tree in registers.
//!
//! It takes a *square* at a time: as many vectors as those have lanes. Unless the scan runs down the columns, the square is
//! turned over, so that each lane has neighbouring elements. If all lanes are of one row, then their totals make the next
//! levels of the tree. The squares' totals go into a *ledger* in memory.
//!
//! It also combines states that are not in the order, and drops the results. So it is not for ops that can fail or loop.

use std::cell::Cell;
use std::marker::PhantomData;

use polyop_core::__private::{Formula, Io, Items, Stages, inlined};

use crate::dense::{Body, MAX_SLOTS, Squares, Vectors, Way, step};
use crate::lanes::{MAX_LANES, Memory};

/// The most words in a state.
pub(super) const WORDS: usize = 4;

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
pub(super) struct InSquares<S>(PhantomData<S>);

#[inlined]
impl<S: Stages> Body for InSquares<S> {
    const HALVES_UP_TO: usize = MAX_SLOTS;
    const TAKES_SQUARES: bool = true;

    fn step<F: Formula, M: Memory, const KIND: char>(at: &Vectors<'_, M>) {
        let (Squares { way, done, has_start, writes, is_exclusive, upcoming }, side) = (at.extent.squares, M::LANES);
        let (column, row, is_along) = (at.column as usize, at.row as usize, matches!(way, Way::Along));
        // The square's number in its rows, the vectors from it on, and the ledger's column for its rows.
        let (number, left, own) = match way {
            Way::Down => (done + row / side, at.extent.rows - row, column),
            Way::Beside => (done + column / side, at.extent.rows - row, row),
            Way::Along => (done + column / (side * side), (at.extent.width - column) / side, 0),
        };
        // SAFETY: the pass lends it for this run.
        unsafe { (*upcoming).step() };
        // The compiler works this out, and keeps nothing else of the step.
        let (_, words) = advance::<S::Fold, M, KIND>(at.later(0), [State::zero(); 2]);
        if words > WORDS {
            return;
        }
        let combine = |a, b| advance::<S::Combine, M, KIND>(at.later(0), [a, b]).0;

        let mut square = Square::<M>([[M::float(0.0); MAX_LANES]; WORDS]);
        each::<MAX_LANES>(side, |index| {
            if index == 0 || index < left {
                square.set(index, advance::<S::Fold, M, KIND>(at.later(index), [State::zero(); 2]).0);
            }
        });
        if !matches!(way, Way::Down) {
            square.turn(words);
        }
        // Each pair's state replaces that of its second half. The nodes are numbered from the top.
        each::<MAX_LANES>(side - 1, |index| {
            let node = side - 1 - index;
            let half = side >> (node.ilog2() + 1);
            let middle = (2 * node + 1) * half - side;
            square.set(middle + half - 1, combine(square.get(middle - 1), square.get(middle + half - 1)));
        });
        let (mut total, mut firsts) = (square.get(side - 1), [State::zero(); MAX_LANES.ilog2() as usize]);
        if is_along {
            for first in &mut firsts[..side.ilog2() as usize] {
                let [evens, odds] = State::zip(total, total, M::deinterleave);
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
            side as i64
        };
        let is_starting = M::unsigned_lt(M::from_lanes(|lane| lane as u64), M::int(starting));
        if is_along {
            for &first in firsts[..side.ilog2() as usize].iter().rev() {
                let middle = first.or(is_starting, combine(before, first));
                (before, after) =
                    (State::zip(before, middle, M::interleave)[0], State::zip(middle, after, M::interleave)[0]);
            }
        }
        square.set(side - 1, after);
        each::<MAX_LANES>(side - 1, |index| {
            let count = index + 1;
            let (earlier, own) = (count & (count - 1), square.get(count - 1));
            let joined = combine(if earlier > 0 { square.get(earlier - 1) } else { before }, own);
            square.set(count - 1, if earlier > 0 { joined } else { own.or(is_starting, joined) });
        });
        if is_exclusive {
            each::<MAX_LANES>(side - 1, |index| square.set(side - 1 - index, square.get(side - 2 - index)));
            square.set(0, before);
        }
        if !matches!(way, Way::Down) {
            square.turn(words);
        }
        each::<MAX_LANES>(side, |index| {
            if index < left {
                let (at, state) = (at.later(index), square.get(index));
                M::enter(move || step::<F, M, KIND>(&Finishing(Stage::of::<F, KIND>(at, [state; 2]))));
            }
        });
    }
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

/// A loop of up to `MOST` turns that is always unrolled, since a square can stay in registers only if its places are constants.
#[inlined]
fn each<const MOST: usize>(count: usize, mut turn: impl FnMut(usize)) {
    const { assert!(MOST <= 16) };
    macro_rules! turns {
        ($($index:literal)*) => { $(if const { $index < MOST } && $index < count { turn($index) })* };
    }
    turns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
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
    fn zip(mut a: Self, mut b: Self, shuffle: impl Fn([M::Float; 2]) -> [M::Float; 2]) -> [Self; 2] {
        for word in 0..WORDS {
            [a.0[word], b.0[word]] = shuffle([a.0[word], b.0[word]]);
        }
        [a, b]
    }
}

/// The states of a square's vectors word by word.
struct Square<M: Memory>([[M::Float; MAX_LANES]; WORDS]);

#[inlined]
impl<M: Memory> Square<M> {
    fn get(&self, index: usize) -> State<M> {
        let mut state = State::zero();
        for word in 0..WORDS {
            state.0[word] = self.0[word][index];
        }
        state
    }

    fn set(&mut self, index: usize, state: State<M>) {
        for word in 0..WORDS {
            self.0[word][index] = state.0[word];
        }
    }

    fn turn(&mut self, words: usize) {
        each::<WORDS>(words, |word| M::turn(&mut self.0[word]));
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
