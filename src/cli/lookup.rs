//! Finds the run that a RUN argument means.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail};

use crate::home::{self, Home};
use crate::record::{Run, names_a_variant};
use crate::report::file::read_runs;
use crate::store::{FindError, Scope, Store};
use crate::suite::{Selection, open_input};

pub const RUN_HELP: &str = "A run's name, its id or the start of that, a JSON report, `latest` or `baseline`";

/// The store, and the project that the current folder is in. Outside git a suite's folder is a project of its own,
/// so there it is the one at or below the current folder that ran last.
pub fn store_and_project() -> Result<(Store, String)> {
    let (store, here) = (Store::open(&Home::from_env()?)?, home::project_of(Path::new(".")));
    let below = if Path::new(&here).join(".git").exists() { None } else { store.latest_project_within(&here)? };
    Ok((store, below.unwrap_or(here)))
}

pub fn find_run(store: &Store, reference: &str, scope: Scope<'_>) -> Result<Run> {
    find_part_of_run(store, reference, scope, &Selection::default())
}

/// With a selection, it is a partial run of those scenarios.
pub fn find_part_of_run(store: &Store, reference: &str, scope: Scope<'_>, selection: &Selection) -> Result<Run> {
    let mut run = match as_file(reference) {
        Some(path) => run_in_file(path, scope.suite)?,
        None => store.part_of_run(&find_id(store, reference, scope)?, selection)?,
    };
    if !selection.is_everything() {
        run.narrow(selection);
    }
    Ok(run)
}

pub fn find_id(store: &Store, reference: &str, scope: Scope<'_>) -> Result<String> {
    store.find(reference, scope).map_err(|error| match error {
        FindError::SeveralBaselines(_) => anyhow!("{error}; name one with --suite"),
        FindError::Other(error) => error,
    })
}

/// The report that a RUN argument names, if it names one. It may be a pipe, or `-` for stdin.
pub fn as_file(reference: &str) -> Option<&Path> {
    let is_there = |path: &&Path| reference == "-" || path.metadata().is_ok_and(|found| !found.is_dir());
    Some(Path::new(reference))
        .filter(|_| !matches!(reference, "latest" | "baseline") && !names_a_variant(reference))
        .filter(is_there)
}

pub fn runs_in_file(path: &Path) -> Result<Vec<Run>> {
    /// A pipe can be read only once, and a command may look in it several times.
    static PIPED: Mutex<BTreeMap<PathBuf, Result<Vec<Run>, String>>> = Mutex::new(BTreeMap::new());
    let read = || {
        read_runs(open_text(path)?).with_context(|| format!("{} is not one of Etude's JSON reports", path.display()))
    };
    if path.is_file() {
        return read();
    }
    let mut piped = PIPED.lock().unwrap_or_else(PoisonError::into_inner);
    let runs = piped.entry(path.into()).or_insert_with(|| read().map_err(|error| format!("{error:#}")));
    runs.clone().map_err(anyhow::Error::msg)
}

/// A file of any size as UTF-8. It may begin with a byte-order mark, and with one it may be UTF-16.
pub fn open_text(path: &Path) -> Result<impl Read + use<>> {
    let file = open_input(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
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
