//! Names the edit that broke each scenario, by playing the candidate with some of its edits undone.

mod case;

use std::collections::HashMap;

use serde::{Serialize, Serializer};

use super::belief::{Story, Undone};
use super::{Aspect, Change, Comparison, Edit, EditKind, ScenarioRow, Strategy, Trial};
use crate::record::Tally;
use crate::transcript::Outcome;
use case::{Case, End, Step};

/// An edit with less chance than this of a part in any open scenario is cleared. Among very many, it takes less.
const CLEARED: f64 = 0.01;
/// A scenario that failed before too is searched for this many of the checks that got worse.
const MOST_CHECKS: usize = 3;
/// So many scenarios try a known story at once.
const MOST_AT_ONCE: usize = 8;

/// What is known so far.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Blame {
    /// Those that name an edit come first.
    pub findings: Vec<Finding>,
    pub edits: Vec<Suspect>,
    pub conversations: usize,
    pub cost_cents: Option<f64>,
    /// Why it was cut short, or could not begin.
    pub stopped: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Suspect {
    #[serde(flatten)]
    pub edit: Edit,
    pub status: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Guilty,
    Suspect,
    Cleared,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub scenario_ids: Vec<String>,
    pub verdict: FindingVerdict,
    pub edits: Vec<Edit>,
    /// Two edits that break it only together. Otherwise each does alone.
    pub together: bool,
    /// The confirming plays, with the edits and without. With no edit to name, those of the two versions.
    #[serde(serialize_with = "share")]
    pub with: Tally,
    #[serde(serialize_with = "share")]
    pub without: Tally,
    /// Why no edit is named.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub reason: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<Example>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingVerdict {
    Found,
    Unsettled,
    NoEdit,
}

/// Two conversations whose agents differ by one edit alone. The search says which, and whoever played them fills in the rest.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Example {
    pub scenario_id: String,
    /// The index of the turn in which they part.
    pub turn: usize,
    pub with: ExamplePlay,
    pub without: ExamplePlay,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ExamplePlay {
    #[serde(skip)]
    pub variant: Undone,
    pub run_id: String,
    pub repeat: u32,
    /// That turn's message, and the agent's calls and reply.
    pub user: String,
    pub agent: String,
}

/// "5/6".
pub fn share<S: Serializer>(tally: &Tally, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&tally.passes())
}

const LUCK: &str = "it passes as often with the edits as without, so the drop was luck";
const ELSEWHERE: &str =
    "it fails without the edits too, so look at the provider, the mocks, the examiners or the scenario";

const UNMOCKED: &str = "it fails without the edits too, perhaps only because a removed tool's mocks went with it";

pub struct BlameSearch {
    edits: Vec<Edit>,
    cases: Vec<Case>,
    /// How often each variant has played each scenario.
    repeats: HashMap<(String, Undone), u32>,
    /// The stories that have been confirmed for some scenario.
    known: Vec<Story>,
    /// What the gate's own replays have acquitted.
    acquitted: Vec<Finding>,
}

impl BlameSearch {
    /// Each scenario comes with what got worse about it.
    pub fn new(edits: Vec<Edit>, scenarios: impl IntoIterator<Item = (String, Aspect)>) -> Self {
        let cases = scenarios.into_iter().map(|(id, aspect)| Case::new(id, aspect, edits.len())).collect();
        Self { edits, cases, repeats: HashMap::new(), known: Vec::new(), acquitted: Vec::new() }
    }

    /// Takes what got worse among the scenarios that are `wanted`.
    pub fn after(comparison: &Comparison, edits: Vec<Edit>, wanted: impl Fn(&str) -> bool) -> Self {
        let rows = || comparison.scenarios.iter().filter(|row| wanted(&row.id));
        let cases = |row: &ScenarioRow| {
            let checks: Vec<Aspect> = row.telling_checks().take(MOST_CHECKS).map(|it| it.aspect.clone()).collect();
            let (id, is_whole) = (
                row.id.clone(),
                checks.is_empty() || checks.contains(&Aspect::Error) || row.change == Change::Undecided,
            );
            (if is_whole { vec![Aspect::Verdict] } else { checks }).into_iter().map(move |aspect| (id.clone(), aspect))
        };
        let mut search = Self::new(edits, rows().filter(|row| row.is_worth_blaming()).flat_map(cases));
        for row in rows().filter(|row| matches!(row.change, Change::FailsOnBoth | Change::Noise)) {
            let Some(replays) = &row.replays else { continue };
            let reason = if row.change == Change::Noise { LUCK } else { ELSEWHERE };
            search.acquitted.push(Finding::without_an_edit(
                &row.id,
                FindingVerdict::NoEdit,
                [replays.new, replays.old],
                reason,
            ));
        }
        search
    }

