//! The runs of one command: several suites, each played by one or more candidates, or resumed.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::{Baseline, Baselines, Error, Plan, RunOptions, Workflows};
use crate::record::{Origin, RunHeader, SeriesMark};
use crate::store::{Scope, Store};
use crate::suite::{Agent, Loader, ModelId, Role, Suite};
use crate::text::some_of;

const SEARCHED_RUNS: u32 = 2000;

pub struct Series<'a> {
    /// Never empty.
    pub suites: &'a [Suite],
    /// Files or stored versions. Each is played on each of `models`.
    pub agents: &'a [PathBuf],
    pub models: &'a [ModelId],
    pub baselines: &'a Baselines,
    /// The run to continue, with the others of its command. In a folder, `latest` means each suite's latest, so that
    /// none of them is passed over.
    pub resume: Option<&'a str>,
    pub options: RunOptions,
    /// The gate also replays what got better.
    pub confirm_fixes: bool,
    /// A first run that an error stops before anything is decided is given as that error.
    pub fails_on_only_fault: bool,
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
        let mark = resumed.first().and_then(|header| header.series.clone());
        // What the command never got to has to be played too, or its verdict would be of the rest alone.
        let plays_the_rest = mark.is_some() || series.resume.is_none_or(|reference| reference == "latest");
        let mut entries = Vec::new();
        for suite in suites {
            let mut candidates: Vec<_> = self.candidates(suite, series)?.into_iter().map(|it| (it, None)).collect();
            let (of_suite, others): (Vec<_>, Vec<_>) = resumed.iter().partition(|header| header.suite == suite.name);
            let stands_alone = suites.len() == 1 && of_suite.is_empty();
            for header in if stands_alone { others } else { of_suite } {
                self.assign(header, suite, &mut candidates)?;
            }
            let is_wanted = suites.len() == 1 || !selection.within(suite).is_empty();
            for (options, resumed) in candidates {
                let plan = match resumed {
                    Some(id) => self.resume(suite, id, &options)?,
                    None if plays_the_rest && is_wanted => self.plan(suite, &options)?,
                    None => continue,
                };
                entries.push(Entry { suite, options, plan });
            }
        }
        if let [first, _, ..] = entries.as_slice() {
            let mark = mark.unwrap_or_else(|| SeriesMark { id: first.plan.run.header.id.clone(), runs: entries.len() });
            entries.iter_mut().for_each(|entry| entry.plan.run.header.series = Some(mark.clone()));
        }
        if let Some(RunHeader { id, suite, .. }) = resumed.first() {
            let names: Vec<&str> = suites.iter().map(|suite| &*suite.name).collect();
            require!(!entries.is_empty(), "run {id} is of suite `{suite}`, which is not among {}", some_of(&names));
        }
        require!(!entries.is_empty(), "no scenario has both that id and that tag");
        Ok(entries)
    }

    /// Gives a run to the candidate that played it. If there is none, resuming it will say what has changed.
    fn assign<'h>(
        &self,
        run: &'h RunHeader,
        suite: &Suite,
        candidates: &mut [(RunOptions, Option<&'h str>)],
    ) -> Result<(), Error> {
        let (id, version) = (&run.id, self.store.run(&run.id)?.suite.agent.written_version());
        let fits =
            |options: &RunOptions| self.agent(suite, options).is_ok_and(|agent| agent.written_version() == version);
        let free = candidates.iter_mut().filter(|(_, resumed)| resumed.is_none());
        if let Some((options, resumed)) = free.min_by_key(|(options, _)| !fits(options)) {
            require!(
                options.baseline.as_ref().is_none_or(|baseline| baseline.header.id != *id),
                "run {id} cannot be its own baseline"
            );
            *resumed = Some(id);
        }
        Ok(())
    }

    /// The run that is meant comes first, and then the others of its command.
    fn runs_to_resume(&self, reference: &str, Series { suites, options, .. }: &Series) -> Result<Vec<RunHeader>> {
        let mut meant = Vec::new();
        for suite in suites.iter().filter(|_| reference == "latest") {
            meant.extend(
                self.store.runs(Scope { project: Some(&options.project_of(suite)), suite: Some(&suite.name) }, 1)?,
            );
        }
        if meant.is_empty() {
            let project = options.project_of(&suites[0]);
            let scope = Scope { project: Some(&project), suite: (suites.len() == 1).then_some(&suites[0].name) };
            let id = self.store.find(reference, scope)?;
            meant.extend((reference != "latest").then(|| self.store.header(&id)).transpose()?);
        }
        meant.sort_by_key(|header| Reverse(header.started_at));
        match meant.first() {
            Some(newest) if newest.series.is_some() => with_its_series(&self.store, newest),
            _ => Ok(meant),
        }
    }

    /// Never empty.
    fn candidates(&self, suite: &Suite, series: &Series) -> Result<Vec<RunOptions>> {
        fn or_unset<T>(chosen: Vec<T>) -> Vec<Option<T>> {
            if chosen.is_empty() { vec![None] } else { chosen.into_iter().map(Some).collect() }
        }
        let project = series.options.project_of(suite);
        let agents = series.agents.iter().map(|agent| self.agent_at(agent, &project)).collect::<Result<_>>()?;
        let baseline = series.baselines.of(suite).map(Baseline::of);
        let mut candidates = Vec::new();
        for agent in or_unset(agents) {
            let options = RunOptions { agent, baseline: baseline.clone(), ..series.options.clone() };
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

/// A run, and then the others that its command played, the latest first.
fn with_its_series(store: &Store, run: &RunHeader) -> Result<Vec<RunHeader>> {
    let mut runs = vec![run.clone()];
    if run.series.is_some() {
        let recent = store.runs(Scope::default(), SEARCHED_RUNS)?;
        runs.extend(recent.into_iter().filter(|other| other.series == run.series && other.id != run.id));
    }
    Ok(runs)
}

/// What `latest` means for a whole project: the runs of its last command, the latest first. A request to the API is
/// no command. It is empty when there is none.
pub fn latest_runs(store: &Store, project: &str) -> Result<Vec<RunHeader>> {
    let of_project = |limit| store.runs(Scope { project: Some(project), suite: None }, limit);
    let first_command = |runs: Vec<RunHeader>| runs.into_iter().find(|run| run.origin != Origin::Api);
    let latest = match first_command(of_project(1)?) {
        None => first_command(of_project(SEARCHED_RUNS)?),
        found => found,
    };
    latest.map_or(Ok(Vec::new()), |latest| with_its_series(store, &latest))
}
