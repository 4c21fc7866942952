//! A Vulkan device: one queue on one GPU.

use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ash::vk;
use polyop_core::kernel::Driver;
use polyop_core::{ErrorKind, MemoryStats, Result};
use polyop_gpu::ir::Kernel;
use polyop_gpu::{Cache, Launch, Limits, Queue, Report};

use super::TABLE_WORDS;
use super::adapter::{Adapter, Opened};
use super::commands::{Commands, MOST_WORK};
use super::context::{Buffer, Context, Residence};
use super::memory::Memory;
use super::pipelines::Pipelines;
use super::transfer::Staging;
use super::{adapters, unavailable};
use crate::spirv::Dialect;

/// Where the [`Report`] lies, after the table.
const REPORT: u64 = 4 * TABLE_WORDS as u64;

pub(crate) struct Gpu {
    /// It comes first, so that the queue is waited for before anything else is dropped.
    queue: Mutex<(Commands, Staging)>,
    pub(super) context: Arc<Context>,
    pub(super) memory: Memory,
    pub dialect: Dialect,
    description: String,
    /// The most blocks in a dispatch.
    grid: u32,
    pipelines: Pipelines,
    kernels: Cache<vk::Pipeline>,
    /// The parameters of a kernel that has too many to push, and the report of faults.
    table: Buffer,
    /// The word that the report's owner sets.
    flag: Buffer,
    calls: AtomicU32,
}

/// Takes a device, and whether all its instructions are to be replaced.
type SelfTest = fn(&Gpu, bool) -> Result<crate::exact::Grades>;

impl Gpu {
    /// Opens a device, and has `grade` test its instructions.
    pub fn open(ordinal: usize, grade: SelfTest) -> Result<Self> {
        let adapter = &adapters()?[ordinal];
        Self::test(adapter, grade).map_err(|error| match error.kind() {
            ErrorKind::Argument => error,
            _ => unavailable(format!("vulkan:{ordinal} ({}) did not open: {error}", adapter.name())),
        })
    }

    fn test(adapter: &Adapter, grade: SelfTest) -> Result<Self> {
        let Opened { context, dialect, description, allocation_cap, grid, replaces_all } = adapter.open()?;
        let context = Arc::new(context);
        let mut gpu = Self {
            queue: Mutex::new((Commands::new(&context)?, Staging::new(&context)?)),
            memory: Memory::new(context.memory_bytes(), allocation_cap),
            pipelines: Pipelines::new(&context, dialect.push_words)?,
            kernels: Cache::default(),
            table: Buffer::new(&context, REPORT as usize + size_of::<Report>(), Residence::Device)?,
            flag: Buffer::new(&context, 4, Residence::Host)?,
            grid: grid.min(MOST_WORK),
            calls: 0.into(),
            context,
            dialect,
            description,
        };
        gpu.take_report()?;
        gpu.dialect.grades = grade(&gpu, replaces_all)?;
        gpu.dialect.limits.flushing = gpu.dialect.grades.flushing();
        gpu.dialect.limits.emulates = gpu.dialect.grades.emulates();
        Ok(gpu)
    }

