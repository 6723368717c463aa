//! Two transcripts side by side. Each row of the screen holds both, so they scroll together.

use std::collections::HashSet;
use std::ops::Range;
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
use crate::tui::widgets::markdown;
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
/// In aligned rows.
const SHORTEST_FOLD: usize = 3;

pub struct Sides {
    pub(super) transcripts: [Arc<Transcript>; 2],
    alignment: Alignment,
    /// The aligned rows of each item of the pager. Several are a fold.
    items: Vec<Range<usize>>,
    /// The row at which it opens.
    opening: Option<usize>,
}

impl Sides {
    pub(super) fn read(plays: &[Option<Play>; 2]) -> Result<Self> {
        let [old, new] = plays.each_ref().map(|play| play.as_ref().map(Play::transcript).transpose());
        let transcripts = [old?.unwrap_or_default(), new?.unwrap_or_default()];
        let alignment = Alignment::of(&transcripts[0], &transcripts[1]);
        // What went wrong may have been said before any call differed.
        let failed = plays.iter().flatten().filter_map(|play| play.result().place_of_failure()?.turn).min();
        let at_failure =
            alignment.rows.iter().position(|row| Some(row.turn) == failed && row.differs && row.is_agents());
        let opening = alignment.first_divergence.into_iter().chain(at_failure).min();
        let mut sides = Self { alignment, transcripts, items: Vec::new(), opening };
        sides.items = sides.folded(failed);
        Ok(sides)
    }

    /// Folds the turns in which nothing differs but the wording, unless that would leave nothing to read.
    fn folded(&self, failed: Option<usize>) -> Vec<Range<usize>> {
        let rows = &self.alignment.rows;
        let telling = (0..rows.len()).filter(|at| self.is_telling(*at)).map(|at| rows[at].turn);
        let telling: HashSet<usize> = telling.chain(failed).collect();
        let is_dull = |at: &usize| self.opening.is_some() && !telling.contains(&rows[*at].turn);
        let positions: Vec<usize> = (0..rows.len()).collect();
        let item = |stretch: &[usize]| match stretch.len() >= SHORTEST_FOLD && is_dull(&stretch[0]) {
            true => Vec::from_iter(Some(stretch[0]..stretch[0] + stretch.len())),
            false => stretch.iter().map(|&at| at..at + 1).collect(),
        };
        positions.chunk_by(|a, b| is_dull(a) == is_dull(b)).flat_map(item).collect()
    }

    fn is_telling(&self, at: usize) -> bool {
        let row = &self.alignment.rows[at];
        (row.differs && !row.is_reworded) || Some(at) == self.opening
    }

    /// Returns false when that item is no fold.
    pub(super) fn unfold(&mut self, item: usize) -> bool {
        let Some(rows) = self.items.get(item).filter(|rows| rows.len() > 1).cloned() else { return false };
        self.items.splice(item..=item, rows.map(|at| at..at + 1));
        true
    }

    /// The item at which the agent first does something else.
    pub(super) fn opening(&self) -> Option<usize> {
        self.items.iter().position(|rows| Some(rows.start) == self.opening)
    }

    pub(super) fn turn_of(&self, item: usize) -> Option<usize> {
        Some(self.alignment.rows[self.items.get(item)?.start].turn)
    }

