//! Cuts a call along dimensions into passes and tiles. The order of combination is fixed, so this affects only the speed.

use polyop_core::kernel::order::{LEAF_RUNS, run_count};
use polyop_core::kernel::{MAX_RUN, OpCall, Source};
use polyop_core::{Error, ErrorKind, Result};

use super::tile::{MAX_SIDE, Sizes, cells_for};
use super::{Grip, Job, Leaves, Mixed, Rows, tower};
use crate::Limits;
use crate::ir::Ty;
use crate::kernels::operands::{Operands, Pattern};
use crate::parts::{Record, Shape};

/// Past this count, indices have 64 bits. The margin keeps one that steps past the end from wrapping.
pub(super) const NARROW: usize = 1 << 30;
/// Blocks that keep a large GPU busy.
const BUSY: usize = 1024;
/// The fewest blocks, and the fewest elements in their tiles together, with which towers keep a large GPU busy. Chosen on `cumsum` of long
/// rows and of columns.
const TOWERS: usize = 192;
const BESIDE_TOWERS: usize = 1 << 20;
/// A block takes so many tiles in turn sooner than two more kernels are launched.
const FEW_TURNS: usize = 2;
/// The bytes in a line of the cache.
pub(super) const LINE: usize = 128;
/// The threads in a block whose tree takes long. More such blocks fit on the chip, and load while others combine.
pub(super) const FEW_THREADS: u16 = 128;
/// The most steps in an op of which a thread takes four leaves at once, and two. Each is a copy of the formulas.
const SMALL_OP: [usize; 2] = [300, 1500];

fn floor_power_of_two(value: usize) -> usize {
    1 << value.max(1).ilog2()
}

/// What the planner needs to know of a call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Survey {
    pub rows: usize,
    /// The rows that neighbouring threads should take, because they interleave: a power of two.
    pub side: usize,
    /// The most neighbouring elements that every operand can reach in one access.
    pub access: usize,
    /// The bytes of the widest element that is read.
    pub element: usize,
    pub state_bytes: usize,
    /// The bytes of a state, or of a row's values if those are more.
    pub slot_bytes: usize,
    /// The most leaves that a thread should take at once, for the size of the formulas.
    pub copies: usize,
    /// Whether `combine` is likely to be slow.
    pub is_heavy: bool,
    /// The most slots that the shared memory holds.
    room: usize,
    pub threads: usize,
}

