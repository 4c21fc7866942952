//! A block's tile: which item each of its *slots* stands for, their states in shared memory, and the tree over those.
//!
//! From its lowest bit up, a slot's number holds a few bits of the row, then the item, then the rest of the row.
//! Neighbouring threads have neighbouring slots, so the few bits make them read neighbouring rows where those interleave.

use super::Kernel;
use super::node::Node;
use super::tower::Tower;
use crate::ir::{Builder, Shared, Ty, Value, Variable};
use crate::parts::Axes;

/// The most rows that the low bits of a slot count.
pub(super) const MAX_SIDE: usize = 64;

/// A tile's sizes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    pub rows: usize,
    /// The logarithm of the slots for each row.
    pub item_bits: u32,
    /// In a row-wise op, the threads that write a row's results.
    pub team: usize,
}

impl Sizes {
    #[inline]
    pub fn packed(self) -> usize {
        self.item_bits as usize | self.team << 4 | self.rows << 16
    }

    /// The `item_bits`, the `team` and the `rows` of packed sizes, in a kernel.
    fn unpacked(b: &mut Builder, bits: Value) -> [Value; 3] {
        let bits = b.convert(Ty::U32, bits);
        [(0, 4), (4, 12), (16, 16)].map(|(start, count)| b.field(bits, start, count))
    }
}

/// The cells that so many slots take. One in 33 is left out, so that slots a power of two apart lie in different banks.
/// After them come the states before a scan's tile.
pub(super) const fn cells_for(slots: usize) -> usize {
    let all = slots + if slots < 2 * MAX_SIDE { slots / 2 } else { MAX_SIDE };
    all + all / 32
}

pub(super) struct Tile {
    cells: Shared,
    /// The slots that they have room for.
    capacity: usize,
    /// The rows that lie side by side, which is also the slots from one item to the next.
    side: usize,
    item_bits: Value,
    pub team: Value,
    first_row: Value,
    pub split: Value,
    /// How many of its rows exist, how many of their items do, and how many of those are in the tree. A scan leaves a
    /// ragged one out.
    rows: Value,
    pub begun: Value,
    pub items: Value,
}

/// A node of the tree in shared memory.
struct Stored {
    node: Node,
    /// The slot of its first item, and that of each of its states.
    first: Value,
    slots: Vec<Value>,
}

impl Tile {
    /// The tile of the block at `place`, whose cells have so many `parts`. A row has `items`, of which `in_tree` count.
    pub fn new(
        b: &mut Builder,
        kernel: &Kernel<'_>,
        (bits, place): (Value, [Value; 2]),
        parts: usize,
        [items, in_tree]: [Value; 2],
    ) -> Self {
        let (capacity, side) = (kernel.grip.cells.into(), kernel.grip.side.into());
        let [item_bits, team, rows] = Sizes::unpacked(b, bits);
        let (one, rows) = (b.constant(kernel.rows.ty, 1), b.convert(kernel.rows.ty, rows));
        let slots = b.shl(one, item_bits);
        let [(first_row, rows), (_, begun), (_, items)] =
            [(place[0], rows, kernel.rows), (place[1], slots, items), (place[1], slots, in_tree)].map(
                |(index, most, all)| {
                    let first = b.mul(index, most);
                    let rest = b.sub(all, first);
                    let own = b.min(rest, most);
                    (first, b.convert(Ty::U32, own))
                },
            );
        let cells = b.shared(kernel.word, 1, parts * cells_for(capacity));
        Self { cells, capacity, side, item_bits, team, first_row, split: place[1], rows, begun, items }
    }

    /// The tiles in a row of so many items.
    pub fn count(b: &mut Builder, bits: Value, items: Value) -> Value {
        let ([item_bits, ..], last) = (Sizes::unpacked(b, bits), b.sub(items, 1_usize));
        let before = b.shr(last, item_bits);
        b.add(before, 1_usize)
    }

    /// How many numbers it takes to count two to the power `bits` of things in each row, as slots count items.
    fn extent(&self, b: &mut Builder, bits: Value) -> Value {
        let rows = self.whole_rows(b);
        b.shl(rows, bits)
    }

    /// Its rows, with those that are missing beside the last.
    pub fn whole_rows(&self, b: &mut Builder) -> Value {
        let rounded = b.add(self.rows, self.side - 1);
        b.and(rounded, u32::MAX as usize - (self.side - 1))
    }

    /// The row, the item and the slot that a number stands for, where `per_row` divides by the items in a row.
    pub fn place(&self, b: &mut Builder, number: Value, per_row: &Axes) -> [Value; 3] {
        let (low, rest) = (b.and(number, self.side - 1), b.shr(number, self.side.ilog2() as usize));
        let place = per_row.split(b, rest);
        let row = b.mul_add(place[1], self.side, low);
        let first = self.slot_of(b, row);
        [row, place[0], b.mul_add(place[0], self.side, first)]
    }

