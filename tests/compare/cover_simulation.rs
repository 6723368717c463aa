//! `cover` against suites in which it is known what protects what. `--nocapture` prints the table of docs/coverage.md,
//! and `TRIALS=200` makes it as exact.

use std::collections::HashSet;

use etude::compare::{CoverSearch, Probe, Strategy, Way};
use etude::transcript::Status;
use fastrand::Rng;

use crate::made::{outcome, trials};

const RULES: usize = 40;
const SCENARIOS: usize = 20;

/// Shares of the protected rules and of the others, and the mean plays of a scenario.
#[derive(Debug, Default)]
struct Figures {
    found: f64,
    others_marked: f64,
    plays: f64,
}

/// `needs` lists how many rules a scenario may depend on. The agent obeys half of those even when they are removed.
fn simulate(needs: &[usize], [whole, broken]: [f64; 2], trials: u64) -> Figures {
    let [mut protected, mut found, mut marked, mut plays] = [0; 4];
    for seed in 0..trials {
        let mut rng = Rng::with_seed(seed);
        let needed: Vec<Vec<usize>> =
            (0..SCENARIOS).map(|at| (0..needs[at % needs.len()]).map(|_| rng.usize(..RULES)).collect()).collect();
        let probe = |at: usize| Probe {
            scenario_id: at.to_string(),
            by_reversal: (0..RULES).collect(),
            by_removal: (0..RULES).collect(),
            named_rule: None,
        };
        let mut search = CoverSearch::new((0..SCENARIOS).map(probe));
        while let round @ [_, ..] = search.next_round().as_slice() {
            for trial in round {
                let weakened = &trial.variants[0];
                let is_broken = |rule: &usize| {
                    weakened.rules.contains(rule) && (weakened.way == Way::Reversal || rule.is_multiple_of(2))
                };
                let rate = if needed[trial.tag].iter().any(is_broken) { broken } else { whole };
                search.record(trial, &[&outcome(Status::of(rng.f64() < rate))]);
                plays += 1;
            }
        }
        let truth: HashSet<usize> = needed.into_iter().flatten().collect();
        let told: HashSet<usize> =
            search.found().flat_map(|(_, it)| it.protected.iter().map(|(rule, _)| *rule)).collect();
        protected += truth.len();
        found += told.intersection(&truth).count();
        marked += told.difference(&truth).count();
    }
    let figures = Figures {
        found: found as f64 / protected.max(1) as f64,
        others_marked: marked as f64 / (RULES * trials as usize - protected) as f64,
        plays: plays as f64 / (SCENARIOS as f64 * trials as f64),
    };
    println!("{needs:?} rules a scenario, {whole} to {broken}: {figures:.3?}");
    figures
}

#[test]
fn simulation_of_noisy_scenarios() {
    for (needs, rates) in
        [(&[1][..], [0.95, 0.05]), (&[0, 1, 2], [0.95, 0.05]), (&[1], [0.9, 0.1]), (&[0, 1, 2], [0.9, 0.1])]
    {
        let Figures { found, others_marked, plays } = simulate(needs, rates, trials(30));
        assert!(found >= 0.95 && others_marked <= 0.02 && plays <= 25.0);
    }
}

#[test]
fn simulation_of_harder_scenarios() {
    for (needs, rates, least_found) in
        [(&[3][..], [0.95, 0.05], 0.95), (&[1], [0.9, 0.4], 0.4), (&[0], [0.5, 0.5], 0.0)]
    {
        let Figures { found, others_marked, .. } = simulate(needs, rates, trials(10));
        assert!(found >= least_found && others_marked <= 0.03);
    }
}
