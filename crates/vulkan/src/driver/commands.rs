//! The device's queue. A submission costs as much as many dispatches, so commands are collected in batches.

use std::sync::Arc;

use ash::vk;
use ash::vk::{AccessFlags as Access, PipelineStageFlags as Stage};
use polyop_core::{Error, ErrorKind, Result};

use super::context::Context;
use super::failure;

/// How many batches may be recorded or running at once.
const BATCHES: usize = 8;
/// The work of a batch, in blocks, from which it is worth a submission if the GPU is about to run dry.
const WORTHWHILE: u64 = 1 << 12;
/// The most work in a batch, and in a dispatch. A system resets a GPU on which one submission runs for seconds.
pub(super) const MOST_WORK: u32 = 1 << 18;
/// What a command counts as, beside its blocks.
const COMMAND_WORK: u64 = 128;

/// Counts the batches that have finished.
#[derive(Clone)]
pub(super) struct Timeline(Arc<Context>, vk::Semaphore);

impl Timeline {
    /// Waits for batch number `batch`, which has been submitted. The first has the number 1.
    pub fn wait(&self, batch: u64) -> Result<()> {
        let (semaphores, values) = ([self.1], [batch]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the semaphore lives as long as the device's `Commands`, which its user borrows.
        unsafe { self.0.device.wait_semaphores(&info, u64::MAX) }.map_err(failure("vkWaitSemaphores"))
    }
}

pub(super) struct Commands {
    context: Arc<Context>,
    queue: vk::Queue,
    pool: vk::CommandPool,
    buffers: Vec<vk::CommandBuffer>,
    pub timeline: Timeline,
    submitted: u64,
    /// The work in the batch being recorded, if there is one.
    work: Option<u64>,
    /// The stage of the last command.
    stage: Stage,
    /// The first failure. Commands were lost with it, so no later result can be trusted.
    broken: Option<Error>,
}

impl Commands {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let device = &context.device;
        let mut counting = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let pool = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
            .queue_family_index(context.family);
        // SAFETY: the device was made with one queue of this family. A failure drops the rest.
        unsafe {
            let mut commands = Self {
                context: Arc::clone(context),
                queue: device.get_device_queue(context.family, 0),
                pool: device.create_command_pool(&pool, None).map_err(failure("vkCreateCommandPool"))?,
                buffers: Vec::new(),
                timeline: Timeline(Arc::clone(context), vk::Semaphore::null()),
                submitted: 0,
                work: None,
                stage: Stage::TRANSFER,
                broken: None,
            };
            let buffers = vk::CommandBufferAllocateInfo::default()
                .command_pool(commands.pool)
                .command_buffer_count(BATCHES as u32);
            commands.buffers =
                device.allocate_command_buffers(&buffers).map_err(failure("vkAllocateCommandBuffers"))?;
            let semaphore = vk::SemaphoreCreateInfo::default().push_next(&mut counting);
            commands.timeline.1 = device.create_semaphore(&semaphore, None).map_err(failure("vkCreateSemaphore"))?;
            Ok(commands)
        }
    }

    /// The number of the batch that the next command joins.
    pub fn batch(&self) -> u64 {
        self.submitted + 1
    }

    fn buffer(&self) -> vk::CommandBuffer {
        self.buffers[self.submitted as usize % BATCHES]
    }

