//! Reads a Chat Completions reply.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::formats::Stop;
use crate::provider::failure::Failure;
use crate::provider::wire::json::{Text, append, items_of, string_of, text_of};
use crate::provider::wire::partial::PartialCall;
use crate::provider::wire::{PartialReply, Tokens};

/// One event of a stream, or a whole response.
#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Box<ChatUsage>>,
    x_groq: Option<Box<Groq>>,
    system_fingerprint: Option<Text<'a>>,
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Box<ChatUsage>>,
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Content<'a>>,
    message: Option<Content<'a>>,
    finish_reason: Option<Text<'a>>,
    /// The vendor's own reason, which OpenRouter reports as a mere `stop` or `error`.
    native_finish_reason: Option<Text<'a>>,
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Content<'a> {
    /// A string, or a list of parts.
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallPiece<'a>>>,
    function_call: Option<Box<Function<'a>>>,
}

#[derive(Default, Deserialize)]
struct CallPiece<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    id: Option<Text<'a>>,
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct ChatUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<CacheUsage>,
    prompt_cache_hit_tokens: Option<u64>,
    /// OpenRouter's bill, in dollars.
    #[serde(default)]
    cost: Value,
    /// The request ran on the user's own key, so its vendor sends a bill as well.
    #[serde(default)]
    is_byok: Value,
    #[serde(default)]
    cost_details: Value,
}

