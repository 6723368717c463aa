//! `etude check`: validates files without calling a model or starting a program.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{Exit, output};
use crate::suite::{self, Loader, Problems};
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
    let mut problems = Vec::new();
    for path in &args.paths {
        let mut files = suite::discover(path)?;
        if path.is_dir() {
            files.extend(suite::discover_agents(path)?);
        }
        if files.is_empty() {
            bail!("there are no suites in {}; `etude init` writes one", path.display());
        }
        for file in files {
            match describe(&loader, &file) {
                Ok(about) => output::print(printable(&format!("ok  {}: {about}\n", file.display())).as_bytes())?,
                // An agent's problems come up once for each suite that uses it.
                Err(found) => {
                    problems.extend(found.0.into_iter().filter(|new| !problems.contains(new)).collect::<Vec<_>>())
                }
            }
        }
    }
    if problems.is_empty() { Ok(0) } else { Err(Problems(problems).into()) }
}

fn describe(loader: &Loader, file: &Path) -> Result<String, Problems> {
    if suite::is_agent_file(file) {
        let agent = loader.agent(file)?;
        return Ok(format!("{} with {}", agent.label(), count(agent.tools.len(), "tool")));
    }
    match loader.suite(file) {
        Ok(suite) => Ok(count(suite.scenarios.len(), "scenario")),
        Err(problems) => match loader.for_grading(file) {
            Ok(suite) if suite.scenarios.is_empty() && suite.agent.path.is_none() => {
                Ok("defaults for `etude regrade`".into())
            }
            _ => Err(problems),
        },
    }
}
