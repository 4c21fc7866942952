//! The kernel in which a block takes a tile of the result. A thread keeps one chain's sums in registers, and then adds
//! them to the result in memory. Registers for the totals too would leave room for only one block on a processor.

use polyop_core::DType;

use super::dots::write_element;
use super::plan::Tile;
use super::staging::{Reading, Staging};
use super::{CHAIN, COLUMNS, Corner, Matrix, Piece, Pieces, ROWS, TERMS, nothing};
use crate::Limits;
use crate::ir::{Builder, Space, Ty, Value, Variable};
use crate::kernels::{Entry, Template, Walk};
use crate::parts::Record;

/// The operand that has the lines of each axis: the right factor the columns, and the left one the rows.
const FACTORS: [usize; 2] = [2, 1];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tiles {
    pieces: Pieces,
    tile: Tile,
    readings: [Reading; 2],
    /// The elements in one access to the result.
    group: usize,
    /// Whether the last terms fill only a part of a stage.
    is_ragged: bool,
    /// For the terms, and for offsets within a tile.
    index: Ty,
}

impl Tiles {
    pub(super) fn plan(
        limits: &Limits,
        tile: Tile,
        lens: &[usize],
        all: &[&Matrix],
        is_split: bool,
    ) -> (Walk, Record, usize) {
        let (mut record, bytes) = (Record::default(), all[0].dtype.size());
        let (pieces, blocks) = Pieces::write(&mut record, lens, tile.size, all, is_split);
        let readings =
            [COLUMNS, ROWS].map(|axis| Reading::of(all[FACTORS[axis]], lens, axis, (tile, limits.threads, bytes)));
        let group =
            Some(tile.width(COLUMNS, bytes)).filter(|&group| all[0].has_groups(lens, COLUMNS, group)).unwrap_or(1);
        let strides = all.iter().flat_map(|matrix| &matrix.strides[..3]).map(|stride| stride.unsigned_abs());
        let index = if strides.max() < Some(1 << 23) && lens[TERMS] < 1 << 30 { Ty::S32 } else { Ty::S64 };
        let is_ragged = !lens[TERMS].is_multiple_of(tile.depth);
        (Walk::Tiles(Self { pieces, tile, readings, group, is_ragged, index }), record, blocks)
    }

    fn compute(&self) -> DType {
        self.pieces.dtypes[0]
    }

    /// The threads along an axis, and the lines in a cell.
    fn spread(&self, axis: usize) -> (usize, usize) {
        (self.tile.size[axis] / self.tile.own[axis], self.tile.width(axis, self.compute().size()))
    }

    /// A thread's first cell along each axis. Two neighbours share their columns, and the next two their rows, which lets
    /// NVIDIA's shared memory serve half a subgroup at a time.
    fn seat(&self, b: &mut Builder) -> [Value; 2] {
        let (thread, across, paired) = (b.thread(), self.spread(COLUMNS).0, usize::from(self.spread(ROWS).0 > 1));
        let (pair, low, high) =
            (b.shr(thread, paired), b.and(thread, paired), b.shr(thread, across.ilog2() as usize + paired));
        [b.and(pair, across - 1), b.mul_add(high, 1_usize << paired, low)]
    }

    /// The line of the tile that is number `own` among a thread's lines. Its cells alternate with the other threads'.
    fn line(&self, b: &mut Builder, axis: usize, seat: Value, own: Value) -> Value {
        let (threads, width) = self.spread(axis);
        let (turn, within) = (b.shr(own, width.ilog2() as usize), b.and(own, width - 1));
        let cell = b.mul_add(turn, threads, seat);
        let line = b.mul_add(cell, width, within);
        b.convert(self.index, line)
    }

