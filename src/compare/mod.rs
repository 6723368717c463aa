//! Two runs side by side: what changed, and whether it is more than luck. Nothing here does I/O.

mod agent;
mod align;
mod aspect;
mod belief;
mod blame;
mod budget;
mod cover;
mod diff;
mod edits;
mod evidence;
mod first_gate;
mod gate;
mod grid;
mod notes;
mod pairing;
mod proof;
mod race;
mod row;
mod settlement;
mod stats;
mod strategy;
mod verdict;
mod weigh;

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

pub use agent::{AgentDiff, Setting, leaves};
pub use align::{AlignedRow, Alignment, Argument, CallCell, Cell};
pub use aspect::{Aspect, AspectChange, Replayed};
pub use belief::Undone;
pub use blame::share;
pub use blame::{Blame, BlameSearch, Example, Finding, FindingVerdict, Standing};
pub use cover::{CoverSearch, Probe, Probed, Protection, Way, Weakened};
pub use diff::{Line, LineKind, Span, WordDiff};
pub use edits::{AgentEdits, Edit, EditKind};
pub use gate::{Gate, GateOptions};
pub use grid::Grid;
pub use proof::{Candidate, Proof, Proven, RULE_CRITERION};
pub use race::{Fate, Race, Target, Triage};
pub use row::{Change, CriterionChange, ScenarioRow, telling_pair};
pub use settlement::Settlement;
pub use strategy::{Strategy, Trial};

use crate::record::{Conversation, Latency, Run, Symptom, Tally};
use crate::suite::{AgentKind, shown_vars};
use crate::transcript::{Status, Usage};
use budget::Budget;

/// The chance of accusing some scenario wrongly, shared among all that are tested.
const SCENARIO_ALPHA: f64 = 0.03;
/// The chance of finding, in stored results, a slip of the whole suite that is not there.
const SUITE_ALPHA: f64 = 0.01;
/// A drop that luck explains this rarely is never waved through.
const SUSPICIOUS: f64 = 0.05;
/// A drop that luck explains at least this often is not worth doubting.
const UNREMARKABLE: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// The verdict's grounds, in a sentence, and then any large change in cost, latency or score and any removed scenario.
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
    /// How many conversations failed each check, criterion and rule. What got worse comes first.
    pub failures: Vec<FailureCount>,
    /// Worst first.
    pub scenarios: Vec<ScenarioRow>,
    /// The scenarios that fail with no baseline to excuse them.
    #[serde(skip)]
    failing_new: Vec<String>,
    #[serde(skip)]
    budget: Budget,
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
    /// The kind of check that slipped across the suite, when its passes did not.
    #[serde(skip)]
    slipped_kind: Option<Aspect>,
    /// How many of the baseline's scenarios a partial run did not play.
    #[serde(skip)]
    left_out: usize,
}

/// Over the scenarios that both runs decided.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FailureCount {
    pub cause: String,
    /// Conversations that failed it, and all conversations.
    pub old: [usize; 2],
    pub new: [usize; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Contender {
    pub run_id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
        let mut scenarios = pairing::rows(old, new);
        let paired = scenarios.iter().filter(|row| row.is_paired());
        let paired: HashSet<&str> =
            paired.flat_map(|row| row.former_id.iter().chain([&row.id])).map(String::as_str).collect();
        let [before, after] = [old, new].map(|run| {
            let decided = run.conversations.iter().filter(|played| played.outcome.status.passed().is_some());
            decided.filter(|played| paired.contains(played.key.scenario_id.as_str())).collect::<Vec<_>>()
        });
        let cost_cents = cost_delta(&before, &after);
        let latency = |plays: &[&Conversation]| Latency::of(plays.iter().copied()).map(|latency| latency.median as f64);
        let latency_ms = Delta::new(latency(&before), latency(&after));

        let tables: Vec<_> =
            scenarios.iter().filter(|row| row.counts() && !row.is_reused).map(ScenarioRow::table).collect();
        let p_value = stats::drop_p_value(&tables);
        let gain_p_value = stats::drop_p_value(&tables.iter().map(|table| table.swapped()).collect::<Vec<_>>());
        let kinds = weigh::Kinds::of(&scenarios, old, new);
        let slipped_kind = kinds.slipped().filter(|_| p_value > SUITE_ALPHA);
        let trend = (p_value <= SUITE_ALPHA || slipped_kind.is_some()).then_some(Verdict::Regressed);
        let excess_errors = new.has_too_many_errors().then(|| new.blocking().errored);
        weigh::by_passes(&mut scenarios, p_value);
        weigh::by_the_rest(&mut scenarios, p_value, &kinds, excess_errors.is_none());
        let gap = if new.header.status == Status::Incomplete {
            Some(format!("run {} is incomplete", new.header.id))
        } else if !scenarios.iter().any(ScenarioRow::is_paired) {
            Some("no scenario was decided in both runs".into())
        } else {
            let is_all_excused =
                !scenarios.iter().any(ScenarioRow::counts) && scenarios.iter().any(|row| row.is_newly_excused);
            is_all_excused.then(|| "every scenario is now marked known_failing".into())
        };
        let compared = scenarios.iter().filter(|row| row.change != Change::New).count();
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
            cost_cents,
            latency_ms,
            p_value,
            detectable_drop: stats::detectable_drop(&tables, SUITE_ALPHA),
            replays: None,
            notes: notes::of(old, new, &scenarios),
            failures: failure_counts([&before, &after]),
            failing_new: scenarios.iter().filter(|row| row.is_failing_newcomer()).map(|row| row.id.clone()).collect(),
            budget: Budget::default(),
            scenarios,
            same_agent: old.header.agent_version == new.header.agent_version
                && shown_vars(&old.suite.vars) == shown_vars(&new.suite.vars),
            gap,
            excess_errors,
            slipped_kind,
            left_out: old.suite.scenarios.len().saturating_sub(compared),
            trend: trend.or((gain_p_value <= SUITE_ALPHA).then_some(Verdict::Improved)),
        };
        let timed = [old, new].iter().all(|run| run.suite.agent.kind != AgentKind::Unknown);
        comparison.budget = Budget::of(&comparison, new.suite.gate, timed);
        comparison.conclude(None);
        comparison
    }

    pub fn row(&self, scenario_id: &str) -> Option<&ScenarioRow> {
        self.scenarios.iter().find(|row| row.id == scenario_id)
    }

    pub fn rows_by_id(&self) -> HashMap<&str, &ScenarioRow> {
        self.scenarios.iter().map(|row| (row.id.as_str(), row)).collect()
    }
}

