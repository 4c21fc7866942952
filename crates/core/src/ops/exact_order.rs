//! Makes a comparison of integers with a number or a 0-dim tensor exact.
//!
//! Promotion alone would round the integers to `f32`, or wrap a wide 0-dim tensor to their dtype. So an op with the flag
//! `by_order` gets other operands, which are in the same order and which promotion converts without loss.

use crate::lanes::{Float, Inexact, Mask, Number, Ordered};
use crate::operand::{Input, Operand, Substitute};
use crate::tensor::Raw;
use crate::{Category, DType, Result, Scalar, TensorView, formula, pointwise};

/// What rounding an integer to `f64` took from it. That is small, so the low 32 bits of both tell it.
#[formula]
fn lost<T: Float>(rounded: T, integer: T::Int) -> T {
    const WORD: f64 = 4_294_967_296.0;
    T::from_int(((integer - (rounded - (rounded / WORD).floor() * WORD).to_int()) << 32) >> 32)
}

/// A number with the sign of the exact `a - b`, or NaN if they have no order. An integer `a` is also given as one. An
/// integer `b` is given only so, and `b` is then what it gains if its top bit is set, so that no tensor needs `f64`.
#[pointwise(unlisted, wide, name = "compare")]
pub fn exact_order<T: Inexact>(a: T, b: T, a_integer: T::Int, b_integer: Option<T::Int>) -> T {
    let b = b_integer.map_or(b, |bits| T::from_real(T::Real::from_int(bits)) + bits.lt(0).select(b, T::from(0)));
    let gap = a - b;
    let tie = lost(a.re(), a_integer) - b_integer.map_or(T::Real::from(0), |integer| lost(b.re(), integer));
    let order = gap.re().lt(0).select(T::Real::from(-1), gap.re().gt(0).select(T::Real::from(1), tie));
    T::from_real((gap.im().eq(0) & !gap.re().is_nan()).select(order, T::Real::from(f64::NAN)))
}

/// What must stand for each of two operands, if they would not compare exactly as they are.
pub fn exactly_ordered(operands: [Operand<'_>; 2]) -> Result<[Option<Substitute>; 2]> {
    for own in 0..2 {
        let other = operands[1 - own];
        if let Some(x) = operands[own].tensor().filter(|x| x.dtype.category() <= Category::Int)
            && other.tensor().is_none_or(|y| y.shape().is_empty())
            && let mut substitutes @ [_, Some(_)] = for_integers(x, other)?
        {
            substitutes.rotate_left(own);
            return Ok(substitutes);
        }
    }
    Ok([None, None])
}

/// The substitutes for an integer tensor `x` and for `y`, which is a number or a 0-dim tensor.
fn for_integers(x: &Raw, y: Operand<'_>) -> Result<[Option<Substitute>; 2]> {
    let (integers, number) = (Operand(Input::Tensor(x)), |scalar| Ok([None, Some(Substitute::Scalar(scalar))]));
    let order = match y.0 {
        Input::Scalar(Scalar::Float(y)) if y.fract() == 0.0 => return number(Scalar::Int(y as i128)),
        // No integer lies between `y` and this, which `f32` holds. It rounds only integers that are far beyond.
        Input::Scalar(Scalar::Float(y)) if y.abs() < 4e6 || !y.is_finite() => return number((y.floor() + 0.5).into()),
        Input::Scalar(Scalar::Float(_) | Scalar::Complex(_)) => exact_order(integers, y, integers, None)?,
        Input::Tensor(raw) if raw.dtype.category() > Category::Int => {
            let digits = if raw.dtype.lane_bits() == 32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
            if 8 * x.dtype.size() <= digits as usize {
                return Ok([None, None]);
            }
            exact_order(integers, y, integers, None)?
        }
        Input::Tensor(raw) => match x.dtype.promote(raw.dtype) {
            Ok(common) if common == x.dtype || x.dtype == DType::Bool || x.shape().is_empty() => {
                return Ok([None, None]);
            }
            // With a dimension, its dtype counts in promotion.
            Ok(_) => return Ok([None, Some(Substitute::Tensor(TensorView::of(raw).unsqueeze(0)?.to_tensor()?))]),
            Err(_) => exact_order(integers, if raw.dtype.is_signed() { 0.0 } else { 2.0_f64.powi(64) }, integers, y)?,
        },
        _ => return Ok([None, None]),
    };
    Ok([Some(Substitute::Tensor(order)), Some(Substitute::Scalar(0.into()))])
}
