//! What the gate makes of its replays: each scenario's change, and whatever keeps the candidate from being cleared.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use statrs::distribution::{Binomial, DiscreteCDF};

use super::case::{Case, FEW_PAIRS, Question};
use super::{Gate, LONGEST_SWEEP, SUITE_DOUBTED};
use crate::compare::{Aspect, Change, Replayed, SCENARIO_ALPHA, SUITE_ALPHA, SUSPICIOUS, Verdict};
use crate::record::Edits;
use crate::text::some_of;

/// At no pass rate is a pass followed by seven failures more often than this.
const LAPSE_BY_LUCK: f64 = 0.05;
/// All that replays add to a comparison of stored results. It is stored, so new fields need defaults.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::compare) struct Findings {
    /// By scenario id.
    pub rows: HashMap<String, RowFinding>,
    pub trend: Option<Verdict>,
    /// Why the candidate cannot be cleared.
    pub doubt: Option<String>,
    pub failing_new: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::compare) struct RowFinding {
    pub change: Change,
    pub replays: Option<Replayed>,
    /// The checks to show, if replays have a say in that.
    pub checks: Option<Vec<(Aspect, Replayed)>>,
}

impl Gate {
    pub(in crate::compare) fn findings(&self, stopped: Option<&str>) -> Findings {
        let was_played = |case: &Case| case.pairs + case.errors > 0;
        let rows = self.cases.iter().filter(|case| case.question.is_some() || was_played(case)).map(|case| {
            let replays = was_played(case).then_some(case.fresh);
            (case.row.id.clone(), RowFinding { change: self.change(case), replays, checks: case.replayed_aspects() })
        });
        let is_failing_new = |case: &Case| {
            // An edit that both agents fail has made it a new test.
            let is_rewritten = case.row.suspects.rewrite_the_scenario() && case.row.drop() > 0.0 && case.has_lapsed();
            case.is(Question::Failing, Some(true)) || is_rewritten
        };
        Findings {
            rows: rows.collect(),
            trend: self.trend(),
            doubt: self.unexplained_drop().or_else(|| self.doubt(stopped)),
            failing_new: self.ids(is_failing_new).into_iter().map(Into::into).collect(),
            notes: self.notes(),
        }
    }

    fn change(&self, case: &Case) -> Change {
        let row = &case.row;
        let is_level = case.fresh.new.passed >= case.fresh.old.passed;
        match (case.question, case.answer) {
            (Some(Question::Fixed), Some(true)) => Change::Improved,
            (None | Some(Question::Fixed | Question::Failing), _) => row.change,
            (_, Some(true)) => Change::Regressed,
            _ if case.has_lapsed() => Change::FailsOnBoth,
            _ if case.pairs == 0 && case.answer.is_none() => row.change,
            // After an edit, or between runs of one agent, the runs are no proof against the candidate.
            _ if row.change == Change::Regressed && row.suspects.is_empty() && !self.is_same_agent() => {
                Change::Regressed
            }
            _ if row.change == Change::Regressed || (!row.suspects.is_empty() && case.stays_down()) => Change::Worse,
            (_, None) if !(self.is_blocked() && case.pairs >= FEW_PAIRS && is_level) => Change::Worse,
            (_, Some(false)) if self.has_slipped() && !is_level => Change::Worse,
            _ if row.by_passes == Change::FailsOnBoth => Change::FailsOnBoth,
            _ if row.by_passes == Change::Undecided && case.fresh.new.passed > 0 => Change::Same,
            _ if row.drop() > 0.0 => Change::Noise,
            _ => row.by_passes,
        }
    }

    fn trend(&self) -> Option<Verdict> {
        // Where most of the fall lasts on both agents or follows an edit, the runs do not accuse the candidate.
        let was_replayed = |case: &Case| case.row.drop() > 0.0 && case.pairs >= FEW_PAIRS;
        let has_another_cause =
            |case: &Case| was_replayed(case) && (case.has_lapsed() || !case.row.suspects.is_empty());
        let lies_elsewhere = 2 * self.ids(has_another_cause).len() > self.ids(was_replayed).len();
        match self.stored.trend {
            _ if self.has_slipped() => Some(Verdict::Regressed),
            Some(Verdict::Regressed) if lies_elsewhere || self.is_same_agent() => None,
            None if self.are_fixes_known() => Some(Verdict::Improved),
            trend => trend,
        }
    }

