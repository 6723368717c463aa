//! From the rows of a comparison to its verdict, its headline and the exit code of a gated run.

use super::gate::Findings;
use super::{Change, Comparison, Replays, SUSPICIOUS, ScenarioRow, Verdict};
use crate::record::{Edits, Run};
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

    /// What the candidate has made worse, or may have. What fails on both sides is none of its doing.
    pub fn harm(&self) -> Option<String> {
        match () {
            _ if self.verdict.exit_code() != 0 => Some(self.reason.clone()),
            _ if !self.failing_new.is_empty() => Some(format!("{} fails with it", some_of(&self.failing_new))),
            _ => self.excess_errors.map(|errors| format!("{} ended in an error", count(errors, "conversation"))),
        }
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
        let excused: Vec<String> =
            self.scenarios.iter().filter(|row| row.is_newly_excused).map(|row| row.id.clone()).collect();
        let failing_new = if self.may_hide_a_break() { &[][..] } else { &self.failing_new };
        let lists = [
            (&self.removed[..], "removed"),
            (&excused, "newly marked known_failing"),
            (failing_new, "new and failing"),
        ];
        let lists = lists.into_iter().filter(|(ids, _)| !ids.is_empty());
        let lists = lists.map(|(ids, what)| format!("{} {what}: {}", count(ids.len(), "scenario"), some_of(ids)));
        let left_out = (self.left_out > 0).then(|| format!("the run leaves out {}", count(self.left_out, "scenario")));
        let figures =
            self.budget.exceeded.iter().chain(&self.budget.large).filter(|clause| !grounds.starts_with(*clause));
        let remarks: Vec<String> = figures.cloned().chain(lists).chain(left_out).collect();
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
        // A gain elsewhere does not make up for these.
        let is_grave = |row: &ScenarioRow| !row.suspects.is_empty() || row.table().p_value() <= SUSPICIOUS + 1e-9;
        let edits = Edits(self.scenarios.iter().flat_map(|row| &row.suspects.0).cloned().collect());
        if !broken.is_empty() {
            (Verdict::Regressed, format!("{} broke: {}", count(broken.len(), "scenario"), some_of(&broken)))
        } else if self.trend == Some(Verdict::Regressed) {
            let what = self.slipped_kind.as_ref().map_or("the suite as a whole got worse".into(), |kind| {
                format!("{kind} fails more often across the suite")
            });
            (Verdict::Regressed, format!("{what}, by more than luck explains"))
        } else if let Some(gap) = self.gap.clone() {
            (Verdict::Inconclusive, gap)
        } else if let Some(exceeded) = self.budget.exceeded.first() {
            match edits.is_empty() {
                true => (Verdict::Regressed, exceeded.clone()),
                false => (Verdict::Inconclusive, format!("{exceeded}, after a change to {}", edits.names())),
            }
        } else if let Some(doubt) = doubt.or(self.budget.unchecked.first().cloned()) {
            (Verdict::Inconclusive, doubt)
        } else if self.may_hide_a_break() {
            (
                Verdict::Inconclusive,
                format!("failing, with no result in the baseline to be held to: {}", some_of(&self.failing_new)),
            )
        } else if let Some(errors) = self.excess_errors {
            let errors = count(errors, "conversation");
            (Verdict::Inconclusive, format!("{errors} ended in an error{}", and_worse(", and")))
        } else if self.trend == Some(Verdict::Improved) && !self.rows_with(Change::Worse).any(is_grave) {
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

    /// What fails as a newcomer may be an old scenario that was rewritten, or that the baseline could not decide.
    fn may_hide_a_break(&self) -> bool {
        let is_old = |row: &ScenarioRow| row.change != Change::New && self.failing_new.contains(&row.id);
        !self.failing_new.is_empty() && (!self.removed.is_empty() || self.scenarios.iter().any(is_old))
    }

    fn all_clear(&self) -> String {
        let got_worse = |row: &ScenarioRow| row.blocks && (row.drop() > 0.0 || row.fails_a_check_more_often());
        if self.rows_with(Change::FailsOnBoth).any(|row| row.old.passed > 0) {
            "what got worse now fails on the baseline's agent too".into()
        } else if self.scenarios.iter().any(|row| got_worse(row) && row.replays.is_some()) {
            "what got worse did not hold up in replays".into()
        } else if self.scenarios.iter().any(got_worse) {
            "what got worse is well within luck".into()
        } else if self.rows_with(Change::Excused).next().is_some() {
            "what got worse is marked known_failing".into()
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
