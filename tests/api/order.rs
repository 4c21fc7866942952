//! Every device follows the order that `docs/reproducibility.md` describes, on every path.
//!
//! These ops hash their arguments, so that any other grouping or order gives another result.

use std::ops::Range;

use polyop::Result;
use polyop::prelude::*;

use crate::common::devices;

#[formula]
fn mixed<T: Int>(a: T, b: T) -> T {
    (a * 31 + 7) ^ (b * 1_000_003 + (a >> 3))
}

fn mix(a: i64, b: i64) -> i64 {
    a.wrapping_mul(31).wrapping_add(7) ^ b.wrapping_mul(1_000_003).wrapping_add(a >> 3)
}

#[reduction]
mod hash {
    fn map<T: Int>(x: T) -> T {
        x
    }
    fn combine<T: Int>(a: T, b: T) -> T {
        mixed(a, b)
    }
    fn finish<T: Int>(state: T) -> T {
        state
    }
}

#[reduction]
mod keyed_hash {
    fn map<T: Int>(x: T, key: T) -> T {
        mixed(x, key)
    }
    fn combine<T: Int>(a: T, b: T) -> T {
        mixed(a, b)
    }
    fn finish<T: Int>(state: T) -> T {
        state
    }
}

/// The CPU's unrolled fold takes halves with up to this many operands.
#[reduction]
mod sum_of_six {
    fn map<T: Float>(a: T, b: T, c: T, d: T, e: T, f: T) -> T {
        a + b + c + d + e + f
    }
    fn combine<T: Float>(a: T, b: T) -> T {
        a + b
    }
    fn finish<T: Float>(total: T) -> T {
        total
    }
}

#[reduction]
mod sum_of_seven {
    fn map<T: Float>(a: T, b: T, c: T, d: T, e: T, f: T, g: T) -> T {
        a + b + c + d + e + f + g
    }
    fn combine<T: Float>(a: T, b: T) -> T {
        a + b
    }
    fn finish<T: Float>(total: T) -> T {
        total
    }
}

#[rowwise]
mod hashed {
    fn map<T: Int>(x: T) -> T {
        x
    }
    fn combine<T: Int>(a: T, b: T) -> T {
        mixed(a, b)
    }
    fn apply<T: Int>(row: T, x: T, #[position] position: T::Int) -> (T, T::Int) {
        (row ^ x, position)
    }
}

#[scan]
mod running_hash {
    fn empty<T: Int>() -> T {
        T::from(-1)
    }
    fn map<T: Int>(x: T) -> T {
        x
    }
    fn combine<T: Int>(a: T, b: T) -> T {
        mixed(a, b)
    }
    fn finish<T: Int>(state: T) -> T {
        state
    }
}

fn pairwise<T: Copy>(states: &[T], combine: fn(T, T) -> T) -> T {
    let mut level = states.to_vec();
    while level.len() > 1 {
        level = level.chunks(2).map(|pair| pair.iter().copied().reduce(combine).unwrap()).collect();
    }
    level[0]
}

/// A reduction, as the page words it.
fn reduced<T: Copy>(row: &[T], combine: fn(T, T) -> T) -> T {
    let fold = |run: &mut dyn Iterator<Item = &T>| run.copied().reduce(combine).unwrap();
    if row.len() <= 16 {
        return fold(&mut row.iter());
    }
    let (body, rest) = row.split_at(row.len() / 16 * 16);
    let runs = body
        .chunks(256)
        .flat_map(|leaf| (0..leaf.len() / 16).map(|run| fold(&mut leaf[run..].iter().step_by(leaf.len() / 16))));
    pairwise(&runs.chain(rest.iter().copied()).collect::<Vec<_>>(), combine)
}

/// A scan's prefixes from the empty one on. Each is a shorter one and the part for its length's lowest binary digit.
fn prefixes(row: &[i64]) -> Vec<i64> {
    let mut prefixes = vec![-1];
    for len in 1..=row.len() {
        let start = len & (len - 1);
        let part = pairwise(&row[start..len], mix);
        prefixes.push(if start == 0 { part } else { mix(prefixes[start], part) });
    }
    prefixes
}

/// Rows by their length: around a run, a leaf, a block and a tile, alone and in narrow and wide batches.
const SHAPES: [[usize; 2]; 20] = [
    [1, 1],
    [3, 7],
    [700, 16],
    [530, 17],
    [67, 49],
    [40, 128],
    [33, 255],
    [600, 256],
    [19, 511],
    [70, 768],
    [1100, 303],
    [9, 1000],
    [130, 2049],
    [21, 4096],
    [1, 8191],
    [10, 20_011],
    [3, 70_001],
    [2, 131_072],
    [1, 300_007],
    [1, 1 << 20],
];

