//! What the user wrote, validated. Runs store these types as their snapshot, so new fields need defaults.

mod agent;
mod checks;
mod conditions;
mod convert;
mod credentials;
mod declared;
mod dialects;
mod discover;
mod file;
mod from_env_file;
mod front_matter;
mod given;
mod http_agent;
mod load;
mod masking;
mod matcher;
mod mock;
mod model_id;
pub mod pattern;
mod problem;
mod prompt;
mod role;
mod rules;
mod scenario;
mod scripts;
mod selection;
mod shape;
mod size;
mod starter;
mod state;
mod syntax;
pub mod template;
mod tree;
mod value;
mod variables;
mod web_address;
mod write;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use agent::{Agent, AgentKind, McpServer, Program, Target, Tool};
pub use checks::{
    ArgsMatch, CallOrder, Check, CheckKind, Checks, ExpectedCall, Only, ReplyJson, Trajectory, TrajectoryMode,
};
pub use convert::{Converted, convert};
pub use declared::{Declared, shown_vars, unmasked_vars};
pub use dialects::standard_schema;
pub use discover::{Found, discover, discover_in, identity};
pub use file::{open_input, read_text, save};
pub use given::{give_vars, given_vars, today, undated};
pub use http_agent::{AgentProtocol, AgentSession, HttpAgent};
pub use load::{Loader, RequestKind, agent_schema, file_stem, is_agent_file, suite_schema};
pub use masking::shown_params;
pub use matcher::Matcher;
pub use mock::{FilledBy, MockRule};
pub use model_id::ModelId;
pub use problem::{Problem, Problems};
pub use role::{ByRole, Role};
pub use rules::{Rewrite, Rule, Sentence, rewritten, rules_of, sentences_of};
pub use scenario::{Criterion, Persona, Scenario, ScriptedTurn};
pub use scripts::Scripts;
pub use selection::Selection;
pub use shape::{ANY, Shape};
pub use starter::{Starter, is_stub, path_from, write_starter};
pub use state::{LayeredState, StateFile};
pub use syntax::Syntax;
pub use template::{Vars, substitute, substitute_json};
pub use web_address::WebAddress;
pub use write::{
    EditError, Outline, add_mock_rule, append_scenario, as_empty_suite, delete_scenario, duplicate_scenario,
    inline_tools, item_yaml, outline, persona_template, restore_agent, scenario_yaml, scripted_template,
    set_agent_value, set_model,
};

use crate::transcript::is_default;

/// Request parameters, sent only when set.
pub type Params = Map<String, Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Suite {
    pub name: String,
    pub agent: Arc<Agent>,
    pub caller: Examiner,
    pub judge: Examiner,
    /// It shapes no play, so a run's snapshot has none.
    #[serde(skip_serializing_if = "is_default")]
    pub author: Examiner,
    /// How many times the judge grades each conversation.
    pub votes: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Policy>,
    pub threshold: f64,
    pub repeats: u32,
    pub min_pass_rate: f64,
    pub max_error_rate: f64,
    pub limits: Limits,
    #[serde(skip_serializing_if = "is_default")]
    pub gate: GateLimits,
    #[serde(skip_serializing_if = "is_default")]
    pub vars: Declared,
    /// What `{{today}}` stands for, if any of its files asks. It is no part of what is compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub today: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<Program>,
    /// In a run's snapshot, stands for the files that its programs name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scripts: Option<Scripts>,
    /// The file says `mock_tools: false`. Only the user can grant it.
    #[serde(skip_serializing_if = "is_default")]
    pub asks_for_live_tools: bool,
    /// A request body asks for this stored version of its agent.
    #[serde(skip)]
    pub candidate_version: Option<String>,
    /// `defaults` as a scenario, already merged into the others. It grades imports that match no id.
    pub defaults: Arc<Scenario>,
    pub scenarios: Vec<Arc<Scenario>>,
    /// The file this was loaded from. A stored suite has none.
    #[serde(skip)]
    pub path: Option<PathBuf>,
    /// Every file that was read for it, the suite's own and its agent's included.
    #[serde(skip)]
    pub files: Vec<PathBuf>,
    /// What is odd in those files, but may be meant.
    #[serde(skip)]
    pub warnings: Vec<Problem>,
}

/// The caller, the judge or the author.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Examiner {
    /// In a run's snapshot, the model that was really used.
    pub model: Option<ModelId>,
    /// The suite's own addition to the built-in prompt.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub guidance: String,
    #[serde(skip_serializing_if = "Map::is_empty", serialize_with = "masking::serialize_params")]
    pub params: Params,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_s: Option<f64>,
    /// In a run's snapshot, the version of Etude's own prompts that the model got. 0.1.0 recorded none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompts: Option<String>,
}

/// The rules that the judge holds every judged conversation to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    /// It is an agent's prompt. Its text is then empty until a run is planned.
    pub is_prompt: bool,
    /// With its `{{variables}}` still in place.
    #[serde(serialize_with = "serialize_masked")]
    pub text: String,
    /// The baseline's values of the variables that have been edited since.
    #[serde(skip_serializing_if = "Vars::is_empty")]
    pub vars: Vars,
}

