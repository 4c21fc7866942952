//! Compiles SPIR-V into pipelines.

use std::ffi::CString;
use std::sync::{Arc, Mutex, PoisonError};

use ash::vk;
use polyop_core::Result;

use super::context::Context;
use super::failure;

/// A device's pipelines, which live as long as it does. Drivers keep their compiled code on disk by themselves.
pub(super) struct Pipelines {
    context: Arc<Context>,
    /// That of every pipeline: push constants, and nothing else.
    pub layout: vk::PipelineLayout,
    all: Mutex<Vec<vk::Pipeline>>,
}

impl Pipelines {
    pub fn new(context: &Arc<Context>, push_words: usize) -> Result<Self> {
        let range =
            [vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::COMPUTE).size(4 * push_words as u32)];
        let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&range);
        // SAFETY: the range is within the device's limit.
        let layout =
            unsafe { context.device.create_pipeline_layout(&info, None) }.map_err(failure("vkCreatePipelineLayout"))?;
        Ok(Self { context: Arc::clone(context), layout, all: Mutex::default() })
    }

    pub fn compile(&self, code: &[u32], entry: &str) -> Result<vk::Pipeline> {
        let (device, entry) = (&self.context.device, CString::new(entry).expect("a kernel's name has no zero bytes"));
        // SAFETY: the printer writes valid SPIR-V for this device, with that entry point and these push constants.
        let pipeline = unsafe {
            let module = device
                .create_shader_module(&vk::ShaderModuleCreateInfo::default().code(code), None)
                .map_err(failure("vkCreateShaderModule"))?;
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .name(&entry);
            let info = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(self.layout)];
            let created = device.create_compute_pipelines(vk::PipelineCache::null(), &info, None);
            device.destroy_shader_module(module, None);
            created.map_err(|(_, result)| failure("vkCreateComputePipelines")(result))?[0]
        };
        self.all.lock().unwrap_or_else(PoisonError::into_inner).push(pipeline);
        Ok(pipeline)
    }
}

impl Drop for Pipelines {
    fn drop(&mut self) {
        let (device, all) = (&self.context.device, self.all.get_mut().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: the device's queue has been dropped, and so waited for.
        unsafe {
            all.iter().for_each(|&pipeline| device.destroy_pipeline(pipeline, None));
            device.destroy_pipeline_layout(self.layout, None);
        }
    }
}
