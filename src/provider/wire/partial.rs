//! A reply while it arrives, in the same form for every protocol.

use serde_json::Value;
use serde_json::value::RawValue;

use super::json::Text;
use crate::formats::Stop;
use crate::provider::failure::Failure;
use crate::provider::{Delta, Reply};
use crate::transcript::thinking::{self, Piece, Separator};
use crate::transcript::{Echo, Step, ToolCall};

const MAX_REPLY_BYTES: usize = 4 << 20;
/// Tool calls, or other parts, in one message.
const MAX_PARTS: usize = 1_000;

pub(in crate::provider) struct PartialReply<'a> {
    words: Words<'a>,
    separator: Separator,
    pub(super) calls: Vec<PartialCall>,
    /// The protocol's own parts of the message, from which its echo is made.
    pub(super) parts: Vec<Value>,
    /// The reasoning came as `reasoning_content`, whose senders want it back.
    pub(super) returns_reasoning: bool,
    /// The reasoning came as parts of the content, which Mistral wants back.
    pub(super) thinks_in_parts: bool,
    /// The words of the part under way came as deltas, so its finished form adds nothing.
    pub(super) part_streamed: bool,
    /// The server says that it is Ollama, whatever its address.
    pub is_from_ollama: bool,
    pub tokens: Option<Tokens>,
    /// Why the model stopped. A reply without it was cut.
    pub stop: Option<Stop>,
    /// The server has said that the reply failed, but not yet why.
    pub has_failed: bool,
    /// The stream's last event has come.
    pub closed: bool,
}

struct Words<'a> {
    text: String,
    reasoning: String,
    on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send),
}

#[derive(Default)]
pub(super) struct PartialCall {
    /// The stream's number for it.
    pub index: Option<u64>,
    pub id: String,
    pub name: String,
    pub args: String,
    /// The input that an Anthropic call started with, which stands unless another streams.
    pub first_args: String,
    /// Gemini's signature.
    pub extra: Value,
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

impl<'a> PartialReply<'a> {
    pub fn new(on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send)) -> Self {
        Self {
            words: Words { text: String::new(), reasoning: String::new(), on_delta },
            separator: Separator::default(),
            calls: Vec::new(),
            parts: Vec::new(),
            returns_reasoning: false,
            thinks_in_parts: false,
            part_streamed: false,
            is_from_ollama: false,
            tokens: None,
            stop: None,
            has_failed: false,
            closed: false,
        }
    }

    pub(super) fn say(&mut self, piece: &str) {
        self.separator.push(piece, &mut |piece| self.words.add(piece));
    }

    pub(super) fn reason(&mut self, piece: &str) {
        self.words.add(Piece::Reasoning(piece));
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

    /// Takes the provider's reason for stopping. A later "stop" does not undo an earlier cut.
    pub(super) fn stop_for(&mut self, reason: &str) -> Result<(), Failure> {
        if self.stop.is_some_and(|stop| stop != Stop::Done) {
            return Ok(());
        }
        match Stop::read(reason)? {
            Stop::MalformedCall if self.calls.is_empty() => {
                self.stop_at_malformed_call(&format!("the provider did not pass it on, and said only `{reason}`"));
            }
            stop => self.stop = Some(stop),
        }
        Ok(())
    }

    /// Ends the message with what the model wrote in place of a tool call.
    pub fn stop_at_malformed_call(&mut self, written: &str) {
        self.calls.push(PartialCall { args: written.into(), ..PartialCall::default() });
        self.stop = Some(Stop::MalformedCall);
    }

    /// A provider that ends a reply itself may send no counts. Like any failed attempt, that one then counts as free.
    pub fn counted_tokens(&self) -> Option<Tokens> {
        self.tokens.or(matches!(self.stop, Some(Stop::Refused | Stop::MalformedCall)).then(Tokens::default))
    }

    pub fn check_size(&self) -> Result<(), Failure> {
        let arguments: usize = self.calls.iter().map(|call| call.args.len()).sum();
        if self.words.text.len() + self.words.reasoning.len() + arguments > MAX_REPLY_BYTES {
            return Err(Failure::too_large(MAX_REPLY_BYTES));
        }
        if self.calls.len().max(self.parts.len()) > MAX_PARTS {
            return Err(Failure::Lasting(format!("sent more than {MAX_PARTS} tool calls or parts in one message")));
        }
        Ok(())
    }

    /// The reply, not yet priced or timed.
    pub fn finish(mut self, echo: Option<Echo>) -> Result<Reply, Failure> {
        let stop =
            self.stop.ok_or_else(|| if self.has_failed { Failure::broke_off("failed") } else { Failure::cut() })?;
        self.separator.finish(&mut |piece| self.words.add(piece));
        let Words { text, reasoning, .. } = self.words;
        let (text, reasoning) = thinking::separate_unopened(text, reasoning);
        let malformed = self.calls.pop_if(|_| stop == Stop::MalformedCall).map(PartialCall::finish_unread);
        let calls = self.calls.into_iter().map(PartialCall::finish).chain(malformed).collect();
        let step = Step { text, reasoning, calls, echo, ..Step::default() };
        Ok(Reply { step, cut: stop.ending() })
    }
}

impl Words<'_> {
    fn add(&mut self, piece: Piece<'_>) {
        match piece {
            Piece::Speech("") | Piece::Reasoning("") => {}
            Piece::Speech(words) => {
                self.text.push_str(words);
                (self.on_delta)(Delta::Text(words));
            }
            Piece::Reasoning(words) => {
                self.reasoning.push_str(words);
                (self.on_delta)(Delta::Reasoning(words));
            }
        }
    }
}

impl Tokens {
    /// The input that did not touch the cache.
    pub fn fresh_input(&self) -> u64 {
        self.input.saturating_sub(self.cache_read).saturating_sub(self.cache_write)
    }
}

impl PartialCall {
    /// Arguments come as pieces of JSON text or, from some servers, as the object itself.
    pub fn add_args(&mut self, args: Option<&RawValue>) -> Result<(), Failure> {
        match args.map_or("null", RawValue::get) {
            "null" => {}
            piece if piece.starts_with('"') => self.args.push_str(&serde_json::from_str::<Text<'_>>(piece)?.0),
            whole => self.args = whole.into(),
        }
        Ok(())
    }

    fn written(&self) -> &str {
        if self.args.is_empty() { &self.first_args } else { &self.args }
    }

    fn finish(self) -> ToolCall {
        let id = if self.id.is_empty() { format!("call_{:016x}", fastrand::u64(..)) } else { self.id.clone() };
        let args = Some(self.written()).filter(|args| *args != "null").unwrap_or_default();
        ToolCall::from_text(id, &self.name, args)
    }

    /// Keeps the arguments as the model wrote them, since the provider has refused them.
    fn finish_unread(self) -> ToolCall {
        let args = self.written().into();
        let ToolCall { id, name, .. } = self.finish();
        ToolCall { id, name, args, ..ToolCall::default() }
    }
}
