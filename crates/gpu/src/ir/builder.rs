//! Writes a kernel, instruction by instruction.

#![allow(missing_docs, reason = "most methods are an `Op` or an `Instruction` of the same name")]

use super::{Change, Function, Instruction, Location, Op, Operand, Shared, Space, Ty, Value, Variable};
use crate::Limits;

/// A kernel being written.
#[derive(Debug)]
pub struct Builder {
    pub limits: Limits,
    /// Its body is the innermost open block.
    function: Function,
    /// The mask of the loads and stores being written.
    guard: Option<Value>,
    is_normal: bool,
}

macro_rules! binary {
    ($result:expr; $($method:ident $op:ident),*) => {$(
        #[inline(never)]
        pub fn $method(&mut self, a: Value, b: impl Into<Operand>) -> Value {
            self.apply(Op::$op, $result(a.ty), &[a.into(), b.into()])
        }
    )*};
}

// Templates call these thousands of times, and run seldom. Inlining them would only lengthen the build.
impl Builder {
    pub fn new(limits: Limits) -> Self {
        Self { limits, function: Function::default(), guard: None, is_normal: false }
    }

    pub fn finish(self) -> Function {
        self.function
    }

    /// A value that no instruction has defined yet, such as a function's argument.
    pub fn fresh(&mut self, ty: Ty) -> Value {
        self.function.values += 1;
        Value { ty, id: self.function.values - 1 }
    }

    /// The result of any operation, as a `ty`.
    #[inline(never)]
    pub fn apply(&mut self, op: Op, ty: Ty, operands: &[Operand]) -> Value {
        let result = self.fresh(ty);
        self.function.body.push(Instruction::Apply {
            result,
            op,
            operands: operands.into(),
            is_normal: self.is_normal,
        });
        result
    }