    /// The row and the thing that such a number stands for, counted within the tile.
    fn locate(&self, b: &mut Builder, number: Value, bits: Value) -> [Value; 2] {
        let (low, rest) = (b.and(number, self.side - 1), b.shr(number, self.side.ilog2() as usize));
        let high = b.shr(rest, bits);
        let whole = b.shl(high, bits);
        [b.mul_add(high, self.side, low), b.sub(rest, whole)]
    }

    /// A number with `count` zeros put in after the bits that tell rows side by side.
    fn spread(&self, b: &mut Builder, number: Value, count: Value) -> Value {
        let low = b.and(number, self.side - 1);
        let high = b.sub(number, low);
        let moved = b.shl(high, count);
        b.add(moved, low)
    }

    /// The slot of a row's first item.
    pub fn slot_of(&self, b: &mut Builder, row: Value) -> Value {
        self.spread(b, row, self.item_bits)
    }

    /// A row of the tile as one of the call, and whether it exists.
    pub fn row(&self, b: &mut Builder, own: Value) -> (Value, Value) {
        let wide = b.convert(self.first_row.ty, own);
        (b.add(self.first_row, wide), b.lt(own, self.rows))
    }

    /// An item of the tile as one of its row.
    pub fn item(&self, b: &mut Builder, own: Value) -> Value {
        let (first, own) = (b.shl(self.split, self.item_bits), b.convert(self.split.ty, own));
        b.add(first, own)
    }

    fn cell(b: &mut Builder, slot: Value) -> Value {
        let skipped = b.shr(slot, 5_usize);
        b.add(slot, skipped)
    }

    pub fn load(&self, b: &mut Builder, slot: Value, parts: usize) -> Vec<Value> {
        let cell = Self::cell(b, slot);
        (0..parts).map(|part| b.load_cell(self.cells, cell, part * cells_for(self.capacity))[0]).collect()
    }

    pub fn store(&self, b: &mut Builder, slot: Value, parts: &[Value]) {
        let cell = Self::cell(b, slot);
        (0..)
            .zip(parts)
            .for_each(|(index, &part)| b.store_cell(self.cells, cell, index * cells_for(self.capacity), &[part]));
    }

    /// Shares the numbers below `end` among the block's threads, which take `unroll` at a time. All but the first of
    /// those may be past the end.
    pub fn share(b: &mut Builder, end: Value, unroll: usize, visit: impl FnOnce(&mut Builder, Vec<Value>)) {
        let (thread, threads) = (b.thread(), b.limits.threads);
        b.count([thread, end], unroll * threads, |b, first| {
            let numbers = (0..unroll).map(|step| b.add(first, step * threads)).collect();
            visit(b, numbers);
        });
    }

    /// Waits for the block, and then visits each row that exists, with the slot of its first item.
    pub fn each_row(&self, b: &mut Builder, visit: impl FnOnce(&mut Builder, Value, Value)) {
        b.barrier();
        Self::share(b, self.rows, 1, |b, numbers| {
            let (row, slot) = (self.row(b, numbers[0]).0, self.slot_of(b, numbers[0]));
            visit(b, row, slot);
        });
    }

    /// Visits the nodes of each level, from the lowest up or else from the highest down, as far as they have any of a
    /// row's first `items`. A reduction keeps a state in the slot of its first item, and a scan in that of its last.
    fn each_node(
        &self,
        b: &mut Builder,
        kernel: &Kernel<'_>,
        [is_up, is_scan]: [bool; 2],
        items: Value,
        visit: impl FnOnce(&mut Builder, Stored),
    ) {
        let (radix, zero, one) = (usize::from(kernel.grip.radix), b.constant(Ty::U32, 0), b.constant(Ty::U32, 1));
        let bits = radix.ilog2() as usize;
        let below_top = b.sub(self.item_bits, 1_usize);
        let top = b.div(below_top, bits);
        let top = b.mul(top, bits);
        b.count([zero, self.item_bits], bits, |b, step| {
            let low = if is_up { step } else { b.sub(top, step) };
            let (span, high) = (b.shl(one, low), b.add(low, bits));
            let high = b.min(high, self.item_bits);
            let per_row = b.sub(self.item_bits, high);
            let (nodes, last) = (self.extent(b, per_row), b.sub(span, 1_usize));
            b.barrier();
            Self::share(b, nodes, 1, |b, numbers| {
                let (first, [row, index]) = (self.spread(b, numbers[0], high), self.locate(b, numbers[0], per_row));
                let (start, has_row, shift) =
                    (b.shl(index, high), b.lt(row, self.rows), if is_scan { last } else { zero });
                let place = |state: usize| {
                    let offset = b.mul_add(span, state, shift);
                    let item = b.add(start, offset);
                    (b.mul_add(offset, self.side, first), b.lt(item, items))
                };
                let (slots, masks): (Vec<_>, Vec<_>) = (0..radix).map(place).unzip();
                // On the way up, a lone state is where it belongs, and a scan has no use for a node that is not whole.
                let needed = b.and(
                    has_row,
                    masks[if !is_up {
                        0
                    } else if is_scan {
                        radix - 1
                    } else {
                        1
                    }],
                );
                b.when(needed, |b| {
                    let masks = (!(is_up && is_scan)).then_some(masks);
                    let load = |(index, &slot): (usize, &Value)| {
                        let exists = masks.as_ref().map_or(needed, |masks| masks[index]);
                        let state = b.guarded(exists, |b| self.load(b, slot, kernel.words()));
                        b.variables(&state)
                    };
                    let states = slots.iter().enumerate().map(load).collect();
                    visit(b, Stored { node: Node { states, masks }, first, slots });
                });
            });
        });
    }

