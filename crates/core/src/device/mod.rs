//! Devices: naming, opening and choosing them.

mod backend;
pub(crate) mod cached;
mod handle;
pub(crate) mod pool;
pub(crate) mod registry;

use std::any::Any;
use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

pub use backend::{Backend, Claim, Driver, MemoryStats};
use handle::Handle;

use crate::error::{Error, Result, error};

/// Where tensors live and ops run: `cpu`, `cuda:0`, `vulkan:0`, or a device of another backend.
///
/// ```
/// # use polyop::Device;
/// let device = Device::best();
/// assert_eq!("CPU".parse::<Device>()?, Device::cpu());
/// # Ok::<(), polyop::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Device(Handle);

/// What [`Device::choose`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceChoice {
    /// The device to use.
    pub device: Device,
    /// Why each preferred device was passed over.
    pub passed_over: Vec<Error>,
}

impl Device {
    /// Checks that another operand of a call is on this device too.
    #[inline(always)]
    pub(crate) fn check_same(&self, other: &Self) -> Result<()> {
        crate::error::ensure!(self == other, DeviceMismatch, "operands are on {self} and {other}; move one with `to`");
        Ok(())
    }

    /// The CPU.
    #[inline]
    pub fn cpu() -> Self {
        static CPU: OnceLock<Device> = OnceLock::new();
        CPU.get_or_init(|| Self::open("cpu", 0).expect("the `polyop` crate links the CPU backend")).clone()
    }

    /// Device number `ordinal` of a backend.
    pub fn open(backend: &str, ordinal: usize) -> Result<Self> {
        registry::open(registry::slot(backend)?, ordinal)
    }

    /// A device of a registered backend around a driver that the caller has made. It is distinct from
    /// every other device, and lives as long as its clones and tensors.
    pub fn from_driver(backend: &str, ordinal: usize, driver: impl Driver) -> Result<Self> {
        let handle = Handle::new(registry::slot(backend)?, ordinal, Box::new(driver), true);
        crate::error::ensure!(!handle.is_cpu, DeviceUnavailable, "there is only one cpu device");
        Ok(Self(handle))
    }

    /// Every device that opens, best first.
    pub fn all() -> Vec<Self> {
        let ordinals = |backend: &Backend| 0..(backend.count)().unwrap_or(0);
        let named =
            Backend::all().flat_map(|backend| ordinals(backend).map(|ordinal| Self::open(backend.name, ordinal)));
        let mut devices: Vec<_> = named.flatten().collect();
        devices.sort_by_key(Self::is_emulated);
        devices
    }

    /// The device that `POLYOP_DEVICE` names, else a GPU, else the CPU: the first of these that opens.
    ///
    /// Among GPUs it prefers CUDA, then a discrete and then an integrated one through Vulkan.
    pub fn best() -> Self {
        Self::choose().device
    }

    /// [`best`](Self::best), with the reasons for passing over other devices.
    pub fn choose() -> DeviceChoice {
        let mut passed_over = Vec::new();
        let asked = std::env::var_os("POLYOP_DEVICE").map(|name| name.to_string_lossy().into_owned());
        let asked = asked.filter(|name| !name.trim().is_empty()).map(|name| {
            let device = name.parse::<Self>().map_err(|error| error.in_op(format!("POLYOP_DEVICE={name}")));
            device.inspect_err(|error| tracing::warn!(%error, "ignoring the requested device"))
        });
        let devices_of = |backend: &'static Backend| {
            // A backend without devices is still asked for its first, whose error says why it has none.
            (0..(backend.count)().unwrap_or(0).max(1)).map(|ordinal| match (backend.is_emulated)(ordinal) {
                true => Err(error!(DeviceUnavailable, "{}:{ordinal} is no GPU, but runs in software", backend.name)),
                false => Self::open(backend.name, ordinal),
            })
        };
        let candidates = asked.into_iter().chain(Backend::all().flat_map(devices_of));
        let device = candidates.filter_map(|device| device.map_err(|error| passed_over.push(error)).ok()).next();
        let device = device.unwrap_or_else(Self::cpu);
        tracing::info!(%device, ?passed_over, "chose a device");
        DeviceChoice { device, passed_over }
    }

    #[inline]
    pub(crate) fn slot(&self) -> usize {
        self.0.slot
    }

    #[inline]
    pub(crate) fn dyn_driver(&self) -> &dyn Driver {
        &*self.0.driver
    }

    #[inline]
    pub(crate) fn is_adopted(&self) -> bool {
        self.0.is_adopted
    }

    /// Its driver, if that is a `D`. This is how a kernel reaches its backend's state.
    #[inline]
    pub fn driver<D: Driver>(&self) -> Option<&D> {
        (self.dyn_driver() as &dyn Any).downcast_ref()
    }

    /// Its kind.
    pub fn backend(&self) -> &'static Backend {
        registry::entries()[self.slot()].backend
    }

    /// Its number among the devices of its kind.
    pub fn ordinal(&self) -> usize {
        self.0.ordinal
    }

    /// Whether it is the CPU.
    #[inline]
    pub fn is_cpu(&self) -> bool {
        self.0.is_cpu
    }

    /// Whether it only imitates a GPU in software, as lavapipe does.
    pub fn is_emulated(&self) -> bool {
        (self.backend().is_emulated)(self.ordinal())
    }

    /// The hardware, for people.
    pub fn description(&self) -> String {
        self.dyn_driver().description()
    }

    /// Whether its ops take tensors of this dtype. Some GPUs lack `f64`, and with it `c128`.
    pub fn supports(&self, dtype: crate::DType) -> bool {
        self.dyn_driver().supports(dtype)
    }

    /// Waits for the work queued so far, and reports a fault that it met.
    pub fn synchronize(&self) -> Result<()> {
        self.dyn_driver().synchronize()
    }

    /// How much memory its tensors hold, and how much is kept for reuse.
    pub fn memory_stats(&self) -> MemoryStats {
        self.dyn_driver().memory_stats()
    }

    /// Caps the freed memory that is kept for reuse.
    pub fn set_cache_limit(&self, bytes: usize) -> Result<()> {
        self.dyn_driver().set_cache_limit(bytes)
    }

    /// Returns the memory that is kept for reuse to the system.
    pub fn release_cached_memory(&self) -> Result<()> {
        self.dyn_driver().release_cached_memory()
    }
}

impl FromStr for Device {
    type Err = Error;

    /// Opens a name such as `cpu`, `cuda` or `vulkan:1`, in any letter case.
    fn from_str(name: &str) -> Result<Self> {
        let (backend, ordinal) = name.split_once(':').unwrap_or((name, "0"));
        let ordinal = ordinal.trim().parse();
        let ordinal = ordinal
            .map_err(|_| error!(Argument, "{name:?} is no device name; write a name such as cpu, vulkan or cuda:1"))?;
        Self::open(backend.trim(), ordinal)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (backend, ordinal) = (self.backend().name, self.ordinal());
        match self.is_adopted() {
            false if self.is_cpu() => f.pad(backend),
            false => f.pad(&format!("{backend}:{ordinal}")),
            true => f.pad(&format!("{backend}:{ordinal} (adopted, {:p})", &*self.0)),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
