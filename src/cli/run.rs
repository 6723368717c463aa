//! `etude run`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::lookup::{as_file, runs_in_file};
use super::options::{PlayingArgs, print_estimate};
use super::output::Output;
use super::played::Played;
use super::saves::Saves;
use super::{Exit, UNDECIDED, gate, progress, suites, trust, worst};
use crate::home::Home;
use crate::record::{Run, Shard, run_name};
use crate::report::{Purpose, Subject};
use crate::secrets;
use crate::store::Store;
use crate::suite::{Loader, ModelId, Role, Scripts, Suite};
use crate::text::{cost, count, printable, some_of};
use crate::transcript::Status;
use crate::workflow::{
    Against, Baselines, BlameObserver, Blaming, Fills, GateObserver, GatePlan, Observer, Plan, RunOptions, Series,
    SeriesObserver, TrustRequest, Workflows, check_blamable,
};

#[derive(clap::Args, Default)]
pub struct Args {
    /// Suites, or folders that hold them at any depth
    #[arg(default_value = "scenarios", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Test this agent file, or stored agent version, in place of the suite's own; repeat it to compare several
    #[arg(long, value_name = "FILE")]
    agent: Vec<PathBuf>,
    /// Give the agent this prompt in place of its own; repeat it to compare several
    #[arg(long, value_name = "FILE")]
    prompt: Vec<PathBuf>,
    /// Put the agent on this model; repeat it to compare several
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Vec<ModelId>,
    /// Play each scenario N times
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeats: Option<u32>,
    /// Answer the calls that no mock answers, from imports or by the author, and save the answers in the agent's file
    #[arg(long)]
    fill_mocks: bool,
    /// With --fill-mocks, the model that invents answers [default: the suite's author, or else its judge]
    #[arg(long, value_name = "PROVIDER/NAME", requires = "fill_mocks")]
    author_model: Option<ModelId>,
    /// Pass unless this is worse than RUN, replaying what got worse until that is settled
    #[arg(long, value_name = "RUN", num_args = 0..=1, default_missing_value = "baseline")]
    baseline: Option<String>,
    /// With --baseline, also replay what got better
    #[arg(long, requires = "baseline")]
    confirm_fixes: bool,
    /// With --baseline, also name the edit that broke each scenario
    #[arg(long, requires = "baseline")]
    blame: bool,
    #[arg(skip)]
    only_blames: bool,
    /// Continue a run that was cut short, and retry its errors
    #[arg(long, value_name = "RUN")]
    resume: Option<String>,
    /// Name the run; the name then stands for it wherever a RUN is asked for
    #[arg(long, value_parser = run_name, conflicts_with = "resume")]
    name: Option<String>,
    /// Reuse each earlier play that no edit has touched, grade again only what needs it, and play the rest
    #[arg(long, conflicts_with = "resume")]
    changed: bool,
    /// Do as --changed does, now and after every save
    #[arg(long, conflicts_with_all = ["resume", "estimate"])]
    watch: bool,
    /// Play part I of N; `etude import` joins the parts' JSON reports
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    playing: PlayingArgs,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct BlameArgs {
    /// Suites, or folders that hold them at any depth
    #[arg(default_value = "scenarios", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The run in which the scenarios were whole
    #[arg(long, value_name = "RUN", num_args = 0..=1, default_value = "baseline", default_missing_value = "baseline")]
    baseline: String,
    #[command(flatten)]
    playing: PlayingArgs,
    #[command(flatten)]
    output: Output,
}

impl From<BlameArgs> for Args {
    fn from(BlameArgs { paths, baseline, playing, output }: BlameArgs) -> Self {
        Self { paths, baseline: Some(baseline), playing, output, only_blames: true, ..Self::default() }
    }
}

impl Args {
    fn options(&self) -> RunOptions {
        RunOptions {
            repeats: self.repeats,
            shard: self.shard,
            name: self.name.clone().unwrap_or_default(),
            only_changed: self.changed || self.watch,
            ..self.playing.options()
        }
        .with_model(Role::Author, self.author_model.clone())
    }

