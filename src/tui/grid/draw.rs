//! How the grid looks: who leads, each variant's figures, and a row for each scenario.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::GridScreen;
use crate::report::grid::{cell, figures, lead};
use crate::tui::canvas::{Border, Canvas, padded};
use crate::tui::stored::rows::names_width;
use crate::tui::theme::{self, ACCENT, GOOD, HEADING, MUTED, PLAIN, SELECTED, STRONG, WARNING};
use crate::tui::view::Pane;
use crate::tui::widgets::wrap::{column, width, wrap};

/// The longest label of a figure, and the narrowest that a variant's column gets.
const LABELS: usize = 15;
const NARROWEST: usize = 13;

impl GridScreen {
    pub(super) fn draw_grid(&mut self, canvas: &mut Canvas, area: Rect) {
        let mut note = Line::default();
        if let Some(playing) = &self.playing {
            note.push_span(Span::styled(format!("{} ", canvas.spinner), ACCENT));
            note.extend(playing.spans());
        } else if !self.rows.is_empty() {
            note.push_span(format!("{} of {} · the most different first", self.list.cursor + 1, self.rows.len()));
        }
        let inner = canvas.pane(area, Border::new(Pane::List, Pane::List, "Variants").note(note));
        let Some(grid) = &self.grid else {
            return canvas.empty(
                inner,
                if self.playing.is_some() { "The first variant is playing…" } else { "Reading…" },
                &[],
            );
        };
        let (room, variants) = (usize::from(inner.width).saturating_sub(2), grid.variants.len());
        let wanted = grid.variants.iter().map(|variant| width(&variant.name) + 4).max().unwrap_or(0).max(NARROWEST);
        let names = names_width(self.rows.iter(), room.saturating_sub(variants * wanted).max(room / 3)).max(LABELS);
        let each = (room.saturating_sub(names) / variants.max(1)).clamp(NARROWEST, wanted.max(18));
        let fitting = (room.saturating_sub(names) / each).max(1);
        let first = (self.column + 1).saturating_sub(fitting);
        let shown = first..variants.min(first + fitting);
        let leader = grid.lead.as_ref().map(|lead| (lead.leader, lead.more_than_luck));
        let row = |label: &str, style: Style, of: &dyn Fn(usize) -> (String, Style)| -> Line<'static> {
            [column(label, names, style)]
                .into_iter()
                .chain(shown.clone().map(of).map(|(text, style)| column(&text, each, style)))
                .collect()
        };
        let verdict =
            Line::styled(lead(grid), if leader.is_some_and(|(_, is_sure)| is_sure) { GOOD.bold() } else { WARNING });
        let mut head = if self.playing.is_none() {
            wrap(&verdict, room)
        } else {
            vec![Line::styled("More variants are playing…", MUTED)]
        };
        let hidden = if shown.len() < variants { format!("{} more", variants - shown.len()) } else { String::new() };
        head.push(Line::default());
        head.push(row(&hidden, MUTED, &|at| {
            let star = if leader.is_some_and(|(leader, _)| leader == at) { "★ " } else { "" };
            (format!("{star}{}", grid.variants[at].name), if at == self.column { HEADING } else { STRONG })
        }));
        head.extend(figures(grid).iter().map(|cells| row(&cells[0], MUTED, &|at| (cells[at + 1].clone(), PLAIN))));
        head.push(Line::styled("┈".repeat(room), MUTED));
        let [top, rows] = Layout::vertical([Constraint::Length(head.len() as u16), Constraint::Min(3)]).areas(inner);
        padded(top).rows().zip(&head).for_each(|(area, line)| _ = canvas.line(area, line));
        let cursor = (self.list.cursor, self.column);
        self.list.draw(canvas, rows, self.rows.len(), false, |index| {
            let line = row(&self.rows[index], PLAIN, &|at| {
                let tally = &grid.scenarios[&self.rows[index]][at];
                let style =
                    if tally.passed > 0 && tally.failed > 0 { WARNING } else { theme::of_status(tally.status()) };
                let score = tally
                    .mean_score()
                    .filter(|_| tally.failed == 0)
                    .map(|score| format!(" {score:.0}"))
                    .unwrap_or_default();
                let mark = if self.marked == Some((index, at)) { "● " } else { "" };
                (
                    format!("{mark}{}{score}", cell(tally)),
                    if (index, at) == cursor { style.patch(SELECTED) } else { style },
                )
            });
            (line, Line::default())
        });
    }
}
