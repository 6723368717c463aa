//! Plays a batch of conversations side by side, storing each turn before the next begins.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::Result;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::budget::Budget;
use super::caller::SharedLines;
use super::harness::Harness;
use super::session::{Listener, Session};
use crate::grade::Wording;
use crate::provider::Preparing;
use crate::record::{Conversation, ConversationKey, Run, RunHeader, TranscriptRef, tool_errors};
use crate::secrets;
use crate::store::{Kept, Recorder, Store};
use crate::suite::{Role, Scenario};
use crate::transcript::{CheckResult, Ending, Event, Outcome, Status, Transcript, Usage};

/// Conversations to add to a run.
pub struct Batch {
    /// Its models have to be prepared.
    pub harness: Arc<Harness>,
    pub jobs: Vec<Job>,
    pub budget: Budget,
    /// How many batches play on the same request slots at this time, itself included.
    pub abreast: usize,
}

/// One conversation to bring to a verdict.
pub struct Job {
    pub key: ConversationKey,
    pub scenario: Arc<Scenario>,
    pub start: Start,
}

pub enum Start {
    /// With the caller's lines that it shares with other variants' plays, if any.
    Fresh(Option<SharedLines>),
    /// From its stored turns, which may be none.
    Resumed(Kept),
    /// Already played, and only to be graded.
    Played(Box<Conversation>, Regrade),
}

/// How much of an earlier grading has to be done again.
#[derive(Clone, Copy, PartialEq)]
pub enum Regrade {
    Nothing,
    /// All but the judge's scores.
    Checks,
    Everything,
}

/// Hears a run as it happens, from many tasks at once. Methods must not block.
pub trait Observer: Send + Sync {
    fn preparing(&self, _progress: Preparing) {}

    /// The run is in the store.
    fn started(&self, _header: &RunHeader) {}

    fn event(&self, _key: &ConversationKey, _event: &Event) {}

    /// Graded and stored. Its transcript is in memory.
    fn finished(&self, _conversation: &Conversation) {}
}

/// What every conversation of a batch holds on to.
struct Shared {
    harness: Arc<Harness>,
    recorder: Recorder,
    observer: Arc<dyn Observer>,
    budget: Budget,
    /// Its share of the request slots.
    slots: usize,
    /// The error that every conversation would meet.
    fatal: OnceLock<String>,
}

impl Batch {
    /// Plays into `run` and into the store. A run that is cancelled or stopped is left incomplete. Transcripts
    /// stay in the store, and are read from there.
    pub async fn play(
        self,
        run: &mut Run,
        store: &Store,
        observer: Arc<dyn Observer>,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let Self { harness, jobs, budget, abreast } = self;
        if !jobs.is_empty() {
            cancel.run_until_cancelled(harness.record_mcp_tools(run)).await;
        }
        run.header.status = Status::Incomplete;
        let started = Instant::now();
        let reopened = jobs.iter().filter_map(|job| match &job.start {
            Start::Resumed(kept) => Some((job.key.clone(), *kept)),
            _ => None,
        });
        let recorder = store.record(run, reopened.collect()).await?;
        observer.started(&run.header);

        let slots = (harness.jobs / abreast).max(1);
        let shared = Arc::new(Shared { harness, recorder, observer, budget, slots, fatal: OnceLock::new() });
        let stopped = play_all(&shared, jobs, &mut run.conversations, cancel).await?;
        if stopped.is_some() {
            // A conversation may have been stored just as it was stopped. Writes land in order, so wait for one more.
            run.header.stopped = stopped;
            shared.recorder.finish(&run.header).await?;
            run.conversations = store.run(&run.header.id)?.conversations;
        }
        run.header.duration_ms += started.elapsed().as_millis() as u64;
        run.sum_up();
        shared.recorder.finish(&run.header).await
    }
}

