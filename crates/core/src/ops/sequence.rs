//! The ops behind copying, casting, filling and counting.

use crate::lanes::{Float, Mask, Number, Ordered};
use crate::table::{Custom, required};
use crate::{pointwise, register_op};

/// `x`, converted to the destination's dtype.
#[pointwise(unlisted, bools, any_destination)]
pub fn copy<T: Number>(x: T) -> T {
    x
}

/// `start + index * step`.
#[pointwise(unlisted, wide, any_destination)]
pub fn arange<T: Ordered>(start: T, step: T, #[position] index: T) -> T {
    index.mul_add(step, start)
}

/// Evenly spaced from `start` at index 0 to `end` at index `last`, counted from the nearer end.
#[pointwise(unlisted, wide, any_destination)]
pub fn linspace<T: Float>(start: T, end: T, last: T, #[position] index: T) -> T {
    // Halving first keeps the difference finite.
    let step = (0.5 * end - 0.5 * start) / last * 2.0;
    let (from, steps) = (2.0 * index).le(last).select((start, index), (end, index - last));
    steps.eq(0).select(from, from + step * steps)
}

register_op!(
    "`x` in another dtype.",
    Custom::new("cast", "x; dtype", |call| {
        let [x, dtype] = call.arguments(["x", "dtype"])?;
        Ok(vec![required(x, "x")?.tensor()?.cast(required(dtype, "dtype")?.dtype()?)?])
    })
);

register_op!(
    "`x` in row-major order without gaps.",
    Custom::new("contiguous", "x", |call| {
        let [x] = call.arguments(["x"])?;
        Ok(vec![required(x, "x")?.tensor()?.contiguous()?])
    })
);
