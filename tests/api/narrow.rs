//! Long calls on 8-bit and 16-bit dtypes, which the CPU may run in narrow lanes, against plain loops in `i64`.

use polyop::prelude::*;
use polyop::{Element, Result, bf16, f16};

use crate::common::{devices, float_bits, tensor};

/// Its sum does not fit the operands' dtype, so wrapping it before the comparison would be wrong.
#[pointwise]
fn capped_sum<T: Int>(a: T, b: T) -> T {
    (a + b).min(100)
}

/// Nor does this product.
#[pointwise]
fn capped_product<T: Int>(a: T, b: T) -> T {
    (a * b).min(100)
}

/// Its negation and its comparison each have another reader than the step that could absorb them.
#[pointwise]
fn shared_steps<T: Int>(a: T, b: T) -> T {
    let (negated, is_less) = (-b, a.lt(b));
    ((negated + a) ^ negated) + (!is_less).select(T::from(2), is_less.select(T::from(1), a))
}

/// Every 8-bit pair, or as many 16-bit ones, and then a tail that is no whole vector.
fn pairs<T: Element>() -> [Vec<T>; 2] {
    let spread = if size_of::<T>() == 1 { 1 } else { 257 };
    [|i: i64| i, |i: i64| i >> 8].map(|part| (0..65_536 + 37).map(|i| (part(i) * spread).cast()).collect())
}

fn check<T: Element, R: Element>(op: impl Fn(&Tensor, &Tensor) -> Result<Tensor>, plain: fn(i64, i64) -> i64) {
    let [a, b] = pairs::<T>();
    for device in devices() {
        let got = op(&tensor(&a, &device), &tensor(&b, &device)).unwrap().to_vec::<R>().unwrap();
        assert_eq!(got.len(), a.len());
        for ((a, b), got) in a.iter().zip(&b).zip(got) {
            assert_eq!(got, plain(a.cast(), b.cast()).cast(), "{} {a} and {b} on {device}", T::DTYPE);
        }
    }
}

fn integers<T: Element>() {
    check::<T, T>(|a, b| ops::add(a, b), |a, b| a + b);
    check::<T, T>(|a, b| ops::sub(a, b), |a, b| a - b);
    check::<T, T>(|a, b| ops::mul(a, b), |a, b| a * b);
    check::<T, T>(|a, _| ops::mul(a, 3), |a, _| a * 3);
    check::<T, T>(|a, _| ops::mul(a, 1), |a, _| a);
    check::<T, T>(|a, b| ops::maximum(a, b), i64::max);
    check::<T, T>(|a, b| ops::bitwise_xor(a, b), |a, b| a ^ b);
    check::<T, T>(|a, _| a.abs(), |a, _| a.abs());
    check::<T, T>(|a, _| a.sign(), |a, _| a.signum());
    check::<T, T>(|a, b| ops::clamp(a, 7, b), |a, b| a.max(7).min(b));
    check::<T, T>(|a, b| ops::where_cond(b, a, 5), |a, b| if b != 0 { a } else { 5 });
    check::<T, T>(|a, b| capped_sum(a, b), |a, b| (a + b).min(100));
    check::<T, T>(|a, b| capped_product(a, b), |a, b| (a * b).min(100));
    check::<T, T>(|a, b| ops::sub::with().alpha(3).call(a, b), |a, b| a - 3 * b);
    check::<T, T>(|a, b| shared_steps(a, b), |a, b| ((a - b) ^ -b) + if a < b { 1 } else { 2 });
    check::<T, bool>(|a, b| ops::le(a, b), |a, b| (a <= b).into());
    check::<T, bool>(|a, b| ops::ge(a, b), |a, b| (a >= b).into());
    check::<T, bool>(|a, b| ops::ne(a, b), |a, b| (a != b).into());
    check::<T, bool>(|a, b| ops::logical_xor(a, b), |a, b| ((a != 0) != (b != 0)).into());
}

#[test]
fn narrow_integers_compute_as_if_wide_and_wrap_once() {
    integers::<u8>();
    integers::<i8>();
    integers::<u16>();
    integers::<i16>();
}

#[test]
fn bools_stay_zero_or_one() {
    let flags = |x: &Tensor| ops::lt(x, 128);
    check::<u8, u8>(|a, b| ops::add(flags(a)?, flags(b)?)?.cast(DType::U8), |a, b| (a < 128 || b < 128).into());
    check::<u8, u8>(|a, _| ops::logical_not(flags(a)?)?.cast(DType::U8), |a, _| (a >= 128).into());
    check::<u8, u8>(|a, b| ops::add(flags(a)?, b), |a, b| i64::from(a < 128) + b);
}