    /// A drop that is real, although replays do not show that the candidate is its cause.
    pub(super) fn unexplained_drop(&self) -> Option<String> {
        let is_proven = |case: &Case| case.row.change == Change::Regressed;
        let has_drifted = self.has_drifted();
        let has_slipped = self.stored.trend == Some(Verdict::Regressed) || has_drifted;
        let fell_with_edit = |case: &Case| {
            let fell = case.stays_down() || is_proven(case) || (has_slipped && case.row.drop() > 0.0);
            fell && !case.row.suspects.is_empty()
        };
        let edited = self.ids(fell_with_edit);
        if !edited.is_empty() {
            let edits = self.questioned().filter(|case| fell_with_edit(case)).flat_map(|case| &case.row.suspects.0);
            let (edits, ids) = (Edits(edits.cloned().collect()).names(), some_of(&edited));
            return Some(format!(
                "{ids} got worse after a change to {edits}; undo that, or promote this run to accept it"
            ));
        }
        const ELSEWHERE: &str = "so the provider's model or a service may have changed";
        let lapsed = self.ids(Case::has_lapsed);
        if !lapsed.is_empty() && (has_slipped || self.are_lapses_more_than_luck()) {
            return Some(format!(
                "{} got worse by more than luck, on the baseline's agent too, {ELSEWHERE}",
                some_of(&lapsed)
            ));
        }
        let is_proven = has_slipped || self.questioned().any(is_proven);
        let fallen = some_of(&self.ids(|case| case.row.drop() > 0.0 || case.row.fails_a_check_more_often()));
        (has_drifted || (is_proven && self.is_same_agent()))
            .then(|| format!("{fallen} got worse by more than luck, and replays do not blame the agent, {ELSEWHERE}"))
    }

    fn are_lapses_more_than_luck(&self) -> bool {
        let lapsed = || self.questioned().filter(|case| case.has_lapsed());
        let level = SCENARIO_ALPHA / self.cases.len() as f64;
        let one_is = lapsed().any(|case| case.row.change == Change::Regressed || case.lapse_p_value() <= level);

        let outright = lapsed().filter(|case| case.row.old.failed == 0 && case.row.new.passed == 0).count();
        let by_luck = Binomial::new(LAPSE_BY_LUCK, self.cases.len() as u64);
        let too_many = outright >= 2 && by_luck.is_ok_and(|lapses| lapses.sf(outright as u64 - 1) <= SUITE_ALPHA);
        let fallen = self.questioned().filter(|case| case.row.drop() > 0.0).count();
        one_is || too_many || (outright >= 2 && 2 * outright > fallen && self.stored.p_value <= SUSPICIOUS)
    }

    /// What the replays have left open.
    fn doubt(&self, stopped: Option<&str>) -> Option<String> {
        let is_open = |case: &Case| case.is(Question::Broken, None) || case.is(Question::Failing, None);
        let open = self.ids(is_open);
        let stuck = self.ids(|case| is_open(case) && case.is_stuck());
        let unprovable = self.ids(|case| case.is(Question::Broken, None) && !case.is_provable());
        Some(match stopped {
            Some(why) if !open.is_empty() || self.leans_down() || !self.rechecks().is_empty() => {
                format!("the replays stopped early: {why}")
            }
            _ if !stuck.is_empty() => format!("replays ended in errors: {}", some_of(&stuck)),
            _ if !unprovable.is_empty() => format!(
                "{} got worse, but the baseline's agent cannot be replayed and has too few stored repeats to be sure; \
                 record the baseline with 5 repeats or more",
                some_of(&unprovable)
            ),
            _ if !open.is_empty() => format!("replays have not settled {}", some_of(&open)),
            _ if self.leans_down() && (self.swept < LONGEST_SWEEP || self.slip_evidence >= SUITE_DOUBTED) => {
                "the suite as a whole may have slipped, and replays have not settled it".into()
            }
            _ => return None,
        })
    }

    fn notes(&self) -> Vec<String> {
        let is_unconfirmed =
            |case: &Case| case.question == Some(Question::Fixed) && case.pairs > 0 && case.answer != Some(true);
        let unconfirmed = if self.are_fixes_known() { Vec::new() } else { self.ids(is_unconfirmed) };
        let lists = [
            ("The baseline's agent now fails these too, so the cause lies elsewhere:", self.ids(Case::has_lapsed)),
            ("Replays have not confirmed a fix of", unconfirmed),
            ("New, and passing too often to block:", self.ids(|case| case.is(Question::Failing, Some(false)))),
        ];
        let notes = lists.into_iter().filter(|(_, ids)| !ids.is_empty());
        notes.map(|(words, ids)| format!("{words} {}.", some_of(&ids))).collect()
    }

    fn ids(&self, wanted: impl Fn(&Case) -> bool) -> Vec<&str> {
        self.questioned().filter(|case| wanted(case)).map(|case| case.row.id.as_str()).collect()
    }
}
