//! Settles what a comparison leaves in doubt. It asks for fresh plays, round by round, and is told how they went.
//!
//! The runs only choose what to replay. The evidence is the fresh pairs, so neither a lucky baseline nor a new judge
//! can accuse the candidate. That evidence is kept as e-values, which stay valid however often they are looked at:
//! between equal agents, the chance that one ever reaches 1/α is at most α.

use super::row::{Change, Replayed, ScenarioRow};
use super::stats::Table;
use super::{Comparison, Replays, SCENARIO_ALPHA, Verdict};
use crate::text::some_of;
use crate::transcript::Status;

/// A scenario's e-value bets that one side passes nine times in ten and the other once.
const BET: f64 = 0.9;
/// Below this e-value a scenario is cleared.
const CLEARED: f64 = 0.1;
/// Once the verdict is in, only scenarios with this e-value are played on, so that they can be named.
const PROMISING: f64 = 10.0;
const MOST_PAIRS: usize = 16;
/// For a fix, which is asked for in order to see a rate.
const FIX_PAIRS: usize = 10;
/// Replays without a verdict, per scenario, before it is given up.
const MOST_ERRORS: usize = 3;
const LARGEST_ROUND: usize = 48;

/// The suite's e-value bets that four in five of the pairs that disagree are against the candidate.
const SUITE_BET: f64 = 0.8;
const SUITE_CONFIRMED: f64 = 1.0 / 0.025;
/// When the sweep runs out with this e-value, the doubt remains.
const SUITE_DOUBTED: f64 = 8.0;
/// The sweep looks for a slip of 20 points. It ends when the losses fall `GIVE_UP` pairs short of half of that.
const HALF_A_SLIP: f64 = 0.1;
const GIVE_UP: f64 = 1.5;
const SWEEP_ROUND: usize = 8;
const LONGEST_SWEEP: usize = 96;

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct GateOptions {
    /// The baseline's agent can be run. Otherwise the candidate is held against its stored repeats.
    pub baseline_plays: bool,
    /// Also replay what got better.
    pub confirm_fixes: bool,
}

/// One fresh play of a scenario by the candidate and, if it plays, one by the baseline's agent.
#[derive(Clone, Debug, PartialEq)]
pub struct Ask {
    pub scenario_id: String,
    case: usize,
}

pub struct Gate {
    stored: Comparison,
    /// One for each row that counts.
    cases: Vec<Case>,
    options: GateOptions,
    phase: Phase,
    /// The e-value for a slip of the whole suite, over every fresh pair. It stays once it is confirmed.
    suite_evidence: f64,
    /// Pairs lost less pairs won, beyond half a slip, in the replays.
    fresh_lean: f64,
    swept: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The runs prove a regression, provided that the baseline's agent still passes what it passed.
    Recheck {
        asked: bool,
    },
    /// It does.
    Proven,
    Replay,
}

struct Case {
    row: ScenarioRow,
    question: Option<Question>,
    answer: Option<bool>,
    /// An e-value for the question.
    evidence: f64,
    /// How many scenarios share this question's risk.
    rivals: usize,
    fresh: Replayed,
    pairs: usize,
    errors: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Question {
    Broken,
    Fixed,
}

impl Gate {
    pub fn new(stored: Comparison, options: GateOptions) -> Self {
        let question = |row: &ScenarioRow| match row.change {
            _ if stored.gap.is_some() => None,
            Change::Regressed | Change::Worse => Some(Question::Broken),
            Change::Better if options.confirm_fixes => Some(Question::Fixed),
            _ => None,
        };
        let rows = || stored.scenarios.iter().filter(|row| row.counts() || question(row).is_some());
        let asked = |wanted| rows().filter(|row| question(row) == Some(wanted)).count();
        // Stored plays chose the question, so when they are also the evidence, every scenario shares the risk.
        let [broken, fixed] = match options.baseline_plays {
            true => [asked(Question::Broken), asked(Question::Fixed)],
            false => [rows().filter(|row| row.old.passed > 0).count(), rows().filter(|row| row.old.failed > 0).count()],
        };
        let case = |row: &ScenarioRow| Case {
            row: row.clone(),
            question: question(row),
            answer: (!options.baseline_plays && row.change == Change::Worse && was_unreliable(row)).then_some(false),
            evidence: 1.0,
            rivals: if question(row) == Some(Question::Fixed) { fixed } else { broken },
            fresh: Replayed::default(),
            pairs: 0,
            errors: 0,
        };
        let cases = rows().map(case).collect();
        let phase = match stored.verdict {
            Verdict::Regressed if !options.baseline_plays || stored.gap.is_some() => Phase::Proven,
            Verdict::Regressed if stored.like_for_like => Phase::Recheck { asked: false },
            _ => Phase::Replay,
        };
        Self { stored, cases, options, phase, suite_evidence: 1.0, fresh_lean: 0.0, swept: 0 }
    }

