//! Renders a traced formula.

use std::cell::RefCell;
use std::ops::Range;

use polyop_core::DType;
use polyop_core::trace::{Block, Primitive, Program, Step, Type, Value as Traced};

use super::floors::Floors;
use super::{BadIndex, Faults};
use crate::ir::{Builder, Op, Space, Ty, Value, Variable};

/// The parts of each input, or of each output, of one element.
pub(super) type Ports = Vec<Vec<Value>>;

/// What a formula is rendered with.
#[derive(Clone, Copy)]
pub(super) struct Rendering<'a> {
    pub program: &'a Program,
    pub floors: &'a Floors,
    pub faults: Option<Faults>,
    /// A mask that is set when a value fails the test that `floors` has for it.
    pub is_suspect: Option<Variable>,
}

impl Rendering<'_> {
    /// Renders the program for several elements in step. What they share, such as work on scalars, is done once, and a
    /// branch is tested once for all of them. Integers come out unsigned.
    pub fn render(self, b: &mut Builder, elements: &[Ports]) -> Vec<Ports> {
        let (program, all) = (self.program, 0..elements.len());
        let mut renderer = Renderer {
            with: self,
            inputs: &elements[0],
            values: vec![vec![None; program.types.len()]; elements.len()],
        };
        for (input, parts) in program.inputs.iter().enumerate() {
            for (index, &part) in parts.iter().enumerate() {
                // A scalar is one value for every item of a run.
                let own = |ports: &Ports| ports[input][index % ports[input].len()];
                renderer.set(b, all.clone(), part, elements.iter().map(own).collect());
            }
        }
        renderer.steps(b, all.clone(), &program.steps);
        all.map(|element| program.outputs.iter().map(|values| renderer.all(element, values)).collect()).collect()
    }
}

struct Renderer<'a> {
    with: Rendering<'a>,
    /// Those of any element, for the lookups among them.
    inputs: &'a Ports,
    /// For each element, what each traced value is so far.
    values: Vec<Vec<Option<Value>>>,
}

