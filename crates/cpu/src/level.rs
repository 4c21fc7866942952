//! SIMD levels, and which of them this process uses. All are compiled in, so that one binary starts on any processor.

use std::sync::OnceLock;

use polyop_core::{Error, ErrorKind, Result};

use crate::lanes::{Memory, Scalar32, Scalar64};
use crate::narrow::Table;
use crate::transfer::Movers;

/// The machine for 32-bit lanes of a level's [`Rare`](Level::Rare).
pub(crate) type Rare32<L> = <<L as Level>::Rare as Level>::Lanes32;

/// The machines and data movement of one SIMD level.
pub trait Level: 'static {
    /// For 32-bit lanes.
    type Lanes32: Memory;
    /// For 64-bit lanes.
    type Lanes64: Memory;
    /// The level whose code it shares where wider vectors are not worth the build time: formulas of complex numbers, `u32`
    /// and `u64`, conversions between integers, copies of halves, scatters, selection, and products with few columns.
    type Rare: Level;
    /// How many of a machine's values fit in the registers.
    const REGISTERS: usize;

    /// Its copies and conversions.
    fn movers() -> &'static Movers;

    /// Its loops for narrow lanes, if it has vectors.
    fn passes() -> Option<Table>;
}

macro_rules! level {
    ($(#[$attribute:meta])* $name:ident, $lanes32:ty, $lanes64:ty, $rare:ident, $registers:literal, $passes:expr) => {
        $(#[$attribute])*
        #[doc = concat!("The level `", stringify!($name), "`.")]
        #[derive(Debug)]
        pub struct $name;

        $(#[$attribute])*
        impl Level for $name {
            type Lanes32 = $lanes32;
            type Lanes64 = $lanes64;
            type Rare = $rare;
            const REGISTERS: usize = $registers;

            // Not generic, so that users' crates do not compile the table again.
            #[inline(never)]
            fn movers() -> &'static Movers {
                static MOVERS: Movers = match is_built(stringify!($name)) {
                    true => Movers::of::<$lanes32, <$rare as Level>::Lanes32>(),
                    false => Movers::of::<Scalar32, Scalar32>(),
                };
                &MOVERS
            }

            #[inline(never)]
            fn passes() -> Option<Table> {
                const { if is_built(stringify!($name)) { $passes } else { None } }
            }
        }
    };
    ($arch:literal $name:ident, $rare:ident, $registers:literal) => {
        level!(
            #[cfg(target_arch = $arch)] $name,
            crate::lanes::Vector32<fearless_simd::$name>, crate::lanes::Vector64<fearless_simd::$name>, $rare, $registers,
            Some(crate::narrow::pass_loop::<fearless_simd::$name>)
        );
    };
}

level!(Scalar, Scalar32, Scalar64, Scalar, 16, None);
level!("x86_64" Avx512, Avx2, 32);
level!("x86_64" Avx2, Avx2, 8);
level!("aarch64" Neon, Neon, 32);

/// Whether a level's kernels are compiled. Checks that build polyop anew set the variable, which saves most of their time.
pub const fn is_built(level: &str) -> bool {
    match option_env!("POLYOP_BUILD_LEVEL") {
        Some(only) => only.eq_ignore_ascii_case(level),
        None => true,
    }
}

/// The error of a level that is not built.
pub fn not_built() -> Error {
    Error::new(ErrorKind::Unsupported, "polyop was built with a POLYOP_BUILD_LEVEL that this processor does not have")
}

fn detected() -> Vec<&'static str> {
    let found = fearless_simd::Level::new();
    let levels = [
        #[cfg(target_arch = "x86_64")]
        ("avx512", found.as_avx512().is_some()),
        #[cfg(target_arch = "x86_64")]
        ("avx2", found.as_avx2().is_some()),
        #[cfg(target_arch = "aarch64")]
        ("neon", found.as_neon().is_some()),
        ("scalar", true),
    ];
    levels.into_iter().filter_map(|(name, present)| (present && is_built(name)).then_some(name)).collect()
}

/// The levels of `detected`, best first, that `POLYOP_CPU` leaves. It can only lower the level.
fn allowed(mut detected: Vec<&'static str>, setting: &str) -> Result<Vec<&'static str>> {
    let name = setting.trim().to_ascii_lowercase().replace(['-', '_'], "");
    if !["", "avx512", "avx2", "neon", "scalar"].contains(&name.as_str()) {
        let message = format!("POLYOP_CPU is {setting:?}, but must be avx512, avx2, neon or scalar");
        return Err(Error::new(ErrorKind::Argument, message));
    }
    if detected.is_empty() {
        return Err(not_built());
    }
    Ok(detected.split_off(detected.iter().position(|level| *level == name).unwrap_or(0)))
}

pub(crate) fn levels() -> Result<Vec<&'static str>> {
    static LEVELS: OnceLock<Result<Vec<&str>>> = OnceLock::new();
    let setting = || std::env::var_os("POLYOP_CPU").unwrap_or_default();
    LEVELS.get_or_init(|| allowed(detected(), &setting().to_string_lossy())).clone()
}

/// The SIMD level in use: `avx512`, `avx2`, `neon` or `scalar`. The variable `POLYOP_CPU` lowers it.
pub fn simd_level() -> Result<&'static str> {
    Ok(levels()?[0])
}

/// Evaluates an expression with `L` as the level in use.
macro_rules! at_level {
    ($level:ident => $body:expr) => {
        match $crate::level::simd_level()? {
            #[cfg(target_arch = "x86_64")]
            "avx512" if const { $crate::level::is_built("avx512") } => $crate::level::at_level!($level = Avx512, $body),
            #[cfg(target_arch = "x86_64")]
            "avx2" if const { $crate::level::is_built("avx2") } => $crate::level::at_level!($level = Avx2, $body),
            #[cfg(target_arch = "aarch64")]
            "neon" => $crate::level::at_level!($level = Neon, $body),
            _ => $crate::level::at_level!($level = Scalar, $body),
        }
    };
    ($level:ident = $name:ident, $body:expr) => {{
        type $level = $crate::level::$name;
        $body
    }};
}

pub(crate) use at_level;

/// The copies and conversions of the level in use.
pub(crate) fn movers() -> Result<&'static Movers> {
    Ok(at_level!(L => L::movers()))
}