    /// Takes a stage's terms into the sums, which are in row-major order.
    fn multiply(&self, b: &mut Builder, factors: &[Staging; 2], (seat, stage): ([Value; 2], Value), sums: &[Variable]) {
        let first = [COLUMNS, ROWS].map(|axis| b.mul_add(stage, factors[axis].stage_len(), seat[axis]));
        let mut values = b.get_all(sums);
        for term in 0..self.tile.depth {
            let [columns, rows] = [COLUMNS, ROWS].map(|axis| {
                let ((threads, width), factor) = (self.spread(axis), &factors[axis]);
                let cell = |turn: usize| b.load_cell(factor.array, first[axis], factor.start_of(term) + turn * threads);
                (0..self.tile.own[axis] / width).flat_map(cell).collect::<Vec<_>>()
            });
            for (index, sum) in values.iter_mut().enumerate() {
                *sum = b.mul_add(rows[index / columns.len()], columns[index % columns.len()], *sum);
            }
        }
        b.set_all(sums, &values);
    }

    /// The operand at an element of the tile, and whether that exists.
    fn at(&self, b: &mut Builder, piece: &Piece, operand: usize, lines: [Value; 2]) -> (Corner, Value) {
        let place = piece.operands[operand];
        let strides = [COLUMNS, ROWS].map(|axis| b.convert(self.index, place.strides[axis]));
        let (offset, inside) =
            (b.dot(&lines, &strides), [COLUMNS, ROWS].map(|axis| b.lt(lines[axis], piece.lens[axis])));
        (Corner { address: b.address(place.address, offset, place.dtype.size()), ..place }, b.and(inside[0], inside[1]))
    }

    /// Writes a chain's sums to the result, after adding the earlier chains' if there `are_earlier` ones.
    fn add_to_result(&self, b: &mut Builder, piece: &Piece, seat: [Value; 2], sums: &[Variable], are_earlier: Value) {
        let (columns, ty, bytes) = (self.tile.own[COLUMNS], Ty::of(self.compute()), self.group * self.compute().size());
        let lines = |b: &mut Builder, access: usize| {
            let own = [access * self.group % columns, access * self.group / columns].map(|number| b.word(number));
            [COLUMNS, ROWS].map(|axis| self.line(b, axis, seat[axis], own[axis]))
        };
        b.when(are_earlier, |b| {
            // As in staging, these loads have no guard.
            let last = [b.sub(piece.lens[COLUMNS], self.group), b.sub(piece.lens[ROWS], 1_usize)];
            for (access, sums) in sums.chunks(self.group).enumerate() {
                let lines = lines(b, access);
                let lines = [COLUMNS, ROWS].map(|axis| b.min(lines[axis], last[axis]));
                let address = self.at(b, piece, 0, lines).0.address;
                for (&sum, earlier) in sums.iter().zip(b.load(Space::Global, ty, address, 0, bytes)) {
                    b.update(sum, |b, sum| b.add(earlier, sum));
                }
            }
        });
        for (access, sums) in sums.chunks(self.group).enumerate() {
            let (lines, sums) = (lines(b, access), b.get_all(sums));
            let (out, exists) = self.at(b, piece, 0, lines);
            b.guarded(exists, |b| b.store(out.address, 0, bytes, &sums));
        }
    }

    /// Computes a thread's elements again, one by one and exactly.
    fn redo(&self, b: &mut Builder, piece: &Piece, seat: [Value; 2]) {
        let [columns, rows] = self.tile.own;
        let (range, terms) = ([0, columns * rows].map(|number| b.word(number)), b.convert(Ty::S64, piece.lens[TERMS]));
        b.count(range, 1_usize, |b, element| {
            let own = [b.and(element, columns - 1), b.shr(element, columns.ilog2() as usize)];
            let lines = [COLUMNS, ROWS].map(|axis| self.line(b, axis, seat[axis], own[axis]));
            let operands = [0, 1, 2].map(|operand| self.at(b, piece, operand, lines));
            b.when(operands[0].1, |b| write_element(b, &operands.map(|(place, _)| place), terms));
        });
    }

