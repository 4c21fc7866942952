//! The network. Everything here runs on the model's device, and nothing waits for it.

use std::path::Path;

use polyop::Result;
use polyop::files::TensorFile;
use polyop::prelude::*;

/// What `config.json` says.
#[derive(Clone, Copy, serde::Deserialize)]
pub struct Config {
    pub n_layer: usize,
    pub n_head: usize,
    pub n_positions: usize,
    pub layer_norm_epsilon: f64,
    pub eos_token_id: Option<u32>,
}

/// The weight and the bias of a linear layer or of a normalization.
struct Affine {
    weight: Tensor,
    bias: Tensor,
}

impl Affine {
    /// GPT-2 stores a weight as `[in, out]`. Its transpose is only a view.
    fn linear(&self, x: &Tensor) -> Result<Tensor> {
        x.linear(&self.weight.t()?, &self.bias)
    }

    fn normalize(&self, x: &Tensor, config: Config) -> Result<Tensor> {
        x.layer_norm(&self.weight, &self.bias, self.weight.shape(), config.layer_norm_epsilon)
    }
}

/// An op of our own: a scaled score, unless the key comes after the query.
#[pointwise]
fn causal<T: Float>(score: T, scale: T, query: T, key: T) -> T {
    key.gt(query).select(f64::NEG_INFINITY, score * scale)
}

struct Block {
    norms: [Affine; 2],
    attention: [Affine; 2],
    perceptron: [Affine; 2],
    /// The keys and the values of the tokens so far, as `[2, heads, positions, size]`.
    cache: Tensor,
}

impl Block {
    /// `x` has a row for each of the last of `positions`.
    fn attend(&mut self, x: &Tensor, positions: &TensorView<'_>, config: Config) -> Result<Tensor> {
        let (new, all, size) = (x.shape()[0], positions.numel(), self.cache.shape()[3]);
        let projected =
            self.attention[0].linear(x)?.reshape([new, 3, config.n_head, size])?.into_permute([1, 2, 0, 3])?;
        self.cache.view_mut()?.narrow(2, all - new, new)?.copy_(&projected.narrow(0, 1, 2)?)?;

        let known = self.cache.narrow(2, 0, all)?;
        let (queries, keys, values) = (projected.select(0, 0)?, known.select(0, 0)?, known.select(0, 1)?);
        let mut scores = queries.matmul(&keys.transpose(1, 2)?)?;
        causal_(
            &mut scores,
            1.0 / (size as f64).sqrt(),
            positions.narrow(0, all - new, new)?.unsqueeze(1)?,
            positions,
        )?;
        let mixed = scores.softmax(-1)?.matmul(&values)?;
        self.attention[1].linear(&mixed.transpose(0, 1)?.flatten(1..)?)
    }

    fn apply(&mut self, x: &mut Tensor, positions: &TensorView<'_>, config: Config) -> Result<()> {
        let normal = self.norms[0].normalize(x, config)?;
        x.add_(self.attend(&normal, positions, config)?)?;
        let hidden = self.perceptron[0].linear(&self.norms[1].normalize(x, config)?)?.gelu_tanh()?;
        x.add_(self.perceptron[1].linear(&hidden)?)
    }
}

pub struct Model {
    config: Config,
    token_embedding: Tensor,
    position_embedding: Tensor,
    blocks: Vec<Block>,
    norm: Affine,
    positions: Tensor,
    /// The number of tokens that it has read.
    seen: usize,
}

impl Model {
    pub fn load(weights: &Path, config: Config, device: &Device) -> Result<Self> {
        let mut file = TensorFile::open(weights)?;
        let prefix = if file.names().iter().any(|name| name.starts_with("transformer.")) { "transformer." } else { "" };
        let mut tensor = |name: &str| file.load(&format!("{prefix}{name}"), device);
        let (token_embedding, position_embedding) = (tensor("wte.weight")?, tensor("wpe.weight")?);
        let mut affine = |name: &str| -> Result<_> {
            Ok(Affine { weight: tensor(&format!("{name}.weight"))?, bias: tensor(&format!("{name}.bias"))? })
        };
        let norm = affine("ln_f")?;
        let size = norm.weight.reshape([config.n_head, INFER])?.shape()[1];
        let block = |number: usize| {
            let mut layer = |name: &str| affine(&format!("h.{number}.{name}"));
            Ok(Block {
                norms: [layer("ln_1")?, layer("ln_2")?],
                attention: [layer("attn.c_attn")?, layer("attn.c_proj")?],
                perceptron: [layer("mlp.c_fc")?, layer("mlp.c_proj")?],
                cache: Tensor::zeros([2, config.n_head, config.n_positions, size], token_embedding.dtype(), device)?,
            })
        };
        let blocks = (0..config.n_layer).map(block).collect::<Result<_>>()?;
        let positions = Tensor::arange(0, config.n_positions, 1, DType::I32, device)?;
        Ok(Self { config, token_embedding, position_embedding, blocks, norm, positions, seen: 0 })
    }

    /// Reads the next tokens, and gives for each the logits of the one that follows it.
    pub fn read(&mut self, tokens: &Tensor) -> Result<Tensor> {
        let mut x = self.token_embedding.index_select(0, tokens)?;
        x.add_(self.position_embedding.narrow(0, self.seen, tokens.numel())?)?;
        self.seen += tokens.numel();
        let positions = self.positions.narrow(0, 0, self.seen)?;
        self.blocks.iter_mut().try_for_each(|block| block.apply(&mut x, &positions, self.config))?;
        self.norm.normalize(&x, self.config)?.linear(&self.token_embedding, None)
    }
}