impl Survey {
    /// `reads` has a bit for each input of the fold. A slot holds a state, or else so many `parts`.
    pub fn of<O>(limits: &Limits, call: &OpCall<'_, O>, reads: u32, parts: usize) -> Result<Self> {
        let (iter, summary, kept) = (call.iter(), call.summary(), call.iter().reduced_dims());
        let read = (0..).zip(call.inputs()).filter(|(index, _)| reads >> index & 1 == 1);
        let mut inputs = read.filter_map(|(_, slot)| match slot.source {
            Source::Operand(index) => Some(&iter.operands()[usize::from(index)]),
            _ => None,
        });
        let element = inputs.clone().map(|input| input.dtype().size()).max().unwrap_or(4);
        let is_across =
            iter.shape()[kept] > 1 && inputs.all(|input| input.strides()[kept].abs() <= input.strides()[0].abs());

        let word = call.compute().lane_bits() as usize / 8;
        let (bytes, mut room) = (summary.state_len.max(parts) * word, 1 << 12);
        while room > 1 && cells_for(room) * bytes > limits.modest_shared_bytes {
            room /= 2;
        }
        if room == 1 {
            let message =
                format!("the state has {bytes} bytes, of which the shared memory of {} holds too few", iter.device());
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let side = if is_across {
            iter.shape()[kept].next_power_of_two().min((LINE / element).max(32)).min(MAX_SIDE).min(room / 2)
        } else {
            1
        };

        let is_position = |index: usize| call.inputs().iter().any(|slot| slot.source == Source::Position(index as u8));
        let is_whole = |access: usize| {
            (0..iter.operands().len()).filter(|&index| !is_position(index)).all(|index| {
                matches!(
                    Pattern::of(iter, index, access),
                    Pattern::Dense | Pattern::Vector | Pattern::Uniform | Pattern::Broadcast
                )
            })
        };
        let access =
            [8, 4, 2].into_iter().find(|&access| !is_across && access * element <= 16 && is_whole(access)).unwrap_or(1);
        let steps = summary.steps * limits.growth(call.compute()).div_ceil(4);
        let copies = 1 << SMALL_OP.iter().filter(|&&most| steps <= most).count();
        let (rows, state_bytes) = (call.counts().1, summary.state_len * word);
        Ok(Self {
            rows,
            side,
            access,
            element,
            state_bytes,
            slot_bytes: bytes,
            copies,
            is_heavy: summary.state_len > 3 || copies == 1,
            room,
            threads: limits.threads,
        })
    }

    /// How a thread takes the runs of rows of `count` elements: up to `group` at once, in tiles of at most `cells` items.
    pub fn grip_on_runs(&self, count: usize, group: usize, cells: usize) -> Grip {
        match count {
            ..=MAX_RUN => self.dividing(count).grip(Leaves::Run(count as u8), 1, false, cells),
            _ => self.grip(Leaves::Runs, group.min(self.access), true, cells),
        }
    }

    /// The runs that suit a thread. With 8 bytes of each row of a leaf, a tile is read best.
    pub fn runs_at_once(&self) -> usize {
        (8 / self.element).clamp(1, self.copies)
    }

    /// With accesses that take all of a row of `count` elements.
    pub fn dividing(self, count: usize) -> Self {
        Self { access: 1 << (count | self.access).trailing_zeros(), ..self }
    }

    pub fn grip(&self, leaves: Leaves, group: usize, is_ragged: bool, cells: usize) -> Grip {
        let cells = cells.min(self.room) as u16;
        Grip {
            leaves,
            group: group as u8,
            is_ragged: is_ragged && group > 1,
            access: self.access as u8,
            unroll: 1,
            radix: 2 * self.copies as u8,
            side: self.side as u8,
            cells,
            threads: self.threads as u16,
            has_tower: false,
            has_straight_leaves: false,
        }
    }

    /// The pass over the states that an earlier one left for each row.
    pub fn over_states(&self, len: usize) -> Pass {
        let along = Self { side: 1, ..*self };
        along.pass(along.grip(Leaves::States, self.copies, true, 1024), len, 1024)
    }

    /// A pass over rows of `len` elements or states. Its tiles have `slots` if that leaves enough of them, and more only
    /// to hold a whole row.
    #[inline]
    pub fn pass(&self, grip: Grip, len: usize, slots: usize) -> Pass {
        // A list plans this for each member, so it shifts where it would divide.
        let leaves = if matches!(grip.leaves, Leaves::Runs | Leaves::Run(_)) { run_count(len) } else { len };
        let (items, cells) =
            (((leaves + usize::from(grip.group) - 1) >> grip.group.ilog2()).max(1), usize::from(grip.cells));
        let whole_row = items.next_power_of_two() * self.side;
        let wanted =
            floor_power_of_two(items.saturating_mul(self.rows) / BUSY).min(slots).max(grip.threads.into()).min(cells);
        let item_bits = (if whole_row <= cells { whole_row } else { wanted } / self.side).ilog2();
        let rows = match self.rows {
            all if all <= self.side || whole_row >= wanted => self.side,
            _ => (wanted / (items * self.side)).min(cells / whole_row) * self.side,
        };
        let (splits, tiles) =
            ((items + (1 << item_bits) - 1) >> item_bits, if self.rows <= rows { 1 } else { self.rows.div_ceil(rows) });
        Pass { grip, len, items, sizes: Sizes { rows, item_bits, team: 0 }, splits, tiles }
    }

    /// A scan's only pass, in which a block takes all tiles of its rows in turn, unless that would be slow.
    pub fn with_tower(&self, grip: Grip, len: usize) -> Option<Pass> {
        // A tile has at most half of the slots. Its tree has only full nodes, so that the way up finds the tile's state.
        let (side, half, group) = (self.side, self.room / 2, usize::from(grip.group));
        let most = (half / side).ilog2();
        let radix = if most.is_multiple_of(grip.radix.ilog2()) { grip.radix } else { grip.radix.min(4) };
        let (item_bits, items) = (most - most % radix.ilog2(), len.div_ceil(group));
        let (turns, blocks) = (items.div_ceil(1 << item_bits), self.rows.div_ceil(side));
        let fits = item_bits > 0 && len <= NARROW && tower::slots(turns, side) <= half;
        let pays = turns <= FEW_TURNS || blocks >= TOWERS.max(BESIDE_TOWERS / ((side * group) << item_bits));
        let grip = Grip { radix, cells: self.room as u16, has_tower: true, ..grip };
        let sizes = Sizes { rows: side, item_bits, team: 0 };
        (fits && pays).then_some(Pass { grip, len, items, sizes, splits: 1, tiles: blocks })
    }
}

/// One kernel's share of a call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pass {
    pub grip: Grip,
    /// The elements or states in a row.
    pub len: usize,
    items: usize,
    pub sizes: Sizes,
    /// The blocks along each row, and across all rows.
    pub splits: usize,
    pub tiles: usize,
}

