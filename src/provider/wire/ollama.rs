//! Writes a request in Ollama's own form, which can forbid it to shorten the prompt.

use serde_json::{Value, json};

use super::prompt::{Cursor, Message, Prompt, SentCall, parameters_of};
use crate::suite::Tool;
use crate::transcript::UserPart;

/// The same prompt as the compatible routes make, with one token asked for.
pub(in crate::provider) fn ollama_probe(prompt: &Prompt<'_>) -> Vec<u8> {
    let mut messages =
        Vec::from_iter(prompt.has_system().then(|| json!({"role": "system", "content": prompt.system()})));
    let mut cursor = Cursor::default();
    let conversation = prompt.messages_after(&mut cursor, |_, _| true);
    for message in conversation.into_iter().chain(cursor.closing_message()) {
        match message {
            Message::User(content) => messages.push(json!({"role": "user", "content": content})),
            // A picture's bytes say nothing about its tokens, which the reply's count shows afterwards.
            Message::UserParts(parts) => {
                let words = parts.iter().filter_map(|part| match part {
                    UserPart::Text(text) => Some(text.as_str()),
                    UserPart::Image(_) => None,
                });
                messages.push(json!({"role": "user", "content": words.collect::<Vec<_>>().join("\n")}));
            }
            Message::Agent { text, calls, .. } => {
                let invocation =
                    |call: &SentCall<'_>| json!({"function": {"name": call.name, "arguments": call.args()}});
                let result =
                    |call: &SentCall<'_>| json!({"role": "tool", "tool_name": call.name, "content": call.result()});
                let tool_calls: Value = calls.iter().map(invocation).collect();
                messages.push(json!({"role": "assistant", "content": text, "tool_calls": tool_calls}));
                messages.extend(calls.iter().map(result));
            }
        }
    }
    let definition = |tool: &Tool| {
        let name = prompt.names.sent(&tool.name);
        let function = json!({"name": name, "description": tool.description, "parameters": parameters_of(tool)});
        json!({"type": "function", "function": function})
    };
    let tools: Value = prompt.request.tools.iter().map(definition).collect();
    let options = json!({"num_predict": 1});
    let body = json!({
        "model": prompt.model, "messages": messages, "tools": tools, "truncate": false, "stream": false, "options": options,
    });
    body.to_string().into_bytes()
}
