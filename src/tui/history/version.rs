//! One version of the agent, as the list of versions shows it.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use crate::compare::AgentDiff;
use crate::store::{AgentVersion, Scope, Store};
use crate::suite::{Agent, AgentKind};

pub struct Version {
    pub name: String,
    /// The name of one of its runs.
    pub title: String,
    /// See [`Agent::written_version`].
    pub written: String,
    pub agent: Arc<Agent>,
    /// `None` for the agent of the files, if that has not run.
    pub since: Option<Timestamp>,
    /// The parts that differ from the version before.
    pub changed: String,
    pub is_baseline: bool,
}

impl Version {
    pub(super) fn read_all(store: &Store, project: &str, suite: Option<&str>) -> Result<Vec<Self>> {
        let scope = Scope { project: Some(project), suite };
        let (mut stored, baselines) = (store.agent_versions(scope)?, store.baselines(scope)?);
        stored.retain(|version| version.agent.kind != AgentKind::Unknown);
        let version = |(at, of): (usize, &AgentVersion)| Self {
            name: of.version.clone(),
            title: of.name.clone(),
            written: of.agent.written_version(),
            agent: of.agent.clone(),
            since: Some(of.first_run),
            changed: changes(stored.get(at + 1).map(|before| &*before.agent), &of.agent),
            is_baseline: baselines.iter().any(|run| run.agent_version == of.version),
        };
        Ok(stored.iter().enumerate().map(version).collect())
    }
}

pub fn changes(before: Option<&Agent>, agent: &Agent) -> String {
    before.map(|before| AgentDiff::of(before, agent).summary()).unwrap_or_default()
}
