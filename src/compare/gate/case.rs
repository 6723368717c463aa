//! One scenario before the gate: what is asked about it, and what its replays have shown.

use super::drift::Recheck;
use crate::compare::evidence::{self, Evidence};
use crate::compare::stats::Table;
use crate::compare::{Aspect, AspectChange, Change, Replayed, SCENARIO_ALPHA, ScenarioRow, UNREMARKABLE};
use crate::transcript::{Outcome, Status};

/// Below this e-value a scenario is cleared.
const CLEARED: f64 = 0.1;
/// Or below these odds that the candidate fails it half of the time, which a few passes in a row reach sooner.
const SOUND: f64 = 0.03;
/// When its pairs run out, a scenario stays in doubt with this share of the e-value that would confirm it.
const DOUBTED: f64 = 1.0 / 3.0;
/// The chance of blocking on some new scenario that passes nine times in ten.
const NEWCOMER_ALPHA: f64 = 0.01;
/// Enough to see whether the baseline's agent still passes what it passed.
pub(super) const FEW_PAIRS: usize = 3;
const FIX_PAIRS: usize = 10;
/// Without hope of a proof, this many plays can still clear a scenario.
const HOPELESS_PLAYS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Question {
    Broken,
    Fixed,
    /// Of a scenario that the baseline cannot speak for. Only the candidate plays.
    Failing,
}

/// What all the cases of one question share.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// How many scenarios share the question's risk.
    pub rivals: usize,
    pub baseline_plays: bool,
    /// Replays can then differ by luck alone.
    pub same_agent: bool,
}

pub(super) struct Case {
    pub row: ScenarioRow,
    pub question: Option<Question>,
    pub answer: Option<bool>,
    /// The e-value for the question: the mean of its strands'.
    pub evidence: f64,
    pub fresh: Replayed,
    pub pairs: usize,
    /// Pairs that said nothing.
    pub errors: usize,
    pub recheck: Recheck,
    strands: Vec<Strand>,
    terms: Terms,
}

/// One aspect that is in question.
struct Strand {
    stored: AspectChange,
    fresh: Replayed,
    evidence: Evidence,
}

impl Question {
    pub(super) fn about(row: &ScenarioRow, options: super::GateOptions) -> Option<Self> {
        let is_unseen = |check: &AspectChange| check.old.decided() == 0 && check.aspect != Aspect::Error;
        match row.change {
            Change::Regressed | Change::Worse => Some(Self::Broken),
            Change::Better if options.confirm_fixes => Some(Self::Fixed),
            _ if !row.blocks => None,
            Change::Noise if options.baseline_plays && may_be_half_broken(row) => Some(Self::Broken),
            // The baseline's run has no verdict on it, but its agent can be asked for one.
            Change::Undecided if row.is_failing_newcomer() && options.baseline_plays && !row.edited => {
                Some(Self::Broken)
            }
            _ if row.is_failing_newcomer() => Some(Self::Failing),
            // Likewise when its run does not say whether it failed in the same way.
            Change::FailsOnBoth if options.baseline_plays && row.checks.iter().any(is_unseen) => Some(Self::Broken),
            _ => None,
        }
    }
}

impl Case {
    pub(super) fn new(row: ScenarioRow, question: Option<Question>, terms: Terms) -> Self {
        let whole = AspectChange { aspect: Aspect::Verdict, old: row.old, new: row.new, replays: None };
        let aspects = match question {
            None => Vec::new(),
            Some(Question::Broken) => {
                let is_in_question =
                    whole.drop() > 0.0 || row.old.decided() == 0 || (row.old.passed > 0 && !row.is_paired());
                let checks = row.checks.iter().filter(|check| terms.baseline_plays || check.drop() > 0.0);
                is_in_question.then_some(whole).into_iter().chain(checks.cloned()).collect()
            }
            Some(_) => vec![whole],
        };
        let is_paired_break = question == Some(Question::Broken) && terms.baseline_plays;
        let bets = if is_paired_break { evidence::BREAK } else { evidence::SHARP };
        let strand = |stored| Strand { stored, fresh: Replayed::default(), evidence: Evidence::new(bets) };
        let strands = aspects.into_iter().map(strand).collect();
        let fresh = Replayed::default();
        let mut case = Self {
            row,
            question,
            answer: None,
            evidence: 1.0,
            fresh,
            pairs: 0,
            errors: 0,
            recheck: Recheck::default(),
            strands,
            terms,
        };
        match question {
            Some(Question::Failing) => case.weigh(),
            Some(Question::Broken) if !terms.baseline_plays && case.row.change == Change::Regressed => {
                case.answer = Some(true);
            }
            Some(Question::Broken) if !terms.baseline_plays && case.row.suspects.is_empty() => {
                let strands = std::mem::take(&mut case.strands);
                case.strands = strands.into_iter().filter(|strand| !case.is_nothing_new(&strand.stored)).collect();
                case.answer = case.strands.is_empty().then_some(false);
            }
            _ => {}
        }
        case
    }

