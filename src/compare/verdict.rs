//! From the rows of a comparison to its verdict, its headline and the exit code of a gated run.

use super::gate::Findings;
use super::{Change, Comparison, Replays, ScenarioRow, Verdict};
use crate::record::Run;
use crate::text::{count, some_of};
use crate::transcript::Status;

impl Comparison {
    /// The exit code of a run that is gated by this comparison, and the reason when it is not the verdict's.
    pub fn gate(&self, new: &Run) -> (u8, Option<String>) {
        let (code, reason) = if new.header.status == Status::Incomplete {
            (2, "the run is incomplete".into())
        } else if let Some(failure) = new.own_failure() {
            (1, failure)
        } else if !self.failing_new.is_empty() {
            (1, format!("new and failing: {}", some_of(&self.failing_new)))
        } else if let Some(errors) = self.excess_errors {
            (2, format!("{} ended in an error", count(errors, "conversation")))
        } else if let Some(doubt) = new.own_doubt().filter(|_| self.verdict != Verdict::Regressed) {
            (2, doubt)
        } else {
            return (self.verdict.exit_code(), None);
        };
        (code, Some(reason))
    }

    /// A comparison of stored results, with what replays have found.
    pub(super) fn with(mut self, mut findings: Findings, replays: Option<Replays>) -> Self {
        for row in &mut self.scenarios {
            if let Some(found) = findings.rows.remove(&row.id) {
                row.change = found.change;
                row.replays = found.replays;
                let Some(replayed) = found.checks else { continue };
                row.checks.retain_mut(|check| {
                    check.replays =
                        replayed.iter().find(|(aspect, _)| *aspect == check.aspect).map(|(_, plays)| *plays);
                    check.replays.is_some()
                });
            }
        }
        self.trend = findings.trend;
        self.failing_new = findings.failing_new;
        self.notes.extend(findings.notes);
        self.replays = replays;
        self.conclude(findings.doubt);
        self
    }

    /// Orders the rows and derives the lists and the verdict from them. `doubt` is what the gate left open.
    pub(super) fn conclude(&mut self, doubt: Option<String>) {
        self.scenarios.sort_by(|a, b| a.change.cmp(&b.change).then(a.within_a_change(b)));
        let ids = |change| self.rows_with(change).map(|row| row.id.clone()).collect::<Vec<_>>();
        let [broken, mut worse, improved, failing_on_both, added, removed] =
            [Change::Regressed, Change::Worse, Change::Improved, Change::FailsOnBoth, Change::New, Change::Removed]
                .map(ids);
        self.improved = improved;
        self.failing_on_both = failing_on_both;
        self.added = added;
        self.removed = removed;

        let (verdict, grounds) = self.grounds(&worse, doubt);
        let removed = (!self.removed.is_empty())
            .then(|| format!("{} removed: {}", count(self.removed.len(), "scenario"), some_of(&self.removed)));
        let figures = self.budget.exceeded.iter().chain(&self.budget.large).filter(|clause| **clause != grounds);
        let remarks: Vec<String> = figures.cloned().chain(removed).collect();
        self.verdict = verdict;
        self.reason = match remarks.join("; ") {
            remarks if remarks.is_empty() => grounds,
            remarks if verdict.exit_code() == 0 => format!("{grounds}, but {remarks}"),
            remarks => format!("{grounds}; {remarks}"),
        };
        let slipped = self.trend == Some(Verdict::Regressed);
        self.regressed = if broken.is_empty() && slipped { std::mem::take(&mut worse) } else { broken };
        self.unsettled = worse;
    }

    fn grounds(&self, worse: &[String], doubt: Option<String>) -> (Verdict, String) {
        let broken: Vec<String> = self.rows_with(Change::Regressed).map(ScenarioRow::with_its_fault).collect();
        let and_worse = |and: &str| match worse {
            [] => String::new(),
            _ => format!("{and} {} got worse", some_of(worse)),
        };
        let fell_with_edit = self.rows_with(Change::Worse).any(|row| !row.edits.is_empty());
        if !broken.is_empty() {
            (Verdict::Regressed, format!("{} broke: {}", count(broken.len(), "scenario"), some_of(&broken)))
        } else if self.trend == Some(Verdict::Regressed) {
            (Verdict::Regressed, "the suite as a whole got worse, by more than luck explains".into())
        } else if let Some(gap) = self.gap.clone() {
            (Verdict::Inconclusive, gap)
        } else if let Some(exceeded) = self.budget.exceeded.first() {
            (Verdict::Regressed, exceeded.clone())
        } else if let Some(doubt) = doubt.or(self.budget.unchecked.first().cloned()) {
            (Verdict::Inconclusive, doubt)
        } else if let Some(errors) = self.excess_errors {
            let errors = count(errors, "conversation");
            (Verdict::Inconclusive, format!("{errors} ended in an error{}", and_worse(", and")))
        } else if self.trend == Some(Verdict::Improved) && !fell_with_edit {
            (
                Verdict::Improved,
                format!("the suite as a whole got better, by more than luck explains{}", and_worse(";")),
            )
        } else if !worse.is_empty() {
            let how_many = count(worse.len(), "scenario");
            (Verdict::Inconclusive, format!("{how_many} got worse, which may be luck: {}", some_of(worse)))
        } else if !self.improved.is_empty() {
            let how_many = count(self.improved.len(), "scenario");
            (Verdict::Improved, format!("{how_many} fixed: {}", some_of(&self.improved)))
        } else {
            (Verdict::NoRegression, self.all_clear())
        }
    }

    fn all_clear(&self) -> String {
        let got_worse = |row: &ScenarioRow| row.blocks && (row.drop() > 0.0 || row.fails_a_check_more_often());
        if self.rows_with(Change::FailsOnBoth).any(|row| row.old.passed > 0) {
            "what got worse now fails on the baseline's agent too".into()
        } else if self.scenarios.iter().any(|row| got_worse(row) && row.replays.is_some()) {
            "what got worse did not hold up in replays".into()
        } else if self.scenarios.iter().any(got_worse) {
            "what got worse is well within luck".into()
        } else if self.budget.large.is_empty() {
            "nothing got worse".into()
        } else {
            "no scenario passes less often".into()
        }
    }

    fn rows_with(&self, change: Change) -> impl Iterator<Item = &ScenarioRow> {
        self.scenarios.iter().filter(move |row| row.change == change)
    }
}
