//! Carries out effects away from the drawing thread, and posts what comes of them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use super::message::{Effect, Handoff, Message};
use super::workspace::files::FileThread;
use crate::home::Home;
use crate::provider::ProviderError;
use crate::runner::{Runner, Stage, TrustRequest};

/// How long stopped runs get to record themselves when the studio closes.
const GRACE: Duration = Duration::from_secs(2);

/// The way from the background to the state.
#[derive(Clone)]
pub struct Post(mpsc::UnboundedSender<Message>);

impl Post {
    pub fn send(&self, message: Message) {
        // Once the studio has closed, no one is left to tell.
        let _ = self.0.send(message);
    }

    pub fn failure(&self, error: &anyhow::Error) {
        self.send(Message::Failed(format!("{error:#}")));
    }
}

pub struct Worker {
    pub runner: Runner,
    pub post: Post,
    pub home: Home,
    files: FileThread,
    tasks: TaskTracker,
}

/// Why something could not be played.
pub enum Obstacle {
    Trust(TrustRequest),
    /// Of this many bytes, to which the user has not yet agreed.
    Download(u64),
    Model(String),
    Other(String),
}

impl From<anyhow::Error> for Obstacle {
    fn from(error: anyhow::Error) -> Self {
        match error.downcast::<TrustRequest>() {
            Ok(request) => Self::Trust(request),
            Err(error) if error.is::<ProviderError>() => Self::Model(format!("{error:#}")),
            Err(error) => Self::Other(format!("{error:#}")),
        }
    }
}

impl Obstacle {
    /// Nothing is downloaded unless the user has agreed.
    pub fn check_download(stage: &Arc<Stage>, may_download: bool) -> Result<(), Self> {
        stage.pending_download().filter(|_| !may_download).map_or(Ok(()), |bytes| Err(Self::Download(bytes)))
    }
}

impl Worker {
    pub fn start(runner: Runner, roots: &[PathBuf], home: &Home) -> Result<(Self, mpsc::UnboundedReceiver<Message>)> {
        let (sender, inbox) = mpsc::unbounded_channel();
        let post = Post(sender);
        let files = FileThread::start(roots, home, post.clone())?;
        Ok((Self { runner, post, home: home.clone(), files, tasks: TaskTracker::new() }, inbox))
    }

    /// Starts the effect, or gives it back if it is the terminal's.
    pub fn take(&self, effect: Effect) -> Option<Handoff> {
        match effect {
            Effect::Terminal(handoff) => return Some(handoff),
            Effect::Files(job) => self.files.take(job),
            Effect::Check(check) => self.spawn(check.run(self.post.clone())),
            Effect::Models(job) => job.start(self),
            Effect::Trust(request, then) => {
                self.compute(move |runner| request.grant(&runner.store).map(|()| Message::Intent(then)));
            }
            Effect::ShowRequest(job) => self.spawn(job.run(self.runner.clone(), self.post.clone())),
            Effect::Practice(job) => job.start(self),
            Effect::History(job) => job.start(self),
            Effect::Compare(job) => job.start(self),
            Effect::Chat(job) => self.spawn(job.run(self.runner.clone(), self.post.clone())),
        }
        None
    }

    /// For work that blocks, such as reading the store. An error becomes a notice.
    pub fn compute(&self, work: impl FnOnce(&Runner) -> Result<Message> + Send + 'static) {
        let (runner, post) = (self.runner.clone(), self.post.clone());
        self.spawn(async move {
            match tokio::task::spawn_blocking(move || work(&runner)).await.map_err(Into::into).flatten() {
                Ok(message) => post.send(message),
                Err(error) => post.failure(&error),
            }
        });
    }

    /// For work that ends soon after it is stopped, which closing the studio waits for.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let (task, post) = (tokio::spawn(work), self.post.clone());
        self.tasks.spawn(async move {
            if let Err(panic) = task.await {
                post.failure(&panic.into());
            }
        });
    }

    pub async fn finish(self) {
        self.files.finish();
        self.tasks.close();
        let _ = tokio::time::timeout(GRACE, self.tasks.wait()).await;
    }
}