    /// What to play next, all at once. Empty when the matter is settled or cannot be.
    pub fn next_round(&mut self) -> Vec<Ask> {
        let cases = match self.phase {
            Phase::Recheck { asked: false } => {
                self.phase = Phase::Recheck { asked: true };
                let accused = self.cases_where(|case| self.stored.regressed.contains(&case.row.id));
                accused.iter().cycle().take(accused.len().clamp(3, SWEEP_ROUND)).copied().collect()
            }
            Phase::Recheck { asked: true } => {
                let lapsed = self.cases.iter().all(|case| case.fresh.old.passed == 0)
                    && self.cases.iter().any(|case| case.fresh.old.failed > 0);
                self.phase = if lapsed { Phase::Replay } else { Phase::Proven };
                return self.next_round();
            }
            Phase::Proven => self.cases_where(|case| case.question == Some(Question::Fixed) && self.is_open(case)),
            Phase::Replay => {
                let decided = self.has_slipped() || self.cases.iter().any(|case| case.is(Question::Broken));
                let is_moot =
                    |case: &Case| decided && case.question == Some(Question::Broken) && case.evidence < PROMISING;
                let mut open = self.cases_where(|case| self.is_open(case) && !is_moot(case));
                // The likeliest first, so that a large suite is decided without replaying all of it.
                open.sort_by(|&a, &b| self.cases[b].evidence.total_cmp(&self.cases[a].evidence));
                open.truncate(LARGEST_ROUND);
                if open.is_empty() && self.leans_down() && !decided { self.sweep() } else { open }
            }
        };
        cases.into_iter().map(|case| Ask { scenario_id: self.cases[case].row.id.clone(), case }).collect()
    }

    /// `old` is `None` when the baseline's agent does not play. A pair with an error in it is no evidence.
    pub fn record(&mut self, ask: &Ask, old: Option<Status>, new: Status) {
        let same_agent = self.is_same_agent();
        let case = &mut self.cases[ask.case];
        old.into_iter().for_each(|old| case.fresh.old.add(old, None));
        case.fresh.new.add(new, None);
        let (old, new) = match (old.map(Status::passed), new.passed()) {
            (Some(None), _) | (_, None) => return case.errors += 1,
            (old, Some(new)) => (old.flatten(), new),
        };
        case.pairs += 1;
        case.weigh(old, new, same_agent);
        if let Some(old) = old.filter(|_| !same_agent && case.row.blocks && self.suite_evidence < SUITE_CONFIRMED) {
            self.suite_evidence *= if old == new { 1.0 } else { odds(old, SUITE_BET) };
            self.fresh_lean += f64::from(i8::from(old) - i8::from(new)) - HALF_A_SLIP;
        }
    }

