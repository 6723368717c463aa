//! `etude cover`, `etude draft` and `etude fix`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;

use super::lookup::{RUN_HELP, find_run};
use super::options::PlayingArgs;
use super::output::{self, Output};
use super::{Exit, gate, progress, suites, trust, worst};
use crate::home::{self, Home};
use crate::record::Origin;
use crate::report::study::{self, StudyReport};
use crate::store::Scope;
use crate::suite::{ModelId, Role, Suite};
use crate::text::{printable, some_of};
use crate::workflow::{DraftFile, Estimate, FixVerdict, Need, RuleStatus, RunOptions, StudyPlan, Workflows};

#[derive(clap::Args)]
struct Args {
    /// A suite, or a folder that holds it
    #[arg(default_value = "scenarios", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The model that proposes [default: the suite's author, or else its judge]
    #[arg(long, value_name = "PROVIDER/NAME")]
    author_model: Option<ModelId>,
    #[command(flatten)]
    playing: PlayingArgs,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct CoverArgs {
    /// Exit with 1 if less than this share of the rules is protected
    #[arg(long, value_name = "SHARE", value_parser = share)]
    min: Option<f64>,
    /// Only remove rules, and call no author
    #[arg(long)]
    no_reversals: bool,
    /// Measure everything again, with new reversals
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    common: Args,
}

#[derive(clap::Args)]
#[command(after_help = "The drafts are added to the suite, or to an --output whose name ends in .yaml.")]
pub struct DraftArgs {
    /// Keep at most N scenarios
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    count: Option<u16>,
    #[arg(long, value_name = "RUN", help = format!("Draft from the failures of this run or import. {RUN_HELP}"))]
    from: Option<String>,
    /// Draft for the rule on this line of the prompt, protected or not; may be repeated
    #[arg(long, value_name = "N", conflicts_with = "from")]
    line: Vec<usize>,
    #[command(flatten)]
    common: Args,
}

#[derive(clap::Args)]
pub struct FixArgs {
    /// Write the edit into the prompt, if one is proved
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    common: Args,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    let share = number.parse().ok().map(|number: f64| number / whole).filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("write a share from 0 to 1, such as 0.8, or 80%")
}

impl Args {
    fn options(&self) -> RunOptions {
        self.playing.options().with_model(Role::Author, self.author_model.clone())
    }

    /// Those that have a selected scenario.
    fn suites(&self) -> Result<Vec<Suite>> {
        let (mut suites, selection) = (suites::load(&self.paths, None)?, self.options().selection);
        self.output.check_no_csv()?;
        self.output.check_spares(&suites, [])?;
        selection.check(&suites)?;
        suites.retain(|suite| !selection.within(suite).is_empty());
        ensure!(!suites.is_empty(), "no scenario has both one of those ids and one of those tags");
        Ok(suites)
    }

    fn the_suite(&self) -> Result<Suite> {
        let mut suites = self.suites()?;
        let files: Vec<_> = suites.iter().flat_map(|suite| &suite.path).map(|path| path.to_string_lossy()).collect();
        ensure!(suites.len() == 1, "this takes one suite, so name one of {}", some_of(&files));
        Ok(suites.remove(0))
    }

    /// Returns false when the estimate is all that was asked for.
    fn announce(&self, plans: &[&StudyPlan], estimate: Estimate) -> Result<bool> {
        if self.playing.grading.estimate {
            return output::print(output::json(&estimate)?.as_bytes()).map(|()| false);
        } else if estimate.requests > 0 {
            tell!("Estimate: {estimate}.");
        }
        if let Some(bytes) = plans.iter().find_map(|plan| plan.pending_download()) {
            tell!("Downloading the built-in model from Hugging Face: {}, once.", HumanBytes(bytes));
        }
        Ok(true)
    }

