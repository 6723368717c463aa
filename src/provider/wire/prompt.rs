//! A request made fit for one model. Its turns may come from another provider, from `history` or from an import.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::OnceLock;

use reqwest::Url;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::json::{items_of, to_bytes};
use super::names::WireNames;
use super::quirks::{Quirk, Quirks};
use crate::provider::presets::Vendor;
use crate::provider::{OutputSchema, Request};
use crate::suite::Tool;
use crate::text;
use crate::transcript::{Answer, Echo, Step, ToolCall, Turn, UserPart};

/// Stands in where a protocol needs a user message and the user said nothing.
const SILENCE: &str = "(silence)";
/// The same, before anything has been said. An agent would take silence for a bad line.
const OPENING: &str = "(The conversation begins. You speak first.)";

pub(in crate::provider) struct Prompt<'a> {
    pub(super) request: Request<'a>,
    pub(super) model: &'a str,
    pub(super) vendor: Vendor,
    pub(super) quirks: Quirks,
    pub(super) names: WireNames<'a>,
    url: &'a Url,
    issuer: OnceLock<String>,
}

pub(super) enum Message<'a> {
    User(&'a str),
    /// A user's message that holds a picture. None of its parts is blank.
    UserParts(Vec<&'a UserPart>),
    /// Has words, calls or both.
    Agent {
        text: &'a str,
        calls: Vec<SentCall<'a>>,
        echo: Option<&'a Value>,
    },
}

/// How much of a conversation has been made into messages.
#[derive(Default)]
pub(super) struct Cursor {
    /// Counts the turns that were begun.
    turns: usize,
    /// Counts the steps of the last of those turns.
    steps: usize,
    ids: HashSet<String>,
    last: Last,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Last {
    #[default]
    Nothing,
    /// The user's message or a tool's result, which a model can answer.
    Question,
    Reply,
}

pub(super) struct SentCall<'a> {
    /// Unique in the request, and in a form that the protocol takes.
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub call: &'a ToolCall,
}

/// A piece of the agent's message, for protocols that list them.
pub(super) enum Part<'a> {
    Text(&'a str),
    /// With the part that it was issued as.
    Call(&'a SentCall<'a>, Option<&'a Value>),
    Echoed(&'a Value),
}

impl<'a> Prompt<'a> {
    pub fn new(request: Request<'a>, url: &'a Url, model: &'a str, vendor: Vendor, quirks: Quirks) -> Self {
        Self { names: WireNames::new(request.tools), request, model, vendor, quirks, url, issuer: OnceLock::new() }
    }

    /// Binds `fields` to this endpoint, model, system prompt and set of tools.
    pub fn echo(&self, fields: Value) -> Echo {
        Echo { issuer: self.issuer().into(), fields }
    }

    /// Gives each call the name that its tool has outside the wire.
    pub fn restore_names(&self, step: &mut Step) {
        for call in &mut step.calls {
            if let Some(own) = self.names.own(&call.name) {
                call.name = own.into();
            }
        }
    }

    fn issuer(&self) -> &str {
        self.issuer.get_or_init(|| {
            let Request { system, tools, .. } = self.request;
            let tools: Vec<_> = tools.iter().map(|tool| (&tool.name, &tool.description, &tool.parameters)).collect();
            text::digest(to_bytes(&(self.url.as_str(), self.model, system, tools), system.len()))[..16].into()
        })
    }

    pub(super) fn system(&self) -> Cow<'a, str> {
        match self.schema_in_system() {
            Some(output) => {
                let rule = "Answer with one JSON object and nothing else. It must be an instance of this JSON Schema:";
                let (system, schema, shape) = (self.request.system, &output.schema, shape_of(&output.schema));
                format!("{system}\n\n{rule}\n{schema}\nSo fill in this form:\n{shape}").trim_start().to_owned().into()
            }
            None => self.request.system.into(),
        }
    }

    /// Whether [`Prompt::system`] says anything.
    pub(super) fn has_system(&self) -> bool {
        self.schema_in_system().is_some() || !self.request.system.trim_start().is_empty()
    }

    fn schema_in_system(&self) -> Option<&'a OutputSchema> {
        self.request.output.filter(|_| self.quirks.has(Quirk::RefusesSchema) || self.quirks.has(Quirk::IgnoresSchema))
    }

    /// The schema to send in the protocol's own field.
    pub(super) fn schema(&self) -> Option<&'a OutputSchema> {
        self.request.output.filter(|_| !self.quirks.has(Quirk::RefusesSchema))
    }

    /// The messages from `cursor` on, without blank ones. The conversation starts with the user.
    pub(super) fn messages_after(&self, cursor: &mut Cursor, takes_id: fn(Vendor, &str) -> bool) -> Vec<Message<'a>> {
        let mut messages = Vec::new();
        for (index, turn) in self.request.turns.iter().enumerate().skip(cursor.turns.saturating_sub(1)) {
            if index == cursor.turns {
                cursor.turns += 1;
                cursor.steps = 0;
                if let Some(message) = user_message(turn) {
                    messages.push(message);
                    cursor.last = Last::Question;
                }
            }
            for step in turn.steps.iter().skip(cursor.steps) {
                let text = if step.text.trim().is_empty() { "" } else { &step.text };
                if text.is_empty() && step.calls.is_empty() {
                    continue;
                }
                if cursor.last == Last::Nothing {
                    messages.push(Message::User(OPENING));
                }
                let is_ours = |echo: &&Echo| !self.quirks.has(Quirk::RefusesEcho) && echo.issuer == self.issuer();
                let echo = step.echo.as_ref().filter(is_ours).map(|echo| &echo.fields);
                let takes_id = |id: &str| takes_id(self.vendor, id) || echo.is_some_and(|echo| vouches_for(echo, id));
                let sent = |call| SentCall::new(call, &self.names, takes_id, &mut cursor.ids);
                let calls = step.calls.iter().map(sent).collect();
                messages.push(Message::Agent { text, calls, echo });
                cursor.last = if step.calls.is_empty() { Last::Reply } else { Last::Question };
            }
            cursor.steps = turn.steps.len();
        }
        messages
    }
}

