//! Exact tests on counts of passes. If two runs are of one agent, each scenario's passes are dealt between them at
//! random, so the baseline's share is hypergeometric.

use std::ops::RangeInclusive;

use serde::Serializer;
use statrs::distribution::{ContinuousCDF, Normal};
use statrs::function::factorial::ln_binomial;

use crate::record::Tally;

/// One scenario's passes and decided plays on each side, the baseline's first.
#[derive(Clone, Copy, Debug)]
pub(super) struct Table {
    passed: [u64; 2],
    played: [u64; 2],
}

impl Table {
    pub(super) fn new(old: &Tally, new: &Tally) -> Self {
        Self { passed: [old, new].map(|side| side.passed as u64), played: [old, new].map(|side| side.decided() as u64) }
    }

    pub(super) fn swapped(self) -> Self {
        Self { passed: [self.passed[1], self.passed[0]], played: [self.played[1], self.played[0]] }
    }

    /// With more plays by the candidate, all of which fail.
    pub(super) fn with_failures(self, more: usize) -> Self {
        Self { played: [self.played[0], self.played[1] + more as u64], ..self }
    }

    /// Fisher's one-sided test for a drop.
    pub(super) fn p_value(self) -> f64 {
        (self.passed[0]..=*self.shares().end()).map(|share| self.chance_of(share)).sum::<f64>().min(1.0)
    }

    /// How many pairs of plays it is worth.
    pub(super) fn pairs(self) -> f64 {
        let [old, new] = self.played.map(|played| played as f64);
        2.0 * old * new / (old + new)
    }

    fn rates(self) -> [f64; 2] {
        [0, 1].map(|side| self.passed[side] as f64 / self.played[side] as f64)
    }

    /// The numbers of passes that could have fallen to the baseline.
    fn shares(self) -> RangeInclusive<u64> {
        let passes = self.passed[0] + self.passed[1];
        passes.saturating_sub(self.played[1])..=passes.min(self.played[0])
    }

    fn chance_of(self, share: u64) -> f64 {
        let ([old, new], passes) = (self.played, self.passed[0] + self.passed[1]);
        (ln_binomial(old, share) + ln_binomial(new, passes - share) - ln_binomial(old + new, passes)).exp()
    }
}

/// The exact one-sided test for a drop over all scenarios. With one play a side it is the sign test.
pub(super) fn drop_p_value(tables: &[Table]) -> f64 {
    // Dropping tails this thin keeps the work near linear for large suites.
    const NEGLIGIBLE: f64 = 1e-18;
    // `chances[i]` is the chance that the baseline gets `least + i` passes.
    let (mut chances, mut least) = (vec![1.0], 0);
    for table in tables {
        least += table.shares().start();
        if table.shares().start() == table.shares().end() {
            continue;
        }
        let mut next = vec![0.0; chances.len() + table.shares().count() - 1];
        for (offset, chance) in table.shares().map(|share| table.chance_of(share)).enumerate() {
            next[offset..].iter_mut().zip(&chances).for_each(|(sum, so_far)| *sum += chance * so_far);
        }
        while next.pop_if(|chance| *chance < NEGLIGIBLE).is_some() {}
        let thin = next.iter().take_while(|chance| **chance < NEGLIGIBLE).count();
        least += thin as u64;
        chances = next.split_off(thin);
    }
    let observed: u64 = tables.iter().map(|table| table.passed[0]).sum();
    chances.iter().skip(observed.saturating_sub(least) as usize).fold(0.0, |sum, chance| sum + chance).min(1.0)
}

/// The level at which each table may be tested for a total risk of `alpha`. Tables that could never reach it, such
/// as those where every play passed, take no share (Tarone's correction).
pub(super) fn level_for_each(tables: impl Iterator<Item = Table>, alpha: f64) -> f64 {
    let mut lowest: Vec<f64> = tables.map(|table| table.chance_of(*table.shares().end())).collect();
    lowest.sort_by(f64::total_cmp);
    let mut shares = 1;
    while lowest.get(shares).is_some_and(|&p_value| p_value <= alpha / shares as f64) {
        shares += 1;
    }
    alpha / shares as f64
}

/// The fall in pass rate that [`drop_p_value`] finds four times in five, by the normal approximation.
pub(super) fn detectable_drop(tables: &[Table], alpha: f64) -> Option<f64> {
    let pairs: f64 = tables.iter().map(|table| table.pairs()).sum();
    let average = |figure: &dyn Fn([f64; 2], Table) -> f64| {
        tables.iter().map(|&table| figure(table.rates(), table) * table.pairs()).sum::<f64>() / pairs
    };
    // How often two plays of one agent disagree: seen between repeats, or in flips that went both ways.
    let between_repeats = average(&|rates, table| {
        let spread = |side: usize| match table.played[side] as f64 {
            ..2.0 => 0.0,
            plays => rates[side] * (1.0 - rates[side]) * plays / (plays - 1.0),
        };
        spread(0) + spread(1)
    });
    let (falls, rises) =
        (average(&|[old, new], _| (old - new).max(0.0)), average(&|[old, new], _| (new - old).max(0.0)));
    let noise = between_repeats.max(2.0 * falls.min(rises));
    let [z_alpha, z_power] = [1.0 - alpha, 0.8].map(|level| Normal::standard().inverse_cdf(level));
    let is_found = |drop: &f64| {
        let flips = (noise + drop).min(1.0);
        drop * pairs.sqrt() >= z_alpha * flips.sqrt() + z_power * (flips - drop * drop).sqrt()
    };
    let room = average(&|[old, _], _| old);
    (1..=100).map(|points| f64::from(points) / 100.0).take_while(|drop| *drop <= room + 1e-9).find(is_found)
}

/// The fall in a pass rate, or none when a side does not say.
pub(super) fn fall(old: &Tally, new: &Tally) -> f64 {
    old.pass_rate().zip(new.pass_rate()).map_or(0.0, |(old, new)| old - new)
}

pub(super) fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

pub(super) fn counts<S: Serializer>(tally: &Tally, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map([("passed", tally.passed), ("failed", tally.failed), ("errored", tally.errored)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(old: (u64, u64), new: (u64, u64)) -> Table {
        Table { passed: [old.0, new.0], played: [old.1, new.1] }
    }

    #[test]
    fn one_table_is_fishers_test() {
        let tea = table((9, 10), (3, 10));
        assert!((tea.p_value() - 0.009_883).abs() < 1e-6);
        assert!((drop_p_value(&[tea]) - tea.p_value()).abs() < 1e-12);
    }

    #[test]
    fn single_plays_are_the_sign_test() {
        let flips = |worse, better| {
            let tables = [(table((1, 1), (0, 1)), worse), (table((0, 1), (1, 1)), better), (table((1, 1), (1, 1)), 30)];
            drop_p_value(&tables.iter().flat_map(|&(table, times)| vec![table; times]).collect::<Vec<_>>())
        };
        assert!((flips(7, 0) - 1.0 / 128.0).abs() < 1e-12);
        assert!((flips(8, 2) - 56.0 / 1024.0).abs() < 1e-12);
        assert!((flips(1000, 1000) - 0.508_919_5).abs() < 1e-6);
        assert!(flips(2000, 0) < 1e-15 && flips(0, 2000) > 0.999_999);
    }
}
