//! Sums and their kin. Backends combine in a tree, so rounding errors do not grow with length.

use crate::lanes::{Float, Inexact, Mask, Number, Run};
use crate::math::exp_term;
use crate::{formula, reduction};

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

/// What to subtract before `exp`, given the greatest value.
#[formula]
fn shift<T: Float>(greatest: T) -> T {
    greatest.is_finite().select(greatest, 0.0)
}

/// The sum of `exp(x - greatest)`, less the 1 of one greatest element. If that is not finite, the sum has no meaning.
#[formula]
fn others<T: Float>(x: impl Run<T>, greatest: T, exp: impl Fn(T) -> T + Copy) -> T {
    let zero = T::from(0);
    let terms = x.map(move |x| x.lt(greatest).select((exp(x - greatest), zero), (zero, T::from(1))));
    let (lesser, ties) = terms.reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    lesser + (ties - 1.0)
}

/// `log(sum(exp(x)))`, without overflow. Integers and `bool` give `f32`.
#[doc(alias("log_sum_exp"))]
#[reduction]
pub mod logsumexp {
    fn empty<T: Float>() -> (T, T) {
        (T::from(f64::NEG_INFINITY), T::from(0))
    }
    /// The greatest value, and the sum of the others' `exp`, shifted by it. The greatest would add 1, which would
    /// drown a tiny sum.
    fn fold<T: Float>(x: impl Run<T>) -> (T, T) {
        let greatest = x.reduce(|a, b| a.max(b));
        if x.count() == 1 {
            return (greatest, T::from(0));
        }
        // Terms below `exp(least)` count only in a sum that is tiny itself.
        let (least, tiny) = if T::BITS == 32 { (-80.0, 1e-24) } else { (-700.0, 1e-280) };
        let sum = others(x, greatest, move |gap| exp_term(gap, least));
        (greatest, sum.lt(tiny).rarely(sum, move || others(x, greatest, |gap| gap.exp())))
    }
    fn combine<T: Float>(a: (T, T), b: (T, T)) -> (T, T) {
        let (high, low) = a.0.lt(b.0).select((b, a), (a, b));
        (a.0.max(b.0), (low.1 + 1.0).mul_add((low.0 - shift(high.0)).exp(), high.1))
    }
    fn finish<T: Float>(state: (T, T)) -> T {
        state.0 + state.1.log1p()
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
