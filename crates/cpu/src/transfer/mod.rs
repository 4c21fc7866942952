//! Moves rectangles of elements between operands and dense buffers, converting them on the way.

mod convert;
mod copy;

use polyop_core::DType;

use crate::buffer::{Content, Rect};

/// Moves the elements of a rectangle to another of its size.
type Mover = fn(&Rect<'_>, &Rect<'_>);

/// The copies and conversions of one SIMD level.
#[derive(Debug)]
pub struct Movers {
    /// For elements of 1, 2, 4, 8 and 16 bytes, between any strides.
    copiers: [Mover; 5],
    /// For any two dtypes, between contiguous rows.
    converter: Mover,
    /// From positions to contiguous rows of 32-bit or 64-bit integers.
    counter: Mover,
}

/// The bytes of scratch memory that moving `elements` may need.
pub(crate) const fn scratch_bytes(elements: usize) -> usize {
    2 * elements * 16
}

/// Converting rows one by one pays from this width on; narrower ones are packed first. Chosen on the sweep's casts.
const WIDE_ROW: usize = 192;

impl Movers {
    /// `R` is the machine for what gains nothing from the widest vectors.
    pub(crate) const fn of<M: copy::Transpose, R: copy::Transpose>() -> Self {
        Self { copiers: copy::copiers::<M, R>(), converter: convert::rows::<M, R>, counter: copy::count::<M> }
    }

    /// Copies without converting.
    #[inline]
    pub(crate) fn copy(&self, from: Rect<'_>, to: Rect<'_>) {
        self.copiers[to.grid().dtype.size().ilog2() as usize](&from, &to);
    }

    /// Copies, converting to `via` and then to the dtype of `to`. `scratch` has [`scratch_bytes`] for their size.
    #[inline]
    pub(crate) fn transfer(&self, from: Rect<'_>, via: Option<DType>, to: Rect<'_>, scratch: Rect<'_>) {
        match (from.content(), from.grid().dtype == to.grid().dtype && via.is_none()) {
            (Content::Readable | Content::Writable, true) => self.copy(from, to),
            _ => self.convert(from, via, to, scratch),
        }
    }

    #[inline]
    fn convert<'a>(&self, mut from: Rect<'a>, via: Option<DType>, to: Rect<'a>, scratch: Rect<'a>) {
        let has_rows = |rect: Rect<'_>| rect.is_packed() || (rect.grid().column == 1 && rect.size().0 >= WIDE_ROW);
        // Each step reads the last one's result, and writes the other half of the scratch memory.
        let (half, mut start) = (scratch.size().0 / 2, 0);
        let mut step = |from: Rect<'a>, dtype: DType, mover: Mover| {
            start = half - start;
            let buffer = scratch.part((start, 0), (half, 1)).holding(dtype, from.size());
            mover(&from, &buffer);
            buffer
        };
        let (stored, wanted) = (from.grid().dtype, to.grid().dtype);
        if from.content() == Content::Positions {
            if matches!(wanted, DType::I32 | DType::U32 | DType::I64 | DType::U64) {
                return (self.counter)(&from, &to);
            }
            from = step(from, DType::I64, self.counter);
        } else if !has_rows(from) {
            from = step(from, stored, self.copiers[stored.size().ilog2() as usize]);
        }
        if let Some(via) = via {
            from = step(from, via, self.converter);
        }

        if has_rows(to) { (self.converter)(&from, &to) } else { self.copy(step(from, wanted, self.converter), to) }
    }

    /// Repeats column `filled - 1` to the end, so that padding lanes behave as a real one does.
    #[inline]
    pub(crate) fn pad(&self, rect: Rect<'_>, filled: usize) {
        let (width, height) = rect.size();
        if filled < width {
            let rest = rect.part((filled, 0), (width - filled, height));
            self.copy(rect.part((filled - 1, 0), (1, height)).stretched(rest.size()), rest);
        }
    }
}
