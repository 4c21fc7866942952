//! Results that fit, where the plain formula overflows or underflows on the way.

use polyop::prelude::*;
use polyop::{ErrorKind, Result, c64};

use crate::common::{devices, float_bits, tensor};

#[test]
fn a_product_survives_its_partial_products() -> Result<()> {
    let (huge, tiny, least) = (2_f32.powi(100), 2_f32.powi(-100), f32::from_bits(1));
    for device in devices() {
        let prod = |values: &[f32]| tensor(values, &device).prod(..)?.item::<f32>();
        assert_eq!(prod(&[huge, huge, -3.0, tiny, tiny])?, -3.0);
        assert_eq!(prod(&[1.1 * tiny, 2_f32.powi(-45), huge, 2_f32.powi(45)])?, 1.1);
        assert_eq!(prod(&[&[least; 100][..], &[huge; 149]].concat())?, 1.0);
        assert_eq!(prod(&[huge, huge, 3.0 * least, tiny, tiny])?, 3.0 * least);
        assert_eq!(prod(&[huge, -huge, huge, 0.0])?.to_bits(), (-0.0_f32).to_bits());
        assert_eq!(
            [prod(&[huge; 3])?, prod(&[tiny; 3])?, prod(&[f32::INFINITY, tiny, tiny])?],
            [f32::INFINITY, 0.0, f32::INFINITY]
        );
        assert!(prod(&[f32::INFINITY, 0.0])?.is_nan());
        assert!((tensor(&[1e300, 1e300, 1e-300, 2e-300], &device).prod(..)?.item::<f64>()? - 2.0).abs() < 1e-14);
        let turns = [c64::new(0.0, huge), c64::new(0.0, huge), c64::new(tiny, tiny), c64::new(tiny, 0.0)];
        assert_eq!(tensor(&turns, &device).prod(..)?.item::<c64>()?, c64::new(-1.0, -1.0));
    }
    Ok(())
}

#[test]
fn a_products_exponent_may_pass_32_bits() -> Result<()> {
    for device in devices() {
        let both = tensor(&[2_f32.powi(127), 2_f32.powi(-127)], &device);
        let rows = both.unsqueeze(1)?.expand([2, 1 << 25])?;
        assert_eq!(rows.prod(1)?.to_vec::<f32>()?, [f32::INFINITY, 0.0]);
    }
    Ok(())
}

#[test]
fn logsumexp_keeps_a_tiny_result_wherever_the_greatest_lies() -> Result<()> {
    for device in devices() {
        for (len, place) in [(2, 0), (17, 16), (5000, 1234)] {
            let values: Vec<f32> = (0..len).map(|index| if index == place { 0.0 } else { -40.0 }).collect();
            let got = tensor(&values, &device).logsumexp(..)?.item::<f32>()?;
            assert!((f64::from(got) / (f64::from(len - 1) * (-40_f64).exp()) - 1.0).abs() < 2e-6, "{got}");
        }
        assert_eq!(tensor(&[0.0_f32; 2], &device).logsumexp(..)?.item::<f32>()?, std::f32::consts::LN_2);
    }
    Ok(())
}

