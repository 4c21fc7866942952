//! A loop for each kind of pass and each narrow dtype.

use std::cell::Cell;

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
    Ne,
    Lt,
    Ge,
    Min,
    Max,
    Select,
}

/// A stretch of a row. In an argument, a single vector stands for all.
pub type Vectors<'a> = &'a [Cell<[u8; VECTOR]>];
/// Takes three arguments and a destination, which may be one of them.
pub type PassLoop = fn(&[Vectors<'_>; 3], Vectors<'_>);
/// A level's loop for `u8`, `i8`, `u16` or `i16`.
pub type Table = fn(Kind, DType) -> PassLoop;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) mod vector {
    use fearless_simd::prelude::*;
    use fearless_simd::{i8x64, i16x32, u8x64, u16x32};
    use polyop_core::__private::inlined;

    use super::{DType, Kind, PassLoop, Vectors};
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
            #[allow(unused_variables, reason = "each kind uses some")]
            fn of<S: Token, V: SimdInt<S, Element: From<bool>, ByteVector = u8x64<S>>>(kind: Kind) -> PassLoop {
                match kind {
                    $(Kind::$kind => |from, to| run::<S, V>(from, to, #[inline(always)] |[$a, $b, $c, $zero, $one]| $value),)*
                }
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
        Ne => a.simd_eq(b).select(zero, one),
        Lt => a.simd_lt(b).select(one, zero),
        Ge => a.simd_lt(b).select(zero, one),
        Min => a.min(b),
        Max => a.max(b),
        Select => a.simd_eq(zero).select(c, b),
    }

    #[inlined]
    fn run<S: Token, V: SimdInt<S, Element: From<bool>, ByteVector = u8x64<S>>>(
        &[a, b, c]: &[Vectors<'_>; 3],
        to: Vectors<'_>,
        value: impl Fn([V; 5]) -> V,
    ) {
        S::get().vectorize(move || {
            assert!(!a.is_empty() && !b.is_empty() && !c.is_empty());
            let (zero, one) = (V::splat(S::get(), false.into()), V::splat(S::get(), true.into()));
            for (index, to) in to.iter().enumerate() {
                let read = |from: Vectors<'_>| V::from_bytes(from[index.min(from.len() - 1)].get().simd_into(S::get()));
                to.set(value([read(a), read(b), read(c), zero, one]).to_bytes().into());
            }
        });
    }
}
