//! A run as plain data: what was asked for, what came of it, and the totals.

mod causes;
mod fingerprint;
mod import;
mod review;
mod search;
mod shards;
mod summary;
mod transcript_ref;

use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use causes::{Cause, Place, Symptom, causes, tool_errors};
pub use fingerprint::{Edits, Fingerprint, Fingerprints, Part, Piece};
pub use import::Import;
pub use review::{CriterionMark, Mark, Review};
pub use search::{Hit, Search};
pub use shards::merge_shards;
pub use summary::{Agreement, Latency, Spend, Summary, Tally, wilson_interval};
pub use transcript_ref::{Spool, TranscriptRef};

use crate::suite::{ModelId, Role, Selection, Suite};
use crate::transcript::{Outcome, Status, Transcript, Turn, is_default};

#[derive(Clone, Debug)]
pub struct Run {
    pub header: RunHeader,
    /// The snapshot: the agent under test, the examiners that were used, and the selected scenarios only.
    pub suite: Arc<Suite>,
    /// The finished conversations, in the suite's order and then by repeat.
    pub conversations: Vec<Conversation>,
}

/// What a list of runs shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunHeader {
    pub id: String,
    /// Given by the user, or else to a variant after its file or model. It may stand for the id.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// It played something other than the suite's own agent, and so says nothing of how that stands.
    #[serde(skip_serializing_if = "is_default")]
    pub is_variant: bool,
    pub suite: String,
    /// See [`crate::home::project_of`].
    pub project: String,
    pub origin: Origin,
    /// It was read from a report, so anyone may have chosen the models that it names.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_file: bool,
    pub started_at: Timestamp,
    pub duration_ms: u64,
    /// [`crate::suite::Agent::label`].
    pub agent: String,
    pub agent_version: String,
    /// `None` when no scenario needed one.
    pub caller: Option<ModelId>,
    pub judge: Option<ModelId>,
    /// The number of conversations in the whole plan.
    pub planned: usize,
    /// Only some of the suite's scenarios were selected.
    pub partial: bool,
    pub shard: Option<Shard>,
    pub live_tools: bool,
    /// It is an import in which no line has a place for tool calls, so its log may leave them out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub calls_unseen: bool,
    /// Shared by the runs that one command planned, when there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<SeriesMark>,
    /// The run whose conversations this one grades again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regrades: Option<String>,
    /// Things a reader should know, such as where an unnamed judge came from.
    pub notes: Vec<String>,
    /// Why the run stopped early.
    pub stopped: Option<String>,
    /// `Incomplete` from the start until the run has finished.
    pub status: Status,
    pub summary: Summary,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Run,
    Api,
    Import,
    Regrade,
    /// Ships with Etude.
    Recording,
    /// Fresh conversations that the gate played to settle a comparison. Never `latest`.
    Replay,
    /// Typed in the studio. Never `latest`.
    Chat,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeriesMark {
    pub id: String,
    /// How many runs the command planned.
    pub runs: usize,
}

/// Part `index` (from 1) of `of`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Shard {
    pub index: u32,
    pub of: u32,
}

/// Names a conversation within its run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ConversationKey {
    pub scenario_id: String,
    pub repeat: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversation {
    pub key: ConversationKey,
    pub outcome: Outcome,
    /// The right verdict, according to an import or a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub review: Review,
    /// The run that played it, when this one only reuses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub played_in: Option<String>,
    /// The requests that the agent and the caller answered. 0.1.0 did not count them.
    pub requests: usize,
    pub duration_ms: u64,
    /// The agent's latency in each turn that it played.
    pub latencies_ms: Vec<u64>,
    pub spend: Spend,
    /// The tools that were called, each once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_errors: Vec<String>,
    /// `None` when it was read from a file that has none, such as a baseline file.
    #[serde(skip)]
    pub transcript: Option<TranscriptRef>,
}

impl Conversation {
    pub fn new(key: ConversationKey, transcript: Transcript, outcome: Outcome, duration_ms: u64) -> Self {
        let played = transcript.turns.iter().filter(|turn| turn.live_steps().next().is_some());
        let tools: indexmap::IndexSet<&str> = transcript.calls().map(|call| call.name.as_str()).collect();
        Self {
            key,
            label: None,
            review: Review::default(),
            played_in: None,
            requests: transcript.requests(),
            tool_errors: tool_errors(&transcript),
            duration_ms,
            latencies_ms: played.map(|turn| turn.latency_ms).collect(),
            spend: Spend {
                agent: transcript.turns.iter().map(Turn::usage).sum(),
                caller: transcript.turns.iter().map(|turn| turn.caller_usage).sum(),
                judge: outcome.judge_usage,
            },
            tools: tools.into_iter().map(Into::into).collect(),
            outcome,
            transcript: Some(transcript.into()),
        }
    }

    /// Whether anything was said and kept. It reads nothing.
    pub fn has_transcript(&self) -> bool {
        self.transcript.as_ref().is_some_and(|transcript| !transcript.is_empty())
    }

    /// An empty one if none was kept.
    pub fn read_transcript(&self) -> anyhow::Result<Arc<Transcript>> {
        self.transcript.as_ref().map_or_else(|| Ok(Arc::default()), TranscriptRef::read)
    }
}

