//! The loops of a product. They keep the sums of a few rows, each a few *values* wide, in registers. A value is a SIMD
//! vector, or one number in the scalar loops.

use polyop_core::__private::inlined;
use polyop_core::DType;

use crate::buffer::{Grid, Layers, Rect};
use crate::lanes::isa::prefetch;
use crate::lanes::{MAX_LANES, Memory, Scalar32, Scalar64};
use crate::level::{Level, Scalar};

/// The most rows in a step. With AVX2 their sums take 12 of the 16 registers.
pub(super) const STRIP: usize = 6;

/// Some terms of a chain. All its rectangles have one dtype, and all but `left` have contiguous rows of whole values.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub left: Rect<'a>,
    pub right: Rect<'a>,
    /// The chain's sums so far, unless it starts here.
    pub start: Option<Rect<'a>>,
    pub out: Rect<'a>,
    /// Whether the sums are added to `out`, in place of overwriting it.
    pub adds: bool,
    /// The results and factors of several products to do alike, of which these are the first.
    pub batch: Option<&'a [Layers<'a>; 3]>,
}

impl<'a> Terms<'a> {
    /// A whole chain of one product.
    #[inline(always)]
    pub fn whole([out, left, right]: [Rect<'a>; 3], adds: bool) -> Self {
        Self { left, right, start: None, out, adds, batch: None }
    }
}

/// The loops for one dtype.
#[derive(Clone, Copy)]
pub(super) struct Loops {
    /// The elements in a value.
    pub lanes: usize,
    pub run: fn(&Terms<'_>),
    /// Does a whole chain of one row if the right factor has contiguous columns of whole values, and says whether it did.
    pub run_turned: fn(&Terms<'_>) -> bool,
}

impl Loops {
    /// For `narrow` rows, and for integers, the loops are scalar.
    pub fn of<L: Level>(dtype: DType, narrow: bool) -> Self {
        fn with<L: Level, M: Memory, const IS_FLOAT: bool>() -> Loops {
            Loops { lanes: M::LANES, run: run::<L, M, IS_FLOAT>, run_turned: run_turned::<M> }
        }
        match (dtype, narrow) {
            (DType::F32, false) => with::<L, L::Lanes32, true>(),
            (DType::F64, false) => with::<L, L::Lanes64, true>(),
            (DType::F32, true) => with::<L::Rare, Scalar32, true>(),
            (DType::F64, true) => with::<L::Rare, Scalar64, true>(),
            (DType::I32, _) => with::<Scalar, Scalar32, false>(),
            _ => with::<Scalar, Scalar64, false>(),
        }
    }
}

#[inlined]
#[inline(never)]
fn run<L: Level, M: Memory, const IS_FLOAT: bool>(step: &Terms<'_>) {
    let ((width, height), depth) = (step.out.size(), step.left.size().0);
    let fits = |rect: Rect<'_>, size| rect.size() == size && 8 * rect.grid().dtype.size() == M::BITS as usize;
    let has_rows = |rect: Rect<'_>, height| fits(rect, (width, height)) && (rect.grid().column == 1 || width == 1);
    assert!(fits(step.left, (depth, height)) && has_rows(step.right, depth) && has_rows(step.out, height));
    assert!(width.is_multiple_of(M::LANES) && step.start.is_none_or(|start| has_rows(start, height)));
    let (products, steps) = step.batch.map_or((1, [0; 3]), |[out, left, right]| {
        assert!(
            step.start.is_none() && [out.first(), left.first(), right.first()] == [step.out, step.left, step.right]
        );
        (out.len().min(left.len()).min(right.len()), [out.step(), left.step(), right.step()])
    });
    // SAFETY: each call takes rows that are left, of the rectangles that were checked above.
    L::Lanes32::enter(|| unsafe {
        for product in 0..products as isize {
            let own = |grid: Grid, step: isize| Grid { start: grid.start.wrapping_offset(product * step), ..grid };
            let (out, left, right) = (
                own(step.out.destination(), steps[0]),
                own(step.left.source(), steps[1]),
                own(step.right.source(), steps[2]),
            );
            let grids =
                Grids { left, right, start: step.start.map(|start| start.source()), out, adds: step.adds, depth };
            let mut row = 0;
            while row < height {
                row += match height - row {
                    1 => grids.rows::<M, IS_FLOAT, 1, 4>(row, width),
                    left if const { L::REGISTERS < 16 && M::LANES > 1 } => match left {
                        2 | 3 => grids.rows::<M, IS_FLOAT, 2, 2>(row, width),
                        4 | 5 | 8 => grids.rows::<M, IS_FLOAT, 4, 1>(row, width),
                        _ => grids.rows::<M, IS_FLOAT, STRIP, 1>(row, width),
                    },
                    2 | 3 => grids.rows::<M, IS_FLOAT, 2, 4>(row, width),
                    6 | 7 | 9.. if const { M::LANES > 1 } => grids.rows::<M, IS_FLOAT, STRIP, 4>(row, width),
                    _ => grids.rows::<M, IS_FLOAT, 4, 4>(row, width),
                };
            }
        }
    });
}

/// For a result of one row, packing the right factor costs more than multiplying by it. So this transposes its square blocks
/// in registers.
#[inlined]
#[inline(never)]
fn run_turned<M: Memory>(step: &Terms<'_>) -> bool {
    let (left, right, out, (width, depth)) =
        (step.left.source(), step.right.source(), step.out.destination(), step.right.size());
    let is_half = M::HALVES && matches!(right.dtype, DType::F16 | DType::BF16);
    let fits =
        step.left.size() == (depth, 1) && step.out.size() == (width, 1) && (width | depth).is_multiple_of(M::LANES);
    if M::LANES == 1 || !fits || right.row != 1 || out.column != 1 || !(is_half || right.dtype == out.dtype) {
        return false;
    }
    assert!(left.dtype == out.dtype && 8 * out.dtype.size() == M::BITS as usize && step.start.is_none());
    let (adds, pitch, spacing) =
        (step.adds, right.column * right.dtype.size() as isize, left.column * M::BITS as isize / 8);
    // SAFETY: every access is to whole values of the rectangles that were checked above.
    let run = move |dtype: Option<DType>| unsafe {
        for column in (0..width).step_by(M::LANES) {
            let mut sum = M::float(0.0);
            for term in (0..depth).step_by(M::LANES) {
                let (mut lines, first) = ([sum; MAX_LANES], right.at(column, term).start);
                for (index, line) in lines.iter_mut().enumerate().take(M::LANES) {
                    let at = first.offset(index as isize * pitch);
                    prefetch(at.wrapping_offset(pitch.wrapping_mul(M::LANES as isize)).wrapping_add(64 + index * 64));
                    *line = match dtype {
                        Some(dtype) => M::widen(at.cast::<M::Halves>().read_unaligned(), dtype),
                        None => at.cast::<M::Float>().read_unaligned(),
                    };
                }
                M::turn(&mut lines);
                for (index, &line) in lines.iter().enumerate().take(M::LANES) {
                    sum = M::float_mul_add(splat::<M>(left.start.offset((term + index) as isize * spacing)), line, sum);
                }
            }
            let out = out.at(column, 0).start.cast::<M::Float>();
            out.write_unaligned(if adds { M::float_add(out.read_unaligned(), sum) } else { sum });
        }
    };
    M::enter(move || match right.dtype {
        DType::F16 if M::HALVES => run(Some(DType::F16)),
        DType::BF16 if M::HALVES => run(Some(DType::BF16)),
        _ => run(None),
    });
    true
}

/// # Safety
/// An element of the machine's width lies there.
#[inlined]
unsafe fn splat<M: Memory>(at: *const u8) -> M::Float {
    // SAFETY: that is what the caller promises.
    let bits = unsafe {
        if M::BITS == 32 { at.cast::<i32>().read_unaligned().into() } else { at.cast::<i64>().read_unaligned() }
    };
    M::float_from_bits(M::int(bits))
}

/// A checked step.
#[derive(Clone, Copy)]
struct Grids {
    left: Grid,
    right: Grid,
    start: Option<Grid>,
    out: Grid,
    adds: bool,
    depth: usize,
}

#[inlined]
impl Grids {
    /// Does `ROWS` rows, and gives that number.
    ///
    /// # Safety
    /// They exist, and have this width.
    unsafe fn rows<M: Memory, const IS_FLOAT: bool, const ROWS: usize, const VALUES: usize>(
        self,
        row: usize,
        width: usize,
    ) -> usize {
        let mut column = 0;
        // SAFETY: each call takes columns that are left.
        unsafe {
            while VALUES > 1 && column + VALUES * M::LANES <= width {
                self.sums::<M, IS_FLOAT, ROWS, VALUES>(column, row);
                column += VALUES * M::LANES;
            }
            while column < width {
                self.sums::<M, IS_FLOAT, ROWS, 1>(column, row);
                column += M::LANES;
            }
        }
        ROWS
    }

    /// Computes a strip of sums. Integers are kept as bits in the type of the float lanes.
    ///
    /// # Safety
    /// The step has so many rows and values from this place on.
    #[allow(clippy::needless_range_loop, reason = "plain loops are unrolled at every level of optimisation")]
    unsafe fn sums<M: Memory, const IS_FLOAT: bool, const ROWS: usize, const VALUES: usize>(
        self,
        column: usize,
        row: usize,
    ) {
        let bytes = M::BITS as isize / 8;
        let at = |grid: Grid, row: usize, value: usize| {
            let offset = row as isize * grid.row + (column + value * M::LANES) as isize;
            grid.start.wrapping_offset(offset * bytes).cast::<M::Float>()
        };
        let (bits, float) = (M::float_to_bits, M::float_from_bits);
        let mut sums = [[M::float(0.0); VALUES]; ROWS];
        // SAFETY: every access is to those rows and values, and to the step's terms.
        unsafe {
            if let Some(start) = self.start {
                for own in 0..ROWS {
                    for value in 0..VALUES {
                        sums[own][value] = at(start, row + own, value).read_unaligned();
                    }
                }
            }
            let mut take = |term: usize, spacing: isize| {
                let mut right = [M::float(0.0); VALUES];
                for value in 0..VALUES {
                    right[value] = at(self.right, term, value).read_unaligned();
                }
                for own in 0..ROWS {
                    let left = (row + own) as isize * self.left.row + term as isize * spacing;
                    let left = splat::<M>(self.left.start.offset(left * bytes));
                    for value in 0..VALUES {
                        let (right, sum) = (right[value], sums[own][value]);
                        sums[own][value] = match IS_FLOAT {
                            true => M::float_mul_add(left, right, sum),
                            false => float(M::int_add(M::int_mul(bits(left), bits(right)), bits(sum))),
                        };
                    }
                }
            };
            let is_full = const { ROWS == STRIP && M::LANES > 1 } && self.left.column == 1;
            let fours = if is_full { self.depth / 4 } else { 0 };
            for four in 0..fours {
                // The next strip's results are asked for row by row, since many requests at once would hold the sums up.
                if four % 2 == 0 && four < 2 * ROWS {
                    for value in 0..VALUES {
                        prefetch(at(self.out, row + ROWS + four / 2, value).cast());
                    }
                }
                take(4 * four, 1);
                take(4 * four + 1, 1);
                take(4 * four + 2, 1);
                take(4 * four + 3, 1);
            }
            for term in 4 * fours..self.depth {
                take(term, self.left.column);
            }
            for own in 0..ROWS {
                for value in 0..VALUES {
                    let (out, sum) = (at(self.out, row + own, value), sums[own][value]);
                    out.write_unaligned(match (self.adds, IS_FLOAT) {
                        (false, _) => sum,
                        (true, true) => M::float_add(out.read_unaligned(), sum),
                        (true, false) => float(M::int_add(bits(out.read_unaligned()), bits(sum))),
                    });
                }
            }
        }
    }
}
