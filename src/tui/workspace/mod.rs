//! The suite that is open, as it was last read, and the models that the user has picked for it.

pub mod files;
pub mod models;
mod state_files;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use state_files::Edit;
use state_files::Memory;

use super::message::Effect;
use crate::provider::Preparing;
use crate::record::Fingerprints;
use crate::suite::{Agent, AgentKind, ByRole, ModelId, Problem, Role, Suite};
use crate::workflow::RunOptions;

#[derive(Default)]
pub struct Workspace {
    /// The first suite or folder that the studio was opened on.
    pub root: PathBuf,
    pub is_read: bool,
    pub suite_files: Vec<PathBuf>,
    pub suite_file: Option<PathBuf>,
    /// The last sound reading, which stays on the screen while the files have `problems`.
    pub suite: Option<Arc<Suite>>,
    pub problems: Vec<Problem>,
    /// See [`crate::home::project_of`].
    pub project: String,
    /// The version of the agent that would run now.
    pub agent_version: String,
    /// Of the suite as it would run now.
    pub fingerprints: Fingerprints,
    /// `None` until the providers have answered.
    pub catalog: Option<Arc<[models::Offer]>>,
    pub preparing: Option<Preparing>,
    pub may_download: bool,
    /// Where the agent is defined, and its prompt if that has a file of its own.
    pub agent_file: Option<PathBuf>,
    pub prompt_file: Option<PathBuf>,
    /// What the command line asks of every run.
    pub given: RunOptions,
    /// In place of the models that the files name.
    picked: ByRole<Option<ModelId>>,
    /// What the files named when the picks were made.
    named: ByRole<Option<ModelId>>,
    /// The version that the suite names, which plays in place of its files.
    stored_agent: Option<Arc<Agent>>,
    warmed: Vec<ModelId>,
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

impl Workspace {
    /// What the editor points out in the saved files: their problems, or else what is merely odd.
    pub fn remarks(&self) -> Vec<Problem> {
        match self.suite.as_ref().filter(|_| self.problems.is_empty()) {
            Some(suite) => suite.warnings.clone(),
            None => self.problems.clone(),
        }
    }

    pub fn at(root: PathBuf) -> Self {
        Self { root, ..Self::default() }
    }

    pub fn name(&self) -> String {
        let of_file = || self.suite_file.as_deref().map(file_name).unwrap_or_default();
        self.suite.as_ref().map_or_else(of_file, |suite| suite.name.clone())
    }

    /// One of `suite_files`, with as much of its path as tells it from the others.
    pub fn suite_label(&self, file: &Path) -> String {
        let holds_all = |folder: &&Path| self.suite_files.iter().all(|other| other.starts_with(folder));
        let within = file.ancestors().skip(1).find(holds_all).and_then(|folder| file.strip_prefix(folder).ok());
        within.unwrap_or(file).to_string_lossy().into_owned()
    }

    pub fn take_in(&mut self, reading: files::Reading) {
        if reading.suite_file != self.suite_file {
            (self.suite, self.agent_file, self.prompt_file) = (None, None, None);
            (self.picked, self.named) = reading.memory.map(|memory| (memory.picked, memory.named)).unwrap_or_default();
        }
        (self.is_read, self.suite_files, self.suite_file) = (true, reading.suite_files, reading.suite_file);
        (self.problems, self.project) = (reading.problems, reading.project);
        let Some(suite) = reading.suite else { return };
        let named = ByRole::from_fn(|role| suite.model(role).cloned());
        // Naming another model in the file is a later choice than the pick.
        for &role in Role::IN_PLAY {
            self.picked[role].take_if(|_| self.named[role] != named[role]);
        }
        self.stored_agent = reading.stored_agent;
        (self.suite, self.named) = (Some(suite), named);
        (self.agent_file, self.prompt_file) = (reading.agent_file, reading.prompt_file);
        self.pick(&[], None);
    }

    /// `None` for a caller or judge that is not named, and for an agent that brings its own.
    pub fn model(&self, role: Role) -> Option<&ModelId> {
        self.picked[role].as_ref().or(self.named[role].as_ref())
    }

    pub fn is_picked(&self, role: Role) -> bool {
        self.picked[role].is_some()
    }

    pub fn pick(&mut self, roles: &[Role], model: Option<ModelId>) {
        for role in roles.iter().filter(|role| **role != Role::Agent || self.named[Role::Agent].is_some()) {
            self.picked[*role] = model.clone().filter(|_| model != self.named[*role]);
        }
        self.agent_version = self.agent().map(|agent| agent.version()).unwrap_or_default();
        if let Some((suite, agent)) = self.suite.as_deref().zip(self.agent()) {
            let mut played = Suite { agent, ..suite.clone() };
            played.caller.model = self.model(Role::Caller).cloned();
            played.judge.model = self.model(Role::Judge).cloned();
            self.fingerprints = Fingerprints::of_suite(&played, self.given.live_tools);
        }
    }

    /// The agent that would run now.
    pub fn agent(&self) -> Option<Arc<Agent>> {
        let mut agent = self.stored_agent.as_ref().unwrap_or(&self.suite.as_ref()?.agent).clone();
        if let Some(model) = &self.picked[Role::Agent] {
            Arc::make_mut(&mut agent).kind = AgentKind::Model(model.clone());
        }
        Some(agent)
    }

    pub fn options(&self) -> RunOptions {
        let (models, project) = (self.picked.clone(), Some(self.project.clone()));
        RunOptions { models, project, asks_before_download: !self.may_download, ..self.given.clone() }
    }

    /// Loads the built-in models that have come into use, so that the first run does not wait for them.
    pub fn warm_up(&mut self) -> Option<Effect> {
        let mut models: Vec<ModelId> = Role::IN_PLAY.iter().filter_map(|role| self.model(*role)).cloned().collect();
        models.retain(|model| model.is_builtin() && !self.warmed.contains(model));
        self.warmed.extend(models.clone());
        (!models.is_empty()).then_some(Effect::Models(models::Job::WarmUp(models)))
    }

    pub fn memory(&self, scenario: Option<&str>) -> Memory {
        let (suite_file, picked, named) = (self.suite_file.clone(), self.picked.clone(), self.named.clone());
        Memory { suite_file, scenario: scenario.map(Into::into), picked, named }
    }
}