/// Returns why it stopped early, if it did.
async fn play_all(
    shared: &Arc<Shared>,
    jobs: Vec<Job>,
    done: &mut Vec<Conversation>,
    cancel: &CancellationToken,
) -> Result<Option<String>> {
    let total = done.len() + jobs.len();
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
            Some(None) => break Ok(shared.halt().filter(|_| done.len() < total)),
            Some(Some(joined)) => match joined.map_err(anyhow::Error::from).flatten() {
                Ok(Some(conversation)) => conversation,
                Ok(None) => continue,
                Err(error) => break Err(error),
            },
        };
        shared.observer.finished(&conversation);
        let fatal = conversation.outcome.error.as_ref().filter(|fault| fault.fatal).map(|fault| fault.message.clone());
        if conversation.has_transcript() {
            conversation.transcript = Some(shared.recorder.transcript(&conversation.key));
        }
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
        let (jobs, suite) = (self.slots, &self.harness.suite);
        let lean = jobs == 1 || self.budget.is_limited() || suite.agent.is_outside() || suite.backend.is_some();
        let window = jobs.saturating_mul(2);
        waiting > 0
            && self.halt().is_none()
            && if lean { playing < jobs } else { playing < window || waiting <= window }
    }

    /// Why no more requests may start. Those in flight are paid for, so a spent budget lets them finish.
    fn halt(&self) -> Option<String> {
        self.fatal.get().cloned().or_else(|| self.budget.refusal())
    }

    fn spend(&self, role: Role, usage: Usage) {
        self.budget.spend(usage, self.harness.suite.model(role));
    }

    fn hear(&self, key: &ConversationKey, event: &Event) {
        match event {
            Event::UserSaid(turn) => self.spend(Role::Caller, turn.caller_usage),
            Event::CallerSpent(usage) => self.spend(Role::Caller, *usage),
            Event::StepFinished(step) => self.spend(Role::Agent, step.usage),
            _ => {}
        }
        self.observer.event(key, event);
    }
}

/// `None` when the run was halted first.
async fn play(shared: Arc<Shared>, job: Job) -> Result<Option<Conversation>> {
    let started = Instant::now();
    let Job { key, scenario, start } = job;
    let (prefix, lines) = match start {
        Start::Fresh(lines) => (Transcript::default(), lines),
        Start::Resumed(Kept { turns: 0, .. }) => (Transcript::default(), None),
        Start::Resumed(_) => (Arc::unwrap_or_clone(shared.recorder.transcript(&key).read()?), None),
        Start::Played(old, what) => return regrade(&shared, &scenario, *old, what).await,
    };
    let earlier_ms: u64 = prefix.turns.iter().map(|turn| turn.latency_ms).sum();
    let Some(mut played) = play_once(&shared, &key, &scenario, prefix, lines).await? else { return Ok(None) };
    if let Some(stray) = played.outcome.error.clone().filter(|it| it.is_stray && played.outcome.status == Status::Error)
    {
        tracing::info!("scenario {} is played again: {stray}", key.scenario_id);
        let wasted = played.spend.total();
        shared.spend(Role::Judge, played.outcome.judge_usage);
        shared.recorder.forget_turns(&key).await?;
        let Some(again) = play_once(&shared, &key, &scenario, Transcript::default(), None).await? else {
            return Ok(None);
        };
        played = again;
        // The caller caused that cost, and it must not make the agent look dearer.
        played.spend.caller += wasted;
        let reason = format!("this is a second play. In the first, {stray}");
        let remark =
            CheckResult { name: "caller".into(), subject: String::new(), status: Status::Ungraded, reason, turn: None };
        played.outcome.checks.push(remark);
    }
    played.duration_ms = earlier_ms + started.elapsed().as_millis() as u64;
    finish(&shared, played).await
}

