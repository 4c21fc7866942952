//! Random integers, permutations, coin flips and draws by weight.

use super::draws::{coin_flips, integer_weights, race_keys, race_winners, random_integers};
use super::generator::GROUP;
use super::{BLOCK, Generator, seeded, shape_of};
use crate::error::{Result, ensure, error, named};
use crate::kernel::Claim;
use crate::lanes::Fault;
use crate::ops::{entry, forwarded};
use crate::table::{Argument, required};
use crate::{
    AsOperand, Category, DType, Data, Device, ErrorKind, Operand, Scalar, Tensor, TensorBase, keepdim, register_op,
};

impl Generator {
    /// The key, the stream and the position, as a formula takes them.
    fn operands(&self) -> [i64; 3] {
        [self.key, self.stream, self.position].map(u64::cast_signed)
    }

    /// Moves past a counter for each of `count` values.
    fn skip(&mut self, count: usize) {
        self.position = self.after(count.div_ceil(GROUP));
    }
}

/// `span` is taken modulo 2^64, and 0 stands for that.
fn integers(
    shape: &[usize],
    dtype: DType,
    device: &Device,
    state: [Operand<'_>; 3],
    low: i64,
    span: impl AsOperand,
) -> Result<Tensor> {
    // SAFETY: the op writes every element, and the tensor is dropped if it fails.
    let mut result = unsafe { Tensor::unwritten(shape, dtype, device)? };
    // The result takes the shape of the operands.
    let (low, [key, stream, first]) = (Tensor::full([], low, DType::I64, device)?, state);
    random_integers::with().call_out(key, stream, first, low.expand(shape)?, span, &mut result).map(|()| result)
}

/// A tensor of integers that are uniform from `low` up to, but without, `high`. No range has a bias.
///
/// ```
/// # use polyop::prelude::*;
/// let dice = ops::randint(1, 7, [100], DType::U8, &Device::cpu(), &mut Generator::new(7))?;
/// assert!(dice.to_vec::<u8>()?.iter().all(|die| (1..=6).contains(die)));
/// # Ok::<(), polyop::Error>(())
/// ```
pub fn randint(
    low: impl Into<Scalar>,
    high: impl Into<Scalar>,
    shape: impl AsRef<[usize]>,
    dtype: DType,
    device: &Device,
    generator: &mut Generator,
) -> Result<Tensor> {
    named("randint", || {
        ensure!(
            dtype.category() == Category::Int,
            DType,
            "the dtype is {dtype}, but must be an integer; `cast` the result"
        );
        let (low, high) = match (low.into(), high.into()) {
            (Scalar::Int(low), Scalar::Int(high)) if low < high => (low, high),
            (low, high) => {
                return Err(error!(
                    Argument,
                    "`low` is {low} and `high` is {high}, but they must be integers with `low` less than `high`"
                ));
            }
        };
        Scalar::Int(low).check_fits(dtype).and(Scalar::Int(high - 1).check_fits(dtype))?;
        let state = generator.operands();
        let result = integers(
            shape.as_ref(),
            dtype,
            device,
            state.each_ref().map(AsOperand::operand),
            low as i64,
            (high - low) as i64,
        )?;
        generator.skip(result.numel());
        Ok(result)
    })
}

/// The integers below `n` in a random order, as `i64`.
#[doc(alias = "shuffle", alias = "permutation")]
pub fn randperm(n: usize, device: &Device, generator: &mut Generator) -> Result<Tensor> {
    named("randperm", || {
        ensure!(n <= i32::MAX as usize, Argument, "`n` is {n}, but at most {} can be ordered", i32::MAX);
        let mut moved = generator.clone();
        let order = randint(0, Scalar::Int(1 << 64), [n], DType::U64, device, &mut moved)?.argsort(0, false)?;
        *generator = moved;
        Ok(order)
    })
}

/// Says which rule a fault on the CPU has broken. A GPU reports its faults later.
fn explained(result: Result<Tensor>, rule: &str) -> Result<Tensor> {
    result.map_err(|error| match error.kind() {
        kind @ ErrorKind::Fault(Fault::InvalidValue) => crate::Error::new(kind, rule),
        _ => error,
    })
}

/// For each probability in a float tensor, 1 with that probability and else 0, in its dtype. One that is not from 0 to 1
/// makes the call an error, which a GPU reports at its next synchronisation.
pub fn bernoulli(p: &TensorBase<impl Data>, generator: &mut Generator) -> Result<Tensor> {
    named("bernoulli", || {
        let [key, stream, first] = generator.operands();
        let result = explained(coin_flips(p, key, stream, first), "each probability must be from 0 to 1")?;
        generator.position = generator.after(p.numel().div_ceil(BLOCK));
        Ok(result)
    })
}

/// The counters that a row of `len` weights takes.
fn counters(len: usize, samples: usize, replacement: bool) -> usize {
    if replacement { samples } else { len }
}

fn check_weights(weights: &TensorBase<impl Data>, samples: usize, replacement: bool) -> Result<usize> {
    let (shape, dtype, len) = (weights.shape(), weights.dtype(), weights.shape().last().copied().unwrap_or(0));
    ensure!(dtype.category() != Category::Complex, DType, "the weights are {dtype}, but must be real");
    ensure!(len > 0, Shape, "the weights have shape {shape:?}, but need a last dim with elements");
    ensure!(len <= i32::MAX as usize, Shape, "a row has {len} weights, but may have at most {}", i32::MAX);
    ensure!(
        replacement || samples <= len,
        Argument,
        "cannot draw {samples} samples from {len} weights without replacement"
    );
    Ok(len)
}

fn draw(weights: &TensorBase<impl Data>, samples: usize, replacement: bool, state: [Operand<'_>; 3]) -> Result<Tensor> {
    let (greatest, [key, stream, first]) = (weights.amax(keepdim(-1))?, state);
    let drawn = || {
        if !replacement {
            let (keys, indices) = race_keys(weights, &greatest, key, stream, first)?.topk(samples, -1, true)?;
            return race_winners(indices, keys);
        }
        let total = integer_weights(weights, &greatest, 1_i64 << 62)?.sum(keepdim(-1))?;
        let ends = integer_weights(weights, &greatest, total)?.cumsum(-1)?;
        let shape = [&weights.shape()[..weights.rank() - 1], &[samples]].concat();
        ends.searchsorted(integers(&shape, DType::I64, weights.device(), state, 0, ends.slice(-1, -1.., 1)?)?, true)
    };
    let enough = if replacement { "and not all 0" } else { "and at least `num_samples` of them not 0" };
    explained(drawn(), &format!("the weights of a row must be finite, not negative, {enough}"))
}

/// Draws `num_samples` indices from each row of `weights`, with probabilities in proportion to the weights. A row is the
/// last dimension, and the result is `i64`. Without `replacement`, no index is drawn twice.
///
/// A weight of 0 is never drawn. Weights that are negative or not finite, or too few that are not 0, make the call an
/// error, which a GPU reports at its next synchronisation.
#[doc(alias = "choice", alias = "categorical")]
pub fn multinomial(
    weights: &TensorBase<impl Data>,
    num_samples: usize,
    replacement: bool,
    generator: &mut Generator,
) -> Result<Tensor> {
    named("multinomial", || {
        let (len, state) = (check_weights(weights, num_samples, replacement)?, generator.operands());
        let result = draw(weights, num_samples, replacement, state.each_ref().map(AsOperand::operand))?;
        generator.skip(weights.numel() / len * counters(len, num_samples, replacement));
        Ok(result)
    })
}

/// [`multinomial`] with an integer seed for each row, so that a row's draw does not depend on its batch. A row gives
/// what it would alone with `Generator::new(seed)`. `seeds` has the shape of `weights` without its last dimension.
///
/// ```
/// # use polyop::prelude::*;
/// let weights = Tensor::from_vec(vec![1.0_f32, 2.0, 3.0, 9.0, 8.0, 7.0], [2, 3])?;
/// let batch = weights.multinomial_seeded(5, true, &Tensor::from_vec(vec![10, 20], [2])?)?;
/// let alone = weights.select(0, 1)?.multinomial(5, true, &mut Generator::new(20))?;
/// assert_eq!(batch.select(0, 1)?.to_vec::<i64>()?, alone.to_vec::<i64>()?);
/// # Ok::<(), polyop::Error>(())
/// ```
pub fn multinomial_seeded(
    weights: &TensorBase<impl Data>,
    num_samples: usize,
    replacement: bool,
    seeds: &TensorBase<impl Data>,
) -> Result<Tensor> {
    named("multinomial", || {
        let (len, own) = (check_weights(weights, num_samples, replacement)?, seeds.shape());
        let rows = &weights.shape()[..weights.rank() - 1];
        ensure!(own == rows, Shape, "`seeds` has shape {own:?}, but the rows of the weights need {rows:?}");
        ensure!(seeds.dtype().category() == Category::Int, DType, "`seeds` is {}, but must be integers", seeds.dtype());
        // An element's counter is its place in the batch, less that of its row's start.
        let (seeds, each) = (seeds.view().unsqueeze(-1)?, counters(len, num_samples, replacement));
        let mut first = Tensor::arange(0, seeds.numel(), 1, DType::I64, weights.device())?.reshape(seeds.shape())?;
        first.mul_((each as i64).wrapping_neg())?;
        draw(weights, num_samples, replacement, [seeds.operand(), 0.operand(), first.operand()])
    })
}

forwarded! {
    bernoulli(&self, generator: &mut Generator) -> Tensor;
    multinomial(&self, num_samples: usize, replacement: bool, generator: &mut Generator) -> Tensor;
    multinomial_seeded(&self, num_samples: usize, replacement: bool, seeds: &TensorBase<impl Data>) -> Tensor;
}

register_op!(
    "Integers that are uniform in `[low, high)`.",
    entry("randint", "; low=0, high, shape, dtype=i64, seed", &[], |call| {
        let device = call.device().clone();
        let [low, high, shape, dtype, seed] = call.arguments(["low", "high", "shape", "dtype", "seed"])?;
        let (low, high) = (low.map_or(Ok(0.into()), |low| low.scalar())?, required(high, "high")?.scalar()?);
        let dtype = dtype.map_or(Ok(DType::I64), |dtype| dtype.dtype())?;
        Ok(vec![randint(low, high, shape_of(shape)?, dtype, &device, &mut seeded(seed)?)?])
    })
    .dtypes(|dtype| dtype.category() == Category::Int)
);
register_op!(
    "The integers below `n` in a random order.",
    entry("randperm", "; n, seed", &[Claim::Sorts], |call| {
        let device = call.device().clone();
        let [n, seed] = call.arguments(["n", "seed"])?;
        Ok(vec![randperm(required(n, "n")?.int()?, &device, &mut seeded(seed)?)?])
    })
    .dtypes(|dtype| dtype == DType::I64)
);
register_op!(
    "1 with probability `p`, and else 0.",
    entry("bernoulli", "p; seed", &[], |call| {
        let [p, seed] = call.arguments(["p", "seed"])?;
        Ok(vec![required(p, "p")?.tensor()?.bernoulli(&mut seeded(seed)?)?])
    })
    .dtypes(|dtype| dtype.category() == Category::Float)
);
register_op!(
    "Draws indices from each row of weights. `seed` may be a tensor with a seed for each row.",
    entry(
        "multinomial",
        "weights; num_samples, replacement=false, seed",
        &[Claim::Sorts, Claim::Scans, Claim::Lookups],
        |call| {
            let [weights, samples, replacement, seed] =
                call.arguments(["weights", "num_samples", "replacement", "seed"])?;
            let (weights, samples) =
                (required(weights, "weights")?.tensor()?, required(samples, "num_samples")?.int()?);
            let replacement = replacement.map_or(Ok(false), |flag| flag.bool())?;
            Ok(vec![match seed {
                Some(seeds @ (Argument::Tensor(_) | Argument::Mut(_))) => {
                    weights.multinomial_seeded(samples, replacement, &seeds.tensor()?)?
                }
                seed => weights.multinomial(samples, replacement, &mut seeded(seed)?)?,
            }])
        }
    )
    .dtypes(|dtype| dtype.category() != Category::Complex)
);