    pub(super) fn record(&mut self, old: Option<&Outcome>, new: &Outcome) {
        old.into_iter().for_each(|old| self.fresh.old.add(old.status, None));
        self.fresh.new.add(new.status, None);
        let is_decided = |outcome: &Outcome| outcome.status.passed().is_some();
        let mut is_telling = is_decided(new) && old.is_none_or(is_decided);
        for strand in &mut self.strands {
            let status = |outcome| strand.stored.aspect.status(outcome, true).passed();
            let (Some(after), before @ (None | Some(Some(_)))) = (status(new), old.map(status)) else { continue };
            let before = before.flatten();
            before.into_iter().for_each(|passed| strand.fresh.old.add(Status::of(passed), None));
            strand.fresh.new.add(Status::of(after), None);
            match self.question {
                Some(Question::Fixed) => strand.evidence.add(Some(after), before),
                _ => strand.evidence.add(before, Some(after)),
            }
            // When both sides end in errors, the provider is at fault and nothing has been learnt.
            is_telling |= before != Some(false) || after;
        }
        if !is_telling {
            return self.errors += 1;
        }
        self.pairs += 1;
        if self.answer != Some(true) {
            self.weigh();
        }
    }

    fn weigh(&mut self) {
        let Some(question) = self.question else { return };
        self.evidence = match question {
            Question::Failing => evidence::of_failing(&self.row.new.plus(&self.fresh.new)),
            _ => self.strands.iter().map(|strand| strand.evidence.value()).sum::<f64>() / self.strands.len() as f64,
        };
        let strength = self.strength(question);
        if strength >= 1.0 {
            self.answer = Some(true);
        } else if self.is_cleared(question, strength) {
            self.answer = Some(false);
        }
    }

    /// The evidence as a share of what it takes to confirm.
    fn strength(&self, question: Question) -> f64 {
        let Terms { rivals, baseline_plays, same_agent } = self.terms;
        let level = SCENARIO_ALPHA / rivals as f64;
        match question {
            Question::Failing => self.evidence * NEWCOMER_ALPHA / rivals as f64,
            Question::Broken if !baseline_plays => level / self.p_value(),
            Question::Fixed if !baseline_plays => level / self.strands[0].against_stored().swapped().p_value(),
            _ if same_agent => 0.0,
            Question::Fixed if self.pairs == FIX_PAIRS => {
                (self.evidence * level).max(level / Table::new(&self.fresh.old, &self.fresh.new).swapped().p_value())
            }
            _ => self.evidence * level,
        }
    }

    fn is_cleared(&self, question: Question, strength: f64) -> bool {
        let Terms { baseline_plays, same_agent, .. } = self.terms;
        let is_spent = self.pairs >= self.most_pairs();
        match question {
            Question::Fixed => self.evidence < CLEARED,
            Question::Failing => self.evidence < CLEARED || (is_spent && strength < DOUBTED),
            // Only an error put it in question, so this play stands in for the one that was lost.
            Question::Broken if self.row.new.decided() == 0 && self.pairs == 1 && self.fresh.new.passed == 1 => true,
            Question::Broken if self.pairs < FEW_PAIRS && !self.row.suspects.is_empty() => false,
            Question::Broken if same_agent => self.pairs >= FEW_PAIRS,
            Question::Broken if is_spent && baseline_plays => strength < DOUBTED,
            // Stored repeats that could never prove a break cannot show that there is none.
            Question::Broken if is_spent && self.is_provable() => {
                self.has_passed_again() && (strength < DOUBTED || self.row.old.failed > 0)
            }
            Question::Broken => self.looks_sound(),
        }
    }

    pub(super) fn is(&self, question: Question, answer: Option<bool>) -> bool {
        self.question == Some(question) && self.answer == answer
    }

    /// How each aspect did in replays. Once the scenario is known to be broken, only those that carry the evidence.
    pub(super) fn replayed_aspects(&self) -> Option<Vec<(Aspect, Replayed)>> {
        let is_broken = self.is(Question::Broken, Some(true));
        let strands = self.strands.iter().filter(|strand| !is_broken || 2.0 * strand.evidence.value() >= self.evidence);
        (self.pairs > 0 && self.question == Some(Question::Broken))
            .then(|| strands.map(|strand| (strand.stored.aspect.clone(), strand.fresh)).collect())
    }

    /// More replays could answer its question.
    pub(super) fn is_open(&self) -> bool {
        self.question.is_some() && self.answer.is_none() && self.pairs < self.most_pairs() && !self.is_stuck()
    }

