//! Sorts a block's items by one digit at a time.
//!
//! Each subgroup has a stretch of the tile, and counts its digits in cells of its own. It takes one item of each thread at a
//! time, and finds by votes which of those have the same digit. The running sum of all cells, digit by digit, then says
//! where each item goes.

use crate::Limits;
use crate::ir::{Builder, Op, Shared, Ty, Value, Variable};
use crate::parts::Prefix;

/// The items of a thread.
pub(super) const ITEMS: usize = 16;

/// A key, and a tag that goes where the key goes.
pub(super) type Item = [Value; 2];

/// The fewest bits in a digit. Each number of them is another kernel, and below this it would gain little.
pub(super) const FEWEST_BITS: usize = 6;

/// The most bits in a digit. The counts of all subgroups must fit in the room of the items.
pub(super) fn digit_bits(limits: &Limits) -> usize {
    (ITEMS * limits.subgroup).ilog2().min(8) as usize
}

/// The first of the digits whose counts a thread looks after, how many they are, and whether they exist.
pub(super) fn own_digits(b: &mut Builder, bits: usize) -> (Value, usize, Value) {
    let (thread, each) = (b.thread(), (1_usize << bits).div_ceil(b.limits.threads));
    let first = b.mul(thread, each);
    (first, each, b.lt(first, 1_usize << bits))
}

/// Which items of the tile a thread has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Deal {
    /// Neighbours.
    Blocked,
    /// Every so many of its subgroup's stretch, so that neighbouring threads reach neighbouring memory.
    Striped,
}

impl Deal {
    /// The place of a thread's first item in the tile, and the step to its next.
    pub fn start(self, b: &mut Builder) -> (Value, usize) {
        let (thread, size) = (b.thread(), if self == Self::Blocked { 1 } else { b.limits.subgroup });
        let member = b.and(thread, size - 1);
        let earlier = b.sub(thread, member);
        (b.mul_add(earlier, ITEMS, member), size)
    }

