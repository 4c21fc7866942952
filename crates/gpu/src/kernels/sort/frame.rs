//! How a block of a pass finds its tile, loads the items, and stores them.

use super::keys::load_unsigned;
use super::pass::{Job, Pass};
use super::tile::{Deal, ITEMS, Item};
use crate::ir::{Builder, Space, Ty, Value};
use crate::kernels::Entry;
use crate::parts::Faults;

/// A pass's parameters, and where its block is.
pub(super) struct Frame {
    pub from: [Value; 2],
    pub to: [Value; 2],
    pub tensor: Value,
    pub counts: Value,
    pub argument: Value,
    /// The length of a row in the tensor, and in the pass.
    pub pitch: Value,
    pub len: Value,
    /// The tiles of a long row, or the short rows of a tile.
    pub split: Value,
    /// The shift of the digit, or else the bits in a key.
    pub shift: Value,
    /// The first place to write in a row, and how many.
    pub first: Value,
    pub count: Value,
    /// The block's first row, its tile in that, the index of its first item there, and the number of its items.
    pub row: Value,
    pub tile: Value,
    pub start: Value,
    pub items: Value,
    pub pivot: Option<Value>,
}

/// A row, and the addresses of its first results.
#[derive(Clone, Copy)]
pub(super) struct Destination {
    row: Value,
    pub starts: [Value; 2],
}

impl Pass {
    pub(super) fn frame(&self, b: &mut Builder, &Entry { block, reader, .. }: &Entry<'_>) -> Frame {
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
            let (tile, last) = (b.sub(block, whole), b.sub(split, 1_usize));
            // Counting goes backwards, so that it leaves in the cache what the move reads first.
            let tile = if matches!(self.job, Job::Count(_)) { b.sub(last, tile) } else { tile };
            let start = b.mul(tile, size);
            let left = b.sub(len, start);
            (b.convert(Ty::U64, row), tile, start, b.min(left, size))
        };
        let has_pivot = matches!(self.job, Job::Count(digit) | Job::Move(digit) if digit.has_pivot());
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

    /// The tile's items, striped. Where they are sorted, those beyond its end have the greatest key, and so stay there.
    pub(super) fn load(&self, b: &mut Builder, frame: &Frame, faults: Faults) -> Vec<Item> {
        let loaded = if self.job == Job::Collect { self.load_groups(b, frame) } else { self.load_tile(b, frame) };
        // Every tile has an item, so this loop never runs. Without it, a compiler waits for the first items before it
        // starts the last loads.
        let zero = b.word(0);
        b.repeat(|b| (b.eq(frame.items, zero), ()), |b, ()| b.barrier());
        let item = |(exists, [key, tag]): (Value, Item)| {
            let key = if self.is_first { self.keys.encode(b, key, frame.argument, (faults, exists)) } else { key };
            [if matches!(self.job, Job::Count(_)) { key } else { b.select(exists, key, -1_i64) }, tag]
        };
        loaded.into_iter().map(item).collect()
    }

    /// Starts the loads of a stretch of the row, and says whether each exists. One that does not reads the last again: a GPU has
    /// few registers for masks, so guarded loads would go a few at a time.
    fn load_tile(&self, b: &mut Builder, frame: &Frame) -> Vec<(Value, Item)> {
        let (places, tag_bytes) = (Deal::Striped.places(b), usize::from(self.tag_bytes));
        let (keys, key_bytes) = match self.is_first {
            true => (frame.tensor, self.keys.dtype().size()),
            false => (frame.from[0], self.keys.ty().bits() / 8),
        };
        let (first, last) = (element(b, frame.row, frame.len, frame.start), b.sub(frame.items, 1_usize));
        let arrays = [(keys, key_bytes), (frame.from[1], tag_bytes)]
            .map(|(array, bytes)| (b.address(array, first, bytes), bytes));
        let start_load = |place: Value| {
            let (inside, index) = (b.min(place, last), b.add(frame.start, place));
            let read = |(array, bytes): (Value, usize)| {
                let address = b.address(array, inside, bytes);
                if bytes > 0 { load_unsigned(b, address, bytes) } else { index }
            };
            let item = arrays.map(read);
            (b.lt(place, frame.items), item)
        };
        places.into_iter().map(start_load).collect()
    }

    /// The same for the tensor's elements in the groups that `counts` numbers.
    fn load_groups(&self, b: &mut Builder, frame: &Frame) -> Vec<(Value, Item)> {
        let (first, places) = (element(b, frame.row, frame.len, frame.start), Deal::Striped.places(b));
        let start_load = |place: Value| {
            let (is_collected, collected) = (b.lt(place, frame.items), b.address(first, place, 1));
            let (group, member) = (b.shr(collected, ITEMS.ilog2() as usize), b.and(place, ITEMS - 1));
            let address = b.address(frame.counts, group, 4);
            let number = b.guarded(is_collected, |b| b.load(Space::ReadOnly, Ty::U32, address, 0, 4)[0]);
            let index = b.mul_add(number, ITEMS, member);
            let (is_inside, element) = (b.lt(index, frame.pitch), element(b, frame.row, frame.pitch, index));
            let (exists, address) =
                (b.and(is_collected, is_inside), b.address(frame.tensor, element, self.keys.dtype().size()));
            (exists, [b.guarded(exists, |b| self.keys.load(b, address)), index])
        };
        places.into_iter().map(start_load).collect()
    }

    /// The sizes of what it writes: keys and tags, or values and indices.
    fn sizes(&self) -> [usize; 2] {
        if self.is_last { [self.keys.dtype().size(), 8] } else { [self.keys.ty().bits() / 8, 4] }
    }

    /// Where a row's results start.
    pub(super) fn destination(&self, b: &mut Builder, frame: &Frame, row: Value) -> Destination {
        let count = b.convert(Ty::U64, frame.count);
        let first = b.mul(row, count);
        Destination { row, starts: [0, 1].map(|part| b.address(frame.to[part], first, self.sizes()[part])) }
    }

    /// Writes the item at a place in the sorted tile, if it exists and its rank in its row is wanted.
    pub(super) fn store(
        &self,
        b: &mut Builder,
        frame: &Frame,
        Destination { row, starts }: Destination,
        [place, rank]: [Value; 2],
        key: Value,
        tag: impl FnOnce(&mut Builder) -> Value,
    ) {
        let (exists, column) = (b.lt(place, frame.items), b.sub(rank, frame.first));
        let is_wanted = b.lt(column, frame.count);
        let stores = b.and(exists, is_wanted);
        let sizes = self.sizes();
        let addresses = [0, 1].map(|part| b.address(starts[part], column, sizes[part]));
        b.when(stores, |b| {
            let mut values = [key, tag(b)];
            if self.is_last {
                let origin = element(b, row, frame.pitch, values[1]);
                let address = b.address(frame.tensor, origin, sizes[0]);
                values = [self.keys.decode(b, key, frame.argument, address), b.convert(Ty::U64, values[1])];
            }
            for part in 0..2 {
                b.store(addresses[part], 0, sizes[part], &[values[part]]);
            }
        });
    }
}

/// `row * len + index` in 64 bits.
pub(super) fn element(b: &mut Builder, row: Value, len: Value, index: Value) -> Value {
    let [len, index] = [len, index].map(|value| b.convert(Ty::U64, value));
    b.mul_add(row, len, index)
}