impl Run {
    /// A run of every scenario in `suite`, with nothing played yet.
    pub fn begin(suite: Arc<Suite>, project: String, origin: Origin) -> Self {
        let header = RunHeader {
            id: format!("{:010x}", fastrand::u64(..1 << 40)),
            suite: suite.name.clone(),
            project,
            origin,
            started_at: Timestamp::now(),
            agent: suite.agent.label(),
            agent_version: suite.agent.version(),
            caller: suite.caller.model.clone(),
            judge: suite.judge.model.clone(),
            planned: suite.conversations(),
            status: Status::Incomplete,
            ..RunHeader::default()
        };
        Self { header, suite, conversations: Vec::new() }
    }

    /// Puts the conversations in order and brings the header's summary and status up to date.
    pub fn sum_up(&mut self) {
        let order: std::collections::HashMap<&str, usize> = self
            .suite
            .scenarios
            .iter()
            .enumerate()
            .map(|(position, scenario)| (scenario.id.as_str(), position))
            .collect();
        self.conversations.sort_by_cached_key(|conversation| {
            (order.get(conversation.key.scenario_id.as_str()).copied(), conversation.key.repeat)
        });
        self.header.summary = Summary::of(self);
        self.header.status = self.verdict().0;
    }

    /// Makes it a partial run of the selected scenarios.
    pub fn narrow(&mut self, selection: &Selection) {
        let selected = selection.within(&self.suite);
        let ids: std::collections::HashSet<&str> = selected.iter().map(|scenario| scenario.id.as_str()).collect();
        self.conversations.retain(|played| ids.contains(played.key.scenario_id.as_str()));
        (self.header.planned, self.header.partial) = (self.conversations.len(), true);
        Arc::make_mut(&mut self.suite).scenarios = selected;
        self.sum_up();
    }

    /// Makes it a partial run of some conversations.
    pub fn keep_only(&mut self, is_kept: impl Fn(&Conversation) -> bool) {
        self.conversations.retain(is_kept);
        let played: std::collections::HashSet<&String> =
            self.conversations.iter().map(|it| &it.key.scenario_id).collect();
        Arc::make_mut(&mut self.suite).scenarios.retain(|scenario| played.contains(&scenario.id));
        (self.header.planned, self.header.partial) = (self.conversations.len(), true);
        self.sum_up();
    }

    /// The conversations of each scenario that has any.
    pub fn by_scenario(&self) -> IndexMap<&str, Vec<&Conversation>> {
        let mut groups: IndexMap<&str, Vec<&Conversation>> = IndexMap::new();
        for conversation in &self.conversations {
            groups.entry(&conversation.key.scenario_id).or_default().push(conversation);
        }
        groups
    }
}

impl RunHeader {
    /// Its name, or else its id.
    pub fn title(&self) -> &str {
        if self.name.is_empty() { &self.id } else { &self.name }
    }

    /// The model that examined it in this role, if one did.
    pub fn examiner(&self, role: Role) -> Option<&ModelId> {
        match role {
            Role::Agent | Role::Author => None,
            Role::Caller => self.caller.as_ref(),
            Role::Judge => self.judge.as_ref(),
        }
    }

    /// It was to play only some of its suite: a selection, a shard or an experiment's plays.
    pub fn is_partial(&self) -> bool {
        self.partial || self.shard.is_some()
    }

    /// Resuming it would play something: it was cut short, or has errors to try again.
    pub fn has_work_left(&self) -> bool {
        self.status == Status::Incomplete || self.summary.errored > 0
    }

    /// It has a result for every conversation of its suite.
    pub fn is_whole(&self) -> bool {
        !self.is_partial() && self.summary.total_conversations >= self.planned
    }

    /// 0 passed, 1 failed, 2 could not decide.
    pub fn exit_code(&self) -> u8 {
        match self.status {
            Status::Pass => 0,
            Status::Fail => 1,
            Status::Error | Status::Incomplete | Status::Ungraded => 2,
        }
    }
}

/// Whether this is a prompt's or an agent's file, after which a variant is named, and so no report.
pub fn names_a_variant(name: &str) -> bool {
    [".md", ".txt", ".agent.yaml", ".agent.yml"].iter().any(|ending| name.ends_with(ending))
}

/// A run's name as it is kept.
pub fn run_name(name: &str) -> Result<String, &'static str> {
    match name.trim() {
        "latest" | "baseline" | "-" => Err("that word names a run already"),
        name if name.chars().count() > 200 || name.contains(char::is_control) => {
            Err("a name is one line of at most 200 characters")
        }
        name => Ok(crate::secrets::mask(name)),
    }
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Api => "api",
            Self::Import => "import",
            Self::Regrade => "regrade",
            Self::Recording => "recording",
            Self::Replay => "replay",
            Self::Chat => "chat",
        }
    }
}

impl std::str::FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers =
            text.split_once('/').and_then(|(index, of)| Some((index.trim().parse().ok()?, of.trim().parse().ok()?)));
        match numbers {
            Some((index, of)) if (1..=of).contains(&index) => Ok(Self { index, of }),
            _ => Err("write I/N with I from 1 to N, such as 2/4".into()),
        }
    }
}
