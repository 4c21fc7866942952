//! Sums and products of floats, rounded as IEEE 754 says. All but one need only the integer primitives.

use polyop_core::lanes::{Float, Int, Mask, Number, Ordered};

use super::format::{Format, Rounding, bit_length, moved_out, shift_sticky};

/// An unsigned number of two words, the high one first.
type Double<I> = (<I as Int>::Unsigned, <I as Int>::Unsigned);

pub(super) fn add<T: Float>(a: T, b: T) -> T {
    let (format, top, a, b) = (Format::new(T::BITS), i64::from(T::BITS) - 1, a.to_bits(), b.to_bits());
    let (large, small) = format.magnitude(a).lt(format.magnitude(b)).select((b, a), (a, b));
    let ([large_size, small_size], differ) = ([large, small].map(|x| format.magnitude(x)), (a ^ b).lt(0));
    let ((exponent, first), (small_exponent, second)) = (format.decode(large_size), format.decode(small_size));
    let spare = top - 2 - format.fraction;
    let distance = (exponent - small_exponent).min(top).to_unsigned();
    let second = T::Int::from_unsigned(shift_sticky((second << spare).to_unsigned(), distance));
    let sum = (first << spare) + differ.select(-second, second);
    let finite =
        format.round(exponent - spare, sum, Rounding::NearestEven) | sum.eq(0).select(a & b, large) & format.sign();
    let special = (differ & small_size.eq(format.infinity())).select(T::Int::from(format.nan()), large);
    T::from_bits(large_size.lt(format.infinity()).select(finite, special))
}

pub(super) fn mul<T: Float>(a: T, b: T) -> T {
    let (format, a, b) = (Format::new(T::BITS), a.to_bits(), b.to_bits());
    let (exponent, exact) = product(format, a, b);
    let (is_special, special) = special_product(format, a, b);
    T::from_bits(is_special.select(special, round(format, exponent, exact)) | (a ^ b) & format.sign())
}

pub(super) fn mul_add<T: Float>(a: T, b: T, c: T) -> T {
    let (format, width, [a, b, c]) = (Format::new(T::BITS), i64::from(T::BITS), [a, b, c].map(T::to_bits));
    let ((product_exponent, exact), (exponent, addend)) = (product(format, a, b), format.decode(format.magnitude(c)));
    let spare = width - 3 - format.fraction;
    let (addend_exponent, addend) = (exponent - (spare + width), ((addend << spare).to_unsigned(), 0.into()));
    // Neither term is normalised. One that leads and has few bits also has so many zeros below them that the other
    // loses bits only where the two cannot cancel.
    let product_leads = product_exponent.gt(addend_exponent) & (exact.0 | exact.1).ne(0);
    // Only the signs are chosen between. Where Mesa 22 chooses between the bits of 0.0 and 1.0, it loses the zero's sign.
    let terms = [(product_exponent, exact, (a ^ b) >> (width - 1)), (addend_exponent, addend, c >> (width - 1))];
    let [(exponent, first, sign), (lower, second, _)] = product_leads.select(terms, [terms[1], terms[0]]);
    let differ = (a ^ b ^ c).lt(0);
    let second = negate_if::<T::Int>(differ, shift_right(second, (exponent - lower).max(0)));
    let low = first.1 + second.1;
    let high = first.0 + second.0;
    let sum = (low.lt(first.1).select(high + 1, high), low);
    let flips = T::Int::from_unsigned(sum.0);
    let sign = (sum.0 | sum.1).eq(0).select((a ^ b) & c, sign ^ flips) & format.sign();
    let finite = round(format, exponent, negate_if::<T::Int>(flips.lt(0), sum)) | sign;

    let ((is_special, special), size) = (special_product(format, a, b), format.magnitude(c));
    let is_nan = size.gt(format.infinity()) | size.eq(format.infinity()) & differ;
    let special = is_nan.select(T::Int::from(format.nan()), special | (a ^ b) & format.sign());
    T::from_bits(is_special.select(special, size.lt(format.infinity()).select(finite, c)))
}

/// `a * b + c` of three `f32`s in exact `f64` lanes, rounded to odd, so that rounding it to `f32` is as good as
/// rounding once. It is a tenth of [`mul_add`], which drivers take long to compile, since they inline every call.
pub(crate) fn wide_mul_add<T: Float>(a: T, b: T, c: T) -> T {
    let product = a * b;
    let sum = product + c;
    let from_c = sum - product;
    let (lost, bits) = ((product - (sum - from_c)) + (c - from_c), sum.to_bits());
    let odd = (bits + ((bits ^ lost.to_bits()) >> 63)) | 1;
    // If the sum is not finite, what is lost is NaN.
    lost.abs().gt(0.0).select(T::from_bits(odd), sum)
}

/// The exact product of the magnitudes, with two bits to spare at the top.
fn product<I: Int>(format: Format, a: I, b: I) -> (I, Double<I>) {
    let spare = i64::from(I::BITS) - 2 - format.fraction;
    let [(first_exponent, first), (second_exponent, second)] = [a, b].map(|x| format.decode(format.magnitude(x)));
    let [first, second] = [first, second].map(|significand| (significand << spare).to_unsigned());
    (first_exponent + second_exponent - (format.integral() + 2 * spare), (first.mul_high(second), first * second))
}

/// Whether a factor is not finite, and the magnitude of the product if so.
fn special_product<I: Int>(format: Format, a: I, b: I) -> (I::Mask, I) {
    let (a, b) = (format.magnitude(a), format.magnitude(b));
    (a.max(b).ge(format.infinity()), a.min(b).eq(0).select(I::from(format.nan()), a.max(b)))
}

fn negate_if<I: Int>(mask: I::Mask, (high, low): Double<I>) -> Double<I> {
    mask.select((low.eq(0).select(-high, !high), -low), (high, low))
}

/// A shift by any amount that is not negative. It sets the last bit if any were lost.
fn shift_right<I: Int>((high, low): Double<I>, amount: I) -> Double<I> {
    let (width, zero) = (i64::from(I::BITS), I::Unsigned::from(0));
    let (high, low) = amount.ge(width).select((zero, high | low.min(1)), (high, low));
    let amount = amount.min(2 * width - 1).to_unsigned();
    (high >> amount, shift_sticky(low, amount) | moved_out(high, amount))
}

fn round<I: Int>(format: Format, exponent: I, significand: Double<I>) -> I {
    let excess = I::from_unsigned(bit_length(significand.0)) + 1;
    format.round(exponent + excess, I::from_unsigned(shift_right(significand, excess).1), Rounding::NearestEven)
}
