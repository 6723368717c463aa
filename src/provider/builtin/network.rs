//! The Llama architecture: its configuration and its forward pass. It holds weights and no conversation.
//!
//! SmolLM3 differs only in that some of its layers are not told the positions of the tokens.

use std::num::NonZero;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::quantized::QTensor;
use candle_core::{Device, Tensor};
use candle_nn::ops::rms_norm;
use candle_nn::rotary_emb::rope_thd;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::memory::{Layout, Sequence};
use super::weights::Weights;
use super::{Watcher, attention};

pub const EMBEDDINGS: &str = "model.embed_tokens.weight";
pub const OUTPUT: &str = "lm_head.weight";
const FINAL_NORM: &str = "model.norm.weight";
/// Bounds memory, and a longer prompt would take minutes to read.
const MAX_CONTEXT: usize = 8192;

/// The part of a model's `config.json` that matters here.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    model_type: String,
    pub vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    rope_theta: Option<f64>,
    /// Where newer files keep `rope_theta`.
    #[serde(default)]
    rope_parameters: Value,
    /// Despite its name, 1 for each layer that has rotary positions and 0 for each that has none.
    no_rope_layers: Option<Vec<u8>>,
    /// Stands in for that list: the last of every so many layers has none.
    no_rope_layer_interval: Option<NonZero<usize>>,
    tie_word_embeddings: Option<bool>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let parse = || {
            let json: Value = serde_json::from_slice(&std::fs::read(path)?)?;
            let plain = (json["model_type"] == "llama" || json["model_type"] == "smollm3")
                && json["use_sliding_window"] != true
                && json["hidden_act"].as_str().is_none_or(|activation| activation == "silu")
                && json["rope_scaling"].is_null()
                && json["rope_parameters"]["rope_type"].as_str().is_none_or(|kind| kind == "default")
                && json["attention_bias"] != true
                && json["mlp_bias"] != true;
            ensure!(
                plain,
                "only the Llama and SmolLM3 architectures run here, without biases, RoPE scaling or a sliding window; \
                 try ollama/"
            );
            let config: Self = serde_json::from_value(json)?;
            let heads = config.num_attention_heads;
            ensure!(heads > 0 && heads.is_multiple_of(config.layout().heads), "its numbers of heads do not fit");
            let listed = config.no_rope_layers.as_ref().map_or(config.num_hidden_layers, Vec::len);
            ensure!(listed >= config.num_hidden_layers, "its `no_rope_layers` leaves out some layers");
            Ok(config)
        };
        parse().with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn is_smollm3(&self) -> bool {
        self.model_type == "smollm3"
    }

    /// Whether the embeddings serve for the output too. Files leave this out where it is their architecture's default.
    fn is_tied(&self) -> bool {
        self.tie_word_embeddings.unwrap_or(self.is_smollm3())
    }

    fn has_positions(&self, layer: usize) -> bool {
        match &self.no_rope_layers {
            _ if !self.is_smollm3() => true,
            Some(layers) => layers[layer] != 0,
            None => !(layer + 1).is_multiple_of(self.no_rope_layer_interval.map_or(4, NonZero::get)),
        }
    }

    /// The most tokens that a prompt and its reply can have together.
    pub fn context(&self) -> usize {
        self.max_position_embeddings.min(MAX_CONTEXT)
    }

    pub fn layout(&self) -> Layout {
        Layout {
            layers: self.num_hidden_layers,
            heads: self.num_key_value_heads.unwrap_or(self.num_attention_heads),
            width: self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads),
        }
    }

    /// The name and shape of every tensor that the network needs.
    pub fn tensors(&self) -> Vec<(String, Vec<usize>)> {
        let (hidden, inner, layout) = (self.hidden_size, self.intermediate_size, self.layout());
        let (queries, keys) = (self.num_attention_heads * layout.width, layout.heads * layout.width);
        let mut tensors = vec![(EMBEDDINGS.into(), vec![self.vocab_size, hidden]), (FINAL_NORM.into(), vec![hidden])];
        if !self.is_tied() {
            tensors.push((OUTPUT.into(), vec![self.vocab_size, hidden]));
        }
        for layer in 0..layout.layers {
            let norms = LAYER_NORMS.into_iter().map(|part| (part, vec![hidden]));
            let shapes = [
                [queries, hidden],
                [keys, hidden],
                [keys, hidden],
                [hidden, queries],
                [inner, hidden],
                [inner, hidden],
                [hidden, inner],
            ];
            let matrices = LAYER_MATRICES.into_iter().zip(shapes.map(Vec::from));
            tensors.extend(norms.chain(matrices).map(|(part, shape)| (layer_tensor(layer, part), shape)));
        }
        tensors
    }
}

const LAYER_NORMS: [&str; 2] = ["input_layernorm", "post_attention_layernorm"];
const LAYER_MATRICES: [&str; 7] = [
    "self_attn.q_proj",
    "self_attn.k_proj",
    "self_attn.v_proj",
    "self_attn.o_proj",
    "mlp.gate_proj",
    "mlp.up_proj",
    "mlp.down_proj",
];

fn layer_tensor(layer: usize, part: &str) -> String {
    format!("model.layers.{layer}.{part}.weight")
}