#[derive(Default, Deserialize)]
struct CacheUsage {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

pub(super) fn read_event<'a>(data: &'a str, partial: &mut PartialReply<'_>) -> Result<Option<&'a str>, Failure> {
    if data != "[DONE]" {
        let chunk: Chunk<'_> = serde_json::from_str(data)?;
        let words = chunk.only_words();
        return read_chunk(chunk, partial).map(|()| words);
    }
    partial.closed = true;
    // Some servers never give a reason, but a gateway may also end a broken stream tidily. Only the first reports usage.
    let is_whole = |call: &PartialCall| call.args.is_empty() || is_json(&call.args);
    if partial.stop.is_none() && partial.tokens.is_some() && !partial.is_blank() && partial.calls.iter().all(is_whole) {
        partial.stop = Some(Stop::Done);
    }
    Ok(None)
}

pub(super) fn read_words(words: &str, partial: &mut PartialReply<'_>) {
    partial.say(words);
}

pub(super) fn read_whole(body: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    let has_nothing =
        |choice: &Value| !choice["message"].is_object() && !Stop::is_cut(string_of(&choice["finish_reason"]));
    match &serde_json::from_str::<Value>(body)?["choices"] {
        Value::Null => Err(Failure::Foreign),
        choices if has_nothing(&choices[0]) => Err(Failure::Passing("sent a reply with no message".into())),
        _ => {
            partial.stop = Some(Stop::Done);
            read_chunk(serde_json::from_str(body)?, partial)
        }
    }
}

fn read_chunk(chunk: Chunk<'_>, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    partial.is_from_ollama |= text_of(&chunk.system_fingerprint) == "fp_ollama";
    let (groq_usage, groq_error) = chunk.x_groq.map_or((None, None), |groq| (groq.usage, groq.error));
    let mut choices = chunk.choices.unwrap_or_default();
    let native_reason = choices.first_mut().and_then(|choice| choice.native_finish_reason.take());
    let is_models_doing = |reason: &Text<'_>| matches!(Stop::read(&reason.0), Ok(Stop::Refused | Stop::MalformedCall));
    let native_reason = native_reason.filter(is_models_doing);
    let error = chunk.error.or(groq_error).or_else(|| choices.first_mut()?.error.take());
    if let Some(error) = error.filter(|_| native_reason.is_none()) {
        return Err(Failure::in_stream(&error));
    }
    if let Some(tokens) = chunk.usage.or(groq_usage).and_then(|usage| usage.tokens()) {
        partial.tokens = Some(tokens);
    }
    let Some(choice) = choices.first_mut() else { return Ok(()) };
    // A stream's last event may repeat the whole message.
    if let Some(content) = choice.delta.take().or_else(|| choice.message.take().filter(|_| partial.is_blank())) {
        read_content(content, partial)?;
    }
    match text_of(&native_reason.or(choice.finish_reason.take())) {
        // Some servers spell out the lack of a reason.
        "" | "null" => Ok(()),
        reason => partial.stop_for(reason),
    }
}

fn read_content(content: Content<'_>, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    match text_of(&content.reasoning_content) {
        "" => partial.reason(text_of(&content.reasoning)),
        piece => {
            partial.returns_reasoning = true;
            partial.reason(piece);
        }
    }
    match content.content.map(RawValue::get) {
        Some(parts) if parts.starts_with('[') => read_parts(&serde_json::from_str(parts)?, partial),
        Some(string) => partial.say(&serde_json::from_str::<Text<'_>>(string)?.0),
        None => {}
    }
    if let Some(refusal) = content.refusal {
        partial.say(&refusal.0);
    }
    for detail in content.reasoning_details.unwrap_or_default() {
        add_detail(&mut partial.parts, detail);
    }
    let legacy = content.function_call.map(|function| CallPiece { function: Some(*function), ..CallPiece::default() });
    for piece in content.tool_calls.or(legacy.map(|piece| vec![piece])).unwrap_or_default() {
        add_call_piece(&mut partial.calls, piece)?;
        partial.check_size()?;
    }
    Ok(())
}

fn read_parts(parts: &Value, partial: &mut PartialReply<'_>) {
    for part in items_of(parts) {
        partial.thinks_in_parts |= !part["thinking"].is_null();
        match &part["thinking"] {
            Value::Null => partial.say(string_of(&part["text"])),
            Value::String(thought) => partial.reason(thought),
            thoughts => items_of(thoughts).iter().for_each(|thought| partial.reason(string_of(&thought["text"]))),
        }
    }
}

/// OpenRouter streams a block of reasoning in pieces, and its signature holds only for the whole.
fn add_detail(details: &mut Vec<Value>, piece: Value) {
    let continues = |last: &&mut Value| {
        last["type"] == piece["type"] && last["index"] == piece["index"] && piece["type"] != "reasoning.encrypted"
    };
    match (details.last_mut().filter(|last| last.is_object()).filter(continues), &piece) {
        (Some(last), Value::Object(fields)) => {
            for (name, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
                match name.as_str() {
                    "text" | "summary" => append(last, name, string_of(value)),
                    _ => last[name] = value.clone(),
                }
            }
        }
        _ => details.push(piece),
    }
}

/// `index` alone does not tell calls apart: Ollama gives every call 0, and Gemini gives none.
fn add_call_piece(calls: &mut Vec<PartialCall>, piece: CallPiece<'_>) -> Result<(), Failure> {
    let function = piece.function.unwrap_or_default();
    let (id, name) = (text_of(&piece.id), text_of(&function.name));
    let same_id = |call: &PartialCall| id.is_empty() || call.id.is_empty() || call.id == id;
    // Some servers put a fresh id on every piece, so an id starts a call only together with a name.
    let continued = calls.iter().rposition(|call| call.index == piece.index && same_id(call)).or_else(|| {
        calls.iter().rposition(|call| name.is_empty() && (piece.index.is_none() || call.index == piece.index))
    });
    let starts_anew = |call: &PartialCall| {
        let brings_args = function.arguments.is_some_and(|args| args.get() != r#""""#);
        !name.is_empty() && (brings_args || name != call.name) && !call.name.is_empty() && is_json(&call.args)
    };
    let position = continued.filter(|&position| !starts_anew(&calls[position])).unwrap_or_else(|| {
        calls.push(PartialCall { index: piece.index, ..PartialCall::default() });
        calls.len() - 1
    });
    let call = &mut calls[position];
    if call.id.is_empty() {
        call.id = id.into();
    }
    if call.name != name {
        call.name.push_str(name);
    }
    if let Some(extra) = piece.extra_content {
        call.extra = extra;
    }
    call.add_args(function.arguments)
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

impl<'a> Chunk<'a> {
    /// The patterns name every field, so that a new one cannot be overlooked here.
    fn only_words(&self) -> Option<&'a str> {
        let Self { choices: Some(choices), usage: None, x_groq: None, error: None, system_fingerprint: _ } = self
        else {
            return None;
        };
        let [
            Choice { delta: Some(delta), message: None, finish_reason: None, native_finish_reason: None, error: None },
        ] = choices.as_slice()
        else {
            return None;
        };
        let Content {
            content,
            refusal: None,
            reasoning: None,
            reasoning_content: None,
            reasoning_details,
            tool_calls: None,
            function_call: None,
        } = delta
        else {
            return None;
        };
        let words = (*content)?.get().strip_prefix('"')?.strip_suffix('"');
        words.filter(|_| reasoning_details.as_ref().is_none_or(Vec::is_empty))
    }
}

impl ChatUsage {
    fn tokens(self) -> Option<Tokens> {
        let input = self.prompt_tokens?;
        let cache = self.prompt_tokens_details.unwrap_or_default();
        // Gemini counts reasoning in the total only.
        let beyond_input = self.total_tokens.unwrap_or(0).saturating_sub(input);
        let upstream = self.cost_details["upstream_inference_cost"].as_f64().filter(|_| self.is_byok == true);
        let billed = self.cost.as_f64().unwrap_or(0.0) + upstream.unwrap_or(0.0);
        Some(Tokens {
            input,
            cache_read: cache.cached_tokens.max(self.prompt_cache_hit_tokens).unwrap_or(0),
            cache_write: cache.cache_write_tokens.unwrap_or(0),
            output: self.completion_tokens.unwrap_or(0).max(beyond_input),
            billed_dollars: (billed > 0.0).then_some(billed),
        })
    }
}
