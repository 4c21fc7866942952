//! Ways to lay a tensor out in a storage, between guard values.

use fastrand::Rng;
use polyop::DType;

use super::{one_in, pick};
use crate::array::Array;

/// The bytes of guard values at each end: the widest vector that a backend stores.
pub(crate) const GUARD: usize = 64;

/// A layout for any shape of one rank.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// The dimensions from fastest to slowest.
    order: Vec<usize>,
    /// Each dimension's step, as a multiple of the dense one. 0 broadcasts, and a negative one reverses.
    steps: Vec<isize>,
    /// Unused elements after each row.
    padding: usize,
    /// Elements by which the start misses alignment.
    shift: usize,
}

impl Layout {
    pub fn dense(rank: usize) -> Self {
        Self { order: (0..rank).rev().collect(), steps: vec![1; rank], padding: 0, shift: 0 }
    }

    /// Dense, or one or two of: permuted, stepped, reversed, padded, misaligned and, unless `written`, broadcast.
    pub fn choose(rng: &mut Rng, rank: usize, written: bool) -> Self {
        let mut layout = Self::dense(rank);
        for _ in 0..pick(rng, &[0, 0, 1, 1, 1, 2]) {
            let dim = rng.usize(..rank.max(1));
            match rng.u32(..if written { 6 } else { 7 }) {
                _ if rank == 0 => layout.shift = 1,
                0 | 1 if rank > 1 => layout.order.swap(0, dim.max(1)),
                0 | 2 => layout.steps[dim] *= if one_in(rng, 3) { 3 } else { 2 },
                3 => layout.steps[dim] *= -1,
                4 if rank > 1 => layout.padding = pick(rng, &[1, 4, 16]),
                6 => layout.steps[dim] = 0,
                _ => layout.shift = pick(rng, &[1, 2, 3]),
            }
        }
        layout
    }

    /// A tensor whose whole storage is random guard values.
    pub fn guarded(&self, dtype: DType, shape: &[usize], rng: &mut Rng) -> Array {
        let guard = GUARD / dtype.size();
        let (mut strides, mut offset, mut span) = (vec![0; shape.len()], guard + self.shift, 1);
        for (position, &dim) in self.order.iter().enumerate().filter(|&(_, &dim)| self.steps[dim] != 0) {
            let (len, stride) = (shape[dim].max(1), span * self.steps[dim].unsigned_abs());
            strides[dim] = stride as isize * self.steps[dim].signum();
            offset += if self.steps[dim] < 0 { (len - 1) * stride } else { 0 };
            span = len * stride + if position == 0 { self.padding } else { 0 };
        }
        let mut storage = vec![0; (2 * guard + self.shift + span) * dtype.size()];
        rng.fill(&mut storage);
        if dtype == DType::Bool {
            storage.iter_mut().for_each(|byte| *byte &= 1);
        }
        Array { dtype, shape: shape.to_vec(), strides, offset, storage }
    }
}
