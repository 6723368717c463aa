//! One event of a stream, and what its names say about it.

use heck::ToSnakeCase;
use serde_json::Value;

use crate::formats::call::ID;
use crate::formats::failure::bad_status;
use crate::formats::{field, has_error, text_of};
use crate::secrets;

const ERRORS: [&str; 7] = ["error", "exception", "fail", "abort", "cancelled", "canceled", "timeout"];
/// How an event may be named that is about the agent's work, and not about a thing such as an order.
const OF_THE_WORK: [&str; 21] = [
    "done", "end", "fin", "complet", "stop", "close", "run", "task", "job", "workflow", "agent", "stream", "message",
    "response", "chat", "turn", "generat", "infer", "predict", "answer", "reply",
];
/// These name no thing by themselves. A `request` is the user's, but a `refund_request` is a thing.
const OF_ANYTHING: [&str; 22] = [
    "status",
    "state",
    "result",
    "update",
    "updated",
    "change",
    "changed",
    "event",
    "info",
    "progress",
    "summary",
    "request",
    "session",
    "execution",
    "executor",
    "graph",
    "pipeline",
    "flow",
    "crew",
    "llm",
    "model",
    "api",
];

/// A server-sent event, or a line of JSON.
pub struct Event {
    /// Empty unless it was sent with an `event:` field.
    pub name: String,
    pub data: String,
    /// Null when the data is not JSON.
    pub json: Value,
}

impl Event {
    pub fn new(name: &str, data: String) -> Self {
        let name = if name == "message" { "" } else { name };
        Self { name: name.into(), json: serde_json::from_str(&data).unwrap_or_default(), data }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.data.trim(), "[DONE]" | "[END]")
    }

    /// It only keeps the connection open.
    pub fn is_ping(&self) -> bool {
        ["ping", "heartbeat", "keepalive", "keep_alive"].contains(&self.kind().0.as_str())
            || (self.name.is_empty() && self.data.is_empty())
    }

    /// Fails if it reports that the agent did. A tool's error is only that call's result.
    pub fn check_error(&self) -> Result<(), String> {
        let kind = self.kind();
        let is_error = kind.has(&ERRORS)
            || ["error", "failed"].contains(&text_of(self.json.get("status")).to_lowercase().as_str())
            || has_error(&self.json)
            || self.data.starts_with("[ERROR]");
        // The outermost name decides, since the type of an `error` event only tells its cause.
        let mut names = kind.0.split(' ').map(|name| Kind(name.into()));
        let is_tools = names.find(|name| name.is_of_tool() || name.has(&ERRORS)).is_some_and(|name| name.is_of_tool());
        // An exception that names no call was not caught.
        let names_call = field(&self.json, &ID).or(field(&self.json, &["name", "tool"])).is_some();
        let is_tools = is_tools && (names_call || !kind.has(&["exception"]));
        if is_error && !is_tools { Err(self.reported()) } else { Ok(()) }
    }

    /// Whether its fields say that something went wrong, which may be a step that the agent gets over.
    pub(super) fn shows_failure(&self) -> bool {
        let kind = self.kind();
        let names_no_thing = kind.words().all(|word| word.is_empty() || OF_ANYTHING.contains(&word));
        let is_of_reply = names_no_thing || kind.has(&OF_THE_WORK);
        !kind.is_of_tool() && [&self.json, &self.json["data"]].iter().any(|it| bad_status(it, is_of_reply).is_some())
    }

    pub(super) fn reported(&self) -> String {
        format!("reported an error in its stream: {}", self.shown())
    }

    /// The refusal of an event that `protocol` does not have.
    pub(super) fn foreign(&self, protocol: &str) -> String {
        self.check_error().err().unwrap_or_else(|| {
            format!(
                "sent an event that Etude cannot read as {protocol}: {}. For a stream of another kind, set `delta_path` \
                and no `protocol`",
                self.shown()
            )
        })
    }

    pub fn shown(&self) -> String {
        let data = match &self.json {
            Value::Null => secrets::excerpt(&self.data, 300),
            json => secrets::excerpt_json(json, 300),
        };
        if self.name.is_empty() { data } else { format!("`{}` {data}", secrets::excerpt(&self.name, 40)) }
    }

    pub(super) fn kind(&self) -> Kind {
        Kind::default().and(&self.name).and_that_of(&self.json)
    }

    /// The text under `key`, without which the event is none of `protocol`.
    pub(super) fn text(&self, key: &str, protocol: &str) -> Result<&str, String> {
        self.json[key].as_str().ok_or_else(|| self.foreign(protocol))
    }
}

/// All that an event is called, in snake case.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Kind(pub String);

impl Kind {
    pub fn and(mut self, name: &str) -> Self {
        let name = name.to_snake_case();
        if !self.0.contains(&name) {
            self.0 = if self.0.is_empty() { name } else { format!("{} {name}", self.0) };
        }
        self
    }

    pub fn and_that_of(self, holder: &Value) -> Self {
        let names = ["event", "type", "kind", "role"].iter().filter_map(|key| holder[key].as_str());
        // Only a first event may name the assistant, and it is of the same kind as the rest.
        names
            .filter(|name| *name != "assistant")
            .chain((holder["thought"] == true).then_some("thought"))
            .fold(self, Self::and)
    }

    /// Whether one of its words starts with one of these.
    pub fn has(&self, stems: &[&str]) -> bool {
        self.words().any(|word| stems.iter().any(|stem| word.starts_with(stem)))
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.split(['_', ' '])
    }

    pub fn is_of_reasoning(&self) -> bool {
        self.has(&["reason", "think", "thought"])
    }

    pub fn is_of_tool(&self) -> bool {
        self.has(&["tool", "function"])
    }
}
