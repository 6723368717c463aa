//! The wire protocols. Each turns a prompt into a request body, and a response into a partial reply.

mod anthropic;
mod chat;
mod names;
mod ollama;
mod params;
mod partial;
mod prompt;
mod quirks;
mod responses;
mod stop;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) use ollama::ollama_probe;
pub(super) use params::refused_param;
pub(super) use partial::{PartialReply, Tokens};
pub(super) use prompt::Prompt;
pub(super) use quirks::Quirks;

use super::failure::Failure;
use crate::config::Protocol;

pub(super) struct Wire {
    /// The path after the endpoint's base.
    pub route: &'static str,
    pub body: fn(&Prompt<'_>) -> Vec<u8>,
    /// Reads the data of one server-sent event.
    pub read_event: fn(&str, &mut PartialReply<'_>) -> Result<(), Failure>,
    /// Reads the answer of a server that does not stream.
    pub read_whole: fn(&str, &mut PartialReply<'_>) -> Result<(), Failure>,
    /// What must go back with this reply in later requests, if anything.
    pub echo: fn(&mut PartialReply<'_>) -> Option<Value>,
}

pub(super) fn of(protocol: Protocol) -> &'static Wire {
    match protocol {
        Protocol::Chat => &chat::WIRE,
        Protocol::Responses => &responses::WIRE,
        Protocol::Anthropic => &anthropic::WIRE,
    }
}

/// A string that is borrowed from the event unless it has escapes. Serde would copy a bare `Cow` inside an `Option`.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn text_of<'a>(text: &'a Option<Text<'_>>) -> &'a str {
    text.as_ref().map_or("", |text| &text.0)
}

/// A field that was left as text, so that it is parsed only when needed and its numbers keep every digit.
fn parse<'a, T: Deserialize<'a>>(field: Option<&'a RawValue>) -> serde_json::Result<T> {
    serde_json::from_str(field.map_or("null", RawValue::get))
}

/// The field `name` of an object, as it was written.
fn raw_field<'a>(object: &'a str, name: &str) -> Option<&'a RawValue> {
    serde_json::from_str::<HashMap<String, &RawValue>>(object).ok()?.remove(name)
}

fn string_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Extends a string that arrives in pieces.
fn append(object: &mut Value, field: &str, piece: &str) {
    match object.get_mut(field) {
        Some(Value::String(text)) => text.push_str(piece),
        _ => object[field] = piece.into(),
    }
}

fn to_bytes(body: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(4096);
    serde_json::to_writer(&mut bytes, body).expect("a request holds only JSON values");
    bytes
}
