//! The elementwise kernel for any layout. A thread takes a few groups of neighbouring elements, each one
//! 16-byte access where an operand allows.

use polyop_core::kernel::TensorIterator;

use super::bound::{Loaded, Place};
use super::operands::{Operands, Pattern};
use super::{Entry, Template, Walk};
use crate::Limits;
use crate::ir::{Builder, Ty};
use crate::parts::{Param, Record, Shape};

/// About how many primitives a thread may run, which bounds a kernel's size and compile time.
const BUDGET: usize = 1400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Linear {
    /// Elements in a group.
    group: u8,
    /// Groups for each thread.
    unroll: u8,
    /// A block takes two to this power of elements.
    block_bits: u8,
    numel: Param,
    shape: Shape,
    /// The shape and strides by which blocks take turns among the rows of dimension 1. Those of a short transposed axis,
    /// such as an image's channels, read the same memory, which then stays in L2.
    turns: Option<(Shape, Param)>,
}

fn floor_power_of_two(value: usize) -> usize {
    1 << value.max(1).ilog2()
}

#[inline]
pub(super) fn plan(
    limits: &Limits,
    iter: &TensorIterator<'_>,
    cost: usize,
    operands: &mut Operands,
    record: &mut Record,
) -> (Walk, usize) {
    let (shape, numel) = (iter.shape(), iter.numel());
    let (mut widest, mut bytes, mut streams_input) = (1, 0, false);
    for (index, (tensor, operand)) in operands.tensors.iter().zip(iter.operands()).enumerate() {
        if !tensor.is_position && operand.strides()[0] != 0 {
            (widest, bytes) = (tensor.dtype.size().max(widest), bytes + tensor.dtype.size());
            streams_input |= operands.reads(index) && !operand.strides().contains(&0);
        }
    }
    let most = floor_power_of_two(BUDGET / cost.max(1));
    let mut group = (16 / widest).min(most);
    let pattern = |index: usize, group| Pattern::of(iter, index, group);
    // Scattered stores coalesce only if neighbouring threads have neighbouring elements.
    if !(0..iter.output_count()).all(|index| matches!(pattern(index, group), Pattern::Dense | Pattern::Vector)) {
        group = 1;
    }
    operands.choose_patterns(|index| pattern(index, group));
    // Chosen on the race. A kernel that only streams is fastest with one 16-byte group a thread. More groups pay
    // where accesses are narrow, or where arithmetic or indexing has a thread's set-up to share.
    let unroll = match group * widest {
        ..16 => 4,
        _ if cost >= 4 * bytes => {
            if widest < 4 {
                4
            } else {
                2
            }
        }
        _ if cost >= 2 * bytes && widest == 8 || !streams_input || iter.tile_dim().is_some() => 2,
        _ => 1,
    };
    let unroll = unroll.min(most / group);

    let per_block = limits.threads * unroll * group;
    let mut blocks = numel.div_ceil(per_block);
    let turns = (shape.len() > 1 && iter.tile_dim() == Some(1) && shape[0] >= 64 * per_block).then(|| {
        let per_row = shape[0].div_ceil(per_block);
        blocks = blocks.next_multiple_of(per_row * shape[1]);
        (Shape::write(record, Ty::U32, &[shape[1], per_row, 1]), record.list(Ty::U32, [per_row, 1, per_row * shape[1]]))
    });
    operands.write_strides(record, Ty::U32, iter, 0..shape.len());
    let (numel, shape) = (record.one(Ty::U32, numel), Shape::write(record, Ty::U32, shape));
    let [group, unroll, block_bits] = [group, unroll, per_block.ilog2() as usize].map(|number| number as u8);
    (Walk::Linear(Linear { group, unroll, block_bits, numel, shape, turns }), blocks)
}

impl Linear {
    /// Makes a record of one dimension that of `numel` elements, and gives the blocks for those.
    #[inline]
    pub(super) fn resize(&self, record: &mut [u32], numel: usize) -> usize {
        self.numel.rewrite_word(record, numel);
        (numel + (1 << self.block_bits) - 1) >> self.block_bits
    }
}

impl Template for Linear {
    fn name(&self) -> &'static str {
        "linear"
    }

    fn generate(&self, b: &mut Builder, Entry { mut block, reader, faults, bound, trace }: Entry<'_>) {
        let (group, unroll, threads) = (usize::from(self.group), usize::from(self.unroll), b.limits.threads);
        if let Some((shape, strides)) = self.turns {
            let (turn, strides) = (shape.read(b, reader).split(b, block), reader.list(b, strides));
            block = b.dot(&turn, &strides);
        }
        let (numel, axes, program) = (reader.one(b, self.numel), self.shape.read(b, reader), trace(None));
        let compute = |b: &mut Builder, place: &Place, loaded: &[Option<Loaded>], count: usize| {
            let inputs = bound.inputs(b, loaded, count);
            let results = b.run_together(&program, &inputs, faults);
            bound.store(b, place, &results);
        };

        let (thread, groups) = (b.thread(), b.shr(numel, group.ilog2() as usize));
        let first = b.mul_add(block, threads * unroll, thread);
        let start_loads = |step: usize| {
            let number = b.add(first, step * threads);
            let (exists, index) = (b.lt(number, groups), b.mul(number, group));
            let place = Place::new(b, &axes, index, group);
            let loaded = b.guarded(exists, |b| bound.load(b, &place));
            (exists, place, loaded)
        };
        for (exists, place, loaded) in (0..unroll).map(start_loads).collect::<Vec<_>>() {
            b.when(exists, |b| compute(b, &place, &loaded, group));
        }
        if group > 1 {
            // The few elements after the last whole group go to the first threads.
            let rest = b.and(numel, group - 1);
            let has_one = b.lt(first, rest);
            b.when(has_one, |b| {
                let index = b.mul_add(groups, group, first);
                let place = Place::new(b, &axes, index, 1);
                let loaded = bound.load(b, &place);
                compute(b, &place, &loaded, 1);
            });
        }
    }
}
