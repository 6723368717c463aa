//! Reads a Responses reply. Words come from the deltas, and tool calls from the finished items.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::formats::Stop;
use crate::provider::failure::Failure;
use crate::provider::wire::json::{Text, items_of, parse, string_of, text_of};
use crate::provider::wire::partial::PartialCall;
use crate::provider::wire::{PartialReply, Tokens};

/// Which fields there are, and of what type, depends on `kind`.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    delta: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

pub(super) fn read_event<'a>(data: &'a str, partial: &mut PartialReply<'_>) -> Result<Option<&'a str>, Failure> {
    // Gateways add the ending of Chat Completions.
    if data == "[DONE]" {
        return Ok(None);
    }
    let event: Event<'_> = serde_json::from_str(data)?;
    let kind = text_of(&event.kind);
    if kind == "error" || event.error.is_some() {
        return Err(Failure::in_stream(&serde_json::from_str(data)?));
    }
    match kind.trim_start_matches("response.") {
        "output_text.delta" | "refusal.delta" => {
            let words: Text<'_> = parse(event.delta)?;
            read_words(&words.0, partial);
            return Ok(words.in_event());
        }
        "reasoning_summary_text.delta" | "reasoning_text.delta" => partial.reason(&parse::<Text<'_>>(event.delta)?.0),
        "reasoning_summary_part.added" => partial.break_reasoning(),
        "output_item.added" if parse::<Value>(event.item)?["type"] == "message" => partial.break_speech(),
        "output_item.done" => add_item(parse(event.item)?, partial)?,
        status @ ("completed" | "incomplete" | "failed") => {
            let mut response: serde_json::Map<String, Value> = parse(event.response)?;
            // Azure gives the reason, such as a rate limit, in an event after this one.
            let lacks = |field| response.get(field).is_none_or(Value::is_null);
            if status == "failed" && lacks("error") && lacks("incomplete_details") {
                partial.has_failed = true;
                return Ok(None);
            }
            partial.closed = true;
            response.entry("status").or_insert(status.into());
            finish(&response.into(), partial)?;
        }
        _ => {}
    }
    Ok(None)
}

pub(super) fn read_words(words: &str, partial: &mut PartialReply<'_>) {
    partial.say(words);
    partial.part_streamed = true;
}

pub(super) fn read_whole(body: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    let body: Value = serde_json::from_str(body)?;
    if body["output"].is_array() { finish(&body, partial) } else { Err(Failure::Foreign) }
}

fn finish(response: &Value, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    if !response["error"].is_null() {
        return Err(Failure::in_stream(response));
    }
    let reason = match (string_of(&response["status"]), string_of(&response["incomplete_details"]["reason"])) {
        (_, reason) if Stop::is_cut(reason) => reason,
        ("completed" | "", _) => "completed",
        (reason, "") | (_, reason) => return Err(Failure::broke_off(reason)),
    };
    // Whatever the stream did not announce.
    let announced = partial.parts.clone();
    let is_new = |item: &&Value| !announced.iter().any(|seen| is_same_item(seen, item));
    for item in items_of(&response["output"]).iter().filter(is_new) {
        add_item(item.clone(), partial)?;
        partial.check_size()?;
    }
    let (usage, count) = (&response["usage"], |count: &Value| count.as_u64().unwrap_or(0));
    partial.tokens = usage["input_tokens"].as_u64().map(|input| Tokens {
        input,
        cache_read: count(&usage["input_tokens_details"]["cached_tokens"]),
        cache_write: count(&usage["input_tokens_details"]["cache_write_tokens"]),
        output: count(&usage["output_tokens"]),
        billed_dollars: None,
    });
    partial.stop_for(reason)
}

/// Some servers give an item a new `id` when they list it again at the end.
fn is_same_item(seen: &Value, listed: &Value) -> bool {
    seen["type"] == listed["type"] && seen["call_id"] == listed["call_id"]
}

fn add_item(item: Value, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    match string_of(&item["type"]) {
        "message" if std::mem::take(&mut partial.part_streamed) => {}
        "message" => {
            partial.break_speech();
            for part in items_of(&item["content"]) {
                partial.say(string_of(part.get("text").unwrap_or(&part["refusal"])));
            }
        }
        "reasoning" => {
            for part in items_of(&item["summary"]).iter().chain(items_of(&item["content"])) {
                if !partial.reasoning().contains(string_of(&part["text"]).trim()) {
                    partial.break_reasoning();
                    partial.reason(string_of(&part["text"]));
                }
            }
        }
        "function_call" => {
            let (id, name) = (string_of(&item["call_id"]).into(), string_of(&item["name"]).into());
            let mut call = PartialCall { id, name, ..PartialCall::default() };
            call.add_args(Some(&to_raw_value(&item["arguments"])?))?;
            partial.calls.push(call);
        }
        _ => return Ok(()),
    }
    partial.parts.push(item);
    Ok(())
}
