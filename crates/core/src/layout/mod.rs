//! Where a tensor's elements lie. Bounds, overflow and overlap are decided here and nowhere else.

mod views;

use smallvec::{SmallVec, smallvec};

use crate::error::{Result, ensure, error};

/// The most dimensions that a tensor can have.
pub const MAX_RANK: usize = 32;

/// In the shape of a `reshape`, the one length that follows from the others. PyTorch and NumPy write -1.
pub const INFER: usize = usize::MAX;

pub(crate) type Shape = SmallVec<[usize; 4]>;
pub(crate) type Strides = SmallVec<[isize; 4]>;

/// Element `index` lies at `offset + index . strides`.
///
/// The product of the nonzero lengths fits in `isize`. The strides of dimensions shorter than 2, and all
/// of an empty layout, are never used to reach memory.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub shape: Shape,
    pub strides: Strides,
    pub offset: usize,
}

impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Self {
        Self { shape: copied(&self.shape), strides: copied(&self.strides), offset: self.offset }
    }
}

/// A shape or strides, without the call to `memcpy` that costs more than these few numbers.
#[inline(always)]
pub(crate) fn copied<T: Copy + Default>(values: &[T]) -> SmallVec<[T; 4]> {
    let at = |index: usize| values.get(index).copied().unwrap_or_default();
    match values.len() {
        len @ ..=4 => SmallVec::from_buf_and_len([at(0), at(1), at(2), at(3)], len),
        _ => SmallVec::from_slice(values),
    }
}

/// The product of a shape's lengths. The compiler would vectorise a plain loop, which is slower for so few.
#[inline(always)]
pub(crate) fn product(shape: &[usize]) -> usize {
    match *shape {
        [len] => len,
        [rows, columns] => rows * columns,
        _ => shape.iter().product(),
    }
}

/// Strides of 0, without the loop of `smallvec![0; rank]`.
#[inline]
pub(crate) fn zeros(rank: usize) -> Strides {
    if rank <= 4 { Strides::from_buf_and_len([0; 4], rank) } else { smallvec![0; rank] }
}

/// The number of elements, if the shape is one that a tensor can have.
#[inline]
pub(crate) fn checked_numel(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, Shape, "{} dimensions are more than the limit of {MAX_RANK}", shape.len());
    let fits = shape.iter().try_fold(1_isize, |product, &len| product.checked_mul(len.max(1).try_into().ok()?));
    ensure!(fits.is_some(), Shape, "shape {shape:?} has more elements than can be counted");
    Ok(shape.iter().product())
}

/// The index of dimension `dim`, which counts from the end if negative. Rank 0 counts as rank 1.
pub(crate) fn wrap_dim(dim: isize, rank: usize) -> Result<usize> {
    let count = rank.max(1) as isize;
    ensure!(
        (-count..count).contains(&dim),
        Dim,
        "dim {dim} is out of range for {rank} dimensions: use -{count} to {}",
        count - 1
    );
    Ok(dim.rem_euclid(count) as usize)
}

/// Widens `shape` so that `other` broadcasts to it.
pub(crate) fn broadcast(shape: &mut Shape, other: &[usize]) -> Result<()> {
    let mut pairs = shape.iter().rev().zip(other.iter().rev());
    if let Some((a, b)) = pairs.find(|&(&a, &b)| a != b && a != 1 && b != 1) {
        return Err(error!(Shape, "shapes {shape:?} and {other:?} do not broadcast: length {a} meets {b}"));
    }
    while shape.len() < other.len() {
        shape.insert(0, 1);
    }
    for (len, &other) in shape.iter_mut().rev().zip(other.iter().rev()).filter(|(len, _)| **len == 1) {
        *len = other;
    }
    Ok(())
}

