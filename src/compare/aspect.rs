//! The things about a play that are compared one by one. A scenario that fails on wording in both runs can still
//! have got worse, by a forbidden call, so its verdict alone is not enough.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::stats::{self, Table};
use crate::record::{Conversation, Tally};
use crate::text::excerpt;
use crate::transcript::{FaultSource, Judgement, Outcome, Status};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Aspect {
    /// Whether the play passed as a whole.
    Verdict,
    /// Without a subject, it stands for every check of that name.
    Check {
        name: String,
        subject: String,
    },
    Judge,
    /// A criterion that has to reach the threshold on its own.
    Criterion {
        name: String,
    },
    /// Whether the agent got through without a timeout, a crash or a call that nothing answers.
    Error,
}

/// One aspect of a scenario in two runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AspectChange {
    #[serde(flatten)]
    pub aspect: Aspect,
    #[serde(serialize_with = "stats::counts")]
    pub old: Tally,
    #[serde(serialize_with = "stats::counts")]
    pub new: Tally,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replays: Option<Replayed>,
}

impl Aspect {
    /// What it is pooled with across a suite.
    pub(super) fn kind(&self) -> Option<Self> {
        match self {
            Self::Check { name, .. } => Some(Self::Check { name: name.clone(), subject: String::new() }),
            Self::Criterion { .. } => Some(self.clone()),
            Self::Verdict | Self::Judge | Self::Error => None,
        }
    }

    /// How a play did in this respect: `Ungraded` when it does not say. Some checks are listed only when they fail,
    /// so one that is missing has held, provided that the play `had_this_check`.
    pub(super) fn status(&self, outcome: &Outcome, had_this_check: bool) -> Status {
        let is_decided = outcome.status.passed().is_some();
        match self {
            Self::Verdict => outcome.status,
            Self::Error if is_decided => Status::Pass,
            Self::Error if broke_down(outcome) => Status::Fail,
            _ if !is_decided => Status::Ungraded,
            _ if outcome.status == Status::Pass => Status::Pass,
            Self::Check { name, subject } => {
                let mut results = Tally::default();
                (outcome.checks.iter())
                    .filter(|check| check.name == *name && (subject.is_empty() || check.subject == *subject))
                    .for_each(|check| results.add(check.status, None));
                // A baseline file of 0.1.0 lists no checks, and a play that was cut short only those that failed.
                let lists_all = !outcome.checks.is_empty() && outcome.error.is_none();
                match results.status() {
                    Status::Ungraded if had_this_check && lists_all => Status::Pass,
                    status => status,
                }
            }
            Self::Criterion { name } => {
                let reaches = |judged: &Judgement| {
                    Some(judged.criteria.iter().find(|it| it.key == *name)?.status(judged.threshold))
                };
                outcome.judgement.as_ref().and_then(reaches).unwrap_or(Status::Ungraded)
            }
            _ => outcome.judgement.as_ref().map_or(Status::Ungraded, |judged| Status::of(judged.passed)),
        }
    }
}

impl std::fmt::Display for Aspect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Verdict => f.write_str("the verdict"),
            Self::Check { name, subject } if subject.is_empty() => f.write_str(&excerpt(name, 40)),
            Self::Check { name, subject } => write!(f, "{} {}", excerpt(name, 40), excerpt(subject, 60)),
            Self::Judge => f.write_str("the judge"),
            Self::Criterion { name } => write!(f, "the criterion {}", excerpt(name, 40)),
            Self::Error => f.write_str("finishing without an error"),
        }
    }
}

impl AspectChange {
    /// Each aspect that the candidate failed in any play.
    pub(super) fn all(before: &[&Conversation], after: &[&Conversation], same_checks: bool) -> Vec<Self> {
        // Results of 0.1.0 have no subjects, so their checks can be told apart by name only.
        let lacks_subjects = |name: &str| {
            let mut checks = before.iter().chain(after).flat_map(|played| &played.outcome.checks);
            checks.any(|check| check.name == name && check.subject.is_empty())
        };
        let mut failed = IndexSet::new();
        for outcome in after.iter().map(|played| &played.outcome) {
            if outcome.status == Status::Fail {
                for check in outcome.checks.iter().filter(|check| check.status == Status::Fail) {
                    failed.insert(Aspect::Check { name: check.name.clone(), subject: check.subject.clone() });
                }
                for judged in outcome.judgement.iter().filter(|judged| !judged.passed) {
                    failed.insert(Aspect::Judge);
                    let missed = judged.missed().filter(|it| it.required);
                    failed.extend(missed.map(|it| Aspect::Criterion { name: it.key.clone() }));
                }
            } else if broke_down(outcome) {
                failed.insert(Aspect::Error);
            }
        }
        let comparable = failed.into_iter().map(|aspect| match aspect {
            Aspect::Check { name, .. } if lacks_subjects(&name) => Aspect::Check { name, subject: String::new() },
            other => other,
        });
        let change = |aspect| Self::of(aspect, before, after, same_checks);
        comparable.collect::<IndexSet<_>>().into_iter().map(change).collect()
    }

    pub(super) fn of(aspect: Aspect, before: &[&Conversation], after: &[&Conversation], same_checks: bool) -> Self {
        let tally = |plays: &[&Conversation], had_this_check| {
            let mut tally = Tally::default();
            plays.iter().for_each(|played| tally.add(aspect.status(&played.outcome, had_this_check), None));
            tally
        };
        Self { old: tally(before, same_checks), new: tally(after, true), replays: None, aspect }
    }

    pub(super) fn table(&self) -> Table {
        Table::new(&self.old, &self.new)
    }

    /// The fall in its pass rate, or none when a side does not say.
    pub(super) fn drop(&self) -> f64 {
        stats::fall(&self.old, &self.new)
    }
}

/// An examiner's error is never the agent's.
pub(super) fn broke_down(outcome: &Outcome) -> bool {
    outcome.error.as_ref().is_some_and(|fault| !matches!(fault.origin, FaultSource::Caller | FaultSource::Judge))
}

/// Fresh plays by each agent. `old` is empty when the baseline's agent cannot be run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Replayed {
    #[serde(serialize_with = "stats::counts")]
    pub old: Tally,
    #[serde(serialize_with = "stats::counts")]
    pub new: Tally,
}
