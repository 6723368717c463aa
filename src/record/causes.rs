//! Groups the conversations that did not pass by what went wrong. Code finds the groups, from results alone.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Conversation, Run};
use crate::suite::{CheckKind, Scenario};
use crate::text::excerpt;
use crate::transcript::{AnswerSource, CheckResult, Status, Transcript};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Cause {
    pub cause: String,
    /// `fail`, or `error` when it says nothing about the agent.
    pub status: Status,
    /// Each conversation counts under one cause only.
    pub conversations: usize,
    pub scenario_ids: Vec<String>,
    /// What else most of them have in common, such as a tag or a tool's error.
    pub shared: Vec<String>,
    /// Each conversation's position among those given, and where it went wrong.
    #[serde(skip)]
    pub plays: Vec<(usize, Place)>,
}

/// A place in a conversation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// `None` when it is about the whole conversation.
    pub turn: Option<usize>,
    pub quote: Option<String>,
    pub reason: String,
}

/// One thing that went wrong in one conversation.
pub struct Symptom {
    /// The same in every conversation that has it.
    pub name: String,
    /// The kind of check, under which those of single scenarios are gathered.
    kind: Option<String>,
    rank: Rank,
    pub place: Place,
}

/// How much a symptom explains. A conversation's cause is among those of its best rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// What was forbidden, which often explains why something else was left undone.
    Breach,
    Precise,
    /// A whole trajectory, which says less than the stray call in it.
    Broad,
    ToolError,
    /// A missed objective or a label, which says only that it failed.
    Vague,
}

impl Symptom {
    /// It is a failed check, criterion or rule, and not only something that happened.
    pub fn is_graded(&self) -> bool {
        self.rank != Rank::ToolError
    }
}

impl Conversation {
    pub fn place_of_failure(&self) -> Option<Place> {
        self.symptoms().into_iter().next().map(|symptom| symptom.place)
    }

    /// Empty unless it failed or ended in an error. The most telling come first.
    pub fn symptoms(&self) -> Vec<Symptom> {
        let outcome = &self.outcome;
        let symptom = |name, rank, reason: &str| Symptom {
            name,
            kind: None,
            rank,
            place: Place { reason: reason.into(), ..Place::default() },
        };
        let mut found = Vec::new();
        match (outcome.status, &outcome.error) {
            (Status::Error, Some(fault)) => {
                let missing_mock = self
                    .tool_errors
                    .iter()
                    .find(|error| error.starts_with(NO_MOCK) && fault.message.starts_with(*error));
                let name = missing_mock.cloned().unwrap_or_else(|| format!("{} error", fault.origin.name()));
                return vec![symptom(name, Rank::Precise, &fault.message)];
            }
            (Status::Fail, _) => {}
            _ => return found,
        }
        let judged = outcome.judgement.iter().filter(|judged| !judged.passed);
        for missed in judged.flat_map(|judged| judged.missed()) {
            let (name, rank) = match (&missed.rule, missed.key.as_str()) {
                (Some(rule), _) => (format!("broke the rule: {}", excerpt(&rule.text, 200)), Rank::Breach),
                (None, "objective") => ("missed the objective".into(), Rank::Vague),
                (None, "success_criteria") => ("missed the success_criteria".into(), Rank::Vague),
                (None, key) => (format!("criterion {key}"), if missed.required { Rank::Precise } else { Rank::Broad }),
            };
            let quote = missed.evidence.iter().find(|quote| quote.verified);
            let place = Place {
                turn: quote.map(|it| it.turn),
                quote: quote.map(|it| it.quote.clone()),
                reason: missed.reasoning.clone(),
            };
            found.push(Symptom { name, kind: None, rank, place });
        }
        found.extend(outcome.checks.iter().filter(|check| check.status == Status::Fail).map(of_check));
        if found.is_empty() {
            let name = if outcome.judgement.is_some() { "failed by the judge" } else { "labelled as failing" };
            found.push(symptom(name.into(), Rank::Vague, outcome.headline().unwrap_or_default()));
        }
        found.extend(self.tool_errors.iter().map(|error| symptom(error.clone(), Rank::ToolError, error)));
        found.sort_by_key(|symptom| symptom.rank);
        found
    }
}

