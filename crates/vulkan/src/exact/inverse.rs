//! Quotients and square roots. An estimate is corrected by its remainder, which is small, so that the low bits of the
//! products tell it.
//!
//! In `f32` the estimate comes from the device's own instruction, which Vulkan holds to a few ULP. It promises little
//! for `f64`, which a device may also lack, so there the estimate is found bit by bit.

use polyop_core::lanes::{Float, Int, Mask, Number, Ordered, repeat};

use super::format::{Format, Rounding};

/// The greatest number of `bits` bits that fits.
fn bisect<I: Int>(bits: i64, fits: impl Fn(I::Unsigned) -> I::Mask) -> I {
    let start = (I::Unsigned::from(0), I::Unsigned::from(1_i64 << (bits - 1)));
    let step = |(found, bit): (I::Unsigned, I::Unsigned)| (fits(found | bit).select(found | bit, found), bit >> 1);
    I::from_unsigned(repeat(start, |(_, bit)| bit.ne(0), step).0)
}

pub(super) fn div<T: Float>(a: T, b: T) -> T {
    let (format, a, b) = (Format::new(T::BITS), a.to_bits(), b.to_bits());
    let [a_size, b_size] = [a, b].map(|x| format.magnitude(x));
    let ((exponent, dividend), (lower, divisor)) = (format.normalise(a_size), format.normalise(b_size));
    let (places, spare) = (format.fraction + 3, format.width - 1 - format.fraction);
    let rest = |quotient: T::Int| (dividend << places) - quotient * divisor;
    let estimate = if T::BITS == 32 {
        let times_in = |number: T::Int| T::from_int(number) / T::from_int(divisor);
        let first = (times_in(dividend) * (1_i64 << places)).to_int();
        first + times_in(rest(first)).to_int()
    } else {
        let (divisor, limit) = ((divisor << spare).to_unsigned(), (dividend << (spare - 1)).to_unsigned());
        bisect::<T::Int>(places + 1, |quotient| (quotient << (spare - 3)).mul_high(divisor).le(limit))
    };
    let is_off = |quotient| rest(quotient).to_unsigned().ge(divisor.to_unsigned());
    let quotient = repeat(estimate, is_off, |quotient| quotient + (rest(quotient) >> (format.width - 1) | 1));
    let finite =
        format.round(exponent - lower + (format.bias() - 3), quotient | rest(quotient).min(1), Rounding::NearestEven);

    let (overflows, vanishes) =
        (a_size.eq(format.infinity()) | b_size.eq(0), a_size.eq(0) | b_size.eq(format.infinity()));
    let is_nan = a_size.max(b_size).gt(format.infinity()) | overflows & vanishes;
    let size = overflows.select(T::Int::from(format.infinity()), vanishes.select(T::Int::from(0), finite));
    T::from_bits(is_nan.select(T::Int::from(format.nan()), size) | (a ^ b) & format.sign())
}

pub(super) fn sqrt<T: Float>(x: T) -> T {
    let (format, bits) = (Format::new(T::BITS), x.to_bits());
    let (exponent, significand) = format.normalise(format.magnitude(bits));
    // What is left after an even power of two is taken out lies from 1 to 4.
    let (odd, one) = (!exponent & 1, (format.bias() - 1) << format.fraction);
    let (square, spare) = (significand << odd, format.width - 1 - format.fraction);
    let estimate = if T::BITS == 32 {
        T::from_bits((odd << format.fraction) + significand + one).sqrt().to_bits() - one
    } else {
        let limit = (square << (spare - 1)).to_unsigned();
        bisect::<T::Int>(format.fraction + 1, |root| (root << spare).mul_high(root << spare).le(limit))
    };
    // A root is the nearest if its square is off by no more than itself, and by less if it is too large.
    let slack = |root: T::Int| (square << format.fraction) - root * root + root - 1;
    let is_off = |root| slack(root).to_unsigned().ge((root << 1).to_unsigned());
    let root = repeat(estimate, is_off, |root| root + (slack(root) >> (format.width - 1) | 1));
    let finite = (((exponent + (format.bias() - 2)) >> 1) << format.fraction) + root;
    let is_special = (bits - 1).to_unsigned().ge(format.infinity() - 1);
    T::from_bits(
        is_special.rarely(finite, || (bits.lt(0) & bits.ne(format.sign())).select(T::Int::from(format.nan()), bits)),
    )
}