    /// Runs a step unless an earlier one has failed. After a failure nothing runs any more, so memory may be freed.
    pub fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.broken.clone().map_or(Ok(()), Err)?;
        step(self).map_err(|error| {
            self.drain();
            let error = Error::new(ErrorKind::Backend, format!("{error}; the device can no longer be used"));
            self.broken.insert(error).clone()
        })
    }

    fn drain(&mut self) {
        // SAFETY: the queue is used only through `&mut self`. If this fails, the device is lost and runs nothing.
        let _ = unsafe { self.context.device.queue_wait_idle(self.queue) };
    }

    /// Has `command` record something of the compute or the transfer stage, to run after all that came before.
    #[inline]
    pub fn record(
        &mut self,
        stage: Stage,
        blocks: u32,
        command: impl FnOnce(&ash::Device, vk::CommandBuffer),
    ) -> Result<()> {
        self.attempt(|this| {
            let work = this.work.map_or_else(|| this.begin().map(|()| 0), Ok)? + COMMAND_WORK + u64::from(blocks);
            this.barrier(stage);
            command(&this.context.device, this.buffer());
            (this.stage, this.work) = (stage, Some(work));
            if work >= MOST_WORK.into() || work >= WORTHWHILE && this.finished()? + 1 >= this.submitted {
                this.end()?;
            }
            Ok(())
        })
    }

    /// Submits what has been recorded, and gives the number of the last batch.
    pub fn submit(&mut self) -> Result<u64> {
        self.attempt(|this| this.work.map_or(Ok(()), |_| this.end()).map(|()| this.submitted))
    }

    /// Waits for a batch, and submits it first if need be.
    pub fn wait(&mut self, batch: u64) -> Result<()> {
        if batch > self.submitted {
            self.submit()?;
        }
        self.attempt(|this| this.timeline.wait(batch.min(this.submitted)))
    }

    fn finished(&self) -> Result<u64> {
        // SAFETY: the semaphore is the device's.
        unsafe { self.context.device.get_semaphore_counter_value(self.timeline.1) }
            .map_err(failure("vkGetSemaphoreCounterValue"))
    }

    fn begin(&mut self) -> Result<()> {
        self.timeline.wait(self.batch().saturating_sub(BATCHES as u64))?;
        let info = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the buffer's last batch has finished.
        unsafe { self.context.device.begin_command_buffer(self.buffer(), &info) }
            .map_err(failure("vkBeginCommandBuffer"))
    }

    /// Puts a stage after the last command. That came after the one before it, also across batches.
    fn barrier(&self, stage: Stage) {
        let accesses = |stage| match stage {
            Stage::COMPUTE_SHADER => (Access::SHADER_READ, Access::SHADER_WRITE),
            Stage::TRANSFER => (Access::TRANSFER_READ, Access::TRANSFER_WRITE),
            _ => (Access::HOST_READ, Access::HOST_WRITE),
        };
        let ((_, written), (read, write)) = (accesses(self.stage), accesses(stage));
        let barrier = [vk::MemoryBarrier::default().src_access_mask(written).dst_access_mask(read | write)];
        // SAFETY: the buffer is being recorded.
        unsafe {
            self.context.device.cmd_pipeline_barrier(
                self.buffer(),
                self.stage,
                stage,
                Default::default(),
                &barrier,
                &[],
                &[],
            )
        };
    }

    fn end(&mut self) -> Result<()> {
        self.barrier(Stage::HOST);
        let (buffers, semaphores, values) = ([self.buffer()], [self.timeline.1], [self.batch()]);
        let mut count = vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let info =
            vk::SubmitInfo::default().command_buffers(&buffers).signal_semaphores(&semaphores).push_next(&mut count);
        // SAFETY: the buffer is being recorded, and the queue is used only through `&mut self`.
        unsafe {
            self.context.device.end_command_buffer(buffers[0]).map_err(failure("vkEndCommandBuffer"))?;
            self.context
                .device
                .queue_submit(self.queue, &[info], vk::Fence::null())
                .map_err(failure("vkQueueSubmit"))?;
        }
        (self.submitted, self.work) = (values[0], None);
        Ok(())
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        self.drain();
        // SAFETY: nothing is running. Destroying null does nothing.
        unsafe {
            self.context.device.destroy_command_pool(self.pool, None);
            self.context.device.destroy_semaphore(self.timeline.1, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::{CStr, c_void};

    use super::*;

    extern "system" fn succeed() -> vk::Result {
        vk::Result::SUCCESS
    }

    extern "system" fn lose() -> vk::Result {
        vk::Result::ERROR_DEVICE_LOST
    }

    #[test]
    fn a_lost_device_is_named_by_every_later_call() {
        let find =
            |name: &CStr| if name == c"vkQueueSubmit" { lose as *const c_void } else { succeed as *const c_void };
        // SAFETY: on 64-bit targets the caller cleans up arguments, so a function may ignore them. What these leave
        // unwritten are handles, which only go back to them.
        let device = unsafe { ash::Device::load_with(find, vk::Device::null()) };
        let mut commands = Commands::new(&Arc::new(Context::new(device, 0, Default::default()))).unwrap();
        commands.record(Stage::TRANSFER, 0, |_, _| ()).unwrap();
        for result in [commands.wait(1), commands.record(Stage::TRANSFER, 0, |_, _| panic!()), commands.wait(0)] {
            assert!(result.unwrap_err().to_string().starts_with("the Vulkan device was lost (vkQueueSubmit"));
        }
    }
}
