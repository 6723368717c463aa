//! The API's request and response bodies. Their schemas are published.
//!
//! The types of requests only describe them: the suite loader is what reads and validates one.

use std::borrow::Cow;
use std::num::NonZeroU32;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use serde_json::{Map, Value};
use strum::VariantArray;

use crate::report::json::ResultReport;
use crate::suite::{ArgsMatch, CheckKind, RequestKind, TrajectoryMode};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Endpoint {
    DryRun,
    Simulation,
}

#[derive(JsonSchema)]
pub struct DryRunRequest {
    pub scenario: ScriptedScenario,
    /// False runs read-only tools for real, if the server was started with `--live-tools`.
    pub mock_tools: Option<bool>,
    /// A stored version of this agent, or the start of one.
    pub candidate_version: Option<Text>,
}

#[derive(JsonSchema)]
pub struct SimulationRequest {
    #[schemars(length(min = 1, max = 50))]
    pub scenarios: Vec<PersonaScenario>,
    /// The score that passes. The default is 75. A share such as 0.8 is refused.
    #[schemars(range(min = 0, max = 100))]
    pub threshold: Option<f64>,
    /// A label for the run.
    pub name: Option<Text>,
    /// A stored version of this agent, or the start of one.
    pub candidate_version: Option<Text>,
    /// False runs read-only tools for real, if the server was started with `--live-tools`.
    pub mock_tools: Option<bool>,
}

