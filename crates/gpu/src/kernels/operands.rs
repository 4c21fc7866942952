//! A call's operands in a kernel: how each is reached, and how its values get to and from the formula.

use polyop_core::DType;
use polyop_core::kernel::{Access, Slot, Source, TensorIterator};
use smallvec::SmallVec;

use crate::ir::{Builder, Space, Ty, Value};
use crate::parts::{Axes, Bits, Element, Reader, Record};

/// How a thread reaches a group of neighbouring elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pattern {
    /// At the linear index, in one aligned access.
    Dense,
    /// At the linear index, one by one.
    Unaligned,
    /// One element for all.
    Uniform,
    /// The group lies in one row, and takes one aligned access.
    Vector,
    /// The group lies in one row, which has one element for all of it.
    Broadcast,
    /// The group lies in one row, a stride apart.
    Stepped,
    /// Each element has coordinates of its own.
    Scattered,
    /// Through a tile in shared memory.
    Turned,
}

impl Pattern {
    pub fn needs_strides(self) -> bool {
        !matches!(self, Self::Dense | Self::Unaligned | Self::Uniform)
    }

    /// The pattern for groups of `group` elements. In a reduction they lie within one result.
    #[inline]
    pub fn of(iter: &TensorIterator<'_>, index: usize, group: usize) -> Self {
        let (operand, rank) = (&iter.operands()[index], Self::rank(iter));
        let is_aligned = |from: usize| {
            operand.data().addr() & (group * operand.dtype().size() - 1) == 0
                && operand.strides()[from..].iter().all(|&stride| stride & (group as isize - 1) == 0)
        };
        match iter.reduced_access(index) {
            Access::Dense if is_aligned(rank) => Self::Dense,
            Access::Dense => Self::Unaligned,
            Access::Uniform => Self::Uniform,
            _ if rank > 1 && !iter.shape()[0].is_multiple_of(group) => Self::Scattered,
            Access::Rows if is_aligned(1) => Self::Vector,
            Access::Broadcast => Self::Broadcast,
            _ => Self::Stepped,
        }
    }

