//! One request and reply type over every wire protocol and the built-in model.

mod address;
mod advice;
#[cfg_attr(not(feature = "builtin"), path = "builtin/absent.rs")]
pub mod builtin;
mod catalog;
mod cloud;
mod endpoint;
mod failure;
mod http;
mod limiter;
mod ollama;
mod presets;
mod price;
mod registry;
mod relayed;
mod remote;
mod response;
mod retry;
mod secret;
mod sse;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::Semaphore;

pub use http::{Redirects, http_client, root_cause};
pub use registry::Providers;
pub use relayed::RelayedStream;
pub use sse::EventSplitter;
pub use wire::RequestCache;

use crate::suite::{ModelId, Params, Tool};
use crate::transcript::{Ending, Fault, FaultSource, Step, Turn};

/// A model that can be asked for its next message. Dropping a future cancels its work.
#[async_trait]
pub trait Model: Send + Sync {
    fn id(&self) -> &ModelId;

    /// The bytes that [`Model::prepare`] would have to download first.
    fn pending_download(&self) -> Option<u64> {
        None
    }

    /// The rate for prompts of ordinary length, when it is known.
    async fn price(&self) -> Option<crate::config::Price> {
        None
    }

    /// Downloads and loads whatever is needed. Quick once done, and safe to call from several tasks.
    async fn prepare(&self, _progress: &(dyn Fn(Preparing) + Send + Sync)) -> Result<(), ProviderError> {
        Ok(())
    }

    /// The request exactly as [`Model::complete`] sends it, without credentials.
    fn show_request(&self, request: &Request<'_>) -> String;

    /// Streams one message, retrying what can be retried.
    async fn complete(&self, request: &Request<'_>, call: Call<'_>) -> Result<Reply, ProviderError>;

    /// [`Model::complete`] for a conversation that goes on. It sends the same bytes, but encodes only what is new.
    async fn complete_cached(
        &self,
        request: &Request<'_>,
        _cache: &mut RequestCache,
        call: Call<'_>,
    ) -> Result<Reply, ProviderError> {
        self.complete(request, call).await
    }

    /// How likely the reply is to begin with the first token of each of `answers`, as logits, of which only the
    /// differences mean anything. Nothing is written, so the reply has only its usage.
    async fn weigh(
        &self,
        _request: &Request<'_>,
        _answers: &[&str],
        _call: Call<'_>,
    ) -> Result<(Reply, Vec<f32>), ProviderError> {
        Err(ProviderError::Unusable(format!("{} does not say how likely its answers are", self.id())))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// May be empty.
    pub system: &'a str,
    /// The conversation so far. Every tool call in it has its answer.
    pub turns: &'a [Turn],
    pub tools: &'a [Tool],
    pub params: &'a Params,
    /// Asks for JSON in this schema as the reply's text. The asker still has to validate it.
    pub output: Option<&'a OutputSchema>,
}

/// A schema in the strict subset: every property required, no others allowed.
#[derive(Clone, Debug)]
pub struct OutputSchema {
    pub name: &'static str,
    pub schema: Value,
}

/// The terms on which one request runs.
pub struct Call<'a> {
    /// One permit for each job. It is held while a request is in flight, and not while backing off.
    pub slots: &'a Semaphore,
    /// For the attempt in flight. Queueing, backing off and loading do not count.
    pub time_limit: Duration,
    pub on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delta<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    /// The attempt failed and another follows after `wait`. What streamed so far is void.
    Retrying {
        reason: &'a str,
        wait: Duration,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// With its usage priced, `duration_ms` that of the attempt that succeeded, and an id on every call.
    pub step: Step,
    /// Why the message is not whole, when the model itself is the cause.
    pub cut: Option<Ending>,
}

/// Progress of [`Model::prepare`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Preparing {
    Downloading { done_bytes: u64, total_bytes: u64 },
    Quantising { done: u64, total: u64 },
    Loading,
}

/// The message says what to do about it, and never holds a key.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ProviderError {
    /// Every request would fail alike: no key, a bad key, a spent quota, an unknown model, no server.
    #[error("{0}")]
    Unusable(String),
    /// This request failed, after any retries.
    #[error("{0}")]
    Failed(String),
    #[error("the model did not finish in time")]
    TimedOut,
}

impl ProviderError {
    /// As a conversation's error. `setting` is the key that would have allowed more than `limit`.
    pub fn into_fault(self, origin: FaultSource, who: &str, limit: Duration, setting: &str) -> Fault {
        match self {
            Self::Unusable(message) => Fault { fatal: true, ..Fault::new(origin, message) },
            Self::Failed(message) => Fault::new(origin, message),
            Self::TimedOut => {
                let message = format!("{who} took more than {} s; raise `{setting}` in the suite", limit.as_secs_f64());
                Fault::new(FaultSource::Timeout, message)
            }
        }
    }
}
