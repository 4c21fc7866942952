//! A kernel that makes one pass over the tiles of some rows. Its [`Job`] says what it does with each tile.

use super::digit::Digit;
use super::frame::{Frame, element};
use super::keys::Keys;
use super::tile::{Deal, Item, Tile, digit_bits, own_digits};
use crate::ir::{Builder, Space, Ty, Value};
use crate::kernels::{Entry, Template};
use crate::parts::Param;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Job {
    /// Sorts the short rows that a tile holds.
    Rows,
    /// Counts each digit in a tile of a long row.
    Count(Digit),
    /// Moves the items of such a tile to where the running sums of those counts say.
    Move(Digit),
    /// Writes the least key of each group of neighbours.
    Least,
    /// Copies out the items of some groups. The parameter `counts` holds the numbers of those groups.
    Collect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pass {
    pub(super) job: Job,
    pub(super) keys: Keys,
    /// Whether it reads the tensor, and whether it writes values and indices. Else those are keys and tags.
    pub(super) is_first: bool,
    pub(super) is_last: bool,
    /// The size of the tags that it reads, or 0 if an item's tag is its place in the row.
    pub(super) tag_bytes: u8,
    /// The tensor, the keys and tags to read, those to write, the counts and the pivots.
    pub(super) addresses: Param,
    /// The keys' argument, and the number of rows.
    pub(super) longs: Param,
    /// As in [`Frame`].
    pub(super) numbers: Param,
}

impl Template for Pass {
    fn name(&self) -> &'static str {
        match self.job {
            Job::Rows => "order",
            Job::Count(_) => "count",
            Job::Move(_) => "move",
            Job::Least => "least",
            Job::Collect => "collect",
        }
    }

    fn resident(&self) -> Option<usize> {
        // Left to itself, the compiler fills a processor's registers with one block.
        matches!(self.job, Job::Rows | Job::Move(_)).then_some(if self.keys.ty() == Ty::U64 { 2 } else { 3 })
    }

    fn generate(&self, b: &mut Builder, entry: Entry<'_>) {
        let (frame, checks) = (self.frame(b, &entry), self.is_first && matches!(self.keys, Keys::Places(..)));
        let index = if self.keys.dtype().is_signed() { Ty::S64 } else { Ty::U64 };
        let faults = if checks { entry.faults.naming_index(b, index) } else { entry.faults };
        // These loads come first, so that they and those of the items wait together.
        let sums = if let Job::Move(digit) = self.job { digit.sums(b, &frame) } else { Vec::new() };
        let items = self.load(b, &frame, faults);
        match self.job {
            Job::Rows => self.sort_rows(b, &frame, &items),
            Job::Count(digit) => count(b, &frame, &items, digit),
            Job::Move(digit) => self.move_items(b, &frame, &items, digit, &sums),
            Job::Least => write_least(b, &frame, &items),
            Job::Collect => {
                let to = self.destination(b, &frame, frame.row);
                for ([key, tag], place) in items.into_iter().zip(Deal::Striped.places(b)) {
                    let rank = b.add(frame.start, place);
                    self.store(b, &frame, to, [place, rank], key, |_| tag);
                }
            }
        }
        if checks && !matches!(self.job, Job::Move(_)) {
            let member = b.word(0);
            faults.report(b, member);
        }
    }
}

impl Pass {
    /// Sorts the tile by key, and then by row. A tag is first the item's place in the tile.
    fn sort_rows(&self, b: &mut Builder, frame: &Frame, items: &[Item]) {
        let (tile, striped, bits) = (Tile::new(b), Deal::Striped.places(b), digit_bits(&b.limits));
        let with_row = |&[key, place]: &Item| {
            let (row, last) = (b.div(place, frame.len), b.sub(frame.split, 1_usize));
            let row = b.min(row, last);
            [key, b.mul_add(row, 1_usize << 16, place)]
        };
        let items: Vec<_> = items.iter().map(with_row).collect();
        let (last_row, key_bits) = (b.sub(frame.split, 1_usize), frame.shift);
        let end = [0_usize, (1 << bits) - 1].into_iter().fold(key_bits, |end, most| {
            let (is_enough, more) = (b.le(last_row, most), b.add(end, bits));
            b.select(is_enough, end, more)
        });
        let items = tile.sort(b, &items, end, |b, [key, tag], shift| {
            let (is_in_key, beyond) = (b.lt(shift, key_bits), b.sub(shift, key_bits));
            let [key_shift, tag_shift] =
                [(shift, key.ty.bits() - 1), (beyond, 15)].map(|(shift, most)| b.and(shift, most));
            let (key, row) = (b.shr(key, key_shift), b.shr(tag, 16_usize));
            let (key, row) = (b.convert(Ty::U32, key), b.shr(row, tag_shift));
            b.select(is_in_key, key, row)
        });
        for ([key, tag], place) in items.into_iter().zip(striped) {
            let (row, origin) = (b.shr(tag, 16_usize), b.and(tag, 0xffff_usize));
            let row_start = b.mul(row, frame.len);
            let (rank, index, row) = (b.sub(place, row_start), b.sub(origin, row_start), b.address(frame.row, row, 1));
            let to = self.destination(b, frame, row);
            self.store(b, frame, to, [place, rank], key, |b| {
                if self.is_first {
                    return index;
                }
                let element = element(b, row, frame.len, index);
                let address = b.address(frame.from[1], element, 4);
                b.load(Space::ReadOnly, Ty::U32, address, 0, 4)[0]
            });
        }
    }

