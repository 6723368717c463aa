//! The one conversation loop. It starts from any prefix, which is all that `history`, forks and resuming need.
//!
//! Dropping a future here cancels the turn and leaves it half played: open a new session from the turns before it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::agent::AgentUnderTest;
use super::caller::{Caller, Moment, SharedLines};
use super::harness::Harness;
use super::sandbox::Sandbox;
use crate::grade::{Wording, leaves_user_waiting};
use crate::provider::{Call, Delta, Reply};
use crate::secrets;
use crate::suite::Scenario;
use crate::transcript::{
    Activity, Ending, Event, Fault, FaultSource, Outcome, Speaker, ToolCall, Transcript, Turn, Usage,
};

pub type Listener = Box<dyn Fn(&Event) + Send + Sync>;

pub struct Session {
    harness: Arc<Harness>,
    scenario: Arc<Scenario>,
    agent: Box<dyn AgentUnderTest>,
    sandbox: Sandbox,
    /// Made when it first has to speak.
    caller: Option<Caller>,
    shared_lines: Option<SharedLines>,
    /// As it is shown and stored, with secrets masked.
    transcript: Transcript,
    /// As it happened, for the agent and for grading. It is kept only once it differs.
    unmasked: Option<Transcript>,
    wording: Wording,
    listener: Listener,
}

impl Session {
    /// With an empty `prefix`, starts from the scenario's `history`. A last turn that awaits the agent is continued.
    pub async fn open(
        harness: Arc<Harness>,
        scenario: Arc<Scenario>,
        prefix: Transcript,
        listener: Listener,
    ) -> Result<Self, Fault> {
        let wording = Wording::after(&prefix);
        let transcript =
            if prefix.turns.is_empty() { Transcript { turns: scenario.history.clone(), ending: None } } else { prefix };
        let state = scenario.whole_state_after(&transcript.turns);
        let (toolbox, vars) = (harness.toolbox().await?, harness.suite.vars_of(&scenario));
        let agent = harness.agent(&toolbox, &scenario, &vars);
        let sandbox = Sandbox::new(toolbox, scenario.clone(), vars, state);
        let mut session = Self {
            harness,
            scenario,
            agent,
            sandbox,
            caller: None,
            shared_lines: None,
            transcript: Transcript::default(),
            unmasked: None,
            wording,
            listener,
        };
        session.emit(Event::Opened(transcript));
        Ok(session)
    }

    pub(super) fn sharing(self, shared_lines: Option<SharedLines>) -> Self {
        Self { shared_lines, ..self }
    }

    pub fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    pub fn into_transcript(self) -> Transcript {
        self.transcript
    }

    /// Plays the scenario's next turn, and ends the conversation when that was its last.
    pub async fn advance(&mut self) -> Result<(), Fault> {
        if self.awaits_agent() {
            self.answer().await?;
        } else if self.natural_ending().is_none() {
            match self.scenario.turns.get(self.turns_played()) {
                Some(scripted) => self.take_turn(Turn::from_user(&scripted.user_msg, Speaker::Script)).await?,
                None => self.caller_turn().await?,
            }
        }
        if let (None, Some(ending)) = (self.transcript.ending, self.natural_ending()) {
            self.emit(Event::Ended(ending));
        }
        Ok(())
    }

    /// Plays a turn that a person typed. They may carry on after any ending.
    pub async fn say(&mut self, message: &str) -> Result<(), Fault> {
        self.take_turn(Turn::from_user(message, Speaker::Person)).await
    }

