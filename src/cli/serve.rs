//! `etude serve`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::options::FLAGS;
use super::trust;
use super::{Exit, output, progress};
use crate::home::Home;
use crate::server::{self, Catalog, Log, Server, Settings};
use crate::suite::{ModelId, Role};
use crate::text::printable;
use crate::workflow::{RunOptions, Workflows};

const KEY_VARIABLE: &str = "ETUDE_API_KEY";

#[derive(clap::Args)]
#[command(after_help = "Clients send the key in ETUDE_API_KEY, or else a random one that is printed at the start.")]
pub struct Args {
    /// Agent files, suites, or folders of them
    #[arg(default_value = "scenarios", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// 0 picks a free port
    #[arg(long, value_name = "N", default_value_t = 8787)]
    port: u16,
    /// The address to listen on; 0.0.0.0 lets other machines in
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The model that plays personas
    #[arg(long, value_name = "PROVIDER/NAME")]
    caller_model: Option<ModelId>,
    /// The model that grades
    #[arg(long, value_name = "PROVIDER/NAME")]
    judge_model: Option<ModelId>,
    /// Let requests with `mock_tools: false` run the tools marked read_only for real
    #[arg(long)]
    live_tools: bool,
    /// Start the programs and call the URLs that the files name now, without asking
    #[arg(long)]
    trust: bool,
    /// Dry runs a minute; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = 600)]
    rate_limit: u32,
    /// Simulations a minute; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = 30)]
    simulation_rate_limit: u32,
    /// The most requests that run at once; others get a 429
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    max_running: u16,
}

pub fn serve(args: Args) -> Result<Exit> {
    // Freed memory goes back at once. A server would otherwise hold a third more, and gain little speed by it.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    super::drive(tokio::runtime::Builder::new_multi_thread(), listen(args))
}

async fn listen(args: Args) -> Result<Exit> {
    let workflows = Workflows::open(&Home::from_env()?)?;
    let catalog = workflows
        .with_trust(trust::ask, || Catalog::open(&args.paths, &workflows.store, args.trust, args.live_tools))?;
    let given = std::env::var(KEY_VARIABLE).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    let key = given.clone().map_or_else(server::random_key, Ok)?;
    ensure!(key.bytes().all(|byte| byte.is_ascii_graphic()), "{KEY_VARIABLE} may hold only visible ASCII characters");
    let (host, port) = (args.host.trim_matches(['[', ']']), args.port);
    let listener = TcpListener::bind((host, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on {host}:{port} (--host, --port)"))?;

    let address = listener.local_addr()?;
    let mut greeting = format!("Listening on http://{address}\n");
    greeting += &if given.is_some() { format!("API key: from {KEY_VARIABLE}\n") } else { format!("API key: {key}\n") };
    for (id, description) in catalog.listing() {
        greeting += &format!("Agent {id}: {description}\n");
    }
    if !address.ip().is_loopback() {
        greeting += "Other machines can connect, and nothing is encrypted: put a proxy with TLS in front.\n";
    }
    let (log, stop, abort) = (Log::to_stderr(), progress::interruption(), CancellationToken::new());
    tokio::spawn(abort_on_second_signal(stop.clone(), abort.clone(), log.clone()));
    output::print(printable(&greeting).as_bytes())?;

    let Args { caller_model, judge_model, live_tools, .. } = args;
    let settings = Settings {
        key,
        options: RunOptions { live_tools, names: FLAGS, ..RunOptions::default() }
            .with_model(Role::Caller, caller_model)
            .with_model(Role::Judge, judge_model),
        dry_runs_per_minute: NonZeroU32::new(args.rate_limit),
        simulations_per_minute: NonZeroU32::new(args.simulation_rate_limit),
        max_running: args.max_running.into(),
    };
    let store = workflows.store.clone();
    let served = Server::new(workflows, catalog, settings, log, abort).serve(listener, stop).await;
    store.checkpoint();
    served.map(|()| 0)
}

async fn abort_on_second_signal(stop: CancellationToken, abort: CancellationToken, log: Log) {
    stop.cancelled().await;
    let again = progress::interruption();
    log.say("Letting running requests finish. Press Ctrl-C again to cut them short.");
    again.cancelled().await;
    abort.cancel();
}