    /// Runs `body` in the threads that compute.
    fn work(&self, b: &mut Builder, body: impl FnOnce(&mut Builder)) {
        if self.tile.workers() == b.limits.threads {
            return body(b);
        }
        let thread = b.thread();
        let works = b.lt(thread, self.tile.workers());
        b.when(works, body);
    }
}

impl Template for Tiles {
    fn name(&self) -> &'static str {
        "tiles"
    }

    fn resident(&self) -> Option<usize> {
        Some(if self.tile.own == [8, 8] { 2 } else { 3 })
    }

    fn generate(&self, b: &mut Builder, Entry { block, reader, .. }: Entry<'_>) {
        let (compute, ty, mut piece) = (self.compute(), Ty::of(self.compute()), self.pieces.read(b, reader, block));
        piece.lens = piece.lens.map(|len| b.convert(self.index, len));
        let factors = [COLUMNS, ROWS].map(|axis| {
            let (place, lens) = (piece.operands[FACTORS[axis]], [piece.lens[axis], piece.lens[TERMS]]);
            Staging::new(b, (self.tile, axis), self.readings[axis], place, lens, compute)
        });
        let flushing = b.limits.flushing[ty.bits() / 64];
        let flushes = ty.is_float() && (flushing.mul_add || flushing.add);
        let (seat, zero, first_stage, no) = (self.seat(b), b.constant(ty, 0), b.word(0), b.constant(Ty::Mask, 0));
        let (stage, is_suspect) = (b.variable(first_stage), b.variable(no));
        // A term that does not count is `0.0 * -0.0`, which leaves any sum as it is.
        let fillers = [zero, nothing(b, ty)].map(|filler| self.is_ragged.then_some(filler));

        // Stores the terms from `first` on, and multiplies them while the next ones are on their way.
        let advance = |b: &mut Builder, first: Value, sums: &[Variable]| {
            let current = b.get(stage);
            let values = [COLUMNS, ROWS].map(|axis| factors[axis].store(b, first, current, fillers[axis]));
            // Products of numbers that are not tiny are multiples of the least normal one, and so is any sum of them.
            for value in values.concat().into_iter().filter(|_| flushes) {
                let is_tiny = b.is_tiny(value, if ty.bits() == 32 { -40 } else { -459 });
                b.update(is_suspect, |b, earlier| b.or(earlier, is_tiny));
            }
            // The barrier also keeps the compiler from putting these loads off.
            let next = b.add(first, self.tile.depth);
            factors.iter().for_each(|factor| factor.load(b, next));
            b.barrier();
            self.work(b, |b| self.multiply(b, &factors, (seat, current), sums));
            b.update(stage, |b, stage| b.xor(stage, 1_usize));
        };
        let start = b.constant(self.index, 0);
        b.assuming_normal(true, |b| {
            b.count([start, piece.lens[TERMS]], CHAIN, |b, first| {
                let (sums, end) = (b.variables(&vec![zero; self.tile.own[0] * self.tile.own[1]]), b.add(first, CHAIN));
                let end = b.min(end, piece.lens[TERMS]);
                b.count([first, end], self.tile.depth, |b, first| advance(b, first, &sums));
                let are_earlier = b.ne(first, 0_usize);
                self.work(b, |b| self.add_to_result(b, &piece, seat, &sums, are_earlier));
            });
        });
        if flushes {
            let is_suspect = b.get(is_suspect);
            let is_suspect = in_any_thread(b, is_suspect);
            b.when(is_suspect, |b| self.work(b, |b| self.redo(b, &piece, seat)));
        }
    }
}

fn in_any_thread(b: &mut Builder, mask: Value) -> Value {
    let (count, thread, zero) = (b.shared(Ty::U32, 1, 1), b.thread(), b.word(0));
    let is_first = b.eq(thread, zero);
    b.guarded(is_first, |b| b.store_cell(count, zero, 0, &[zero]));
    b.barrier();
    b.when(mask, |b| b.tally(count, zero));
    b.barrier();
    let count = b.load_cell(count, zero, 0)[0];
    b.ne(count, zero)
}
