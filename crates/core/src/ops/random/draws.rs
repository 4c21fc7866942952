//! The formulas of the discrete distributions. All compute in 64 bits, and `docs/random.md` specifies each.

use super::formulas::{WORD, philox};
use crate::lanes::{Fault, Float, Int, Mask, Number, Ordered};
use crate::math::log_of_normal;
use crate::{formula, pointwise};

const TWO_TO_52: f64 = (1_u64 << 52) as f64;
const TWO_TO_63: f64 = (1_u64 << 63) as f64;

/// The words of a counter, which is taken modulo 2^63, in the low halves of the lanes. `top` is the counter's last bit.
#[formula]
fn block<I: Int>([key, stream, counter]: [I; 3], top: i64) -> [I::Unsigned; 4] {
    let [key, stream, counter] =
        [key.to_unsigned(), stream.to_unsigned(), (counter & i64::MAX | (top << 63)).to_unsigned()];
    philox([counter, counter >> 32, stream, stream >> 32], [key, key >> 32])
}

/// Two words as one number.
#[formula]
fn join<U: Int>(high: U, low: U) -> U {
    (high << 32) | (low & WORD)
}

/// `low` plus the whole part of `span` times a fraction of 128 bits. A `span` of 0 stands for 2^64.
#[pointwise(unlisted, wide, name = "randint")]
pub fn random_integers<T: Int>(
    key: T::Int,
    stream: T::Int,
    first: T::Int,
    low: T::Int,
    span: T::Int,
    #[position] index: T::Int,
) -> T::Int {
    let (words, span) = (block([key, stream, first + index], 0), span.to_unsigned());
    let (high, rest) = (join(words[0], words[1]), join(words[2], words[3]).mul_high(span));
    let whole = high.mul_high(span);
    low + T::Int::from_unsigned(span.eq(0).select(high, (high * span + rest).lt(rest).select(whole + 1, whole)))
}

/// Whether the element's number, as a fraction of 63 bits, is below `p`.
#[pointwise(unlisted, wide, no_promotion, name = "bernoulli")]
pub fn coin_flips<T: Float>(p: T, key: T::Int, stream: T::Int, first: T::Int, #[position] index: T::Int) -> T {
    (!(p.ge(0) & p.le(1))).fail_if(Fault::InvalidValue);
    let state = [key, stream, first + ((index >> 9) << 7) + (index & 127)];
    let word = move |top: i64| {
        let (words, is_odd) = (block(state, top), (index & 128).ne(0));
        let pair = (index & 256).eq(0).select((words[0], words[1]), (words[2], words[3]));
        T::Int::from_unsigned(is_odd.select(pair.1, pair.0) & WORD)
    };
    // The low word matters only where the high one leaves the answer open.
    let (limit, high) = ((p * TWO_TO_63).to_int(), word(0));
    let number = high.eq(limit >> 31).rarely(high << 31, move || (high << 31) | (word(1) >> 1));
    (number.lt(limit) | p.eq(1)).select(T::from(1), T::from(0))
}

/// A weight as a part of the greatest in its row.
#[formula]
fn part<T: Float>(weight: T, greatest: T) -> T {
    (!(weight.ge(0) & greatest.gt(0) & greatest.is_finite())).fail_if(Fault::InvalidValue);
    weight / greatest
}

/// A weight as an integer, given the `total` of its row's with a `total` of 2^62. They then sum to about 2^62.
#[pointwise(unlisted, wide, name = "multinomial")]
pub fn integer_weights<T: Float>(weight: T, greatest: T, total: T::Int) -> T::Int {
    (part(weight, greatest) * (T::from((1_u128 << 92) as f64) / T::from_int(total))).ceil().to_int()
}

/// The bits of a weight over an exponential variate, which only for a weight of 0 are 0. The greatest wins.
#[pointwise(unlisted, wide, name = "multinomial")]
pub fn race_keys<T: Float>(
    weight: T,
    greatest: T,
    key: T::Int,
    stream: T::Int,
    first: T::Int,
    #[position] index: T::Int,
) -> T::Int {
    let words = block([key, stream, first + index], 0);
    let uniform = (T::from_int(T::Int::from_unsigned(join(words[0], words[1]) >> 12)) + 0.5) / TWO_TO_52;
    let speed = part(weight, greatest) / -log_of_normal(uniform);
    weight.gt(0).select(speed.to_bits().max(1), T::Int::from(0))
}

/// The index of a winner, which must have had a weight.
#[pointwise(unlisted, name = "multinomial")]
pub fn race_winners<T: Int>(index: T, key: T) -> T {
    key.eq(0).fail_if(Fault::InvalidValue);
    index
}
