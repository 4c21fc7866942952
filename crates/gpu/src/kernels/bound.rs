//! A call's operands in a kernel: reaching their elements, and taking those to and from the formula.

use polyop_core::DType;

use super::operands::{Operands, Origin, Pattern, Port};
use crate::ir::{Builder, Space, Ty, Value};
use crate::parts::{Axes, Bits, Element, Reader};

/// What loading a group of one tensor gave.
#[derive(Clone)]
pub(crate) enum Loaded {
    Memory(Vec<Bits>),
    Positions(Vec<Value>),
}

/// The operands' parameters, as values.
#[derive(Clone)]
pub(crate) struct Bound<'a> {
    pub operands: &'a Operands,
    pub addresses: Vec<Value>,
    /// The value of each input that is a scalar. A lookup has its length, as the formula's integer, and its address.
    pub scalars: Vec<Element>,
    pub strides: Vec<Vec<Value>>,
    kept_strides: Vec<Vec<Value>>,
    /// How each tensor is reached.
    spaces: Vec<Space>,
}

impl Operands {
    pub fn read(&self, b: &mut Builder, reader: Reader) -> Bound<'_> {
        let scalar = |port: &Port| {
            if let Origin::Lookup(param) = port.origin {
                let [len, address] = reader.array(b, param);
                return vec![b.convert(if port.dtype.lane_bits() == 32 { Ty::U32 } else { Ty::U64 }, len), address];
            }
            let Origin::Scalar(param) = port.origin else { return Vec::new() };
            let words = reader.list(b, param);
            b.unpack(&Bits { words, dtype: port.dtype, count: 1 }).remove(0)
        };
        Bound {
            operands: self,
            scalars: self.inputs().iter().map(scalar).collect(),
            addresses: reader.list(b, self.addresses),
            strides: self.tensors.iter().map(|tensor| reader.list(b, tensor.strides)).collect(),
            kept_strides: self.tensors.iter().map(|tensor| reader.list(b, tensor.kept_strides)).collect(),
            spaces: (0..self.tensors.len())
                .map(|index| if index < self.outputs { Space::Global } else { Space::ReadOnly })
                .collect(),
        }
    }
}

/// A group of elements that starts at a linear index.
pub(crate) struct Place {
    index: Value,
    /// The coordinates of each element. The driver drops those that no operand uses.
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

/// What reductions need.
impl Bound<'_> {
    /// The operands with each address moved to a result.
    pub fn at_result(&self, b: &mut Builder, kept: &Axes, result: Value) -> Self {
        let (coordinates, mut moved) = (kept.split(b, result), self.clone());
        for ((address, tensor), strides) in
            moved.addresses.iter_mut().zip(&self.operands.tensors).zip(&self.kept_strides)
        {
            let offset = b.dot(&coordinates, strides);
            *address = b.address(*address, offset, tensor.dtype.size());
        }
        moved
    }

    /// The operands with each address moved to an element.
    pub fn at(&self, b: &mut Builder, place: &Place) -> Self {
        let addresses = (0..self.addresses.len()).map(|index| self.accesses(b, index, place)[0].0).collect();
        Self { addresses, ..self.clone() }
    }

    /// With [`Space::Spent`] for the outputs, and for the inputs that have a bit in `folded`.
    pub fn spending(mut self, folded: u32) -> Self {
        self.spaces[..self.operands.outputs].fill(Space::Spent);
        self.operands.tensors_of(folded).for_each(|index| self.spaces[index] = Space::Spent);
        self
    }

    /// Starts the loads of `count` groups that lie `step` elements apart in dimension 0, from a place on.
    pub fn load_spaced(&self, b: &mut Builder, place: &Place, step: Value, count: usize) -> Vec<Vec<Option<Loaded>>> {
        let mut loaded = vec![vec![None; self.addresses.len()]; count];
        for (index, tensor) in self.operands.tensors.iter().enumerate().filter(|(index, _)| self.operands.reads(*index))
        {
            let (mut accesses, size) = (self.accesses(b, index, place), tensor.dtype.size());
            let gap = if tensor.pattern.needs_strides() { b.mul(step, self.strides[index][0]) } else { step };
            let firsts = accesses.clone();
            for (group, loaded) in loaded.iter_mut().enumerate() {
                for (access, first) in accesses.iter_mut().zip(&firsts).filter(|_| tensor.pattern != Pattern::Uniform) {
                    access.0 = b.address(first.0, gap, group * size);
                }
                loaded[index] = Some(self.load_from(b, index, &accesses));
            }
        }
        loaded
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
            Pattern::Dense | Pattern::Vector if !tensor.is_position => {
                (0..count).step_by(16 / size).map(|item| (first, item * size, count.min(16 / size))).collect()
            }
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
        let (tensor, space) = (self.operands.tensors[index], self.spaces[index]);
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

    /// The same, but what is `held` stands for the inputs that have a bit in `folded`.
    pub fn reload(&self, b: &mut Builder, place: &Place, held: &[Option<Loaded>], folded: u32) -> Vec<Option<Loaded>> {
        let mut loaded = self.load(b, place);
        self.operands.tensors_of(folded).for_each(|index| loaded[index].clone_from(&held[index]));
        loaded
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
                b.store_bits(self.spaces[index], address, offset, &bits);
            }
        }
    }
}

fn convert(b: &mut Builder, element: &[Value], via: Option<DType>, to: DType) -> Element {
    let wrapped = via.map_or_else(|| element.to_vec(), |via| b.cast(element, via));
    b.cast(&wrapped, to)
}
