//! Every distinct agent that has run.

use std::sync::Arc;

use anyhow::{Result, bail};
use jiff::Timestamp;
use rusqlite::{Connection, named_params, params};

use super::error::Attempt;
use super::{Scope, Store, blobs};
use crate::suite::Agent;

/// How far back a version's name is looked for.
const NAMED_RUNS: u32 = 1000;

#[derive(Clone, Debug)]
pub struct AgentVersion {
    pub version: String,
    /// That of its latest run that has one.
    pub name: String,
    pub suite: String,
    pub first_run: Timestamp,
    pub agent: Arc<Agent>,
}

impl Store {
    /// The newest first.
    pub fn agent_versions(&self, scope: Scope<'_>) -> Result<Vec<AgentVersion>> {
        let (mut versions, runs) = (self.agents_starting_with("", scope)?, self.runs(scope, NAMED_RUNS)?);
        for of in &mut versions {
            let named = runs.iter().find(|run| run.agent_version == of.version && !run.name.is_empty());
            of.name = named.map(|run| run.name.clone()).unwrap_or_default();
        }
        Ok(versions)
    }

    /// The agent of the run with this name, or else the one whose version starts with it.
    pub fn agent_version(&self, prefix: &str, scope: Scope<'_>) -> Result<AgentVersion> {
        let named = self.named(prefix, scope)?.map(|run| run.agent_version);
        let mut found = self.agents_starting_with(named.as_deref().unwrap_or(prefix), scope)?;
        match found.pop() {
            Some(one) if !prefix.is_empty() && found.iter().all(|other| other.version == one.version) => Ok(one),
            Some(_) => bail!("`{prefix}` could be several agent versions; give more of it"),
            None => bail!("there is no agent version `{prefix}`; `etude versions` lists them"),
        }
    }

    /// Keeps an agent that has not run, such as one that is about to be overwritten.
    pub fn keep_agent(&self, project: &str, suite: &str, agent: &Agent) -> Result<()> {
        let json = serde_json::to_string(agent)?;
        self.change(|db| put(db, [project, suite, &agent.version()], Timestamp::now(), blobs::put(db, &json)?))
    }

    fn agents_starting_with(&self, prefix: &str, scope: Scope<'_>) -> Result<Vec<AgentVersion>> {
        self.read(|db| {
            let mut query = db.prepare_cached(&format!(
                "SELECT agent, version, suite, first_run_ms FROM agents
                 WHERE {} AND substr(version, 1, length(:prefix)) = :prefix ORDER BY rowid DESC",
                scope.condition()
            ))?;
            let values = named_params! {":project": scope.project, ":suite": scope.suite, ":prefix": prefix};
            let versions = query.query_and_then(values, |row| {
                let first_run = Timestamp::from_millisecond(row.get(3)?).unwrap_or_default();
                let agent = serde_json::from_str(&blobs::get(db, row.get(0)?)?)?;
                Ok(AgentVersion { agent, name: String::new(), version: row.get(1)?, suite: row.get(2)?, first_run })
            })?;
            versions.collect()
        })
    }
}

/// `agent` is a blob.
pub(super) fn put(db: &Connection, [project, suite, version]: [&str; 3], at: Timestamp, agent: i64) -> Attempt<()> {
    let row = params![project, suite, version, at.as_millisecond(), agent];
    db.prepare_cached("INSERT OR IGNORE INTO agents VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
    Ok(())
}
