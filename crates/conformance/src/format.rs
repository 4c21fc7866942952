//! Binary float formats, described by their precision and range.

use polyop::DType;

/// The format of a float dtype, or of the parts of a complex one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Format {
    /// Bits in the significand, the hidden one included.
    pub precision: i32,
    /// The exponent of the greatest value.
    pub max_exponent: i32,
}

pub(crate) fn two_to(exponent: i32) -> f64 {
    libm::scalbn(1.0, exponent)
}

impl Format {
    pub fn of(dtype: DType) -> Self {
        let (precision, max_exponent) = match dtype.real() {
            DType::F16 => (11, 15),
            DType::BF16 => (8, 127),
            DType::F32 => (24, 127),
            _ => (53, 1023),
        };
        Self { precision, max_exponent }
    }

    /// Whether it is as wide as the references, whose own error then counts.
    pub fn is_double(self) -> bool {
        self.precision == 53
    }

    pub fn greatest(self) -> f64 {
        (2.0 - self.ulp(1.0)) * two_to(self.max_exponent)
    }

    pub fn least_normal(self) -> f64 {
        two_to(1 - self.max_exponent)
    }

    /// The spacing of values around `x`.
    pub fn ulp(self, x: f64) -> f64 {
        let exponent = (x.abs().to_bits() >> 52) as i32 - 1023;
        two_to(exponent.clamp(1 - self.max_exponent, self.max_exponent) + 1 - self.precision)
    }

    /// Whether `x` is finite in this format.
    pub fn holds(self, x: f64) -> bool {
        x.abs() <= self.greatest()
    }

    /// The nearest value, ties to even.
    pub fn round(self, x: f64) -> f64 {
        match self.precision {
            53 => x,
            24 => f64::from(x as f32),
            _ => {
                let rounded = self.snap(x, f64::round_ties_even);
                if rounded.abs() > self.greatest() { f64::INFINITY.copysign(x) } else { rounded }
            }
        }
    }

    /// `x` as a multiple of its ULP, rounded by `rule`.
    pub fn snap(self, x: f64, rule: fn(f64) -> f64) -> f64 {
        let ulp = self.ulp(x);
        rule(x / ulp) * ulp
    }

    /// The value nearest to an integer, rounded once.
    pub fn round_int(self, n: i128) -> f64 {
        let dropped = (128 - n.unsigned_abs().leading_zeros()).saturating_sub(self.precision as u32);
        let (unit, kept) = (1_i128 << dropped, n >> dropped);
        let twice_the_rest = 2 * (n - kept * unit);
        let up = twice_the_rest > unit || (twice_the_rest == unit && kept & 1 == 1);
        self.round(((kept + i128::from(up)) * unit) as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_agrees_with_the_half_crate_and_with_casts() {
        for x in (0..=u32::MAX).step_by(40_961).map(f32::from_bits).filter(|x| !x.is_nan()) {
            assert_eq!(Format::of(DType::F16).round(x.into()), polyop::f16::from_f32(x).to_f64());
            assert_eq!(Format::of(DType::BF16).round(x.into()), polyop::bf16::from_f32(x).to_f64());
        }
        for n in [0, -3, (1 << 24) + 1, -(1 << 24) - 3, (1 << 60) + (1 << 36) + 1, u64::MAX.into()] {
            assert_eq!(Format::of(DType::F32).round_int(n), f64::from(n as f32));
            assert_eq!(Format::of(DType::F64).round_int(n), n as f64);
        }
    }
}
