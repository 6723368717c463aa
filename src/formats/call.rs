//! A tool call, in any vendor's spelling.

use serde_json::Value;

use super::{field, items, text_of};
use crate::transcript::{Answer, AnswerSource, ToolCall};

pub(super) const NAME: [&str; 4] = ["name", "toolName", "tool_name", "tool"];
pub(super) const ID: [&str; 7] = ["call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "callId", "id"];
const ARGS: [&str; 10] = [
    "arguments",
    "args",
    "kwargs",
    "input",
    "parameters",
    "params",
    "tool_input",
    "toolInput",
    "tool_args",
    "toolArgs",
];

/// One call or a list of them, which an export may have written as JSON in a string.
pub(super) fn read_calls(calls: &Value) -> Result<Vec<ToolCall>, String> {
    match calls.as_str().map(|text| (text.trim(), serde_json::from_str(text))) {
        Some(("", _)) => Ok(Vec::new()),
        Some((_, Ok(parsed @ (Value::Array(_) | Value::Object(_) | Value::Null)))) => read_calls(&parsed),
        _ => items(calls).iter().map(read_call).collect(),
    }
}

/// It has an answer when the same object says what came of it.
pub(super) fn read_call(call: &Value) -> Result<ToolCall, String> {
    let function = field(call, &["function", "custom"]).filter(|inner| inner.is_object()).unwrap_or(call);
    let name = field(function, &NAME).or(field(call, &["function"])).unwrap_or(call);
    let name = name.as_str().map(str::trim).filter(|name| !name.is_empty());
    let name = name.ok_or("it has a tool call without a `name`")?;
    if call.is_string() && name.contains(['{', '[', '(', ',']) {
        return Err(format!("it has a tool call that is only text: {}", crate::secrets::excerpt_json(call, 80)));
    }
    let id = text_of(field(call, &ID));
    let read = match args_of(function).or_else(|| args_of(call)) {
        Some(Value::String(text)) => ToolCall::from_text(id, name, text),
        Some(Value::Null) => ToolCall::from_text(id, name, ""),
        Some(Value::Array(none)) if none.is_empty() => ToolCall::from_text(id, name, ""),
        args => ToolCall { id, name: name.into(), args: args.cloned().unwrap_or_default(), ..ToolCall::default() },
    };
    let result = ["result", "output", "observation"].iter().find_map(|key| call.get(key));
    let answer = match field(call, &["error", "errorText"]).filter(|error| **error != false && **error != "") {
        Some(error) => Some(Answer::error(error.clone(), AnswerSource::Recorded)),
        None => (result.cloned().or(has_failed(call).then_some(Value::Null)))
            .map(|result| Answer { is_error: has_failed(call), ..Answer::ok(result, AnswerSource::Recorded) }),
    };
    Ok(ToolCall { answer, ..read })
}

/// A call may have several keys for arguments, of which only one is filled.
fn args_of(call: &Value) -> Option<&Value> {
    // The tools that a provider runs have an `action` in place of arguments.
    let action = call.get("action").filter(|action| action.is_object());
    let is_empty = |args: &&Value| match args {
        Value::Array(positional) => positional.is_empty(),
        Value::Object(named) => named.is_empty(),
        other => other.is_null() || **other == "" || **other == "{}",
    };
    ARGS.iter().filter_map(|key| call.get(key)).chain(action).min_by_key(is_empty)
}

pub(super) fn has_args(call: &Value) -> bool {
    args_of(call).is_some()
}

pub(super) fn has_failed(holder: &Value) -> bool {
    let status = text_of(field(holder, &["status", "state"])).to_lowercase();
    let is_flagged = holder["is_error"] == true || holder["isError"] == true || holder["success"] == false;
    is_flagged || ["error", "fail", "denied", "rejected", "cancel"].iter().any(|word| status.contains(word))
}
