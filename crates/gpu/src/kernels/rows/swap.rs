//! Threads that each [hold](super::held) a row swap their results through shared memory, so that a subgroup's store
//! fills whole sectors of the cache. One that fills part of a sector takes several times as long.

use polyop_core::kernel::{IterOperand, TensorIterator};

use crate::ir::{Builder, Shared, Space, Ty, Value};
use crate::kernels::bound::{Bound, Place};
use crate::parts::{Bits, Element};

/// The bytes in a sector.
const SECTOR: usize = 32;
/// The elements that are a whole number of sectors in any dtype.
const ALIGNED: usize = SECTOR;

/// Why the threads' own stores would fill only parts of sectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Disorder {
    /// One row follows another, so neighbouring threads store a row apart.
    Flat,
    /// Neighbouring rows interleave, and their elements start anywhere in a sector.
    Skewed,
}

impl Disorder {
    /// That of a call's results, if a block of so many threads has a use for swapping them.
    pub fn of(iter: &TensorIterator<'_>, is_across: bool, threads: usize) -> Option<Self> {
        let (outputs, kept) = (&iter.operands()[..iter.output_count()], iter.reduced_dims());
        let dense = iter.shape().iter().scan(1, |stride, &len| Some(std::mem::replace(stride, *stride * len) as isize));
        let is_skewed = |output: &IterOperand| {
            let others = (0..iter.shape().len()).filter(|&dim| dim != kept);
            let bytes = others.map(|dim| output.strides()[dim].unsigned_abs() * output.dtype().size());
            output.strides()[kept] == 1 && bytes.chain([output.data().addr()]).any(|bytes| bytes % SECTOR != 0)
        };
        let is_flat = |output: &IterOperand| output.strides().iter().copied().eq(dense.clone());
        match is_across {
            true => (iter.shape()[kept] >= 2 * threads && outputs.iter().all(is_skewed)).then_some(Self::Skewed),
            false => outputs.iter().all(is_flat).then_some(Self::Flat),
        }
    }
}

/// For each output, a cell for each group of each thread.
pub(super) struct Swap {
    cells: Vec<Shared>,
    groups: usize,
    /// The elements in a group.
    access: usize,
}

/// The cells that a thread has. An odd number spreads the threads over the banks.
const fn pitch(groups: usize) -> usize {
    groups | 1
}

impl Swap {
    /// The shared memory that it takes for each thread, or `None` if a group has more than the 16 bytes of a cell.
    pub fn bytes(iter: &TensorIterator<'_>, groups: usize, access: usize) -> Option<usize> {
        let sizes = iter.operands()[..iter.output_count()].iter().map(|output| output.dtype().size() * access);
        sizes.map(|bytes| (bytes <= 16).then_some(bytes.max(4) * pitch(groups))).sum()
    }

    pub fn new(b: &mut Builder, bound: &Bound<'_>, groups: usize, access: usize) -> Self {
        let (outputs, len) = (&bound.operands.tensors[..bound.operands.outputs], pitch(groups) * b.limits.threads);
        let cells = outputs.iter().map(|output| b.shared(Ty::U32, (output.dtype.size() * access).div_ceil(4), len));
        Self { cells: cells.collect(), groups, access }
    }

    /// Takes the results of one of this thread's groups.
    pub fn put(&self, b: &mut Builder, bound: &Bound<'_>, group: usize, results: &[Vec<Element>]) {
        let thread = b.thread();
        let first = b.mul(thread, pitch(self.groups));
        for (output, &cells) in self.cells.iter().enumerate() {
            let bits = bound.output(b, output, results);
            b.store_cell(cells, first, group, &bits.words);
        }
    }

    /// Writes a cell of an output at `address + offset`, if it `exists`.
    fn write(
        &self,
        b: &mut Builder,
        bound: &Bound<'_>,
        output: usize,
        [cell, address, exists]: [Value; 3],
        offset: usize,
    ) {
        let (words, dtype) = (b.load_cell(self.cells[output], cell, 0), bound.operands.tensors[output].dtype);
        b.guarded(exists, |b| b.store_bits(Space::Global, address, offset, &Bits { words, dtype, count: self.access }));
    }

    /// Each subgroup writes the groups of its rows in order. The addresses in `whole` are those of the call.
    pub fn store_flat(&self, b: &mut Builder, whole: &Bound<'_>, [row, rows]: [Value; 2]) {
        let (subgroup, thread, end) = (b.limits.subgroup, b.thread(), b.mul(rows, self.groups));
        let lane = b.and(thread, subgroup - 1);
        let [in_block, in_call] = [thread, row].map(|own| {
            let first = b.sub(own, lane);
            b.mul_add(first, self.groups, lane)
        });
        b.subgroup_barrier();
        for turn in (0..self.groups).map(|turn| turn * subgroup) {
            let [own, group] = [in_block, in_call].map(|first| b.add(first, turn));
            let (owner, exists) = (b.div(own, self.groups), b.lt(group, end));
            let cell = b.mul_add(owner, pitch(self.groups) - self.groups, own);
            for output in 0..self.cells.len() {
                let bytes = whole.operands.tensors[output].dtype.size() * self.access;
                let address = b.address(whole.addresses[output], in_call, bytes);
                self.write(b, whole, output, [cell, address, exists], turn * bytes);
            }
        }
    }

    /// At each place, the block's results are rotated until each subgroup starts a sector. If thread 0's lies 3 elements
    /// before an aligned one, each thread writes that of the third after it. That needs rows that `are_neighbours`.
    /// The addresses in `bound` are those of the thread's row.
    pub fn store_skewed<'a>(
        &self,
        b: &mut Builder,
        bound: &Bound<'_>,
        places: impl Iterator<Item = &'a Place>,
        [are_neighbours, has_row]: [Value; 2],
    ) {
        let (thread, most) = (b.thread(), b.word(ALIGNED - 1));
        let most = b.select(are_neighbours, most, 0_usize);
        b.barrier();
        for (group, place) in places.enumerate() {
            for output in 0..self.cells.len() {
                let (own, size) = (bound.accesses(b, output, place)[0].0, bound.operands.tensors[output].dtype.size());
                let low = b.convert(Ty::U32, own);
                let element = b.shr(low, size.ilog2() as usize);
                let lag = b.sub(thread, element);
                let shift = b.and(lag, most);
                let next = b.add(thread, shift);
                let other = b.and(next, b.limits.threads - 1);
                let (cell, distance) = (b.mul_add(other, pitch(self.groups), group), b.sub(other, thread));
                let address = b.address(own, distance, size);
                self.write(b, bound, output, [cell, address, has_row], 0);
            }
        }
    }
}
