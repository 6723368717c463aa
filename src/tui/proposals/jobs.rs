//! The background work of `cover`, `draft` and `fix`: one job that plans, estimates and plays any of the three.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::ProposalsIntent;
use crate::suite::{Selection, Suite};
use crate::text::{excerpt, some_of};
use crate::tui::message::{Intent, Message, Offer, Task};
use crate::tui::post::Post;
use crate::tui::progress::Reporter;
use crate::tui::worker::Worker;
use crate::workflow::{
    Coverage, DraftFile, Drafts, Error, Fix, Need, Restored, RunOptions, StudyObserver, StudyPlan, Workflows,
};

pub enum Job {
    /// Reads the coverage that is stored.
    Recall(u64, Arc<Suite>, Box<RunOptions>),
    Study(Box<StudyJob>),
    /// With the position of its item.
    Apply(usize, Arc<Fix>, Arc<Suite>),
}

pub struct StudyJob {
    pub task: Task,
    pub suite: Arc<Suite>,
    pub options: RunOptions,
    /// It is there once the user has agreed to the estimate.
    pub cancel: Option<CancellationToken>,
}

pub enum Found {
    Coverage(Coverage),
    Drafts(Drafts),
    Fix(Box<Fix>),
}

pub enum News {
    Recalled(u64, Option<Coverage>),
    /// This many more conversations begin, for this purpose.
    Step(usize, String),
    Played,
    /// More of the coverage has been stored.
    Covered,
    /// `None` when it could not begin.
    Ended(Option<Found>),
    Applied(usize, Restored),
}

impl Job {
    pub fn start(self, worker: &Worker) {
        let home = worker.home.clone();
        match self {
            Self::Recall(ticket, suite, options) => worker.compute(move |workflows| {
                // An agent that cannot be found has no marks, and says why when it is run.
                Ok(Message::Proposals(News::Recalled(ticket, workflows.coverage(&suite, &options).ok().flatten())))
            }),
            Self::Study(job) => worker.spawn(job.run(worker.workflows.clone(), worker.post.clone())),
            Self::Apply(item, fix, suite) => worker.compute(move |workflows| {
                Ok(Message::Proposals(News::Applied(item, fix.apply(&home, &workflows.store, &suite)?)))
            }),
        }
    }
}

fn need(rule: &Option<String>) -> Need {
    rule.clone().map_or(Need::Unprotected, Need::Rule)
}

impl StudyJob {
    async fn run(self, workflows: Workflows, post: Post) {
        let retry = Intent::study(self.task.clone());
        let Some(cancel) = &self.cancel else {
            let offer = self.offer(&workflows).await;
            return post.send(offer.map_or_else(|error| Message::Blocked(error, retry), Message::Intent));
        };
        let found = match self.study(&workflows, &post, cancel).await {
            Err(Error::Cancelled) => None,
            found => found.map_err(|error| post.send(Message::Blocked(error, retry))).ok(),
        };
        post.send(Message::Preparing(None));
        post.send(Message::Proposals(News::Ended(found)));
    }

    fn plan(&self, workflows: &Workflows) -> Result<StudyPlan, Error> {
        let selection =
            if let Task::Fix(ids) = &self.task { Selection::of_ids(ids.clone()) } else { Default::default() };
        workflows.plan_study(&self.suite, &RunOptions { selection, ..self.options.clone() }, true)
    }

    /// The question to ask first. What calls no model needs none.
    async fn offer(&self, workflows: &Workflows) -> Result<Intent, Error> {
        let plan = self.plan(workflows)?;
        let (title, about, estimate) = match &self.task {
            Task::Cover => (
                "Measure the coverage?",
                "Each rule is removed or reversed, to see whether some scenario then fails.".into(),
                plan.estimate_cover(false).await?,
            ),
            Task::Draft(rule @ Some(text)) => {
                ("Draft tests for this rule?", excerpt(text, 300), plan.estimate_draft(&need(rule), None).await?)
            }
            Task::Draft(None) => (
                "Draft tests for all unprotected rules?",
                "The coverage is brought up to date first. You then choose which drafts to add.".into(),
                plan.estimate_draft(&Need::Unprotected, None).await?,
            ),
            Task::Fix(ids) => (
                "Look for a fix?",
                format!("Edits to the prompt are tried on {}. You then choose whether to apply one.", some_of(ids)),
                plan.estimate_fix().await?,
            ),
        };
        let then = Intent::AfterSaving(Intent::Proposals(ProposalsIntent::Confirmed(self.task.clone())).into());
        let author = plan.author_model().map(|model| format!("The author is {model}. ")).unwrap_or_default();
        let offer = |then| Intent::Confirm(Offer { title, lead: format!("{about}\n\n{author}"), estimate }, then);
        Ok(if estimate.requests == 0 { then } else { offer(then.into()) })
    }

    async fn study(&self, workflows: &Workflows, post: &Post, cancel: &CancellationToken) -> Result<Found, Error> {
        let plan = self.plan(workflows)?;
        let reporter = Arc::new(Reporter { post: post.clone(), played: || Message::Proposals(News::Played) });
        Ok(match &self.task {
            Task::Cover => Found::Coverage(plan.cover(reporter, cancel).await?),
            Task::Draft(rule) => {
                let file = DraftFile::of(&self.suite, None)?;
                Found::Drafts(plan.draft(need(rule), None, &file, reporter, cancel).await?)
            }
            Task::Fix(_) => Found::Fix(plan.fix(reporter, cancel).await?.into()),
        })
    }
}

impl StudyObserver for Reporter {
    fn step(&self, conversations: usize, doing: &str) {
        self.post.send(Message::Preparing(None));
        self.post.send(Message::Proposals(News::Step(conversations, doing.into())));
    }

    /// The marks come from the store, which can say what still holds if the files have been edited meanwhile.
    fn covered(&self) {
        self.post.send(Message::Proposals(News::Covered));
    }
}
