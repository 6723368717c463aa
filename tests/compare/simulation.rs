//! The gate against agents whose true pass rates are known. `--nocapture` prints the table of docs/comparing.md,
//! and `TRIALS=2000` makes it as exact.

use etude::compare::{Comparison, Gate, GateOptions, Replays, Verdict};
use etude::transcript::Status;
use fastrand::Rng;

use crate::made::run_of;

/// Shares of the trials, and the mean number of replayed conversations.
#[derive(Debug, Default)]
struct Figures {
    regressed: f64,
    inconclusive: f64,
    /// Named `s0`.
    named: f64,
    /// Named some other scenario.
    named_another: f64,
    replays: f64,
}

#[derive(Clone, Copy)]
struct Setting {
    scenarios: usize,
    baseline_repeats: usize,
    baseline_plays: bool,
}

const USUAL: Setting = Setting { scenarios: 50, baseline_repeats: 1, baseline_plays: true };

/// Beta(0.35, 0.35), by Jöhnk's method. Like gpt-4o on tau-bench's airline tasks, it passes half of all plays and
/// two plays in a row 39% of the time.
fn noisy(rng: &mut Rng) -> f64 {
    loop {
        let [x, y] = [rng.f64(), rng.f64()].map(|draw| draw.powf(1.0 / 0.35));
        if x + y <= 1.0 {
            return x / (x + y);
        }
    }
}

/// `rates` gives a scenario's true pass rate for the baseline and for the candidate.
fn simulate(name: &str, setting: Setting, rates: impl Fn(usize, &mut Rng) -> (f64, f64)) -> Figures {
    let trials = std::env::var("TRIALS").map_or(500, |trials| trials.parse().unwrap());
    let (mut rng, mut figures, share) = (Rng::with_seed(5), Figures::default(), 1.0 / f64::from(trials));
    for _ in 0..trials {
        let rates: Vec<(f64, f64)> = (0..setting.scenarios).map(|at| rates(at, &mut rng)).collect();
        let mut play = |rate: f64| Status::of(rng.f64() < rate);
        let old: Vec<_> =
            rates.iter().map(|rate| (0..setting.baseline_repeats).map(|_| play(rate.0)).collect()).collect();
        let new: Vec<_> = rates.iter().map(|rate| vec![play(rate.1)]).collect();
        // The gate is not told that an unchanged agent is unchanged.
        let stored = Comparison::of(&run_of("old", &old), &run_of("new", &new));
        let mut gate = Gate::new(stored, GateOptions { baseline_plays: setting.baseline_plays, confirm_fixes: false });
        while let round @ [_, ..] = gate.next_round().as_slice() {
            for ask in round {
                let (old, new) = rates[ask.scenario_id[1..].parse::<usize>().unwrap()];
                gate.record(ask, setting.baseline_plays.then(|| play(old)), play(new));
                figures.replays += share * if setting.baseline_plays { 2.0 } else { 1.0 };
            }
        }
        let settled = gate.comparison(Some(Replays::default()), None);
        let count = |happened: bool| if happened { share } else { 0.0 };
        figures.regressed += count(settled.verdict == Verdict::Regressed);
        figures.inconclusive += count(settled.verdict == Verdict::Inconclusive);
        figures.named += count(settled.regressed.iter().any(|id| id == "s0"));
        figures.named_another += count(settled.regressed.iter().any(|id| id != "s0"));
    }
    println!("{name}: {figures:.3?}");
    figures
}

fn unchanged(_: usize, rng: &mut Rng) -> (f64, f64) {
    let rate = noisy(rng);
    (rate, rate)
}

fn one_broken(at: usize, rng: &mut Rng) -> (f64, f64) {
    if at == 0 { (0.95, 0.05) } else { unchanged(at, rng) }
}

#[test]
fn an_unchanged_agent_is_rarely_blocked() {
    let small = Setting { scenarios: 8, ..USUAL };
    for figures in [
        simulate("unchanged, 50 noisy", USUAL, unchanged),
        simulate("unchanged, 8 noisy", small, unchanged),
        simulate("unchanged, 50 at 95%", USUAL, |_, _| (0.95, 0.95)),
        simulate("unchanged, 8 at 95%", small, |_, _| (0.95, 0.95)),
    ] {
        assert!(figures.regressed + figures.inconclusive <= 0.05, "{figures:?}");
    }
    assert!(simulate("unchanged, 50 at 50%", USUAL, |_, _| (0.5, 0.5)).regressed <= 0.055);
}

#[test]
fn one_broken_scenario_is_named_cheaply() {
    let figures = simulate("one falls from 95% to 5%", USUAL, one_broken);
    assert!(figures.named >= 0.85 && figures.named_another <= 0.03, "{figures:?}");
    assert!(50.0 + figures.replays <= 130.0, "{figures:?}");
}

#[test]
fn a_slip_of_everything_is_caught() {
    assert!(simulate("all 50 fall to 75%", USUAL, |_, _| (0.95, 0.75)).regressed >= 0.8);
    assert!(simulate("all 8 fall to 75%", Setting { scenarios: 8, ..USUAL }, |_, _| (0.95, 0.75)).regressed >= 0.55);
}

#[test]
fn an_outside_agent_is_held_against_stored_repeats() {
    let outside = Setting { baseline_repeats: 5, baseline_plays: false, ..USUAL };
    assert!(simulate("outside, unchanged", outside, unchanged).regressed <= 0.03);
    let broken = simulate("outside, one falls", outside, one_broken);
    assert!(broken.named >= 0.55 && broken.regressed + broken.inconclusive >= 0.9, "{broken:?}");
}

#[test]
fn a_scenario_that_half_breaks_is_sometimes_named() {
    let half_broken = |at, rng: &mut Rng| if at == 0 { (0.95, 0.5) } else { unchanged(at, rng) };
    let figures = simulate("one falls from 95% to 50%", USUAL, half_broken);
    assert!(figures.named >= 0.08, "{figures:?}");
}
