//! The HTTP API: dry runs and persona simulations, played by the same runner as everything else.

mod catalog;
#[expect(dead_code, reason = "the types of requests only describe them")]
mod contract;
mod envelope;
mod idempotency;
mod limits;
mod log;
mod openapi;
mod play;
mod routes;
mod scan;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use catalog::Catalog;
pub use log::Log;

use crate::workflow::{RunOptions, Workflows};
use crate::{secrets, text};

/// How long clients get to collect the last replies once all work is done.
const LINGER: Duration = Duration::from_secs(2);

pub struct Settings {
    pub key: String,
    /// The examiners for every request, and whether a request may have live tools.
    pub options: RunOptions,
    pub dry_runs_per_minute: Option<NonZeroU32>,
    pub simulations_per_minute: Option<NonZeroU32>,
    pub max_running: usize,
}

pub struct Server {
    workflows: Workflows,
    catalog: Catalog,
    options: RunOptions,
    key_digest: String,
    limits: limits::Limits,
    in_flight: idempotency::InFlight,
    /// A local model takes one conversation at a time, and time in its queue must not count against a turn.
    local_model: Mutex<()>,
    /// Requests run here, so that they outlive a client that has gone.
    work: TaskTracker,
    abort: CancellationToken,
    log: Log,
}

impl Server {
    /// Cancelling `abort` cuts running requests short.
    pub fn new(workflows: Workflows, catalog: Catalog, settings: Settings, log: Log, abort: CancellationToken) -> Self {
        secrets::guard(&settings.key);
        Self {
            key_digest: text::digest(&settings.key),
            limits: limits::Limits::new(&settings),
            options: settings.options,
            in_flight: idempotency::InFlight::default(),
            local_model: Mutex::new(()),
            work: TaskTracker::new(),
            workflows,
            catalog,
            abort,
            log,
        }
    }

    /// Serves until `stop` is cancelled and the running requests have finished.
    pub async fn serve(self, listener: TcpListener, stop: CancellationToken) -> Result<()> {
        let server = Arc::new(self);
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let serving = axum::serve(listener, routes::router(server.clone()));
        let serving = tokio::spawn(serving.with_graceful_shutdown(stop.clone().cancelled_owned()).into_future());
        stop.cancelled().await;
        server.work.close();
        server.work.wait().await;
        let _ = tokio::time::timeout(LINGER, serving).await;
        // A request whose body was still arriving may have begun since.
        server.work.wait().await;
        Ok(())
    }
}

/// A key with 192 random bits.
pub fn random_key() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(format!("etude_{}", &text::digest(bytes)[..48]))
}
