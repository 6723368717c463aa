//! Finds the rules that each scenario depends on. It is blame's search, with the weakening of each rule as an edit.
//!
//! A scenario may depend on any number of rules, so they are found one at a time: the first whose weakening breaks it is
//! tested alone and set aside, and the search goes on among the rest.

use serde::{Deserialize, Serialize};

use super::belief::{Belief, Story};
use super::{Strategy, Trial};
use crate::record::Tally;
use crate::transcript::{FaultSource, Outcome, Status};

/// A rule this likely is weakened alone, and counts as protected when it is this sure and has stood that test.
const LIKELY: f64 = 0.8;
const SURE: f64 = 0.985;
/// The rules that are left are cleared when it is this likely that the scenario depends on none of them.
const CLEARED: f64 = 0.95;
/// The chance of that at the start, once a rule has been found, and for rules whose reversals have been cleared.
const NONE_AT_FIRST: f64 = 0.35;
const NONE_MORE: f64 = 0.7;
const NONE_BY_REMOVAL: f64 = 0.93;
/// By how many plays the passes with the whole prompt have to lead. The failures without the rule need one more.
const LEAD: isize = 2;
/// A scenario whose failures lead by this many with the whole prompt protects nothing.
const FAILING: isize = 3;
/// Since the last rule was found or cleared.
const MOST_PLAYS: usize = 60;
const MOST_ERRORS_IN_A_ROW: usize = 6;
const MOST_AT_ONCE: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    Reversal,
    #[default]
    Removal,
}

/// A variant of the prompt. The default is the whole prompt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Weakened {
    pub rules: Vec<usize>,
    pub way: Way,
}

/// What is to be found out about one scenario.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    pub scenario_id: String,
    pub by_reversal: Vec<usize>,
    pub by_removal: Vec<usize>,
    /// The rule that it says it tests.
    pub named_rule: Option<usize>,
}

/// What has been found out so far.
#[derive(Clone, Debug, Default)]
pub struct Probed {
    /// With the whole prompt. `None` until plays have shown it.
    pub passes: Option<bool>,
    pub protected: Vec<(usize, Protection)>,
    pub cleared: Vec<(usize, Way)>,
    /// The last of the errors that ended the search.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Protection {
    pub by: Way,
    /// The plays that passed with the whole prompt, and with this rule alone weakened, such as "0/2".
    pub with: String,
    pub without: String,
}

impl Protection {
    pub fn new(by: Way, tallies: [Tally; 2]) -> Self {
        let [with, without] = tallies.map(|it| it.passes());
        Self { by, with, without }
    }
}

pub struct CoverSearch {
    cases: Vec<Case>,
}

struct Case {
    probe: Probe,
    found: Probed,
    way: Way,
    /// The rules that are in question, in the order in which they are weakened.
    pool: Vec<usize>,
    chance_of_none: f64,
    belief: Belief,
    /// The rules that each play had weakened in the present way, and whether it passed.
    plays: Vec<(Vec<usize>, bool)>,
    whole: Tally,
    /// The rule that is being tested alone, and its plays since it came under suspicion.
    suspect: Option<(usize, Tally)>,
    plays_left: usize,
    errors_in_a_row: usize,
    has_ended: bool,
}

impl CoverSearch {
    pub fn new(probes: impl IntoIterator<Item = Probe>) -> Self {
        Self { cases: probes.into_iter().map(Case::new).collect() }
    }

    pub fn found(&self) -> impl Iterator<Item = (&str, &Probed)> {
        self.cases.iter().map(|case| (case.probe.scenario_id.as_str(), &case.found))
    }

    /// How many scenarios have been dealt with, and how many there are.
    pub fn progress(&self) -> [usize; 2] {
        [self.cases.iter().filter(|case| case.has_ended).count(), self.cases.len()]
    }
}

impl Strategy for CoverSearch {
    type Variant = Weakened;

    fn next_round(&mut self) -> Vec<Trial<Weakened>> {
        let trial = |(tag, case): (usize, &mut Case)| {
            let rules = case.next_play().inspect(|_| case.plays_left -= 1);
            case.has_ended = rules.is_none();
            let variant = rules
                .map(|rules| if rules.is_empty() { Weakened::default() } else { Weakened { rules, way: case.way } });
            Some(Trial { scenario_id: case.probe.scenario_id.clone(), variants: vec![variant?], tag })
        };
        self.cases
            .iter_mut()
            .enumerate()
            .filter(|(_, case)| !case.has_ended)
            .filter_map(trial)
            .take(MOST_AT_ONCE)
            .collect()
    }

    fn record(&mut self, trial: &Trial<Weakened>, outcomes: &[&Outcome]) {
        self.cases[trial.tag].record(&trial.variants[0].rules, outcomes[0]);
    }
}

impl Case {
    fn new(probe: Probe) -> Self {
        let mut case = Self {
            pool: Vec::new(),
            probe,
            found: Probed::default(),
            way: Way::Reversal,
            chance_of_none: NONE_AT_FIRST,
            belief: Belief::of_first(0, 1.0),
            plays: Vec::new(),
            whole: Tally::default(),
            suspect: None,
            plays_left: MOST_PLAYS,
            errors_in_a_row: 0,
            has_ended: false,
        };
        case.search_among(case.probe.by_reversal.clone());
        case
    }

