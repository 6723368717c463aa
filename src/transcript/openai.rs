//! Transcripts to and from OpenAI chat messages, the form that `history`, imports and outside agents use.

use serde_json::{Value, json};

use super::{Answer, AnswerSource, Speaker, Step, ToolCall, Transcript, Turn};

/// What is wrong with message `index`.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("message {}: {problem}", index + 1)]
pub struct MessageError {
    pub index: usize,
    pub problem: String,
}

/// A conversation read from messages.
#[derive(Debug, Default)]
pub struct Messages {
    /// The system and developer messages, joined.
    pub system: String,
    pub transcript: Transcript,
}

/// Reads messages into turns. Steps are not frozen, and a call may be left without an answer.
pub fn from_messages(messages: &[Value]) -> Result<Messages, MessageError> {
    let mut read = Messages::default();
    for (index, message) in messages.iter().enumerate() {
        read.add(message).map_err(|problem| MessageError { index, problem })?;
    }
    Ok(read)
}

/// Writes turns as messages. A failed tool result carries `is_error`, which OpenAI itself does not take.
pub fn to_messages(turns: &[Turn]) -> Vec<Value> {
    let mut messages = Vec::new();
    for turn in turns {
        if !turn.user.is_empty() {
            messages.push(json!({"role": "user", "content": turn.user}));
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

impl Messages {
    fn add(&mut self, message: &Value) -> Result<(), String> {
        let turns = &mut self.transcript.turns;
        let content = content_text(&message["content"]);
        match message["role"].as_str().map(str::to_ascii_lowercase).as_deref() {
            Some("system" | "developer") => {
                if !self.system.is_empty() {
                    self.system.push_str("\n\n");
                }
                self.system.push_str(&content);
            }
            Some("user") => turns.push(Turn::from_user(content, Speaker::History)),
            Some("assistant") => {
                let step = assistant_step(message, content, turns)?;
                match turns.last_mut() {
                    Some(turn) => turn.steps.push(step),
                    None => turns.push(Turn { steps: vec![step], ..Turn::from_user("", Speaker::History) }),
                }
            }
            Some("tool" | "function") => answer_call(message, content, turns)?,
            Some(role) => return Err(format!("unknown role `{role}`; use system, user, assistant or tool")),
            None => return Err("it needs a `role`: system, user, assistant or tool".into()),
        }
        Ok(())
    }
}

fn assistant_step(message: &Value, content: String, earlier: &[Turn]) -> Result<Step, String> {
    let text = if content.is_empty() { content_text(&message["refusal"]) } else { content };
    let listed = match (&message["tool_calls"], &message["function_call"]) {
        (Value::Array(calls), _) => calls.as_slice(),
        (Value::Null, Value::Null) => &[],
        (Value::Null, one) | (one, _) => std::slice::from_ref(one),
    };
    let mut calls = Vec::new();
    for call in listed {
        let function = call.get("function").unwrap_or(call);
        let name = function["name"].as_str().ok_or("a tool call needs `function.name`")?;
        let args = match function.get("arguments").or(function.get("args")) {
            Some(Value::String(text)) => ToolCall::parse_args(text),
            None | Some(Value::Null) => json!({}),
            Some(other) => other.clone(),
        };
        let id = match content_text(&call["id"]) {
            id if id.is_empty() => format!("call_{}", earlier.iter().flat_map(Turn::calls).count() + calls.len() + 1),
            id => id,
        };
        calls.push(ToolCall { id, name: name.into(), args, ..ToolCall::default() });
    }
    Ok(Step { text, calls, ..Step::default() })
}

/// Real logs reuse call ids, so a result belongs to the latest message that still waits for that id.
fn answer_call(message: &Value, content: String, turns: &mut [Turn]) -> Result<(), String> {
    let id = content_text(&message["tool_call_id"]);
    let waiting = turns
        .iter_mut()
        .rev()
        .flat_map(|turn| turn.steps.iter_mut().rev())
        .flat_map(|step| &mut step.calls)
        .find(|call| call.answer.is_none() && (id.is_empty() || call.id == id));
    let call = waiting.ok_or_else(|| format!("no earlier tool call is waiting for the result `{id}`"))?;
    let structured = serde_json::from_str(&content).ok().filter(|value: &Value| value.is_object() || value.is_array());
    let is_error = message["is_error"].as_bool().unwrap_or(false);
    call.answer = Some(Answer { is_error, ..Answer::ok(structured.unwrap_or(content.into()), AnswerSource::Recorded) });
    Ok(())
}

/// Content is a string or a list of parts. Anything else, such as a result written as YAML, stands as its JSON.
fn content_text(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) if !parts.is_empty() && parts.iter().all(|part| part_text(part).is_some()) => {
            parts.iter().filter_map(part_text).collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}

fn part_text(part: &Value) -> Option<&str> {
    match part["type"].as_str()? {
        "text" | "input_text" | "output_text" => part["text"].as_str(),
        "refusal" => part["refusal"].as_str(),
        "image_url" | "input_image" => Some("[image]"),
        "input_audio" => Some("[audio]"),
        "file" => Some("[file]"),
        _ => None,
    }
}
