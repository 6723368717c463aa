//! The secrets of this process, masked in whatever a user's program or server sends back.
//!
//! The list is as wide as the environment that it comes from: every child inherits every key.

use std::sync::{PoisonError, RwLock};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const MASK: &str = "[key]";

static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Local servers are given keys such as `none` or `anything`, which an agent may well say.
pub fn is_placeholder(value: &str) -> bool {
    value.len() < 8 || (value.len() < 16 && value.chars().all(|c| c.is_ascii_alphabetic()))
}

/// The secret in a variable, without the quotes and scheme that it was pasted with.
pub fn core(value: &str) -> Option<&str> {
    let value = value.trim_matches(|c: char| !c.is_ascii_graphic() || matches!(c, '"' | '\''));
    let value = ["Bearer ", "Basic "].iter().find_map(|scheme| value.strip_prefix(scheme)).unwrap_or(value).trim();
    (!is_placeholder(value)).then_some(value)
}

pub fn remember(value: &str) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    if let Some(secret) = core(value).filter(|secret| !secrets.iter().any(|known| known == secret)) {
        secrets.push(secret.into());
        // One secret may be part of another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// Mask before shortening a text, or part of a secret is left.
pub fn mask(text: impl Into<String>) -> String {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    secrets
        .iter()
        .fold(text.into(), |text, secret| if text.contains(secret) { text.replace(secret, MASK) } else { text })
}

pub fn mask_json(value: Value) -> Value {
    match value {
        Value::String(text) => mask(text).into(),
        Value::Array(items) => items.into_iter().map(mask_json).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (mask(key), mask_json(field))).collect(),
        other => other,
    }
}

/// The start of a text that may hold a secret.
pub fn excerpt(text: &str, limit: usize) -> String {
    crate::text::excerpt(&mask(text), limit)
}

/// JSON's escapes could hide a secret, so it is masked before it is written out.
pub fn excerpt_json(value: &Value, limit: usize) -> String {
    crate::text::excerpt(&mask_json(value.clone()).to_string(), limit)
}

/// A masked copy, if `data` holds a secret.
pub fn masked<T: Serialize + DeserializeOwned>(data: &T) -> Option<T> {
    if SECRETS.read().unwrap_or_else(PoisonError::into_inner).is_empty() {
        return None;
    }
    let plain = serde_json::to_value(data).ok()?;
    Some(mask_json(plain.clone()))
        .filter(|masked| *masked != plain)
        .and_then(|masked| serde_json::from_value(masked).ok())
}
