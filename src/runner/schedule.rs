//! Plays a plan's conversations side by side, storing each turn before the next begins.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use anyhow::Result;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::plan::{Job, Plan, Start};
use super::session::{Listener, Session};
use super::stage::Stage;
use super::{Observer, Runner};
use crate::record::{Conversation, ConversationKey, Run};
use crate::store::Recorder;
use crate::suite::Scenario;
use crate::text;
use crate::transcript::{Ending, Event, Outcome, Status, Transcript, Usage};

/// What every conversation of a run holds on to.
struct Shared {
    stage: Arc<Stage>,
    recorder: Recorder,
    observer: Arc<dyn Observer>,
    max_cost_cents: Option<f64>,
    spent: Mutex<Usage>,
    /// Why no more requests may start. Those in flight are paid for, so a spent budget lets them finish.
    halted: OnceLock<String>,
}

impl Runner {
    /// Plays and stores the plan. A run that is cancelled or stopped comes back as incomplete. Its conversations
    /// come without transcripts, which the observer has seen and the store has.
    pub async fn run(&self, plan: Plan, observer: Arc<dyn Observer>, cancel: &CancellationToken) -> Result<Run> {
        let Plan { mut run, stage, jobs, max_cost_cents } = plan;
        let progress = |progress| observer.preparing(progress);
        if !jobs.is_empty() && cancel.run_until_cancelled(stage.prepare(&progress)).await.transpose()?.is_none() {
            anyhow::bail!("cancelled before the run began");
        }
        if !jobs.is_empty() {
            cancel.run_until_cancelled(stage.record_mcp_tools(&mut run)).await;
        }
        let started = Instant::now();
        let reopened = jobs.iter().filter_map(|job| match &job.start {
            Start::Resumed(kept) => Some((job.key.clone(), kept.turns.len())),
            _ => None,
        });
        let recorder = self.store.record(&run, reopened.collect()).await?;
        observer.started(&run.header);

        let (spent, halted) = Default::default();
        let shared = Arc::new(Shared { stage, recorder, observer, max_cost_cents, spent, halted });
        let stopped = play_all(&shared, jobs, &mut run.conversations, cancel).await?;
        if stopped.is_some() {
            // A conversation may have been stored just as it was stopped. Writes land in order, so wait for one more.
            run.header.stopped = stopped;
            shared.recorder.finish(&run.header).await?;
            run.conversations = self.store.run(&run.header.id)?.conversations;
        }
        run.header.duration_ms += started.elapsed().as_millis() as u64;
        run.sum_up();
        shared.recorder.finish(&run.header).await?;
        Ok(run)
    }
}

/// Returns why it stopped early, if it did.
async fn play_all(
    shared: &Arc<Shared>,
    jobs: Vec<Job>,
    done: &mut Vec<Conversation>,
    cancel: &CancellationToken,
) -> Result<Option<String>> {
    let mut waiting = jobs.into_iter();
    let mut playing = JoinSet::new();
    let stopped = loop {
        while shared.has_room(playing.len(), waiting.len()) {
            if let Some(job) = waiting.next() {
                playing.spawn(play(shared.clone(), job));
            }
        }
        let mut conversation = match cancel.run_until_cancelled(playing.join_next()).await {
            None => break Ok(Some("it was cancelled".into())),
            Some(None) => break Ok(shared.halted.get().cloned()),
            Some(Some(joined)) => match joined.map_err(anyhow::Error::from).flatten() {
                Ok(Some(conversation)) => conversation,
                Ok(None) => continue,
                Err(error) => break Err(error),
            },
        };
        shared.observer.finished(&conversation);
        let fatal = conversation.outcome.error.as_ref().filter(|fault| fault.fatal).map(|fault| fault.message.clone());
        conversation.transcript = None;
        done.push(conversation);
        if fatal.is_some() {
            break Ok(fatal);
        }
    };
    // Waiting for the tasks to end means that their child processes are gone when the run returns.
    playing.shutdown().await;
    stopped
}

impl Shared {
    /// Slots stay full only if more conversations are open than there are slots, and the last ones start early
    /// enough not to finish alone. That is wrong when each conversation is a process, or a budget may cut them off.
    fn has_room(&self, playing: usize, waiting: usize) -> bool {
        let (jobs, suite) = (self.stage.jobs, &self.stage.suite);
        let lean = jobs == 1 || self.max_cost_cents.is_some() || suite.agent.is_outside() || suite.backend.is_some();
        let window = jobs.saturating_mul(2);
        waiting > 0
            && self.halted.get().is_none()
            && if lean { playing < jobs } else { playing < window || waiting <= window }
    }

