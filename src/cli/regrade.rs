//! `etude regrade` and `etude calibrate`: grading stored conversations, with no call to the agent.

use std::path::PathBuf;

use anyhow::Result;

use super::lookup::{RUN_HELP, as_file, find_run, store_and_project};
use super::options::{GradingArgs, print_estimate};
use super::output::Output;
use super::trust;
use super::{Exit, UNDECIDED, progress, suites};
use crate::home::{self, Home};
use crate::report;
use crate::store::Scope;
use crate::workflow::{RunOptions, Workflows, calibration};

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
    let suite = suites::load_for_grading(std::slice::from_ref(&args.suite))?;
    args.output.check_spares(std::slice::from_ref(&suite), as_file(&args.run))?;
    let workflows = Workflows::open(&Home::from_env()?)?;
    // `latest` may well be an import, which is filed under a name of its own.
    let project = if args.run == "baseline" { home::project_of(&suite.dir()) } else { store_and_project()?.1 };
    let scope = Scope { project: Some(&project), suite: (args.run == "baseline").then_some(&suite.name) };
    let old = find_run(&workflows.store, &args.run, scope)?;
    let plan = workflows.with_trust(trust::ask, || workflows.regrade(old.clone(), &suite, &args.grading.options()))?;
    if args.grading.estimate {
        return print_estimate(&workflows, [&plan]).await;
    }
    let run = progress::play(&workflows, plan, &progress::interruption()).await?;
    args.output.runs(std::slice::from_ref(&run), false)?;
    if run.conversations.len() < old.conversations.len() {
        let suite = args.suite.to_string_lossy();
        tell!("To continue it: etude run {} --resume {}", shell_words::quote(&suite), run.header.id);
    }
    Ok(run.header.exit_code())
}

/// Passes when the judge agrees with every label.
pub async fn calibrate(args: CalibrateArgs) -> Result<Exit> {
    let workflows = Workflows::open(&Home::from_env()?)?;
    let labelled = calibration::labelled_run()?;
    let options = RunOptions { project: Some(labelled.header.project.clone()), ..args.grading.options() };
    let mut plan = workflows.regrade(labelled.clone(), &labelled.suite, &options)?;
    plan.run.header.notes[0] = calibration::NOTE.into();
    args.output.check()?;
    if args.grading.estimate {
        return print_estimate(&workflows, [&plan]).await;
    }
    let run = progress::play(&workflows, plan, &progress::interruption()).await?;
    let summary = &run.header.summary;
    args.output
        .report_with(&[(&run).into()], |out, pen| Ok(write!(out, "{}", report::calibration::text(&run, pen))?))?;
    Ok(match summary.label_agreement {
        Some(found) if found.agreed == run.header.planned => 0,
        Some(found) if found.false_passes + found.false_failures > 0 => 1,
        _ => UNDECIDED,
    })
}
