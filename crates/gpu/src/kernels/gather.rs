//! The kernel of `gather` and `index_select`.

use polyop_core::kernel::TensorIterator;
use polyop_core::lanes::Fault;
use polyop_core::{DType, Result};

use super::operands::{Operands, Pattern, Place};
use super::{Op, Spec, Walk};
use crate::ir::{Builder, Space, Ty};
use crate::launch::{Batch, Entry, Queue, THREADS};
use crate::parts::{Axes, BadIndex, Bits, Record};

const OUT: usize = 0;
const INDEX: usize = 1;
const X: usize = 2;
/// Groups for each thread, so that several dependent pairs of loads are in flight.
const UNROLL: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gather {
    rank: u8,
    /// Neighbouring elements that share an index and one access.
    group: u8,
}

/// Runs a plan of the stub `GATHER`.
pub fn gather(queue: &dyn Queue, iter: &TensorIterator<'_>) -> Result<()> {
    let generate = |b: &mut Builder, entry: Entry, spec: &Spec, _| {
        let Walk::Gather(gather) = spec.walk else { unreachable!("planned below") };
        gather.generate(b, entry, &spec.operands);
    };
    let mut batch = Batch::new(queue, &generate);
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
        let (mut operands, mut record) = (Operands::of(iter, &[], &[]), Record::default());
        operands.choose_patterns(|index| pattern(index, group));
        Operands::write(&mut record, iter, &[]);
        record.long(x.squashed_len() as u64);
        record.long(x.squashed_stride() as u64);
        record.word(iter.numel() as u32);
        Axes::write(&mut record, shape, false);
        operands.write_strides(&mut record, iter, shape.len(), false);
        let walk = Walk::Gather(Gather { rank: shape.len() as u8, group: group as u8 });
        let blocks = iter.numel().div_ceil(THREADS * UNROLL * group);
        let group = batch.group(Spec { op: Op::Gather, compute: x.dtype(), walk, operands, can_fail: false }, 0);
        batch.add(group, &mut record, 1, |_, _| (blocks, None))
    })?;
    batch.finish()
}

impl Gather {
    fn generate(self, b: &mut Builder, entry: Entry, operands: &Operands) {
        let (Entry { block, mut reader, faults }, group) = (entry, usize::from(self.group));
        let (mut bound, dtype) = (operands.read(b, &mut reader), operands.tensors[X].dtype);
        let (len, stride, numel) = (reader.read(b, Ty::U64), reader.read(b, Ty::U64), reader.read(b, Ty::U32));
        let axes = Axes::read(b, &mut reader, self.rank.into(), Ty::U32);
        bound.read_strides(b, &mut reader, self.rank.into(), Ty::U32);
        let thread = b.thread();
        let first = b.mul_add(block, THREADS * UNROLL, thread);

        let load_index = |step: usize| {
            let number = b.add(first, step * THREADS);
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
        let mut least = b.constant(ty, if ty == Ty::S64 { u64::MAX >> 1 } else { u64::MAX });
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
            faults.fail_if(b, fails, Fault::IndexOutOfRange);
            let lesser = b.min(least, index);
            least = b.select(fails, lesser, least);
        }
        let member = b.constant(Ty::U32, 0);
        faults.report(b, member, Some(BadIndex { index: least, len }));
    }
}
