//! Settles what a comparison leaves in doubt. It asks for fresh plays, round by round, and is told how they went.
//!
//! The runs only choose what to replay. The evidence against the candidate is the fresh pairs, so neither a lucky
//! baseline nor a new judge can accuse it. A drop that the runs prove is never cleared: replays only find its cause.

mod case;
mod drift;
mod findings;

use case::{Case, FEW_PAIRS, Question, Terms};
pub(super) use findings::{Findings, RowFinding};

use super::{Change, Comparison, Replays, ScenarioRow, Side, Strategy, Trial, Verdict, evidence};
use crate::transcript::Outcome;

/// Rounds grow from this size, so that a large suite needs few of them.
const FIRST_ROUND: usize = 48;
/// Once the candidate is blocked, this many more pairs go into naming what broke, a few scenarios at a time.
const NAMING_PAIRS: usize = 240;
const NAMING_ROUND: usize = 16;
/// Only scenarios with this e-value are then played more than a few times.
const PROMISING: f64 = 3.0;
/// Up to this many fixes are confirmed one by one. More are confirmed together.
const FEW_FIXES: usize = 4;

/// The e-value that confirms a change in the whole suite. A large suite has pairs enough to reach a higher one, and
/// more than enough to reach this one by luck, so it grows with the scenarios in question.
const SUITE_CONFIRMED: f64 = 40.0;
const SUITE_CONFIRMED_BY_QUESTION: f64 = 8.0;
const SUITE_CONFIRMED_AT_MOST: f64 = 400.0;
/// When the sweep runs out with this e-value, the doubt remains.
const SUITE_DOUBTED: f64 = 8.0;
/// The sweep looks for a slip of 20 points. It ends when the losses fall `GIVE_UP` pairs short of half of that.
const HALF_A_SLIP: f64 = 0.1;
const GIVE_UP: f64 = 2.0;
const SWEEP_ROUND: usize = 8;
const LONGEST_SWEEP: usize = 96;

#[derive(Clone, Copy, Debug, serde::Deserialize)]
pub struct GateOptions {
    /// The baseline's agent can be run. Otherwise the candidate is held against its stored repeats.
    pub baseline_plays: bool,
    /// Also replay what got better.
    pub confirm_fixes: bool,
}

pub struct Gate {
    stored: Comparison,
    /// Those with a question, and then the other rows that count, which only a sweep plays.
    cases: Vec<Case>,
    questions: usize,
    options: GateOptions,
    /// The e-values for a slip and a gain of the whole suite, over every fresh pair. Each stays once it is confirmed.
    slip_evidence: f64,
    gain_evidence: f64,
    /// Pairs lost less pairs won, beyond half a slip, in the replays.
    fresh_lean: f64,
    asked: usize,
    asked_for_names: usize,
    swept: usize,
    /// Every question about the candidate is closed, and only the one about drift is left.
    is_rechecking: bool,
}

