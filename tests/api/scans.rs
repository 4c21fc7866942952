//! Scans of every length, layout and number of threads give the bits of the documented order.

use polyop::Result;
use polyop::prelude::*;

use crate::common::{devices, gpus, tensor};

/// Rows and lengths around the squares, blocks and splits of the CPU.
const SHAPES: [[usize; 2]; 9] =
    [[1, 70_001], [2, 32_768], [3, 300], [16, 4100], [37, 10], [37, 16], [70, 49], [130, 1000], [600, 33]];

/// The inclusive prefixes in the order of `docs/reproducibility.md`.
fn prefixes<T: Copy>(row: &[T], combine: impl Fn(T, T) -> T) -> Vec<T> {
    let (mut parts, mut prefixes) = (row.to_vec(), row.to_vec());
    for count in 1..=row.len() {
        for level in 0..count.trailing_zeros() {
            parts[count - 1] = combine(parts[count - 1 - (1 << level)], parts[count - 1]);
        }
        let earlier = (count & (count - 1)).checked_sub(1);
        prefixes[count - 1] = earlier.map_or(parts[count - 1], |last| combine(prefixes[last], parts[count - 1]));
    }
    prefixes
}

/// Runs a check on the values of each shape, whose rows lie one after the other and then side by side.
fn for_each_layout(
    value: fn(usize) -> f32,
    check: impl Fn(&TensorView<'_>, &[f32], usize) -> Result<()> + Sync,
) -> Result<()> {
    for (device, threads) in devices().iter().flat_map(|device| [1, 5].map(|threads| (device, threads))) {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        for [rows, len] in SHAPES.into_iter().filter(|_| device.is_cpu() || threads == 1) {
            let values = Vec::from_iter((0..rows * len).map(value));
            let x = tensor(&values, device).reshape([rows, len])?;
            let columns = x.transpose(0, 1)?.contiguous()?;
            pool.install(|| {
                check(&x.view(), &values, len).and_then(|()| check(&columns.transpose(0, 1)?, &values, len))
            })?;
        }
    }
    Ok(())
}

#[test]
fn running_sums_have_the_documented_bits() -> Result<()> {
    // Terms of all sizes make the order show in the result.
    let term = |i: usize| [1e4, 1.0 / (i % 97 + 1) as f32, -1e4, 0.1 * (i % 13) as f32][i * i % 7 % 4];
    for_each_layout(term, |x, values, len| {
        let want: Vec<_> = values.chunks(len).map(|row| prefixes(row, |a, b| a + b)).collect();
        assert!(x.cumsum(1)?.to_vec::<f32>()? == want.concat(), "{:?}", x.shape());
        let shifted = want.iter().flat_map(|row| [0.0].into_iter().chain(row[..len - 1].iter().copied()));
        assert!(
            ops::cumsum::with().exclusive(true).call(x, 1)?.to_vec::<f32>()?.into_iter().eq(shifted),
            "{:?}",
            x.shape()
        );
        let wide: Vec<_> = values.iter().map(|&x| f64::from(x) / 3.0).collect();
        let sums = x.cast(DType::F64)?.div(3)?.cumsum(1)?.to_vec::<f64>()?;
        assert!(sums.into_iter().eq(wide.chunks(len).flat_map(|row| prefixes(row, |a, b| a + b))), "{:?}", x.shape());
        Ok(())
    })
}

#[test]
fn the_earlier_state_is_always_the_first_argument() -> Result<()> {
    // The last of equals wins, so swapped arguments would give an earlier index.
    for_each_layout(
        |i| (i / 40 + i % 3) as f32,
        |x, values, len| {
            let pairs = |row: &[f32]| Vec::from_iter(row.iter().copied().zip(0_i64..));
            let want = values.chunks(len).flat_map(|row| prefixes(&pairs(row), |a, b| if b.0 >= a.0 { b } else { a }));
            let (greatest, indices) = x.cummax(1)?;
            assert!(greatest.to_vec::<f32>()?.into_iter().zip(indices.to_vec::<i64>()?).eq(want), "{:?}", x.shape());
            Ok(())
        },
    )
}

#[test]
fn rows_whose_tiles_a_gpu_takes_in_turn_give_the_cpus_bits() -> Result<()> {
    let cpu = Device::cpu();
    for gpu in gpus() {
        for (shape, dim) in [([512, 14_341], 1), ([2051, 8195], 0), ([255, 70], 0), ([1024, 33], 0)] {
            let x = ops::randn(shape, DType::F32, &cpu, &mut Generator::new(1))?;
            let scans = |x: Tensor| -> Result<_> { Ok([x.cumsum(dim)?, x.floor()?.cummax(dim)?.1]) };
            for (got, want) in scans(x.to(&gpu)?)?.into_iter().zip(scans(x)?) {
                assert!(got.to(&cpu)?.eq(&want)?.all(..)?.item::<bool>()?, "{shape:?} on {gpu}");
            }
        }
    }
    Ok(())
}

/// The running product of the odd parts. Its loop would never end on a zero.
#[scan]
mod odd_product {
    fn map<T: Int>(x: T) -> T {
        x
    }
    fn combine<T: Int>(a: T, b: T) -> T {
        polyop::lanes::repeat(a * b, |x| (x & 1).eq(0), |x| x >> 1)
    }
    fn finish<T: Int>(product: T) -> T {
        product
    }
}

#[test]
fn a_loop_sees_only_the_states_of_real_elements() -> Result<()> {
    let x = Tensor::full([200], 2, DType::I64, &Device::cpu())?;
    assert_eq!(odd_product(&x, 0)?.to_vec::<i64>()?, [[2].as_slice(), &[1; 199]].concat());
    Ok(())
}
