//! What each scenario's stored repeats prove, what they explain away, and what they leave in doubt.

use super::stats::{self, Table};
use super::{Aspect, AspectChange, Change, SCENARIO_ALPHA, ScenarioRow, UNREMARKABLE};
use crate::record::Tally;

/// The chance of finding, in stored results, a broken check that is not broken.
const CHECK_ALPHA: f64 = 0.01;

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

/// Weighs each row's checks, errors, edits and own pass rate. `errors_matter` is false when the run has too many
/// errors to pass anyway.
pub(super) fn by_the_rest(rows: &mut [ScenarioRow], suite_p_value: f64, errors_matter: bool) {
    // Stored timeouts prove nothing, since the provider may have been slow for a while.
    let can_prove = |check: &&AspectChange| check.aspect != Aspect::Timeout;
    let checks = rows.iter().filter(|row| row.counts()).flat_map(|row| &row.checks).filter(can_prove);
    let level = stats::level_for_each(checks.map(AspectChange::table), CHECK_ALPHA);
    for row in rows {
        let is_edited = !row.edits.is_empty();
        row.checks.retain(|check| {
            let is_worse = check.drop() > 0.0 && (is_edited || !is_slight(&check.old, &check.new, suite_p_value));
            (is_worse || check.old.decided() == 0) && (errors_matter || check.aspect != Aspect::Timeout)
        });
        let has_broken_check = row.checks.iter().filter(can_prove).any(|check| check.table().p_value() <= level);
        let has_lost_its_verdict = errors_matter && row.old.passed > 0 && row.new.decided() == 0 && row.new.errored > 0;
        let is_allowed = row.meets_its_rate == Some(true) && !is_edited;
        row.change = match row.change {
            change if !row.blocks || change == Change::Regressed => change,
            _ if has_broken_check => Change::Regressed,
            Change::Worse if is_allowed => Change::Noise,
            change if is_allowed && row.new.errored == 0 => change,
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
