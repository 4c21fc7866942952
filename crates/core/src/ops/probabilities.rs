//! Ops on a sum of exponentials. Each takes them relative to the greatest element, so no exponent is positive.

use std::f64::consts::LN_2;

use crate::lanes::{Float, Int, Mask, Ordered, Run};
use crate::math::{Format, split_exp, two_to};
use crate::{formula, reduction, rowwise};

/// A *lifted* exponential is two to this power times too large. That is more than the bits of a fraction, so it makes
/// every subnormal one normal. Underflow then needs no branch, and happens in the product with [`unlift`].
#[formula]
fn lift<T: Float>() -> i64 {
    T::WIDTH
}

#[formula]
fn unlift<T: Float>() -> T {
    T::from(two_to(-lift::<T>()))
}

/// The least exponent for [`lifted`], at which it gives zero.
#[formula]
fn vanishing<T: Float>() -> T {
    T::from(-(T::BIAS + lift::<T>()) as f64 * LN_2)
}

/// The lifted `exp(x)`.
#[formula]
fn lifted<T: Float>(x: T) -> T {
    let (factor, power) = split_exp(vanishing::<T>().greater_or(x), lift::<T>());
    factor * power
}

/// The two factors of `exp(x)`, for a sum that is at least 1. Smaller terms than these do not count there.
#[formula]
fn term<T: Float>(x: T) -> (T, T) {
    split_exp(T::from(if T::BITS == 32 { -50.0 } else { -100.0 }).greater_or(x), 0)
}

/// Each product but the first is fused with its addition. A run is reduced from left to right, so nothing uses the later
/// plain products, and compilers drop them.
#[formula]
fn sum_of_products<T: Float>(pairs: impl Run<(T, T)>) -> T {
    pairs.map(|(a, b)| (a * b, a, b)).reduce(|(sum, ..), (_, a, b)| (a.mul_add(b, sum), a, b)).0
}

/// `log(sum(exp(x)))`, without overflow. Integers and `bool` give `f32`.
#[doc(alias("log_sum_exp"))]
#[reduction]
pub mod logsumexp {
    fn empty<T: Float>() -> (T, T) {
        (T::from(f64::NEG_INFINITY), T::from(0))
    }
    /// The greatest value, and the sum of the others' `exp`, shifted by it. The greatest would add 1, which would
    /// drown a tiny sum. Beside a greatest value that is not finite, the sum is just some number that is not negative.
    fn fold<T: Float>(x: impl Run<T>) -> (T, T) {
        let greatest = x.reduce(|a, b| a.max(b));
        if x.count() == 1 {
            return (greatest, T::from(0));
        }
        // Adding this, where a difference could be `-0`, gives each greatest element a gap of `+0`. As signed integers,
        // that and NaN lie above the vanishing gap, and only the gaps that count lie below it.
        let shift = 0.0 - greatest;
        let gaps = x.map(move |x| (x + shift).to_bits());
        let terms = gaps.map(|gap| split_exp(T::from_bits(gap.min(vanishing::<T>().to_bits())), lift::<T>()));
        // The ties are what the negative gaps leave. A NaN of either sign must not make them negative.
        let lesser = gaps.map(|gap| gap.to_unsigned() >> (T::WIDTH - 1)).reduce(|a, b| a + b);
        let ties = (T::Int::from(x.count() as i64 - 1) - T::Int::from_unsigned(lesser)).max(0);
        (greatest, sum_of_products(terms).mul_add(unlift::<T>(), T::from_int(ties)))
    }
    fn combine<T: Float>(a: (T, T), b: (T, T)) -> (T, T) {
        let (high, low) = a.0.lt(b.0).select((b, a), (a, b));
        let share = lifted(low.0.lt(high.0).select(low.0 - high.0, 0.0));
        (a.0.max(b.0), low.1.mul_add(unlift::<T>(), unlift::<T>()).mul_add(share, high.1))
    }
    fn finish<T: Float>(state: (T, T)) -> T {
        state.0 + state.1.log1p()
    }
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
        (greatest, sum_of_products(x.map(move |x| term(x - by))))
    }
    fn combine<T: Float>(a: (T, T), b: (T, T)) -> (T, T) {
        let (high, low) = a.0.lt(b.0).select((b, a), (a, b));
        let (factor, power) = term(low.0.eq(high.0).select(0.0, low.0 - high.0));
        (high.0, low.1.mul_add(factor * power, high.1))
    }
    fn finish<T: Float>(state: (T, T)) -> (T, T) {
        (state.0, state.1.recip() * unlift::<T>())
    }
    fn apply<T: Float>(row: (T, T), x: T) -> T {
        lifted(x - row.0) * row.1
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
