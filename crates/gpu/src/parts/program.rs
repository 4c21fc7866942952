//! Renders a traced formula.

use std::cell::RefCell;
use std::ops::Range;

use polyop_core::DType;
use polyop_core::trace::{Block, Primitive, Program, Step, Type, Value as Traced};

use super::Faults;
use crate::ir::{Builder, Op, Ty, Value};

/// Renders a program for several elements in step. What they share, such as work on scalars, is done once, and a
/// branch is tested once for all of them.
struct Renderer<'a> {
    program: &'a Program,
    faults: Faults,
    /// For each element, the register of each value that has been defined.
    values: Vec<Vec<Option<Value>>>,
}

impl Builder {
    /// Runs `program` on the parts of each input, and gives those of each output. Integers come out unsigned.
    pub(crate) fn run(&mut self, program: &Program, inputs: &[Vec<Value>], faults: Faults) -> Vec<Vec<Value>> {
        self.run_together(program, &[inputs.to_vec()], faults).remove(0)
    }

    /// [`run`](Self::run) for each of some elements.
    pub(crate) fn run_together(
        &mut self,
        program: &Program,
        elements: &[Vec<Vec<Value>>],
        faults: Faults,
    ) -> Vec<Vec<Vec<Value>>> {
        let mut renderer = Renderer { program, faults, values: vec![vec![None; program.types.len()]; elements.len()] };
        for (element, inputs) in elements.iter().enumerate() {
            // A scalar is one value for every item of a run.
            let pairs = program
                .inputs
                .iter()
                .zip(inputs)
                .flat_map(|(values, registers)| values.iter().zip(registers.iter().cycle()));
            pairs.for_each(|(&value, &register)| renderer.set(element, value, register));
        }
        renderer.steps(self, 0..elements.len(), &program.steps);
        (0..elements.len())
            .map(|element| program.outputs.iter().map(|values| renderer.all(element, values)).collect())
            .collect()
    }
}

impl Renderer<'_> {
    fn ty(&self, value: Traced) -> Ty {
        match (self.program.types[value.index()], self.program.bits) {
            (Type::Mask, _) => Ty::Mask,
            (Type::Int, 32) => Ty::U32,
            (Type::Int, _) => Ty::U64,
            (Type::Float, 32) => Ty::F32,
            (Type::Float, _) => Ty::F64,
            _ => unreachable!("this backend is released together with the tracer"),
        }
    }

    fn set(&mut self, element: usize, value: Traced, register: Value) {
        self.values[element][value.index()] = Some(register.read_as(self.ty(value)));
    }

    fn get(&self, element: usize, value: Traced) -> Value {
        self.values[element][value.index()].expect("a value is defined before it is used")
    }

    fn all(&self, element: usize, values: &[Traced]) -> Vec<Value> {
        values.iter().map(|&value| self.get(element, value)).collect()
    }

    /// Whether the elements have these values in the same registers.
    fn is_shared(&self, mut elements: Range<usize>, values: &[Traced]) -> bool {
        let first = self.all(elements.start, values);
        elements.all(|element| self.all(element, values) == first)
    }

    /// Defines `result` for each element, from its arguments.
    fn define(
        &mut self,
        elements: Range<usize>,
        result: Traced,
        arguments: &[Traced],
        mut emit: impl FnMut(&[Value]) -> Value,
    ) {
        let shared = self.is_shared(elements.clone(), arguments).then(|| emit(&self.all(elements.start, arguments)));
        for element in elements {
            let register = shared.unwrap_or_else(|| emit(&self.all(element, arguments)));
            self.set(element, result, register);
        }
    }

    /// Defines `variables` as copies of `values`.
    fn declare(&mut self, b: &mut Builder, elements: Range<usize>, variables: &[Traced], values: &[Traced]) {
        for element in elements {
            for (&variable, &value) in variables.iter().zip(values) {
                self.set(element, variable, b.variable(self.get(element, value)));
            }
        }
    }

    /// Runs a block and assigns what it yields, all of which is read first.
    fn assign(&mut self, b: &mut Builder, elements: Range<usize>, variables: &[Traced], block: &Block) {
        self.steps(b, elements.clone(), &block.steps);
        for element in elements {
            let copies: Vec<_> = block.yields.iter().map(|&value| b.variable(self.get(element, value))).collect();
            variables.iter().zip(copies).for_each(|(&variable, copy)| b.assign(self.get(element, variable), copy));
        }
    }

    fn when(&mut self, b: &mut Builder, elements: Range<usize>, mask: Traced, results: &[Traced], then: &Block) {
        if self.is_shared(elements.clone(), &[mask]) {
            return b.when(self.get(elements.start, mask), |b| self.assign(b, elements, results, then));
        }
        let masks: Vec<_> = elements.clone().map(|element| self.get(element, mask)).collect();
        let any = masks[1..].iter().fold(masks[0], |any, &mask| b.or(any, mask));
        b.when(any, |b| elements.for_each(|element| self.when(b, element..element + 1, mask, results, then)));
    }

    fn repeat(&mut self, b: &mut Builder, element: usize, state: &[Traced], unfinished: &Block, step: &Block) {
        let this = RefCell::new(self);
        let condition = |b: &mut Builder| {
            this.borrow_mut().steps(b, element..element + 1, &unfinished.steps);
            this.borrow().get(element, unfinished.yields[0])
        };
        b.repeat(condition, |b| this.borrow_mut().assign(b, element..element + 1, state, step));
    }

    fn steps(&mut self, b: &mut Builder, elements: Range<usize>, steps: &[Step]) {
        for step in steps {
            let elements = elements.clone();
            match step {
                Step::Constant { result, bits, .. } => {
                    let ty = self.ty(*result);
                    self.define(elements, *result, &[], |_| b.constant(ty, *bits));
                }
                Step::Apply { result, primitive, arguments, .. } => {
                    self.define(elements, *result, arguments, |arguments| apply(b, *primitive, arguments));
                }
                Step::When { results, mask, then, otherwise, .. } => {
                    self.declare(b, elements.clone(), results, otherwise);
                    self.when(b, elements, *mask, results, then);
                }
                Step::Repeat { state, start, unfinished, step, .. } => {
                    self.declare(b, elements.clone(), state, start);
                    elements.for_each(|element| self.repeat(b, element, state, unfinished, step));
                }
                Step::FailIf { mask, fault, .. } => {
                    elements.for_each(|element| self.faults.fail_if(b, self.get(element, *mask), *fault))
                }
                _ => unreachable!("this backend is released together with the tracer"),
            }
        }
    }
}

