//! The CPU as a device: host memory, and the kernels that are no formulas.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use polyop_core::__private::{Pool, pool_threads};
use polyop_core::kernel::{
    Backend, COMPACT, CROSS, Claim, Driver, GATHER, MATMUL, SCATTER, SORT, cross_by_components, register_backend,
    register_kernel,
};
use polyop_core::{Error, ErrorKind, MemoryStats, Result};

register_backend!(
    Backend::new("cpu", || Ok(1), |_| Ok(Box::new(Host(Pool::new(CACHE_LIMIT)))))
        .with_claims(Claim::ALL)
        .with_priority(0)
        .with_variants(crate::level::levels)
);
// SAFETY: unless it fails, each kernel has written every element of its result.
register_kernel!(unsafe GATHER, "cpu", crate::gather::kernel);
register_kernel!(unsafe SORT, "cpu", crate::sort::kernel);
register_kernel!(unsafe SCATTER, "cpu", crate::scatter::kernel);
register_kernel!(unsafe COMPACT, "cpu", crate::compact::kernel);
register_kernel!(unsafe MATMUL, "cpu", crate::matmul::kernel);
register_kernel!(unsafe CROSS, "cpu", cross_by_components);

const CACHE_LIMIT: usize = 1 << 30;
/// Up to this size the global allocator is faster than the pool, and such blocks are not counted.
const UNPOOLED: usize = 512;
const HUGE_PAGE: usize = 2 << 20;

struct Host(Pool);

fn layout(bytes: usize) -> Layout {
    let alignment = match bytes {
        ..=UNPOOLED => 16,
        _ if bytes < 2 * HUGE_PAGE => 64,
        _ => HUGE_PAGE,
    };
    Layout::from_size_align(bytes, alignment).expect("a tensor has at most half of the address space")
}

/// Linux may grant more memory than the machine has, and then kill the process that touches it.
#[cfg(target_os = "linux")]
fn exceeds_the_machine(bytes: usize) -> bool {
    let mut info = std::mem::MaybeUninit::<libc::sysinfo>::uninit();
    // SAFETY: the call fills the structure if it succeeds.
    let info = unsafe { (libc::sysinfo(info.as_mut_ptr()) == 0).then(|| info.assume_init()) };
    info.is_some_and(|info| bytes as u128 > (info.totalram as u128 + info.totalswap as u128) * info.mem_unit as u128)
}

#[inline]
fn create(bytes: usize) -> Result<NonNull<u8>> {
    let no_room = || Error::new(ErrorKind::OutOfMemory, format!("the cpu has no room for {bytes} bytes"));
    #[cfg(target_os = "linux")]
    if bytes > 64 * HUGE_PAGE && exceeds_the_machine(bytes) {
        return Err(no_room());
    }
    // SAFETY: a driver is never asked for 0 bytes.
    let block = NonNull::new(unsafe { alloc::alloc(layout(bytes)) }).ok_or_else(no_room)?;
    #[cfg(all(target_os = "linux", not(miri)))]
    if bytes >= 2 * HUGE_PAGE {
        // SAFETY: advice on a page-aligned block of our own changes no contents, and may be ignored.
        unsafe { libc::madvise(block.as_ptr().cast(), bytes, libc::MADV_HUGEPAGE) };
    }
    Ok(block)
}

#[inline]
fn release(block: NonNull<u8>, bytes: usize) {
    // SAFETY: this private function gets only blocks that `create` made with that size, once each.
    unsafe { alloc::dealloc(block.as_ptr(), layout(bytes)) }
}

// SAFETY: blocks come from the global allocator with at least 16-byte alignment, and work is synchronous.
unsafe impl Driver for Host {
    fn description(&self) -> String {
        let level = crate::simd_level().map_or_else(|error| error.to_string(), str::to_owned);
        format!("{}, {level}, {} threads", std::env::consts::ARCH, pool_threads())
    }

    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        if bytes > UNPOOLED {
            return self.0.take(bytes, create, release);
        }
        create(bytes).or_else(|_| self.release_cached_memory().and_then(|()| create(bytes)))
    }

    unsafe fn free(&self, memory: NonNull<u8>, bytes: usize) {
        if bytes <= UNPOOLED { release(memory, bytes) } else { self.0.give(memory, bytes, release) }
    }

    unsafe fn upload(&self, from: &[u8], to: *mut u8) -> Result<()> {
        // SAFETY: both are host memory, by the caller's contract.
        unsafe { self.download(from.as_ptr(), to, from.len()) }
    }

    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: both are host memory of that size, and a destination never overlaps a source.
        unsafe { std::ptr::copy_nonoverlapping(from, to, bytes) };
        Ok(())
    }

    fn memory_stats(&self) -> MemoryStats {
        self.0.stats()
    }

    fn set_cache_limit(&self, bytes: usize) -> Result<()> {
        self.0.set_limit(bytes, release);
        Ok(())
    }

    fn release_cached_memory(&self) -> Result<()> {
        self.0.clear(release);
        Ok(())
    }
}
