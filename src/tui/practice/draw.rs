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
use crate::tui::editor::{Breach, Editor};
use crate::tui::shell::Shell;
use crate::tui::stored::rows::{FIGURES, names_width};
use crate::tui::theme::{self, ACCENT, BAD, GOOD, MUTED, PLAIN, WARNING};
use crate::tui::view::Pane;

impl Practice {
    pub(super) fn draw_panes(&mut self, canvas: &mut Canvas, area: Rect, shell: &mut Shell) {
        self.totals.get_or_insert_with(|| self.board.totals(&self.suite.scenarios));
        let (subject, focus) = (self.subject(shell), self.focus.pane);
        let broken = subject
            .outcome()
            .and_then(|it| it.judgement.as_ref()?.criteria.iter().find(|scored| scored.rule.is_some()));
        let breach = broken.and_then(|scored| {
            Some(Breach {
                rule: scored.rule.clone()?.text,
                finding: scored.reasoning.clone(),
                vars: self.suite.vars_of(&subject.scenario),
            })
        });
        shell.editor.point_out(breach, &shell.workspace, focus == Pane::Editor);
        if self.focus.is_alone(area) || shell.workspace.is_read && shell.workspace.suite_file.is_none() {
            return match focus {
                Pane::List => self.draw_list(canvas, area, shell),
                Pane::Editor => shell.editor.draw(canvas, area, focus),
                pane => self.inspector.draw_pane(canvas, area, pane, &subject, focus),
            };
        }
        let is_editing = focus == Pane::Editor;
        let width = if is_editing { Editor::focused_width(area.width) } else { self.list_width(area.width) };
        let [left, right] = Layout::horizontal([Constraint::Length(width), Constraint::Fill(1)]).areas(area);
        let most = if is_editing { area.height / 4 } else { area.height * 2 / 3 };
        let needed = self.suite.scenarios.len().clamp(3, 500) as u16 + 2 + u16::from(self.list.is_narrowed());
        let [list, editor] =
            Layout::vertical([Constraint::Length(needed.min(most).max(3)), Constraint::Fill(1)]).areas(left);
        self.draw_list(canvas, list, shell);
        shell.editor.draw(canvas, editor, focus);
        self.inspector.draw(canvas, right, &subject, focus);
    }

    /// Wide enough for whole names and, in a large window, for titles and reasons too.
    fn list_width(&self, screen: u16) -> u16 {
        let names = names_width(self.suite.scenarios.iter().map(|scenario| &scenario.id), usize::from(screen) * 2 / 5);
        let usual =
            if screen >= 150 && self.focus.pane == Pane::List { screen * 9 / 25 } else { (screen / 4).clamp(29, 48) };
        usual.max(((names + FIGURES + 4) as u16).min(screen / 2))
    }

    fn draw_list(&mut self, canvas: &mut Canvas, area: Rect, shell: &Shell) {
        let mut title = Line::from(vec!["Scenarios".into(), self.order.label()]);
        title.extend(self.repeats.map(|repeats| Span::styled(format!(" ×{repeats}"), ACCENT)));
        title.extend(self.is_watching.then(|| Span::styled(" · watching", ACCENT)));
        let note = if self.marked.is_empty() { String::new() } else { format!("{} marked", self.marked.len()) };
        let border = Border::new(Pane::List, self.focus.pane, title).note(note);
        let (spinner, room) = (canvas.spinner, usize::from(area.width).saturating_sub(4));
        let names = names_width(self.suite.scenarios.iter().map(|scenario| &scenario.id), room);
        let rows = self.list.draw(canvas, area, border, "id, tag, fail, marked…", true, |at| {
            let scenario = &self.suite.scenarios[at];
            let (mut left, right) = row(scenario, &self.board, [names, room], spinner, shell);
            if self.marked.contains(&scenario.id) {
                left.spans.insert(1, Span::styled("● ", ACCENT));
            }
            (left, right)
        });
        let workspace = &shell.workspace;
        match workspace.suite {
            None if !workspace.is_read => canvas.empty(rows, "Reading…", &[]),
            None if workspace.suite_file.is_some() => canvas.empty(rows, "The suite has an error.", &[]),
            None => canvas.empty(rows, "There is no suite here.", &[(Action::NewScenario, "creates a starter suite")]),
            Some(_) => {}
        }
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
fn row<'a>(
    scenario: &'a Arc<Scenario>,
    board: &Board,
    [names, room]: [usize; 2],
    spinner: &str,
    shell: &Shell,
) -> (Line<'a>, Line<'a>) {
    let results = board.row(scenario);
    let named =
        |mark: Span<'a>| Line::from_iter([mark].into_iter().chain(results.left(names, room).spans.into_iter().skip(1)));
    let Some(entry) = board.get(&scenario.id) else {
        let repeats = scenario.repeats.map(|repeats| Span::styled(format!(" ×{repeats}"), MUTED));
        return (named(theme::mark(Status::Ungraded)), Line::from_iter(repeats));
    };
    let plays = entry.plays.len();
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
    right.extend(results.figures());
    right.extend(match board.against_baseline(&scenario.id) {
        Some(Ordering::Greater) => Some(Span::styled(format!(" {}", Change::Better.symbol()), GOOD)),
        Some(Ordering::Less) => Some(Span::styled(format!(" {}", Change::Worse.symbol()), BAD)),
        _ => None,
    });
    let fade = if is_stale { MUTED } else { PLAIN };
    (named(theme::mark(results.status()).patch_style(fade)), right.style(fade))
}
