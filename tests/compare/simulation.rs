//! The gate against agents whose true pass rates are known. `--nocapture` prints the table of docs/comparing.md,
//! and `TRIALS=2000` makes it as exact. The floors sit just under its figures, by what fewer trials can stray.

use std::sync::Arc;

use etude::compare::{Change, Comparison, Gate, GateOptions, Replays, Strategy};
use etude::record::Run;
use etude::transcript::{Fault, FaultSource, Outcome, Status};
use fastrand::Rng;

use crate::made::{outcome, run_of};

/// Of all plays, on both sides. Half of them are timeouts.
const ERROR_RATE: f64 = 0.02;

/// Shares of the trials, and the mean number of replayed conversations.
#[derive(Debug, Default)]
struct Figures {
    /// Exit code 1.
    regressed: f64,
    /// Exit code 2.
    inconclusive: f64,
    /// Named `s0` as broken.
    named: f64,
    /// Named some other scenario.
    named_another: f64,
    replays: f64,
}

#[derive(Clone, Copy)]
struct Setting {
    scenarios: usize,
    /// Of the baseline's run and of the candidate's.
    repeats: [usize; 2],
    baseline_plays: bool,
    /// Scenarios that the baseline lacks.
    added: usize,
    /// The candidate's rates are the provider's doing, so the baseline's agent has them too in replays.
    drifts: bool,
}

const USUAL: Setting = Setting { scenarios: 50, repeats: [1, 1], baseline_plays: true, added: 0, drifts: false };

impl Figures {
    fn blocked(&self) -> f64 {
        self.regressed + self.inconclusive
    }
}

fn sized(scenarios: usize) -> Setting {
    Setting { scenarios, ..USUAL }
}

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

fn play(rate: f64, rng: &mut Rng) -> Outcome {
    match rng.f64() < ERROR_RATE {
        true => Fault::new(if rng.bool() { FaultSource::Timeout } else { FaultSource::Provider }, "").into(),
        false => outcome(Status::of(rng.f64() < rate)),
    }
}

/// A run to be played again in each trial, since making one takes longer than gating it.
fn blank_run(prompt: &str, scenarios: usize, repeats: usize) -> Run {
    let mut run = run_of(prompt, &vec![vec![Status::Pass; repeats]; scenarios]);
    Arc::make_mut(&mut run.suite).max_error_rate = 0.5;
    run
}

/// `rates` gives a scenario's true pass rate for the baseline and for the candidate.
fn simulate(name: &str, setting: Setting, rates: impl Fn(usize, &mut Rng) -> [f64; 2]) -> Figures {
    let Setting { scenarios, repeats, baseline_plays, added, drifts } = setting;
    let trials: usize = std::env::var("TRIALS").map_or(1000, |trials| trials.parse().unwrap());
    // Larger suites take longer, and so get fewer.
    let trials = trials / (scenarios as f64 / 50.0).sqrt().max(1.0) as usize;
    let (mut rng, mut figures, share) = (Rng::with_seed(5), Figures::default(), 1.0 / trials as f64);
    // The gate is not told that an unchanged agent is unchanged.
    let mut runs = [blank_run("old", scenarios - added, repeats[0]), blank_run("new", scenarios, repeats[1])];
    for _ in 0..trials {
        let rates: Vec<[f64; 2]> = (0..scenarios).map(|at| rates(at, &mut rng)).collect();
        for (side, run) in runs.iter_mut().enumerate() {
            for (at, played) in run.conversations.iter_mut().enumerate() {
                played.outcome = play(rates[at / repeats[side]][side], &mut rng);
            }
        }
        let stored = Comparison::of(&runs[0], &runs[1]);
        let mut gate = Gate::new(stored, GateOptions { baseline_plays, confirm_fixes: false });
        while let round @ [_, ..] = gate.next_round().as_slice() {
            for ask in round {
                let [then, now] = rates[ask.scenario_id[1..].parse::<usize>().unwrap()];
                let [old, new] = [if drifts { now } else { then }, now].map(|rate| play(rate, &mut rng));
                gate.record(ask, &[&new, &old][..ask.variants.len()]);
                figures.replays += share * ask.variants.len() as f64;
            }
        }
        let settled = gate.comparison(Some(Replays::default()), None);
        let (exit_code, _) = settled.gate(&runs[1]);
        let broken = || settled.scenarios.iter().filter(|row| row.change == Change::Regressed);
        let count = |happened: bool| if happened { share } else { 0.0 };
        figures.regressed += count(exit_code == 1);
        figures.inconclusive += count(exit_code == 2);
        figures.named += count(broken().any(|row| row.id == "s0"));
        figures.named_another += count(broken().any(|row| row.id != "s0"));
    }
    println!("{name}, {trials} trials: {figures:.3?}");
    figures
}

