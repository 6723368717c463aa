//! Writes an Anthropic Messages request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::config::Protocol;
use crate::provider::presets::Vendor;
use crate::provider::wire::cache::{Author, Encoded, Encoder, Items};
use crate::provider::wire::json::{LongText, Written, string_of, to_bytes};
use crate::provider::wire::names::is_name_character;
use crate::provider::wire::prompt::{Message, Part, parameters_of, parts_of};
use crate::provider::wire::quirks::Quirk;
use crate::provider::wire::{Prompt, params};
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

const CACHE_MARK: Written<'_> = Written(br#"{"type":"ephemeral"}"#);

pub(super) const ENCODER: Encoder = Encoder { takes_id, tool, message, body };

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[Block<'a>; 1]>,
    messages: Vec<RoleMessage<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[Written<'a>; 1]>,
    stream: bool,
    #[serde(flatten)]
    params: Params,
}

#[derive(Serialize)]
struct RoleMessage<'a> {
    role: &'static str,
    content: Vec<Written<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: LongText<'a>,
    },
    #[serde(rename = "text")]
    System {
        text: Written<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Written<'static>>,
    },
    Image {
        source: Source<'a>,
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

#[derive(Serialize)]
struct Definition<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    input_schema: Cow<'a, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    strict: Option<bool>,
}

fn takes_id(_: Vendor, id: &str) -> bool {
    id.len() <= 64 && id.chars().all(is_name_character)
}

fn message(message: &Message<'_>, _: &Prompt<'_>, items: &mut Items) {
    match message {
        Message::User(text) => items.add(Author::User, &Block::Text { text: LongText(text) }),
        Message::UserParts(parts) => parts.iter().for_each(|part| items.add(Author::User, &user_block(part))),
        Message::Agent { text, calls, echo } => {
            for block in parts_of(text, calls, *echo, "tool_use").into_iter().filter_map(agent_block) {
                items.add(Author::Agent, &block);
            }
            for call in calls {
                let is_error = call.call.answer.as_ref().is_some_and(|answer| answer.is_error);
                items.add(Author::Tool, &Block::ToolResult { tool_use_id: &call.id, content: call.result(), is_error });
            }
        }
    }
}

fn body(encoded: &Encoded, prompt: &Prompt<'_>) -> Vec<u8> {
    // One mark caches the tools and prompt for every conversation, and one this conversation for its next request.
    // Caller and judge never send the same messages twice, so writing theirs would only cost.
    let mark = (!prompt.quirks.has(Quirk::RefusesCacheMarks)).then_some(CACHE_MARK);
    let system = prompt.has_system().then(|| [Block::System { text: encoded.system(), cache_control: mark }]);
    let last_block;
    let mut messages = alternating(&encoded.items);
    if let Some(mark) = mark.filter(|_| prompt.request.output.is_none())
        && let Some(last) = messages.last_mut().and_then(|message| message.content.last_mut())
    {
        // The mark moves with each request, so it goes before the closing brace in a copy of the block.
        last_block = [&last.0[..last.0.len() - 1], br#","cache_control":"#, mark.0, b"}"].concat();
        *last = Written(&last_block);
    }

    let mut params = params::translate(prompt, Protocol::Anthropic);
    let thinking = params.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64()).unwrap_or(0);
    let limit = if prompt.quirks.has(Quirk::SmallOutput) { SMALL_OUTPUT_TOKENS } else { OUTPUT_TOKENS };
    params.entry("max_tokens").or_insert(limit.saturating_add(thinking).into());
    if let Some(output) = prompt.schema() {
        let mut schema = output.schema.clone();
        describe_bounds(&mut schema);
        params::set(&mut params, &["output_config", "format"], json!({"type": "json_schema", "schema": schema}));
    }
    let body = Body { model: prompt.model, system, messages, tools: encoded.tools(), stream: true, params };
    to_bytes(&body, encoded.room())
}

/// Neighbours of one role share a message, so a tool's results come before whatever the user says next.
fn alternating(items: &Items) -> Vec<RoleMessage<'_>> {
    let mut messages: Vec<RoleMessage<'_>> = Vec::new();
    for (author, block) in items.iter() {
        let role = if author == Author::Agent { "assistant" } else { "user" };
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.push(block),
            _ => messages.push(RoleMessage { role, content: vec![block] }),
        }
    }
    messages
}

fn agent_block(part: Part<'_>) -> Option<Block<'_>> {
    match part {
        Part::Text(text) => Some(Block::Text { text: LongText(text) }),
        Part::Call(call, _) => Some(Block::ToolUse { id: &call.id, name: &call.name, input: call.args() }),
        // A reply may have an empty block, but a request may not.
        Part::Echoed(block) if block["type"] == "text" && string_of(&block["text"]).trim().is_empty() => None,
        Part::Echoed(block) => Some(Block::Echoed(block)),
    }
}

fn user_block(part: &UserPart) -> Block<'_> {
    match part {
        UserPart::Text(text) => Block::Text { text: LongText(text) },
        UserPart::Image(url) => {
            let source = match url.strip_prefix("data:").and_then(|inline| inline.split_once(";base64,")) {
                Some((kind, data)) => Source::Base64 { media_type: kind.split(';').next().unwrap_or(kind), data },
                None => Source::Url { url },
            };
            Block::Image { source }
        }
    }
}

fn tool(tool: &Tool, prompt: &Prompt<'_>) -> Vec<u8> {
    let Tool { name, description, strict, .. } = tool;
    let name = prompt.names.sent(name);
    to_bytes(&Definition { name, description, input_schema: parameters_of(tool), strict: *strict }, description.len())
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