impl Pass {
    /// Writes what the kernel reads, with room for what [`write`](Self::write) adds.
    pub fn describe<O>(&self, call: &OpCall<'_, O>, job: Job, operands: &mut Operands, record: &mut Record) -> Rows {
        let (iter, is_first) = (call.iter(), self.grip.leaves != Leaves::States);
        let ty = index_type(call);
        operands.choose_patterns(|index| {
            if is_first { Pattern::of(iter, index, self.grip.access.into()) } else { Pattern::Uniform }
        });
        let reduced = if is_first { call.shapes().0 } else { &[0] };
        operands.write_strides(record, ty, iter, 0..reduced.len());
        let has_straight_leaves = reduced.len() == 1 || reduced[0].is_multiple_of(LEAF_RUNS * MAX_RUN);
        // With one row on each side, no number reaches a second, so the members of a list can share this.
        let per_row = if self.sizes.rows == self.grip.side.into() { NARROW } else { self.items };
        let whole = self.len / (MAX_RUN * usize::from(self.grip.group));
        let is_mixed = self.grip.leaves == Leaves::Runs
            && (1..self.items).contains(&whole)
            && self.grip.side == 1
            && self.sizes.rows > 1;
        Rows {
            job,
            grip: if is_first { Grip { has_straight_leaves, ..self.grip } } else { Grip { access: 1, ..self.grip } },
            reduced: Shape::write(record, ty, reduced),
            kept: operands.write_kept(record, ty, iter),
            rows: record.one(ty, call.counts().1),
            blocks: Shape::write(record, ty, &[self.tiles, self.splits]),
            per_row: Shape::write(record, Ty::U32, &[per_row, 1]),
            mixed: is_mixed.then(|| Mixed {
                whole: record.one(Ty::U32, whole),
                divisors: [whole, self.items - whole].map(|items| Shape::write(record, Ty::U32, &[items, 1])),
            }),
            pass: record.list(Ty::U64, [0; 5]),
        }
    }

    /// Puts it in a record, with the addresses of its own states and of the next pass's, of which a row has `next_len`.
    #[inline]
    pub fn write(&self, template: &Rows, [own, next]: [usize; 2], next_len: usize, record: &mut [u32]) {
        template.pass.rewrite(record, [own, next, self.len, next_len, self.sizes.packed()].into_iter());
    }
}

pub(super) fn index_type<O>(call: &OpCall<'_, O>) -> Ty {
    if call.iter().fits_32_bits() && call.iter().numel().max(call.counts().1) <= NARROW { Ty::U32 } else { Ty::U64 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_cover_every_item_and_fit_their_cells() {
        let lens = || (0..36).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (3 << bits) + 1]);
        for (threads, side, room) in [(128, 1, 4096), (256, 1, 2), (256, 32, 64), (256, 4, 1024)] {
            for (len, rows) in lens().flat_map(|len| [1, 5, 1000, 1 << 20].map(|rows| (len, rows))) {
                let survey = Survey {
                    rows,
                    side,
                    access: 4,
                    element: 4,
                    state_bytes: 4,
                    slot_bytes: 4,
                    copies: 4,
                    is_heavy: false,
                    room,
                    threads,
                };
                let tower = survey.with_tower(survey.grip(Leaves::Elements, 4, true, 2048), len.max(1));
                if let Some(pass @ Pass { grip, sizes: Sizes { item_bits, .. }, .. }) = tower {
                    let (half, levels) =
                        (usize::from(grip.cells) / 2, (0..=(len / 4) >> item_bits).map(usize::count_ones));
                    assert!(side << item_bits <= half && item_bits.is_multiple_of(grip.radix.ilog2()), "{pass:?}");
                    assert!(2 * side * levels.max().unwrap() as usize <= half, "{pass:?}");
                }
                let first = survey.pass(survey.grip_on_runs(len, 2, 1024), len, 512);
                let next = |pass: &Pass| (pass.splits > 1).then(|| survey.over_states(pass.splits));
                let passes: Vec<_> = std::iter::successors(Some(first), next).take(20).collect();
                assert_eq!(passes[passes.len() - 1].splits, 1, "{passes:?}");
                for pass @ Pass { grip, sizes, splits, tiles, .. } in passes {
                    let leaves = if grip.leaves == Leaves::States { pass.len } else { run_count(len) };
                    assert_eq!(splits, leaves.div_ceil(usize::from(grip.group) << sizes.item_bits).max(1), "{pass:?}");
                    assert!(
                        tiles == rows.div_ceil(sizes.rows) && sizes.rows << sizes.item_bits <= grip.cells.into(),
                        "{pass:?}"
                    );
                    assert!(
                        sizes.rows.is_multiple_of(grip.side.into()) && (splits == 1 || sizes.rows == grip.side.into()),
                        "{pass:?}"
                    );
                }
            }
        }
    }
}
