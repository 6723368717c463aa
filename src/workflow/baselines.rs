//! Which runs can be baselines, and which baseline each suite is held to.

use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::home;
use crate::record::{Run, RunHeader};
use crate::store::{Scope, Store};
use crate::suite::Suite;
use crate::text::some_of;
use crate::transcript::Status;

pub fn check_promotable(header: &RunHeader) -> Result<()> {
    let id = &header.id;
    ensure!(!header.is_partial(), "run {id} played only part of its suite; a baseline has to be a whole run");
    ensure!(header.is_whole() && header.status != Status::Incomplete, "run {id} is incomplete; resume it first");
    check_graded(header)
}

/// The runs of one command are promoted together, so that no suite of a folder goes ungated.
pub fn check_promotable_together(runs: &[RunHeader]) -> Result<()> {
    for run in runs {
        let rivals: Vec<String> =
            runs.iter().filter(|it| it.suite == run.suite).map(|it| format!("{} ({})", it.id, it.agent)).collect();
        ensure!(rivals.len() == 1, "the last command played several candidates; name one of {}", some_of(&rivals));
        check_promotable(run)?;
        let planned = run.series.as_ref().map_or(1, |series| series.runs);
        ensure!(
            runs.len() >= planned,
            "the last command played {} of its {planned} runs; resume run {}, or name it to promote it alone",
            runs.len(),
            run.id
        );
    }
    Ok(())
}

/// Makes a stored run the one to beat for its suite and project.
pub fn promote(store: &Store, run_id: &str) -> Result<()> {
    check_promotable(&store.header(run_id)?)?;
    store.promote(run_id)
}

fn check_graded(RunHeader { id, summary, .. }: &RunHeader) -> Result<()> {
    ensure!(summary.pass_rate.is_some(), "run {id} has no graded conversation to compare with");
    Ok(())
}

/// What a new run takes from the one that it is held against.
#[derive(Clone, Debug)]
pub struct Baseline {
    pub header: RunHeader,
    /// It may lack its scenarios.
    pub suite: Arc<Suite>,
}

impl Baseline {
    pub fn of(run: &Run) -> Self {
        Self { header: run.header.clone(), suite: run.suite.clone() }
    }

    pub fn stored(store: &Store, project: &str, suite: &str) -> Result<Option<Self>> {
        let with_its_suite = |header: RunHeader| Ok(Self { suite: store.settings(&header.id)?.into(), header });
        store.baseline(project, suite)?.map(with_its_suite).transpose()
    }
}

#[derive(Default)]
pub struct Baselines {
    runs: Vec<Run>,
    /// One suite was given one run, so their names need not agree.
    matched: bool,
}

impl Baselines {
    /// `runs` are those that `reference` means. A suite of a folder may lack a baseline, as a new one does, but not
    /// all of them. And a folder must still hold the suite of every run, since one that is not found would pass unplayed.
    pub fn new(runs: Vec<Run>, reference: &str, suites: &[Suite], is_folder: bool) -> Result<Self> {
        let found = Self { matched: suites.len() == 1 && runs.len() == 1, runs };
        let without = found.lacking(suites);
        ensure!(without.len() < suites.len(), "{reference} holds no run of {}", some_of(&without));
        let is_lost = |run: &&Run| !found.matched && suites.iter().all(|suite| suite.name != run.header.suite);
        let lost: Vec<&str> = found.runs.iter().filter(is_lost).map(|run| &*run.header.suite).collect();
        ensure!(
            lost.is_empty() || !is_folder,
            "{reference} holds a baseline for {}, which is no longer found. If that is meant, take it out of the file, \
             or name the suite files to run",
            some_of(&lost)
        );
        suites.iter().filter_map(|suite| found.of(suite)).try_for_each(|run| check_graded(&run.header))?;
        Ok(found)
    }

    /// The stored run that `reference` means for each suite.
    pub fn stored_runs(store: &Store, reference: &str, suites: &[Suite]) -> Result<Vec<Run>> {
        let find = |suite: &Suite| {
            store.find(reference, Scope { project: Some(&home::project_of(&suite.dir())), suite: Some(&suite.name) })
        };
        let mut ids: Vec<String> = suites.iter().filter_map(|suite| find(suite).ok()).collect();
        if ids.is_empty() {
            ids.push(find(&suites[0])?);
        }
        ids.dedup();
        ids.iter().map(|id| store.run(id)).collect()
    }

    pub fn of(&self, suite: &Suite) -> Option<&Run> {
        self.runs.iter().find(|run| self.matched || run.header.suite == suite.name)
    }

    /// The names of the suites that have none.
    pub fn lacking<'a>(&self, suites: &'a [Suite]) -> Vec<&'a str> {
        suites.iter().filter(|suite| self.of(suite).is_none()).map(|suite| &*suite.name).collect()
    }
}
