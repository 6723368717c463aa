//! A tool call and its answer.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{State, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object, or the raw string when the model wrote something that is not JSON. Null when a log or an
    /// outside agent did not say.
    pub args: Value,
    /// `None` until the sandbox has answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub result: Value,
    pub source: AnswerSource,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_error: bool,
    /// The state variables that this call changed, with their new values (null when removed).
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub state_changes: State,
    /// For an unanswered call: a mock rule that is ready to paste.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggested_rule: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnswerSource {
    /// By a mock rule or the suite's `backend`.
    Mocked,
    /// A write tool with no rules.
    Stubbed,
    /// By the real tool.
    Live,
    /// An unknown tool, or arguments that break its schema.
    Rejected,
    /// No rule matched.
    Unanswered,
    /// From `history` or an import.
    Recorded,
}

impl ToolCall {
    /// Reads arguments as models write them: no text means no arguments, and broken JSON is kept as it came.
    pub fn parse_args(text: &str) -> Value {
        if text.trim().is_empty() {
            return json!({});
        }
        serde_json::from_str(text).unwrap_or_else(|_| text.into())
    }

    /// The arguments as wire protocols carry them.
    pub fn args_text(&self) -> Cow<'_, str> {
        if self.args.is_null() { "{}".into() } else { as_text(&self.args) }
    }

    /// For a call that has to be answered or sent on, although nobody said what its arguments were.
    pub fn assume_no_args(&mut self) {
        if self.args.is_null() {
            self.args = json!({});
        }
    }

    pub fn was(&self, source: AnswerSource) -> bool {
        self.answer.as_ref().is_some_and(|answer| answer.source == source)
    }
}

impl Answer {
    pub fn ok(result: Value, source: AnswerSource) -> Self {
        Self { result, source, is_error: false, state_changes: State::new(), suggested_rule: None }
    }

    pub fn error(message: impl Into<Value>, source: AnswerSource) -> Self {
        Self { is_error: true, ..Self::ok(json!({"error": message.into()}), source) }
    }

    /// The result as the agent reads it.
    pub fn content(&self) -> Cow<'_, str> {
        as_text(&self.result)
    }
}

impl AnswerSource {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mocked => "mocked",
            Self::Stubbed => "stubbed",
            Self::Live => "live",
            Self::Rejected => "rejected",
            Self::Unanswered => "unanswered",
            Self::Recorded => "recorded",
        }
    }
}

fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(other.to_string()),
    }
}