impl Layout {
    /// Row-major.
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        checked_numel(shape)?;
        Ok(Self::dense(shape, (0..shape.len()).rev()))
    }

    /// Without gaps, with the dimensions in `order` from fastest to slowest. The shape must be valid.
    #[inline(always)]
    pub fn dense(shape: &[usize], order: impl Iterator<Item = usize>) -> Self {
        let (mut strides, mut step) = (zeros(shape.len()), 1);
        for dim in order {
            strides[dim] = step;
            step *= shape[dim].max(1) as isize;
        }
        Self { shape: copied(shape), strides, offset: 0 }
    }

    /// Any layout that stays within `extent` elements.
    pub fn checked(shape: &[usize], strides: &[isize], offset: usize, extent: usize) -> Result<Self> {
        ensure!(shape.len() == strides.len(), Shape, "shape {shape:?} and strides {strides:?} differ in length");
        if checked_numel(shape)? == 0 {
            return Self::contiguous(shape);
        }
        let (below, above) = reach(shape, strides);
        let (first, last) = (offset as i128 - below, offset as i128 + above);
        ensure!(
            first >= 0 && last < extent as i128,
            Shape,
            "shape {shape:?} with strides {strides:?} and offset {offset} reaches elements {first} to {last}, \
             but the storage has {extent}"
        );
        Ok(Self { shape: shape.into(), strides: strides.into(), offset })
    }

    #[inline]
    pub fn numel(&self) -> usize {
        product(&self.shape)
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.row_major_len(&self.shape).is_some() || self.numel() == 0
    }

    /// The number of elements, if it has this shape and lies in row-major order. It may miss an empty one.
    #[inline(always)]
    pub fn row_major_len(&self, shape: &[usize]) -> Option<usize> {
        let (own, strides, mut step) = (&self.shape[..], &self.strides[..], 1);
        // A list's members are checked one by one, and entering the loop costs more than one turn of it.
        if let (&[own], &[stride], &[len]) = (own, strides, shape) {
            return (own == len && (stride == 1 || len == 1)).then_some(len);
        }
        if own.len() != shape.len() || strides.len() != shape.len() {
            return None;
        }
        for dim in (0..shape.len()).rev() {
            if own[dim] != shape[dim] || (strides[dim] != step as isize && shape[dim] != 1) {
                return None;
            }
            step *= shape[dim];
        }
        Some(step)
    }

    /// The strides and lengths of the dimensions that move, from the smallest step up.
    fn steps(&self) -> SmallVec<[(usize, usize); 4]> {
        let moving = self.strides.iter().zip(&self.shape).filter(|(_, len)| **len > 1);
        let mut steps: SmallVec<_> = moving.map(|(stride, &len)| (stride.unsigned_abs(), len)).collect();
        steps.sort_unstable();
        steps
    }

    /// Whether the elements fill one block of memory, each in a place of its own.
    pub fn is_dense(&self) -> bool {
        let filled = self.steps().into_iter().try_fold(1, |step, (stride, len)| (stride == step).then(|| step * len));
        filled.is_some() || self.numel() == 0
    }

    /// Fails unless every element has a place of its own.
    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        if self.is_contiguous() { Ok(()) } else { self.check_strided_writable() }
    }

    fn check_strided_writable(&self) -> Result<()> {
        /// Interleaved dimensions are decided by listing the offsets, up to this many.
        const LISTED: usize = 1 << 22;
        let steps = self.steps();
        let nested =
            steps.iter().try_fold(0, |span, &(stride, len)| (stride > span).then(|| span + stride * (len - 1)));
        let distinct = || {
            let mut offsets = steps.iter().fold(vec![0], |offsets, &(stride, len)| {
                (0..len).flat_map(|index| offsets.iter().map(move |offset| offset + index * stride)).collect()
            });
            offsets.sort_unstable();
            offsets.windows(2).all(|pair| pair[0] != pair[1])
        };
        ensure!(
            nested.is_some() || (steps[0].0 != 0 && self.numel() <= LISTED && distinct()),
            Overlap,
            "the destination (shape {:?}, strides {:?}) may overlap itself; write to a contiguous copy",
            self.shape,
            self.strides
        );
        Ok(())
    }
}

/// How many elements a nonempty layout reaches below and above its offset.
pub(crate) fn reach(shape: &[usize], strides: &[isize]) -> (i128, i128) {
    let spans = shape.iter().zip(strides).map(|(&len, &stride)| (len as i128 - 1) * stride as i128);
    spans.fold((0, 0), |(below, above), span| (below - span.min(0), above + span.max(0)))
}
