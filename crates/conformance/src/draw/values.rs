//! Families of element values.

use std::f64::consts::{E, FRAC_PI_2, PI};

use fastrand::Rng;
use polyop::{Category, DType, c128};

use super::{one_in, pick};
use crate::format::{Format, two_to};
use crate::value::{Value, int_range};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Values {
    /// Between -4 and 4, or integers between -100 and 100. Whole vectors of them take a formula's common path.
    Ordinary,
    /// Multiples of a half between -3 and 3: ties, equal pairs, zeros and the exponents with shortcuts.
    Few,
    /// All of the other families, special values, and any bits at all.
    Wild,
    /// Between 0 and 4.
    Positive,
    /// Near 1 in magnitude, so that long products stay in range.
    Factors,
    /// Close together, far from zero.
    Clustered,
    /// So large that sums and squares overflow.
    Huge,
    /// So small that squares underflow.
    Tiny,
    /// Ordinary, with a NaN, an infinity or a zero once in so many.
    Spiked(u32),
}

impl Values {
    /// A family for elementwise ops.
    pub fn elementwise(rng: &mut Rng) -> Self {
        pick(rng, &[Self::Ordinary, Self::Ordinary, Self::Positive, Self::Few, Self::Wild, Self::Wild, Self::Wild])
    }

    /// A family for reductions of `count` elements.
    pub fn reduced(rng: &mut Rng, count: usize) -> Self {
        use Values::*;
        pick(rng, &[Ordinary, Ordinary, Positive, Few, Factors, Clustered, Huge, Tiny, Spiked(count as u32 + 1)])
    }

    /// An element of `dtype`.
    pub fn one(self, dtype: DType, rng: &mut Rng) -> Value {
        let format = Format::of(dtype);
        let value = match dtype.category() {
            Category::Bool | Category::Int => Value::Int(self.int(dtype, rng)),
            Category::Float => Value::Float(self.float(format, rng)),
            Category::Complex if self == Self::Factors => {
                let (sin, cos) = libm::sincos(7.0 * rng.f64());
                Value::Complex(c128::new(cos, sin) * self.float(format, rng))
            }
            Category::Complex => Value::Complex(c128::new(self.float(format, rng), self.float(format, rng))),
        };
        value.to(dtype)
    }

    fn int(self, dtype: DType, rng: &mut Rng) -> i128 {
        let (least, greatest) = int_range(dtype);
        match self {
            Self::Spiked(chances) => i128::from(!one_in(rng, chances)),
            Self::Tiny => i128::from(one_in(rng, 50)),
            _ if dtype == DType::Bool => rng.i128(0..=1),
            Self::Ordinary => rng.i128(least.max(-100)..=100),
            Self::Positive => rng.i128(1..=100),
            Self::Few => rng.i128(least.max(-3)..=3),
            Self::Factors => rng.i128(least..=greatest) | 1,
            Self::Clustered => greatest - rng.i128(0..4),
            Self::Huge => rng.i128(least..=greatest),
            Self::Wild => match rng.u32(..4) {
                0 => pick(rng, &[least, least + 1, greatest, greatest - 1, greatest / 2 + 1, 0, 1, -1]),
                1 => rng.i128(least..=greatest) >> rng.usize(..8 * dtype.size()),
                2 => (1 << rng.usize(..8 * dtype.size())) + rng.i128(-1..=1),
                _ => pick(rng, &[Self::Few, Self::Ordinary, Self::Huge]).int(dtype, rng),
            },
        }
    }

    fn float(self, format: Format, rng: &mut Rng) -> f64 {
        let (unit, sign) = (rng.f64(), if rng.bool() { 1.0 } else { -1.0 });
        match self {
            // A product with NaN has no certain sign, and the cases must not depend on the build.
            Self::Spiked(chances) if one_in(rng, chances) => pick(rng, &[0.0, f64::INFINITY, f64::NAN]).copysign(sign),
            Self::Ordinary | Self::Spiked(_) => sign * 4.0 * unit,
            Self::Positive => 4.0 * unit,
            Self::Few => sign * 0.5 * f64::from(rng.u32(..=6)),
            Self::Factors => sign * (1.0 + (unit - 0.5) / 64.0),
            Self::Clustered => two_to(format.precision / 2) + unit,
            Self::Huge => sign * unit * (format.greatest() / 4.0),
            Self::Tiny => sign * (1.0 + unit) * 16.0 * format.least_normal(),
            Self::Wild => match rng.u32(..5) {
                0 => special(format, rng).copysign(sign),
                1 => {
                    sign * libm::scalbn(
                        1.0 + unit,
                        rng.i32(-format.max_exponent - format.precision..=format.max_exponent),
                    )
                }
                2 => sign * libm::scalbn(1.0 + unit, rng.i32(-12..=12)),
                3 => Self::Few.float(format, rng),
                _ => Self::Ordinary.float(format, rng),
            },
        }
    }
}

/// A magnitude at which some op changes its behaviour.
fn special(format: Format, rng: &mut Rng) -> f64 {
    let (greatest, least, epsilon) = (format.greatest(), format.least_normal(), format.ulp(1.0));
    match rng.u32(..4) {
        0 => pick(rng, &[0.0, f64::INFINITY, f64::NAN]),
        1 => pick(rng, &[greatest, greatest.sqrt(), libm::log(greatest), least, least.sqrt(), format.ulp(0.0)]),
        2 => pick(rng, &[1.0, 1.0 + epsilon, 1.0 - epsilon / 2.0, 0.5 - epsilon / 4.0, 0.1, PI, FRAC_PI_2, E]),
        _ => two_to(pick(rng, &[7, 8, 15, 16, 31, 32, 63, 64, format.precision - 1])) - pick(rng, &[0.0, 0.5, 1.0]),
    }
}
