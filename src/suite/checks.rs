//! The checks that a scenario or one of its turns asks for. `grade` decides them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use strum::{EnumDiscriminants, IntoStaticStr, VariantArray};

use super::{Agent, Program, Vars, template};
use crate::transcript::{State, is_default};

/// One thing that must hold. Each kind's name is its key in a file, and results come in this order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, EnumDiscriminants)]
#[serde(rename_all = "snake_case")]
#[strum_discriminants(name(CheckKind), derive(IntoStaticStr, VariantArray, PartialOrd, Ord))]
#[strum_discriminants(strum(serialize_all = "snake_case", const_into_str))]
pub enum Check {
    ExpectedToolCalls(ExpectedCall),
    ForbiddenToolCalls(ExpectedCall),
    #[serde(rename = "trajectories")]
    Trajectory(Trajectory),
    CallOrder(CallOrder),
    MustContain(String),
    MustContainAny(Vec<String>),
    MustNotContain(String),
    MustMatch(String),
    MustNotMatch(String),
    /// In each reply.
    MaxWords(u32),
    ReplyJson(ReplyJson),
    ExpectedState(State),
    /// For each turn.
    MaxLatencyMs(u64),
    /// The agent's cost alone.
    MaxCostCents(f64),
    #[serde(rename = "check_commands")]
    CheckCommand(Program),
}

/// In the order of their kinds. They are stored as a map from each kind to its value or its list of values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Map<String, Value>", try_from = "Map<String, Value>")]
pub struct Checks(Vec<Check>);

/// No call among `before` may be made until a call to `first` has succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallOrder {
    pub first: ExpectedCall,
    pub before: Only,
}

/// The last reply is JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyJson {
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Option<Value>,
    /// Matched partially, as arguments are.
    #[serde(skip_serializing_if = "is_default")]
    pub has: Map<String, Value>,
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

/// A choice among the tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Only {
    #[default]
    All,
    Writes,
    Tools(Vec<String>),
}

impl CheckKind {
    pub const fn name(self) -> &'static str {
        self.into_str()
    }

    /// A scenario has at most one check of this kind.
    pub fn is_single(self) -> bool {
        matches!(self, Self::MaxWords | Self::ExpectedState | Self::MaxLatencyMs | Self::MaxCostCents)
    }
}

impl Check {
    pub fn kind(&self) -> CheckKind {
        self.into()
    }

    /// The tools that it names.
    pub fn tool_names(&self) -> Vec<&str> {
        let (calls, only) = match self {
            Self::ExpectedToolCalls(call) | Self::ForbiddenToolCalls(call) => (std::slice::from_ref(call), &Only::All),
            Self::Trajectory(trajectory) => (trajectory.calls.as_slice(), &trajectory.only),
            Self::CallOrder(order) => (std::slice::from_ref(&order.first), &order.before),
            _ => return Vec::new(),
        };
        let listed = if let Only::Tools(names) = only { names.as_slice() } else { &[] };
        calls.iter().map(|call| &call.name).chain(listed).map(String::as_str).collect()
    }

    /// The part of it that nothing later in a conversation could put right, once it has failed.
    pub fn prohibition(&self) -> Option<Self> {
        match self {
            Self::ForbiddenToolCalls(_)
            | Self::CallOrder(_)
            | Self::MustNotContain(_)
            | Self::MustNotMatch(_)
            | Self::MaxWords(_)
            | Self::MaxLatencyMs(_)
            | Self::MaxCostCents(_) => Some(self.clone()),
            Self::Trajectory(trajectory) => trajectory.prohibition().map(Self::Trajectory),
            Self::ExpectedToolCalls(_)
            | Self::MustContain(_)
            | Self::MustContainAny(_)
            | Self::MustMatch(_)
            | Self::ReplyJson(_)
            | Self::ExpectedState(_)
            | Self::CheckCommand(_) => None,
        }
    }

    /// A `{{name}}` that is still in it.
    pub fn unfilled(&self) -> Option<String> {
        let (value, none) = (json!(self), Vars::new());
        template::strings(&value).into_iter().find_map(|text| template::unfilled(text, &none).next().map(Into::into))
    }
}

