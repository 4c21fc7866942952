//! Softmax and its logarithm.

use super::logsumexp;
use crate::lanes::{Float, Mask, Run};
use crate::math::exp_term;
use crate::{formula, rowwise};

/// `exp(x)` for a sum that is at least 1, in which smaller terms than these do not count.
#[formula]
fn term<T: Float>(x: T) -> T {
    exp_term(x, if T::BITS == 32 { -50.0 } else { -100.0 })
}

/// `exp(x)`, scaled so that it sums to 1 along `dims`. A row of nothing but `-inf` gives NaN.
#[rowwise(no_promotion)]
pub mod softmax {
    /// The greatest value, and the sum of `exp` relative to it. Where all is masked out, the least float stands for
    /// `-inf`, so that no difference is NaN.
    fn fold<T: Float>(x: impl Run<T>) -> (T, T) {
        if x.count() == 1 {
            return (x.get(0), x.get(0).lt(f64::INFINITY).select(T::from(1), f64::NAN));
        }
        let least = T::from(if T::BITS == 32 { f32::MIN as f64 } else { f64::MIN });
        // This may drop a NaN, which the sum keeps.
        let greatest = x.reduce(|a, b| a.greater_or(b));
        let by = least.greater_or(greatest);
        (greatest, x.map(move |x| term(x - by)).reduce(|a, b| a + b))
    }
    fn combine<T: Float>(a: (T, T), b: (T, T)) -> (T, T) {
        let (high, low) = a.0.lt(b.0).select((b, a), (a, b));
        (high.0, low.1.mul_add(term(low.0.eq(high.0).select(0.0, low.0 - high.0)), high.1))
    }
    fn finish<T: Float>(state: (T, T)) -> (T, T) {
        (state.0, state.1.recip())
    }
    fn apply<T: Float>(row: (T, T), x: T) -> T {
        (x - row.0).exp() * row.1
    }
}

/// The logarithm of `softmax`. A clear winner keeps its tiny result.
#[rowwise(no_promotion)]
pub mod log_softmax {
    fn fold<T: Float>(x: impl Run<T>) -> (T, T) {
        logsumexp::fold(x)
    }
    fn combine<T: Float>(a: (T, T), b: (T, T)) -> (T, T) {
        logsumexp::combine(a, b)
    }
    /// The two terms of `logsumexp`. Their sum would lose the second beside a large first.
    fn finish<T: Float>(state: (T, T)) -> (T, T) {
        (state.0, state.0.is_finite().select(state.1.log1p(), f64::NAN))
    }
    fn apply<T: Float>(row: (T, T), x: T) -> T {
        (x - row.0) - row.1
    }
}
