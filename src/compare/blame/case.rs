//! The search for what broke one scenario. Belief proposes a story, and only fresh pairs of plays can confirm it.

use std::collections::HashMap;

use super::Undone;
use crate::compare::Aspect;
use crate::compare::aspect::broke_down;
use crate::compare::belief::{Belief, Story};
use crate::record::Tally;
use crate::transcript::{Outcome, Status};

/// A story this likely is put to the test, and one this sure is told if it has stood that.
const LIKELY: f64 = 0.6;
const SURE: f64 = 0.95;
/// A pair in which only the side without the edit passes multiplies the e-value by this, and the opposite by the rest of 2.
const WIN: f64 = 1.84;
/// An edit that changes nothing reaches this e-value at most one time in so many. The nth contrast that is tried for a
/// scenario needs n² times as much, or trying one edit after another would sooner or later convict one.
const CONFIRMED: f64 = 38.0;
const LEAST_PAIRS_TO_ACQUIT: usize = 4;
const MOST_PLAYS: usize = 250;
const MOST_ERRORS_IN_A_ROW: usize = 10;

/// A variant with an edit, and the same without it.
pub(super) type Contrast = [Undone; 2];

/// The fresh pairs of one contrast.
#[derive(Clone, Default)]
pub(super) struct Pairs {
    pub tallies: [Tally; 2],
    /// How many contrasts were tried before it.
    earlier: usize,
    wins: i32,
    losses: i32,
    /// The repeats of the first pair in which only the side with the edit failed.
    pub example: Option<[u32; 2]>,
}

impl Pairs {
    fn e_value(&self) -> f64 {
        WIN.powi(self.wins) * (2.0 - WIN).powi(self.losses)
    }

