//! The facts about a call's dtype that a formula can ask for.

use std::fmt;

use super::{Category, DType, Scalar};
use crate::{bf16, f16};

/// One such fact. Those of a complex dtype are those of its parts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// The greatest finite value.
    Max,
    /// The least finite value.
    Min,
    /// The distance from 1 to the next value.
    Epsilon,
    /// The width.
    Bits,
}

impl Limit {
    pub(crate) fn of(self, dtype: DType) -> Scalar {
        let (max, epsilon) = match dtype.real() {
            DType::F16 => (f16::MAX.into(), f16::EPSILON.into()),
            DType::BF16 => (bf16::MAX.into(), bf16::EPSILON.into()),
            DType::F32 => (f32::MAX.into(), f32::EPSILON.into()),
            _ => (f64::MAX, f64::EPSILON),
        };
        let (least, greatest) = if dtype.category() == Category::Int { dtype.int_range() } else { (0, 1) };
        match (self, dtype.category() >= Category::Float) {
            (Self::Max, true) => Scalar::Float(max),
            (Self::Min, true) => Scalar::Float(-max),
            (Self::Epsilon, true) => Scalar::Float(epsilon),
            (Self::Max, false) => Scalar::Int(greatest),
            (Self::Min, false) => Scalar::Int(least),
            (Self::Epsilon, false) => Scalar::Int(1),
            (Self::Bits, _) => (8 * dtype.real().size()).into(),
        }
    }
}

/// The value of an option.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    /// This number.
    Value(Scalar),
    /// A default that depends on the dtype.
    Limit(Limit),
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => value.fmt(f),
            Self::Limit(limit) => f.write_str(&format!("{limit:?}").to_lowercase()),
        }
    }
}
