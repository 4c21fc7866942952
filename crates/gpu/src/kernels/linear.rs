//! The elementwise kernel for any layout. A thread takes a few groups of neighbouring elements, each one
//! 16-byte access where an operand allows.

use polyop_core::kernel::TensorIterator;
use polyop_core::trace::Program;

use super::Walk;
use super::operands::{Bound, Loaded, Operands, Pattern, Place};
use crate::ir::{Builder, Ty};
use crate::launch::{Entry, THREADS};
use crate::parts::{Axes, Faults, Record};

/// About how many primitives a thread may run, which bounds a kernel's size and compile time.
const BUDGET: usize = 1400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Linear {
    rank: u8,
    /// Elements in a group.
    group: u8,
    /// Groups for each thread.
    unroll: u8,
    /// Whether blocks take turns among the rows of dimension 1. Those of a short transposed axis, such as an
    /// image's channels, read the same memory, which then stays in L2.
    interleaved: bool,
}

fn floor_power_of_two(value: usize) -> usize {
    1 << value.max(1).ilog2()
}

#[inline]
pub(super) fn plan(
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

    let per_block = THREADS * unroll * group;
    let mut blocks = numel.div_ceil(per_block);
    record.word(numel as u32);
    let interleaved = shape.len() > 1 && iter.tile_dim() == Some(1) && shape[0] >= 64 * per_block;
    if interleaved {
        let per_row = shape[0].div_ceil(per_block);
        blocks = blocks.next_multiple_of(per_row * shape[1]);
        Axes::write(record, &[shape[1], per_row, 1], false);
        [per_row, 1, per_row * shape[1]].into_iter().for_each(|stride| record.word(stride as u32));
    }
    Axes::write(record, shape, false);
    operands.write_strides(record, iter, shape.len(), false);
    (Walk::Linear(Linear { rank: shape.len() as u8, group: group as u8, unroll: unroll as u8, interleaved }), blocks)
}

impl Linear {
    /// The blocks for `numel` elements in one dimension.
    #[inline]
    pub(super) fn blocks(self, numel: usize) -> usize {
        let per_block = THREADS * usize::from(self.unroll * self.group);
        (numel + per_block - 1) >> per_block.ilog2()
    }

    pub(super) fn generate(self, b: &mut Builder, entry: Entry, operands: &Operands, program: &Program) {
        let (Entry { mut block, mut reader, faults }, group, unroll) =
            (entry, usize::from(self.group), usize::from(self.unroll));
        let mut bound = operands.read(b, &mut reader);
        let numel = reader.read(b, Ty::U32);
        if self.interleaved {
            let turn = Axes::read(b, &mut reader, 3, Ty::U32).split(b, block);
            let strides = [(); 3].map(|()| reader.read(b, Ty::U32));
            block = b.dot(&turn, &strides);
        }
        let axes = Axes::read(b, &mut reader, self.rank.into(), Ty::U32);
        bound.read_strides(b, &mut reader, self.rank.into(), Ty::U32);

        let (thread, groups) = (b.thread(), b.shr(numel, group.ilog2() as usize));
        let first = b.mul_add(block, THREADS * unroll, thread);
        let start_loads = |step: usize| {
            let number = b.add(first, step * THREADS);
            let (exists, index) = (b.lt(number, groups), b.mul(number, group));
            let place = Place::new(b, &axes, index, group);
            let loaded = b.guarded(exists, |b| bound.load(b, &place));
            (exists, place, loaded)
        };
        for (exists, place, loaded) in (0..unroll).map(start_loads).collect::<Vec<_>>() {
            b.when(exists, |b| compute(b, &bound, program, faults, &place, &loaded, group));
        }
        if group > 1 {
            // The few elements after the last whole group go to the first threads.
            let rest = b.and(numel, group - 1);
            let has_one = b.lt(first, rest);
            b.when(has_one, |b| {
                let index = b.mul_add(groups, group, first);
                let place = Place::new(b, &axes, index, 1);
                let loaded = bound.load(b, &place);
                compute(b, &bound, program, faults, &place, &loaded, 1);
            });
        }
    }
}

fn compute(
    b: &mut Builder,
    bound: &Bound<'_>,
    program: &Program,
    faults: Faults,
    place: &Place,
    loaded: &[Option<Loaded>],
    count: usize,
) {
    let inputs = bound.inputs(b, loaded, count);
    let results = b.run_together(program, &inputs, faults);
    bound.store(b, place, &results);
}
