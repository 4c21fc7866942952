//! Prints functions and their control flow.

use polyop_gpu::ir::{Function, Instruction, Op as Kind, Operand, Ty, Value};
use rustc_hash::FxHashMap;
use spirv::{BuiltIn, FunctionControl, GlslStd450Op, MemorySemantics, Op, Scope, StorageClass};

use super::Dialect;
use super::module::{GLSL, Id, Module, Section};
use crate::exact::{Operation, Replacement};

/// A module being printed.
pub(super) struct Printer<'a> {
    pub dialect: &'a Dialect,
    pub module: Module,
    pub push_constants: Id,
    /// Whether the kernel's parameters are among the push constants.
    pub pushes: bool,
    /// The function that stands for each operation that has needed one.
    pub replacements: FxHashMap<Operation, Id>,
    pub built_ins: FxHashMap<BuiltIn, Id>,
}

/// A function being printed.
pub(super) struct Body<'a, 'b> {
    pub printer: &'a mut Printer<'b>,
    pub code: Section,
    pub values: Vec<Id>,
    /// The bits of the values that are known here.
    pub known: Vec<Option<u64>>,
    variables: Vec<Id>,
    pub shared: Vec<Id>,
    /// The block being written.
    pub label: Id,
    /// The block, the factors and the result of the last full product. Its low half often follows.
    pub product: Option<(Id, Vec<Id>, Id)>,
    /// Whether it is a replacement, which takes the device's float instructions as they are.
    pub is_replacement: bool,
}

impl<'a, 'b> Body<'a, 'b> {
    /// Starts a function with these arguments, and gives its number.
    fn start(printer: &'a mut Printer<'b>, function: &Function, arguments: &[Value], result: Id) -> (Self, Id) {
        let (module, mut code, mut values) = (&mut printer.module, Section::default(), vec![0; function.values]);
        let types: Vec<_> =
            std::iter::once(result).chain(arguments.iter().map(|value| module.bits(value.ty.bits()))).collect();
        let (id, signature, label) = (module.id(), module.ty(Op::TypeFunction, &types), module.id());
        code.push(Op::Function, &[result, id, FunctionControl::INLINE.bits(), signature]);
        for (argument, &ty) in arguments.iter().zip(&types[1..]) {
            values[argument.id] = module.id();
            code.push(Op::FunctionParameter, &[ty, values[argument.id]]);
        }
        code.push(Op::Label, &[label]);
        let (known, is_replacement) = (vec![None; function.values], !arguments.is_empty());
        let mut body = Self {
            printer,
            code,
            values,
            known,
            variables: Vec::new(),
            shared: Vec::new(),
            label,
            product: None,
            is_replacement,
        };
        for variable in &function.variables {
            let ty = body.bits(variable.ty);
            let pointer = body.module().pointer(StorageClass::Function, ty);
            let id = body.emit(Op::Variable, pointer, &[StorageClass::Function as u32]);
            body.variables.push(id);
        }
        body.shared = function.shared.iter().map(|&array| body.declare_shared(array)).collect();
        body.block(&function.body);
        (body, id)
    }

    fn finish(mut self, op: Op, result: &[Id]) {
        self.code.push(op, result);
        self.code.push(Op::FunctionEnd, &[]);
        self.printer.module.functions.0.extend(self.code.0);
    }

    pub fn print_kernel(printer: &'a mut Printer<'b>, function: &Function) -> Id {
        let void = printer.module.ty(Op::TypeVoid, &[]);
        let (body, id) = Self::start(printer, function, &[], void);
        body.finish(Op::Return, &[]);
        id
    }

    pub fn print_replacement(printer: &'a mut Printer<'b>, replacement: &Replacement) -> Id {
        let ty = printer.module.bits(replacement.result.ty.bits());
        let (body, id) = Self::start(printer, &replacement.function, &replacement.arguments, ty);
        let result = body.of(replacement.result);
        body.finish(Op::ReturnValue, &[result]);
        id
    }

    pub fn module(&mut self) -> &mut Module {
        &mut self.printer.module
    }

    pub fn of(&self, value: Value) -> Id {
        self.values[value.id]
    }

    /// The type that holds a `ty`.
    pub fn bits(&mut self, ty: Ty) -> Id {
        self.module().bits(ty.bits())
    }

    pub fn word(&mut self, value: usize) -> Id {
        self.module().constant(32, value as u64)
    }

    /// An operand, which has the type `ty` if it is a number.
    pub fn operand(&mut self, operand: Operand, ty: Ty) -> Id {
        match operand {
            Operand::Value(value) => self.of(value),
            Operand::Number(number) => self.module().constant(ty.bits(), number as u64),
        }
    }

    /// Prints an instruction that has a result of type `ty`.
    pub fn emit(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.module().id();
        self.code.push(op, &[&[ty, id], operands].concat());
        id
    }

