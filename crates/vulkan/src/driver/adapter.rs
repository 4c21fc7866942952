//! A physical device: what it can do, and opening it.

use std::ffi::{CStr, c_void};

use ash::vk;
use polyop_core::Result;
use polyop_gpu::Limits;

use super::context::Context;
use super::{failure, unavailable};
use crate::settings::Settings;
use crate::spirv::{Dialect, FloatControls};

/// The features that polyop needs, and then those that it uses if they are there.
const FEATURES: [&str; 10] = [
    "shaderInt64",
    "bufferDeviceAddress",
    "storageBuffer8BitAccess",
    "storageBuffer16BitAccess",
    "timelineSemaphore",
    "subgroupShuffleRelative",
    "subgroupBallot",
    "shaderFloat64",
    "shaderBufferInt64Atomics",
    "shaderFma",
];
const NEEDED: usize = 7;
const FMA: &CStr = c"VK_KHR_shader_fma";

/// `VkPhysicalDeviceShaderFmaFeaturesKHR`, which is newer than `ash`.
#[repr(C)]
struct FmaFeatures {
    s_type: vk::StructureType,
    p_next: *mut c_void,
    /// For 16, 32 and 64 bits.
    widths: [vk::Bool32; 3],
}

// SAFETY: it has the layout of a structure that extends this one.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for FmaFeatures {}
// SAFETY: likewise.
unsafe impl vk::ExtendsDeviceCreateInfo for FmaFeatures {}

impl FmaFeatures {
    fn new(widths: [vk::Bool32; 3]) -> Self {
        Self { s_type: vk::StructureType::from_raw(1_000_579_000), p_next: std::ptr::null_mut(), widths }
    }
}

pub(crate) struct Adapter {
    instance: &'static ash::Instance,
    handle: vk::PhysicalDevice,
    properties: vk::PhysicalDeviceProperties,
}

/// An open device, and what is known of it.
pub(super) struct Opened {
    pub context: Context,
    /// Without grades.
    pub dialect: Dialect,
    pub description: String,
    /// The most bytes in one allocation, and the most blocks in one dispatch.
    pub allocation_cap: usize,
    pub grid: u32,
    pub replaces_all: bool,
}

fn string(text: std::result::Result<&CStr, impl Sized>) -> String {
    text.unwrap_or_default().to_string_lossy().into_owned()
}

fn widths(flags: [vk::Bool32; 3]) -> Vec<u32> {
    [16, 32, 64].into_iter().zip(flags).filter_map(|(width, flag)| (flag == vk::TRUE).then_some(width)).collect()
}

impl Adapter {
    /// # Safety
    /// The handle is one of the instance's.
    pub(super) unsafe fn new(instance: &'static ash::Instance, handle: vk::PhysicalDevice) -> Self {
        // SAFETY: passed on to the caller.
        Self { instance, handle, properties: unsafe { instance.get_physical_device_properties(handle) } }
    }

    pub(super) fn name(&self) -> String {
        string(self.properties.device_name_as_c_str())
    }

    /// Its place among the kinds of device, the best first, and the word for its kind.
    pub(super) fn rank(&self) -> (u8, &'static str) {
        match self.properties.device_type {
            vk::PhysicalDeviceType::DISCRETE_GPU => (0, "discrete"),
            vk::PhysicalDeviceType::INTEGRATED_GPU => (1, "integrated"),
            vk::PhysicalDeviceType::CPU => (3, "software"),
            _ => (2, "virtual"),
        }
    }

    pub fn is_software(&self) -> bool {
        self.properties.device_type == vk::PhysicalDeviceType::CPU
    }

