//! A reply while it arrives, in the same form for every protocol.

use serde_json::Value;

use super::think::{CLOSE, ThinkFilter};
use crate::provider::failure::Failure;
use crate::provider::response::too_large;
use crate::provider::secret::Key;
use crate::provider::{Delta, Reply};
use crate::transcript::{Echo, Ending, Step, ToolCall};

const MAX_REPLY_BYTES: usize = 4 << 20;
/// Tool calls, or other parts, in one message.
const MAX_PARTS: usize = 1_000;

pub(in crate::provider) struct Draft<'a> {
    words: Words<'a>,
    think: ThinkFilter,
    pub(super) calls: Vec<DraftCall>,
    /// The protocol's own parts of the message, from which its echo is made.
    pub(super) parts: Vec<Value>,
    /// The reasoning came as `reasoning_content`, whose senders want it back.
    pub(super) returns_reasoning: bool,
    /// The words of the part under way came as deltas, so its finished form adds nothing.
    pub(super) part_streamed: bool,
    /// The server says that it is Ollama, whatever its address.
    pub is_from_ollama: bool,
    pub tokens: Option<Tokens>,
    /// Why the model stopped. A reply without it was cut.
    pub stop: Option<Stop>,
    /// The stream's last event has come.
    pub closed: bool,
}

struct Words<'a> {
    text: String,
    reasoning: String,
    /// In bytes, as is `reasoning_shown`.
    text_shown: usize,
    reasoning_shown: usize,
    on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send),
    key: Option<&'a Key>,
}

#[derive(Default)]
pub(super) struct DraftCall {
    /// The stream's number for it.
    pub index: Option<u64>,
    pub id: String,
    pub name: String,
    pub args: String,
    /// Gemini's signature, or the input that an Anthropic call started with.
    pub extra: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::provider) enum Stop {
    Done,
    Length,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::provider) struct Tokens {
    /// With those read from and written to the cache.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    pub billed_dollars: Option<f64>,
}

impl<'a> Draft<'a> {
    pub fn new(on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send), key: Option<&'a Key>) -> Self {
        Self {
            words: Words {
                text: String::new(),
                reasoning: String::new(),
                text_shown: 0,
                reasoning_shown: 0,
                on_delta,
                key,
            },
            think: ThinkFilter::default(),
            calls: Vec::new(),
            parts: Vec::new(),
            returns_reasoning: false,
            part_streamed: false,
            is_from_ollama: false,
            tokens: None,
            stop: None,
            closed: false,
        }
    }

    pub(super) fn say(&mut self, piece: &str) {
        self.think.push(piece, &mut |delta| self.words.add(delta));
    }

    pub(super) fn reason(&mut self, piece: &str) {
        self.words.add(Delta::Reasoning(piece));
    }

    /// Starts a new paragraph, unless nothing has been said.
    pub(super) fn break_speech(&mut self) {
        if self.has_spoken() && !self.words.text.ends_with('\n') {
            self.say("\n\n");
        }
    }

    pub(super) fn break_reasoning(&mut self) {
        if !self.words.reasoning.is_empty() && !self.words.reasoning.ends_with('\n') {
            self.reason("\n\n");
        }
    }

    pub(super) fn has_spoken(&self) -> bool {
        !self.words.text.is_empty()
    }

    pub(super) fn reasoning(&self) -> &str {
        &self.words.reasoning
    }

    pub(super) fn is_blank(&self) -> bool {
        !self.has_spoken() && self.calls.is_empty()
    }

    pub fn check_size(&self) -> Result<(), Failure> {
        let arguments: usize = self.calls.iter().map(|call| call.args.len()).sum();
        if self.words.text.len() + self.words.reasoning.len() + arguments > MAX_REPLY_BYTES {
            return Err(too_large(MAX_REPLY_BYTES));
        }
        if self.calls.len().max(self.parts.len()) > MAX_PARTS {
            return Err(Failure::Lasting(format!("sent more than {MAX_PARTS} tool calls or parts in one message")));
        }
        Ok(())
    }

    /// The reply, not yet priced or timed.
    pub fn finish(mut self, echo: Option<Echo>) -> Result<Reply, Failure> {
        let stop = self.stop.ok_or_else(Failure::cut)?;
        self.think.flush(&mut |delta| self.words.add(delta));
        self.words.show(true);
        let Words { mut text, mut reasoning, key, .. } = self.words;
        // When the chat template opens the block, only its end is in the reply. A mere mention does not end a line.
        if reasoning.is_empty()
            && let Some((thought, speech)) = text.split_once(CLOSE)
            && (speech.starts_with('\n') || thought.ends_with('\n'))
            && !thought.contains("<think>")
        {
            (reasoning, text) = (thought.into(), speech.trim_start().into());
        }
        let calls = self.calls.into_iter().map(DraftCall::finish).collect();
        let mut step = Step { text, reasoning: reasoning.trim().into(), calls, echo, ..Step::default() };
        if let Some(key) = key {
            key.mask_step(&mut step);
        }
        Ok(Reply { step, cut: (stop == Stop::Length).then_some(Ending::LengthCut) })
    }
}

impl Words<'_> {
    fn add(&mut self, delta: Delta<'_>) {
        match delta {
            Delta::Text(piece) => self.text.push_str(piece),
            Delta::Reasoning(piece) => self.reasoning.push_str(piece),
            Delta::Retrying { .. } => {}
        }
        self.show(false);
    }

    /// Passes on what is new. A key may come in pieces, so until the end its possible start is held back.
    fn show(&mut self, at_end: bool) {
        let key = self.key;
        let mut show = |all: &str, shown: &mut usize, as_delta: fn(&str) -> Delta<'_>| {
            if *shown == all.len() {
                return;
            }
            let new = &all[*shown..];
            let new = &new[..new.len() - key.filter(|_| !at_end).map_or(0, |key| key.started_in(new))];
            *shown += new.len();
            if !new.is_empty() {
                (self.on_delta)(as_delta(&key.map_or(new.into(), |key| key.mask(new))));
            }
        };
        show(&self.reasoning, &mut self.reasoning_shown, |piece| Delta::Reasoning(piece));
        show(&self.text, &mut self.text_shown, |piece| Delta::Text(piece));
    }
}

impl Tokens {
    /// The input that did not touch the cache.
    pub fn fresh_input(&self) -> u64 {
        self.input.saturating_sub(self.cache_read).saturating_sub(self.cache_write)
    }
}

impl DraftCall {
    /// Arguments come as pieces of JSON text or, from some servers, as the object itself.
    pub fn add_args(&mut self, args: &Value) {
        match args {
            Value::Null => {}
            Value::String(piece) => self.args.push_str(piece),
            whole => self.args = whole.to_string(),
        }
    }

    fn finish(self) -> ToolCall {
        let id = if self.id.is_empty() { format!("call_{:016x}", fastrand::u64(..)) } else { self.id };
        let args = ToolCall::parse_args(if self.args == "null" { "" } else { &self.args });
        ToolCall { id, name: self.name, args, answer: None }
    }
}
