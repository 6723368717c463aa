//! How Practice looks: its panes for each size of window, the list of scenarios and the totals.

use std::cmp::Ordering;
use std::sync::Arc;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::Practice;
use super::board::Board;
use super::subject::changed_since;
use crate::compare::Change;
use crate::suite::Scenario;
use crate::text::{cost, count};
use crate::transcript::Status;
use crate::tui::action::Action;
use crate::tui::canvas::{Border, Canvas};
use crate::tui::editor::Editor;
use crate::tui::shell::Shell;
use crate::tui::theme::{self, ACCENT, BAD, GOOD, HEADING, MUTED, PLAIN, WARNING};
use crate::tui::view::Pane;
use crate::tui::widgets::search::field;
use crate::tui::widgets::text_box::Look;

impl Practice {
    pub(super) fn draw_panes(&mut self, canvas: &mut Canvas, area: Rect, shell: &mut Shell) {
        self.totals.get_or_insert_with(|| self.board.totals(&self.suite.scenarios));
        let (subject, focus) = (self.subject(shell), self.focus.pane);
        if self.focus.is_alone(area) || shell.workspace.is_read && shell.workspace.suite_file.is_none() {
            return match focus {
                Pane::List => self.draw_list(canvas, area, shell),
                Pane::Editor => shell.editor.draw(canvas, area, focus),
                pane => self.inspector.draw_pane(canvas, area, pane, &subject, focus),
            };
        }
        let is_editing = focus == Pane::Editor;
        let width = if is_editing { Editor::focused_width(area.width) } else { (area.width / 4).clamp(29, 48) };
        let [left, right] = Layout::horizontal([Constraint::Length(width), Constraint::Fill(1)]).areas(area);
        let most = if is_editing { area.height / 4 } else { area.height * 2 / 3 };
        let needed = self.suite.scenarios.len().clamp(3, 500) as u16 + 2 + u16::from(self.has_filter());
        let [list, editor] =
            Layout::vertical([Constraint::Length(needed.min(most).max(3)), Constraint::Fill(1)]).areas(left);
        self.draw_list(canvas, list, shell);
        shell.editor.draw(canvas, editor, focus);
        self.inspector.draw(canvas, right, &subject, focus);
    }

    fn has_filter(&self) -> bool {
        self.is_filtering || !self.filter.is_empty()
    }

    fn draw_list(&mut self, canvas: &mut Canvas, area: Rect, shell: &Shell) {
        let mut title = Line::from("Scenarios");
        title.extend(self.repeats.map(|repeats| Span::styled(format!(" ×{repeats}"), ACCENT)));
        let note = match (self.marked.len(), self.listed.len()) {
            (_, 0) => String::new(),
            (0, listed) => format!("{} of {listed}", self.list.cursor + 1),
            (marked, _) => format!("{marked} marked"),
        };
        let inner = canvas.pane(area, Border::new(Pane::List, self.focus.pane, title).note(note));
        let [filter, rows] =
            Layout::vertical([Constraint::Length(self.has_filter().into()), Constraint::Fill(1)]).areas(inner);
        let focused = self.is_filtering && self.focus.pane == Pane::List;
        let look = Look { focused, placeholder: "id, tag, fail…", ..Look::default() };
        field(canvas, filter, &Line::styled(" / ", HEADING), &mut self.filter, &look);

        let workspace = &shell.workspace;
        match workspace.suite {
            None if !workspace.is_read => canvas.empty(rows, "Reading…", &[]),
            None if workspace.suite_file.is_some() => canvas.empty(rows, "The suite has an error.", &[]),
            None => canvas.empty(rows, "There is no suite here.", &[(Action::NewScenario, "creates a starter suite")]),
            Some(_) if self.listed.is_empty() => {
                canvas.empty(rows, "Nothing matches.", &[(Action::Back, "clears the filter")])
            }
            Some(_) => {}
        }
        let spinner = canvas.spinner;
        self.list.draw(canvas, rows, self.listed.len(), self.focus.pane == Pane::List, |index| {
            let scenario = &self.suite.scenarios[self.listed[index]];
            let (mut left, right) = row(scenario, &self.board, spinner, shell);
            if self.marked.contains(&scenario.id) {
                left.spans.insert(1, Span::styled("● ", ACCENT));
            }
            (left, right)
        });
    }

