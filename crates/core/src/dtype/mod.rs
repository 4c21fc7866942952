//! Dtypes, which name the type of a tensor's elements at run time.

pub(crate) mod element;
pub(crate) mod keys;
pub(crate) mod limits;
pub(crate) mod promotion;
pub(crate) mod scalar;

use std::fmt;
use std::str::FromStr;

pub(crate) use element::Sealed as Convert;
pub use element::{Element, c64, c128};
pub use scalar::Scalar;

use crate::error::{Error, error};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the Rust type of its name")]
pub enum DType {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
    /// Two `f32`.
    C64,
    /// Two `f64`.
    C128,
}

/// A family of dtypes. Each can stand for the values of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Category {
    /// `bool`.
    Bool,
    /// Signed and unsigned integers.
    Int,
    /// Real floats.
    Float,
    /// Pairs of floats.
    Complex,
}

impl DType {
    /// Every dtype.
    pub const ALL: &[Self] = {
        use DType::*;
        &[Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, C64, C128]
    };

    /// Its name, such as `bf16`.
    pub const fn name(self) -> &'static str {
        ["bool", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64", "c64", "c128"]
            [self as usize]
    }

    /// The bytes in an element.
    #[inline]
    pub const fn size(self) -> usize {
        // Tables, because a `match` inlined into a small call becomes a jump that is often mispredicted.
        const SIZES: &[u8; 15] = &[1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16];
        SIZES[self as usize] as usize
    }

    /// Its family.
    #[inline]
    pub const fn category(self) -> Category {
        use Category::*;
        const CATEGORIES: &[Category; 15] =
            &[Bool, Int, Int, Int, Int, Int, Int, Int, Int, Float, Float, Float, Float, Complex, Complex];
        CATEGORIES[self as usize]
    }

    /// Whether it has negative values.
    #[inline]
    pub const fn is_signed(self) -> bool {
        !matches!(self, Self::Bool | Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// The dtype of each part of a complex dtype. Any other is its own.
    #[inline]
    pub const fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    /// The dtype that formulas compute it in: one of 32 bits if it is a narrower number.
    #[inline]
    pub const fn compute(self) -> Self {
        use DType::*;
        const COMPUTED: &[DType; 15] = &[Bool, U32, U32, U32, U64, I32, I32, I32, I64, F32, F32, F32, F64, C64, C128];
        COMPUTED[self as usize]
    }

    /// The width of the lanes that compute it: 32 or 64.
    #[inline]
    pub const fn lane_bits(self) -> u32 {
        if self.real().size() == 8 { 64 } else { 32 }
    }

    /// The compute dtype of its kind with 64-bit lanes.
    pub(crate) const fn widest(self) -> Self {
        match self.category() {
            Category::Bool => Self::Bool,
            Category::Int if self.is_signed() => Self::I64,
            Category::Int => Self::U64,
            Category::Float => Self::F64,
            Category::Complex => Self::C128,
        }
    }

    /// The least and greatest value of `bool` or an integer dtype.
    #[inline]
    pub(crate) const fn int_range(self) -> (i128, i128) {
        let values = 1_i128 << if matches!(self, Self::Bool) { 1 } else { 8 * self.size() };
        if self.is_signed() { (-values / 2, values / 2 - 1) } else { (0, values - 1) }
    }

    /// Whether this integer dtype holds every value of another.
    pub(crate) const fn holds(self, other: Self) -> bool {
        let (outer, inner) = (self.int_range(), other.int_range());
        outer.0 <= inner.0 && inner.1 <= outer.1
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.iter().find(|dtype| dtype.name().eq_ignore_ascii_case(name.trim()));
        found.copied().ok_or_else(|| error!(DType, "{name:?} is no dtype; these are: {}", list(Self::ALL)))
    }
}

/// `f32, f64`.
pub(crate) fn list(dtypes: &[DType]) -> String {
    dtypes.iter().map(|dtype| dtype.name()).collect::<Vec<_>>().join(", ")
}

/// Runs an expression with a type name standing for the Rust type of a [`DType`].
///
/// The first form covers every dtype. The second covers a list, or one of the sets `ints`, `floats`, `complex` and
/// `numbers` (all three), and gives a `Result` that is an error for any other dtype.
///
/// ```
/// # use polyop_core::{DType, dispatch_dtype};
/// assert_eq!(dispatch_dtype!(DType::C64, T => size_of::<T>()), 8);
/// assert_eq!(dispatch_dtype!(DType::U8, T in ints => T::MAX.to_string()).unwrap(), "255");
/// assert!(dispatch_dtype!(DType::U8, T in [f32, f64] => T::DIGITS).is_err());
/// ```
#[macro_export]
macro_rules! dispatch_dtype {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dispatch_dtype!(@match $dtype, $T => $body,
            [bool, u8, u16, u32, u64, i8, i16, i32, i64, $crate::f16, $crate::bf16, f32, f64, $crate::c64, $crate::c128],
            _other => ::core::unreachable!("every dtype has a Rust type"))
    };
    ($dtype:expr, $T:ident in ints => $body:expr) => {
        $crate::dispatch_dtype!($dtype, $T in [u8, u16, u32, u64, i8, i16, i32, i64] => $body)
    };
    ($dtype:expr, $T:ident in floats => $body:expr) => {
        $crate::dispatch_dtype!($dtype, $T in [$crate::f16, $crate::bf16, f32, f64] => $body)
    };
    ($dtype:expr, $T:ident in complex => $body:expr) => {
        $crate::dispatch_dtype!($dtype, $T in [$crate::c64, $crate::c128] => $body)
    };
    ($dtype:expr, $T:ident in numbers => $body:expr) => {
        $crate::dispatch_dtype!($dtype, $T in
            [u8, u16, u32, u64, i8, i16, i32, i64, $crate::f16, $crate::bf16, f32, f64, $crate::c64, $crate::c128] => $body)
    };
    ($dtype:expr, $T:ident in [$($ty:ty),+ $(,)?] => $body:expr) => {
        $crate::dispatch_dtype!(@match $dtype, $T => $crate::Result::<_>::Ok($body), [$($ty),+],
            other => Err($crate::__private::unsupported_dtype(other, &[$(<$ty as $crate::Element>::DTYPE),+])))
    };
    (@match $dtype:expr, $T:ident => $body:expr, [$($ty:ty),+], $other:ident => $otherwise:expr) => {
        match $dtype {
            $(<$ty as $crate::Element>::DTYPE => {
                type $T = $ty;
                $body
            })+
            #[allow(unreachable_patterns)]
            $other => $otherwise,
        }
    };
}

/// The error for a dtype outside `supported`.
pub fn unsupported_dtype(found: DType, supported: &[DType]) -> Error {
    error!(DType, "dtype {found} is not supported; cast to one of {}", list(supported))
}
