//! `etude regrade` and `etude calibrate`: grading stored conversations, with no call to the agent.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::lookup::{RUN_HELP, find_run, store_and_project};
use super::output::Output;
use super::run::{GradingArgs, asking_for_trust};
use super::suites::{self, Wanted};
use super::{Exit, UNDECIDED, progress};
use crate::home::{self, Home};
use crate::runner::{RunOptions, Runner, calibration};
use crate::store::Scope;
use crate::suite::Loader;

#[derive(clap::Args)]
pub struct RegradeArgs {
    #[arg(help = RUN_HELP)]
    run: String,
    /// The suite whose present checks, rubric and judge apply
    suite: PathBuf,
    #[command(flatten)]
    grading: GradingArgs,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(mut_arg("judge_model", |arg| arg.required(true)))]
pub struct CalibrateArgs {
    #[command(flatten)]
    grading: GradingArgs,
    #[command(flatten)]
    output: Output,
}

pub async fn regrade(args: RegradeArgs) -> Result<Exit> {
    let files = suites::find(&[&args.suite], Wanted::Suites)?.suites;
    ensure!(files.len() == 1, "{} holds {} suites; name one suite file", args.suite.display(), files.len());
    let suite = Loader::default().for_grading(&files[0])?;
    let runner = Runner::open(&Home::from_env()?)?;
    // `latest` may well be an import, which is filed under a name of its own.
    let project = if args.run == "baseline" { home::project_of(&suite.dir()) } else { store_and_project()?.1 };
    let scope = Scope { project: Some(&project), suite: (args.run == "baseline").then_some(&suite.name) };
    let old = find_run(&runner.store, &args.run, scope, true)?;
    let has_words =
        old.conversations.iter().any(|played| played.transcript.as_ref().is_some_and(|words| !words.turns.is_empty()));
    ensure!(has_words, "run {} holds no transcript to grade", old.header.id);
    let plan = asking_for_trust(&runner, || runner.regrade(old.clone(), &suite, &args.grading.options()))?;
    args.output.check_spares(std::slice::from_ref(&suite))?;
    let run = progress::play(&runner, plan, &progress::interruption()).await?;
    args.output.runs(&[runner.store.run_with_transcripts(&run.header.id)?], false)?;
    Ok(run.header.exit_code())
}

/// Passes when the judge agrees with every label.
pub async fn calibrate(args: CalibrateArgs) -> Result<Exit> {
    let runner = Runner::open(&Home::from_env()?)?;
    let labelled = calibration::labelled_run()?;
    let options = RunOptions { project: Some(labelled.header.project.clone()), ..args.grading.options() };
    let mut plan = runner.regrade(labelled.clone(), &labelled.suite, &options)?;
    plan.run.header.notes[0] = calibration::NOTE.into();
    args.output.check()?;
    let run = progress::play(&runner, plan, &progress::interruption()).await?;
    let summary = &run.header.summary;
    let whole = runner.store.run_with_transcripts(&run.header.id)?;
    args.output.report_with(&[(&whole).into()], |pen| crate::report::calibration::text(&run, pen))?;
    Ok(match summary.label_agreement {
        Some(found) if found.agreed == run.header.planned => 0,
        Some(found) if found.false_passes + found.false_failures > 0 => 1,
        _ => UNDECIDED,
    })
}
