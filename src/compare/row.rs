//! One scenario in two runs.

use std::cmp::Ordering;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::stats::{self, Table};
use super::{AspectChange, Delta, Replayed};
use crate::record::{Conversation, Edits, Tally};
use crate::suite::Scenario;
use crate::transcript::Status;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Worse, by more than luck explains.
    Regressed,
    /// Passes less often, as a whole or in one check, or no longer reaches a verdict. That may be luck.
    Worse,
    /// Only the candidate has it.
    New,
    /// One side has no verdict, because of errors or for want of grading.
    Undecided,
    /// Neither agent passes it, in the runs or in replays.
    FailsOnBoth,
    /// Passes less often, but repeats or replays put that down to luck.
    Noise,
    /// Passes less often, and is marked `known_failing`.
    Excused,
    /// Better, by more than luck explains.
    Improved,
    /// Passes more often, which may be luck.
    Better,
    Same,
    Removed,
}

#[derive(Clone, Debug, Serialize)]
pub struct ScenarioRow {
    #[serde(rename = "scenario_id")]
    pub id: String,
    /// What the baseline calls it, if it has only been renamed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_id: Option<String>,
    pub change: Change,
    #[serde(serialize_with = "stats::counts")]
    pub old: Tally,
    #[serde(serialize_with = "stats::counts")]
    pub new: Tally,
    pub score: Delta,
    /// Mean scores, in the rubric's order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub criteria: Vec<CriterionChange>,
    /// Those that the candidate fails more often, or fails where the baseline does not say.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<AspectChange>,
    /// Why the candidate did not pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replays: Option<Replayed>,
    /// Its turns, persona, checks or rubric differ between the runs.
    pub edited: bool,
    /// Both runs hold the very same plays of it, which are therefore no evidence about the agents.
    #[serde(skip)]
    pub(super) is_reused: bool,
    /// False for `known_failing`.
    pub blocks: bool,
    /// All that differs between its plays in the two runs, besides the agent.
    #[serde(skip)]
    pub(super) edits: Edits,
    /// Those of its edits that could explain a drop.
    #[serde(skip)]
    pub(super) suspects: Edits,
    /// It is `known_failing`, and was not in the baseline.
    #[serde(skip)]
    pub(super) is_newly_excused: bool,
    /// What the stored passes alone say.
    #[serde(skip)]
    pub(super) by_passes: Change,
    /// It has a `min_pass_rate` of its own.
    #[serde(skip)]
    has_own_rate: bool,
    /// Its place in the suite.
    #[serde(skip)]
    pub(super) position: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CriterionChange {
    pub key: String,
    pub label: String,
    #[serde(flatten)]
    pub score: Delta,
}

type Played<'a> = (Option<&'a Scenario>, &'a [&'a Conversation]);

impl Change {
    pub fn name(self) -> &'static str {
        match self {
            Self::Regressed => "regressed",
            Self::Worse => "worse",
            Self::New => "new",
            Self::Undecided => "undecided",
            Self::FailsOnBoth => "fails on both sides",
            Self::Noise => "noise",
            Self::Excused => "known failing",
            Self::Improved => "fixed",
            Self::Better => "better",
            Self::Same => "same",
            Self::Removed => "removed",
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Regressed => "▼",
            Self::Worse | Self::Excused => "▽",
            Self::New => "+",
            Self::Undecided => "!",
            Self::FailsOnBoth => "✗",
            Self::Noise => "≈",
            Self::Improved => "▲",
            Self::Better => "△",
            Self::Same => "=",
            Self::Removed => "−",
        }
    }
}

impl ScenarioRow {
    pub(super) fn new(id: &str, (was, before): Played<'_>, (is, after): Played<'_>, shared: &Edits) -> Self {
        let edits = was.zip(is).map(|(was, is)| shared.for_scenario(was, is)).unwrap_or_default();
        let edited = edits.rewrite_the_scenario();
        let (old, new) = (Tally::of(before.iter().copied()), Tally::of(after.iter().copied()));
        let blocks = is.is_none_or(|scenario| scenario.known_failing.is_none());
        let change = match (old.pass_rate(), new.pass_rate()) {
            _ if before.is_empty() => Change::New,
            _ if after.is_empty() => Change::Removed,
            (None, _) | (_, None) => Change::Undecided,
            (Some(0.0), Some(0.0)) => Change::FailsOnBoth,
            (Some(old), Some(new)) if new > old => Change::Better,
            (Some(old), Some(new)) if new == old => Change::Same,
            _ if blocks => Change::Worse,
            _ => Change::Excused,
        };
        Self {
            id: id.into(),
            former_id: None,
            change,
            old,
            new,
            score: Delta::new(old.mean_score(), new.mean_score()),
            criteria: criteria(before, after),
            checks: if before.is_empty() { Vec::new() } else { AspectChange::all(before, after, !edited) },
            problem: worst(after).and_then(|played| played.outcome.headline()).map(Into::into),
            replays: None,
            edited,
            is_reused: false,
            blocks,
            suspects: edits.clone(),
            edits,
            is_newly_excused: !blocks && was.is_some_and(|was| was.known_failing.is_none()),
            by_passes: change,
            has_own_rate: is.is_some_and(|scenario| scenario.min_pass_rate.is_some()),
            position: 0,
        }
    }

