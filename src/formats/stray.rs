//! Finds tool calls in places that are not read, so that they are never taken for absent.

use serde_json::Value;

use super::call::{has_args, read_call, read_calls};
use super::field;
use crate::text::excerpt;
use crate::transcript::ToolCall;

/// A key with one of these words tells what might have been called, or counts tokens.
const NOT_MADE: [&str; 10] =
    ["available", "allowed", "enabled", "active", "expected", "reference", "choice_", "config", "chunks", "usage"];

/// The path of the first key of `holder`, other than those in `read_keys`, that may hold a call which is not `known`.
pub fn stray_calls(holder: &Value, read_keys: &[&str], known: &[&ToolCall]) -> Option<String> {
    let mut others = holder.as_object()?.iter().filter(|(key, _)| !read_keys.contains(&key.as_str()));
    others.find_map(|(key, value)| under(key, value, known)).map(|path| excerpt(&path, 80))
}

fn under(key: &str, value: &Value, known: &[&ToolCall]) -> Option<String> {
    let words = format!("{}_", key.to_lowercase());
    let has = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
    let is_of_tools = has(&["tool", "function"]) || key == "calls";
    if has(&NOT_MADE) && (is_of_tools || has(&["usage"])) {
        return None;
    }
    let is_filled = match value {
        Value::Array(_) | Value::String(_) => true,
        other => other.as_object().is_some_and(|fields| !fields.is_empty()),
    };
    if is_of_tools && is_filled && has(&["calls_", "called_", "used_", "invoked_", "invocations_"]) {
        let are_known = read_calls(value).is_ok_and(|calls| calls.iter().all(|call| is_known(call, known)));
        return (!are_known).then(|| key.into());
    }
    within(value, is_of_tools, known).map(|rest| format!("{key}{rest}"))
}

/// The rest of the path. Under a key that speaks of tools, a name alone may be a call.
fn within(value: &Value, is_of_tools: bool, known: &[&ToolCall]) -> Option<String> {
    let judge = |call: ToolCall| (!is_known(&call, known)).then(String::new);
    match value {
        Value::Array(items) => items.iter().find_map(|item| match item {
            Value::String(_) if is_of_tools => judge(read_call(item).ok()?),
            _ => within(item, is_of_tools, known),
        }),
        Value::Object(_) if is_definition(value) => None,
        Value::Object(fields) => match (is_of_tools || looks_like_call(value)).then(|| read_call(value)) {
            Some(Ok(call)) => judge(call),
            _ => fields.iter().find_map(|(key, value)| under(key, value, known)).map(|path| format!(".{path}")),
        },
        _ => None,
    }
}

fn looks_like_call(value: &Value) -> bool {
    match field(value, &["type", "kind", "run_type"]).and_then(Value::as_str).map(str::to_lowercase) {
        Some(kind) => ["tool", "function", "action"].iter().any(|word| kind.contains(word)),
        None => has_args(value) || field(value, &["tool", "toolName", "tool_name"]).is_some(),
    }
}

fn is_definition(value: &Value) -> bool {
    let tool = field(value, &["function"]).unwrap_or(value);
    let has_schema = field(tool, &["input_schema", "inputSchema"]).is_some() || tool["parameters"]["type"] == "object";
    has_schema || (tool["name"].is_string() && tool["description"].is_string() && !has_args(tool))
}

fn is_known(call: &ToolCall, known: &[&ToolCall]) -> bool {
    known.iter().any(|read| read.name == call.name && (!call.args.is_object() || read.args == call.args))
}
