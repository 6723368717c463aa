//! How History looks: the runs above one run's overview, or a run's scenarios beside a conversation.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::History;
use super::input::Level;
use super::runs::{self, Trend};
use crate::record::Tally;
use crate::report::wording::{moment, outcome_counts};
use crate::text::count;
use crate::transcript::Status;
use crate::tui::action::Action;
use crate::tui::canvas::{Border, Canvas, padded};
use crate::tui::shell::Shell;
use crate::tui::stored::archive::is_shipped;
use crate::tui::stored::rows::{FIGURES, names_width};
use crate::tui::theme::{self, ACCENT, MUTED, WARNING};
use crate::tui::view::Pane;

impl History {
    pub(super) fn draw_panes(&mut self, canvas: &mut Canvas, area: Rect, shell: &Shell) {
        let (focus, subject) = (self.focus.pane, self.subject());
        let runs = self.listing.value().map_or(0, |listing| listing.headers.len());
        match self.level() {
            Level::Versions => self.versions.draw(canvas, area, self.focus, shell),
            _ if runs == 0 => self.draw_runs(canvas, area, false),
            _ if self.focus.is_alone(area) => match focus {
                Pane::List => self.draw_runs(canvas, area, true),
                Pane::Summary => self.draw_overview(canvas, area),
                Pane::Scenarios => self.draw_scenarios(canvas, area),
                pane => self.inspector.draw_pane(canvas, area, pane, &subject, focus),
            },
            Level::Runs => {
                let has_chart = area.width >= 150 && area.height >= 24;
                let needed =
                    runs.clamp(if has_chart { 8 } else { 2 }, 500) as u16 + 2 + u16::from(self.runs.is_narrowed());
                let most = if focus == Pane::Summary { area.height / 4 } else { area.height / 2 };
                let [top, below] =
                    Layout::vertical([Constraint::Length(needed.min(most).max(3)), Constraint::Fill(1)]).areas(area);
                let [list, chart] = beside(top, if has_chart { area.width * 2 / 9 } else { 0 });
                let [overview, scenarios] = beside(below, area.width * 2 / 5);
                self.draw_runs(canvas, list, !has_chart);
                self.draw_chart(canvas, chart);
                self.draw_overview(canvas, overview);
                self.draw_scenarios(canvas, scenarios);
            }
            Level::Conversations => {
                let names = self
                    .run
                    .value()
                    .map_or(0, |open| names_width(open.scenarios.keys(), usize::from(area.width) * 2 / 5));
                let usual = if area.width >= 150 && focus == Pane::Scenarios {
                    area.width * 9 / 25
                } else {
                    (area.width / 4).clamp(30, 48)
                };
                let [left, right] =
                    beside(area, area.width - usual.max(((names + FIGURES + 4) as u16).min(area.width / 2)));
                let height = if area.height >= 32 { runs.min(8) as u16 + 2 } else { 3 };
                let [list, scenarios] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(left);
                self.draw_runs(canvas, list, false);
                self.draw_scenarios(canvas, scenarios);
                self.inspector.draw(canvas, right, &subject, focus);
            }
        }
    }

