//! The elementwise kernel for transposed inputs. A block reads a square of each along its own fast dimension,
//! and turns it in shared memory.

use polyop_core::kernel::{Access, TensorIterator};
use smallvec::SmallVec;

use super::bound::Loaded;
use super::operands::{Operands, Pattern};
use super::{Entry, Template, Walk};
use crate::Limits;
use crate::ir::{Builder, Space, Ty, Value};
use crate::parts::{Bits, Param, Reader, Record, Shape};

/// With a shorter side a tile is mostly empty, and the caches serve the linear kernel well.
const MIN_SIDE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tiled {
    side: u8,
    /// The lengths of dimension 0 and of the transposed one, which come first in `tiles` and in the strides.
    lens: Param,
    tiles: Shape,
}

/// An element takes at least a bank, and a row one more than its length, so that columns spread over the banks.
fn tile_bytes(side: usize, size: usize) -> usize {
    side * (side + 1) * size.max(4)
}

#[inline]
pub(super) fn plan(
    limits: &Limits,
    iter: &TensorIterator<'_>,
    cost: usize,
    operands: &mut Operands,
    record: &mut Record,
) -> Option<(Walk, usize)> {
    let shape = iter.shape();
    let is_memory = |index: usize| !operands.tensors[index].is_position;
    let dim = (iter.output_count()..iter.operands().len()).find_map(|index| match iter.access(index) {
        Access::Transposed(dim) if shape[0].min(shape[dim]) >= MIN_SIDE && is_memory(index) => Some(dim),
        _ => None,
    })?;
    let bytes: usize = operands.tensors.iter().map(|tensor| tensor.dtype.size().max(4)).sum();
    let mut room = limits.shared_bytes;
    let is_light = cost <= 48 && bytes <= 16 && tile_bytes(64, 4) <= room;
    let side = if is_light && shape[0].min(shape[dim]) >= 48 { 64 } else { 32 };
    for (index, tensor) in operands.tensors.iter_mut().enumerate() {
        let turned =
            index >= iter.output_count() && !tensor.is_position && iter.access(index) == Access::Transposed(dim);
        let left = room.checked_sub(tile_bytes(side, tensor.dtype.size())).filter(|_| turned);
        (tensor.pattern, room) = left.map_or((Pattern::Stepped, room), |left| (Pattern::Turned, left));
    }

    let order = || [0, dim].into_iter().chain((1..shape.len()).filter(move |&other| other != dim));
    let tiles: SmallVec<[usize; 4]> =
        order().enumerate().map(|(at, dim)| shape[dim].div_ceil(if at < 2 { side } else { 1 })).collect();
    operands.write_strides(record, Ty::U32, iter, order());
    let lens = record.list(Ty::U32, [shape[0], shape[dim]]);
    let tiled = Tiled { side: side as u8, lens, tiles: Shape::write(record, Ty::U32, &tiles) };
    Some((Walk::Tiled(tiled), tiles.iter().product()))
}

/// A thread's elements of a tile: at `lane` in dimension `fast`, and at every few from `line` on in the other.
struct Sweep {
    /// The coordinates of the first.
    first: Vec<Value>,
    slow: usize,
    /// Whether each lies inside the tensor.
    exists: Vec<Value>,
}

impl Template for Tiled {
    fn name(&self) -> &'static str {
        "tiled"
    }

    fn generate(&self, b: &mut Builder, Entry { block, reader, faults, bound, trace }: Entry<'_>) {
        let (side, operands, program) = (usize::from(self.side), bound.operands, trace(None));
        let (lines, thread) = (b.limits.threads / side, b.thread());
        let (lane, line) = (b.and(thread, side - 1), b.shr(thread, side.ilog2() as usize));
        let [along, across] = self.sweeps(b, reader, block, lane, line);
        let address = |b: &mut Builder, index: usize, sweep: &Sweep, step: usize| {
            let (strides, size) = (&bound.strides[index], operands.tensors[index].dtype.size());
            let first = b.dot(&sweep.first, strides);
            let offset = b.mul_add(strides[sweep.slow], step * lines, first);
            b.address(bound.addresses[index], offset, size)
        };

        // Every load starts before the first is needed.
        let mut loaded = vec![vec![None; operands.tensors.len()]; side / lines];
        for (index, tensor) in operands.tensors.iter().enumerate().filter(|(index, _)| operands.reads(*index)) {
            let sweep = if tensor.pattern == Pattern::Turned { &across } else { &along };
            for (step, loaded) in loaded.iter_mut().enumerate() {
                let address = address(b, index, sweep, step);
                loaded[index] = Some(b.guarded(sweep.exists[step], |b| bound.load_from(b, index, &[(address, 0, 1)])));
            }
        }
        let mut tiles = Vec::new();
        for (index, tensor) in
            operands.tensors.iter().enumerate().filter(|(_, tensor)| tensor.pattern == Pattern::Turned)
        {
            let tile = b.shared(Ty::U32, tensor.dtype.size().div_ceil(4), side * (side + 1));
            let [written, read] = [(line, lane), (lane, line)].map(|(row, column)| b.mul_add(row, side + 1, column));
            for (step, loaded) in loaded.iter().enumerate() {
                if let Some(Loaded::Memory(bits)) = &loaded[index] {
                    b.store_cell(tile, written, step * lines * (side + 1), &bits[0].words);
                }
            }
            tiles.push((index, tile, read, tensor.dtype));
        }
        b.barrier();
        for (step, mut loaded) in loaded.into_iter().enumerate() {
            for &(index, tile, read, dtype) in &tiles {
                let words = b.load_cell(tile, read, step * lines);
                loaded[index] = Some(Loaded::Memory(vec![Bits { words, dtype, count: 1 }]));
            }
            b.when(along.exists[step], |b| {
                let inputs = bound.inputs(b, &loaded, 1);
                let results = [b.run(&program, &inputs[0], faults)];
                for index in 0..operands.outputs {
                    let (address, bits) = (address(b, index, &along, step), bound.output(b, index, &results));
                    b.store_bits(Space::Global, address, 0, &bits);
                }
            });
        }
    }
}

impl Tiled {
    /// The sweeps whose lanes run along dimension 0, and along the transposed one.
    fn sweeps(self, b: &mut Builder, reader: Reader, block: Value, lane: Value, line: Value) -> [Sweep; 2] {
        let (side, lines) = (usize::from(self.side), b.limits.threads / usize::from(self.side));
        let (lens, tile) = (reader.list(b, self.lens), self.tiles.read(b, reader).split(b, block));
        [(0, 1), (1, 0)].map(|(fast, slow)| {
            let mut first = tile.clone();
            (first[fast], first[slow]) = (b.mul_add(tile[fast], side, lane), b.mul_add(tile[slow], side, line));
            let in_line = b.lt(first[fast], lens[fast]);
            let exists = |step: usize| {
                let coordinate = b.add(first[slow], step);
                let inside = b.lt(coordinate, lens[slow]);
                b.and(in_line, inside)
            };
            let exists = (0..side).step_by(lines).map(exists).collect();
            Sweep { first, slow, exists }
        })
    }
}
