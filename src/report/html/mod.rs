//! One page that needs nothing else. The transcripts that fit are in it, folded, so it reads without scripts too.

mod fit;
mod showing;

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use askama::Template;

use super::study::StudyReport;
use super::{Account, Conclusion, Subject, Versus, comparison, grid, wording};
use crate::compare::{FailureCount, LineKind, ScenarioRow, Span, telling_pair};
use crate::record::{Cause, Run, Tally};
use crate::suite::Scenario;
use crate::text::{count, excerpt, printable};
use crate::transcript::Status;
use showing::Column;

/// Scenarios that start unfolded, when they are bad news.
const UNFOLDED: usize = 3;
/// Of the changes to the agents, in all parts together.
const MOST_DIFF_BYTES: usize = 1 << 20;
/// Of a grid, of the causes and of the counts of failures.
const MOST_ROWS: usize = 200;
/// About what the markup around a changed word takes.
const SPAN_BYTES: usize = 16;

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: String,
    /// Who leads, and the cells.
    grids: Vec<(String, Vec<Vec<String>>)>,
    parts: Vec<Part<'a>>,
}

#[derive(Template)]
#[template(path = "study.html")]
struct StudyPage<'a> {
    studies: &'a [StudyReport],
}

struct Part<'a> {
    run: &'a Run,
    conclusion: Conclusion,
    aside: Option<Conclusion>,
    blamed: Vec<Account>,
    figures: Vec<(&'static str, String)>,
    participants: Vec<(&'static str, String)>,
    notes: Vec<String>,
    causes: Vec<Cause>,
    failures: &'a [FailureCount],
    changed: String,
    diff: Vec<(LineKind, Vec<Span>)>,
    entries: Vec<Entry<'a>>,
}

/// One scenario.
#[derive(Template)]
#[template(path = "entry.html")]
struct Entry<'a> {
    id: &'a str,
    title: &'a str,
    customer: &'a str,
    status: Status,
    symbol: &'static str,
    word: &'static str,
    figures: String,
    problem: String,
    /// Stays in view under "only what needs a look".
    notable: bool,
    unfolded: bool,
    row: Option<&'a ScenarioRow>,
    /// Its conversations, alone or in pairs. The most telling come first.
    showings: Vec<Vec<Column<'a>>>,
    /// The HTML of those that fit, by their position.
    shown: BTreeMap<usize, String>,
}

pub fn report(out: &mut dyn Write, subjects: &[Subject<'_>]) -> Result<()> {
    let parts: Vec<Part<'_>> = subjects.iter().map(|subject| part(subject, MOST_DIFF_BYTES / subjects.len())).collect();
    let titles = parts.iter().map(|part| format!("{}: {}", part.run.header.suite, part.conclusion.word));
    let title = excerpt(&titles.collect::<Vec<_>>().join(" · "), 120);
    let grids =
        grid::of(subjects).iter().map(|(suite, it)| (grid::lead(it), grid::table(suite, it, MOST_ROWS))).collect();
    let mut page = Page { title, grids, parts };
    fit::fill(&mut page, subjects.iter().map(entries).collect())?;
    Ok(page.render_into(&mut Printable(out))?)
}

/// Passes text on as it is rendered, so that the page is not held twice.
struct Printable<'a>(&'a mut dyn Write);

impl std::fmt::Write for Printable<'_> {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.write_all(printable(text).as_bytes()).map_err(|_| std::fmt::Error)
    }
}

/// All but its entries.
fn part<'a>(subject: &Subject<'a>, mut diff_room: usize) -> Part<'a> {
    let run = subject.run;
    let mut part = Part {
        run,
        conclusion: subject.conclusion(),
        aside: subject.aside(),
        blamed: subject.blamed().into_iter().take(MOST_ROWS).collect(),
        figures: wording::totals(run),
        participants: wording::participants(&run.header),
        notes: run.header.notes.clone(),
        causes: wording::telling_causes(run).into_iter().take(MOST_ROWS).collect(),
        failures: subject
            .versus
            .map_or(&[], |it| &it.comparison.failures[..it.comparison.failures.len().min(MOST_ROWS)]),
        changed: String::new(),
        diff: Vec::new(),
        entries: Vec::new(),
    };
    part.participants.extend(part.figures.extract_if(.., |(label, _)| *label == "Tools"));
    if let Some(Versus { old, comparison, .. }) = subject.versus {
        let diff = comparison::agents(old, run);
        (part.changed, part.diff) = (diff.summary(), comparison::diff_lines(&diff));
        let fits = |(_, spans): &&(_, Vec<Span>)| {
            let size = spans.iter().map(|span| span.text.len() + SPAN_BYTES).sum::<usize>() + SPAN_BYTES;
            diff_room.checked_sub(size).map(|left| diff_room = left).is_some()
        };
        let kept = part.diff.iter().take_while(fits).count();
        if let cut @ 1.. = part.diff.drain(kept..).count() {
            part.notes.push(format!("This page leaves out {} of the changes to the agent.", count(cut, "line")));
        }
        part.figures = wording::changes(comparison);
        part.participants.retain(|(label, _)| *label != "Name");
        part.participants
            .splice(..1, [("Old", wording::contender(&comparison.old)), ("New", wording::contender(&comparison.new))]);
        part.notes.splice(..0, wording::comparison_notes(comparison));
    }
    part
}

