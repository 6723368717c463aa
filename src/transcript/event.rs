//! The events of one conversation. The runner, the live view and playback all fold them with [`Transcript::apply`].

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Answer, Ending, State, Step, Transcript, Turn, Usage};
use crate::secrets;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The conversation starts from this prefix, which is usually empty.
    Opened(Transcript),
    /// What the conversation is waiting for. Leaves the transcript as it is.
    Activity(Activity),
    /// A turn that holds only the user's side so far.
    UserSaid(Turn),
    /// What the caller used on an answer that did not become a turn.
    CallerSpent(Usage),
    /// The agent begins a message.
    StepStarted,
    Text(String),
    Reasoning(String),
    /// The request is being retried, so what streamed so far is void.
    StepRestarted,
    /// The whole message, in place of what streamed. Its calls may be unanswered yet.
    StepFinished(Step),
    /// The request failed for good, and leaves no message.
    StepAbandoned,
    /// The answer to call `index` of the latest message.
    CallAnswered {
        index: usize,
        answer: Answer,
    },
    TurnFinished {
        latency_ms: u64,
        state: State,
    },
    Ended(Ending),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Caller,
    Agent,
    Judge,
    /// Backing off before a retry. The reason is fit to show, such as "rate limited by openai".
    Waiting {
        reason: String,
        ms: u64,
    },
}

/// How long playback lingers on what has no recorded duration.
const BEAT: Duration = Duration::from_millis(600);

impl Event {
    /// A masked copy, if it holds a secret.
    pub fn masked(&self) -> Option<Self> {
        let Cow::Owned(mut masked) = secrets::masked(self) else { return None };
        if let (Self::StepFinished(said), Self::StepFinished(shown)) = (self, &mut masked) {
            // Masking breaks the signature of what goes back to a provider.
            shown.echo.take_if(|echo| said.echo.as_ref() != Some(echo));
        }
        Some(masked)
    }
}

impl Transcript {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Opened(prefix) => *self = prefix,
            Event::UserSaid(turn) => {
                self.turns.push(turn);
                self.ending = None;
            }
            Event::Ended(ending) => self.ending = Some(ending),
            within_turn => {
                if let Some(turn) = self.turns.last_mut() {
                    turn.apply(within_turn);
                }
            }
        }
    }

    /// Events that rebuild this transcript, each with the pause before it at the recorded pace.
    pub fn playback(&self) -> Vec<(Duration, Event)> {
        let mut events = vec![(Duration::ZERO, Event::Opened(Self::default()))];
        for turn in &self.turns {
            let opening = Turn { steps: Vec::new(), latency_ms: 0, state: State::new(), ..turn.clone() };
            events.push((BEAT, Event::UserSaid(opening)));
            for step in &turn.steps {
                play_back_step(step, &mut events);
            }
            let finished = Event::TurnFinished { latency_ms: turn.latency_ms, state: turn.state.clone() };
            events.push((Duration::ZERO, finished));
        }
        events.extend(self.ending.map(|ending| (Duration::ZERO, Event::Ended(ending))));
        events
    }
}

fn play_back_step(step: &Step, events: &mut Vec<(Duration, Event)>) {
    let words: Vec<&str> = step.text.split_inclusive(' ').collect();
    let took = if step.duration_ms == 0 { BEAT } else { Duration::from_millis(step.duration_ms) };
    let pause = took / (words.len() as u32 + 1);
    events.push((Duration::ZERO, Event::StepStarted));
    events.extend(words.into_iter().map(|word| (pause, Event::Text(word.into()))));
    events.push((pause, Event::StepFinished(step.clone())));
}

impl Turn {
    fn apply(&mut self, event: Event) {
        match (event, self.steps.last_mut()) {
            (Event::CallerSpent(usage), _) => self.caller_usage += usage,
            (Event::StepStarted, _) => {
                // Most turns have one message, and a list would start with room for four.
                self.steps.reserve_exact(1);
                self.steps.push(Step::default());
            }
            (Event::Text(text), Some(step)) => step.text.push_str(&text),
            (Event::Reasoning(text), Some(step)) => step.reasoning.push_str(&text),
            (Event::StepRestarted, Some(step)) => *step = Step::default(),
            (Event::StepFinished(finished), Some(step)) => *step = finished,
            (Event::StepAbandoned, _) => drop(self.steps.pop()),
            (Event::CallAnswered { index, answer }, Some(step)) => {
                if let Some(call) = step.calls.get_mut(index) {
                    call.answer = Some(answer);
                }
            }
            (Event::TurnFinished { latency_ms, state }, _) => (self.latency_ms, self.state) = (latency_ms, state),
            _ => {}
        }
    }
}
