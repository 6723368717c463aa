//! `etude import` and `etude scenario`: conversations from outside, and scenarios from conversations.

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::lookup::{RUN_HELP, find_run, open_text, store_and_project};
use super::output::{self, Output};
use super::{Exit, UNDECIDED};
use crate::formats::log::{other_kind, starts_export};
use crate::record::{Import, Run, merge_shards};
use crate::report::file::{read_runs, recognise};
use crate::store::Scope;
use crate::suite::scenario_yaml;
use crate::text;
use crate::transcript::Status;
use crate::workflow::{self, scenarios};

/// How much of a file is looked at to tell its kind.
const START_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
pub struct ImportArgs {
    /// Logs or traces as JSON or JSON Lines, or JSON reports, whose shards are merged; - is stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The suite that real conversations are filed under [default: the first file's name]
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct ScenarioArgs {
    #[arg(help = RUN_HELP)]
    run: String,
    /// The conversation's scenario id
    id: String,
    /// The turn, counted from 1, whose message the agent answers afresh [default: the last that it answered]
    #[arg(long, value_name = "N")]
    at_turn: Option<usize>,
    /// Which of the scenario's conversations [default: the first that failed, or else the first]
    #[arg(long, value_name = "N")]
    repeat: Option<u32>,
    /// The suite that `latest` or `baseline` means
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
}

/// Every file is read before anything is stored. Importing is not a gate, so only a missing part is a bad exit.
pub fn import(args: &ImportArgs) -> Result<Exit> {
    args.output.check_spares(&[], args.files.iter().map(PathBuf::as_path))?;
    let (mut reports, mut conversations) = (Vec::new(), Import::default());
    for path in &args.files {
        read_file(path, &mut reports, &mut conversations)
            .with_context(|| format!("cannot import {}", path.display()))?;
    }
    conversations.join_spans()?;
    let losses = conversations.losses();
    let (store, project) = store_and_project()?;
    let mut runs = merge_shards(reports)?;
    if conversations.is_empty() {
        ensure!(losses.is_empty(), "cannot import {}", losses.join("\n"));
    } else {
        let file_name = args.files[0].file_stem().unwrap_or_default().to_string_lossy();
        let file_name = if file_name == "-" { "stdin".into() } else { file_name };
        runs.push(conversations.into_run(args.suite.as_deref().unwrap_or(&file_name), project.clone()));
    }
    ensure!(!runs.is_empty(), "there is no conversation in {}", args.files[0].display());
    if let Some(first) = losses.first() {
        tell!("Imported all but what the run's notes name, starting with {}", text::printable(first));
    }
    for note in workflow::import(&store, &project, &mut runs)? {
        tell!("{}", text::printable(&note));
    }
    args.output.runs(&runs, false)?;
    let is_whole = losses.is_empty() && runs.iter().all(|run| run.header.status != Status::Incomplete);
    Ok(if is_whole { 0 } else { UNDECIDED })
}

fn read_file(path: &Path, reports: &mut Vec<Run>, conversations: &mut Import) -> Result<()> {
    let (mut file, mut bytes, name) = (open_text(path)?, Vec::new(), path.display().to_string());
    file.by_ref().take(START_BYTES).read_to_end(&mut bytes)?;
    let start = String::from_utf8_lossy(&bytes).into_owned();
    let file = Cursor::new(bytes).chain(file);
    let other_kind = || other_kind(&start, &name).map(|advice| anyhow!(advice));
    // Looking for a report's keys would hold all of an export in memory, since it is one object.
    let has_records = if starts_export(&start) {
        conversations.add_file(&name, file)?
    } else {
        match recognise(file) {
            (true, report) => {
                reports.extend(read_runs(report).map_err(|error| other_kind().unwrap_or(error))?);
                true
            }
            (false, log) => conversations.add_file(&name, log)?,
        }
    };
    if has_records { Ok(()) } else { other_kind().map_or(Ok(()), Err) }
}

pub fn scenario(args: &ScenarioArgs) -> Result<Exit> {
    let (store, project) = store_and_project()?;
    let run = find_run(&store, &args.run, Scope { project: Some(&project), suite: args.suite.as_deref() })?;
    let (id, groups) = (args.id.as_str(), run.by_scenario());
    let plays = groups.get(id).with_context(|| {
        let hint = text::closest(id, groups.keys().copied()).map(|near| format!("; did you mean `{near}`?"));
        format!("run {} has no conversation of `{id}`{}", run.header.id, hint.unwrap_or_default())
    })?;
    let play = match args.repeat {
        Some(repeat) => plays
            .iter()
            .find(|play| play.key.repeat == repeat)
            .with_context(|| format!("`{id}` has no repeat {repeat}"))?,
        None => plays.iter().find(|play| play.outcome.status == Status::Fail).unwrap_or(&plays[0]),
    };
    let transcript = play.read_transcript()?;
    // There is no turn 0, and no conversation is this long.
    let index = args.at_turn.map(|number| number.wrapping_sub(1));
    let origin = run.suite.scenario(id).cloned().unwrap_or_default();
    let scenario = scenarios::from_stored(play, &transcript, index, &origin, &run.suite.agent)?;
    let yaml = scenario_yaml(&scenario);
    output::print(yaml.as_bytes())?;
    if yaml.contains(crate::secrets::MASK) {
        tell!("`[key]` stands where a secret was masked. The agent will be sent it as it is, so put test data there.");
    }
    tell!("Add this under `scenarios:` in a suite, and make its checks say what should happen.");
    Ok(0)
}
