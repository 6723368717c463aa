//! `builtin/`: a real model inside the process, so that a first run needs no key and no server.
//!
//! Each model has one thread, which installs it, loads it and then answers requests in turn. The futures here
//! only wait on channels. The thread stops a piece of work when its channel closes, and never delays an exit.

mod attention;
mod download;
mod engine;
mod error;
mod grammar;
mod guess;
mod install;
mod memory;
mod network;
mod quantise;
mod reply;
mod sampler;
mod source;
mod template;
mod vocabulary;
mod weights;

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use anyhow::ensure;
use async_trait::async_trait;
use tokio::sync::{Mutex, OnceCell, oneshot, watch};

pub use source::{Hosted, HostedFile, Source, catalog};
pub use template::Template;

use self::engine::{Engine, Job, Update};
use self::install::Installation;
use self::sampler::Sampling;
use super::{Call, Delta, Model, Preparing, ProviderError, Reply, Request};
use crate::home;
use crate::suite::ModelId;
use crate::transcript::{Turn, thinking};

/// Finds a model of the [`catalog`] or in a folder. Touches no network and loads nothing.
pub fn connect(id: &ModelId) -> Result<Arc<dyn Model>, ProviderError> {
    let source = Source::named(&id.name).map_err(unusable)?;
    let cache = home::model_cache().map_err(unusable)?;
    Ok(open(id.clone(), source, &cache))
}

/// Like [`connect`], for any source and cache folder.
pub fn open(id: ModelId, source: Source, cache: &Path) -> Arc<dyn Model> {
    Arc::new(Builtin {
        id,
        template: source.template(),
        installation: Arc::new(Installation::new(source, cache)),
        progress: watch::Sender::new(Preparing::Loading),
        jobs: OnceCell::new(),
        queue: Mutex::new(()),
    })
}

struct Builtin {
    id: ModelId,
    template: Template,
    installation: Arc<Installation>,
    progress: watch::Sender<Preparing>,
    /// The way to the model's thread, once it is ready.
    jobs: OnceCell<mpsc::Sender<Job>>,
    /// Requests wait here, where they take up neither a slot nor their time limit.
    queue: Mutex<()>,
}

/// How slow preparation reports to those who wait for it, and learns that they have left.
struct Watcher<'a> {
    progress: &'a watch::Sender<Preparing>,
    gone: &'a (dyn Fn() -> bool + Sync),
}

impl Watcher<'_> {
    fn check(&self) -> anyhow::Result<()> {
        ensure!(!(self.gone)(), "cancelled");
        Ok(())
    }

    fn report(&self, stage: Preparing) -> anyhow::Result<()> {
        self.progress.send_replace(stage);
        self.check()
    }
}

impl Builtin {
    async fn ready(&self) -> Result<&mpsc::Sender<Job>, ProviderError> {
        self.jobs.get_or_try_init(|| self.start()).await
    }

    async fn start(&self) -> Result<mpsc::Sender<Job>, ProviderError> {
        let (jobs, inbox) = mpsc::channel();
        let (done, outcome) = oneshot::channel();
        let (installation, progress) = (self.installation.clone(), self.progress.clone());
        let serve = move || {
            let watcher = Watcher { progress: &progress, gone: &|| done.is_closed() };
            match installation.complete(&watcher).and_then(|files| Engine::load(&files, &watcher)) {
                Ok(mut engine) => {
                    let _ = done.send(Ok(()));
                    inbox.iter().for_each(|job| engine.answer(&job));
                }
                Err(error) => drop(done.send(Err(error))),
            }
        };
        std::thread::Builder::new().name("builtin-model".into()).spawn(serve).map_err(|e| unusable(e.into()))?;
        outcome.await.map_err(|_| self.crashed())?.map_err(|error| unusable(error.context(self.id.clone())))?;
        Ok(jobs)
    }

    /// Writes a reply, or weighs `answers` if there are any.
    async fn run(
        &self,
        request: &Request<'_>,
        answers: &[&str],
        call: Call<'_>,
    ) -> Result<(Reply, Vec<f32>), ProviderError> {
        if request.turns.iter().any(Turn::has_picture) {
            let message = format!("{} cannot see the picture in this conversation; use a model that can", self.id);
            return Err(ProviderError::Failed(message));
        }
        let sampling = Sampling::from_params(request.params).map_err(unusable)?;
        let jobs = self.ready().await?;
        let _turn = self.queue.lock().await;
        let _slot = call.slots.acquire().await;

        let started = Instant::now();
        let (updates, mut inbox) = tokio::sync::mpsc::unbounded_channel();
        jobs.send(Job::new(request, answers, self.template, sampling, updates)).map_err(|_| self.crashed())?;
        let mut odds = Vec::new();
        let listen = async {
            loop {
                match inbox.recv().await.ok_or_else(|| self.crashed())? {
                    Update::Text(text) => (call.on_delta)(Delta::Text(&text)),
                    Update::Odds(weighed) => odds = weighed,
                    Update::Done(reply) => return reply.map_err(|error| ProviderError::Failed(format!("{error:#}"))),
                }
            }
        };
        let mut reply = tokio::time::timeout(call.time_limit, listen).await.map_err(|_| ProviderError::TimedOut)??;
        reply.step.duration_ms = started.elapsed().as_millis() as u64;
        (reply.step.text, reply.step.reasoning) = thinking::separate(&reply.step.text);
        let earlier_calls = request.turns.iter().flat_map(|turn| turn.calls()).count();
        for (index, tool_call) in reply.step.calls.iter_mut().enumerate() {
            tool_call.id = format!("builtin_{}", earlier_calls + index + 1);
        }
        Ok((reply, odds))
    }

    fn crashed(&self) -> ProviderError {
        ProviderError::Unusable(format!("{} stopped unexpectedly; start Etude again", self.id))
    }
}

#[async_trait]
impl Model for Builtin {
    fn id(&self) -> &ModelId {
        &self.id
    }

    fn pending_download(&self) -> Option<u64> {
        self.installation.pending_download()
    }

    async fn prepare(&self, progress: &(dyn Fn(Preparing) + Send + Sync)) -> Result<(), ProviderError> {
        let mut stages = self.progress.subscribe();
        let mut ready = std::pin::pin!(self.ready());
        loop {
            tokio::select! {
                biased;
                Ok(()) = stages.changed() => {
                    let stage = *stages.borrow_and_update();
                    progress(stage);
                }
                outcome = &mut ready => return outcome.map(drop),
            }
        }
    }

    fn show_request(&self, request: &Request<'_>) -> String {
        self.template.prompt(request).to_string()
    }

    async fn complete(&self, request: &Request<'_>, call: Call<'_>) -> Result<Reply, ProviderError> {
        Ok(self.run(request, &[], call).await?.0)
    }

    async fn weigh(
        &self,
        request: &Request<'_>,
        answers: &[&str],
        call: Call<'_>,
    ) -> Result<(Reply, Vec<f32>), ProviderError> {
        self.run(request, answers, call).await
    }
}

fn unusable(error: anyhow::Error) -> ProviderError {
    ProviderError::Unusable(format!("{error:#}"))
}
