//! The Vulkan loader, which is opened at run time. Every call into it is in this module.

mod adapter;
mod commands;
mod context;
mod gpu;
mod memory;
mod pipelines;
mod ranges;
mod transfer;

use std::sync::OnceLock;

use adapter::Adapter;
use ash::vk;
pub(crate) use gpu::Gpu;
use polyop_core::{Error, ErrorKind, Result};

/// The most words in a kernel's parameters.
const TABLE_WORDS: usize = 8192;

pub(crate) fn unavailable(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::DeviceUnavailable, reason.to_string())
}

/// Turns the result of a Vulkan function into an error that names it.
fn failure(function: &'static str) -> impl Fn(vk::Result) -> Error {
    move |result| match result {
        vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY => {
            Error::new(ErrorKind::OutOfMemory, format!("{function} failed: {result}"))
        }
        vk::Result::ERROR_DEVICE_LOST => {
            let causes = "a kernel ran too long, or the GPU was reset or removed";
            Error::new(ErrorKind::Backend, format!("the Vulkan device was lost ({function} said so): {causes}"))
        }
        _ => Error::new(ErrorKind::Backend, format!("{function} failed: {result} ({result:?})")),
    }
}

/// The machine's devices: the discrete ones first, then the integrated ones, and those in software last.
pub(crate) fn adapters() -> Result<&'static [Adapter]> {
    static ADAPTERS: OnceLock<Result<Vec<Adapter>>> = OnceLock::new();
    let adapters =
        ADAPTERS.get_or_init(|| load().map_err(|error| unavailable(format!("vulkan is unavailable: {error}"))));
    adapters.as_deref().map_err(Error::clone)
}

fn load() -> Result<Vec<Adapter>> {
    static ENTRY: OnceLock<ash::Entry> = OnceLock::new();
    static INSTANCE: OnceLock<ash::Instance> = OnceLock::new();
    // SAFETY: the loader does nothing on loading that depends on the caller. It is never unloaded.
    let entry =
        unsafe { ash::Entry::load() }.map_err(|error| unavailable(format!("its loader did not load: {error}")))?;
    let entry = ENTRY.get_or_init(|| entry);
    // SAFETY: the structures are filled in, and outlive the calls. The instance is never destroyed.
    unsafe {
        // Without this extension the loader hides MoltenVK.
        let portability = ash::khr::portability_enumeration::NAME;
        let known = entry
            .enumerate_instance_extension_properties(None)
            .map_err(failure("vkEnumerateInstanceExtensionProperties"))?;
        let application = vk::ApplicationInfo::default().engine_name(c"polyop").api_version(vk::API_VERSION_1_3);
        let (mut info, names) =
            (vk::InstanceCreateInfo::default().application_info(&application), [portability.as_ptr()]);
        if known.iter().any(|extension| extension.extension_name_as_c_str() == Ok(portability)) {
            info = info.enabled_extension_names(&names).flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        let no_device = || unavailable("the loader found no driver with a device; install the GPU's Vulkan driver");
        let none_or = |function| {
            move |result| match result {
                vk::Result::ERROR_INCOMPATIBLE_DRIVER | vk::Result::ERROR_INITIALIZATION_FAILED => no_device(),
                _ => failure(function)(result),
            }
        };
        let instance = entry.create_instance(&info, None).map_err(none_or("vkCreateInstance"))?;
        let instance = INSTANCE.get_or_init(|| instance);
        let handles = instance.enumerate_physical_devices().map_err(none_or("vkEnumeratePhysicalDevices"))?;
        let mut adapters: Vec<_> = handles.into_iter().map(|handle| Adapter::new(instance, handle)).collect();
        adapters.sort_by_key(Adapter::rank);
        if adapters.is_empty() { Err(no_device()) } else { Ok(adapters) }
    }
}
