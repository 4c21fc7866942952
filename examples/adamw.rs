//! AdamW as one fused op over all of a model's parameters, with the gradients clipped by their global norm.
//!
//! A step never waits for the device: the norm, and the scale made from it, stay there as 0-dim tensors.

use polyop::Result;
use polyop::prelude::*;

/// One step of AdamW on `scale * grad`.
#[pointwise]
fn adamw<T: Float>(
    param: &mut T,
    mean: &mut T,
    square: &mut T,
    grad: T,
    scale: T,
    decay: T,
    mean_rate: T,
    square_rate: T,
    step_size: T,
    eps: T,
) {
    let grad = scale * grad;
    *mean += mean_rate * (grad - *mean);
    *square += square_rate * (grad * grad - *square);
    *param = decay * *param - step_size * *mean / (square.sqrt() + eps);
}

/// The factor that brings `norm` down to `limit`.
#[pointwise]
fn clip_scale<T: Float>(norm: T, limit: T) -> T {
    norm.gt(limit).select(limit / norm, 1.0)
}

/// The optimiser's hyperparameters.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The learning rate.
    pub lr: f64,
    /// How much of their past the averages of the gradient and of its square keep.
    pub betas: (f64, f64),
    /// Keeps the divisor from zero.
    pub eps: f64,
    /// The share of a parameter that a step takes away, over `lr`.
    pub weight_decay: f64,
    /// The greatest 2-norm of all gradients together.
    pub max_norm: f64,
}

/// The optimiser. Its averages are at least `f32`, also for `bf16` parameters.
#[derive(Debug)]
pub struct AdamW {
    settings: Settings,
    means: Vec<Tensor>,
    squares: Vec<Tensor>,
    steps: f64,
}

impl AdamW {
    /// An optimiser for `params`, on their device.
    pub fn new(params: &[Tensor], settings: Settings) -> Result<Self> {
        let state = |param: &Tensor| param.zeros_like()?.cast(param.dtype().promote(DType::F32)?);
        let states = || params.iter().map(state).collect::<Result<_>>();
        Ok(Self { settings, means: states()?, squares: states()?, steps: 0.0 })
    }

    /// Updates `params`, and gives the norm of `grads` before clipping.
    pub fn step(&mut self, params: &mut [Tensor], grads: &[Tensor]) -> Result<Tensor> {
        let Settings { lr, betas: (beta1, beta2), eps, weight_decay, max_norm } = self.settings;
        // Norms have the gradients' dtype, so `f16` gradients must be scaled to a norm below 65,504.
        let norm = ops::stack(&ops::foreach_norm(grads, 2)?, 0)?.norm(2, ..)?;
        // What is the same for every element is worked out here, in `f64`. A new value compiles nothing.
        let steps = self.steps + 1.0;
        let correction = (1.0 - beta2.powf(steps)).sqrt();
        foreach_adamw_(
            params,
            &mut self.means,
            &mut self.squares,
            grads,
            clip_scale(&norm, max_norm)?,
            1.0 - lr * weight_decay,
            1.0 - beta1,
            1.0 - beta2,
            lr * correction / (1.0 - beta1.powf(steps)),
            eps * correction,
        )?;
        self.steps = steps;
        Ok(norm)
    }
}

fn main() -> Result<()> {
    let (device, mut generator) = (Device::best(), Generator::new(0));
    let shapes: [&[usize]; 4] = [&[784, 256], &[256], &[256, 10], &[10]];
    let mut model = || -> Result<Vec<Tensor>> {
        shapes.iter().map(|shape| ops::randn(shape, DType::F32, &device, &mut generator)).collect()
    };
    let (mut params, targets) = (model()?, model()?);

    let settings = Settings { lr: 0.05, betas: (0.9, 0.99), eps: 1e-8, weight_decay: 1e-3, max_norm: 100.0 };
    let mut optimiser = AdamW::new(&params, settings)?;
    println!("{} parameters on {device}", params.iter().map(Tensor::numel).sum::<usize>());
    for step in 0..=200 {
        // The gradient of half the squared distance to the targets.
        let grads = ops::foreach_sub(&params, &targets)?;
        let norm = optimiser.step(&mut params, &grads)?;
        if step % 40 == 0 {
            println!("step {step:3}: gradient norm {:8.3}", norm.item::<f32>()?); // only this waits
        }
    }
    Ok(())
}
