//! The ops that are no formulas: they move elements, at indices that a tensor gives or that they find.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use polyop::kernel::{CompactCall, ScatterCall, SortCall, Stage, TensorIterator};
use polyop::{DType, Error, Result, Scalar};

use crate::element::{decode, encode, join, split};
use crate::machine::Machine;
use crate::memory::{Heap, Memory};
use crate::walk::Walk;

/// The squashed dimension of an operand, at one element of a plan.
#[derive(Clone, Copy)]
struct Line {
    start: usize,
    step: isize,
    len: usize,
    dtype: DType,
}

impl Line {
    fn of(iter: &TensorIterator<'_>, operand: usize, element: usize) -> Self {
        let (own, start) = (&iter.operands()[operand], Walk::of(iter).address(operand, element));
        Self {
            start,
            step: own.squashed_stride() * own.dtype().size() as isize,
            len: own.squashed_len(),
            dtype: own.dtype(),
        }
    }

    fn bytes(self, heap: &mut Heap, index: usize) -> Result<&mut [u8]> {
        heap.bytes(self.start.wrapping_add_signed(index as isize * self.step), self.dtype.size())
    }

    fn read(self, heap: &mut Heap, index: usize) -> Result<Scalar> {
        decode(self.bytes(heap, index)?, self.dtype)
    }

    fn read_all(self, heap: &mut Heap) -> Result<Vec<Scalar>> {
        (0..self.len).map(|index| self.read(heap, index)).collect()
    }

    fn write(self, heap: &mut Heap, index: usize, value: Scalar) -> Result<()> {
        self.bytes(heap, index)?.copy_from_slice(&encode(value, self.dtype)?[..self.dtype.size()]);
        Ok(())
    }

    /// Copies an element of another line, bit for bit.
    fn copy(self, heap: &mut Heap, index: usize, (from, own): (Self, usize)) -> Result<()> {
        let bytes = from.bytes(heap, own)?.to_vec();
        self.bytes(heap, index)?.copy_from_slice(&bytes);
        Ok(())
    }
}

/// The indices in operand 1 for each element of a plan, once all are known to be below `len`.
fn indices(heap: &mut Heap, iter: &TensorIterator<'_>, len: usize) -> Result<Vec<Vec<usize>>> {
    let lines =
        (0..iter.numel()).map(|element| Line::of(iter, 1, element).read_all(heap)).collect::<Result<Vec<_>>>()?;
    let integers =
        lines.iter().flatten().filter_map(|index| if let &Scalar::Int(index) = index { Some(index) } else { None });
    match integers.filter(|index| !(0..len as i128).contains(index)).min() {
        Some(least) => Err(Error::index_out_of_range(least, len)),
        None => Ok(lines.iter().map(|line| line.iter().map(|index| index.cast::<u64>() as usize).collect()).collect()),
    }
}

pub(crate) fn gather(iter: &TensorIterator<'_>) -> Result<()> {
    let heap = &mut Memory::of(iter.device())?.lock();
    for (element, index) in indices(heap, iter, iter.operands()[2].squashed_len())?.into_iter().enumerate() {
        Line::of(iter, 0, element).copy(heap, 0, (Line::of(iter, 2, element), index[0]))?;
    }
    Ok(())
}

fn order(a: Scalar, b: Scalar) -> Ordering {
    if let (Scalar::Int(a), Scalar::Int(b)) = (a, b) {
        return a.cmp(&b);
    }
    let (a, b) = (a.cast::<f64>(), b.cast::<f64>());
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

pub(crate) fn sort(call: &SortCall<'_>) -> Result<()> {
    let heap = &mut Memory::of(call.iter().device())?.lock();
    for row in 0..call.iter().numel() {
        let [values, indices, x] = [0, 1, 2].map(|operand| Line::of(call.iter(), operand, row));
        let mut sorted: Vec<_> = x.read_all(heap)?.into_iter().enumerate().collect();
        sorted.sort_by(|a, b| if call.is_descending() { order(b.1, a.1) } else { order(a.1, b.1) });
        for (place, &(index, _)) in sorted[call.ranks()].iter().enumerate() {
            values.copy(heap, place, (x, index))?;
            indices.write(heap, place, index.into())?;
        }
    }
    Ok(())
}

pub(crate) fn compact(call: &CompactCall<'_>) -> Result<()> {
    let (iter, shape, heap) = (call.iter(), call.shape(), &mut Memory::of(call.iter().device())?.lock());
    let (out, mask) = (Line::of(iter, 0, 0), Line::of(iter, 1, 0).read_all(heap)?);
    for (entry, element) in (0..mask.len()).filter(|&element| mask[element].cast()).enumerate() {
        if iter.operands().len() > 3 {
            out.copy(heap, entry, (Line::of(iter, 3, 0), element))?;
            continue;
        }
        for dim in 0..shape.len() {
            let coordinate = element / shape[dim + 1..].iter().product::<usize>() % shape[dim];
            out.write(heap, entry * shape.len() + dim, coordinate.into())?;
        }
    }
    Ok(())
}

/// Runs a stage of a scatter's reduction on a value and two states, of which it reads some.
fn stage(machine: &mut Machine, inputs: [&[u64]; 3]) -> Result<Vec<u64>> {
    inputs.iter().enumerate().for_each(|(input, parts)| machine.set(input, parts));
    machine.run().map(|()| machine.output(0).collect())
}

pub(crate) fn scatter(call: &ScatterCall<'_>) -> Result<()> {
    let (iter, compute, heap) = (call.iter(), call.compute(), &mut Memory::of(call.iter().device())?.lock());
    let mut machines = [Stage::Fold(1), Stage::Combine, Stage::Finish].map(|stage| call.trace(stage).map(Machine::new));
    for (element, index) in indices(heap, iter, iter.operands()[0].squashed_len())?.into_iter().enumerate() {
        let ([to, source], mut places) =
            ([0, 2].map(|operand| Line::of(iter, operand, element)), BTreeMap::<_, Vec<_>>::new());
        index.into_iter().enumerate().for_each(|(update, place)| places.entry(place).or_default().push(update));
        for (place, updates) in places {
            let [Some(fold), Some(combine), Some(finish)] = &mut machines else {
                to.copy(heap, place, (source, updates[updates.len() - 1]))?;
                continue;
            };
            let mut state_of = |line: Line, index| stage(fold, [&split(line.read(heap, index)?, compute)?, &[], &[]]);
            let mut chain = |run: &[Vec<u64>]| {
                run[1..].iter().try_fold(run[0].clone(), |total, next| stage(combine, [&[], &total, next]))
            };
            let mut states = updates.iter().map(|&update| state_of(source, update)).collect::<Result<Vec<_>>>()?;
            while states.len() > 1 {
                states = states.chunks(ScatterCall::RUN).map(&mut chain).collect::<Result<_>>()?;
            }
            if call.includes_self() {
                states.insert(0, state_of(to, place)?);
            }
            let parts = stage(finish, [&[], &chain(&states)?, &[]])?;
            to.write(heap, place, join([parts[0], parts.get(1).copied().unwrap_or(0)], compute)?)?;
        }
    }
    Ok(())
}