/// Text that is not blank.
#[derive(JsonSchema)]
#[schemars(inline)]
pub struct Text(#[schemars(regex(pattern = r"\S"))] pub String);

#[derive(JsonSchema)]
pub struct ScriptedScenario {
    #[schemars(length(min = 1, max = 20))]
    pub turns: Vec<ScriptedTurn>,
    pub opens: Option<Opens>,
    #[schemars(flatten)]
    pub checks: Checks,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum ScriptedTurn {
    Named {
        user_msg: Text,
    },
    #[schemars(rename_all = "camelCase")]
    CamelCase {
        user_msg: Text,
    },
    Bare(Text),
}

/// Every kind of check that a request may ask for.
pub struct Checks;

impl JsonSchema for Checks {
    fn schema_name() -> Cow<'static, str> {
        "Checks".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let property = |&kind: &CheckKind| {
            let mut schema = match kind {
                CheckKind::ExpectedToolCalls | CheckKind::ForbiddenToolCalls => {
                    generator.subschema_for::<Option<Vec<ExpectedCall>>>()
                }
                CheckKind::Trajectory => generator.subschema_for::<Option<Trajectory>>(),
                CheckKind::CallOrder => generator.subschema_for::<Option<Vec<CallOrder>>>(),
                CheckKind::MustContain | CheckKind::MustNotContain => generator.subschema_for::<Option<Vec<Text>>>(),
                CheckKind::MustContainAny => generator.subschema_for::<Option<Vec<Texts>>>(),
                CheckKind::MustMatch | CheckKind::MustNotMatch => generator.subschema_for::<Option<Texts>>(),
                CheckKind::MaxWords | CheckKind::MaxLatencyMs => generator.subschema_for::<Option<NonZeroU32>>(),
                CheckKind::ReplyJson => generator.subschema_for::<Option<ReplyJson>>(),
                CheckKind::ExpectedState => generator.subschema_for::<Option<Map<String, Value>>>(),
                CheckKind::MaxCostCents => generator.subschema_for::<Option<f64>>(),
                // A request can start no program.
                CheckKind::CheckCommand => return None,
            };
            schema.insert("description".into(), kind.about().into());
            Some((kind.name(), schema))
        };
        json_schema!({"type": "object", "properties": Value::from_iter(CheckKind::VARIANTS.iter().filter_map(property))})
    }
}

#[derive(JsonSchema)]
pub struct CallOrder {
    /// The call that must have succeeded.
    pub first: ExpectedCall,
    /// The tools that must wait for it, or `writes` or `all`.
    pub before: Texts,
}

/// `true` asks only that the last reply be JSON.
#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum ReplyJson {
    Detailed { schema: Option<Map<String, Value>>, has: Option<Map<String, Value>> },
    Any(bool),
}

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum ExpectedCall {
    Name(Text),
    Detailed { name: Text, args: Option<Map<String, Value>>, r#match: Option<ArgsMatch> },
}

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum Trajectory {
    Detailed {
        calls: Vec<ExpectedCall>,
        mode: Option<TrajectoryMode>,
        args: Option<ArgsMatch>,
        /// The tools to grade: a list of names, or `writes`.
        only: Option<Texts>,
        /// Leaves out calls that the tool answered with an error.
        ignore_failed: Option<bool>,
    },
    InOrder(Vec<ExpectedCall>),
}

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum Texts {
    One(Text),
    Several(Vec<Text>),
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct PersonaScenario {
    #[schemars(length(max = 200), regex(pattern = r"^[^\x00-\x1f\x7f-\x9f]+$"))]
    pub id: String,
    pub title: Text,
    pub persona: Persona,
    pub situation: Text,
    /// What the agent should achieve.
    pub objective: Text,
    /// What the persona knows, and tells only when asked.
    pub hidden_context: Option<Lines>,
    /// Who talks to whom, and where. The default is that of the agent's suite.
    pub setting: Option<Lines>,
    pub opens: Option<Opens>,
    /// What the persona is to bring up.
    #[schemars(length(max = 50))]
    pub goals: Option<Vec<Text>>,
    /// Facts for the judge alone.
    pub context: Option<Lines>,
    pub success_criteria: Option<Lines>,
    #[schemars(range(min = 1, max = 20))]
    pub max_turns: Option<u32>,
    #[schemars(length(max = 10))]
    pub rubric: Option<Vec<Criterion>>,
    /// How many times to play it.
    #[schemars(range(min = 1, max = 20))]
    pub repeats: Option<u32>,
    /// The share of its plays that must pass.
    #[schemars(range(min = 0, max = 1))]
    pub min_pass_rate: Option<f64>,
    #[schemars(flatten)]
    pub checks: Checks,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum Lines {
    One(String),
    Several(Vec<String>),
}

#[derive(JsonSchema)]
pub struct Persona {
    pub name: Text,
    /// What they are to the agent, such as patient or pupil.
    pub role: Option<String>,
    pub mood: Option<Mood>,
    pub background: Option<Lines>,
    pub style: Option<Lines>,
    pub language: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(extend("enum" = crate::suite::Persona::MOODS))]
pub struct Mood(pub String);

/// Who speaks first. The default is the user.
#[derive(JsonSchema)]
#[schemars(rename_all = "snake_case")]
pub enum Opens {
    User,
    Agent,
}

/// It needs a `key` or a `label`. Text alone is a label.
#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum Criterion {
    Detailed {
        key: Option<String>,
        label: Option<String>,
        description: Option<Lines>,
        /// When this has not happened, the criterion counts for nothing.
        #[schemars(rename = "appliesWhen")]
        applies_when: Option<Lines>,
        #[schemars(range(min = 0, max = 1000))]
        weight: Option<f64>,
        /// It must reach the threshold on its own.
        required: Option<bool>,
    },
    Label(Text),
}

#[derive(Serialize, JsonSchema)]
pub struct DryRun<'a> {
    pub agent_id: &'a str,
    pub agent_version: &'a str,
    pub run_id: &'a str,
    /// False only when read-only tools really were allowed to run.
    pub mock_tools: bool,
    #[serde(flatten)]
    pub result: ResultReport<'a>,
    pub notes: &'a [String],
}

#[derive(Serialize, JsonSchema)]
pub struct Health {
    pub status: &'static str,
    pub version: &'static str,
}

impl Endpoint {
    pub const ALL: [Self; 2] = [Self::DryRun, Self::Simulation];

    pub fn name(self) -> &'static str {
        match self {
            Self::DryRun => "dry-run",
            Self::Simulation => "persona-simulation",
        }
    }

    pub fn path(self) -> String {
        format!("/api/v1/agents/{{id}}/{}", self.name())
    }

    pub fn takes(self) -> RequestKind {
        match self {
            Self::DryRun => RequestKind::DryRun,
            Self::Simulation => RequestKind::Simulation,
        }
    }
}
