//! One chat as data: where it came from, and the takes of its last turn.

use std::sync::Arc;

use crate::runner::draft;
use crate::suite::{Agent, Scenario, Suite};
use crate::transcript::{Activity, Fault, Speaker, Transcript, Turn};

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
}

#[derive(Clone, Default)]
pub(super) struct Take {
    pub transcript: Arc<Transcript>,
    pub activity: Option<Activity>,
    pub fault: Option<Fault>,
    pub is_playing: bool,
}

/// What of a scenario a conversation needs in order to go on freely: its world, and not its script or its grading.
pub fn setting_of(scenario: &Scenario) -> Scenario {
    let Scenario { id, state, mocks, vars, .. } = scenario.clone();
    Scenario { id, state, mocks, vars, ..Scenario::default() }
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
        let setting = setting_of(self.origin_in(suite));
        match self.persona.as_deref().filter(|_| with_persona).cloned() {
            Some(Scenario { persona, situation, hidden_context, .. }) => {
                Scenario { persona, situation, hidden_context, ..setting }
            }
            None => setting,
        }
    }

    /// The chat as a scenario to add to `suite`. The turns that a fork kept become its `history`.
    pub fn draft(&self, suite: &Suite) -> Scenario {
        let (mut transcript, origin) = (self.take().transcript.before(self.sound_turns()), self.origin_in(suite));
        let id = match (self.forked_at, transcript.turns.first()) {
            (Some(_), _) if !origin.id.is_empty() => format!("{}-fork", origin.id.replace('/', "-")),
            (_, first) => slug(first.map_or("", |turn| &turn.user)),
        };
        let kept = self.forked_at.unwrap_or(0).min(transcript.turns.len());
        let drafted = if self.forked_at.is_some() && transcript.turns.len() == kept + 1 {
            draft::continuing(&id, &transcript, kept, origin, &suite.agent, false)
        } else {
            let played = transcript.turns[..kept].iter().rfind(|turn| turn.speaker != Speaker::History);
            let origin = Scenario { state: played.map_or(&origin.state, |turn| &turn.state).clone(), ..origin.clone() };
            transcript.turns[..kept].iter_mut().for_each(|turn| turn.speaker = Speaker::History);
            draft::from_chat(&id, &transcript, &origin, &suite.agent)
        };
        without_shared(drafted, suite)
    }
}

/// "where-is-my-order", from the first words of a message.
fn slug(message: &str) -> String {
    let words = message.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(4);
    let slug: String = words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(40).collect();
    if slug.is_empty() { "chat".into() } else { slug }
}

/// Leaves out what the suite gives to every scenario anyway.
pub fn without_shared(mut scenario: Scenario, suite: &Suite) -> Scenario {
    scenario.rubric.retain(|criterion| !suite.defaults.rubric.contains(criterion));
    scenario.checks = scenario.checks.iter().filter(|check| !suite.defaults.checks.contains(check)).cloned().collect();
    let given = [&suite.defaults.vars, &suite.vars, &suite.agent.vars];
    scenario.vars.retain(|name, value| given.iter().find_map(|vars| vars.get(name)) != Some(value));
    scenario
}
