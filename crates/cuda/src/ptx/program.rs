//! Renders a traced formula.

use polyop_core::DType;
use polyop_core::lanes::Fault;
use polyop_core::trace::{Block, Primitive, Program, Step, Type, Value};

use super::{Builder, Reg, Space, Ty};

/// A kernel reports a fault as its position here, in the low byte beside its tag.
pub(crate) const FAULTS: [Fault; 3] = [Fault::DivisionByZero, Fault::IndexOutOfRange, Fault::InvalidValue];

/// Where a kernel reports a fault, and the tag that names its op.
#[derive(Clone, Copy)]
pub(crate) struct Faults {
    pub address: Reg,
    pub tag: Reg,
}

struct Renderer<'a> {
    program: &'a Program,
    faults: Faults,
    /// The register of each value that has been defined.
    values: Vec<Option<Reg>>,
}

impl Builder {
    pub fn fail_if(&mut self, mask: Reg, fault: Fault, faults: Faults) {
        let code = self.or(faults.tag, FAULTS.iter().position(|&known| known == fault).unwrap_or(FAULTS.len() - 1));
        self.guarded(mask, |b| b.store(Space::Global, faults.address, 0, 4, &[code]));
    }

    /// Runs `program` on the parts of each input, and gives those of each output. Integers come out unsigned.
    pub fn run(&mut self, program: &Program, inputs: &[Vec<Reg>], faults: Faults) -> Vec<Vec<Reg>> {
        let mut renderer = Renderer { program, faults, values: vec![None; program.types.len()] };
        for (values, registers) in program.inputs.iter().zip(inputs) {
            // A scalar is one value for every item of a run.
            for (&value, &register) in values.iter().zip(registers.iter().cycle()) {
                renderer.set(value, register);
            }
        }
        renderer.steps(self, &program.steps);
        program.outputs.iter().map(|values| renderer.all(values)).collect()
    }
}

impl Renderer<'_> {
    fn ty(&self, value: Value) -> Ty {
        match (self.program.types[value.index()], self.program.bits) {
            (Type::Mask, _) => Ty::Pred,
            (Type::Int, 32) => Ty::U32,
            (Type::Int, _) => Ty::U64,
            (Type::Float, 32) => Ty::F32,
            (Type::Float, _) => Ty::F64,
        }
    }

    fn set(&mut self, value: Value, register: Reg) {
        self.values[value.index()] = Some(register.read_as(self.ty(value)));
    }

    fn get(&self, value: Value) -> Reg {
        self.values[value.index()].expect("a value is defined before it is used")
    }

    fn all(&self, values: &[Value]) -> Vec<Reg> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    /// Defines `variables` as copies of `values`.
    fn declare(&mut self, b: &mut Builder, variables: &[Value], values: &[Value]) {
        for (&variable, &value) in variables.iter().zip(values) {
            self.set(variable, b.variable(self.get(value)));
        }
    }

    /// Runs a block and assigns what it yields, all of which is read first.
    fn assign(&mut self, b: &mut Builder, variables: &[Value], block: &Block) {
        self.steps(b, &block.steps);
        let copies: Vec<_> = block.yields.iter().map(|&value| b.variable(self.get(value))).collect();
        variables.iter().zip(copies).for_each(|(&variable, copy)| b.assign(self.get(variable), copy));
    }

    fn steps(&mut self, b: &mut Builder, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Constant { result, bits } => self.set(*result, b.constant(self.ty(*result), *bits)),
                Step::Apply { result, primitive, arguments } => {
                    self.set(*result, apply(b, *primitive, &self.all(arguments)))
                }
                Step::When { results, mask, then, otherwise } => {
                    self.declare(b, results, otherwise);
                    b.when(self.get(*mask), |b| self.assign(b, results, then));
                }
                Step::Repeat { state, start, unfinished, step } => {
                    self.declare(b, state, start);
                    let this = std::cell::RefCell::new(&mut *self);
                    let condition = |b: &mut Builder| {
                        this.borrow_mut().steps(b, &unfinished.steps);
                        this.borrow().get(unfinished.yields[0])
                    };
                    b.repeat(condition, |b| this.borrow_mut().assign(b, state, step));
                }
                Step::FailIf { mask, fault } => b.fail_if(self.get(*mask), *fault, self.faults),
                _ => unreachable!("this backend is released together with the tracer"),
            }
        }
    }
}

fn apply(b: &mut Builder, primitive: Primitive, arguments: &[Reg]) -> Reg {
    use Primitive::*;
    let [x, y, z] = [0, 1, 2].map(|index| arguments[index.min(arguments.len() - 1)]);
    let (int, float) = if x.ty.bits() == 32 { (DType::I32, Ty::F32) } else { (DType::I64, Ty::F64) };
    let signed = || x.read_as(Ty::of(int));
    match primitive {
        FloatAdd | IntAdd => b.add(x, y),
        FloatSub | IntSub => b.sub(x, y),
        FloatMul | IntMul => b.mul(x, y),
        FloatDiv | UnsignedDiv => b.div(x, y),
        FloatMulAdd => b.mul_add(x, y, z),
        FloatSqrt => b.sqrt(x),
        FloatNeg => b.neg(x),
        FloatAbs => b.abs(x),
        FloatFloor => b.convert(".rmi", x.ty, x),
        FloatCeil => b.convert(".rpi", x.ty, x),
        FloatTrunc => b.convert(".rzi", x.ty, x),
        FloatRound => b.convert(".rni", x.ty, x),
        FloatMin | FloatMax => b.extremum(primitive == FloatMax, x, y),
        FloatEq | IntEq => b.eq(x, y),
        FloatLt | UnsignedLt => b.lt(x, y),
        FloatLe => b.le(x, y),
        FloatSelect | IntSelect => b.select(x, y, z),
        FloatToBits | FloatFromBits => x,
        FloatToInt => b.saturate(x, int),
        FloatFromInt => b.convert(".rn", float, signed()),
        UnsignedMulHigh => b.mul_high(x, y),
        IntAnd | MaskAnd => b.and(x, y),
        IntOr | MaskOr => b.or(x, y),
        IntXor | MaskXor => b.xor(x, y),
        MaskNot => b.not(x),
        IntShl | UnsignedShr | SignedShr => {
            let amount = b.convert("", Ty::U32, y);
            if primitive == IntShl {
                b.shl(x, amount)
            } else {
                b.shr(if primitive == SignedShr { signed() } else { x }, amount)
            }
        }
        IntCountOnes => {
            let count = b.count_ones(x);
            b.convert("", x.ty, count)
        }
        SignedLt => b.lt(signed(), y),
        UnsignedMin => b.min(x, y),
        UnsignedMax => b.max(x, y),
        SignedMin => b.min(signed(), y),
        SignedMax => b.max(signed(), y),
        _ => unreachable!("this backend is released together with the tracer"),
    }
}
