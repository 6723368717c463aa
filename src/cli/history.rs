//! `etude runs`, `etude show` and `etude prune`.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};

use super::Exit;
use super::lookup::{RUN_HELP, as_file, find_part_of_run, store_and_project};
use super::output::{self, Output};
use crate::record::Search;
use crate::report::text;
use crate::store::Scope;
use crate::suite::Selection;
use crate::text::count;
use crate::transcript::Status;

#[derive(clap::Args)]
pub struct RunsArgs {
    /// Only the runs of this suite
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    /// The runs of every project, not only this one
    #[arg(long)]
    all: bool,
    /// The most runs to list
    #[arg(long, default_value_t = 30, value_name = "N")]
    limit: u32,
    #[arg(long, default_value = "text", value_parser = ["text", "json"])]
    format: String,
}

#[derive(clap::Args)]
pub struct ShowArgs {
    #[arg(help = RUN_HELP, default_value = "latest")]
    run: String,
    /// The suite that `latest` or `baseline` means
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    /// Only this scenario's conversations
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    only: Vec<String>,
    /// Only the conversations that failed or ended in an error
    #[arg(long)]
    failed: bool,
    /// Only the conversations with this phrase in their speech, tool calls, reasons or notes
    #[arg(long, value_name = "TEXT", value_parser = |text: &str| Search::new(text).ok_or("give some words to look for"))]
    search: Option<Search>,
    /// In text, leave out the conversations
    #[arg(long)]
    brief: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Keep the latest N runs of each suite
    #[arg(long, value_name = "N", required_unless_present = "older_than")]
    keep: Option<u32>,
    /// Keep the runs of the last DAYS days
    #[arg(long, value_name = "DAYS")]
    older_than: Option<u16>,
    /// Prune every project, not only this one
    #[arg(long)]
    all: bool,
}

pub fn runs(args: &RunsArgs) -> Result<Exit> {
    let (store, project) = store_and_project()?;
    let scope = Scope { project: (!args.all).then_some(&project), suite: args.suite.as_deref() };
    let (headers, baselines) = (store.runs_and_chats(scope, args.limit)?, store.baselines(scope)?);
    let baselines: Vec<&str> = baselines.iter().map(|header| header.id.as_str()).collect();
    if args.format == "json" {
        let listed = headers.iter().map(|header| {
            let mut listed =
                serde_json::json!({"run_id": header.id, "baseline": baselines.contains(&header.id.as_str())});
            if let (Some(listed), Ok(serde_json::Value::Object(rest))) =
                (listed.as_object_mut(), serde_json::to_value(header))
            {
                listed.extend(rest.into_iter().filter(|(key, _)| key != "id"));
            }
            listed
        });
        output::print(output::json(&listed.collect::<Vec<_>>())?.as_bytes())?;
    } else if headers.is_empty() {
        tell!("No runs here yet. `etude run` makes one, and `etude runs --all` lists those of other projects.");
    } else {
        let listed = text::runs(&headers, &baselines, |id| store.is_playing(id), output::pen_for(&std::io::stdout()));
        output::print(listed.as_bytes())?;
    }
    Ok(0)
}

pub fn show(args: &ShowArgs) -> Result<Exit> {
    args.output.check_spares(&[], as_file(&args.run))?;
    let (store, project) = store_and_project()?;
    let scope = Scope { project: Some(&project), suite: args.suite.as_deref() };
    let mut run = find_part_of_run(&store, &args.run, scope, &Selection::of_ids(args.only.clone()))?;
    let only = args.only.join(", ");
    ensure!(
        args.only.is_empty() || !run.conversations.is_empty(),
        "run {} has no conversation of {only}",
        run.header.id
    );
    if args.failed || args.search.is_some() {
        let (all, mut kept) = (run.conversations.len(), HashSet::new());
        for played in run
            .conversations
            .iter()
            .filter(|it| !args.failed || matches!(it.outcome.status, Status::Fail | Status::Error))
        {
            if args.search.as_ref().map_or(Ok(true), |search| search.finds(played))? {
                kept.insert(played.key.clone());
            }
        }
        tell!("{} of {} in run {}.", kept.len(), count(all, "conversation"), run.header.id);
        if kept.is_empty() && args.output.is_text_on_stdout() {
            return Ok(0);
        }
        let whole = format!(
            "These are {} of {}. The verdict of them all is: {}.",
            kept.len(),
            count(all, "conversation"),
            run.verdict().0.name()
        );
        run.header.notes.insert(0, whole);
        run.keep_only(|played| kept.contains(&played.key));
    }
    args.output.runs(&[run], !args.brief)?;
    Ok(0)
}

pub fn prune(args: &PruneArgs) -> Result<Exit> {
    let (store, project) = store_and_project()?;
    let before = Timestamp::now() - SignedDuration::from_hours(24 * i64::from(args.older_than.unwrap_or(0)));
    let deleted = store.prune((!args.all).then_some(&project), before, args.keep.unwrap_or(0))?;
    output::print(format!("Deleted {}.\n", count(deleted, "run")).as_bytes()).map(|()| 0)
}
