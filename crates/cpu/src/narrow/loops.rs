//! A loop for each kind of pass and each narrow dtype.

use polyop_core::DType;

/// The bytes that a loop takes at a time.
pub(super) const VECTOR: usize = 64;

/// What a pass computes. Arithmetic wraps, and a mask is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    Eq,
    Lt,
    Min,
    Max,
    Select,
}

/// An argument of a pass.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    pub start: *mut u8,
    /// If not, one vector stands for the whole row.
    pub moves: bool,
}

/// Takes arguments and a destination that are valid for some bytes, a multiple of [`VECTOR`].
pub type PassLoop = unsafe fn(&[Stream; 3], *mut u8, usize);
/// A level's loop for `u8`, `i8`, `u16` or `i16`.
pub type Table = fn(Kind, DType) -> PassLoop;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) mod vector {
    use fearless_simd::prelude::*;
    use fearless_simd::{i8x64, i16x32, u8x64, u16x32};
    use polyop_core::__private::inlined;

    use super::{DType, Kind, PassLoop, Stream, VECTOR};
    use crate::lanes::Token;

    pub(crate) fn pass_loop<S: Token>(kind: Kind, lanes: DType) -> PassLoop {
        match lanes {
            DType::U8 => of::<S, u8x64<S>>(kind),
            DType::I8 => of::<S, i8x64<S>>(kind),
            DType::U16 => of::<S, u16x32<S>>(kind),
            DType::I16 => of::<S, i16x32<S>>(kind),
            _ => unreachable!("{lanes} has no narrow lanes"),
        }
    }

    macro_rules! loops {
        (|$a:ident, $b:ident, $c:ident, $zero:ident, $one:ident| $($kind:ident => $value:expr,)*) => {
            #[inlined]
            fn of<S: Token, V: SimdInt<S, Element: From<bool>>>(kind: Kind) -> PassLoop {
                match kind {$(
                    // SAFETY: the contract of `PassLoop`.
                    Kind::$kind => |streams, to, bytes| unsafe {
                        #[allow(unused_variables, reason = "each kind uses some")]
                        run::<S, V>(streams, to, bytes, #[inline(always)] |[$a, $b, $c, $zero, $one]| $value)
                    },
                )*}
            }
        };
    }

    loops! { |a, b, c, zero, one|
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Eq => a.simd_eq(b).select(one, zero),
        Lt => a.simd_lt(b).select(one, zero),
        Min => a.min(b),
        Max => a.max(b),
        Select => a.simd_eq(zero).select(c, b),
    }

    #[inlined]
    unsafe fn run<S: Token, V: SimdInt<S, Element: From<bool>>>(
        streams: &[Stream; 3],
        to: *mut u8,
        bytes: usize,
        value: impl Fn([V; 5]) -> V,
    ) {
        let [a, b, c] = *streams;
        S::get().vectorize(move || {
            let (zero, one) = (V::splat(S::get(), false.into()), V::splat(S::get(), true.into()));
            let mut done = 0;
            while done < bytes {
                // SAFETY: the contract of `PassLoop`.
                unsafe {
                    let read =
                        |from: Stream| from.start.add(done * usize::from(from.moves)).cast::<V>().read_unaligned();
                    to.add(done).cast::<V>().write_unaligned(value([read(a), read(b), read(c), zero, one]));
                }
                done += VECTOR;
            }
        });
    }
}
