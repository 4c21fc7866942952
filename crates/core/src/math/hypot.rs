//! The length of a pair, and the rescaling that keeps its squares in range.

use super::format::two_to;
use crate::formula;
use crate::lanes::{Float, Mask};

/// A range of magnitudes whose products neither overflow nor lose bits to underflow.
pub(super) trait SafeRange: Float {
    /// The range is from `2^-SAFE_EXPONENT` to `2^SAFE_EXPONENT`.
    const SAFE_EXPONENT: i64 = if Self::BITS == 32 { 50 } else { 400 };
    /// Brings any other finite magnitude into the range.
    const RESCALE_EXPONENT: i64 = 2 * Self::SAFE_EXPONENT;
}

impl<T: Float> SafeRange for T {}

/// Whether a sum of products, which is not negative, came out with its full precision.
#[formula]
pub(super) fn is_safe_sum<T: Float>(sum: T) -> T::Mask {
    sum.ge(two_to(-2 * T::SAFE_EXPONENT)) & sum.lt(f64::INFINITY)
}

/// Which side of the safe range the larger of two numbers lies on, if any.
#[derive(Clone, Copy)]
pub(super) struct Rescaling<T: Float> {
    large: T::Mask,
    small: T::Mask,
}

#[formula]
impl<T: Float> Rescaling<T> {
    pub(super) fn of(x: T, y: T) -> Self {
        let size = x.abs() + y.abs();
        Self { large: size.gt(two_to(T::SAFE_EXPONENT)), small: size.lt(two_to(-T::SAFE_EXPONENT)) }
    }

    /// `large`, `small`, or `safe` for numbers that need no rescaling.
    pub(super) fn choose(self, large: f64, small: f64, safe: f64) -> T {
        self.large.select(T::from(large), self.small.select(T::from(small), T::from(safe)))
    }

    /// The factor that brings the numbers into the range.
    pub(super) fn factor(self) -> T {
        self.choose(two_to(-T::RESCALE_EXPONENT), two_to(T::RESCALE_EXPONENT), 1.0)
    }

    /// The factor's reciprocal.
    pub(super) fn inverse(self) -> T {
        self.choose(two_to(T::RESCALE_EXPONENT), two_to(-T::RESCALE_EXPONENT), 1.0)
    }
}

#[formula]
pub(super) fn sum_of_squares<T: Float>(x: T, y: T) -> T {
    x.mul_add(x, y * y)
}

#[formula]
pub(crate) fn hypot<T: Float>(x: T, y: T) -> T {
    // In order of size, so that the result is symmetric and the smaller square is the rounded one.
    let (x, y) = x.abs().lt(y.abs()).select((y, x), (x, y));
    let sum = sum_of_squares(x, y);
    (!is_safe_sum(sum) & x.ne(0.0)).rarely(sum.sqrt(), move || {
        let rescaling = Rescaling::of(x, y);
        let length = sum_of_squares(x * rescaling.factor(), y * rescaling.factor()).sqrt() * rescaling.inverse();
        (x.is_infinite() | y.is_infinite()).select(f64::INFINITY, length)
    })
}
