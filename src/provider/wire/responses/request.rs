//! Writes a Responses request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::config::Protocol;
use crate::provider::wire::cache::{Author, Encoded, Encoder, Items};
use crate::provider::wire::json::{LongText, Written, to_bytes};
use crate::provider::wire::prompt::{Message, Part, parameters_of, parts_of};
use crate::provider::wire::quirks::Quirk;
use crate::provider::wire::{Prompt, params};
use crate::suite::{Params, Tool};
use crate::transcript::UserPart;

pub(super) const ENCODER: Encoder = Encoder { takes_id: |_, id| id.len() <= super::LONGEST_ID, tool, message, body };

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<Written<'a>>,
    input: [Written<'a>; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[Written<'a>; 1]>,
    stream: bool,
    #[serde(flatten)]
    params: Params,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Input<'a> {
    Message {
        role: &'static str,
        content: LongText<'a>,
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

fn message(message: &Message<'_>, _: &Prompt<'_>, items: &mut Items) {
    match message {
        Message::User(text) => items.add(Author::User, &Input::Message { role: "user", content: LongText(text) }),
        Message::UserParts(parts) => {
            items.add(
                Author::User,
                &Input::UserParts { role: "user", content: parts.iter().copied().map(user_part).collect() },
            );
        }
        Message::Agent { text, calls, echo } => {
            for part in parts_of(text, calls, *echo, "function_call") {
                items.add(Author::Agent, &agent_part(part));
            }
            for call in calls {
                items.add(Author::Tool, &Input::FunctionCallOutput { call_id: &call.id, output: call.result() });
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
    let instructions = Some(encoded.system()).filter(|system| system.0 != br#""""#);
    let input = [encoded.items.joined()];
    let body = Body { model: prompt.model, instructions, input, tools: encoded.tools(), stream: true, params };
    to_bytes(&body, encoded.room())
}

fn agent_part(part: Part<'_>) -> Input<'_> {
    match part {
        Part::Text(text) => Input::Message { role: "assistant", content: LongText(text) },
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

fn tool(tool: &Tool, prompt: &Prompt<'_>) -> Vec<u8> {
    let Tool { name, description, strict, .. } = tool;
    let name = prompt.names.sent(name);
    to_bytes(
        &Definition { name, description, parameters: parameters_of(tool), strict: strict.unwrap_or(false) },
        description.len(),
    )
}