pub struct Network {
    pub config: Config,
    embeddings: QTensor,
    layers: Vec<Layer>,
    final_norm: Tensor,
    /// `None` when the embeddings serve for the output too.
    output: Option<QTensor>,
}

struct Layer {
    attention_norm: Tensor,
    query: QTensor,
    key: QTensor,
    value: QTensor,
    merge: QTensor,
    feed_norm: Tensor,
    gate: QTensor,
    up: QTensor,
    down: QTensor,
}

impl Layer {
    fn load(weights: &Weights, index: usize) -> Result<Self> {
        let [attention_norm, feed_norm] = LAYER_NORMS.map(|part| weights.vector(&layer_tensor(index, part)));
        let [query, key, value, merge, gate, up, down] =
            LAYER_MATRICES.map(|part| weights.matrix(&layer_tensor(index, part)));
        Ok(Self {
            attention_norm: attention_norm?,
            query: query?,
            key: key?,
            value: value?,
            merge: merge?,
            feed_norm: feed_norm?,
            gate: gate?,
            up: up?,
            down: down?,
        })
    }
}

impl Network {
    pub fn load(config: Config, path: &Path, watcher: &Watcher<'_>) -> Result<Self> {
        let weights = Weights::open(path)?;
        let layers = (0..config.num_hidden_layers).into_par_iter().map(|index| {
            watcher.check()?;
            Layer::load(&weights, index)
        });
        let layers = layers.collect::<Result<_>>()?;
        let embeddings = weights.matrix(EMBEDDINGS)?;
        let output = (!config.is_tied()).then(|| weights.matrix(OUTPUT)).transpose()?;
        Ok(Self { config, embeddings, layers, final_norm: weights.vector(FINAL_NORM)?, output })
    }

    /// Appends `tokens` to `sequence` and returns the state after the last of them, for [`Self::logits`].
    /// `gone` is asked before each layer. After any error, `sequence` is as it was.
    pub fn read(&self, sequence: &mut Sequence, tokens: &[u32], gone: impl Fn() -> bool) -> Result<Tensor> {
        let (count, epsilon) = (tokens.len(), self.config.rms_norm_eps);
        let (cos, sin) = self.rotations(sequence.len(), count)?;
        let placed = |projection: Tensor, layer: usize| {
            let heads = projection.reshape((1, count, (), self.config.layout().width))?;
            let heads = if self.config.has_positions(layer) { rope_thd(&heads, &cos, &sin)? } else { heads };
            heads.flatten_all()?.to_vec1::<f32>()
        };
        let mut state = self.embeddings.embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        for (index, layer) in self.layers.iter().enumerate() {
            ensure!(!gone(), "cancelled");
            let input = rms_norm(&state, &layer.attention_norm, epsilon)?;
            let [queries, keys, values] = project(&input, [&layer.query, &layer.key, &layer.value])?;
            sequence.store(index, &placed(keys, index)?, &values.flatten_all()?.to_vec1()?);
            let attended = attention::attend(sequence, index, &placed(queries, index)?, count)?;
            state = (state + attended.apply_op1_no_bwd(&layer.merge)?)?;

            let input = rms_norm(&state, &layer.feed_norm, epsilon)?;
            let [gate, up] = project(&input, [&layer.gate, &layer.up])?;
            state = (state + (gate.silu()? * up)?.apply_op1_no_bwd(&layer.down)?)?;
        }
        sequence.commit(tokens);
        Ok(state.narrow(0, count - 1, 1)?)
    }

    /// A score for each token that could come next.
    pub fn logits(&self, state: &Tensor) -> Result<Vec<f32>> {
        let state = rms_norm(state, &self.final_norm, self.config.rms_norm_eps)?;
        Ok(state.apply_op1_no_bwd(self.output.as_ref().unwrap_or(&self.embeddings))?.flatten_all()?.to_vec1()?)
    }

    /// The cosines and sines that encode `count` positions from `start`.
    fn rotations(&self, start: usize, count: usize) -> Result<(Tensor, Tensor)> {
        let pairs = self.config.layout().width / 2;
        let base = self.config.rope_theta.or(self.config.rope_parameters["rope_theta"].as_f64()).unwrap_or(10_000.0);
        let angle = |position: usize, pair: usize| (position as f64 * base.powf(-(pair as f64) / pairs as f64)) as f32;
        let angles = (start..start + count).flat_map(|position| (0..pairs).map(move |pair| angle(position, pair)));
        let angles = Tensor::from_vec(angles.collect(), (count, pairs), &Device::Cpu)?;
        Ok((angles.cos()?, angles.sin()?))
    }
}

/// Multiplies one input by several matrices, in a single pass where candle has a kernel for that.
fn project<const N: usize>(input: &Tensor, matrices: [&QTensor; N]) -> Result<[Tensor; N]> {
    let products = match QTensor::gemv_fused_shared_lhs(&matrices, input)? {
        Some(products) => products,
        None => matrices.iter().map(|matrix| input.apply_op1_no_bwd(*matrix)).collect::<Result<_, _>>()?,
    };
    products.try_into().ok().context("a product is missing")
}
