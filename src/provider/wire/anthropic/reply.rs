//! Reads an Anthropic Messages reply.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::formats::Stop;
use crate::provider::failure::Failure;
use crate::provider::wire::PartialReply;
use crate::provider::wire::json::{Text, append, parse, raw_field, string_of, text_of};
use crate::provider::wire::partial::PartialCall;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    index: Option<u64>,
    delta: Option<Change<'a>>,
    #[serde(default)]
    message: Value,
    content_block: Option<&'a RawValue>,
    #[serde(default)]
    usage: Value,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Change<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    signature: Option<Text<'a>>,
    partial_json: Option<Text<'a>>,
    stop_reason: Option<Text<'a>>,
}

pub(super) fn read_event<'a>(data: &'a str, partial: &mut PartialReply<'_>) -> Result<Option<&'a str>, Failure> {
    // Gateways add the ending of Chat Completions.
    if data == "[DONE]" {
        return Ok(None);
    }
    let event: Event<'_> = serde_json::from_str(data)?;
    if let Some(error) = &event.error {
        return Err(Failure::in_stream(error));
    }
    match (text_of(&event.kind), &event.delta) {
        ("message_start", _) => read_usage(&event.message["usage"], partial),
        ("content_block_start", _) => start_block(event.index, event.content_block, partial)?,
        (
            "content_block_delta",
            Some(Change { text: Some(words), thinking: None, signature: None, partial_json: None, stop_reason: _ }),
        ) => {
            read_words(&words.0, partial);
            return Ok(words.in_event());
        }
        ("content_block_delta", Some(change)) => extend_block(event.index, change, partial),
        ("message_delta", change) => {
            read_usage(&event.usage, partial);
            if let Some(reason) = change.as_ref().and_then(|change| change.stop_reason.as_ref()) {
                stop(&reason.0, partial)?;
            }
        }
        ("message_stop", _) => partial.closed = true,
        _ => {}
    }
    Ok(None)
}

pub(super) fn read_words(words: &str, partial: &mut PartialReply<'_>) {
    extend_part("text", "text", words, partial);
    partial.say(words);
}

pub(super) fn read_whole(text: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    let body: Value = serde_json::from_str(text)?;
    if !body["content"].is_array() {
        return Err(Failure::Foreign);
    }
    for block in parse::<Vec<&RawValue>>(raw_field(text, "content"))? {
        start_block(None, Some(block), partial)?;
    }
    read_usage(&body["usage"], partial);
    stop(string_of(&body["stop_reason"]), partial)
}

fn start_block(index: Option<u64>, written: Option<&RawValue>, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    let block: Value = parse(written)?;
    match string_of(&block["type"]) {
        "text" => partial.say(string_of(&block["text"])),
        "thinking" => {
            partial.break_reasoning();
            partial.reason(string_of(&block["thinking"]));
        }
        "redacted_thinking" => {}
        "tool_use" => {
            let (id, name) = (string_of(&block["id"]).into(), string_of(&block["name"]).into());
            let mut call = PartialCall { index, id, name, ..PartialCall::default() };
            call.add_args(written.and_then(|block| raw_field(block.get(), "input")))?;
            call.first_args = std::mem::take(&mut call.args);
            partial.calls.push(call);
        }
        _ => return Ok(()),
    }
    partial.parts.push(block);
    Ok(())
}

fn extend_block(index: Option<u64>, change: &Change<'_>, partial: &mut PartialReply<'_>) {
    let pieces = [
        ("text", "text", &change.text),
        ("thinking", "thinking", &change.thinking),
        ("thinking", "signature", &change.signature),
    ];
    for (kind, field, piece) in pieces {
        if let Some(piece) = piece {
            extend_part(kind, field, &piece.0, partial);
        }
    }
    partial.reason(text_of(&change.thinking));
    partial.say(text_of(&change.text));
    if let Some(call) = partial.calls.iter_mut().rfind(|call| call.index == index) {
        call.args.push_str(text_of(&change.partial_json));
    }
}

fn extend_part(kind: &str, field: &str, piece: &str, partial: &mut PartialReply<'_>) {
    if let Some(block) = partial.parts.iter_mut().rfind(|block| block["type"] == kind) {
        append(block, field, piece);
    }
}

fn stop(reason: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    match reason {
        // Gateways that do not stream may leave it out.
        "" => partial.stop = Some(Stop::Done),
        "schema_enforcement_failed" if partial.calls.is_empty() => return Err(Failure::broke_off(reason)),
        "schema_enforcement_failed" => partial.stop = Some(Stop::MalformedCall),
        _ => partial.stop_for(reason)?,
    }
    Ok(())
}

/// Counts are cumulative, and an event may give only some of them.
fn read_usage(usage: &Value, partial: &mut PartialReply<'_>) {
    if !usage.is_object() {
        return;
    }
    let tokens = partial.tokens.get_or_insert_default();
    let count = |name: &str, so_far: u64| usage[name].as_u64().filter(|&count| count > 0).unwrap_or(so_far);
    let fresh = count("input_tokens", tokens.fresh_input());
    tokens.cache_read = count("cache_read_input_tokens", tokens.cache_read);
    tokens.cache_write = count("cache_creation_input_tokens", tokens.cache_write);
    tokens.output = count("output_tokens", tokens.output);
    tokens.input = fresh.saturating_add(tokens.cache_read).saturating_add(tokens.cache_write);
}
