//! Blame against agents whose guilty edits are known. `--nocapture` prints the table of docs/blame.md, and
//! `TRIALS=2000` makes it as exact.

use etude::compare::{Aspect, BlameSearch, Edit, FindingVerdict, Strategy};
use etude::transcript::Status;
use fastrand::Rng;

use crate::made::{outcome, trials};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Guilt {
    One,
    Together,
    Each,
    None,
}

/// Shares of the trials, and the mean number of plays.
#[derive(Debug, Default)]
struct Figures {
    right: f64,
    innocent: f64,
    plays: f64,
}

fn simulate(edits: usize, guilt: Guilt, [whole, broken]: [f64; 2], trials: u64) -> Figures {
    let mut figures = Figures::default();
    for seed in 0..trials {
        let mut rng = Rng::with_seed(seed);
        let mut guilty: Vec<usize> = (0..edits).collect();
        rng.shuffle(&mut guilty);
        guilty.truncate(match guilt {
            Guilt::None => 0,
            Guilt::One => 1,
            _ => 2,
        });
        guilty.sort_unstable();
        let all = (0..edits).map(|line| Edit { line: Some(line), ..Edit::default() }).collect();
        let mut search = BlameSearch::new(all, [("s".into(), Aspect::Verdict)]);
        while let round @ [_, ..] = search.next_round().as_slice() {
            for trial in round {
                let play = |undone: &Vec<usize>| {
                    let mut applied = guilty.iter().map(|edit| !undone.contains(edit));
                    let is_broken = if guilt == Guilt::Together { applied.all(|it| it) } else { applied.any(|it| it) };
                    outcome(Status::of(rng.f64() < if is_broken { broken } else { whole }))
                };
                let outcomes: Vec<_> = trial.variants.iter().map(play).collect();
                figures.plays += outcomes.len() as f64 / trials as f64;
                search.record(trial, &outcomes.iter().collect::<Vec<_>>());
            }
        }
        let finding = search.blame().findings.remove(0);
        let named: Vec<usize> = finding.edits.iter().filter_map(|edit| edit.line).collect();
        let is_right = named == guilty
            && finding.verdict != FindingVerdict::Unsettled
            && finding.together == (guilt == Guilt::Together);
        figures.right += f64::from(is_right) / trials as f64;
        figures.innocent += f64::from(named.iter().any(|edit| !guilty.contains(edit))) / trials as f64;
    }
    println!("{edits} edits, {guilt:?}, {whole} to {broken}: {figures:.3?}");
    figures
}

/// The fewest plays with which undoing each edit in turn, equally often, picks the guilty one as often as `right`.
fn one_at_a_time(edits: usize, [whole, broken]: [f64; 2], right: f64) -> usize {
    let mut rng = Rng::with_seed(0);
    let suffices = |each: &usize| {
        let mut passes = |rate: f64| (0..*each).filter(|_| rng.f64() < rate).count() as f64 + rng.f64() / 2.0;
        let wins = (0..2000).filter(|_| {
            let guilty = passes(whole);
            (1..edits).all(|_| passes(broken) < guilty)
        });
        wins.count() as f64 / 2000.0 >= right.min(0.999)
    };
    (1..).find(suffices).unwrap() * edits
}

#[test]
fn simulation_of_one_guilty_edit() {
    for (edits, usual) in [(8, 200), (32, 40)] {
        for (rates, least_right, most_plays) in [([0.95, 0.05], 0.95, 30.0), ([0.9, 0.4], 0.85, 90.0)] {
            let Figures { right, innocent, plays } = simulate(edits, Guilt::One, rates, trials(usual));
            println!("  one at a time: {}", one_at_a_time(edits, rates, right));
            assert!(right >= least_right && innocent <= 0.03 && plays <= most_plays);
        }
    }
}

#[test]
fn simulation_of_two_guilty_edits() {
    for (edits, usual) in [(8, 100), (32, 20)] {
        for guilt in [Guilt::Together, Guilt::Each] {
            let Figures { right, innocent, .. } = simulate(edits, guilt, [0.95, 0.05], trials(usual));
            assert!(right >= 0.8 && innocent <= 0.03);
        }
    }
}

#[test]
fn simulation_of_no_guilty_edit() {
    for (edits, usual) in [(8, 100), (32, 10)] {
        for (rate, least_right) in [(0.05, 0.9), (0.5, 0.5), (0.9, 0.9)] {
            let Figures { right, innocent, .. } = simulate(edits, Guilt::None, [rate; 2], trials(usual));
            assert!(right >= least_right && innocent <= 0.03);
        }
    }
}
