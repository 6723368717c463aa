//! Practice's background work: playing runs, and reading their results from the store.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::PracticeIntent;
use crate::provider::Preparing;
use crate::record::{Conversation, ConversationKey, Run, RunHeader};
use crate::suite::Suite;
use crate::transcript::{Event, Transcript};
use crate::tui::action::Action;
use crate::tui::message::{Intent, Message};
use crate::tui::post::Post;
use crate::tui::shell::Tab;
use crate::tui::worker::Worker;
use crate::workflow::{Observer, RunOptions, Workflows};

pub enum Job {
    Run(Box<RunJob>),
    Recall { project: String, suite: String },
    Transcript { run_id: String, key: ConversationKey },
}

pub struct RunJob {
    pub suite: Arc<Suite>,
    pub options: RunOptions,

    pub cancel: CancellationToken,
    /// What asked for it, and can ask again.
    pub action: Action,
    /// The user has seen what it would cost.
    pub is_confirmed: bool,
    /// It is an update, and no result on the screen is stale.
    pub looks_current: bool,
}

/// News of a run carries its id, so that late news of one that has been superseded is dropped.
pub enum News {
    Recalled {
        suite: String,
        latest: Vec<Run>,
        baseline: Option<Box<Run>>,
    },
    Planned(Box<Run>, CancellationToken),
    UpToDate,
    Event(Arc<str>, ConversationKey, Box<Event>),
    Finished(Arc<str>, Box<Conversation>),
    /// With no header when it failed before or outside any conversation.
    Ended(Arc<str>, Option<Box<RunHeader>>),
    Transcript(String, ConversationKey, Transcript),
}

impl Job {
    pub fn start(self, worker: &Worker) {
        match self {
            Self::Run(job) => worker.spawn(job.run(worker.workflows.clone(), worker.post.clone())),
            Self::Recall { project, suite } => worker.compute(move |Workflows { store, .. }| {
                let baseline =
                    store.baseline(&project, &suite)?.map(|header| store.run(&header.id).map(Box::new)).transpose()?;
                Ok(Message::Practice(News::Recalled {
                    latest: store.latest_results(&project, &suite)?,
                    baseline,
                    suite,
                }))
            }),
            Self::Transcript { run_id, key } => worker.compute(move |workflows| {
                let transcript = workflows.store.transcript(&run_id, &key)?;
                Ok(Message::Practice(News::Transcript(run_id, key, transcript)))
            }),
        }
    }
}

impl RunJob {
    async fn run(self, workflows: Workflows, post: Post) {
        let plan = match workflows.plan(&self.suite, &self.options) {
            Ok(plan) => plan,
            Err(error) => return post.send(Message::Blocked(error, Intent::Act(Tab::Practice, self.action))),
        };
        if self.looks_current && plan.is_up_to_date() {
            return post.send(Message::Practice(News::UpToDate));
        } else if plan.conversations() > self.suite.conversations() && !self.is_confirmed {
            let then = Intent::Practice(PracticeIntent::Confirmed(self.action));
            return match workflows.estimate(vec![&plan]).await {
                Ok(estimate) => post.send(Message::Intent(Intent::confirm_large_run(estimate, then))),
                Err(error) => post.failure(&error),
            };
        }
        let run_id: Arc<str> = plan.run.header.id.as_str().into();
        post.send(Message::Practice(News::Planned(plan.run.clone().into(), self.cancel.clone())));
        let ended =
            workflows.play(plan, Arc::new(Reporter { run_id: run_id.clone(), post: post.clone() }), &self.cancel).await;
        let header = ended.as_ref().ok().map(|run| run.header.clone().into());
        post.send(Message::Practice(News::Ended(run_id, header)));
        if let Err(error) = ended {
            post.send(Message::Preparing(None));
            if !self.cancel.is_cancelled() {
                post.failure(&error);
            }
        }
    }
}

struct Reporter {
    run_id: Arc<str>,
    post: Post,
}

impl Observer for Reporter {
    fn preparing(&self, progress: Preparing) {
        self.post.send(Message::Preparing(Some(progress)));
    }

    fn started(&self, _: &RunHeader) {
        self.post.send(Message::Preparing(None));
    }

    fn event(&self, key: &ConversationKey, event: &Event) {
        self.post.send(Message::Practice(News::Event(self.run_id.clone(), key.clone(), event.clone().into())));
    }

    fn finished(&self, conversation: &Conversation) {
        self.post.send(Message::Practice(News::Finished(self.run_id.clone(), conversation.clone().into())));
    }
}
