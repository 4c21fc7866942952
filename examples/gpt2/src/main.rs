//! Continues a text with GPT-2. A prompt and a seed give the same text and the same digest on every device.

mod model;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use model::{Config, Model};
use polyop::prelude::*;
use sha2::{Digest, Sha256};
use tokenizers::{DecodeOptions, EncodeOptions};

/// Continues a text with GPT-2, and prints a digest of the logits.
#[derive(Parser)]
struct Options {
    /// A model's name on the Hugging Face hub, or a folder with config.json, tokenizer.json and model.safetensors
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: String,
    /// The text to continue
    #[arg(long, default_value = "The meaning of life is", allow_hyphen_values = true)]
    prompt: String,
    /// The most tokens to add
    #[arg(long, default_value_t = 40)]
    tokens: usize,
    /// Picks the random choices
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Choose among this many of the likeliest tokens
    #[arg(long, default_value_t = 50)]
    top_k: usize,
    /// Of those, keep the likeliest that together have this probability
    #[arg(long, default_value_t = 0.95)]
    top_p: f64,
    /// cpu, cuda or vulkan [default: the best one]
    #[arg(long)]
    device: Option<Device>,
    /// Save the prompt's logits, as [tokens, vocabulary]
    #[arg(long, value_name = "FILE.npy")]
    logits: Option<PathBuf>,
}

/// The path of one of a model's files. Those of the hub are downloaded once.
fn find(model: &str, file: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(file));
    }
    let (owner, name) = hf_hub::split_id(model);
    let fetched = hf_hub::HFClientSync::new()?.model(owner, name).download_file().filename(file).send();
    fetched.with_context(|| format!("{model} is no folder, and the hub did not give its {file}"))
}

/// Draws a token by the logits of one position.
fn sample(logits: &TensorView<'_>, options: &Options, generator: &mut Generator) -> polyop::Result<Tensor> {
    let (best, tokens) = logits.topk(options.top_k.min(logits.numel()), 0, true)?;
    let chances = best.softmax(0)?;
    let likelier = ops::cumsum::with().exclusive(true).call(&chances, 0)?;
    let choice = chances.masked_fill(likelier.ge(options.top_p)?, 0)?.multinomial(1, true, generator)?;
    tokens.gather(0, &choice)
}

fn main() -> Result<()> {
    let options = Options::parse();
    ensure!(options.top_k > 0 && options.top_p > 0.0, "--top-k and --top-p must be above 0");
    let (device, start) = (options.device.clone().unwrap_or_else(Device::best), Instant::now());
    eprintln!("loading {} on {device}", options.model);
    let text_of = |file| {
        let path = find(&options.model, file)?;
        std::fs::read_to_string(&path).with_context(|| path.display().to_string())
    };
    let config: Config =
        serde_json::from_str(&text_of("config.json")?).context("config.json is not that of a GPT-2")?;
    let tokenizer = tokenizers::from_str(&text_of("tokenizer.json")?)
        .map_err(anyhow::Error::from_boxed)
        .context("tokenizer.json")?;
    let encoded = tokenizer.encode(options.prompt.as_str(), &EncodeOptions::default()).wait();
    let prompt = encoded.map_err(anyhow::Error::from_boxed)?[0].ids().to_vec();
    let (len, most) = (prompt.len(), config.n_positions);
    ensure!(len > 0, "the prompt is empty");
    ensure!(
        len.saturating_add(options.tokens) <= most,
        "the prompt's {len} tokens and {} more exceed the model's {most}",
        options.tokens
    );
    let mut model = Model::load(&find(&options.model, "model.safetensors")?, config, &device)?;
    eprintln!("loaded in {:.2?}", start.elapsed());

    let (start, mut digest) = (Instant::now(), Sha256::new());
    let mut logits = model.read(&Tensor::from_vec(prompt.clone(), [len])?.to(&device)?)?;
    digest.update(logits.to_bytes()?);
    eprintln!("read {len} tokens in {:.2?}", start.elapsed());
    if let Some(path) = &options.logits {
        polyop::files::save_one(path, &logits)?;
    }

    let (mut out, generator) = (std::io::stdout(), &mut Generator::new(options.seed));
    let (mut decoder, mut times) = (tokenizer.decode_stream(prompt, DecodeOptions::default()), Vec::new());
    write!(out, "{}", options.prompt)?;
    for _ in 0..options.tokens {
        let start = Instant::now();
        let token = sample(&logits.select(0, -1)?, &options, generator)?;
        logits = model.read(&token)?;
        // Only this number leaves the device.
        let token = token.item::<i64>()? as u32;
        times.push(start.elapsed());
        if Some(token) == config.eos_token_id {
            break;
        }
        write!(out, "{}", decoder.step(&[token]).map_err(anyhow::Error::from_boxed)?.unwrap_or_default())?;
        out.flush()?;
    }
    // The last logits depend on every step before them.
    digest.update(logits.to_bytes()?);
    let digest: String = digest.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    writeln!(out, "\ndigest {digest}")?;
    times.sort();
    if let Some(median) = times.get(times.len() / 2) {
        eprintln!("wrote {} tokens, at a median of {:.1} a second", times.len(), 1.0 / median.as_secs_f64());
    }
    Ok(())
}
