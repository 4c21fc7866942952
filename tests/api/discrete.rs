//! The laws of the discrete distributions. The seeds are fixed, and the bounds are five standard deviations.

use polyop::prelude::*;
use polyop::{ErrorKind, Result};

use crate::common::{private_devices, tensor};

const DRAWS: usize = 200_000;

/// Checks that draws from 0 on have these probabilities.
#[track_caller]
fn assert_law(draws: &Tensor, probabilities: &[f64]) -> Result<()> {
    let counts =
        draws.cast(DType::I64)?.reshape([draws.numel()])?.bincount(None, probabilities.len())?.to_vec::<i64>()?;
    let is_likely = |(&count, p): (&i64, &f64)| {
        let expected = p * draws.numel() as f64;
        (count as f64 - expected).abs() <= 5.0 * (expected * (1.0 - p)).sqrt()
    };
    assert!(counts.len() == probabilities.len() && counts.iter().zip(probabilities).all(is_likely), "{counts:?}");
    Ok(())
}

#[test]
fn no_range_of_integers_has_a_bias() -> Result<()> {
    // The remainder of 32 or 64 random bits would favour the first third of these, and scaling them one residue.
    for (high, dtype) in [(3_000_000_000_u64, DType::U32), (3 << 62, DType::U64), (6, DType::U8)] {
        let x = ops::randint(0, high, [DRAWS], dtype, &Device::cpu(), &mut Generator::new(1))?;
        assert_law(&x.div_floor(high / 3)?, &[1.0 / 3.0; 3])?;
        assert_law(&x.remainder(3)?, &[1.0 / 3.0; 3])?;
    }
    assert_law(&ops::randint(-2, 0, [DRAWS], DType::I8, &Device::cpu(), &mut Generator::new(2))?.add(2)?, &[0.5; 2])
}

#[test]
fn each_permutation_is_as_likely() -> Result<()> {
    let generator = &mut Generator::new(3);
    let number = |order: Vec<i64>| 2 * order[0] + i64::from(order[1] > order[2]);
    let orders = (0..6000).map(|_| Ok(number(ops::randperm(3, &Device::cpu(), generator)?.to_vec()?)));
    assert_law(&tensor(&orders.collect::<Result<Vec<_>>>()?, &Device::cpu()), &[1.0 / 6.0; 6])
}

#[test]
fn a_coin_has_its_probability_however_small() -> Result<()> {
    for p in [0.0, 1e-12, 0.3, 1.0] {
        // With 24 random bits, this many flips would come up about twice for any tiny probability.
        let len = if p == 1e-12 { 1 << 25 } else { DRAWS };
        let flips =
            Tensor::full([], p, DType::F32, &Device::cpu())?.expand([len])?.bernoulli(&mut Generator::new(4))?;
        assert_law(&flips, &[1.0 - p, p])?;
    }
    Ok(())
}

#[test]
fn weights_of_any_scale_give_their_shares_and_0_is_never_drawn() -> Result<()> {
    let (cpu, generator) = (Device::cpu(), &mut Generator::new(5));
    for scale in [1.0, 1e-30, 1e-320, 4e307] {
        let weights = tensor(&[0.0, 1.0, 0.0, 4.0, 3.0, 0.0].map(|weight: f64| weight * scale), &cpu);
        let shares = [0.0, 0.125, 0.0, 0.5, 0.375, 0.0];
        assert_law(&weights.multinomial(DRAWS, true, generator)?, &shares)?;
        let pairs = weights.expand([DRAWS / 4, 6])?.multinomial(2, false, generator)?;
        assert_law(&pairs.select(1, 0)?.to_tensor()?, &shares)?;
        let second = |own: usize| {
            (0..6).filter(|&first| first != own).map(|first| shares[first] * shares[own] / (1.0 - shares[first])).sum()
        };
        assert_law(&pairs.select(1, 1)?.to_tensor()?, &[0, 1, 2, 3, 4, 5].map(second))?;
    }
    let lopsided = tensor(&[0.0, 1e-30, 1.0_f32], &cpu);
    assert_eq!(lopsided.multinomial(2, false, generator)?.to_vec::<i64>()?, [2, 1]);
    assert_law(&lopsided.multinomial(DRAWS, true, generator)?, &[0.0, 0.0, 1.0])
}

#[test]
fn bad_weights_and_probabilities_are_faults() -> Result<()> {
    for device in private_devices() {
        let generator = &mut Generator::new(6);
        let assert_fault = |outcome: Result<Tensor>, op: &str| {
            let error = outcome.and_then(|_| device.synchronize()).unwrap_err();
            assert_eq!((error.kind(), error.op()), (ErrorKind::Fault(Fault::InvalidValue), Some(op)));
        };
        for bad in [[1.0, -1.0], [1.0, f32::NAN], [1.0, f32::INFINITY], [0.0, 0.0]] {
            let weights = tensor(&[[1.0, 1.0], bad].concat(), &device).reshape([2, 2])?;
            [false, true]
                .into_iter()
                .for_each(|replaces| assert_fault(weights.multinomial(1, replaces, generator), "multinomial"));
        }
        assert_fault(tensor(&[1.0_f32, 0.0], &device).multinomial(2, false, generator), "multinomial");
        for bad in [-0.1, 1.5, f32::NAN] {
            assert_fault(tensor(&[0.5, bad], &device).bernoulli(generator), "bernoulli");
        }
    }
    Ok(())
}

#[test]
fn a_refused_draw_leaves_the_generator_where_it_was() {
    let (cpu, mut generator) = (Device::cpu(), Generator::new(7));
    let error = ops::randint(0, 257, [1], DType::U8, &cpu, &mut generator).unwrap_err();
    assert!(error.to_string().contains("256"), "{error}");
    assert!(ops::randint(3, 3, [1], DType::I64, &cpu, &mut generator).is_err());
    assert!(tensor(&[1.0_f32], &cpu).multinomial(2, false, &mut generator).is_err());
    assert_eq!(generator, Generator::new(7));
}
