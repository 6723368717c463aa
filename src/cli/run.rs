//! `etude run`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::compare::Played;
use super::gate::{self, Baselines};
use super::output::Output;
use super::{Exit, UNDECIDED, progress, worst};
use crate::compare::Comparison;
use crate::home::{self, Home};
use crate::record::{Run, RunHeader, Shard};
use crate::report::{Purpose, Subject};
use crate::runner::{self, Plan, RunOptions, Runner, TrustRequest};
use crate::store::Scope;
use crate::suite::{Agent, Loader, ModelId, Suite};
use crate::text::{printable, some_of};
use crate::transcript::Status;

#[derive(clap::Args)]
pub struct Args {
    /// Suites, or folders that hold them at any depth
    #[arg(default_value = "scenarios", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Test this agent file, or stored agent version, in place of the suite's own; repeat it to compare several
    #[arg(long, value_name = "FILE")]
    agent: Vec<PathBuf>,
    /// Put the agent on this model; repeat it to compare several
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Vec<ModelId>,
    /// The model that plays personas
    #[arg(long, value_name = "PROVIDER/NAME")]
    caller_model: Option<ModelId>,
    /// Only this scenario; may be repeated
    #[arg(long, value_name = "ID")]
    only: Vec<String>,
    /// Only the scenarios with this tag; may be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// Play each scenario N times
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeats: Option<u32>,
    /// Run the tools marked read_only for real
    #[arg(long)]
    live_tools: bool,
    /// Pass unless this is worse than RUN, replaying what got worse until that is settled
    #[arg(long, value_name = "RUN", num_args = 0..=1, default_missing_value = "baseline")]
    baseline: Option<String>,
    /// With --baseline, also replay what got better
    #[arg(long, requires = "baseline")]
    confirm_fixes: bool,
    /// Continue a run that was cut short, and retry its errors
    #[arg(long, value_name = "RUN")]
    resume: Option<String>,
    /// Play part I of N; `etude import` joins the parts' JSON reports
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    grading: GradingArgs,
    #[command(flatten)]
    output: Output,
}

/// The options of every command that may call a judge.
#[derive(clap::Args)]
pub struct GradingArgs {
    /// The model that grades
    #[arg(long, value_name = "PROVIDER/NAME")]
    judge_model: Option<ModelId>,
    /// The most requests in flight [default: 8, or 1 with a local model]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: Option<u16>,
    /// Stop once this much has been spent, and keep what has been played
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Start the suite's programs and call its URLs without asking
    #[arg(long)]
    trust: bool,
}

impl GradingArgs {
    pub fn options(&self) -> RunOptions {
        RunOptions {
            judge_model: self.judge_model.clone(),
            jobs: self.jobs.map(Into::into),
            max_cost_cents: self.max_cost.map(|dollars| dollars * 100.0),
            trust: self.trust,
            ..RunOptions::default()
        }
    }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse().ok().filter(|amount: &f64| *amount > 0.0 && amount.is_finite());
    amount.ok_or("write an amount of US dollars above 0, such as 2.50")
}

/// One suite with one agent, ready to be played.
struct Entry<'a> {
    suite: &'a Suite,
    options: RunOptions,
    plan: Plan,
}

