//! A logical device, and buffers of its memory.

use std::sync::Arc;

use ash::vk;
use polyop_core::Result;

use super::{failure, unavailable};

pub(super) struct Context {
    pub device: ash::Device,
    /// The family of its one queue.
    pub family: u32,
    memory: vk::PhysicalDeviceMemoryProperties,
}

impl Context {
    pub fn new(device: ash::Device, family: u32, memory: vk::PhysicalDeviceMemoryProperties) -> Self {
        Self { device, family, memory }
    }

    /// The size of its largest heap of device memory.
    pub fn memory_bytes(&self) -> usize {
        let heaps = self.memory.memory_heaps_as_slice().iter();
        heaps
            .filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL))
            .map(|heap| heap.size as usize)
            .max()
            .unwrap_or(0)
    }

    /// The best of the types of memory that have a bit in `allowed`. A device lists the faster ones first.
    fn memory_type(&self, allowed: u32, place: Residence) -> Result<u32> {
        use vk::MemoryPropertyFlags as Flags;
        let visible = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
        let wishes = if place == Residence::Host {
            [visible | Flags::HOST_CACHED, visible]
        } else {
            [Flags::DEVICE_LOCAL, Flags::empty()]
        };
        let find = |wish| {
            (0..)
                .zip(self.memory.memory_types_as_slice())
                .find(|(index, kind)| allowed >> index & 1 == 1 && kind.property_flags.contains(wish))
        };
        wishes
            .into_iter()
            .find_map(find)
            .map(|(index, _)| index)
            .ok_or_else(|| unavailable("it has no memory for buffers"))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: everything that was made from the device holds on to this.
        unsafe { self.device.destroy_device(None) };
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Residence {
    Device,
    /// The host's memory, which kernels and copies reach too.
    Host,
}

/// A buffer with an allocation of its own. Its owner waits for the queue before dropping it.
pub(super) struct Buffer {
    context: Arc<Context>,
    memory: vk::DeviceMemory,
    pub handle: vk::Buffer,
    /// Where kernels find it.
    pub address: u64,
    /// Where the host finds it, or null.
    pub mapped: *mut u8,
}

// SAFETY: the handles and the mapping may be used from any thread.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn new(context: &Arc<Context>, bytes: usize, place: Residence) -> Result<Self> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::STORAGE_BUFFER | Usage::SHADER_DEVICE_ADDRESS | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let (device, info) = (&context.device, vk::BufferCreateInfo::default().size(bytes as u64).usage(usage));
        let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        // SAFETY: each handle is the device's, and the memory is what the buffer asks for. A failure drops the rest.
        unsafe {
            let handle = device.create_buffer(&info, None).map_err(failure("vkCreateBuffer"))?;
            let mut buffer = Self {
                context: Arc::clone(context),
                memory: vk::DeviceMemory::null(),
                handle,
                address: 0,
                mapped: std::ptr::null_mut(),
            };
            let needs = device.get_buffer_memory_requirements(handle);
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(context.memory_type(needs.memory_type_bits, place)?);
            buffer.memory =
                device.allocate_memory(&info.push_next(&mut flags), None).map_err(failure("vkAllocateMemory"))?;
            device.bind_buffer_memory(handle, buffer.memory, 0).map_err(failure("vkBindBufferMemory"))?;
            buffer.address = device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(handle));
            if place == Residence::Host {
                buffer.mapped = device
                    .map_memory(buffer.memory, 0, vk::WHOLE_SIZE, Default::default())
                    .map_err(failure("vkMapMemory"))?
                    .cast();
            }
            Ok(buffer)
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: no queued command uses it. Freeing null memory does nothing.
        unsafe {
            self.context.device.destroy_buffer(self.handle, None);
            self.context.device.free_memory(self.memory, None);
        }
    }
}
