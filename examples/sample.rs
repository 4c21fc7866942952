//! Draws tokens from logits, as a language model's server does: several requests at once on their own threads,
//! each with a temperature and a generator of its own.
//!
//! A request's tokens depend on its seed alone, not on the device or on what else is running.
//!
//! ```text
//! cargo run --release --example sample -- --device cuda
//! ```

use clap::Parser;
use polyop::prelude::*;

/// A logit with Gumbel noise. The greatest of a row is a draw from `softmax(logits / temperature)`.
///
/// The temperature scales the noise and not the logit, so that 0 picks the greatest logit.
#[pointwise]
fn perturb<T: Float>(logit: T, uniform: T, temperature: T) -> T {
    logit - temperature * (-uniform.max(1e-30).log()).log()
}

/// What a client asks for.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// The seed of its generator.
    pub seed: u64,
    /// 0 always picks the likeliest token, and more flattens the distribution.
    pub temperature: f32,
}

/// A token for each row of `logits`, which may have any float dtype.
pub fn sample(logits: &Tensor, request: Request) -> polyop::Result<Vec<i64>> {
    let mut noise = ops::rand(logits.shape(), DType::F32, logits.device(), &mut Generator::new(request.seed))?;
    perturb_out(logits, Dest, request.temperature, &mut noise)?;
    noise.argmax(-1)?.to_vec()
}

/// Answers each request on a thread of its own. They share the logits and the device.
pub fn serve(logits: &Tensor, requests: &[Request]) -> polyop::Result<Vec<Vec<i64>>> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = requests.iter().map(|&request| scope.spawn(move || sample(logits, request))).collect();
        threads.into_iter().map(|thread| thread.join().expect("sampling does not panic")).collect()
    })
}

/// Samples tokens at several temperatures.
#[derive(Parser)]
struct Arguments {
    /// The seed of the first request
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// cpu, cuda or cuda:1 [default: the best one]
    #[arg(long)]
    device: Option<Device>,
}

fn main() -> polyop::Result<()> {
    const STEPS: usize = 10;
    const VOCABULARY: usize = 50_000;
    let Arguments { seed, device } = Arguments::parse();
    let device = device.unwrap_or_else(Device::best);
    polyop::warm_up(&device, &[DType::BF16], [STEPS, VOCABULARY], |logits| {
        sample(&logits, Request { seed, temperature: 1.0 })
    })?;

    // In place of a model: at each step, token `k` is drawn in proportion to `1 / (k + 1)^1.5`.
    let ranks = Tensor::arange(1, VOCABULARY as i64 + 1, 1, DType::F32, &device)?;
    let logits = ranks.log()?.mul(-1.5)?.expand([STEPS, VOCABULARY])?.cast(DType::BF16)?;

    let request = |(index, temperature)| Request { seed: seed.wrapping_add(index), temperature };
    let requests: Vec<_> = (0..).zip([0.0, 0.7, 1.0, 1.5]).map(request).collect();
    for (request, tokens) in requests.iter().zip(serve(&logits, &requests)?) {
        println!("{device}, seed {}, temperature {:.1}: {tokens:?}", request.seed, request.temperature);
    }
    Ok(())
}
