//! `fix` against proposals whose effects are known. `--nocapture` prints the table of docs/fix.md, and `TRIALS=2000`
//! makes it as exact.

use etude::compare::{Comparison, Gate, GateOptions, Race, Replays, Side, Strategy, Target, Triage};
use etude::transcript::Status;
use fastrand::Rng;

use crate::made::{outcome, run_of, trials};

const PROPOSALS: usize = 5;
const SCENARIOS: usize = 10;

/// What the one proposal that may do anything does. Scenario `s0` is the one that fails.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Nothing,
    Cure,
    /// It also breaks `s1`.
    Harm,
    /// It helps only with the scenario's own words.
    Overfit,
}

/// Shares of the trials, and the mean number of plays.
#[derive(Debug, Default)]
struct Figures {
    accepted: f64,
    accepted_another: f64,
    plays: f64,
}

struct World {
    rng: Rng,
    effect: Effect,
    special: usize,
    rates: [f64; 2],
    plays: usize,
}

impl World {
    fn play(&mut self, id: &str, proposal: Option<usize>) -> Status {
        let is_sound = match (if proposal == Some(self.special) { self.effect } else { Effect::Nothing }, id) {
            (Effect::Harm, "s1") => false,
            (Effect::Cure | Effect::Harm, _) | (Effect::Overfit, "s0") => true,
            _ => !id.starts_with("s0"),
        };
        self.plays += 1;
        Status::of(self.rng.f64() < self.rates[usize::from(!is_sound)])
    }

    fn follow<S: Strategy>(&mut self, strategy: &mut S, proposal: impl Fn(&S::Variant) -> Option<usize>) {
        while let round @ [_, ..] = strategy.next_round().as_slice() {
            for trial in round {
                let outcomes: Vec<_> =
                    trial.variants.iter().map(|it| outcome(self.play(&trial.scenario_id, proposal(it)))).collect();
                strategy.record(trial, &outcomes.iter().collect::<Vec<_>>());
            }
        }
    }

    fn run(&mut self, proposal: Option<usize>, repeats: usize) -> Vec<Vec<Status>> {
        (0..SCENARIOS).map(|at| (0..repeats).map(|_| self.play(&format!("s{at}"), proposal)).collect()).collect()
    }

    /// The steps of `etude fix`, from a run in which `s0` has failed.
    fn accepted(&mut self) -> Option<usize> {
        let mut first = self.run(None, 1);
        first[0][0] = Status::Fail;
        let mut triage =
            Triage::new((0..SCENARIOS).filter(|at| first[*at][0] == Status::Fail).map(|at| format!("s{at}")));
        self.follow(&mut triage, |()| None);
        let mut baseline = run_of("old", &first);
        triage.correct(&mut baseline);
        let target = |id: &String| Target {
            scenario_id: id.clone(),
            rewordings: (1..=3).map(|n| format!("{id} {n}")).collect(),
        };
        let mut race = Race::new(PROPOSALS, triage.failing().map(target).collect(), 0);
        loop {
            self.follow(&mut race, |proposal| *proposal);
            let (winner, _) = race.winner()?;
            let candidate = run_of("new", &self.run(Some(winner), Race::GATES_REPEATS as usize));
            let mut gate = Gate::new(
                Comparison::of(&baseline, &candidate),
                GateOptions { baseline_plays: true, confirm_fixes: false },
            );
            self.follow(&mut gate, |side| (*side == Side::New).then_some(winner));
            if gate.comparison(Some(Replays::default()), None).harm().is_none() {
                return Some(winner);
            }
            race.reject_winner();
        }
    }
}

fn simulate(effect: Effect, rates: [f64; 2]) -> Figures {
    let (mut figures, trials) = (Figures::default(), trials(300));
    for seed in 0..trials {
        let mut world =
            World { rng: Rng::with_seed(seed), effect, special: seed as usize % PROPOSALS, rates, plays: 0 };
        let accepted = world.accepted();
        figures.accepted += f64::from(accepted == Some(world.special)) / trials as f64;
        figures.accepted_another += f64::from(accepted.is_some_and(|it| it != world.special)) / trials as f64;
        figures.plays += world.plays as f64 / trials as f64;
    }
    println!("{effect:?}, {rates:?}: {figures:.3?}");
    figures
}

#[test]
fn simulation_of_edits_that_do_nothing() {
    for rates in [[0.95, 0.05], [0.9, 0.3], [0.9, 0.5], [0.7, 0.7]] {
        let Figures { accepted, accepted_another, .. } = simulate(Effect::Nothing, rates);
        assert!(accepted + accepted_another <= 0.05);
    }
}

#[test]
fn simulation_of_one_cure_among_five() {
    for rates in [[0.95, 0.05], [0.9, 0.1], [0.9, 0.3]] {
        assert!(simulate(Effect::Cure, rates).accepted >= 0.85);
    }
}

#[test]
fn simulation_of_a_cure_that_does_harm_or_fits_only_the_test() {
    for (effect, rates) in
        [Effect::Harm, Effect::Overfit].into_iter().flat_map(|it| [(it, [0.95, 0.05]), (it, [0.9, 0.1])])
    {
        assert!(simulate(effect, rates).accepted <= 0.15);
    }
}
