//! Reads and writes pieces of JSON for every protocol.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::ser::Formatter;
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

pub(super) fn to_bytes(body: &impl Serialize, room: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(room);
    write(body, &mut bytes);
    bytes
}

pub(super) fn write(part: &impl Serialize, bytes: &mut Vec<u8>) {
    let mut serializer = serde_json::Serializer::with_formatter(bytes, BytesAsWritten);
    part.serialize(&mut serializer).expect("a request holds only JSON values");
}

/// JSON that [`write`] and [`to_bytes`] copy as it is. A `RawValue` cannot borrow from a buffer without parsing it.
#[derive(Clone, Copy)]
pub(super) struct Written<'a>(pub &'a [u8]);

impl Serialize for Written<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// A string that may be long, such as the whole conversation that a caller or judge is shown.
pub(super) struct LongText<'a>(pub &'a str);

impl Serialize for LongText<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Written(json_string(self.0).as_bytes()).serialize(serializer)
    }
}

/// JSON has no bytes of its own, so they are free to stand for [`Written`].
struct BytesAsWritten;

impl Formatter for BytesAsWritten {
    fn write_byte_array<W: ?Sized + io::Write>(&mut self, writer: &mut W, json: &[u8]) -> io::Result<()> {
        writer.write_all(json)
    }
}