    fn suites(&self) -> Result<Vec<Suite>> {
        let own_agent = self.agent.iter().find(|agent| agent.exists());
        suites::load(&self.paths, own_agent.map(PathBuf::as_path)).or_else(|error| {
            // A regrade can be of a suite that has no agent and no scenarios of its own.
            let for_grading = self.resume.as_ref().and_then(|_| suites::load_for_grading(&self.paths).ok());
            for_grading.map(|suite| vec![suite]).ok_or(error)
        })
    }

    /// The files of `--prompt` and `--agent`, with those that they name. One that does not load is refused later.
    fn agent_files(&self) -> Vec<PathBuf> {
        let loaded = self.agent.iter().filter_map(|path| Loader::default().agent_alone(path).ok());
        loaded.flat_map(|alone| alone.files).chain(self.prompt.iter().cloned()).collect()
    }

    fn baselines(&self, store: &Store, suites: &[Suite]) -> Result<Baselines> {
        let Some(reference) = &self.baseline else { return Ok(Baselines::default()) };
        let runs = as_file(reference).map_or_else(|| Baselines::stored_runs(store, reference, suites), runs_in_file)?;
        let baselines = Baselines::new(runs, reference, suites, self.paths.iter().any(|path| path.is_dir()))?;
        if let lacking @ [_, ..] = baselines.lacking(suites).as_slice() {
            let then = if self.only_blames { "left out" } else { "judged on its own results" };
            tell!("No baseline for {}: {then}.", printable(&some_of(lacking)));
        }
        Ok(baselines)
    }
}

pub async fn run(args: Args) -> Result<Exit> {
    let (options, cancel) = (args.options(), progress::interruption());
    if !args.watch {
        return run_once(&args, options, &cancel).await;
    }
    let mut saves = Saves::of(&args.paths)?;
    loop {
        // A suite that does not load names no files, so those that it last named stay watched.
        saves.follow(
            args.suites()
                .into_iter()
                .flatten()
                .flat_map(|suite| Scripts::files(&suite).chain(suite.files))
                .chain(args.agent_files()),
        )?;
        let exit = run_once(&args, options.clone(), &cancel).await.inspect_err(super::tell_error).unwrap_or(UNDECIDED);
        if cancel.is_cancelled() || options.budget.refusal().is_some() {
            return Ok(exit);
        }
        tell!("Watching for a save; ctrl+c stops.");
        if cancel.run_until_cancelled(saves.next()).await.is_none() {
            return Ok(exit);
        }
    }
}

async fn run_once(args: &Args, options: RunOptions, cancel: &CancellationToken) -> Result<Exit> {
    if args.resume.is_some() {
        super::given::refuse_masks()?;
    }
    let (mut suites, options) = (args.suites()?, RunOptions { fills: args.fill_mocks.then(Fills::default), ..options });
    let agent_files = args.agent_files();
    let inputs = agent_files.iter().map(PathBuf::as_path).chain(args.baseline.as_deref().and_then(as_file));
    args.output.check_spares(&suites, inputs)?;
    if args.only_blames {
        args.output.check_no_csv()?;
        suites.iter().try_for_each(|suite| check_blamable(&suite.agent))?;
    }
    let workflows = Workflows::open(&Home::from_env()?)?;
    let baselines = args.baselines(&workflows.store, &suites)?;
    suites.retain(|suite| !args.only_blames || baselines.of(suite).is_some());
    anyhow::ensure!(!suites.is_empty(), "no suite has a baseline to blame against");
    let series = Series {
        suites: &suites,
        agents: &args.agent,
        models: &args.model,
        baselines: &baselines,
        resume: args.resume.as_deref(),
        prompts: &args.prompt,
        options,
        confirm_fixes: args.confirm_fixes,
        blaming: match () {
            _ if args.only_blames => Blaming::Only,
            _ if args.blame => Blaming::AfterTheGate,
            _ => Blaming::No,
        },
        // A report around the error would only repeat it.
        fails_on_only_fault: args.output.is_text_on_stdout(),
    };
    let entries = workflows.with_trust(trust::ask, || workflows.plan_series(&series))?;
    if args.playing.grading.estimate {
        args.baseline
            .iter()
            .for_each(|_| tell!("The plays of the gate and of blame come on top, if anything gets worse."));
        return print_estimate(&workflows, entries.iter().map(|entry| &entry.plan)).await;
    }
    let outcome = workflows.play_series(&series, entries, &Terminal, cancel).await;
    if let Some(fills) = &series.options.fills {
        tell_of_fills(fills).await;
    }
    let outcome = outcome?;

    let load = |(run, against): (Run, Option<Against>)| {
        let purpose = if args.only_blames { Purpose::Blame } else { Purpose::Gate };
        let (against, blame) = match against {
            Some(Against::Baseline(old, comparison, blame)) => (Some((old, comparison, purpose)), blame),
            Some(Against::Rival(first, comparison)) => (Some((first, comparison, Purpose::Rival)), None),
            None => (None, None),
        };
        Played::load(&workflows.store, run, against, &args.output).with_blame(blame)
    };
    let played: Vec<Played> = outcome.runs.into_iter().map(load).collect();
    let subjects: Vec<Subject<'_>> = played.iter().map(Played::subject).collect();
    args.output.report(&subjects, false)?;
    let unplayed = &outcome.unplayed;
    if !unplayed.is_empty() {
        tell!("Not played: {}", printable(&some_of(unplayed)));
    }
    // Replays that were cut short leave a run that is whole.
    let was_cut = |subject: &Subject<'_>| {
        subject.conclusion().exit_code == UNDECIDED
            && (cancel.is_cancelled() || series.options.budget.refusal().is_some())
    };
    for (at, subject) in subjects.iter().enumerate().filter(|_| !args.only_blames) {
        let is_cut_short = at + 1 == subjects.len() && (was_cut(subject) || !unplayed.is_empty());
        suggest_next_step(subject.run, is_cut_short, &args.output);
    }
    outcome.failure.inspect(super::tell_error);
    let unplayed = (!unplayed.is_empty()).then_some(UNDECIDED);
    Ok(worst(subjects.iter().map(|subject| subject.conclusion().exit_code).chain(unplayed)))
}

