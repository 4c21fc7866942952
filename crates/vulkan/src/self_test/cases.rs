//! Operands on which inexact instructions go wrong.

use fastrand::Rng;

use crate::exact::Format;

/// About `count` triples of operands with `bits` bits, which serve as floats and as integers.
pub(crate) fn hard(bits: usize, count: usize) -> Vec<[u64; 3]> {
    let mut draw = Draw { format: Format::new(bits as u32), rng: Rng::with_seed(0) };
    let (format, one) = (draw.format, draw.format.bias() << draw.format.fraction);
    let (unit, infinity) = (format.unit(), format.infinity());
    let sizes =
        [0, 1, unit - 1, unit, one - unit - 1, one - unit, one, one + unit / 2, infinity - 1, infinity, format.nan()];
    let specials: Vec<_> = sizes.into_iter().flat_map(|size| [size, size | format.sign()]).collect();
    let pairs = specials.iter().flat_map(|&a| specials.iter().map(move |&b| (a, b)));
    let mut cases: Vec<_> = pairs.map(|(a, b)| [a, b, specials[draw.rng.usize(..specials.len())]]).collect();
    cases.extend((cases.len()..count).map(|index| draw.case(index, &specials)));
    cases.into_iter().map(|case| case.map(|x| x as u64 & u64::MAX >> (64 - bits))).collect()
}

struct Draw {
    format: Format,
    rng: Rng,
}

impl Draw {
    /// Bits that often end in a run of zeros or of ones, and so lie at or beside a tie when they are rounded.
    fn bits(&mut self) -> i64 {
        let (bits, run) = (self.rng.i64(..), self.rng.u32(..self.format.width as u32));
        if self.rng.bool() { bits } else { ((bits | 1) << run).wrapping_add(self.rng.i64(-1..=1)) }
    }

    /// A float of either sign with about this biased exponent.
    fn near(&mut self, exponent: i64, spread: i64) -> i64 {
        let exponent = (exponent + self.rng.i64(-spread..=spread)).clamp(0, 2 * self.format.bias());
        self.bits() & (self.format.unit() - 1)
            | exponent << self.format.fraction
            | self.rng.i64(..) & self.format.sign()
    }

    fn case(&mut self, index: usize, specials: &[i64]) -> [i64; 3] {
        let (format, bias, digits) = (self.format, self.format.bias(), self.format.fraction + 2);
        let (one, fraction) = (bias << format.fraction, format.unit() - 1);
        match index % 10 {
            0 => [(); 3].map(|()| self.bits()),
            1 => [(); 3].map(|()| self.near(bias, 3)),
            // Sums that round, and the ranges of integers and of narrower floats.
            2 => [(); 3].map(|()| self.near(bias + 20, 48)),
            3 => [self.near(bias - 135, 18), self.near(bias, 4), self.near(bias - 135, 18)],
            4 => [(); 3].map(|()| self.near(0, digits)),
            // Products and quotients at both ends of the range.
            5 => {
                let (first, end) = (self.rng.i64(0..=2 * bias), if self.rng.bool() { 0 } else { 2 * bias });
                let second = if self.rng.bool() { end + bias - first } else { first + bias - end };
                [self.near(first, 0), self.near(second, digits), self.near(end, digits)]
            }
            // An addend that cancels the rounded product, or that only breaks a tie.
            6 | 7 => {
                let spread = if index % 10 == 6 { 3 } else { bias + digits };
                let (a, b) = (self.near(bias, spread), self.near(bias, spread));
                let cancels = match format.width {
                    32 => (f32::from_bits(a as u32) * -f32::from_bits(b as u32)).to_bits().into(),
                    _ => (f64::from_bits(a as u64) * -f64::from_bits(b as u64)).to_bits() as i64,
                };
                [
                    a,
                    b,
                    [cancels, cancels, self.near(bias - 3 * digits, 2 * digits), specials[index % specials.len()]]
                        [self.rng.usize(..4)],
                ]
            }
            // A quotient within a hair of a tie: `divisor * odd` is 1 off a multiple of `2^digits`.
            8 => {
                let divisor = (self.rng.i64(..) & fraction | format.unit() | 1) as u128;
                let inverse = (0..6).fold(divisor, |x, _| x.wrapping_mul(2_u128.wrapping_sub(divisor.wrapping_mul(x))));
                let odd =
                    [inverse, inverse.wrapping_neg()].map(|x| x & ((1 << digits) - 1)).into_iter().max().unwrap_or(1);
                let dividend = ((divisor * odd + 1) >> digits) as i64;
                let dividend = dividend << i64::from(dividend < format.unit());
                [dividend & fraction | one, divisor as i64 & fraction | one, one]
            }
            // A square root within a hair of a tie.
            _ => [
                one + self.rng.i64(0..3) * format.unit() + self.rng.i64(-40..40),
                self.near(bias, 3),
                self.near(bias, 3),
            ],
        }
    }
}
