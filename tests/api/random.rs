//! Random numbers: a fixed stream, the same everywhere, with the right distributions.

use polyop::ops::{rand, randn};
use polyop::prelude::*;
use polyop::{Result, bf16};

use crate::common::{cuda, devices, tensor};

const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];

fn values(x: &Tensor) -> Result<Vec<f64>> {
    x.cast(DType::F64)?.to_vec()
}

/// Users store seeds, so these never change. The first is Philox's published answer for a zero counter and key.
#[test]
fn the_stream_is_pinned() -> Result<()> {
    for device in devices() {
        let first = rand([512], DType::F32, &device, &mut Generator::new(0))?.slice(0, .., 128)?.to_vec::<f32>()?;
        assert_eq!(
            first,
            [0x6627_e8d5_u32, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8].map(|word| (word >> 8) as f32 / 16_777_216.0)
        );

        let mut generator = Generator::new(0x0123_4567_89ab_cdef);
        let mut drawn = values(&rand([1], DType::F64, &device, &mut generator)?)?;
        drawn.extend(values(&randn([1], DType::F32, &device, &mut generator)?)?);
        drawn.extend(values(&randn([1], DType::F64, &device, &mut generator)?)?);
        drawn.extend(values(&rand([1], DType::F32, &device, &mut generator.split())?)?);
        assert_eq!(drawn, PINNED);
        assert_eq!(
            generator.to_bytes(),
            [&b"polyop\0\x01"[..], &0x0123_4567_89ab_cdef_u64.to_le_bytes(), &[0; 8], &512_u64.to_le_bytes()].concat()
        );
    }
    Ok(())
}

/// Worked out from `docs/random.md` in exact arithmetic. The `f64` normal is one ULP below that value.
const PINNED: [f64; 4] = [0.7199727405658233, -1.460_406_8_f32 as f64, 0.10584963871886012, 0.48276787996292114];

#[test]
fn the_gpu_gives_the_cpus_numbers() -> Result<()> {
    let Some(gpu) = cuda() else { return Ok(()) };
    for dtype in FLOATS {
        for draw in [rand, randn] {
            let [here, there] =
                [&Device::cpu(), &gpu].map(|device| values(&draw([1_000_003], dtype, device, &mut Generator::new(9))?));
            assert!(here? == there?, "{dtype}");
        }
    }
    Ok(())
}

#[test]
fn a_value_depends_on_its_logical_index_and_not_on_layout_or_length() -> Result<()> {
    for device in devices() {
        for (rows, columns) in [(3, 5), (70, 130), (2100, 2101)] {
            let expected = randn([rows * columns + 9], DType::F32, &device, &mut Generator::new(2))?
                .narrow(0, 0, rows * columns)?
                .to_vec::<f32>()?;
            let mut x = Tensor::zeros([columns, rows], DType::F32, &device)?;
            x.normal_(0.0, 1.0, &mut Generator::new(2))?;
            assert!(x.to_vec::<f32>()? == expected);
            x.view_mut()?.transpose(0, 1)?.normal_(0.0, 1.0, &mut Generator::new(2))?;
            assert!(x.transpose(0, 1)?.to_vec::<f32>()? == expected);
        }
    }
    Ok(())
}

#[test]
fn the_counter_carries_into_its_high_word() -> Result<()> {
    let at =
        |position: u64| Generator::from_bytes(&[&Generator::new(1).to_bytes()[..24], &position.to_le_bytes()].concat());
    for device in devices() {
        let across = rand([1024], DType::F32, &device, &mut at((1 << 32) - 128)?)?;
        let [after, start] =
            [1 << 32, 0].map(|position| rand([512], DType::F32, &device, &mut at(position)?)?.to_vec::<f32>());
        assert_eq!(across.narrow(0, 512, 512)?.to_vec::<f32>()?, after.clone()?);
        assert_ne!(after?, start?);
    }
    Ok(())
}

