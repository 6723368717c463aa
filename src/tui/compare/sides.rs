//! Two transcripts side by side. Each row of the screen holds both, so they scroll together.

use std::sync::Arc;

use anyhow::Result;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use serde_json::Value;

use crate::compare::{self, AlignedRow, Alignment, Argument, CallCell, Cell};
use crate::report::comparison::joined;
use crate::text::excerpt;
use crate::transcript::{Status, Transcript};
use crate::tui::inspector::{name, verdict};
use crate::tui::overlay::Page;
use crate::tui::stored::archive::Play;
use crate::tui::theme::{BAD, HEADING, MUTED, PLAIN, STRONG, TOOL, WARNING};
use crate::tui::widgets::marks::{CHANGED, abridged, marked, reworded};
use crate::tui::widgets::pager::Pager;
use crate::tui::widgets::values::{brief, in_full};
use crate::tui::widgets::wrap::{Rows, hanging, labelled, spread, wrap};

pub(super) const SIDE_NAMES: [&str; 2] = ["old", "new"];
/// The columns between the two sides.
pub(super) const GUTTER: usize = 3;
/// Below this width, a side gives no column to the speakers' names.
const ROOM_FOR_NAMES: usize = 48;
/// Past these, the viewer shows the rest.
const MOST_ARGUMENTS: usize = 12;
const MOST_RESULT_ROWS: usize = 4;
const LONGEST_MESSAGE: usize = 20_000;

pub struct Sides {
    pub(super) transcripts: [Arc<Transcript>; 2],
    pub(super) alignment: Alignment,
}

impl Sides {
    pub(super) fn read(plays: &[Option<Play>; 2]) -> Result<Self> {
        let [old, new] = plays.each_ref().map(|play| play.as_ref().map(Play::transcript).transpose());
        let transcripts = [old?.unwrap_or_default(), new?.unwrap_or_default()];
        Ok(Self { alignment: Alignment::of(&transcripts[0], &transcripts[1]), transcripts })
    }

    /// The positions of the rows that differ.
    pub(super) fn differences(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.alignment.rows.iter().enumerate().filter(|(_, row)| row.differs).map(|(at, _)| at)
    }

    /// A row in full: the new side, and then the old.
    pub(super) fn pages(&self, at: usize) -> Vec<Page> {
        let Some(row) = self.alignment.rows.get(at) else { return Vec::new() };
        let page = |(side, cell): (&str, &Option<Cell>)| {
            let (what, text) = match cell.as_ref()? {
                Cell::User(words) => ("the user", joined(words)),
                Cell::Agent(words) => ("the agent", joined(words)),
                Cell::Call(call) => {
                    let arguments: String =
                        call.args.iter().map(|arg| format!("{}: {}\n", arg.path, arg.value)).collect();

                    (call.name.as_str(), format!("{arguments}\n{}", in_full(&result_of(call))))
                }
            };
            Some(Page { title: format!("{side} · turn {} · {what}", row.turn + 1), text })
        };
        [(SIDE_NAMES[1], &row.new), (SIDE_NAMES[0], &row.old)].into_iter().filter_map(page).collect()
    }

    /// The items are the aligned rows, and last the two verdicts.
    pub(super) fn fill(&self, pager: &mut Pager, plays: &[Option<Play>; 2]) {
        let persona = plays.iter().flatten().find_map(|play| play.scenario().persona.as_ref());
        let user = persona.map_or("User", |persona| &persona.name);
        let rows = &self.alignment.rows;
        for (at, row) in rows.iter().enumerate() {
            pager.add(Some(at), (), |room| {
                let begins_a_turn = at > 0 && rows[at - 1].turn != row.turn;
                let rule = begins_a_turn.then(|| rule(&format!("turn {}", row.turn + 1), room));
                rule.into_iter().chain(aligned(row, user, room)).collect()
            });
        }
        pager.add(Some(rows.len()), (), |room| {
            let half = half_of(room);
            let verdicts = [0, 1].map(|side| match &plays[side] {
                Some(play) => {
                    let outcome = &play.result().outcome;
                    let why =
                        outcome.headline().filter(|_| outcome.status == Status::Fail).map(|why| excerpt(why, 300));
                    let why = why.into_iter().flat_map(|why| hanging("  ", Span::styled(why, MUTED), half));
                    verdict(outcome, self.transcripts[side].ending, half).into_iter().chain(why).collect()
                }
                None => wrap(&Line::styled(format!("The {} run did not play this.", SIDE_NAMES[side]), MUTED), half),
            });
            [rule("verdict", room)].into_iter().chain(abreast(verdicts, Span::styled(" │ ", MUTED), half)).collect()
        });
    }
}

pub(super) fn half_of(room: usize) -> usize {
    room.saturating_sub(GUTTER) / 2
}