/// Plays on from `prefix` and grades. `None` when the run was halted first.
async fn play_once(
    shared: &Arc<Shared>,
    key: &ConversationKey,
    scenario: &Arc<Scenario>,
    prefix: Transcript,
    lines: Option<SharedLines>,
) -> Result<Option<Conversation>> {
    let mut stored = prefix.turns.len();
    let opening =
        Session::open(shared.harness.clone(), scenario.clone(), prefix, listener(shared.clone(), key.clone()));
    let mut session = match opening.await {
        Ok(session) => session.sharing(lines),
        Err(fault) => return Ok(Some(Conversation::new(key.clone(), Transcript::default(), fault.into(), 0))),
    };
    let mut played = Ok(());
    while session.transcript().ending.is_none() && shared.halt().is_none() {
        played = session.advance().await;
        let transcript = session.transcript();
        // Without a new turn, the last one is written again, since it carries the ending.
        stored = stored.min(transcript.turns.len().saturating_sub(1));
        // With no judge to wait for, the last turn goes in with the result.
        if transcript.ending.is_none() || scenario.is_judged() {
            shared.recorder.turns(key, transcript, stored).await?;
            stored = transcript.turns.len();
        }
    }
    if shared.halt().is_some() && (session.transcript().ending.is_none() || scenario.is_judged()) {
        return Ok(None);
    }
    let outcome = match played {
        Ok(()) => session.grade().await,
        Err(fault) => session.grade_interrupted(fault).await,
    };
    Ok(Some(Conversation::new(key.clone(), session.into_transcript(), outcome, 0)))
}

fn listener(shared: Arc<Shared>, key: ConversationKey) -> Listener {
    Box::new(move |event| shared.hear(&key, event))
}

async fn regrade(
    shared: &Shared,
    scenario: &Scenario,
    old: Conversation,
    what: Regrade,
) -> Result<Option<Conversation>> {
    let transcript = old.read_transcript()?;
    // What the old judge used is not spent again.
    let as_it_was = || Outcome { judge_usage: Usage::default(), ..old.outcome.clone() };
    let on_activity = |activity| shared.hear(&old.key, &Event::Activity(activity));
    let outcome = match transcript.ending {
        _ if what == Regrade::Nothing => as_it_was(),
        None if transcript.turns.is_empty() => as_it_was(),
        Some(Ending::Error) => match old.outcome.error.clone() {
            Some(fault) => {
                shared.harness.grader.grade_interrupted(scenario, &transcript, Wording::AsStored, fault).await
            }
            None => as_it_was(),
        },
        _ => {
            let kept = old.outcome.judgement.clone().filter(|_| what == Regrade::Checks);
            shared
                .harness
                .grader
                .grade(
                    scenario,
                    [&transcript, &secrets::for_models(&*transcript)],
                    Wording::AsStored,
                    kept,
                    &on_activity,
                )
                .await
        }
    };
    // Nothing in the suite spoke of this conversation.
    let unexamined = old.played_in.is_none()
        && outcome.status == Status::Pass
        && outcome.judgement.is_none()
        && outcome.checks.iter().all(|check| check.status == Status::Ungraded);
    let outcome = if unexamined { Outcome::default() } else { outcome };
    let tool_errors = tool_errors(&transcript);
    // It was masked without this suite, and as an import without any, so it may still hold its secrets.
    let transcript = match old.played_in.is_none().then(|| secrets::masked(&*transcript)) {
        Some(Cow::Owned(masked)) => masked.into(),
        _ => TranscriptRef::Held(transcript),
    };
    let mut conversation = Conversation { outcome, tool_errors, transcript: Some(transcript), ..old };
    conversation.spend.judge = conversation.outcome.judge_usage;
    finish(shared, conversation).await
}

async fn finish(shared: &Shared, conversation: Conversation) -> Result<Option<Conversation>> {
    // The first conversation to meet a fatal error reports it. The rest stay unplayed.
    let fatal = conversation.outcome.error.as_ref().filter(|fault| fault.fatal);
    if fatal.is_some_and(|fault| shared.fatal.set(fault.message.clone()).is_err()) {
        return Ok(None);
    }
    if let Some(fault) = &conversation.outcome.error {
        tracing::warn!("scenario {}: {} error: {fault}", conversation.key.scenario_id, fault.origin.name());
    }
    shared.spend(Role::Judge, conversation.outcome.judge_usage);
    shared.recorder.conversation(&conversation).await?;
    Ok(Some(conversation))
}
