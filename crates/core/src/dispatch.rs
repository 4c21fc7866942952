//! Picks an op's kernel for a device.

use std::any::Any;
use std::fmt;
use std::sync::OnceLock;

use crate::Device;
use crate::device::Backend;
use crate::device::registry;
use crate::error::{Result, ensure, error};

/// A typed table of one op's kernels, with a slot for each backend.
///
/// A slot is resolved on first use. After that, [`kernel`](Self::kernel) takes no lock and allocates nothing.
///
/// ```
/// use polyop::kernel::{DispatchStub, register_kernel};
///
/// static GREET: DispatchStub<fn() -> &'static str> = DispatchStub::new("greet");
/// register_kernel!(unsafe GREET, "cpu", || "hello");
///
/// assert_eq!(GREET.kernel(&polyop::Device::cpu())?(), "hello");
/// # Ok::<(), polyop::Error>(())
/// ```
pub struct DispatchStub<K: 'static> {
    name: &'static str,
    fallback: Option<&'static Self>,
    slots: OnceLock<Box<[Slot<K>]>>,
}

/// A kernel, and how it was registered.
type Slot<K> = OnceLock<Result<(K, &'static Registration)>>;

impl<K: Copy + Send + Sync> DispatchStub<K> {
    /// A stub for the op `name`. It must be a `static`: registrations find it by its address.
    pub const fn new(name: &'static str) -> Self {
        Self { name, fallback: None, slots: OnceLock::new() }
    }

    /// A stub that takes the kernel of `fallback` where it has none of its own.
    pub(crate) const fn with_fallback(name: &'static str, fallback: &'static Self) -> Self {
        Self { name, fallback: Some(fallback), slots: OnceLock::new() }
    }

    /// The op's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The kernel for `device`. It is an error if there is none, or more than one.
    #[inline(always)]
    pub fn kernel(&'static self, device: &Device) -> Result<K> {
        self.slot(device.slot()).as_ref().map(|&(kernel, _)| kernel).map_err(Clone::clone)
    }

    /// Whether the kernel for `device` also runs each call's followers.
    pub(crate) fn takes_followers(&'static self, device: &Device) -> Result<bool> {
        self.slot(device.slot()).as_ref().map(|(_, entry)| entry.takes_followers).map_err(Clone::clone)
    }

    /// Whether the kernel for `device` is one that polyop makes from the op's formula.
    pub(crate) fn is_generated(&'static self, device: &Device) -> bool {
        self.slot(device.slot()).as_ref().is_ok_and(|(_, entry)| entry.generated)
    }

    /// Whether `backend` has exactly one kernel.
    pub fn supports(&'static self, backend: &Backend) -> bool {
        registry::slot(backend.name).is_ok_and(|slot| self.slot(slot).is_ok())
    }

    #[inline(always)]
    fn slot(&'static self, slot: usize) -> &'static Result<(K, &'static Registration)> {
        let slots = self.slots.get_or_init(|| registry::entries().iter().map(|_| OnceLock::new()).collect());
        slots[slot]
            .get_or_init(|| self.resolve(registry::entries()[slot].backend).map_err(|error| error.in_op(self.name)))
    }

    fn resolve(&'static self, backend: &Backend) -> Result<(K, &'static Registration)> {
        let Some(best) = Registration::best(self, backend)? else {
            let none = || Err(error!(Unsupported, "no kernel is registered for {}", backend.name));
            return self.fallback.map_or_else(none, |fallback| fallback.resolve(backend));
        };
        Ok((*best.kernel.downcast_ref().expect("`Registration::new` takes a kernel of the stub's type"), best))
    }
}

impl<K> fmt::Debug for DispatchStub<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DispatchStub").field(&self.name).finish()
    }
}

/// One kernel for one slot of a stub.
#[derive(Debug)]
pub struct Registration {
    stub: &'static (dyn Any + Send + Sync),
    backend: &'static str,
    variant: &'static str,
    kernel: &'static (dyn Any + Send + Sync),
    /// Made from a formula, so that a hand-written kernel overrides it.
    generated: bool,
    takes_followers: bool,
    place: &'static str,
}

inventory::collect!(Registration);

impl Registration {
    /// The one that ranks first among those of a stub and a backend.
    fn best(stub: &dyn Any, backend: &Backend) -> Result<Option<&'static Self>> {
        let mut variants = (backend.variants)()?;
        variants.push("");
        let mut candidates: Vec<_> = inventory::iter::<Self>()
            .filter(|entry| std::ptr::addr_eq(entry.stub, stub) && entry.backend.eq_ignore_ascii_case(backend.name))
            .filter_map(|entry| Some(((entry.generated, variants.iter().position(|&v| v == entry.variant)?), entry)))
            .collect();
        candidates.sort_by_key(|&(rank, entry)| (rank, entry.place));
        if let [(rank, best), (other_rank, other), ..] = candidates[..] {
            let (device, a, b) = (backend.name, best.place, other.place);
            ensure!(other_rank != rank, Unsupported, "two kernels are registered for {device}, at {a} and {b}");
        }
        Ok(candidates.first().map(|&(_, best)| best))
    }

    /// Coerces a function or closure to the stub's kernel type.
    pub const fn typed<K>(_stub: &DispatchStub<K>, kernel: K) -> K {
        kernel
    }

    /// A hand-written kernel. An empty variant runs anywhere, and ranks last.
    pub const fn new<K: Send + Sync>(
        stub: &'static DispatchStub<K>,
        backend: &'static str,
        variant: &'static str,
        kernel: &'static K,
        place: &'static str,
    ) -> Self {
        Self { stub, backend, variant, kernel, generated: false, takes_followers: false, place }
    }

    /// Marks the kernel as made from a formula.
    pub const fn generated(self) -> Self {
        Self { generated: true, ..self }
    }

    /// Marks the kernel as one that also runs each call's followers.
    pub const fn with_followers(self) -> Self {
        Self { takes_followers: true, ..self }
    }
}

/// Puts a kernel in a [`DispatchStub`]'s slot for a backend.
///
/// `register_kernel!(unsafe STUB, "cpu", kernel)` serves every CPU. `register_kernel!(unsafe STUB, "cpu" / "avx2", kernel)`
/// is chosen over it where that SIMD level is allowed. Either overrides the kernel made from a formula.
///
/// A last argument `with_followers` says that the kernel also runs each call's [`Followers`](crate::kernel::Followers).
/// Without it, the kernel gets every member of a list as a call of its own.
///
/// # Safety
/// The kernel must do all that its stub asks. In particular, results are not initialised before a kernel runs, so
/// one that succeeds must have written them.
#[macro_export]
macro_rules! register_kernel {
    (unsafe $stub:expr, $backend:literal $(/ $variant:literal)?, $kernel:expr $(, $flag:ident)? $(,)?) => {
        $($crate::register_kernel!(@known $flag);)?
        $crate::__private::inventory::submit!($crate::__private::Registration::new(
            &$stub,
            $backend,
            ::core::concat!($($variant)?),
            &const { $crate::__private::Registration::typed(&$stub, $kernel) },
            ::core::concat!(::core::file!(), ":", ::core::line!()),
        )$(.$flag())?);
    };
    (@known with_followers) => {};
}
