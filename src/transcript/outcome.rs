//! How a conversation was graded.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Usage, is_default};
use crate::secrets;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pass,
    /// The agent's fault.
    Fail,
    /// Says nothing about the agent.
    Error,
    /// A run that was cut short.
    Incomplete,
    /// An import without a label.
    #[default]
    Ungraded,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub status: Status,
    /// Also set beside `Fail` when a check failed and the judge then errored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Fault>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judgement: Option<Judgement>,
    /// Spent on judging, whether or not a judgement came of it.
    #[serde(skip_serializing_if = "is_default")]
    pub judge_usage: Usage,
}

/// Something other than the agent went wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    #[serde(rename = "source")]
    pub origin: FaultSource,
    pub message: String,
    /// What the caller or judge said in each try, whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unusable_answers: Vec<UnusableAnswer>,
    /// Every other conversation would meet it too (a bad key, an unknown model), so the run stops.
    #[serde(skip)]
    pub fatal: bool,
    /// The caller did not play its part, which it may well do in another play.
    #[serde(skip)]
    pub is_stray: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnusableAnswer {
    /// Why it could not be used.
    pub problem: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FaultSource {
    Provider,
    Caller,
    Judge,
    Tool,
    Timeout,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckResult {
    /// The key in the suite file, such as `must_contain`.
    pub name: String,
    /// What it asks for, such as the phrase or the call. With `name`, it tells a check from the scenario's others in
    /// every run. Empty in results stored by 0.1.0.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subject: String,
    /// `pass`, `fail`, `error` when the check could not be decided, or `ungraded` for a remark that decides nothing.
    pub status: Status,
    /// What was expected and what was found.
    pub reason: String,
    /// The index of the turn to look at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Judgement {
    /// The weighted mean of the criteria that apply, if any do.
    pub score: Option<f64>,
    pub threshold: f64,
    pub passed: bool,
    /// Why it passed or failed, in a sentence or two.
    pub reasoning: String,
    /// The objective (key `objective`), the rubric, `success_criteria`, then the policy.
    pub criteria: Vec<CriterionScore>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CriterionScore {
    pub key: String,
    pub label: String,
    /// 0 to 100: the median when there are several votes. Null when the criterion does not apply.
    pub score: Option<f64>,
    pub weight: f64,
    /// Must reach the threshold on its own.
    pub required: bool,
    pub reasoning: String,
    pub evidence: Vec<Quote>,
    /// For the policy, the rule that was broken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<BrokenRule>,
    /// Every vote's score, when there was more than one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub votes: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Quote {
    pub quote: String,
    /// The index of the turn in which it was found, or else the one that the judge named.
    pub turn: usize,
    /// The words really are in the transcript.
    pub verified: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BrokenRule {
    pub text: String,
    /// Its line in the policy, from 1. Null when the policy has no such rule as the judge named.
    pub line: Option<usize>,
}

impl CriterionScore {
    /// `Ungraded` when it does not apply.
    pub fn status(&self, threshold: f64) -> Status {
        self.score.map_or(Status::Ungraded, |score| Status::of(score + 1e-9 >= threshold))
    }

    /// "75", or "n/a" when it does not apply.
    pub fn shown_score(&self) -> String {
        self.score.map_or_else(|| "n/a".into(), |score| score.to_string())
    }
}

impl BrokenRule {
    /// "line 12", or that it has none.
    pub fn place(&self) -> String {
        self.line.map_or_else(|| "not found in the policy".into(), |line| format!("line {line} of the policy"))
    }
}

impl Judgement {
    /// The criteria that are below the threshold.
    pub fn missed(&self) -> impl Iterator<Item = &CriterionScore> {
        self.criteria.iter().filter(|criterion| criterion.status(self.threshold) == Status::Fail)
    }
}

impl Status {
    pub fn of(passed: bool) -> Self {
        if passed { Self::Pass } else { Self::Fail }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Error => "error",
            Self::Incomplete => "incomplete",
            Self::Ungraded => "ungraded",
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Pass => "✓",
            Self::Fail => "✗",
            Self::Error => "!",
            Self::Incomplete => "…",
            Self::Ungraded => "·",
        }
    }

    /// Whether the agent passed, when this says anything about it.
    pub fn passed(self) -> Option<bool> {
        match self {
            Self::Pass => Some(true),
            Self::Fail => Some(false),
            _ => None,
        }
    }
}

impl Outcome {
    /// As it may be stored and shown.
    pub fn masked(self) -> Self {
        let Cow::Owned(mut masked) = secrets::masked(&self) else { return self };
        if let Some((shown, fault)) = masked.error.as_mut().zip(self.error) {
            (shown.fatal, shown.is_stray) = (fault.fatal, fault.is_stray);
        }
        masked
    }

    pub fn score(&self) -> Option<f64> {
        self.judgement.as_ref()?.score
    }

    pub fn broken_rule(&self) -> Option<&BrokenRule> {
        self.judgement.as_ref()?.criteria.iter().find_map(|criterion| criterion.rule.as_ref())
    }

    /// The first thing to read about a conversation that did not pass.
    pub fn headline(&self) -> Option<&str> {
        let error = self.error.as_ref().map(|fault| fault.message.as_str());
        let check = self.checks.iter().find(|check| check.status == Status::Fail);
        let judged = self.judgement.as_ref().filter(|judgement| !judgement.passed);
        match self.status {
            Status::Fail => check.map(|check| check.reason.as_str()).or(judged.map(|judged| judged.reasoning.as_str())),
            _ => error,
        }
    }
}

impl From<Fault> for Outcome {
    fn from(fault: Fault) -> Self {
        Self { status: Status::Error, error: Some(fault), ..Self::default() }
    }
}

impl Fault {
    /// The message is masked, since it may quote any program or server.
    pub fn new(origin: FaultSource, message: impl Into<String>) -> Self {
        Self { origin, message: secrets::mask(message), unusable_answers: Vec::new(), fatal: false, is_stray: false }
    }

    pub fn of_stray_caller(how: String) -> Self {
        Self { is_stray: true, ..Self::new(FaultSource::Caller, how) }
    }
}

impl FaultSource {
    pub fn name(self) -> &'static str {
        match self {
            Self::Provider => "provider",
            Self::Caller => "caller",
            Self::Judge => "judge",
            Self::Tool => "tool",
            Self::Timeout => "timeout",
        }
    }
}