fn of_check(check: &CheckResult) -> Symptom {
    let is = |kind: CheckKind| check.name == kind.name();
    let in_turn = check.subject.strip_prefix("turn ").and_then(|rest| rest.split_once(": "));
    let subject = in_turn.map_or(check.subject.as_str(), |(_, subject)| subject);
    let is_whole_trajectory = is(CheckKind::Trajectory) && subject.contains(": ");
    let detail = match subject {
        _ if is(CheckKind::ExpectedToolCalls) || is(CheckKind::ForbiddenToolCalls) => {
            subject.split(' ').next().unwrap_or_default().into()
        }
        _ if is(CheckKind::Trajectory) && !is_whole_trajectory && !subject.is_empty() => {
            format!("unexpected {subject}")
        }
        _ => match check.reason.split_once("expected a call to ").filter(|_| is_whole_trajectory) {
            Some((_, call)) => format!("missed {}", call.split([' ', ';']).next().unwrap_or_default()),
            None => excerpt(subject, 80),
        },
    };
    // The cause names the tool, and its arguments would push what was wrong with them out of sight.
    let reason = check.reason.split_once(" was not expected: ").map_or(check.reason.as_str(), |(_, why)| why);
    Symptom {
        name: format!("{} {detail}", check.name).trim_end().into(),
        kind: Some(check.name.clone()),
        rank: match () {
            _ if is(CheckKind::ForbiddenToolCalls) => Rank::Breach,
            _ if is_whole_trajectory => Rank::Broad,
            _ => Rank::Precise,
        },
        place: Place { turn: check.turn, quote: None, reason: reason.into() },
    }
}

const NO_MOCK: &str = "no mock answered ";

/// The distinct errors that tools gave, without the ids and amounts that would set each apart.
pub fn tool_errors(transcript: &Transcript) -> Vec<String> {
    const MOST: usize = 5;
    let errors = transcript.calls().filter_map(|call| {
        let answer = call.answer.as_ref()?;
        let words = answer.result.as_str().or(answer.result["error"].as_str()).unwrap_or_default();
        // Logs seldom mark a result as an error.
        let unmarked = words.strip_prefix("Error:");
        if answer.source == AnswerSource::Unanswered {
            return Some(format!("{NO_MOCK}{}", call.name));
        }
        let words = unmarked.or(answer.is_error.then_some(words))?.split_whitespace().take(20);
        let general: Vec<&str> =
            words.map(|word| if word.contains(|c: char| c.is_ascii_digit()) { "…" } else { word }).collect();
        Some(excerpt(&format!("{} failed: {}", call.name, general.join(" ")), 120).trim_end_matches(':').to_owned())
    });
    errors.collect::<IndexSet<_>>().into_iter().take(MOST).collect()
}

impl Run {
    pub fn causes(&self) -> Vec<Cause> {
        let scenarios = self.suite.scenarios_by_id();
        let plays =
            self.conversations.iter().map(|played| (played, scenarios.get(played.key.scenario_id.as_str()).copied()));
        causes(&plays.collect::<Vec<_>>())
    }
}