    /// The items that differ in more than their wording.
    pub(super) fn differences(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.items.len()).filter(|item| self.is_telling(self.items[*item].start))
    }

    /// A row in full: the new side, and then the old.
    pub(super) fn pages(&self, at: usize) -> Vec<Page> {
        let Some(row) = self.items.get(at).map(|rows| &self.alignment.rows[rows.start]) else { return Vec::new() };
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
        for (item, range) in self.items.iter().enumerate() {
            pager.add(Some(item), range, |room| {
                let (at, row) = (range.start, &rows[range.start]);
                if range.len() > 1 {
                    return vec![fold(&rows[range.clone()], room)];
                }
                let of_turn = rows[..at].iter().rev().take_while(|above| above.turn == row.turn);
                let rule =
                    (at > 0 && of_turn.clone().next().is_none()).then(|| rule(&format!("turn {}", row.turn + 1), room));
                let agents = of_turn.filter(|above| above.is_agents());
                let has_begun =
                    [agents.clone().any(|above| above.old.is_some()), agents.clone().any(|above| above.new.is_some())];
                rule.into_iter().chain(aligned(row, user, has_begun, room)).collect()
            });
        }
        pager.add(Some(self.items.len()), (), |room| {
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

fn fold(rows: &[AlignedRow], room: usize) -> Line<'static> {
    let (first, last) = (rows[0].turn + 1, rows[rows.len() - 1].turn + 1);
    let turns = if first == last { format!("turn {first} is") } else { format!("turns {first} to {last} are") };
    let how = if rows.iter().any(|row| row.differs) { "the same but for the wording" } else { "the same" };
    Line::styled(format!("{:┈<room$}", format!("▸ {turns} {how} ")), MUTED)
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

/// `has_begun` says for each side whether the agent has said or done anything in this turn yet.
fn aligned(row: &AlignedRow, user: &str, has_begun: [bool; 2], room: usize) -> Rows {
    let (cells, half) = ([&row.old, &row.new], half_of(room));
    let mark = match cells {
        [Some(_), None] => Span::styled(" − ", CHANGED[0]),
        [None, Some(_)] => Span::styled(" + ", CHANGED[1]),
        _ if row.is_reworded => Span::styled(" ≈ ", MUTED),
        _ if row.differs => Span::styled(" ≠ ", WARNING),
        _ => Span::styled(" │ ", MUTED),
    };
    let is_alone = cells.iter().any(|cell| cell.is_none());
    let side = |side: usize| {
        let changed = if row.is_reworded && !row.is_agents() { PLAIN } else { CHANGED[side] };
        let agent = name(if has_begun[side] { "" } else { "Agent" }, STRONG);
        match cells[side] {
            None => Rows::new(),
            Some(Cell::User(words)) => said(name(user, HEADING), words, changed, half),
            Some(Cell::Agent(words)) => replied(agent, words, changed, half),
            Some(Cell::Call(call)) => under(agent, half, |room| called(call, is_alone, changed, room)),
        }
    };
    abreast([side(0), side(1)], mark, half)
}

/// Beside the speaker's name or, in a narrow side, below it.
fn under(who: Span<'static>, room: usize, rows: impl Fn(usize) -> Rows) -> Rows {
    match who.content.trim().is_empty() {
        _ if room >= ROOM_FOR_NAMES => labelled(who.clone(), rows(room - who.width())),
        true => rows(room),
        false => [Line::from(who)].into_iter().chain(rows(room)).collect(),
    }
}

/// As Markdown, with the words that the other side lacks in `changed`.
fn replied(who: Span<'static>, words: &[compare::Span], changed: Style, room: usize) -> Rows {
    let text = joined(words);
    let is_markup = |span: &compare::Span| {
        span.changed && !span.text.contains(char::is_alphanumeric) && span.text.contains(['*', '`', '#'])
    };
    // A difference in the markup itself shows only as it was written.
    if text.len() > LONGEST_MESSAGE
        || !text.contains(['*', '`', '#', '[', '|', '\n'])
        || words.iter().filter(|it| it.changed).all(is_markup) && words.iter().any(is_markup)
    {
        return said(who, words, changed, room);
    }
    let marked = reworded(words, changed);
    let letters = marked
        .spans
        .iter()
        .flat_map(|span| span.content.chars().filter(|c| c.is_alphanumeric()).map(|c| (c, span.style)));
    let letters: Vec<(char, Style)> = letters.collect();
    under(who, room, |room| {
        let (mut rows, mut next) = (markdown::render(&text, room), 0);
        // Rendering drops signs and addresses and keeps letters in order, so each is found again by looking ahead.
        let mut style_of = |word: &str| {
            let found = word.chars().filter(|c| c.is_alphanumeric()).filter_map(|c| {
                next += letters[next..].iter().take(200).position(|(letter, _)| *letter == c)? + 1;
                Some(letters[next - 1].1)
            });
            found.fold(PLAIN, Style::patch)
        };
        for row in &mut rows {
            let spans =
                row.spans.iter().flat_map(|span| span.content.split_inclusive(' ').map(move |word| (word, span.style)));
            row.spans = spans.map(|(word, style)| Span::styled(word.to_owned(), style.patch(style_of(word)))).collect();
        }
        rows
    })
}

fn said(who: Span<'static>, words: &[compare::Span], changed: Style, room: usize) -> Rows {
    let is_long = words.iter().map(|span| span.text.len()).sum::<usize>() > LONGEST_MESSAGE;
    let shortened = is_long.then(|| abridged(words, LONGEST_MESSAGE));
    let mut line = reworded(shortened.as_deref().unwrap_or(words), changed);
    if room >= ROOM_FOR_NAMES {
        return hanging(who, line, room);
    }
    line.spans.insert(0, Span::styled(format!("{} ", who.content.trim_end()).trim_start().to_owned(), who.style));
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