/// For text that may be a whole file of the user's, with a key in it.
fn serialize_masked<S: serde::Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&crate::secrets::mask(text))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub max_turns: u32,
    /// When unset, it depends on the model: see [`Limits::turn_timeout`].
    pub turn_timeout_s: Option<f64>,
    /// Per turn.
    pub max_tool_calls: u32,
}

/// What else, besides passes, may block a candidate against its baseline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GateLimits {
    /// As a share of the baseline's, so 0.5 allows half as much again. The same goes for latency.
    pub max_cost_increase: Option<f64>,
    pub max_latency_increase: Option<f64>,
    /// In points of the mean score.
    pub max_score_drop: Option<f64>,
}

impl Default for Suite {
    fn default() -> Self {
        Self {
            name: String::new(),
            agent: Arc::default(),
            caller: Examiner::default(),
            judge: Examiner::default(),
            author: Examiner::default(),
            votes: 1,
            policy: None,
            threshold: 75.0,
            repeats: 1,
            min_pass_rate: 1.0,
            max_error_rate: 0.0,
            limits: Limits::default(),
            gate: GateLimits::default(),
            vars: Declared::default(),
            today: None,
            backend: None,
            scripts: None,
            asks_for_live_tools: false,
            candidate_version: None,
            defaults: Arc::default(),
            scenarios: Vec::new(),
            path: None,
            files: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_turns: 20, turn_timeout_s: None, max_tool_calls: 50 }
    }
}

impl Limits {
    pub fn turn_timeout(&self, agent: &Agent) -> Duration {
        let usual = if agent.model().is_some_and(ModelId::is_local) { 300.0 } else { 30.0 };
        seconds(self.turn_timeout_s.unwrap_or(usual))
    }
}

impl Examiner {
    pub fn timeout(&self) -> Duration {
        let usual = if self.model.as_ref().is_some_and(ModelId::is_local) { 1200.0 } else { 180.0 };
        seconds(self.timeout_s.unwrap_or(usual))
    }
}

fn seconds(value: f64) -> Duration {
    const DAY: f64 = 86_400.0;
    Duration::try_from_secs_f64(value.min(DAY)).unwrap_or_default()
}

impl Suite {
    /// `None` for an examiner that is not named, and for an agent that brings its own.
    pub fn model(&self, role: Role) -> Option<&ModelId> {
        match role {
            Role::Agent => self.agent.model(),
            Role::Caller => self.caller.model.as_ref(),
            Role::Judge => self.judge.model.as_ref(),
            Role::Author => self.author.model.as_ref(),
        }
    }

    pub fn scenario(&self, id: &str) -> Option<&Arc<Scenario>> {
        self.scenarios.iter().find(|scenario| scenario.id == id)
    }

    pub fn scenarios_by_id(&self) -> std::collections::HashMap<&str, &Scenario> {
        self.scenarios.iter().map(|scenario| (scenario.id.as_str(), &**scenario)).collect()
    }

    /// The scenario's variables win over the suite's, and those over the agent's.
    pub fn vars_of(&self, scenario: &Scenario) -> Vars {
        template::layered([&given::dated(self.today.as_deref()), &*self.agent.vars, &self.vars, &scenario.vars])
    }

    /// The policy as `scenario` is held to it, and its rules, each with its line in the text as that is written.
    pub fn policy_of(&self, scenario: &Scenario) -> (String, Vec<Rule>) {
        let Some(policy) = &self.policy else { return Default::default() };
        let mut as_then = policy.vars.clone();
        as_then.retain(|name, _| scenario.vars.get(name) == self.vars.get(name));
        let date = given::dated(self.today.as_deref());
        let vars = template::layered([&date, &*self.agent.vars, &self.vars, &scenario.vars, &as_then]);
        let fill = |text: &str| crate::secrets::for_models(&substitute(text, &vars).trim_end().to_owned()).into_owned();
        let syntax = if policy.is_prompt { self.agent.syntax.or_by_tags(&policy.text, [&vars]) } else { Syntax::Plain };
        if syntax != Syntax::Plain {
            let text = fill(&syntax.fill(&policy.text, &vars));
            return (text.clone(), rules::traced_to(rules_of(&text), &rules_of(&policy.text), fill));
        }
        let filled = |rule: Rule| {
            let inner = rules_of(&fill(&rule.text));
            // A variable may hold whole lines of rules.
            let is_one = inner.last().is_some_and(|last| last.line == 1);
            let texts = if is_one { vec![fill(&rule.text)] } else { inner.into_iter().map(|it| it.text).collect() };
            texts.into_iter().map(move |text| Rule { text, ..rule.clone() })
        };
        (fill(&policy.text), rules_of(&policy.text).into_iter().flat_map(filled).collect())
    }

    /// How many times `scenario` is played.
    pub fn repeats_of(&self, scenario: &Scenario) -> u32 {
        scenario.repeats.unwrap_or(self.repeats)
    }

    /// The conversations of a whole run.
    pub fn conversations(&self) -> usize {
        self.scenarios.iter().map(|scenario| self.repeats_of(scenario) as usize).sum()
    }

    /// The folder that holds the suite file.
    pub fn dir(&self) -> PathBuf {
        let parent = self.path.as_deref().and_then(|path| path.parent());
        parent.filter(|dir| !dir.as_os_str().is_empty()).map_or_else(|| ".".into(), Into::into)
    }
}