fn unchanged(_: usize, rng: &mut Rng) -> [f64; 2] {
    [noisy(rng); 2]
}

fn one_falls_to(rate: f64) -> impl Fn(usize, &mut Rng) -> [f64; 2] {
    move |at, rng| if at == 0 { [0.95, rate] } else { unchanged(at, rng) }
}

#[test]
fn an_unchanged_agent_is_rarely_blocked() {
    for (figures, ceiling) in [
        (simulate("unchanged, 8 noisy", sized(8), unchanged), 0.02),
        (simulate("unchanged, 50 noisy", USUAL, unchanged), 0.03),
        (simulate("unchanged, 50 noisy, 5 repeats", Setting { repeats: [5, 5], ..USUAL }, unchanged), 0.04),
        (simulate("unchanged, 8 at 95%", sized(8), |_, _| [0.95; 2]), 0.01),
        (simulate("unchanged, 50 at 95%", USUAL, |_, _| [0.95; 2]), 0.01),
        (simulate("unchanged, 20 at 90% and 5 added", Setting { added: 5, ..sized(25) }, |_, _| [0.9; 2]), 0.02),
    ] {
        assert!(figures.blocked() <= ceiling, "{figures:?}");
    }
}

#[test]
fn an_unchanged_agent_is_rarely_blocked_in_a_large_suite() {
    for scenarios in [500, 5000] {
        let figures = simulate(&format!("unchanged, {scenarios} noisy"), sized(scenarios), unchanged);
        assert!(figures.blocked() <= 0.04, "{figures:?}");
    }
}

#[test]
fn coin_tosses_are_rarely_blocked_at_any_size() {
    for scenarios in [8, 50, 500, 5000] {
        let figures = simulate(&format!("unchanged, {scenarios} at 50%"), sized(scenarios), |_, _| [0.5; 2]);
        assert!(figures.blocked() <= 0.04, "{figures:?}");
    }
}

#[test]
fn one_broken_scenario_is_named_cheaply() {
    let figures = simulate("one falls from 95% to 5%", USUAL, one_falls_to(0.05));
    assert!(figures.named >= 0.88 && figures.named_another <= 0.03, "{figures:?}");
    assert!(50.0 + figures.replays <= 120.0, "{figures:?}");
}

#[test]
fn a_scenario_that_half_breaks_is_often_named() {
    let once = simulate("one falls from 95% to 50%", USUAL, one_falls_to(0.5));
    let repeated = simulate("the same at 5 repeats", Setting { repeats: [5, 5], ..USUAL }, one_falls_to(0.5));
    assert!(once.named >= 0.38 && repeated.named >= 0.74, "{once:?} {repeated:?}");
}

#[test]
fn a_slip_of_everything_is_caught() {
    let [many, few] =
        [50, 8].map(|size| simulate(&format!("all {size} fall to 75%"), sized(size), |_, _| [0.95, 0.75]));
    assert!(many.regressed >= 0.98 && few.regressed >= 0.80, "{many:?} {few:?}");
}

#[test]
fn an_outside_agent_is_held_against_stored_repeats() {
    let outside = Setting { repeats: [5, 1], baseline_plays: false, ..USUAL };
    let same = simulate("outside, unchanged", outside, unchanged);
    let broken = simulate("outside, one falls", outside, one_falls_to(0.05));
    assert!(same.blocked() <= 0.02, "{same:?}");
    assert!(broken.named >= 0.88, "{broken:?}");
}

#[test]
fn a_drift_that_strikes_both_agents_is_blocked() {
    let drifting = |scenarios| Setting { drifts: true, ..sized(scenarios) };
    let few = simulate("drift, all 10 fall to 50%", drifting(10), |_, _| [0.95, 0.5]);
    let many = simulate("drift, all 50 fall to 75%", drifting(50), |_, _| [0.95, 0.75]);
    assert!(few.blocked() >= 0.52 && many.blocked() >= 0.82, "{few:?} {many:?}");
}
