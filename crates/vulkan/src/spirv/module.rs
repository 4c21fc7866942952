//! The words of a SPIR-V module: its sections, and its types and constants, each declared once.

use rustc_hash::FxHashMap;
use spirv::{AddressingModel, Capability, Decoration, MemoryModel, Op, StorageClass};

/// The number of a type, a value, a label or a function.
pub(super) type Id = u32;

/// Some instructions.
#[derive(Default)]
pub(super) struct Section(pub Vec<u32>);

impl Section {
    pub fn push(&mut self, op: Op, operands: &[u32]) {
        self.0.push((operands.len() as u32 + 1) << 16 | op as u32);
        self.0.extend(operands);
    }
}

/// A string as operands.
pub(super) fn text(text: &str) -> Vec<u32> {
    let word =
        |index: usize| text.bytes().skip(4 * index).take(4).rev().fold(0, |word, byte| word << 8 | u32::from(byte));
    (0..=text.len() / 4).map(word).collect()
}

/// The number of the imported instructions `GLSL.std.450`.
pub(super) const GLSL: Id = 1;

#[derive(Default)]
pub(super) struct Module {
    ids: u32,
    capabilities: Vec<Capability>,
    /// The entry point and its modes.
    pub entry: Section,
    decorations: Section,
    globals: Section,
    pub functions: Section,
    declared: FxHashMap<(Op, Vec<u32>), Id>,
    /// Its global variables, which the entry point must list.
    pub interface: Vec<Id>,
}

impl Module {
    pub fn id(&mut self) -> Id {
        self.ids += 1;
        GLSL + self.ids
    }

    pub fn require(&mut self, capability: Capability) {
        if !self.capabilities.contains(&capability) {
            self.capabilities.push(capability);
        }
    }

    pub fn decorate(&mut self, id: Id, decoration: Decoration, operands: &[u32]) {
        self.decorations.push(Op::Decorate, &[&[id, decoration as u32], operands].concat());
    }

    /// Declares a type, or with `ty` a constant.
    fn declare(&mut self, op: Op, ty: &[Id], operands: &[u32]) -> Id {
        let key = (op, [ty, operands].concat());
        self.declared.get(&key).copied().unwrap_or_else(|| {
            let id = self.id();
            self.globals.push(op, &[ty, &[id], operands].concat());
            self.declared.insert(key, id);
            id
        })
    }

    pub fn ty(&mut self, op: Op, operands: &[u32]) -> Id {
        self.declare(op, &[], operands)
    }

    /// A mask or an unsigned integer. Every value has such a type, and is a float only for the instruction that needs one.
    pub fn bits(&mut self, bits: usize) -> Id {
        match bits {
            1 => return self.ty(Op::TypeBool, &[]),
            8 => self.require(Capability::StorageBuffer8BitAccess),
            16 => self.require(Capability::StorageBuffer16BitAccess),
            _ => {}
        }
        self.ty(Op::TypeInt, &[bits as u32, 0])
    }

    pub fn float(&mut self, bits: usize) -> Id {
        if bits == 64 {
            self.require(Capability::Float64);
        }
        self.ty(Op::TypeFloat, &[bits as u32])
    }

    /// `len` of a type, or the type itself for one.
    pub fn vector(&mut self, ty: Id, len: usize) -> Id {
        if len == 1 { ty } else { self.ty(Op::TypeVector, &[ty, len as u32]) }
    }

    pub fn pointer(&mut self, class: StorageClass, ty: Id) -> Id {
        self.ty(Op::TypePointer, &[class as u32, ty])
    }

    /// The low bits of `value`.
    pub fn constant(&mut self, bits: usize, value: u64) -> Id {
        let ty = [self.bits(bits)];
        match bits {
            1 => self.declare(if value == 0 { Op::ConstantFalse } else { Op::ConstantTrue }, &ty, &[]),
            _ => self.declare(Op::Constant, &ty, &[value as u32, (value >> 32) as u32][..bits / 32]),
        }
    }

    pub fn zero(&mut self, ty: Id) -> Id {
        self.declare(Op::ConstantNull, &[ty], &[])
    }

    pub fn variable(&mut self, class: StorageClass, ty: Id) -> Id {
        let (pointer, id) = (self.pointer(class, ty), self.id());
        self.globals.push(Op::Variable, &[pointer, id, class as u32]);
        self.interface.push(id);
        id
    }

    /// The push constants, as a structure of `len` words.
    pub fn push_constants(&mut self, len: usize) -> Id {
        let (word, ty) = (self.bits(32), self.id());
        // The type is its own, since another of the same members must not have its layout.
        self.globals.push(Op::TypeStruct, &[vec![ty], vec![word; len]].concat());
        self.decorate(ty, Decoration::Block, &[]);
        for member in 0..len as u32 {
            self.decorations.push(Op::MemberDecorate, &[ty, member, Decoration::Offset as u32, 4 * member]);
        }
        self.variable(StorageClass::PushConstant, ty)
    }

    /// The module in version 1.5, which is that of Vulkan 1.2.
    pub fn finish(self) -> Vec<u32> {
        let mut head = Section(vec![spirv::MAGIC_NUMBER, 0x0001_0500, 0, GLSL + self.ids + 1, 0]);
        self.capabilities.iter().for_each(|&capability| head.push(Op::Capability, &[capability as u32]));
        if self.capabilities.contains(&Capability::FMAKHR) {
            head.push(Op::Extension, &text("SPV_KHR_fma"));
        }
        head.push(Op::ExtInstImport, &[vec![GLSL], text("GLSL.std.450")].concat());
        head.push(Op::MemoryModel, &[AddressingModel::PhysicalStorageBuffer64 as u32, MemoryModel::GLSL450 as u32]);
        [head, self.entry, self.decorations, self.globals, self.functions].map(|section| section.0).concat()
    }
}
