//! One scenario, with `defaults` merged in, `cases` expanded and variables substituted.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{CheckKind, Checks, Declared, LayeredState, MockRule, StateFile, unmasked_vars};
use crate::transcript::{State, Turn, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scenario {
    /// `id/name` for a case.
    pub id: String,
    /// The `id` in the file, kept when `id` has a slash, to tell a case from a scenario of its own. Imports and what
    /// 0.1.0 stored have none.
    #[serde(skip_serializing_if = "is_default")]
    pub written_id: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub title: String,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    /// The rule of the prompt that it tests, as the prompt has it.
    #[serde(skip_serializing_if = "is_default")]
    pub rule: String,
    /// The scenario's own, or else the suite's.
    #[serde(skip_serializing_if = "is_default")]
    pub setting: String,
    /// A frozen opening: every step is `frozen` and every call answered. If its last turn awaits the
    /// agent, the agent continues that turn. `opens: agent` is one such turn in which nothing was said.
    #[serde(skip_serializing_if = "is_default")]
    pub history: Vec<Turn>,
    #[serde(skip_serializing_if = "is_default")]
    pub turns: Vec<ScriptedTurn>,
    #[serde(skip_serializing_if = "is_default")]
    pub persona: Option<Persona>,
    #[serde(skip_serializing_if = "is_default")]
    pub situation: String,
    #[serde(skip_serializing_if = "is_default")]
    pub hidden_context: String,
    #[serde(skip_serializing_if = "is_default")]
    pub goals: Vec<String>,
    /// Facts for the judge alone.
    #[serde(skip_serializing_if = "is_default", serialize_with = "super::serialize_masked")]
    pub context: String,
    #[serde(skip_serializing_if = "is_default")]
    pub objective: String,
    #[serde(skip_serializing_if = "is_default")]
    pub success_criteria: String,
    #[serde(skip_serializing_if = "is_default")]
    pub rubric: Vec<Criterion>,
    /// Turns after `history`, scripted ones included. Never above the suite's limit.
    #[serde(skip_serializing_if = "is_default")]
    pub max_turns: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Checks,
    #[serde(skip_serializing_if = "is_default")]
    pub state_file: Option<StateFile>,
    /// With a state file, the changes to it.
    #[serde(skip_serializing_if = "is_default")]
    pub state: State,
    /// Tool name to rules, tried before the agent's.
    #[serde(skip_serializing_if = "is_default")]
    pub mocks: IndexMap<String, Vec<MockRule>>,
    /// The suite's, the scenario's and the case's variables, for the agent's prompt and mocks.
    #[serde(skip_serializing_if = "is_default")]
    pub vars: Declared,
    /// The date, if `{{today}}` put it into any of these texts.
    #[serde(skip_serializing_if = "is_default")]
    pub today: Option<String>,
    /// In place of the suite's.
    #[serde(skip_serializing_if = "is_default")]
    pub repeats: Option<u32>,
    /// With it, the scenario is held to its own rate and left out of the suite's.
    #[serde(skip_serializing_if = "is_default")]
    pub min_pass_rate: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub must_pass: bool,
    /// The reason.
    #[serde(skip_serializing_if = "is_default")]
    pub known_failing: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScriptedTurn {
    pub user_msg: String,
    /// These read this turn only.
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Checks,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Persona {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub role: String,
    pub mood: String,
    #[serde(skip_serializing_if = "is_default")]
    pub background: String,
    #[serde(skip_serializing_if = "is_default")]
    pub style: String,
    #[serde(skip_serializing_if = "is_default")]
    pub language: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Criterion {
    /// Unique in its scenario, and none of [`Criterion::RESERVED_KEYS`].
    pub key: String,
    /// The key, when the file gives none.
    pub label: String,
    pub description: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub applies_when: String,
    pub weight: f64,
    pub required: bool,
}

impl Criterion {
    /// The judge's own questions use these.
    pub const RESERVED_KEYS: [&str; 6] =
        ["objective", "success_criteria", "judge_policy", "caller_finding", "caller_in_role", "caller_goals"];
}

impl Scenario {
    /// The id of the scenario that this is a case of.
    pub fn case_of(&self) -> Option<&str> {
        self.written_id
            .as_deref()
            .filter(|written| self.id.strip_prefix(written).is_some_and(|case| case.starts_with('/')))
    }

    /// What a conversation needs in order to go on freely: its state, mocks and variables, and no script or grading.
    pub fn world(&self) -> Self {
        let Self { id, state_file, state, mocks, .. } = self.clone();
        Self { id, state_file, state, mocks, vars: unmasked_vars(&self.vars), ..Self::default() }
    }

    /// The state that `turns` leave behind. Given history carries none.
    pub fn state_after<'a>(&'a self, turns: &'a [Turn]) -> &'a State {
        turns.iter().rfind(|turn| turn.live_steps().next().is_some()).map_or(&self.state, |turn| &turn.state)
    }

    /// The same, together with the state file.
    pub fn whole_state_after(&self, turns: &[Turn]) -> LayeredState {
        LayeredState::new(self.state_file.as_ref(), self.state_after(turns).clone())
    }

    pub fn agent_opens(&self) -> bool {
        matches!(&self.history[..], [only] if only.user.is_empty() && only.steps.is_empty())
    }

    pub fn is_judged(&self) -> bool {
        !(self.objective.is_empty() && self.success_criteria.is_empty() && self.rubric.is_empty())
    }

    /// Whether this share of passes falls short of the scenario's own `min_pass_rate`.
    pub fn is_below_its_rate(&self, pass_rate: Option<f64>) -> bool {
        self.min_pass_rate.zip(pass_rate).is_some_and(|(needed, rate)| rate + 1e-9 < needed)
    }

    pub fn has_check(&self, kind: CheckKind) -> bool {
        self.all_checks().flat_map(|checks| checks.iter()).any(|check| check.kind() == kind)
    }

    /// The scenario's own checks, then each turn's.
    pub fn all_checks(&self) -> impl Iterator<Item = &Checks> {
        std::iter::once(&self.checks).chain(self.turns.iter().map(|turn| &turn.checks))
    }
}

impl Default for Persona {
    fn default() -> Self {
        let [name, role, background, style, language] = Default::default();
        Self { name, role, mood: Self::MOODS[0].into(), background, style, language }
    }
}

impl Persona {
    /// Those that a request to the API may ask for, the usual one first. A file may name any.
    pub const MOODS: [&str; 6] = ["neutral", "happy", "confused", "anxious", "frustrated", "angry"];

    pub fn unusual_mood(&self) -> Option<&str> {
        Some(self.mood.as_str()).filter(|mood| *mood != Self::MOODS[0])
    }
}
