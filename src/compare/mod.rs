//! Two runs side by side: what changed, and whether it is more than luck. Nothing here does I/O.

mod agent;
mod align;
mod diff;
mod gate;
mod notes;
mod row;
mod settlement;
mod stats;

use std::collections::{HashMap, HashSet};

use serde::Serialize;

pub use agent::{AgentDiff, Setting};
pub use align::{AlignedRow, Alignment, Argument, CallCell, Cell};
pub use diff::{Line, LineKind, Span, WordDiff};
pub use gate::{Ask, Gate, GateOptions};
pub use row::{Change, CriterionChange, Replayed, ScenarioRow, telling_pair};
pub use settlement::Settlement;

use crate::record::{Conversation, Latency, Run, Tally};
use crate::suite::Brain;
use crate::text::{count, some_of};
use crate::transcript::Status;

/// The chance of accusing some scenario wrongly, shared among all that are tested.
const SCENARIO_ALPHA: f64 = 0.03;
/// The chance of finding, in stored results, a slip of the whole suite that is not there.
const SUITE_ALPHA: f64 = 0.01;
/// A drop that luck explains at least this often is not worth doubting.
const UNREMARKABLE: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Regressed,
    Improved,
    NoRegression,
    /// Something got worse, or went unplayed, and the evidence cannot tell.
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The baseline.
    Old,
    /// The candidate.
    New,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub verdict: Verdict,
    /// The verdict's grounds, in a sentence.
    pub reason: String,
    /// The scenarios shown to be broken or, when the suite slipped as a whole, those that got worse.
    pub regressed: Vec<String>,
    /// Got worse, and may or may not be luck.
    pub unsettled: Vec<String>,
    pub improved: Vec<String>,
    pub failing_on_both: Vec<String>,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub suite: String,
    pub old: Contender,
    pub new: Contender,
    /// This and the next three are over the scenarios that both runs decided.
    pub pass_rate: Delta,
    pub mean_score: Delta,
    /// The agent's own, per conversation.
    pub cost_cents: Delta,
    /// Of the median turn.
    pub latency_ms: Delta,
    /// The chance of a drop at least this large between two runs of one agent.
    pub p_value: f64,
    /// The fall in pass rate that runs like these show four times in five. Null when they are too small to show any.
    pub detectable_drop: Option<f64>,
    /// Set once the gate has played anything.
    pub replays: Option<Replays>,
    pub notes: Vec<String>,
    /// Worst first.
    pub scenarios: Vec<ScenarioRow>,
    /// Both runs faced the same examiners, scenarios and mocks.
    #[serde(skip)]
    like_for_like: bool,
    /// They are of one version, with the same variables in its prompt.
    #[serde(skip)]
    same_agent: bool,
    /// Why the candidate's run cannot clear it, whatever its results.
    #[serde(skip)]
    gap: Option<String>,
    /// Set when the candidate has more errors than its suite allows. Its other results can still be settled.
    #[serde(skip)]
    excess_errors: Option<usize>,
    /// `Regressed` or `Improved` when the stored results show it for the suite as a whole.
    #[serde(skip)]
    trend: Option<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Contender {
    pub run_id: String,
    pub agent: String,
    /// Null for imported conversations.
    pub agent_version: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Delta {
    pub old: Option<f64>,
    pub new: Option<f64>,
    pub change: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
pub struct Replays {
    pub conversations: usize,
    pub cost_cents: Option<f64>,
    /// The stored runs that hold them.
    pub old_run_id: Option<String>,
    pub new_run_id: Option<String>,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Regressed => "regressed",
            Self::Improved => "improved",
            Self::NoRegression => "no regression",
            Self::Inconclusive => "inconclusive",
        }
    }

    /// The status whose colour and symbol it takes.
    pub fn status(self) -> Status {
        match self {
            Self::Regressed => Status::Fail,
            Self::Improved | Self::NoRegression => Status::Pass,
            Self::Inconclusive => Status::Error,
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Improved | Self::NoRegression => 0,
            Self::Regressed => 1,
            Self::Inconclusive => 2,
        }
    }
}

impl Delta {
    pub fn new(old: Option<f64>, new: Option<f64>) -> Self {
        Self { old, new, change: old.zip(new).map(|(old, new)| new - old) }
    }
}

