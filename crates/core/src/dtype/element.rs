//! The Rust types of elements, and the one definition of converting between them.

#![allow(clippy::unnecessary_cast, reason = "the macros cast every type to every other, itself included")]

use std::fmt::{Debug, Display};

use half::{bf16, f16};
use num_complex::Complex;

use super::{DType, Scalar};
use crate::__private::inlined;

/// A complex number of two `f32`.
#[allow(non_camel_case_types)]
pub type c64 = Complex<f32>;
/// A complex number of two `f64`.
#[allow(non_camel_case_types)]
pub type c128 = Complex<f64>;

/// The Rust type of a [`DType`].
pub trait Element:
    Copy + Default + PartialEq + Debug + Display + Into<Scalar> + Send + Sync + 'static + Sealed
{
    /// Its dtype.
    const DTYPE: DType;

    /// Converts as tensors do. A float is rounded once, to nearest. Float to integer truncates and
    /// saturates, with NaN as 0. Integer to integer wraps. Complex to real keeps the real part. Any
    /// value but zero is `true`.
    fn cast<U: Element>(self) -> U;
}

/// Conversions from the compute types, which hold every other type's values.
pub trait Sealed: Sized {
    fn from_i64(value: i64) -> Self;
    fn from_u64(value: u64) -> Self;
    fn from_i32(value: i32) -> Self;
    fn from_u32(value: u32) -> Self;
    fn from_f32(value: f32) -> Self;
    fn from_f64(value: f64) -> Self;
    fn from_c64(value: c64) -> Self;
    fn from_c128(value: c128) -> Self;
}

macro_rules! element {
    ($ty:ty, $dtype:ident, |$this:ident| $from:ident($widened:expr), {$($source:ident)* => |$real:ident| $convert:expr}, $($rest:tt)*) => {
        #[inlined]
        impl Element for $ty {
            const DTYPE: DType = DType::$dtype;

            fn cast<U: Element>(self) -> U {
                let $this = self;
                U::$from($widened)
            }
        }
        paste::paste! {
            #[inlined]
            impl Sealed for $ty {
                $(fn [<from_ $source>]($real: $source) -> Self { $convert })*
                $($rest)*
            }
        }
    };
}

macro_rules! real_parts {
    () => {
        #[inline]
        fn from_c64(value: c64) -> Self {
            Self::from_f32(value.re)
        }
        #[inline]
        fn from_c128(value: c128) -> Self {
            Self::from_f64(value.re)
        }
    };
}

macro_rules! primitives {
    ($($ty:ident $dtype:ident $from:ident),*) => {$(
        element!($ty, $dtype, |x| $from(x.into()), {i64 u64 i32 u32 f32 f64 => |x| x as $ty}, real_parts!(););
    )*};
}

primitives!(u8 U8 from_i32, u16 U16 from_i32, u32 U32 from_u32, u64 U64 from_u64, i8 I8 from_i32, i16 I16 from_i32);
primitives!(i32 I32 from_i32, i64 I64 from_i64, f32 F32 from_f32, f64 F64 from_f64);

element!(bool, Bool, |x| from_i32(x.into()), {i64 u64 i32 u32 f32 f64 c64 c128 => |x| !is_zero(x)},);

#[inline]
fn is_zero<T: Default + PartialEq>(value: T) -> bool {
    value == T::default()
}

macro_rules! complex {
    ($ty:ident, $dtype:ident, $from:ident, $part:ident) => {
        element!($ty, $dtype, |z| $from(z), {i64 u64 i32 u32 f32 f64 => |x| Self::new(x as $part, 0.0)},
            fn from_c64(z: c64) -> Self { Self::new(z.re as $part, z.im as $part) }
            fn from_c128(z: c128) -> Self { Self::new(z.re as $part, z.im as $part) }
        );
    };
}

complex!(c64, C64, from_c64, f32);
complex!(c128, C128, from_c128, f64);

element!(f16, F16, |x| from_f32(x.to_f32()), {i64 u64 i32 u32 f32 f64 => |x| f16::from_f32(x.to_odd())}, real_parts!(););
element!(bf16, BF16, |x| from_f32(f32::from_bits(u32::from(x.to_bits()) << 16)),
    {i64 u64 i32 u32 f32 f64 => |x| nearest_bf16(x.to_odd())}, real_parts!(););

/// Without branches, unlike `bf16::from_f32`, so that loops vectorise.
#[inlined]
fn nearest_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    bf16::from_bits((if value.is_nan() { bits | 0x0040_0000 } else { rounded } >> 16) as u16)
}