    /// The status whose colour it takes.
    pub fn status(&self) -> Status {
        match self.change {
            Change::Regressed => Status::Fail,
            Change::New if self.blocks => self.new.status(),
            Change::Worse | Change::Undecided => Status::Error,
            Change::Improved | Change::Better => Status::Pass,
            _ => Status::Ungraded,
        }
    }

    /// It got worse, or passed before and now ends in errors.
    pub fn is_worth_blaming(&self) -> bool {
        self.change <= Change::Worse
            || (self.change == Change::Undecided && self.old.passed > 0 && self.new.errored > 0)
    }

    /// Both runs say something about it.
    pub fn is_paired(&self) -> bool {
        self.old.decided() > 0 && self.new.decided() > 0
    }

    /// The checks that show a change which its passes do not.
    pub fn telling_checks(&self) -> impl Iterator<Item = &AspectChange> {
        let is_telling = |check: &&AspectChange| check.drop() > 0.0 || self.change == Change::Regressed;
        self.checks.iter().filter(|_| self.drop() <= 0.0).filter(is_telling)
    }

    /// The replays of the check that shows its change, or else of the scenario as a whole.
    pub fn telling_replays(&self) -> Option<Replayed> {
        self.telling_check().and_then(|check| check.replays).or(self.replays)
    }

    fn telling_check(&self) -> Option<&AspectChange> {
        self.telling_checks().max_by(|a, b| a.drop().total_cmp(&b.drop()))
    }

    /// Its id, and the check that broke if its passes do not show that anything did.
    pub(super) fn with_its_fault(&self) -> String {
        match self.telling_check() {
            Some(check) => format!("{} ({})", self.id, check.aspect),
            None => self.id.clone(),
        }
    }

    pub(super) fn fails_a_check_more_often(&self) -> bool {
        self.checks.iter().any(|check| check.drop() > 0.0)
    }

    /// It failed, and has neither a baseline nor a `min_pass_rate` of its own to be held to.
    pub(super) fn is_failing_newcomer(&self) -> bool {
        self.blocks && self.old.decided() == 0 && self.new.failed > 0 && !self.has_own_rate
    }

    /// It is new, and every play of it ended in an error.
    pub(super) fn is_unplayable_newcomer(&self) -> bool {
        self.blocks && self.change == Change::New && self.new.decided() == 0 && self.new.errored > 0
    }

    /// It is evidence for the verdict.
    pub(super) fn counts(&self) -> bool {
        self.blocks && self.is_paired()
    }

    pub(super) fn table(&self) -> Table {
        Table::new(&self.old, &self.new)
    }

    /// The fall in its pass rate.
    pub(super) fn drop(&self) -> f64 {
        stats::fall(&self.old, &self.new)
    }

    /// The worst first, among rows of one [`Change`].
    pub(super) fn within_a_change(&self, other: &Self) -> Ordering {
        let score = |row: &Self| row.score.change.unwrap_or(0.0);
        let passes = |row: &Self| row.new.failed == 0;
        (other.drop().total_cmp(&self.drop()))
            .then(passes(self).cmp(&passes(other)))
            .then(score(self).total_cmp(&score(other)))
            .then(self.position.cmp(&other.position))
    }
}

/// Of one scenario's plays in two runs, the two that show its change best: the baseline's best against the
/// candidate's worst, or the other way round when it got better.
pub fn telling_pair<'a>(old: &[&'a Conversation], new: &[&'a Conversation]) -> [Option<&'a Conversation>; 2] {
    let rate = |plays: &[&Conversation]| Tally::of(plays.iter().copied()).pass_rate();
    if rate(new) > rate(old) && !old.is_empty() { [worst(old), best(new)] } else { [best(old), worst(new)] }
}

fn worst<'a>(plays: &[&'a Conversation]) -> Option<&'a Conversation> {
    first_of(plays, Status::Fail, Status::Pass)
}

fn best<'a>(plays: &[&'a Conversation]) -> Option<&'a Conversation> {
    first_of(plays, Status::Pass, Status::Fail)
}

fn first_of<'a>(plays: &[&'a Conversation], wanted: Status, otherwise: Status) -> Option<&'a Conversation> {
    let with = |status| plays.iter().find(|played| played.outcome.status == status);
    with(wanted).or(with(otherwise)).or(plays.first()).copied()
}

fn criteria(before: &[&Conversation], after: &[&Conversation]) -> Vec<CriterionChange> {
    let mut scores: IndexMap<&str, (&str, [Vec<f64>; 2])> = IndexMap::new();
    for (side, plays) in [(1, after), (0, before)] {
        let decided = plays.iter().map(|played| &played.outcome).filter(|outcome| outcome.status.passed().is_some());
        for scored in decided.flat_map(|outcome| &outcome.judgement).flat_map(|judgement| &judgement.criteria) {
            scores.entry(&scored.key).or_insert((&scored.label, Default::default())).1[side].extend(scored.score);
        }
    }
    let change = |(key, (label, [old, new])): (&str, (&str, [Vec<f64>; 2]))| CriterionChange {
        key: key.into(),
        label: label.into(),
        score: Delta::new(stats::mean(&old), stats::mean(&new)),
    };
    scores.into_iter().map(change).collect()
}
