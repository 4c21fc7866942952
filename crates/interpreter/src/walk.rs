//! Finds the elements of a plan in memory, and moves them to and from a machine.

use polyop::kernel::{IterOperand, Slot, Source, TensorIterator};
use polyop::{DType, Error, ErrorKind, Result, Scalar};

use crate::element::{decode, encode, from_parts, to_parts};
use crate::machine::Machine;
use crate::memory::Heap;

/// A plan as plain numbers.
pub(crate) struct Walk {
    /// Fastest first.
    pub shape: Vec<usize>,
    pub operands: Vec<Operand>,
}

pub(crate) struct Operand {
    pub start: usize,
    pub dtype: DType,
    pub strides: Vec<isize>,
}

impl Walk {
    pub fn of(iter: &TensorIterator<'_>) -> Self {
        let operand = |operand: &IterOperand| Operand {
            start: operand.data().addr(),
            dtype: operand.dtype(),
            strides: operand.strides().to_vec(),
        };
        Self { shape: iter.shape().to_vec(), operands: iter.operands().iter().map(operand).collect() }
    }

    pub fn numel(&self) -> usize {
        self.shape.iter().product()
    }

    /// The address of an operand's element, where elements are counted with dimension 0 fastest.
    pub fn address(&self, operand: usize, mut element: usize) -> usize {
        let Operand { start, dtype, strides } = &self.operands[operand];
        let mut offset = 0;
        // A reduction of no elements has a length of 0, but still a result.
        for (len, stride) in self.shape.iter().map(|&len| len.max(1)).zip(strides) {
            offset += (element % len) as isize * stride;
            element /= len;
        }
        start.wrapping_add_signed(offset * dtype.size() as isize)
    }

    pub fn read(&self, heap: &mut Heap, operand: usize, element: usize) -> Result<Scalar> {
        let dtype = self.operands[operand].dtype;
        decode(heap.bytes(self.address(operand, element), dtype.size())?, dtype)
    }

    pub fn write(&self, heap: &mut Heap, operand: usize, element: usize, value: Scalar) -> Result<()> {
        let dtype = self.operands[operand].dtype;
        heap.bytes(self.address(operand, element), dtype.size())?
            .copy_from_slice(&encode(value, dtype)?[..dtype.size()]);
        Ok(())
    }

    /// Gives a machine the inputs that differ from element to element, for each element of a run.
    pub fn load(
        &self,
        heap: &mut Heap,
        inputs: &[Slot],
        run: impl IntoIterator<Item = usize>,
        machine: &mut Machine,
    ) -> Result<()> {
        run.into_iter()
            .enumerate()
            .try_for_each(|(item, element)| self.load_item(heap, inputs, [item, element], machine))
    }

    fn load_item(
        &self,
        heap: &mut Heap,
        inputs: &[Slot],
        [item, element]: [usize; 2],
        machine: &mut Machine,
    ) -> Result<()> {
        for (input, slot) in inputs.iter().enumerate() {
            let value = match slot.source {
                Source::Operand(operand) => self.read(heap, operand.into(), element)?,
                Source::Position(operand) => self.address(operand.into(), element).into(),
                Source::Scalar(_) | Source::Lookup(_) | Source::Absent => continue,
                other => {
                    return Err(Error::new(ErrorKind::Unsupported, format!("the interpreter cannot read {other:?}")));
                }
            };
            let parts = &to_parts(value, slot)?[..slot.dtype.size() / slot.dtype.real().size()];
            machine.set_from(input, item * parts.len(), parts);
        }
        Ok(())
    }

    /// Stores a machine's outputs, which are the first operands.
    pub fn store(&self, heap: &mut Heap, outputs: &[Slot], element: usize, machine: &Machine) -> Result<()> {
        for (output, slot) in outputs.iter().enumerate() {
            let mut parts = machine.output(output);
            let parts = [parts.next().unwrap_or(0), parts.next().unwrap_or(0)];
            self.write(heap, output, element, from_parts(parts, slot)?)?;
        }
        Ok(())
    }
}
