//! Matrix products. Blocks take tiles of the result, or threads take its elements where the matrices are tiny.
//!
//! If that is too little work to fill the device, the call is *split*: each chain has blocks of its own, which write its
//! sums to scratch memory, and a second kernel adds those in order.

mod dots;
mod plan;
mod staging;
mod tiles;

pub(crate) use dots::Dots;
use plan::Plan;
use polyop_core::kernel::MatmulCall;
use polyop_core::{DType, Result};
use smallvec::SmallVec;
pub(crate) use tiles::Tiles;

use super::{Operands, Spec};
use crate::ir::{Builder, Ty, Value};
use crate::launch::{Queue, with_scratch};
use crate::parts::{Param, Reader, Record, Shape};

const CHAIN: usize = MatmulCall::CHAIN;
/// The axes of a call start with these, and go on with those of its batch.
const COLUMNS: usize = 0;
const ROWS: usize = 1;
const TERMS: usize = 2;

type Lens = SmallVec<[usize; 6]>;

/// An operand, with a stride for each axis. That of an axis which it lacks is 0.
#[derive(Clone)]
struct Matrix {
    address: usize,
    dtype: DType,
    strides: SmallVec<[isize; 6]>,
}

/// Runs a call of the stub `MATMUL`.
pub fn matmul(queue: &dyn Queue, call: &MatmulCall<'_>) -> Result<()> {
    let (iter, [rows, columns, terms], [out, a, b]) = (call.iter(), call.lens(), call.strides());
    super::check_dtypes(queue.limits(), iter)?;
    let lens: Lens = [columns, rows, terms].iter().chain(iter.shape()).copied().collect();
    let [out, a, b] = [(0, [out[1], out[0], 0]), (1, [0, a[0], a[1]]), (2, [b[1], 0, b[0]])].map(|(index, own)| {
        let operand = &iter.operands()[index];
        let strides = own.iter().chain(operand.strides()).copied().collect();
        Matrix { address: operand.data().addr(), dtype: operand.dtype(), strides }
    });
    let (plan, compute) = (Plan::new(queue.limits(), call.lens(), iter.numel(), out.dtype.size()), out.dtype);
    let launch = |(walk, mut record, blocks)| {
        Spec::named("matmul", compute, walk, Operands::none()).launch(queue, &mut record, blocks)
    };
    let multiply = |matrices: &[&Matrix; 3]| match plan.tile {
        Some(tile) => launch(Tiles::plan(queue.limits(), tile, &lens, matrices, plan.is_split)),
        None => launch(Dots::plan(queue.limits(), &lens, matrices, plan.is_split)),
    };
    if !plan.is_split {
        return multiply(&[&out, &a, &b]);
    }

    let (mut summed, mut elements) = (lens.clone(), 1);
    summed[TERMS] = terms.div_ceil(CHAIN);
    let strides = summed.iter().map(|&len| (elements as isize, elements *= len).0).collect();
    with_scratch(queue, elements * compute.size(), |address| {
        let sums = Matrix { address, dtype: compute, strides };
        multiply(&[&sums, &a, &b])?;
        launch(Dots::plan(queue.limits(), &summed, &[&out, &sums], false))
    })
}

/// How a kernel's blocks or threads share a call: each takes a *piece* of its columns, rows and terms, in one product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Pieces {
    /// How many there are along each axis.
    counts: Shape,
    /// For the first three axes, the call's lengths and then a piece's.
    lens: Param,
    /// For each operand, its address, its strides in the first three axes, and its steps from piece to piece.
    operands: [Param; 3],
    dtypes: [DType; 3],
}

/// A piece in a kernel.
struct Piece {
    /// Its columns, rows and terms.
    lens: [Value; 3],
    operands: Vec<Corner>,
}

/// An operand at the start of a piece.
#[derive(Clone, Copy)]
struct Corner {
    address: Value,
    dtype: DType,
    strides: [Value; 3],
}

impl Pieces {
    /// Writes the parameters, and gives them with the number of pieces. In a split call, a piece covers one chain and writes its
    /// own partial sums.
    fn write(
        record: &mut Record,
        lens: &[usize],
        [columns, rows]: [usize; 2],
        all: &[&Matrix],
        is_split: bool,
    ) -> (Self, usize) {
        let piece = [columns, rows, if is_split { CHAIN } else { lens[TERMS] }];
        let size = |axis: usize| piece.get(axis).map_or(1, |&len| len);
        let counts: Lens = (0..lens.len()).map(|axis| lens[axis].div_ceil(size(axis))).collect();
        let (mut operands, mut dtypes, count) = ([Param::NONE; 3], [all[0].dtype; 3], counts.iter().product());
        for (index, matrix) in all.iter().enumerate() {
            let strides = matrix.strides.iter().map(|&stride| stride as usize);
            let step = |(axis, stride): (usize, usize)| {
                stride.wrapping_mul(if (index, axis) == (0, TERMS) { 1 } else { size(axis) })
            };
            let values =
                [matrix.address].into_iter().chain(strides.clone().take(3)).chain(strides.enumerate().map(step));
            (operands[index], dtypes[index]) = (record.list(Ty::U64, values), matrix.dtype);
        }
        let lens = record.list(Ty::U64, lens[..3].iter().chain(&piece).copied());
        (Self { counts: Shape::write(record, index_type(count), &counts), lens, operands, dtypes }, count)
    }

    fn read(&self, b: &mut Builder, reader: Reader, number: Value) -> Piece {
        let coordinates = self.counts.read(b, reader).split(b, number);
        let coordinates: Vec<_> = coordinates.into_iter().map(|coordinate| b.convert(Ty::U64, coordinate)).collect();
        let lens: [_; 6] = reader.array(b, self.lens);
        let lens = [COLUMNS, ROWS, TERMS].map(|axis| {
            let start = b.mul(coordinates[axis], lens[3 + axis]);
            let left = b.sub(lens[axis], start);
            b.min(left, lens[3 + axis]).read_as(Ty::S64)
        });
        let place = |(&param, dtype): (&Param, DType)| {
            let values = reader.list(b, param);
            let (&[start, columns, rows, terms], steps) = values.split_first_chunk()?;
            let offset = b.dot(&coordinates, steps);
            let strides = [columns, rows, terms].map(|stride| stride.read_as(Ty::S64));
            Some(Corner { address: b.address(start, offset, dtype.size()), dtype, strides })
        };
        Piece { lens, operands: self.operands.iter().zip(self.dtypes).filter_map(place).collect() }
    }
}

/// The type for numbers below `count`.
fn index_type(count: usize) -> Ty {
    if count <= i32::MAX as usize { Ty::U32 } else { Ty::U64 }
}

/// The identity of addition, which is `-0.0` for floats and 0 for integers.
fn nothing(b: &mut Builder, ty: Ty) -> Value {
    b.constant(ty, u64::from(ty.is_float()) << (ty.bits() - 1))
}
