//! Prints the operations on floats: as the device's instruction where that is exact, and else as a call of a replacement.

use polyop_gpu::ir::{Op as Kind, Operand, Ty};
use spirv::{Capability, Decoration, GlslStd450Op as Glsl, Op};

use super::function::Body;
use super::module::Id;
use crate::exact::{Format, Grade, Operation};

impl Body<'_, '_> {
    /// The same bits, in a form that the driver's compiler cannot see through.
    fn hide(&mut self, bits: Id, ty: Ty) -> Id {
        // The index of a block is below 2^31.
        let (first_block, top, word, id) = (self.push_constant(0), self.word(31), self.bits(Ty::U32), self.bits(ty));
        let zero = self.emit(Op::ShiftRightLogical, word, &[first_block, top]);
        let zero = if id == word { zero } else { self.join([zero; 2]) };
        self.emit(Op::BitwiseXor, id, &[bits, zero])
    }

    /// A constant. Drivers simplify `x * 0`, `x + 0`, `x * 1` and the like as if there were no NaN or signed zero. They
    /// also turn masking a sign bit into a float's `abs` or negation, which may leave the sign of a NaN as it is. So they
    /// are not shown such constants.
    pub fn constant(&mut self, ty: Ty, bits: u64) -> Id {
        let constant = self.module().constant(ty.bits(), bits);
        if ty == Ty::Mask {
            return constant;
        }
        let (format, bits) = (Format::new(ty.bits() as u32), bits.cast_signed());
        let (sign, size) = (format.sign(), bits & format.sign().wrapping_sub(1));
        let invites = match ty.is_float() {
            true => size < format.unit() || size == format.bias() << format.fraction || size >= format.infinity(),
            false => bits == sign || bits == sign.wrapping_sub(1),
        };
        if invites { self.hide(constant, ty) } else { constant }
    }

    pub fn float_operation(&mut self, operation: Operation, operands: &[Operand], is_normal: bool) -> Id {
        let grade = self.printer.dialect.grades.of(operation);
        let is_native = self.is_replacement || grade == Grade::Exact || grade == Grade::Flushes && is_normal;
        // A lone `f16` fills both halves of its word.
        let x: Vec<_> = (0..operation.arity())
            .map(|index| match operands[index.min(operands.len() - 1)] {
                Operand::Value(value) if !is_native => match self.known[value.id] {
                    Some(bits) => self.module().constant(value.ty.bits(), bits),
                    None => self.of(value),
                },
                operand => self.operand(operand, operation.from),
            })
            .collect();
        if is_native {
            return self.native(operation, &x, operands);
        }
        let function = self.printer.replacements.get(&operation).copied().unwrap_or_else(|| {
            let replacement = operation.replacement(self.printer.dialect.limits, &self.printer.dialect.grades);
            let function = Body::print_replacement(self.printer, &replacement);
            self.printer.replacements.insert(operation, function);
            function
        });
        let ty = self.bits(operation.to);
        self.emit(Op::FunctionCall, ty, &[&[function], &x[..]].concat())
    }

    fn as_floats(&mut self, values: &[Id], ty: Ty) -> Vec<Id> {
        let float = self.module().float(ty.bits());
        values.iter().map(|&bits| self.emit(Op::Bitcast, float, &[bits])).collect()
    }

    fn native(&mut self, Operation { op: kind, from, to }: Operation, x: &[Id], operands: &[Operand]) -> Id {
        let bits = self.bits(to);
        let ty = if to.is_float() { self.module().float(to.bits()) } else { bits };
        if kind == Kind::PackF16 {
            // A driver that sees the arithmetic before this may do it in `f16`, and round once too few.
            let (hidden, float) = ([x[0], x[1]].map(|x| self.hide(x, from)), self.module().float(32));
            let (floats, pair) = (self.as_floats(&hidden, from), self.module().vector(float, 2));
            let pair = self.emit(Op::CompositeConstruct, pair, &floats);
            return self.glsl(Glsl::PackHalf2x16, ty, &[pair]);
        }
        let x = if from.is_float() { self.as_floats(x, from) } else { x.to_vec() };
        let result = match kind {
            Kind::Add => self.emit(Op::FAdd, ty, &x),
            Kind::Sub => self.emit(Op::FSub, ty, &x),
            Kind::Mul => self.emit(Op::FMul, ty, &x),
            Kind::Div => self.emit(Op::FDiv, ty, &x),
            Kind::MulAdd if self.printer.dialect.controls.fused.contains(&(from.bits() as u32)) => {
                self.module().require(Capability::FMAKHR);
                self.emit(Op::FmaKHR, ty, &x)
            }
            Kind::MulAdd => self.glsl(Glsl::Fma, ty, &x),
            Kind::Sqrt => self.glsl(Glsl::Sqrt, ty, &x),
            Kind::Floor => self.glsl(Glsl::Floor, ty, &x),
            Kind::Ceil => self.glsl(Glsl::Ceil, ty, &x),
            Kind::Trunc => self.glsl(Glsl::Trunc, ty, &x),
            Kind::Round => self.glsl(Glsl::RoundEven, ty, &x),
            Kind::Eq => self.emit(Op::FOrdEqual, ty, &x),
            Kind::Ne => self.emit(Op::FUnordNotEqual, ty, &x),
            Kind::Lt => self.emit(Op::FOrdLessThan, ty, &x),
            Kind::Le => self.emit(Op::FOrdLessThanEqual, ty, &x),
            Kind::WidenF16 => {
                let pair = self.module().vector(ty, 2);
                let pair = self.glsl(Glsl::UnpackHalf2x16, pair, &x[..1]);
                self.emit(Op::CompositeExtract, ty, &[pair, u32::from(operands[1] != Operand::Number(0))])
            }
            _ if !to.is_float() => self.emit(Op::ConvertFToS, ty, &x),
            _ if from.is_float() => self.emit(Op::FConvert, ty, &x),
            _ => self.emit(if from.is_signed() { Op::ConvertSToF } else { Op::ConvertUToF }, ty, &x),
        };
        if from.is_float() {
            self.module().decorate(result, Decoration::NoContraction, &[]);
        }
        if to.is_float() { self.emit(Op::Bitcast, bits, &[result]) } else { result }
    }
}
