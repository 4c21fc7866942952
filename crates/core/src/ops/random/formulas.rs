//! Random numbers as formulas of a counter: each element of the op gives four values.

use super::generator::{KEY_STEPS, MULTIPLIERS, ROUNDS};
use crate::lanes::{Float, Int};
use crate::math::{log_of_normal, sin_cos_turns};
use crate::{formula, pointwise};

pub(super) const WORD: i64 = 0xffff_ffff;

/// The high and low 32 bits of `word * multiplier`.
#[formula]
fn multiply<U: Int>(word: U, multiplier: u32) -> (U, U) {
    let (word, multiplier) = (word & WORD, i64::from(multiplier));
    (if U::BITS == 32 { word.mul_high(multiplier) } else { (word * multiplier) >> 32 }, word * multiplier)
}

/// Philox4x32-10 in the low 32 bits of unsigned lanes. Any higher bits mean nothing.
#[formula]
pub(super) fn philox<U: Int>(mut counter: [U; 4], mut key: [U; 2]) -> [U; 4] {
    for _ in 0..ROUNDS {
        let (a, b) = (multiply(counter[0], MULTIPLIERS[0]), multiply(counter[2], MULTIPLIERS[1]));
        counter = [b.0 ^ counter[1] ^ key[0], b.1, a.0 ^ counter[3] ^ key[1], a.1];
        key = [key[0] + i64::from(KEY_STEPS[0]), key[1] + i64::from(KEY_STEPS[1])];
    }
    counter
}

/// Four lanes of random bits. 64-bit lanes take their low halves from a second block.
#[formula]
fn random_bits<I: Int>(state: [I; 6], index: I) -> [I::Unsigned; 4] {
    let word = |index: usize| state[index].to_unsigned();
    let (first, key) = (word(0) + index.to_unsigned(), [word(4), word(5)]);
    let high = philox([first, word(1), word(2), word(3)], key);
    if I::BITS == 32 {
        return high;
    }
    let low = philox([first, word(1) ^ 0x8000_0000, word(2), word(3)], key);
    let join = |index: usize| (high[index] << 32) | (low[index] & WORD);
    [join(0), join(1), join(2), join(3)]
}

/// The top `count` bits as a whole number, and the unit that makes it a fraction.
#[formula]
fn top_bits<T: Float>(bits: <T::Int as Int>::Unsigned, count: u32) -> (T, f64) {
    (T::from_int(T::Int::from_unsigned(bits >> i64::from(T::BITS - count))), 1.0 / (1_u64 << count) as f64)
}

/// Uniform in `[0, 1)`, with as many bits as the float holds exactly.
#[formula]
fn fraction<T: Float>(bits: <T::Int as Int>::Unsigned) -> T {
    let (whole, unit) = top_bits::<T>(bits, if T::BITS == 32 { 24 } else { 53 });
    whole * unit
}

/// Two independent standard normals, by Box and Muller. The radius never sees 0, so both are finite.
#[formula]
pub fn box_muller<T: Float>(radius_bits: <T::Int as Int>::Unsigned, angle_bits: <T::Int as Int>::Unsigned) -> (T, T) {
    let (whole, unit) = top_bits::<T>(radius_bits, T::BITS - 1);
    let radius = (-2.0 * log_of_normal(whole.mul_add(unit, 0.5 * unit))).sqrt();
    let (sin, cos) = sin_cos_turns(fraction::<T>(angle_bits));
    (radius * cos, radius * sin)
}

/// `low + span * u`, kept from `least` to `greatest` so that it stays in range in a narrower dtype too.
#[pointwise(unlisted, name = "uniform_")]
pub fn uniform_blocks<T: Float>(
    c0: T::Int,
    c1: T::Int,
    c2: T::Int,
    c3: T::Int,
    k0: T::Int,
    k1: T::Int,
    low: T,
    span: T,
    least: T,
    greatest: T,
    #[position] index: T::Int,
) -> (T, T, T, T) {
    let bits = random_bits([c0, c1, c2, c3, k0, k1], index);
    let value = |word: usize| fraction::<T>(bits[word]).mul_add(span, low).clamp(least, greatest);
    (value(0), value(1), value(2), value(3))
}

/// `mean + std * z`.
#[pointwise(unlisted, name = "normal_")]
pub fn normal_blocks<T: Float>(
    c0: T::Int,
    c1: T::Int,
    c2: T::Int,
    c3: T::Int,
    k0: T::Int,
    k1: T::Int,
    mean: T,
    std: T,
    #[position] index: T::Int,
) -> (T, T, T, T) {
    let bits = random_bits([c0, c1, c2, c3, k0, k1], index);
    let ((a, b), (c, d)) = (box_muller::<T>(bits[0], bits[1]), box_muller::<T>(bits[2], bits[3]));
    (a.mul_add(std, mean), b.mul_add(std, mean), c.mul_add(std, mean), d.mul_add(std, mean))
}