/// Visits each shape with its rows contiguous, interleaved, and reversed at every other element.
fn each_layout(dtype: DType, visit: impl Fn(&TensorView<'_>) -> Result<()> + Sync) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    for (device, [rows, len]) in devices().into_iter().flat_map(|device| SHAPES.map(|shape| (device.clone(), shape))) {
        let values =
            ops::rand([2 * rows * len], DType::F32, &device, &mut Generator::new(1))?.mul(1000)?.cast(dtype)?;
        let (width, height) = (len as isize, rows as isize);
        for (strides, offset) in [([width, 1], 0), ([1, height], 0), ([2 * width, -2], 2 * len - 1)] {
            let view = values.as_strided([rows, len], strides, offset)?;
            pool.install(|| visit(&view))?;
        }
    }
    Ok(())
}

#[track_caller]
fn assert_same<T: PartialEq>(got: Vec<T>, want: impl IntoIterator<Item = T>, x: &TensorView<'_>) {
    let first = got.iter().zip(want).position(|(got, want)| *got != want);
    assert_eq!(first, None, "shape {:?}, strides {:?}, on {}", x.shape(), x.strides(), x.device());
}

#[test]
fn reductions_and_row_wise_ops_follow_the_order() -> Result<()> {
    each_layout(DType::I64, |x| {
        let (values, len) = (x.to_vec::<i64>()?, x.shape()[1]);
        let totals: Vec<_> = values.chunks(len).map(|row| reduced(row, mix)).collect();
        assert_same(hash(x, 1)?.to_vec()?, totals.clone(), x);
        let (results, positions) = hashed(x, 1)?;
        assert_same(results.to_vec()?, values.iter().enumerate().map(|(index, x)| totals[index / len] ^ x), x);
        assert_same(positions.to_vec()?, (0..len as i64).cycle(), x);
        Ok(())
    })
}

#[test]
fn an_outer_dim_follows_it_beside_any_second_operand() -> Result<()> {
    let (len, rows) = (295, 528);
    for device in devices() {
        let numbers = |count: usize| Tensor::arange(3, 3 + count as i64, 1, DType::I64, &device);
        let x = numbers(len * rows)?.reshape([len, rows])?;
        for shape in [&[len, rows][..], &[len, 1], &[rows], &[]] {
            let key = numbers(shape.iter().product())?.reshape(shape)?;
            let pairs = x.to_vec::<i64>()?.into_iter().zip(key.expand([len, rows])?.to_vec::<i64>()?);
            let terms: Vec<_> = pairs.map(|(x, key)| mix(x, key)).collect();
            let total = |row| reduced(&Vec::from_iter(terms[row..].iter().step_by(rows).copied()), mix);
            assert_same(keyed_hash(&x, &key, 0)?.to_vec()?, (0..rows).map(total), &key.view());
        }
    }
    Ok(())
}

#[test]
fn an_inner_dim_follows_it_beside_any_second_operand() -> Result<()> {
    for (device, len) in devices().into_iter().flat_map(|device| [768, 4352].map(|len| (device.clone(), len))) {
        let numbers = |count: usize, dtype| Tensor::arange(3, 3 + count as i64, 1, dtype, &device);
        let x = numbers(40 * len, DType::I64)?.reshape([40, len])?;
        for shape in [&[40, 1][..], &[len], &[]] {
            let key = numbers(shape.iter().product(), DType::I32)?.reshape(shape)?;
            let pairs = x.to_vec::<i64>()?.into_iter().zip(key.expand([40, len])?.to_vec::<i32>()?);
            let terms: Vec<_> = pairs.map(|(x, key)| mix(x, key.into())).collect();
            let totals = terms.chunks(len).map(|row| reduced(row, mix));
            assert_same(keyed_hash(&x, &key, 1)?.to_vec()?, totals, &key.view());
        }
    }
    Ok(())
}

#[test]
fn a_short_leaf_of_any_width_follows_it_in_rows_with_and_without_gaps() -> Result<()> {
    let (rows, cpu) = (145, Device::cpu());
    let numbers = ops::randint(0, 1000, [rows * 520], DType::I64, &cpu, &mut Generator::new(4))?;
    for len in (32..512).step_by(16).flat_map(|body| [body, body + 3, body + 15]) {
        for (pitch, offset) in [(len as isize, 0), (len as isize + 2, 0), (-(len as isize), (rows - 1) * len)] {
            let (x, key) = (numbers.as_strided([rows, len], [pitch, 1], offset)?, numbers.as_strided([len], [1], 7)?);
            let (values, keys) = (x.to_vec::<i64>()?, key.to_vec::<i64>()?);
            assert_same(hash(&x, 1)?.to_vec()?, values.chunks(len).map(|row| reduced(row, mix)), &x);
            let terms: Vec<_> = values.iter().zip(keys.iter().cycle()).map(|(&x, &key)| mix(x, key)).collect();
            assert_same(keyed_hash(&x, &key, 1)?.to_vec()?, terms.chunks(len).map(|row| reduced(row, mix)), &x);
        }
    }
    Ok(())
}