pub async fn run(args: Args) -> Result<Exit> {
    let own_agent = args.agent.iter().find(|agent| agent.exists());
    let suites = super::suites::load(&args.paths, own_agent.map(PathBuf::as_path))?;
    runner::check_selection(&suites, &args.only, &args.tag)?;
    args.output.check_spares(&suites)?;
    let runner = Runner::open(&Home::from_env()?)?;
    let is_folder = args.paths.iter().any(|path| path.is_dir());
    let baselines = Baselines::find(&runner.store, args.baseline.as_deref(), &suites, is_folder)?;
    let entries = entries(&runner, &suites, &baselines, &args)?;
    ensure!(!entries.is_empty(), "no scenario has both that id and that tag");

    let (cancel, planned) = (progress::interruption(), entries.len());
    let (mut played, mut budget_cents) = (Vec::<Played>::new(), args.grading.options().max_cost_cents);
    for Entry { suite, mut options, mut plan } in entries {
        let spend = |budget: Option<f64>, cents: Option<f64>| budget.map(|left| left - cents.unwrap_or(left));
        plan.max_cost_cents = budget_cents;
        let spent_before = plan.run.header.summary.total_cost_cents.unwrap_or(0.0);
        let run = progress::play(&runner, plan, &cancel).await?;
        if let Some(fault) = only_fault(&run).filter(|_| played.is_empty() && args.output.is_text_on_stdout()) {
            anyhow::bail!("{fault}");
        }
        budget_cents = spend(budget_cents, run.header.summary.total_cost_cents.map(|cents| cents - spent_before));
        options.max_cost_cents = budget_cents;
        let first = played.iter().map(|earlier| &earlier.run).find(|earlier| earlier.header.suite == run.header.suite);
        let against = match (baselines.of(suite), first) {
            (Some(old), _) => {
                let settled = gate::settle(&runner, suite, [old, &run], &options, args.confirm_fixes, &cancel).await?;
                budget_cents = spend(budget_cents, settled.replays.as_ref().map_or(Some(0.0), |made| made.cost_cents));
                Some((old.clone(), settled, Purpose::Gate))
            }
            (None, Some(first)) => Some((first.clone(), Comparison::of(first, &run), Purpose::Rival)),
            (None, None) => None,
        };
        let stopped = run.header.stopped.is_some() || cancel.is_cancelled();
        played.push(Played::load(&runner.store, run, against, &args.output)?);
        if stopped {
            break;
        }
    }
    let subjects: Vec<Subject<'_>> = played.iter().map(Played::subject).collect();
    args.output.report(&subjects, false)?;
    subjects.iter().for_each(|subject| suggest_next_step(subject, &args.output));
    let unplayed = (played.len() < planned).then_some(UNDECIDED);
    Ok(worst(subjects.iter().map(|subject| subject.conclusion().exit_code).chain(unplayed)))
}

/// The error that stopped a run before anything was decided. A report around it would only repeat it.
fn only_fault(run: &Run) -> Option<&str> {
    let [only] = &run.conversations[..] else { return None };
    let message = only.outcome.error.as_ref().map(|fault| fault.message.as_str());
    message.filter(|_| only.outcome.status == Status::Error && message == run.header.stopped.as_deref())
}

/// Every plan is made before any is played, so that a mistake in the last costs nothing.
fn entries<'a>(runner: &Runner, suites: &'a [Suite], baselines: &Baselines, args: &Args) -> Result<Vec<Entry<'a>>> {
    let resumed = args.resume.as_deref().map(|reference| runs_to_resume(runner, reference, suites)).transpose()?;
    let mut entries = Vec::new();
    for suite in suites {
        let baseline = baselines.of(suite).map(|run| &run.header);
        let mut candidates = candidates(runner, suite, baseline, args)?;
        let is_its_run = |header: &&RunHeader| header.suite == suite.name || suites.len() == 1;
        if let Some(header) = resumed.iter().flatten().find(is_its_run) {
            let is_its_own_baseline = baseline.is_some_and(|baseline| baseline.id == header.id);
            ensure!(!is_its_own_baseline, "--resume and --baseline both mean run {}", header.id);
            // Of several candidates, it is a run of one.
            let run = runner.store.run(&header.id)?;
            let fits = candidates.iter().position(|options| runner::plays_agent_of(&run, suite, options));
            let options = candidates.swap_remove(fits.unwrap_or(0));
            let plan = asking_for_trust(runner, || runner.resume(suite, &header.id, &options))?;
            entries.push(Entry { suite, options, plan });
        } else if args.resume.as_deref().is_none_or(|reference| reference == "latest")
            && (!runner::select(suite, &args.only, &args.tag).is_empty() || suites.len() == 1)
        {
            for options in candidates {
                let plan = asking_for_trust(runner, || runner.plan(suite, &options))?;
                entries.push(Entry { suite, options, plan });
            }
        }
    }
    if let Some(header) = resumed.iter().flatten().find(|_| entries.is_empty()) {
        let paths: Vec<_> = args.paths.iter().map(|path| path.to_string_lossy()).collect();
        anyhow::bail!("run {} is of suite `{}`, which is not in {}", header.id, header.suite, some_of(&paths));
    }
    Ok(entries)
}