    /// Plays a turn in which the scenario's persona speaks, or before that the agent's opening.
    pub async fn caller_turn(&mut self) -> Result<(), Fault> {
        if self.scenario.agent_opens() && self.transcript.turns == self.scenario.history {
            return self.answer().await;
        }
        let (mut caller_usage, mut caller) = (Usage::default(), self.caller.take());
        let on_activity = |activity| (self.listener)(&Event::Activity(activity));
        on_activity(Activity::Caller);
        let line = match self.harness.caller.as_ref().zip(self.scenario.persona.as_ref()) {
            Some((model, persona)) => {
                let caller = caller.get_or_insert_with(|| Caller::new(model, &self.scenario, persona));
                let moment = Moment {
                    scenario: &self.scenario,
                    transcript: &self.for_examiners(),
                    turns_left: self.turns_left(),
                    shared_lines: self.shared_lines.as_ref(),
                };
                caller.next_line(model, moment, &mut caller_usage, &on_activity).await
            }
            None => Err(Fault::new(FaultSource::Caller, "this needs a persona, and a model under `caller.model`")),
        };
        self.caller = caller;
        match line {
            Ok(line) if !line.message.is_empty() => {
                let said = Turn::from_user(line.message, Speaker::Caller);
                let goals = line.goals.iter().map(|goal| self.scenario.goals[*goal].clone()).collect();
                self.take_turn(Turn { farewell: line.done, goals, caller_usage, ..said }).await
            }
            silence => {
                self.emit(Event::CallerSpent(caller_usage));
                self.emit(Event::Ended(if silence.is_ok() { Ending::CallerDone } else { Ending::Error }));
                silence.map(drop)
            }
        }
    }

    pub async fn grade(&self) -> Outcome {
        let on_activity = |activity| (self.listener)(&Event::Activity(activity));
        self.harness
            .grader
            .grade(&self.scenario, [self.as_said(), &self.for_examiners()], self.wording, None, &on_activity)
            .await
    }

    pub async fn grade_interrupted(&self, fault: Fault) -> Outcome {
        self.harness.grader.grade_interrupted(&self.scenario, self.as_said(), self.wording, fault).await
    }

    fn as_said(&self) -> &Transcript {
        self.unmasked.as_ref().unwrap_or(&self.transcript)
    }