    /// The places of all its items.
    pub fn places(self, b: &mut Builder) -> Vec<Value> {
        let (first, step) = self.start(b);
        (0..ITEMS).map(|item| b.add(first, item * step)).collect()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tile {
    /// It holds the counts, and then each word of the items on their way.
    cells: Shared,
    pub prefix: Prefix,
}

impl Tile {
    pub fn new(b: &mut Builder) -> Self {
        Self { cells: b.shared(Ty::U32, 1, b.limits.threads * ITEMS * 33 / 32), prefix: Prefix::new(b) }
    }

    /// Moves each value to its place in the tile, and deals them out again.
    pub fn exchange(self, b: &mut Builder, values: Vec<Value>, places: &[Value], deal: Deal) -> Vec<Value> {
        // For neighbours a word is skipped after each 32, so that the threads read from different banks.
        let cell = |b: &mut Builder, place: Value| {
            let skipped = b.shr(place, 5_usize);
            if deal == Deal::Blocked { b.add(place, skipped) } else { place }
        };
        let (first, step) = deal.start(b);
        let (first, cells): (_, Vec<_>) = (cell(b, first), places.iter().map(|&place| cell(b, place)).collect());
        let pass = |b: &mut Builder, words: Vec<Value>| {
            words.iter().zip(&cells).for_each(|(&word, &cell)| b.store_cell(self.cells, cell, 0, &[word]));
            b.barrier();
            let words: Vec<_> = (0..ITEMS).map(|item| b.load_cell(self.cells, first, item * step)[0]).collect();
            b.barrier();
            words
        };
        if values[0].ty.bits() == 32 {
            return pass(b, values);
        }
        let halves: Vec<_> = values.into_iter().map(|value| b.halves(value)).collect();
        let [low, high] = [0, 1].map(|half| pass(b, halves.iter().map(|halves| halves[half]).collect()));
        low.into_iter().zip(high).map(|(low, high)| b.join(Ty::U64, [low, high])).collect()
    }

    /// Sorts striped items by the low [`digit_bits`] of what `digit` gives for each shift below `end`, in steps of that many.
    pub fn sort(
        self,
        b: &mut Builder,
        items: &[Item],
        end: Value,
        digit: impl Fn(&mut Builder, Item, Value) -> Value,
    ) -> Vec<Item> {
        let (variables, bits, zero) = (b.variables(items.as_flattened()), digit_bits(&b.limits), b.word(0));
        let read = |b: &mut Builder, variables: &[Variable]| b.get_all(variables).as_chunks().0.to_vec();
        b.count([zero, end], bits, |b, shift| {
            let items = read(b, &variables);
            let moved = self.sort_once(b, &items, bits, |b, item| {
                let wide = digit(b, item, shift);
                b.and(wide, (1_usize << bits) - 1)
            });
            b.set_all(&variables, moved.as_flattened());
        });
        read(b, &variables)
    }

    /// Sorts striped items by digits of so many bits, which are at least [`FEWEST_BITS`].
    pub fn sort_once(
        self,
        b: &mut Builder,
        items: &[Item],
        bits: usize,
        digit: impl Fn(&mut Builder, Item) -> Value,
    ) -> Vec<Item> {
        let counted = self.count(b, items, bits, digit);
        b.barrier();
        self.add_up(b, bits);
        b.barrier();
        let place = |word| {
            let (cell, earlier) = (b.shr(word, 16_usize), b.and(word, 0xffff_usize));
            let start = b.load_cell(self.cells, cell, 0)[0];
            b.add(start, earlier)
        };
        let places: Vec<_> = counted.into_iter().map(place).collect();
        b.barrier();
        let [keys, tags] =
            [0, 1].map(|part| self.exchange(b, items.iter().map(|item| item[part]).collect(), &places, Deal::Striped));
        keys.into_iter().zip(tags).map(Item::from).collect()
    }

    /// Counts each subgroup's digits. It gives each item's cell in the high half of a word, and in the low half how many
    /// were counted there before it.
    fn count(
        self,
        b: &mut Builder,
        items: &[Item],
        bits: usize,
        digit: impl Fn(&mut Builder, Item) -> Value,
    ) -> Vec<Value> {
        let (size, thread, [zero, one]) = (b.limits.subgroup, b.thread(), [0, 1].map(|word| b.word(word)));
        let (member, group) = (b.and(thread, size - 1), b.shr(thread, size.ilog2() as usize));
        let (first, own_bit, all) = (b.shl(group, bits), b.shl(one, member), b.word((1 << size) - 1));
        let (before, own) = (b.sub(own_bit, 1_usize), b.add(first, member));
        (0..1 << bits).step_by(size).for_each(|offset| b.store_cell(self.cells, own, offset, &[zero]));
        let count = |&item: &Item| {
            let digit = digit(b, item);
            let alike = (0..bits).fold(all, |alike, bit| {
                let own = b.and(digit, 1_usize << bit);
                let is_set = b.ne(own, 0_usize);
                let set = b.apply(Op::Vote, Ty::U32, &[is_set.into()]);
                let unset = b.not(set);
                let agreeing = b.select(is_set, set, unset);
                b.and(alike, agreeing)
            });
            let (cell, alike_before) = (b.add(first, digit), b.and(alike, before));
            b.subgroup_barrier();
            let (counted, more) =
                (b.load_cell(self.cells, cell, 0)[0], b.apply(Op::CountOnes, Ty::U32, &[alike_before.into()]));
            b.subgroup_barrier();
            let (earlier, up_to_own) = (b.add(counted, more), b.or(alike_before, own_bit));
            let (is_last, with_own) = (b.eq(up_to_own, alike), b.add(earlier, 1_usize));
            b.guarded(is_last, |b| b.store_cell(self.cells, cell, 0, &[with_own]));
            b.mul_add(cell, 1_usize << 16, earlier)
        };
        items.iter().map(count).collect()
    }

    /// Replaces each count by the number of items with a lesser digit, or with the same in an earlier subgroup.
    fn add_up(self, b: &mut Builder, bits: usize) {
        let (first, each, has_digits) = own_digits(b, bits);
        let groups = b.limits.threads / b.limits.subgroup;
        let offsets: Vec<_> = (0..each * groups).map(|number| ((number % groups) << bits) + number / groups).collect();
        let load = |&offset: &usize| {
            let count = b.guarded(has_digits, |b| b.load_cell(self.cells, first, offset)[0]);
            b.select(has_digits, count, 0_usize)
        };
        let counts: Vec<_> = offsets.iter().map(load).collect();
        for (offset, start) in offsets.into_iter().zip(self.prefix.each(b, &counts).0) {
            b.guarded(has_digits, |b| b.store_cell(self.cells, first, offset, &[start]));
        }
    }
}
