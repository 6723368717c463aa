//! One page that needs nothing else. Every transcript is in it, folded, so it reads without scripts too.

use anyhow::Result;
use askama::Template;

use super::{Conclusion, Subject, Versus, comparison, wording};
use crate::compare::{Alignment, CallCell, Cell, LineKind, ScenarioRow, Span, telling_pair};
use crate::record::{Conversation, Run, Tally};
use crate::suite::Scenario;
use crate::text::{duration, excerpt, printable};
use crate::transcript::{AnswerSource, Status, Transcript};

/// Scenarios that start unfolded, when they are bad news.
const UNFOLDED: usize = 3;
/// Of a tool's result. The JSON report has the rest.
const MOST_RESULT_BYTES: usize = 20_000;

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: String,
    candidates: Vec<[String; 7]>,
    parts: Vec<Part<'a>>,
}

struct Part<'a> {
    run: &'a Run,
    conclusion: Conclusion,
    aside: Option<Conclusion>,
    figures: Vec<(&'static str, String)>,
    participants: Vec<(&'static str, String)>,
    notes: Vec<String>,
    changed: String,
    diff: Vec<(LineKind, Vec<Span>)>,
    entries: Vec<Entry<'a>>,
}

/// One scenario.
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
    showings: Vec<Showing<'a>>,
}

/// One conversation, or two side by side.
#[derive(Template)]
#[template(path = "showing.html")]
struct Showing<'a> {
    customer: &'a str,
    columns: Vec<Column<'a>>,
    rows: Vec<Row>,
}

struct Column<'a> {
    label: &'static str,
    play: Option<&'a Conversation>,
}

struct Row {
    /// Counted from 1, on the row that opens a turn.
    turn: Option<usize>,
    cells: Vec<Option<Cell>>,
    differs: bool,
    diverges: bool,
    marks_words: bool,
}

pub fn report(subjects: &[Subject<'_>]) -> Result<String> {
    let parts: Vec<Part<'_>> = subjects.iter().map(part).collect();
    let titles = parts.iter().map(|part| format!("{}: {}", part.run.header.suite, part.conclusion.word));
    let title = excerpt(&titles.collect::<Vec<_>>().join(" · "), 120);
    let page = Page { title, candidates: wording::candidates(subjects), parts }.render()?;
    Ok(printable(&page).into_owned())
}

fn part<'a>(subject: &Subject<'a>) -> Part<'a> {
    let run = subject.run;
    let mut part = Part {
        run,
        conclusion: subject.conclusion(),
        aside: subject.aside(),
        figures: wording::totals(run),
        participants: wording::participants(&run.header),
        notes: run.header.notes.clone(),
        changed: String::new(),
        diff: Vec::new(),
        entries: subject.versus.map_or_else(|| played(run), |versus| compared(versus, run)),
    };
    part.participants.extend(part.figures.extract_if(.., |(label, _)| *label == "Tools"));
    if let Some(Versus { old, comparison, .. }) = subject.versus {
        let diff = comparison::agents(old, run);
        (part.changed, part.diff) = (diff.summary(), comparison::diff_lines(&diff));
        part.figures = wording::changes(comparison);
        part.participants
            .splice(..1, [("Old", wording::contender(&comparison.old)), ("New", wording::contender(&comparison.new))]);
        part.notes.splice(..0, wording::comparison_notes(comparison));
    }
    let is_alone = part.entries.len() == 1;
    for entry in part.entries.iter_mut().take(UNFOLDED) {
        entry.unfolded = is_alone || matches!(entry.status, Status::Fail | Status::Error);
    }
    part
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
        let column = |&play| vec![Column { label: "", play: Some(play) }];
        entry.showings = plays.iter().map(|play| Showing::new(entry.customer, column(play))).collect();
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
        let [mut old, mut new] = [&before, &after].map(|side| side.get(id).cloned().unwrap_or_default());
        let mut old_label = "Old";
        if let Some(replayed) = replays.get(id).filter(|_| !old.iter().any(|play| words_of(play).is_some())) {
            (old, old_label) = (replayed.iter().copied().take(new.len()).collect(), "Old, replayed");
        }
        let mut entry = Entry::new(id, scenarios.get(id).copied(), row.status());
        while let pair @ ([Some(_), _] | [_, Some(_)]) = telling_pair(&old, &new) {
            for (plays, shown) in [&mut old, &mut new].into_iter().zip(pair) {
                plays.retain(|play| shown.is_none_or(|shown| shown.key != play.key));
            }
            let columns = vec![Column { label: old_label, play: pair[0] }, Column { label: "New", play: pair[1] }];
            entry.showings.push(Showing::new(entry.customer, columns));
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
        }
    }
}

