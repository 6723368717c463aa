//! What each scenario's stored repeats prove, what they explain away, and what they leave in doubt.

use std::cell::LazyCell;

use indexmap::{IndexMap, IndexSet};

use super::stats::{self, Table};
use super::{Aspect, AspectChange, Change, SCENARIO_ALPHA, ScenarioRow, UNREMARKABLE};
use crate::record::{Run, Tally};

/// The chance of finding, in stored results, a broken check that is not broken.
const CHECK_ALPHA: f64 = 0.01;

/// The chance of finding, in stored results, a kind of check that has slipped across the suite when none has.
const KIND_ALPHA: f64 = 0.005;

/// For each kind of check, the chance of a drop this large across the suite if nothing had changed. One forbidden call
/// in each of twenty scenarios proves nothing about any of them.
pub(super) struct Kinds(IndexMap<Aspect, f64>);

impl Kinds {
    pub(super) fn of(rows: &[ScenarioRow], old: &Run, new: &Run) -> Self {
        let alike = || rows.iter().filter(|row| row.counts() && row.suspects.is_empty());
        let kinds: IndexSet<Aspect> =
            alike().flat_map(|row| &row.checks).filter_map(|check| check.aspect.kind()).collect();
        let plays = LazyCell::new(|| (old.by_scenario(), new.by_scenario()));
        let p_value = |kind: Aspect| {
            let tables = alike().map(|row| {
                let (before, after) =
                    (&plays.0[row.former_id.as_ref().unwrap_or(&row.id).as_str()], &plays.1[row.id.as_str()]);
                AspectChange::of(kind.clone(), before, after, !row.edited).table()
            });
            let p_value = stats::drop_p_value(&tables.collect::<Vec<_>>());
            (kind, p_value)
        };
        Self(kinds.into_iter().map(p_value).collect())
    }

    /// The one that fails more often by more than luck explains, or the surest of several.
    pub(super) fn slipped(&self) -> Option<Aspect> {
        let (kind, p_value) = self.0.iter().min_by(|a, b| a.1.total_cmp(b.1))?;
        (*p_value <= KIND_ALPHA / self.0.len() as f64).then(|| kind.clone())
    }
}

pub(super) fn by_passes(rows: &mut [ScenarioRow], suite_p_value: f64) {
    let tables: Vec<_> = rows.iter().filter(|row| row.counts()).map(ScenarioRow::table).collect();
    let drop_level = stats::level_for_each(tables.iter().copied(), SCENARIO_ALPHA);
    let gain_level = stats::level_for_each(tables.iter().map(|table| table.swapped()), SCENARIO_ALPHA);
    for row in rows {
        row.change = match row.change {
            Change::Worse if row.table().p_value() <= drop_level => Change::Regressed,
            Change::Worse if is_slight(&row.old, &row.new, suite_p_value) => Change::Noise,
            Change::Better if row.table().swapped().p_value() <= gain_level => Change::Improved,
            change => change,
        };
        row.by_passes = row.change;
    }
}

/// Weighs each row's checks, errors and edits. `errors_matter` is false when the run has too many
/// errors to pass anyway.
pub(super) fn by_the_rest(rows: &mut [ScenarioRow], suite_p_value: f64, kinds: &Kinds, errors_matter: bool) {
    // Stored errors prove nothing, since the provider may have been slow or down for a while.
    let can_prove = |check: &&AspectChange| check.aspect != Aspect::Error;
    let checks = rows.iter().filter(|row| row.counts()).flat_map(|row| &row.checks).filter(can_prove);
    let level = stats::level_for_each(checks.map(AspectChange::table), CHECK_ALPHA);
    for row in rows {
        let is_edited = !row.suspects.is_empty();
        row.checks.retain(|check| {
            let pooled =
                check.aspect.kind().and_then(|kind| kinds.0.get(&kind).copied()).unwrap_or(1.0).min(suite_p_value);
            // The scenario's passes do not show a new way of failing, so they cannot excuse it.
            let is_new_fault = check.old.failed == 0 && row.old.failed > 0 && check.aspect != Aspect::Error;
            let is_worse =
                check.drop() > 0.0 && (is_edited || is_new_fault || !is_slight(&check.old, &check.new, pooled));
            (is_worse || check.old.decided() == 0) && (errors_matter || check.aspect != Aspect::Error)
        });
        let has_broken_check = row.checks.iter().filter(can_prove).any(|check| check.table().p_value() <= level);
        let has_lost_its_verdict = errors_matter && row.old.passed > 0 && row.new.decided() == 0 && row.new.errored > 0;
        row.change = match row.change {
            change if !row.blocks || change == Change::Regressed => change,
            _ if has_broken_check => Change::Regressed,

            Change::Noise if is_edited => Change::Worse,
            _ if has_lost_its_verdict || row.fails_a_check_more_often() => Change::Worse,
            change => change,
        };
    }
}

/// A small drop over many repeats, which luck often brings.
fn is_slight(old: &Tally, new: &Tally, suite_p_value: f64) -> bool {
    const ENOUGH_REPEATS: usize = 5;
    old.decided().min(new.decided()) >= ENOUGH_REPEATS
        && old.pass_rate().zip(new.pass_rate()).is_some_and(|(old, new)| old - new <= 0.2 + 1e-9)
        && Table::new(old, new).p_value().min(suite_p_value) > UNREMARKABLE
}
