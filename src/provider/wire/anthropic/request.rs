//! Writes an Anthropic Messages request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::config::Protocol;
use crate::provider::presets::Vendor;
use crate::provider::wire::cache::{Author, Encoded, Encoder, Item};
use crate::provider::wire::json::{quoted, string_of, to_bytes, to_raw};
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

const CACHE_MARK: &str = r#""cache_control":{"type":"ephemeral"}"#;

pub(super) const ENCODER: Encoder = Encoder { takes_id, tool, message, body };

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[Box<RawValue>; 1]>,
    messages: Vec<RoleMessage<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tools: &'a [Box<RawValue>],
    stream: bool,
    #[serde(flatten)]
    params: Params,
}

#[derive(Serialize)]
struct RoleMessage<'a> {
    role: &'static str,
    content: Vec<&'a RawValue>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Cow<'a, RawValue>,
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

fn message(message: &Message<'_>, _: &Prompt<'_>, items: &mut Vec<Item>) {
    let mut add = |author, block: Block<'_>| items.push(Item { author, json: to_raw(&block) });
    match message {
        Message::User(text) => add(Author::User, text_block(text)),
        Message::UserParts(parts) => parts.iter().for_each(|part| add(Author::User, user_block(part))),
        Message::Agent { text, calls, echo } => {
            for block in parts_of(text, calls, *echo, "tool_use").into_iter().filter_map(agent_block) {
                add(Author::Agent, block);
            }
            for call in calls {
                let is_error = call.call.answer.as_ref().is_some_and(|answer| answer.is_error);
                add(Author::Tool, Block::ToolResult { tool_use_id: &call.id, content: call.result(), is_error });
            }
        }
    }
}

fn body(encoded: &Encoded, prompt: &Prompt<'_>) -> Vec<u8> {
    // One mark caches the tools and prompt for every conversation, and one this conversation for its next request.
    // Caller and judge never send the same messages twice, so writing theirs would only cost.
    let takes_marks = !prompt.quirks.has(Quirk::RefusesCacheMarks);
    let system = prompt.has_system().then(|| {
        let block = to_raw(&Block::Text { text: Cow::Borrowed(&encoded.system) });
        [if takes_marks { marked(&block) } else { block }]
    });
    let last = encoded.items.last().filter(|_| takes_marks && prompt.request.output.is_none());
    let marked_last = last.map(|item| marked(&item.json));
    let mut messages = alternating(&encoded.items);
    if let Some(marked_last) = &marked_last
        && let Some(last) = messages.last_mut().and_then(|message| message.content.last_mut())
    {
        *last = marked_last;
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
    let body = Body { model: prompt.model, system, messages, tools: &encoded.tools, stream: true, params };
    to_bytes(&body, encoded.room())
}

/// Neighbours of one role share a message, so a tool's results come before whatever the user says next.
fn alternating(items: &[Item]) -> Vec<RoleMessage<'_>> {
    let role = |item: &Item| if item.author == Author::Agent { "assistant" } else { "user" };
    items
        .chunk_by(|a, b| role(a) == role(b))
        .map(|run| RoleMessage { role: role(&run[0]), content: run.iter().map(|item| &*item.json).collect() })
        .collect()
}

/// The mark moves with each request, so it is added to a copy of the encoded block.
fn marked(block: &RawValue) -> Box<RawValue> {
    let fields = block.get().strip_suffix('}').expect("a block is an object");
    RawValue::from_string(format!("{fields},{CACHE_MARK}}}")).expect("a block has a field before the mark")
}

fn text_block(text: &str) -> Block<'static> {
    Block::Text { text: Cow::Owned(quoted(text)) }
}

fn agent_block(part: Part<'_>) -> Option<Block<'_>> {
    match part {
        Part::Text(text) => Some(text_block(text)),
        Part::Call(call, _) => Some(Block::ToolUse { id: &call.id, name: &call.name, input: call.args() }),
        // A reply may have an empty block, but a request may not.
        Part::Echoed(block) if block["type"] == "text" && string_of(&block["text"]).trim().is_empty() => None,
        Part::Echoed(block) => Some(Block::Echoed(block)),
    }
}

fn user_block(part: &UserPart) -> Block<'_> {
    match part {
        UserPart::Text(text) => text_block(text),
        UserPart::Image(url) => {
            let source = match url.strip_prefix("data:").and_then(|inline| inline.split_once(";base64,")) {
                Some((kind, data)) => Source::Base64 { media_type: kind.split(';').next().unwrap_or(kind), data },
                None => Source::Url { url },
            };
            Block::Image { source }
        }
    }
}

fn tool(tool: &Tool, prompt: &Prompt<'_>) -> Box<RawValue> {
    let Tool { name, description, strict, .. } = tool;
    let name = prompt.names.sent(name);
    to_raw(&Definition { name, description, input_schema: parameters_of(tool), strict: *strict })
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
