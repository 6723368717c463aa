//! Writes turns as OpenAI chat messages, the form that `history`, outside agents and `check_command` are given.

use serde_json::{Value, json};

use crate::transcript::{ToolCall, Turn, UserPart};

/// A failed tool result carries `is_error`, which OpenAI itself does not take.
pub fn write_messages(turns: &[Turn]) -> Vec<Value> {
    let mut messages = Vec::new();
    for turn in turns {
        if !turn.user.is_empty() {
            let content = if turn.parts.is_empty() { json!(turn.user) } else { turn.parts.iter().map(part).collect() };
            messages.push(json!({"role": "user", "content": content}));
        }
        for step in &turn.steps {
            let mut message = json!({"role": "assistant", "content": step.text});
            if !step.calls.is_empty() {
                message["tool_calls"] = step.calls.iter().map(call_message).collect();
            }
            messages.push(message);
            messages.extend(step.calls.iter().filter_map(result_message));
        }
    }
    messages
}

fn part(part: &UserPart) -> Value {
    match part {
        UserPart::Text(text) => json!({"type": "text", "text": text}),
        UserPart::Image(url) => json!({"type": "image_url", "image_url": {"url": url}}),
    }
}

fn call_message(call: &ToolCall) -> Value {
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.args_text()}})
}

fn result_message(call: &ToolCall) -> Option<Value> {
    let answer = call.answer.as_ref()?;
    let mut message = json!({"role": "tool", "tool_call_id": call.id, "content": answer.content()});
    if answer.is_error {
        message["is_error"] = true.into();
    }
    Some(message)
}