#[test]
fn generators_are_saved_split_and_seeded_by_the_system() -> Result<()> {
    let draw = |generator: &mut Generator| values(&rand([8], DType::F64, &Device::cpu(), generator)?);
    let mut generator = Generator::from_os()?;
    assert_ne!(generator, Generator::from_os()?);
    let mut child = generator.split();
    let mut restored = Generator::from_bytes(&child.to_bytes())?;
    assert_eq!(draw(&mut child)?, draw(&mut restored)?);
    assert_ne!(draw(&mut child)?, draw(&mut generator)?);
    assert_ne!(generator.split(), generator.split());
    let saved = generator.to_bytes();
    for bad in [&saved[..31], b"", &[&saved[..], b"\n"].concat()] {
        assert!(Generator::from_bytes(bad).is_err());
    }
    assert!(rand([3], DType::I32, &Device::cpu(), &mut generator).is_err());
    assert_eq!(generator.to_bytes(), saved);
    Ok(())
}

#[test]
fn uniform_values_stay_inside_their_range_in_every_dtype() -> Result<()> {
    for device in devices() {
        for dtype in FLOATS {
            for (low, high) in [(0.0, 1.0), (0.1, 0.3), (-7.7, 0.0)] {
                let mut x = Tensor::zeros([1 << 18], dtype, &device)?;
                x.uniform_(low, high, &mut Generator::new(6))?;
                let (least, greatest) = (values(&x.amin(..)?)?[0], values(&x.amax(..)?)?[0]);
                assert!(
                    low <= least && greatest < high && greatest - least > 0.98 * (high - low),
                    "{dtype}: {least} to {greatest}"
                );
            }
        }
    }
    Ok(())
}

#[pointwise]
fn normals_of<T: Float>(_dtype: T, radius: T::Int, angle: T::Int) -> (T, T) {
    ops::__internal::box_muller::<T>(radius.to_unsigned(), angle.to_unsigned())
}

#[test]
fn normals_are_finite_for_all_zero_and_all_one_bits() -> Result<()> {
    for device in devices() {
        for dtype in [DType::F32, DType::F64] {
            let (a, b) = normals_of(
                Tensor::zeros([4], dtype, &device)?,
                tensor(&[0, 0, -1, -1], &device),
                tensor(&[0, -1, 0, -1], &device),
            )?;
            assert!(values(&ops::cat(&[a, b], 0)?)?.iter().all(|x| x.abs() < 10.0));
        }
    }
    Ok(())
}

/// Kolmogorov and Smirnov's statistic times the root of the count. It exceeds 1.95 once in a thousand.
fn distance(mut probabilities: Vec<f64>) -> f64 {
    probabilities.sort_by(f64::total_cmp);
    let n = probabilities.len() as f64;
    probabilities.iter().enumerate().map(|(i, p)| (p - i as f64 / n).abs()).fold(0.0, f64::max) * n.sqrt()
}

#[test]
fn moments_and_distributions_are_right() -> Result<()> {
    const N: usize = 1 << 18;
    let (cpu, generator) = (Device::cpu(), &mut Generator::new(8));
    for dtype in FLOATS {
        let (uniform, normal) =
            (values(&rand([N], dtype, &cpu, generator)?)?, values(&randn([N], dtype, &cpu, generator)?)?);
        // Each mean may be off by four of its standard errors.
        let near = |terms: &mut dyn Iterator<Item = f64>, mean: f64, variance: f64| {
            let found = terms.sum::<f64>() / N as f64;
            assert!((found - mean).abs() < 4.0 * (variance / N as f64).sqrt(), "{dtype}: {found} for {mean}");
        };
        near(&mut uniform.iter().copied(), 0.5, 1.0 / 12.0);
        for (power, mean, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)] {
            near(&mut normal.iter().map(|x| x.powi(power)), mean, variance);
        }
        // Values 128 apart come from one block of Philox.
        for lag in [1, 128, 256] {
            near(&mut normal.iter().zip(&normal[lag..]).map(|(a, b)| a * b), 0.0, 1.0);
        }
        if dtype.size() >= 4 {
            let cumulative = normal.iter().map(|x| 0.5 + 0.5 * core_math::erf(x / std::f64::consts::SQRT_2));
            assert!(distance(uniform) < 1.95 && distance(cumulative.collect()) < 1.95, "{dtype}");
        }
    }
    assert!(randn([N], DType::BF16, &cpu, generator)?.abs()?.amax(..)?.item::<bf16>()?.to_f32() > 3.5);
    Ok(())
}