    #[inline(never)]
    pub fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        self.apply(Op::Copy, ty, &[Operand::Number(bits.into())])
    }

    /// A new variable that starts with `value`.
    #[inline(never)]
    pub fn variable(&mut self, value: Value) -> Variable {
        let variable = Variable { ty: value.ty, id: self.function.variables.len() };
        self.function.variables.push(variable);
        self.set(variable, value);
        variable
    }

    /// A `U32`.
    pub fn word(&mut self, value: usize) -> Value {
        self.constant(Ty::U32, value as u64)
    }

    #[inline(never)]
    pub fn get(&mut self, variable: Variable) -> Value {
        let result = self.fresh(variable.ty);
        self.function.body.push(Instruction::Get { result, variable });
        result
    }

    #[inline(never)]
    pub fn set(&mut self, variable: Variable, value: Value) {
        self.function.body.push(Instruction::Set { variable, value });
    }

    /// Replaces a variable's value by what `change` makes of it.
    pub fn update(&mut self, variable: Variable, change: impl FnOnce(&mut Self, Value) -> Value) {
        let old = self.get(variable);
        let new = change(self, old);
        self.set(variable, new);
    }

    #[inline(never)]
    pub fn variables(&mut self, values: &[Value]) -> Vec<Variable> {
        values.iter().map(|&value| self.variable(value)).collect()
    }

    #[inline(never)]
    pub fn get_all(&mut self, variables: &[Variable]) -> Vec<Value> {
        variables.iter().map(|&variable| self.get(variable)).collect()
    }

    #[inline(never)]
    pub fn set_all(&mut self, variables: &[Variable], values: &[Value]) {
        variables.iter().zip(values).for_each(|(&variable, &value)| self.set(variable, value));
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

    /// A new array of `len` cells, each of `width` values.
    pub fn shared(&mut self, ty: Ty, width: usize, len: usize) -> Shared {
        let array = Shared { ty, width, len, id: self.function.shared.len() };
        self.function.shared.push(array);
        array
    }

    binary!(|ty| ty; add Add, sub Sub, mul Mul, div Div, min Min, max Max, mul_high MulHigh);
    binary!(|ty| ty; and And, or Or, xor Xor, shl Shl, shr Shr);
    binary!(|_| Ty::Mask; eq Eq, ne Ne, lt Lt, le Le);

    #[inline(never)]
    pub fn not(&mut self, a: Value) -> Value {
        self.apply(Op::Not, a.ty, &[a.into()])
    }

    #[inline(never)]
    pub fn mul_add(&mut self, a: Value, b: impl Into<Operand>, c: impl Into<Operand>) -> Value {
        self.apply(Op::MulAdd, a.ty, &[a.into(), b.into(), c.into()])
    }

    /// `base + index * size` in 64 bits, for a signed index.
    #[inline(never)]
    pub fn address(&mut self, base: Value, index: Value, size: usize) -> Value {
        self.apply(Op::Address, Ty::U64, &[index.into(), size.into(), base.into()])
    }

    #[inline(never)]
    pub fn select(&mut self, mask: Value, a: Value, b: impl Into<Operand>) -> Value {
        self.apply(Op::Select, a.ty, &[a.into(), b.into(), mask.into()])
    }

    #[inline(never)]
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
        self.function.body.push(Instruction::Split { halves, whole });
        halves
    }

    #[inline(never)]
    fn load_from(&mut self, from: Location, ty: Ty, count: usize) -> Vec<Value> {
        let results: Vec<_> = (0..count).map(|_| self.fresh(ty)).collect();
        self.function.body.push(Instruction::Load { results: results.clone(), from, guard: self.guard });
        results
    }

    #[inline(never)]
    fn store_to(&mut self, to: Location, values: &[Value]) {
        self.function.body.push(Instruction::Store { values: values.into(), to, guard: self.guard });
    }

    /// Reads `bytes` bytes in one access, into values of `ty`.
    pub fn load(&mut self, space: Space, ty: Ty, address: Value, offset: usize, bytes: usize) -> Vec<Value> {
        self.load_from(Location::Bytes { space, address, offset, bytes }, ty, (8 * bytes).div_ceil(ty.bits()))
    }

    pub fn store(&mut self, address: Value, offset: usize, bytes: usize, values: &[Value]) {
        self.store_in(Space::Global, address, offset, bytes, values);
    }

    pub fn store_in(&mut self, space: Space, address: Value, offset: usize, bytes: usize, values: &[Value]) {
        self.store_to(Location::Bytes { space, address, offset, bytes }, values);
    }

    pub fn load_cell(&mut self, array: Shared, index: Value, offset: usize) -> Vec<Value> {
        self.load_from(Location::Cell { array, index, offset }, array.ty, array.width)
    }

    pub fn store_cell(&mut self, array: Shared, index: Value, offset: usize, values: &[Value]) {
        self.store_to(Location::Cell { array, index, offset }, values);
    }

    pub fn atomic(&mut self, change: Change, at: Location, value: Value) -> Option<Value> {
        let earlier = (change == Change::Claim).then(|| self.fresh(value.ty));
        self.function.body.push(Instruction::Atomic { change, at, value, earlier });
        earlier
    }

    pub fn claim(&mut self, at: Location, value: Value) -> Value {
        self.atomic(Change::Claim, at, value).expect("a claim has a result")
    }

    pub fn raise(&mut self, address: Value, offset: usize, value: Value) {
        self.atomic(Change::Raise, Location::global(address, offset, value.ty), value);
    }

    /// Adds 1 to a word in the block's memory.
    pub fn tally(&mut self, array: Shared, index: Value) {
        let one = self.word(1);
        self.atomic(Change::Add, Location::Cell { array, index, offset: 0 }, one);
    }

    pub fn shuffle_down(&mut self, value: Value, distance: Value) -> Value {
        if value.ty.bits() == 64 {
            let halves = self.halves(value).map(|half| self.shuffle_down(half, distance));
            return self.join(value.ty, halves);
        }
        self.apply(Op::ShuffleDown, value.ty, &[value.into(), distance.into()])
    }

    pub fn await_turn(&mut self) {
        self.function.body.push(Instruction::AwaitTurn);
    }

    #[inline(never)]
    pub fn barrier(&mut self) {
        self.function.body.push(Instruction::Barrier);
    }

    pub fn subgroup_barrier(&mut self) {
        self.function.body.push(Instruction::SubgroupBarrier);
    }

    /// Gives the loads and stores of `body` a guard.
    pub fn guarded<R>(&mut self, mask: Value, body: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.guard.replace(mask);
        let result = body(self);
        self.guard = outer;
        result
    }

    /// Says of the operations in `body` whether they are [normal](Instruction::Apply).
    pub fn assuming_normal<R>(&mut self, is_normal: bool, body: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.is_normal, is_normal);
        let result = body(self);
        self.is_normal = outer;
        result
    }

    fn nested<R>(&mut self, body: impl FnOnce(&mut Self) -> R) -> (Vec<Instruction>, R) {
        let outer = std::mem::take(&mut self.function.body);
        let result = body(self);
        (std::mem::replace(&mut self.function.body, outer), result)
    }

    pub fn when(&mut self, mask: Value, body: impl FnOnce(&mut Self)) {
        let (body, ()) = self.nested(body);
        self.function.body.push(Instruction::When { mask, body });
    }

    /// Runs `body` for `start`, `start + step` and so on, below `end`.
    pub fn count(&mut self, [start, end]: [Value; 2], step: impl Into<Operand>, body: impl FnOnce(&mut Self, Value)) {
        let counter = self.variable(start);
        let has_next = |b: &mut Self| {
            let next = b.get(counter);
            (b.lt(next, end), next)
        };
        self.repeat(has_next, |b, next| {
            body(b, next);
            let after = b.add(next, step);
            b.set(counter, after);
        });
    }

    /// Runs `body` while `condition` gives a true mask. What else that gives is passed on.
    pub fn repeat<T>(&mut self, condition: impl FnOnce(&mut Self) -> (Value, T), body: impl FnOnce(&mut Self, T)) {
        let (test, (mask, passed)) = self.nested(condition);
        let (body, ()) = self.nested(|b| body(b, passed));
        self.function.body.push(Instruction::Repeat { test, mask, body });
    }
}
