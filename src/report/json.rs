//! The JSON report: the public form of a run, from which the run can also be read back.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::compare::Comparison;
use crate::record::{Conversation, ConversationKey, Origin, Run, RunHeader, Shard, Spend, Summary};
use crate::suite::{ModelId, Suite};
use crate::transcript::{
    CheckResult, CriterionScore, Ending, Fault, Judgement, Outcome, Status, TraceTurn, Transcript, trace,
};

/// Raised when a later Etude could not read a report as this one wrote it.
const FORMAT_VERSION: u32 = 1;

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
    pub summary: &'a Summary,
    pub results: Vec<ResultReport<'a>>,
    /// Against a baseline, when there was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub comparison: Option<&'a Comparison>,
    /// How `--baseline` ended the command.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub gate: Option<super::Conclusion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub snapshot: Option<&'a Suite>,
}

/// The rest of a run's header.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Facts {
    format_version: u32,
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
    stopped: Option<String>,
    notes: Vec<String>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub transcript: Option<&'a Transcript>,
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
                stopped: header.stopped,
                notes: header.notes,
            },
            summary: &run.header.summary,
            results: run.conversations.iter().map(|conversation| ResultReport::new(conversation, detail)).collect(),
            comparison: None,
            gate: None,
            snapshot: (detail != Detail::Public).then_some(&run.suite),
        }
    }
}

impl<'a> ResultReport<'a> {
    pub fn new(conversation: &'a Conversation, detail: Detail) -> Self {
        let Conversation { key, outcome, .. } = conversation;
        let judgement = outcome.judgement.as_ref();
        let transcript = conversation.transcript.as_deref().filter(|_| detail != Detail::Results);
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
            transcript: transcript.filter(|_| detail == Detail::Whole),
        }
    }
}

#[derive(Deserialize)]
struct WrittenRun {
    run_id: String,
    suite: String,
    results: Vec<WrittenResult>,
    snapshot: Option<Arc<Suite>>,
}

#[derive(Deserialize)]
struct WrittenResult {
    scenario_id: String,
    repeat: u32,
    status: Status,
    #[serde(default)]
    duration_ms: u64,
    error: Option<Fault>,
    score: Option<f64>,
    reasoning: Option<String>,
    #[serde(default)]
    criteria: Vec<CriterionScore>,
    #[serde(default)]
    assertions: Vec<CheckResult>,
    #[serde(default)]
    usage: Spend,
    #[serde(default)]
    latencies_ms: Vec<u64>,
    #[serde(default)]
    tools_invoked: Vec<String>,
    judge_passed: Option<bool>,
    label: Option<bool>,
    transcript: Option<Arc<Transcript>>,
}

/// Reads a report, or an array of them. The runs belong to no project, and their totals are worked out afresh.
pub fn read_runs(text: &str) -> Result<Vec<Run>> {
    if !text.trim_start().starts_with('[') {
        return Ok(vec![read_run(text)?]);
    }
    let reports: Vec<&serde_json::value::RawValue> = serde_json::from_str(text)?;
    reports.into_iter().map(|report| read_run(report.get())).collect()
}

fn read_run(text: &str) -> Result<Run> {
    let facts: Facts = serde_json::from_str(text)?;
    ensure!(facts.format_version <= FORMAT_VERSION, "it was written by a newer Etude; upgrade to read it");
    let written: WrittenRun = serde_json::from_str(text)?;
    let suite = written.snapshot.context("it has no `snapshot`; write reports with --format json")?;
    let header = RunHeader {
        id: written.run_id,
        suite: written.suite,
        origin: facts.origin,
        from_file: true,
        started_at: facts.started_at,
        duration_ms: facts.duration_ms,
        agent: facts.agent,
        agent_version: facts.agent_version,
        caller: facts.caller,
        judge: facts.judge,
        planned: facts.planned_conversations,
        partial: facts.partial,
        shard: facts.shard,
        live_tools: facts.live_tools,
        calls_unseen: facts.calls_unseen,
        notes: facts.notes,
        stopped: facts.stopped,
        ..RunHeader::default()
    };
    let conversations = written.results.into_iter().map(|result| result.into_conversation(suite.threshold)).collect();
    let mut run = Run { header, suite, conversations };
    run.sum_up();
    Ok(run)
}

impl WrittenResult {
    fn into_conversation(self, threshold: f64) -> Conversation {
        let judgement = self.score.map(|score| Judgement {
            score,
            threshold,
            passed: self.judge_passed.unwrap_or_default(),
            reasoning: self.reasoning.unwrap_or_default(),
            criteria: self.criteria,
        });
        Conversation {
            key: ConversationKey { scenario_id: self.scenario_id, repeat: self.repeat },
            outcome: Outcome {
                status: self.status,
                error: self.error,
                checks: self.assertions,
                judgement,
                judge_usage: self.usage.judge,
            },
            label: self.label,
            duration_ms: self.duration_ms,
            latencies_ms: self.latencies_ms,
            spend: self.usage,
            tools: self.tools_invoked,
            transcript: self.transcript,
        }
    }
}