    pub(super) fn open(&self) -> Result<Opened> {
        let (&Self { instance, handle, properties }, settings) = (self, Settings::read(&FEATURES)?);
        let version = format!(
            "Vulkan {}.{}",
            vk::api_version_major(properties.api_version),
            vk::api_version_minor(properties.api_version)
        );
        if properties.api_version < vk::API_VERSION_1_2 {
            return Err(unavailable(format!("its driver has {version}, but polyop needs 1.2")));
        }
        // SAFETY: the handle is the instance's.
        let extensions = unsafe { instance.enumerate_device_extension_properties(handle) }
            .map_err(failure("vkEnumerateDeviceExtensionProperties"))?;
        let has_extension =
            |name: &CStr| extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name));

        let (mut first, mut second, mut third) = <(
            vk::PhysicalDeviceVulkan11Properties,
            vk::PhysicalDeviceVulkan12Properties,
            vk::PhysicalDeviceVulkan13Properties,
        )>::default();
        let (mut early, mut late) =
            <(vk::PhysicalDeviceVulkan11Features, vk::PhysicalDeviceVulkan12Features)>::default();
        let mut fma = FmaFeatures::new([0; 3]);
        let mut all_properties = vk::PhysicalDeviceProperties2::default().push_next(&mut first).push_next(&mut second);
        if properties.api_version >= vk::API_VERSION_1_3 {
            all_properties = all_properties.push_next(&mut third);
        }
        let mut all_features = vk::PhysicalDeviceFeatures2::default().push_next(&mut early).push_next(&mut late);
        if has_extension(FMA) {
            all_features = all_features.push_next(&mut fma);
        }
        // SAFETY: the device knows every structure in the chains.
        let (basic, families, memory) = unsafe {
            instance.get_physical_device_properties2(handle, &mut all_properties);
            instance.get_physical_device_features2(handle, &mut all_features);
            (
                all_features.features,
                instance.get_physical_device_queue_family_properties(handle),
                instance.get_physical_device_memory_properties(handle),
            )
        };
        // Where the size of subgroups varies, the least is the one that always holds.
        let subgroup =
            [first.subgroup_size, third.min_subgroup_size].into_iter().filter(|&size| size > 0).min().unwrap_or(0);
        let subgroups_can = |flag| (subgroup >= 4 && first.subgroup_supported_operations.contains(flag)).into();
        let present = [
            basic.shader_int64,
            late.buffer_device_address,
            late.storage_buffer8_bit_access,
            early.storage_buffer16_bit_access,
            late.timeline_semaphore,
            subgroups_can(vk::SubgroupFeatureFlags::SHUFFLE_RELATIVE),
            subgroups_can(vk::SubgroupFeatureFlags::BALLOT),
            basic.shader_float64,
            late.shader_buffer_int64_atomics,
            fma.widths[1],
        ];
        let has: [_; 10] =
            std::array::from_fn(|index| present[index] == vk::TRUE && !settings.hidden.contains(&FEATURES[index]));
        let missing: Vec<_> = (0..NEEDED).filter(|&index| !has[index]).map(|index| FEATURES[index]).collect();
        let family = families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
        let ([.., has_f64, has_long_atomics, has_fma], Some(family), []) = (has, family, &missing[..]) else {
            let missing = if missing.is_empty() { "a compute queue".into() } else { missing.join(" and ") };
            return Err(unavailable(format!("it lacks {missing}")));
        };

        let fused = [0, has_fma.into(), u32::from(has_fma && has_f64) & fma.widths[2]];
        let device = self.create(
            family as u32,
            [has_f64, has_long_atomics],
            fused,
            has_extension(ash::khr::portability_subset::NAME),
        )?;
        let context = Context::new(device, family as u32, memory);
        let (own, or_least) = (properties.limits, |own: u32, least: u32| if settings.has_least { least } else { own });
        let threads = or_least(own.max_compute_work_group_invocations.min(own.max_compute_work_group_size[0]), 128);
        let limits = Limits {
            threads: if threads >= 256 && own.max_compute_shared_memory_size >= 32 << 10 { 256 } else { 128 },
            subgroup: or_least(subgroup.min(32), 4) as usize,
            shared_bytes: or_least(own.max_compute_shared_memory_size, 16 << 10).min(48 << 10) as usize,
            // With twice as much, a variance takes twice as long on NVIDIA's driver, though not through CUDA.
            modest_shared_bytes: 14_000,
            param_words: super::TABLE_WORDS,
            packs_bf16: false,
            has_long_atomics,
            has_f64,
            flushing: Default::default(),
            emulates: [false; 2],
        };
        let controls = FloatControls {
            subnormals: widths([
                second.shader_denorm_preserve_float16,
                second.shader_denorm_preserve_float32,
                second.shader_denorm_preserve_float64,
            ]),
            specials: widths([
                second.shader_signed_zero_inf_nan_preserve_float16,
                second.shader_signed_zero_inf_nan_preserve_float32,
                second.shader_signed_zero_inf_nan_preserve_float64,
            ]),
            nearest: widths([
                second.shader_rounding_mode_rte_float16,
                second.shader_rounding_mode_rte_float32,
                second.shader_rounding_mode_rte_float64,
            ]),
            fused: widths(fused),
        };
        let caps = [first.max_memory_allocation_size, third.max_buffer_size, u64::from(settings.has_least) << 30];
        let driver = [second.driver_name_as_c_str(), second.driver_info_as_c_str()].map(string).join(" ");
        let (kind, gibibytes, lack) =
            (self.rank().1, context.memory_bytes() >> 30, if has_f64 { "" } else { ", no f64" });
        Ok(Opened {
            description: format!("{}, {kind}, {gibibytes} GiB, {version}, driver {driver}{lack}", self.name()),
            dialect: Dialect {
                limits,
                push_words: or_least(own.max_push_constants_size, 128).min(256) as usize / 4,
                controls,
                grades: Default::default(),
            },
            allocation_cap: caps.into_iter().filter(|&cap| cap > 0).min().unwrap_or(1 << 30) as usize,
            grid: or_least(own.max_compute_work_group_count[0], 65_535),
            replaces_all: settings.replaces_all,
            context,
        })
    }

    /// A device with one queue, the features that polyop needs, and those of the others that it has.
    fn create(
        &self,
        family: u32,
        [f64, long_atomics]: [bool; 2],
        fused: [u32; 3],
        is_subset: bool,
    ) -> Result<ash::Device> {
        let basic = vk::PhysicalDeviceFeatures::default().shader_int64(true).shader_float64(f64);
        let mut early = vk::PhysicalDeviceVulkan11Features::default().storage_buffer16_bit_access(true);
        let late = vk::PhysicalDeviceVulkan12Features::default().buffer_device_address(true).timeline_semaphore(true);
        let (mut late, mut fma) =
            (late.storage_buffer8_bit_access(true).shader_buffer_int64_atomics(long_atomics), FmaFeatures::new(fused));
        let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[0.5])];
        let extensions = [(ash::khr::portability_subset::NAME, is_subset), (FMA, fused != [0; 3])];
        let names: Vec<_> =
            extensions.into_iter().filter_map(|(name, is_used)| is_used.then_some(name.as_ptr())).collect();
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&names);
        let info = info.enabled_features(&basic).push_next(&mut early).push_next(&mut late);
        let info = if fused == [0; 3] { info } else { info.push_next(&mut fma) };
        // SAFETY: the device has each of these, and the structures outlive the call.
        unsafe { self.instance.create_device(self.handle, &info, None) }.map_err(failure("vkCreateDevice"))
    }
}
