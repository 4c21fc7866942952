//! Prints loads, stores and atomics. The device's memory is reached by address, so a kernel binds no buffers.

use polyop_gpu::ir::{Change, Location, Shared, Space, Ty, Value};
use spirv::{Capability, MemoryAccess, Op, Scope, StorageClass};

use super::function::Body;
use super::module::Id;

impl Body<'_, '_> {
    pub fn declare_shared(&mut self, array: Shared) -> Id {
        let (value, len) = (self.bits(array.ty), self.word(array.len));
        let cell = self.module().vector(value, array.width);
        let ty = self.module().ty(Op::TypeArray, &[cell, len]);
        self.module().variable(StorageClass::Workgroup, ty)
    }

    pub fn push_constant(&mut self, index: usize) -> Id {
        let (word, index) = (self.bits(Ty::U32), self.word(index));
        let pointer = self.module().pointer(StorageClass::PushConstant, word);
        let pointer = self.emit(Op::AccessChain, pointer, &[self.printer.push_constants, index]);
        self.emit(Op::Load, word, &[pointer])
    }

    /// A pointer to the place of some values, the type that it points to, and the operands that end an access.
    fn pointer(&mut self, location: Location, values: &[Value]) -> (Id, Id, Vec<u32>) {
        let (class, start, offset, bytes) = match location {
            Location::Cell { array, index, offset } => (StorageClass::Workgroup, index, offset, array.cell_bytes()),
            Location::Bytes { address, offset, bytes, .. } => {
                (StorageClass::PhysicalStorageBuffer, address, offset, bytes)
            }
        };
        let (number, offset) = (self.bits(start.ty), self.module().constant(start.ty.bits(), offset as u64));
        let (place, value) =
            (self.emit(Op::IAdd, number, &[self.of(start), offset]), self.module().bits(8 * bytes / values.len()));
        let ty = self.module().vector(value, values.len());
        let pointer = self.module().pointer(class, ty);
        match location {
            Location::Cell { array, .. } => {
                (self.emit(Op::AccessChain, pointer, &[self.shared[array.id], place]), ty, Vec::new())
            }
            Location::Bytes { .. } => {
                (self.emit(Op::ConvertUToPtr, pointer, &[place]), ty, vec![MemoryAccess::ALIGNED.bits(), bytes as u32])
            }
        }
    }

    pub fn load(&mut self, results: &[Value], from: Location, guard: Option<Value>) {
        if let Location::Bytes { space: Space::Param, address, offset, bytes } = from
            && let Some(start) = self.known[address.id]
        {
            let words: Vec<_> =
                (0..bytes / 4).map(|word| self.push_constant(1 + (start as usize + offset) / 4 + word)).collect();
            self.values[results[0].id] = words[..].try_into().map_or(words[0], |halves| self.join(halves));
            return;
        }
        let value = self.bits(results[0].ty);
        let ty = self.module().vector(value, results.len());
        let read = |body: &mut Self| {
            let (pointer, stored, access) = body.pointer(from, results);
            let loaded = body.emit(Op::Load, stored, &[vec![pointer], access].concat());
            if stored == ty { loaded } else { body.emit(Op::UConvert, ty, &[loaded]) }
        };
        let loaded = match guard {
            None => read(self),
            Some(guard) => {
                let (before, zero, (loaded, within)) = (self.label, self.module().zero(ty), self.when(guard, read));
                self.emit(Op::Phi, ty, &[loaded, within, zero, before])
            }
        };
        for (index, result) in (0..).zip(results) {
            self.values[result.id] =
                if ty == value { loaded } else { self.emit(Op::CompositeExtract, value, &[loaded, index]) };
        }
    }

    pub fn store(&mut self, values: &[Value], to: Location) {
        let ((pointer, ty, access), parts): (_, Vec<_>) =
            (self.pointer(to, values), values.iter().map(|&value| self.of(value)).collect());
        let stored = match parts[..] {
            [only] if ty == self.bits(values[0].ty) => only,
            [only] => self.emit(Op::UConvert, ty, &[only]),
            _ => self.emit(Op::CompositeConstruct, ty, &parts),
        };
        self.code.push(Op::Store, &[vec![pointer, stored], access].concat());
    }

    pub fn atomic(&mut self, change: Change, at: Location, value: Value) -> Id {
        if value.ty.bits() == 64 {
            self.module().require(Capability::Int64Atomics);
        }
        let scope = if matches!(at, Location::Cell { .. }) { Scope::Workgroup } else { Scope::Device };
        let ((pointer, ty, _), scope, zero) = (self.pointer(at, &[value]), self.word(scope as usize), self.word(0));
        // Zero is the relaxed order. A claim has one for a success and one for a failure, and then the value to replace.
        match change {
            Change::Claim => {
                self.emit(Op::AtomicCompareExchange, ty, &[pointer, scope, zero, zero, self.of(value), zero])
            }
            Change::Raise => self.emit(Op::AtomicUMax, ty, &[pointer, scope, zero, self.of(value)]),
            Change::Add => self.emit(Op::AtomicIAdd, ty, &[pointer, scope, zero, self.of(value)]),
        }
    }
}