fn rule(label: &str, room: usize) -> Line<'static> {
    let half = half_of(room);
    Line::styled(
        format!("{:┈<1$}┼{2}", format!("{label} "), half + 1, "┈".repeat(room.saturating_sub(half + 2))),
        MUTED,
    )
}

/// `mark` stands in the gutter of the first row.
fn abreast(sides: [Rows; 2], mark: Span<'static>, half: usize) -> Rows {
    let (blank, [old, new]) = (Line::default(), &sides);
    let row = |at: usize| {
        let mut line = spread(old.get(at).unwrap_or(&blank), &blank, half);
        line.push_span(if at == 0 { mark.clone() } else { Span::styled(" │ ", mark.style) });
        line.extend(spread(new.get(at).unwrap_or(&blank), &blank, half));
        line
    };
    (0..old.len().max(new.len())).map(row).collect()
}

fn aligned(row: &AlignedRow, user: &str, room: usize) -> Rows {
    let (cells, half) = ([&row.old, &row.new], half_of(room));
    let mark = match cells {
        [Some(_), None] => Span::styled(" − ", CHANGED[0]),
        [None, Some(_)] => Span::styled(" + ", CHANGED[1]),
        _ if row.differs => Span::styled(" ≠ ", WARNING),
        _ => Span::styled(" │ ", MUTED),
    };
    let is_alone = cells.iter().any(|cell| cell.is_none());
    let side = |side: usize| {
        let changed = CHANGED[side];
        match cells[side] {
            None => Rows::new(),
            Some(Cell::User(words)) => said(name(user, HEADING), words, changed, half),
            Some(Cell::Agent(words)) => said(name("Agent", STRONG), words, changed, half),
            Some(Cell::Call(call)) => {
                let indent = if half >= ROOM_FOR_NAMES { name("", PLAIN) } else { Span::default() };
                let rows = called(call, is_alone, changed, half.saturating_sub(indent.width()));
                labelled(indent, rows)
            }
        }
    };
    abreast([side(0), side(1)], mark, half)
}

fn said(who: Span<'static>, words: &[compare::Span], changed: Style, room: usize) -> Rows {
    let is_long = words.iter().map(|span| span.text.len()).sum::<usize>() > LONGEST_MESSAGE;
    let shortened = is_long.then(|| abridged(words, LONGEST_MESSAGE));
    let mut line = reworded(shortened.as_deref().unwrap_or(words), changed);
    if room >= ROOM_FOR_NAMES {
        return hanging(who, line, room);
    }
    line.spans.insert(0, Span::styled(format!("{} ", who.content.trim_end()), who.style));
    wrap(&line, room)
}

/// Arguments share a row with the name, unless some differ or the other side made no such call.
fn called(call: &CallCell, is_alone: bool, changed: Style, room: usize) -> Rows {
    let style = if is_alone { changed.bold() } else { TOOL };
    let mut rows = vec![Line::from(Span::styled(format!("⚙ {}", excerpt(&call.name, 60)), style))];
    let is_shown = |arg: &&Argument| arg.changed || is_alone || call.args.len() <= 4;
    if is_alone || call.args.iter().any(|arg| arg.changed) {
        let shown: Vec<&Argument> = call.args.iter().filter(is_shown).take(MOST_ARGUMENTS).collect();
        for arg in &shown {
            let value = Span::styled(excerpt(&arg.value, 200), if arg.changed { changed.bold() } else { PLAIN });
            let path = Span::styled(if arg.path.is_empty() { String::new() } else { format!("{}: ", arg.path) }, MUTED);
            rows.extend(hanging("  ", vec![path, value], room));
        }
        let hidden = call.args.len() - shown.len();
        rows.extend((hidden > 0).then(|| Line::styled(format!("  and {hidden} more"), MUTED)));
    } else {
        let values: Vec<String> =
            call.args.iter().take(6).map(|arg| excerpt(arg.value.trim_matches('"'), 40)).collect();
        rows[0].push_span(format!(" {}", values.join(", ")));
    }
    let arrow = if call.is_error { Span::styled("  ✗ ", BAD) } else { Span::styled("  → ", MUTED) };
    if call.result.iter().any(|span| span.changed) {
        let mut result = abridged(&call.result, MOST_RESULT_ROWS * room.saturating_sub(8).max(1));
        // Compact JSON has no space at which to wrap.
        result.iter_mut().for_each(|span| span.text = span.text.replace(",\"", ", \""));
        rows.extend(hanging(arrow, marked(&result, MUTED, changed), room));
    } else if !call.result.is_empty() {
        rows.push(Line::from(vec![arrow, Span::styled(brief(&result_of(call), room), MUTED)]));
    }
    rows
}

fn result_of(call: &CallCell) -> Value {
    let text = joined(&call.result);
    serde_json::from_str(&text).unwrap_or(Value::String(text))
}
