//! How Reading looks: the list above the conversation that it points at.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::jobs::MOST_HITS;
use super::{Entry, Level, Reading};
use crate::record::{Cause, Hit};
use crate::report::wording::about_cause;
use crate::text::{count, excerpt};
use crate::tui::action::Action;
use crate::tui::canvas::{Border, Canvas};
use crate::tui::stored::rows::{names_width, review_sign};
use crate::tui::theme::{self, ACCENT, HEADING, MUTED, PLAIN, STRONG, WARNING};
use crate::tui::view::Pane;
use crate::tui::widgets::search::field;
use crate::tui::widgets::text_box::Look;
use crate::tui::widgets::wrap::{column, width};

impl Reading {
    pub(super) fn draw_panes(&mut self, canvas: &mut Canvas, area: Rect) {
        let (focus, subject) = (self.focus.pane, self.subject());
        if self.focus.is_alone(area) {
            return match focus {
                Pane::List => self.draw_list(canvas, area),
                pane => self.inspector.draw_pane(canvas, area, pane, &subject, focus),
            };
        }
        // The list keeps one height while it is searched or read through, so that nothing jumps.
        let most = if focus == Pane::List { (area.height / 3).max(7) } else { (area.height / 6).max(3) };
        let needed = if self.level == Level::Hits { most } else { self.len().clamp(3, 500) as u16 + 2 };
        let [list, below] = Layout::vertical([Constraint::Length(needed.min(most)), Constraint::Fill(1)]).areas(area);
        self.draw_list(canvas, list);
        self.inspector.draw(canvas, below, &subject, focus);
    }

    pub(super) fn headline(&self) -> Vec<Line<'static>> {
        let what = if self.level == Level::Hits { "search" } else { "causes" };
        let of =
            self.inquiry.run.as_ref().map_or_else(|| "the latest results".into(), |run| format!("run {}", run.title()));
        vec![Line::styled(what, HEADING), Line::styled(of, MUTED)]
    }

    fn draw_list(&mut self, canvas: &mut Canvas, area: Rect) {
        let (len, cursor, focused) = (self.len(), self.shown_list().cursor, self.focus.pane == Pane::List);
        let mut note =
            Line::from_iter(self.searching.as_ref().map(|_| Span::styled(format!("{} ", canvas.spinner), ACCENT)));
        note.extend(
            (len > 0)
                .then(|| format!("{} of {len}{}", cursor + 1, if len >= MOST_HITS { " or more" } else { "" }).into()),
        );
        let inner = canvas.pane(area, Border::new(Pane::List, self.focus.pane, self.title()).note(note));
        let has_field = self.level == Level::Hits && (inner.height > 1 || self.is_typing);
        let [words, rows] = Layout::vertical([Constraint::Length(has_field.into()), Constraint::Fill(1)]).areas(inner);
        let look = Look {
            focused: self.is_typing,
            placeholder: "a phrase in speech, calls, reasons or notes",
            ..Look::default()
        };
        field(canvas, words, &Line::styled(" / ", HEADING), &mut self.words, &look);
        let Some(entries) = &self.entries else { return canvas.empty(rows, "Reading…", &[]) };
        let room = usize::from(rows.width).saturating_sub(2);
        let names = names_width(entries.iter().map(|entry| &entry.scenario.id), room / 2);
        match self.level {
            Level::Causes if len == 0 => canvas.empty(rows, "Nothing has failed.", &[(Action::Back, "goes back")]),
            Level::Causes => {
                let causes = &self.causes;
                let longest = causes.iter().take(200).map(|cause| width(&cause.cause) + 2).max().unwrap_or(0);
                self.cause_list.draw(canvas, rows, len, focused, |at| {
                    (cause(&causes[at], causes[0].conversations, longest.min(room * 3 / 5), room), Line::default())
                });
            }
            Level::Failures => self.list.draw(canvas, rows, len, focused, |at| {
                let (entry, place) = &self.causes[self.cause_list.cursor].plays[at];
                row(&entries[*entry], names, place.turn, vec![Span::raw(excerpt(&place.reason, room))])
            }),
            Level::Hits if len == 0 && self.searching.is_none() && !self.words.is_empty() => {
                canvas.empty(rows, "Nothing has that phrase.", &[])
            }
            Level::Hits => self.list.draw(canvas, rows, len, focused && !self.is_typing, |at| {
                let (entry, hit) = &self.hits[at];
                row(&entries[*entry], names, hit.place.turn, said(hit, &entries[*entry]))
            }),
        }
    }

    fn title(&self) -> Line<'static> {
        let (title, facts) = match (self.level, self.within) {
            (Level::Causes, _) => {
                let troubled: usize = self.causes.iter().map(|cause| cause.conversations).sum();
                ("Causes".into(), format!("{troubled} of {} did not pass", count(self.entries().len(), "conversation")))
            }
            (Level::Failures, _) => {
                let at = self.cause_list.cursor;
                (format!("Cause {} of {}", at + 1, self.causes.len()), self.causes[at].cause.clone())
            }
            (Level::Hits, Some(_)) => ("Search".into(), "in this conversation".into()),
            (Level::Hits, None) => {
                let found = self.hits.chunk_by(|a, b| a.0 == b.0).count();
                let all = count(self.entries().len(), "conversation");
                ("Search".into(), if found == 0 { format!("in {all}") } else { format!("found in {found} of {all}") })
            }
        };
        let facts = self.entries.as_ref().map(|_| Span::styled(format!(" · {facts}"), MUTED));
        [Span::<'static>::raw::<String>(title)].into_iter().chain(facts).collect()
    }
}