    /// Starts afresh, with the plays that say something about these rules.
    fn search_among(&mut self, mut pool: Vec<usize>) {
        pool.sort_by_key(|rule| Some(*rule) != self.probe.named_rule);
        self.belief = Belief::of_first(pool.len(), self.chance_of_none);
        if pool.first().is_some_and(|first| Some(*first) == self.probe.named_rule)
            && self.chance_of_none < NONE_BY_REMOVAL
        {
            self.belief.favour(Story::One(0));
        }
        self.plays.retain(|(rules, _)| rules.iter().all(|rule| pool.contains(rule)));
        (self.pool, self.suspect, self.plays_left) = (pool, None, MOST_PLAYS);
        for (rules, passed) in &self.plays {
            self.belief.observe(&intact(&self.pool, rules), *passed);
        }
    }

    fn set_aside(&mut self, rule: usize) {
        self.search_among(self.pool.iter().copied().filter(|other| *other != rule).collect());
    }

    /// The rules to weaken next, or `None` when the search has ended.
    fn next_play(&mut self) -> Option<Vec<usize>> {
        loop {
            if self.whole.lead() <= -FAILING {
                self.found = Probed { passes: Some(false), ..Probed::default() };
                return None;
            } else if self.plays_left == 0 || self.errors_in_a_row >= MOST_ERRORS_IN_A_ROW {
                return None;
            } else if self.whole.lead() < 1 {
                return Some(Vec::new());
            }
            self.found.passes = Some(true);
            match self.belief.likeliest() {
                (Story::NoEdit, chance) if chance >= CLEARED => {
                    self.found.cleared.extend(self.pool.iter().map(|rule| (*rule, self.way)));
                    if self.way == Way::Removal {
                        return None;
                    }
                    self.go_on_to_removals();
                }
                (Story::One(at), chance) if chance >= LIKELY => {
                    if let Some(play) = self.test(self.pool[at], chance) {
                        return Some(play);
                    }
                }
                _ => return Some(self.most_telling()),
            }
        }
    }

    /// An author's reversal may say no more than the rule did, and then only removing the rule shows that it matters.
    fn go_on_to_removals(&mut self) {
        let mut pool = self.probe.by_removal.clone();
        pool.retain(|rule| self.found.protected.iter().all(|(found, _)| found != rule));
        let reversed = pool.iter().filter(|rule| self.probe.by_reversal.contains(rule)).count() as f64;
        self.chance_of_none += (NONE_BY_REMOVAL - self.chance_of_none) * reversed / pool.len().max(1) as f64;
        self.plays.retain(|(rules, _)| rules.is_empty());
        self.way = Way::Removal;
        self.search_among(pool);
    }

    /// The next play in the test of one rule, or `None` once the rule has been set aside.
    fn test(&mut self, rule: usize, chance: f64) -> Option<Vec<usize>> {
        self.suspect.take_if(|(other, _)| *other != rule);
        let alone = self.suspect.get_or_insert((rule, Tally::default())).1;
        // A scenario that fails now and then anyway has to show more.
        let lead = LEAD + self.whole.failed as isize;
        match () {
            // It matters only together with other rules.
            _ if alone.lead() >= LEAD => self.found.cleared.push((rule, self.way)),
            // The agent then calls what nothing answers, which leaves the rule unsettled.
            _ if alone.errored > LEAD as usize => {}
            _ if alone.lead() >= -lead => return Some(vec![rule]),
            _ if self.whole.lead() < lead => return Some(Vec::new()),
            _ if chance < SURE => return Some(self.most_telling()),
            _ => {
                self.found.protected.push((rule, Protection::new(self.way, [self.whole, alone])));
                self.chance_of_none = self.chance_of_none.max(NONE_MORE);
            }
        }
        self.set_aside(rule);
        None
    }

    fn most_telling(&self) -> Vec<usize> {
        let kept = self.belief.most_telling_of([(0..self.pool.len()).rev().collect()]).len();
        let mut rules = self.pool[..self.pool.len() - kept].to_vec();
        rules.sort_unstable();
        rules
    }

    fn record(&mut self, rules: &[usize], outcome: &Outcome) {
        if rules.is_empty() {
            self.whole.add(outcome.status, None);
        }
        // A weakened prompt can lead the agent to a call that nothing answers. That guides the search, but proves nothing.
        let has_strayed = !rules.is_empty() && outcome.error.as_ref().is_some_and(|it| it.origin == FaultSource::Tool);
        let Some(passed) = outcome.status.passed().or(has_strayed.then_some(false)) else {
            self.errors_in_a_row += 1;
            self.found.error =
                outcome.headline().filter(|_| self.errors_in_a_row >= MOST_ERRORS_IN_A_ROW).map(Into::into);
            return;
        };
        if let Some((_, alone)) = self.suspect.as_mut().filter(|(rule, _)| rules == [*rule]) {
            alone.add(outcome.status.passed().map_or(Status::Error, Status::of), None);
        }
        self.errors_in_a_row = 0;
        self.belief.observe(&intact(&self.pool, rules), passed);
        self.plays.push((rules.to_vec(), passed));
    }
}

/// The positions in `pool` of the rules that are not among `weakened`, which is in order.
fn intact(pool: &[usize], weakened: &[usize]) -> Vec<usize> {
    (0..pool.len()).filter(|at| weakened.binary_search(&pool[*at]).is_err()).collect()
}