/// Rounding to odd: truncate, and set the last bit if anything was lost. Rounding that to a type which is at least two
/// bits shorter gives what rounding the original would.
pub trait ToOdd {
    /// An `f32` that rounds to the same `f16` and `bf16` as the value.
    fn to_odd(self) -> f32;
}

/// Rounds a magnitude or a signed integer to odd, so that its `dropped` lowest bits are clear.
#[inlined]
fn odd_above(bits: u64, dropped: u32) -> u64 {
    let low = (1 << dropped) - 1;
    (bits | ((bits & low) + low)) & !low
}

#[inlined]
impl ToOdd for f32 {
    fn to_odd(self) -> f32 {
        self
    }
}

#[inlined]
impl ToOdd for f64 {
    /// It keeps 13 bits, which even a subnormal `f32` holds unless both halves round it to zero.
    fn to_odd(self) -> f32 {
        f64::from_bits(odd_above(self.to_bits(), 40)) as f32
    }
}

// These convert their two halves apart, since AVX2 converts no vector of 64-bit integers.
#[inlined]
impl ToOdd for u64 {
    fn to_odd(self) -> f32 {
        let exact = if self >> 53 == 0 { self } else { odd_above(self, 11) };
        (f64::from((exact >> 32) as u32) * 4_294_967_296.0 + f64::from(exact as u32)).to_odd()
    }
}

#[inlined]
impl ToOdd for i64 {
    fn to_odd(self) -> f32 {
        let exact =
            if (self as u64).wrapping_add(1 << 53) >> 54 == 0 { self as u64 } else { odd_above(self as u64, 11) };
        (f64::from((exact >> 32) as i32) * 4_294_967_296.0 + f64::from(exact as u32)).to_odd()
    }
}

#[inlined]
impl ToOdd for u32 {
    fn to_odd(self) -> f32 {
        f64::from(self).to_odd()
    }
}

#[inlined]
impl ToOdd for i32 {
    fn to_odd(self) -> f32 {
        let is_exact = (self as u32).wrapping_add(1 << 24) >> 25 == 0;
        (if is_exact { self } else { (self | ((self & 0xff) + 0xff)) & !0xff }) as f32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_precision_rounds_once_from_wide_types() {
        // Each lies just above a tie, which rounding to f32 first would land on.
        assert_eq!((2.0 + 2f64.powi(-10) + 2f64.powi(-35)).cast::<f16>().to_f64(), 2.0 + 2f64.powi(-9));
        assert_eq!(((1_u64 << 62) + (1 << 54) + 1).cast::<bf16>().to_f64(), 2f64.powi(62) + 2f64.powi(55));
        assert_eq!((-(1_i32 << 30) - (1 << 22) - 1).cast::<bf16>().to_f64(), -(2f64.powi(30) + 2f64.powi(23)));
        assert_eq!(65519.9999_f64.cast::<f16>(), f16::MAX);
        assert_eq!(1e300.cast::<bf16>(), bf16::INFINITY);
    }

    #[test]
    fn values_beside_each_tie_of_bf16_go_to_the_nearer_side() {
        for bits in 0..0x7f7f_u16 {
            let [below, above] = [bits, bits + 1].map(bf16::from_bits);
            let tie = (below.to_f64() + above.to_f64()) / 2.0;
            let want = [below, if bits % 2 == 0 { below } else { above }, above];
            assert_eq!([tie.next_down(), tie, tie.next_up()].map(f64::cast::<bf16>), want);
            macro_rules! integers {
                ($($ty:ty: $sign:literal),*) => {$(
                    if (512.0..<$ty>::MAX as f64).contains(&tie) {
                        let got = [tie as $ty - 1, tie as $ty, tie as $ty + 1].map(|x| x.wrapping_mul($sign).cast::<bf16>());
                        assert_eq!(got, want.map(|half| half * bf16::from_f32($sign as f32)));
                    }
                )*};
            }
            integers!(i32: 1, i32: -1, u32: 1, i64: 1, i64: -1, u64: 1);
        }
    }

    #[test]
    fn bf16_rounding_agrees_with_the_half_crate() {
        for bits in (0..=u32::MAX).step_by(4099).chain([0x3f80_8000, 0x3f81_8000, 0x7f7f_ffff, 0x7f80_0001]) {
            let value = f32::from_bits(bits);
            assert_eq!(value.cast::<bf16>().to_bits(), bf16::from_f32(value).to_bits());
        }
    }
}
