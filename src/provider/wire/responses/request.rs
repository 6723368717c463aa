//! Writes a Responses request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::config::Protocol;
use crate::provider::wire::cache::{Author, Encoded, Encoder, Item};
use crate::provider::wire::json::{quoted, to_bytes, to_raw};
use crate::provider::wire::prompt::{Message, Part, parameters_of, parts_of};
use crate::provider::wire::quirks::Quirk;
use crate::provider::wire::{Prompt, params};
use crate::suite::{Params, Tool};
use crate::transcript::UserPart;

pub(super) const ENCODER: Encoder = Encoder { takes_id: |_, id| id.len() <= 64, tool, message, body };

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<&'a RawValue>,
    input: Vec<&'a RawValue>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tools: &'a [Box<RawValue>],
    stream: bool,
    #[serde(flatten)]
    params: Params,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Input<'a> {
    Message {
        role: &'static str,
        content: Box<RawValue>,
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

fn message(message: &Message<'_>, _: &Prompt<'_>, items: &mut Vec<Item>) {
    let mut add = |author, input: Input<'_>| items.push(Item { author, json: to_raw(&input) });
    match message {
        Message::User(text) => add(Author::User, Input::Message { role: "user", content: quoted(text) }),
        Message::UserParts(parts) => {
            add(
                Author::User,
                Input::UserParts { role: "user", content: parts.iter().copied().map(user_part).collect() },
            );
        }
        Message::Agent { text, calls, echo } => {
            for part in parts_of(text, calls, *echo, "function_call") {
                add(Author::Agent, agent_part(part));
            }
            for call in calls {
                add(Author::Tool, Input::FunctionCallOutput { call_id: &call.id, output: call.result() });
            }
        }
    }
}

fn body(encoded: &Encoded, prompt: &Prompt<'_>) -> Vec<u8> {
    let mut params = params::translate(prompt, Protocol::Responses);
    params.entry("store").or_insert(false.into());
    if !prompt.quirks.has(Quirk::RefusesEncryptedReasoning) {
        params.entry("include").or_insert(json!(["reasoning.encrypted_content"]));
    }
    if let Some(output) = prompt.schema() {
        let format = json!({"type": "json_schema", "name": output.name, "schema": output.schema, "strict": true});
        params::set(&mut params, &["text", "format"], format);
    }
    let instructions = Some(&*encoded.system).filter(|system| system.get() != r#""""#);
    let input = encoded.items.iter().map(|item| &*item.json).collect();
    let body = Body { model: prompt.model, instructions, input, tools: &encoded.tools, stream: true, params };
    to_bytes(&body, encoded.room())
}

fn agent_part(part: Part<'_>) -> Input<'_> {
    match part {
        Part::Text(text) => Input::Message { role: "assistant", content: quoted(text) },
        Part::Echoed(item) => Input::Echoed(item),
        Part::Call(call, issued) => Input::FunctionCall {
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

fn tool(tool: &Tool, prompt: &Prompt<'_>) -> Box<RawValue> {
    let Tool { name, description, strict, .. } = tool;
    let name = prompt.names.sent(name);
    to_raw(&Definition { name, description, parameters: parameters_of(tool), strict: strict.unwrap_or(false) })
}