    /// The comparison as the evidence now stands. `stopped` is why the replays were cut short, if they were.
    pub fn comparison(&self, replays: Option<Replays>, stopped: Option<&str>) -> Comparison {
        let mut comparison = Comparison { replays, ..self.stored.clone() };
        // Until a replay says otherwise, what the runs show stands.
        let afresh =
            self.phase == Phase::Replay && self.options.baseline_plays && self.cases.iter().any(|case| case.pairs > 0);
        let mut cases = self.cases.iter().peekable();
        for row in &mut comparison.scenarios {
            let Some(case) = cases.next_if(|case| case.row.id == row.id) else { continue };
            row.replays = (case.pairs + case.errors > 0).then_some(case.fresh);
            row.change = match (case.question, case.answer) {
                (Some(Question::Fixed), Some(true)) => Change::Improved,
                (Some(Question::Broken), _) if self.phase != Phase::Replay => row.change,
                (Some(Question::Broken), Some(true)) => Change::Regressed,
                (Some(Question::Broken), Some(false)) if case.fails_on_both() => Change::FailsOnBoth,
                (Some(Question::Broken), Some(false)) if !self.has_slipped() || case.fresh_drop() <= 0 => Change::Noise,
                (Some(Question::Broken), _) if afresh => Change::Worse,
                _ => row.change,
            };
        }
        if afresh {
            let improved = comparison.trend.filter(|trend| *trend == Verdict::Improved);
            comparison.trend = self.has_slipped().then_some(Verdict::Regressed).or(improved);
        }
        let lapsed: Vec<&str> =
            self.cases.iter().filter(|case| case.fails_on_both()).map(|case| &*case.row.id).collect();
        if !lapsed.is_empty() {
            let lapsed = some_of(&lapsed);
            comparison
                .notes
                .push(format!("The baseline's agent now fails these too, so the cause lies elsewhere: {lapsed}."));
        }
        let unconfirmed: Vec<&str> = (self.cases.iter())
            .filter(|case| case.question == Some(Question::Fixed) && case.pairs > 0 && case.answer != Some(true))
            .map(|case| &*case.row.id)
            .collect();
        if !unconfirmed.is_empty() {
            comparison.notes.push(format!("Replays have not confirmed a fix of {}.", some_of(&unconfirmed)));
        }
        comparison.conclude(self.doubt(stopped));
        comparison
    }

    /// Why the candidate cannot be cleared.
    fn doubt(&self, stopped: Option<&str>) -> Option<String> {
        let open: Vec<&Case> =
            self.cases.iter().filter(|case| case.question == Some(Question::Broken) && case.answer.is_none()).collect();
        let ids = some_of(&open.iter().map(|case| &case.row.id).collect::<Vec<_>>());
        let too_few = !self.options.baseline_plays && open.iter().any(|case| !case.is_provable());
        Some(match stopped {
            Some(why) if !open.is_empty() || self.leans_down() => format!("the replays stopped early: {why}"),
            _ if open.iter().any(|case| case.errors >= MOST_ERRORS) => format!("replays ended in errors: {ids}"),
            _ if too_few => format!(
                "{ids} got worse, but the baseline's agent cannot be replayed and has too few stored repeats to be \
                 sure; record the baseline with --repeats 5 or more"
            ),
            _ if !open.is_empty() => format!("replays have not settled {ids}"),
            _ if self.leans_down() && (self.swept < LONGEST_SWEEP || self.suite_evidence >= SUITE_DOUBTED) => {
                "the suite as a whole may have slipped, and replays have not settled it".into()
            }
            _ => return None,
        })
    }

    fn is_open(&self, case: &Case) -> bool {
        // Without hope of a proof, a few plays can still clear it.
        let most = match case.question {
            None => 0,
            Some(Question::Fixed) => FIX_PAIRS,
            Some(Question::Broken) if self.options.baseline_plays || case.is_provable() => MOST_PAIRS,
            Some(Question::Broken) => 6,
        };
        case.answer.is_none() && case.pairs < most && case.errors < MOST_ERRORS
    }

    fn has_slipped(&self) -> bool {
        self.suite_evidence >= SUITE_CONFIRMED
    }

    /// Replays can then differ by luck alone.
    fn is_same_agent(&self) -> bool {
        self.options.baseline_plays && self.stored.same_agent
    }