#[test]
fn mixed_signs_and_widths_keep_their_values() {
    check::<u8, bool>(|a, b| ops::lt(a, b.cast(DType::I8)?), |a, b| (a < i64::from(b as i8)).into());
    check::<u8, i16>(|a, b| ops::minimum(a, b.cast(DType::I8)?), |a, b| a.min((b as i8).into()));
}

#[test]
fn layouts_and_lists_give_the_same_elements() -> Result<()> {
    for device in devices() {
        for width in [3, 65, 300, 5000] {
            let (rows, value) = (20_000 / width + 1, |i: usize| (i * 37 % 251) as u8);
            let values: Vec<u8> = (0..rows * width).map(value).collect();
            let matrix = tensor(&values, &device).reshape([rows, width])?;
            let each = |other: &dyn Fn(usize, usize) -> usize| -> Vec<u8> {
                (0..rows * width).map(|i| value(i).wrapping_sub(value(other(i / width, i % width)))).collect()
            };
            let (row, column) = (tensor(&values[..width], &device), tensor(&values[..rows], &device));
            assert_eq!(ops::sub(&matrix, &row)?.to_vec::<u8>()?, each(&|_, j| j));
            assert_eq!(ops::sub(&matrix, column.reshape([rows, 1])?)?.to_vec::<u8>()?, each(&|i, _| i));
            let (mut target, turned) = (matrix.clone(), matrix.clone().reshape([width, rows])?);
            target.sub_(turned.transpose(0, 1)?)?;
            assert_eq!(target.to_vec::<u8>()?, each(&|i, j| j * rows + i));
        }
        let members: Vec<Vec<i16>> = [1, 63, 20_000, 200].map(|len| (0..len).collect()).into();
        let mut list: Vec<Tensor> = members.iter().map(|member| tensor(member, &device)).collect();
        ops::foreach_mul_(&mut list, 9)?;
        for (got, member) in list.iter().zip(&members) {
            assert_eq!(got.to_vec::<i16>()?, member.iter().map(|x| x.wrapping_mul(9)).collect::<Vec<_>>());
        }
    }
    Ok(())
}

/// Floats on both sides of every power of two, and the special ones.
fn edges() -> Vec<f64> {
    let nudges = [1.0, 1.0 - f64::EPSILON / 2.0, 1.0 - f64::from(f32::EPSILON) / 2.0, 1.003_906_25, 1.011_718_75];
    let positive = (-30..70).flat_map(|power| nudges.map(|nudge| 2f64.powi(power) * nudge));
    positive.chain([0.0, f64::INFINITY, 1e300]).flat_map(|x| [x, -x]).collect()
}

#[test]
fn floats_truncate_and_saturate_as_rust_does() -> Result<()> {
    let wide = [edges(), vec![f64::NAN]].concat();
    let narrow: Vec<f32> = wide.iter().map(|&x| x as f32).collect();
    macro_rules! check {
        ($($int:ty)*) => {$(for device in devices() {
            let got = tensor(&wide, &device).cast(<$int>::DTYPE)?.to_vec::<$int>()?;
            assert_eq!(got, wide.iter().map(|&x| x as $int).collect::<Vec<_>>());
            let got = tensor(&narrow, &device).cast(<$int>::DTYPE)?.to_vec::<$int>()?;
            assert_eq!(got, narrow.iter().map(|&x| x as $int).collect::<Vec<_>>());
        })*};
    }
    check!(u8 i8 u16 i16 u32 i32 u64 i64);
    Ok(())
}

#[test]
fn a_formula_rounds_into_halves_as_the_half_crate_does() -> Result<()> {
    let values: Vec<f32> = edges().iter().map(|&x| x as f32).collect();
    for device in devices() {
        let x = tensor(&values, &device);
        let (mut half, mut brain) = (x.cast(DType::F16)?.zeros_like()?, x.cast(DType::BF16)?.zeros_like()?);
        ops::neg_out(&x, &mut half)?;
        ops::neg_out(&x, &mut brain)?;
        for ((x, half), brain) in values.iter().zip(half.to_vec::<f16>()?).zip(brain.to_vec::<bf16>()?) {
            assert_eq!((half.to_bits(), brain.to_bits()), (f16::from_f32(-x).to_bits(), bf16::from_f32(-x).to_bits()));
        }
    }
    Ok(())
}

