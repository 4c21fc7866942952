//! Sums and their kin. Backends combine in a tree, so rounding errors do not grow with length.

use crate::lanes::{Inexact, Mask, Number, Run};
use crate::reduction;

/// The sum. Integers and `bool` give `i64`, except that `u16`, `u32` and `u64` give `u64`.
#[doc(alias("sum_all"))]
#[reduction(bools, wide_integers)]
pub mod sum {
    fn empty<T: Number>() -> T {
        T::from(0)
    }
    fn map<T: Number>(x: T) -> T {
        x
    }
    fn combine<T: Number>(a: T, b: T) -> T {
        a + b
    }
    fn finish<T: Number>(total: T) -> T {
        total
    }
}

/// Shrinks a sum of any number of finite values to one that cannot overflow.
const SHRINK: f64 = 1.0 / 18_446_744_073_709_551_616.0;

/// The mean of floats or complex numbers. It is finite even where their sum is not.
#[doc(alias("average", "mean_all"))]
#[reduction(no_promotion)]
pub mod mean {
    fn empty<T: Inexact>() -> (T, T) {
        (T::from(0), T::from(0))
    }
    /// The sum, and the sum shrunk.
    fn fold<T: Inexact>(x: impl Run<T>) -> (T, T) {
        let (total, shrink) = (x.reduce(|a, b| a + b), T::Real::from(SHRINK));
        (
            total,
            (!total.is_finite())
                .rarely(total.scale(shrink), move || x.map(move |x| x.scale(shrink)).reduce(|a, b| a + b)),
        )
    }
    fn combine<T: Inexact>(a: (T, T), b: (T, T)) -> (T, T) {
        (a.0 + b.0, a.1 + b.1)
    }
    fn finish<T: Inexact>(totals: (T, T), #[count] count: T::Real) -> T {
        let (total, count) = totals.0.is_finite().select((totals.0, count), (totals.1, count * SHRINK));
        total.unscale(count)
    }
}

/// Whether any element is nonzero.
#[reduction]
pub mod any {
    fn empty<T: Mask>() -> T {
        T::from(false)
    }
    fn map<T: Mask>(x: T) -> T {
        x
    }
    fn combine<T: Mask>(a: T, b: T) -> T {
        a | b
    }
    fn finish<T: Mask>(found: T) -> T {
        found
    }
}

/// Whether every element is nonzero.
#[reduction]
pub mod all {
    fn empty<T: Mask>() -> T {
        T::from(true)
    }
    fn map<T: Mask>(x: T) -> T {
        x
    }
    fn combine<T: Mask>(a: T, b: T) -> T {
        a & b
    }
    fn finish<T: Mask>(found: T) -> T {
        found
    }
}
