//! Words a request as ChatML. SmolLM2's own template has no place for tools, so they go in the system message.

use std::fmt;

use serde_json::{Value, json};

use crate::provider::Request;
use crate::suite::Tool;
use crate::transcript::{Step, ToolCall};

pub const MESSAGE_START: &str = "<|im_start|>";
pub const MESSAGE_END: &str = "<|im_end|>";
/// Opens the message that the model is to write.
pub const REPLY_HEADER: &str = "assistant\n";

const HOW_TO_CALL: &str = r#"To call a tool, answer with exactly this and nothing else:
<tool_call>[{"name": "func_name", "arguments": {"argument": "value"}}]</tool_call>
Otherwise answer the customer in plain words."#;
const HOW_TO_ANSWER: &str = "Based on this information, answer the customer helpfully in one or two sentences.";

pub struct Prompt {
    /// Each a role, a line feed and the content. The markers around them are added as tokens, never as text.
    pub messages: Vec<String>,
}

impl Prompt {
    pub fn new(request: &Request<'_>) -> Self {
        let mut messages = Vec::new();
        let system = system_text(request.system, request.tools);
        if !system.is_empty() {
            messages.push(format!("system\n{system}"));
        }
        for turn in request.turns {
            if !turn.user.is_empty() {
                messages.push(format!("user\n{}", turn.user));
            }
            for step in &turn.steps {
                messages.push(format!("{REPLY_HEADER}{}{}", step.text, call_markup(&step.calls)));
                messages.extend(results_message(step));
            }
        }
        Self { messages }
    }
}

impl fmt::Display for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for message in &self.messages {
            writeln!(f, "{MESSAGE_START}{message}{MESSAGE_END}")?;
        }
        write!(f, "{MESSAGE_START}{REPLY_HEADER}")
    }
}

fn system_text(system: &str, tools: &[Tool]) -> String {
    if tools.is_empty() {
        return system.trim().into();
    }
    let tools = join(tools.iter().map(|tool| {
        let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
        json!({"type": "function", "function": function}).to_string()
    }));
    format!("{}\n\nYou can call these tools:\n<tools>[{tools}]</tools>\n\n{HOW_TO_CALL}", system.trim()).trim().into()
}

fn call_markup(calls: &[ToolCall]) -> String {
    if calls.is_empty() {
        return String::new();
    }
    let written = |call: &ToolCall| {
        let args = if call.long_integers.is_empty() { spaced(&call.args) } else { call.args_text().into() };
        format!(r#"{{"name": {}, "arguments": {args}}}"#, json!(call.name))
    };
    format!("<tool_call>[{}]</tool_call>", join(calls.iter().map(written)))
}

/// In the system's voice: SmolLM2 takes results from the user for a new request, and mostly declines it.
fn results_message(step: &Step) -> Option<String> {
    let result = |call: &ToolCall| {
        let result = &call.answer.as_ref()?.result;
        Some(format!("{} returned: {}\n", call.name, result.as_str().map_or_else(|| spaced(result), String::from)))
    };
    let results: String = step.calls.iter().filter_map(result).collect();
    (!results.is_empty()).then(|| format!("system\n{results}{HOW_TO_ANSWER}"))
}

/// JSON spaced as the model writes it, so that its own calls need not be read again.
fn spaced(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", join(items.iter().map(spaced))),
        Value::Object(fields) => {
            format!("{{{}}}", join(fields.iter().map(|(key, value)| format!("{}: {}", json!(key), spaced(value)))))
        }
        plain => plain.to_string(),
    }
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}
