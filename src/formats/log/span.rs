//! One operation of a trace, in the same terms whoever recorded it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::payload::{parsed, replies, request};
use super::sent::Outline;
use crate::formats::measures::{read_usage, time};
use crate::formats::{at, text_of};
use crate::transcript::Usage;

/// The names that applications give to a conversation's id.
pub(super) const SESSION: [&str; 6] =
    ["session_id", "sessionId", "thread_id", "threadId", "conversation_id", "conversationId"];

const STOP_REASON: [&str; 6] = [
    "finish_reason",
    "finishReason",
    "stop_reason",
    "stopReason",
    "response_metadata.finish_reason",
    "response_metadata.stop_reason",
];

pub(super) const NOT_JSON: &str = "its messages are not JSON; if they are cut, raise the exporter's limit on length";

/// All that is small about an operation. Its [`Content`] is kept apart, and read when its turn comes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Span {
    pub trace: String,
    pub session: String,
    /// Microseconds since 1970.
    pub start: Option<i64>,
    pub(super) end: Option<i64>,
    pub(super) id: String,
    pub(super) parent: String,
    pub(super) name: String,
    pub(super) kind: Kind,
    /// It is a guardrail or an evaluator, whose requests are about the conversation.
    pub(super) is_check: bool,
    /// Its content has what was asked and, unless it is a model's, what was answered or that it failed.
    pub(super) has_messages: bool,
    pub(super) error: Option<String>,
    pub(super) usage: Option<Usage>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    Model,
    Tool,
    /// An agent, a chain or a whole trace, whose input and output may be a turn.
    Outer,
    /// One message of a list.
    Message,
    #[default]
    Other,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Content {
    pub(super) input: Vec<Value>,
    pub(super) output: Vec<Value>,
    /// The reason that it gives for stopping is a call.
    pub(super) ends_in_call: bool,
    pub(super) outline: Outline,
    /// Of a tool: its call, with the result.
    pub(super) call: Value,
    /// Why it cannot be read.
    pub(super) problem: Option<String>,
}

impl Span {
    /// Whether it has something to say of a conversation. Most spans of a service are of other things.
    pub fn tells(&self) -> bool {
        self.has_messages || matches!(self.kind, Kind::Model | Kind::Tool | Kind::Message)
    }

    /// Reads its input and output as its kind has them.
    pub(super) fn with(mut self, input: &Value, output: &Value, call_id: Option<&Value>) -> (Self, Content) {
        let mut content = Content::default();
        match self.kind {
            Kind::Tool => content.call = self.call(input, output, call_id),
            Kind::Model | Kind::Outer => {
                let (asked, answered) = (request(input), replies(output, self.kind == Kind::Model));
                let is_cut = |value: &Value, starts: &[&str]| {
                    parsed(value).as_str().is_some_and(|text| starts.iter().any(|start| text.starts_with(start)))
                };
                // A model's own reply may be an object that it did not finish.
                if self.kind == Kind::Model && (is_cut(input, &["[{", "[[{", "{\""]) || is_cut(output, &["[{\"role\""]))
                {
                    content.problem = Some(NOT_JSON.into());
                }

                let has_end = answered.is_some() || self.error.is_some();
                self.has_messages = asked.is_some() && (self.kind == Kind::Model || has_end);
                let output = parsed(output);
                self.usage = self.usage.or_else(|| read_usage(&output));
                (content.input, content.output) = (asked.unwrap_or_default(), answered.unwrap_or_default());
                if self.kind == Kind::Outer {
                    content.outline = Outline::of(input, &content.input, &output);
                }
                let holders = [&*output, &output["choices"][0]].into_iter().chain(content.output.last());
                content.ends_in_call = holders.filter_map(|holder| at(holder, &STOP_REASON)).any(means_call);
            }
            Kind::Message | Kind::Other => {}
        }
        (self, content)
    }

    fn call(&self, input: &Value, output: &Value, id: Option<&Value>) -> Value {
        let (input, output) = (parsed(input), parsed(output));
        // LangSmith wraps what is no object, and LangChain's tools return a message.
        let output =
            output.get("output").filter(|_| output.as_object().is_some_and(|it| it.len() == 1)).unwrap_or(&output);
        let message =
            [output, &output["data"], &output["kwargs"]].into_iter().find(|it| it["tool_call_id"].is_string());
        let mut call = serde_json::json!({
            "name": self.name,
            "id": id.or(message.map(|message| &message["tool_call_id"])),
            "error": self.error,
            "status": message.map(|message| &message["status"]),
        });
        if input.is_object() {
            call["args"] = input.into_owned();
        }
        let result = message.map_or(output, |message| &message["content"]);
        if !result.is_null() {
            call["result"] = parsed(result).into_owned();
        }
        call
    }
}

/// Takes the name that OpenInference or Langfuse gives a kind of span.
pub(super) fn is_check(kind: &str) -> bool {
    ["guardrail", "evaluator"].iter().any(|name| kind.eq_ignore_ascii_case(name))
}

/// Whether a model gives this reason for stopping when it has called a tool.
pub(super) fn means_call(reason: &Value) -> bool {
    let reason = reason.as_str().unwrap_or_default().to_lowercase().replace(['_', '-'], "");
    ["toolcall", "toolcalls", "tooluse", "functioncall"].contains(&&*reason)
}

/// A row of a table of messages names its conversation, and may be out of order.
pub(super) fn of_message(message: Value) -> (Span, Content) {
    let row = if message.get("role").is_some() { &message } else { &Value::Null };
    let span = Span {
        session: word(row, &SESSION),
        start: time(row, &["timestamp", "created_at", "createdAt"]),
        kind: Kind::Message,
        ..Span::default()
    };
    (span, Content { input: vec![message], ..Content::default() })
}

/// The first of `paths` that is filled, as text.
pub(super) fn word(holder: &Value, paths: &[&str]) -> String {
    let mut words = paths.iter().map(|path| text_of(at(holder, &[path])).trim().to_owned());
    words.find(|word| !word.is_empty()).unwrap_or_default()
}
