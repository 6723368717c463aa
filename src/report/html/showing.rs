//! One conversation, or two side by side.

use anyhow::Result;
use askama::Template;

use crate::compare::{Alignment, CallCell, Cell, Span};
use crate::record::Conversation;
use crate::text::duration;
use crate::transcript::{AnswerSource, Ending, Status, Transcript};

/// Of a tool's result. The JSON report has the rest.
const MOST_RESULT_BYTES: usize = 20_000;

#[derive(Template)]
#[template(path = "showing.html")]
pub(super) struct Showing<'a> {
    customer: &'a str,
    columns: &'a [Column<'a>],
    /// Of each column.
    facts: Vec<String>,
    rows: Vec<Row>,
    folded: bool,
}

pub(super) struct Column<'a> {
    pub label: &'static str,
    pub play: Option<&'a Conversation>,
}

struct Row {
    /// Counted from 1, on the row that opens a turn.
    turn: Option<usize>,
    cells: Vec<Option<Cell>>,
    differs: bool,
    diverges: bool,
    marks_words: bool,
}

impl<'a> Showing<'a> {
    pub fn read(customer: &'a str, columns: &'a [Column<'a>], folded: bool) -> Result<Self> {
        let read = |side: usize| columns.get(side).and_then(|column| column.play).map(Conversation::read_transcript);
        let words = [read(0).transpose()?.unwrap_or_default(), read(1).transpose()?.unwrap_or_default()];
        let alignment = Alignment::of(&words[0], &words[1]);
        let (both_speak, mut last_turn) = (words.iter().all(|side| !side.turns.is_empty()), None);
        let rows = alignment.rows.into_iter().enumerate().map(|(at, row)| Row {
            turn: (last_turn.replace(row.turn) != Some(row.turn)).then_some(row.turn + 1),
            differs: both_speak && row.differs,
            diverges: both_speak && alignment.first_divergence == Some(at),
            marks_words: is_worth_marking([&row.old, &row.new]),
            cells: [row.old, row.new].into_iter().take(columns.len()).collect(),
        });
        let facts = columns.iter().zip(&words).map(|(column, transcript)| column.facts(transcript)).collect();
        Ok(Self { customer, rows: rows.collect(), columns, facts, folded })
    }
}

impl Column<'_> {
    pub fn status(&self) -> Status {
        self.play.map_or(Status::Ungraded, |play| play.outcome.status)
    }

    /// "fail · repeat 0 · score 61 · 4.2 s".
    fn facts(&self, transcript: &Transcript) -> String {
        let Some(play) = self.play else { return "not played".into() };
        let facts = [
            Some(format!("{} {}", play.outcome.status.symbol(), play.outcome.status.name())),
            Some(format!("repeat {}", play.key.repeat)),
            play.outcome.score().map(|score| format!("score {score:.0}")),
            (play.duration_ms > 0).then(|| duration(play.duration_ms)),
            match play.has_transcript() {
                true => transcript.ending.map(Ending::describe).map(Into::into),
                false => Some("no transcript was kept".into()),
            },
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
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