/// Each row is a 0 and then one gap, again and again. The gaps go through the subnormal exponentials, and on past them.
#[test]
fn exponentials_fade_through_the_subnormal_numbers() -> Result<()> {
    let formats = [
        (DType::F32, -80.0, f32::from_bits(1).into(), f32::EPSILON.into()),
        (DType::F64, -700.0, 5e-324, f64::EPSILON),
    ];
    for (device, (dtype, start, least, epsilon)) in
        devices().into_iter().flat_map(|device| formats.map(|format| (device.clone(), format)))
    {
        let gaps: Vec<f64> =
            (0..320).map(|step| start - f64::from(step) / 4.0).chain([-1e30, f64::NEG_INFINITY]).collect();
        for len in [2, 16, 35] {
            let rows: Vec<_> = gaps.iter().flat_map(|&gap| [vec![0.0], vec![gap; len - 1]].concat()).collect();
            let x = tensor(&rows, &device).reshape([gaps.len(), len])?.cast(dtype)?;
            let others = len as f64 - 1.0;
            let results = [
                (x.softmax(1)?.narrow(1, 1, 1)?.contiguous()?, 1.0),
                (x.log_softmax(1)?.narrow(1, 0, 1)?.neg()?, others),
                (x.logsumexp(1)?, others),
                (x.logcumsumexp(1)?.narrow(1, len - 1, 1)?.contiguous()?, others),
            ];
            for (op, (result, terms)) in results.into_iter().enumerate() {
                for (&gap, got) in gaps.iter().zip(result.cast(DType::F64)?.to_vec::<f64>()?) {
                    let want = if gap < start - 70.0 { 0.0 } else { terms * gap.exp() };
                    let error = if gap < start - 70.0 { 0.0 } else { 8.0 * epsilon * want + terms * least };
                    assert!((got - want).abs() <= error, "op {op}, {len} of {gap} in {dtype} on {device}: {got:e}");
                }
            }
        }
    }
    Ok(())
}

#[test]
fn logsumexp_counts_ties_and_keeps_what_is_not_finite() -> Result<()> {
    const INFINITY: f32 = f32::INFINITY;
    for device in devices() {
        for len in [2, 13, 16, 35, 600] {
            let of = |first: f32, rest: f32| {
                tensor(&[vec![first], vec![rest; len - 1]].concat(), &device).logsumexp(..)?.item::<f32>()
            };
            let others = |first: f32, zero: f32| {
                tensor(&[vec![first, zero, first], vec![-2.0; len]].concat(), &device).logsumexp(..)?.item::<f32>()
            };
            for (first, rest) in [(0.0, 0.0), (0.0, -0.0), (-0.0, 0.0), (-0.0, -0.0)] {
                assert_eq!(others(first, rest)?, others(0.0, 0.0)?);
                assert!((of(first, rest)? / (len as f32).ln() - 1.0).abs() < 3e-7, "{len} of {first} and {rest}");
            }
            assert_eq!([of(INFINITY, INFINITY)?, of(INFINITY, -INFINITY)?, of(1.0, INFINITY)?], [INFINITY; 3]);
            assert_eq!([of(-INFINITY, -INFINITY)?, of(3.0, -INFINITY)?, of(3e38, -3e38)?], [-INFINITY, 3.0, 3e38]);
            assert!(
                [of(f32::NAN, INFINITY)?, of(-f32::NAN, 1.0)?, of(-INFINITY, f32::NAN)?].iter().all(|x| x.is_nan())
            );
        }
    }
    Ok(())
}

#[test]
fn a_normal_distribution_must_fit_its_dtype() -> Result<()> {
    for (dtype, mean, std) in [(DType::F16, 1e5, 1.0), (DType::F32, 0.0, 1e39), (DType::F64, -1e308, 1e308)] {
        let error = Tensor::zeros([4], dtype, &Device::cpu())?.normal_(mean, std, &mut Generator::new(0)).unwrap_err();
        assert!(error.kind() == ErrorKind::Argument && error.to_string().contains(dtype.name()), "{error}");
    }
    Ok(())
}

#[test]
fn an_exponent_gives_the_same_bits_as_a_number_and_as_a_tensor() -> Result<()> {
    let bases = [0.0, -0.0, 1.1, -2.7, 3e-30, 3e30, 1e-200, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    for (device, dtype) in
        devices().iter().flat_map(|device| [DType::BF16, DType::F32, DType::F64].map(|dtype| (device, dtype)))
    {
        let x = tensor(&bases, device).cast(dtype)?;
        for exponent in [1.0, 2.0, 3.0, 0.5, -1.0, -2.0, -0.5] {
            let (want, mut in_place) =
                (float_bits(&x.pow(Tensor::full(x.shape(), exponent, dtype, device)?)?)?, x.clone());
            in_place.pow_(exponent)?;
            assert_eq!(
                [float_bits(&x.pow(exponent)?)?, float_bits(&in_place)?],
                [want.clone(), want],
                "{exponent} in {dtype} on {device}"
            );
        }
    }
    Ok(())
}
