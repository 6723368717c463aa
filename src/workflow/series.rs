//! The runs of one command: several suites, each played by one or more candidates, or resumed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::{Baselines, Error, Plan, RunOptions, Workflows};
use crate::record::RunHeader;
use crate::store::Scope;
use crate::suite::{Agent, Loader, ModelId, Role, Suite};
use crate::text::some_of;

pub struct Series<'a> {
    /// Never empty.
    pub suites: &'a [Suite],
    /// Files or stored versions. Each is played on each of `models`.
    pub agents: &'a [PathBuf],
    pub models: &'a [ModelId],
    pub baselines: &'a Baselines,
    /// The run to continue. In a folder, `latest` means each suite's latest, so that none of them is passed over.
    pub resume: Option<&'a str>,
    pub options: RunOptions,
}

/// One suite with one agent, ready to be played.
pub struct Entry<'a> {
    pub suite: &'a Suite,
    pub options: RunOptions,
    pub plan: Plan,
}

impl Workflows {
    /// Every plan is made before any is played, so that a mistake in the last costs nothing.
    pub fn plan_series<'a>(&self, series: &Series<'a>) -> Result<Vec<Entry<'a>>, Error> {
        let (suites, selection) = (series.suites, &series.options.selection);
        selection.check(suites)?;
        let resumed =
            series.resume.map(|reference| self.runs_to_resume(reference, series)).transpose()?.unwrap_or_default();
        let mut entries = Vec::new();
        for suite in suites {
            let candidates = self.candidates(suite, series)?;
            if let Some(header) = resumed.iter().find(|header| header.suite == suite.name || suites.len() == 1) {
                entries.push(self.resumed_entry(suite, &header.id, candidates)?);
            } else if series.resume.is_none_or(|reference| reference == "latest")
                && (!selection.within(suite).is_empty() || suites.len() == 1)
            {
                for options in candidates {
                    entries.push(Entry { suite, plan: self.plan(suite, &options)?, options });
                }
            }
        }
        if let Some(RunHeader { id, suite, .. }) = resumed.first() {
            let names: Vec<&str> = suites.iter().map(|suite| &*suite.name).collect();
            require!(!entries.is_empty(), "run {id} is of suite `{suite}`, which is not among {}", some_of(&names));
        }
        require!(!entries.is_empty(), "no scenario has both that id and that tag");
        Ok(entries)
    }

    /// Of several candidates, a run is of one.
    fn resumed_entry<'a>(
        &self,
        suite: &'a Suite,
        id: &str,
        mut candidates: Vec<RunOptions>,
    ) -> Result<Entry<'a>, Error> {
        let version = self.store.run(id)?.suite.agent.written_version();
        let fits =
            |options: &RunOptions| self.agent(suite, options).is_ok_and(|agent| agent.written_version() == version);
        let options = candidates.swap_remove(candidates.iter().position(fits).unwrap_or(0));
        require!(
            options.baseline.as_ref().is_none_or(|baseline| baseline.id != id),
            "run {id} cannot be its own baseline"
        );
        Ok(Entry { suite, plan: self.resume(suite, id, &options)?, options })
    }

    fn runs_to_resume(&self, reference: &str, Series { suites, options, .. }: &Series) -> Result<Vec<RunHeader>> {
        let mut latest = Vec::new();
        for suite in suites.iter().filter(|_| reference == "latest") {
            latest.extend(
                self.store.runs(Scope { project: Some(&options.project_of(suite)), suite: Some(&suite.name) }, 1)?,
            );
        }
        if !latest.is_empty() {
            return Ok(latest);
        }
        let project = options.project_of(&suites[0]);
        let scope = Scope { project: Some(&project), suite: (suites.len() == 1).then_some(&suites[0].name) };
        let id = self.store.find(reference, scope)?;
        Ok(if reference == "latest" { latest } else { vec![self.store.header(&id)?] })
    }

    /// Never empty.
    fn candidates(&self, suite: &Suite, series: &Series) -> Result<Vec<RunOptions>> {
        fn or_unset<T>(chosen: Vec<T>) -> Vec<Option<T>> {
            if chosen.is_empty() { vec![None] } else { chosen.into_iter().map(Some).collect() }
        }
        let project = series.options.project_of(suite);
        let agents = series.agents.iter().map(|agent| self.agent_at(agent, &project)).collect::<Result<_>>()?;
        let baseline = series.baselines.of(suite).map(|run| &run.header);
        let mut candidates = Vec::new();
        for agent in or_unset(agents) {
            let options = RunOptions { agent, baseline: baseline.cloned(), ..series.options.clone() };
            candidates.extend(
                or_unset(series.models.to_vec()).into_iter().map(|it| options.clone().with_model(Role::Agent, it)),
            );
        }
        Ok(candidates)
    }

    /// A file, or else a stored version.
    fn agent_at(&self, reference: &Path, project: &str) -> Result<Arc<Agent>> {
        let name = reference.to_string_lossy();
        if reference.exists() || !name.chars().all(|c| c.is_ascii_hexdigit()) {
            return Ok(Arc::new(Loader::default().agent(reference)?));
        }
        Ok(self.store.agent_version(&name, Scope { project: Some(project), suite: None })?.agent)
    }
}