    pub fn glsl(&mut self, op: GlslStd450Op, ty: Id, operands: &[Id]) -> Id {
        self.emit(Op::ExtInst, ty, &[&[GLSL, op as u32], operands].concat())
    }

    /// Ends the block with a branch, and starts that of `label`.
    fn go_on(&mut self, branch: Op, operands: &[Id], label: Id) {
        self.code.push(branch, operands);
        self.code.push(Op::Label, &[label]);
        self.label = label;
    }

    /// Prints `body` so that it runs only if `mask` is set. It also gives the block from which `body` ends.
    pub fn when<R>(&mut self, mask: Value, body: impl FnOnce(&mut Self) -> R) -> (R, Id) {
        let [then, end] = [(); 2].map(|()| self.module().id());
        self.code.push(Op::SelectionMerge, &[end, 0]);
        self.go_on(Op::BranchConditional, &[self.of(mask), then, end], then);
        let result = (body(self), self.label);
        self.go_on(Op::Branch, &[end], end);
        result
    }

    fn repeat(&mut self, test: &[Instruction], mask: Value, body: &[Instruction]) {
        let [head, testing, turn, again, end] = [(); 5].map(|()| self.module().id());
        self.go_on(Op::Branch, &[head], head);
        self.code.push(Op::LoopMerge, &[end, again, spirv::LoopControl::DONT_UNROLL.bits()]);
        self.go_on(Op::Branch, &[testing], testing);
        self.block(test);
        self.go_on(Op::BranchConditional, &[self.of(mask), turn, end], turn);
        self.block(body);
        self.go_on(Op::Branch, &[again], again);
        self.go_on(Op::Branch, &[head], end);
    }

    fn block(&mut self, instructions: &[Instruction]) {
        for instruction in instructions {
            match *instruction {
                Instruction::Apply { result, op, ref operands, is_normal } => {
                    self.apply(result, op, operands, is_normal)
                }
                Instruction::Split { halves, whole } => {
                    let words = self.split(self.of(whole));
                    halves.iter().zip(words).for_each(|(half, word)| self.values[half.id] = word);
                }
                Instruction::Get { result, variable } => {
                    let ty = self.bits(result.ty);
                    self.values[result.id] = self.emit(Op::Load, ty, &[self.variables[variable.id]]);
                }
                Instruction::Set { variable, value } => {
                    self.code.push(Op::Store, &[self.variables[variable.id], self.values[value.id]])
                }
                Instruction::Load { ref results, from, guard } => self.load(results, from, guard),
                Instruction::Store { ref values, to, guard: None } => self.store(values, to),
                Instruction::Store { ref values, to, guard: Some(guard) } => {
                    self.when(guard, |body| body.store(values, to)).0
                }
                Instruction::Atomic { change, at, value, earlier } => {
                    let result = self.atomic(change, at, value);
                    earlier.into_iter().for_each(|earlier| self.values[earlier.id] = result);
                }
                // The queue puts a barrier between dispatches.
                Instruction::AwaitTurn => {}
                Instruction::Barrier | Instruction::SubgroupBarrier => {
                    let scope =
                        if matches!(instruction, Instruction::Barrier) { Scope::Workgroup } else { Scope::Subgroup };
                    let semantics = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::WORKGROUP_MEMORY;
                    let [scope, semantics] = [scope as u32, semantics.bits()].map(|word| self.word(word as usize));
                    self.code.push(Op::ControlBarrier, &[scope, scope, semantics]);
                }
                Instruction::When { mask, ref body } => self.when(mask, |this| this.block(body)).0,
                Instruction::Repeat { ref test, mask, ref body } => self.repeat(test, mask, body),
            }
        }
    }

    fn apply(&mut self, result: Value, op: Kind, operands: &[Operand], is_normal: bool) {
        let first = if let Some(Operand::Value(first)) = operands.first() { first.ty } else { result.ty };
        // Addresses of push constants must be known, and are only ever a number beyond the start.
        self.known[result.id] = match (op, operands) {
            (Kind::Params, _) if self.printer.pushes => Some(0),
            (Kind::Copy, &[Operand::Number(bits)]) => Some(bits as u64),
            (Kind::Add, &[Operand::Value(a), Operand::Number(b)]) if a.ty == Ty::U64 => {
                self.known[a.id].map(|a| a.wrapping_add(b as u64))
            }
            _ => None,
        };
        self.values[result.id] = match (self.known[result.id], Operation::of(op, first, result.ty)) {
            (Some(bits), _) => self.constant(result.ty, bits),
            (None, Some(operation)) => self.float_operation(operation, operands, is_normal),
            (None, None) => self.integer_operation(op, first, result.ty, operands),
        };
    }
}