    pub(super) fn headline(&self) -> Vec<Line<'static>> {
        let Some(header) = self.header().filter(|_| self.level() != Level::Versions) else { return Vec::new() };
        let parts = [
            is_shipped(header).then(|| Line::styled("recording", WARNING)),
            Some(Line::styled(outcome_counts(&header.summary), theme::of_status(header.status))),
            header.summary.mean_score.map(|score| format!("score {score:.0}").into()),
            Some(Line::styled(format!("run {}", header.id), MUTED)),
        ];
        parts.into_iter().flatten().collect()
    }

    fn trend(&self, most: usize) -> Option<Trend> {
        Some(Trend::around(self.header()?, self.listing.value()?, most))
    }

    fn draw_runs(&mut self, canvas: &mut Canvas, area: Rect, with_trend: bool) {
        let mut title = Line::from("Runs");
        if let Some((trend, span)) =
            self.trend(24).filter(|_| with_trend).and_then(|trend| trend.span().map(|span| (trend, span)))
        {
            title.push_span(Span::styled(" · pass rate ", MUTED));
            title.extend(trend.bars(1, 1).into_iter().flatten());
            title.push_span(Span::styled(format!(" {span}"), MUTED));
        }
        let border = Border::new(Pane::List, self.focus.pane, title);
        let Some(listing) = self.listing.value() else {
            let inner = canvas.pane(area, border);
            return canvas.empty(inner, "Reading…", &[]);
        };
        let (room, spinner) = (usize::from(area.width).saturating_sub(4), canvas.spinner);
        let running = self.running.as_ref().and_then(|running| running.id.as_ref());
        let rows = self.runs.draw(canvas, area, border, "name, suite, model, import, fail…", false, |at| {
            let header = &listing.headers[at];
            let mark = match Some(&header.id) == running {
                _ if self.marked.iter().any(|marked| marked.id == header.id) => Span::styled("● ", ACCENT),
                true => Span::styled(format!("{spinner} "), ACCENT),
                false => theme::mark(header.status),
            };
            if room >= 56 {
                return runs::row(header, listing, mark, room);
            }
            let mut left = Line::from(vec![mark, moment(header.started_at).into()]);
            left.extend(listing.is_baseline(header).then(|| Span::styled(" ★", ACCENT)));
            left.extend((room >= 34).then(|| Span::styled(format!(" {}", header.suite), MUTED)));
            (left, runs::passes(header).into())
        });
        if listing.headers.is_empty() {
            canvas.empty(rows, "Nothing has run in this project yet.", &[(Action::Practice, "goes to Practice")]);
        }
    }

    fn draw_chart(&self, canvas: &mut Canvas, area: Rect) {
        const AXIS: u16 = 5;
        let room = usize::from(area.width.saturating_sub(4 + AXIS));
        let Some(trend) = self.trend(room / 2).filter(|_| room > 0) else { return };
        let runs = count(trend.len(), "run");
        let note = trend.span().map_or_else(|| runs.clone(), |span| format!("{span} in {runs}"));
        let inner = padded(
            canvas.pane(area, Border { focused: false, ..Border::new(Pane::List, Pane::List, "Pass rate").note(note) }),
        );
        let (height, width) = (usize::from(inner.height), (room / trend.len().max(1)).clamp(2, 4));
        for (at, (row, mut bars)) in inner.rows().zip(trend.bars(height, width)).enumerate() {
            let label = if at == 0 {
                "100%"
            } else if at + 1 == height {
                "0%"
            } else {
                ""
            };
            bars.spans.insert(0, Span::styled(format!("{label:>4} "), MUTED));
            canvas.line(row, &bars);
        }
    }

    fn draw_overview(&mut self, canvas: &mut Canvas, area: Rect) {
        let run = self.run.value().map(|open| &open.run);
        let title = run.map_or_else(|| "Run".into(), |run| format!("Run {} of {}", run.header.id, run.header.suite));
        self.overview.begin(canvas.pane(area, Border::new(Pane::Summary, self.focus.pane, title)));
        if let Some(run) = run {
            self.overview.add(None, format!("{:?}", run.header), |room| runs::overview(run, &self.causes, room));
        }
        self.overview.draw(canvas, false, false);
    }

    fn draw_scenarios(&mut self, canvas: &mut Canvas, area: Rect) {
        let border = Border::new(Pane::Scenarios, self.focus.pane, vec!["Scenarios".into(), self.order.label()]);
        let Some(open) = self.run.value() else {
            canvas.pane(area, border);
            return;
        };
        let room = usize::from(area.width).saturating_sub(4);
        let longest = self.records.values().map(|record| played(record).count()).max().unwrap_or(0);
        let marks = if longest > 1 { longest.min(room / 5).min(12) } else { 0 };
        let names = names_width(open.scenarios.keys(), room);
        let rows = self.scenarios.draw(canvas, area, border, "id, tag, fail, marked…", true, |at| {
            let (row, record_of) = (open.row(at), |id| self.records.get(id).map_or(&[][..], Vec::as_slice));
            let mut right = row.figures();
            right.extend(record(record_of(&row.scenario.id), marks));
            (row.left(names, room.saturating_sub(marks)), right)
        });
        if open.scenarios.is_empty() {
            canvas.empty(rows, "No conversation has finished.", &[]);
        }
    }
}

/// `area` in two, with `right` columns in the second.
fn beside(area: Rect, right: u16) -> [Rect; 2] {
    Layout::horizontal([Constraint::Fill(1), Constraint::Length(right)]).areas(area)
}

fn played(record: &[Tally]) -> impl Iterator<Item = &Tally> {
    record.iter().filter(|tally| tally.status() != Status::Ungraded)
}

/// A mark for each of the last `most` runs that played a scenario, the oldest first: "✓✓◐✗".
fn record(record: &[Tally], most: usize) -> Vec<Span<'static>> {
    let mark = |tally: &Tally| match tally.passed > 0 && tally.failed > 0 {
        true => Span::styled("◐", WARNING),
        false => Span::styled(tally.status().symbol(), theme::of_status(tally.status())),
    };
    let mut marks: Vec<Span> = played(record).take(most).map(mark).collect();
    marks.extend((most > 0).then(|| " ".repeat(most + 1 - marks.len()).into()));
    marks.reverse();
    marks
}
