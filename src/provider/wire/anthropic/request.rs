//! Writes an Anthropic Messages request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::config::Protocol;
use crate::provider::wire::names::is_name_character;
use crate::provider::wire::prompt::{Message, Part, parameters_of, parts_of};
use crate::provider::wire::quirks::Quirk;
use crate::provider::wire::{Prompt, params, string_of, to_bytes};
use crate::suite::{Params, Tool};
use crate::transcript::UserPart;

/// The protocol demands a limit. This one leaves room to think, and only what is written is billed.
const OUTPUT_TOKENS: u64 = 16_384;
const SMALL_OUTPUT_TOKENS: u64 = 4_096;

const UNSUPPORTED_BOUNDS: &[&str] = &[
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Block<'a>>,
    messages: Vec<RoleMessage<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Definition<'a>>,
    stream: bool,
    #[serde(flatten)]
    params: Params,
}

#[derive(Serialize)]
struct RoleMessage<'a> {
    role: &'static str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheMark>,
    },
    Image {
        source: Source<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheMark>,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: Box<RawValue>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Cow<'a, str>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheMark>,
    },
    #[serde(untagged)]
    Echoed(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source<'a> {
    Base64 { media_type: &'a str, data: &'a str },
    Url { url: &'a str },
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
struct CacheMark {}

#[derive(Serialize)]
struct Definition<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    input_schema: Cow<'a, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    strict: Option<bool>,
}

pub(super) fn body(prompt: &Prompt<'_>) -> Vec<u8> {
    let conversation = prompt.messages(|id| id.len() <= 64 && id.chars().all(is_name_character));
    let mut messages = alternating(&conversation);
    // One mark caches the tools and prompt for every conversation, and one this conversation for its next request.
    // Caller and judge never send the same messages twice, so writing theirs would only cost.
    let mark = (!prompt.quirks.has(Quirk::RefusesCacheMarks)).then_some(CacheMark {});
    let last = messages.last_mut().and_then(|message| message.content.last_mut());
    if let Some(
        Block::Text { cache_control, .. }
        | Block::Image { cache_control, .. }
        | Block::ToolResult { cache_control, .. },
    ) = last
    {
        *cache_control = mark.filter(|_| prompt.request.output.is_none());
    }
    let system = prompt.system();
    let system = (!system.trim().is_empty()).then_some(Block::Text { text: &system, cache_control: mark });

    let mut params = params::translate(prompt, Protocol::Anthropic);
    let thinking = params.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64()).unwrap_or(0);
    let limit = if prompt.quirks.has(Quirk::SmallOutput) { SMALL_OUTPUT_TOKENS } else { OUTPUT_TOKENS };
    params.entry("max_tokens").or_insert(limit.saturating_add(thinking).into());
    if let Some(output) = prompt.schema() {
        let mut schema = output.schema.clone();
        describe_bounds(&mut schema);
        params::set(&mut params, &["output_config", "format"], json!({"type": "json_schema", "schema": schema}));
    }
    let tools = prompt.request.tools.iter().map(|tool| definition(tool, prompt)).collect();
    to_bytes(&Body { model: prompt.model, system: Vec::from_iter(system), messages, tools, stream: true, params })
}

/// Neighbours of one role share a message, so a tool's results come before whatever the user says next.
fn alternating<'a>(conversation: &'a [Message<'a>]) -> Vec<RoleMessage<'a>> {
    let mut messages: Vec<RoleMessage<'_>> = Vec::new();
    let mut push = |role, block| match messages.last_mut() {
        Some(last) if last.role == role => last.content.push(block),
        _ => messages.push(RoleMessage { role, content: vec![block] }),
    };
    for message in conversation {
        match message {
            Message::User(text) => push("user", Block::Text { text, cache_control: None }),
            Message::UserParts(parts) => parts.iter().for_each(|part| push("user", user_block(part))),
            Message::Agent { text, calls, echo } => {
                for part in parts_of(text, calls, *echo, "tool_use") {
                    let block = match part {
                        Part::Text(text) => Block::Text { text, cache_control: None },
                        Part::Call(call, _) => Block::ToolUse { id: &call.id, name: &call.name, input: call.args() },
                        // A reply may have an empty block, but a request may not.
                        Part::Echoed(block)
                            if block["type"] == "text" && string_of(&block["text"]).trim().is_empty() =>
                        {
                            continue;
                        }
                        Part::Echoed(block) => Block::Echoed(block),
                    };
                    push("assistant", block);
                }
                for call in calls {
                    let is_error = call.call.answer.as_ref().is_some_and(|answer| answer.is_error);
                    let content = call.result();
                    push("user", Block::ToolResult { tool_use_id: &call.id, content, is_error, cache_control: None });
                }
            }
        }
    }
    messages
}

fn user_block(part: &UserPart) -> Block<'_> {
    match part {
        UserPart::Text(text) => Block::Text { text, cache_control: None },
        UserPart::Image(url) => {
            let source = match url.strip_prefix("data:").and_then(|inline| inline.split_once(";base64,")) {
                Some((kind, data)) => Source::Base64 { media_type: kind.split(';').next().unwrap_or(kind), data },
                None => Source::Url { url },
            };
            Block::Image { source, cache_control: None }
        }
    }
}

fn definition<'a>(tool: &'a Tool, prompt: &Prompt<'_>) -> Definition<'a> {
    let Tool { name, description, strict, .. } = tool;
    let name = prompt.names.sent(name);
    Definition { name, description, input_schema: parameters_of(tool), strict: *strict }
}

/// Schema output refuses bounds on numbers and lengths, so the model reads them in the description instead.
fn describe_bounds(schema: &mut Value) {
    let Value::Object(fields) = schema else { return };
    let bounds: Map<String, Value> =
        UNSUPPORTED_BOUNDS.iter().filter_map(|name| fields.shift_remove_entry(*name)).collect();
    if !bounds.is_empty() {
        let described = format!("{} {}", fields.get("description").map_or("", string_of), Value::from(bounds));
        fields.insert("description".into(), described.trim_start().into());
    }
    if let Some(choices) = fields.shift_remove("oneOf") {
        fields.insert("anyOf".into(), choices);
    }
    for (name, inner) in fields {
        match (name.as_str(), inner) {
            ("properties" | "$defs", Value::Object(schemas)) => schemas.values_mut().for_each(describe_bounds),
            ("anyOf" | "allOf", Value::Array(schemas)) => schemas.iter_mut().for_each(describe_bounds),
            ("items", schema) => describe_bounds(schema),
            _ => {}
        }
    }
}
