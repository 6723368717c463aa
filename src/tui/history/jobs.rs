//! History's background work: reading the store, and the few things that change it or the agent's files.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::version::Version;
use crate::provider::Preparing;
use crate::record::{Conversation, RunHeader, Tally};
use crate::store::Store;
use crate::suite::{Agent, Suite};
use crate::transcript::Transcript;
use crate::tui::action::Action;
use crate::tui::message::{Intent, Message};
use crate::tui::post::Post;
use crate::tui::shell::Tab;
use crate::tui::stored::archive::{Listing, OpenRun, Play, record_of};
use crate::tui::worker::Worker;
use crate::workflow::{Error, Observer, Plan, Restored, RunOptions, Workflows, restore};

pub enum Job {
    List {
        project: String,
        limit: u32,
    },
    Open(Arc<RunHeader>),
    Transcript(Play),
    /// How these scenarios did in these runs, the first of which is the one that is open.
    Records(Vec<Arc<RunHeader>>, Vec<String>),
    Versions {
        project: String,
        suite: Option<String>,
    },

    Restore(Arc<Suite>, Arc<Agent>),
    Run(Box<RunJob>),
    Wait(Duration, CancellationToken),
}

pub struct RunJob {
    pub suite: Arc<Suite>,
    pub options: RunOptions,
    /// The id of the run to finish, or `None` for a new one.
    pub resumes: Option<String>,

    pub cancel: CancellationToken,
    /// What asked for it, and can ask again.
    pub action: Action,
}

pub enum News {
    Listed(u32, Result<Listing>),
    Opened(Arc<RunHeader>, Result<Arc<OpenRun>>),
    Transcript(Play, Result<Arc<Transcript>>),
    Records(String, Vec<(String, Vec<Tally>)>),
    Versions(Vec<Version>),

    Restored(String, Restored),
    /// The run with this id is in the store.
    Began(String),
    Progressed,
    /// With no header when it could not be played.
    Ended(Option<Box<RunHeader>>),
    /// Void if the token has been cancelled since.
    Waited(CancellationToken),
}

impl Job {
    pub fn start(self, worker: &Worker) {
        let (post, home) = (worker.post.clone(), worker.home.clone());
        match self {
            Self::List { project, limit } => {
                with_store(worker, move |store| Ok(News::Listed(limit, Listing::read(store, &project, limit))));
            }
            Self::Open(run) => {
                with_store(worker, move |store| Ok(News::Opened(run.clone(), OpenRun::read(store, &run))))
            }
            Self::Transcript(play) => {
                with_store(worker, move |_| Ok(News::Transcript(play.clone(), play.transcript())));
            }
            Self::Records(runs, ids) => with_store(worker, move |store| {
                let records = ids.into_iter().map(|id| record_of(store, &runs, &id).map(|record| (id, record)));
                Ok(News::Records(runs[0].id.clone(), records.collect::<Result<_>>()?))
            }),
            Self::Versions { project, suite } => {
                with_store(worker, move |store| {
                    Version::read_all(store, &project, suite.as_deref()).map(News::Versions)
                });
            }
            Self::Restore(suite, agent) => with_store(worker, move |store| {
                Ok(News::Restored(agent.version(), restore(&home, store, &suite, &agent)?))
            }),
            Self::Run(job) => worker.spawn(job.run(worker.workflows.clone(), post)),
            Self::Wait(pause, clock) => worker.spawn(async move {
                if clock.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
                    post.send(Message::History(News::Waited(clock)));
                }
            }),
        }
    }
}

fn with_store(worker: &Worker, work: impl FnOnce(&Store) -> Result<News> + Send + 'static) {
    worker.compute(|workflows| work(&workflows.store).map(Message::History));
}

impl RunJob {
    fn plan(&self, workflows: &Workflows) -> Result<Plan, Error> {
        match &self.resumes {
            Some(run_id) => workflows.resume(&self.suite, run_id, &self.options),
            None => workflows.plan(&self.suite, &self.options),
        }
    }

    async fn run(self, workflows: Workflows, post: Post) {
        let mut header = None;
        match self.plan(&workflows) {
            Err(error) => post.send(Message::Blocked(error, Intent::Act(Tab::History, self.action))),
            Ok(plan) => match workflows.play(plan, Arc::new(Reporter(post.clone())), &self.cancel).await {
                Ok(run) => header = Some(run.header.into()),
                Err(_) if self.cancel.is_cancelled() => {}
                Err(error) => post.failure(&error),
            },
        }
        post.send(Message::Preparing(None));
        post.send(Message::History(News::Ended(header)));
    }
}

struct Reporter(Post);

impl Observer for Reporter {
    fn preparing(&self, progress: Preparing) {
        self.0.send(Message::Preparing(Some(progress)));
    }

    fn started(&self, header: &RunHeader) {
        self.0.send(Message::Preparing(None));
        self.0.send(Message::History(News::Began(header.id.clone())));
    }

    fn finished(&self, _: &Conversation) {
        self.0.send(Message::History(News::Progressed));
    }
}
