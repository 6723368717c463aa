//! Compare's background work: comparing two runs, aligning two transcripts, and the replays that settle a doubt.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::sides::Sides;
use super::{Choice, Pair};
use crate::compare::{Blame, Comparison, Edit, Example};
use crate::report::comparison::agents;
use crate::store::Store;
use crate::suite::Suite;
use crate::tui::action::Action;
use crate::tui::message::{Intent, Message};
use crate::tui::post::Post;
use crate::tui::progress::Reporter;
use crate::tui::shell::Tab;
use crate::tui::stored::archive::{Listing, OpenRun, Play, RECENT_RUNS};
use crate::tui::worker::Worker;
use crate::workflow::{
    BlameObserver, Error, GateObserver, GatePlan, RunOptions, Workflows, compare_runs, restore, undo_edits,
};

pub enum Job {
    /// With `since`, the choice is dropped if that is no longer the latest run.
    Compare {
        ticket: u64,
        project: String,
        suite: String,
        choice: Choice,
        since: Option<String>,
    },
    Align([Option<Play>; 2]),
    Settle(Box<SettleJob>),
    Blame(Box<SettleJob>),
    Undo(UndoJob),
}

pub struct SettleJob {
    pub suite: Arc<Suite>,
    pub runs: [Arc<OpenRun>; 2],
    pub options: RunOptions,

    pub cancel: CancellationToken,
}

pub struct UndoJob {
    pub suite: Arc<Suite>,
    pub old: Arc<OpenRun>,
    pub edits: Vec<Edit>,
}

pub struct Found {
    pub listing: Listing,
    pub choice: Choice,
    pub pair: Option<Pair>,
}

/// The comparison, and each side's replays.
type Settled = (Comparison, [Option<Arc<OpenRun>>; 2]);

pub enum News {
    Compared(u64, Result<Box<Found>>),
    Aligned([Option<Play>; 2], Result<Sides>),
    /// This many more conversations begin, with the comparison as it stands.
    Round(usize, Box<Comparison>),
    Played,
    NothingToReplay,
    /// This many more conversations begin, with what is known so far.
    Blaming(usize, Box<Blame>),
    Blamed(Option<Box<Blamed>>),
    Undone(String),
    /// `None` when nothing could be played.
    Settled(Option<Box<Settled>>),
}

impl Job {
    pub fn start(self, worker: &Worker) {
        match self {
            Self::Compare { ticket, project, suite, choice, since } => worker.compute(move |workflows| {
                let found = find(&workflows.store, &project, &suite, choice, since);
                Ok(Message::Compare(News::Compared(ticket, found.map(Box::new))))
            }),
            Self::Align(plays) => worker.compute(move |_| {
                let sides = Sides::read(&plays);
                Ok(Message::Compare(News::Aligned(plays, sides)))
            }),
            Self::Blame(job) => worker.spawn(job.run_blame(worker.workflows.clone(), worker.post.clone())),
            Self::Undo(UndoJob { suite, old, edits }) => {
                let home = worker.home.clone();
                worker.compute(move |workflows| {
                    restore(&home, &workflows.store, &suite, &undo_edits(&old.run, &suite, &edits)?)?;
                    Ok(Message::Compare(News::Undone(edits.iter().map(Edit::deed).collect::<Vec<_>>().join(" and "))))
                })
            }
            Self::Settle(job) => worker.spawn(job.run(worker.workflows.clone(), worker.post.clone())),
        }
    }
}

fn find(store: &Store, project: &str, suite: &str, choice: Choice, since: Option<String>) -> Result<Found> {
    let listing = Listing::read(store, project, RECENT_RUNS)?;
    let is_overtaken = since.is_some_and(|latest| listing.position(&latest) != Some(0));
    let choice = if is_overtaken { Choice::default() } else { choice };
    let compare = |runs: [Arc<OpenRun>; 2]| {
        let [old, new] = runs.each_ref().map(|open| &open.run);
        let (comparison, replays) = with_replays(store, compare_runs(store, old, new)?)?;
        anyhow::Ok(Pair { comparison, agents: agents(old, new), replays, runs, blamed: None })
    };
    let pair = choice.resolve(store, &listing, suite)?.map(compare).transpose()?;
    Ok(Found { listing, choice, pair })
}

fn with_replays(store: &Store, comparison: Comparison) -> Result<Settled> {
    let replays = comparison.replays.clone().unwrap_or_default();
    let open = |id: Option<String>| id.map(|id| store.run(&id).map(|run| OpenRun::new(run).into())).transpose();
    Ok((comparison, [open(replays.old_run_id)?, open(replays.new_run_id)?]))
}

impl SettleJob {
    async fn settle(&self, plan: GatePlan, workflows: &Workflows, post: &Post) -> Result<Settled> {
        let comparison = workflows.settle(plan, reporter(post), &self.cancel).await?;
        with_replays(&workflows.store, comparison)
    }

    async fn blame(&self, workflows: &Workflows, post: &Post) -> Result<Blamed, Error> {
        let runs @ [old, new] = self.runs.each_ref().map(|open| &open.run);
        let plan =
            workflows.plan_blame(&self.suite, runs, &compare_runs(&workflows.store, old, new)?, &self.options)?;
        let blame = workflows.blame(plan, reporter(post), &self.cancel).await?;
        let pair = |example: &Example| {
            let [without, with] = [&example.without, &example.with].map(|side| {
                let plays = Arc::new(OpenRun::new(workflows.store.run(&side.run_id).ok()?)).plays(&example.scenario_id);
                plays.into_iter().find(|play| play.result().key.repeat == side.repeat)
            });
            Some([without?, with?])
        };
        Ok(Blamed { examples: blame.findings.iter().filter_map(|it| pair(it.example.as_ref()?)).collect(), blame })
    }

    async fn run_blame(self, workflows: Workflows, post: Post) {
        let blocked = |error| post.send(Message::Blocked(error, Intent::Act(Tab::Compare, Action::Blame)));
        let blamed = self.blame(&workflows, &post).await.map_err(blocked).ok();
        post.send(Message::Preparing(None));
        post.send(Message::Compare(News::Blamed(blamed.map(Box::new))));
    }

    async fn run(self, workflows: Workflows, post: Post) {
        let mut settled = None;
        let runs = self.runs.each_ref().map(|open| &open.run);
        match workflows.plan_gate(&self.suite, runs, &self.options, true) {
            Err(error) => post.send(Message::Blocked(error, Intent::Act(Tab::Compare, Action::Settle))),
            Ok(plan) if !plan.has_replays() => post.send(Message::Compare(News::NothingToReplay)),
            Ok(plan) => {
                settled = self.settle(plan, &workflows, &post).await.inspect_err(|error| post.failure(error)).ok()
            }
        }
        post.send(Message::Preparing(None));
        post.send(Message::Compare(News::Settled(settled.map(Box::new))));
    }
}

fn reporter(post: &Post) -> Arc<Reporter> {
    Arc::new(Reporter { post: post.clone(), played: || Message::Compare(News::Played) })
}

impl GateObserver for Reporter {
    fn round(&self, conversations: usize, so_far: &Comparison) {
        self.post.send(Message::Compare(News::Round(conversations, so_far.clone().into())));
    }
}

impl BlameObserver for Reporter {
    fn searching(&self, conversations: usize, so_far: &Blame) {
        self.post.send(Message::Compare(News::Blaming(conversations, so_far.clone().into())));
    }
}

pub struct Blamed {
    pub blame: Blame,
    /// For each edit that is named, a play without it and one with it.
    pub examples: Vec<[Play; 2]>,
}
