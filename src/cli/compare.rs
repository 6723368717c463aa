//! `etude compare` and `etude promote`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Exit;
use super::lookup::{RUN_HELP, as_file, find_run, runs_in_file, store_and_project};
use super::output::{self, Output};
use super::played::Played;
use crate::compare::Verdict;
use crate::record::Run;
use crate::report::{Purpose, baseline, wording};
use crate::store::Scope;
use crate::text::printable;
use crate::{suite, workflow};

#[derive(clap::Args)]
pub struct CompareArgs {
    #[arg(help = RUN_HELP, default_value = "baseline")]
    old: String,
    /// The run to judge, named in the same way
    #[arg(default_value = "latest")]
    new: String,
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
    let (store, project) = store_and_project()?;
    let find = |reference: &str, other: Option<&Run>| {
        let suite = args.suite.as_deref().or(other.map(|run| run.header.suite.as_str()));
        find_run(&store, reference, Scope { project: Some(&project), suite })
    };
    // The more definite of the two says which suite the other is of.
    let (old, new) = if matches!(&*args.new, "latest" | "baseline") && !matches!(&*args.old, "latest" | "baseline") {
        let old = find(&args.old, None).or_else(|_| find(&args.old, find(&args.new, None).ok().as_ref()))?;
        let new = find(&args.new, Some(&old)).ok().filter(|new| new.header.id != old.header.id);
        (old, new.map_or_else(|| find(&args.new, None), Ok)?)
    } else {
        let new = find(&args.new, None)?;
        (find(&args.old, Some(&new))?, new)
    };
    let comparison = workflow::compare_runs(&store, &old, &new)?;
    let verdict = comparison.verdict;
    let can_be_settled =
        verdict == Verdict::Inconclusive && !comparison.unsettled.is_empty() && comparison.replays.is_none();
    let hint = (can_be_settled && new.suite.agent.kind != suite::AgentKind::Unknown && !new.header.project.is_empty())
        .then(|| {
            let old = shell_words::quote(if as_file(&args.old).is_some() { &args.old } else { &old.header.id });
            format!("To settle it with replays: etude run SUITE --resume {} --baseline {old}", new.header.id)
        });
    let played = Played::load(&store, new, Some((old, comparison, Purpose::Compare)), &args.output)?;
    args.output.report(&[played.subject()], false)?;
    hint.inspect(|hint| tell!("{}", printable(hint)));
    Ok(verdict.exit_code())
}

pub fn promote(args: &PromoteArgs) -> Result<Exit> {
    let (store, project) = store_and_project()?;
    let mut run = find_run(&store, &args.run, Scope { project: Some(&project), suite: args.suite.as_deref() })?;
    let mut in_file = args.output.as_deref().map(baselines_in).transpose()?.unwrap_or_default();
    if !store.has_run(&run.header.id)? {
        run.header.project = project;
        store.save(&run)?;
    }
    let mut runs = vec![run];
    // A folder is run as one, so it is promoted as one.
    if args.run == "latest" && args.suite.is_none() {
        for other in workflow::with_its_series(&store, &runs[0].header)? {
            if runs.iter().all(|run| run.header.suite != other.suite) {
                runs.push(store.run(&other.id)?);
            }
        }
    }
    runs.iter().try_for_each(|run| workflow::check_promotable(&run.header))?;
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
