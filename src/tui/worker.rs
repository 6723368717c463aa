//! Carries out effects away from the drawing thread, and posts what comes of them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use super::message::{Effect, Handoff, Message};
use super::post::Post;
use super::workspace::files::FileThread;
use crate::home::Home;
use crate::log::{self, PanicWatcher};
use crate::workflow::Workflows;

/// How long stopped runs get to record themselves when the studio closes.
const GRACE: Duration = Duration::from_secs(2);

pub struct Worker {
    pub workflows: Workflows,
    pub post: Post,
    pub home: Home,
    files: FileThread,
    tasks: TaskTracker,
    _panics: PanicWatcher,
}

impl Worker {
    pub fn start(
        workflows: Workflows,
        roots: &[PathBuf],
        home: &Home,
    ) -> Result<(Self, mpsc::UnboundedReceiver<Message>)> {
        let (sender, inbox) = mpsc::unbounded_channel();
        let post = Post(sender);
        let witness = post.clone();
        let _panics: PanicWatcher = Arc::new(move |report| witness.send(Message::Panicked(report.into())));
        log::watch_panics(&_panics);
        let files = FileThread::start(roots, home, workflows.clone(), post.clone())?;
        Ok((Self { workflows, post, home: home.clone(), files, tasks: TaskTracker::new(), _panics }, inbox))
    }

    /// Starts the effect, or gives it back if it is the terminal's.
    pub fn take(&self, effect: Effect) -> Option<Handoff> {
        match effect {
            Effect::Terminal(handoff) => return Some(handoff),
            Effect::Files(job) => self.files.take(job),
            Effect::Check(check) => self.spawn(check.run(self.post.clone())),
            Effect::Models(job) => job.start(self),
            Effect::Trust(request, then) => {
                self.compute(move |workflows| request.grant(&workflows.store).map(|()| Message::Intent(then)));
            }
            Effect::ShowRequest(job) => self.spawn(job.run(self.workflows.clone(), self.post.clone())),
            Effect::Stored(job) => self.compute(|workflows| job.run(&workflows.store).map(Message::Stored)),
            Effect::Practice(job) => job.start(self),
            Effect::History(job) => job.start(self),
            Effect::Compare(job) => job.start(self),
            Effect::Reading(job) => job.start(self),
            Effect::Proposals(job) => job.start(self),
            Effect::Grid(job) => job.start(self),
            Effect::Chat(job) => self.spawn(job.run(self.workflows.clone(), self.post.clone())),
        }
        None
    }

    /// For work that blocks, such as reading the store. An error becomes a notice.
    pub fn compute(&self, work: impl FnOnce(&Workflows) -> Result<Message> + Send + 'static) {
        let (workflows, post) = (self.workflows.clone(), self.post.clone());
        self.tasks.spawn_blocking(move || match work(&workflows) {
            Ok(message) => post.send(message),
            Err(error) => post.failure(&error),
        });
    }

    /// For work that ends soon after it is stopped, which closing the studio waits for.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(work);
    }

    pub async fn finish(self) {
        self.files.finish();
        self.tasks.close();
        let _ = tokio::time::timeout(GRACE, self.tasks.wait()).await;
        self.workflows.store.checkpoint();
    }
}