    /// Whether runs and replays together look more like a slip of the whole suite than like no change.
    fn leans_down(&self) -> bool {
        let telling = self.cases.iter().filter(|case| case.row.counts() && !case.fails_on_both());
        let stored: f64 = telling.map(|case| (case.row.drop() - HALF_A_SLIP) * case.row.table().pairs()).sum();
        let suspected = self.cases.iter().any(|case| case.question == Some(Question::Broken) && !case.fails_on_both());
        let plays = self.options.baseline_plays && self.phase == Phase::Replay && !self.is_same_agent();
        // However bad the runs looked, replays that show nothing must be able to end the search.
        plays && suspected && stored.min(2.0 * GIVE_UP) + self.fresh_lean > -GIVE_UP
    }

    /// The next pairs across the suite, taken where the fewest have been played.
    fn sweep(&mut self) -> Vec<usize> {
        let has_room =
            |case: &Case| case.row.counts() && case.row.change != Change::FailsOnBoth && !case.fails_on_both();
        let mut cases = self.cases_where(|case| has_room(case) && case.errors < MOST_ERRORS);
        let errors: usize = self.cases.iter().map(|case| case.errors).sum();
        let pairs: usize = self.cases.iter().map(|case| case.pairs).sum();
        if self.swept >= LONGEST_SWEEP || errors > pairs.max(SWEEP_ROUND - 1) {
            return Vec::new();
        }
        cases.sort_by_key(|&case| self.cases[case].pairs + self.cases[case].errors);
        let round: Vec<usize> = cases.into_iter().cycle().take(SWEEP_ROUND).collect();
        self.swept += round.len();
        round
    }

    fn cases_where(&self, wanted: impl Fn(&Case) -> bool) -> Vec<usize> {
        (0..self.cases.len()).filter(|&case| wanted(&self.cases[case])).collect()
    }
}

impl Case {
    fn weigh(&mut self, old: Option<bool>, new: bool, same_agent: bool) {
        let Some(question) = self.question.filter(|_| self.answer != Some(true)) else { return };
        let broken = question == Question::Broken;
        self.evidence *= old.map_or(1.0, |old| odds(old == broken, BET)) * odds(new != broken, BET);
        let level = SCENARIO_ALPHA / self.rivals as f64;
        let is_proven = |table: Table| if broken { table } else { table.swapped() }.p_value() <= level;
        let proven = match old {
            None => is_proven(self.against_stored()),
            Some(_) if same_agent => false,
            Some(_) if self.evidence * level >= 1.0 => true,
            Some(_) => !broken && self.pairs == FIX_PAIRS && is_proven(Table::new(&self.fresh.old, &self.fresh.new)),
        };
        if proven {
            self.answer = Some(true);
        } else if broken && (self.evidence < CLEARED || (same_agent && self.pairs >= 2)) {
            self.answer = Some(false);
        }
    }

    fn is(&self, question: Question) -> bool {
        self.question == Some(question) && self.answer == Some(true)
    }

    fn fails_on_both(&self) -> bool {
        let Replayed { old, new } = self.fresh;
        self.question == Some(Question::Broken) && old.passed + new.passed == 0 && old.failed.min(new.failed) >= 2
    }

    fn fresh_drop(&self) -> isize {
        self.fresh.old.passed as isize - self.fresh.new.passed as isize
    }

    /// The baseline's stored plays against all of the candidate's.
    fn against_stored(&self) -> Table {
        let mut new = self.row.new;
        (new.passed, new.failed) = (new.passed + self.fresh.new.passed, new.failed + self.fresh.new.failed);
        Table::new(&self.row.old, &new)
    }

    /// Whether the baseline has enough stored repeats for the candidate's failures ever to be proof.
    fn is_provable(&self) -> bool {
        self.row.table().with_failures(MOST_PAIRS).p_value() <= SCENARIO_ALPHA / self.rivals as f64
    }
}

/// The baseline's own repeats show that failing this scenario is nothing new.
fn was_unreliable(row: &ScenarioRow) -> bool {
    row.old.failed >= 2 && row.old.pass_rate().is_some_and(|rate| rate <= 0.6)
}

/// What a play multiplies an e-value by, when `chance` was bet on it against an even chance.
fn odds(as_bet: bool, chance: f64) -> f64 {
    2.0 * if as_bet { chance } else { 1.0 - chance }
}
