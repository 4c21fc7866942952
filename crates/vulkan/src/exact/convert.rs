//! Conversions of floats from integer primitives alone, in lanes as wide as the wider side.

use polyop_core::lanes::{Int, Mask};

use super::format::{Format, Rounding, shift_sticky};

pub(super) fn float_to_float<I: Int>(bits: I, from: Format, to: Format, rounding: Rounding) -> I {
    let size = from.magnitude(bits);
    let (exponent, significand) = from.decode(size);
    let finite = to.round(exponent + (to.integral() - from.integral()), significand, rounding);
    let special = size.eq(from.infinity()).select(I::from(to.infinity()), I::from(to.nan()));
    size.lt(from.infinity()).select(finite, special) | (bits >> (from.width - 1) & 1) << (to.width - 1)
}

pub(super) fn int_to_float<I: Int>(number: I, is_signed: bool, to: Format, rounding: Rounding) -> I {
    // Mesa 22 takes `abs` before it extends an `i32`, which is wrong for the least one.
    let sign = if is_signed { number >> (i64::from(I::BITS) - 1) } else { I::from(0) };
    let size = ((number ^ sign) - sign).to_unsigned();
    let top = size >> (i64::from(I::BITS) - 1);
    let size = to.round(I::from_unsigned(top) + to.integral(), I::from_unsigned(shift_sticky(size, top)), rounding);
    size | sign & to.sign()
}

/// Truncates to an integer of `width` bits, and saturates.
pub(super) fn float_to_int<I: Int>(bits: I, from: Format, width: i64, is_signed: bool) -> I {
    let (top, digits) = (i64::from(I::BITS) - 1, width - i64::from(is_signed));
    let (size, is_negative) = (from.magnitude(bits), (bits & from.sign()).ne(0));
    let (exponent, aligned) = ((size >> from.fraction) - from.bias(), size << (top - from.fraction) | 1_i64 << top);
    let size =
        exponent.lt(0).select(I::from(0), I::from_unsigned(aligned.to_unsigned() >> (-exponent + top).to_unsigned()));
    let greatest = (u64::MAX >> (64 - digits)).cast_signed();
    let (positive, negative) = exponent.lt(digits).select((size, -size), (I::from(greatest), I::from(!greatest)));
    is_negative.select(if is_signed { negative } else { I::from(0) }, positive)
}
