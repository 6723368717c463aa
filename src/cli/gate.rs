//! The part of `etude run` that `--baseline` adds.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use tokio_util::sync::CancellationToken;

use super::lookup::{as_file, runs_in_file};
use super::run::asking_for_trust;
use crate::compare::{Comparison, Side};
use crate::home;
use crate::record::{Conversation, Run};
use crate::runner::{GateObserver, Observer, RunOptions, Runner};
use crate::store::{Scope, Store};
use crate::suite::Suite;
use crate::text::{count, printable, some_of};

/// What `--baseline` means for each suite.
pub struct Baselines {
    runs: Vec<Run>,
    /// One suite was given one run, so their names need not agree.
    matched: bool,
}

impl Baselines {
    /// A suite of a folder may lack a baseline, as a new one does, but not all of them. And a folder must still
    /// hold every suite of a baseline file, since one that is not found would pass unplayed.
    pub fn find(store: &Store, reference: Option<&str>, suites: &[Suite], is_folder: bool) -> Result<Self> {
        let Some(reference) = reference else { return Ok(Self { runs: Vec::new(), matched: false }) };
        let runs = match as_file(reference) {
            Some(path) => runs_in_file(path)?,
            None => stored(store, reference, suites)?,
        };
        let found = Self { matched: suites.len() == 1 && runs.len() == 1, runs };
        let without: Vec<&str> =
            suites.iter().filter(|suite| found.of(suite).is_none()).map(|suite| &*suite.name).collect();
        ensure!(without.len() < suites.len(), "--baseline {reference} holds no run of {}", some_of(&without));
        let is_lost = |run: &&Run| !found.matched && suites.iter().all(|suite| suite.name != run.header.suite);
        let lost: Vec<&str> = found.runs.iter().filter(is_lost).map(|run| &*run.header.suite).collect();
        ensure!(
            lost.is_empty() || !is_folder,
            "{reference} holds a baseline for {}, which is no longer found. If that is meant, take it out of the file, \
             or name the suite files to run",
            some_of(&lost)
        );
        for run in suites.iter().filter_map(|suite| found.of(suite)) {
            let id = &run.header.id;
            ensure!(run.header.summary.pass_rate.is_some(), "run {id} has no graded conversation to compare with");
        }
        if !without.is_empty() {
            tell!("No baseline for {}: judged on its own results.", printable(&some_of(&without)));
        }
        Ok(found)
    }

    pub fn of(&self, suite: &Suite) -> Option<&Run> {
        self.runs.iter().find(|run| self.matched || run.header.suite == suite.name)
    }
}

fn stored(store: &Store, reference: &str, suites: &[Suite]) -> Result<Vec<Run>> {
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

/// Settles the comparison of a finished run, with its progress on stderr.
pub async fn settle(
    runner: &Runner,
    suite: &Suite,
    runs @ [old, new]: [&Run; 2],
    options: &RunOptions,
    confirm_fixes: bool,
    cancel: &CancellationToken,
) -> Result<Comparison> {
    let plan = match asking_for_trust(runner, || runner.plan_gate(suite, runs, options, confirm_fixes)) {
        Ok(plan) => plan,
        // The run has been paid for, so it is reported all the same.
        Err(error) => {
            let mut stored = Comparison::of(old, new);
            stored.notes.push(format!("Nothing could be replayed: {error:#}."));
            return Ok(stored);
        }
    };
    if let Some(bytes) = plan.pending_download() {
        tell!("Downloading the baseline's model from Hugging Face: {}, once.", HumanBytes(bytes));
    }
    let bar =
        ProgressBar::new(0).with_style(ProgressStyle::with_template("{spinner} {pos}/{len} {elapsed} {wide_msg}")?);
    let settled = runner.settle(plan, Arc::new(Replaying(bar.clone())), cancel).await;
    bar.finish_and_clear();
    settled
}

#[derive(Clone)]
struct Replaying(ProgressBar);

impl GateObserver for Replaying {
    fn side(&self, _side: Side) -> Arc<dyn Observer> {
        Arc::new(self.clone())
    }

    fn round(&self, conversations: usize, so_far: &Comparison) {
        let open = [so_far.regressed.as_slice(), &so_far.unsettled].concat();
        let about = if open.is_empty() { String::new() } else { format!(" to settle {}", some_of(&open)) };
        let line = printable(&format!("Replaying {}{about}", count(conversations, "conversation"))).into_owned();
        if std::io::stderr().is_terminal() {
            self.0.inc_length(conversations as u64);
            self.0.set_message(line);
            self.0.enable_steady_tick(Duration::from_millis(120));
        } else {
            tell!("{line}");
        }
    }
}

impl Observer for Replaying {
    fn finished(&self, _conversation: &Conversation) {
        self.0.inc(1);
    }
}