    pub fn blame(&self) -> Blame {
        let mut findings: Vec<Finding> = Vec::new();
        let takes_a_tool =
            |edit: &Edit| edit.kind == EditKind::Tool && edit.new.is_empty() && edit.name.matches('.').count() == 1;
        for mut finding in self.cases.iter().map(|case| self.finding(case)).chain(self.acquitted.iter().cloned()) {
            if finding.reason == ELSEWHERE && self.edits.iter().any(takes_a_tool) {
                (finding.verdict, finding.reason) = (FindingVerdict::Unsettled, UNMOCKED);
            }
            let is_same = |it: &&mut Finding| {
                (&it.edits, it.together, it.reason) == (&finding.edits, finding.together, finding.reason)
            };
            match findings.iter_mut().find(is_same) {
                Some(same) => {
                    same.scenario_ids.extend(finding.scenario_ids);
                    same.scenario_ids.dedup();
                    (same.with, same.without) = (sum([same.with, finding.with]), sum([same.without, finding.without]));
                }
                None => findings.push(finding),
            }
        }
        findings.sort_by_key(|finding| (finding.verdict, std::cmp::Reverse(finding.scenario_ids.len())));
        let suspicions: Vec<Vec<f64>> = self.cases.iter().map(Case::suspicion).collect();
        let cleared = CLEARED.min(0.2 / self.edits.len() as f64);
        let suspect = |(at, edit): (usize, &Edit)| {
            let status = match () {
                _ if findings.iter().any(|finding| finding.edits.contains(edit)) => Standing::Guilty,
                _ if takes_a_tool(edit) && findings.iter().any(|finding| finding.reason == UNMOCKED) => {
                    Standing::Suspect
                }
                _ if suspicions.iter().any(|it| it[at] >= cleared) => Standing::Suspect,
                _ => Standing::Cleared,
            };
            Suspect { edit: edit.clone(), status }
        };
        Blame { edits: self.edits.iter().enumerate().map(suspect).collect(), findings, ..Blame::default() }
    }

    fn finding(&self, case: &Case) -> Finding {
        let story = if let Some(End::Told(story)) = case.end { story } else { Story::NoEdit };
        let contrasts = case.contrasts(story);
        // Of two edits, the counts are the first one's. The second has stood the same test.
        let pairs = case.pairs(&contrasts[0]);
        let (verdict, reason) = match case.end {
            None => (FindingVerdict::Unsettled, "the search has not ended"),
            Some(End::TooNoisy) => {
                (FindingVerdict::Unsettled, "its plays are too noisy, or more than two edits have a part")
            }
            Some(End::Errors) => (FindingVerdict::Unsettled, "its plays keep ending in errors"),
            Some(End::Told(Story::Many)) => {
                (FindingVerdict::Unsettled, "the edits broke it, but no one or two of them explain that")
            }
            Some(End::Told(Story::NoEdit)) if self.edits.is_empty() => (
                FindingVerdict::NoEdit,
                "the agent is the same, so look at luck, the provider, the mocks, the examiners or the scenario",
            ),
            Some(End::Told(Story::NoEdit)) => {
                (FindingVerdict::NoEdit, if pairs.tallies[0].pass_rate() > Some(0.5) { LUCK } else { ELSEWHERE })
            }
            Some(End::Told(_)) => (FindingVerdict::Found, ""),
        };
        let example = pairs.example.filter(|_| verdict == FindingVerdict::Found).map(|repeats| {
            let [with, without] = [0, 1].map(|side| ExamplePlay {
                variant: contrasts[0][side].clone(),
                repeat: repeats[side],
                ..ExamplePlay::default()
            });
            Example { scenario_id: case.scenario_id.clone(), turn: 0, with, without }
        });
        Finding {
            edits: story.edits().into_iter().map(|at| self.edits[at].clone()).collect(),
            together: matches!(story, Story::Both(..)),
            example,
            ..Finding::without_an_edit(&case.scenario_id, verdict, pairs.tallies, reason)
        }
    }
}

fn sum([mut a, b]: [Tally; 2]) -> Tally {
    (a.passed, a.failed) = (a.passed + b.passed, a.failed + b.failed);
    a
}

impl Strategy for BlameSearch {
    type Variant = Undone;

    /// One scenario at a time is searched, since its story may spare the others theirs.
    fn next_round(&mut self) -> Vec<Trial<Undone>> {
        let (mut round, mut playing, mut at) = (Vec::new(), 0, 0);
        while at < self.cases.len() && (playing == 0 || (!self.known.is_empty() && playing < MOST_AT_ONCE)) {
            let case = &mut self.cases[at];
            if case.end.is_none() && !case.has_begun() {
                case.begin(&self.known);
            }
            let (step, was_open) = (case.end.is_none().then(|| case.next_step()), case.end.is_none());
            let trial = |variants| Trial { scenario_id: case.scenario_id.clone(), variants, tag: at };
            match (step.flatten(), case.end) {
                (Some(Step::Search(undone)), _) if playing == 0 => round.push(trial(vec![undone])),
                (Some(Step::Confirm(trials, variants)), _) => round.extend(vec![trial(variants); trials]),
                (None, Some(End::Told(story))) if !self.known.contains(&story) && !self.edits.is_empty() => {
                    self.known.push(story);
                    self.cases.iter_mut().for_each(|case| case.favour(story));
                }
                _ => {}
            }
            (playing, at) = (playing + usize::from(was_open), at + 1);
        }
        round
    }

    fn record(&mut self, trial: &Trial<Undone>, outcomes: &[&Outcome]) {
        let next = |undone: &Undone| {
            let played = self.repeats.entry((trial.scenario_id.clone(), undone.clone())).or_default();
            std::mem::replace(played, *played + 1)
        };
        let repeats: Vec<u32> = trial.variants.iter().map(next).collect();
        self.cases[trial.tag].record(&trial.variants, outcomes, &repeats);
    }
}

impl Finding {
    fn without_an_edit(id: &str, verdict: FindingVerdict, [with, without]: [Tally; 2], reason: &'static str) -> Self {
        Self {
            scenario_ids: vec![id.into()],
            verdict,
            edits: Vec::new(),
            together: false,
            with,
            without,
            reason,
            example: None,
        }
    }

    /// The scenarios were never broken.
    pub fn is_luck(&self) -> bool {
        self.reason == LUCK
    }
}
