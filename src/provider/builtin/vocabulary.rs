//! Text to tokens and back. No text, whatever it spells, ever becomes a control token.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use tokenizers::Tokenizer;

use super::network::Config;
use super::template::{MESSAGE_END, MESSAGE_START, Piece, Prompt};

pub struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    message_start: u32,
    /// SmolLM3 can hardly tell its own tokens for `<tool_call>` and `<tool_response>` apart, and then often writes
    /// another tag or only promises the call. It copies the tags well when they are spelt out in ordinary tokens.
    spells_tags: bool,
}

impl Vocabulary {
    pub fn load(path: &Path, config: &Config) -> Result<Self> {
        // The network may have spare rows.
        let size = config.vocab_size;
        let json = std::fs::read(path)?;
        let mut tokenizer = Tokenizer::from_bytes(&json).map_err(|error| anyhow!(error))?;
        tokenizer.set_encode_special_tokens(true);
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| anyhow!(error))?;
        let marker = |name| {
            let id = tokenizer.token_to_id(name);
            id.with_context(|| format!("it has no {name}: only chat models that use ChatML run here; try ollama/"))
        };
        let (message_start, message_end) = (marker(MESSAGE_START)?, marker(MESSAGE_END)?);

        let mut spellings = llguidance::token_bytes_from_tokenizer_json(&serde_json::from_slice(&json)?)?;
        ensure!(spellings.len() <= size, "it has more tokens than `vocab_size` in config.json");
        spellings.resize(size, Vec::new());
        let trie = TokTrie::from(&TokRxInfo::new(size as u32, message_end), &spellings);
        Ok(Self { tokenizer, trie, message_start, spells_tags: config.is_smollm3() })
    }

    /// `None` if the prompt has more than `limit` tokens. One that is far too long is not even read.
    pub fn encode(&self, prompt: &Prompt, limit: usize) -> Result<Option<Vec<u32>>> {
        let mut tokens = Vec::new();
        for piece in &prompt.pieces {
            match piece {
                Piece::Start => tokens.push(self.message_start),
                Piece::Text(text) if tokens.len() + text.len() / self.trie.max_token_len() > limit => return Ok(None),
                Piece::Text(text) => tokens.extend(self.encode_text(text)?),
                Piece::End => tokens.push(self.trie.eos_token()),
            }
        }
        Ok((tokens.len() <= limit).then_some(tokens))
    }

    /// A token's bytes, which may be part of a character. `None` for a control token, which ends a message.
    pub fn spelling(&self, token: u32) -> Option<&[u8]> {
        (!self.trie.is_special_token(token) && token != self.trie.eos_token()).then(|| self.trie.token(token))
    }

    fn encode_text(&self, text: &str) -> Result<Vec<u32>> {
        // An underscore after a letter starts a token anyway, so these cuts change nothing but the tags.
        let cuts = text.match_indices("tool_").map(|(at, _)| at + "tool".len()).filter(|_| self.spells_tags);
        let (mut tokens, mut start) = (Vec::new(), 0);
        for end in cuts.chain([text.len()]) {
            let part = self.tokenizer.encode_fast(&text[start..end], false).map_err(|error| anyhow!(error))?;
            tokens.extend(part.get_ids());
            start = end;
        }
        Ok(tokens)
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| self.encode_text(text).unwrap_or_default())
    }
}
