//! The dtype in which operands of different dtypes meet. The rules are PyTorch's.

use super::{Category, DType, Scalar};
use crate::error::{Result, error};

impl DType {
    /// Checks that a destination of this dtype may take a result of another.
    #[inline(always)]
    pub(crate) fn check_holds(self, result: Self) -> Result<()> {
        crate::error::ensure!(
            self.category() >= result.category(),
            DType,
            "the result is {result}, which a destination of {self} cannot hold; use `cast` to convert it"
        );
        Ok(())
    }

    /// The smallest dtype that stands for both. `u64` with a signed integer has none.
    #[inline]
    pub fn promote(self, other: Self) -> Result<Self> {
        if self == other { Ok(self) } else { promote_unequal(self, other) }
    }
}

fn promote_unequal(a: DType, b: DType) -> Result<DType> {
    let (low, high) = (a.min(b), a.max(b));
    Ok(match (low.category(), high.category()) {
        (Category::Int, Category::Int) if high.holds(low) => high,
        (Category::Int, Category::Int) => [DType::I16, DType::I32, DType::I64]
            .into_iter()
            .find(|wider| wider.holds(low) && wider.holds(high))
            .ok_or_else(|| error!(DType, "no integer dtype holds both {a} and {b}; cast one of them"))?,
        _ if (low, high) == (DType::F16, DType::BF16) => DType::F32,
        _ if (low, high) == (DType::F64, DType::C64) => DType::C128,
        _ => high,
    })
}

/// Operands seen so far, by rank: tensors with dimensions, 0-dim tensors, scalars.
#[derive(Default)]
pub(crate) struct Promotion([Option<DType>; 3]);

impl Promotion {
    #[inline]
    pub fn tensor(&mut self, dtype: DType, rank: usize) -> Result<()> {
        let seen = &mut self.0[usize::from(rank == 0)];
        *seen = Some(seen.unwrap_or(dtype).promote(dtype)?);
        Ok(())
    }

    #[inline]
    pub fn scalar(&mut self, scalar: Scalar) {
        self.0[2] = self.0[2].max(Some(scalar.default_dtype()));
    }

    #[inline]
    pub fn has_tensor(&self) -> bool {
        self.0[0].is_some() || self.0[1].is_some()
    }

    #[inline]
    pub fn result(&self) -> Option<DType> {
        let [dimensioned, zero_dim, scalar] = self.0;
        outrank(dimensioned, outrank(zero_dim, scalar))
    }
}

/// The lower rank counts only if it has the higher category.
#[inline]
fn outrank(higher: Option<DType>, lower: Option<DType>) -> Option<DType> {
    match (higher, lower) {
        (Some(higher), Some(lower)) if lower.category() > higher.category() => Some(match higher {
            DType::F64 => DType::C128,
            DType::F16 | DType::BF16 | DType::F32 => DType::C64,
            _ => lower,
        }),
        _ => higher.or(lower),
    }
}

#[cfg(test)]
mod tests {
    use super::DType::*;
    use super::*;

    #[test]
    fn pairs_meet_as_in_pytorch_and_numpy() {
        let table = [(U8, I8, I16), (U16, I8, I32), (U32, I32, I64), (U8, U64, U64), (U8, I32, I32), (I64, F16, F16)];
        let floats = [(F16, BF16, F32), (BF16, C64, C64), (F64, C64, C128), (Bool, I8, I8)];
        for (a, b, expected) in table.into_iter().chain(floats) {
            assert_eq!((a.promote(b).unwrap(), b.promote(a).unwrap()), (expected, expected));
        }
        assert!(U64.promote(I8).is_err());
    }

    #[test]
    fn a_lower_rank_counts_only_with_a_higher_category() {
        for (tensor, zero_dim, expected) in [(F16, F64, F16), (U8, I64, U8), (I32, F64, F64), (F32, C128, C64)] {
            let mut promotion = Promotion::default();
            promotion.tensor(tensor, 1).unwrap();
            promotion.tensor(zero_dim, 0).unwrap();
            promotion.scalar(Scalar::Int(1));
            assert_eq!(promotion.result(), Some(expected));
        }
    }
}
