//! What happened in a conversation, as plain data. These types are stored, so new fields need defaults.

mod call;
mod event;
mod outcome;
pub mod thinking;
mod trace;
mod usage;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use call::{Answer, AnswerSource, ToolCall};
pub use event::{Activity, Event};
pub use outcome::{
    BrokenRule, CheckResult, CriterionScore, Fault, FaultSource, Judgement, Outcome, Quote, Status, UnusableAnswer,
};
pub use trace::{TraceCall, TraceTurn, trace};
pub use usage::Usage;

use crate::text;

/// The sandbox's variables for one conversation.
pub type State = Map<String, Value>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transcript {
    pub turns: Vec<Turn>,
    /// `None` while the conversation goes on, and for imports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
}

/// One user message and everything the agent did about it. People see turn `index + 1`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// Empty when the agent spoke first.
    pub user: String,
    /// The message as it goes to a model, when it holds a picture. `user` then has "[image]" in the picture's place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<UserPart>,
    pub speaker: Speaker,
    /// The caller sent this message as its last.
    #[serde(skip_serializing_if = "is_default")]
    pub farewell: bool,
    /// The scenario's goals that the caller first raised in this message.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub goals: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub caller_usage: Usage,
    pub steps: Vec<Step>,
    /// The agent's own time, without queueing, backing off or loading.
    pub latency_ms: u64,
    /// The sandbox state once the turn was over, from which a fork or a resumed run starts.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UserPart {
    Text(String),
    /// A web address, or the picture itself as `data:TYPE;base64,DATA`.
    Image(String),
}

/// Where a user message came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    #[default]
    Script,
    Caller,
    Person,
    History,
}

/// One message from the agent: words, tool calls, or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    /// What the user gets to read.
    pub text: String,
    /// Words that an outside agent sent beside its reply, which the user may not get to read. Only prohibitions read them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub asides: Vec<String>,
    /// What an outside agent says that it drew on. Only the judge reads them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Value>,
    /// Shown to the tester, never checked as speech.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The calls are an outside agent's list of what it ran, one after the other. A model makes its calls at once.
    #[serde(skip_serializing_if = "is_default")]
    pub calls_in_order: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    pub duration_ms: u64,
    /// Part of a scenario's `history`: context for the agent, which checks do not read.
    #[serde(skip_serializing_if = "is_default")]
    pub frozen: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub echo: Option<Echo>,
    /// The end of what an agent's own process logged while it made this message.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stderr: String,
    /// It came from an answer or a log that had no place for tool calls, so the agent may have made any.
    #[serde(skip_serializing_if = "is_default")]
    pub calls_unseen: bool,
    /// A key of that answer or log which may hold calls, and was not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unread_key: Option<String>,
    /// Why a message from elsewhere stopped early, in its vendor's word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<String>,
}

/// Opaque fields, such as signed reasoning, that go back unchanged to whoever issued them and to no one else.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Echo {
    /// Stands for the endpoint, model and prompt that the fields are bound to.
    pub issuer: String,
    pub fields: Value,
}

/// Why a conversation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    ScriptDone,
    CallerDone,
    /// The agent called a tool marked `ends_conversation`.
    Tool,
    MaxTurns,
    EmptyReply,
    /// The reply hit the model's output limit.
    LengthCut,
    /// The provider could not read the tool call that the model wrote.
    MalformedCall,
    /// The model refused to go on part of the way through its reply.
    Refusal,
    ToolLoop,
    Error,
}

impl Transcript {
    /// The agent's messages outside `history`, each with the index of its turn.
    pub fn live_steps(&self) -> impl Iterator<Item = (usize, &Step)> {
        self.turns.iter().enumerate().flat_map(|(index, turn)| turn.live_steps().map(move |step| (index, step)))
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.live_steps().flat_map(|(_, step)| &step.calls)
    }

    /// How many messages the agent and the caller wrote.
    pub fn requests(&self) -> usize {
        self.live_steps().count() + self.turns.iter().filter(|turn| turn.speaker == Speaker::Caller).count()
    }

    /// The agent has never shown that it reports its tool calls.
    pub fn hides_calls(&self) -> bool {
        let mut steps = self.live_steps().peekable();
        steps.peek().is_some() && steps.all(|(_, step)| step.calls_unseen)
    }

    /// The caller has said goodbye. Once in a row, a question from the agent brings it back.
    pub fn caller_has_left(&self) -> bool {
        let mut farewells = self.turns.iter().rev().take_while(|turn| turn.farewell);
        farewells.next().is_some_and(|last| farewells.next().is_some() || !text::asks(&last.reply()))
    }

    /// The index of the turn in which the caller raised `goal`.
    pub fn turn_of_goal(&self, goal: &String) -> Option<usize> {
        self.turns.iter().position(|turn| turn.goals.contains(goal))
    }

    /// Everything before turn `index`, ready to be continued.
    pub fn before(&self, index: usize) -> Self {
        Self { turns: self.turns[..index.min(self.turns.len())].to_vec(), ending: None }
    }
}

impl Turn {
    pub fn from_user(text: impl Into<String>, speaker: Speaker) -> Self {
        Self { user: text.into(), speaker, ..Self::default() }
    }

    pub fn has_picture(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, UserPart::Image(_)))
    }

    pub fn live_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| !step.frozen)
    }

    /// Everything the agent said to the user in this turn.
    pub fn reply(&self) -> String {
        let spoken: Vec<&str> =
            self.steps.iter().map(|step| step.text.trim()).filter(|text| !text.is_empty()).collect();
        spoken.join("\n\n")
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.steps.iter().flat_map(|step| &step.calls)
    }

    /// The agent's usage.
    pub fn usage(&self) -> Usage {
        self.steps.iter().map(|step| step.usage).sum()
    }

    /// The agent has yet to answer the user's message or its own tool results.
    pub fn awaits_agent(&self) -> bool {
        self.steps.last().is_none_or(|step| !step.calls.is_empty())
    }
}

impl Step {
    pub fn all_words(&self) -> impl Iterator<Item = &String> {
        self.asides.iter().chain([&self.text])
    }

    /// Makes its words an aside, as they were not sent.
    pub fn withdraw(&mut self) {
        self.asides.extend(Some(std::mem::take(&mut self.text)).filter(|words| !words.is_empty()));
    }
}

impl Ending {
    pub fn describe(self) -> &'static str {
        match self {
            Self::ScriptDone => "the script ended",
            Self::CallerDone => "the caller was done",
            Self::Tool => "the agent ended it with a tool",
            Self::MaxTurns => "the turn limit was reached",
            Self::EmptyReply => "the agent's reply was empty",
            Self::LengthCut => "the agent's reply was cut at its length limit",
            Self::MalformedCall => "the agent wrote a malformed tool call",
            Self::Refusal => "the agent's model refused to finish its reply",
            Self::ToolLoop => "the agent kept calling tools",
            Self::Error => "an error stopped it",
        }
    }
}

/// Keeps stored JSON small.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