#[reduction]
mod common_value {
    fn map<T: Int>(x: T) -> T {
        x
    }
    fn combine<T: Int>(a: T, b: T) -> T {
        a.ne(b).fail_if(Fault::InvalidValue);
        a
    }
    fn finish<T: Int>(value: T) -> T {
        value
    }
}

#[test]
fn elements_of_two_rows_never_meet_in_a_fault() -> Result<()> {
    for (device, len) in devices().into_iter().flat_map(|device| [112, 128, 240].map(|len| (device.clone(), len))) {
        let column = Tensor::arange(0, 40, 1, DType::I32, &device)?;
        let x = column.reshape([40, 1])?.expand([40, len])?.contiguous()?;
        assert_eq!(common_value(&x, 1)?.to_vec::<i32>()?, column.to_vec::<i32>()?);
    }
    Ok(())
}

#[test]
fn a_sum_of_many_operands_in_halves_follows_it_along_an_outer_dim() -> Result<()> {
    let (len, rows) = (300, 528);
    for device in devices() {
        let x = ops::rand([len, rows], DType::BF16, &device, &mut Generator::new(2))?;
        let terms: Vec<_> = x.cast(DType::F32)?.to_vec::<f32>()?.iter().map(|x| x + x + x + x + x + x + x).collect();
        let total = |row| reduced(&Vec::from_iter(terms[row..].iter().step_by(rows).copied()), |a, b| a + b);
        let sums = sum_of_seven(&x, &x, &x, &x, &x, &x, &x, 0)?;
        assert_same(sums.to_vec()?, (0..rows).map(total).map(polyop::bf16::from_f32), &x.view());
    }
    Ok(())
}

#[test]
fn a_sum_of_floats_of_three_dtypes_follows_it_along_either_dim() -> Result<()> {
    let side = 528;
    for device in devices() {
        let random = |dtype| ops::rand([side, side], dtype, &device, &mut Generator::new(3));
        let (a, b, c) = (random(DType::F16)?, random(DType::BF16)?, random(DType::F32)?);
        let terms = a.cast(DType::F32)?.add(&b)?.add(&c)?.add(&a)?.add(&b)?.add(&c)?;
        for dim in [0, 1] {
            assert_same(
                sum_of_six(&a, &b, &c, &a, &b, &c, dim)?.to_vec::<f32>()?,
                terms.sum(dim)?.to_vec()?,
                &a.view(),
            );
        }
    }
    Ok(())
}

#[test]
fn float_sums_follow_it_at_each_width_of_access() -> Result<()> {
    for dtype in [DType::F32, DType::BF16] {
        each_layout(dtype, |x| {
            let (values, mut sums) =
                (x.cast(DType::F32)?.to_vec::<f32>()?, Tensor::zeros([x.shape()[0]], DType::F32, x.device())?);
            ops::sum_out(x, 1, &mut sums)?;
            assert_same(sums.to_vec()?, values.chunks(x.shape()[1]).map(|row| reduced(row, |a, b| a + b)), x);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn scans_follow_the_order_in_both_directions_and_in_place() -> Result<()> {
    each_layout(DType::I64, |x| {
        let (values, len) = (x.to_vec::<i64>()?, x.shape()[1]);
        let scanned = |values: &[i64], part: Range<usize>| -> Vec<_> {
            values.chunks(len).flat_map(|row| prefixes(row)[part.clone()].to_vec()).collect()
        };
        assert_same(running_hash(x, 1)?.to_vec()?, scanned(&values, 1..len + 1), x);

        let (mut copy, backward) = (x.add(0)?, Vec::from_iter(values.into_iter().rev()));
        running_hash::with().reverse(true).exclusive(true).call_(&mut copy, -1)?;
        assert_same(copy.to_vec()?, scanned(&backward, 0..len).into_iter().rev(), x);
        Ok(())
    })
}

#[test]
fn a_row_of_several_dims_is_taken_in_their_order_in_memory() -> Result<()> {
    for (device, shape) in devices()
        .into_iter()
        .flat_map(|device| [[9, 37, 1001], [300, 20, 7], [5, 3, 4096]].map(|shape| (device.clone(), shape)))
    {
        let x = Tensor::arange(0, shape.iter().product::<usize>() as i64, 1, DType::I64, &device)?.reshape(shape)?;
        let (count, turned) = (shape[0] * shape[2], x.transpose(0, 1)?);
        let values = turned.to_vec::<i64>()?;
        let totals: Vec<_> = values.chunks(count).map(|row| reduced(row, mix)).collect();
        assert_same(hash(&x, [0, 2])?.to_vec()?, totals.clone(), &turned);
        assert_same(hash(x.transpose(0, 2)?, [0, 2])?.to_vec()?, totals.clone(), &turned);
        let want = values.iter().enumerate().map(|(index, x)| totals[index / count] ^ x);
        assert_same(hashed(&turned, [1, 2])?.0.to_vec()?, want, &turned);
    }
    Ok(())
}