fn apply(b: &mut Builder, primitive: Primitive, arguments: &[Value]) -> Value {
    use Primitive::*;
    let [x, y, z] = [0, 1, 2].map(|index| arguments[index.min(arguments.len() - 1)]);
    let (int, float) = if x.ty.bits() == 32 { (DType::I32, Ty::F32) } else { (DType::I64, Ty::F64) };
    let signed = || x.read_as(Ty::of(int));
    let mut unary = |op| b.apply(op, x.ty, &[x.into()]);
    match primitive {
        FloatAdd | IntAdd => b.add(x, y),
        FloatSub | IntSub => b.sub(x, y),
        FloatMul | IntMul => b.mul(x, y),
        FloatDiv | UnsignedDiv => b.div(x, y),
        FloatMulAdd => b.mul_add(x, y, z),
        FloatSqrt => unary(Op::Sqrt),
        FloatNeg => unary(Op::Neg),
        FloatAbs => unary(Op::Abs),
        FloatFloor => unary(Op::Floor),
        FloatCeil => unary(Op::Ceil),
        FloatTrunc => unary(Op::Trunc),
        FloatRound => unary(Op::Round),
        FloatEq | IntEq => b.eq(x, y),
        FloatLt | UnsignedLt => b.lt(x, y),
        FloatLe => b.le(x, y),
        FloatSelect | IntSelect => b.select(x, y, z),
        FloatToBits | FloatFromBits => x,
        FloatToInt => b.saturate(x, int),
        FloatFromInt => b.convert(float, signed()),
        UnsignedMulHigh => b.mul_high(x, y),
        IntAnd | MaskAnd => b.and(x, y),
        IntOr | MaskOr => b.or(x, y),
        IntXor | MaskXor => b.xor(x, y),
        MaskNot => b.not(x),
        IntShl | UnsignedShr | SignedShr => {
            let amount = b.convert(Ty::U32, y);
            if primitive == IntShl {
                b.shl(x, amount)
            } else {
                b.shr(if primitive == SignedShr { signed() } else { x }, amount)
            }
        }
        IntCountOnes => {
            let count = b.apply(Op::CountOnes, Ty::U32, &[x.into()]);
            b.convert(x.ty, count)
        }
        SignedLt => b.lt(signed(), y),
        FloatMin | UnsignedMin => b.min(x, y),
        FloatMax | UnsignedMax => b.max(x, y),
        SignedMin => b.min(signed(), y),
        SignedMax => b.max(signed(), y),
        _ => unreachable!("this backend is released together with the tracer"),
    }
}
