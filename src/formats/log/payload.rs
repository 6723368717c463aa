//! Finds the messages in whatever an operation was given and gave back.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::formats::dialect::is_message;
use crate::formats::{at, early_stop, field, items, messages_of};
use crate::text::mend_surrogates;

/// Where a request may have its messages, and its system prompt.
pub(super) const MESSAGES: [&str; 5] = ["messages", "input", "contents", "conversations", "conversation"];
pub(super) const SYSTEM: [&str; 4] = ["system", "instructions", "systemInstruction", "system_instruction"];
/// Where an application's own function has the user's words, and its reply.
const ASKED: [&str; 8] = ["prompt", "question", "query", "message", "user_message", "user_input", "text", "kwargs"];
pub(super) const ANSWERED: [&str; 10] =
    ["messages", "output", "answer", "response", "reply", "result", "content", "text", "completion", "message"];

/// An export may write an object or a list as JSON in a string, and then again.
pub(super) fn parsed(value: &Value) -> Cow<'_, Value> {
    let text = value.as_str().filter(|text| text.trim_start().starts_with(['[', '{', '"']));
    match text.and_then(|text| serde_json::from_str::<Value>(&mend_surrogates(text)).ok()) {
        Some(inner) if inner.is_string() => Cow::Owned(parsed(&inner).into_owned()),
        Some(inner) => Cow::Owned(inner),
        None => Cow::Borrowed(value),
    }
}

pub(super) fn said(role: &str, content: &Value) -> Value {
    json!({"role": role, "content": content})
}

/// The messages that were sent, with the system prompt first.
pub(super) fn request(input: &Value) -> Option<Vec<Value>> {
    match &*parsed(input) {
        text @ Value::String(_) => Some(vec![said("user", text)]),
        // LangChain sends a batch of one.
        Value::Array(list) if list.len() == 1 && !is_message(&list[0]) => request(&list[0]),
        Value::Array(list) if list.iter().any(is_message) => {
            // Langfuse lists the tools that were offered as if they were messages.
            let is_offer = |it: &Value| {
                it["role"] == "tool"
                    && it["tool_call_id"].is_null()
                    && at(&it["content"], &["function.name", "input_schema", "parameters"]).is_some()
            };
            Some(list.iter().filter(|it| !is_offer(it)).cloned().collect())
        }
        one if is_message(one) => Some(vec![one.clone()]),
        holder @ Value::Object(_) => {
            let mut places = MESSAGES.iter().chain(&ASKED).chain(&["args"]);
            let asked = places.find_map(|key| request(holder.get(key)?))?;
            let system = field(holder, &SYSTEM).or(at(holder, &["config.system_instruction"]));
            let earlier = field(holder, &["chat_history", "history"]).filter(|it| it.is_array()).and_then(request);
            let system = system.map(|text| said("system", text));
            Some(system.into_iter().chain(earlier.into_iter().flatten()).chain(asked).collect())
        }
        _ => None,
    }
}

/// The messages that came back. Any other data that a model wrote is its structured reply.
pub(super) fn replies(output: &Value, is_models: bool) -> Option<Vec<Value>> {
    let output = &*parsed(output);
    let mut messages = match output {
        Value::Null => return None,
        Value::String(_) => vec![said("assistant", output)],
        Value::Array(list) if list.is_empty() => return None,
        Value::Array(list) if list.iter().any(is_message) => list.clone(),
        Value::Array(parts) if parts.iter().all(|part| part["type"].is_string()) => vec![said("assistant", output)],
        one if is_message(one) => vec![one.clone()],
        holder if holder["generations"].is_array() => {
            let first = items(&holder["generations"][0]).first()?;
            replies(field(first, &["message", "text"])?, is_models)?
        }
        holder if field(holder, &["tool_calls", "toolCalls"]).is_some() => {
            let mut message = holder.clone();
            message["role"] = "assistant".into();
            vec![message]
        }
        holder => {
            let is_empty = holder.as_object().is_some_and(serde_json::Map::is_empty);
            let is_wrapper = !is_models || holder.as_object().is_some_and(|fields| fields.len() == 1);
            let inner = || ANSWERED.iter().find_map(|key| replies(holder.get(key).filter(|_| is_wrapper)?, is_models));
            let whole = || (is_models && !is_empty).then(|| vec![said("assistant", &holder.to_string().into())]);
            messages_of(holder).or_else(inner).or_else(whole)?
        }
    };
    if let Some((last, reason)) = messages.last_mut().and_then(Value::as_object_mut).zip(early_stop(output)) {
        last.insert("finish_reason".into(), reason.into());
    }
    Some(messages)
}