impl Cursor {
    /// What a request must add, since it may not be empty or end with the agent's words.
    pub fn closing_message(&self) -> Option<Message<'static>> {
        match self.last {
            Last::Nothing => Some(Message::User(OPENING)),
            Last::Reply => Some(Message::User(SILENCE)),
            Last::Question => None,
        }
    }
}

/// A server takes back an id of its own however long it is, and gateways keep Gemini's signatures in theirs.
fn vouches_for(echo: &Value, id: &str) -> bool {
    echo["has_long_ids"] == true || items_of(echo).iter().any(|item| item["call_id"] == id)
}

fn user_message(turn: &Turn) -> Option<Message<'_>> {
    if turn.has_picture() {
        let is_blank = |part: &UserPart| matches!(part, UserPart::Text(text) if text.trim().is_empty());
        return Some(Message::UserParts(turn.parts.iter().filter(|part| !is_blank(part)).collect()));
    }
    (!turn.user.trim().is_empty()).then_some(Message::User(&turn.user))
}

impl<'a> SentCall<'a> {
    fn new(
        call: &'a ToolCall,
        names: &WireNames<'_>,
        takes_id: impl Fn(&str) -> bool,
        used: &mut HashSet<String>,
    ) -> Self {
        let mut id = Cow::Borrowed(call.id.as_str());
        let mut number = used.len();
        while id.is_empty() || !takes_id(&id) || !used.insert(id.to_string()) {
            number += 1;
            // Nine letters and digits suit every provider.
            id = format!("c{number:08}").into();
        }
        Self { id, name: names.sent(&call.name), call }
    }

    /// Servers parse the arguments of earlier calls, so broken ones go back inside an object.
    pub fn args(&self) -> Box<RawValue> {
        let args = match &self.call.args {
            Value::Object(_) => return self.call.exact_args(),
            Value::Null => json!({}),
            broken => json!({"invalid_arguments": broken}),
        };
        ToolCall { args, ..ToolCall::default() }.exact_args()
    }

    pub fn result(&self) -> Cow<'a, str> {
        self.call.answer.as_ref().map_or("(no result)".into(), Answer::content)
    }
}

/// The message in the order that its echo has. Calls come from the transcript, so that each matches its result.
pub(super) fn parts_of<'a>(
    text: &'a str,
    calls: &'a [SentCall<'a>],
    echo: Option<&'a Value>,
    call_type: &str,
) -> Vec<Part<'a>> {
    let mut calls = calls.iter();
    let echoed = |part: &'a Value| match part["type"] == call_type {
        true => calls.next().map(|call| Part::Call(call, Some(part))),
        false => Some(Part::Echoed(part)),
    };
    let mut parts: Vec<Part<'_>> = match echo {
        Some(echo) => items_of(echo).iter().filter_map(echoed).collect(),
        None => Vec::from_iter((!text.is_empty()).then_some(Part::Text(text))),
    };
    parts.extend(calls.map(|call| Part::Call(call, None)));
    parts
}

/// Providers want `type` even on a tool without parameters, and OpenAI wants `properties` too.
pub(super) fn parameters_of(tool: &Tool) -> Cow<'_, Value> {
    if tool.parameters.get("type").is_some() && tool.parameters.get("properties").is_some() {
        return Cow::Borrowed(&tool.parameters);
    }
    let mut schema = tool.parameters.as_object().cloned().unwrap_or_default();
    schema.entry("type").or_insert("object".into());
    schema.entry("properties").or_insert(json!({}));
    Cow::Owned(schema.into())
}

/// Small models answer a schema with a copy of it, but can fill in a form. Its blanks are not JSON, so that a copy
/// of the form is no answer.
fn shape_of(schema: &Value) -> String {
    match (schema["properties"].as_object(), schema["type"].as_str()) {
        (Some(fields), _) => {
            let fields: Vec<String> =
                fields.iter().map(|(name, of)| format!("{}: {}", json!(name), shape_of(of))).collect();
            format!("{{{}}}", fields.join(", "))
        }
        _ if let Some(choices) = schema["enum"].as_array() => {
            format!("<{}>", choices.iter().map(Value::to_string).collect::<Vec<_>>().join(" or "))
        }
        (_, Some("array")) => format!("[{}]", shape_of(&schema["items"])),
        (_, Some("boolean")) => "<true or false>".into(),
        (_, kind) => format!("<{}>", kind.unwrap_or("value")),
    }
}