struct Terminal;

impl SeriesObserver for Terminal {
    fn playing(&self, plan: &Plan) -> Arc<dyn Observer> {
        progress::observer(plan)
    }

    fn settling(&self, plan: &GatePlan) -> Arc<dyn GateObserver> {
        gate::observer(plan)
    }

    fn blaming(&self) -> Arc<dyn BlameObserver> {
        gate::progress()
    }

    fn ask(&self, request: &TrustRequest) -> Result<()> {
        trust::ask(request)
    }
}

async fn tell_of_fills(fills: &Fills) {
    for (file, filled) in fills.by_file().await.iter().filter(|(_, filled)| !filled.rules.is_empty()) {
        let rules = count(filled.rules.values().flatten().count(), "mock rule");
        let price = filled.spent.cost_cents.filter(|cents| *cents > 0.0).map(|it| format!(", for {}", cost(Some(it))));
        let file = printable(&file.to_string_lossy()).into_owned();
        tell!("Added {rules} to {file}{}. Review each, and remove its `filled_by`.", price.unwrap_or_default());
    }
}

fn suggest_next_step(run: &Run, is_cut_short: bool, output: &Output) {
    let id = &run.header.id;
    if let Some(why) = run.header.stopped.as_ref().filter(|_| !output.is_text_on_stdout()) {
        tell!("The run stopped: {}", printable(why));
    }
    if is_cut_short || run.header.has_work_left() {
        let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect::<Vec<_>>();
        for flag in ["--resume", "--name"] {
            if let Some(at) = words.iter().position(|word| word.split('=').next() == Some(flag)) {
                words.drain(at..=at + usize::from(words[at] == flag));
            }
        }
        words.retain(|word| word != "--changed" && word != "--watch");
        let purpose =
            if is_cut_short || run.header.status == Status::Incomplete { "continue it" } else { "retry the errors" };
        tell!("To {purpose}: etude {} --resume {id}", shell_words::join(words.into_iter().map(secrets::mask)));
    } else if run.header.summary.failed > 0 {
        tell!("To read the failures: etude show {id} --failed");
    }
}
