//! Reads a settlement of Etude 0.1.0, which stored its pairs and not its findings. These are that release's rules and
//! figures, so that a verdict once given stays. They must never change, and no new verdict comes from them.

use std::collections::HashMap;

use super::gate::{Findings, RowFinding};
use super::stats::Table;
use super::{Change, Comparison, GateOptions, Replayed, ScenarioRow, Verdict};
use crate::record::Part;
use crate::transcript::Status;

type Pair = (String, Option<Status>, Status);

struct Case<'a> {
    row: &'a ScenarioRow,
    /// Whether it was asked if it broke, or else if it was fixed.
    broke: Option<bool>,
    answer: Option<bool>,
    evidence: f64,
    fresh: Replayed,
    pairs: usize,
    errors: usize,
}

pub(super) fn findings(stored: &Comparison, options: GateOptions, pairs: &[Pair]) -> Findings {
    let plays = options.baseline_plays;
    let same_agent = plays && stored.same_agent;
    let mut cases: HashMap<&str, Case<'_>> =
        stored.scenarios.iter().map(|row| (row.id.as_str(), Case::new(row, options))).collect();
    let rivals = [false, true].map(|broke| {
        let could_change = |row: &ScenarioRow| (if broke { row.old.passed } else { row.old.failed }) > 0;
        let is_rival = |case: &&Case<'_>| match plays {
            true => case.broke == Some(broke),
            false => (case.row.counts() || case.broke.is_some()) && could_change(case.row),
        };
        cases.values().filter(is_rival).count()
    });
    let (mut slip, mut lean) = (1.0, 0.0);
    for (id, old, new) in pairs {
        let Some(case) = cases.get_mut(id.as_str()) else { continue };
        let decided = case.record(*old, *new, 0.03 / rivals[usize::from(case.broke == Some(true))] as f64, same_agent);
        if let Some((old, new)) = decided.filter(|_| !same_agent && case.row.blocks && slip < 40.0) {
            slip *= if old == new { 1.0 } else { odds(old, 0.8) };
            lean += f64::from(i8::from(old) - i8::from(new)) - 0.1;
        }
    }
    let slipped = slip >= 40.0;
    let proven = is_proven(stored, plays, pairs);
    let afresh = !proven && plays && cases.values().any(|case| case.pairs > 0);

    let finding = |case: &Case<'_>| {
        let change = match (case.broke, case.answer) {
            (Some(false), Some(true)) => Change::Improved,
            (Some(true), _) if proven => case.row.by_passes,
            (Some(true), Some(true)) => Change::Regressed,
            (Some(true), Some(false)) if case.fails_on_both() => Change::FailsOnBoth,
            (Some(true), Some(false)) if !slipped || case.fresh.old.passed <= case.fresh.new.passed => Change::Noise,
            (Some(true), _) if afresh => Change::Worse,
            _ => case.row.by_passes,
        };
        let replays = (case.pairs + case.errors > 0).then_some(case.fresh);
        (case.row.id.clone(), RowFinding { change, replays, checks: Some(Vec::new()) })
    };
    let telling = || cases.values().filter(|case| case.row.counts() && !case.fails_on_both());
    let stored_lean: f64 = telling().map(|case| (case.row.drop() - 0.1) * case.row.table().pairs()).sum();
    let leans_down = (plays && !proven && !same_agent && telling().any(|case| case.broke == Some(true)))
        && stored_lean.min(3.0) + lean > -1.5;
    let [errors, played] = [0, 1].map(|at| cases.values().map(|case| [case.errors, case.pairs][at]).sum::<usize>());
    let is_spent = |case: &Case<'_>| case.errors >= 3 || case.row.by_passes == Change::FailsOnBoth;
    let is_open = cases.values().any(|case| case.broke == Some(true) && case.answer.is_none())
        || (leans_down && (slip >= 8.0 || errors > played.max(7) || telling().all(is_spent)));
    let improved = stored.trend.filter(|trend| *trend == Verdict::Improved);
    Findings {
        rows: cases.values().map(finding).collect(),
        trend: if afresh { slipped.then_some(Verdict::Regressed).or(improved) } else { stored.trend },
        doubt: is_open.then(|| "replays have not settled it".into()),
        failing_new: stored.failing_new.clone(),
        notes: vec!["Etude 0.1.0 settled this, by its own rules.".into()],
    }
}

/// The runs showed a regression, and the first few pairs did not withdraw it.
fn is_proven(stored: &Comparison, baseline_plays: bool, pairs: &[Pair]) -> bool {
    let with = |change| stored.scenarios.iter().filter(|row| row.by_passes == change).count();
    let accused = match with(Change::Regressed) {
        0 if stored.trend == Some(Verdict::Regressed) => with(Change::Worse),
        0 => return false,
        broken => broken,
    };
    let is_unnoticed = |part: &Part| matches!(part, Part::Backend | Part::McpTools);
    let like_for_like = stored.scenarios.iter().all(|row| row.edits.parts().iter().all(is_unnoticed));
    let old = |status| pairs.iter().take(accused.clamp(3, 8)).any(|(_, old, _)| *old == Some(status));
    !baseline_plays || (like_for_like && (old(Status::Pass) || !old(Status::Fail)))
}

impl<'a> Case<'a> {
    fn new(row: &'a ScenarioRow, options: GateOptions) -> Self {
        let broke = match row.by_passes {
            Change::Regressed | Change::Worse => Some(true),
            Change::Better if options.confirm_fixes => Some(false),
            _ => None,
        };
        let was_unreliable = row.old.failed >= 2 && row.old.pass_rate().is_some_and(|rate| rate <= 0.6);
        let answer = (!options.baseline_plays && row.by_passes == Change::Worse && was_unreliable).then_some(false);
        Self { row, broke, answer, evidence: 1.0, fresh: Replayed::default(), pairs: 0, errors: 0 }
    }

    /// Gives whether each side passed, if both played and reached a verdict.
    fn record(&mut self, old: Option<Status>, new: Status, level: f64, same_agent: bool) -> Option<(bool, bool)> {
        old.into_iter().for_each(|old| self.fresh.old.add(old, None));
        self.fresh.new.add(new, None);
        let (old @ (None | Some(Some(_))), Some(new)) = (old.map(Status::passed), new.passed()) else {
            self.errors += 1;
            return None;
        };
        let old = old.flatten();
        self.pairs += 1;
        if let Some(broke) = self.broke.filter(|_| self.answer != Some(true)) {
            self.evidence *= old.map_or(1.0, |old| odds(old == broke, 0.9)) * odds(new != broke, 0.9);
            let shows = |table: Table| if broke { table } else { table.swapped() }.p_value() <= level;
            let is_proven = match old {
                None => shows(Table::new(&self.row.old, &self.row.new.plus(&self.fresh.new))),
                Some(_) if same_agent => false,
                Some(_) if self.evidence * level >= 1.0 => true,
                Some(_) => !broke && self.pairs == 10 && shows(Table::new(&self.fresh.old, &self.fresh.new)),
            };
            if is_proven {
                self.answer = Some(true);
            } else if broke && (self.evidence < 0.1 || (same_agent && self.pairs >= 2)) {
                self.answer = Some(false);
            }
        }
        old.zip(Some(new))
    }

    fn fails_on_both(&self) -> bool {
        let Replayed { old, new } = self.fresh;
        self.broke == Some(true) && old.passed + new.passed == 0 && old.failed.min(new.failed) >= 2
    }
}

fn odds(as_bet: bool, chance: f64) -> f64 {
    2.0 * if as_bet { chance } else { 1.0 - chance }
}