/// The largest first. The symptom that most conversations have takes them all, and so on with those that are left.
pub fn causes(plays: &[(&Conversation, Option<&Scenario>)]) -> Vec<Cause> {
    let symptoms: Vec<Vec<Symptom>> = plays.iter().map(|(played, _)| played.symptoms()).collect();
    let mut sufferers: IndexMap<&str, Vec<(usize, &Symptom)>> = IndexMap::new();
    for (at, own) in symptoms.iter().enumerate() {
        for symptom in own.iter().filter(|symptom| symptom.rank == own[0].rank) {
            let group = sufferers.entry(&symptom.name).or_default();
            group.extend(group.last().is_none_or(|(last, _)| *last != at).then_some((at, symptom)));
        }
    }
    let id = |at: usize| plays[at].0.key.scenario_id.as_str();
    let mut queue: BinaryHeap<_> =
        sufferers.values().enumerate().map(|(index, group)| (group.len(), Reverse(index))).collect();
    let (mut taken, mut groups, mut of_one_scenario) =
        (HashSet::new(), Vec::new(), IndexMap::<&str, Vec<Vec<_>>>::new());
    while let Some((counted, Reverse(index))) = queue.pop() {
        let group = &mut sufferers[index];
        group.retain(|(at, _)| !taken.contains(at));
        if group.len() < counted {
            queue.extend((!group.is_empty()).then_some((group.len(), Reverse(index))));
            continue;
        }
        taken.extend(group.iter().map(|(at, _)| *at));
        let (group, (first, symptom)) = (group.clone(), group[0]);
        match symptom.kind.as_deref().filter(|_| group.iter().all(|(at, _)| id(*at) == id(first))) {
            Some(kind) => of_one_scenario.entry(kind).or_default().push(group),
            None => groups.push((symptom.name.clone(), group)),
        }
    }
    for (kind, alike) in of_one_scenario {
        match alike.len() {
            1 | 2 => groups.extend(alike.into_iter().map(|group| (group[0].1.name.clone(), group))),
            _ => groups.push((format!("various {kind} checks"), alike.concat())),
        }
    }
    let describe = |(cause, mut group): (String, Vec<(usize, &Symptom)>)| {
        group.sort_by_key(|(at, _)| *at);
        let scenario_ids: IndexSet<&str> = group.iter().map(|(at, _)| id(*at)).collect();
        Cause {
            status: plays[group[0].0].0.outcome.status,
            conversations: group.len(),
            shared: if scenario_ids.len() > 1 { shared(&group, &symptoms, plays) } else { Vec::new() },
            scenario_ids: scenario_ids.into_iter().map(Into::into).collect(),
            plays: group.into_iter().map(|(at, symptom)| (at, symptom.place.clone())).collect(),
            cause,
        }
    };
    let mut causes: Vec<Cause> = groups.into_iter().map(describe).collect();
    causes.sort_by_key(|cause| (Reverse(cause.conversations), cause.status != Status::Fail, cause.plays[0].0));
    causes
}

/// What two in three of a group have. A tag counts only if it is twice as common there as among the others.
fn shared(
    group: &[(usize, &Symptom)],
    symptoms: &[Vec<Symptom>],
    plays: &[(&Conversation, Option<&Scenario>)],
) -> Vec<String> {
    const MOST: usize = 3;
    let tags = |at: usize| plays[at].1.into_iter().flat_map(|scenario| &scenario.tags);
    let mut counts: IndexMap<(bool, &String), usize> = IndexMap::new();
    for (at, cause) in group {
        let others = symptoms[*at].iter().filter(|it| {
            it.name != cause.name && it.rank != Rank::Vague && (it.kind.is_none() || it.kind != cause.kind)
        });
        let facts: IndexSet<_> = tags(*at).map(|tag| (true, tag)).chain(others.map(|it| (false, &it.name))).collect();
        facts.into_iter().for_each(|fact| *counts.entry(fact).or_default() += 1);
    }
    let is_telling = |tag: &String, here: usize| {
        let elsewhere = (0..plays.len()).filter(|at| tags(*at).any(|other| other == tag)).count() - here;
        plays.len() > group.len() && here * (plays.len() - group.len()) >= 2 * elsewhere * group.len()
    };
    counts.retain(|(is_tag, fact), count| *count * 3 >= group.len() * 2 && (!is_tag || is_telling(fact, *count)));
    counts.sort_by_key(|_, count| Reverse(*count));
    let word = |((is_tag, fact), count): ((bool, &String), usize)| {
        let share = if count < group.len() { format!(" ({count} of {})", group.len()) } else { String::new() };
        format!("{}{fact}{share}", if is_tag { "tag " } else { "" })
    };
    counts.into_iter().take(MOST).map(word).collect()
}
