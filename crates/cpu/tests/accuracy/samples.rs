//! Seeded arguments.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, SQRT_2};

use crate::machines::Real;

/// How many random cases each test draws.
pub fn count() -> usize {
    std::env::var("POLYOP_SAMPLES").map_or(100_000, |text| text.parse().expect("POLYOP_SAMPLES is a number"))
}

/// Zeros, infinities, the ends of the range, and values at which some formula changes its method.
pub fn special<R: Real>() -> Vec<f64> {
    let min_normal = 2_f64.powi(1 - R::MAX_EXPONENT);
    let epsilon = 2_f64.powi(1 - R::PRECISION);
    let max = (2.0 - epsilon) * 2_f64.powi(R::MAX_EXPONENT);
    let least = min_normal * epsilon;
    let ends = [0.0, least, 3.0 * least, min_normal, max, f64::INFINITY, f64::NAN];
    let near_one = [epsilon, 1.0 - epsilon / 2.0, 1.0, 1.0 + epsilon, 1.0 / epsilon + 1.0, 2.0 / epsilon];
    let others = [0.2, 0.5, FRAC_1_SQRT_2, SQRT_2, FRAC_PI_2, 2.0, 2.5, 3.0, 4.0, 5.0, 20.0, 87.0, 708.0, max.ln()];
    [&ends[..], &near_one, &others].concat().into_iter().flat_map(|x| [x, -x]).collect()
}

/// Every ordered pair of the values.
pub fn pairs<T: Copy>(values: &[T]) -> Vec<[T; 2]> {
    values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect()
}

/// A linear congruential generator with its output scrambled.
#[derive(Default)]
pub struct Sampler(u64);

impl Sampler {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let mixed = (self.0 ^ (self.0 >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ (mixed >> 32)
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.bits() % limit
    }

    /// Uniform from `-limit` to `limit`.
    pub fn within(&mut self, limit: f64) -> f64 {
        self.bits() as i64 as f64 / 2_f64.powi(63) * limit
    }

    /// Any bit pattern.
    pub fn any<R: Real>(&mut self) -> f64 {
        R::with_bits(self.bits()).into()
    }

    /// A value from one of the regions where errors peak.
    pub fn mixed<R: Real>(&mut self) -> f64 {
        let small = self.within(1.0) / 2_f64.powi(self.below(R::PRECISION as u64 + 4) as i32);
        let large = self.within(1.0) * 2_f64.powi(self.below(48) as i32);
        match self.below(10) {
            0 | 1 => self.any::<R>(),
            2 => self.within(1.0),
            3 => self.within(2.0),
            4 => self.within(8.0),
            5 => self.within(f64::from(R::MAX_EXPONENT + R::PRECISION + 8)),
            6 => self.within(1.0).signum() * self.below(2) as f64 + small,
            7 => large,
            8 => large.round() * FRAC_PI_2 + small,
            _ => self.within(120.0).round() * LN_2 / 2.0 + small,
        }
    }
}
