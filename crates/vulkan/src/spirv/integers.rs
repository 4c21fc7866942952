//! Prints the operations on integers, masks and bits.

use polyop_gpu::ir::{Op as Kind, Operand, Ty};
use spirv::{BuiltIn, Capability, Decoration, GlslStd450Op as Glsl, Op, Scope, StorageClass};

use super::function::Body;
use super::module::Id;

impl Body<'_, '_> {
    pub fn split(&mut self, whole: Id) -> [Id; 2] {
        let word = self.bits(Ty::U32);
        let pair = self.module().vector(word, 2);
        let words = self.emit(Op::Bitcast, pair, &[whole]);
        [0, 1].map(|index| self.emit(Op::CompositeExtract, word, &[words, index]))
    }

    pub fn join(&mut self, halves: [Id; 2]) -> Id {
        let (word, long) = (self.bits(Ty::U32), self.bits(Ty::U64));
        let pair = self.module().vector(word, 2);
        let words = self.emit(Op::CompositeConstruct, pair, &halves);
        self.emit(Op::Bitcast, long, &[words])
    }

    /// A built-in value of some type. Its variable is declared at the first use.
    fn built_in(&mut self, name: BuiltIn, ty: Id) -> Id {
        let variable = *self.printer.built_ins.entry(name).or_insert_with(|| {
            let variable = self.printer.module.variable(StorageClass::Input, ty);
            self.printer.module.decorate(variable, Decoration::BuiltIn, &[name as u32]);
            variable
        });
        self.emit(Op::Load, ty, &[variable])
    }

    /// The first coordinate of a built-in vector.
    fn coordinate(&mut self, name: BuiltIn) -> Id {
        let word = self.bits(Ty::U32);
        let vector = self.module().vector(word, 3);
        let coordinates = self.built_in(name, vector);
        self.emit(Op::CompositeExtract, word, &[coordinates, 0])
    }

    /// The device's subgroup may be several of those in the limits, so a thread picks the votes of its own.
    fn vote(&mut self, mask: Id) -> Id {
        self.module().require(Capability::GroupNonUniformBallot);
        let (word, size) = (self.bits(Ty::U32), self.printer.dialect.limits.subgroup);
        let (words, member) = (self.module().vector(word, 4), self.built_in(BuiltIn::SubgroupLocalInvocationId, word));
        let [scope, five, starts] = [Scope::Subgroup as usize, 5, 32 - size].map(|number| self.word(number));
        let all = self.emit(Op::GroupNonUniformBallot, words, &[scope, mask]);
        let [index, first] = [(Op::ShiftRightLogical, five), (Op::BitwiseAnd, starts)]
            .map(|(op, by)| self.emit(op, word, &[member, by]));
        let own = self.emit(Op::VectorExtractDynamic, word, &[all, index]);
        self.emit(Op::ShiftRightLogical, word, &[own, first])
    }

    /// An operation whose first operand has the type `first`.
    pub fn integer_operation(&mut self, kind: Kind, first: Ty, result: Ty, operands: &[Operand]) -> Id {
        let numbers = if kind == Kind::Address { Ty::U64 } else { first };
        let (ty, x): (_, Vec<_>) =
            (self.bits(result), operands.iter().map(|&operand| self.operand(operand, numbers)).collect());
        let by_sign = |unsigned, signed| if first.is_signed() { signed } else { unsigned };
        let by_kind = |bitwise, logical| if first == Ty::Mask { logical } else { bitwise };
        let op = match kind {
            Kind::Copy => return x[0],
            Kind::Thread => return self.coordinate(BuiltIn::LocalInvocationId),
            Kind::Block => {
                let parts = [self.coordinate(BuiltIn::WorkgroupId), self.push_constant(0)];
                return self.emit(Op::IAdd, ty, &parts);
            }
            Kind::Params => {
                let halves = [1, 2].map(|index| self.push_constant(index));
                return self.join(halves);
            }
            Kind::Add => Op::IAdd,
            Kind::Sub => Op::ISub,
            Kind::Mul => match &self.product {
                &Some((label, ref factors, product)) if label == self.label && *factors == x => {
                    return self.emit(Op::CompositeExtract, ty, &[product, 0]);
                }
                _ => Op::IMul,
            },
            Kind::Div => Op::UDiv,
            Kind::MulAdd | Kind::Address => {
                let factor = if first.bits() < result.bits() { self.emit(Op::SConvert, ty, &x[..1]) } else { x[0] };
                let product = self.emit(Op::IMul, ty, &[factor, x[1]]);
                return self.emit(Op::IAdd, ty, &[product, x[2]]);
            }
            Kind::MulHigh => {
                let pair = self.module().ty(Op::TypeStruct, &[ty, ty]);
                let product = self.emit(Op::UMulExtended, pair, &x);
                self.product = Some((self.label, x, product));
                return self.emit(Op::CompositeExtract, ty, &[product, 1]);
            }
            Kind::Min => return self.glsl(if first.is_signed() { Glsl::SMin } else { Glsl::UMin }, ty, &x),
            Kind::Max => return self.glsl(if first.is_signed() { Glsl::SMax } else { Glsl::UMax }, ty, &x),
            // A driver's own would flush subnormals, or subtract from zero.
            Kind::Neg | Kind::Abs => {
                let (op, sign) =
                    (if kind == Kind::Neg { Op::BitwiseXor } else { Op::BitwiseAnd }, 1 << (first.bits() - 1));
                let mask = self.module().constant(first.bits(), sign - u64::from(kind == Kind::Abs));
                return self.emit(op, ty, &[x[0], mask]);
            }
            Kind::And => by_kind(Op::BitwiseAnd, Op::LogicalAnd),
            Kind::Or => by_kind(Op::BitwiseOr, Op::LogicalOr),
            Kind::Xor => by_kind(Op::BitwiseXor, Op::LogicalNotEqual),
            Kind::Not => by_kind(Op::Not, Op::LogicalNot),
            Kind::Shl => Op::ShiftLeftLogical,
            Kind::Shr => by_sign(Op::ShiftRightLogical, Op::ShiftRightArithmetic),
            // Vulkan counts only in words.
            Kind::CountOnes if first.bits() == 64 => {
                let counts = self.split(x[0]).map(|word| self.emit(Op::BitCount, ty, &[word]));
                return self.emit(Op::IAdd, ty, &counts);
            }
            Kind::CountOnes => Op::BitCount,
            Kind::Eq => Op::IEqual,
            Kind::Ne => Op::INotEqual,
            Kind::Lt => by_sign(Op::ULessThan, Op::SLessThan),
            Kind::Le => by_sign(Op::ULessThanEqual, Op::SLessThanEqual),
            Kind::Select => return self.emit(Op::Select, ty, &[x[2], x[0], x[1]]),
            Kind::Convert => by_sign(Op::UConvert, Op::SConvert),
            Kind::Field => by_sign(Op::BitFieldUExtract, Op::BitFieldSExtract),
            Kind::WithField => return self.emit(Op::BitFieldInsert, ty, &[x[1], x[0], x[2], x[3]]),
            Kind::Join => return self.join([x[0], x[1]]),
            Kind::Vote => return self.vote(x[0]),
            Kind::ShuffleDown => {
                self.module().require(Capability::GroupNonUniformShuffleRelative);
                let scope = self.word(Scope::Subgroup as usize);
                return self.emit(Op::GroupNonUniformShuffleDown, ty, &[scope, x[0], x[1]]);
            }
            _ => unreachable!("{kind:?} computes with floats, or is beyond this backend's limits"),
        };
        self.emit(op, ty, &x)
    }
}
