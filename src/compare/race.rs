//! Races proposed edits on the scenarios that fail. The race only picks a favourite: the evidence for it is fresh pairs,
//! so the luck that made it the favourite cannot also make it the winner.

use serde::Serialize;

use super::evidence::{BREAK, Evidence};
use super::{Strategy, Trial};
use crate::record::{Run, Tally};
use crate::transcript::{Outcome, Status};

/// A failure is taken for luck after so many passes in a row.
const PASSES_TO_ACQUIT: usize = 3;
/// A proposal promises to fix a scenario once it has this many passes, unless it has as many failures first.
const HEAT: usize = 3;
/// The e-value that the first favourite needs. Each later one needs twice as much, so that edits which do nothing are
/// accepted at most one time in twenty, however many are tried.
const CONFIRMED: f64 = 40.0;
const REFUTED: f64 = 0.04;
const MOST_PAIRS: usize = 40;
/// A fixed scenario passes at least this often, also when it is reworded.
const SOUND: f64 = 2.0 / 3.0;
const ROUNDS_OF_REWORDINGS: usize = 3;
const MOST_ERRORS: usize = 4;

/// Plays each failed scenario again, to tell those that fail from those that were unlucky.
pub struct Triage(Vec<(String, Tally)>);

impl Triage {
    pub fn new(scenario_ids: impl IntoIterator<Item = String>) -> Self {
        Self(scenario_ids.into_iter().map(|id| (id, Tally::default())).collect())
    }

    pub fn failing(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, tally)| tally.failed > 0).map(|(id, _)| id)
    }

    pub fn unlucky(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, tally)| tally.failed == 0 && tally.passed >= PASSES_TO_ACQUIT).map(|(id, _)| id)
    }

    /// `run` as the gate should see it. An edit could otherwise break an unlucky scenario and seem to change nothing.
    pub fn correct(&self, run: &mut Run) {
        let unlucky: Vec<&String> = self.unlucky().collect();
        for played in run.conversations.iter_mut().filter(|played| unlucky.contains(&&played.key.scenario_id)) {
            played.outcome = Outcome { status: Status::Pass, ..Outcome::default() };
        }
        run.sum_up();
    }
}

impl Strategy for Triage {
    type Variant = ();

    fn next_round(&mut self) -> Vec<Trial<()>> {
        let is_open = |it: &Tally| it.failed == 0 && it.passed < PASSES_TO_ACQUIT && it.errored < MOST_ERRORS;
        let open = self.0.iter().enumerate().filter(|(_, (_, tally))| is_open(tally));
        open.map(|(tag, (id, _))| Trial { scenario_id: id.clone(), variants: vec![()], tag }).collect()
    }

    fn record(&mut self, trial: &Trial<()>, outcomes: &[&Outcome]) {
        self.0[trial.tag].1.add(outcomes[0].status, None);
    }
}

/// A scenario that fails.
#[derive(Clone, Debug)]
pub struct Target {
    pub scenario_id: String,
    /// The ids of its copies in other words. A scenario whose caller words each play afresh needs none.
    pub rewordings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// The race ended before its turn.
    Undecided,
    /// It broke a rule for proposals, and was never played.
    ThrownOut,
    NoBetter,
    /// It helps only with the scenario's own words.
    Overfitted,
    /// The gate found something else worse, or could not tell.
    Harmful,
    Accepted,
}

pub struct Race {
    targets: Vec<Target>,
    /// Each proposal's first plays of each target.
    heats: Vec<Vec<Tally>>,
    fates: Vec<Fate>,
    favourite: Option<Favourite>,
    favourites: i32,
}

struct Favourite {
    proposal: usize,
    claims: Vec<Claim>,
}

/// That the favourite fixes one target.
struct Claim {
    target: usize,
    needed: f64,
    evidence: Evidence,
    /// With the edit and without: of the scenario itself, and of its rewordings.
    plain: [Tally; 2],
    reworded: [Tally; 2],
    rounds_of_rewordings: usize,
    errors: usize,
}

impl Claim {
    /// `None` while it is open.
    fn is_confirmed(&self) -> Option<bool> {
        let (evidence, with) = (self.evidence.value(), &self.plain[0]);
        match () {
            _ if evidence >= self.needed && with.pass_rate() >= Some(SOUND) => Some(true),
            _ if evidence < REFUTED || with.decided() >= MOST_PAIRS => Some(false),
            _ => (self.errors >= MOST_ERRORS + with.decided()).then_some(false),
        }
    }

    fn is_general(&self, target: &Target) -> Option<bool> {
        let [with, without] = &self.reworded;
        // If the agent copes with every rewording as it is, there is nothing to win there.
        let wins = with.passed > without.passed || (with.failed, without.failed) == (0, 0);
        match () {
            _ if target.rewordings.is_empty() || (with.pass_rate() >= Some(SOUND) && wins) => Some(true),
            _ if with.lead() <= -(HEAT as isize) => Some(false),
            _ => (self.rounds_of_rewordings >= ROUNDS_OF_REWORDINGS).then_some(false),
        }
    }
}

impl Race {
    /// The least repeats of a winner before the gate, which an edit that breaks a scenario must not pass by one lucky play.
    pub const GATES_REPEATS: u32 = 2;

    /// `favourites` have been tested in earlier races for the same failures.
    pub fn new(proposals: usize, targets: Vec<Target>, favourites: i32) -> Self {
        let heats = vec![vec![Tally::default(); targets.len()]; proposals];
        Self { targets, heats, fates: vec![Fate::Undecided; proposals], favourite: None, favourites }
    }

    pub fn favourites(&self) -> i32 {
        self.favourites
    }

    pub fn fates(&self) -> &[Fate] {
        &self.fates
    }

