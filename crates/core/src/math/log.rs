//! Logarithms: `ln(x) = k ln(2) + ln(1 + f)`, with `1 + f` between `sqrt(1/2)` and `sqrt(2)`.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E, LOG10_E};

use super::coefficients::Coefficients;
use super::format::{Format, two_to};
use super::polynomial::polynomial;
use super::wide::{self, Wide};
use crate::formula;
use crate::lanes::{Float, Int, Mask};

/// `k` of a positive normal number, and `k` again in the place of an exponent.
#[formula]
fn exponent<T: Float>(x: T) -> (T, T::Int) {
    // The offset carries into the exponent just when the significand reaches `sqrt(2)`.
    let one = T::from(1.0).to_bits();
    let bits = x.to_bits() + (one - T::from(FRAC_1_SQRT_2).to_bits());
    let biased = T::Int::from_unsigned(bits.to_unsigned() >> T::FRACTION_BITS);
    let k = T::from_bits(biased | T::from(T::INTEGRAL).to_bits()) - (T::INTEGRAL + T::BIAS as f64);
    (k, (biased << T::FRACTION_BITS) - one)
}

/// `k` and `f` of a positive normal number.
#[formula]
fn split_normal<T: Float>(x: T) -> (T, T) {
    let (k, shift) = exponent(x);
    (k, T::from_bits(x.to_bits() - shift) - 1.0)
}

/// `k` and `f` of any number. A logarithm that is not finite is given as `k`, and `f` stays in its range.
#[formula]
pub(super) fn split<T: Float>(x: T) -> (T, T) {
    (!(x.ge(T::MIN_NORMAL) & x.lt(f64::INFINITY))).rarely(split_normal(x), move || {
        let (k, f) = split_normal(x * T::INTEGRAL);
        let special = x.eq(0.0).select(f64::NEG_INFINITY, x.lt(0.0).select(f64::NAN, x));
        ((x.gt(0.0) & x.lt(f64::INFINITY)).select(k - T::FRACTION_BITS, special), f)
    })
}

/// `k ln(2) + ln(1 + f) + low`, where `low` holds the low part of `k ln(2)`.
#[formula]
fn natural<T: Float>(k: T, f: T, low: T) -> T {
    k.mul_add(T::LN_2[0], f + (f * f).mul_add(polynomial(f, T::LOG), low))
}

/// `k ln(2) + ln(1 + f) + correction`, for a correction as small as a rounding error of `1 + f`.
#[formula]
pub(super) fn corrected_log<T: Float>((k, f): (T, T), correction: T) -> T {
    natural(k, f, k.mul_add(T::LN_2[1], k.is_finite().select(correction, 0.0)))
}

#[formula]
pub(crate) fn log<T: Float>(x: T) -> T {
    let (k, f) = split(x);
    natural(k, f, k * T::LN_2[1])
}

/// [`log`] of a positive, normal and finite number.
#[formula]
pub(crate) fn log_of_normal<T: Float>(x: T) -> T {
    let (k, f) = split_normal(x);
    natural(k, f, k * T::LN_2[1])
}

/// `ln(1 + x)` for `-1 < x <= 2^100`. A zero loses its sign.
#[formula]
pub(super) fn moderate_log1p<T: Float>(x: T) -> T {
    // Only `k` comes from the rounded sum.
    let (k, shift) = exponent(x + 1.0);
    let scale = T::from_bits(T::from(1.0).to_bits() - shift);
    let f = x.mul_add(scale, scale - 1.0);
    // What rounding took from `f`, about over `1 + f`.
    let lost = x.mul_add(scale, (scale - 1.0) - f);
    natural(k, f, k.mul_add(T::LN_2[1], (-lost).mul_add(f, lost)))
}

#[formula]
pub(crate) fn log1p<T: Float>(x: T) -> T {
    (!(x.gt(-1.0) & x.lt(two_to(100)))).rarely(moderate_log1p(x).copysign(x), move || log(x + 1.0))
}

/// `ln(1 + x)` for `x` from 0 to 1.
#[formula]
pub(super) fn log1p_of_fraction<T: Float>(x: T) -> T {
    (x * x).mul_add(polynomial(x, T::LOG1P), x)
}

#[formula]
pub(crate) fn log2<T: Float>(x: T) -> T {
    let (k, f) = split(x);
    let slope = (f * polynomial(f, T::LOG)).mul_add(LOG2_E, T::LOG2_E[1]);
    k + f.mul_add(T::LOG2_E[0], f * slope)
}

#[formula]
pub(crate) fn log10<T: Float>(x: T) -> T {
    let (k, f) = split(x);
    let slope = (f * polynomial(f, T::LOG)).mul_add(LOG10_E, T::LOG10_E[1]);
    k.mul_add(T::LOG10_2[0], f.mul_add(T::LOG10_E[0], f.mul_add(slope, k * T::LOG10_2[1])))
}

/// `k ln(2) + ln(1 + f)` with about ten more bits than a float has, as many as an exponential can use up.
#[formula]
pub(super) fn wide_log<T: Float>((k, f): (T, T)) -> Wide<T> {
    // `ln(1 + f) = 2 atanh(u / 2)` for `u = f / (1 + f / 2)`. That series shrinks so fast that only
    // `u + u^3 / 12` needs the extra precision.
    let half = 0.5 * f;
    let inverse = 1.0 / (half + 1.0);
    let u = f * inverse;
    let u_low = (-u).mul_add(half, f - u) * inverse;
    let square = wide::product(u, u);
    let cube = wide::times(square, u);
    let head = cube.0.mul_add(T::TWELFTH[0], u);
    let head_low = cube.0.mul_add(T::TWELFTH[0], u - head);

    let z = square.0;
    let beyond_twelfth = z.mul_add(polynomial(z, T::ATANH), T::TWELFTH[1]);
    let (slope, cube_slope) = if T::BITS == 32 {
        (z.mul_add(0.25, 1.0), T::from(T::TWELFTH[0]))
    } else {
        (z.mul_add(z.mul_add(0.0625, 0.25), 1.0), beyond_twelfth + T::TWELFTH[0])
    };
    let high = k.mul_add(T::LN_2[0], head);
    let low = (k.mul_add(T::LN_2[0], -high) + head) + k.mul_add(T::LN_2[1], head_low);
    let low = cube.1.mul_add(cube_slope, u_low.mul_add(slope, low));
    wide::ordered_sum(high, cube.0.mul_add(beyond_twelfth, low))
}