impl Gate {
    pub fn new(stored: Comparison, options: GateOptions) -> Self {
        let question = |row: &ScenarioRow| {
            let is_unplayable = row.is_unplayable_newcomer() && stored.excess_errors.is_none();
            Question::about(row, options)
                .or(is_unplayable.then_some(Question::Failing))
                .filter(|_| stored.gap.is_none())
        };
        let mut rows: Vec<(&ScenarioRow, _)> = stored.scenarios.iter().map(|row| (row, question(row))).collect();
        rows.retain(|(row, question)| row.counts() || question.is_some());
        rows.sort_by_key(|(_, question)| question.is_none());

        let how_many = |wanted: &dyn Fn(&ScenarioRow, Option<Question>) -> bool| {
            rows.iter().filter(|(row, question)| wanted(row, *question)).count()
        };
        // Stored plays chose the question, so when they are also the evidence, every scenario shares the risk.
        let [broken, fixed] = match options.baseline_plays {
            true => [Question::Broken, Question::Fixed].map(|one| how_many(&|_, asked| asked == Some(one))),
            false => [
                how_many(&|row, asked| row.old.passed > 0 || asked == Some(Question::Broken)),
                how_many(&|row, _| row.old.failed > 0),
            ],
        };
        let newcomers = stored.scenarios.iter().filter(|row| row.old.decided() == 0).count();
        let questions = how_many(&|_, asked| asked.is_some());
        let case = |(row, question): (&ScenarioRow, Option<Question>)| {
            let rivals = match question {
                Some(Question::Fixed) => fixed,
                Some(Question::Failing) => newcomers,
                _ => broken,
            };
            let GateOptions { baseline_plays, .. } = options;
            let same_agent = baseline_plays && stored.same_agent;
            Case::new(row.clone(), question, Terms { rivals, baseline_plays, same_agent })
        };
        Self {
            cases: rows.into_iter().map(case).collect(),
            stored,
            questions,
            options,
            slip_evidence: 1.0,
            gain_evidence: 1.0,
            fresh_lean: 0.0,
            asked: 0,
            asked_for_names: 0,
            swept: 0,
            is_rechecking: false,
        }
    }

    /// The comparison as the evidence now stands. `stopped` is why the replays were cut short, if they were.
    pub fn comparison(&self, replays: Option<Replays>, stopped: Option<&str>) -> Comparison {
        self.stored.clone().with(self.findings(stopped), replays)
    }

    /// A new gate on the same runs, for when the baseline's agent cannot play.
    pub fn without_the_baseline(&self) -> Self {
        Self::new(self.stored.clone(), GateOptions { baseline_plays: false, ..self.options })
    }

    pub(super) fn stored(&self) -> &Comparison {
        &self.stored
    }

    /// Both sides of a pair are then played by one agent.
    fn is_same_agent(&self) -> bool {
        self.options.baseline_plays && self.stored.same_agent
    }

    fn questioned(&self) -> impl Iterator<Item = &Case> {
        self.cases[..self.questions].iter()
    }

    /// Nothing that replays could show would let the candidate pass.
    fn is_blocked(&self) -> bool {
        let blocks = |case: &Case| {
            case.row.change == Change::Regressed
                || (case.answer == Some(true) && case.question != Some(Question::Fixed))
        };
        self.stored.trend == Some(Verdict::Regressed) || self.has_slipped() || self.questioned().any(blocks)
    }

    fn has_slipped(&self) -> bool {
        let needed = SUITE_CONFIRMED_BY_QUESTION * self.questions as f64;
        self.slip_evidence >= needed.clamp(SUITE_CONFIRMED, SUITE_CONFIRMED_AT_MOST)
    }

    /// So much got better that proving each fix alone would cost many times the suite, and tell nothing new.
    fn are_fixes_known(&self) -> bool {
        let fixes = || self.questioned().filter(|case| case.question == Some(Question::Fixed));
        self.gain_evidence >= SUITE_CONFIRMED && fixes().count() > FEW_FIXES
    }

    /// Whether runs and replays together look more like a slip of the whole suite than like no change.
    fn leans_down(&self) -> bool {
        let telling = self.cases.iter().filter(|case| case.row.counts() && !case.has_lapsed());
        let stored: f64 = telling.map(|case| (case.row.drop() - HALF_A_SLIP) * case.row.table().pairs()).sum();
        let is_suspect =
            |case: &Case| case.question == Some(Question::Broken) && case.row.drop() > 0.0 && !case.has_lapsed();
        let can_differ = self.options.baseline_plays && !self.stored.same_agent;
        // However bad the runs looked, replays that show nothing must be able to end the search.
        can_differ && self.questioned().any(is_suspect) && stored.min(2.0 * GIVE_UP) + self.fresh_lean > -GIVE_UP
    }

