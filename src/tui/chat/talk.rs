//! One chat as data: where it came from, and the takes of its last turn.

use std::sync::Arc;

use crate::suite::{Agent, Scenario, Suite};
use crate::transcript::{Activity, Fault, Transcript, Turn};
use crate::workflow::scenarios;

#[derive(Clone)]
pub(super) struct Talk {
    /// Gives the starting state, the mocks and the variables.
    pub origin: Arc<Scenario>,
    /// The number of turns that were kept from `origin`, for a fork.
    pub forked_at: Option<usize>,
    /// The scenario whose persona has the conversation, or last had it.
    pub persona: Option<Arc<Scenario>>,
    /// The world and the persona of the latest turn, for showing it.
    pub setting: Arc<Scenario>,
    /// The agent that played each turn, which edits change as the chat goes on.
    pub agents: Vec<Arc<Agent>>,
    /// Never empty. There are several after sampling, which differ in their last turn only.
    pub takes: Vec<Take>,
    pub chosen: usize,
    /// What was in the message box when this chat was put aside.
    pub unsent: String,
    /// The run that it is stored as, once it has a turn.
    pub run_id: Option<String>,
}

#[derive(Clone, Default)]
pub(super) struct Take {
    pub transcript: Arc<Transcript>,
    pub activity: Option<Activity>,
    pub fault: Option<Fault>,
    pub is_playing: bool,
}

impl Default for Talk {
    fn default() -> Self {
        let takes = vec![Take::default()];
        let (origin, setting) = Default::default();
        Self {
            origin,
            setting,
            forked_at: None,
            persona: None,
            agents: Vec::new(),
            takes,
            chosen: 0,
            unsent: String::new(),
            run_id: None,
        }
    }
}

impl Talk {
    pub fn take(&self) -> &Take {
        &self.takes[self.chosen]
    }

    pub fn turns(&self) -> &[Turn] {
        &self.take().transcript.turns
    }

    /// Whether the latest turn that was asked for got as far as the user's message.
    pub fn has_begun(&self) -> bool {
        self.turns().len() >= self.agents.len()
    }

    /// The turns that can be built on: not one that an error or a limit left half played.
    pub fn sound_turns(&self) -> usize {
        let is_broken = |turn: &Turn| {
            (self.take().fault.is_some() && self.has_begun() && turn.awaits_agent())
                || turn.calls().any(|call| call.answer.is_none())
        };
        self.turns().len() - usize::from(self.turns().last().is_some_and(is_broken))
    }

    /// The files' present version of where the chat came from, so that edited mocks apply at once.
    fn origin_in<'a>(&'a self, suite: &'a Suite) -> &'a Scenario {
        if self.origin.id.is_empty() {
            &suite.defaults
        } else {
            suite.scenario(&self.origin.id).unwrap_or(&self.origin)
        }
    }

    /// What the next turn is played in.
    pub fn scenario(&self, suite: &Suite, with_persona: bool) -> Scenario {
        let world = self.origin_in(suite).world();
        let Some(with) = self.persona.as_deref().filter(|_| with_persona) else { return world };
        let Scenario { persona, setting, situation, hidden_context, goals, .. } = with.clone();
        let history = if with.agent_opens() { with.history.clone() } else { Vec::new() };
        Scenario { persona, setting, situation, hidden_context, goals, history, ..world }
    }

    /// The chat as a scenario to add to `suite`.
    pub fn as_scenario(&self, suite: &Suite) -> anyhow::Result<Scenario> {
        let transcript = self.take().transcript.before(self.sound_turns());
        scenarios::for_suite(
            scenarios::from_chat(&transcript, self.forked_at, self.origin_in(suite), &suite.agent),
            suite,
        )
    }
}
