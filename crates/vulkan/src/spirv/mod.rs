//! Prints a kernel as SPIR-V.
//!
//! The push constants start with the index of the dispatch's first block, since a launch may take several. Then come
//! the kernel's parameters if they fit, or else the address of a buffer that holds them.

mod floats;
mod function;
mod integers;
mod memory;
mod module;

use function::{Body, Printer};
use module::{Module, text};
use polyop_gpu::Limits;
use polyop_gpu::ir::Kernel;
use spirv::{Capability, ExecutionMode, ExecutionModel, Op};

use crate::exact::Grades;

/// The widths of floats that a driver lets a kernel ask something of.
#[derive(Clone, Debug, Default)]
pub struct FloatControls {
    /// To keep subnormals.
    pub subnormals: Vec<u32>,
    /// To keep signed zeros, infinities and NaN.
    pub specials: Vec<u32>,
    /// To round to nearest.
    pub nearest: Vec<u32>,
    /// To fuse a product and a sum, with `VK_KHR_shader_fma`.
    pub fused: Vec<u32>,
}

/// What one device's kernels may use.
#[derive(Clone, Debug)]
pub struct Dialect {
    pub(crate) limits: Limits,
    /// The words of push constants.
    pub(crate) push_words: usize,
    pub(crate) controls: FloatControls,
    pub(crate) grades: Grades,
}

impl Dialect {
    pub(crate) fn pushes(&self, param_words: usize) -> bool {
        param_words < self.push_words
    }

    /// A module with the one kernel, whose entry point has its name.
    pub fn print(&self, kernel: &Kernel) -> Vec<u32> {
        let mut module = Module::default();
        for capability in [Capability::Shader, Capability::Int64, Capability::PhysicalStorageBufferAddresses] {
            module.require(capability);
        }
        let pushes = self.pushes(kernel.param_words);
        let push_constants = module.push_constants(1 + if pushes { kernel.param_words } else { 2 });
        let mut printer = Printer {
            dialect: self,
            module,
            push_constants,
            pushes,
            replacements: Default::default(),
            built_ins: Default::default(),
        };
        let main = Body::print_kernel(&mut printer, &kernel.function);

        let mut module = printer.module;
        let entry = [vec![ExecutionModel::GLCompute as u32, main], text(&kernel.name), module.interface.clone()];
        module.entry.push(Op::EntryPoint, &entry.concat());
        module.entry.push(Op::ExecutionMode, &[main, ExecutionMode::LocalSize as u32, kernel.threads as u32, 1, 1]);
        for (widths, capability, mode) in [
            (&self.controls.subnormals, Capability::DenormPreserve, ExecutionMode::DenormPreserve),
            (&self.controls.specials, Capability::SignedZeroInfNanPreserve, ExecutionMode::SignedZeroInfNanPreserve),
            (&self.controls.nearest, Capability::RoundingModeRTE, ExecutionMode::RoundingModeRTE),
        ] {
            for &width in widths {
                module.require(capability);
                module.entry.push(Op::ExecutionMode, &[main, mode as u32, width]);
            }
        }
        module.finish()
    }
}
