//! One element, and the rules for converting and promoting it, stated afresh so that they check polyop's.

use std::fmt;

use polyop::{Category, DType, Scalar, bf16, c128, f16};

use crate::format::Format;

/// An element of any dtype. A `bool` is the integer 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value {
    Int(i128),
    Float(f64),
    Complex(c128),
}

/// The least and greatest value of `bool` or an integer dtype.
pub(crate) fn int_range(dtype: DType) -> (i128, i128) {
    let values = if dtype == DType::Bool { 2 } else { 1_i128 << (8 * dtype.size()) };
    if dtype.is_signed() { (-values / 2, values / 2 - 1) } else { (0, values - 1) }
}

/// The dtype in which two tensors meet.
pub(crate) fn promote(a: DType, b: DType) -> Option<DType> {
    let category = a.category().max(b.category());
    let holds = |wide: DType, narrow: DType| match narrow.category() {
        Category::Bool | Category::Int if category > Category::Int => true,
        Category::Bool | Category::Int => {
            int_range(wide).0 <= int_range(narrow).0 && int_range(narrow).1 <= int_range(wide).1
        }
        _ => {
            let (wide, narrow) = (Format::of(wide), Format::of(narrow));
            wide.precision >= narrow.precision && wide.max_exponent >= narrow.max_exponent
        }
    };
    let candidates = DType::ALL.iter().copied().filter(|dtype| dtype.category() == category);
    candidates.filter(|&dtype| holds(dtype, a) && holds(dtype, b)).min_by_key(|dtype| dtype.size())
}

/// The dtype in which a tensor meets a 0-dim tensor or a scalar.
pub(crate) fn promote_lesser(tensor: DType, lesser: DType) -> DType {
    match (tensor.category(), lesser.category()) {
        (Category::Float, Category::Complex) if tensor == DType::F64 => DType::C128,
        (Category::Float, Category::Complex) => DType::C64,
        (own, other) if other > own => lesser,
        _ => tensor,
    }
}

impl Value {
    pub fn int(self) -> i128 {
        if let Self::Int(n) = self { n } else { self.real() as i128 }
    }

    pub fn real(self) -> f64 {
        self.complex().re
    }

    pub fn complex(self) -> c128 {
        match self {
            Self::Int(n) => (n as f64).into(),
            Self::Float(x) => x.into(),
            Self::Complex(z) => z,
        }
    }

    pub fn is_nonzero(self) -> bool {
        self.complex() != c128::ZERO
    }

    /// A number with the sign of the exact `self - other`, of which one is an integer, or NaN if they have no order.
    pub fn exact_order(self, other: Self) -> f64 {
        let whole = self.int().saturating_sub(other.int());
        match self.complex() - other.complex() {
            gap if gap.is_nan() || gap.im != 0.0 => f64::NAN,
            _ if whole != 0 => whole as f64,
            _ => self.real().fract() - other.real().fract(),
        }
    }

    /// As an element of `dtype`: floats round once, integers wrap, and floats saturate to integers.
    pub fn to(self, dtype: DType) -> Self {
        let format = Format::of(dtype);
        let real = || if let Self::Int(n) = self { format.round_int(n) } else { format.round(self.real()) };
        match (dtype.category(), self) {
            (Category::Bool, _) => self.is_nonzero().into(),
            (Category::Int, Self::Int(n)) => {
                let (least, greatest) = int_range(dtype);
                Self::Int((n.wrapping_sub(least) & (greatest - least)) + least)
            }
            (Category::Int, _) => Self::Int(self.int().clamp(int_range(dtype).0, int_range(dtype).1)),
            (Category::Float, _) => Self::Float(real()),
            (Category::Complex, _) => Self::Complex(c128::new(real(), format.round(self.complex().im))),
        }
    }

    /// As a computation with results of `dtype` sees it: half precision is kept as `f32`.
    pub fn computed_as(self, dtype: DType) -> Self {
        self.to(if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype })
    }

    /// Its bits, with all NaNs alike.
    pub fn bits(self) -> u128 {
        let part = |x: f64| u128::from(if x.is_nan() { u64::MAX } else { x.to_bits() });
        match self {
            Self::Int(n) => n as u128,
            Self::Float(x) => part(x),
            Self::Complex(z) => part(z.re) | part(z.im) << 64,
        }
    }

    pub fn read(bytes: &[u8], dtype: DType) -> Self {
        if dtype.category() == Category::Complex {
            let part = |bytes| Self::read(bytes, dtype.real()).real();
            return Self::Complex(c128::new(part(bytes), part(&bytes[dtype.size() / 2..])));
        }
        let bits = bytes[..dtype.size()].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match dtype {
            DType::F16 => Self::Float(f16::from_bits(bits as u16).to_f64()),
            DType::BF16 => Self::Float(bf16::from_bits(bits as u16).to_f64()),
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Self::Float(f64::from_bits(bits)),
            DType::Bool => Self::Int(bits.into()),
            _ => Self::Int(bits.into()).to(dtype),
        }
    }

    /// Stores a value that `dtype` holds exactly.
    pub fn write(self, bytes: &mut [u8], dtype: DType) {
        let bits = match dtype {
            DType::C64 | DType::C128 => {
                Self::Float(self.real()).write(bytes, dtype.real());
                return Self::Float(self.complex().im).write(&mut bytes[dtype.size() / 2..], dtype.real());
            }
            DType::F16 => f16::from_f32(self.real() as f32).to_bits().into(),
            DType::BF16 => bf16::from_f32(self.real() as f32).to_bits().into(),
            DType::F32 => (self.real() as f32).to_bits().into(),
            DType::F64 => self.real().to_bits(),
            _ => self.int() as u64,
        };
        bytes[..dtype.size()].copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
    }

    /// As a scalar operand of the category of `dtype`.
    pub fn scalar(self, dtype: DType) -> Scalar {
        match dtype.category() {
            Category::Bool => Scalar::Bool(self.is_nonzero()),
            Category::Int => Scalar::Int(self.int()),
            Category::Float => Scalar::Float(self.real()),
            Category::Complex => Scalar::Complex(self.complex()),
        }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Int(truth.into())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(n) => write!(f, "{n}"),
            Self::Float(x) => write!(f, "{x:?}"),
            Self::Complex(z) => write!(f, "({:?}, {:?})", z.re, z.im),
        }
    }
}
