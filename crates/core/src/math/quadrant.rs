//! Writes an angle as whole quarter turns and a rest of at most `pi / 4`.

use std::f64::consts::FRAC_2_PI;

use super::coefficients::Coefficients;
use super::format::{Format, Unsigned, two_to};
use super::wide;
use crate::formula;
use crate::lanes::{Float, Int, Mask, Number, Ordered};

/// The quarter turns (only the low two bits count), the rest, and by how much the rest is too large.
///
/// Subtracting an excess keeps the sign of a zero, which adding a low part would not.
pub(super) type Reduced<T> = (<T as Number>::Int, T, T);

/// Cody and Waite's reduction, with `pi / 2` in three parts.
#[formula]
pub(super) fn reduce<T: Float>(x: T) -> Reduced<T> {
    let shifted = x.mul_add(FRAC_2_PI, T::ROUNDER);
    let k = shifted - T::ROUNDER;
    let exact = k.mul_add(-T::HALF_PI[0], x);
    let rest = exact - k * T::HALF_PI[1];
    let excess = k.mul_add(T::HALF_PI[2], k.mul_add(T::HALF_PI[1], rest - exact));
    // Beyond this, the error of the rounded `2 / pi` would carry the rest out of the polynomials' range.
    let limit = two_to(if T::BITS == 32 { 17 } else { 38 });
    x.abs().gt(limit).rarely((shifted.to_bits(), rest, excess), move || reduce_huge(x))
}

/// The zeros that `INVERSE_TAU` starts with, for arguments whose last place is below 1.
const LEADING_ZEROS: i64 = 16;
/// The length of `INVERSE_TAU` for `f64`.
const MOST_WORDS: usize = 19;

/// Three words of `INVERSE_TAU`, from the bit at `offset`.
#[formula]
fn window<T: Float>(offset: Unsigned<T>) -> [Unsigned<T>; 3] {
    let mut words = [Unsigned::<T>::from(0); MOST_WORDS];
    for (word, &bits) in words.iter_mut().zip(T::INVERSE_TAU) {
        *word = Unsigned::<T>::from(bits as i64);
    }
    // Lanes cannot index a table, so each bit of the offset shifts all that is left of it.
    let mut step = (T::INVERSE_TAU.len() - 3) / 2;
    while step > 0 {
        let stays = (offset & (step as i64 * T::WIDTH)).eq(0);
        for index in 0..step + 3 {
            words[index] = stays.select(words[index], words[index + step]);
        }
        step /= 2;
    }
    // Shifts take their amount modulo the width, so `!offset` is one less than the complement.
    let word = |index: usize| (words[index] << offset) | (words[index + 1] >> 1 >> !offset);
    [word(0), word(1), word(2)]
}

/// Payne and Hanek's reduction: the fraction of `x / (2 pi)` needs only a few words of `1 / (2 pi)`,
/// as earlier ones add whole turns.
#[formula]
fn reduce_huge<T: Float>(x: T) -> Reduced<T> {
    let bits = x.abs().to_bits().to_unsigned();
    let significand = (bits & T::FRACTION_MASK) | (T::FRACTION_MASK + 1);
    let [first, second, third] = window::<T>((bits >> T::FRACTION_BITS) + (LEADING_ZEROS - T::BIAS - T::FRACTION_BITS));
    let partial = significand * second;
    let low = partial + significand.mul_high(third);
    let high = significand * first + significand.mul_high(second);
    let high = low.lt(partial).select(high + 1, high);

    // The top two bits count quarter turns. The others are cut into three pieces that floats hold exactly.
    let quadrant = T::Int::from_unsigned((high + (1 << (T::WIDTH - 3))) >> (T::WIDTH - 2));
    let spare = T::WIDTH - 2 - T::FRACTION_BITS;
    let last = 2 * spare + 2;
    let top = T::Int::from_unsigned(high << 2) >> (spare + 2);
    let middle = T::Int::from_unsigned(((high << (T::WIDTH - last)) | (low >> last)) & T::FRACTION_MASK);
    let bottom = T::Int::from_unsigned(low & ((1_i64 << last) - 1));
    let unit = two_to(-T::FRACTION_BITS);
    let (quarters, quarters_low) = wide::ordered_sum(T::from_int(top) * unit, T::from_int(middle) * (unit * unit));
    let quarters_low = T::from_int(bottom).mul_add(two_to(2 - 2 * T::WIDTH), quarters_low);

    let (rest, rest_low) = wide::times((quarters, quarters_low), T::from(T::HALF_PI[0]));
    let (rest, rest_low) = wide::ordered_sum(rest, quarters.mul_add(T::HALF_PI[1], rest_low));
    let rest = x.is_infinite().select(f64::NAN, rest);
    x.lt(0.0).select((-quadrant, -rest, rest_low), (quadrant, rest, -rest_low))
}