    /// Its replays end in errors. Among many scenarios, some will meet a few in a row by chance.
    pub(super) fn is_stuck(&self) -> bool {
        self.errors >= 3 + (self.terms.rivals.max(1) as f64).ln() as usize + self.pairs
    }

    fn most_pairs(&self) -> usize {
        match self.question {
            Some(Question::Fixed) => FIX_PAIRS,
            Some(Question::Broken) if !self.is_provable() => HOPELESS_PLAYS,
            _ => self.longest_trial(),
        }
    }

    /// A proof takes longer the more scenarios share the risk.
    fn longest_trial(&self) -> usize {
        30 + (6.0 * (self.terms.rivals.max(1) as f64).ln()) as usize
    }

    /// False when the baseline has too few stored repeats for the candidate's failures ever to be proof.
    pub(super) fn is_provable(&self) -> bool {
        self.terms.baseline_plays || self.strands.iter().any(|strand| self.could_prove(&strand.stored))
    }

    fn could_prove(&self, stored: &AspectChange) -> bool {
        let at_worst = stored.table().with_failures(self.longest_trial());
        at_worst.p_value() * self.shares() <= SCENARIO_ALPHA / self.terms.rivals as f64
    }

    /// Of the baseline's stored plays against all of the candidate's, for the strongest strand.
    fn p_value(&self) -> f64 {
        let p_values = self.strands.iter().map(|strand| strand.against_stored().p_value());
        p_values.fold(1.0, f64::min) * self.shares()
    }

    /// How many separate tests its strands are. Where the baseline always passed, a check adds nothing to the verdict.
    fn shares(&self) -> f64 {
        if self.row.old.failed == 0 { 1.0 } else { self.strands.len().max(1) as f64 }
    }

    /// The baseline's own repeats show that it often failed like this, and no replays could show a difference.
    fn is_nothing_new(&self, stored: &AspectChange) -> bool {
        let was_unreliable = stored.old.failed >= 2 && stored.old.pass_rate().is_some_and(|rate| rate <= 0.6);
        was_unreliable && stored.table().p_value() > UNREMARKABLE && !self.could_prove(stored)
    }

    /// The worse the runs looked, the more it takes. Clearing accuses no one, so the runs may have a say in it.
    fn looks_sound(&self) -> bool {
        let runs = self.strands.iter().map(|strand| 2.0 * strand.stored.table().p_value()).fold(1.0, f64::min);
        let passes_now = |strand: &Strand| evidence::of_half_break(&strand.fresh.new) < SOUND * runs;
        self.evidence < CLEARED * runs || self.strands.iter().all(passes_now)
    }

    fn has_passed_again(&self) -> bool {
        self.strands.iter().all(|strand| strand.fresh.new.passed > 0)
    }

    /// The strands that the baseline's run passed at some time, unless the candidate is known to have broken them.
    fn unexplained(&self) -> impl Iterator<Item = &Strand> {
        let is_unexplained = self.question == Some(Question::Broken) && self.answer != Some(true);
        self.strands.iter().filter(move |strand| is_unexplained && strand.stored.old.passed > 0)
    }

    /// The baseline's run passed what both agents now fail every time.
    pub(super) fn has_lapsed(&self) -> bool {
        self.unexplained().any(Strand::fails_on_both)
    }

    /// The candidate's replays are still far below the baseline's run, whatever the baseline's agent does now.
    pub(super) fn stays_down(&self) -> bool {
        self.unexplained().any(|Strand { stored, fresh, .. }| {
            let rates = fresh.new.pass_rate().zip(stored.old.pass_rate());
            fresh.new.decided() >= FEW_PAIRS && rates.is_some_and(|(now, then)| now <= then / 2.0)
        })
    }

    /// The chance of a lapse like this if nothing had changed: the baseline's run against every play since.
    pub(super) fn lapse_p_value(&self) -> f64 {
        let lapsed = self.unexplained().filter(|strand| strand.fails_on_both());
        lapsed.map(|it| it.against_stored().with_failures(it.fresh.old.failed).p_value()).fold(1.0, f64::min)
    }
}

impl Strand {
    fn against_stored(&self) -> Table {
        Table::new(&self.stored.old, &self.stored.new.plus(&self.fresh.new))
    }

    fn fails_on_both(&self) -> bool {
        let Replayed { old, new } = self.fresh;
        old.passed + new.passed == 0 && old.failed.min(new.failed) >= FEW_PAIRS
    }
}

/// It never failed before, and a drop that luck explains well is also what failing half of the time can look like.
fn may_be_half_broken(row: &ScenarioRow) -> bool {
    row.old.failed == 0 && evidence::of_half_break(&row.new) >= CLEARED
}
