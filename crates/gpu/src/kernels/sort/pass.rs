//! A kernel that makes one pass over the tiles of some rows. Its [`Job`] says what it does with each tile.

use super::keys::Keys;
use super::tile::{Deal, ITEMS, Item, Places, Tile};
use crate::ir::{Builder, Space, Ty, Value};
use crate::kernels::{Entry, Template};
use crate::parts::{Faults, Param};

/// The digits of a pass over long rows.
pub(super) const DIGITS: usize = 256;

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

/// What a pass over long rows orders by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Digit {
    /// A byte of the key.
    Byte,
    /// The same, where no key has any of its high four bits.
    Nibble,
    /// A byte, but only for keys whose higher bytes are those of the row's pivot.
    ByteUnderPivot,
    /// 0 below the pivot, 1 at it and 2 above it.
    Side,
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

/// A pass's parameters, and where its block is.
struct Frame {
    from: [Value; 2],
    to: [Value; 2],
    tensor: Value,
    counts: Value,
    argument: Value,
    /// The length of a row in the tensor, and in the pass.
    pitch: Value,
    len: Value,
    /// The tiles of a long row, or the short rows of a tile.
    split: Value,
    /// The shift of the byte, or else the bits in a key.
    shift: Value,
    /// The first place to write in a row, and how many.
    first: Value,
    count: Value,
    /// The block's first row, its tile in that, the index of its first item there, and the number of its items.
    row: Value,
    tile: Value,
    start: Value,
    items: Value,
    pivot: Option<Value>,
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
        let items = self.load(b, &frame, faults);
        match self.job {
            Job::Rows => self.sort_rows(b, &frame, &items),
            Job::Count(digit) => count(b, &frame, &items, digit),
            Job::Move(digit) => self.move_items(b, &frame, &items, digit),
            Job::Least => write_least(b, &frame, &items),
            Job::Collect => {
                for ([key, tag], place) in items.into_iter().zip(Deal::Striped.places(b)) {
                    let rank = b.add(frame.start, place);
                    self.store(b, &frame, [place, frame.row, rank], key, |_| tag);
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
    fn frame(&self, b: &mut Builder, &Entry { block, reader, .. }: &Entry<'_>) -> Frame {
        let [tensor, keys, tags, to_keys, to_tags, counts, pivots] = reader.array(b, self.addresses);
        let ([argument, rows], [pitch, len, split, shift, first, count]) =
            (reader.array(b, self.longs), reader.array(b, self.numbers));
        let (size, zero) = (b.limits.threads * ITEMS, b.word(0));
        let (row, tile, start, items) = if self.job == Job::Rows {
            let [block, most] = [block, split].map(|value| b.convert(Ty::U64, value));
            let row = b.mul(block, most);
            let left = b.sub(rows, row);
            let rows = b.min(left, most);
            let rows = b.convert(Ty::U32, rows);
            (row, zero, zero, b.mul(rows, len))
        } else {
            let row = b.div(block, split);
            let whole = b.mul(row, split);
            let tile = b.sub(block, whole);
            let start = b.mul(tile, size);
            let left = b.sub(len, start);
            (b.convert(Ty::U64, row), tile, start, b.min(left, size))
        };
        let has_pivot = match self.job {
            Job::Count(digit) | Job::Move(digit) => matches!(digit, Digit::ByteUnderPivot | Digit::Side),
            _ => false,
        };
        let pivot = has_pivot.then(|| {
            let address = b.address(pivots, row, 16);
            b.load(Space::ReadOnly, self.keys.ty(), address, 0, self.keys.ty().bits() / 8)[0]
        });
        let (from, to) = ([keys, tags], [to_keys, to_tags]);
        Frame {
            from,
            to,
            tensor,
            counts,
            argument,
            pitch,
            len,
            split,
            shift,
            first,
            count,
            row,
            tile,
            start,
            items,
            pivot,
        }
    }

    /// The tile's items, striped. Those beyond its end have the greatest key, so that they stay there.
    fn load(&self, b: &mut Builder, frame: &Frame, faults: Faults) -> Vec<Item> {
        let (keys, first) = (self.keys, element(b, frame.row, frame.len, frame.start));
        let tag_bytes = usize::from(self.tag_bytes);
        let places = Deal::Striped.places(b);
        let start_load = |place: Value| {
            let (mut exists, mut element, mut tag) =
                (b.lt(place, frame.items), b.address(first, place, 1), b.add(frame.start, place));
            if self.job == Job::Collect {
                let (group, member) = (b.shr(element, ITEMS.ilog2() as usize), b.and(place, ITEMS - 1));
                let address = b.address(frame.counts, group, 4);
                let number = b.guarded(exists, |b| b.load(Space::ReadOnly, Ty::U32, address, 0, 4)[0]);
                tag = b.mul_add(number, ITEMS, member);
                let is_inside = b.lt(tag, frame.pitch);
                (exists, element) = (b.and(exists, is_inside), self::element(b, frame.row, frame.pitch, tag));
            }
            let read = |b: &mut Builder, array: Value, ty: Ty, bytes: usize| {
                let address = b.address(array, element, bytes);
                b.load(Space::ReadOnly, ty, address, 0, bytes)[0]
            };
            b.guarded(exists, |b| {
                let address = b.address(frame.tensor, element, keys.dtype().size());
                let key = if self.is_first {
                    keys.load(b, address)
                } else {
                    read(b, frame.from[0], keys.ty(), keys.ty().bits() / 8)
                };
                (exists, key, if tag_bytes > 0 { read(b, frame.from[1], Ty::U32, tag_bytes) } else { tag })
            })
        };
        let loaded: Vec<_> = places.into_iter().map(start_load).collect();
        let item = |(exists, key, tag)| {
            let key = if self.is_first { keys.encode(b, key, frame.argument, (faults, exists)) } else { key };
            [b.select(exists, key, -1_i64), tag]
        };
        loaded.into_iter().map(item).collect()
    }

    /// Sorts the tile by key, and then by row. A tag is first the item's place in the tile.
    fn sort_rows(&self, b: &mut Builder, frame: &Frame, items: &[Item]) {
        let (tile, striped, zero) = (Tile::new(b), Deal::Striped.places(b), b.word(0));
        let with_row = |&[key, place]: &Item| {
            let (row, last) = (b.div(place, frame.len), b.sub(frame.split, 1_usize));
            let row = b.min(row, last);
            [key, b.mul_add(row, 1_usize << 16, place)]
        };
        let items: Vec<_> = items.iter().map(with_row).collect();
        let items = tile.exchange(b, &items, Places::Dealt(Deal::Striped), Deal::Blocked);
        let (last_row, key_bits) = (b.sub(frame.split, 1_usize), frame.shift);
        let end = [0_usize, 15, 255].into_iter().fold(key_bits, |end, most| {
            let (is_enough, more) = (b.le(last_row, most), b.add(end, 4_usize));
            b.select(is_enough, end, more)
        });
        let items = tile.sort(b, &items, [zero, end], |b, [key, tag], shift| {
            let (is_in_key, beyond) = (b.lt(shift, key_bits), b.sub(shift, key_bits));
            let [key_shift, tag_shift] =
                [(shift, key.ty.bits() - 1), (beyond, 15)].map(|(shift, most)| b.and(shift, most));
            let (key, row) = (b.shr(key, key_shift), b.shr(tag, 16_usize));
            let (key, row) = (b.convert(Ty::U32, key), b.shr(row, tag_shift));
            b.select(is_in_key, key, row)
        });
        let items = tile.exchange(b, &items, Places::Dealt(Deal::Blocked), Deal::Striped);
        for ([key, tag], place) in items.into_iter().zip(striped) {
            let (row, origin) = (b.shr(tag, 16_usize), b.and(tag, 0xffff_usize));
            let row_start = b.mul(row, frame.len);
            let (rank, index, row) = (b.sub(place, row_start), b.sub(origin, row_start), b.address(frame.row, row, 1));
            self.store(b, frame, [place, row, rank], key, |b| {
                if self.is_first {
                    return index;
                }
                let element = element(b, row, frame.len, index);
                let address = b.address(frame.from[1], element, 4);
                b.load(Space::ReadOnly, Ty::U32, address, 0, 4)[0]
            });
        }
    }

    fn move_items(&self, b: &mut Builder, frame: &Frame, items: &[Item], digit: Digit) {
        let (tile, striped) = (Tile::new(b), Deal::Striped.places(b));
        let (starts, digits) = (b.shared(Ty::U32, 1, DIGITS), own_digits(b));
        // What to add to an item's place in the sorted tile: the lesser digits of all other tiles, and its own digit in
        // the tiles before.
        let (has_earlier, earlier) = (b.ne(frame.tile, 0_usize), b.max(frame.tile, 1_usize));
        let tiles = [b.sub(earlier, 1_usize), frame.tile, b.sub(frame.split, 1_usize)];
        let counts = |&digit: &Value| {
            let [before, with_own, all] =
                tiles.map(|tile| counted(b, frame.counts, [frame.row, frame.split], digit, tile));
            let (before, after) = (b.select(has_earlier, before, 0_usize), b.sub(all, with_own));
            (before, b.add(before, after))
        };
        let (before, others): (Vec<_>, Vec<_>) = digits.iter().map(counts).unzip();
        for (number, lesser) in tile.prefix.each(b, &others).0.into_iter().enumerate() {
            let start = b.add(lesser, before[number]);
            b.store_cell(starts, digits[number], 0, &[start]);
        }

        let mut items = tile.exchange(b, items, Places::Dealt(Deal::Striped), Deal::Blocked);
        let steps = if matches!(digit, Digit::Side | Digit::Nibble) {
            &[(0, Deal::Striped)][..]
        } else {
            &[(0, Deal::Blocked), (4_usize, Deal::Striped)]
        };
        for &(shift, deal) in steps {
            let half = |&[key, _]: &Item| {
                let whole = digit.of(b, frame, key);
                b.shr(whole, shift)
            };
            let digits: Vec<_> = items.iter().map(half).collect();
            items = tile.sort_once(b, &items, &digits, deal);
        }
        for ([key, tag], place) in items.into_iter().zip(striped) {
            let digit = digit.of(b, frame, key);
            let start = b.load_cell(starts, digit, 0)[0];
            let rank = b.add(start, place);
            self.store(b, frame, [place, frame.row, rank], key, |_| tag);
        }
    }

    /// Writes the item at a place in the sorted tile, if it exists and its rank in its row is wanted.
    fn store(
        &self,
        b: &mut Builder,
        frame: &Frame,
        [place, row, rank]: [Value; 3],
        key: Value,
        tag: impl FnOnce(&mut Builder) -> Value,
    ) {
        let (exists, column) = (b.lt(place, frame.items), b.sub(rank, frame.first));
        let is_wanted = b.lt(column, frame.count);
        let stores = b.and(exists, is_wanted);
        b.when(stores, |b| {
            let (mut values, mut sizes) = ([key, tag(b)], [key.ty.bits() / 8, 4]);
            if self.is_last {
                sizes = [self.keys.dtype().size(), 8];
                let origin = element(b, row, frame.pitch, values[1]);
                let address = b.address(frame.tensor, origin, sizes[0]);
                values = [self.keys.decode(b, key, frame.argument, address), b.convert(Ty::U64, values[1])];
            }
            let element = element(b, row, frame.count, column);
            for part in 0..2 {
                let address = b.address(frame.to[part], element, sizes[part]);
                b.store(address, 0, sizes[part], &[values[part]]);
            }
        });
    }
}

impl Digit {
    fn of(self, b: &mut Builder, frame: &Frame, key: Value) -> Value {
        if let (Self::Side, Some(pivot)) = (self, frame.pivot) {
            let (is_below, is_at, [zero, one]) = (b.lt(key, pivot), b.eq(key, pivot), [0, 1].map(|side| b.word(side)));
            let rest = b.select(is_at, one, 2_usize);
            return b.select(is_below, zero, rest);
        }
        let shifted = b.shr(key, frame.shift);
        let low = b.convert(Ty::U32, shifted);
        b.and(low, DIGITS - 1)
    }
}

/// `row * len + index` in 64 bits.
fn element(b: &mut Builder, row: Value, len: Value, index: Value) -> Value {
    let [len, index] = [len, index].map(|value| b.convert(Ty::U64, value));
    b.mul_add(row, len, index)
}

/// The digits whose counts a thread looks after, which are neighbours.
pub(super) fn own_digits(b: &mut Builder) -> Vec<Value> {
    let (thread, each) = (b.thread(), DIGITS / b.limits.threads);
    (0..each).map(|number| b.mul_add(thread, each, number)).collect()
}

/// The address of a digit's count in a tile.
fn count_address(b: &mut Builder, counts: Value, [row, tiles]: [Value; 2], digit: Value, tile: Value) -> Value {
    let tile = element(b, row, tiles, tile);
    let first = b.mul_add(tile, 4 * DIGITS, counts);
    b.address(first, digit, 4)
}

/// From the running sums of the counts, how many items have a digit in a row's tiles up to this one.
pub(super) fn counted(b: &mut Builder, sums: Value, row: [Value; 2], digit: Value, tile: Value) -> Value {
    let address = count_address(b, sums, row, digit, tile);
    b.load(Space::ReadOnly, Ty::U32, address, 0, 4)[0]
}

fn count(b: &mut Builder, frame: &Frame, items: &[Item], digit: Digit) {
    let (threads, thread, zero, counts) = (b.limits.threads, b.thread(), b.word(0), b.shared(Ty::U32, 1, DIGITS));
    (0..DIGITS).step_by(threads).for_each(|first| b.store_cell(counts, thread, first, &[zero]));
    b.barrier();
    for (&[key, _], place) in items.iter().zip(Deal::Striped.places(b)) {
        let (mut counts_it, own) = (b.lt(place, frame.items), digit.of(b, frame, key));
        if let (Digit::ByteUnderPivot, Some(pivot)) = (digit, frame.pivot) {
            let differences = b.xor(key, pivot);
            let from_byte_on = b.shr(differences, frame.shift);
            let is_under = b.lt(from_byte_on, DIGITS);
            counts_it = b.and(counts_it, is_under);
        }
        b.when(counts_it, |b| b.tally(counts, own));
    }
    b.barrier();
    for first in (0..DIGITS).step_by(threads) {
        let (digit, count) = (b.add(thread, first), b.load_cell(counts, thread, first)[0]);
        let address = count_address(b, frame.counts, [frame.row, frame.split], digit, frame.tile);
        b.store(address, 0, 4, &[count]);
    }
}

fn write_least(b: &mut Builder, frame: &Frame, items: &[Item]) {
    let (tile, striped, thread) = (Tile::new(b), Places::Dealt(Deal::Striped), b.thread());
    let keys = tile.exchange_values(b, items.iter().map(|item| item[0]).collect(), striped, Deal::Blocked);
    let least = keys.into_iter().reduce(|least, key| b.min(least, key)).expect("a thread has items");
    let group = b.mul_add(frame.tile, b.limits.threads, thread);
    let (exists, element, bytes) =
        (b.lt(group, frame.count), element(b, frame.row, frame.count, group), least.ty.bits() / 8);
    let address = b.address(frame.to[0], element, bytes);
    b.guarded(exists, |b| b.store(address, 0, bytes, &[least]));
}
