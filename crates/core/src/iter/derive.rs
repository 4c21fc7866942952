//! Makes a plan from another, for ops that run as several steps.

use smallvec::SmallVec;

use super::{IterOperand, TensorIterator, memory_order};
use crate::layout::Shape;
use crate::tensor::Raw;

impl TensorIterator<'_> {
    /// The plan with each step along the squashed dimension as an operand of its own.
    pub(crate) fn unsquashed(&self) -> TensorIterator<'_> {
        let steps = self.operands.iter().flat_map(|operand| {
            (0..operand.squashed_len()).map(|index| {
                let mut step = IterOperand { squashed: (1, 0), ..operand.clone() };
                step.advance(index as isize * operand.squashed_stride());
                step
            })
        });
        let outputs = self.operands[..self.outputs].iter().map(IterOperand::squashed_len).sum();
        self.with_operands(steps.collect(), outputs)
    }

    /// The same dimensions with other operands, of which the first `outputs` are outputs.
    pub(crate) fn with_operands(&self, operands: SmallVec<[IterOperand; 4]>, outputs: usize) -> TensorIterator<'_> {
        TensorIterator::new(self.device.clone(), self.shape.clone(), operands, outputs, self.reduced)
    }

    /// A contiguous tensor with an element for each row, as an operand.
    pub(crate) fn for_each_row_operand(&self, tensor: &Raw) -> IterOperand {
        let kept = self.shape[self.reduced..].iter().scan(1, |step, &len| Some(std::mem::replace(step, *step * len)));
        let strides = std::iter::repeat_n(0, self.reduced).chain(kept.map(|stride| stride as isize)).collect();
        IterOperand { data: tensor.data(), dtype: tensor.dtype, strides, squashed: (1, 0) }
    }

    /// A plan along dimensions as an elementwise one, with its dimensions in their order in memory.
    pub(crate) fn into_elementwise(mut self) -> Self {
        let strides: SmallVec<[&[isize]; 4]> = self.operands.iter().map(IterOperand::strides).collect();
        let mut order: Shape = memory_order(&self.shape, &strides);
        drop(strides);
        order.retain(|dim| self.shape[*dim] > 1);
        order.extend(order.is_empty().then_some(0));
        self.shape = order.iter().map(|&dim| self.shape[dim]).collect();
        for operand in &mut self.operands {
            operand.strides = order.iter().map(|&dim| operand.strides[dim]).collect();
        }
        Self { reduced: 0, ..self }
    }

    /// Makes it walk dimension 0 from its end, which must have elements.
    pub(crate) fn reverse_first_dim(&mut self) {
        for operand in &mut self.operands {
            operand.advance((self.shape[0] as isize - 1) * operand.strides[0]);
            operand.strides[0] = -operand.strides[0];
        }
    }
}