    pub(super) fn headline(&self) -> Vec<Line<'static>> {
        let Some(totals) = self.totals else { return Vec::new() };
        let tally = totals.tally;
        let passed = Line::styled(
            format!("{}/{} passed", tally.passed, tally.decided()),
            if tally.failed > 0 { BAD } else { GOOD },
        );
        let mut against = Line::from(Span::styled("vs baseline", MUTED));
        let changes = [(Change::Better, totals.better, GOOD), (Change::Worse, totals.worse, BAD)];
        let counted = changes.into_iter().filter(|(_, scenarios, _)| *scenarios > 0);
        against.extend(
            counted.map(|(change, scenarios, style)| Span::styled(format!(" {}{scenarios}", change.symbol()), style)),
        );
        against.extend((totals.better + totals.worse == 0).then_some(Span::styled(" =", MUTED)));
        let parts = [
            (totals.unfinished > 0).then(|| Line::styled(format!("{} to go", totals.unfinished), ACCENT)),
            (tally.decided() > 0).then_some(passed),
            (tally.errored > 0).then(|| Line::styled(count(tally.errored, "error"), WARNING)),
            self.board.has_baseline().then_some(against),
            tally.mean_score().map(|score| format!("score {score:.0}").into()),
            totals.usage.cost_cents.filter(|cents| *cents > 0.0).map(|cents| cost(Some(cents)).into()),
        ];
        parts.into_iter().flatten().collect()
    }
}

/// A result that is out of date is dimmed and has a `~`.
fn row<'a>(scenario: &'a Arc<Scenario>, board: &Board, spinner: &str, shell: &Shell) -> (Line<'a>, Line<'a>) {
    let named = |mark: Span<'a>| Line::from(vec![mark, Span::raw(&scenario.id)]);
    let Some(entry) = board.get(&scenario.id) else {
        let repeats = scenario.repeats.map(|repeats| Span::styled(format!(" ×{repeats}"), MUTED));
        return (named(theme::mark(Status::Ungraded)), Line::from_iter(repeats));
    };
    let (tally, plays) = (entry.tally(), entry.plays.len());
    if entry.is_running {
        let turns =
            entry.plays.iter().filter_map(|play| play.transcript.as_ref()).map(|played| played.turns.len()).max();
        let progress = match turns {
            None => return (named(Span::styled("○ ", MUTED)), Line::default()),
            Some(_) if plays > 1 => format!("{}/{plays}", entry.results().count()),
            Some(0 | 1) => String::new(),
            Some(turns) => format!("turn {turns}"),
        };
        return (named(Span::styled(format!("{spinner} "), ACCENT)), Line::styled(progress, MUTED));
    }
    let is_stale = !changed_since(entry, scenario, shell).is_empty();
    let mut right = Line::from_iter(is_stale.then_some(" ~"));
    right.extend((plays > 1).then(|| format!(" {}/{}", tally.passed, tally.decided()).into()));
    right.extend(tally.mean_score().map(|score| format!(" {score:.0}").into()));
    right.extend(match board.against_baseline(&scenario.id) {
        Some(Ordering::Greater) => Some(Span::styled(format!(" {}", Change::Better.symbol()), GOOD)),
        Some(Ordering::Less) => Some(Span::styled(format!(" {}", Change::Worse.symbol()), BAD)),
        _ => None,
    });
    let fade = if is_stale { MUTED } else { PLAIN };
    (named(theme::mark(tally.status_of(scenario)).patch_style(fade)), right.style(fade))
}
