//! The checks that a scenario or one of its turns asks for. `grade` decides them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Agent, Program};
use crate::transcript::{State, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checks {
    #[serde(skip_serializing_if = "is_default")]
    pub expected_tool_calls: Vec<ExpectedCall>,
    #[serde(skip_serializing_if = "is_default")]
    pub forbidden_tool_calls: Vec<ExpectedCall>,
    #[serde(skip_serializing_if = "is_default")]
    pub must_contain: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub must_not_contain: Vec<String>,
    /// Regular expressions that the loader has compiled once, to be sure of them.
    #[serde(skip_serializing_if = "is_default")]
    pub must_match: Vec<String>,
    /// One from `defaults`, one of the scenario's own, or both.
    #[serde(skip_serializing_if = "is_default")]
    pub trajectories: Vec<Trajectory>,
    #[serde(skip_serializing_if = "is_default")]
    pub expected_state: State,
    /// For each turn.
    #[serde(skip_serializing_if = "is_default")]
    pub max_latency_ms: Option<u64>,
    /// The agent's cost alone.
    #[serde(skip_serializing_if = "is_default")]
    pub max_cost_cents: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub check_commands: Vec<Program>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExpectedCall {
    pub name: String,
    /// `None` matches any arguments.
    #[serde(skip_serializing_if = "is_default")]
    pub args: Option<Map<String, Value>>,
    /// The call's own `match`, or else its trajectory's `args`.
    #[serde(skip_serializing_if = "is_default")]
    pub matching: ArgsMatch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ArgsMatch {
    #[default]
    Partial,
    Exact,
    Ignore,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trajectory {
    pub mode: TrajectoryMode,
    pub calls: Vec<ExpectedCall>,
    #[serde(skip_serializing_if = "is_default")]
    pub only: Only,
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_failed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrajectoryMode {
    Strict,
    #[default]
    InOrder,
    Unordered,
    Superset,
    Subset,
}

/// The calls that a trajectory grades.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Only {
    #[default]
    All,
    Writes,
    Tools(Vec<String>),
}

impl Checks {
    /// Every tool that these checks name.
    pub fn tool_names(&self) -> impl Iterator<Item = &str> {
        let in_trajectories = self.trajectories.iter().flat_map(|trajectory| &trajectory.calls);
        let calls = self.expected_tool_calls.iter().chain(&self.forbidden_tool_calls).chain(in_trajectories);
        let only = self.trajectories.iter().flat_map(|trajectory| match &trajectory.only {
            Only::Tools(names) => names.as_slice(),
            _ => &[],
        });
        calls.map(|call| call.name.as_str()).chain(only.map(String::as_str))
    }
}

impl Only {
    pub fn grades(&self, tool: &str, agent: &Agent) -> bool {
        match self {
            Self::All => true,
            Self::Writes => !agent.is_read_only(tool),
            Self::Tools(names) => names.iter().any(|name| name == tool),
        }
    }
}

impl TrajectoryMode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Strict => "strict",
            Self::InOrder => "in_order",
            Self::Unordered => "unordered",
            Self::Superset => "superset",
            Self::Subset => "subset",
        }
    }
}

impl std::fmt::Display for ExpectedCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.args {
            Some(args) if self.matching != ArgsMatch::Ignore => {
                write!(f, "{} {}", self.name, crate::text::excerpt(&Value::Object(args.clone()).to_string(), 120))
            }
            _ => f.write_str(&self.name),
        }
    }
}
