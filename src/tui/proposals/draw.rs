//! How Proposals looks: the list, the evidence, and under it a draft's YAML or a fix's conversations.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::Proposals;
use super::item::{Answer, Change, Item};
use crate::compare::LineKind;
use crate::report::Account;
use crate::report::comparison::diff_lines;
use crate::transcript::Status;
use crate::tui::action::Action;
use crate::tui::canvas::{Border, Canvas};
use crate::tui::inspector::Subject;
use crate::tui::theme::{self, ACCENT, BAD, GOOD, MUTED, PLAIN};
use crate::tui::view::Pane;
use crate::tui::widgets::marks::signed;
use crate::tui::widgets::pager::stamp;
use crate::tui::widgets::syntax::Syntax;
use crate::tui::widgets::text_box::Look;
use crate::tui::widgets::wrap::{Rows, column, dotted, hanging, width};

impl Proposals {
    pub(super) fn draw_panes(&mut self, canvas: &mut Canvas, area: Rect) {
        let (focus, is_alone) = (self.focus.pane, self.focus.is_alone(area));
        let Some(item) = self.selected() else {
            let inner = canvas.pane(area, Border::new(Pane::List, focus, "Proposals"));
            let next = [(Action::Cover, "measures the coverage"), (Action::DraftAll, "drafts tests for the rest")];
            return canvas.empty(inner, "Drafts and fixes are reviewed here. There are none yet.", &next);
        };
        let is_fix = matches!(item.change, Some(Change::Fix(_)));
        let [list, rest] = match area.width {
            _ if is_alone => [area; 2],
            140.. => Layout::horizontal([Constraint::Length(46), Constraint::Fill(1)]).areas(area),
            _ => {
                // A fix has much to show, so a low window keeps one row of the list.
                let most = if is_fix { area.height.saturating_sub(24) / 2 + 1 } else { area.height / 5 };
                let rows = self.items.len().min(most.into()) as u16;
                Layout::vertical([Constraint::Length(rows + 2), Constraint::Fill(1)]).areas(area)
            }
        };
        // The list shows the title, so it is repeated only where the list may cut it short.
        let is_titled = is_alone || width(&item.title) + 14 > list.width.into();
        let rows = evidence(item, is_titled, usize::from(rest.width).saturating_sub(4));
        let most = match focus {
            Pane::Summary => rest.height.saturating_sub(4),
            Pane::List => rest.height * 3 / 5,
            _ => rest.height / 3,
        };
        let [above, below] = match item.change.is_none() || is_alone {
            true => [rest; 2],
            false => {
                let height = (rows.len() + 2).min(most.into()) as u16;
                Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(rest)
            }
        };
        let shows = |pane| !is_alone || focus == pane;
        if shows(Pane::List) {
            self.draw_list(canvas, list);
        }
        if shows(Pane::Summary) {
            let is_running = self.running.is_some() && self.list.cursor + 1 == self.items.len();
            let title = if is_running { "Steps" } else { "Evidence" };
            self.evidence.begin(canvas.pane(above, Border::new(Pane::Summary, focus, title)));
            self.evidence.add(None, stamp(&rows), |_| rows);
            self.evidence.draw(canvas, false, false);
        }
        if let Some(subjects) = self.subjects().filter(|_| shows(Pane::Conversation)) {
            let halves: [Rect; 2] = Layout::horizontal([Constraint::Fill(1); 2]).areas(below);
            for ((side, subject), half) in self.sides.iter_mut().zip(&subjects).zip(halves) {
                side.draw_pane(canvas, half, Pane::Conversation, subject, focus);
            }
        }
        let focused = self.is_editing();
        if let (Some(Change::Draft(_, text)), true) = (&mut self.items[self.list.cursor].change, shows(Pane::Draft)) {
            let inner = canvas.pane(below, Border::new(Pane::Draft, focus, "Scenario"));
            text.draw(canvas, inner, &Look { focused, numbered: true, syntax: Syntax::Data, ..Look::default() });
            canvas.scrollbar(inner, text.first_line(), text.lines().len());
        }
    }

    fn draw_list(&mut self, canvas: &mut Canvas, area: Rect) {
        let waiting = (self.waiting() > 0).then(|| format!("{} to review", self.waiting()));
        let place = (self.items.len() > 1).then(|| format!("{} of {}", self.list.cursor + 1, self.items.len()));
        let note = dotted(waiting.into_iter().chain(place).map(Line::from));
        let border = Border::new(Pane::List, self.focus.pane, "Proposals").note(note);
        let (inner, spinner) = (canvas.pane(area, border), canvas.spinner);
        self.list.draw(canvas, inner, self.items.len(), self.focus.pane == Pane::List, |at| {
            let item = &self.items[at];
            let mark = match self.running.is_some() && at + 1 == self.items.len() {
                true => Span::styled(format!("{spinner} "), ACCENT),
                false => theme::mark(item.status),
            };
            let (answer, style) = match (item.answer, &item.change) {
                (Some(Answer::Accepted), Some(Change::Fix(_))) => ("applied", GOOD),
                (Some(Answer::Accepted), _) => ("added", GOOD),
                (Some(Answer::Dropped), _) => ("dropped", MUTED),
                (None, _) => ("", PLAIN),
            };
            let title = Span::styled(item.title.as_str(), if item.answer.is_some() { MUTED } else { PLAIN });
            (Line::from(vec![mark, title]), Line::styled(answer, style))
        });
    }

    /// The conversations of the selected fix, without its edit and with it.
    pub(super) fn subjects(&self) -> Option<[Subject; 2]> {
        let Some(Change::Fix(fix)) = &self.selected()?.change else { return None };
        let at = self.example.checked_rem(fix.examples.len())?;
        let example = &fix.examples[at];
        let place =
            if fix.examples.len() > 1 { format!(" ({} of {})", at + 1, fix.examples.len()) } else { String::new() };
        Some([("✗ Before", &example.before), ("✓ After", &example.after)].map(|(side, play)| Subject {
            id: stamp((&play.run_id, &example.scenario_id)),
            title: format!("{side} · {}{place}", example.scenario_id),
            note: Line::styled(play.reason.clone().unwrap_or_default(), BAD),
            transcript: play.transcript.clone(),
            opens_at_end: true,
            ..Subject::default()
        }))
    }
}

/// The facts that bear out a draft or a fix come first, since an edit may be long.
fn evidence(item: &Item, is_titled: bool, room: usize) -> Rows {
    let mut rows = if is_titled { hanging(theme::mark(item.status), item.title.as_str(), room) } else { Rows::new() };
    let (own, others) = item.accounts.split_at(usize::from(item.change.is_some()));
    rows.extend(own.iter().flat_map(|account| facts(account, "", room)));
    for (kind, spans) in
        diff_lines(&item.diff).iter().filter(|(kind, _)| matches!(kind, LineKind::Removed | LineKind::Added))
    {
        let (sign, words) = signed(*kind, spans);
        rows.extend(hanging(sign, words, room));
    }
    for account in others {
        let mark = if account.status == Status::Ungraded { Span::default() } else { theme::mark(account.status) };
        rows.extend(hanging(mark, account.headline.as_str(), room));
        rows.extend(facts(account, "  ", room));
    }
    rows
}

fn facts(account: &Account, indent: &str, room: usize) -> Rows {
    let labels = account.rows.iter().map(|(label, _)| indent.len() + width(label) + 2).max().unwrap_or(0);
    let row = |(label, fact): &(&str, String)| {
        hanging(column(&format!("{indent}{label}"), labels, MUTED), fact.as_str(), room)
    };
    account.rows.iter().flat_map(row).collect()
}
