//! Reads and writes pieces of JSON for every protocol.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::text::json_string;

/// A string that is borrowed from the event unless it has escapes. Serde would copy a bare `Cow` inside an `Option`.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'a> Text<'a> {
    /// The part of the event that spells it, if it has no escapes.
    pub fn in_event(&self) -> Option<&'a str> {
        match self.0 {
            Cow::Borrowed(text) => Some(text),
            Cow::Owned(_) => None,
        }
    }
}

pub(super) fn text_of<'a>(text: &'a Option<Text<'_>>) -> &'a str {
    text.as_ref().map_or("", |text| &text.0)
}

/// A field that was left as text, so that it is parsed only when needed and its numbers keep every digit.
pub(super) fn parse<'a, T: Deserialize<'a>>(field: Option<&'a RawValue>) -> serde_json::Result<T> {
    serde_json::from_str(field.map_or("null", RawValue::get))
}

/// The field `name` of an object, as it was written.
pub(super) fn raw_field<'a>(object: &'a str, name: &str) -> Option<&'a RawValue> {
    serde_json::from_str::<HashMap<String, &RawValue>>(object).ok()?.remove(name)
}

pub(super) fn string_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Extends a string that arrives in pieces.
pub(super) fn append(object: &mut Value, field: &str, piece: &str) {
    match object.get_mut(field) {
        Some(Value::String(text)) => text.push_str(piece),
        _ => object[field] = piece.into(),
    }
}

/// For text that may be long, such as a system prompt or the whole conversation that a caller or judge is shown.
pub(super) fn quoted(text: &str) -> Box<RawValue> {
    // SAFETY: `json_string` gives one JSON string, with no space around it.
    unsafe { RawValue::from_string_unchecked(json_string(text)) }
}

pub(super) fn to_raw(part: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(part).expect("a request holds only JSON values")
}

pub(super) fn to_bytes(body: &impl Serialize, room: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(room);
    serde_json::to_writer(&mut bytes, body).expect("a request holds only JSON values");
    bytes
}