fn cause(cause: &Cause, largest: usize, names: usize, room: usize) -> Line<'static> {
    let (style, digits, bar) =
        (theme::of_status(cause.status), largest.to_string().len(), if room < 100 { 4 } else { 12 });
    let name = match width(&cause.cause) + 2 > names {
        true => Span::styled(format!("{}  ", cause.cause), PLAIN),
        false => column(&cause.cause, names, PLAIN),
    };
    Line::from(vec![
        theme::mark(cause.status),
        Span::styled(format!("{:>digits$} ", cause.conversations), STRONG),
        // A line, since blocks would read the wrong way round in the selected row.
        Span::styled(format!("{:<bar$} ", "━".repeat((cause.conversations * bar).div_ceil(largest))), style),
        name,
        Span::styled(about_cause(cause), MUTED),
    ])
}

fn row(entry: &Entry, names: usize, turn: Option<usize>, detail: Vec<Span<'static>>) -> (Line<'static>, Line<'static>) {
    let turn = turn.map(|turn| format!("turn {}", turn + 1)).unwrap_or_default();
    let repeat = Some(entry.result.key.repeat).filter(|repeat| *repeat > 0).map(|repeat| format!("#{}", repeat + 1));
    let lead = [
        theme::mark(entry.result.outcome.status),
        column(&entry.scenario.id, names, PLAIN),
        column(&repeat.unwrap_or_default(), 4, MUTED),
        column(&turn, 9, MUTED),
    ];
    (lead.into_iter().chain(detail).collect(), Line::from_iter(review_sign([&*entry.result].into_iter())))
}

fn said(hit: &Hit, entry: &Entry) -> Vec<Span<'static>> {
    let who = entry.scenario.persona.as_ref().filter(|_| hit.who == "user").map_or(&hit.who, |persona| &persona.name);
    let (around, phrase) = (&hit.place.reason, hit.place.quote.as_deref().unwrap_or_default());
    let parts = match around.split_once(phrase) {
        Some((before, after)) => [before, phrase, after],
        None => [around.as_str(), "", ""],
    };
    let words =
        parts.into_iter().zip([PLAIN, WARNING.bold(), PLAIN]).map(|(text, style)| Span::styled(text.to_owned(), style));
    [Span::styled(format!("{who}: "), STRONG)].into_iter().chain(words).collect()
}
