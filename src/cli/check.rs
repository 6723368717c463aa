//! `etude check`: validates files without calling a model or starting a program.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexSet;

use super::suites::{self, Wanted};
use super::{Exit, output};
use crate::suite::{self, Loader, Problem, Problems, Suite};
use crate::text::{count, printable};

#[derive(clap::Args)]
pub struct Args {
    /// Suites, agent files, or folders of them
    #[arg(default_value = "scenarios", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The agent for a suite that names none
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
}

pub fn check(args: &Args) -> Result<Exit> {
    let loader = Loader { agent: args.agent.clone(), ..Loader::default() };
    let found = suites::find(&args.paths, Wanted::SuitesOrAgents)?;
    let (mut problems, mut warnings, mut names) = (IndexSet::new(), IndexSet::new(), Vec::new());
    for file in found.suites.iter().chain(&found.agents) {
        match describe(&loader, file) {
            Ok((about, name, found)) => {
                output::print(printable(&format!("ok  {}: {about}\n", file.display())).as_bytes())?;
                names.extend(name.map(|name| (file, name)));
                warnings.extend(found);
            }
            // An agent's problems come up once for each suite that uses it.
            Err(found) => problems.extend(found.0),
        }
    }
    for warning in warnings {
        tell!("\n{warning}");
    }
    if !problems.is_empty() {
        return Err(Problems(Vec::from_iter(problems)).into());
    }
    suites::check_names(names.iter().map(|(file, name)| (*file, name.as_str()))).map(|()| 0)
}

/// What the file holds, its name if it is a suite that can be run, and its warnings.
fn describe(loader: &Loader, file: &Path) -> Result<(String, Option<String>, Vec<Problem>), Problems> {
    if suite::is_agent_file(file) {
        let Suite { agent, warnings, .. } = loader.agent_alone(file)?;
        return Ok((format!("{} with {}", agent.label(), count(agent.tools.len(), "tool")), None, warnings));
    }
    match loader.suite(file) {
        Ok(suite) => Ok((count(suite.scenarios.len(), "scenario"), Some(suite.name), suite.warnings)),
        Err(problems) => match loader.for_grading(file) {
            Ok(suite) if suite.scenarios.is_empty() && suite.agent.path.is_none() => {
                Ok(("defaults for `etude regrade`".into(), None, suite.warnings))
            }
            _ => Err(problems),
        },
    }
}
