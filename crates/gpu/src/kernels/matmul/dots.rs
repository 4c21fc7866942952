//! The kernel in which a thread takes one element, and reads its terms straight from the device's memory.

use polyop_core::DType;

use super::{CHAIN, Corner, Matrix, Pieces, TERMS, index_type, nothing};
use crate::Limits;
use crate::ir::{Builder, Space, Ty, Value};
use crate::kernels::{Entry, Template, Walk};
use crate::parts::{Param, Record};

/// Given two inputs, a thread computes their dot product. Given one, it adds the partial sums of a split call.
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
        let dots = Self { pieces, count: record.one(index, count), index };
        (Walk::Dots(dots), record, count.div_ceil(dots.threads(limits)))
    }
}

impl Template for Dots {
    fn name(&self) -> &'static str {
        "dots"
    }

    fn threads(&self, limits: &Limits) -> usize {
        // The few threads that add sums must spread over many processors.
        if self.pieces.operands[2] == Param::NONE { 32 } else { limits.threads }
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

/// Computes and stores one result. `operands` point at it and at its first terms. Subnormals are never flushed.
pub(super) fn write_element(b: &mut Builder, operands: &[Corner], terms: Value) {
    let (out, factors, start) = (operands[0], &operands[1..], b.constant(Ty::S64, 0));
    let (ty, nothing) = (Ty::of(out.dtype), nothing(b, Ty::of(out.dtype)));
    let total = b.variable(nothing);
    if let [sums] = factors {
        // Few threads have many sums each, so many loads must be in flight.
        let mut first = start;
        for unroll in [128, 8, 1] {
            let end = b.and(terms, -(unroll as i64));
            b.count([first, end], unroll, |b, first| {
                for sum in load(b, sums, first, unroll, out.dtype) {
                    b.update(total, |b, total| b.add(total, sum));
                }
            });
            first = end;
        }
    } else {
        b.count([start, terms], CHAIN, |b, mut first| {
            let (end, zero) = (b.add(first, CHAIN), b.constant(ty, 0));
            let (last, sum) = (b.min(end, terms), b.variable(zero));
            for unroll in [4, 1] {
                let end = b.and(last, -(unroll as i64));
                b.count([first, end], unroll, |b, first| {
                    let [left, right] = [0, 1].map(|index| load(b, &factors[index], first, unroll, out.dtype));
                    for (left, right) in left.into_iter().zip(right) {
                        b.update(sum, |b, sum| b.mul_add(left, right, sum));
                    }
                });
                first = end;
            }
            let sum = b.get(sum);
            b.update(total, |b, total| b.add(total, sum));
        });
    }
    let total = b.get(total);
    b.store(out.address, 0, out.dtype.size(), &[total]);
}

/// Some terms of a factor from `first` on.
fn load(b: &mut Builder, factor: &Corner, first: Value, count: usize, compute: DType) -> Vec<Value> {
    let (step, size) = (factor.strides[TERMS], factor.dtype.size());
    let offset = b.mul(first, step);
    let mut address = b.address(factor.address, offset, size);
    let start = |_| {
        let bits = b.load_bits(Space::ReadOnly, address, 0, factor.dtype, 1);
        address = b.address(address, step, size);
        bits
    };
    let loads: Vec<_> = (0..count).map(start).collect();
    loads.iter().map(|bits| super::staging::converted(b, bits, compute)[0]).collect()
}
