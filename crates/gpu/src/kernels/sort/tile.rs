//! Sorts a block's items by four bits at a time.
//!
//! Each thread has some neighbouring items, and counts their digits in cells of its own. The running sum of all cells,
//! digit by digit, then says where each item goes. Two digits share a word, as a tile has fewer than 2^16 items.

use crate::ir::{Builder, Shared, Ty, Value, Variable};
use crate::parts::Prefix;

/// The items of a thread.
pub(super) const ITEMS: usize = 16;
/// The words of a thread's counts.
const COUNTS: usize = 8;

/// A key, and a tag that goes where the key goes.
pub(super) type Item = [Value; 2];

/// Which items of the tile a thread has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Deal {
    /// Neighbours, as sorting needs them.
    Blocked,
    /// Every so many, so that neighbouring threads reach neighbouring memory.
    Striped,
}

impl Deal {
    /// The places of a thread's items in the tile.
    pub fn places(self, b: &mut Builder) -> Vec<Value> {
        let (thread, (first, step)) =
            (b.thread(), if self == Self::Blocked { (ITEMS, 1) } else { (1, b.limits.threads) });
        let first = b.mul(thread, first);
        (0..ITEMS).map(|item| b.add(first, item * step)).collect()
    }
}

/// Where in the tile a thread's items go.
#[derive(Clone, Copy)]
pub(super) enum Places<'a> {
    Dealt(Deal),
    Each(&'a [Value]),
}

impl Places<'_> {
    /// The cell of each, as an index and a constant offset. One index for all saves many registers.
    fn cells(self, b: &mut Builder) -> Vec<(Value, usize)> {
        match self {
            Self::Dealt(deal) => {
                let (first, step) =
                    (deal.places(b)[0], if deal == Deal::Blocked { 1 } else { b.limits.threads * 33 / 32 });
                let first = padded(b, first);
                (0..ITEMS).map(|item| (first, item * step)).collect()
            }
            Self::Each(places) => places.iter().map(|&place| (padded(b, place), 0)).collect(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tile {
    /// It holds the counts, and then each word of the items on their way.
    cells: Shared,
    pub prefix: Prefix,
}

/// A word is skipped after each 32, so that threads with neighbouring items reach different banks.
fn padded(b: &mut Builder, index: Value) -> Value {
    let skipped = b.shr(index, 5_usize);
    b.add(index, skipped)
}

impl Tile {
    pub fn new(b: &mut Builder) -> Self {
        Self { cells: b.shared(Ty::U32, 1, b.limits.threads * ITEMS * 33 / 32), prefix: Prefix::new(b) }
    }

    /// Moves each item to a place in the tile, and deals them out again.
    pub fn exchange(self, b: &mut Builder, items: &[Item], places: Places<'_>, deal: Deal) -> Vec<Item> {
        let [keys, tags] =
            [0, 1].map(|part| self.exchange_values(b, items.iter().map(|item| item[part]).collect(), places, deal));
        keys.into_iter().zip(tags).map(Item::from).collect()
    }

    pub fn exchange_values(self, b: &mut Builder, values: Vec<Value>, places: Places<'_>, deal: Deal) -> Vec<Value> {
        let [to, from] = [places, Places::Dealt(deal)].map(|places| places.cells(b));
        let pass = |b: &mut Builder, words: Vec<Value>| {
            words
                .iter()
                .zip(&to)
                .for_each(|(&word, &(index, offset))| b.store_cell(self.cells, index, offset, &[word]));
            b.barrier();
            let words: Vec<_> = from.iter().map(|&(index, offset)| b.load_cell(self.cells, index, offset)[0]).collect();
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

    /// Sorts blocked items by the digits that `digit` gives for each shift from `start` on, in steps of 4 below `end`. It
    /// takes the low four bits of each.
    pub fn sort(
        self,
        b: &mut Builder,
        items: &[Item],
        [start, end]: [Value; 2],
        digit: impl Fn(&mut Builder, Item, Value) -> Value,
    ) -> Vec<Item> {
        let variables = b.variables(items.as_flattened());
        let read = |b: &mut Builder, variables: &[Variable]| b.get_all(variables).as_chunks().0.to_vec();
        b.count([start, end], 4_usize, |b, shift| {
            let items = read(b, &variables);
            let digits: Vec<_> = items.iter().map(|&item| digit(b, item, shift)).collect();
            let moved = self.sort_once(b, &items, &digits, Deal::Blocked);
            b.set_all(&variables, moved.as_flattened());
        });
        read(b, &variables)
    }

    /// Sorts blocked items by the low four bits of their digits, and deals them out.
    pub fn sort_once(self, b: &mut Builder, items: &[Item], digits: &[Value], deal: Deal) -> Vec<Item> {
        let places = self.rank(b, digits);
        self.exchange(b, items, Places::Each(&places), deal)
    }

    /// The place of each blocked item in the order of their digits.
    fn rank(self, b: &mut Builder, digits: &[Value]) -> Vec<Value> {
        let (threads, thread, zero) = (b.limits.threads, b.thread(), b.word(0));
        // A thread's cells lie in one bank, which none of its 31 neighbours has. For the running sum a thread takes eight
        // cells in a row. So that those reads meet in no bank either, each 32 columns flip some low bits of their own.
        let flip_of = |b: &mut Builder, cell: Value| b.field(cell, 5, (threads / 32).ilog2() as usize);
        let flip = flip_of(b, thread);
        let (column, pitch) = (b.xor(thread, flip), threads);
        (0..COUNTS).for_each(|row| b.store_cell(self.cells, column, row * pitch, &[zero]));
        // An item's cell, the items before it there and the shift of its half share a word, which saves registers.
        let count = |&digit: &Value| {
            let (row, high, one) = (b.and(digit, COUNTS - 1), b.and(digit, COUNTS), b.word(1));
            let (cell, shift) = (b.mul_add(row, pitch, column), b.mul(high, 2_usize));
            let (earlier, step) = (b.load_cell(self.cells, cell, 0)[0], b.shl(one, shift));
            let more = b.add(earlier, step);
            b.store_cell(self.cells, cell, 0, &[more]);
            let (own, word) = (b.shr(earlier, shift), b.mul_add(cell, 1_usize << 16, shift));
            b.with_field(word, own, 8, 8)
        };
        let counted: Vec<_> = digits.iter().map(count).collect();
        b.barrier();

        let first = b.mul(thread, COUNTS);
        let flip = flip_of(b, first);
        let first = b.or(first, flip);
        let cells: Vec<_> = (0..COUNTS).map(|word| b.xor(first, word)).collect();
        let counts: Vec<_> = cells.iter().map(|&cell| b.load_cell(self.cells, cell, 0)[0]).collect();
        let (starts, total) = self.prefix.each(b, &counts);
        for (cell, start) in cells.into_iter().zip(starts) {
            // The digits in the high halves come after all of those in the low halves.
            let start = b.mul_add(total, 1_usize << 16, start);
            b.store_cell(self.cells, cell, 0, &[start]);
        }
        b.barrier();

        let place = |word| {
            let [shift, earlier, cell] = [(0, 8), (8, 8), (16, 16)].map(|(start, count)| b.field(word, start, count));
            let both = b.load_cell(self.cells, cell, 0)[0];
            let own = b.shr(both, shift);
            let start = b.and(own, 0xffff_usize);
            b.add(start, earlier)
        };
        let places = counted.into_iter().map(place).collect();
        b.barrier();
        places
    }
}