    fn move_items(&self, b: &mut Builder, frame: &Frame, items: &[Item], digit: Digit, sums: &[[Value; 3]]) {
        let (tile, striped) = (Tile::new(b), Deal::Striped.places(b));
        let (starts, (first, _, has_values)) = (b.shared(Ty::U32, 1, 1 << digit.bits()), own_digits(b, digit.bits()));
        // What to add to an item's place in the sorted tile: the lesser digits of all other tiles, and its own digit in
        // the tiles before.
        let has_earlier = b.ne(frame.tile, 0_usize);
        let counts = |&[before, with_own, all]: &[Value; 3]| {
            let (before, after) = (b.select(has_earlier, before, 0_usize), b.sub(all, with_own));
            let others = b.add(before, after);
            (before, b.select(has_values, others, 0_usize))
        };
        let (before, others): (Vec<_>, Vec<_>) = sums.iter().map(counts).unzip();
        for (number, lesser) in tile.prefix.each(b, &others).0.into_iter().enumerate() {
            let start = b.add(lesser, before[number]);
            b.guarded(has_values, |b| b.store_cell(starts, first, number, &[start]));
        }

        let items = tile.sort_once(b, items, digit.bits(), |b, [key, _]| digit.of(b, frame, key));
        // A compiler cannot see through this shuffle, and so keeps the addresses. It would else work them out for each item.
        let (mut to, zero) = (self.destination(b, frame, frame.row), b.word(0));
        to.starts = to.starts.map(|start| b.shuffle_down(start, zero));
        for ([key, tag], place) in items.into_iter().zip(striped) {
            let digit = digit.of(b, frame, key);
            let start = b.load_cell(starts, digit, 0)[0];
            let rank = b.add(start, place);
            self.store(b, frame, to, [place, rank], key, |_| tag);
        }
    }
}

fn count(b: &mut Builder, frame: &Frame, items: &[Item], digit: Digit) {
    let (zero, counts, (first, each, has_values)) =
        (b.word(0), b.shared(Ty::U32, 1, 1 << digit.bits()), own_digits(b, digit.bits()));
    b.guarded(has_values, |b| (0..each).for_each(|number| b.store_cell(counts, first, number, &[zero])));
    b.barrier();
    for (&[key, _], place) in items.iter().zip(Deal::Striped.places(b)) {
        let (mut counts_it, own) = (b.lt(place, frame.items), digit.of(b, frame, key));
        if let (Digit::ByteUnderPivot, Some(pivot)) = (digit, frame.pivot) {
            let differences = b.xor(key, pivot);
            let from_byte_on = b.shr(differences, frame.shift);
            let is_under = b.lt(from_byte_on, 256_usize);
            counts_it = b.and(counts_it, is_under);
        }
        b.when(counts_it, |b| b.tally(counts, own));
    }
    b.barrier();
    let address = digit.count_address(b, frame.counts, [frame.row, frame.split], first, frame.tile);
    b.when(has_values, |b| {
        for number in 0..each {
            let count = b.load_cell(counts, first, number);
            b.store(address, 4 * number, 4, &count);
        }
    });
}

fn write_least(b: &mut Builder, frame: &Frame, items: &[Item]) {
    let (tile, striped, thread) = (Tile::new(b), Deal::Striped.places(b), b.thread());
    let keys = tile.exchange(b, items.iter().map(|item| item[0]).collect(), &striped, Deal::Blocked);
    let least = keys.into_iter().reduce(|least, key| b.min(least, key)).expect("a thread has items");
    let group = b.mul_add(frame.tile, b.limits.threads, thread);
    let (exists, element, bytes) =
        (b.lt(group, frame.count), element(b, frame.row, frame.count, group), least.ty.bits() / 8);
    let address = b.address(frame.to[0], element, bytes);
    b.guarded(exists, |b| b.store(address, 0, bytes, &[least]));
}
