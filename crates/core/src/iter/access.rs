//! How each operand of a plan moves through memory, which is what a backend picks its loop by.

use super::TensorIterator;

/// How an operand is walked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// Element `i` of the iteration is element `i` in memory.
    Dense,
    /// One element stands for all.
    Uniform,
    /// Contiguous along dimension 0.
    Rows,
    /// Constant along dimension 0.
    Broadcast,
    /// Takes smaller steps in this dimension than in dimension 0, so it is best read in tiles.
    Transposed(usize),
    /// Any other step along dimension 0.
    Strided,
}

impl TensorIterator<'_> {
    /// How operand number `operand` is walked.
    #[inline]
    pub fn access(&self, operand: usize) -> Access {
        classify(&self.shape, self.operands[operand].strides())
    }

    /// How operand number `operand` of a reduction is walked within one result. `Dense` and `Uniform` then speak of
    /// the reduced dimensions alone. In any other plan, this is [`access`](Self::access).
    #[inline]
    pub fn reduced_access(&self, operand: usize) -> Access {
        let rank = if self.reduced > 0 { self.reduced } else { self.shape.len() };
        classify(&self.shape[..rank], &self.operands[operand].strides()[..rank])
    }

    /// The dimension to tile with dimension 0, if an operand is transposed.
    pub fn tile_dim(&self) -> Option<usize> {
        (0..self.operands.len()).find_map(|operand| match self.access(operand) {
            Access::Transposed(dim) => Some(dim),
            _ => None,
        })
    }
}

#[inline]
fn classify(shape: &[usize], strides: &[isize]) -> Access {
    match strides {
        [1] => Access::Dense,
        [0] => Access::Uniform,
        _ => classify_strided(shape, strides),
    }
}

fn classify_strided(shape: &[usize], strides: &[isize]) -> Access {
    let dense =
        shape.iter().zip(strides).try_fold(1, |step, (&len, &stride)| (stride == step).then(|| step * len as isize));
    let moving = strides.iter().enumerate().filter(|(_, stride)| **stride != 0);
    match (strides[0], moving.min_by_key(|(_, stride)| stride.unsigned_abs())) {
        _ if dense.is_some() => Access::Dense,
        (_, None) => Access::Uniform,
        (1, _) => Access::Rows,
        (0, _) => Access::Broadcast,
        (_, Some((dim @ 1.., _))) => Access::Transposed(dim),
        _ => Access::Strided,
    }
}