    fn report(&self, reports: &[StudyReport]) -> Result<Exit> {
        self.output.studies(reports).map(|()| worst(reports.iter().map(|report| report.conclusion.exit_code)))
    }
}

fn plan(workflows: &Workflows, suite: &Suite, options: &RunOptions, needs_author: bool) -> Result<StudyPlan> {
    workflows.with_trust(trust::ask, || workflows.plan_study(suite, options, needs_author))
}

fn path_of(suite: &Suite) -> String {
    printable(&shell_words::quote(&suite.path.clone().unwrap_or_default().to_string_lossy())).into()
}

pub async fn cover(CoverArgs { min, no_reversals, fresh, common: args }: CoverArgs) -> Result<Exit> {
    let (suites, options, cancel) = (args.suites()?, args.options(), progress::interruption());
    let workflows = Workflows::open(&Home::from_env()?)?;
    let plans =
        suites.iter().map(|suite| plan(&workflows, suite, &options, !no_reversals)).collect::<Result<Vec<_>>>()?;
    let mut estimate = Estimate::default();
    for plan in &plans {
        estimate = estimate + plan.estimate_cover(fresh).await?;
    }
    if !args.announce(&Vec::from_iter(&plans), estimate)? {
        return Ok(0);
    }
    let (mut reports, mut lacking) = (Vec::new(), Vec::new());
    for (plan, suite) in plans.into_iter().zip(&suites) {
        if fresh {
            plan.forget_coverage()?;
        }
        let coverage = plan.cover(gate::progress(), &cancel).await?;
        lacking.extend((coverage.count(RuleStatus::Unprotected) > 0).then_some(suite));
        reports.push(study::of_coverage(&coverage, min));
    }
    let exit = args.report(&reports)?;
    lacking.iter().for_each(|suite| tell!("To write tests for the rest: etude draft {}", path_of(suite)));
    Ok(exit)
}

pub async fn draft(DraftArgs { count, from, line, common: mut args }: DraftArgs) -> Result<Exit> {
    let files = args.output.take_suite_files();
    ensure!(files.len() <= 1, "the drafts go into one file, so give --output one .yaml");
    let (suite, cancel, most) = (args.the_suite()?, progress::interruption(), count.map(Into::into));
    files.iter().try_for_each(|file| output::make_room(file))?;
    let file = DraftFile::of(&suite, files.first().map(PathBuf::as_path))?;
    let workflows = Workflows::open(&Home::from_env()?)?;
    let need = match from {
        Some(reference) => {
            let scope = Scope { project: Some(&home::project_of(&suite.dir())), suite: None };
            let of_suite = find_run(&workflows.store, &reference, Scope { suite: Some(&suite.name), ..scope });
            // An import is filed under a name of its own, and is what `latest` means if it came last.
            let anywhere =
                find_run(&workflows.store, &reference, scope).ok().filter(|run| run.header.origin == Origin::Import);
            Need::Failures(anywhere.map_or(of_suite, Ok)?.into())
        }
        None if line.is_empty() => Need::Unprotected,
        None => Need::Lines(line),
    };
    let plan = plan(&workflows, &suite, &args.options(), true)?;
    if !args.announce(&[&plan], plan.estimate_draft(&need, most).await?)? {
        return Ok(0);
    }
    let drafts = plan.draft(need, most, &file, gate::progress(), &cancel).await?;
    let scenarios = || drafts.drafts.iter().map(|draft| draft.yaml.as_str());
    let saved = if drafts.drafts.is_empty() { Ok(()) } else { file.add(scenarios()) };
    let saved = saved.with_context(|| format!("cannot add the drafts to {}", file.path.display()));
    if saved.is_err() {
        tell!("These are the drafts:\n{}", printable(&scenarios().collect::<String>()));
    }
    let saved = saved.map(|()| file.path.to_string_lossy().into()).map_err(|error| format!("{error:#}"));
    args.report(&[study::of_drafts(&drafts, saved)])
}

pub async fn fix(FixArgs { apply, common: args }: FixArgs) -> Result<Exit> {
    let (suite, cancel, home) = (args.the_suite()?, progress::interruption(), Home::from_env()?);
    let workflows = Workflows::open(&home)?;
    let plan = plan(&workflows, &suite, &args.options(), true)?;
    let proved = if apply { plan.check_appliable().and_then(|()| plan.proved_fix())? } else { None };
    if !args.announce(&[&plan], if proved.is_some() { Estimate::default() } else { plan.estimate_fix().await? })? {
        return Ok(0);
    }
    let fix = match proved {
        Some(fix) => fix,
        None => plan.fix(gate::progress(), &cancel).await?,
    };
    let is_fixed = fix.verdict == FixVerdict::Fixed;
    let restored = (apply && is_fixed).then(|| fix.apply(&home, &workflows.store, &suite)).transpose();
    let previous = restored.iter().flatten().map(|it| it.previous_version.clone()).next();
    let files =
        restored.map(|it| it.into_iter().flat_map(|it| it.files).map(|file| file.to_string_lossy().into()).collect());
    let exit = args.report(&[study::of_fix(&fix, files.map_err(|error| format!("{error:#}")))])?;
    match previous {
        Some(version) => tell!("To undo it: etude versions restore {version} {}", path_of(&suite)),
        None if is_fixed && !apply => tell!("To write that edit, run this again with --apply."),
        None => {}
    }
    Ok(exit)
}
