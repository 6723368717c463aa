//! Finds the run that a RUN argument means.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::home::Home;
use crate::record::Run;
use crate::report::json::read_runs;
use crate::store::{Scope, Store};
use crate::{home, suite};

/// Reports and imports hold whole conversations, so they may be much larger than a suite.
const MAX_REPORT_BYTES: u64 = 2 << 30;

pub const RUN_HELP: &str = "A run's id or the start of it, a JSON report, `latest` or `baseline`";

/// The store, and the project that the current folder is in. Outside git a suite's folder is a project of its own,
/// so there it is the one at or below the current folder that ran last.
pub fn store_and_project() -> Result<(Store, String)> {
    let (store, here) = (Store::open(&Home::from_env()?)?, home::project_of(Path::new(".")));
    let below = if Path::new(&here).join(".git").exists() { None } else { store.latest_project_within(&here)? };
    Ok((store, below.unwrap_or(here)))
}

/// A run from a report file has whatever transcripts the file holds, even if they were not asked for.
pub fn find_run(store: &Store, reference: &str, scope: Scope<'_>, with_transcripts: bool) -> Result<Run> {
    if let Some(path) = as_file(reference) {
        return run_in_file(path, scope.suite);
    }
    let id = store.find(reference, scope)?;
    if with_transcripts { store.run_with_transcripts(&id) } else { store.run(&id) }
}

/// The report that a RUN argument names, if it names one.
pub fn as_file(reference: &str) -> Option<&Path> {
    Some(Path::new(reference)).filter(|path| path.is_file() && !matches!(reference, "latest" | "baseline"))
}

pub fn runs_in_file(path: &Path) -> Result<Vec<Run>> {
    read_runs(&read_report_text(path)?)
        .with_context(|| format!("{} is not one of Etude's JSON reports", path.display()))
}

pub fn read_report_text(path: &Path) -> Result<String> {
    suite::read_text_up_to(path, MAX_REPORT_BYTES).with_context(|| format!("cannot read {}", path.display()))
}

fn run_in_file(path: &Path, suite: Option<&str>) -> Result<Run> {
    let mut runs = runs_in_file(path)?;
    if runs.len() > 1 {
        runs.retain(|run| suite.is_none_or(|name| run.header.suite == name));
    }
    match runs.len() {
        1 => Ok(runs.remove(0)),
        0 => bail!("{} holds no run of this suite", path.display()),
        _ => bail!("{} holds several runs; choose one with --suite, or import the file", path.display()),
    }
}
