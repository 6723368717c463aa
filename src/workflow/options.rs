//! What a user can choose about a run, beyond what the suite says.

use std::sync::Arc;

use super::{Baseline, Fills};
use crate::home;
use crate::record::{Origin, Shard};
use crate::runner::Budget;
use crate::suite::{Agent, ByRole, ModelId, Role, Selection, Suite, Syntax};

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// In place of the suite's own agent: from a file, or a stored version.
    pub agent: Option<Arc<Agent>>,
    /// In place of those that the files name.
    pub models: ByRole<Option<ModelId>>,
    /// Gives the examiners that are not named, and the prompt that is the policy. By default, the suite's stored one.
    pub baseline: Option<Baseline>,
    /// In place of the agent's own.
    pub prompt: Option<(Arc<str>, Syntax)>,
    pub name: String,
    /// See [`crate::record::RunHeader::is_variant`]. The same agent as the suite's own is no variant, whatever this says.
    pub is_variant: bool,
    /// Reuse the plays that no edit has touched.
    pub only_changed: bool,
    pub selection: Selection,
    pub repeats: Option<u32>,
    pub shard: Option<Shard>,
    pub jobs: Option<usize>,
    pub budget: Budget,
    pub live_tools: bool,
    /// Answer the calls that nothing answers, and save the answers.
    pub fills: Option<Fills>,
    /// Start the suite's programs and call its URLs without asking.
    pub trust: bool,
    pub asks_before_download: bool,
    pub origin: Origin,
    /// By default, the project that the suite file is in.
    pub project: Option<String>,
    pub names: Names,
}

/// An option that a message may have to point at.
#[derive(Clone, Copy, Debug)]
pub enum Setting {
    Agent,
    Model(Role),
    Selection,
    Repeats,
    Shard,
    LiveTools,
}

/// What the front end calls each setting.
#[derive(Clone, Copy, Debug)]
pub struct Names(pub fn(Setting) -> String);

impl Default for Names {
    fn default() -> Self {
        Self(|setting| match setting {
            Setting::Agent => "another agent file".into(),
            Setting::Model(role) => format!("the {}'s model", role.name()),
            Setting::Selection => "the choice of scenarios".into(),
            Setting::Repeats => "the number of repeats".into(),
            Setting::Shard => "the shard".into(),
            Setting::LiveTools => "live tools".into(),
        })
    }
}

impl RunOptions {
    pub fn with_model(mut self, role: Role, model: Option<ModelId>) -> Self {
        self.models[role] = model;
        self
    }

    /// The same, for a stored version on its own model.
    pub fn for_version(self, agent: Arc<Agent>) -> Self {
        Self { agent: Some(agent), prompt: None, is_variant: true, ..self }.with_model(Role::Agent, None)
    }

    pub(super) fn name(&self, setting: Setting) -> String {
        self.names.0(setting)
    }

    pub(super) fn project_of(&self, suite: &Suite) -> String {
        self.project.clone().unwrap_or_else(|| home::project_of(&suite.dir()))
    }
}
