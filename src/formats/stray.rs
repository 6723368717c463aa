//! Finds tool calls in places that are not read, so that they are never taken for absent.
//!
//! Intents, buttons and lists of tools have names and parameters too, so a key has to say plainly that a call was made.

use serde_json::Value;

use super::call::{has_args, read_call, read_calls};
use super::{field, text_of};
use crate::text::excerpt;
use crate::transcript::ToolCall;

/// A key with one of these words tells what might have been called, or counts tokens.
const NOT_MADE: [&str; 10] =
    ["available", "allowed", "enabled", "active", "expected", "reference", "choice_", "config", "chunks", "usage"];
/// Under a key of tools with one of these words, a name alone is a call.
const MADE: [&str; 9] = ["call_", "use_", "executed_", "ran_", "run_", "runs_", "history_", "trace_", "log_"];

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
        Value::Array(items) => !items.iter().all(Value::is_number),
        Value::String(_) => true,
        other => other.as_object().is_some_and(|fields| !fields.is_empty()),
    };
    let lists_names = has(&MADE) && value.as_array().is_some_and(|items| items.iter().any(Value::is_string));
    if is_of_tools && is_filled && (lists_names || has(&["calls_", "called_", "used_", "invoked_", "invocations_"])) {
        let are_known = read_calls(value).is_ok_and(|calls| calls.iter().all(|call| is_known(call, known)));
        return (!are_known).then(|| key.into());
    }
    within(value, is_of_tools, known).map(|rest| format!("{key}{rest}"))
}

/// The rest of the path.
fn within(value: &Value, is_of_tools: bool, known: &[&ToolCall]) -> Option<String> {
    match value {
        Value::Array(items) => items.iter().find_map(|item| within(item, is_of_tools, known)),
        Value::Object(_) if is_definition(value) => None,
        Value::Object(fields) => match read_call(value).ok().filter(|call| was_made(call, value, is_of_tools)) {
            Some(call) => (!is_known(&call, known)).then(String::new),
            None => fields.iter().find_map(|(key, value)| under(key, value, known)).map(|path| format!(".{path}")),
        },
        _ => None,
    }
}

/// Any two of these show a call: that it is of a tool, its arguments, and what came of it.
fn was_made(call: &ToolCall, written: &Value, is_of_tools: bool) -> bool {
    let kind = text_of(field(written, &["type", "kind", "run_type"])).to_lowercase();
    let is_kind = |words: &[&str]| words.iter().any(|word| kind.contains(word));
    let says_so = is_kind(&["tool", "function_call", "functioncall"])
        || (kind.is_empty() && field(written, &["tool", "toolName", "tool_name"]).is_some());
    let signs = [is_of_tools || is_kind(&["function"]), !call.args.is_null(), call.answer.is_some()];
    // A model's own step has an input and an output too.
    let may_be = is_of_tools || kind.is_empty() || is_kind(&["function", "action"]);
    says_so || (may_be && signs.into_iter().filter(|sign| *sign).count() >= 2)
}

fn is_definition(value: &Value) -> bool {
    let tool = field(value, &["function"]).unwrap_or(value);
    let has_schema = field(tool, &["input_schema", "inputSchema"]).is_some() || tool["parameters"]["type"] == "object";
    has_schema || (tool["name"].is_string() && tool["description"].is_string() && !has_args(tool))
}

fn is_known(call: &ToolCall, known: &[&ToolCall]) -> bool {
    known.iter().any(|read| read.name == call.name && (!call.args.is_object() || read.args == call.args))
}
