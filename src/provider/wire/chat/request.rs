//! Writes a Chat Completions request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::config::Protocol;
use crate::provider::presets::Vendor;
use crate::provider::wire::cache::{Author, Encoded, Encoder, Items};
use crate::provider::wire::json::{LongText, Written, to_bytes};
use crate::provider::wire::prompt::{Message, SentCall, parameters_of};
use crate::provider::wire::quirks::Quirk;
use crate::provider::wire::{Prompt, params};
use crate::suite::{Params, Tool};
use crate::transcript::UserPart;

pub(super) const ENCODER: Encoder = Encoder { takes_id, tool, message, body };

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<ChatMessage<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[Written<'a>; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Format<'a>>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    #[serde(flatten)]
    params: Params,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Format<'a> {
    JsonSchema { json_schema: NamedSchema<'a> },
    JsonObject,
}

#[derive(Serialize)]
struct NamedSchema<'a> {
    name: &'a str,
    schema: &'a Value,
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum ChatMessage<'a> {
    System {
        content: Written<'a>,
    },
    User {
        content: LongText<'a>,
    },
    #[serde(rename = "user")]
    UserParts {
        content: Vec<Value>,
    },
    Assistant {
        content: Option<Speech<'a>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<ChatCall<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_details: Option<&'a Value>,
    },
    Tool {
        tool_call_id: &'a str,
        content: Cow<'a, str>,
    },
    #[serde(untagged)]
    Encoded(Written<'a>),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Speech<'a> {
    Text(&'a str),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ChatCall<'a> {
    id: &'a str,
    function: Invocation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ChatTool<'a> {
    function: Definition<'a>,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    parameters: Cow<'a, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    strict: Option<bool>,
}

fn takes_id(vendor: Vendor, id: &str) -> bool {
    match vendor {
        Vendor::Mistral => id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
        _ => id.len() <= super::LONGEST_ID,
    }
}

fn message(message: &Message<'_>, prompt: &Prompt<'_>, items: &mut Items) {
    let follows_result = matches!(items.iter().next_back(), Some((Author::Tool, _)));
    // Mistral refuses a user message straight after a tool's result.
    if prompt.vendor == Vendor::Mistral && follows_result && !matches!(message, Message::Agent { .. }) {
        items.add(Author::Agent, &assistant(prompt, "…", &[], &Value::Null));
    }
    match message {
        Message::User(text) => items.add(Author::User, &ChatMessage::User { content: LongText(text) }),
        Message::UserParts(parts) => {
            items
                .add(Author::User, &ChatMessage::UserParts { content: parts.iter().copied().map(user_part).collect() });
        }
        Message::Agent { text, calls, echo } => {
            items.add(Author::Agent, &assistant(prompt, text, calls, echo.unwrap_or(&Value::Null)));
            for call in calls {
                items.add(Author::Tool, &ChatMessage::Tool { tool_call_id: &call.id, content: call.result() });
            }
        }
    }
}

fn body(encoded: &Encoded, prompt: &Prompt<'_>) -> Vec<u8> {
    let system = prompt.has_system().then(|| ChatMessage::System { content: encoded.system() });
    let messages = system.into_iter().chain([ChatMessage::Encoded(encoded.items.joined())]).collect();
    let response_format = match prompt.schema() {
        Some(output) => Some(Format::JsonSchema {
            json_schema: NamedSchema { name: output.name, schema: &output.schema, strict: true },
        }),
        None => (prompt.request.output.is_some() && prompt.vendor == Vendor::DeepSeek).then_some(Format::JsonObject),
    };
    let mut params = params::translate(prompt, Protocol::Chat);
    if prompt.request.output.is_some() {
        params.shift_remove("response_format");
    }
    // Groq cannot stream a reply that follows a schema.
    let stream = prompt.vendor != Vendor::Groq || response_format.is_none();
    let body = Body {
        model: prompt.model,
        messages,
        tools: encoded.tools(),
        response_format,
        stream,
        stream_options: (stream && !prompt.quirks.has(Quirk::RefusesStreamOptions))
            .then_some(StreamOptions { include_usage: true }),
        params,
    };
    to_bytes(&body, encoded.room())
}

/// DeepSeek and Gemini insist on their own fields even in messages that they never wrote, and take these stand-ins.
fn assistant<'a>(prompt: &Prompt<'_>, text: &'a str, calls: &'a [SentCall<'a>], echo: &'a Value) -> ChatMessage<'a> {
    let vendor = prompt.vendor;
    let is_gemini = vendor == Vendor::Gemini || (vendor == Vendor::Vertex && prompt.model.starts_with("google/gemini"));
    let chat_call = |(position, call): (usize, &'a SentCall<'a>)| {
        let extra_content = match &echo["extra_content"][position] {
            Value::Null if is_gemini && position == 0 => {
                Some(Cow::Owned(json!({"google": {"thought_signature": "skip_thought_signature_validator"}})))
            }
            Value::Null => None,
            signed => Some(Cow::Borrowed(signed)),
        };
        ChatCall {
            id: &call.id,
            function: Invocation { name: &call.name, arguments: call.args().to_string() },
            extra_content,
        }
    };
    let stand_in = (vendor == Vendor::DeepSeek && !(calls.is_empty() && prompt.request.tools.is_empty())).then_some("");
    let text = Some(text).filter(|text| !text.is_empty());
    let content = match echo["thinking"].as_str() {
        Some(thought) => {
            let part = |text| json!({"type": "text", "text": text});
            let thinking = json!({"type": "thinking", "thinking": [part(thought)]});
            Some(Speech::Parts([thinking].into_iter().chain(text.map(part)).collect()))
        }
        None => text.map(Speech::Text),
    };
    ChatMessage::Assistant {
        content,
        tool_calls: calls.iter().enumerate().map(chat_call).collect(),
        reasoning_content: echo["reasoning_content"].as_str().filter(|_| vendor != Vendor::Groq).or(stand_in),
        reasoning_details: echo.get("reasoning_details"),
    }
}

fn user_part(part: &UserPart) -> Value {
    match part {
        UserPart::Text(text) => json!({"type": "text", "text": text}),
        UserPart::Image(url) => json!({"type": "image_url", "image_url": {"url": url}}),
    }
}

fn tool(tool: &Tool, prompt: &Prompt<'_>) -> Vec<u8> {
    let Tool { name, description, strict, .. } = tool;
    let name = prompt.names.sent(name);
    to_bytes(
        &ChatTool { function: Definition { name, description, parameters: parameters_of(tool), strict: *strict } },
        description.len(),
    )
}
