//! `etude run`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::output::{Format, Output};
use super::{Exit, progress, worst};
use crate::home::{self, Home};
use crate::record::{Run, Shard};
use crate::runner::{self, Plan, RunOptions, Runner, TrustRequest};
use crate::store::Scope;
use crate::suite::{self, Agent, Loader, ModelId, Suite};
use crate::text::printable;
use crate::transcript::Status;

#[derive(clap::Args)]
pub struct Args {
    /// A suite, or a folder of suites
    #[arg(default_value = "scenarios")]
    path: PathBuf,
    /// Test this agent file, or stored agent version, in place of the suite's own
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
    /// Put the agent on this model
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Option<ModelId>,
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

pub async fn run(args: Args) -> Result<Exit> {
    let suites = load_suites(&args.path, args.agent.as_deref())?;
    runner::check_selection(&suites, &args.only, &args.tag)?;
    args.output.check()?;
    let runner = Runner::open(&Home::from_env()?)?;
    let plans = plans(&runner, &suites, &args)?;
    ensure!(!plans.is_empty(), "no scenario has both that id and that tag");

    let cancel = progress::interruption();
    let (mut runs, mut budget_cents) = (Vec::new(), args.grading.options().max_cost_cents);
    for mut plan in plans {
        plan.max_cost_cents = budget_cents;
        let spent_before = plan.run.header.summary.total_cost_cents.unwrap_or(0.0);
        let run = progress::play(&runner, plan, &cancel).await?;
        budget_cents =
            budget_cents.map(|left| left - (run.header.summary.total_cost_cents.unwrap_or(left) - spent_before));
        let stopped = run.header.stopped.is_some();
        runs.push(if args.output.format() == Format::Text {
            run
        } else {
            runner.store.run_with_transcripts(&run.header.id)?
        });
        if stopped {
            break;
        }
    }
    args.output.runs(&runs, false)?;
    runs.iter().for_each(suggest_next_step);
    Ok(worst(runs.iter().map(|run| run.header.exit_code())))
}

/// Every suite at `path`. `agent` serves those that have none of their own.
pub fn load_suites(path: &Path, agent: Option<&Path>) -> Result<Vec<Suite>> {
    let loader = Loader { agent: agent.filter(|agent| agent.exists()).map(Into::into), ..Loader::default() };
    let files = suite::discover(path)?;
    ensure!(!files.is_empty(), "there is no suite in {}; `etude init` writes one", path.display());
    Ok(files.iter().map(|file| loader.suite(file)).collect::<Result<_, _>>()?)
}

/// Every plan is made before any is played, so that a mistake in the last costs nothing.
fn plans(runner: &Runner, suites: &[Suite], args: &Args) -> Result<Vec<Plan>> {
    let mut plans = Vec::new();
    let resumed = args.resume.as_ref().map(|reference| {
        let (project, only_suite) =
            (home::project_of(&suites[0].dir()), (suites.len() == 1).then_some(suites[0].name.as_str()));
        let id = runner.store.find(reference, Scope { project: Some(&project), suite: only_suite })?;
        runner.store.header(&id)
    });
    let resumed = resumed.transpose()?;
    for suite in suites {
        let options = RunOptions {
            agent: args.agent.as_deref().map(|agent| candidate(runner, agent, suite)).transpose()?,
            model: args.model.clone(),
            caller_model: args.caller_model.clone(),
            only: args.only.clone(),
            tags: args.tag.clone(),
            repeats: args.repeats,
            shard: args.shard,
            live_tools: args.live_tools,
            ..args.grading.options()
        };
        match &resumed {
            Some(header) if header.suite == suite.name || suites.len() == 1 => {
                plans.push(asking_for_trust(runner, || runner.resume(suite, &header.id, &options))?);
            }
            None if !runner::select(suite, &args.only, &args.tag).is_empty() || suites.len() == 1 => {
                plans.push(asking_for_trust(runner, || runner.plan(suite, &options))?);
            }
            _ => {}
        }
    }
    if let Some(header) = resumed.filter(|_| plans.is_empty()) {
        anyhow::bail!("run {} is of suite `{}`, which is not in {}", header.id, header.suite, args.path.display());
    }
    Ok(plans)
}

/// `--agent` names a file, or else a stored version.
fn candidate(runner: &Runner, reference: &Path, suite: &Suite) -> Result<Arc<Agent>> {
    let name = reference.to_string_lossy();
    if reference.exists() || !name.chars().all(|c| c.is_ascii_hexdigit()) {
        return Ok(Arc::new(Loader::default().agent(reference)?));
    }
    let project = home::project_of(&suite.dir());
    Ok(runner.store.agent_version(&name, Scope { project: Some(&project), suite: None })?.agent)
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

fn suggest_next_step(run: &Run) {
    let id = &run.header.id;
    if let Some(why) = &run.header.stopped {
        eprintln!("The run stopped: {}", printable(why));
    }
    if run.header.status == Status::Incomplete || run.header.summary.errored > 0 {
        let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect::<Vec<_>>();
        if let Some(at) = words.iter().position(|word| word == "--resume" || word.starts_with("--resume=")) {
            words.drain(at..=at + usize::from(words[at] == "--resume"));
        }
        let purpose = if run.header.status == Status::Incomplete { "continue it" } else { "retry the errors" };
        eprintln!("To {purpose}: etude {} --resume {id}", shell_words::join(words));
    } else if run.header.summary.failed > 0 {
        eprintln!("To read the conversations: etude show {id}");
    }
}
