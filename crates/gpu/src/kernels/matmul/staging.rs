//! Brings a factor's part of a tile into the block's memory, some terms at a time.
//!
//! A *line* is a column of the right factor or a row of the left one. A cell holds one term of neighbouring lines. The
//! array has two stages, so that one is filled while the other is read.

use polyop_core::DType;

use super::plan::Tile;
use super::{Corner, Matrix, TERMS};
use crate::ir::{Builder, Shared, Space, Ty, Value, Variable};
use crate::parts::Bits;

/// How threads read a factor. Neighbouring threads read along its shorter stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reading {
    is_along_terms: bool,
    /// The elements in one access.
    group: usize,
}

impl Reading {
    pub fn of(matrix: &Matrix, lens: &[usize], axis: usize, (tile, threads, bytes): (Tile, usize, usize)) -> Self {
        let [line, term] = [axis, TERMS].map(|axis| matrix.strides[axis].unsigned_abs());
        let is_along_terms = lens[axis] == 1 || lens[TERMS] > 1 && term < line;
        let each = tile.size[axis] / tile.width(axis, bytes) * tile.depth / threads;
        let (along, group) = match is_along_terms {
            true => (TERMS, each.clamp(1, 4).min(16 / matrix.dtype.size())),
            false => (axis, tile.width(axis, bytes).min(16 / matrix.dtype.size())),
        };
        Self { is_along_terms, group: if matrix.has_groups(lens, along, group) { group } else { 1 } }
    }
}

impl Matrix {
    /// Whether it consists of whole, aligned groups of neighbours along an axis.
    pub(super) fn has_groups(&self, lens: &[usize], along: usize, group: usize) -> bool {
        let is_whole = |axis: usize| axis == along || lens[axis] == 1 || self.strides[axis] % group as isize == 0;
        self.strides[along] == 1
            && lens[along].is_multiple_of(group)
            && self.address.is_multiple_of(group * self.dtype.size())
            && (0..lens.len()).all(is_whole)
    }
}

/// The cells that a thread fills from one round of accesses.
struct Unit {
    /// Its first term in a stage, or -1 if the piece has not so many.
    term: Value,
    cell: Value,
    /// Each access's offset, and what it last gave.
    accesses: Vec<(Value, Vec<Variable>)>,
}

/// A factor on its way into the block's memory.
///
/// No load has a guard, because the compiler would keep the old value of its registers. So lines that do not exist repeat
/// the last ones, and the last stage moves back until it ends with the last term.
pub(super) struct Staging {
    pub array: Shared,
    pitch: usize,
    depth: usize,
    reading: Reading,
    place: Corner,
    /// The term at which the last stage starts.
    last: Value,
    units: Vec<Unit>,
    /// Whether the thread stores its unit, if there are too few for all.
    takes_part: Option<Value>,
    compute: DType,
}

