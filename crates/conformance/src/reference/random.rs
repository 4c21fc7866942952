//! The random streams, one element at a time.

use std::f64::consts::TAU;

use polyop::DType;
use polyop::table::Form;

use crate::case::{Arg, Case, Expected};
use crate::draw::{Draw, Values, pick};
use crate::format::{Format, two_to};
use crate::want::Want;

/// Philox4x32-10, as Salmon, Moraes, Dror and Shaw define it.
pub(super) fn philox([mut a, mut b, mut c, mut d]: [u32; 4], key: u64) -> [u32; 4] {
    for round in 0..10_u32 {
        let first_key = (key as u32).wrapping_add(round.wrapping_mul(0x9e37_79b9));
        let second_key = ((key >> 32) as u32).wrapping_add(round.wrapping_mul(0xbb67_ae85));
        let (first, second) = (0xd251_1f53 * u64::from(a), 0xcd9e_8d57 * u64::from(c));
        (a, b, c, d) =
            ((second >> 32) as u32 ^ b ^ first_key, second as u32, (first >> 32) as u32 ^ d ^ second_key, first as u32);
    }
    [a, b, c, d]
}

/// The first `count` bits of word `word` of the counter that element `index` belongs to. Each 512 elements take
/// 128 counters, a word of each at a time.
pub(super) fn bits(seed: u64, index: usize, word: usize, count: i32) -> u64 {
    let half =
        |second_word| u64::from(philox([(index / 512 * 128 + index % 128) as u32, second_word, 0, 0], seed)[word]);
    (half(0) << 32 | half(1 << 31)) >> (64 - count)
}

fn fraction(seed: u64, index: usize, word: usize, format: Format) -> f64 {
    bits(seed, index, word, format.precision) as f64 / two_to(format.precision)
}

fn uniform(seed: u64, index: usize, [low, high]: [f64; 2], dtype: DType) -> Want {
    let (format, stored) = (Format::of(dtype.compute()), Format::of(dtype));
    let (u, start, span) =
        (fraction(seed, index, index / 128 % 4, format), format.round(low), format.round(high - low));
    let value =
        if format.is_double() { u.mul_add(span, start) } else { (u as f32).mul_add(span as f32, start as f32).into() };
    value.clamp(stored.snap(low, f64::ceil), stored.snap(high.next_down(), f64::floor)).into()
}

/// Box and Muller's method: each pair of words gives a radius and an angle.
fn normal(seed: u64, index: usize, [mean, std]: [f64; 2], dtype: DType) -> Want {
    let (format, word) = (Format::of(dtype.compute()), index / 128 % 4);
    let width = if format.is_double() { 63 } else { 31 };
    let u = format.round(format.round_int(bits(seed, index, word & 2, width).into()) + 0.5) / two_to(width);
    let radius = (-2.0 * libm::log(u)).sqrt();
    let (sin, cos) = libm::sincos(TAU * fraction(seed, index, word | 1, format));
    let value = mean + std * radius * if word % 2 == 0 { cos } else { sin };
    // In `f64`, this angle alone is off by up to 4 ULP of 1.
    let ulps = if format.is_double() { 12.0 } else { 4.0 };
    Want::rounded(value, &[mean], ulps * std * format.ulp(radius), format)
}

pub(super) fn case(draw: &mut Draw) -> Case {
    let (form, rank, dtype, seed) = (draw.form(), draw.rank(), draw.dtype, draw.data.u64(..));
    let (shape, is_uniform) = (draw.shape(rank), matches!(draw.schema.name(), "rand" | "uniform"));
    let (mut operands, mut options, mut parameters) = (Vec::new(), vec![("seed", Arg::scalar(seed))], [0.0, 1.0]);
    if form == Form::InPlace {
        operands.push(Arg::Tensor(draw.input(dtype, &shape, Values::Wild, true)));
        parameters = pick(&mut draw.data, &[[0.0, 1.0], [-2.0, 6.0], [0.1, 0.7], [-1000.0, 0.25]]);
        let names = if is_uniform { ["low", "high"] } else { ["mean", "std"] };
        options.extend(names.into_iter().zip(parameters.map(Arg::scalar)));
    } else {
        options.push(("shape", Arg::List(shape.iter().copied().map(Arg::scalar).collect())));
        options.push(("dtype", Arg::Text(dtype.name())));
    }
    let element = if is_uniform { uniform } else { normal };
    let elements = (0..shape.iter().product()).map(|index| element(seed, index, parameters, dtype)).collect();
    draw.case(form, operands, options, vec![Expected { dtype, shape, elements }])
}

#[cfg(test)]
mod tests {
    /// A vector that is published with Random123.
    #[test]
    fn philox_gives_its_known_answer() {
        let got = super::philox([0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344], 0x299f_31d0_a409_3822);
        assert_eq!(got, [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]);
    }
}
