//! A tool call or its result, in any vendor's spelling.

use serde_json::Value;

use super::part::{Part, read_part};
use super::{field, text_of};
use crate::transcript::{Answer, AnswerSource, ToolCall};

const NAME: [&str; 4] = ["name", "toolName", "tool_name", "tool"];
const ID: [&str; 7] = ["call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "callId", "id"];
const ARGS: [&str; 8] = ["arguments", "args", "input", "parameters", "params", "tool_input", "toolInput", "action"];

/// A result that has yet to find its call.
pub(super) struct ToolResult {
    pub id: String,
    pub name: String,
    pub answer: Answer,
    /// What it holds besides text, such as a picture.
    pub media: Option<&'static str>,
}

/// It has an answer when the same object says what came of it.
pub fn read_call(call: &Value) -> Result<ToolCall, String> {
    let function = field(call, &["function", "custom"]).filter(|inner| inner.is_object()).unwrap_or(call);
    let name = field(function, &NAME).or(field(call, &["function"])).unwrap_or(call);
    let name = name.as_str().ok_or("it has a tool call without a `name`")?;
    let id = text_of(field(call, &ID));
    let read = match ARGS.iter().find_map(|key| function.get(key).or(call.get(key))) {
        Some(Value::String(text)) => ToolCall::from_text(id, name, text),
        Some(Value::Null) => ToolCall::from_text(id, name, ""),
        args => ToolCall { id, name: name.into(), args: args.cloned().unwrap_or_default(), ..ToolCall::default() },
    };
    let result = ["result", "output", "observation"].iter().find_map(|key| call.get(key));
    let answer = match field(call, &["error", "errorText"]).filter(|error| **error != false && **error != "") {
        Some(error) => Some(Answer::error(error.clone(), AnswerSource::Recorded)),
        None => result
            .map(|result| Answer { is_error: has_failed(call), ..Answer::ok(result.clone(), AnswerSource::Recorded) }),
    };
    Ok(ToolCall { answer, ..read })
}

/// `holder` is a tool's message or a part of one.
pub(super) fn read_result(holder: &Value) -> ToolResult {
    let mut content = field(holder, &["content", "output", "result", "response"]).unwrap_or(&Value::Null);
    let mut is_error = has_failed(holder);
    // Vercel wraps an output in its type.
    if let Some((kind, value)) = holder["output"]["type"].as_str().zip(holder["output"].get("value")) {
        (content, is_error) = (value, is_error || kind.starts_with("error"));
    }
    let (result, media) = result_value(content);
    let is_message = holder.get("role").is_some() || holder["type"] == "tool";
    ToolResult {
        // A message's `id` is its own, and not its call's.
        id: text_of(field(holder, &ID[..ID.len() - usize::from(is_message)])),
        name: text_of(field(holder, &NAME)),
        answer: Answer { is_error, ..Answer::ok(result, AnswerSource::Recorded) },
        media,
    }
}

fn has_failed(holder: &Value) -> bool {
    holder["is_error"] == true || holder["isError"] == true || holder["status"] == "error"
}

/// A result may be any data, so a list is taken for content parts only if all of it plainly is.
fn result_value(content: &Value) -> (Value, Option<&'static str>) {
    let mut media = None;
    let as_text = |part: &Value| {
        let is_alone = part.as_object()?.len() == 1;
        if let Some(data) = part.get("json").filter(|_| is_alone) {
            return Some(data.to_string());
        }
        match read_part(part).ok().filter(|_| is_alone || part["type"].is_string())? {
            Part::Text(text) => Some(text),
            Part::Image(_) => Some(format!("[{}]", media.insert("image"))),
            Part::Media(kind) => Some(format!("[{}]", media.insert(kind))),
            _ => None,
        }
    };
    let text = match content {
        Value::Null => String::new(),
        Value::Array(parts) if !parts.is_empty() => match parts.iter().map(as_text).collect::<Option<Vec<_>>>() {
            Some(texts) => texts.join("\n"),
            None => return (content.clone(), None),
        },
        other => text_of(Some(other)),
    };
    let structured = serde_json::from_str(&text).ok().filter(|value: &Value| value.is_object() || value.is_array());
    (structured.unwrap_or(text.into()), media)
}
