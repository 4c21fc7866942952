//! The kernel in which a thread takes one element, and reads its terms straight from the device's memory.

use polyop_core::DType;

use super::{CHAIN, Matrix, Pieces, Place, TERMS, index_type, nothing};
use crate::Limits;
use crate::ir::{Builder, Space, Ty, Value};
use crate::kernels::{Entry, Template, Walk};
use crate::parts::{Param, Record};

/// With two factors it multiplies them. With one, it adds the sums of a split call's chains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Dots {
    pieces: Pieces,
    count: Param,
    index: Ty,
}

impl Dots {
    pub(super) fn plan(limits: &Limits, lens: &[usize], all: &[&Matrix], is_split: bool) -> (Walk, Record, usize) {
        let mut record = Record::default();
        let (pieces, count) = Pieces::write(&mut record, lens, [1, 1], all, is_split);
        let index = index_type(count);
        (Walk::Dots(Self { pieces, count: record.one(index, count), index }), record, count.div_ceil(limits.threads))
    }
}

impl Template for Dots {
    fn name(&self) -> &'static str {
        "dots"
    }

    fn generate(&self, b: &mut Builder, Entry { block, reader, .. }: Entry<'_>) {
        let (thread, count) = (b.thread(), reader.one(b, self.count));
        let [block, thread] = [block, thread].map(|number| b.convert(self.index, number));
        let number = b.mul_add(block, b.limits.threads, thread);
        let exists = b.lt(number, count);
        b.when(exists, |b| {
            let piece = self.pieces.read(b, reader, number);
            write_element(b, &piece.operands, piece.lens[TERMS]);
        });
    }
}

/// Computes the element at which the operands stand, exactly on any device.
pub(super) fn write_element(b: &mut Builder, operands: &[Place], terms: Value) {
    let (out, factors, start) = (operands[0], &operands[1..], b.constant(Ty::S64, 0));
    let (ty, nothing) = (Ty::of(out.dtype), nothing(b, Ty::of(out.dtype)));
    let total = b.variable(nothing);
    if let [sums] = factors {
        // Few threads have many sums each, so many loads must be in flight.
        const UNROLL: usize = 64;
        b.count([start, terms], UNROLL, |b, first| {
            let loaded = load(b, sums, [first, terms], UNROLL, out.dtype);
            for (exists, sum) in loaded {
                let sum = b.select(exists, sum, nothing);
                b.update(total, |b, total| b.add(total, sum));
            }
        });
    } else {
        const UNROLL: usize = 4;
        b.count([start, terms], CHAIN, |b, first| {
            let (end, zero) = (b.add(first, CHAIN), b.constant(ty, 0));
            let (end, sum) = (b.min(end, terms), b.variable(zero));
            b.count([first, end], UNROLL, |b, first| {
                let [left, right] = [0, 1].map(|index| load(b, &factors[index], [first, end], UNROLL, out.dtype));
                for ((exists, left), (_, right)) in left.into_iter().zip(right) {
                    b.when(exists, |b| b.update(sum, |b, sum| b.mul_add(left, right, sum)));
                }
            });
            let sum = b.get(sum);
            b.update(total, |b, total| b.add(total, sum));
        });
    }
    let total = b.get(total);
    b.store(out.address, 0, out.dtype.size(), &[total]);
}

/// Some terms of a factor from `first` on, each with whether it is before `end`.
fn load(
    b: &mut Builder,
    factor: &Place,
    [first, end]: [Value; 2],
    count: usize,
    compute: DType,
) -> Vec<(Value, Value)> {
    let (step, size, left) = (factor.strides[TERMS], factor.dtype.size(), b.sub(end, first));
    let (offset, left) = (b.mul(first, step), b.min(left, count));
    let (mut address, left) = (b.address(factor.address, offset, size), b.convert(Ty::S32, left));
    let start = |term: usize| {
        let number = b.constant(Ty::S32, term as u64);
        let exists = b.lt(number, left);
        let bits = b.guarded(exists, |b| b.load_bits(Space::ReadOnly, address, 0, factor.dtype, 1));
        address = b.address(address, step, size);
        (exists, bits)
    };
    let loads: Vec<_> = (0..count).map(start).collect();
    loads.into_iter().map(|(exists, bits)| (exists, super::staging::converted(b, &bits, compute)[0])).collect()
}