impl Comparison {
    /// From stored results alone, which need no transcripts.
    pub fn of(old: &Run, new: &Run) -> Self {
        let mut scenarios = rows(old, new);
        let paired: HashSet<&str> = scenarios.iter().filter(|row| row.is_paired()).map(|row| row.id.as_str()).collect();
        let [before, after] = [old, new].map(|run| {
            let decided = run.conversations.iter().filter(|played| played.outcome.status.passed().is_some());
            decided.filter(|played| paired.contains(played.key.scenario_id.as_str())).collect::<Vec<_>>()
        });
        let per_side = |figure: fn(&[&Conversation]) -> Option<f64>| Delta::new(figure(&before), figure(&after));
        let (notes, like_for_like) = notes::of(old, new, &scenarios);

        let tables: Vec<_> = scenarios.iter().filter(|row| row.counts()).map(ScenarioRow::table).collect();
        let p_value = stats::drop_p_value(&tables);
        let gain_p_value = stats::drop_p_value(&tables.iter().map(|table| table.swapped()).collect::<Vec<_>>());
        let trend = (p_value <= SUITE_ALPHA).then_some(Verdict::Regressed);
        weigh_each(&mut scenarios, p_value);
        let gap = if new.header.status == Status::Incomplete {
            Some(format!("run {} is incomplete", new.header.id))
        } else {
            (!scenarios.iter().any(ScenarioRow::is_paired)).then(|| "no scenario was decided in both runs".into())
        };
        let mut comparison = Self {
            verdict: Verdict::Inconclusive,
            reason: String::new(),
            regressed: Vec::new(),
            unsettled: Vec::new(),
            improved: Vec::new(),
            failing_on_both: Vec::new(),
            added: Vec::new(),
            removed: Vec::new(),
            suite: new.header.suite.clone(),
            old: Contender::of(old),
            new: Contender::of(new),
            pass_rate: mean_delta(&scenarios, Tally::pass_rate),
            mean_score: mean_delta(&scenarios, Tally::mean_score),
            cost_cents: per_side(mean_cost),
            latency_ms: per_side(|plays| Latency::of(plays.iter().copied()).map(|latency| latency.median as f64)),
            p_value,
            detectable_drop: stats::detectable_drop(&tables, SUITE_ALPHA),
            replays: None,
            notes,
            scenarios,
            like_for_like,
            same_agent: old.header.agent_version == new.header.agent_version && old.suite.vars == new.suite.vars,
            gap,
            excess_errors: new.has_too_many_errors().then(|| new.blocking().errored),
            trend: trend.or((gain_p_value <= SUITE_ALPHA).then_some(Verdict::Improved)),
        };
        comparison.conclude(None);
        comparison
    }

    pub fn row(&self, scenario_id: &str) -> Option<&ScenarioRow> {
        self.scenarios.iter().find(|row| row.id == scenario_id)
    }

    pub fn rows_by_id(&self) -> HashMap<&str, &ScenarioRow> {
        self.scenarios.iter().map(|row| (row.id.as_str(), row)).collect()
    }

    /// The exit code of a run that is gated by this comparison, and the reason when it is not the verdict's.
    pub fn gate(&self, new: &Run) -> (u8, Option<String>) {
        let is_failing_newcomer = |row: &&ScenarioRow| row.is_new_test() && row.new.failed > 0 && row.blocks;
        let newcomers: Vec<String> =
            self.scenarios.iter().filter(is_failing_newcomer).map(|row| row.id.clone()).collect();
        let (failed, errored) = (new.must_pass_with(Status::Fail), new.must_pass_with(Status::Error));
        let (code, reason) = if new.header.status == Status::Incomplete {
            (2, "the run is incomplete".into())
        } else if !failed.is_empty() {
            (1, format!("must_pass failed: {}", some_of(&failed)))
        } else if !newcomers.is_empty() {
            (1, format!("new and failing: {}", some_of(&newcomers)))
        } else if let Some(errors) = self.excess_errors {
            (2, format!("{} ended in an error", count(errors, "conversation")))
        } else if !errored.is_empty() && self.verdict != Verdict::Regressed {
            (2, format!("must_pass could not be decided: {}", some_of(&errored)))
        } else {
            return (self.verdict.exit_code(), None);
        };
        (code, Some(reason))
    }

