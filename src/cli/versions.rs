//! `etude versions`: the agents that have run.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::lookup::store_and_project;
use super::suites;
use super::{Exit, output};
use crate::compare::AgentDiff;
use crate::home::{self, Home};
use crate::report::{comparison, wording};
use crate::store::{AgentVersion, Scope, Store};
use crate::suite::{Agent, Suite};
use crate::text::{excerpt, printable};
use crate::workflow::restore;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only the versions that played this suite
    #[arg(long, value_name = "NAME", global = true)]
    suite: Option<String>,
    #[arg(long, default_value = "text", value_parser = ["text", "json"], global = true)]
    format: String,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the versions, the newest first (the default)
    List,
    /// Print a version's model, parameters, tools and prompt
    Show {
        #[arg(help = VERSION_HELP)]
        version: String,
    },
    /// Show what changed between two versions
    Diff {
        #[arg(help = VERSION_HELP)]
        old: String,
        /// Another version, or a suite or folder for the agent as it is now
        #[arg(default_value = "scenarios")]
        new: String,
    },
    /// Put a version back into the agent's files. What they hold now is kept as a version
    Restore {
        #[arg(help = VERSION_HELP)]
        version: String,
        /// The suite whose agent it replaces, or its folder
        #[arg(default_value = "scenarios")]
        path: PathBuf,
    },
}

const VERSION_HELP: &str = "A version, the start of it or the name of one of its runs, `latest` or `baseline`";

pub fn versions(args: &Args) -> Result<Exit> {
    let home = Home::from_env()?;
    let (store, project) = store_and_project()?;
    let scope = Scope { project: Some(&project), suite: args.suite.as_deref() };
    let (pen, as_json) = (output::pen_for(&std::io::stdout()), args.format == "json");
    let printed = match args.action.as_ref().unwrap_or(&Action::List) {
        Action::List => list(&store, scope, as_json)?,
        Action::Show { version } => {
            let found = find(&store, version, scope)?;
            if as_json { output::json(&found.agent)? } else { describe(&found) }
        }
        Action::Diff { old, new } => {
            let old = find(&store, old, scope)?;
            let new = match PathBuf::from(new) {
                path if path.exists() || new == "scenarios" => suite_for(&old, suites::load(&[&path], None)?)?.agent,
                _ => find(&store, new, scope)?.agent,
            };
            match AgentDiff::of(&old.agent, &new) {
                diff if as_json => output::json(&diff)?,
                diff if diff.is_empty() => "The agents do not differ.\n".into(),
                diff => comparison::agent_diff(&diff, usize::MAX, pen),
            }
        }
        Action::Restore { version, path } => {
            let suites = suites::load(&[path], None)?;
            let project = home::project_of(&suites[0].dir());
            let wanted = find(&store, version, Scope { project: Some(&project), ..scope })?;
            let restored = restore(&home, &store, &suite_for(&wanted, suites)?, &wanted.agent)?;
            let files: Vec<String> = restored.files.iter().map(|file| file.display().to_string()).collect();
            let (version, previous) = (&wanted.version, &restored.previous_version);
            if !restored.disconnected.is_empty() {
                tell!(
                    "Add the `command` or `url` of these tools again: {}",
                    printable(&restored.disconnected.join(", "))
                );
            }
            if wanted.agent.version() != wanted.agent.written_version() {
                tell!(
                    "Its MCP servers keep the tools that they list now; `etude run --agent {version}` plays the stored ones."
                );
            }
            match files.as_slice() {
                _ if as_json => output::json(&json!({"version": version, "previous_version": previous, "files": files}))?,
                [] => format!("The agent is version {version} already.\n"),
                _ => pen.plain(&format!(
                    "Restored version {version} in {}. What was there is kept in {}.\nTo undo that: etude versions restore {previous} {}\n",
                    files.join(" and "),
 restored.copies.display(),
                    shell_words::quote(&path.to_string_lossy())
                )),
            }
        }
    };
    output::print(printed.as_bytes()).map(|()| 0)
}

fn find(store: &Store, reference: &str, scope: Scope<'_>) -> Result<AgentVersion> {
    if !matches!(reference, "latest" | "baseline") {
        return store.agent_version(reference, scope);
    }
    let header = store.header(&super::lookup::find_id(store, reference, scope)?)?;
    store.agent_version(&header.agent_version, Scope { suite: Some(&header.suite), ..scope })
}

/// The only suite there is, or else the one that the version played.
fn suite_for(version: &AgentVersion, mut suites: Vec<Suite>) -> Result<Suite> {
    if suites.len() > 1 {
        suites.retain(|suite| suite.name == version.suite);
    }
    ensure!(suites.len() < 2, "several suites are called `{}`; name one suite file", version.suite);
    suites.pop().with_context(|| format!("there is no suite `{}` there; name a suite file", version.suite))
}

fn list(store: &Store, scope: Scope<'_>, as_json: bool) -> Result<String> {
    let mut versions = store.agent_versions(scope)?;
    versions.retain(|version| version.agent.kind != Agent::default().kind);
    let baselines = store.baselines(scope)?;
    let is_baseline =
        |of: &AgentVersion| baselines.iter().any(|run| run.suite == of.suite && run.agent_version == of.version);
    let changed = |at: usize| {
        let before = versions[at + 1..].iter().find(|earlier| earlier.suite == versions[at].suite);
        before.map(|before| AgentDiff::of(&before.agent, &versions[at].agent).summary()).unwrap_or_default()
    };
    if as_json {
        let listed = versions.iter().enumerate().map(|(at, of)| {
            json!({"version": of.version, "name": of.name, "suite": of.suite, "first_run": of.first_run, "agent": of.agent.label(),
                "changed": changed(at), "baseline": is_baseline(of)})
        });
        return output::json(&listed.collect::<Vec<_>>());
    }
    if versions.is_empty() {
        tell!("No agent has run here yet. `etude run` keeps each version that it plays.");
        return Ok(String::new());
    }
    let mut rows = vec![["VERSION", "SINCE", "SUITE", "AGENT", "CHANGED", "NAME", ""].map(String::from).to_vec()];
    rows.extend(versions.iter().enumerate().map(|(at, of)| {
        let mark = if is_baseline(of) { "baseline" } else { "" };
        let (since, agent) = (wording::moment(of.first_run), excerpt(&of.agent.label(), 40));
        vec![of.version.clone(), since, excerpt(&of.suite, 24), agent, changed(at), excerpt(&of.name, 60), mark.into()]
    }));
    let pen = output::pen_for(&std::io::stdout());
    Ok(pen.table(&rows, |row, _, cell| if row == 0 { pen.dim(cell) } else { pen.plain(cell) }))
}

fn describe(found: &AgentVersion) -> String {
    let mut rows = vec![("version", found.version.clone())];
    let settings = AgentDiff::of(&Agent::default(), &found.agent).settings;
    rows.extend(settings.iter().map(|setting| (setting.name.as_str(), comparison::joined(&setting.value.new))));
    let table = crate::report::pen::labelled(rows, output::pen_for(&std::io::stdout()));
    format!("{table}\n{}\n", printable(found.agent.prompt.trim_end()))
}