    /// The next pairs across the suite, taken where the fewest have been played.
    fn sweep(&mut self) -> Vec<usize> {
        let errors: usize = self.cases.iter().map(|case| case.errors).sum();
        let pairs: usize = self.cases.iter().map(|case| case.pairs).sum();
        if self.swept >= LONGEST_SWEEP || errors > pairs.max(SWEEP_ROUND - 1) {
            return Vec::new();
        }
        let has_room = |case: &Case| {
            let has_passed = case.row.old.passed + case.row.new.passed > 0;
            case.row.counts() && has_passed && !case.has_lapsed() && !case.is_stuck()
        };
        let mut cases: Vec<usize> = (0..self.cases.len()).filter(|&at| has_room(&self.cases[at])).collect();
        cases.sort_by_key(|&at| self.cases[at].pairs + self.cases[at].errors);
        let round: Vec<usize> = cases.into_iter().cycle().take(SWEEP_ROUND).collect();
        self.swept += round.len();
        round
    }
}

impl Strategy for Gate {
    type Variant = Side;

    fn next_round(&mut self) -> Vec<Trial<Side>> {
        let (is_blocked, are_fixes_known) = (self.is_blocked(), self.are_fixes_known());
        let is_wanted = |case: &Case| match case.question {
            Some(Question::Fixed) => !are_fixes_known,
            _ if !is_blocked => true,
            _ if self.asked_for_names >= NAMING_PAIRS => false,
            // The runs have named it, and a few pairs have shown whether the candidate is the cause.
            _ if case.row.change == Change::Regressed && case.row.suspects.is_empty() => case.pairs < FEW_PAIRS,
            _ => case.pairs < FEW_PAIRS || case.evidence >= PROMISING,
        };
        let mut round: Vec<usize> =
            (0..self.questions).filter(|&at| self.cases[at].is_open() && is_wanted(&self.cases[at])).collect();
        // The likeliest first, so that a large suite is decided without replaying all of it.
        round.sort_by(|&a, &b| self.cases[b].evidence.total_cmp(&self.cases[a].evidence));
        if is_blocked {
            round.truncate(NAMING_ROUND);
            self.asked_for_names += round.len();
        } else if round.is_empty() && self.leans_down() {
            round = self.sweep();
        } else {
            round.truncate(FIRST_ROUND.max(self.asked / 2));
        }
        if round.is_empty() {
            let recheck =
                |at: usize| Trial { scenario_id: self.cases[at].row.id.clone(), variants: vec![Side::New], tag: at };
            self.is_rechecking = true;
            return self.rechecks().into_iter().map(recheck).collect();
        }
        self.asked += round.len();
        let trial = |at: usize| {
            let case = &self.cases[at];
            let paired = self.options.baseline_plays && case.question != Some(Question::Failing);
            let variants = if paired { vec![Side::New, Side::Old] } else { vec![Side::New] };
            Trial { scenario_id: case.row.id.clone(), variants, tag: at }
        };
        round.into_iter().map(trial).collect()
    }

    fn record(&mut self, trial: &Trial<Side>, outcomes: &[&Outcome]) {
        let (new, old) = (outcomes[0], outcomes.get(1).copied());
        let can_differ = !self.stored.same_agent;
        let case = &mut self.cases[trial.tag];
        if case.recheck.plays < drift::PLAYS {
            case.recheck.add(new.status);
        }
        if self.is_rechecking {
            return;
        }
        case.record(old, new);
        let pair = old.and_then(|old| old.status.passed()).zip(new.status.passed());
        let Some((old, new)) = pair.filter(|_| can_differ && case.row.blocks) else { return };
        if !self.has_slipped() {
            self.slip_evidence *= evidence::of_suite(old, new);
            self.fresh_lean += f64::from(i8::from(old) - i8::from(new)) - HALF_A_SLIP;
        }
        if self.gain_evidence < SUITE_CONFIRMED {
            self.gain_evidence *= evidence::of_suite(new, old);
        }
    }
}