impl<'a> Showing<'a> {
    fn new(customer: &'a str, columns: Vec<Column<'a>>) -> Self {
        let silence = Transcript::default();
        let words = [0, 1].map(|side| columns.get(side).and_then(|column| words_of(column.play?)));
        let alignment = Alignment::of(words[0].unwrap_or(&silence), words[1].unwrap_or(&silence));
        let (both_speak, mut last_turn) = (words.iter().all(Option::is_some), None);
        let rows = alignment.rows.into_iter().enumerate().map(|(at, row)| Row {
            turn: (last_turn.replace(row.turn) != Some(row.turn)).then_some(row.turn + 1),
            differs: both_speak && row.differs,
            diverges: both_speak && alignment.first_divergence == Some(at),
            marks_words: is_worth_marking([&row.old, &row.new]),
            cells: [row.old, row.new].into_iter().take(columns.len()).collect(),
        });
        Self { customer, rows: rows.collect(), columns }
    }
}

impl Column<'_> {
    fn status(&self) -> Status {
        self.play.map_or(Status::Ungraded, |play| play.outcome.status)
    }

    /// "fail · repeat 0 · score 61 · 4.2 s".
    fn facts(&self) -> String {
        let Some(play) = self.play else { return "not played".into() };
        let facts = [
            Some(format!("{} {}", play.outcome.status.symbol(), play.outcome.status.name())),
            Some(format!("repeat {}", play.key.repeat)),
            play.outcome.score().map(|score| format!("score {score:.0}")),
            (play.duration_ms > 0).then(|| duration(play.duration_ms)),
            words_of(play)
                .map_or(Some("no transcript was kept"), |words| Some(words.ending?.describe()))
                .map(Into::into),
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}

fn words_of(play: &Conversation) -> Option<&Transcript> {
    play.transcript.as_deref().filter(|transcript| !transcript.turns.is_empty())
}

fn worst_first(status: Status) -> (bool, bool) {
    (status != Status::Fail, status != Status::Error)
}

/// Marking nearly every word of two messages tells a reader nothing.
fn is_worth_marking(cells: [&Option<Cell>; 2]) -> bool {
    let spans = cells.into_iter().flatten().flat_map(|cell| match cell {
        Cell::User(spans) | Cell::Agent(spans) | Cell::Call(CallCell { result: spans, .. }) => spans,
    });
    let bytes =
        |changed| spans.clone().filter(|span| span.changed == changed).map(|span| span.text.len()).sum::<usize>();
    bytes(true) <= 2 * bytes(false)
}

fn source_of(call: &CallCell) -> &'static str {
    match call.source {
        None => "not answered",
        Some(AnswerSource::Recorded) => "",
        Some(source) => source.name(),
    }
}

fn result_of(call: &CallCell) -> Vec<Span> {
    let mut left = MOST_RESULT_BYTES;
    let mut spans = Vec::new();
    for span in &call.result {
        let kept = &span.text[..span.text.floor_char_boundary(left)];
        spans.push(Span { text: kept.into(), ..*span });
        if kept.len() < span.text.len() {
            spans.push(Span { text: " … (the JSON report has the rest)".into(), changed: false });
            break;
        }
        left -= kept.len();
    }
    spans
}