    /// Orders the rows and derives the lists and the verdict from them. `doubt` is what the gate left open.
    fn conclude(&mut self, doubt: Option<String>) {
        self.scenarios.sort_by(ScenarioRow::worst_first);
        let ids = |change| self.scenarios.iter().filter(move |row| row.change == change).map(|row| row.id.clone());
        let (broken, mut worse): (Vec<_>, Vec<_>) = (ids(Change::Regressed).collect(), ids(Change::Worse).collect());
        self.improved = ids(Change::Improved).collect();
        self.failing_on_both = ids(Change::FailsOnBoth).collect();
        (self.added, self.removed) = (ids(Change::New).collect(), ids(Change::Removed).collect());
        let slipped = self.trend == Some(Verdict::Regressed);
        let replayed = self.replays.is_some();

        (self.verdict, self.reason) = if !broken.is_empty() {
            (Verdict::Regressed, format!("{} broke: {}", count(broken.len(), "scenario"), some_of(&broken)))
        } else if slipped {
            (Verdict::Regressed, "the suite as a whole got worse, by more than luck explains".into())
        } else if let Some(gap) = self.gap.clone().or(doubt) {
            (Verdict::Inconclusive, gap)
        } else if let Some(errors) = self.excess_errors {
            let and = if worse.is_empty() { String::new() } else { format!(", and {} got worse", some_of(&worse)) };
            (Verdict::Inconclusive, format!("{} ended in an error{and}", count(errors, "conversation")))
        } else if self.trend == Some(Verdict::Improved) {
            let but = if worse.is_empty() { String::new() } else { format!("; {} got worse", some_of(&worse)) };
            (Verdict::Improved, format!("the suite as a whole got better, by more than luck explains{but}"))
        } else if !worse.is_empty() {
            let how_many = count(worse.len(), "scenario");
            (Verdict::Inconclusive, format!("{how_many} got worse, which may be luck: {}", some_of(&worse)))
        } else if !self.improved.is_empty() {
            (
                Verdict::Improved,
                format!("{} fixed: {}", count(self.improved.len(), "scenario"), some_of(&self.improved)),
            )
        } else if self.scenarios.iter().any(|row| row.change == Change::FailsOnBoth && row.old.passed > 0) {
            (Verdict::NoRegression, "what got worse now fails on the baseline's agent too".into())
        } else if self.scenarios.iter().any(|row| row.counts() && row.drop() > 0.0) {
            let grounds = if replayed { "did not hold up in replays" } else { "is well within luck" };
            (Verdict::NoRegression, format!("what got worse {grounds}"))
        } else {
            (Verdict::NoRegression, "nothing got worse".into())
        };
        self.regressed = if broken.is_empty() && slipped { std::mem::take(&mut worse) } else { broken };
        self.unsettled = worse;
    }
}

impl Contender {
    fn of(run: &Run) -> Self {
        let header = &run.header;
        let agent_version = (run.suite.agent.brain != Brain::Unknown).then(|| header.agent_version.clone());
        Self { run_id: header.id.clone(), agent: header.agent.clone(), agent_version }
    }
}

/// The candidate's scenarios in its own order, then those that only the baseline has.
fn rows(old: &Run, new: &Run) -> Vec<ScenarioRow> {
    let (mut before, after) = (old.by_scenario(), new.by_scenario());
    let (was, is) = (old.suite.scenarios_by_id(), new.suite.scenarios_by_id());
    let mut rows: Vec<ScenarioRow> = after
        .iter()
        .map(|(id, plays)| {
            let earlier = before.swap_remove(id).unwrap_or_default();
            ScenarioRow::new(id, (was.get(id).copied(), &earlier), (is.get(id).copied(), plays))
        })
        .collect();
    // A run of part of a suite says nothing about the rest.
    let whole = !new.header.partial && new.header.shard.is_none();
    before.sort_keys();
    let gone = before.iter().filter(|(id, _)| whole && !is.contains_key(*id));
    rows.extend(gone.map(|(id, plays)| ScenarioRow::new(id, (was.get(id).copied(), plays), (None, &[]))));
    rows
}

/// Promotes the changes that a scenario's own repeats prove, and dismisses those that they explain.
fn weigh_each(rows: &mut [ScenarioRow], suite_p_value: f64) {
    const ENOUGH_REPEATS: usize = 5;
    let tables: Vec<_> = rows.iter().filter(|row| row.counts()).map(ScenarioRow::table).collect();
    let drop_level = stats::level_for_each(tables.iter().copied(), SCENARIO_ALPHA);
    let gain_level = stats::level_for_each(tables.iter().map(|table| table.swapped()), SCENARIO_ALPHA);
    for row in rows {
        let table = row.table();
        let is_slight = || {
            row.old.decided().min(row.new.decided()) >= ENOUGH_REPEATS
                && row.drop() <= 0.2 + 1e-9
                && table.p_value().min(suite_p_value) > UNREMARKABLE
        };
        row.change = match row.change {
            Change::Worse if table.p_value() <= drop_level => Change::Regressed,
            Change::Worse if is_slight() => Change::Noise,
            Change::Better if table.swapped().p_value() <= gain_level => Change::Improved,
            change => change,
        };
    }
}

/// Each scenario counts once, however often it was played, and only if both sides have the figure.
fn mean_delta(rows: &[ScenarioRow], figure: fn(&Tally) -> Option<f64>) -> Delta {
    let (old, new): (Vec<f64>, Vec<f64>) = rows.iter().filter_map(|row| figure(&row.old).zip(figure(&row.new))).unzip();
    Delta::new(stats::mean(&old), stats::mean(&new))
}

fn mean_cost(plays: &[&Conversation]) -> Option<f64> {
    let spent: crate::transcript::Usage = plays.iter().map(|played| played.spend.agent).sum();
    (spent != Default::default()).then_some(spent.cost_cents? / plays.len() as f64)
}