    pub fn sweep_up(&self, b: &mut Builder, kernel: &Kernel<'_>, is_scan: bool) {
        self.each_node(b, kernel, [true, is_scan], self.items, |b, Stored { node, slots, .. }| {
            let total = node.total(b, kernel);
            self.store(b, slots[if is_scan { slots.len() - 1 } else { 0 }], &total);
        });
    }

    /// In a scan, the state of all before a slot's item, and whether there is anything before it.
    pub fn before(&self, b: &mut Builder, kernel: &Kernel<'_>, slot: Value) -> (Vec<Variable>, Value) {
        let [row, item] = self.locate(b, slot, self.item_bits);
        let (is_inside, has_carry) = (b.ne(item, 0_usize), b.ne(self.split, 0_usize));
        let (previous, carry) = (b.sub(slot, self.side), b.add(row, self.capacity));
        let (slot, exists) = (b.select(is_inside, previous, carry), b.or(is_inside, has_carry));
        let state = b.guarded(exists, |b| self.load(b, slot, kernel.words()));
        (b.variables(&state), exists)
    }

    /// Writes the states of each row up to the tile's start, and up to its end if it is whole. They come from the tower, or else
    /// from the next pass. It returns whether the tile is whole.
    fn fetch_ends(&self, b: &mut Builder, kernel: &Kernel<'_>) -> Value {
        let (last, has_carry) = (b.sub(self.items, 1_usize), b.ne(self.split, 0_usize));
        let slots = |b: &mut Builder, first: Value| [b.add(first, self.capacity), b.mul_add(last, self.side, first)];
        if kernel.grip.has_tower {
            let whole = b.shr(self.items, self.item_bits);
            let is_whole = b.ne(whole, 0_usize);
            self.each_row(b, |b, _, first| {
                let (tower, [before, end]) = (Tower { kernel, tile: self, first }, slots(b, first));
                b.when(has_carry, |b| tower.recall(b, before));
                b.when(is_whole, |b| tower.push(b, end));
            });
            return is_whole;
        }
        let (is_split, is_whole) = (b.ne(kernel.next.len, 0_usize), b.lt(self.split, kernel.next.len));
        b.when(is_split, |b| {
            self.each_row(b, |b, row, first| {
                let places = [(has_carry, b.sub(self.split, 1_usize)), (is_whole, self.split)];
                let states =
                    places.map(|(exists, index)| b.guarded(exists, |b| kernel.load_state(b, kernel.next, row, index)));
                for (((exists, _), slot), state) in places.into_iter().zip(slots(b, first)).zip(states) {
                    b.guarded(exists, |b| self.store(b, slot, &state));
                }
            });
        });
        is_whole
    }

    /// Gives each item's slot the state of its row up to its end.
    pub fn sweep_down(&self, b: &mut Builder, kernel: &Kernel<'_>) {
        let (is_whole, last) = (self.fetch_ends(b, kernel), b.sub(self.items, 1_usize));
        let items = b.select(is_whole, last, self.items);
        self.each_node(b, kernel, [false, true], items, |b, Stored { node, first, slots }| {
            let (before, has_before) = self.before(b, kernel, first);
            node.scan(b, kernel, &before, has_before);
            for (index, &slot) in slots[..slots.len() - 1].iter().enumerate() {
                let state = b.get_all(&node.states[index]);
                node.with(b, index, |b| self.store(b, slot, &state));
            }
        });
        b.barrier();
    }
}
