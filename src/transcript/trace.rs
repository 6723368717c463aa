//! Turns in the public form that JSON reports, the API and `check_command` share.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{ToolCall, Turn};

#[derive(Debug, Serialize, JsonSchema)]
pub struct TraceTurn<'a> {
    pub index: usize,
    pub user_msg: &'a str,
    pub assistant_response: String,
    pub latency_ms: u64,
    /// The agent's input and output tokens.
    pub tokens_used: u64,
    pub tool_calls: Vec<TraceCall<'a>>,
    /// The whole turn comes from the scenario's `history`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(default)]
    pub history: bool,
    /// What an agent's own process logged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
    /// The scenario's goals that the caller raised here.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    #[schemars(default)]
    pub goals_raised: &'a [String],
    /// What an outside agent says that it drew on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub sources: Vec<&'a Value>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TraceCall<'a> {
    pub name: &'a str,
    pub args: &'a Value,
    pub result: Option<&'a Value>,
    /// `mocked`, `stubbed`, `live`, `rejected`, `unanswered` or `recorded`.
    pub source: Option<&'static str>,
    pub is_error: bool,
    /// For an unanswered call: a mock rule that is ready to paste.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggested_rule: Option<&'a str>,
}

/// `first` is the index of the first of `turns`.
pub fn trace(turns: &[Turn], first: usize) -> Vec<TraceTurn<'_>> {
    turns.iter().zip(first..).map(|(turn, index)| TraceTurn::new(turn, index)).collect()
}

impl<'a> TraceTurn<'a> {
    fn new(turn: &'a Turn, index: usize) -> Self {
        let logged: Vec<&str> =
            turn.steps.iter().map(|step| step.stderr.as_str()).filter(|log| !log.is_empty()).collect();
        Self {
            index,
            user_msg: &turn.user,
            assistant_response: turn.reply(),
            latency_ms: turn.latency_ms,
            tokens_used: turn.usage().tokens(),
            tool_calls: turn.calls().map(TraceCall::new).collect(),
            history: !turn.steps.is_empty() && turn.live_steps().next().is_none(),
            stderr: (!logged.is_empty()).then(|| logged.join("\n")),
            goals_raised: &turn.goals,
            sources: turn.steps.iter().flat_map(|step| &step.sources).collect(),
        }
    }
}

impl<'a> TraceCall<'a> {
    fn new(call: &'a ToolCall) -> Self {
        let answer = call.answer.as_ref();
        Self {
            name: &call.name,
            args: &call.args,
            result: answer.map(|answer| &answer.result),
            source: answer.map(|answer| answer.source.name()),
            is_error: answer.is_some_and(|answer| answer.is_error),
            suggested_rule: answer.and_then(|answer| answer.suggested_rule.as_deref()),
        }
    }
}