/// In a folder, `latest` means each suite's latest run, so that none of them is passed over.
fn runs_to_resume(runner: &Runner, reference: &str, suites: &[Suite]) -> Result<Vec<RunHeader>> {
    let store = &runner.store;
    let mut latest = Vec::new();
    for suite in suites.iter().filter(|_| reference == "latest") {
        let project = home::project_of(&suite.dir());
        latest.extend(store.runs(Scope { project: Some(&project), suite: Some(&suite.name) }, 1)?);
    }
    if !latest.is_empty() {
        return Ok(latest);
    }
    let project = home::project_of(&suites[0].dir());
    let scope = Scope { project: Some(&project), suite: (suites.len() == 1).then_some(&suites[0].name) };
    let id = store.find(reference, scope)?;
    Ok(if reference == "latest" { latest } else { vec![store.header(&id)?] })
}

/// Each `--agent` on each `--model`. Never empty.
fn candidates(runner: &Runner, suite: &Suite, baseline: Option<&RunHeader>, args: &Args) -> Result<Vec<RunOptions>> {
    fn or_unset<T>(chosen: Vec<T>) -> Vec<Option<T>> {
        if chosen.is_empty() { vec![None] } else { chosen.into_iter().map(Some).collect() }
    }
    let agents = match &suite.candidate_version {
        Some(version) => vec![stored_version(runner, version, suite)?],
        None => args.agent.iter().map(|agent| candidate(runner, agent, suite)).collect::<Result<_>>()?,
    };
    let mut candidates = Vec::new();
    for agent in or_unset(agents) {
        candidates.extend(or_unset(args.model.clone()).into_iter().map(|model| RunOptions {
            agent: agent.clone(),
            model,
            caller_model: args.caller_model.clone(),
            baseline: baseline.cloned(),
            only: args.only.clone(),
            tags: args.tag.clone(),
            repeats: args.repeats,
            shard: args.shard,
            live_tools: args.live_tools,
            ..args.grading.options()
        }));
    }
    Ok(candidates)
}

/// `--agent` names a file, or else a stored version.
fn candidate(runner: &Runner, reference: &Path, suite: &Suite) -> Result<Arc<Agent>> {
    let name = reference.to_string_lossy();
    if reference.exists() || !name.chars().all(|c| c.is_ascii_hexdigit()) {
        return Ok(Arc::new(Loader::default().agent(reference)?));
    }
    stored_version(runner, &name, suite)
}

fn stored_version(runner: &Runner, version: &str, suite: &Suite) -> Result<Arc<Agent>> {
    let project = home::project_of(&suite.dir());
    Ok(runner.store.agent_version(version, Scope { project: Some(&project), suite: None })?.agent)
}

/// Puts a trust request to the person at the terminal, if there is one, and tries again on a yes.
pub fn asking_for_trust<T>(runner: &Runner, attempt: impl Fn() -> Result<T>) -> Result<T> {
    let error = match attempt() {
        Err(error) if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() => error,
        result => return result,
    };
    let Some(request) = error.downcast_ref::<TrustRequest>() else { return Err(error) };
    eprint!(
        "{}",
        printable(&format!(
            "This suite would:\n  {}\nAllow that in {}? [y/N] ",
            request.targets.join("\n  "),
            request.folder
        ))
    );
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was run");
    request.grant(&runner.store)?;
    asking_for_trust(runner, attempt)
}

fn suggest_next_step(&Subject { run, .. }: &Subject<'_>, output: &Output) {
    let id = &run.header.id;
    if let Some(why) = run.header.stopped.as_ref().filter(|_| !output.is_text_on_stdout()) {
        tell!("The run stopped: {}", printable(why));
    }
    if run.header.status == Status::Incomplete || run.header.summary.errored > 0 {
        let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect::<Vec<_>>();
        if let Some(at) = words.iter().position(|word| word == "--resume" || word.starts_with("--resume=")) {
            words.drain(at..=at + usize::from(words[at] == "--resume"));
        }
        let purpose = if run.header.status == Status::Incomplete { "continue it" } else { "retry the errors" };
        tell!("To {purpose}: etude {} --resume {id}", shell_words::join(words));
    } else if run.header.summary.failed > 0 {
        tell!("To read the conversations: etude show {id}");
    }
}
