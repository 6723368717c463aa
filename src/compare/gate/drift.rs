//! Whether a small suite passes less often than it did, whoever is at fault. Pairs cannot tell, since a provider's
//! drift strikes both agents alike, and a few single plays prove little. So the candidate plays everything again.

use super::Gate;

use crate::compare::SUITE_ALPHA;
use crate::compare::stats::{self, Table};
use crate::record::Tally;
use crate::transcript::Status;

/// Every scenario gets this many fresh plays, whatever it did in the runs. That is what keeps the test exact.
pub(super) const PLAYS: usize = 4;

/// It is worth asking when the runs look at least as bad as three flips that all go one way.
const WORTH_ASKING: f64 = 0.13;
/// Larger runs show a drift by themselves.
const MOST_PAIRS: f64 = 64.0;

/// A scenario's first fresh plays by the candidate, whatever they were played for.
#[derive(Default)]
pub(super) struct Recheck {
    pub plays: usize,
    tally: Tally,
}

impl Recheck {
    pub(super) fn add(&mut self, status: Status) {
        self.plays += 1;
        self.tally.add(status, None);
    }
}

impl Gate {
    /// The cases that still have to be played, each as often as it has to be.
    pub(super) fn rechecks(&self) -> Vec<usize> {
        if !self.may_have_drifted() || self.is_blocked() || self.unexplained_drop().is_some() {
            return Vec::new();
        }
        let counted = self.cases.iter().enumerate().filter(|(_, case)| case.row.counts());
        counted.flat_map(|(at, case)| std::iter::repeat_n(at, PLAYS - case.recheck.plays)).collect()
    }

    /// The baseline's run against all that the candidate has played since, by the suite's exact test.
    pub(super) fn has_drifted(&self) -> bool {
        let counted = || self.cases.iter().filter(|case| case.row.counts());
        let tables = counted().map(|case| Table::new(&case.row.old, &case.row.new.plus(&case.recheck.tally)));
        self.may_have_drifted()
            && counted().all(|case| case.recheck.plays == PLAYS)
            && stats::drop_p_value(&tables.collect::<Vec<_>>()) <= SUITE_ALPHA
    }

    fn may_have_drifted(&self) -> bool {
        let pairs: f64 = self.cases.iter().filter(|case| case.row.counts()).map(|case| case.row.table().pairs()).sum();
        self.options.baseline_plays
            && self.stored.gap.is_none()
            && self.stored.p_value <= WORTH_ASKING
            && pairs <= MOST_PAIRS
    }
}
