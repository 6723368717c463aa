//! A model folder small enough to make in a test: one token for each byte, and random weights.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Once};

use candle_core::{Device, Tensor};
use etude::provider::Model;
use etude::provider::builtin::{self, Source};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

pub const CONTEXT: usize = 4096;
const WIDTH: usize = 64;
const START: usize = 256;
const END: usize = 257;
/// One token in a toy model, as it is in some real ones.
const CALL: usize = 258;
const TOKENS: usize = 259;

#[derive(Clone, Copy, PartialEq)]
pub enum Habit {
    /// Writes noise, and never ends a message of its own accord.
    Babbles,
    /// Opens a tool call at once, and goes on with noise.
    Calls,
}

pub struct Toy {
    pub folder: TempDir,
    pub cache: TempDir,
}

impl Toy {
    pub fn new(habit: Habit) -> Self {
        // With so little to multiply, candle's threads would only spin waiting for each other on a busy machine.
        static ONE_THREAD: Once = Once::new();
        // SAFETY: these tests read the environment only through `std::env`, which takes the same lock.
        ONE_THREAD.call_once(|| unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") });
        let toy = Self { folder: TempDir::new().unwrap(), cache: TempDir::new().unwrap() };
        write_model(toy.folder.path(), habit, 1);
        toy
    }

    /// Makes it a SmolLM3, with further settings for its `config.json`.
    pub fn smollm3(self, settings: Value) -> Self {
        let path = self.folder.path().join("config.json");
        let mut config: Map<String, Value> = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        config.extend([("model_type".into(), json!("smollm3")), ("tie_word_embeddings".into(), json!(false))]);
        config.extend(settings.as_object().unwrap().clone());
        fs::write(path, json!(config).to_string()).unwrap();
        self
    }

    /// Splits its weights over two files.
    pub fn shard(&self) {
        let whole = self.folder.path().join("model.safetensors");
        let tensors = candle_core::safetensors::load(&whole, &Device::Cpu).unwrap();
        let (first, second): (HashMap<_, _>, _) = tensors.into_iter().partition(|(name, _)| name.contains("attn"));
        for (number, shard) in [(1, first), (2, second)] {
            let path = self.folder.path().join(format!("model-0000{number}-of-00002.safetensors"));
            candle_core::safetensors::save(&shard, path).unwrap();
        }
        fs::remove_file(whole).unwrap();
    }

    /// As a new process would find it.
    pub fn open(&self) -> Arc<dyn Model> {
        let source = Source::named(self.folder.path().to_str().unwrap()).unwrap();
        builtin::open("builtin/toy".parse().unwrap(), source, self.cache.path())
    }
}

pub fn write_model(folder: &Path, habit: Habit, seed: u64) {
    let config = json!({
        "model_type": "llama", "vocab_size": TOKENS, "hidden_size": WIDTH, "intermediate_size": WIDTH,
        "num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2,
        "max_position_embeddings": CONTEXT, "rms_norm_eps": 1e-5,
    });
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
    fs::write(folder.join("tokenizer.json"), tokenizer()).unwrap();

    let mut rng = fastrand::Rng::with_seed(seed);
    let mut noise = |rows: usize, scale: f32| (0..rows * WIDTH).map(|_| (rng.f32() - 0.5) * scale).collect::<Vec<_>>();
    // The first number of every state is large, so the output's first column works as a bias.
    let (mut embeddings, mut output) = (noise(TOKENS, 2.0), noise(TOKENS, 1.0));
    embeddings.iter_mut().step_by(WIDTH).for_each(|first| *first = 5.0);
    output.iter_mut().step_by(WIDTH).for_each(|bias| *bias = 0.0);
    // No UTF-8 text holds the byte 0xff, so it too ends a message.
    [0xff, START, END].into_iter().for_each(|ending| output[ending * WIDTH] = -20.0);
    output[CALL * WIDTH] = if habit == Habit::Calls { 20.0 } else { -20.0 };

    let matrix = |numbers: Vec<f32>| Tensor::from_vec(numbers, ((), WIDTH), &Device::Cpu).unwrap();
    let mut tensors = HashMap::from([
        ("model.embed_tokens.weight".to_owned(), matrix(embeddings)),
        ("lm_head.weight".to_owned(), matrix(output)),
    ]);
    for norm in ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"] {
        tensors.insert(format!("model.{norm}.weight"), Tensor::new(&[1f32; WIDTH], &Device::Cpu).unwrap());
    }
    for part in ["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"] {
        let rows = if part.ends_with(['k', 'v']) { WIDTH / 2 } else { WIDTH };
        let mut numbers = noise(rows, if part.ends_with(['q', 'k']) { 1.0 } else { 0.4 });
        numbers[..WIDTH].fill(0.0);
        tensors.insert(format!("model.layers.0.{part}_proj.weight"), matrix(numbers));
    }
    candle_core::safetensors::save(&tensors, folder.join("model.safetensors")).unwrap();
}

fn tokenizer() -> String {
    // Byte-level tokenizers write each unprintable byte as a letter from U+0100 on.
    let mut stand_ins = '\u{100}'..;
    let mut letter = |byte: u8| match byte {
        b'!'..=b'~' | 0xa1..=0xac | 0xae.. => char::from(byte),
        _ => stand_ins.next().unwrap(),
    };
    let vocab: Map<_, _> = (0..=255).map(|byte| (letter(byte).to_string(), json!(byte))).collect();
    let added = [(START, "<|im_start|>"), (END, "<|im_end|>"), (CALL, "<tool_call>")].map(|(id, content)| {
        json!({
            "id": id, "content": content, "special": id != CALL,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    });
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false});
    let model = json!({"type": "BPE", "vocab": vocab, "merges": []});
    json!({"added_tokens": added, "pre_tokenizer": bytes, "decoder": bytes, "model": model}).to_string()
}