    /// The proposal that has won, and the scenarios that it fixes.
    pub fn winner(&self) -> Option<(usize, Vec<String>)> {
        let fixed: Vec<String> = self.upheld().map(|it| self.targets[it.target].scenario_id.clone()).collect();
        (!fixed.is_empty()).then_some((self.favourite.as_ref()?.proposal, fixed))
    }

    /// The winner's fresh pairs, with the edit and without: of the scenarios that it fixes, and of their rewordings.
    pub fn evidence(&self) -> [[Tally; 2]; 2] {
        let add = |sum: [Tally; 2], more: [Tally; 2]| [0, 1].map(|side| sum[side].plus(&more[side]));
        self.upheld()
            .fold(Default::default(), |[plain, reworded], it| [add(plain, it.plain), add(reworded, it.reworded)])
    }

    /// Lets the race go on without its winner.
    pub fn reject_winner(&mut self) {
        self.favourite.take().into_iter().for_each(|it| self.fates[it.proposal] = Fate::Harmful);
    }

    fn upheld(&self) -> impl Iterator<Item = &Claim> {
        let holds = |it: &&Claim| it.is_general(&self.targets[it.target]) == Some(true);
        self.favourite.iter().flat_map(|it| &it.claims).filter(|it| it.is_confirmed() == Some(true)).filter(holds)
    }

    fn heats(&self) -> Vec<Trial<Option<usize>>> {
        let is_open = |it: &Tally| it.passed.max(it.failed) < HEAT && it.lead() > -2 && it.errored < MOST_ERRORS;
        let trial = |(tag, target): (usize, &Target)| {
            let variants: Vec<_> =
                (0..self.heats.len()).filter(|at| is_open(&self.heats[*at][tag])).map(Some).collect();
            (!variants.is_empty()).then(|| Trial { scenario_id: target.scenario_id.clone(), variants, tag })
        };
        self.targets.iter().enumerate().filter_map(trial).collect()
    }

    /// The one that promises most. Of equals it is the first, so the smallest proposals should come first.
    fn next_favourite(&mut self) -> Option<Favourite> {
        let promises = |heats: &[Tally]| (0..heats.len()).filter(|at| heats[*at].passed >= HEAT).collect::<Vec<_>>();
        for (fate, _) in self.fates.iter_mut().zip(&self.heats).filter(|(_, heats)| promises(heats).is_empty()) {
            *fate = Fate::NoBetter;
        }
        let promise =
            |at: &usize| promises(&self.heats[*at]).iter().map(|it| self.heats[*at][*it].lead()).sum::<isize>();
        let proposal =
            (0..self.fates.len()).filter(|at| self.fates[*at] == Fate::Undecided).rev().max_by_key(promise)?;
        let targets = promises(&self.heats[proposal]);
        let needed = CONFIRMED * 2f64.powi(self.favourites) * targets.len() as f64;
        self.favourites += 1;
        let claim = |target| {
            let (plain, reworded, rounds_of_rewordings, errors) = Default::default();
            Claim { target, needed, evidence: Evidence::new(BREAK), plain, reworded, rounds_of_rewordings, errors }
        };
        Some(Favourite { proposal, claims: targets.into_iter().map(claim).collect() })
    }

    fn pairs(&mut self) -> Vec<Trial<Option<usize>>> {
        let Some(Favourite { proposal, claims }) = &mut self.favourite else { return Vec::new() };
        let mut round = Vec::new();
        for (tag, claim) in claims.iter_mut().enumerate() {
            let target = &self.targets[claim.target];
            let ids = match claim.is_confirmed() {
                None => std::slice::from_ref(&target.scenario_id),
                Some(true) if claim.is_general(target).is_none() => {
                    claim.rounds_of_rewordings += 1;
                    target.rewordings.as_slice()
                }
                Some(_) => &[],
            };
            round.extend(ids.iter().map(|id| Trial {
                scenario_id: id.clone(),
                variants: vec![Some(*proposal), None],
                tag,
            }));
        }
        round
    }
}

impl Strategy for Race {
    /// A proposal, or none.
    type Variant = Option<usize>;

    fn next_round(&mut self) -> Vec<Trial<Option<usize>>> {
        let mut round = self.heats();
        while round.is_empty() {
            round = self.pairs();
            if !round.is_empty() || self.winner().is_some() {
                break;
            }
            if let Some(Favourite { proposal, claims }) = self.favourite.take() {
                let was_confirmed = claims.iter().any(|claim| claim.is_confirmed() == Some(true));
                self.fates[proposal] = if was_confirmed { Fate::Overfitted } else { Fate::NoBetter };
            }
            self.favourite = self.next_favourite();
            if self.favourite.is_none() {
                break;
            }
        }
        round
    }

    fn record(&mut self, trial: &Trial<Option<usize>>, outcomes: &[&Outcome]) {
        let Some(favourite) = &mut self.favourite else {
            let plays = trial.variants.iter().flatten().zip(outcomes);
            return plays.for_each(|(proposal, outcome)| self.heats[*proposal][trial.tag].add(outcome.status, None));
        };
        let claim = &mut favourite.claims[trial.tag];
        let (Some(with), Some(without)) = (outcomes[0].status.passed(), outcomes[1].status.passed()) else {
            return claim.errors += 1;
        };
        let is_plain = trial.scenario_id == self.targets[claim.target].scenario_id;
        if is_plain {
            claim.evidence.add(Some(with), Some(without));
        }
        let tallies = if is_plain { &mut claim.plain } else { &mut claim.reworded };
        tallies.iter_mut().zip([with, without]).for_each(|(tally, passed)| tally.add(Status::of(passed), None));
    }
}
