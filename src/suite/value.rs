//! What a value in a file means and weighs, wherever it stands.

use serde_json::{Number, Value};

use super::tree::{Kind, Node};

/// What one value is taken to cost in memory, beside its text.
pub const VALUE_BYTES: usize = 64;

pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Roughly the memory that a copy of `value` takes.
pub fn weight(value: &Value) -> usize {
    VALUE_BYTES
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(map) => map.iter().map(|(key, item)| key.len() + weight(item)).sum(),
            _ => 0,
        }
}

/// Someone else's file as JSON, with no variable filled in and no slip pointed out.
pub fn plain_data(node: &Node) -> Value {
    match &node.kind {
        Kind::List(items) => items.iter().map(plain_data).collect(),
        Kind::Map(entries) => entries.iter().map(|[key, value]| (key.name(), plain_data(value))).collect(),
        Kind::Plain(text) => plain_value(text),
        Kind::Quoted(text) => text.as_ref().into(),
    }
}

/// What an unquoted scalar means when nothing says. Only JSON's numbers are numbers, so `00123` stays text.
pub fn plain_value(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    }
}

pub fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '-' | '.')) {
        return None;
    }
    let number: Number = if text.starts_with('.') { format!("0{text}").parse() } else { text.parse() }.ok()?;
    // A whole number too long for 64 bits is an id, which rounding would spoil.
    (!number.is_f64() || text.contains(['.', 'e', 'E'])).then_some(number)
}

/// What a cell means. It is a number only if it would be written back the same, so `00123` and `1.50` stay text.
pub fn cell_value(text: &str) -> Value {
    match plain_value(text) {
        Value::Number(number) if number.to_string() == text => number.into(),
        Value::Bool(flag) => flag.into(),
        _ => text.into(),
    }
}
