//! A single number without a dtype.

use std::fmt;

use half::{bf16, f16};

use super::{Category, Convert, DType, Element, c64, c128};
use crate::error::{Result, ensure};

/// A number as an operand or an option. It takes the precision of the computation that it joins.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scalar {
    /// A `bool`.
    Bool(bool),
    /// An integer.
    Int(i128),
    /// A real float.
    Float(f64),
    /// A complex number.
    Complex(c128),
}

impl Scalar {
    /// Its family.
    #[inline]
    pub fn category(self) -> Category {
        self.default_dtype().category()
    }

    /// The dtype of a result that nothing but this scalar decides.
    #[inline]
    pub(crate) fn default_dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::I64,
            Self::Float(_) => DType::F32,
            Self::Complex(_) => DType::C64,
        }
    }

    /// Converts as [`Element::cast`] does.
    #[inline(always)]
    pub fn cast<T: Element>(self) -> T {
        match self {
            Self::Bool(value) => value.cast(),
            Self::Int(value) => match (i64::try_from(value), u64::try_from(value)) {
                (Ok(value), _) => value.cast(),
                (_, Ok(value)) => value.cast(),
                _ => Convert::from_f64(value as f64),
            },
            Self::Float(value) => value.cast(),
            Self::Complex(value) => value.cast(),
        }
    }

    /// The value that an element of `dtype` would have.
    pub(crate) fn rounded_to(self, dtype: DType) -> Self {
        crate::dispatch_dtype!(dtype, T => self.cast::<T>().into())
    }

    /// The bytes of an element of `dtype`, then zeros.
    #[inline(always)]
    pub(crate) fn to_bytes(self, dtype: DType) -> [u8; 16] {
        let mut bytes = [0; 16];
        // SAFETY: no element is larger than the array or has padding.
        crate::dispatch_dtype!(dtype, T => unsafe { bytes.as_mut_ptr().cast::<T>().write_unaligned(self.cast()) });
        bytes
    }

    /// False only for an integer outside the range of an integer dtype.
    #[inline]
    pub(crate) fn fits(self, dtype: DType) -> bool {
        match self {
            Self::Int(value) if dtype.category() <= Category::Int => {
                let (least, greatest) = dtype.int_range();
                (least..=greatest).contains(&value)
            }
            _ => true,
        }
    }

    #[inline]
    pub(crate) fn check_fits(self, dtype: DType) -> Result<()> {
        ensure!(self.fits(dtype), DType, "the scalar {self} does not fit in {dtype}; use a wider dtype");
        Ok(())
    }

    /// The value of an option that must be real.
    pub(crate) fn real(self, name: &str) -> Result<f64> {
        ensure!(self.category() != Category::Complex, Argument, "`{name}` must be real, but is {self}");
        Ok(self.cast())
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => fmt::Debug::fmt(value, f),
            Self::Complex(value) => f.write_str(&complex_text(value.re, value.im, f.precision())),
        }
    }
}

/// A complex number as `1-2i`. `num-complex` would write `1+-0i` for a negative zero.
pub(crate) fn complex_text<T: fmt::Display>(re: T, im: T, precision: Option<usize>) -> String {
    let [re, im] = [re, im].map(|part| precision.map_or_else(|| part.to_string(), |digits| format!("{part:.digits$}")));
    format!("{re}{}{im}i", if im.starts_with('-') { "" } else { "+" })
}

/// Passes the Rust types that are scalars to a macro.
macro_rules! scalar_types {
    ($callback:ident) => {
        $callback!(bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);
        $callback!($crate::f16, $crate::bf16, $crate::c64, $crate::c128, $crate::Scalar);
    };
}
pub(crate) use scalar_types;

macro_rules! from {
    ($($($ty:ty)* => |$value:ident| $scalar:expr;)*) => {$($(
        impl From<$ty> for Scalar {
            #[inline]
            fn from($value: $ty) -> Self {
                $scalar
            }
        }
    )*)*};
}

from! {
    bool => |value| Self::Bool(value);
    u8 u16 u32 u64 usize i8 i16 i32 i64 isize => |value| Self::Int(value as i128);
    f16 bf16 f32 => |value| Self::Float(widened(value.cast()));
    f64 => |value| Self::Float(value);
    c64 => |value| Self::Complex(c128::new(widened(value.re), widened(value.im)));
    c128 => |value| Self::Complex(value);
}

/// The same number. This runs in the caller's floating-point mode, in which a cast may take a subnormal for zero.
#[inline]
fn widened(value: f32) -> f64 {
    const LEAST: f64 = f32::from_bits(1) as f64;
    match value.to_bits() & 0x7fff_ffff {
        units @ ..0x80_0000 => {
            f64::from_bits((f64::from(units) * LEAST).to_bits() & !(1 << 63) | u64::from(value.to_bits() >> 31) << 63)
        }
        _ => value.into(),
    }
}