    fn wins_lacking(&self) -> usize {
        (CONFIRMED * (self.earlier + 1).pow(2) as f64 / self.e_value()).log(WIN).ceil().max(0.0) as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum End {
    Told(Story),
    TooNoisy,
    Errors,
}

pub(super) enum Step {
    Search(Undone),
    /// So many trials of these variants.
    Confirm(usize, Vec<Undone>),
}

pub(super) struct Case {
    pub scenario_id: String,
    pub end: Option<End>,
    /// What got worse.
    aspect: Aspect,
    edits: usize,
    /// It is large, so it is held only while the scenario is being played.
    belief: Option<Belief>,
    pairs: HashMap<Contrast, Pairs>,
    plays: usize,
    errors: usize,
    errors_in_a_row: usize,
}

impl Case {
    pub fn new(scenario_id: String, aspect: Aspect, edits: usize) -> Self {
        let end = (edits == 0).then_some(End::Told(Story::NoEdit));
        Self {
            scenario_id,
            end,
            aspect,
            edits,
            belief: None,
            pairs: HashMap::new(),
            plays: 0,
            errors: 0,
            errors_in_a_row: 0,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.belief.is_some()
    }

    /// `known` explained other scenarios.
    pub fn begin(&mut self, known: &[Story]) {
        let belief = self.belief.insert(Belief::new(self.edits));
        known.iter().for_each(|story| belief.favour(*story));
    }

    pub fn favour(&mut self, story: Story) {
        self.belief.iter_mut().for_each(|belief| belief.favour(story));
    }

    /// Each edit's chance of having a part in it, as far as plays have spoken.
    pub fn suspicion(&self) -> Vec<f64> {
        match (self.end, &self.belief) {
            (Some(End::Told(story)), _) if story != Story::Many => vec![0.0; self.edits],
            (_, Some(belief)) if self.plays > 0 && self.end != Some(End::Errors) => belief.suspicion(),
            _ => vec![1.0; self.edits],
        }
    }

    /// What has to be shown for a story: one contrast for each of its edits, or else that of the two versions.
    pub fn contrasts(&self, story: Story) -> Vec<Contrast> {
        match story {
            Story::One(_) | Story::Both(..) => story.edits().into_iter().map(|edit| [vec![], vec![edit]]).collect(),
            Story::Either(a, b) => vec![[vec![b], vec![a, b]], [vec![a], vec![a, b]]],
            Story::Many | Story::NoEdit => vec![[vec![], (0..self.edits).collect()]],
        }
    }

    pub fn pairs(&self, contrast: &Contrast) -> Pairs {
        self.pairs.get(contrast).cloned().unwrap_or(Pairs { earlier: self.pairs.len(), ..Pairs::default() })
    }

    /// `None` once it has ended.
    pub fn next_step(&mut self) -> Option<Step> {
        let belief = self.belief.as_ref().filter(|_| self.end.is_none())?;
        let (story, chance) = belief.likeliest();
        let lacking = |contrast: &Contrast| {
            let pairs = self.pairs(contrast);
            match story {
                Story::NoEdit => {
                    LEAST_PAIRS_TO_ACQUIT.saturating_sub(pairs.tallies[0].decided()).max((pairs.e_value() > 2.0).into())
                }
                _ => pairs.wins_lacking(),
            }
        };
        let mut open = self.contrasts(story);
        open.retain(|contrast| lacking(contrast) > 0);
        self.end = match () {
            _ if self.errors_in_a_row >= MOST_ERRORS_IN_A_ROW => Some(End::Errors),
            // Errors on both sides look just like a scenario that no edit matters to.
            _ if open.is_empty() && chance >= SURE && story == Story::NoEdit && self.errors * 5 > self.plays => {
                Some(End::Errors)
            }
            _ if open.is_empty() && chance >= SURE => Some(End::Told(story)),
            _ if self.plays >= MOST_PLAYS => Some(End::TooNoisy),
            _ if open.is_empty() || chance < LIKELY => return Some(Step::Search(belief.most_telling())),
            _ => {
                let trials = open.iter().map(lacking).min().filter(|_| chance >= SURE).unwrap_or(1);
                let variants: indexmap::IndexSet<Undone> = open.into_iter().flatten().collect();
                return Some(Step::Confirm(trials, variants.into_iter().collect()));
            }
        };
        self.belief.take_if(|_| matches!(self.end, Some(End::Told(_))));
        None
    }

    /// The variants of a confirming trial were chosen before it was played, so each two of them are a fresh pair.
    pub fn record(&mut self, variants: &[Undone], outcomes: &[&Outcome], repeats: &[u32]) {
        let mut results = Vec::new();
        for ((undone, outcome), repeat) in variants.iter().zip(outcomes).zip(repeats) {
            // An edit can break a scenario by making the agent call what nothing answers.
            let passed = self.aspect.status(outcome, true).passed().or(broke_down(outcome).then_some(false));
            results.extend(passed.map(|passed| (undone, passed, *repeat)));
            self.plays += 1;
            self.errors += usize::from(outcome.status.passed().is_none());
            self.errors_in_a_row = if outcome.status.passed().is_some() { 0 } else { self.errors_in_a_row + 1 };
        }
        let Some(belief) = &mut self.belief else { return };
        for &(with, passed_with, first) in &results {
            belief.observe(with, passed_with);
            for &(without, passed_without, second) in results.iter().filter(|(other, ..)| other.len() > with.len()) {
                let first_time = Pairs { earlier: self.pairs.len(), ..Pairs::default() };
                let pairs = self.pairs.entry([with.clone(), without.clone()]).or_insert(first_time);
                pairs.tallies[0].add(Status::of(passed_with), None);
                pairs.tallies[1].add(Status::of(passed_without), None);
                pairs.wins += i32::from(passed_without && !passed_with);
                pairs.losses += i32::from(passed_with && !passed_without);
                pairs.example = pairs.example.or((passed_without && !passed_with).then_some([first, second]));
                if pairs.wins_lacking() == 0 {
                    belief.rule_out(Story::NoEdit);
                }
            }
        }
    }
}
