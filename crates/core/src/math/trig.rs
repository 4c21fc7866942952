//! Sine, cosine and tangent.

use std::f64::consts::FRAC_PI_2;

use super::coefficients::Coefficients;
use super::format::{Format, flip_sign};
use super::polynomial::polynomial;
use super::quadrant::reduce;
use crate::formula;
use crate::lanes::{Float, Mask, Number};

/// The quarter turns in `x`, and the sine and cosine of the rest.
#[formula]
fn reduced_sin_cos<T: Float>(x: T) -> (T::Int, (T, T)) {
    let (quadrant, r, excess) = reduce(x);
    let square = r * r;
    let sin = r - (r * square).mul_add(polynomial(square, T::SIN), excess);
    (quadrant, (sin, square.mul_add(polynomial(square, T::COS), 1.0)))
}

/// The sine of an angle after `quadrant` more quarter turns.
#[formula]
fn turned_sin<T: Float>(quadrant: T::Int, (sin, cos): (T, T)) -> T {
    flip_sign((quadrant & 1).eq(0).select(sin, cos), quadrant << (T::WIDTH - 2))
}

/// The cosine of an angle after `quadrant` more quarter turns.
#[formula]
fn turned_cos<T: Float>(quadrant: T::Int, (sin, cos): (T, T)) -> T {
    flip_sign((quadrant & 1).eq(0).select(cos, -sin), quadrant << (T::WIDTH - 2))
}

#[formula]
pub(crate) fn sin<T: Float>(x: T) -> T {
    let (quadrant, rest) = reduced_sin_cos(x);
    turned_sin(quadrant, rest)
}

#[formula]
pub(crate) fn cos<T: Float>(x: T) -> T {
    let (quadrant, rest) = reduced_sin_cos(x);
    turned_cos(quadrant, rest)
}

#[formula]
pub(crate) fn sin_cos<T: Float>(x: T) -> (T, T) {
    let (quadrant, rest) = reduced_sin_cos(x);
    (turned_sin(quadrant, rest), turned_cos(quadrant, rest))
}

#[formula]
pub(crate) fn tan<T: Float>(x: T) -> T {
    let (quadrant, (sin, cos)) = reduced_sin_cos(x);
    let (rise, run) = (quadrant & 1).eq(0).select((sin, cos), (-cos, sin));
    rise / run
}

/// The sine and cosine of `2 pi turns`, for `turns` from 0 to 1. A zero may have either sign.
#[formula]
pub(crate) fn sin_cos_turns<T: Float>(turns: T) -> (T, T) {
    let shifted = turns.mul_add(4.0, T::ROUNDER);
    let r = turns.mul_add(4.0, T::ROUNDER - shifted) * FRAC_PI_2;
    let square = r * r;
    let rest = ((-r * square).mul_add(polynomial(square, T::SIN), r), square.mul_add(polynomial(square, T::COS), 1.0));
    (turned_sin(shifted.to_bits(), rest), turned_cos(shifted.to_bits(), rest))
}