    fn for_examiners(&self) -> Cow<'_, Transcript> {
        self.unmasked.as_ref().map_or(Cow::Borrowed(&self.transcript), secrets::for_models)
    }

    /// The request behind message `step` of turn `turn`.
    pub fn show_request(&self, turn: usize, step: usize) -> String {
        let mut before = self.transcript.before(turn + 1).turns;
        if let Some(last) = before.last_mut() {
            last.steps.truncate(step);
        }
        secrets::mask(self.agent.show_request(&before))
    }

    fn awaits_agent(&self) -> bool {
        self.transcript.turns.last().is_some_and(Turn::awaits_agent)
    }

    fn turns_played(&self) -> usize {
        self.transcript.turns.len().saturating_sub(self.scenario.history.len())
    }

    fn turns_left(&self) -> usize {
        let limit = self.scenario.max_turns.unwrap_or(self.harness.suite.limits.max_turns) as usize;
        limit.saturating_sub(self.turns_played())
    }

    fn natural_ending(&self) -> Option<Ending> {
        let said_goodbye = self.transcript.turns.last().is_some_and(|turn| turn.farewell);
        if said_goodbye && (self.turns_left() == 0 || self.transcript.caller_has_left()) {
            Some(Ending::CallerDone)
        } else if self.scenario.persona.is_none() && self.turns_played() >= self.scenario.turns.len() {
            Some(Ending::ScriptDone)
        } else {
            (self.turns_left() == 0).then_some(Ending::MaxTurns)
        }
    }

    async fn take_turn(&mut self, turn: Turn) -> Result<(), Fault> {
        self.emit(Event::UserSaid(turn));
        self.answer().await
    }

    /// Lets the agent finish the last turn.
    async fn answer(&mut self) -> Result<(), Fault> {
        let mut spent = Duration::ZERO;
        let played = match self.tool_loop(&mut spent).await {
            // On all but the fastest models, a runaway loop meets the time limit before the limit on calls.
            Err(fault) if fault.origin == FaultSource::Timeout && self.is_going_in_circles() => {
                Ok(Some(Ending::ToolLoop))
            }
            played => played,
        };
        self.emit(Event::TurnFinished {
            latency_ms: spent.as_millis() as u64,
            state: self.sandbox.state.changes().clone(),
        });
        let ending = played.as_ref().map_or(Some(Ending::Error), |ending| *ending);
        if let Some(ending) = ending {
            self.emit(Event::Ended(ending));
        }
        played.map(drop)
    }

    /// The turn has made one call several times over, and got the same answer each time.
    fn is_going_in_circles(&self) -> bool {
        const REPEATS: usize = 4;
        let calls: Vec<&ToolCall> = self.as_said().turns.last().into_iter().flat_map(Turn::calls).collect();
        let is_same = |a: &ToolCall, b: &ToolCall| (&a.name, &a.args, &a.answer) == (&b.name, &b.args, &b.answer);
        calls.last().is_some_and(|last| calls.iter().filter(|call| is_same(call, last)).count() >= REPEATS)
    }

    async fn tool_loop(&mut self, spent: &mut Duration) -> Result<Option<Ending>, Fault> {
        let limits = self.harness.suite.limits;
        let allowed = limits.turn_timeout(&self.harness.suite.agent);
        let mut calls_made = 0;
        loop {
            let Reply { step, cut } = self.next_message(allowed, *spent).await?;
            *spent += Duration::from_millis(step.duration_ms);
            let mut calls = step.calls.clone();
            calls_made += calls.len();
            self.emit(Event::StepFinished(step));
            if cut.is_some() {
                return Ok(cut);
            } else if calls.is_empty() {
                let turn = self.transcript.turns.last();
                return Ok(turn
                    .filter(|turn| leaves_user_waiting(turn, &self.harness.suite.agent))
                    .map(|_| Ending::EmptyReply));
            } else if calls_made > limits.max_tool_calls as usize {
                return Ok(Some(Ending::ToolLoop));
            }
            self.answer_calls(&mut calls, allowed, spent).await?;
            if calls.iter().any(|call| self.sandbox.is_ended_by(call)) {
                return Ok(Some(Ending::Tool));
            }
        }
    }

    async fn next_message(&mut self, allowed: Duration, spent: Duration) -> Result<Reply, Fault> {
        let listener = &self.listener;
        listener(&Event::Activity(Activity::Agent));
        listener(&Event::StepStarted);
        // Deltas go to the listener alone: the finished message replaces them anyway.
        let (mut speech, mut reasoning) = <(secrets::Stream, secrets::Stream)>::default();
        let on_delta = &mut |delta: Delta<'_>| match delta {
            Delta::Text(text) => listener(&Event::Text(speech.next(text))),
            Delta::Reasoning(text) => listener(&Event::Reasoning(reasoning.next(text))),
            Delta::Retrying { reason, wait } => {
                tracing::info!("the agent is asked again: {reason}");
                (speech, reasoning) = Default::default();
                listener(&Event::StepRestarted);
                listener(&Event::Activity(Activity::Waiting { reason: reason.into(), ms: wait.as_millis() as u64 }));
            }
        };
        let call = Call { slots: &self.harness.slots, time_limit: allowed.saturating_sub(spent), on_delta };
        match self.agent.respond(&self.unmasked.as_ref().unwrap_or(&self.transcript).turns, call).await {
            Ok(reply) => {
                self.unmasked.iter_mut().chain([&mut self.transcript]).for_each(|it| it.apply(Event::StepStarted));
                Ok(reply)
            }
            Err(fault) => {
                listener(&Event::StepAbandoned);
                Err(fault)
            }
        }
    }

    async fn answer_calls(
        &mut self,
        calls: &mut [ToolCall],
        allowed: Duration,
        spent: &mut Duration,
    ) -> Result<(), Fault> {
        for (index, call) in calls.iter_mut().enumerate() {
            if call.answer.is_some() {
                continue;
            }
            // The transcript keeps that the agent gave no arguments, so that no check takes them for different ones.
            call.assume_no_args();
            let started = Instant::now();
            let mut answer = self.sandbox.answer(call, allowed.saturating_sub(*spent)).await?;
            *spent += started.elapsed().saturating_sub(self.sandbox.start_up);
            // The time that this takes is not the agent's.
            if let Some(filler) = &self.harness.filler {
                answer = self.sandbox.fill(&**filler, call, &answer, &self.transcript.turns).await?.unwrap_or(answer);
            }
            call.answer = Some(answer.clone());
            self.emit(Event::CallAnswered { index, answer });
        }
        Ok(())
    }

    fn emit(&mut self, event: Event) {
        let shown = match event.masked() {
            Some(masked) => {
                self.unmasked.get_or_insert_with(|| self.transcript.clone()).apply(event);
                masked
            }
            None => {
                self.unmasked.iter_mut().for_each(|unmasked| unmasked.apply(event.clone()));
                event
            }
        };
        (self.listener)(&shown);
        self.transcript.apply(shown);
    }
}