#[test]
fn extremes_of_narrow_integers_are_those_of_wide_ones() -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for (dtype, shape) in [DType::U8, DType::I8, DType::U16, DType::I16, DType::U32, DType::I32, DType::Bool]
        .into_iter()
        .flat_map(|dtype| [[1, 131_075], [70, 16], [33, 301], [300, 2100], [2, 40_001]].map(|shape| (dtype, shape)))
    {
        // Most values are alike, so that a few decide each row. Casts wrap them around.
        let value =
            |i: usize| if i * i % 1009 < 9 { (i as i32).wrapping_mul(0x4f1b_bcdd) & !1 } else { 100 } * (i % 1500).min(1) as i32;
        let values = Vec::from_iter((0..shape[0] * shape[1]).map(value));
        let x = Tensor::from_vec(values, shape)?.cast(dtype)?;
        let (wide, numbers) = (x.cast(DType::I64)?, |x: Tensor| x.cast(DType::I64)?.to_vec::<i64>());
        for dim in 0..2 {
            let (greatest, least) = pool.install(|| (x.amax(dim), x.amin(dim)));
            assert!(numbers(greatest?)? == numbers(wide.amax(dim)?)?, "{dtype} {shape:?} along {dim}");
            assert!(numbers(least?)? == numbers(wide.amin(dim)?)?, "{dtype} {shape:?} along {dim}");
            assert!(
                numbers(x.any(dim)?)? == numbers(wide.any(dim)?)? && numbers(x.all(dim)?)? == numbers(wide.all(dim)?)?
            );
        }
    }
    Ok(())
}

#[test]
fn extremes_of_narrow_floats_are_those_of_wide_ones() -> Result<()> {
    // Each row is one value throughout, but for one element. The NaNs have the least and the most bits set.
    let magnitudes = [0, 0x0001_0000, 0x3f80_0000, 0x7f7f_0000, 0x7f80_0000, 0x7f80_0001, 0x7f81_0000, 0x7fff_ffff];
    let values = Vec::from_iter(magnitudes.into_iter().flat_map(|bits: u32| [bits, bits | 1 << 31]));
    for len in [16, 21, 300] {
        let shape = [values.len() * values.len(), len];
        let element = |i: usize| values[if i % len == i / len % len { i / len % 16 } else { i / len / 16 }];
        let bits = || (0..shape[0] * len).map(element);
        let single = Tensor::from_vec(bits().map(f32::from_bits).collect(), shape)?;
        let brain = Tensor::from_vec(bits().map(|bits| bf16::from_bits((bits >> 16) as u16)).collect(), shape)?;
        for rows in [single, brain] {
            let (wide, columns) = (rows.cast(DType::F64)?, rows.transpose(0, 1)?.contiguous()?);
            for (x, dim) in [(&rows, 1), (&columns, 0)] {
                assert_eq!(float_bits(&x.amax(dim)?)?, float_bits(&wide.amax(1)?)?, "{:?}", x.shape());
                assert_eq!(float_bits(&x.amin(dim)?)?, float_bits(&wide.amin(1)?)?, "{:?}", x.shape());
            }
        }
    }
    Ok(())
}

#[test]
fn signs_of_all_halves_change_as_those_of_wide_floats_do() -> Result<()> {
    let all = [
        Tensor::from_vec((0..=u16::MAX).map(f16::from_bits).collect(), [4, 16_384])?,
        Tensor::from_vec((0..=u16::MAX).map(bf16::from_bits).collect(), [4, 16_384])?,
    ];
    for (all, device) in all.iter().flat_map(|all| devices().into_iter().map(move |device| (all, device))) {
        let all = all.to(&device)?;
        for x in [all.view(), all.narrow(1, 3, 16_001)?, all.transpose(0, 1)?] {
            let (wide, mut own) = (x.cast(DType::F64)?, ops::abs(&x)?);
            assert!(float_bits(&own)? == float_bits(&wide.abs()?)?);
            assert!(float_bits(&ops::neg(&x)?)? == float_bits(&ops::neg(&wide)?)?);
            own.neg_()?;
            assert!(float_bits(&own)? == float_bits(&ops::neg(&wide.abs()?)?)?);
        }
    }
    Ok(())
}
