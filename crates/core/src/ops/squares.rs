//! Sums of squares that neither overflow nor underflow, for 2-norms and variances.
//!
//! This is Blue's method of three sums, decided for a whole run at once: squares are summed plainly, and
//! again with scaling only if that sum is out of the safe range.

use crate::formula;
use crate::lanes::{Float, Mask};
use crate::math::two_to;

/// The sums of the tiny squares scaled up, of the ordinary ones, and of the huge ones scaled down.
pub(super) type Squares<T> = [T; 3];

/// `2^narrow` in `f32`, and `2^wide` in `f64`.
#[formula]
fn power_of_two<T: Float>(narrow: i64, wide: i64) -> T {
    T::from(two_to(if T::BITS == 32 { narrow } else { wide }))
}

/// The factor for tiny values. It makes the least subnormal's square normal.
#[formula]
pub(super) fn up<T: Float>() -> T {
    power_of_two(86, 600)
}

/// The factor for huge values. It leaves room for 2^40 squares of the greatest float.
#[formula]
pub(super) fn down<T: Float>() -> T {
    power_of_two(-86, -600)
}

/// Whether a plain sum of squares may have lost terms to underflow.
#[formula]
pub(super) fn is_tiny<T: Float>(sum: T) -> T::Mask {
    sum.lt(power_of_two::<T>(-100, -900))
}

/// Whether a plain sum of squares is NaN, or may overflow when others join it.
#[formula]
pub(super) fn is_huge<T: Float>(sum: T) -> T::Mask {
    !sum.le(power_of_two::<T>(60, 900))
}

#[formula]
pub(super) fn ordinary<T: Float>(sum: T) -> Squares<T> {
    [T::from(0), sum, T::from(0)]
}

/// A sum of squares of values that were scaled down if `huge`, and else up.
#[formula]
pub(super) fn scaled<T: Float>(sum: T, huge: T::Mask) -> Squares<T> {
    [huge.select(0.0, sum), T::from(0), huge.select(sum, 0.0)]
}

#[formula]
pub(super) fn add<T: Float>(a: Squares<T>, b: Squares<T>) -> Squares<T> {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}

/// `(sum, unit)`, where the total is `sum * unit * unit`.
#[formula]
pub(super) fn total<T: Float>([tiny, plain, huge]: Squares<T>) -> (T, T) {
    (tiny + huge).ne(0).rarely((plain, T::from(1)), move || {
        let shrunk = |sum: T| sum * down::<T>() * down::<T>();
        let moderate = plain.ne(0).select((plain + shrunk(tiny), T::from(1)), (tiny, down()));
        huge.ne(0).select((huge + shrunk(plain), up()), moderate)
    })
}
