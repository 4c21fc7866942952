//! The kernel of `gather` and `index_select`.

use polyop_core::kernel::TensorIterator;
use polyop_core::{DType, Result};

use super::bound::Place;
use super::operands::{Operands, Pattern};
use super::{Entry, Spec, Template, Walk};
use crate::ir::{Builder, Space, Ty};
use crate::launch::{Batch, Queue};
use crate::parts::{BadIndex, Bits, Param, Record, Shape};

const OUT: usize = 0;
const INDEX: usize = 1;
const X: usize = 2;
/// Groups for each thread, so that several dependent pairs of loads are in flight.
const UNROLL: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gather {
    /// The length and the stride of the indexed dimension.
    indexed: Param,
    numel: Param,
    shape: Shape,
    /// Neighbouring elements that share an index and one access.
    group: u8,
}

/// Runs a plan of the stub `GATHER`.
pub fn gather(queue: &dyn Queue, iter: &TensorIterator<'_>) -> Result<()> {
    super::check_dtypes(queue.limits(), iter)?;
    let (mut batch, mut record) = (Batch::new(queue, &|_, _| unreachable!("it has no formula")), Record::default());
    iter.split_32_bits(&mut |iter| {
        let (shape, x) = (iter.shape(), &iter.operands()[X]);
        let pattern = |index: usize, group| Pattern::of(iter, index, group);
        let suits = |&group: &usize| {
            let whole =
                [OUT, X].into_iter().all(|index| matches!(pattern(index, group), Pattern::Dense | Pattern::Vector));
            whole
                && iter.operands()[INDEX].strides()[0] == 0
                && (shape[0] | x.squashed_stride() as usize).is_multiple_of(group)
        };
        let group = Some(16 / x.dtype().size()).filter(suits).unwrap_or(1);
        let mut operands = Operands::write(&mut record, iter, &[], &[]);
        operands.choose_patterns(|index| pattern(index, group));
        operands.write_strides(&mut record, Ty::U32, iter, 0..shape.len());
        let walk = Walk::Gather(Gather {
            indexed: record.list(Ty::U64, [x.squashed_len(), x.squashed_stride() as usize]),
            numel: record.one(Ty::U32, iter.numel()),
            shape: Shape::write(&mut record, Ty::U32, shape),
            group: group as u8,
        });
        let blocks = iter.numel().div_ceil(queue.limits().threads * UNROLL * group);
        let group = batch.group(Spec::named("gather", x.dtype(), walk, operands), 0);
        batch.add(group, &mut record, 1, |_, _| (blocks, None))
    })?;
    batch.finish()
}

impl Template for Gather {
    fn name(&self) -> &'static str {
        "linear"
    }

    fn generate(&self, b: &mut Builder, Entry { block, reader, faults, bound, .. }: Entry<'_>) {
        let (group, threads, operands) = (usize::from(self.group), b.limits.threads, bound.operands);
        let ([len, stride], numel) = (reader.array(b, self.indexed), reader.one(b, self.numel));
        let (axes, dtype, thread) = (self.shape.read(b, reader), operands.tensors[X].dtype, b.thread());
        let first = b.mul_add(block, threads * UNROLL, thread);

        let load_index = |step: usize| {
            let number = b.add(first, step * threads);
            let start = b.mul(number, group);
            let (exists, place) = (b.lt(start, numel), Place::new(b, &axes, start, group));
            let [out, index, x] = [OUT, INDEX, X].map(|operand| bound.accesses(b, operand, &place)[0].0);
            (
                exists,
                out,
                x,
                b.guarded(exists, |b| b.load_bits(Space::ReadOnly, index, 0, operands.tensors[INDEX].dtype, 1)),
            )
        };
        let steps: Vec<_> = (0..UNROLL).map(load_index).collect();
        let ty = Ty::of(if operands.tensors[INDEX].dtype.is_signed() { DType::I64 } else { DType::U64 });
        let faults = faults.naming_index(b, ty);
        let load_value = |(exists, out, x, index): (_, _, _, Bits)| {
            // A negative index becomes one beyond any length.
            let index = b.unpack(&index).remove(0);
            let index = b.cast(&index, DType::U64)[0];
            let (in_range, offset) = (b.lt(index, len), b.mul(index, stride));
            let (reads, address) = (b.and(exists, in_range), b.address(x, offset, dtype.size()));
            (exists, reads, index, out, b.guarded(reads, |b| b.load_bits(Space::ReadOnly, address, 0, dtype, group)))
        };
        for (exists, reads, index, out, mut value) in steps.into_iter().map(load_value).collect::<Vec<_>>() {
            value.words.iter_mut().for_each(|word| *word = b.select(reads, *word, 0_usize));
            b.guarded(exists, |b| b.store_bits(Space::Global, out, 0, &value));
            let fails = b.xor(exists, reads);
            faults.fail_at(b, fails, BadIndex { index: index.read_as(ty), len });
        }
        let member = b.constant(Ty::U32, 0);
        faults.report(b, member);
    }
}
