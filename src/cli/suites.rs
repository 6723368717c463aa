//! The suites that the paths on a command line stand for.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::suite::{self, Found, Loader, Suite};
use crate::text::{printable, some_of};

/// What each path has to hold, so that a mistyped or emptied one is not passed over.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Suites,
    SuitesOrAgents,
}

/// The suites and agents at every path, each once.
pub fn find(paths: &[impl AsRef<Path>], wanted: Wanted) -> Result<Found> {
    let mut parts = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        // A pattern such as `scenarios/*.yaml` brings the agent files along.
        if paths.len() > 1 && suite::is_agent_file(path) && path.is_file() {
            parts.push(Found { agents: vec![path.into()], ..Found::default() });
            continue;
        }
        let found = suite::discover(path)?;
        if !found.doubtful.is_empty() {
            let files: Vec<_> = found.doubtful.iter().map(|file| file.to_string_lossy()).collect();
            tell!("Taken for data, since no `scenarios` could be read there: {}", printable(&some_of(&files)));
        }
        let has_agents = wanted == Wanted::SuitesOrAgents && !found.agents.is_empty();
        ensure!(!found.suites.is_empty() || has_agents, no_suite_in(path));
        parts.push(found);
    }
    Ok(Found::join(parts))
}

/// Every suite at `paths`, of which there is at least one. `agent` serves those that have none of their own.
pub fn load(paths: &[impl AsRef<Path>], agent: Option<&Path>) -> Result<Vec<Suite>> {
    let loader = Loader { agent: agent.filter(|agent| agent.exists()).map(Into::into), ..Loader::default() };
    let files = find(paths, Wanted::Suites)?.suites;
    ensure!(!files.is_empty(), no_suite_in(paths[0].as_ref()));
    let suites: Vec<Suite> = files.iter().map(|file| loader.suite(file)).collect::<Result<_, _>>()?;
    check_names(files.iter().zip(suites.iter().map(|suite| suite.name.as_str())))?;
    super::given::tell_of_unused(&suites);
    Ok(suites)
}

/// The one suite at `paths`, which needs no agent and no scenarios.
pub fn load_for_grading(paths: &[PathBuf]) -> Result<Suite> {
    let files = find(paths, Wanted::Suites)?.suites;
    ensure!(files.len() == 1, "{} holds {} suites; name one suite file", paths[0].display(), files.len());
    Ok(Loader::default().for_grading(&files[0])?)
}

/// Runs and baselines are filed under a suite's name, so two of one name would be compared with each other.
pub fn check_names<'a>(suites: impl IntoIterator<Item = (&'a PathBuf, &'a str)>) -> Result<()> {
    let mut files = HashMap::new();
    for (file, name) in suites {
        if let Some(first) = files.insert(name, file) {
            let (first, second) = (first.display(), file.display());
            bail!("{first} and {second} are both the suite `{name}`; give one of them another `name`");
        }
    }
    Ok(())
}

fn no_suite_in(path: &Path) -> String {
    format!("there is no suite in {}; `etude init` writes one", path.display())
}
