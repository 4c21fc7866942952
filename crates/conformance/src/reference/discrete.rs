//! The streams of the discrete distributions, as `docs/random.md` specifies them.

use polyop::DType;
use polyop::table::Form;

use super::movement::expected;
use super::random::{bits, philox};
use crate::case::{Arg, Case};
use crate::draw::{Draw, Layout, one_in, pick};
use crate::format::two_to;
use crate::value::{Value, int_range};

/// The high and the low 64 bits of a counter's block.
fn number(seed: u64, counter: usize) -> [u128; 2] {
    let words = philox([counter as u32, 0, 0, 0], seed).map(u128::from);
    [words[0] << 32 | words[1], words[2] << 32 | words[3]]
}

/// An integer below `span`, which is at most 2^64.
fn below(span: u128, seed: u64, counter: usize) -> i128 {
    let [high, low] = number(seed, counter);
    ((high * span + ((low * span) >> 64)) >> 64) as i128
}

pub(super) fn randint(draw: &mut Draw) -> Case {
    let (rank, seed, (least, greatest)) = (draw.rank(), draw.data.u64(..), int_range(draw.dtype));
    // The protocol of `polyop eval` has no integer beyond `u64`.
    let (shape, top) = (draw.shape(rank), (greatest + 1).min(u64::MAX.into()));
    let low = pick(&mut draw.data, &[0, 1, least, least / 2]);
    let high = (low + pick(&mut draw.data, &[1, 2, 100, 3_000_000_000, 3 << 62, 1 << 64])).min(top);
    let values: Vec<_> =
        (0..shape.iter().product()).map(|index| Value::Int(low + below((high - low) as u128, seed, index))).collect();
    let (lens, [low, high]) = (
        shape.iter().copied().map(Arg::scalar).collect(),
        [low, high].map(|end| Arg::Scalar(polyop::Scalar::Int(end))),
    );
    let options = vec![
        ("low", low),
        ("high", high),
        ("shape", Arg::List(lens)),
        ("dtype", Arg::Text(draw.dtype.name())),
        ("seed", Arg::scalar(seed)),
    ];
    draw.case(Form::New, Vec::new(), options, expected(draw.dtype, shape, values))
}

pub(super) fn randperm(draw: &mut Draw) -> Case {
    let (shape, seed) = (draw.shape_along(1, 0), draw.data.u64(..));
    let mut order: Vec<_> = (0..shape[0]).collect();
    order.sort_by_cached_key(|&index| number(seed, index)[0]);
    let options = vec![("n", Arg::scalar(shape[0])), ("seed", Arg::scalar(seed))];
    draw.case(
        Form::New,
        Vec::new(),
        options,
        expected(DType::I64, shape, order.into_iter().map(|index| Value::Int(index as i128))),
    )
}

pub(super) fn bernoulli(draw: &mut Draw) -> Case {
    let (rank, seed) = (draw.rank(), draw.data.u64(..));
    let (shape, layout) = (draw.shape(rank), Layout::choose(&mut draw.pattern, rank, false));
    let p = draw.tensor(draw.dtype, &shape, &layout, |rng| {
        Value::Float(if one_in(rng, 4) { pick(rng, &[0.0, 1.0, 1e-12]) } else { rng.f64() })
    });
    let flip = |(index, p): (usize, Value)| {
        Value::from(bits(seed, index, index / 128 % 4, 63) < (p.real() * two_to(63)) as u64)
    };
    let results = expected(p.dtype, shape, p.values().into_iter().enumerate().map(flip));
    draw.case(Form::New, vec![Arg::Tensor(p)], vec![("seed", Arg::scalar(seed))], results)
}

/// The samples of a row whose counters start at `first`.
fn samples(weights: &[f64], count: usize, replaces: bool, (seed, first): (u64, usize)) -> Vec<usize> {
    let greatest = weights.iter().copied().fold(0.0, f64::max);
    if replaces {
        let shares = |total: i128| {
            weights.iter().map(move |weight| (weight / greatest * (two_to(92) / total as f64)).ceil() as i128)
        };
        let ends: Vec<_> = shares(shares(1 << 62).sum()).scan(0, |end, share| Some((*end += share, *end).1)).collect();
        let drawn = |sample| below(ends[ends.len() - 1] as u128, seed, first + sample);
        return (0..count).map(drawn).map(|drawn| ends.partition_point(|&end| end <= drawn)).collect();
    }
    let uniform = |index: usize| ((number(seed, first + index)[0] >> 12) as f64 + 0.5) / two_to(52);
    let speeds: Vec<_> =
        (0..weights.len()).map(|index| weights[index] / greatest / -libm::log(uniform(index))).collect();
    let mut order: Vec<_> = (0..weights.len()).collect();
    order.sort_by(|&a, &b| speeds[b].total_cmp(&speeds[a]));
    order[..count].to_vec()
}

pub(super) fn multinomial(draw: &mut Draw) -> Case {
    let (rank, replaces, has_seeds) = (draw.rank().clamp(1, 3), draw.pattern.bool(), draw.pattern.bool());
    let (mut shape, layout) = (draw.shape_along(rank, rank - 1), Layout::choose(&mut draw.pattern, rank, true));
    let (len, seed) = (shape[rank - 1].max(1), draw.data.u64(..1 << 62));
    shape[rank - 1] = len;
    let mut weights = draw.tensor(draw.dtype, &shape, &layout, |rng| {
        Value::Float(pick(rng, &[0.0, 1.0, 1.0, 2.0, 7.0, 100.0]) * (1.0 + rng.f64() / 8.0))
    });
    weights.places().into_iter().skip(len / 2).step_by(len).for_each(|place| weights.set(place, Value::Int(1)));
    let all: Vec<_> = weights.values().into_iter().map(Value::real).collect();
    let fewest = all.chunks(len).map(|row| row.iter().filter(|&&weight| weight > 0.0).count()).fold(len, usize::min);
    let count = draw.data.usize(..=if replaces { 40 } else { fewest.min(40) });
    let stream =
        |row: usize| if has_seeds { (seed + row as u64, 0) } else { (seed, row * if replaces { count } else { len }) };
    let drawn = all.chunks(len).enumerate().flat_map(|(row, weights)| samples(weights, count, replaces, stream(row)));
    let results =
        expected(DType::I64, [&shape[..rank - 1], &[count]].concat(), drawn.map(|index| Value::Int(index as i128)));
    let (layout, mut rows) = (Layout::choose(&mut draw.pattern, rank - 1, true), 0..);
    let seeds = draw
        .tensor(DType::U64, &shape[..rank - 1], &layout, |_| Value::Int(i128::from(seed) + rows.next().unwrap_or(0)));
    let seed = if has_seeds { Arg::Tensor(seeds) } else { Arg::scalar(seed) };
    let options = vec![("num_samples", Arg::scalar(count)), ("replacement", Arg::scalar(replaces)), ("seed", seed)];
    draw.case(Form::New, vec![Arg::Tensor(weights)], options, results)
}
