//! E-values: evidence that stays valid however often it is looked at. Between equal agents, the chance that one ever
//! reaches 1/α is at most α. An average of e-values is one too.

use crate::record::Tally;

/// A bet on how often the better side passes, and how often the worse.
pub(super) type Bet = (f64, f64);

const FULL_BREAK: Bet = (0.9, 0.1);
const HALF_BREAK: Bet = (0.95, 0.5);
/// A drop may be of any size. A fix is replayed only on request, to see a rate.
pub(super) const BREAK: &[Bet] = &[FULL_BREAK, HALF_BREAK];
pub(super) const SHARP: &[Bet] = &[FULL_BREAK];

/// A new scenario that passes as rarely as the second rate is failing, and as often as the first is sound.
const NEWCOMER: Bet = (0.9, 0.3);
/// The suite's e-value bets that four in five of the pairs that disagree go one way.
const SUITE_BET: f64 = 0.8;

/// That one side is worse than the other, averaged over some bets.
pub(super) struct Evidence(Vec<(Bet, f64)>);

impl Evidence {
    pub(super) fn new(bets: &[Bet]) -> Self {
        Self(bets.iter().map(|bet| (*bet, 1.0)).collect())
    }

    pub(super) fn value(&self) -> f64 {
        self.0.iter().map(|(_, value)| value).sum::<f64>() / self.0.len() as f64
    }

    /// Multiplies by the chance of these plays under the bet, over their chance if both sides were at its midpoint.
    /// A side that did not play is `None`.
    pub(super) fn add(&mut self, better: Option<bool>, worse: Option<bool>) {
        for ((high, low), value) in &mut self.0 {
            let middle = (*high + *low) / 2.0;
            let odds = |passed: Option<bool>, rate| passed.map_or(1.0, |it| chance(it, rate) / chance(it, middle));
            *value *= odds(better, *high) * odds(worse, *low);
        }
    }
}

/// That a new scenario with these plays is failing, and not sound and unlucky.
pub(super) fn of_failing(plays: &Tally) -> f64 {
    for_the_worse_rate(plays, NEWCOMER)
}

/// That a candidate with these plays fails half of the time, and not just now and then.
pub(super) fn of_half_break(plays: &Tally) -> f64 {
    for_the_worse_rate(plays, HALF_BREAK)
}

fn for_the_worse_rate(plays: &Tally, (better, worse): Bet) -> f64 {
    let weight = |passed, plays: usize| plays as f64 * (chance(passed, worse) / chance(passed, better)).ln();
    (weight(true, plays.passed) + weight(false, plays.failed)).exp()
}

/// What a pair multiplies the suite's e-value by.
pub(super) fn of_suite(better: bool, worse: bool) -> f64 {
    if better == worse { 1.0 } else { 2.0 * chance(better, SUITE_BET) }
}

fn chance(passed: bool, rate: f64) -> f64 {
    if passed { rate } else { 1.0 - rate }
}
