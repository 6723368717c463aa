//! `{{variables}}`. Only declared ones are substituted; other braces are text.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::Value;

/// A value is a string unless it was written as a plain number, boolean, list or mapping.
pub type Vars = IndexMap<String, Value>;

/// Substitutes in one pass, so a value that holds braces stays as it is.
pub fn substitute<'a>(text: &'a str, vars: &Vars) -> Cow<'a, str> {
    if vars.is_empty() || !text.contains("{{") {
        return Cow::Borrowed(text);
    }
    let mut filled = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(close) = rest.find("}}") {
        let open = rest[..close].rfind("{{");
        match open.and_then(|open| Some((open, vars.get(rest[open + 2..close].trim())?))) {
            Some((open, value)) => {
                filled.push_str(&rest[..open]);
                match value {
                    Value::String(value) => filled.push_str(value),
                    other => filled.push_str(&other.to_string()),
                }
            }
            None => filled.push_str(&rest[..close + 2]),
        }
        rest = &rest[close + 2..];
    }
    Cow::Owned(filled + rest)
}

/// Substitutes in every string of `value`. A string that is one variable alone takes that variable's type.
pub fn substitute_json(value: &Value, vars: &Vars) -> Value {
    match value {
        Value::String(text) => {
            let name = text.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
            name.and_then(|name| vars.get(name.trim())).cloned().unwrap_or_else(|| substitute(text, vars).into())
        }
        Value::Array(items) => items.iter().map(|item| substitute_json(item, vars)).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (key.clone(), substitute_json(item, vars))).collect(),
        other => other.clone(),
    }
}