fn entries<'a>(subject: &Subject<'a>) -> Vec<Entry<'a>> {
    let mut entries = subject.versus.map_or_else(|| played(subject.run), |versus| compared(versus, subject.run));
    let is_alone = entries.len() == 1;
    for entry in entries.iter_mut().take(UNFOLDED) {
        entry.unfolded = is_alone || matches!(entry.status, Status::Fail | Status::Error);
    }
    entries
}

fn played(run: &Run) -> Vec<Entry<'_>> {
    let scenarios = run.suite.scenarios_by_id();
    let mut entries = Vec::new();
    for (id, mut plays) in run.by_scenario() {
        let (scenario, tally) = (scenarios.get(id).copied(), Tally::of(plays.iter().copied()));
        let figures = [
            (plays.len() > 1).then(|| format!("{}/{}", tally.passed, tally.decided())),
            tally.mean_score().map(|score| format!("score {score:.0}")),
            scenario.and_then(|scenario| wording::standing(scenario, &tally)),
        ];
        plays.sort_by_key(|play| worst_first(play.outcome.status));
        let mut entry = Entry::new(id, scenario, tally.status());
        entry.figures = figures.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        entry.problem = excerpt(plays[0].outcome.headline().unwrap_or_default(), 200);
        entry.showings = plays.iter().map(|&play| vec![Column { label: "", play: Some(play) }]).collect();
        entries.push(entry);
    }
    entries.sort_by_key(|entry| worst_first(entry.status));
    entries
}

fn compared<'a>(versus: Versus<'a>, new: &'a Run) -> Vec<Entry<'a>> {
    let (before, after, scenarios) = (versus.old.by_scenario(), new.by_scenario(), new.suite.scenarios_by_id());
    let replays = versus.old_replays.map(Run::by_scenario).unwrap_or_default();
    let entry = |row: &'a ScenarioRow| {
        let id = row.id.as_str();
        let [mut old, mut new] = [before.get(row.former_id.as_deref().unwrap_or(id)), after.get(id)]
            .map(|it| it.cloned().unwrap_or_default());
        let mut old_label = "Old";
        if let Some(replayed) = replays.get(id).filter(|_| !old.iter().any(|play| play.has_transcript())) {
            (old, old_label) = (replayed.iter().copied().take(new.len()).collect(), "Old, replayed");
        }
        let mut entry = Entry::new(id, scenarios.get(id).copied(), row.status());
        while let pair @ ([Some(_), _] | [_, Some(_)]) = telling_pair(&old, &new) {
            for (plays, shown) in [&mut old, &mut new].into_iter().zip(pair) {
                plays.retain(|play| shown.is_none_or(|shown| shown.key != play.key));
            }
            entry
                .showings
                .push(vec![Column { label: old_label, play: pair[0] }, Column { label: "New", play: pair[1] }]);
        }
        let figures = [wording::passes(&row.old, &row.new), wording::row_facts(row)];
        Entry {
            symbol: row.change.symbol(),
            word: row.change.name(),
            figures: figures.join(" · ").trim_end_matches(" · ").into(),
            problem: excerpt(row.problem.as_deref().unwrap_or_default(), 200),
            notable: wording::is_news(row),
            row: Some(row),
            ..entry
        }
    };
    versus.comparison.scenarios.iter().map(entry).collect()
}

impl<'a> Entry<'a> {
    fn new(id: &'a str, scenario: Option<&'a Scenario>, status: Status) -> Self {
        Self {
            id,
            title: scenario.map_or("", |scenario| &scenario.title),
            customer: scenario.and_then(|scenario| scenario.persona.as_ref()).map_or("User", |persona| &persona.name),
            status,
            symbol: status.symbol(),
            word: status.name(),
            figures: String::new(),
            problem: String::new(),
            notable: status != Status::Pass,
            unfolded: false,
            row: None,
            showings: Vec::new(),
            shown: BTreeMap::new(),
        }
    }
}

fn worst_first(status: Status) -> (bool, bool) {
    (status != Status::Fail, status != Status::Error)
}

pub fn studies(out: &mut dyn Write, studies: &[StudyReport]) -> Result<()> {
    Ok(out.write_all(printable(&StudyPage { studies }.render()?).as_bytes())?)
}