impl Renderer<'_> {
    fn ty(&self, value: Traced) -> Ty {
        match (self.with.program.types[value.index()], self.with.program.bits) {
            (Type::Mask, _) => Ty::Mask,
            (Type::Int, 32) => Ty::U32,
            (Type::Int, _) => Ty::U64,
            (Type::Float, 32) => Ty::F32,
            (Type::Float, _) => Ty::F64,
            _ => unreachable!("this backend is released together with the tracer"),
        }
    }

    /// Defines a traced value for each of some elements, and tests it if that is asked for.
    fn set(&mut self, b: &mut Builder, elements: Range<usize>, traced: Traced, mut values: Vec<Value>) {
        for (element, value) in elements.zip(&values) {
            self.values[element][traced.index()] = Some(value.read_as(self.ty(traced)));
        }
        if let (Some(is_suspect), Some(least)) = (self.with.is_suspect, self.with.floors.test(traced)) {
            values.dedup();
            for value in values {
                let is_tiny = b.is_tiny(value, least);
                b.update(is_suspect, |b, earlier| b.or(earlier, is_tiny));
            }
        }
    }

    fn get(&self, element: usize, value: Traced) -> Value {
        self.values[element][value.index()].expect("a value is defined before it is used")
    }

    fn all(&self, element: usize, values: &[Traced]) -> Vec<Value> {
        values.iter().map(|&value| self.get(element, value)).collect()
    }

    /// Whether the elements have these values in common.
    fn is_shared(&self, mut elements: Range<usize>, values: &[Traced]) -> bool {
        let first = self.all(elements.start, values);
        elements.all(|element| self.all(element, values) == first)
    }

    /// Defines `result` for each element, from its arguments.
    fn define(
        &mut self,
        b: &mut Builder,
        elements: Range<usize>,
        (result, arguments): (Traced, &[Traced]),
        emit: impl Fn(&mut Builder, &[Value]) -> Value,
    ) {
        let shared = self.is_shared(elements.clone(), arguments).then(|| emit(b, &self.all(elements.start, arguments)));
        let own = |element| shared.unwrap_or_else(|| emit(b, &self.all(element, arguments)));
        let values = elements.clone().map(own).collect();
        self.set(b, elements, result, values);
    }

    /// Defines `results` for one element as what its variables hold now.
    fn read(&mut self, b: &mut Builder, element: usize, results: &[Traced], variables: &[Variable]) {
        for (&result, value) in results.iter().zip(b.get_all(variables)) {
            self.set(b, element..element + 1, result, vec![value]);
        }
    }

    /// Runs a block for the elements from `first` on, and sets each one's variables to what it yields.
    fn run_into(&mut self, b: &mut Builder, first: usize, variables: &[Vec<Variable>], block: &Block) {
        self.steps(b, first..first + variables.len(), &block.steps);
        (first..).zip(variables).for_each(|(element, own)| b.set_all(own, &self.all(element, &block.yields)));
    }

    fn when(&mut self, b: &mut Builder, first: usize, variables: &[Vec<Variable>], mask: Traced, then: &Block) {
        let elements = first..first + variables.len();
        if self.is_shared(elements.clone(), &[mask]) {
            return b.when(self.get(first, mask), |b| self.run_into(b, first, variables, then));
        }
        let masks: Vec<_> = elements.clone().map(|element| self.get(element, mask)).collect();
        let any = masks[1..].iter().fold(masks[0], |any, &mask| b.or(any, mask));
        b.when(any, |b| {
            elements.zip(variables.chunks(1)).for_each(|(element, own)| self.when(b, element, own, mask, then))
        });
    }

    fn repeat(
        &mut self,
        b: &mut Builder,
        element: usize,
        [state, start]: [&[Traced]; 2],
        [unfinished, step]: [&Block; 2],
    ) {
        let (variables, this) = ([b.variables(&self.all(element, start))], RefCell::new(&mut *self));
        let condition = |b: &mut Builder| {
            let mut this = this.borrow_mut();
            this.read(b, element, state, &variables[0]);
            this.steps(b, element..element + 1, &unfinished.steps);
            let goes_on = this.get(element, unfinished.yields[0]);
            // With a flushed value the loop might never end, and its result will not be used.
            let Some(is_suspect) = this.with.is_suspect.map(|variable| b.get(variable)) else { return (goes_on, ()) };
            let is_trusted = b.not(is_suspect);
            (b.and(goes_on, is_trusted), ())
        };
        b.repeat(condition, |b, ()| this.borrow_mut().run_into(b, element, &variables, step));
        self.read(b, element, state, &variables[0]);
    }

    fn look_up(&mut self, b: &mut Builder, element: usize, results: &[Traced], input: usize, index: Traced) {
        let (index, [len, start]) = (self.get(element, index), [0, 1].map(|part| self.inputs[input][part]));
        let (is_inside, bytes) = (b.lt(index, len), index.ty.bits() / 8);
        let address = b.address(start, index, results.len() * bytes);
        for (part, &result) in results.iter().enumerate() {
            let bits = b.guarded(is_inside, |b| b.load(Space::ReadOnly, index.ty, address, part * bytes, bytes)[0]);
            let bits = b.select(is_inside, bits, 0_usize);
            self.set(b, element..element + 1, result, vec![bits]);
        }
        let (is_outside, signed) = (b.not(is_inside), index.read_as(if bytes == 4 { Ty::S32 } else { Ty::S64 }));
        let bad = BadIndex { index: b.convert(Ty::S64, signed), len: b.convert(Ty::U64, len) };
        self.with.faults.into_iter().for_each(|faults| faults.fail_at(b, is_outside, bad));
    }

    fn steps(&mut self, b: &mut Builder, elements: Range<usize>, steps: &[Step]) {
        for step in steps {
            let elements = elements.clone();
            match step {
                Step::Constant { result, bits, .. } => {
                    let ty = self.ty(*result);
                    self.define(b, elements, (*result, &[]), |b, _| b.constant(ty, *bits));
                }
                Step::Apply { result, primitive, arguments, .. } => {
                    let is_normal = self.with.floors.is_normal(*primitive, arguments);
                    self.define(b, elements, (*result, arguments), |b, arguments| {
                        b.assuming_normal(is_normal, |b| apply(b, *primitive, arguments))
                    });
                }
                Step::When { results, mask, then, otherwise, .. } => {
                    let variables: Vec<_> =
                        elements.clone().map(|element| b.variables(&self.all(element, otherwise))).collect();
                    self.when(b, elements.start, &variables, *mask, then);
                    elements.zip(&variables).for_each(|(element, own)| self.read(b, element, results, own));
                }
                Step::Repeat { state, start, unfinished, step, .. } => {
                    elements.for_each(|element| self.repeat(b, element, [state, start], [unfinished, step]));
                }
                Step::FailIf { mask, fault, .. } => {
                    let Some(faults) = self.with.faults else { continue };
                    elements.for_each(|element| faults.fail_if(b, self.get(element, *mask), *fault));
                }
                Step::Lookup { results, input, index, .. } => {
                    elements.for_each(|element| self.look_up(b, element, results, *input, *index));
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