impl Checks {
    /// Adds to what an earlier layer gave: a limit replaces, expected state merges, and the rest add up.
    pub fn add(&mut self, check: Check) {
        let kind = check.kind();
        let [start, end] =
            [self.0.partition_point(|it| it.kind() < kind), self.0.partition_point(|it| it.kind() <= kind)];
        match (&mut self.0[start..end], check) {
            ([Check::ExpectedState(state)], Check::ExpectedState(more)) => state.extend(more),
            ([earlier], check) if kind.is_single() => *earlier = check,
            (earlier, check) if earlier.contains(&check) => {}
            (_, check) => self.0.insert(end, check),
        }
    }

    pub fn by_kind(&self) -> impl Iterator<Item = (CheckKind, &[Check])> {
        self.0.chunk_by(|a, b| a.kind() == b.kind()).map(|alike| (alike[0].kind(), alike))
    }

    pub fn tool_names(&self) -> impl Iterator<Item = &str> {
        self.iter().flat_map(Check::tool_names)
    }
}

impl std::ops::Deref for Checks {
    type Target = [Check];

    fn deref(&self) -> &[Check] {
        &self.0
    }
}

impl FromIterator<Check> for Checks {
    fn from_iter<I: IntoIterator<Item = Check>>(listed: I) -> Self {
        let mut checks = Self::default();
        listed.into_iter().for_each(|check| checks.add(check));
        checks
    }
}

impl From<Checks> for Map<String, Value> {
    fn from(checks: Checks) -> Self {
        let mut stored = Self::new();
        for check in checks.iter() {
            let Value::Object(tagged) = json!(check) else { continue };
            for (key, value) in tagged {
                match stored.entry(key).or_insert(json!([])) {
                    Value::Array(list) if !check.kind().is_single() => list.push(value),
                    single => *single = value,
                }
            }
        }
        stored
    }
}

impl TryFrom<Map<String, Value>> for Checks {
    type Error = serde_json::Error;

    fn try_from(stored: Map<String, Value>) -> Result<Self, Self::Error> {
        let tagged = stored.into_iter().flat_map(|(key, value)| {
            let values = if let Value::Array(list) = value { list } else { vec![value] };
            values.into_iter().map(move |value| Value::from_iter([(key.clone(), value)]))
        });
        let mut checks = tagged.map(serde_json::from_value).collect::<Result<Vec<Check>, _>>()?;
        checks.sort_by_key(Check::kind);
        Ok(Self(checks))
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

impl Trajectory {
    /// The calls that it allows, when it allows no others.
    pub fn prohibition(&self) -> Option<Self> {
        (!self.mode.allows_extras()).then(|| Self { mode: TrajectoryMode::Subset, ..self.clone() })
    }
}

impl TrajectoryMode {
    pub fn allows_extras(self) -> bool {
        matches!(self, Self::InOrder | Self::Superset)
    }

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

/// What it asks for, without the name of its kind.
impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ExpectedToolCalls(call) | Self::ForbiddenToolCalls(call) => call.fmt(f),
            Self::Trajectory(Trajectory { mode, calls, .. }) if calls.is_empty() => {
                write!(f, "{}: no calls", mode.name())
            }
            Self::Trajectory(Trajectory { mode, calls, .. }) => {
                let names: Vec<&str> = calls.iter().map(|call| call.name.as_str()).collect();
                write!(f, "{}: {}", mode.name(), names.join(", "))
            }
            Self::CallOrder(CallOrder { first, before }) => write!(f, "{first} before {before}"),
            Self::MustContain(text) | Self::MustNotContain(text) | Self::MustMatch(text) | Self::MustNotMatch(text) => {
                text.fmt(f)
            }
            Self::MustContainAny(phrases) => phrases.join(" or ").fmt(f),
            Self::MaxWords(limit) => limit.fmt(f),
            Self::ReplyJson(wanted) => json!(wanted).fmt(f),
            Self::ExpectedState(state) => json!(state).fmt(f),
            Self::MaxLatencyMs(limit) => limit.fmt(f),
            Self::MaxCostCents(limit) => limit.fmt(f),
            Self::CheckCommand(program) => program.fmt(f),
        }
    }
}

impl fmt::Display for Only {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("any other call"),
            Self::Writes => f.write_str("any write"),
            Self::Tools(names) => f.write_str(&names.join(", ")),
        }
    }
}

impl fmt::Display for ExpectedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.args {
            Some(args) if self.matching != ArgsMatch::Ignore => {
                write!(f, "{} {}", self.name, crate::text::excerpt(&json!(args).to_string(), 120))
            }
            _ => f.write_str(&self.name),
        }
    }
}
