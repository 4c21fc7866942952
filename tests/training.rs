//! The examples, against the same computations done step by step in `f64`.

#[allow(dead_code, reason = "the example's `main`")]
#[path = "../examples/adamw.rs"]
mod adamw;
mod common;
#[allow(dead_code, reason = "the example's `main`")]
#[path = "../examples/nbody.rs"]
mod nbody;

use adamw::{AdamW, Settings};
use common::devices;
use polyop::Result;
use polyop::prelude::*;

const SETTINGS: Settings = Settings { lr: 0.1, betas: (0.9, 0.99), eps: 1e-3, weight_decay: 0.1, max_norm: 10.0 };
const SHAPES: [&[usize]; 5] = [&[37, 129], &[0], &[], &[3], &[2, 5, 7]];
/// Each dtype, with the gap between 1 and its next value.
const PRECISIONS: [(DType, f64); 2] = [(DType::F32, f32::EPSILON as f64), (DType::F64, f64::EPSILON)];

fn values(list: &[Tensor]) -> Result<Vec<f64>> {
    Ok(list.iter().map(|tensor| tensor.cast(DType::F64)?.to_vec::<f64>()).collect::<Result<Vec<_>>>()?.concat())
}

fn model(std: f64, dtype: DType, device: &Device, generator: &mut Generator) -> Result<Vec<Tensor>> {
    SHAPES.iter().map(|shape| ops::randn(shape, dtype, device, generator)?.mul(std)).collect()
}

/// A sum that carries its rounding errors along, so that it can judge an `f64` result.
fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let (total, lost) = terms.fold((0.0, 0.0), |(total, lost), term| {
        let next: f64 = total + term;
        let taken = next - total;
        (next, lost + ((total - (next - taken)) + (term - taken)))
    });
    total + lost
}

/// AdamW as it is usually written, with the bias taken out of each average.
struct Reference {
    params: Vec<f64>,
    moments: Vec<(f64, f64)>,
    steps: i32,
}

impl Reference {
    fn new(params: Vec<f64>) -> Self {
        Self { moments: vec![(0.0, 0.0); params.len()], params, steps: 0 }
    }

    fn step(&mut self, grads: &[f64]) -> f64 {
        let Settings { lr, betas: (beta1, beta2), eps, weight_decay, max_norm } = SETTINGS;
        let norm = sum(grads.iter().map(|grad| grad * grad)).sqrt();
        self.steps += 1;
        for ((param, (mean, square)), grad) in self.params.iter_mut().zip(&mut self.moments).zip(grads) {
            let grad = grad * (max_norm / norm).min(1.0);
            *param -= lr * weight_decay * *param;
            *mean = beta1 * *mean + (1.0 - beta1) * grad;
            *square = beta2 * *square + (1.0 - beta2) * grad * grad;
            let (mean, square) = (*mean / (1.0 - beta1.powi(self.steps)), *square / (1.0 - beta2.powi(self.steps)));
            *param -= lr * mean / (square.sqrt() + eps);
        }
        norm
    }
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], relative: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= relative * expected.abs().max(1.0), "{index}: {found} for {expected}");
    }
}

#[test]
fn adamw_follows_the_reference_with_and_without_clipping() -> Result<()> {
    for device in devices() {
        for (dtype, epsilon) in PRECISIONS {
            let generator = &mut Generator::new(1);
            let mut params = model(1.0, dtype, &device, generator)?;
            let (mut optimiser, mut reference) = (AdamW::new(&params, SETTINGS)?, Reference::new(values(&params)?));
            for (std, clipped) in [(0.0, false), (5.0, true), (0.01, false), (1e20, true), (0.1, false), (1.0, true)] {
                let grads = model(std, dtype, &device, generator)?;
                let (norm, expected) = (optimiser.step(&mut params, &grads)?, reference.step(&values(&grads)?));
                assert_eq!((norm.device(), expected > SETTINGS.max_norm), (&device, clipped));
                assert_close(&values(&[norm])?, &[expected], 16.0 * epsilon);
                // A step rounds the decay, the product and the difference, and adds an update of about `lr`.
                assert_close(&values(&params)?, &reference.params, 4.0 * epsilon * f64::from(reference.steps));
            }
        }
    }
    Ok(())
}

#[test]
fn adamw_rounds_bf16_parameters_once_a_step() -> Result<()> {
    for device in devices() {
        let generator = &mut Generator::new(2);
        let mut params = model(1.0, DType::BF16, &device, generator)?;
        let (mut optimiser, mut reference) = (AdamW::new(&params, SETTINGS)?, Reference::new(values(&params)?));
        for _ in 0..10 {
            let grads = model(0.1, DType::BF16, &device, generator)?;
            optimiser.step(&mut params, &grads)?;
            reference.step(&values(&grads)?);
            assert!(params.iter().all(|param| param.dtype() == DType::BF16));
            assert_close(&values(&params)?, &reference.params, 1.0 / 256.0);
            reference.params = values(&params)?;
        }
    }
    Ok(())
}

#[test]
fn a_step_that_fails_changes_nothing() -> Result<()> {
    for device in devices() {
        let generator = &mut Generator::new(4);
        let mut params = model(1.0, DType::F64, &device, generator)?;
        let (mut optimiser, mut reference) = (AdamW::new(&params, SETTINGS)?, Reference::new(values(&params)?));
        let grads = model(1.0, DType::F64, &device, generator)?;
        let misshapen = [&grads[..4], &grads[..1]].concat();
        assert_eq!(optimiser.step(&mut params, &misshapen).unwrap_err().index(), Some(4));

        optimiser.step(&mut params, &grads)?;
        reference.step(&values(&grads)?);
        assert_close(&values(&params)?, &reference.params, 4.0 * f64::EPSILON);
    }
    Ok(())
}

#[test]
fn nbody_forces_are_the_sums_over_all_pairs() -> Result<()> {
    const SOFTENING: f64 = 0.125;
    for device in devices() {
        for ((dtype, epsilon), n) in PRECISIONS.into_iter().flat_map(|p| [1, 2, 17, 1001].map(|n| (p, n))) {
            let generator = &mut Generator::new(3);
            let positions = ops::randn([3, n], dtype, &device, generator)?;
            let masses = ops::rand([n], dtype, &device, generator)?;
            let forces = nbody::forces(&positions, &masses, SOFTENING)?;
            assert_eq!((forces.shape(), forces.dtype()), (&[3, n][..], dtype));

            let (forces, at, mass) = (values(&[forces])?, values(&[positions])?, values(&[masses])?);
            for (axis, i) in (0..3).flat_map(|axis| (0..n).map(move |i| (axis, i))) {
                let terms = (0..n).filter(|&j| j != i).map(|j| {
                    let gap = [0, 1, 2].map(|axis| at[axis * n + j] - at[axis * n + i]);
                    let square = gap.iter().map(|part| part * part).sum::<f64>() + SOFTENING * SOFTENING;
                    mass[i] * mass[j] * gap[axis] / square.powf(1.5)
                });
                // Terms cancel, so the error is measured against their magnitudes.
                let (found, expected, size) = (forces[axis * n + i], sum(terms.clone()), sum(terms.map(f64::abs)));
                assert!((found - expected).abs() <= 16.0 * epsilon * size, "body {i} of {n}: {found} for {expected}");
            }
        }
    }
    Ok(())
}
