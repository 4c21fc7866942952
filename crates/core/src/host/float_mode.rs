//! A thread's floating-point mode, which is the register MXCSR on x86 and FPCR on ARM.
//!
//! Audio code, games and libraries built with `-ffast-math` flush subnormals to zero or change the rounding. Polyop's
//! results must not depend on that, so each op and each helper thread works in the usual mode.

use std::marker::PhantomData;

/// While it lives, the thread rounds to nearest, keeps subnormals and traps nothing. Then it gets its own mode back.
#[derive(Debug)]
#[must_use]
pub struct UsualFloats {
    /// The mode to restore, if it was another.
    other: Option<u64>,
    thread: PhantomData<*const ()>,
}

impl UsualFloats {
    /// Sets the usual mode. Where the thread has that already, this only reads the register.
    #[inline(always)]
    pub fn enter() -> Self {
        let other = Some(register::read()).filter(|mode| mode & !register::FLAGS != register::USUAL);
        if other.is_some() {
            register::write(register::USUAL);
        }
        Self { other, thread: PhantomData }
    }
}

impl Drop for UsualFloats {
    #[inline(always)]
    fn drop(&mut self) {
        self.other.into_iter().for_each(register::write);
    }
}

#[cfg(all(target_arch = "x86_64", not(miri)))]
mod register {
    use std::arch::asm;

    pub const USUAL: u64 = 0x1f80;
    /// The bits that record exceptions, and control nothing.
    pub const FLAGS: u64 = 0x3f;

    #[inline(always)]
    pub fn read() -> u64 {
        let mut mode = 0_u32;
        // SAFETY: the instruction writes the variable and nothing else.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        mode.into()
    }

    #[cold]
    pub fn write(mode: u64) {
        // SAFETY: the mode is the one that Rust assumes, or the one that the thread had before.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &(mode as u32), options(nostack)) };
    }
}

#[cfg(all(target_arch = "aarch64", not(miri)))]
mod register {
    use std::arch::asm;

    pub const USUAL: u64 = 0;
    pub const FLAGS: u64 = 0;

    #[inline(always)]
    pub fn read() -> u64 {
        let mode;
        // SAFETY: the instruction only reads the register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        mode
    }

    #[cold]
    pub fn write(mode: u64) {
        // SAFETY: the mode is the one that Rust assumes, or the one that the thread had before.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack)) };
    }
}

/// On other processors the mode is left to the application.
#[cfg(any(miri, not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod register {
    pub const USUAL: u64 = 0;
    pub const FLAGS: u64 = 0;

    pub fn read() -> u64 {
        USUAL
    }

    pub fn write(_: u64) {}
}
