//! The command line. Results go to stdout and progress to stderr.

/// In place of `eprintln!`: see [`crate::text::tell`].
macro_rules! tell {
    ($($line:tt)*) => {
        crate::text::tell(&format!($($line)*))
    };
}

mod check;
mod compare;
mod convert;
mod destination;
mod gate;
mod given;
mod history;
mod import;
mod init;
mod lookup;
mod options;
mod output;
mod played;
mod progress;
mod regrade;
mod run;
mod saves;
mod schema;
mod serve;
mod study;
mod suites;
mod trust;
mod versions;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::home::Home;
use crate::text::{closest, printable};
use crate::workflow::RunOptions;
use crate::{log, secrets};

/// Exit codes: 0 passed, 1 failed or regressed, 2 could not decide.
type Exit = u8;
const UNDECIDED: Exit = 2;

/// Rehearse an LLM agent before it meets customers.
#[derive(Parser)]
#[command(name = "etude", version, args_conflicts_with_subcommands = true)]
#[command(after_help = "Exit codes: 0 passed, 1 failed or regressed, 2 could not decide.")]
struct Cli {
    /// Suites, or folders of them, to open in the studio [default: scenarios]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// In the studio, run the tools marked read_only for real
    #[arg(long)]
    live_tools: bool,
    /// The most requests in flight in one of the studio's runs [default: 8, or 1 with a local model]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: Option<u16>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Write a starter suite, or one around your own prompt and tools
    Init(init::Args),
    /// Print a suite for a promptfoo config or an ADK eval set
    Convert(convert::Args),
    /// Validate suite and agent files without calling a model
    Check(check::Args),
    /// Play a suite's scenarios and report the verdict
    Run(Box<run::Args>),
    /// List stored runs
    Runs(history::RunsArgs),
    /// Print a stored run with its conversations
    Show(history::ShowArgs),
    /// Say whether one run is worse than another, by more than luck
    Compare(compare::CompareArgs),
    /// Name the edit that broke each scenario, by playing the agent with some edits undone
    Blame(Box<run::BlameArgs>),
    /// Say which rules of the prompt the suite protects, by playing it with rules removed or reversed
    Cover(Box<study::CoverArgs>),
    /// Write scenarios for the unprotected rules, and keep those that plays prove
    Draft(Box<study::DraftArgs>),
    /// Find a small edit to the prompt that fixes failing scenarios and breaks no other
    Fix(Box<study::FixArgs>),
    /// Make a run the baseline of its suite
    Promote(compare::PromoteArgs),
    /// List, compare and restore the versions of an agent that have run
    Versions(versions::Args),
    /// Grade a run's stored conversations again, by a suite's present checks and rubric
    Regrade(regrade::RegradeArgs),
    /// Measure a judge model against conversations with known verdicts
    Calibrate(regrade::CalibrateArgs),
    /// Store JSON reports, or real conversations, as a run
    Import(import::ImportArgs),
    /// Print a scenario that continues a stored conversation
    Scenario(import::ScenarioArgs),
    /// Delete old runs, but never a baseline
    Prune(history::PruneArgs),
    /// Serve the dry-run and persona-simulation API
    Serve(serve::Args),
    /// Print the JSON Schema of suite or agent files, for editors
    Schema { kind: schema::Kind },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    secrets::remember_environment();
    if let Ok(home) = Home::from_env() {
        log::start(&home);
    }
    let matches = command_line().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    given::take(&matches);
    let exit = dispatch(cli).unwrap_or_else(|error| {
        tell_error(&error);
        UNDECIDED
    });
    ExitCode::from(exit)
}

fn command_line() -> clap::Command {
    given::with_var(Cli::command())
}

fn tell_error(error: &anyhow::Error) {
    let message = secrets::mask(format!("{error:#}"));
    // Further lines quote the user's files.
    tracing::error!("{}", message.lines().next().unwrap_or_default());
    // File problems come rendered, with their own heading.
    tell!("error: {}", printable(message.strip_prefix("error: ").unwrap_or(&message)));
}

fn dispatch(cli: Cli) -> Result<Exit> {
    let Some(command) = cli.command else {
        if let Some(path) = cli.paths.iter().find(|path| !path.exists()) {
            let (name, commands) = (path.to_string_lossy(), Cli::command());
            match closest(&name, commands.get_subcommands().map(clap::Command::get_name)) {
                Some(meant) => {
                    anyhow::bail!("there is no suite, folder or command `{name}`; did you mean `etude {meant}`?")
                }
                None => anyhow::bail!("there is no suite or folder `{name}`; `etude init` writes one"),
            }
        }
        let options =
            RunOptions { live_tools: cli.live_tools, jobs: cli.jobs.map(Into::into), ..RunOptions::default() };
        let paths = if cli.paths.is_empty() { vec!["scenarios".into()] } else { cli.paths };
        return crate::tui::run(&paths, options).map(|()| 0);
    };
    match command {
        Command::Run(args) => block_on(run::run(*args)),
        Command::Blame(args) => block_on(run::run((*args).into())),
        Command::Cover(args) => block_on(study::cover(*args)),
        Command::Draft(args) => block_on(study::draft(*args)),
        Command::Fix(args) => block_on(study::fix(*args)),
        Command::Init(args) => init::init(args),
        Command::Convert(args) => convert::convert(&args),
        Command::Check(args) => check::check(&args),
        Command::Schema { kind } => schema::schema(kind),
        Command::Runs(args) => history::runs(&args),
        Command::Show(args) => history::show(&args),
        Command::Compare(args) => compare::compare(&args),
        Command::Promote(args) => compare::promote(&args),
        Command::Versions(args) => versions::versions(&args),
        Command::Regrade(args) => block_on(regrade::regrade(args)),
        Command::Calibrate(args) => block_on(regrade::calibrate(args)),
        Command::Import(args) => import::import(&args),
        Command::Scenario(args) => import::scenario(&args),
        Command::Prune(args) => history::prune(&args),
        Command::Serve(args) => serve::serve(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command_line(), "etude", &mut script);
            output::print(&script).map(|()| 0)
        }
    }
}

/// A run waits on the network, not on the processor, and one thread does that with the least overhead.
fn block_on(command: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    const BUSY_TASKS: usize = 64;
    const GATHERING: Duration = Duration::from_micros(500);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    // Being woken costs more than reading a few tokens, so many conversations let their answers gather.
    runtime.on_thread_park(|| {
        if tokio::runtime::Handle::current().metrics().num_alive_tasks() >= BUSY_TASKS {
            std::thread::sleep(GATHERING);
        }
    });
    drive(runtime, command)
}

fn drive(mut runtime: tokio::runtime::Builder, command: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    let runtime = runtime.enable_all().build()?;
    let exit = runtime.block_on(command);
    // A model that is still loading must not hold up the exit.
    runtime.shutdown_background();
    exit
}

/// A failure outranks an undecided result, as it does within one run.
fn worst(exits: impl IntoIterator<Item = Exit>) -> Exit {
    exits.into_iter().max_by_key(|&exit| if exit == 1 { Exit::MAX } else { exit }).unwrap_or(UNDECIDED)
}