    fn spend(&self, usage: Usage) {
        let Some(limit) = self.max_cost_cents else { return };
        let mut spent = self.spent.lock().unwrap_or_else(PoisonError::into_inner);
        *spent += usage;
        let _ = self.halted.set(match spent.cost_cents {
            Some(cents) if cents < limit => return,
            Some(_) => format!("it had spent {}, which reaches --max-cost", text::cost(spent.cost_cents)),
            None => "--max-cost cannot be kept to, since a model's cost is unknown; give it a price under `prices` in config.yaml".into(),
        });
    }

    fn hear(&self, key: &ConversationKey, event: &Event) {
        match event {
            Event::UserSaid(turn) => self.spend(turn.caller_usage),
            Event::CallerSpent(usage) => self.spend(*usage),
            Event::StepFinished(step) => self.spend(step.usage),
            _ => {}
        }
        self.observer.event(key, event);
    }
}

/// `None` when the run was halted first.
async fn play(shared: Arc<Shared>, job: Job) -> Result<Option<Conversation>> {
    let started = Instant::now();
    let Job { key, scenario, start } = job;
    let prefix = match start {
        Start::Fresh => Transcript::default(),
        Start::Resumed(prefix) => prefix,
        Start::Played(old) => return regrade(&shared, &scenario, *old).await,
    };
    let earlier_ms: u64 = prefix.turns.iter().map(|turn| turn.latency_ms).sum();
    let mut stored = prefix.turns.len();
    let opening = Session::open(shared.stage.clone(), scenario.clone(), prefix, listener(shared.clone(), key.clone()));
    let mut session = match opening.await {
        Ok(session) => session,
        Err(fault) => {
            return finish(&shared, Conversation::new(key, Transcript::default(), fault.into(), 0), 0).await;
        }
    };
    let mut played = Ok(());
    while session.transcript().ending.is_none() && shared.halted.get().is_none() {
        played = session.advance().await;
        let transcript = session.transcript();
        // Without a new turn, the last one is written again, since it carries the ending.
        stored = stored.min(transcript.turns.len().saturating_sub(1));
        // With no judge to wait for, the last turn goes in with the result.
        if transcript.ending.is_none() || scenario.is_judged() {
            shared.recorder.progress(&key, transcript, stored, None).await?;
            stored = transcript.turns.len();
        }
    }
    if shared.halted.get().is_some() && (session.transcript().ending.is_none() || scenario.is_judged()) {
        return Ok(None);
    }
    let outcome = match played {
        Ok(()) => session.grade().await,
        Err(fault) => session.grade_interrupted(fault).await,
    };
    let duration_ms = earlier_ms + started.elapsed().as_millis() as u64;
    finish(&shared, Conversation::new(key, session.into_transcript(), outcome, duration_ms), stored).await
}

fn listener(shared: Arc<Shared>, key: ConversationKey) -> Listener {
    Box::new(move |event| shared.hear(&key, event))
}

async fn regrade(shared: &Shared, scenario: &Scenario, old: Conversation) -> Result<Option<Conversation>> {
    let transcript = old.transcript.clone().unwrap_or_default();
    let on_activity = |activity| shared.hear(&old.key, &Event::Activity(activity));
    let outcome = match transcript.ending {
        None if transcript.turns.is_empty() => old.outcome.clone(),
        Some(Ending::Error) => match old.outcome.error.clone() {
            Some(fault) => shared.stage.grader.grade_interrupted(scenario, &transcript, fault).await,
            None => old.outcome.clone(),
        },
        _ => shared.stage.grader.grade(scenario, [&transcript; 2], &on_activity).await,
    };
    // Nothing in the suite spoke of this conversation.
    let unexamined = outcome.status == Status::Pass
        && outcome.judgement.is_none()
        && outcome.checks.iter().all(|check| check.status == Status::Ungraded);
    let mut conversation = Conversation { outcome: if unexamined { Outcome::default() } else { outcome }, ..old };
    conversation.spend.judge = conversation.outcome.judge_usage;
    finish(shared, conversation, 0).await
}

async fn finish(shared: &Shared, conversation: Conversation, stored_turns: usize) -> Result<Option<Conversation>> {
    // The first conversation to meet a fatal error reports it. The rest stay unplayed.
    let fatal = conversation.outcome.error.as_ref().filter(|fault| fault.fatal);
    if fatal.is_some_and(|fault| shared.halted.set(fault.message.clone()).is_err()) {
        return Ok(None);
    }
    shared.spend(conversation.outcome.judge_usage);
    let transcript = conversation.transcript.clone().unwrap_or_default();
    shared.recorder.progress(&conversation.key, &transcript, stored_turns, Some(&conversation)).await?;
    Ok(Some(conversation))
}
