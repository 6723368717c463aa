//! The user's `params`, under the names that each protocol gives them.

use serde_json::Value;

use super::prompt::Prompt;
use super::quirks::{LIMIT_NAMES, Quirk, SAMPLING};
use crate::config::Protocol;
use crate::provider::failure::{Complaint, Meaning};
use crate::provider::presets::Vendor;
use crate::suite::Params;

/// Fields that carry the conversation or decide how the reply comes.
const RESERVED: &[&str] = &[
    "model",
    "messages",
    "input",
    "system",
    "instructions",
    "tools",
    "functions",
    "stream",
    "stream_options",
    "n",
    "background",
    "conversation",
    "previous_response_id",
];

/// What a user sets is sent, so that the provider rules on it, unless it would break the request.
pub(super) fn translate(prompt: &Prompt<'_>, protocol: Protocol) -> Params {
    let drops_sampling = prompt.request.output.is_some() && prompt.quirks.has(Quirk::RefusesSampling);
    let mut sent = Params::new();
    for (written, value) in prompt.request.params {
        let name = snake_case(written);
        let name = name.as_str();
        let needs_tools = matches!(name, "tool_choice" | "parallel_tool_calls") && prompt.request.tools.is_empty();
        if value.is_null() || RESERVED.contains(&name) || needs_tools || (drops_sampling && SAMPLING.contains(&name)) {
            continue;
        }
        let value = if name == "tool_choice" { with_wire_names(value, prompt) } else { value.clone() };
        match (protocol, name) {
            (_, name) if LIMIT_NAMES.contains(&name) => set(&mut sent, &[limit_name(prompt, protocol)], value),
            (Protocol::Chat, "stop_sequences") => set(&mut sent, &["stop"], value),
            (Protocol::Chat, "seed") if prompt.vendor == Vendor::Mistral => set(&mut sent, &["random_seed"], value),
            (Protocol::Responses, "reasoning_effort") => set(&mut sent, &["reasoning", "effort"], value),
            (Protocol::Responses, "verbosity") => set(&mut sent, &["text", "verbosity"], value),
            (Protocol::Responses, "response_format") => {
                set(&mut sent, &["text", "format"], unnest(value, "json_schema"))
            }
            (Protocol::Responses, "tool_choice") => set(&mut sent, &[name], unnest(value, "function")),
            (Protocol::Anthropic, "reasoning_effort") => set(&mut sent, &["output_config", "effort"], value),
            (Protocol::Anthropic, "stop" | "stop_sequences") => {
                set(&mut sent, &["stop_sequences"], if value.is_array() { value } else { vec![value].into() });
            }
            (Protocol::Anthropic, "tool_choice") => set(&mut sent, &[name], anthropic_tool_choice(value)),
            (Protocol::Anthropic, "parallel_tool_calls") => {
                set(&mut sent, &["tool_choice", "disable_parallel_tool_use"], (value == false).into());
            }
            _ => set(&mut sent, &[name], value),
        }
    }
    if let (Protocol::Anthropic, Some(Value::Object(choice))) = (protocol, sent.get_mut("tool_choice")) {
        choice.entry("type").or_insert("auto".into());
    }
    sent
}

/// The parameter that a server is complaining about.
pub(in crate::provider) fn refused_param<'a>(complaint: &Complaint, params: &'a Params) -> Option<&'a str> {
    if complaint.meaning() != Meaning::BadRequest || complaint.mentions(&["/v1/responses"]) {
        return None;
    }
    params.keys().map(String::as_str).find(|name| complaint.names(&snake_case(name)))
}

/// Whether Chat Completions has this parameter and Responses has nothing like it.
pub(in crate::provider) fn is_chat_only(name: &str) -> bool {
    ["stop", "stop_sequences", "seed", "frequency_penalty", "presence_penalty", "logit_bias"]
        .contains(&snake_case(name).as_str())
}

/// Sets a field at any depth, keeping what is already beside it.
pub(super) fn set(params: &mut Params, path: &[&str], value: Value) {
    let [name, rest @ ..] = path else { return };
    let field = params.entry(*name).or_insert(Value::Null);
    match (field, value) {
        (Value::Object(inner), value) if !rest.is_empty() => set(inner, rest, value),
        (Value::Object(inner), Value::Object(more)) => inner.extend(more),
        (field, value) => *field = rest.iter().rev().fold(value, |value, name| Value::from_iter([(*name, value)])),
    }
}

fn limit_name(prompt: &Prompt<'_>, protocol: Protocol) -> &'static str {
    let is_openai = matches!(prompt.vendor, Vendor::OpenAi | Vendor::Azure);
    match protocol {
        Protocol::Responses => "max_output_tokens",
        Protocol::Chat if is_openai != prompt.quirks.has(Quirk::OtherLimitName) => "max_completion_tokens",
        Protocol::Chat | Protocol::Anthropic => "max_tokens",
    }
}

/// Every form of `tool_choice` gives its tools under `name`.
fn with_wire_names(choice: &Value, prompt: &Prompt<'_>) -> Value {
    let field = |(key, value): (&String, &Value)| match value.as_str().filter(|_| key == "name") {
        Some(name) => (key.clone(), Value::from(prompt.names.sent(name))),
        None => (key.clone(), with_wire_names(value, prompt)),
    };
    match choice {
        Value::Object(fields) => fields.iter().map(field).collect(),
        Value::Array(items) => items.iter().map(|item| with_wire_names(item, prompt)).collect(),
        other => other.clone(),
    }
}

/// Responses has at the top what Chat Completions nests under `key`.
fn unnest(mut value: Value, key: &str) -> Value {
    if let Some(outer) = value.as_object_mut()
        && let Some(Value::Object(inner)) = outer.remove(key)
    {
        outer.extend(inner);
    }
    value
}

fn anthropic_tool_choice(choice: Value) -> Value {
    match (choice.as_str(), choice["function"]["name"].as_str()) {
        (Some("required"), _) => Value::from_iter([("type", "any")]),
        (Some(kind), _) => Value::from_iter([("type", kind)]),
        (_, Some(name)) => Value::from_iter([("type", "tool"), ("name", name)]),
        _ => choice,
    }
}

fn snake_case(name: &str) -> String {
    let mut snake = String::with_capacity(name.len());
    for c in name.chars() {
        if c.is_ascii_uppercase() && snake.ends_with(|last: char| last.is_ascii_lowercase()) {
            snake.push('_');
        }
        snake.push(c.to_ascii_lowercase());
    }
    snake
}
