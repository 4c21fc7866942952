//! Runs polyop's ops on any GPU that has a Vulkan driver. Depend on `polyop` instead.
//!
//! Kernels are generated as SPIR-V and compiled by the driver, which is loaded at run time.

mod driver;
mod exact;
mod self_test;
mod settings;
mod spirv;

use driver::Gpu;
use exact::Grade;
use polyop_core::kernel::{Backend, Claim, register_backend};
use polyop_core::{Device, Error, ErrorKind, Result};

register_backend!(
    Backend::new(
        "vulkan",
        || Ok(driver::adapters()?.len()),
        |ordinal| Ok(Box::new(Gpu::open(ordinal, self_test::grade)?))
    )
    .with_claims(Claim::ALL)
    .with_priority(50)
    .with_emulated(|ordinal| driver::adapters().is_ok_and(|all| all.get(ordinal).is_some_and(|one| one.is_software())))
);
polyop_gpu::register_kernels!("vulkan", gpu_of);

fn gpu_of(device: &Device) -> Result<&Gpu> {
    device.driver().ok_or_else(|| Error::new(ErrorKind::DeviceMismatch, format!("{device} is no Vulkan device")))
}

/// The float instructions of a Vulkan device that failed its self-test, and that polyop replaces with exact code. Each
/// is named for people, as `f32 sqrt` is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replacements {
    /// Those that are always replaced.
    pub always: Vec<String>,
    /// Those that only flush subnormals to zero, and are replaced where one may occur.
    pub for_subnormals: Vec<String>,
}

/// What the self-test found when the device was opened.
pub fn replacements(device: &Device) -> Result<Replacements> {
    let grades = &gpu_of(device)?.dialect.grades.0;
    let named =
        |grade| grades.iter().filter(|(_, own)| *own == grade).map(|(operation, _)| operation.to_string()).collect();
    Ok(Replacements { always: named(Grade::Wrong), for_subnormals: named(Grade::Flushes) })
}

/// For polyop's own tests. Not part of the API.
#[doc(hidden)]
pub mod __private {
    use super::exact::Grades;
    pub use super::spirv::Dialect;
    use super::{Device, Gpu, Grade, Result};

    /// A device with a queue of its own, on the GPU of `vulkan:0`.
    pub fn another_device() -> Result<Device> {
        Device::from_driver("vulkan", 0, Gpu::open(0, crate::self_test::grade)?)
    }

    /// The dialect of a made-up device, whose instructions are all exact, or else all flush. It updates `limits`.
    pub fn dialect(limits: &mut polyop_gpu::Limits, is_exact: bool) -> Dialect {
        let grades = Grades::uniform(limits, if is_exact { Grade::Exact } else { Grade::Flushes });
        limits.flushing = grades.flushing();
        let widths = if is_exact { vec![32, 64] } else { Vec::new() };
        let controls = super::spirv::FloatControls {
            subnormals: widths.clone(),
            specials: widths.clone(),
            nearest: widths.clone(),
            fused: widths,
        };
        Dialect { limits: *limits, push_words: 32, controls, grades }
    }
}
