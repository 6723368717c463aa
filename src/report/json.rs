//! The JSON report: the public form of a run, from which the run can also be read back.

use std::io::Write;

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::ser::{Error, SerializeSeq};
use serde::{Deserialize, Serialize, Serializer};

use serde_json::json;

use super::{Conclusion, Purpose, Subject};
use crate::compare::{Blame, Comparison, Grid};
use crate::record::{Cause, Conversation, Origin, Review, Run, RunHeader, Shard, Spend, Summary};
use crate::suite::{ModelId, Suite};
use crate::transcript::{CheckResult, CriterionScore, Ending, Fault, Status, TraceTurn, Transcript, trace};

/// Raised when a later Etude could not read a report as this one wrote it.
pub(super) const FORMAT_VERSION: u32 = 1;

/// How much a report holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    /// Everything, so that it can be imported, compared and regraded.
    Whole,
    /// Without the snapshot, which holds the agent's prompt and mocks.
    Public,
    /// Without the conversations' words, for a baseline file.
    Results,
}

#[derive(Serialize, JsonSchema)]
pub struct RunReport<'a> {
    pub run_id: &'a str,
    pub suite: &'a str,
    pub status: Status,
    /// Why the run did not pass.
    pub reason: Option<String>,
    #[serde(flatten)]
    pub facts: Facts,
    pub summary: SummaryReport<'a>,
    #[schemars(with = "Vec<ResultReport<'a>>")]
    pub results: Results<'a>,
    /// Against a baseline, when there was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub comparison: Option<&'a Comparison>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub blame: Option<&'a Blame>,
    /// When several variants played the suite.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub grid: Option<&'a Grid>,
    /// How the gate ended the command.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub gate: Option<Conclusion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub snapshot: Option<&'a Suite>,
}

#[derive(Serialize, JsonSchema)]
pub struct SummaryReport<'a> {
    #[serde(flatten)]
    pub totals: &'a Summary,
    /// The failures and errors by what went wrong, the largest group first.
    pub causes: Vec<Cause>,
}

/// The rest of a run's header.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Facts {
    format_version: u32,
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    /// It played something other than the suite's own agent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    variant: bool,
    origin: Origin,
    #[schemars(with = "String")]
    started_at: Timestamp,
    duration_ms: u64,
    agent: String,
    agent_version: String,
    #[schemars(with = "Option<String>")]
    caller: Option<ModelId>,
    #[schemars(with = "Option<String>")]
    judge: Option<ModelId>,
    threshold: f64,
    planned_conversations: usize,
    /// Only some of the suite's scenarios were selected.
    partial: bool,
    shard: Option<Shard>,
    live_tools: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    calls_unseen: bool,
    /// The run whose conversations this one grades again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    regrades: Option<String>,
    stopped: Option<String>,
    notes: Vec<String>,
}

/// Reads each transcript as it is written, and keeps none.
pub struct Results<'a> {
    conversations: &'a [Conversation],
    detail: Detail,
}

#[derive(Serialize, JsonSchema)]
pub struct ResultReport<'a> {
    pub scenario_id: &'a str,
    pub repeat: u32,
    pub status: Status,
    pub duration_ms: u64,
    pub error: Option<&'a Fault>,
    pub score: Option<f64>,
    /// The judge's.
    pub reasoning: Option<&'a str>,
    pub criteria: &'a [CriterionScore],
    pub trace: Vec<TraceTurn<'a>>,
    pub assertions: &'a [CheckResult],
    /// Why the conversation ended.
    pub ended: Option<Ending>,
    pub usage: Spend,
    pub latencies_ms: &'a [u64],
    pub tools_invoked: &'a [String],
    /// Whether the judge's scores alone pass it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge_passed: Option<bool>,
    /// The right verdict, according to an import or a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<bool>,
    #[serde(flatten)]
    pub review: &'a Review,
    /// An earlier run played it.
    pub reused: bool,
    /// That run's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub played_in: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub transcript: Option<&'a Transcript>,
}

