//! A tool call and its answer.

use std::borrow::Cow;
use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{State, is_default};
use crate::text::mend_surrogates;

/// The fewest digits of an integer that does not fit in 64 bits.
const LONG_INTEGER_DIGITS: usize = 19;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object, or the raw string when the model wrote something that is not JSON. Null when a log or an
    /// outside agent did not say.
    pub args: Value,
    /// JSON pointers to the integers that are too long for 64 bits. `args` has their digits as strings, as a suite
    /// file does, and they are numbers again wherever the call is sent.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub long_integers: BTreeSet<String>,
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
    /// By a rule that the author wrote, and no person has reviewed.
    Invented,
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
    /// A call whose arguments are read by [`ToolCall::parse_args`], but with no integer rounded.
    pub fn from_text(id: impl Into<String>, name: impl Into<String>, args: &str) -> Self {
        let mut call = Self { id: id.into(), name: name.into(), args: Self::parse_args(args), ..Self::default() };
        let is_long = |digits: &str| digits.len() >= LONG_INTEGER_DIGITS;
        if call.args.is_object() && args.split(|c: char| !c.is_ascii_digit()).any(is_long) {
            call.keep_digits(mend_surrogates(args).trim(), "");
        }
        call
    }

    /// `json` is the text of the argument at `pointer`.
    fn keep_digits(&mut self, json: &str, pointer: &str) {
        let Some(value) = self.args.pointer_mut(pointer) else { return };
        if value.is_f64() && json != "-0" && !json.contains(['.', 'e', 'E']) {
            *value = json.into();
            self.long_integers.insert(pointer.into());
        } else if let Ok(fields) = serde_json::from_str::<IndexMap<String, &RawValue>>(json) {
            fields.iter().for_each(|(key, field)| self.keep_digits(field.get(), &pointer_to(pointer, key)));
        } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
            items.iter().enumerate().for_each(|(at, item)| self.keep_digits(item.get(), &format!("{pointer}/{at}")));
        }
    }

    /// Reads arguments as models write them: no text means no arguments, and broken JSON is kept as it came.
    pub fn parse_args(text: &str) -> Value {
        if text.trim().is_empty() {
            return json!({});
        }
        serde_json::from_str(&mend_surrogates(text)).unwrap_or_else(|_| text.into())
    }

    /// The arguments as wire protocols carry them.
    pub fn args_text(&self) -> Cow<'_, str> {
        match &self.args {
            Value::Null => "{}".into(),
            args if self.long_integers.is_empty() => as_text(args),
            _ => self.exact_args().get().to_owned().into(),
        }
    }

    /// For a call that has to be answered or sent on, although nobody said what its arguments were.
    pub fn assume_no_args(&mut self) {
        if self.args.is_null() {
            self.args = json!({});
        }
    }

    /// The arguments as JSON, with every integer as the model wrote it.
    pub fn exact_args(&self) -> Box<RawValue> {
        let json = if self.long_integers.is_empty() { self.args.to_string() } else { self.exact(&self.args, "") };
        RawValue::from_string(json).expect("it was written as JSON")
    }

    /// The arguments with the types that the model gave them, for a schema to judge. A long integer is rounded.
    pub fn typed_args(&self) -> Cow<'_, Value> {
        match self.long_integers.is_empty() {
            true => Cow::Borrowed(&self.args),
            false => Cow::Owned(Self::parse_args(self.exact_args().get())),
        }
    }

    fn exact(&self, value: &Value, pointer: &str) -> String {
        match value {
            Value::String(digits) if self.long_integers.contains(pointer) && is_number(digits) => digits.clone(),
            Value::Object(fields) => {
                let field = |(key, field): (&String, &Value)| {
                    format!("{}:{}", json!(key), self.exact(field, &pointer_to(pointer, key)))
                };
                format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(","))
            }
            Value::Array(items) => {
                let item = |(at, item)| self.exact(item, &format!("{pointer}/{at}"));
                format!("[{}]", items.iter().enumerate().map(item).collect::<Vec<_>>().join(","))
            }
            other => other.to_string(),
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
            Self::Invented => "invented",
            Self::Stubbed => "stubbed",
            Self::Live => "live",
            Self::Rejected => "rejected",
            Self::Unanswered => "unanswered",
            Self::Recorded => "recorded",
        }
    }
}

fn pointer_to(object: &str, key: &str) -> String {
    format!("{object}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Masking a key may have changed the digits since they were read.
fn is_number(text: &str) -> bool {
    text.parse::<serde_json::Number>().is_ok()
}

fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(other.to_string()),
    }
}