    /// How many dimensions a thread walks.
    fn rank(iter: &TensorIterator<'_>) -> usize {
        if iter.reduced_dims() > 0 { iter.reduced_dims() } else { iter.shape().len() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tensor {
    pub dtype: DType,
    pub pattern: Pattern,
    pub is_position: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Origin {
    Tensor(u8),
    Scalar,
    Absent,
}

/// A [`Slot`] without its scalar's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Port {
    origin: Origin,
    dtype: DType,
    via: Option<DType>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Operands {
    pub tensors: SmallVec<[Tensor; 8]>,
    /// The formula's inputs, then its outputs.
    ports: SmallVec<[Port; 12]>,
    pub outputs: usize,
}

impl Operands {
    /// With every pattern dense, for a planner to change.
    #[inline]
    pub fn of(iter: &TensorIterator<'_>, inputs: &[Slot], outputs: &[Slot]) -> Self {
        let mut operands = Self { tensors: SmallVec::new(), ports: SmallVec::new(), outputs: outputs.len() };
        for operand in iter.operands() {
            operands.tensors.push(Tensor { dtype: operand.dtype(), pattern: Pattern::Dense, is_position: false });
        }
        for slot in inputs.iter().chain(outputs) {
            let origin = match slot.source {
                Source::Operand(index) => Origin::Tensor(index),
                Source::Position(index) => {
                    operands.tensors[usize::from(index)].is_position = true;
                    Origin::Tensor(index)
                }
                Source::Scalar(_) => Origin::Scalar,
                _ => Origin::Absent,
            };
            operands.ports.push(Port { origin, dtype: slot.dtype, via: slot.via });
        }
        operands
    }

    fn inputs(&self) -> &[Port] {
        &self.ports[..self.ports.len() - self.outputs]
    }

    #[inline]
    pub fn choose_patterns(&mut self, pattern: impl Fn(usize) -> Pattern) {
        self.tensors.iter_mut().enumerate().for_each(|(index, tensor)| tensor.pattern = pattern(index));
    }

    /// The largest element among a reduction's inputs, in bytes.
    pub fn widest_input(&self) -> usize {
        let inputs = self.tensors[self.outputs..].iter().filter(|tensor| !tensor.is_position);
        inputs.map(|tensor| tensor.dtype.size()).max().unwrap_or(16)
    }

    /// Writes a reduction's kept dimensions.
    pub fn write_kept(record: &mut Record, iter: &TensorIterator<'_>, wide: bool) {
        Axes::write(record, &iter.shape()[iter.reduced_dims()..], wide);
        for operand in iter.operands() {
            operand.strides()[iter.reduced_dims()..].iter().for_each(|&stride| record.index(stride, wide));
        }
    }

    /// Whether the formula reads tensor `index`.
    #[inline]
    pub fn reads(&self, index: usize) -> bool {
        index >= self.outputs || self.inputs().iter().any(|port| port.origin == Origin::Tensor(index as u8))
    }

    /// Writes the addresses and scalars.
    #[inline]
    pub fn write(record: &mut Record, iter: &TensorIterator<'_>, inputs: &[Slot]) {
        iter.operands().iter().for_each(|operand| record.long(operand.data().addr() as u64));
        for slot in inputs {
            if let Source::Scalar(bytes) = &slot.source {
                record.scalar(bytes, slot.dtype);
            }
        }
    }

    #[inline]
    pub fn rewrite_addresses(record: &mut [u32], addresses: &[*mut u8]) {
        Record::rewrite(record, addresses.iter().map(|address| address.addr()));
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(&self, b: &mut Builder, reader: &mut Reader) -> Bound<'_> {
        let addresses = self.tensors.iter().map(|_| reader.read(b, Ty::U64)).collect();
        let scalar =
            |port: &Port| if port.origin == Origin::Scalar { reader.scalar(b, port.dtype) } else { Vec::new() };
        Bound { operands: self, addresses, scalars: self.inputs().iter().map(scalar).collect(), strides: Vec::new() }
    }

    /// Writes the strides that the patterns need, over the first `rank` dimensions.
    #[inline]
    pub fn write_strides(&self, record: &mut Record, iter: &TensorIterator<'_>, rank: usize, wide: bool) {
        for (_, operand) in
            self.tensors.iter().zip(iter.operands()).filter(|(tensor, _)| tensor.pattern.needs_strides())
        {
            operand.strides()[..rank].iter().for_each(|&stride| record.index(stride, wide));
        }
    }
}

/// What loading a group of one tensor gave.
#[derive(Clone)]
pub(super) enum Loaded {
    Memory(Vec<Bits>),
    Positions(Vec<Value>),
}

/// The operands in a kernel's registers.
#[derive(Clone)]
pub(super) struct Bound<'a> {
    pub operands: &'a Operands,
    pub addresses: Vec<Value>,
    /// The value of each input that is a scalar.
    pub scalars: Vec<Element>,
    pub strides: Vec<Vec<Value>>,
}

/// A group of elements that starts at a linear index.
pub(super) struct Place {
    index: Value,
    /// The coordinates of each element. The assembler drops those that no operand uses.
    coordinates: Vec<Vec<Value>>,
}

impl Place {
    pub fn new(b: &mut Builder, axes: &Axes, index: Value, count: usize) -> Self {
        let split = |item: usize| {
            let index = b.add(index, item);
            axes.split(b, index)
        };
        Self { index, coordinates: (0..count).map(split).collect() }
    }
}

/// A reduction's kept dimensions, and each tensor's strides in them.
pub(super) struct Kept(Axes, Vec<Vec<Value>>);

/// What reductions need.
impl Bound<'_> {
    /// Reads what [`Operands::write_kept`] wrote.
    pub fn read_kept(&self, b: &mut Builder, reader: &mut Reader, rank: usize, ty: Ty) -> Kept {
        let axes = Axes::read(b, reader, rank, ty);
        Kept(axes, self.addresses.iter().map(|_| (0..rank).map(|_| reader.read(b, ty)).collect()).collect())
    }

    /// The operands with each address moved to a result.
    pub fn at_result(&self, b: &mut Builder, kept: &Kept, result: Value) -> Self {
        let (coordinates, mut moved) = (kept.0.split(b, result), self.clone());
        for ((address, tensor), strides) in moved.addresses.iter_mut().zip(&self.operands.tensors).zip(&kept.1) {
            let offset = b.dot(&coordinates, strides);
            *address = b.address(*address, offset, tensor.dtype.size());
        }
        moved
    }

    /// A fold's inputs, from loads of `group` elements each.
    pub fn runs(&self, b: &mut Builder, loaded: &[Vec<Option<Loaded>>], group: usize) -> Vec<Vec<Value>> {
        let elements: Vec<_> = loaded.iter().flat_map(|loaded| self.inputs(b, loaded, group)).collect();
        (0..self.scalars.len())
            .map(|input| elements.iter().flat_map(|inputs| inputs[input].clone()).collect())
            .collect()
    }

    /// Stores one element of each output, at its address.
    pub fn store_result(&self, b: &mut Builder, outputs: Vec<Element>) {
        for index in 0..self.operands.outputs {
            let bits = self.output(b, index, std::slice::from_ref(&outputs));
            b.store_bits(Space::Global, self.addresses[index], 0, &bits);
        }
    }
}

impl Bound<'_> {
    /// Reads what [`Operands::write_strides`] wrote.
    pub fn read_strides(&mut self, b: &mut Builder, reader: &mut Reader, rank: usize, ty: Ty) {
        let strides = |tensor: &Tensor| {
            (0..rank * usize::from(tensor.pattern.needs_strides())).map(|_| reader.read(b, ty)).collect()
        };
        self.strides = self.operands.tensors.iter().map(strides).collect();
    }

    /// The accesses that reach a group: an address, a byte offset and a number of elements each.
    pub fn accesses(&self, b: &mut Builder, index: usize, place: &Place) -> Vec<(Value, usize, usize)> {
        let (tensor, start, strides) = (self.operands.tensors[index], self.addresses[index], &self.strides[index]);
        let (size, count) = (tensor.dtype.size(), place.coordinates.len());
        let at = |b: &mut Builder, item: usize| {
            let offset =
                if tensor.pattern.needs_strides() { b.dot(&place.coordinates[item], strides) } else { place.index };
            b.address(start, offset, size)
        };
        let first = at(b, 0);
        match tensor.pattern {
            Pattern::Dense | Pattern::Vector if !tensor.is_position => vec![(first, 0, count)],
            Pattern::Dense | Pattern::Vector | Pattern::Unaligned => {
                (0..count).map(|item| (first, item * size, 1)).collect()
            }
            Pattern::Uniform => vec![(start, 0, 1)],
            Pattern::Broadcast => vec![(first, 0, 1)],
            Pattern::Stepped => (0..count).map(|item| (b.address(first, strides[0], item * size), 0, 1)).collect(),
            Pattern::Scattered | Pattern::Turned => (0..count).map(|item| (at(b, item), 0, 1)).collect(),
        }
    }

    /// Loads tensor `index` from these accesses.
    pub fn load_from(&self, b: &mut Builder, index: usize, accesses: &[(Value, usize, usize)]) -> Loaded {
        let tensor = self.operands.tensors[index];
        let space = if index < self.operands.outputs { Space::Global } else { Space::ReadOnly };
        if tensor.is_position {
            return Loaded::Positions(accesses.iter().map(|&(address, offset, _)| b.add(address, offset)).collect());
        }
        Loaded::Memory(
            accesses
                .iter()
                .map(|&(address, offset, count)| b.load_bits(space, address, offset, tensor.dtype, count))
                .collect(),
        )
    }

    /// Starts the loads of a group, for each tensor that is read.
    pub fn load(&self, b: &mut Builder, place: &Place) -> Vec<Option<Loaded>> {
        let load = |index: usize| {
            self.operands.reads(index).then(|| {
                let accesses = self.accesses(b, index, place);
                self.load_from(b, index, &accesses)
            })
        };
        (0..self.addresses.len()).map(load).collect()
    }

    /// The formula's inputs, for each of a group's `count` elements.
    pub fn inputs(&self, b: &mut Builder, loaded: &[Option<Loaded>], count: usize) -> Vec<Vec<Element>> {
        let mut inputs = vec![self.scalars.clone(); count];
        for (input, port) in self.operands.inputs().iter().enumerate() {
            let Origin::Tensor(index) = port.origin else { continue };
            let elements: Vec<Element> = match &loaded[usize::from(index)] {
                Some(Loaded::Memory(accesses)) => accesses.iter().flat_map(|bits| b.unpack(bits)).collect(),
                Some(Loaded::Positions(positions)) => positions.iter().map(|&position| vec![position]).collect(),
                None => continue,
            };
            let converted: Vec<_> = elements.iter().map(|element| convert(b, element, port.via, port.dtype)).collect();
            inputs.iter_mut().zip(converted.into_iter().cycle()).for_each(|(inputs, element)| inputs[input] = element);
        }
        inputs
    }

    /// Output `index` of each of some results, as its tensor holds it.
    pub fn output(&self, b: &mut Builder, index: usize, results: &[Vec<Element>]) -> Bits {
        let (port, dtype) =
            (self.operands.ports[self.operands.inputs().len() + index], self.operands.tensors[index].dtype);
        let stored = |outputs: &Vec<Element>| {
            let typed: Vec<_> = outputs[index].iter().map(|part| part.read_as(Ty::of(port.dtype))).collect();
            convert(b, &typed, port.via, dtype)
        };
        let elements: Vec<_> = results.iter().map(stored).collect();
        b.pack(&elements, dtype)
    }

    /// Stores the formula's outputs for each element of a group.
    pub fn store(&self, b: &mut Builder, place: &Place, results: &[Vec<Element>]) {
        for index in 0..self.operands.outputs {
            let accesses = self.accesses(b, index, place);
            for (&(address, offset, _), results) in accesses.iter().zip(results.chunks(accesses[0].2)) {
                let bits = self.output(b, index, results);
                b.store_bits(Space::Global, address, offset, &bits);
            }
        }
    }
}

fn convert(b: &mut Builder, element: &[Value], via: Option<DType>, to: DType) -> Element {
    let wrapped = via.map_or_else(|| element.to_vec(), |via| b.cast(element, via));
    b.cast(&wrapped, to)
}