/// One report, an array of them, or a comparison if that is all that was asked for.
pub fn report(out: &mut dyn Write, subjects: &[Subject<'_>]) -> Result<()> {
    let blamed = |subject: &Subject<'_>| {
        let versus = subject.versus.filter(|versus| versus.purpose == Purpose::Blame)?;
        let (header, Conclusion { word, reason, .. }) = (&subject.run.header, subject.conclusion());
        let mut report = json!({"suite": header.suite, "run_id": header.id, "baseline_id": versus.old.header.id, "verdict": word.replace(' ', "_"), "reason": reason});
        report.as_object_mut()?.append(json!(versus.blame?).as_object_mut()?);
        Some(report)
    };
    if let blames @ [_, ..] = subjects.iter().filter_map(blamed).collect::<Vec<_>>().as_slice() {
        return write_one_or_array(out, blames);
    }
    let grids = super::grid::of(subjects);
    let reports = subjects.iter().map(|subject| RunReport {
        grid: grids.get(subject.run.header.suite.as_str()),
        comparison: subject.versus.map(|versus| versus.comparison),
        blame: subject.versus.and_then(|versus| versus.blame),
        gate: subject.versus.filter(|versus| versus.purpose == Purpose::Gate).map(|_| subject.conclusion()),
        ..RunReport::new(subject.run, Detail::Whole)
    });
    let compared =
        subjects.iter().filter_map(|subject| subject.versus).filter(|versus| versus.purpose == Purpose::Compare);
    match compared.map(|versus| versus.comparison).collect::<Vec<_>>() {
        comparisons if comparisons.is_empty() => write_one_or_array(out, &reports.collect::<Vec<_>>()),
        comparisons => write_one_or_array(out, &comparisons),
    }
}

pub fn write_one_or_array(out: &mut dyn Write, values: &[impl Serialize]) -> Result<()> {
    if let [one] = values { write(out, one) } else { write(out, &values) }
}

pub fn write(out: &mut dyn Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    Ok(out.write_all(b"\n")?)
}

impl<'a> RunReport<'a> {
    pub fn new(run: &'a Run, detail: Detail) -> Self {
        let header = run.header.clone();
        Self {
            run_id: &run.header.id,
            suite: &run.header.suite,
            status: header.status,
            reason: run.verdict().1,
            facts: Facts {
                format_version: FORMAT_VERSION,
                name: header.name,
                variant: header.is_variant,
                origin: header.origin,
                started_at: header.started_at,
                duration_ms: header.duration_ms,
                agent: header.agent,
                agent_version: header.agent_version,
                caller: header.caller,
                judge: header.judge,
                threshold: run.suite.threshold,
                planned_conversations: header.planned,
                partial: header.partial,
                shard: header.shard,
                live_tools: header.live_tools,
                calls_unseen: header.calls_unseen,
                regrades: header.regrades,
                stopped: header.stopped,
                notes: header.notes,
            },
            summary: SummaryReport { totals: &run.header.summary, causes: run.causes() },
            results: Results { conversations: &run.conversations, detail },
            comparison: None,
            grid: None,
            blame: None,
            gate: None,
            snapshot: (detail != Detail::Public).then_some(&run.suite),
        }
    }
}

impl<'a> ResultReport<'a> {
    pub fn new(conversation: &'a Conversation, transcript: Option<&'a Transcript>, detail: Detail) -> Self {
        let Conversation { key, outcome, .. } = conversation;
        let judgement = outcome.judgement.as_ref();
        Self {
            scenario_id: &key.scenario_id,
            repeat: key.repeat,
            status: outcome.status,
            duration_ms: conversation.duration_ms,
            error: outcome.error.as_ref(),
            score: outcome.score(),
            reasoning: judgement.map(|judgement| judgement.reasoning.as_str()),
            criteria: judgement.map_or(&[], |judgement| &judgement.criteria),
            trace: transcript.map(|transcript| trace(&transcript.turns, 0)).unwrap_or_default(),
            assertions: &outcome.checks,
            ended: transcript.and_then(|transcript| transcript.ending),
            usage: conversation.spend,
            latencies_ms: &conversation.latencies_ms,
            tools_invoked: &conversation.tools,
            judge_passed: judgement.map(|judgement| judgement.passed),
            label: conversation.label,
            review: &conversation.review,
            reused: conversation.played_in.is_some(),
            played_in: conversation.played_in.as_deref(),
            transcript: transcript.filter(|_| detail == Detail::Whole),
        }
    }
}

impl Serialize for Results<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut results = serializer.serialize_seq(Some(self.conversations.len()))?;
        for conversation in self.conversations {
            let wanted = conversation.transcript.as_ref().filter(|_| self.detail != Detail::Results);
            let transcript = wanted.map(|transcript| transcript.read()).transpose();
            let transcript = transcript.map_err(|error| S::Error::custom(format!("{error:#}")))?;
            results.serialize_element(&ResultReport::new(conversation, transcript.as_deref(), self.detail))?;
        }
        results.end()
    }
}

impl Facts {
    pub(super) fn into_header(self, id: String, suite: String) -> RunHeader {
        RunHeader {
            id,
            suite,
            name: self.name,
            is_variant: self.variant,
            origin: self.origin,
            from_file: true,
            started_at: self.started_at,
            duration_ms: self.duration_ms,
            agent: self.agent,
            agent_version: self.agent_version,
            caller: self.caller,
            judge: self.judge,
            planned: self.planned_conversations,
            partial: self.partial,
            shard: self.shard,
            live_tools: self.live_tools,
            calls_unseen: self.calls_unseen,
            regrades: self.regrades,
            notes: self.notes,
            stopped: self.stopped,
            ..RunHeader::default()
        }
    }
}