    fn queue(&self) -> MutexGuard<'_, (Commands, Staging)> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn flag(&self) -> &AtomicU32 {
        // SAFETY: the aligned mapping lives as long as `self`, and the host reaches it only through here.
        unsafe { AtomicU32::from_ptr(self.flag.mapped.cast()) }
    }

    /// Waits for the work so far, and leaves a fault for the next `synchronize`. Other threads go on queueing.
    pub(super) fn wait(&self) -> Result<()> {
        let (batch, timeline) = {
            let (commands, _) = &mut *self.queue();
            (commands.submit()?, commands.timeline.clone())
        };
        timeline.wait(batch).or_else(|error| self.queue().0.attempt(|_| Err(error)))
    }

    /// Gives the report, and leaves an empty one.
    fn take_report(&self) -> Result<Report> {
        let ((commands, staging), spot) = (&mut *self.queue(), (self.table.handle, REPORT));
        let (mut report, empty, bytes) = (Report::default(), Report::new(self.flag.address), size_of::<Report>());
        // SAFETY: the spot holds a report, which is integers without padding.
        unsafe {
            staging.download(commands, spot, (&raw mut report).cast(), bytes)?;
            // That has waited for every kernel, and none can be queued, so none writes the flag meanwhile.
            self.flag().store(0, Relaxed);
            staging.upload(commands, std::slice::from_raw_parts((&raw const empty).cast(), bytes), spot)?;
        }
        Ok(report)
    }

    /// # Safety
    /// The pipeline is this device's, and was generated for these parameters and blocks.
    unsafe fn dispatch(&self, pipeline: vk::Pipeline, blocks: u32, params: &[u32]) -> Result<()> {
        use vk::PipelineStageFlags as Stage;
        let ((commands, _), address) =
            (&mut *self.queue(), [self.table.address as u32, (self.table.address >> 32) as u32]);
        let pushed = if self.dialect.pushes(params.len()) {
            params
        } else {
            // SAFETY: the table has room for any kernel's parameters.
            commands.record(Stage::TRANSFER, 0, |device, buffer| unsafe {
                device.cmd_update_buffer(buffer, self.table.handle, 0, bytemuck::cast_slice(params))
            })?;
            &address
        };
        let mut constants = [0; 64];
        constants[1..][..pushed.len()].copy_from_slice(pushed);
        (0..blocks).step_by(self.grid as usize).try_for_each(|first| {
            constants[0] = first;
            let (blocks, constants) =
                (self.grid.min(blocks - first), bytemuck::cast_slice(&constants[..=pushed.len()]));
            // SAFETY: passed on to the caller. The constants and the blocks are within the device's limits.
            commands.record(Stage::COMPUTE_SHADER, blocks, |device, buffer| unsafe {
                device.cmd_bind_pipeline(buffer, vk::PipelineBindPoint::COMPUTE, pipeline);
                device.cmd_push_constants(buffer, self.pipelines.layout, vk::ShaderStageFlags::COMPUTE, 0, constants);
                device.cmd_dispatch(buffer, blocks, 1, 1);
            })
        })
    }

    fn compile(&self, dialect: &Dialect, kernel: &Kernel) -> Result<vk::Pipeline> {
        let code = dialect.print(kernel);
        tracing::trace!(kernel = kernel.name, words = code.len(), "generated a kernel");
        self.pipelines.compile(&code, &kernel.name)
    }

    /// Runs a kernel of the self-test, whose parameters are the addresses of `inputs` and of its `results` words.
    ///
    /// # Safety
    /// In these blocks the kernel reaches no other memory.
    pub unsafe fn run_once(
        &self,
        dialect: &Dialect,
        kernel: &Kernel,
        blocks: usize,
        inputs: &[u64],
        results: usize,
    ) -> Result<Vec<u64>> {
        let (pipeline, mut outputs, start) =
            (self.compile(dialect, kernel)?, vec![0_u64; results], size_of_val(inputs) as u64);
        let buffer = Buffer::new(&self.context, 8 * (inputs.len() + results), Residence::Device)?;
        let params = [buffer.address, buffer.address + start];
        // SAFETY: the buffer has room for both, and outlives the work: the download waits, and so does a failure.
        unsafe {
            let upload = |(commands, staging): &mut (Commands, Staging)| {
                staging.upload(commands, bytemuck::cast_slice(inputs), (buffer.handle, 0))
            };
            upload(&mut self.queue())?;
            self.dispatch(pipeline, blocks as u32, bytemuck::cast_slice(&params))?;
            let (commands, staging) = &mut *self.queue();
            staging.download(commands, (buffer.handle, start), outputs.as_mut_ptr().cast(), 8 * results)?;
        }
        Ok(outputs)
    }

    /// The fault that finished kernels have reported, once.
    fn fault(&self) -> Result<()> {
        if self.flag().load(Relaxed) == 0 {
            return Ok(());
        }
        self.kernels.error(&self.take_report()?).map_or(Ok(()), Err)
    }
}

impl Queue for Gpu {
    fn limits(&self) -> &Limits {
        &self.dialect.limits
    }

    fn number_call(&self) -> u16 {
        self.calls.fetch_add(1, Relaxed) as u16
    }

    fn launch(&self, mut launch: Launch<'_>) -> Result<()> {
        let (pipeline, tag) =
            self.kernels.get(launch.key, || self.compile(&self.dialect, &(launch.generate)()), drop)?;
        // SAFETY: the kernel was generated for this device and these parameters, which describe validated operands.
        unsafe { self.dispatch(pipeline, launch.blocks, launch.params(self.table.address + REPORT, tag)) }
    }
}

// SAFETY: buffers are aligned to 16 bytes or more, and blocks in them to 256. The queue orders all work and reuse.
unsafe impl Driver for Gpu {
    fn description(&self) -> String {
        self.description.clone()
    }

    fn supports(&self, dtype: polyop_core::DType) -> bool {
        self.dialect.limits.supports(dtype)
    }

    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        self.memory.allocate(&self.context, bytes, || self.wait())
    }

    unsafe fn free(&self, memory: NonNull<u8>, bytes: usize) {
        self.memory.pool.give(memory, bytes, |block, bytes| self.memory.release(block, bytes, || self.wait()));
    }

    unsafe fn upload(&self, from: &[u8], to: *mut u8) -> Result<()> {
        if from.is_empty() {
            return Ok(());
        }
        let (to, (commands, staging)) = (self.memory.locate(to), &mut *self.queue());
        // SAFETY: passed on to the caller.
        unsafe { staging.upload(commands, from, to) }
    }

    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return self.synchronize();
        }
        {
            let (from, (commands, staging)) = (self.memory.locate(from), &mut *self.queue());
            // SAFETY: passed on to the caller.
            unsafe { staging.download(commands, from, to, bytes)? };
        }
        self.fault()
    }

    fn synchronize(&self) -> Result<()> {
        self.wait().and_then(|()| self.fault())
    }

    fn memory_stats(&self) -> MemoryStats {
        self.memory.pool.stats()
    }

    fn set_cache_limit(&self, bytes: usize) -> Result<()> {
        self.memory.pool.set_limit(bytes, |block, bytes| self.memory.release(block, bytes, || self.wait()));
        Ok(())
    }

    fn release_cached_memory(&self) -> Result<()> {
        self.memory.pool.clear(|block, bytes| self.memory.release(block, bytes, || self.wait()));
        Ok(())
    }
}