impl Staging {
    /// Starts the first loads of a piece with so many lines and terms.
    pub fn new(
        b: &mut Builder,
        (tile, axis): (Tile, usize),
        reading: Reading,
        place: Corner,
        [lines, terms]: [Value; 2],
        compute: DType,
    ) -> Self {
        let (width, pitch) = (tile.width(axis, compute.size()), tile.pitch(axis, compute.size()));
        let (cells, threads, Reading { is_along_terms, group }) = (tile.size[axis] / width, b.limits.threads, reading);
        let (terms_each, lines_each) = if is_along_terms { (group, 1) } else { (1, group) };
        let (slices, thread, zero) = (tile.depth / terms_each, b.thread(), b.word(0));
        let takes_part = (cells * slices < threads).then(|| b.lt(thread, cells * slices));
        let thread = b.and(thread, threads.min(cells * slices) - 1);
        let (last_line, last_term) = (b.sub(lines, lines_each), b.sub(terms, terms_each));
        let strides = [axis, TERMS].map(|axis| b.convert(lines.ty, place.strides[axis]));
        let unit = |round: usize| {
            // The count of the faster axis divides that of the threads, so only the slower one differs by round.
            let faster = if is_along_terms { slices } else { cells };
            let (fast, slow) = (b.and(thread, faster - 1), b.shr(thread, faster.ilog2() as usize));
            let slow = b.add(slow, round * threads / faster);
            let (slice, cell) = if is_along_terms { (fast, slow) } else { (slow, fast) };
            let (term, first) = (b.mul(slice, terms_each), b.mul(cell, width));
            let [term, first] = [term, first].map(|number| b.convert(lines.ty, number));
            let (exists, read) = (b.lt(term, terms), b.min(term, last_term));
            let access = |line: usize| {
                let line = b.add(first, line);
                let line = b.min(line, last_line);
                (b.dot(&[line, read], &strides), b.variables(&vec![zero; (group * place.dtype.size()).div_ceil(4)]))
            };
            let accesses = (0..width).step_by(lines_each).map(access).collect();
            Unit { term: b.select(exists, term, -1_i64), cell: b.mul_add(slice, pitch, cell), accesses }
        };
        let units = (0..(cells * slices).div_ceil(threads)).map(unit).collect();
        let (array, last) = (b.shared(Ty::of(compute), width, 2 * tile.depth * pitch), b.sub(terms, tile.depth));
        let (last, start) = (b.max(last, 0_usize), b.constant(terms.ty, 0));
        let staging = Self { array, pitch, depth: tile.depth, reading, place, last, units, takes_part, compute };
        staging.load(b, start);
        staging
    }

    /// The cells in a stage.
    pub fn stage_len(&self) -> usize {
        self.depth * self.pitch
    }

    /// Where in a stage a term's cells start. The terms of one access lie apart, which avoids conflicts between banks.
    pub fn start_of(&self, term: usize) -> usize {
        let group = if self.reading.is_along_terms { self.reading.group } else { 1 };
        (term % group * (self.depth / group) + term / group) * self.pitch
    }

    /// Starts the loads of the terms from `first` on.
    pub fn load(&self, b: &mut Builder, first: Value) {
        let (first, dtype) = (b.min(first, self.last), self.place.dtype);
        let first = b.convert(Ty::S64, first);
        let offset = b.mul(first, self.place.strides[TERMS]);
        let start = b.address(self.place.address, offset, dtype.size());
        for (offset, words) in self.units.iter().flat_map(|unit| &unit.accesses) {
            let address = b.address(start, *offset, dtype.size());
            let bits = b.load_bits(Space::Global, address, 0, dtype, self.reading.group);
            b.set_all(words, &bits.words);
        }
    }

    /// Stores the loaded terms in a stage, and gives their values. `filler` replaces terms that are past the end or already counted.
    pub fn store(&self, b: &mut Builder, first: Value, stage: Value, filler: Option<Value>) -> Vec<Value> {
        let (repeated, mut all) = (b.sub(first, self.last), Vec::new());
        let repeated = b.max(repeated, 0_usize);
        for unit in &self.units {
            let mut values = Vec::new();
            for (_, words) in &unit.accesses {
                let bits = Bits { words: b.get_all(words), dtype: self.place.dtype, count: self.reading.group };
                values.extend(converted(b, &bits, self.compute));
            }
            if let Some(filler) = filler {
                let counts = b.le(repeated, unit.term);
                values.iter_mut().for_each(|value| *value = b.select(counts, *value, filler));
            }
            let (cell, terms) = (b.mul_add(stage, self.stage_len(), unit.cell), values.len() / self.array.width);
            for term in 0..terms {
                let lines: Vec<_> = values[term..].iter().step_by(terms).copied().collect();
                let store = |b: &mut Builder| b.store_cell(self.array, cell, self.start_of(term), &lines);
                match self.takes_part {
                    Some(takes_part) => b.guarded(takes_part, store),
                    None => store(b),
                }
            }
            all.extend(values);
        }
        all
    }
}

pub(super) fn converted(b: &mut Builder, bits: &Bits, compute: DType) -> Vec<Value> {
    b.unpack(bits).iter().map(|element| b.cast(element, compute)[0]).collect()
}
