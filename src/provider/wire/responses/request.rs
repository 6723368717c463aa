//! Writes a Responses request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::config::Protocol;
use crate::provider::wire::prompt::{Message, Part, parameters_of, parts_of};
use crate::provider::wire::quirks::Quirk;
use crate::provider::wire::{Prompt, params, to_bytes};
use crate::suite::{Params, Tool};
use crate::transcript::UserPart;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Definition<'a>>,
    stream: bool,
    #[serde(flatten)]
    params: Params,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: &'a str,
    },
    #[serde(rename = "message")]
    UserParts {
        role: &'static str,
        content: Vec<Value>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a Value>,
        call_id: &'a str,
        name: &'a str,
        arguments: String,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Cow<'a, str>,
    },
    #[serde(untagged)]
    Echoed(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Definition<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    parameters: Cow<'a, Value>,
    /// Always sent: left out, it would make every parameter required.
    strict: bool,
}

pub(super) fn body(prompt: &Prompt<'_>) -> Vec<u8> {
    let conversation = prompt.messages(|id| id.len() <= 64);
    let mut input = Vec::with_capacity(conversation.len());
    for message in &conversation {
        match message {
            Message::User(content) => input.push(Item::Message { role: "user", content }),
            Message::UserParts(parts) => {
                input.push(Item::UserParts { role: "user", content: parts.iter().copied().map(user_part).collect() });
            }
            Message::Agent { text, calls, echo } => {
                input.extend(parts_of(text, calls, *echo, "function_call").into_iter().map(item));
                input.extend(
                    calls.iter().map(|call| Item::FunctionCallOutput { call_id: &call.id, output: call.result() }),
                );
            }
        }
    }
    let mut params = params::translate(prompt, Protocol::Responses);
    params.entry("store").or_insert(false.into());
    if !prompt.quirks.has(Quirk::RefusesEncryptedReasoning) {
        params.entry("include").or_insert(json!(["reasoning.encrypted_content"]));
    }
    if let Some(output) = prompt.schema() {
        let format = json!({"type": "json_schema", "name": output.name, "schema": output.schema, "strict": true});
        params::set(&mut params, &["text", "format"], format);
    }
    let tools = prompt.request.tools.iter().map(|tool| definition(tool, prompt)).collect();
    to_bytes(&Body { model: prompt.model, instructions: &prompt.system(), input, tools, stream: true, params })
}

fn item(part: Part<'_>) -> Item<'_> {
    match part {
        Part::Text(content) => Item::Message { role: "assistant", content },
        Part::Echoed(item) => Item::Echoed(item),
        Part::Call(call, issued) => Item::FunctionCall {
            id: issued.and_then(|item| item.get("id")),
            call_id: &call.id,
            name: &call.name,
            arguments: call.args().to_string(),
        },
    }
}

fn user_part(part: &UserPart) -> Value {
    match part {
        UserPart::Text(text) => json!({"type": "input_text", "text": text}),
        UserPart::Image(url) => json!({"type": "input_image", "image_url": url, "detail": "auto"}),
    }
}

fn definition<'a>(tool: &'a Tool, prompt: &Prompt<'_>) -> Definition<'a> {
    let Tool { name, description, strict, .. } = tool;
    let name = prompt.names.sent(name);
    Definition { name, description, parameters: parameters_of(tool), strict: strict.unwrap_or(false) }
}
