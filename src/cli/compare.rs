//! `etude compare` and `etude promote`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::lookup::{RUN_HELP, as_file, find_run, runs_in_file, store_and_project};
use super::output::{self, Output};
use super::played::Played;
use super::{Exit, worst};
use crate::compare::{Grid, Verdict};
use crate::record::Run;
use crate::report::{Purpose, Subject, baseline, text, wording};
use crate::store::{Scope, Store};
use crate::text::printable;
use crate::{suite, workflow};

#[derive(clap::Args)]
pub struct CompareArgs {
    #[arg(help = RUN_HELP, default_value = "baseline")]
    old: String,
    /// The run to judge, named in the same way
    #[arg(default_value = "latest")]
    new: String,
    /// With more than two runs, their grid is shown and nothing is judged
    #[arg(value_name = "MORE")]
    more: Vec<String>,
    /// The suite that `latest` or `baseline` means [default: that of the other run]
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct PromoteArgs {
    #[arg(help = RUN_HELP, default_value = "latest")]
    run: String,
    /// The suite that `latest` means
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    /// Also write a small file to commit, for `etude run --baseline FILE`; other suites' baselines in it stay
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn compare(args: &CompareArgs) -> Result<Exit> {
    args.output.check_spares(&[], as_file(&args.old).into_iter().chain(as_file(&args.new)))?;
    let (store, project) = store_and_project()?;
    if !args.more.is_empty() {
        return grid(&store, Scope { project: Some(&project), suite: args.suite.as_deref() }, args);
    }
    let mut pairs = pairs_of_a_folder(&store, &project, args)?;
    if pairs.is_empty() {
        pairs.push(one_pair(&store, &project, args)?);
    }
    let (mut played, mut hints) = (Vec::new(), Vec::new());
    for (old, new) in pairs {
        let comparison = workflow::compare_runs(&store, &old, &new)?;
        let is_open = comparison.verdict == Verdict::Inconclusive
            && !comparison.unsettled.is_empty()
            && comparison.replays.is_none();
        if is_open && new.suite.agent.kind != suite::AgentKind::Unknown && !new.header.project.is_empty() {
            let old = shell_words::quote(match as_file(&args.old) {
                Some(path) if path.is_file() => &args.old,
                // A pipe is gone by the next command.
                Some(_) => "FILE",
                None => &old.header.id,
            });
            hints.push(format!(
                "To settle it with replays: etude run SUITE --resume {} --baseline {old}",
                new.header.id
            ));
        }
        played.push(Played::load(&store, new, Some((old, comparison, Purpose::Compare)), &args.output));
    }
    let subjects: Vec<_> = played.iter().map(Played::subject).collect();
    args.output.report(&subjects, false)?;
    hints.iter().for_each(|hint| tell!("{}", printable(hint)));
    Ok(worst(subjects.iter().map(|subject| subject.conclusion().exit_code)))
}

fn grid(store: &Store, scope: Scope<'_>, args: &CompareArgs) -> Result<Exit> {
    args.output.check_spares(&[], args.more.iter().filter_map(|reference| as_file(reference)))?;
    let references = [&args.old, &args.new].into_iter().chain(&args.more);
    let runs: Vec<Run> = references.map(|reference| find_run(store, reference, scope)).collect::<Result<_>>()?;
    let suite = &runs[0].header.suite;
    ensure!(
        runs.iter().all(|run| run.header.suite == *suite),
        "a grid takes runs of one suite; choose it with --suite"
    );
    let grid = Grid::of(&runs.iter().collect::<Vec<_>>());
    let subjects: Vec<Subject> = runs.iter().map(Subject::from).collect();
    args.output.report_with(&subjects, |out, pen| Ok(write!(out, "{}", text::grid(suite, &grid, pen))?)).map(|()| 0)
}

/// After a command that played several suites, `latest` means them all. Otherwise this is empty.
fn pairs_of_a_folder(store: &Store, project: &str, args: &CompareArgs) -> Result<Vec<(Run, Run)>> {
    let mut latest =
        if args.new == "latest" && args.suite.is_none() { workflow::latest_runs(store, project)? } else { Vec::new() };
    latest.dedup_by(|earlier, later| earlier.suite == later.suite);
    let mut baselines = match as_file(&args.old) {
        _ if latest.len() < 2 => return Ok(Vec::new()),
        Some(path) => runs_in_file(path)?,
        None if args.old == "baseline" => {
            let headers = store.baselines(Scope { project: Some(project), suite: None })?;
            headers.iter().map(|header| store.run(&header.id)).collect::<Result<_>>()?
        }
        None => return Ok(Vec::new()),
    };
    let mut pairs = Vec::new();
    for new in latest.iter().rev() {
        match baselines.extract_if(.., |old| old.header.suite == new.suite).next() {
            Some(old) => pairs.push((old, store.run(&new.id)?)),
            None => tell!("No baseline for {}.", printable(&new.suite)),
        }
    }
    Ok(pairs)
}

fn one_pair(store: &Store, project: &str, args: &CompareArgs) -> Result<(Run, Run)> {
    let find = |reference: &str, other: Option<&Run>| {
        let suite = args.suite.as_deref().or(other.map(|run| run.header.suite.as_str()));
        find_run(store, reference, Scope { project: Some(project), suite })
    };
    // The more definite of the two says which suite the other is of.
    Ok(if matches!(&*args.new, "latest" | "baseline") && !matches!(&*args.old, "latest" | "baseline") {
        let old = find(&args.old, None).or_else(|_| find(&args.old, find(&args.new, None).ok().as_ref()))?;
        let new = find(&args.new, Some(&old)).ok().filter(|new| new.header.id != old.header.id);
        (old, new.map_or_else(|| find(&args.new, None), Ok)?)
    } else {
        let new = find(&args.new, None)?;
        (find(&args.old, Some(&new))?, new)
    })
}

pub fn promote(args: &PromoteArgs) -> Result<Exit> {
    if let Some((output, input)) = args.output.as_deref().zip(as_file(&args.run)) {
        output::make_room(output)?;
        output::check_is_not_input(output, input)?;
    }
    let (store, project) = store_and_project()?;
    let is_of_project = args.run == "latest" && args.suite.is_none();
    let latest = if is_of_project { workflow::latest_runs(&store, &project)? } else { Vec::new() };
    workflow::check_promotable_together(&latest)?;
    let mut runs: Vec<Run> = latest.iter().map(|header| store.run(&header.id)).collect::<Result<_>>()?;
    let mut in_file = args.output.as_deref().map(baselines_in).transpose()?.unwrap_or_default();
    if runs.is_empty() {
        let mut run = find_run(&store, &args.run, Scope { project: Some(&project), suite: args.suite.as_deref() })?;
        if as_file(&args.run).is_some() {
            workflow::import(&store, &project, std::slice::from_mut(&mut run))?;
        }
        runs.push(run);
    }
    let mut said = String::new();
    for run in runs.into_iter().rev() {
        let header = &run.header;
        workflow::promote(&store, &header.id)?;
        said += &format!(
            "Run {} is the baseline of {}: {}, {} (version {}).\n",
            header.id,
            header.suite,
            wording::outcome_counts(&header.summary),
            header.agent,
            header.agent_version
        );
        in_file.retain(|other| other.header.suite != header.suite);
        in_file.push(run);
    }
    if let Some(path) = &args.output {
        in_file.sort_by(|a, b| a.header.suite.cmp(&b.header.suite));
        suite::save(path, &baseline::file(&in_file)?).with_context(|| format!("cannot write {}", path.display()))?;
        said += &format!("Commit {0}, and gate with `etude run --baseline {0}`.\n", path.display());
    }
    output::print(printable(&said).as_bytes()).map(|()| 0)
}

/// What a baseline file holds already. Any other file is left alone.
fn baselines_in(path: &Path) -> Result<Vec<Run>> {
    output::make_room(path)?;
    if path.metadata().map_or(true, |file| file.len() == 0) {
        return Ok(Vec::new());
    }
    runs_in_file(path).context("--output would replace a file that is not a baseline; delete it or name another")
}