impl Contender {
    fn of(run: &Run) -> Self {
        let header = &run.header;
        let agent_version = (run.suite.agent.kind != AgentKind::Unknown).then(|| header.agent_version.clone());
        Self { run_id: header.id.clone(), name: header.name.clone(), agent: header.agent.clone(), agent_version }
    }
}

fn failure_counts(sides: [&[&Conversation]; 2]) -> Vec<FailureCount> {
    let mut counts: IndexMap<String, [usize; 2]> = IndexMap::new();
    for (side, plays) in sides.iter().enumerate().rev() {
        for played in *plays {
            let names: IndexSet<String> =
                played.symptoms().into_iter().filter(Symptom::is_graded).map(|it| it.name).collect();
            names.into_iter().for_each(|name| counts.entry(name).or_default()[side] += 1);
        }
    }
    let count = |(cause, [old, new]): (String, [usize; 2])| FailureCount {
        cause,
        old: [old, sides[0].len()],
        new: [new, sides[1].len()],
    };
    let mut counts: Vec<FailureCount> = counts.into_iter().map(count).collect();
    counts.sort_by(|a, b| {
        (a.rise() == 0.0).cmp(&(b.rise() == 0.0)).then(b.rise().total_cmp(&a.rise())).then(b.new.cmp(&a.new))
    });
    counts
}

impl FailureCount {
    /// In the share of conversations that fail it.
    pub fn rise(&self) -> f64 {
        let share = |[failed, all]: [usize; 2]| failed as f64 / all.max(1) as f64;
        share(self.new) - share(self.old)
    }
}

/// Each scenario counts once, however often it was played, and only if both sides have the figure.
fn mean_delta(rows: &[ScenarioRow], figure: fn(&Tally) -> Option<f64>) -> Delta {
    let (old, new): (Vec<f64>, Vec<f64>) = rows.iter().filter_map(|row| figure(&row.old).zip(figure(&row.new))).unzip();
    Delta::new(stats::mean(&old), stats::mean(&new))
}

/// Here too each scenario counts once, so that giving a dear one more repeats is no rise in cost.
fn cost_delta(before: &[&Conversation], after: &[&Conversation]) -> Delta {
    let mean_cost = |plays: &[&Conversation]| {
        let of_scenario = |plays: &[&Conversation]| {
            let spent: Usage = plays.iter().map(|played| played.spend.agent).sum();
            Some(spent.cost_cents? / plays.len() as f64)
        };
        let scenarios = plays.chunk_by(|a, b| a.key.scenario_id == b.key.scenario_id);
        let is_reported = plays.iter().any(|played| played.spend.agent != Usage::default());
        stats::mean(&scenarios.map(of_scenario).collect::<Option<Vec<_>>>().filter(|_| is_reported)?)
    };
    Delta::new(mean_cost(before), mean_cost(after))
}
