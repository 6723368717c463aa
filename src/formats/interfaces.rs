//! Writes turns as the messages that the clients of AG-UI and of Vercel's AI SDK send.

use serde_json::{Value, json};

use super::stream::Thread;
use super::{items, text_of, write_messages};
use crate::transcript::{ToolCall, Turn, UserPart};

/// They are OpenAI's in other spelling, each with an id that stays the same through the conversation.
pub fn ag_ui_messages(prompt: &str, turns: &[Turn], thread_id: &str, thread: &Thread) -> Vec<Value> {
    let system = (!prompt.is_empty()).then(|| json!({"role": "system", "content": prompt}));
    let mut unused: Vec<_> = thread.ids.iter().collect();
    let write = |(at, message): (usize, Value)| {
        let signs =
            [message.get("tool_call_id"), message["tool_calls"][0].get("id"), message.get("content")].map(text_of);
        let is_its = |[role, known_by]: &[String; 2]| {
            message["role"] == *role && signs.iter().any(|sign| sign.trim() == known_by)
        };
        let known = unused.iter().position(|(key, _)| is_its(key)).map(|at| unused.remove(at).1.clone());
        let id = known.unwrap_or_else(|| format!("{thread_id}-{at}"));
        let mut written = json!({"id": id, "role": message["role"], "content": message["content"]});
        if message["content"].is_array() {
            written["content"] = items(&message["content"]).iter().map(ag_ui_part).collect();
        }
        for (key, theirs) in [("tool_calls", "toolCalls"), ("tool_call_id", "toolCallId")] {
            message.get(key).into_iter().for_each(|value| written[theirs] = value.clone());
        }
        if message["is_error"] == true {
            written["error"] = message["content"].clone();
        }
        written
    };
    system.into_iter().chain(write_messages(turns)).enumerate().map(write).collect()
}

fn ag_ui_part(part: &Value) -> Value {
    let Some(url) = part["image_url"]["url"].as_str() else { return part.clone() };
    let source = match inline(url) {
        Some((kind, data)) => json!({"type": "data", "value": data, "mimeType": kind}),
        None => json!({"type": "url", "value": url}),
    };
    json!({"type": "image", "source": source})
}

/// All that the agent did in a turn is one message.
pub fn vercel_messages(prompt: &str, turns: &[Turn], chat_id: &str) -> Vec<Value> {
    let text = |text: &str| (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
    let part = |part: &UserPart| match part {
        UserPart::Text(words) => text(words),
        UserPart::Image(url) => {
            Some(json!({"type": "file", "mediaType": inline(url).map_or("image/*", |it| it.0), "url": url}))
        }
    };
    let mut messages = vec![("system", Vec::from_iter(text(prompt)))];
    for turn in turns {
        let said = if turn.parts.is_empty() {
            Vec::from_iter(text(&turn.user))
        } else {
            turn.parts.iter().filter_map(part).collect()
        };
        let steps = turn.steps.iter().filter(|step| !step.text.is_empty() || !step.calls.is_empty());
        let done = steps.flat_map(|step| {
            [json!({"type": "step-start"})]
                .into_iter()
                .chain(text(&step.text))
                .chain(step.calls.iter().map(vercel_call))
        });
        messages.extend([("user", said), ("assistant", done.collect())]);
    }
    let messages = messages.into_iter().enumerate().filter(|(_, (_, parts))| !parts.is_empty());
    messages.map(|(at, (role, parts))| json!({"id": format!("{chat_id}-{at}"), "role": role, "parts": parts})).collect()
}

fn vercel_call(call: &ToolCall) -> Value {
    let (state, outcome) = match &call.answer {
        Some(answer) if answer.is_error => ("output-error", Some(("errorText", json!(answer.content())))),
        Some(answer) => ("output-available", Some(("output", answer.result.clone()))),
        None => ("input-available", None),
    };
    let mut part =
        json!({"type": format!("tool-{}", call.name), "toolCallId": call.id, "state": state, "input": call.args});
    outcome.into_iter().for_each(|(key, value)| part[key] = value);
    part
}

/// The media type and the base64 of a `data:` address.
fn inline(url: &str) -> Option<(&str, &str)> {
    url.strip_prefix("data:")?.split_once(";base64,")
}
