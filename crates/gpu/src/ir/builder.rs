//! Writes a kernel, instruction by instruction.

#![allow(missing_docs, reason = "most methods are an `Op` or an `Instruction` of the same name")]

use super::{Instruction, Kernel, Location, Op, Operand, Space, Ty, Value};
use crate::Limits;

/// A kernel being written.
#[derive(Debug)]
pub struct Builder {
    pub limits: Limits,
    /// The innermost open block.
    body: Vec<Instruction>,
    values: usize,
    /// The mask of the loads and stores being written.
    guard: Option<Value>,
}

macro_rules! binary {
    ($result:expr; $($method:ident $op:ident),*) => {$(
        pub fn $method(&mut self, a: Value, b: impl Into<Operand>) -> Value {
            self.apply(Op::$op, $result(a.ty), &[a.into(), b.into()])
        }
    )*};
}

impl Builder {
    pub fn new(limits: Limits) -> Self {
        Self { limits, body: Vec::new(), values: 0, guard: None }
    }

    pub fn finish(self, name: String, param_words: usize, threads: usize) -> Kernel {
        Kernel { name, param_words, threads, values: self.values, body: self.body }
    }

    fn fresh(&mut self, ty: Ty) -> Value {
        self.values += 1;
        Value { ty, id: self.values - 1 }
    }

    /// The result of any operation, as a `ty`.
    pub fn apply(&mut self, op: Op, ty: Ty, operands: &[Operand]) -> Value {
        let result = self.fresh(ty);
        self.body.push(Instruction::Apply { result, op, operands: operands.into() });
        result
    }

    pub fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        self.apply(Op::Copy, ty, &[Operand::Number(bits.into())])
    }

    pub fn assign(&mut self, to: Value, from: Value) {
        self.body.push(Instruction::Assign { to, from });
    }

    /// A copy that can be assigned to.
    pub fn variable(&mut self, value: Value) -> Value {
        self.apply(Op::Copy, value.ty, &[value.into()])
    }

    pub fn thread(&mut self) -> Value {
        self.apply(Op::Thread, Ty::U32, &[])
    }

    pub fn block(&mut self) -> Value {
        self.apply(Op::Block, Ty::U32, &[])
    }

    pub fn params(&mut self) -> Value {
        self.apply(Op::Params, Ty::U64, &[])
    }

    pub fn shared(&mut self, bytes: usize) -> Value {
        self.apply(Op::Shared, Ty::U32, &[bytes.into()])
    }

    binary!(|ty| ty; add Add, sub Sub, mul Mul, div Div, min Min, max Max, mul_high MulHigh);
    binary!(|ty| ty; and And, or Or, xor Xor, shl Shl, shr Shr);
    binary!(|_| Ty::Mask; eq Eq, ne Ne, lt Lt, le Le);

    pub fn not(&mut self, a: Value) -> Value {
        self.apply(Op::Not, a.ty, &[a.into()])
    }

    pub fn mul_add(&mut self, a: Value, b: impl Into<Operand>, c: impl Into<Operand>) -> Value {
        self.apply(Op::MulAdd, a.ty, &[a.into(), b.into(), c.into()])
    }

    /// `base + index * size` in 64 bits, for a signed index.
    pub fn address(&mut self, base: Value, index: Value, size: usize) -> Value {
        self.apply(Op::Address, Ty::U64, &[index.into(), size.into(), base.into()])
    }

    pub fn select(&mut self, mask: Value, a: Value, b: impl Into<Operand>) -> Value {
        self.apply(Op::Select, a.ty, &[a.into(), b.into(), mask.into()])
    }

    pub fn convert(&mut self, to: Ty, from: Value) -> Value {
        let keeps_bits = to.bits() == from.ty.bits() && to.is_float() == from.ty.is_float();
        if keeps_bits { from.read_as(to) } else { self.apply(Op::Convert, to, &[from.into()]) }
    }

    /// `count` bits from bit `start` on, extended as the type says.
    pub fn field(&mut self, word: Value, start: usize, count: usize) -> Value {
        self.apply(Op::Field, word.ty, &[word.into(), start.into(), count.into()])
    }

    /// `word` with `count` bits from bit `start` on replaced.
    pub fn with_field(&mut self, word: Value, field: Value, start: usize, count: usize) -> Value {
        self.apply(Op::WithField, Ty::U32, &[field.into(), word.into(), start.into(), count.into()])
    }

    pub fn join(&mut self, ty: Ty, halves: [Value; 2]) -> Value {
        self.apply(Op::Join, ty, &halves.map(Operand::from))
    }

    pub fn halves(&mut self, whole: Value) -> [Value; 2] {
        let halves = [(); 2].map(|()| self.fresh(Ty::U32));
        self.body.push(Instruction::Split { halves, whole });
        halves
    }

    /// Reads `bytes` bytes in one access, into values of `ty`.
    pub fn load(&mut self, space: Space, ty: Ty, address: Value, offset: usize, bytes: usize) -> Vec<Value> {
        let results: Vec<_> = (0..(8 * bytes).div_ceil(ty.bits())).map(|_| self.fresh(ty)).collect();
        let from = Location { space, address, offset, bytes };
        self.body.push(Instruction::Load { results: results.clone(), from, guard: self.guard });
        results
    }

    pub fn store(&mut self, space: Space, address: Value, offset: usize, bytes: usize, values: &[Value]) {
        let to = Location { space, address, offset, bytes };
        self.body.push(Instruction::Store { values: values.into(), to, guard: self.guard });
    }

    pub fn claim(&mut self, address: Value, offset: usize, value: Value) -> Value {
        let (earlier, at) = (self.fresh(Ty::U32), Location { space: Space::Global, address, offset, bytes: 4 });
        self.body.push(Instruction::Claim { earlier, at, value });
        earlier
    }

    pub fn raise(&mut self, address: Value, offset: usize, value: Value) {
        let at = Location { space: Space::Global, address, offset, bytes: value.ty.bits() / 8 };
        self.body.push(Instruction::Raise { at, value });
    }

    pub fn shuffle_down(&mut self, value: Value, distance: Value) -> Value {
        if value.ty.bits() == 64 {
            let halves = self.halves(value).map(|half| self.shuffle_down(half, distance));
            return self.join(value.ty, halves);
        }
        self.apply(Op::ShuffleDown, value.ty, &[value.into(), distance.into()])
    }

    pub fn await_turn(&mut self) {
        self.body.push(Instruction::AwaitTurn);
    }

    pub fn barrier(&mut self) {
        self.body.push(Instruction::Barrier);
    }

    /// Gives the loads and stores of `body` a guard.
    pub fn guarded<R>(&mut self, mask: Value, body: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.guard.replace(mask);
        let result = body(self);
        self.guard = outer;
        result
    }

    fn nested<R>(&mut self, body: impl FnOnce(&mut Self) -> R) -> (Vec<Instruction>, R) {
        let outer = std::mem::take(&mut self.body);
        let result = body(self);
        (std::mem::replace(&mut self.body, outer), result)
    }

    pub fn when(&mut self, mask: Value, body: impl FnOnce(&mut Self)) {
        let (body, ()) = self.nested(body);
        self.body.push(Instruction::When { mask, body });
    }

    /// Runs `body` while `condition` gives a true mask.
    pub fn repeat(&mut self, condition: impl FnOnce(&mut Self) -> Value, body: impl FnOnce(&mut Self)) {
        let ((test, mask), (body, ())) = (self.nested(condition), self.nested(body));
        self.body.push(Instruction::Repeat { test, mask, body });
    }
}
