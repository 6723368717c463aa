//! Writes a request in Ollama's own form, which can forbid it to shorten the prompt.

use serde_json::{Value, json};

use super::prompt::{Message, SentCall, parameters_of};
use super::{Prompt, to_bytes};
use crate::suite::Tool;
use crate::transcript::UserPart;

/// The same prompt as the compatible routes make, with one token asked for.
pub(in crate::provider) fn ollama_probe(prompt: &Prompt<'_>) -> Vec<u8> {
    let system = prompt.system();
    let mut messages =
        Vec::from_iter((!system.trim().is_empty()).then(|| json!({"role": "system", "content": system})));
    for message in prompt.messages(|_| true) {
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
    to_bytes(&json!({
        "model": prompt.model, "messages": messages, "tools": tools, "truncate": false, "stream": false, "options": options,
    }))
}
