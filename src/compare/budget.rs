//! Cost, latency and score against the baseline: what a suite's `gate` forbids, and what is too large to go unsaid.

use super::{Comparison, Delta};
use crate::suite::GateLimits;
use crate::text::{cost, duration};

/// What goes in the headline where the suite sets no limit.
const LARGE_COST_INCREASE: f64 = 0.5;
const LARGE_LATENCY_INCREASE: f64 = 1.0;
const LARGE_SCORE_DROP: f64 = 10.0;
/// A busy machine alone can make a quick turn this much slower.
const JITTER_MS: f64 = 250.0;

/// Each is a list of clauses for the headline.
#[derive(Clone, Debug, Default)]
pub(super) struct Budget {
    pub exceeded: Vec<String>,
    /// Limits on a figure that is not known.
    pub unchecked: Vec<String>,
    pub large: Vec<String>,
}

impl Budget {
    /// `timed` is false when a run was imported, and so has no timings.
    pub(super) fn of(comparison: &Comparison, limits: GateLimits, timed: bool) -> Self {
        let both = |delta: Delta| delta.old.zip(delta.new);
        let mut budget = Self::default();

        let spent = both(comparison.cost_cents).map(|(old, new)| {
            (increase(old, new), format!("the cost of a play rose from {} to {}", cost(Some(old)), cost(Some(new))))
        });
        budget.weigh("max_cost_increase", limits.max_cost_increase, LARGE_COST_INCREASE, spent);

        // Turns that take less than a millisecond have no median.
        let [old, new] = [comparison.latency_ms.old, comparison.latency_ms.new].map(|ms| ms.unwrap_or(0.0));
        let slowed = timed.then(|| {
            let words = format!("the median turn slowed from {} to {}", duration(old as u64), duration(new as u64));
            (if new - old > JITTER_MS { increase(old, new) } else { 0.0 }, words)
        });
        budget.weigh("max_latency_increase", limits.max_latency_increase, LARGE_LATENCY_INCREASE, slowed);

        let fell = both(comparison.mean_score)
            .map(|(old, new)| (old - new, format!("the mean score fell from {old:.1} to {new:.1}")));
        // Where nothing is judged, there is no score that could have fallen unseen.
        if comparison.scenarios.iter().any(|row| row.score.new.is_some()) {
            budget.weigh("max_score_drop", limits.max_score_drop, LARGE_SCORE_DROP, fell);
        }
        budget
    }

    /// `change` is how much worse the figure got, in the limit's unit and in words.
    fn weigh(&mut self, key: &str, limit: Option<f64>, large: f64, change: Option<(f64, String)>) {
        match (change, limit) {
            (Some((amount, words)), Some(limit)) if amount > limit + 1e-9 => {
                self.exceeded.push(format!("{words}, which is more than gate.{key} allows"));
            }
            (Some((amount, words)), _) if amount >= large => self.large.push(words),
            (None, Some(_)) => {
                self.unchecked.push(format!("gate.{key} cannot be checked, since a run lacks that figure"))
            }
            _ => {}
        }
    }
}

/// As a share of `old`. Any rise from nothing is infinite.
fn increase(old: f64, new: f64) -> f64 {
    if new > old { (new - old) / old } else { 0.0 }
}
