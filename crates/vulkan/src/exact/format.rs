//! Takes the bits of floats apart, and rounds numbers into them, in signed integer lanes.

use polyop_core::lanes::{Int, Mask, Ordered};

/// The layout of a float. It may be narrower than the lanes, and then lies in their low bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Format {
    pub width: i64,
    /// The stored bits of the significand.
    pub fraction: i64,
}

/// How a number that a format does not hold is brought into it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    NearestEven,
    /// Toward zero, with the last bit set.
    Odd,
}

impl Format {
    pub const fn new(width: u32) -> Self {
        let fraction = match width {
            16 => 10,
            32 => 23,
            _ => 52,
        };
        Self { width: width as i64, fraction }
    }

    pub fn bias(self) -> i64 {
        (1 << (self.width - self.fraction - 2)) - 1
    }

    /// The biased exponent of a float whose last place is 1.
    pub fn integral(self) -> i64 {
        self.bias() + self.fraction
    }

    pub fn sign(self) -> i64 {
        1 << (self.width - 1)
    }

    /// The leading bit of a normal significand, and the bits of the least normal number.
    pub fn unit(self) -> i64 {
        1 << self.fraction
    }

    pub fn infinity(self) -> i64 {
        (2 * self.bias() + 1) << self.fraction
    }

    pub fn nan(self) -> i64 {
        self.infinity() | self.unit() >> 1
    }

    /// The bits without the sign, which are in the order of the magnitudes.
    pub(super) fn magnitude<I: Int>(self, bits: I) -> I {
        bits & self.sign().wrapping_sub(1)
    }

    /// The biased exponent and the significand of a magnitude. A subnormal has the exponent 1.
    pub(super) fn decode<I: Int>(self, magnitude: I) -> (I, I) {
        let exponent = (magnitude >> self.fraction).max(1);
        (exponent, magnitude - ((exponent - 1) << self.fraction))
    }

    /// As [`decode`](Self::decode), but the significand has its leading bit, even that of zero.
    pub(super) fn normalise<I: Int>(self, magnitude: I) -> (I, I) {
        let (exponent, bits) = magnitude.lt(self.unit()).rarely((magnitude >> self.fraction, magnitude), || {
            let shift = -bit_length(magnitude) + (self.fraction + 1);
            (-shift + 1, magnitude << shift)
        });
        (exponent, bits & (self.unit() - 1) | self.unit())
    }

    /// The inverse of [`decode`](Self::decode), for any exponent and for a significand that is not negative. Its last
    /// bit may stand for lost ones, if it has two more bits than the result keeps.
    pub(super) fn round<I: Int>(self, exponent: I, significand: I, rounding: Rounding) -> I {
        let (top, length) = (i64::from(I::BITS) - 1, bit_length(significand));
        let (aligned, exponent) =
            ((significand << (-length + top)).to_unsigned(), exponent + length - (self.fraction + 1));
        let excess = (-exponent + 1).max(0) + (top - 1 - self.fraction);
        // What lies below half of the least subnormal counts only as more than nothing.
        let (aligned, excess) = (excess.gt(top).select(aligned.min(1), aligned), excess.min(top).to_unsigned());
        let (kept, greatest) = match rounding {
            Rounding::Odd => (shift_sticky(aligned, excess), self.infinity() - 1),
            Rounding::NearestEven => {
                let below_half = (I::Unsigned::from(1) << (excess - 1)) - 1;
                ((aligned + below_half + ((aligned >> excess) & 1)) >> excess, self.infinity())
            }
        };
        // The leading bit, and a carry out of it, add to the exponent.
        let bits = ((exponent.clamp(1, 2 * self.bias() + 1) - 1) << self.fraction).to_unsigned() + kept;
        significand.eq(0).select(significand, I::from_unsigned(bits.min(greatest)))
    }
}

/// The position of the highest set bit, counted from 1.
pub(super) fn bit_length<I: Int>(number: I) -> I {
    (0..I::BITS.ilog2()).fold(number, |smeared, step| smeared | smeared >> (1_i64 << step)).count_ones()
}

/// The bits that a shift to the right by `amount` moves out, at the top of a word.
pub(super) fn moved_out<U: Int>(word: U, amount: U) -> U {
    // Shifts take their amount modulo the width, so `!amount` is one less than the rest of the width.
    word << 1 << !amount
}

/// `word >> amount`, with the last bit set if any were lost.
pub(super) fn shift_sticky<U: Int>(word: U, amount: U) -> U {
    word >> amount | moved_out(word, amount).min(1)
}
