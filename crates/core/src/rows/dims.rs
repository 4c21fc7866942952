//! Which dimensions an op works along.

use std::ops::RangeFull;

use smallvec::SmallVec;

use crate::error::{Result, ensure};
use crate::layout::wrap_dim;

/// The dimensions to reduce, or that a row-wise op works along: `..` for all, `-1` for one, or `[0, 2]` for several.
///
/// ```
/// # use polyop::prelude::*;
/// let x = Tensor::ones([2, 3], DType::F32, &Device::cpu())?;
/// assert_eq!(x.sum(..)?.shape(), []);
/// assert_eq!(x.sum(-1)?.shape(), [2]);
/// assert_eq!(x.sum(keepdim(-1))?.shape(), [2, 1]);
/// # Ok::<(), polyop::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dims {
    /// `None` for all.
    dims: Option<SmallVec<[isize; 4]>>,
    pub(crate) keep: bool,
}

/// Anything that converts to [`Dims`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name dimensions",
    note = "a dim is an `isize`, as negative ones count from the end: write `dim as isize`, `[0, 2]` for several, or `..` for all"
)]
pub trait IntoDims: Into<Dims> {}

#[diagnostic::do_not_recommend]
impl<T: Into<Dims>> IntoDims for T {}

/// Reduces `dims`, but leaves them in the result with length 1, so that it broadcasts with the input.
pub fn keepdim(dims: impl IntoDims) -> Dims {
    Dims { keep: true, ..dims.into() }
}

impl Dims {
    /// A bit for each dimension named.
    pub(crate) fn mask(&self, rank: usize) -> Result<u32> {
        let all = ((1_u64 << rank) - 1) as u32;
        let Some(dims) = &self.dims else { return Ok(all) };
        let mut mask = 0;
        for &dim in dims {
            let bit = 1_u32 << wrap_dim(dim, rank)?;
            ensure!(mask & bit == 0, Dim, "{dims:?} names dim {} twice", bit.trailing_zeros());
            mask |= bit;
        }
        Ok(mask & all)
    }
}

impl From<RangeFull> for Dims {
    fn from(_: RangeFull) -> Self {
        Self { dims: None, keep: false }
    }
}

impl From<&[isize]> for Dims {
    fn from(dims: &[isize]) -> Self {
        Self { dims: Some(dims.into()), keep: false }
    }
}

impl From<isize> for Dims {
    fn from(dim: isize) -> Self {
        [dim].into()
    }
}

impl<const N: usize> From<[isize; N]> for Dims {
    fn from(dims: [isize; N]) -> Self {
        dims[..].into()
    }
}

impl From<Vec<isize>> for Dims {
    fn from(dims: Vec<isize>) -> Self {
        dims[..].into()
    }
}
